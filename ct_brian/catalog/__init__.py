"""Model and experiment files, the typed objects that they become, and the Brian2 objects built from those."""
