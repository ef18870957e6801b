"""A quick stand-in for the bench, with which a fit searches: its steps grow with the time since the last spike.

Sixty pairings at 0.1 Hz take six million steps of 0.1 ms, nearly all in silence. Here each copy of the synapse has a
clock of its own, and they take about two thousand. The rule does not act on its neuron, so a real neuron is run just
once, in plain steps; its spikes, and the mean over each stride of what the rule reads, are then played back.
"""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from brian2 import Clock, EventMonitor, Network, ms
from brian2.utils.stringtools import word_substitute

from ct_brian import DivergedError, Neuron, Rule, simulate
from ct_brian.protocols.stdp.bench import ParameterSets, Readings, batches, resting_steps, spike_steps
from ct_brian.protocols.stdp.crossings import can_jump, with_crossings
from ct_brian.protocols.stdp.patch import Patch
from ct_brian.protocols.stdp.patterns import Pattern
from ct_brian.protocols.stdp.settings import BenchSettings, signals_read, variables_read
from ct_brian.protocols.stdp.stimulation import (
    Addition,
    PulseTimes,
    counted,
    imposed,
    is_imposed,
    own_run,
    paced,
    presynaptic,
    stimulated,
    table,
)

_COARSE, _FINE = (1 * ms, 1.3), (0.1 * ms, 1.04)  # the first stride after a spike, and each one over the last
_LANES = (300, 4000)  # the synapses of a search's network; for fewer, the engine would compile it anew
_WORK = 2_000_000  # steps times synapses: with less, a run would be mostly overhead
_MOST_WORK = 100_000_000  # the same, for a network that serves only once: each synapse may have steps of its own
_MOST_GRIDS = 5000  # that are kept


@dataclass(frozen=True)
class _Signal:
    """Something that the rule reads of the neuron: how the rule writes it, how the neuron does, and its unit."""

    in_rule: str
    in_neuron: str
    unit: str


class _Grid(NamedTuple):
    """The steps to visit, and the visits at which the presynaptic and the postsynaptic neuron fire."""

    steps: np.ndarray
    pulses: tuple[np.ndarray, np.ndarray]


