"""Lets the sums of Brian2's own Synapses take a place in the language's schedule, where its objects read them."""

from collections.abc import Iterable

import brian2 as b2
from brian2.synapses.synapses import SummedVariableUpdater

from ct_brian.language.schedule import Scheduled, calling_network
from ct_brian.language.scope import GroupRange, Span, spans_of


class PlainSum(Scheduled, SummedVariableUpdater):
    """A sum of a plain Synapses. It stays at `usual_place` unless something earlier in the step reads it."""

    is_sum = True

    def reads(self) -> list[Span]:
        return spans_of(self.group, self.expression.identifiers)

    def writes(self) -> list[Span]:
        end = GroupRange.of(self.target)
        return [Span(self.target_var, end.start, end.stop)]


def adopt_plain_sums() -> None:
    """Make a `PlainSum` of each of Brian2's own sums in the calling network, unless the user has set its `when`."""
    if not any(map(_is_unplaced, (reference() for reference in SummedVariableUpdater.__instances__()))):
        return
    network = calling_network()
    for plain in filter(_is_unplaced, _with_parts(network.objects if network is not None else ())):
        place = vars(plain).pop("when"), vars(plain).pop("order")
        plain.__class__ = PlainSum
        plain._when, plain._order = plain.usual_place = place
        plain.float_freely(plain.group)


def _is_unplaced(member: object) -> bool:
    return type(member) is SummedVariableUpdater and vars(member).get("when") == "groups"


def _with_parts(objects: Iterable[b2.BrianObject]) -> list[b2.BrianObject]:
    return [part for member in objects for part in [member, *_with_parts(member._contained_objects)]]
