"""Runs a rule through many spike patterns at once: one pair of neurons and one synapse for each."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from brian2 import Clock, Network, Quantity, get_dimensions

from ct_brian import InputError, Neuron, Rule, build_synapses, load_neuron, load_rule, simulate, using_device
from ct_brian.protocols.stdp.patch import Patch, setting_of
from ct_brian.protocols.stdp.patterns import Pattern
from ct_brian.protocols.stdp.settings import BenchSettings, neuron_for, variables_read
from ct_brian.protocols.stdp.stimulation import PulseTimes, X, own_run, presynaptic

MAX_STEPS = 10**9
STEP_TOLERANCE = 0.02
"""How far halving the time step may move a result, as a share of the greatest."""
_CHECKED = 1.05  # the seconds of each pattern on which the time step is checked
_SHORT = 200_000  # steps: patterns shorter than this are not worth a run of their own


@dataclass(frozen=True)
class ParameterSets:
    """Values that differ between copies of the bench. Each is given for every copy, or indexed [pattern, copy]."""

    count: int = 1
    of_rule: Mapping[str, Any] = field(default_factory=dict)
    decays: Mapping[str, Any] = field(default_factory=dict)
    """`tau_pre` and `tau_post`."""

    def taken(self, patterns: int, rows: Any, repeats: int = 1) -> "ParameterSets":
        """The values for these `rows` out of `patterns` patterns, with each copy repeated `repeats` times."""

        def take(values: Any) -> Any:
            whole = np.broadcast_to(np.asarray(values), (patterns, self.count))
            return Quantity(np.repeat(whole[rows], repeats, axis=1), dim=get_dimensions(values))

        tables = ({name: take(values) for name, values in own.items()} for own in (self.of_rule, self.decays))
        return ParameterSets(self.count * repeats, *tables)

    def part(self, first: int, count: int) -> "ParameterSets":
        """`count` copies from `first` on, padded with the last. The values must be the same for all patterns."""
        chosen = np.minimum(first + np.arange(count), self.count - 1)
        tables = ({name: values[chosen] for name, values in own.items()} for own in (self.of_rule, self.decays))
        return ParameterSets(count, *tables)

    def rows(self, patterns: int, *, copied: bool) -> np.ndarray:
        """The pattern of each neuron, in a group that has a copy for each set or that all sets share."""
        return np.tile(np.arange(patterns)[:, None], self.count) if copied else np.arange(patterns)


class Measured(NamedTuple):
    """A rule's changes, indexed [pattern, copy], and their standard errors over the noise."""

    change: np.ndarray
    sem: np.ndarray


def spike_steps(
    patterns: Sequence[Pattern], settings: BenchSettings, rest: int = 0
) -> tuple[list[np.ndarray], list[np.ndarray], np.ndarray]:
    """The steps of each pattern's presynaptic spikes, of its postsynaptic spikes, and at which it is read."""
    pre, post = zip(*(pattern.steps(settings.dt) for pattern in patterns), strict=True)
    last = np.array([max([0, *one[-1:], *other[-1:]]) for one, other in zip(pre, post, strict=True)])
    ends = last + max(settings.steps(settings.settling_time), 1)
    if ends.max() > MAX_STEPS:
        raise InputError(
            f"A pattern lasts {ends.max() * float(settings.dt):.6g} s, over the limit of {MAX_STEPS:,} time steps. "
            "Check the unit of its times and rate, or take a larger dt."
        )
    return [steps + rest for steps in pre], [steps + rest for steps in post], ends + rest


def resting_steps(rule: Rule, neuron: Neuron, settings: BenchSettings) -> int:
    """The steps before a pattern in which the neuron drifts to rest. A filtered spike train starts there."""
    return settings.steps(settings.settling_time) if variables_read(rule, neuron) else 0


