"""Runs a rule on recorded signals: inputs and outputs in, traces out."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from brian2 import Clock, Network
from numpy.typing import ArrayLike

from ct_brian.catalog.devices import using_device
from ct_brian.catalog.models import Rule
from ct_brian.discrete.options import StepOptions
from ct_brian.discrete.synapses import Scaling, fade_code, filter_memory, rule_synapses
from ct_brian.discrete.tape import MAX_VALUES, Tape, run_in_parts
from ct_brian.errors import InputError
from ct_brian.language import StateMonitor
from ct_brian.sequences import Array, as_sequence

CHUNK_VALUES = 2**18
"""How many values of the signals are held at a time."""


@dataclass(frozen=True)
class TraceSummary:
    """A rule's readout on each pair of channels, indexed [output, input], or [pair] if `pairs` was given."""

    mean: Array
    """The mean over all steps."""
    last: Array
    """The value after the last step."""


def run_rule(
    rule: str | Path | Rule, inputs: ArrayLike, outputs: ArrayLike, *, pairs: ArrayLike | None = None, **options: Any
) -> Array:
    """The rule's readout after every step, on a connection from each input channel to each output channel.

    Examples:
        >>> run_rule("causality", [1.0, 1.0, 0.0], [0.0, 0.5, 0.5])[:, 0, 0].tolist()
        [0.0, 0.5, 0.5]

    Args:
        rule: A rule, the name of one that ships, or the path of a rule file.
        inputs: What the traces take in, `x`, of shape (steps, channels) or (steps,).
        outputs: The neurons' outputs, `o_post`, at the same steps.
        pairs: Rows of (input channel, output channel), to run these connections alone.
        **options: Any of `StepOptions`: `dt`, `discount`, `normalise`, `smoothing`, `method`.

    Returns:
        An array indexed [step, output, input], or [step, pair].
    """
    with using_device():
        bank = _Bank(rule, inputs, outputs, pairs, options, values_kept=None)
        monitor = StateMonitor(bank.synapses, bank.readout, record=np.arange(len(bank.synapses)))
        bank.run(monitor)
        return bank.arranged(monitor.variables[bank.readout].get_value())


def summarise_rule(
    rule: str | Path | Rule, inputs: Any, outputs: Any, *, pairs: ArrayLike | None = None, **options: Any
) -> TraceSummary:
    """As `run_rule`, but keeps only the mean and the last value, so that memory does not grow with the length.

    `inputs` and `outputs` may be anything that has a `shape` and gives rows for `[start:stop]`, such as a memory map
    or an HDF5 dataset. Each is read once, in order, a chunk at a time.

    Examples:
        >>> summarise_rule("causality", np.ones(3), np.array([0.0, 0.5, 0.5])).last.tolist()
        [[0.5]]
    """
    with using_device():
        bank = _Bank(rule, inputs, outputs, pairs, options, values_kept=2)
        variables = bank.synapses.variables
        variables.add_array("readout_total", len(bank.synapses), variables[bank.readout].dim)
        bank.synapses.run_regularly(f"readout_total += {bank.readout}", when="groups")
        bank.run()
        last = bank.synapses.state(bank.readout, use_units=False).get_item(slice(None), namespace={})
        return TraceSummary(bank.arranged(variables["readout_total"].get_value() / bank.steps), bank.arranged(last))


