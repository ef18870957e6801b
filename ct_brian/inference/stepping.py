"""Makes a rule file ready for recordings, through the discrete adapter."""

import pickle
from dataclasses import dataclass

import numpy as np
from brian2 import second

from ct_brian.catalog.devices import using_device
from ct_brian.catalog.models import Rule
from ct_brian.discrete import run_rule, summarise_rule
from ct_brian.errors import DivergedError, InputError
from ct_brian.inference.readouts import TABULATED_CHANGES, StepTable, Tracer
from ct_brian.inference.sampling import centred

_MOST_TABLES = 32
_TABLES: dict[bytes, StepTable | None] = {}  # measuring one takes longer than a short recording does


def prepared(rule: Rule, dt: float) -> StepTable | Tracer:
    """The rule's step as a table, if that reproduces the rule; or else the rule itself, to be stepped for each pair."""
    if rule.spiking:
        raise InputError(
            f"{rule.origin}: the rule '{rule.label}' acts on single spikes, but here a rule sees filtered trains "
            "or signals. Its continuous counterpart is rate-stdp."
        )
    key = pickle.dumps((rule.model_dump(), dt))
    if key not in _TABLES:
        if len(_TABLES) >= _MOST_TABLES:
            _TABLES.clear()
        _TABLES[key] = _table(rule, dt)
    return _TABLES[key] or Stepped(rule, dt)


def _table(rule: Rule, dt: float) -> StepTable | None:
    if "t" in rule.parsed.reads or rule.delay or rule.parsed.reads_past:
        return None
    try:
        with using_device("numpy"):  # these few steps are over before a compiler would be
            table = _measured(rule, dt)
            is_stable = (np.abs(table.keep) <= 1 + 1e-9).all()
            return table if is_stable and _reproduces(table, Stepped(rule, dt)) else None
    except DivergedError:
        return None


def _measured(rule: Rule, dt: float) -> StepTable:
    """Measures a rule's factors `keep` and `take` at each tabulated change.

    One step fills the first input's trace. The next shows how much of it is kept, and how much of the second input is
    taken in.
    """
    inputs = np.array([[0.0, 0], [1, 0], [0, 1]])
    outputs = np.array([[-1], [0], [0]]) + np.outer([0, 0, 1], TABULATED_CHANGES)
    traces = run_rule(rule, inputs, outputs, dt=dt * second, method=None)
    with np.errstate(all="ignore"):
        keep = traces[2, :, 0] / traces[1, :, 0]
    # The last value of a running sum, over the number of steps, is the mean of what it takes in.
    return StepTable(np.zeros_like(keep) if rule.is_running_sum else keep, traces[2, :, 1])


def _reproduces(table: StepTable, stepped: Tracer) -> bool:
    """Whether the two agree on a trial whose inputs and changes range from tiny to huge."""
    rng = np.random.default_rng(0)
    inputs = rng.standard_normal((40, 8)) * np.geomspace(0.01, 100, 8)
    changes = rng.standard_normal((40, 12)) * np.geomspace(0.003, 3, 12) * (rng.random((40, 12)) < 0.8)
    expected = stepped.totals(inputs, changes)
    weights = table.weights(changes)
    return bool((np.abs(inputs.T @ weights - expected) <= 1e-3 * (np.abs(inputs).T @ np.abs(weights))).all())


@dataclass(frozen=True)
class Stepped:
    """A rule that the adapter runs on every pair. Its outputs are centred, like its inputs."""

    rule: Rule
    dt: float

    def totals(self, inputs: np.ndarray, changes: np.ndarray) -> np.ndarray:
        inputs, changes = (np.pad(each.astype(float), ((1, 0), (0, 0))) for each in (inputs, changes))
        outputs = centred(np.cumsum(changes, axis=0))
        summary = summarise_rule(self.rule, inputs, outputs, dt=self.dt * second, method=None)
        return (summary.last if self.rule.is_running_sum else summary.mean * len(outputs)).T
