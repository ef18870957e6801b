"""Samples of a group's variables, taken once per neuron: their values, and how much they have changed.

The code runs as part of the sampled group, so it sees that group's constants and links. The arrays belong to the
group that asked, so that they are stored, restored and removed with it.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping

import brian2 as b2
import numpy as np
from brian2.core.variables import AuxiliaryVariable, Constant
from brian2.groups.group import Group

from ct_brian.language.derivatives import MeasuredChange
from ct_brian.language.schedule import CodeBlock, ScheduledCode
from ct_brian.language.scope import Bindings, GroupRange, Place, Span, add_array, leaves


def copy_of(place: Place) -> str:
    return f"_value_{place}"


class Probe:
    """Samples variables of one group that all become known at the same point of a step."""

    def __init__(
        self, owner: Group, end: GroupRange, changes: list[MeasuredChange], copies: list[Place], smoothing: float
    ) -> None:
        self.arrays = owner.variables
        self.end = end
        self.is_own = end.variables is owner.variables
        # What the neurons do while a Synapses is switched off must not count as one large change afterwards.
        self.runs_in_pauses = not self.is_own
        self.changes = changes
        self.copies = copies
        self.smoothing = smoothing
        self.stems = {change.stem: change.place for change in changes}
        self.variables = sorted({place.variable for place in [*copies, *self.stems.values()]})
        self.state: list[str] = []
        self._allocate()
        can_reset = isinstance(end.group, b2.NeuronGroup) and bool(end.group.events)
        self.watches_resets = can_reset and not smoothing and any(c.total and not c.at_threshold for c in changes)
        self.same_clock = owner.clock is end.group.clock
        label = next(iter(self.stems)) if changes else str(copies[0])
        if any(change.at_threshold for change in changes):
            _Prime(owner, f"prime_{label}", self)
            _Sample(owner, f"sample_{label}", self, "before_thresholds")
        else:
            _Sample(owner, f"sample_{label}", self)
        if changes and not self.same_clock:
            _Collect(owner, f"collect_{label}", self)
        if self.watches_resets:
            _SampleBeforeReset(owner, f"peak_{label}", self, "before_resets", most=len(end.group.events))

    def _allocate(self) -> None:
        places = {f"_{kind}_{stem}": place for stem, place in self.stems.items() for kind in ("last", "seen")}
        places |= {f"{kind}{change.array}": change.place for change in self.changes for kind in ("", "_pending")}
        for name, place in places.items():
            dimensions = self.end.describe(place.variable).dim
            add_array(self.arrays, name, self.end, place.side, dimensions=dimensions, dtype=np.float64)
        self.state = list(places)
        for place in self.copies:
            variable = self.end.describe(place.variable)
            add_array(self.arrays, copy_of(place), self.end, place.side, dimensions=variable.dim, dtype=variable.dtype)

    def reset(self) -> None:
        for name in self.state:
            self.arrays[name].set_value(0)

    def resets(self) -> list[str]:
        """The events whose code could hide a turning point from the samples at the start of each step."""
        return list(self.end.group.resetter) if self.watches_resets else []

    def spans(self, names: Iterable[str]) -> list[Span]:
        return [Span(self.arrays[name], self.end.start, self.end.stop) for name in names]

    def block(self, lines: list[str]) -> CodeBlock:
        bindings = self.end.group._bindings() if self.is_own else Bindings()
        bindings.borrow(self.arrays, [*self.state, *map(copy_of, self.copies)])
        for stem in self.stems:
            bindings.bind(f"_moved_{stem}", AuxiliaryVariable(f"_moved_{stem}", dtype=np.float64))
        bindings.bind("_smoothing", Constant("_smoothing", self.smoothing))
        return CodeBlock(self.end.group, lines, bindings)

    def measure(self) -> list[str]:
        """Code that leaves in `_moved_...` how far each variable has gone since its last sample."""
        lines = []
        for stem, place in self.stems.items():
            gap = f"({place.variable} - _last_{stem})"
            if self.smoothing:
                lines.append(f"_moved_{stem} = -expm1(-dt/_smoothing)*_seen_{stem}*{gap}")
                lines.append(f"_last_{stem} += _moved_{stem} + (1 - _seen_{stem})*{gap}")
            else:
                lines += [f"_moved_{stem} = _seen_{stem}*{gap}", f"_last_{stem} = 1.0*{place.variable}"]
            lines.append(f"_seen_{stem} = 1")
        return lines

    def hidden_from_thresholds(self, code: str) -> str:
        """A reset that moves the last sample along with the variable, so that its jump is not taken for a slope."""
        if not (isinstance(code, str) and any(change.at_threshold for change in self.changes)):
            return code
        before = [f"_before_{stem} = _seen_{stem}*{place.variable}" for stem, place in self.stems.items()]
        after = []
        for stem, place in self.stems.items():
            value, last = f"1.0*{place.variable}", f"_last_{stem}"
            kept = "" if self.smoothing else f"*int({value} == _before_{stem})"  # a filter keeps its lag
            after.append(f"{last} = _seen_{stem}*({value} + ({last} - _before_{stem}){kept})")
        return "\n".join([*before, code, *after])

    def add_to_pending(self) -> list[str]:
        return [f"_pending{change.array} += {_amount(change)}" for change in self.changes]

    def hand_over(self) -> list[str]:
        arrays = [change.array for change in self.changes]
        return [line for array in arrays for line in (f"{array} = _pending{array}", f"_pending{array} = 0")]


def _amount(change: MeasuredChange) -> str:
    return f"abs(_moved_{change.stem})" if change.total else f"_moved_{change.stem}"


class _ProbeStage(ScheduledCode):
    def __init__(self, owner: Group, label: str, probe: Probe, when: str | None = None, most: int = 1) -> None:
        super().__init__(owner, label, probe.end.group.clock, when, most)
        self.probe = probe
        self.runs_in_pauses = probe.runs_in_pauses

    def may_read(self) -> list[Span]:
        return self.owner._spans(self.probe.variables, any_delay=True) if self.probe.is_own else self.reads()

    def reads(self) -> list[Span]:
        probe = self.probe
        return probe.end.group._spans(probe.variables) if probe.is_own else probe.end.spans(probe.variables)


class _Sample(_ProbeStage):
    """Samples the variables on their own group's clock, so that none of its steps is missed."""

    def writes(self) -> list[Span]:
        probe = self.probe
        prefix = "" if probe.same_clock else "_pending"
        return probe.spans([*map(copy_of, probe.copies), *(prefix + change.array for change in probe.changes)])

    def blocks(self) -> list[CodeBlock]:
        probe = self.probe
        lines = [f"{copy_of(place)} = {place.variable}" for place in probe.copies] + probe.measure()
        if not probe.same_clock:
            lines += probe.add_to_pending()
        elif probe.resets():
            lines += probe.add_to_pending() + probe.hand_over()
        else:
            lines += [f"{change.array} = {_amount(change)}" for change in probe.changes]
        return [probe.block(lines)]


