"""Rewrites of the schedule that keep its results and make it faster. They know nothing of Numba."""