class _Rig:
    """A network in long strides. Building one takes longer than running it."""

    def __init__(self, pre: Any, post: Any, readings: Readings, duration: Any, copies: int) -> None:
        self._groups, self._readings, self._duration = {"tau_pre": pre, "tau_post": post}, readings, duration
        self.network, self.copies = Network(pre, post, readings.synapses), copies

    def run(self) -> np.ndarray:
        self._readings.note_weights()
        with suppress(DivergedError), np.errstate(all="ignore"):
            simulate(self.network, self._duration)
        return self._readings.changes()

    def again(self, sets: ParameterSets) -> np.ndarray:
        """Runs again from the stored initial state, with other parameters for each copy."""
        self.network.restore()
        synapses = self._readings.synapses
        variables = [(synapses, synapses.name_of(name), values) for name, values in sets.of_rule.items()]
        variables += [(self._groups[name], "tau_o", values) for name, values in sets.decays.items()]
        for group, name, values in variables:
            group.variables[name].set_value(np.tile(np.asarray(values), len(group) // self.copies))
        return self.run()


def can_stride(rule: Rule, fitted: Collection[str]) -> bool:
    """A rule's own past cannot be kept in uneven steps, and the neuron's only for a lag that stays the same."""
    if "t_in_timesteps" in rule.parsed.reads:
        return False
    allowed = {"t", "ms", "second", "us", *rule.parameters.keys() - set(fitted)}
    others = [names - allowed for names in rule.parsed.lookups.values()]
    return all(len(names) == 1 and min(names).endswith("_post") for names in others)


class StridedBench:
    """Gives about the relative changes that the bench gives, without white noise."""

    def __init__(self, rule: Rule, neuron: Neuron, patterns: Sequence[Pattern], settings: BenchSettings) -> None:
        self._rule, self._settings = rule, settings
        self._rest = resting_steps(rule, neuron, settings)
        self._pre, self._post, self._ends = spike_steps(patterns, settings, self._rest)
        self._signals = _signals(rule, neuron)
        self._moves = any(line.is_differential and not line.is_event_driven for line in rule.lines)
        is_stepped = self._moves or self._signals or rule.derivatives
        self.is_exact = not (is_stepped or signals_read(rule) or rule.is_random or neuron.is_random)
        """Whether it gives just what the bench does, as for a rule that acts at spikes alone."""
        self._totals: dict[int, tuple[np.ndarray, np.ndarray]] = {}
        if not is_imposed(neuron) or self._signals:
            for rows in batches(patterns, settings):
                with own_run():
                    self._record(neuron, [patterns[row] for row in rows], rows)
        played = {signal.in_rule: f"played_{number}_post" for number, signal in enumerate(self._signals)}
        played |= {f"d{name}": f"d{new}" for name, new in played.items() if name.isidentifier()}
        quiet = paced(rule.with_parsed(rule.parsed.without_noise().substituted(played), delay=""), "_post")
        self._paced = with_crossings(quiet, "own_pace_post")
        self.can_jump = can_jump(self._paced.parsed)
        """Whether what it gives may jump with the parameters."""
        self._grids: dict[tuple[int, int, bool], _Grid] = {}
        self._kept: dict[bool, _Rig] = {}

    def changes(self, sets: ParameterSets, *, fine: bool) -> np.ndarray:
        """The relative change, indexed [pattern, copy]; NaN or infinite where the rule diverges."""
        with own_run():
            return self._rig(sets, fine).run()

    def searched(self, sets: ParameterSets, *, fine: bool) -> np.ndarray:
        """As `changes`, for many calls that vary the same parameters. They share one network, on the engine."""
        patterns, parsed = len(self._ends), self._rule.parsed
        at_start = {leaf for value in parsed.values.values() for name in value.names for leaf in parsed.leaves(name)}
        steps = max(len(self._grid_of(0, pattern, fine).steps) for pattern in range(patterns))
        with own_run("ct_brian"):
            if self._rule.delay in sets.of_rule or at_start & sets.of_rule.keys():
                pieces = -(-sets.count * patterns * steps // _MOST_WORK)
                count = max(-(-sets.count // pieces), -(-_LANES[0] // patterns))
                parts = [self._rig(sets.part(first, count), fine).run() for first in range(0, sets.count, count)]
                return np.hstack(parts)[:, : sets.count]
            if fine not in self._kept:
                copies = -(-int(np.clip(_WORK // steps, *_LANES)) // patterns)
                self._kept = {fine: self._rig(sets.part(0, copies), fine)}
                self._kept[fine].network.store()
            rig = self._kept[fine]
            parts = [rig.again(sets.part(first, rig.copies)) for first in range(0, sets.count, rig.copies)]
        return np.hstack(parts)[:, : sets.count]

    def _rig(self, sets: ParameterSets, fine: bool) -> _Rig:
        settings, clock, patterns = self._settings, Clock(self._settings.dt), len(self._ends)
        delays = np.asarray(sets.of_rule.get(self._rule.delay, self._rule.delay_time)) / float(settings.dt)
        delays = np.broadcast_to(np.round(delays).astype(np.int64), (patterns, sets.count))
        codes, rows = np.unique(np.arange(patterns)[:, None] + patterns * delays, return_inverse=True)
        rows, cases = rows.reshape(delays.shape), [divmod(int(code), patterns) for code in codes]
        grids = [self._grid_of(delay, one, fine) for delay, one in cases]
        paces = table([np.diff(grid.steps) for grid in grids], 1, settings.dt)
        pre_times, post_times = (PulseTimes([grid.pulses[side] for grid in grids], paces) for side in (0, 1))
        is_shared = self._rule.delay not in sets.of_rule
        pre_rows, post_rows = (
            rows[:, 0] if is_shared and name not in sets.decays else rows for name in ("tau_pre", "tau_post")
        )
        read, decays = signals_read(self._rule), sets.decays
        pre = presynaptic(
            settings.tau_pre, pre_times, pre_rows, clock, decays.get("tau_pre"), has_output="tau_pre" in read
        )
        neuron = imposed(settings.tau_post, settings.jump)
        playback = self._playback([grid.steps for grid in grids], [one for _, one in cases])
        post = stimulated(
            neuron,
            post_times,
            post_rows,
            clock,
            decays.get("tau_post"),
            addition=playback,
            has_output="tau_post" in read,
        )
        start, last = np.array([(np.searchsorted(grid.steps, self._rest), len(grid.steps) - 1) for grid in grids]).T
        for number in range(len(self._signals)):
            first = playback.constants[f"playback_{number}"].values[0]
            post.state(f"played_{number}", use_units=False)[:] = first[post_rows.ravel()]
        readings = Readings(self._paced, pre, post, start[rows], last[rows], sets, settings)
        return _Rig(pre, post, readings, (last.max() + 1) * settings.dt, sets.count)

    def _grid_of(self, delay: int, pattern: int, fine: bool) -> _Grid:
        if (delay, pattern, fine) not in self._grids:
            before, after, end = self._pre[pattern] + delay, self._post[pattern], int(self._ends[pattern])
            before = before[before < end]
            steps = self._grid(np.union1d(before, after), end, fine)
            grid = _Grid(steps, (np.searchsorted(steps, before), np.searchsorted(steps, after)))
            if (fine and delay) or len(self._grids) > _MOST_GRIDS:
                return grid
            self._grids[delay, pattern, fine] = grid
        return self._grids[delay, pattern, fine]

    def _grid(self, spikes: np.ndarray, end: int, fine: bool) -> np.ndarray:
        """The steps to visit: each spike, the step after it, and then ever longer strides up to the next spike."""
        stride, growth = _FINE if fine else _COARSE
        first = max(float(stride / self._settings.dt), 1) if self._moves or self._signals else end
        strides = first * growth ** np.arange(np.log(max(end / first, 1)) / np.log(growth))
        offsets = np.concatenate([[0, 1], 1 + np.cumsum(np.round(strides))]).astype(np.int64)
        starts = np.union1d([0, self._rest], spikes).astype(np.int64)
        counts = np.searchsorted(offsets, np.diff(starts, append=end))
        within = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
        return np.append(np.repeat(starts, counts) + offsets[within], end)

    def _record(self, neuron: Neuron, patterns: list[Pattern], rows: list[int]) -> None:
        """Runs the neuron, and keeps its spikes and the running total of each signal at the steps of a fine grid."""
        steps = [self._pre[row] for row in rows], [self._post[row] for row in rows]
        grids = [self._grid(np.union1d(self._pre[row], self._post[row]), self._ends[row], True) for row in rows]
        names = [f"total_{number}" for number in range(len(self._signals))]
        constants = {f"{name}_of_rule": value for name, value in self._rule.parameters.items()}
        sums = counted("sample", grids, self._settings.dt) + Addition(constants=constants)
        for name, signal in zip(names, self._signals, strict=True):
            equations = f"{name} : 1\n{name}_now = ({signal.in_neuron})/({signal.unit}) : 1"
            sums += Addition(equations, f"{name} += {name}_now")
        clock, events = Clock(self._settings.dt), {"sample": "sample_on > 0"}
        patch = Patch(neuron, patterns, steps, np.arange(len(rows)), self._settings, clock, None, sums, events=events)
        monitor = EventMonitor(patch.group, "sample", variables=names)
        simulate(Network(*patch.objects, monitor), (self._ends[rows].max() + 1) * clock.dt)
        totals = np.array([monitor.variables[name].get_value() for name in names]).reshape(len(names), len(monitor.i))
        for place, (row, fired) in enumerate(zip(rows, patch.fired(), strict=True)):
            self._post[row], self._totals[row] = fired, (grids[place], totals[:, monitor.i[:] == place])

    def _playback(self, grids: list[np.ndarray], patterns: list[int]) -> Addition:
        playback = Addition()
        for number, signal in enumerate(self._signals):
            recorded = [self._totals[pattern] for pattern in patterns]
            means = [
                np.diff(np.interp(grid, steps, totals[number])) / np.diff(grid)
                for grid, (steps, totals) in zip(grids, recorded, strict=True)
            ]
            playback += Addition(
                f"played_{number} : {signal.unit}",
                f"played_{number} = playback_{number}(t, table_row)*({signal.unit})",
                {f"playback_{number}": table(means, means[0][-1], self._settings.dt)},
            )
        return playback


def _signals(rule: Rule, neuron: Neuron) -> list[_Signal]:
    def unit(name: str) -> str:
        line = neuron.parsed.equations.get(name)
        written = line.unit if line else "second" if name == "lastspike" else "1"
        return "1" if written in ("integer", "boolean") else written

    signals = [_Signal(f"{name}_post", name, unit(name)) for name in variables_read(rule, neuron)]
    for call, names in rule.parsed.lookups.items():
        (variable,) = (name for name in names - rule.parameters.keys() if name.endswith("_post"))
        own = {variable: variable.removesuffix("_post"), **{name: f"{name}_of_rule" for name in rule.parameters}}
        per_time = "/second" * call.startswith("flow(")
        signals.append(_Signal(call, word_substitute(call, own), f"{unit(own[variable])}{per_time}"))
    return signals
