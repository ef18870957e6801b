"""The operations that make up one time step."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from ct_brian.engine.ir import POST, PRE, Buffer, Expr, Rule, Varies, literal, rewrite, walk


class UnsupportedError(Exception):
    """The engine cannot compile an object. The message is the reason."""


@dataclass(frozen=True)
class Store:
    """`buffer[index] = value`, or `+=` where several elements sum into one place."""

    buffer: Buffer
    index: Expr
    value: Expr
    add: bool = False


@dataclass(eq=False)
class Wiring:
    """The source and target of each synapse, of one Synapses object or of several that are wired alike."""

    members: list[tuple[Buffer, Buffer]]
    # For each index through which synapses read what belongs to their source, such as its output at their own delay:
    # the source of each of those values, or -1.
    taps: dict[Expr, np.ndarray] = field(default_factory=dict)

    @property
    def pre(self) -> Buffer:
        return self.members[0][0]

    @property
    def post(self) -> Buffer:
        return self.members[0][1]

    @cached_property
    def sources(self) -> range:
        return range(int(self.pre.array.min()), int(self.pre.array.max()) + 1)

    @cached_property
    def targets(self) -> range:
        return range(int(self.post.array.min()), int(self.post.array.max()) + 1)

    def has_gaps(self, side: Expr) -> bool:
        """Whether a neuron among the sources (PRE) or the targets (POST) has no synapse."""
        indices, neurons = (self.pre, self.sources) if side is PRE else (self.post, self.targets)
        reached = np.zeros(neurons.stop, bool)
        reached[indices.array] = True
        return not reached[neurons.start :].all()


Stride = Literal["fixed", "unit", "gathered"]


@dataclass(eq=False)
class Rows:
    """Synapses cut into runs. Along a run, a neuron's index is fixed, rises by one, or is looked up.

    Row r covers the lanes from `first[r]` to before `last[r]`. The index on each side is `side[r]` if fixed,
    `side[r] + lane` if of unit stride, and `side[lane]` if gathered.
    """

    first: Buffer
    last: Buffer
    pre: Buffer
    post: Buffer
    pre_stride: Stride
    post_stride: Stride
    cuts: list[int] | None = None  # for gathered targets: bounds of ranges of them, such that each row keeps to one

    @cached_property
    def family(self) -> Buffer | None:
        """For each row, a number that it shares with the neighbours that have its targets; None if few rows do."""
        if (self.pre_stride, self.post_stride) != ("fixed", "unit"):
            return None
        ends = self.post.array + np.array([self.first.array, self.last.array])
        numbers = np.cumsum(np.diff(ends, prepend=-1).any(axis=0))
        return Buffer("family", numbers) if 4 * numbers[-1] <= self.count else None

    @property
    def count(self) -> int:
        return len(self.first)

    @property
    def lanes(self) -> int:
        """With any gaps between the rows."""
        return int(self.last.array[-1])


@dataclass(eq=False, kw_only=True)
class Op:
    owner: str  # the Brian2 object that it serves
    clock: Any
    only_if: Buffer | None = None  # it is left out while the first number in this buffer is zero
    lazy: bool = False  # most runs never reach it, so it is compiled when one does; without it they are only slower
    make_room: Callable[[], None] | None = None  # called when it finds its output full; it is then tried again

    @property
    def reads(self) -> frozenset[Buffer]:
        return frozenset()

    @property
    def writes(self) -> frozenset[Buffer]:
        return frozenset()

    @property
    def may_fail(self) -> bool:
        """Whether the user's model can end the run here. No work moves across such an operation."""
        return False

    def error(self) -> Exception:
        """What to raise if it did fail."""
        raise NotImplementedError


