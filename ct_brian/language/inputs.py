"""What the continuous equations of a Synapses get when they name a neuron's variable.

It is the variable itself; or a copy, where the neuron's group must compute it or runs on another clock; or the value
of one delay ago. The equations' text is the same in each case, so a delay can be set at any time.
"""

from collections import ChainMap, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import brian2 as b2
from brian2.core.functions import Function
from brian2.core.variables import ArrayVariable, Subexpression
from brian2.equations.equations import SUBEXPRESSION
from brian2.utils.stringtools import get_identifiers, word_substitute

from ct_brian.language.delays import Line, Signal, delayed
from ct_brian.language.derivatives import Lowering
from ct_brian.language.probes import add_probes, copy_of
from ct_brian.language.scope import INDEX, Bindings, End, Place, Span, leaves


def neuron_variables(lowering: Lowering) -> dict[str, Place]:
    """The neurons' variables that continuous equations read and that can change, by the name that they use."""
    scope = lowering.scope
    equations = [equation for equation in lowering.equations.values() if "event-driven" not in equation.flags]
    names = sorted({name for equation in equations for name in equation.identifiers})
    places = {name: place for name in names if (place := scope.locate(name)) and place.side}
    return {name: place for name, place in places.items() if scope.ends[place.side].varies(place.variable)}


class Inputs:
    def __init__(self, owner: b2.Synapses, lowering: Lowering, smoothing: float) -> None:
        self.variables = owner.variables
        self.ends = lowering.scope.ends
        self.changes = lowering.changes
        places = neuron_variables(lowering)
        self.copies = {name: place for name, place in places.items() if self._needs_copy(name, place)}
        self.probes = add_probes(
            owner, self.ends, self.changes.values(), dict.fromkeys(self.copies.values()), smoothing
        )
        for name, place in self.copies.items():
            if name not in self.variables:  # Brian2 cannot reach a linked variable from a synapse
                self.variables.add_reference(name, owner, copy_of(place), index=INDEX[place.side])
        self.lines = self._add_lines(owner, places)
        self.subexpressions = {
            name: equation.expr.code for name, equation in owner.equations.items() if equation.type == SUBEXPRESSION
        }

    def _needs_copy(self, name: str, place: Place) -> bool:
        same_clock = self.ends[place.side].group.clock is self.variables.owner.clock
        return not (isinstance(self.variables.get(name), ArrayVariable) and same_clock)

    def _add_lines(self, owner: b2.Synapses, places: Mapping[str, Place]) -> list[Line]:
        """Values are sampled on the source's clock; changes are counted per step of the synapses."""
        source = self.ends["pre"]
        signals: dict[b2.Clock, dict[str, Signal]] = defaultdict(dict)
        for name, place in places.items():
            if place.side == "pre":
                signals[source.group.clock][name] = Signal(place.variable, source.describe(place.variable), False)
        for name, change in self.changes.items():
            if change.place.side == "pre":
                signals[owner.clock][name] = Signal(name, self.variables[name], True)
        return [Line(owner, f"line{number}", *entry) for number, entry in enumerate(signals.items())]

    def _delayed(self) -> dict[str, str]:
        return {name: delayed(name) for line in self.lines if line.in_use() for name in line.signals}

    def bindings(self) -> Bindings:
        bindings = Bindings()
        for name, place in self.copies.items():
            bindings.bind(name, self.variables[copy_of(place)], INDEX[place.side])
        for name, array in self._delayed().items():
            bindings.bind(name, self.variables[array], self.variables.indices[array])
        return bindings

    def spans(self, names: Iterable[str]) -> list[Span]:
        """The arrays that an expression with these names reads in the coming run."""
        waiting, late, found = set(names), self._delayed(), set()
        while waiting:
            found |= waiting
            waiting = {used for name in waiting for used in get_identifiers(self.subexpressions.get(name, ""))} - found
        spans = [Span(self.variables[late[name]]) for name in found & late.keys()]
        arrays = [copy_of(self.copies[name]) if name in self.copies else name for name in found - late.keys()]
        sides = {INDEX[side]: (end.start, end.stop) for side, end in self.ends.items()}
        for name in leaves(set(arrays) - self.subexpressions.keys(), self.variables):
            if isinstance(variable := self.variables.get(name), ArrayVariable):
                spans.append(Span(variable, *sides.get(self.variables.indices[name], ())))
        return spans

    def prepare(self) -> None:
        for line in self.lines:
            line.prepare()
        self.show(self._delayed())

    def show(self, arrays: Mapping[str, str]) -> None:
        """Make the subexpressions read these arrays for everybody: monitors and the user too."""
        for name, code in self.subexpressions.items():
            if not self.variables[name].scalar:
                _rewrite(self.variables[name], word_substitute(code, arrays))

    def reset(self) -> None:
        for probe in self.probes:
            probe.reset()
        for line in self.lines:
            line.reset()


def _rewrite(subexpression: Subexpression, code: str) -> None:
    subexpression.expr, subexpression.identifiers = code, get_identifiers(code)


class _Borrowed(Mapping[str, Any]):
    """Entries of other groups' namespaces under new names. It follows later changes to their values."""

    def __init__(self) -> None:
        self.origins: dict[str, tuple[End, str]] = {}

    def __getitem__(self, name: str) -> Any:
        end, original = self.origins[name]
        return end.group.namespace[original]

    def __iter__(self) -> Iterator[str]:
        return iter(self.origins)

    def __len__(self) -> int:
        return len(self.origins)


def borrow_constants(owner: b2.Synapses, ends: Mapping[str, End]) -> None:
    """Let a neuron's subexpression keep its group's constants. Brian2 would look for them in the synapses' scope."""
    borrowed = _Borrowed()

    def adopt(name: str, side: str) -> None:
        if not isinstance(subexpression := owner.variables.get(name), Subexpression):
            return
        renamed, namespace = {}, ends[side].group.namespace
        for used in subexpression.identifiers:
            if used.startswith("_"):
                adopt(used, side)
            elif used in namespace:
                # A function's code for C++ or Cython defines it under its own name.
                is_code = callable(namespace[used]) and not isinstance(namespace[used], b2.TimedArray)
                renamed[used] = used if is_code or type(namespace[used]) is Function else f"{used}_of_{side}_group"
                borrowed.origins[renamed[used]] = (ends[side], used)
        _rewrite(subexpression, word_substitute(subexpression.expr, renamed))

    for side, end in ends.items():
        for name in end.names - {"i"}:
            adopt(f"{name}_{side}", side)
            if side == "post" and name not in ("j", *owner._own_names):
                adopt(name, side)
    if borrowed:
        owner.namespace = ChainMap(owner.namespace, borrowed)  # type: ignore[arg-type]
