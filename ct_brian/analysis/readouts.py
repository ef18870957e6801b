"""Time means of a trace for all pairs of channels, and the partial trace.

A trace takes in its source's output, `lag` steps back, centred and over its standard deviation.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numba
import numpy as np

from ct_brian.analysis.regression import Regression
from ct_brian.analysis.sampling import Sampled, centred
from ct_brian.analysis.shifts import Scores, ShiftedProducts, spectrum

Tracer = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]
"""(inputs, outputs, offsets) -> the mean trace as [offset, source, target], with inputs rolled back by each offset.

Outputs have one more step than inputs: the one before the first.
"""


_INTERVALS = 2**14
_EDGE = 1 - 1e-4
_PLACES = np.linspace(-_EDGE, _EDGE, _INTERVALS + 1)
TABULATED_CHANGES = _PLACES / (1 - np.abs(_PLACES))
"""Changes of the output in one step, closest together near zero."""


@dataclass(frozen=True)
class StepTable:
    """A rule whose step is `c = keep*c + take*x`, with both factors given at each of `TABULATED_CHANGES`.

    The mean of such a trace is a weighted mean of x, with weights that depend on the target alone. So the work per
    pair is one product in a matrix multiplication.
    """

    keep: np.ndarray
    take: np.ndarray

    def weights(self, changes: np.ndarray) -> np.ndarray:
        """What a unit of input at each [step, target] adds to the sum of the trace over all steps."""
        return _weights(changes, self._with_slopes)

    @cached_property
    def _with_slopes(self) -> np.ndarray:
        return np.stack([self.keep, np.diff(self.keep, append=0), self.take, np.diff(self.take, append=0)], axis=1)


def trace_scores(sampled: Sampled, rule: StepTable | Tracer, lag: int = 1, shifts: int = 0) -> tuple[Scores, Scores]:
    """The mean trace and the partial trace; also at `shifts` circular shifts of the sources, if any."""
    size = len(sampled.names)
    covariance, steps = np.zeros((size, size)), 0
    shifted_covariance = ShiftedProducts(shifts, size, size, sampled.dtype)
    traces = _TabulatedSums(rule, shifts, sampled) if isinstance(rule, StepTable) else _SteppedSums(rule, shifts)
    for inputs, changes in _inputs_and_changes(sampled, lag):
        covariance += inputs.T @ inputs
        steps += len(inputs)
        transformed = spectrum(inputs, shifts) if shifts else None
        traces.add(inputs, changes, transformed)
        if transformed is not None:
            shifted_covariance.add([transformed], transformed.conj())

    mean = traces.total / steps
    fit = Regression(covariance / steps, mean)
    if not shifts:
        return Scores(mean), Scores(fit.shares[:, 0])
    shifted, partial = traces.shifted(steps), shifted_covariance.means(steps)
    for shift in range(1, shifts):
        partial[shift] = fit.shifted_shares(partial[shift], shifted[shift])[:, 0]
    shifted[0], partial[0] = mean, fit.shares[:, 0]
    return Scores(mean, shifted), Scores(fit.shares[:, 0], partial)


def _inputs_and_changes(sampled: Sampled, lag: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    for outputs, whole in sampled.windows(lag):
        inputs = centred(outputs[:-lag][whole])
        inputs *= (1 / sampled.deviation).astype(inputs.dtype)
        yield inputs, (outputs[lag:] - outputs[lag - 1 : -1])[whole]


class _TabulatedSums:
    def __init__(self, table: StepTable, shifts: int, sampled: Sampled) -> None:
        self._table = table
        self._products = ShiftedProducts(shifts, len(sampled.names), len(sampled.names), sampled.dtype)
        self.total = np.zeros(())

    def add(self, inputs: np.ndarray, changes: np.ndarray, transformed: np.ndarray | None) -> None:
        weights = centred(self._table.weights(changes))
        self.total = self.total + inputs.T @ weights
        if transformed is not None:
            targets = spectrum(weights, self._products.shifts)
            self._products.add([transformed], np.conjugate(targets, out=targets))

    def shifted(self, steps: int) -> np.ndarray:
        return self._products.means(steps)


class _SteppedSums:
    def __init__(self, tracer: Tracer, shifts: int) -> None:
        self._tracer, self._shifts = tracer, max(shifts, 1)
        self._totals = np.zeros(())

    def add(self, inputs: np.ndarray, changes: np.ndarray, transformed: np.ndarray | None) -> None:
        outputs = np.cumsum(np.vstack([np.zeros(changes.shape[1]), changes]), axis=0)
        offsets = np.arange(self._shifts) * (len(inputs) // self._shifts)
        self._totals = self._totals + len(inputs) * self._tracer(inputs, outputs, offsets)

    @property
    def total(self) -> np.ndarray:
        return self._totals[0]

    def shifted(self, steps: int) -> np.ndarray:
        return self._totals / steps


@numba.njit(cache=True, error_model="numpy")
def _weights(changes: np.ndarray, table: np.ndarray) -> np.ndarray:
    weights = np.empty_like(changes)
    ahead = np.zeros(changes.shape[1])  # the later steps' worth of what the trace holds now
    for step in range(len(changes) - 1, -1, -1):
        for target in range(len(ahead)):
            change = np.float64(changes[step, target])
            place = min(max((change / (1 + abs(change)) / _EDGE + 1) * (_INTERVALS / 2), 0.0), _INTERVALS)
            row = np.uint64(place)
            rest = place - row
            worth = 1 + ahead[target]
            weights[step, target] = (table[row, 2] + rest * table[row, 3]) * worth
            ahead[target] = (table[row, 0] + rest * table[row, 1]) * worth
    return weights
