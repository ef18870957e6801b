"""A continuous-time neural simulator on Brian2."""