def batches(patterns: Sequence[Pattern], settings: BenchSettings) -> list[list[int]]:
    """The patterns that share a run: those with a clamp or without, and of about one length."""
    found = defaultdict(list)
    for row, (pattern, end) in enumerate(zip(patterns, spike_steps(patterns, settings)[2], strict=True)):
        found[setting_of(pattern, settings, "clamp") is None, int(np.log2(max(end / _SHORT, 1)))].append(row)
    return list(found.values())


class Readings:
    """Synapses from each neuron to its partner, whose readout is taken at the steps `start` and `ends`."""

    def __init__(
        self, rule: Rule, pre: Any, post: Any, start: Any, ends: Any, sets: ParameterSets, settings: BenchSettings
    ) -> None:
        self._shape, pairs = (len(ends), sets.count), np.arange(len(ends))
        self.synapses = synapses = build_synapses(
            rule,
            pre,
            post,
            connect={"i": pairs, "j": pairs},
            x=X,
            reward="steady_reward" if rule.reads_reward else None,
            extra="net_change : 1\nstarting_step : 1 (constant)\nreading_step : 1 (constant)",
            copies=sets.count,
            varying=sets.of_rule,
            namespace={"steady_reward": settings.reward} if rule.reads_reward else None,
            clock=post.clock,
            name="plastic",
        )
        for name, steps in (("starting_step", start), ("reading_step", ends)):
            setattr(synapses, name, np.broadcast_to(np.asarray(steps).T, self._shape[::-1]).T.ravel())
        readout = synapses.name_of(rule.readout)
        synapses.namespace["readout_unit"] = Quantity(1.0, dim=synapses.variables[readout].dim)
        sign = "(int(t_in_timesteps == reading_step) - int(t_in_timesteps == starting_step))"
        synapses.run_regularly(f"net_change += {sign}*{readout}/readout_unit", when="end", name="plastic_reading")
        self._readout = readout if rule.initial else None
        self._weights: Any = 1.0

    def note_weights(self) -> None:
        """Before a run, stores the divisor of a relative change: the readout's starting value, or 1 if that is 0."""
        if self._readout is not None:
            first = self.synapses.state(self._readout, use_units=False).get_item(slice(None), namespace={})
            self._weights = np.where(first == 0, 1, first)

    def changes(self) -> np.ndarray:
        """After a run: how far each readout moved, indexed [pattern, copy]."""
        return (self.synapses.net_change[:] / self._weights).reshape(self._shape)


class Bench:
    """The network for one rule and neuron, and one batch of patterns. Monitors may be added to `network`."""

    def __init__(
        self,
        rule: Rule,
        neuron: Neuron,
        patterns: Sequence[Pattern],
        settings: BenchSettings,
        sets: ParameterSets = ParameterSets(),
    ) -> None:
        self.rest, clock, decays = resting_steps(rule, neuron, settings), Clock(settings.dt), sets.decays
        *steps, ends = spike_steps(patterns, settings, self.rest)
        rows = sets.rows(len(patterns), copied="tau_pre" in decays)
        pre = presynaptic(settings.tau_pre, PulseTimes(steps[0]), rows, clock, decays.get("tau_pre"))
        rows = sets.rows(len(patterns), copied="tau_post" in decays or neuron.is_random)
        self._patch = Patch(neuron, patterns, (steps[0], steps[1]), rows, settings, clock, decays.get("tau_post"))
        self._readings = Readings(rule, pre, self._patch.group, self.rest, ends, sets, settings)
        self.synapses = self._readings.synapses
        self.network = Network(pre, *self._patch.objects, self.synapses)
        self._dt, self.steps = settings.dt, int(ends.max()) + 1

    def run(self, *, relative: bool = False) -> np.ndarray:
        """The change of the readout, indexed [pattern, copy]; if `relative`, over its starting value."""
        if relative:
            self._readings.note_weights()
        simulate(self.network, self.steps * self._dt)
        self._patch.fired()
        return self._readings.changes()


