"""The user's sequences, checked and turned into arrays of shape (steps, width)."""

from collections.abc import Iterable
from numbers import Integral, Real

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ct_brian.errors import InputError

Array = NDArray[np.floating]


def as_sequence(values: ArrayLike, name: str, width: int | None = None) -> Array:
    """One sequence with a row for each step. A flat list is a sequence of single values."""
    try:
        array = np.asarray(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold numbers, in rows of equal width: {error}") from error
    if array.ndim not in (1, 2) or array.size == 0:
        raise InputError(
            f"{name} has shape {array.shape}, where (steps, width) or (steps,) is needed, with at least one step."
        )
    array = array.reshape(len(array), -1)
    if width is not None and array.shape[1] != width:
        raise InputError(f"{name} has {array.shape[1]} values at each step, where {width} are needed.")
    if not np.isfinite(array).all():
        step, column = np.argwhere(~np.isfinite(array))[0]
        kind = "NaN" if np.isnan(array[step, column]) else "infinite"
        raise InputError(f"{name} is {kind} at step {step}, column {column}.")
    return array


def as_sequences(sequences: Iterable[ArrayLike], name: str, width: int | None = None) -> list[Array]:
    """Several sequences of any lengths and one width: `width`, or else the first one's."""
    if getattr(sequences, "ndim", None) in (1, 2) and np.asarray(sequences).dtype != object:
        raise InputError(
            f"{name} has shape {np.shape(np.asarray(sequences))}, which could be one sequence or several. "
            "Pass a list of sequences, such as [sequence], or an array of shape (sequences, steps, width)."
        )
    checked = []
    for index, sequence in enumerate(sequences):
        checked.append(as_sequence(sequence, f"{name}[{index}]", width))
        width = checked[0].shape[1]
    if not checked:
        raise InputError(f"{name} is empty: give at least one sequence.")
    return checked


def as_trajectories(trajectories: Iterable[ArrayLike], warm_start: int, width: int | None = None) -> list[Array]:
    """Checked trajectories, each with at least one step to predict after the warm start."""
    require_counts(warm_start=warm_start)
    checked = as_sequences(trajectories, "trajectories", width)
    for index, trajectory in enumerate(checked):
        if len(trajectory) <= warm_start:
            raise InputError(
                f"trajectories[{index}] has {len(trajectory)} steps, and the warm start takes {warm_start}, "
                "so nothing is left to predict. Give longer trajectories or a smaller warm_start."
            )
    return checked


def side_by_side(sequences: list[Array]) -> tuple[Array, NDArray[np.bool_]]:
    """The sequences as one zero-padded array (steps, sequences, width), and which of its rows are real."""
    lengths = np.array([len(sequence) for sequence in sequences])
    padded = np.zeros((lengths.max(), len(sequences), sequences[0].shape[1]))
    for index, sequence in enumerate(sequences):
        padded[: len(sequence), index] = sequence
    return padded, np.arange(len(padded))[:, None] < lengths


def require_counts(**counts: object) -> None:
    """Refuse any of the named arguments that is not a whole number from 1 up."""
    for name, count in counts.items():
        if not isinstance(count, Integral) or int(count) < 1:
            raise InputError(f"{name} must be a whole number, 1 or more, not {count!r}.")


def require_positive(**numbers: object) -> None:
    """Refuse any of the named arguments that is not a finite number above 0."""
    for name, number in numbers.items():
        if not isinstance(number, Real) or not 0 < float(number) < np.inf:
            raise InputError(f"{name} must be a number above 0, not {number!r}.")
