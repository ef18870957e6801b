"""Sequences with their targets, and the course of epochs and tests through which a learner is put."""

from collections.abc import Generator, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ct_brian.errors import InputError
from ct_brian.sequences import Array, as_sequence, as_sequences


class Trials:
    """Sequences laid end to end, each after one row of rest in which the network returns to its initial state.

    `inputs`, `targets`, `taught` (1 where there is a target) and `awake` (0 in a rest) have a row for each step.
    """

    def __init__(self, sequences: list[Array], targets: list[np.ma.MaskedArray]) -> None:
        self.lengths = np.array([len(sequence) + 1 for sequence in sequences])
        self.starts = np.cumsum(self.lengths) - self.lengths
        self.inputs = np.zeros((self.lengths.sum(), sequences[0].shape[1]))
        self.targets, self.taught = np.zeros((2, len(self.inputs), targets[0].shape[1]))
        self.awake = np.ones((len(self.inputs), 1))
        self.awake[self.starts] = 0
        for end, sequence, target in zip(self.starts + self.lengths, sequences, targets, strict=True):
            self.inputs[end - len(sequence) : end] = sequence
            self.targets[end - len(target) : end] = target.filled(0)
            self.taught[end - len(target) : end] = ~np.ma.getmaskarray(target)

    def __len__(self) -> int:
        return len(self.lengths)

    def rows(self, order: np.ndarray) -> np.ndarray:
        """The numbers of the rows that play the trials in this order."""
        lengths = self.lengths[order]
        return np.arange(len(self.inputs)) + np.repeat(self.starts[order] - np.cumsum(lengths) + lengths, lengths)

    def split(self, rows: Array) -> list[Array]:
        """An array with a row for each step, as one array for each sequence, without the rests."""
        return [trial[1:] for trial in np.split(rows, self.starts[1:])]


def as_trials(sequences: Iterable[ArrayLike], targets: Iterable[ArrayLike]) -> Trials:
    """The user's sequences and targets, checked. A target's rows belong to the last steps of its sequence.

    Examples:
        >>> len(as_trials([[1, 0, 0], [0, 1]], [0.4, -0.4]))
        2
    """
    inputs, given = as_sequences(sequences, "sequences"), list(targets)
    if len(given) != len(inputs):
        raise InputError(f"There are {len(inputs)} sequences and {len(given)} targets. Give one for each sequence.")
    checked: list[np.ma.MaskedArray] = []
    for index, (sequence, target) in enumerate(zip(inputs, given, strict=True)):
        masked = isinstance(target, np.ma.MaskedArray)
        filled: Any = np.ma.filled(target, 0) if masked else [target] if np.isscalar(target) else target
        values = as_sequence(filled, f"targets[{index}]", checked[0].shape[1] if checked else None)
        if len(values) > len(sequence):
            raise InputError(f"targets[{index}] has {len(values)} steps, and its sequence only {len(sequence)}.")
        checked.append(np.ma.masked_array(values, np.ma.getmask(target)))
    if not any(target.count() for target in checked):
        raise InputError("All the targets are masked, so there is nothing to learn.")
    return Trials(inputs, checked)


class Epoch(NamedTuple):
    """One pass over all the trials, in this order. Unless it is for `learning`, the weights are frozen."""

    order: np.ndarray
    learning: bool


@dataclass
class Progress:
    """What the tests with frozen weights have shown so far."""

    epochs: list[int] = field(default_factory=list)
    """How many epochs of learning came before each test."""
    errors: list[float] = field(default_factory=list)
    """The largest error on any target in each test."""
    solved: bool = False
    """Whether the last test's error is under the tolerance."""
    diverged: bool = False


Course = Generator[Epoch, Array, Progress]
"""Yields each epoch to run, and is sent the outputs at all its steps."""


def course(trials: Trials, epochs: int, tolerance: float, test_every: int, random: np.random.Generator) -> Course:
    """Shuffled epochs, with a test after every few and after the last, until one is passed or a run diverges.

    Examples:
        >>> trials = as_trials([[1, 0, 0], [0, 1]], [0.4, -0.4])
        >>> next(course(trials, 100, 0.1, 25, np.random.default_rng(0))).learning
        True
    """
    progress, taught = Progress(), trials.taught > 0
    for epoch in range(1, epochs + 1):
        outputs = yield Epoch(random.permutation(len(trials)), learning=True)
        if np.isfinite(outputs).all() and (epoch % test_every == 0 or epoch == epochs):
            outputs = yield Epoch(np.arange(len(trials)), learning=False)
            progress.epochs.append(epoch)
            progress.errors.append(float(np.abs(outputs - trials.targets)[taught].max()))
            progress.solved = progress.errors[-1] < tolerance
        progress.diverged = not np.isfinite(outputs).all()
        if progress.solved or progress.diverged:
            break
    return progress
