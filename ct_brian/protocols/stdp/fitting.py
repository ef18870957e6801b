"""Bounded least squares on all of a data set and on each set with one point left out, with few calls of the model.

A model with thresholds has flat regions and many minima, so many starts race for a few steps. One whose result also
jumps gets differential evolution too, and Gauss-Newton steps on differences wide enough to span the jumps.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any

import numpy as np
from scipy.optimize import differential_evolution, least_squares
from scipy.stats import qmc

from ct_brian.protocols.stdp.lockstep import Ask, in_lockstep

Predict = Callable[[np.ndarray], np.ndarray]
"""From points of the unit cube, [point, parameter], to what the model gives there, [point, datum]."""

Widths = float | np.ndarray
"""Those of differences, as shares of each parameter's range."""

SMOOTH, ROUGH, ROUGH_AT_LAST = 1e-6, 0.03, 0.005

_SCREENED = 256
_DOUBLINGS = (
    7  # a race screens twice as many for each parameter, up to so many: all folds share them, so they are cheap
)
_RACERS, _HEAT = 5, 10  # the starts of a race for each that is to finish, and the steps of one heat
_HOP = 0.12  # a share of each range: how far from the leader its last rivals start
_POPULATION, _GENERATIONS = 16, 25
_TOLERANCE = 1e-3
_EXACT = 1e-4  # in SEMs squared: a fit this close needs no more steps
_FAR = 1e6  # in SEMs: stands in for a prediction that is NaN or infinite


@dataclass(frozen=True)
class Fold:
    """The data of one fit. A point's weight is 1/SEM, or 0 if it is left out. `scale_bounds` limit the gain factor."""

    measured: np.ndarray
    weights: np.ndarray
    scale_bounds: tuple[float, float]

    def scale(self, predicted: np.ndarray) -> np.ndarray:
        """The best factor for each row of predictions. It has a closed form, so no optimiser needs to seek it."""
        return np.clip(self._free_scale(predicted), *self.scale_bounds)

    def _free_scale(self, predicted: np.ndarray) -> np.ndarray:
        weighted = predicted * self.weights
        return weighted @ (self.measured * self.weights) / np.maximum((weighted**2).sum(axis=-1), np.finfo(float).tiny)

    def residuals(self, predicted: np.ndarray) -> np.ndarray:
        """The weighted errors of each row of predictions, at its best factor.

        Where that is held at zero, all predictions would be equally good. The mirror image of the free factor then
        shows a search which way is less bad.
        """
        with np.errstate(all="ignore"):
            free = self._free_scale(predicted)
            scale = np.clip(np.abs(free) if self.scale_bounds[0] == 0 else free, *self.scale_bounds)
            errors = (scale[..., None] * predicted - self.measured) * self.weights
        return np.clip(np.nan_to_num(errors, nan=_FAR), -_FAR, _FAR)

    def is_idle(self, predicted: np.ndarray) -> bool:
        """Whether these predictions, at their best factor, are as good as no change at all."""
        return bool(np.abs(self.scale(predicted) * predicted * self.weights).max() ** 2 < _EXACT)

    def cost(self, predicted: np.ndarray) -> np.ndarray:
        """The sum of the squared `residuals` of each row."""
        return (self.residuals(predicted) ** 2).sum(axis=-1)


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


def fit_folds(
    predict: Predict,
    folds: list[Fold],
    guess: np.ndarray,
    *,
    starts: int,
    evaluations: int,
    widths: Widths = SMOOTH,
    race: bool = False,
    jumps: bool = False,
) -> list[Fit]:
    """The best of several local fits for each fold, each of at most `evaluations` calls of `predict`.

    Each fold starts from the points of a Sobol set that suit its own data best. Only the first fold also starts from
    `guess`, which may have been chosen with all the data in view.
    """
    screened = qmc.Sobol(len(guess), seed=0).random(_SCREENED * 2 ** (race * min(len(guess), _DOUBLINGS)))
    predicted = predict(screened)
    ranked = [screened[_ranking(fold, predicted, by_shape=race)] for fold in folds]

    def descend(begun: list[list[np.ndarray]], steps: int, *, jumps: bool = False) -> list[list[Fit]]:
        pairs = [(fold, point) for fold, points in zip(folds, begun, strict=True) for point in points]
        fits = iter(descend_together(predict, pairs, steps, widths, jumps=jumps))
        return [sorted((next(fits) for _ in points), key=lambda fit: fit.cost) for points in begun]

    def heat(begun: list[list[np.ndarray]]) -> list[list[np.ndarray]]:
        return [[fit.point for fit in fits[:starts]] for fits in descend(begun, min(_HEAT, evaluations))]

    leading = [list(points[: starts * (_RACERS if race else 1)]) for points in ranked]
    if race:  # minima lie side by side, as where a peak just reaches a threshold or just does not
        hops = _HOP * (2 * screened[: (_RACERS - 1) * starts] - 1)
        leading = heat([[*points, *np.clip(points[0] + hops, 0, 1)] for points in heat(leading)])
    if jumps:
        jobs = [partial(_evolve, fold, points[:_POPULATION]) for fold, points in zip(folds, ranked, strict=True)]
        leading = [[*points, evolved] for points, evolved in zip(leading, _together(predict, jobs), strict=True)]
    leading[0].append(guess)
    return [fits[0] for fits in descend(leading, evaluations, jumps=jumps)]


