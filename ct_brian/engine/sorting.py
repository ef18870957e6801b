"""Sorts and groups synapses by neuron, in linear time."""

import numpy as np


def stable_order(neurons: np.ndarray) -> np.ndarray:
    """A stable argsort. NumPy has a radix sort for 16-bit keys only, so the two halves are sorted in turn."""
    order = np.argsort(neurons.astype(np.uint16), kind="stable")
    if neurons.max(initial=0) < 1 << 16:
        return order
    return order[np.argsort((neurons[order] >> 16).astype(np.uint16), kind="stable")]


def changes(*keys: np.ndarray) -> np.ndarray:
    """The positions at which a run of equal keys begins."""
    differs = np.ones(len(keys[0]), bool)
    differs[1:] = keys[0][1:] != keys[0][:-1]
    for key in keys[1:]:
        differs[1:] |= key[1:] != key[:-1]
    return np.flatnonzero(differs)


def narrow(neurons: np.ndarray) -> np.ndarray:
    """Indices in 16 bits where they fit, which halves the memory that a loop reads for them."""
    return neurons.astype(np.uint16) if neurons.max(initial=0) < 1 << 16 else neurons
