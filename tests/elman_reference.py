"""Shibata's Eq. 11 to 16 as printed, in NumPy, for the tests and the benchmark to compare with."""

import numpy as np


def f(u):
    return 1 / (1 + np.exp(-u)) - 0.5


def learn_sequence(weights, sequence, target, eta, eta_out, lam=None, eq16=True):
    """Changes the weights in place. `target` has NaN where there is none; `lam` gives eligibility traces."""
    w_in, w_back, w_out = weights
    o, delta = np.zeros((2, len(w_back)))
    c_in, c_back, v = np.zeros_like(w_in), np.zeros_like(w_back), np.zeros_like(w_back)
    outputs = []
    for x, tr in zip(sequence, target, strict=True):
        o_before, o = o, f(w_in @ x + w_back @ o)
        out = f(w_out @ o)
        slope = (0.25 - o**2)[:, None]
        a = np.abs(o - o_before)[:, None] if lam is None else 1 - lam
        error = np.nan_to_num(tr - out) * (0.25 - out**2)
        c_in = (1 - a) * c_in + a * slope * x  # Eq. 11
        c_back = (1 - a) * c_back + a * slope * o_before  # Eq. 12
        delta = error @ w_out + eq16 * (delta @ v)  # Eq. 15
        v = (1 - a) * v + a * w_back * slope  # Eq. 16
        w_in += eta * delta[:, None] * c_in  # Eq. 13
        w_back += eta * delta[:, None] * c_back
        w_out += eta_out * np.outer(error, o)
        outputs.append(out)
    return np.array(outputs)
