"""Runs: an experiment file becomes tasks, and their outcomes a results folder."""
