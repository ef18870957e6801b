"""Makes a rule file ready for recordings, through the discrete adapter."""

from dataclasses import dataclass, replace

import numpy as np
from brian2 import second

from ct_brian.analysis.readouts import TABULATED_CHANGES, StepTable, Tracer
from ct_brian.catalog.devices import using_device
from ct_brian.catalog.models import Rule
from ct_brian.discrete import mean_traces, run_rule
from ct_brian.errors import DivergedError, InputError


def prepared(rule: Rule, dt: float) -> StepTable | Tracer:
    """The rule's step as a table, if that reproduces the rule; or else the rule itself, to be stepped for each pair."""
    if rule.spiking:
        raise InputError(
            f"{rule.origin}: the rule '{rule.label}' acts on single spikes, but here a rule sees filtered trains "
            "or signals. Its continuous counterpart is rate-stdp."
        )
    stepped = _Stepped(rule, dt)
    if any("t" in line.reads for line in rule.lines):
        return stepped
    try:
        with using_device("numpy"):  # these few steps are over before a compiler would be
            table = _measured(rule, dt)
            if not _reproduces(table, stepped):
                return stepped
    except DivergedError:
        return stepped
    # The last value of a running sum, over the duration, is the mean of what it takes in.
    return replace(table, keep=np.zeros_like(table.keep)) if np.allclose(table.keep, 1, atol=0, rtol=1e-12) else table


def _measured(rule: Rule, dt: float) -> StepTable:
    """One step fills the first input's trace; the next shows what it keeps, and what the second input's takes."""
    inputs = np.array([[0.0, 0], [1, 0], [0, 1]])
    outputs = np.array([[-1], [0], [0]]) + np.outer([0, 0, 1], TABULATED_CHANGES)
    traces = run_rule(rule, inputs, outputs, dt=dt * second, method="default")
    with np.errstate(all="ignore"):
        return StepTable(traces[2, :, 0] / traces[1, :, 0], traces[2, :, 1])


def _reproduces(table: StepTable, stepped: Tracer) -> bool:
    """Whether the two agree on a trial whose inputs and changes range from tiny to huge."""
    rng = np.random.default_rng(0)
    inputs = rng.standard_normal((40, 8)) * np.geomspace(0.01, 100, 8)
    changes = rng.standard_normal((40, 12)) * np.geomspace(0.003, 3, 12) * (rng.random((40, 12)) < 0.8)
    expected = stepped(inputs, np.cumsum(np.vstack([np.zeros(12), changes]), axis=0), np.zeros(1, int))[0]
    weights = table.weights(changes) / len(inputs)
    return bool((np.abs(inputs.T @ weights - expected) <= 1e-3 * (np.abs(inputs).T @ np.abs(weights))).all())


@dataclass(frozen=True)
class _Stepped:
    rule: Rule
    dt: float

    def __call__(self, inputs: np.ndarray, outputs: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        means = mean_traces(self.rule, _Rolled(inputs, offsets), outputs, dt=self.dt * second, method="default")
        return means.T.reshape(len(offsets), inputs.shape[1], -1) * (len(outputs) / len(inputs))


@dataclass(frozen=True)
class _Rolled:
    """A step of zeros, then the inputs at every offset side by side; made a few rows at a time."""

    inputs: np.ndarray
    offsets: np.ndarray

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.inputs) + 1, len(self.offsets) * self.inputs.shape[1]

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, part: slice) -> np.ndarray:
        steps = np.arange(*part.indices(len(self)))
        rows = self.inputs[(steps[:, None] - 1 + self.offsets) % len(self.inputs)].reshape(len(steps), -1)
        rows[steps == 0] = 0
        return rows
