"""The order of the work at the start of a step, found from what each stage reads and writes.

Brian2 breaks ties by name. Here a stage comes after all that it reads, so that no name can change a result.
"""

import inspect
import itertools
import weakref
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from typing import Any

import brian2 as b2
from brian2.core.base import weakproxy_with_fallback
from brian2.groups.group import CodeRunner, Group

from ct_brian.errors import InputError
from ct_brian.language.expressions import reachable
from ct_brian.language.scope import Bindings, GroupRange, Span

SLOT = "before_groups"
SYNAPSE_ORDER = 102
MONITOR_ORDER = 200
FIRST_ORDER = -(2**30)

_serials = itertools.count()


def calling_network() -> b2.Network | None:
    """The network that is sorting or preparing its objects. Brian2 does not tell an object which one that is."""
    frame = inspect.currentframe()
    while frame is not None:
        if "self" in frame.f_code.co_varnames[:1] and isinstance(caller := frame.f_locals.get("self"), b2.Network):
            return caller
        frame = frame.f_back
    return None


def is_on(member: b2.BrianObject) -> bool:
    """Whether it is active, and not only keeping its place for when it will be."""
    return member.active is True


def is_operation(member: b2.BrianObject) -> bool:
    """Whether it runs the user's Python during a run, and so can change anything."""
    if getattr(member, "changes_only_values", False):  # it sets no delay and no `active`
        return False
    package = getattr(type(member).run, "__module__", "").partition(".")[0]
    return is_on(member) and (isinstance(member, b2.NetworkOperation) or package not in ("brian2", "ct_brian"))


class AlwaysActive:
    """A part without code that is not switched off along with its object."""

    invalidates_magic_network = False  # it may join an object that has run
    active = property(lambda self: True, lambda self, active: None)


class Scheduled(CodeRunner):
    """A runner whose `when` and `order` follow from its network, until somebody sets either.

    A network sorts its objects before it calls `before_run`, so the plan is made when the sort first asks for it.
    """

    is_sum = False
    is_constant_over_dt = False  # a subexpression that is (constant over dt)
    is_step = False  # the equations of a Synapses

    usual_place: tuple[Any, ...] = ()  # of a sum of Brian2's own
    pinned = True
    looped = False  # it runs before what it reads, because that depends on it in turn
    loop: Sequence[str] = ()  # the names of the objects in a loop that nothing breaks
    _stale = True

    def float_freely(self, owner: Group) -> None:
        self.pinned = False
        self.serial = next(_serials)
        self._owners_variables = owner.variables  # they hold it weakly, and unlike a proxy they can be pickled

    @property
    def owner(self) -> Group:
        return self._owners_variables.owner

    def reads(self) -> list[Span]:
        return []

    def may_read(self) -> list[Span]:
        """What it would read with other delays."""
        return self.reads()

    def writes(self) -> list[Span]:
        return []

    def can_run_first(self) -> bool:
        """Whether it can do without this step's value of what it reads."""
        return False

    def _place(self) -> tuple[str, int]:
        if self._stale and not self.pinned and (network := calling_network()) is not None:
            _plan(list(network))
        return self._when, self._order

    @property
    def when(self) -> str:
        return self._place()[0]

    @when.setter
    def when(self, when: str) -> None:
        self._when, self.pinned = when, True

    @property
    def order(self) -> int:
        return self._place()[1]

    @order.setter
    def order(self, order: int) -> None:
        self._order, self.pinned = order, True

    @property
    def contained_objects(self) -> list[b2.BrianObject]:
        self._stale = True  # a network lists its objects before every sort
        return self._contained_objects


@dataclass
class CodeBlock:
    """Abstract code for one of Brian2's templates, run over the elements of a group."""

    group: Group
    lines: Iterable[str]
    bindings: Bindings
    template: str = "stateupdate"
    keywords: dict[str, Any] = field(default_factory=dict)
    needs: list[str] = field(default_factory=list)


class _BlockRunner(CodeRunner):
    """Runs the block that it has been given, if any, as a plain runner of the block's group."""

    def load(self, block: CodeBlock | None) -> None:
        self.codeobj = None  # frees its name, which is part of the key of Brian2's cache of compiled code
        self.abstract_code, self.user_code, self.check_units, self.generate_empty_code = "", "", False, False
        if block is not None:
            self.group = weakproxy_with_fallback(block.group)
            self.abstract_code, self.variables = "\n".join(block.lines), block.bindings
            self.template, self.template_kwds, self.needed_variables = block.template, block.keywords, block.needs


