"""A user's episodes, checked and laid end to end as the rows that a value network plays."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse

from ct_brian.errors import InputError
from ct_brian.sequences import Array, as_sequence

MAX_SETTLE_ROWS = 50_000_000


@dataclass(frozen=True)
class Episodes:
    """Each episode has a row for each of its steps, rows to settle before them, and a row after for its end."""

    inputs: sparse.csr_array
    rewards: list[Array]
    """For each episode, the reward for leaving each step."""
    starts: list[int]
    """The row of each episode's first step."""

    def rows(self, shift: int = 0, skip: int = 0) -> np.ndarray:
        """The row of every step, moved by `shift`, without the first `skip` steps of each episode."""
        ranges = [start + np.arange(skip, len(steps)) for start, steps in zip(self.starts, self.rewards, strict=True)]
        return np.concatenate(ranges) + shift

    def column(self, rows: np.ndarray, values: Any = 1.0) -> Array:
        """A track with these values at these rows, and zero elsewhere."""
        track = np.zeros((self.inputs.shape[0], 1))
        track[rows, 0] = values
        return track

    def split(self, track: Array) -> list[Array]:
        """A copy of each episode's steps from a track."""
        return [
            track[start : start + len(steps), 0].copy() for start, steps in zip(self.starts, self.rewards, strict=True)
        ]


def lay_out(episodes: Any, rewards: Any, width: int, settle: int) -> Episodes:
    """Checks episodes of `width` inputs and their rewards. `settle` rows hold each episode's first input."""
    if getattr(episodes, "ndim", None) in (1, 2) and getattr(episodes, "dtype", None) != np.dtype(object):
        raise InputError(f"episodes has shape {episodes.shape}. Pass a list of episodes, such as [episode].")
    inputs = [_inputs(episode, f"episodes[{index}]", width) for index, episode in enumerate(episodes)]
    if not inputs:
        raise InputError("episodes is empty: give at least one.")
    lengths = np.array([episode.shape[0] for episode in inputs])
    if settle * len(inputs) > MAX_SETTLE_ROWS:
        raise InputError(f"settle adds {settle * len(inputs):,} steps in all, and the limit is {MAX_SETTLE_ROWS:,}.")
    firsts = np.cumsum(lengths) - lengths
    rows = [first + np.clip(np.arange(-settle, n + 1), 0, n - 1) for first, n in zip(firsts, lengths, strict=True)]
    starts = firsts + settle + np.arange(len(inputs)) * (settle + 1)
    parts = inputs if any(map(sparse.issparse, inputs)) else [np.concatenate(inputs)]
    stacked = sparse.vstack([sparse.csr_array(part) for part in parts], format="csr")
    return Episodes(stacked[np.concatenate(rows)], _rewards(rewards, lengths), list(starts))


def td_errors(values: Array, rewards: Array, discount: float) -> Array:
    """The TD error for leaving each step of an episode. Nothing follows the last.

    Examples:
        >>> td_errors(np.array([0.5, 1.0]), np.array([0.0, 1.0]), discount=1.0).tolist()
        [0.5, 0.0]
    """
    return rewards + discount * np.append(values[1:], 0) - values


def _inputs(episode: Any, name: str, width: int) -> Any:
    if not sparse.issparse(episode):
        return as_sequence(episode, name, width)
    if episode.ndim != 2 or episode.shape[1] != width or not episode.shape[0]:
        raise InputError(f"{name} has shape {episode.shape}, where (steps, {width}) is needed, with at least one step.")
    rows = sparse.csr_array(episode, dtype=float, copy=True)
    rows.sum_duplicates()
    if not (finite := np.isfinite(rows.data)).all():
        entry = np.argmin(finite)
        raise InputError(
            f"{name} is {rows.data[entry]} at step {rows.tocoo().row[entry]}, column {rows.indices[entry]}."
        )
    return rows


def _rewards(rewards: Sequence[Any] | float, lengths: np.ndarray) -> list[Array]:
    given = [rewards] * len(lengths) if isinstance(rewards, Real | int | float) else list(rewards)
    if len(given) != len(lengths):
        raise InputError(f"There are {len(lengths)} episodes and {len(given)} entries in rewards. Give one for each.")
    checked = []
    for index, (reward, steps) in enumerate(zip(given, lengths, strict=True)):
        if isinstance(reward, Real):
            reward = np.append(np.zeros(steps - 1), float(reward))
        checked.append(as_sequence(reward, f"rewards[{index}]", 1)[:, 0])
        if len(checked[-1]) != steps:
            raise InputError(
                f"rewards[{index}] has {len(checked[-1])} values for an episode of {steps} steps. "
                "Give one for each step, or a single number for the episode's end."
            )
    return checked
