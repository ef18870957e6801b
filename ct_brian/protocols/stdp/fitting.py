"""Bounded least squares on all of a data set and on each set with one point left out, with few calls of the model."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np
from scipy.optimize import least_squares
from scipy.stats import qmc

from ct_brian.protocols.stdp.lockstep import Ask, in_lockstep

Predict = Callable[[np.ndarray], np.ndarray]
"""From points of the unit cube, [point, parameter], to what the model gives there, [point, datum]."""

_SCREENED = 256
_DIFFERENCE = 1e-6
_TOLERANCE = 1e-3
_FAR = 1e6  # in SEMs: stands in for a prediction that is NaN or infinite


@dataclass(frozen=True)
class Fold:
    """Data with the weight of each, 1/SEM or else 0 if it is left out, and the bounds of a factor on the model."""

    measured: np.ndarray
    weights: np.ndarray
    scale_bounds: tuple[float, float]

    def scale(self, predicted: np.ndarray) -> np.ndarray:
        """The best factor for each row of predictions. It has a closed form, so no optimiser needs to seek it."""
        weighted = predicted * self.weights
        power = np.maximum((weighted**2).sum(axis=-1), np.finfo(float).tiny)
        return np.clip(weighted @ (self.measured * self.weights) / power, *self.scale_bounds)

    def residuals(self, predicted: np.ndarray) -> np.ndarray:
        """The weighted errors of each row of predictions, at its best factor."""
        with np.errstate(all="ignore"):
            errors = (self.scale(predicted)[..., None] * predicted - self.measured) * self.weights
        return np.clip(np.nan_to_num(errors, nan=_FAR), -_FAR, _FAR)


@dataclass(frozen=True)
class Fit:
    """Where an optimiser stopped, what the model gave there before any factor, and whether that was a minimum."""

    point: np.ndarray
    predicted: np.ndarray
    cost: float
    converged: bool


def folds_of(measured: np.ndarray, sem: np.ndarray, scale_bounds: tuple[float, float]) -> list[Fold]:
    """All the data, and then the data less each point in turn."""
    kept = np.vstack([np.ones(len(sem)), 1 - np.eye(len(sem))])
    return [Fold(measured, mask / sem, scale_bounds) for mask in kept]


def fit_folds(predict: Predict, folds: list[Fold], guess: np.ndarray, *, starts: int, evaluations: int) -> list[Fit]:
    """The best of several local fits for each fold. `predict` is called at most `evaluations` + 1 times.

    Each fold starts from the points of a Sobol set that suit its own data best. Only the first fold also starts from
    `guess`, which may have been chosen with all the data in view.
    """
    screened = qmc.Sobol(len(guess), seed=0).random(_SCREENED)
    predicted = predict(screened)
    begun = [(0, guess)]
    for index, fold in enumerate(folds):
        best = np.argsort((fold.residuals(predicted) ** 2).sum(axis=1), kind="stable")[:starts]
        begun += [(index, point) for point in screened[best]]
    fits = descend_together(predict, [(folds[index], point) for index, point in begun], evaluations)
    return [
        min((fit for (owner, _), fit in zip(begun, fits, strict=True) if owner == index), key=lambda fit: fit.cost)
        for index in range(len(folds))
    ]


def descend_together(predict: Predict, starts: Iterable[tuple[Fold, np.ndarray]], evaluations: int) -> list[Fit]:
    """A local fit of each fold from its point. Each call of `predict` serves all that are still under way."""

    def answer(asked: list[np.ndarray]) -> list[np.ndarray]:
        return np.split(predict(np.vstack(asked)), len(asked))

    return in_lockstep([partial(_descend, fold, point, evaluations) for fold, point in starts], answer)


def _descend(fold: Fold, start: np.ndarray, evaluations: int, ask: Ask) -> Fit:
    """One local fit. Each question holds a point and its neighbours, so that the Jacobian costs no further call."""

    def steps(point: np.ndarray) -> np.ndarray:
        return np.where(point < 0.5, _DIFFERENCE, -_DIFFERENCE)

    @lru_cache
    def around(*point: float) -> np.ndarray:
        centre = np.array(point)
        return ask(np.vstack([centre, centre + np.diag(steps(centre))]))

    def jacobian(point: np.ndarray) -> np.ndarray:
        residuals = fold.residuals(around(*point))
        return (residuals[1:] - residuals[0]).T / steps(point)

    found = least_squares(
        lambda point: fold.residuals(around(*point)[0]),
        np.clip(start, 1e-3, 1 - 1e-3),
        jacobian,
        bounds=(0, 1),
        ftol=_TOLERANCE,
        max_nfev=evaluations,
    )
    return Fit(found.x, around(*found.x)[0], found.cost, found.success and np.abs(found.fun).max() < _FAR)
