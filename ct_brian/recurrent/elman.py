"""Supervised learning in an Elman network with traces, on the user's own sequences."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ct_brian.catalog.devices import using_device
from ct_brian.catalog.loading import load_neuron, load_rule
from ct_brian.catalog.models import Neuron, Rule
from ct_brian.errors import DivergedError, InputError, errors_at
from ct_brian.recurrent.elman_circuit import Dynamics, ElmanCircuit, ElmanWeights
from ct_brian.recurrent.elman_layer import first_weights
from ct_brian.recurrent.storage import StrPath, load_arrays, save_arrays
from ct_brian.recurrent.trials import Progress, Trials, as_trials, course
from ct_brian.sequences import Array, as_sequence, as_sequences, require_counts, require_positive

OUTPUT_LIMIT = 0.5
"""The outputs are sigmoids, lowered to pass through zero."""


@dataclass(frozen=True)
class Elman:
    """An Elman network: its weights, and the dynamics of its hidden neurons."""

    weights: ElmanWeights
    dynamics: Dynamics

    def respond(self, sequences: Iterable[ArrayLike], *, device: str | None = None) -> list[Array]:
        """For each sequence, the outputs at all its steps, of shape (steps, outputs). Nothing is learnt."""
        hidden, width = self.weights.inputs.shape
        inputs = as_sequences(sequences, "sequences", width)
        trials = Trials(inputs, [np.ma.zeros((0, len(self.weights.readout)))] * len(inputs))
        with using_device(device):
            circuit = ElmanCircuit(trials, hidden, self.dynamics, load_rule("causality"), 0.0, 0.0)
            outputs = circuit.respond(self.weights)
        if not np.isfinite(outputs).all():
            raise DivergedError(f"With the neuron '{self.dynamics.neuron.label}', the output turned NaN or infinite.")
        return trials.split(outputs)

    def save(self, path: StrPath, *, overwrite: bool = False) -> None:
        """Writes the weights and the neuron model to a versioned NumPy archive."""
        arrays = self.weights._asdict() | {"dynamics": self.dynamics.model_dump_json()}
        save_arrays(path, "Elman network", arrays, overwrite)

    @classmethod
    def load(cls, path: StrPath) -> "Elman":
        """Reads what `save` wrote."""
        arrays = load_arrays(path, "Elman network", [*ElmanWeights._fields, "dynamics"])
        try:
            dynamics = Dynamics.parse(json.loads(str(arrays.pop("dynamics"))), str(path))
        except json.JSONDecodeError as error:
            raise InputError(f"{path}: its neuron model is damaged: {error}") from error
        with errors_at(str(path)):
            return cls(as_weights(*arrays.values()), dynamics)


@dataclass(frozen=True)
class Training:
    """A trained `network`, and the `progress` that it made."""

    network: Elman
    progress: Progress


def train_elman(
    sequences: Iterable[ArrayLike],
    targets: Iterable[ArrayLike],
    rule: Rule | str | Path = "causality",
    neuron: Neuron | str | Path = "static",
    *,
    hidden: int = 16,
    epochs: int = 1000,
    tolerance: float = 0.0,
    test_every: int = 25,
    rate: float | None = None,
    readout_rate: float = 1.0,
    rescale: bool = True,
    step: Any = None,
    substeps: int | None = None,
    weights: Sequence[ArrayLike] | None = None,
    seed: int = 0,
    device: str | None = None,
) -> Training:
    """Trains an Elman network online, with Shibata's Eq. 11 to 16. Its state and traces restart with each sequence.

    Examples:
        >>> training = train_elman([[0, 1, 0], [0, -1, 0]], [0.4, -0.4], epochs=25)
        >>> outputs = training.network.respond([[0, 1, 0]])

    Args:
        sequences: Arrays of shape (steps, width), of any lengths and one width.
        targets: One for each sequence, between -0.5 and 0.5: a number for its last step, or an array of shape
            (steps, outputs) for its last steps. In a masked array, the masked entries teach nothing.
        rule: The trace: a rule's name, its file, or a loaded rule.
        neuron: The hidden neurons: "static" for the paper's discrete steps, "lag" for continuous time, or your own.
        hidden: The number of hidden neurons.
        epochs: The most passes over the sequences, each in a new order.
        tolerance: Training ends once a test, with frozen weights, finds every error under this.
        test_every: The epochs between two tests.
        rate: The learning rate of the hidden neurons. By default 3 over the mean number of steps with a target.
        readout_rate: The learning rate of the outputs.
        rescale: Learn on inputs scaled to size 1. The result takes inputs in their own units either way.
        step: How long a row of a sequence lasts. By default the neuron's `tau`, or else 1 ms.
        substeps: The time steps in a row, for neurons with a differential equation. By default 4.
        weights: The (inputs, feedback, readout) to start from, such as a trained network's. Replaces `hidden`.
        seed: Fixes the initial weights and the order of the sequences.
        device: Where to run. By default the engine.
    """
    require_counts(hidden=hidden, epochs=epochs, test_every=test_every)
    trials = _within_reach(as_trials(sequences, targets))
    rate = 3 * len(trials) / trials.taught.any(axis=1).sum() if rate is None else rate
    require_positive(rate=rate, readout_rate=readout_rate)
    scale = _input_scale(trials.inputs) if rescale else np.ones(trials.inputs.shape[1])
    trials.inputs /= scale
    rule = load_rule(rule)
    dynamics = as_dynamics(load_neuron(neuron), step, substeps)
    random = np.random.default_rng(seed)
    start = initial_weights(trials, hidden, random) if weights is None else _adopted(weights, trials, scale)
    with using_device(device, seed=seed):
        circuit = ElmanCircuit(trials, len(start.feedback), dynamics, rule, rate, readout_rate)
        ((learnt, progress),) = circuit.train([(start, course(trials, epochs, tolerance, test_every, random))])
    if progress.diverged:
        raise DivergedError(
            f"Training with the rule '{rule.label}' diverged. Try a rate below {rate:g}, or targets on fewer steps: "
            "while targets last, Eq. 15 can feed the error back with a gain above 1."
        )
    return Training(Elman(learnt._replace(inputs=learnt.inputs / scale), dynamics), progress)


def initial_weights(trials: Trials, hidden: int, random: np.random.Generator) -> ElmanWeights:
    """The weights from which a network starts to learn these trials.

    Examples:
        >>> initial_weights(as_trials([[1, 0]], [0.4]), 16, np.random.default_rng(0)).feedback.shape
        (16, 16)
    """
    inputs, feedback = first_weights(trials.inputs.shape[1], hidden, random)
    return ElmanWeights(inputs, feedback, random.uniform(-1, 1, (trials.targets.shape[1], hidden)))


def as_dynamics(neuron: Neuron, step: Any = None, substeps: int | None = None) -> Dynamics:
    """The neuron with its timing, checked, and with the defaults that `train_elman` describes.

    Examples:
        >>> dynamics = as_dynamics(ct.load_neuron("lag"), step="20 ms", substeps=4)
    """
    timing = {
        "step": neuron.parameters.get("tau", "1 ms") if step is None else step,
        "substeps": (4 if neuron.dynamic else 1) if substeps is None else substeps,
    }
    dynamics = Dynamics.parse({"neuron": neuron, **timing}, f"With the neuron '{neuron.label}'")
    if not neuron.dynamic and dynamics.substeps > 1:
        raise InputError(f"The neuron '{neuron.label}' has no differential equation, so it takes no substeps.")
    return dynamics


def as_weights(*matrices: ArrayLike) -> ElmanWeights:
    """The three matrices, checked against each other."""
    if len(matrices) != len(ElmanWeights._fields):
        raise InputError(f"weights must be three matrices, (inputs, feedback, readout), not {len(matrices)}.")
    weights = ElmanWeights(*map(as_sequence, matrices, ElmanWeights._fields))
    if len({len(weights.inputs), *weights.feedback.shape, weights.readout.shape[1]}) > 1:
        raise InputError(
            f"The weights have the shapes {[matrix.shape for matrix in weights]}, where (hidden, width), "
            "(hidden, hidden) and (outputs, hidden) are needed."
        )
    return weights


def _within_reach(trials: Trials) -> Trials:
    if (largest := np.abs(trials.targets).max()) >= OUTPUT_LIMIT:
        raise InputError(
            f"The outputs stay strictly between -{OUTPUT_LIMIT} and {OUTPUT_LIMIT}, and a target has the size "
            f"{largest:g}. Scale the targets to lie from -0.4 to 0.4."
        )
    return trials


def _input_scale(inputs: Array) -> Array:
    """Divisors that make the columns equally large, and the longest row of length 1. Silence stays zero."""
    peaks = np.abs(inputs).max(axis=0)
    peaks[peaks == 0] = 1
    return peaks * max(np.linalg.norm(inputs / peaks, axis=1).max(), 1)


def _adopted(matrices: Sequence[ArrayLike], trials: Trials, scale: Array) -> ElmanWeights:
    """The user's weights, for inputs that are divided by `scale`."""
    weights = as_weights(*matrices)
    have, need = (weights.inputs.shape[1], len(weights.readout)), (trials.inputs.shape[1], trials.targets.shape[1])
    if have != need:
        raise InputError(f"The weights are for (inputs, outputs) = {have}, and the sequences and targets have {need}.")
    return weights._replace(inputs=weights.inputs * scale)
