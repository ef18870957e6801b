"""The compiled engine behind `set_device("ct_brian")`.

`front` turns Brian2's code objects into operations on an IR, `passes` rewrite them,
and `backend` compiles and runs them.
"""

import brian2  # noqa: F401 (loading it imports the device, which must not happen halfway through one of these modules)