class _Bank:
    """Two tapes, and the rule's synapses between them."""

    def __init__(
        self, rule: Any, inputs: Any, outputs: Any, pairs: Any, options: dict[str, Any], values_kept: int | None
    ) -> None:
        step = StepOptions.parse(options, "options")
        rule = step.rule(rule)
        self.signals = {"inputs": _sliceable(inputs, "inputs"), "outputs": _sliceable(outputs, "outputs")}
        self.steps, output_steps = (signal.shape[0] for signal in self.signals.values())
        if self.steps != output_steps:
            raise InputError(f"inputs has {self.steps} steps and outputs has {output_steps}. Give a row for each step.")
        self.widths = [int(np.prod(signal.shape[1:])) for signal in self.signals.values()]
        self.pairs = None if pairs is None else _checked_pairs(pairs, self.widths)
        _check_size(
            self.widths[0] * self.widths[1] if self.pairs is None else len(self.pairs), values_kept or self.steps
        )
        self.chunk = min(self.steps, max(64, CHUNK_VALUES // sum(self.widths)))
        self.clock = Clock(step.dt)
        self.tapes = {name: Tape(self.clock, name=f"{name}*", o=self._rows(name, 0)) for name in self.signals}
        connect = {} if self.pairs is None else {"i": self.pairs[:, 0], "j": self.pairs[:, 1]}
        self.synapses = rule_synapses(
            rule, *self.tapes.values(), scaling=Scaling(normalise=step.normalise), method=step.method, connect=connect
        )
        self.readout = self.synapses.name_of(rule.readout)
        overshoots = step.method == "euler" and not step.normalise and rule.derivatives
        self._largest_change = 1 / (1 - filter_memory(rule, step.dt)) if overshoots else np.inf
        self._last_output = self.tapes["outputs"].track("o")[:1].copy()
        self._check_changes(self.tapes["outputs"].track("o"), 0)
        if step.discount != 1:
            self.synapses.run_regularly(fade_code(rule, self.synapses, discount=repr(step.discount)), when="start")

    def run(self, *monitors: Any) -> None:
        network = Network(*self.tapes.values(), self.synapses, *monitors)
        run_in_parts(network, self.clock, self.steps, self.chunk, self._refill)

    def arranged(self, values: Array) -> Array:
        """A copy, with the last axis, which runs over the synapses, as [output, input]."""
        if self.pairs is None:
            values = values.reshape(*values.shape[:-1], *self.widths).swapaxes(-1, -2)
        return values.copy()

    def _refill(self, chunks_done: int) -> None:
        if (start := chunks_done * self.chunk) < self.steps:
            self.tapes["inputs"].load(o=self._rows("inputs", start))
            self.tapes["outputs"].load(o=(outputs := self._rows("outputs", start)))
            self._check_changes(outputs, start)

    def _check_changes(self, outputs: Array, start: int) -> None:
        """Eq. 3 keeps 1 - |change| of the trace, so a larger change would flip its sign, and then blow it up."""
        if self._largest_change == np.inf:
            return
        changes = np.abs(np.diff(outputs, axis=0, prepend=self._last_output))
        self._last_output = outputs[-1:].copy()
        if changes.max() > self._largest_change + 1e-9:
            step, channel = np.unravel_index(changes.argmax(), changes.shape)
            raise InputError(
                f"outputs changes by {changes.max():.3g} at step {start + step}, column {channel}, and Euler's step "
                "is sound for changes up to 1. Pass normalise=True, or method=None for a step that takes any change."
            )

    def _rows(self, name: str, start: int) -> Array:
        rows = self.signals[name][start : min(start + self.chunk, self.steps)]
        return as_sequence(rows, f"{name}[{start}:]" if start else name)


def _sliceable(signal: Any, name: str) -> Any:
    return signal if len(getattr(signal, "shape", ())) in (1, 2) and all(signal.shape) else as_sequence(signal, name)


def _checked_pairs(pairs: ArrayLike, widths: list[int]) -> np.ndarray:
    checked = np.asarray(pairs)
    if checked.ndim != 2 or checked.shape[1] != 2 or checked.dtype.kind not in "iu" or not len(checked):
        raise InputError("pairs must be rows of two whole numbers, (input channel, output channel).")
    if (outside := ((checked < 0) | (checked >= widths)).any(axis=1)).any():
        raise InputError(
            f"pairs has {checked[outside][0].tolist()}, but there are {widths[0]} input and {widths[1]} output "
            "channels, counted from 0."
        )
    return checked


def _check_size(connections: int, values_each: int) -> None:
    if connections * values_each > MAX_VALUES:
        raise InputError(
            f"{connections:,} connections with {values_each:,} values each are more than the limit of {MAX_VALUES:,} "
            "values. Check that the rows are steps, choose some `pairs`, or keep only means with summarise_rule."
        )