class _SampleBeforeReset(_ProbeStage):
    """Samples the neurons that are about to be reset. In mid-step, the others hold a mix of old and new values."""

    def blocks(self) -> list[CodeBlock]:
        probe, blocks = self.probe, []
        for event in probe.resets():
            block, space = probe.block(probe.measure() + probe.add_to_pending()), f"_{event}space"
            block.template, block.needs = "reset", [space]
            block.keywords = {"eventspace_variable": probe.end.variables[space]}
            blocks.append(block)
        return blocks


class _Prime(_ProbeStage):
    """Takes the starting value, so that a threshold sees the change in the very first step."""

    def blocks(self) -> list[CodeBlock]:
        lines = []
        for stem, place in self.probe.stems.items():
            lines += [f"_last_{stem} += (1 - _seen_{stem})*{place.variable}", f"_seen_{stem} = 1"]
        return [self.probe.block(lines)]


class _Collect(ScheduledCode):
    """Runs on the reader's clock, and hands it the changes that have added up since its last step."""

    def __init__(self, owner: Group, label: str, probe: Probe) -> None:
        super().__init__(owner, label, owner.clock)
        self.probe = probe
        self.runs_in_pauses = probe.runs_in_pauses

    def reads(self) -> list[Span]:
        return self.probe.spans(f"_pending{change.array}" for change in self.probe.changes)

    def writes(self) -> list[Span]:
        return self.probe.spans(change.array for change in self.probe.changes)

    def blocks(self) -> list[CodeBlock]:
        return [self.probe.block(self.probe.hand_over())]


def add_probes(
    owner: Group,
    ends: Mapping[str, GroupRange],
    changes: Iterable[MeasuredChange],
    copies: Iterable[Place],
    smoothing: float,
) -> list[Probe]:
    """Variables share a probe, and so their common subexpressions, where they wait for the same inputs."""
    ends = {"": GroupRange(owner.variables), **ends}
    wanted = [(change.place, change) for change in changes] + [(place, None) for place in copies]
    shared: dict[object, list[tuple[Place, MeasuredChange | None]]] = defaultdict(list)
    for place, change in wanted:
        end = ends[place.side]
        shared[end.key, _inputs(end, place.variable), bool(change and change.at_threshold)].append((place, change))
    return [
        Probe(
            owner,
            ends[members[0][0].side],
            [change for _, change in members if change],
            [place for place, change in members if not change],
            smoothing,
        )
        for members in shared.values()
    ]


def _inputs(end: GroupRange, variable: str) -> frozenset[str]:
    """What a variable reads that could be written at the start of a step."""
    integrated: set[str] = getattr(getattr(end.group, "equations", None), "diff_eq_names", set())
    known = end.names
    return frozenset(
        name
        for name in leaves([variable], end.variables)
        if name.startswith("_") or (name in known and name not in integrated and end.varies(name))
    )
