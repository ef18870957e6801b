"""What the continuous equations of a Synapses get when they name a neuron's variable.

It is the variable itself; or a copy, where the neuron's group must compute it or runs on another clock; or the value
of one delay ago. The equations' text is the same in each case, so a delay can be set at any time.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping

import brian2 as b2
from brian2.core.variables import ArrayVariable, Subexpression
from brian2.equations.equations import SUBEXPRESSION
from brian2.utils.stringtools import get_identifiers, word_substitute

from ct_brian.language.delays import DelayLine
from ct_brian.language.derivatives import Lowering
from ct_brian.language.history import DelayedSignal, delayed
from ct_brian.language.probes import add_probes, copy_of
from ct_brian.language.scope import INDEX, Bindings, Place, Span, spans_of, with_code


def neuron_variables(lowering: Lowering) -> dict[str, Place]:
    """The neurons' variables that continuous equations read and that can change, by the name that they use."""
    scope = lowering.scope
    equations = [equation for equation in lowering.equations.values() if "event-driven" not in equation.flags]
    names = sorted({name for equation in equations for name in equation.identifiers} | lowering.flows)
    names += sorted({name for use in lowering.past.values() for name in get_identifiers(use.delay)} - {*names})
    places = {name: place for name in names if (place := scope.locate(name)) and place.side}
    return {name: place for name, place in places.items() if scope.ends[place.side].varies(place.variable)}


class NeuronInputs:
    def __init__(self, owner: b2.Synapses, lowering: Lowering, smoothing: float) -> None:
        self.variables = owner.variables
        self.ends = lowering.scope.ends
        self.changes = lowering.changes
        places = neuron_variables(lowering)
        one_clock = all(end.group.clock is owner.clock for end in self.ends.values())
        self.copies = {name: place for name, place in places.items() if not (one_clock and self._is_stored(name))}
        self.probes = add_probes(
            owner, self.ends, self.changes.values(), dict.fromkeys(self.copies.values()), smoothing
        )
        for name, place in self.copies.items():
            if name not in self.variables:  # Brian2 cannot reach a linked variable from a synapse
                self.variables.add_reference(name, owner, copy_of(place), index=INDEX[place.side])
        self.lines = self._add_lines(owner, places)
        names = [equation.varname for equation in owner.equations.ordered if equation.type == SUBEXPRESSION]
        self.written = {name: self.variables[name] for name in names}

    def _is_stored(self, name: str) -> bool:
        return isinstance(self.variables.get(name), ArrayVariable)

    def _add_lines(self, owner: b2.Synapses, places: Mapping[str, Place]) -> list[DelayLine]:
        """A delay line for each clock: the source's for its values, and that of the synapses for its changes."""
        source = self.ends["pre"]
        signals: dict[b2.Clock, dict[str, DelayedSignal]] = defaultdict(dict)
        for name, place in places.items():
            if place.side == "pre":
                signals[source.group.clock][name] = DelayedSignal(
                    place.variable, source.describe(place.variable), False
                )
        for name, change in self.changes.items():
            if change.place.side == "pre":
                signals[owner.clock][name] = DelayedSignal(name, self.variables[name], True)
        return [DelayLine(owner, f"line{number}", *entry) for number, entry in enumerate(signals.items())]

    def _delayed(self, any_delay: bool = False) -> dict[str, str]:
        return {name: delayed(name) for line in self.lines if any_delay or line.in_use() for name in line.signals}

    def bindings(self) -> Bindings:
        bindings = Bindings()
        for name, place in self.copies.items():
            bindings.bind(name, self.variables[copy_of(place)], INDEX[place.side])
        for name, array in self._delayed().items():
            bindings.bind(name, self.variables[array], self.variables.indices[array])
        for name, subexpression in self._subexpressions(bindings).items():
            bindings.bind(name, subexpression)
        return bindings

    def _subexpressions(self, per_neuron: Iterable[str]) -> dict[str, Subexpression]:
        """The subexpressions as written. One that reads these names cannot be shared by all synapses."""
        unshared, result = set(per_neuron), {}
        for name, written in self.written.items():
            scalar = written.scalar and unshared.isdisjoint(written.identifiers)
            unshared |= set() if scalar else {name}
            result[name] = with_code(written, written.expr, scalar)
        return result

    def spans(self, names: Iterable[str], any_delay: bool) -> list[Span]:
        """The arrays that an expression with these names reads: with the present delays, or with any."""
        waiting, late, found = set(names), self._delayed(any_delay), set()
        while waiting:
            found |= waiting
            waiting = {
                used for name in waiting & self.written.keys() for used in self.written[name].identifiers
            } - found
        spans = [Span(self.variables[late[name]]) for name in found & late.keys()]
        present = found if any_delay else found - late.keys()
        arrays = [copy_of(self.copies[name]) if name in self.copies else name for name in present]
        return spans + spans_of(self.variables.owner, set(arrays) - self.written.keys())

    def sources_of_copy(self, array: str) -> list[Span]:
        """What one of these arrays takes its values from within the same step."""
        for place in self.copies.values():
            if array == copy_of(place):
                return self.ends[place.side].spans([place.variable])
        for line in self.lines:
            for name, signal in line.signals.items():
                if array == delayed(name) and not line.never_instant():
                    return [Span(self.variables[name])] if signal.is_change else line.end.spans([signal.code])
        return []

    def prepare(self, now: float, may_change: bool, in_run: bool) -> None:
        for line in self.lines:
            line.prepare(now, may_change, in_run)
        self.show(self._delayed())

    def show(self, arrays: Mapping[str, str]) -> None:
        """Make the subexpressions read these arrays for everybody, such as the user and `run_regularly`."""
        for name, subexpression in self._subexpressions(arrays).items():
            code = word_substitute(subexpression.expr, arrays)
            self.variables._variables[name] = with_code(subexpression, code, subexpression.scalar)
            self.variables.indices[name] = "0" if subexpression.scalar else "_idx"

    def finish(self) -> None:
        """After a run, let subexpressions read the delayed values; or the present ones, if there is no history yet."""
        self.show(self._delayed() if any(line.has_values() for line in self.lines) else {})