class _Sequel(_BlockRunner):
    """A stage's later block. It has the stage's place, and a name that sorts after the stage's."""

    def __init__(self, stage: "ScheduledCode", number: int) -> None:
        self.stage: Any = weakref.proxy(stage)
        super().__init__(stage.group, "stateupdate", clock=stage.clock, name=f"{stage.name}_{number:02}")

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"stage": self.stage.__repr__.__self__}

    when = property(lambda self: self.stage.when, lambda self, when: None)
    order = property(lambda self: self.stage.order, lambda self, order: None)


class ScheduledCode(Scheduled, _BlockRunner):
    """Up to `most` blocks of code that run one after the other, and that are written anew for each run."""

    runs_in_pauses = False  # it is not switched off along with its owner

    def __init__(self, owner: Group, label: str, clock: b2.Clock, when: str | None = None, most: int = 1) -> None:
        super().__init__(owner, "stateupdate", clock=clock, when=when or SLOT, name=f"{owner.name}_{label}")
        self.float_freely(owner)
        self.pinned = when is not None
        self.contained_objects.extend(_Sequel(self, number) for number in range(2, most + 1))
        owner.contained_objects.append(self)

    @property
    def active(self) -> bool:
        return self._active

    @active.setter
    def active(self, active: bool) -> None:
        if not self.runs_in_pauses:
            b2.BrianObject.active.fset(self, active)

    def blocks(self) -> list[CodeBlock]:
        raise NotImplementedError

    def before_run(self, run_namespace: Mapping[str, Any]) -> None:
        self.owner._supervisor.current  # noqa: B018 (raises if no network has planned the order)
        if self.loop:
            raise InputError(
                f"Through {' and '.join(repr(name) for name in self.loop)}, a value depends on itself within one step, "
                "so the result would depend on dt. Give the neurons a time constant, or the synapses a delay of at "
                "least one step. If the connections form no loop, make each layer a group or a subgroup, with a "
                "Synapses from each to the next."
            )
        for runner, block in itertools.zip_longest([self, *self._contained_objects], self.blocks()):
            runner.load(block)
        super().before_run(run_namespace)


Graph = dict[Scheduled, set[Scheduled]]  # each stage, and those that must run before it


def _plan(members: list[b2.BrianObject]) -> None:
    floating = sorted((m for m in members if isinstance(m, Scheduled) and not m.pinned), key=lambda m: m.serial)
    for stage in floating:
        stage._stale, stage.looped, stage.loop = False, False, ()
    # An operation may switch objects on and change delays. Then the order should still hold.
    may_change = any(map(is_operation, members))
    stages = _without_unread_plain_sums([stage for stage in floating if may_change or is_on(stage)], members)
    _place_steps(_graph([stage for stage in stages if stage.is_step]))
    stages = [stage for stage in stages if not stage.is_step]
    graph = _graph(stages)
    for stage in [stage for stage in graph if stage.can_run_first() and stage in reachable(graph, graph[stage])]:
        stage.looped, graph[stage] = True, set()
    at_start = _independent_constants(graph)
    if may_change:
        graph = {stage: set(filter(is_on, graph[stage])) if is_on(stage) else set() for stage in graph}
        possible = _graph(stages, lambda stage: stage.may_read())
        for stage in [stage for stage in stages if not stage.looped and stage not in at_start]:
            for earlier in sorted(possible[stage] - graph[stage], key=lambda earlier: earlier.serial):
                if stage not in reachable(graph, [earlier]):
                    graph[stage].add(earlier)
    try:
        levels = _levels(graph)
    except CycleError as error:
        for stage in error.args[1]:
            stage.loop = sorted({member.owner.name for member in error.args[1]})
        return
    _place_stages(graph, levels, at_start)


def out_of_order(members: list[b2.BrianObject], position: Mapping[b2.BrianObject, int]) -> Scheduled | None:
    """A stage that, as things are now, runs before something that it reads."""
    stages = [member for member in members if isinstance(member, Scheduled) and not (member.pinned or member.is_step)]
    for stage, earlier in _graph([stage for stage in stages if not stage.usual_place]).items():
        if not (stage.looped and stage.can_run_first()) and any(position[e] >= position[stage] for e in earlier):
            return stage
    return None


