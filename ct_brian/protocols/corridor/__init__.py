"""Shibata's value-learning task (section III), its variants, and the search for its learning rates."""
