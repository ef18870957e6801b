"""The part of a correlogram that shared input makes, as a smooth random curve.

A stimulus, a rhythm or synchrony bends a correlogram on both sides of a synapse's lags, and a synapse bends it only
there. So the other lags say how rough the background is, and a response must stand out from what a curve so rough does
by itself. The curve is a Gaussian process, whose size, smoothness and extent are those of greatest likelihood.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

# The distance over which the curve changes, and that from lag 0 at which it fades, in twentieths of the lags seen.
_SHAPES = (
    *((length, np.inf) for length in (0.5, 1, 2, 4, 8)),
    *((length, 3) for length in (0.5, 1, 2)),
    *((length, 1) for length in (0.5, 1)),
    (0.25, 0.4),
    (0.05, 0.5),
)
_SIZES = np.geomspace(1e-2, 1e6, 33)  # its variance over that of the noise
# Added to the deviance. Without it, chance picks rough curves, and shapes that no witness sees grow freely.
_PRIOR = np.log1p(_SIZES) + 4 * np.array([[length <= 1] for length, _ in _SHAPES])


@dataclass(frozen=True)
class Background:
    """A random curve of one of `_SHAPES`, over `lags`, with `size` times the variance of the noise."""

    lags: range
    shape: int
    size: float

    @classmethod
    def fitted(cls, lags: range, values: np.ndarray, witnesses: np.ndarray) -> "Background":
        """The maximum-likelihood curve for the values at the lags in `witnesses`. Their noise has a variance of 1."""
        curves, shrinking, costs = _components(lags, witnesses.tobytes())
        deviances = (np.square(values.astype(np.float32) @ curves)[:, None] @ shrinking)[:, 0] + costs
        deviances[:, 4 * np.square(values[witnesses]).max() + 1 < _SIZES] = np.inf
        shape, size = np.unravel_index(np.argmin(deviances), deviances.shape)
        return cls(lags, int(shape), float(_SIZES[size]))

    def removed(self, values: np.ndarray, kept: np.ndarray) -> np.ndarray:
        """Rows times the inverse covariance of curve and noise at the lags in `kept`: what the curve cannot explain."""
        return values @ _precision(self, kept.tobytes())

    def variance(self, weights: np.ndarray) -> np.ndarray:
        """The variance of weighted sums of the curve, one for each row, over that of the noise."""
        return self.size * np.einsum("...l,...l->...", weights @ _covariances(self.lags)[self.shape], weights)

    def predicting(self, weights: np.ndarray, kept: np.ndarray) -> np.ndarray:
        """For rows of weights, the weights at the lags in `kept` that best predict those sums of the curve."""
        level = np.multiply.outer(weights.sum(axis=-1), kept / kept.sum())
        return level + self.removed(self.size * (weights - level) @ _covariances(self.lags)[self.shape], kept)


@lru_cache(maxsize=4)
def _covariances(lags: range) -> np.ndarray:
    places = np.array(lags) * 20 / len(lags)
    covariances = []
    for length, extent in _SHAPES:
        apart = 5**0.5 * np.abs(places - places[:, None]) / length
        fading = np.exp(-0.5 * (places / extent) ** 2)
        covariances.append((1 + apart + apart**2 / 3) * np.exp(-apart) * np.outer(fading, fading))  # Matern's 5/2
    return np.array(covariances)


@lru_cache(maxsize=192)
def _precision(background: Background, kept: bytes) -> np.ndarray:
    mask = np.frombuffer(kept, bool)
    places, precision = np.ix_(mask, mask), np.zeros((len(mask),) * 2)
    inverse = np.linalg.inv(
        background.size * _covariances(background.lags)[background.shape][places] + np.eye(mask.sum())
    )
    sums = inverse.sum(axis=0)
    precision[places] = inverse - np.outer(sums, sums) / sums.sum()  # the curve's level is unknown
    return precision


@lru_cache(maxsize=32)
def _components(lags: range, kept: bytes) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each shape's eigenvectors at the lags kept, among curves whose mean is zero there.

    With them come the weight of each one's power in the deviance, and the rest of the deviance, for each size.
    """
    mask = np.frombuffer(kept, bool)
    basis = np.eye(len(mask))[:, mask] @ np.linalg.qr(np.ones((mask.sum(), 1)), "complete")[0][:, 1:]
    variances, curves = np.linalg.eigh(basis.T @ _covariances(lags) @ basis)
    totals = 1 + np.maximum(variances, 0)[..., None] * _SIZES
    return (basis @ curves).astype(np.float32), (1 / totals).astype(np.float32), np.log(totals).sum(axis=1) + _PRIOR