def _without_unread_plain_sums(stages: list[Scheduled], members: list[b2.BrianObject]) -> list[Scheduled]:
    """The stages to be ordered, without those of Brian2's own sums that keep their usual place.

    Such a sum moves earlier only if something reads it, and if it then passes no code that the user has scheduled.
    """
    plain = [stage for stage in stages if stage.usual_place]
    if not plain:
        return stages
    read = [span for stage in stages if not stage.usual_place for span in stage.may_read()]
    for monitor in members:
        if isinstance(monitor, b2.StateMonitor) and monitor.when == SLOT:
            read += GroupRange(monitor.source.variables).spans(monitor.record_variables)
    others = [m for m in members if isinstance(m, CodeRunner) and not isinstance(m, Scheduled | _Sequel)]
    passed = [(m.when, m.order) for m in others if m.template != "statemonitor" and m.when in (SLOT, "groups")]
    for stage in plain:
        stage._when, stage._order = stage.usual_place
    movable = [stage for stage in plain if all(place >= stage.usual_place for place in passed)]
    wanted = [stage for stage in movable if any(stage.writes()[0].variable is span.variable for span in read)]
    moved = reachable(_graph(movable), wanted)
    return [stage for stage in stages if not stage.usual_place or stage in moved]


def _graph(stages: list[Scheduled], reads: Callable[[Scheduled], list[Span]] = lambda stage: stage.reads()) -> Graph:
    writers = defaultdict(list)
    for stage in stages:
        for span in stage.writes():
            writers[span.variable].append((stage, span))
    graph: Graph = {stage: set() for stage in stages}
    for stage in stages:
        for writer in {other for read in reads(stage) for other, span in writers[read.variable] if span.overlaps(read)}:
            if not (stage.usual_place and writer.usual_place):
                graph[stage].add(writer)
            elif writer is not stage:  # two of Brian2's own sums keep the order that they have there
                first, second = sorted([stage, writer], key=lambda plain: (plain.usual_place, plain.name))
                graph[second].add(first)
    return graph


def _independent_constants(graph: Graph) -> set[Scheduled]:
    """The (constant over dt) subexpressions that wait for nothing else, and so keep Brian2's place."""
    constants = {stage for stage in graph if stage.is_constant_over_dt}
    return {stage for stage in constants if reachable(graph, [stage]) <= constants}


def _levels(graph: Graph) -> dict[Scheduled, int]:
    """The length of the longest chain before each stage, with the stages in an order in which they can run."""
    levels: dict[Scheduled, int] = {}
    for stage in TopologicalSorter(graph).static_order():
        levels[stage] = max((levels[earlier] + 1 for earlier in graph[stage]), default=0)
    return levels


def _place_steps(graph: Graph) -> None:
    """Synapses advance after the Synapses that they read. Of two that read each other, the older goes first."""
    ahead = {
        step: {other for other in others if other.serial < step.serial or step not in reachable(graph, [other])}
        for step, others in graph.items()
    }
    for step, level in _levels(ahead).items():
        step._order = SYNAPSE_ORDER + level


def _place_stages(graph: Graph, levels: dict[Scheduled, int], at_start: set[Scheduled]) -> None:
    """Set each stage's `order`: from 0 up for sums and what they read, and just before the synapses for the rest."""
    for stage in at_start:
        stage._when, stage._order = "before_start", stage.owner.order + levels[stage]
    early = reachable(graph, [stage for stage in graph if stage.is_sum]) - at_start
    late = [stage for stage in levels if stage not in early and stage not in at_start]
    orders = dict.fromkeys(late, SYNAPSE_ORDER - 1)
    for stage in reversed(late):
        for earlier in graph[stage] & orders.keys():
            orders[earlier] = min(orders[earlier], orders[stage] - 1)
    first = min(0, min(orders.values(), default=SYNAPSE_ORDER) - len(early))
    in_turn = sorted(early, key=lambda stage: (levels[stage], not stage.looped, stage.serial))
    orders |= dict(zip(in_turn, itertools.count(first)))
    for stage, order in orders.items():
        stage._when, stage._order = SLOT, order
