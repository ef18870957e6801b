"""Causality between neurons: in simulated pairs, motifs and networks, and in recordings."""
