"""Numba source for the operations, its cache, and the compiled time loop."""