def _error(owner: str, nodes: list[Expr]) -> Exception:
    causes = [expr.ref for expr in nodes if expr.op == "require"]
    causes += [f"the function '{expr.ref.name}' raised an exception" for expr in nodes if expr.op == "foreign"]
    kind = IndexError if all(cause.startswith("an index") for cause in causes) else ValueError
    return kind(f"In '{owner}', {', or '.join(dict.fromkeys(causes))}.")


def _may_fail(nodes: list[Expr]) -> bool:
    return any(expr.op in ("require", "foreign") for expr in nodes)


@dataclass(eq=False, kw_only=True)
class Loop(Op):
    """Does `once`, then `stores` for each lane from `start` to `stop`.

    What does not depend on the lane is read before anything is written; a lane reads before it writes.
    """

    stop: Expr
    start: int = 0
    most: int = 0  # the most lanes that there can be, if `stop` changes from step to step
    stores: tuple[Store, ...] = ()
    once: tuple[Store, ...] = ()
    checks: tuple[Expr, ...] = ()  # computed only for the errors that they may raise
    independent: bool = True  # no lane touches what another writes, sums aside
    full: Expr = field(default_factory=lambda: literal(False))  # true if `make_room` must be called first
    wiring: Wiring | None = None  # set if the lanes are all the synapses of one object
    rows: Rows | None = None
    chosen: Buffer | None = None  # the number of rows to visit, then those rows; all of them if None
    delivers: Pathway | None = None  # set if the chosen rows are those that this pathway's spikes reach now
    order: Buffer | None = None  # then, the synapse of each lane, unless that is the lane itself
    prefetches: tuple[tuple[Buffer, Expr], ...] = ()  # places that each lane asks the cache for
    parts: tuple[tuple[int, ...], ...] = ()  # for each thread, the bounds of its lanes; or of its targets, then rows

    @cached_property
    def roots(self) -> list[Expr]:
        stores = (*self.once, *self.stores)
        return [self.full, self.stop, *self.checks, *(expr for store in stores for expr in (store.index, store.value))]

    @cached_property
    def nodes(self) -> list[Expr]:
        return walk(self.roots, lambda expr: not expr.constant)

    @cached_property
    def indices(self) -> dict[Buffer, set[Expr]]:
        """Where each buffer is read or written."""
        found: dict[Buffer, set[Expr]] = {}
        for expr in self.nodes:
            if expr.op == "load":
                found.setdefault(expr.ref, set()).add(expr.args[0])
        for store in (*self.once, *self.stores):
            found.setdefault(store.buffer, set()).add(store.index)
        return found

    @cached_property
    def reads(self) -> frozenset[Buffer]:
        return frozenset(expr.ref for expr in self.nodes if expr.op == "load")

    @cached_property
    def writes(self) -> frozenset[Buffer]:
        return frozenset(store.buffer for store in (*self.once, *self.stores))

    @property
    def size(self) -> int:
        """The number of lanes; zero if it changes from step to step."""
        return self.stop.value - self.start if self.stop.constant else 0

    @cached_property
    def may_fail(self) -> bool:
        return _may_fail(self.nodes)

    def error(self) -> Exception:
        return _error(self.owner, self.nodes)

    @property
    def skips_rows(self) -> bool:
        """Whether some of the synapses sleep, at this moment of a run."""
        return bool(self.wiring and self.rows and self.chosen and self.chosen.array[0] < self.rows.count)

    @cached_property
    def vectorisable(self) -> bool:
        """Whether several lanes can be done at once."""
        sides = {PRE: self.rows.pre_stride, POST: self.rows.post_stride} if self.rows else {}
        scatters = any(store.add and sides.get(store.index, "gathered") == "gathered" for store in self.stores)
        branches = any(expr.op in ("foreign", "poisson") and expr.varies & Varies.ELEMENT for expr in self.nodes)
        return self.independent and self.stop.constant and not scatters and not branches

    def unsafe_for_all(self, side: Expr) -> list[Expr]:
        """The terms of one side that could fail on a neuron without synapses, which the loop itself never visits."""
        fallible = [
            e for e in self.nodes if e.op in ("require", "foreign") and e.varies & Varies.ELEMENT == side.varies
        ]
        return fallible if fallible and self.wiring and self.wiring.has_gaps(side) else []

    def rewritten(self, rule: Rule) -> Loop:
        new = rewrite(self.roots, rule)

        def stores(old: tuple[Store, ...]) -> tuple[Store, ...]:
            return tuple(replace(store, index=new[store.index], value=new[store.value]) for store in old)

        changed = replace(self, stores=stores(self.stores), once=stores(self.once), stop=new[self.stop])
        return replace(changed, full=new[self.full], checks=tuple(new[check] for check in self.checks))


