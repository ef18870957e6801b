"""The two evaluations of Garrepalli's Table 1."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ct_brian.errors import InputError
from ct_brian.recurrent.predictor import Predictor
from ct_brian.sequences import Array, as_sequences, as_trajectories, require_counts, side_by_side


def error_by_length(
    predictor: Predictor,
    trajectories: Iterable[ArrayLike],
    lengths: Sequence[int],
    *,
    warm_start: int = 50,
    stride: int = 1,
    truth: Iterable[ArrayLike] | None = None,
) -> dict[int, float]:
    """The mean squared error of the prediction that is made `length` steps after the last observation.

    A rollout starts at every `stride`-th step after the warm start. If the trajectories are noisy, `truth` gives
    the clean ones to score against.

    Examples:
        >>> wave = np.sin(0.2*np.arange(100))
        >>> predictor = train_predictor([wave], hidden=8, updates=100)
        >>> errors = error_by_length(predictor, [wave], [1, 10])
    """
    observed, expected, real = _prepare(predictor, trajectories, truth, warm_start, lengths)
    require_counts(stride=stride)
    if warm_start + max(lengths) > len(real):
        raise InputError(
            f"A prediction of length {max(lengths)} after a warm start of {warm_start} needs a trajectory of "
            f"{warm_start + max(lengths)} steps, and the longest has {len(real)}."
        )
    sums, counts = np.zeros((2, max(lengths)))
    state: Array = np.zeros((real.shape[1], predictor.hidden))
    for start in range(1, len(real)):
        state = predictor.step(state, observed[start - 1])
        if start < warm_start or (start - warm_start) % stride:
            continue
        rollout = state
        for ahead, step in enumerate(range(start, min(start + max(lengths), len(real)))):
            prediction = predictor.read(rollout)
            sums[ahead] += np.square(prediction - expected[step])[real[step]].sum()
            counts[ahead] += real[step].sum() * predictor.width
            rollout = predictor.step(rollout, prediction)
    return {length: float(sums[length - 1] / counts[length - 1]) for length in lengths}


def error_by_period(
    predictor: Predictor,
    trajectories: Iterable[ArrayLike],
    periods: Sequence[int],
    *,
    warm_start: int = 50,
    truth: Iterable[ArrayLike] | None = None,
) -> dict[int, float]:
    """The mean squared error over all steps after the warm start, when only every `period`-th one is observed.

    In between, the network takes in its own prediction. `truth` is as in `error_by_length`.

    Examples:
        >>> wave = np.sin(0.2*np.arange(100))
        >>> predictor = train_predictor([wave], hidden=8, updates=100)
        >>> errors = error_by_period(predictor, [wave], [1, 10])
    """
    observed, expected, real = _prepare(predictor, trajectories, truth, warm_start, periods)
    sums = np.zeros(len(periods))
    state: Array = np.zeros((len(periods) * real.shape[1], predictor.hidden))
    for step in range(len(real)):
        prediction = predictor.read(state).reshape(len(periods), *observed.shape[1:])
        if step >= warm_start:
            sums += np.square(prediction - expected[step])[:, real[step]].sum(axis=(1, 2))
        prediction[max(step + 1 - warm_start, 0) % np.asarray(periods) == 0] = observed[step]
        state = predictor.step(state, prediction.reshape(-1, predictor.width))
    return dict(zip(periods, (sums / (real[warm_start:].sum() * predictor.width)).tolist(), strict=True))


def _prepare(
    predictor: Predictor,
    trajectories: Iterable[ArrayLike],
    truth: Iterable[ArrayLike] | None,
    warm_start: int,
    spans: Sequence[int],
) -> tuple[Array, Array, NDArray[np.bool_]]:
    if len(spans) == 0:
        raise InputError("Give at least one length or period.")
    for span in spans:
        require_counts(**{"Each length or period": span})
    observed, real = side_by_side(as_trajectories(trajectories, warm_start, predictor.width))
    if truth is None:
        return observed, observed, real
    expected, also_real = side_by_side(as_sequences(truth, "truth", predictor.width))
    if not np.array_equal(real, also_real):
        raise InputError("truth must match the trajectories in number and in length.")
    return observed, expected, real
