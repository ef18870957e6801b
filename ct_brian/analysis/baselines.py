"""The usual measures of direction: conditional Granger causality and lagged cross-correlation."""

from collections.abc import Iterator

import numpy as np

from ct_brian.analysis.controls import Scores, ShiftedProducts, products_by_part, spectrum
from ct_brian.analysis.regression import Regression
from ct_brian.analysis.sampling import Sampled, centred


def granger(sampled: Sampled, order: int, shifts: int = 0, parts: int = 0, *, refit: bool = True) -> Scores:
    """Geweke's measure: the log of the factor by which a target's prediction error grows without a source's past.

    Every other channel's past stays in the model. With `refit` the model is fitted again for each shift of each
    source, which is exact. Without, sources are shifted against the residual of the one fit: `order + 1` times
    cheaper, and as good on a recording that is long for its channels.
    """
    size = len(sampled.names)
    gram, steps = _lagged_gram(sampled, order)
    fit = Regression(gram[size:, size:], gram[size:, :size], order)
    error = np.diag(gram)[:size] - np.square(fit.whitened).sum(axis=0)
    strength = np.linalg.norm(fit.shares, axis=1) / np.sqrt(error)
    score = np.log1p(strength**2)
    if not (shifts or parts):
        return Scores(score)

    by_part, residual = _residual_products(sampled, order, fit.weights, max(parts, 1), 0 if refit else shifts)
    slope = fit.shares / np.maximum(strength * error, 1e-300)[:, None]
    shares = (fit.unmix @ by_part).reshape(-1, size, order, size)
    by_part = np.einsum("sot,psot->pst", slope, shares) / steps + strength / len(shares)

    shifted = np.empty((shifts, size, size), np.float32)
    if shifts and refit:
        for shift, products in enumerate(_shifted_gram(sampled, order, shifts).means(steps)):
            shares = fit.shifted_shares(products[:, size:], products[:, :size])
            shifted[shift] = np.linalg.norm(shares, axis=1) / np.sqrt(error)
    elif shifts:
        residual.mix(fit.unmix)
        for source in range(size):
            shares = residual.means(steps, slice(source * order, (source + 1) * order))
            shifted[:, source] = np.linalg.norm(shares, axis=1) / np.sqrt(error * (1 - order * size / steps))
    shifted[:1] = strength
    return Scores(score, shifted, by_part)


def best_order(sampled: Sampled, highest: int) -> int:
    """The order, up to `highest`, that Akaike's criterion prefers, in Hurvich and Tsai's form for short series."""
    size = len(sampled.names)
    gram, steps = _lagged_gram(sampled, highest)
    explained = np.square(Regression(gram[size:, size:], gram[size:, :size], highest).whitened)
    errors = np.diag(gram)[:size] - explained.reshape(highest, size, size).sum(axis=1).cumsum(axis=0)
    fitted = size * np.arange(1, highest + 1)
    return int(np.argmin(np.log(errors).mean(axis=1) + (steps + fitted) / (steps - fitted - 2))) + 1


def cross_correlation(sampled: Sampled, lag: int) -> Scores:
    """The correlation with the source `lag` steps earlier, less that with the source as much later."""
    correlation = lagged_correlation(sampled, lag)
    return Scores(correlation - correlation.T)


def lagged_correlation(sampled: Sampled, lag: int) -> np.ndarray:
    """The correlation, as [source, target], of each target with its source `lag` steps earlier."""
    total, steps = np.zeros((len(sampled.names),) * 2), 0
    for outputs, whole in sampled.windows(lag):
        earlier = centred(outputs[:-lag][whole])
        total += earlier.T @ centred(outputs[lag:][whole])
        steps += len(earlier)
    return total / steps / np.outer(sampled.deviation, sampled.deviation)


def _lagged(sampled: Sampled, order: int) -> Iterator[tuple[list[np.ndarray], slice | np.ndarray]]:
    """Each window, centred, as views at lags 0 to `order`, with the index of its usable steps."""
    for outputs, whole in sampled.windows(order):
        now = outputs[order:][whole]
        outputs -= np.full(len(now), 1 / len(now), now.dtype) @ now
        yield [outputs[order - lag : len(outputs) - lag] for lag in range(order + 1)], whole


def _lagged_gram(sampled: Sampled, order: int) -> tuple[np.ndarray, int]:
    """Mean products of all lags of all channels, as [lag*channel, lag*channel], and the number of steps.

    Only the products with lag 0 need a pass over the data. Going one lag back on both sides changes a product just
    by the steps at the two ends of each unbroken stretch.
    """
    size = len(sampled.names)
    gram, steps = np.zeros(((order + 1) * size,) * 2), 0
    for lags, whole in _lagged(sampled, order):
        now, rows = lags[0][whole], np.arange(len(lags[0]))[whole]
        gram[:size] += np.hstack([now.T @ lag[whole] for lag in lags])
        breaks = np.flatnonzero(np.diff(rows) > 1)
        entering = np.hstack([lag[rows[np.append(0, breaks + 1)]] for lag in lags[1:]])
        leaving = np.hstack([lag[rows[np.append(breaks, -1)]] for lag in lags[:-1]])
        gram[size:, size:] += entering.T @ entering - leaving.T @ leaving
        steps += len(now)
    gram[size:, :size] = gram[:size, size:].T
    for first in range(size, len(gram), size):
        gram[first : first + size, size:] += gram[first - size : first, :-size]
    # Smooth signals make their own lags nearly collinear; this ridge lies just above the rounding error.
    gram[np.diag_indices_from(gram)] *= 1 + float(np.finfo(sampled.dtype).eps) ** 0.7
    return gram / steps, steps


def _shifted_gram(sampled: Sampled, order: int, shifts: int) -> ShiftedProducts:
    size = len(sampled.names)
    products = ShiftedProducts(shifts, order * size, (order + 1) * size, sampled.dtype)
    for lags, whole in _lagged(sampled, order):
        spectra = [spectrum(lag[whole], shifts) for lag in lags]
        products.add(spectra[1:], np.concatenate(spectra, axis=2).conj())
    return products


def _residual_products(
    sampled: Sampled, order: int, weights: np.ndarray, parts: int, shifts: int
) -> tuple[np.ndarray, ShiftedProducts]:
    """The sums of all lags times the residuals of the fit: in each part, and at each shift."""
    size = len(sampled.names)
    by_part: np.ndarray = np.zeros((parts, order, size, size), sampled.dtype)
    shifted = ShiftedProducts(shifts, order * size, size, sampled.dtype)
    by_lag: np.ndarray = weights.astype(sampled.dtype).reshape(order, size, size)
    for (now, *past), whole in _lagged(sampled, order):
        residual = now[whole].copy()
        for lag, values in enumerate(past):
            residual -= values[whole] @ by_lag[lag]
        for lag, values in enumerate(past):
            by_part[:, lag] += products_by_part(values[whole], residual, parts)
        if shifts:
            shifted.add((spectrum(values[whole], shifts) for values in past), spectrum(residual, shifts).conj())
    return by_part.reshape(parts, -1, size), shifted
