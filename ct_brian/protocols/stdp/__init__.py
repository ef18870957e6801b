"""A test bench that takes any rule through the standard plasticity protocols."""

from ct_brian.protocols.stdp.bench import weight_changes
from ct_brian.protocols.stdp.patterns import Pattern, frequency, pairing, quadruplet, spike_times, triplet

__all__ = ["Pattern", "frequency", "pairing", "quadruplet", "spike_times", "triplet", "weight_changes"]
