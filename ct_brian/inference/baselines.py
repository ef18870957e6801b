"""The usual measures of direction: Granger causality, the correlogram test, and plain regression."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import fdtrc, pdtr, pdtrc

from ct_brian.inference.evidence import Evidence
from ct_brian.inference.preparation import require_steps, steps_to_fit
from ct_brian.inference.regression import Regression
from ct_brian.inference.sampling import FilteredSpikes, Sampled, ScaledSignals, centred

_SPIKE_STEP, _SPIKE_ORDER = 3e-3, 4
_HIGHEST_ORDER = 12
_BINS, _SMOOTHING, _HOLLOW, _FLANK = 4, 5, 0.6, 30  # of the correlogram test, in bins


def granger(sampled: Sampled, order: int) -> Evidence:
    """Geweke's measure: the log of the factor by which a target's prediction error grows without a source's past.

    Every other channel's past stays in the model. The p-values are those of the F-test, with Bonferroni's correction.
    """
    size = len(sampled.names)
    gram, steps = _lagged_gram(sampled, order)
    fit = Regression(gram[size:, size:], gram[size:, :size], order)
    gain = np.square(fit.shares).sum(axis=1) / (np.diag(gram)[:size] - np.square(fit.whitened).sum(axis=0))
    freedom = max(steps - size * order - 1, 1)
    p_values = fdtrc(order, freedom, gain * freedom / order) * size * (size - 1)
    signs = np.sign(fit.weights.reshape(order, size, size).sum(axis=0))
    return Evidence.of(np.log1p(gain), np.minimum(p_values, 1), signs)


def granger_model(sampled: Sampled, lag: int, step: float | None, order: int | None) -> tuple[Sampled, int]:
    """The recording at Granger's step, and the order: as given, or else chosen to suit the recording.

    Spikes take 4 steps of 3 ms. Signals take steps of a tenth of their correlation time, and the order that predicts
    best. Either reaches back at least as far as `lag`.
    """
    size, signals = len(sampled.names), isinstance(sampled, ScaledSignals)
    if step is not None:
        factor = max(round(step / sampled.dt), 1)
    else:
        natural = sampled.memory / 10 if isinstance(sampled, ScaledSignals) else _SPIKE_STEP / sampled.dt
        affordable = sampled.steps // (4 * steps_to_fit(2 * size))
        factor = max(min(round(natural), affordable), -(-lag // (_SPIKE_ORDER - 1)), 1)
    coarse = sampled.coarser(factor)
    if order is None:
        order = min(_HIGHEST_ORDER, max(2048 // size, 2)) if signals else _SPIKE_ORDER
        while order > 1 and coarse.usable_steps(order) < steps_to_fit(size * order):
            order -= 1
        if signals and order > 1:
            order = min(max(best_order(coarse, order), -(-lag // factor) + 1), order)
    require_steps(coarse, order, steps_to_fit(size * order), f"Granger causality of order {order} on {size:,} channels")
    return coarse, order


def best_order(sampled: Sampled, highest: int) -> int:
    """The order, up to `highest`, that Akaike's criterion prefers, in Hurvich and Tsai's form for short series."""
    size = len(sampled.names)
    gram, steps = _lagged_gram(sampled, highest)
    explained = np.square(Regression(gram[size:, size:], gram[size:, :size], highest).whitened)
    errors = np.diag(gram)[:size] - explained.reshape(highest, size, size).sum(axis=1).cumsum(axis=0)
    fitted = size * np.arange(1, highest + 1)
    return int(np.argmin(np.log(errors).mean(axis=1) + (steps + fitted) / (steps - fitted - 2))) + 1


def _lagged_gram(sampled: Sampled, order: int) -> tuple[np.ndarray, int]:
    """The mean products of all lags of all channels, as [lag*channel, lag*channel], and the number of steps.

    Only the products with lag 0 need a pass over the data. Going one lag back on both sides changes a product just
    by the steps at the two ends of each unbroken stretch.
    """
    size, steps = len(sampled.names), 0
    gram = np.zeros(((order + 1) * size,) * 2)
    for outputs, whole in sampled.windows(order):
        lags = [outputs[order - lag : len(outputs) - lag] for lag in range(order + 1)]
        rows = np.arange(len(lags[0]))[whole]
        outputs -= np.full(len(rows), 1 / len(rows), outputs.dtype) @ lags[0][whole]
        now = lags[0][whole]
        gram[:size] += np.hstack([now.T @ values[whole] for values in lags])
        breaks = np.flatnonzero(np.diff(rows) > 1)
        entering = np.hstack([values[rows[np.append(0, breaks + 1)]] for values in lags[1:]], dtype=float)
        leaving = np.hstack([values[rows[np.append(breaks, -1)]] for values in lags[:-1]], dtype=float)
        gram[size:, size:] += entering.T @ entering - leaving.T @ leaving
        steps += len(rows)
    gram[size:, :size] = gram[:size, size:].T
    for first in range(size, len(gram), size):
        gram[first : first + size, size:] += gram[first - size : first, :-size]
    gram.flat[:: len(gram) + 1] *= 1 + _ridge(sampled.dtype)
    return gram / steps, steps


def correlogram_test(spikes: FilteredSpikes, lag: int) -> Evidence:
    """Stark and Abeles's (2009) test: counts against the correlogram smoothed by a partly hollow Gaussian.

    It tests four steps from `lag` on, and their sum, on both sides, with Bonferroni's correction. The score is minus
    the logarithm of the least p-value before that.
    """
    size, first = len(spikes.names), max(lag - 1, 1)
    apart = np.arange(-_FLANK, _FLANK + _BINS) - np.arange(_BINS)[:, None]
    smoothing = np.exp(-0.5 * (apart / _SMOOTHING) ** 2) * np.where(apart == 0, 1 - _HOLLOW, 1)
    with_sum = np.vstack([np.eye(_BINS), np.ones(_BINS)])
    tails = np.empty((2, size, size))
    for unit, train in enumerate(spikes.trains):
        counts = spikes.raster.following(train, (first - _FLANK - 1e-4) * spikes.dt, spikes.dt, apart.shape[1])
        seen = counts[:, _FLANK : _FLANK + _BINS] @ with_sum.T
        mean = np.maximum(counts @ (with_sum @ (smoothing / smoothing.sum(axis=1, keepdims=True))).T, 0.5)
        tails[:, unit] = np.where(seen > 0, pdtrc(seen - 1, mean), 1).min(axis=1), pdtr(seen, mean).min(axis=1)
    least = np.maximum(tails.min(axis=0), 1e-300)
    tests = 2 * len(with_sum) * size * (size - 1)
    return Evidence.of(-np.log10(least), np.minimum(least * tests, 1), np.where(tails[0] <= tails[1], 1, -1))


def cross_correlation(sampled: Sampled, lag: int) -> Evidence:
    """The correlation with the source `lag` steps earlier, less that with the source as much later."""
    total, steps = np.zeros((len(sampled.names),) * 2), 0
    for outputs, whole in sampled.windows(lag):
        earlier = centred(outputs[:-lag][whole])
        total += earlier.T @ centred(outputs[lag:][whole])
        steps += len(earlier)
    return Evidence.of((total - total.T) / steps / np.outer(sampled.deviation, sampled.deviation))


def granger_lead(first: np.ndarray, second: np.ndarray, order: int, block: int = 1) -> np.ndarray:
    """For many pairs by themselves, as [pair, sample] each: `granger`'s score from first to second, less that back.

    Samples are averaged over `block` a step. A pair with a constant signal gets 0.

    Examples:
        >>> noise = np.random.default_rng(0).normal(size=(2, 3, 500))
        >>> granger_lead(noise[0], noise[1] + np.roll(noise[0], 1, axis=1), order=2) > 0.5
        array([ True,  True,  True])
    """
    steps, mean = first.shape[1] // block, np.full(block, 1 / block)
    values = np.stack([each[:, : steps * block].reshape(-1, steps, block) @ mean for each in (first, second)], axis=1)
    varies = np.ptp(values, axis=2).all(axis=1)
    values -= values[..., order:].mean(axis=2, keepdims=True)
    lagged = sliding_window_view(values, steps - order, axis=2)  # the present comes last
    gram = np.vecdot(lagged[:, :, :, None, None], lagged[:, None, None]).reshape(len(values), 2 * order + 2, -1)
    gram = gram[varies] * (1 + _ridge(float) * np.eye(gram.shape[1]))

    def gain(source: int, target: int) -> np.ndarray:
        # The last row of the Cholesky factor splits the present into what each past explains, and the error.
        pasts = [channel * (order + 1) + lag for channel in (target, source) for lag in range(order)]
        rows = np.array([*pasts, target * (order + 1) + order])
        parts = np.square(np.linalg.cholesky(gram[:, rows[:, None], rows])[:, -1, order:])
        return np.log(parts.sum(axis=1) / parts[:, -1])

    lead = np.zeros(len(values))
    lead[varies] = gain(0, 1) - gain(1, 0)
    return lead


def correlation_lead(first: np.ndarray, second: np.ndarray, lag: int) -> np.ndarray:
    """For many pairs, as [pair, sample] each: `cross_correlation`'s score from first to second.

    Examples:
        >>> walk = np.random.default_rng(0).normal(size=(1, 500)).cumsum(axis=1)
        >>> correlation_lead(walk[:, 3:], walk[:, :-3], lag=3) > 0
        array([ True])
    """
    first, second = (each - each.mean(axis=1, keepdims=True) for each in (first, second))
    steps = first.shape[1] - lag

    def covariance(earlier: np.ndarray, later: np.ndarray) -> np.ndarray:
        # Each part's sum is minus that of what it leaves out.
        means = earlier[:, -lag:].sum(axis=1) * later[:, :lag].sum(axis=1) / steps**2
        return np.vecdot(earlier[:, :-lag], later[:, lag:]) / steps - means

    spread = np.sqrt(np.vecdot(first, first) * np.vecdot(second, second)) / first.shape[1]
    return (covariance(first, second) - covariance(second, first)) / np.where(spread > 0, spread, np.inf)


def _ridge(dtype: type) -> float:
    """Smooth signals make their own lags nearly collinear; this ridge lies just above the rounding error."""
    return float(np.finfo(dtype).eps) ** 0.7


class Change:
    """In place of a trace, the target's change itself. Its partial trace is the regression on the delayed outputs."""

    def totals(self, inputs: np.ndarray, changes: np.ndarray) -> np.ndarray:
        return inputs.T @ changes
