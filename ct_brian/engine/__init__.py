"""The compiled engine behind `set_device("ct_brian")`.

`front` turns Brian2's code objects into operations on an IR, `passes` rewrite them,
and `backend` compiles and runs them.
"""