@dataclass(eq=False, kw_only=True)
class Pathway(Op):
    """`on_pre` or `on_post`: each event of a neuron reaches that neuron's synapses after their delays.

    The synapses that are due do `stores`, with LANE as their number, one after the other: older events first, then in
    the order of `space`, then by number. A back end keeps the events in flight in a `SpikeQueue` of its own.
    """

    runner: Any  # Brian2's pathway, which has the events in flight between runs
    space: Buffer  # the neurons with an event in this step; its last element is their number
    neurons: range  # those whose events count
    side: Expr  # PRE or POST: where the events come from
    sources: Buffer  # for each synapse, its neuron on that side
    targets: Buffer  # and on the other
    delays: np.ndarray  # in steps: for each synapse, or one for all
    stores: tuple[Store, ...]

    @cached_property
    def nodes(self) -> list[Expr]:
        return walk((expr for store in self.stores for expr in (store.index, store.value)), lambda e: not e.constant)

    @property
    def reads(self) -> frozenset[Buffer]:
        return frozenset([self.space, *(expr.ref for expr in self.nodes if expr.op == "load")])

    @property
    def writes(self) -> frozenset[Buffer]:
        return frozenset(store.buffer for store in self.stores)

    @property
    def may_fail(self) -> bool:
        return _may_fail(self.nodes)

    def error(self) -> Exception:
        return _error(self.owner, self.nodes)


Arguments = dict[str, Buffer | int]


@dataclass(eq=False, kw_only=True)
class Routine(Op):
    """A procedure that every back end provides by name, for work that is not a loop over independent elements."""

    name: str
    arguments: Arguments  # it takes those that it names
    changes: tuple[str, ...]  # the arguments that it writes
    fault: str = ""  # what it means if the routine fails

    @property
    def may_fail(self) -> bool:
        return bool(self.fault)

    def error(self) -> Exception:
        return ValueError(f"In '{self.owner}', {self.fault}.")

    @property
    def reads(self) -> frozenset[Buffer]:
        return frozenset(value for value in self.arguments.values() if isinstance(value, Buffer))

    @property
    def writes(self) -> frozenset[Buffer]:
        return frozenset(
            buffer for buffer in self.reads if any(self.arguments[name] is buffer for name in self.changes)
        )


@dataclass(eq=False, kw_only=True)
class Callback(Op):
    """An object that Python runs. It may read or write anything."""

    run: Callable[[], None]

    @property
    def may_fail(self) -> bool:
        return True


@dataclass
class Schedule:
    """All that a run does."""

    step: list[Op]
    copies: list[WorkingCopy]
    ticking: frozenset[Buffer]  # those that the clocks write
    setup: list[Op] = field(default_factory=list)  # at the start, and whenever Python has looked
    settle: list[Op] = field(default_factory=list)  # before Python looks


class WorkingCopy:
    """State that compiled code keeps in a form of its own, and that Python must find in Brian2's form."""

    moved = False  # set when one of its buffers gets a new array

    def load(self) -> None:
        """Take the state from Brian2's form, as compiled code is about to run."""

    def write_back(self) -> None:
        """Put it back, as Python is about to look. A second call in a row does nothing."""

    def close(self) -> None:
        """The run is over."""