def _ranking(fold: Fold, predicted: np.ndarray, *, by_shape: bool) -> np.ndarray:
    """The indices of the rows, best first. With `by_shape`, a row also ranks by its cost at an unbounded scale."""
    judges = [fold, replace(fold, scale_bounds=(0, np.inf))][: 1 + by_shape]
    places = [np.argsort(np.argsort(judge.cost(predicted), kind="stable")) for judge in judges]
    return np.argsort(np.min(places, axis=0), kind="stable")


def descend_together(
    predict: Predict,
    starts: Iterable[tuple[Fold, np.ndarray]],
    evaluations: int,
    widths: Widths = SMOOTH,
    *,
    jumps: bool = False,
) -> list[Fit]:
    """A local fit of each fold from its point. Each call of `predict` serves all that are still under way."""
    return _together(predict, [partial(_descend, fold, point, evaluations, widths, jumps) for fold, point in starts])


def standard_errors(predict: Predict, fold: Fold, point: np.ndarray, width: Widths) -> np.ndarray:
    """The standard errors of a fit's parameters, as shares of their ranges, then the relative one of its factor.

    They are taken from the slopes at `point`, and are at most 1.
    """
    steps = _steps(point, width)
    predicted = predict(np.vstack([point, point + np.diag(steps)]))
    is_fitted = fold.scale_bounds[0] < fold.scale_bounds[1]
    slopes = np.vstack([(predicted[1:] - predicted[0]) / steps[:, None], is_fitted * predicted[0]])
    slopes = np.nan_to_num(slopes * fold.scale(predicted[0]) * fold.weights, posinf=0, neginf=0)
    directions, strengths, _ = np.linalg.svd(np.hstack([slopes, np.eye(len(slopes))]), full_matrices=False)
    return np.sqrt(((directions / strengths) ** 2).sum(axis=1))


def _together(predict: Predict, jobs: list[Any]) -> list[Any]:
    def answer(asked: list[np.ndarray]) -> list[np.ndarray]:
        return np.split(predict(np.vstack(asked)), np.cumsum([len(points) for points in asked])[:-1])

    return in_lockstep(jobs, answer)


def _evolve(fold: Fold, population: np.ndarray, ask: Ask) -> np.ndarray:
    return differential_evolution(
        lambda points: fold.cost(ask(points.T)),
        [(0, 1)] * population.shape[1],
        init=population,
        maxiter=_GENERATIONS,
        recombination=0.9,
        polish=False,
        seed=0,
        updating="deferred",
        vectorized=True,
    ).x


def _steps(point: np.ndarray, width: Widths) -> np.ndarray:
    return np.where(point < 0.5, width, -width)


def _descend(fold: Fold, start: np.ndarray, evaluations: int, width: Widths, jumps: bool, ask: Ask) -> Fit:
    """One local fit. Each call of `ask` covers a point and its neighbours, so the Jacobian needs no further call."""

    @lru_cache
    def around(*point: float) -> np.ndarray:
        centre = np.array(point)
        return ask(np.vstack([centre, centre + np.diag(_steps(centre, width))]))

    def jacobian(point: np.ndarray) -> np.ndarray:
        residuals = fold.residuals(around(*point))
        return (residuals[1:] - residuals[0]).T / _steps(point, width)

    found = least_squares(
        lambda point: fold.residuals(around(*point)[0]),
        np.clip(start, 1e-3, 1 - 1e-3),
        jacobian,
        bounds=(0, 1),
        ftol=_TOLERANCE,
        xtol=np.min(width) / 20,
        max_nfev=evaluations,
    )
    is_exact = found.cost < _EXACT
    is_minimum = found.success and found.jac.any() and np.abs(found.fun).max() < _FAR
    fit = Fit(found.x, around(*found.x)[0], found.cost, bool(is_minimum or is_exact))
    return _off_the_step(fold, fit, width, ask) if jumps and not is_exact else fit


def _off_the_step(fold: Fold, fit: Fit, width: Widths, ask: Ask) -> Fit:
    """A threshold makes the error a staircase, on which slopes stop short. So try ever closer points around the fit."""
    offsets = 2 * qmc.Sobol(len(fit.point), seed=0).random(_POPULATION) - 1
    for halvings in range(4):
        points = np.clip(fit.point + width / 2**halvings * offsets, 0, 1)
        predicted = ask(points)
        costs = (fold.residuals(predicted) ** 2).sum(axis=1) / 2
        if costs[best := int(costs.argmin())] < fit.cost:
            fit = Fit(points[best], predicted[best], float(costs[best]), fit.converged)
    return fit
