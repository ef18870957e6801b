"""Protocols: each builds and runs one kind of experiment, returns a table, and draws its figures."""
