"""Training a predictor on trajectories, with any of Garrepalli's objectives."""

import math
from collections.abc import Iterable, Iterator
from itertools import islice

import numpy as np
from numpy.typing import ArrayLike

from ct_brian.errors import DivergedError, InputError, did_you_mean
from ct_brian.recurrent.predictor import Predictor
from ct_brian.recurrent.td_gradient import METHODS, Objective, Rollouts, Weights
from ct_brian.sequences import Array, as_trajectories, require_counts, require_positive, side_by_side

_FEWEST_UPDATES = 8000


def train_predictor(
    trajectories: Iterable[ArrayLike],
    method: str | Objective = "tbptt5",
    *,
    hidden: int = 64,
    warm_start: int = 50,
    updates: int | None = None,
    update_every: int = 5,
    batch: int = 16,
    rate: float | None = None,
    standardise: bool = True,
    seed: int = 0,
) -> Predictor:
    """Train a network of tanh units to predict the next step of the trajectories.

    Examples:
        >>> wave = np.sin(0.2*np.arange(100))
        >>> predictor = train_predictor([wave], hidden=8, updates=100)
        >>> future = predictor.predict(wave[:50], steps=10)

    Args:
        trajectories: arrays of shape (steps, width), of any lengths and one width.
        method: a name from `METHODS`, or an `Objective`.
        hidden: the number of hidden units.
        warm_start: the steps at the start of each trajectory that are observed and not learnt from.
        updates: how many times the weights change. By default one pass over the data, or 8,000 if that is more.
        update_every: the steps between two updates, rounded up to a multiple of the method's truncation.
        batch: how many trajectories run side by side.
        rate: Adam's first step size, which falls to zero along a cosine. By default 1e-3 up to 90 units, and
            0.09/hidden above.
        standardise: learn on columns of mean 0 and variance 1. The result works in the data's own units either way.
        seed: fixes the initial weights and the order of the trajectories.
    """
    objective = as_objective(method)
    require_counts(hidden=hidden, update_every=update_every, batch=batch)
    data = as_trajectories(trajectories, warm_start)
    window = math.ceil(update_every / objective.truncation) * objective.truncation
    if updates is None:
        updates = max(_FEWEST_UPDATES, _updates_in_a_pass(data, warm_start, window, batch))
    require_counts(updates=updates)
    rate = min(1e-3, 0.09 / hidden) if rate is None else rate
    require_positive(rate=rate)

    width = data[0].shape[1]
    centre, scale = _centre_and_scale(data) if standardise else (np.zeros(width), np.ones(width))
    random = np.random.default_rng(seed)
    # Single precision doubles the speed of the matrix products, and its rounding is far below the errors reached.
    weights = Weights(hidden, width, np.float32)
    weights.flat[:] = random.uniform(-1, 1, weights.flat.size) / math.sqrt(hidden)
    gradients = (
        gradient
        for chosen in _batches(len(data), batch, random)
        for gradient in _gradients(weights, objective, [(data[i] - centre) / scale for i in chosen], warm_start, window)
    )
    with np.errstate(over="ignore", invalid="ignore"):
        _descend(weights.flat, gradients, rate, updates)
    return _in_data_units(weights, centre, scale)


def as_objective(method: str | Objective) -> Objective:
    """The objective that a method's name stands for.

    Examples:
        >>> as_objective("td1").horizon
        5
    """
    if isinstance(method, Objective):
        return method
    if method not in METHODS:
        raise InputError(f"There is no method '{method}', only {', '.join(METHODS)}.{did_you_mean(method, METHODS)}")
    return METHODS[method]


def _updates_in_a_pass(data: list[Array], warm_start: int, window: int, batch: int) -> int:
    """The most updates that it can take to see every step once: the longest trajectory in a batch sets its length."""
    longest_first = sorted((len(trajectory) for trajectory in data), reverse=True)
    batches = math.ceil(len(data) / batch)
    return sum(math.ceil((length - warm_start) / window) for length in longest_first[:batches])


def _centre_and_scale(data: list[Array]) -> tuple[Array, Array]:
    steps = np.concatenate(data)
    return steps.mean(axis=0), np.where(np.ptp(steps, axis=0) > 0, steps.std(axis=0), 1.0)


def _batches(count: int, size: int, random: np.random.Generator) -> Iterator[Iterable[int]]:
    while True:
        yield from np.split(random.permutation(count), range(size, count, size))


def _gradients(
    weights: Weights, objective: Objective, batch: list[Array], warm_start: int, window: int
) -> Iterator[Array]:
    """The gradient of each window of a batch in turn, at the weights as they then are."""
    observations, real = side_by_side(batch)
    rollouts = Rollouts(weights, objective, observations[0], window)
    for start in range(1, warm_start, window):
        rollouts.advance(observations[start : min(start + window, warm_start)])
    # No prediction from j steps back exists before step j.
    begun = np.arange(len(real))[:, None] > np.arange(objective.horizon)
    counts = (begun[:, :, None] & real[:, None, :]).astype(weights.flat.dtype) / (window * len(batch))
    for start in range(warm_start, len(observations), window):
        rollouts.advance(observations[start : start + window])
        yield rollouts.differentiate(counts[start : start + window]).flat


def _descend(weights: Array, gradients: Iterator[Array], rate: float, updates: int) -> None:
    """Adam (Kingma and Ba 2015) with its usual constants, in place. Each gradient is used up as scratch space."""
    mean, square = np.zeros_like(weights), np.zeros_like(weights)
    for update, work in enumerate(islice(gradients, updates), start=1):
        # Both moments are kept as plain discounted sums, and scaled once, in the step size.
        mean *= 0.9
        mean += work
        square *= 0.999
        square += np.square(work, out=work)
        root_scale = math.sqrt(0.001 / (1 - 0.999**update))
        size = rate * (1 + math.cos(math.pi * (update - 1) / updates)) / 2 * 0.1 / (1 - 0.9**update) / root_scale
        np.sqrt(square, out=work)
        work += 1e-8 / root_scale
        np.divide(mean, work, out=work)
        work *= size
        weights -= work
        if not math.isfinite(weights @ weights):
            raise DivergedError(f"Training diverged at update {update} of {updates}. Try a rate below {rate:g}.")


def _in_data_units(weights: Weights, centre: Array, scale: Array) -> Predictor:
    hidden = len(weights.readout)
    transition = weights.transition.astype(float)
    inputs = transition[hidden:-1].T / scale
    return Predictor(
        inputs=inputs,
        feedback=transition[:hidden].T,
        bias=transition[-1] - inputs @ centre,
        readout=weights.readout.T * scale[:, None],
        offset=weights.offset * scale + centre,
    )
