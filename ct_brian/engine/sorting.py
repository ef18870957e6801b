"""Sorts synapses by neuron in linear time."""

import numpy as np


def stable_order(neurons: np.ndarray) -> np.ndarray:
    """NumPy has a radix sort for 16-bit keys only, so take the two halves in turn."""
    order = np.argsort(neurons.astype(np.uint16), kind="stable")
    if neurons.max(initial=0) < 1 << 16:
        return order
    return order[np.argsort((neurons[order] >> 16).astype(np.uint16), kind="stable")]