def measure(
    rule: Rule,
    neuron: Neuron,
    patterns: Sequence[Pattern],
    settings: BenchSettings,
    sets: ParameterSets = ParameterSets(),
    *,
    relative: bool = False,
) -> Measured:
    """Runs any patterns on the bench. Models with noise are averaged over independent repeats."""
    repeats = settings.noise_repeats if rule.is_random or neuron.is_random else 1
    changes = np.empty((len(patterns), sets.count, repeats))
    for rows in batches(patterns, settings):
        with own_run():
            bench = Bench(
                rule, neuron, [patterns[row] for row in rows], settings, sets.taken(len(patterns), rows, repeats)
            )
            changes[rows] = bench.run(relative=relative).reshape(len(rows), sets.count, repeats)
    return Measured(changes.mean(axis=2), changes.std(axis=2) / np.sqrt(max(repeats - 1, 1)))


def step_error(rule: Rule, neuron: Neuron, patterns: Sequence[Pattern], settings: BenchSettings) -> float:
    """How far half the time step moves the changes in each pattern's first second, as a share of the greatest.

    White noise is left out. What remains of any other noise does not count.
    """
    rule, neuron = rule.with_parsed(rule.parsed.without_noise()), neuron.with_parsed(neuron.parsed.without_noise())
    openings, halved = [one.opening(_CHECKED) for one in patterns], settings.model_copy(update={"dt": settings.dt / 2})
    whole, half = (measure(rule, neuron, openings, own) for own in (settings, halved))
    moved = np.abs(whole.change - half.change) - 4 * np.hypot(whole.sem, half.sem)
    return float(max(moved.max(), 0) / max(np.abs(half.change).max(), np.abs(whole.change).max(), 1e-12))


def step_note(error: float) -> list[str]:
    """What to tell the user of a `step_error`."""
    return [f"halving the time step moves its changes by {error:.1%}. Set a smaller dt."] * (error > STEP_TOLERANCE)


def weight_changes(
    rule: str | Path | Rule,
    patterns: Iterable[Pattern] | Pattern,
    *,
    neuron: str | Path | Neuron = "imposed",
    relative: bool = False,
    device: str | None = None,
    seed: int | None = None,
    **settings: Any,
) -> np.ndarray:
    """How far each pattern moves a rule's readout. The patterns run side by side.

    Examples:
        >>> weight_changes("pair-stdp", [pairing(10*ms), pairing(-10*ms)]).round(4)
        array([ 0.0042, -0.0028])

    Args:
        rule: A rule, its name or its file.
        patterns: The conditions, from `pairing`, `frequency`, `triplet`, `quadruplet` or `spike_times`.
        neuron: The postsynaptic neuron, which a pulse of input makes fire at each of the pattern's times.
        relative: Gives what `stdp-data` compares with measurements: the change over the readout's starting value,
            unless that is zero, and times the `scale` of a fitted rule.
        device: As for `ct-brian run`. The engine by default.
        seed: Seeds the noise of a model that has any. The result is its mean over `noise_repeats` runs.
        **settings: `tau_pre`, `tau_post`, `jump`, `dt`, `settle`, `pulse`, `epsp`, `holding`, `clamp` and so on.

    Returns:
        One number for each pattern, in the SI unit of the readout.
    """
    listed = [patterns] if isinstance(patterns, Pattern) else list(patterns)
    for wrong in (pattern for pattern in listed if not isinstance(pattern, Pattern)):
        raise InputError(f"patterns: {wrong!r:.60} is not a pattern. Make one with pairing() or spike_times().")
    rule = load_rule(rule)
    neuron = neuron_for(rule, load_neuron(neuron))
    checked = BenchSettings.parse(settings, "settings").suited_to(rule, neuron)
    if not listed:
        return np.empty(0)
    with using_device(device, seed=seed):
        change = measure(rule, neuron, listed, checked, relative=relative).change[:, 0]
    return change * float(rule.pairing.get("scale", 1)) if relative else change
