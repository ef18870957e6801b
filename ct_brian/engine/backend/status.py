"""Why compiled code hands back to Python."""

FULL = -1  # an operation needs room
FAULT = -2  # an index or an argument was out of range
PYTHON = -3  # an operation has no machine code: a callback, or one that is not compiled yet
TIMED = -4  # one operation was run for the profile
PAUSED = -5  # the given number of steps is done
FINISHED = -6  # all clocks are at their end

FOREIGN_FAILED = 0x7FF8_0000_DEAD_0001  # the bits of the NaN by which a user's function reports an exception
