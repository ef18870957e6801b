"""Circular shifts as the control for a score, and the p-values that follow.

With K equally spaced shifts, the products of two channels at all of them are a circular correlation of length K.
Fourier transforms over the K blocks give them all for the price of about two matrix products, and since the shifts
form a group the test is exact for signals that are stationary on the circle.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
import scipy.fft
from scipy.special import xlogy

from ct_brian.analysis.sampling import WINDOW, Sampled


@dataclass(frozen=True)
class Scores:
    """A score for each [source, target], and the same statistic as [shift, source, target], unshifted first."""

    score: np.ndarray
    shifted: np.ndarray = field(default_factory=lambda: np.empty((0, 0, 0)))


def shift_count(sampled: Sampled, history: int, wanted: int) -> int:
    """The number of shifts, the zero shift included, that is nearest above `wanted` and divides a window well."""
    steps = sampled.usable_steps(history)
    rows = steps // -(-(sampled.steps - history) // WINDOW)
    return rows // max(rows // wanted, 1) if rows < 20 * wanted else wanted


def spectrum(values: np.ndarray, shifts: int) -> np.ndarray:
    """The transform of [step, channel] across `shifts` equal blocks; the few steps left over are dropped."""
    block = len(values) // shifts
    return scipy.fft.rfft(values[: shifts * block].reshape(shifts, block, values.shape[1]), axis=0)


class ShiftedProducts:
    """The sum over windows of `roll(sources, -offset).T @ targets`, for the offset of every shift."""

    def __init__(self, shifts: int, sources: int, targets: int, dtype: type) -> None:
        self.shifts = shifts
        self._steps = 0
        self._spectra = np.zeros((shifts // 2 + 1, sources, targets), np.result_type(dtype, np.complex64))

    def add(self, sources: Iterable[np.ndarray], conjugate_targets: np.ndarray) -> None:
        """Take in a window: the `spectrum` of each group of sources, and the conjugate `spectrum` of the targets."""
        first = 0
        for group in sources:
            self._spectra[:, first : first + group.shape[2]] += group.transpose(0, 2, 1) @ conjugate_targets
            first += group.shape[2]
        self._steps += self.shifts * conjugate_targets.shape[1]

    def mix(self, matrix: np.ndarray) -> None:
        """Replace the sources by the combinations of them that the rows of a square matrix give."""
        parts = self._spectra.view(self._spectra.real.dtype)
        matrix = matrix.astype(parts.dtype)
        for frequency in parts:
            frequency[:] = matrix @ frequency

    def means(self, steps: int, sources: slice = slice(None)) -> np.ndarray:
        """Mean products as [shift, source, target], with the spread that they would have over all `steps` steps."""
        products = scipy.fft.irfft(self._spectra[:, sources], self.shifts, axis=0)
        products /= (self._steps * steps) ** 0.5
        return products


def against_reversed(forward: np.ndarray, backward: np.ndarray) -> np.ndarray:
    """A shifted statistic less that of the reversed recording, in which each shift goes the other way."""
    return forward - backward[-np.arange(len(backward))]


def p_values(shifted: np.ndarray, sampled: Sampled) -> np.ndarray:
    """One-sided p-values as [source, target], corrected for all pairs by Westfall and Young's step-down maximum."""
    pairs = ~np.eye(len(sampled.names), dtype=bool)
    events = sampled.steps / sampled.memory / np.outer(sampled.kurtosis, sampled.kurtosis)[pairs]
    mean, spread = shifted.mean(axis=0)[pairs], shifted.std(axis=0)[pairs]
    spread[spread == 0] = np.inf

    observed = _evidence((shifted[0][pairs] - mean) / spread, events)
    order = np.argsort(observed)
    exceeded = np.zeros(len(observed))
    for statistic in shifted:
        evidence = _evidence((statistic[pairs] - mean) / spread, events)
        exceeded += np.maximum.accumulate(evidence[order]) >= observed[order]

    corrected = np.empty(len(observed))
    corrected[order] = np.maximum.accumulate(exceeded[::-1])[::-1] / len(shifted)
    matrix = np.full(pairs.shape, np.nan)
    matrix[pairs] = corrected
    return matrix


def _evidence(z: np.ndarray, events: np.ndarray) -> np.ndarray:
    """A z-score as the Poisson deviance of a count with mean `events`.

    Two nearly silent units that coincide once have a huge z-score. On this scale they do not, so that they cannot
    take over the maximum and hide every true edge.
    """
    excess = np.abs(z) * np.sqrt(events)
    return np.sign(z) * (xlogy(events + excess, 1 + excess / events) - excess)
