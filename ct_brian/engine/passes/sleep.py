"""Lets the synapses of quiet sources sleep.

While its source is quiet (see `quiet`), a synapse's update is often an affine map of its own variables, with
coefficients from the target alone, and it adds nothing to any sum. The product of those maps is then kept for each
target. When a source stirs, or a spike of it arrives, its row of synapses catches up alone and is stepped in full.
Once the rows that are awake without need have cost as much as it takes, all rows catch up, the products start again,
and the quiet rows fall asleep. All of that follows the steps, never the wall clock.

Nothing is divided, so a decay to zero is safe. A row with a NaN or a huge value stays awake, and so do all rows while
a target has one, because zero times such a value is not zero.
"""

from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from ct_brian.engine import ir
from ct_brian.engine.ir import LANE, POST, PRE, REAL, ZERO, Buffer, Expr, Varies
from ct_brian.engine.ops import Arguments, Callback, Loop, Op, Routine, Rows, Schedule, Store, Wiring, WorkingCopy
from ct_brian.engine.passes import limits
from ct_brian.engine.passes.linear import Form, total
from ct_brian.engine.passes.quiet import Map, QuietStep, compose, decay, quiet_step, source_values

_MOST_VARIABLES = 6
_MODERATE = 1e30  # no product of ten such numbers overflows
_FLAGS = ("listening", "sleeping", "waking", "waking_all", "choosing")
_ONE = ir.literal(1.0)


@dataclass
class _Sleepers:
    """The loops that may skip quiet rows, and the other operations that need those rows."""

    variables: list[Expr]
    steps: dict[Loop, QuietStep]
    arrivals: list[Loop]  # they need the rows of the sources whose spikes are due
    samplers: dict[Loop, np.ndarray]  # they need these synapses, such as those of a monitor, in every step
    readers: list[Op]  # they need all rows, on a slower clock


def let_quiet_synapses_sleep(schedule: Schedule) -> None:
    for rows in dict.fromkeys(op.rows for op in schedule.step if isinstance(op, Loop) and op.wiring):
        loops = [op for op in schedule.step if isinstance(op, Loop) and op.rows is rows and op.wiring]
        if rows and rows.pre_stride == "fixed" and (sleepers := _find_sleepers(schedule, loops)):
            _Sleep(sleepers, rows).install(schedule)


def sleeps_between_spikes(schedule: Schedule, loops: list[Loop]) -> bool:
    """Whether these loops over the same synapses will mostly sleep, if their rows are those of the sources."""
    found = _find_sleepers(schedule, loops)
    if not found or len(found.steps) < len(loops) or any(step.silent for step in found.steps.values()):
        return False
    return bool(found.arrivals) or any(step.decaying for step in found.steps.values())


def _find_sleepers(schedule: Schedule, loops: list[Loop]) -> _Sleepers | None:
    buffers = list(dict.fromkeys(store.buffer for loop in loops for store in loop.stores if not store.add))
    if not loops or loops[0].size < limits.FEWEST_SLEEPERS or len(buffers) > _MOST_VARIABLES:
        return None
    if any(buffer.kind != REAL for buffer in buffers):
        return None
    variables, steps = [ir.load(buffer, LANE) for buffer in buffers], {}
    for loop in loops:
        # What two loops read may have moved on between them, so it has no one decay.
        alone = [value for value in source_values(loop) if sum(value in source_values(other) for other in loops) == 1]
        decays = {value: law for value in alone if value.kind == REAL and (law := decay(value.ref, schedule.step))}
        if step := (decays and quiet_step(loop, variables, decays)) or quiet_step(loop, variables, {}):
            steps[loop] = step
    if not steps:
        return None

    terms = ir.walk(term for step in steps.values() for term in step.moderate if term.varies & Varies.LANE)
    screened = {expr.ref for expr in terms if expr.op == "load"}
    found = _Sleepers(variables, steps, [], {}, [])
    for op in schedule.step:
        touched = (op.reads | op.writes).intersection(buffers) | (op.writes & screened) if op not in steps else None
        if not touched:
            continue
        if isinstance(op, Loop) and _arrives_at_own_rows(op, loops[0].wiring, touched):
            found.arrivals.append(op)
        elif op.only_if is None and all(op.clock is not loop.clock for loop in steps):
            found.readers.append(op)
        elif isinstance(op, Loop) and (sampled := _sampled(op, touched, schedule)) is not None:
            found.samplers[op] = sampled
        else:
            return None
    return found if found.arrivals or any(step.silent or step.decaying for step in steps.values()) else None


def _arrives_at_own_rows(loop: Loop, wiring: Wiring | None, touched: frozenset[Buffer]) -> bool:
    pathway = loop.delivers
    if not (pathway and wiring and pathway.side is PRE and (pathway.sources, pathway.targets) in wiring.members):
        return False
    places = {expr.args[0] for expr in pathway.nodes if expr.op == "load" and expr.ref in touched}
    return places | {store.index for store in pathway.stores if store.buffer in touched} == {LANE}


def _sampled(loop: Loop, touched: frozenset[Buffer], schedule: Schedule) -> np.ndarray | None:
    """The lanes that a loop reads through lists that never change; None if it does more."""
    written = frozenset().union(*(op.writes for op in schedule.step))

    def lanes(index: Expr) -> np.ndarray | None:
        if index.op != "load" or index.ref in written or not index.ref.fixed:
            return None
        inner = np.arange(loop.start, loop.stop.value) if index.args == (LANE,) else lanes(index.args[0])
        return None if inner is None else index.ref.array[inner]

    if loop.wiring or not loop.size or loop.writes & touched:
        return None
    found = [lanes(index) for buffer in touched for index in loop.indices[buffer]]
    known = [part for part in found if part is not None]
    return np.concatenate(known) if len(known) == len(found) else None


def _immoderate(terms: list[Expr]) -> Expr:
    moderate = [ir.compare("less", ir.node("abs", REAL, term), _MODERATE) for term in terms]
    return ir.cast(~reduce(Expr.__and__, moderate, ir.literal(True)), REAL)


def _only_accumulates(variable: Expr, steps: list[Map]) -> bool:
    """Whether it keeps all of its old value and acts on no other variable, as a learning weight does."""
    return all(
        form.get(variable) is (_ONE if changed is variable else None)
        for step in steps
        for changed, form in step.items()
    )


class _Sleep(WorkingCopy):
    """The state and the operations by which the rows of one layout sleep."""

    def __init__(self, sleepers: _Sleepers, rows: Rows) -> None:
        self._found, self._rows = sleepers, rows
        self._loop = next(iter(sleepers.steps))
        assert self._loop.wiring is not None
        self._sources, self._targets = self._loop.wiring.sources, self._loop.wiring.targets
        self._taps = self._loop.wiring.taps
        self._ranges = {PRE: self._sources, POST: self._targets}
        self._ranges |= {index: range(len(sources)) for index, sources in self._taps.items()}
        size = -(-self._sources.stop // 8) * 8
        self._flags = {name: Buffer(name, np.array([name == "listening"], np.int64)) for name in _FLAGS}
        self._arrays = {name: Buffer.zeros(name, size, np.bool_) for name in ("busy", "asleep", "connected")}
        self._arrays["connected"].array[rows.pre.array] = True
        self._arrays |= {
            "source": rows.pre,
            "unfit": Buffer.zeros("unfit", size),
            "wild": Buffer.zeros("wild", 1),
            "awake": Buffer("awake", np.concatenate([[rows.count], np.arange(rows.count)])),
            "woken": Buffer.zeros("woken", rows.count + 1, np.int64),
            "state": Buffer.zeros("sleep", 5, np.int64),
        }
        sources = int(self._arrays["connected"].array.sum())
        self._numbers = {"words": size // 8, "rows": rows.count, "least_quiet": int(limits.QUIET_SHARE * sources)}
        self._numbers |= {"nap": limits.NAP, "waking_cost": int(limits.WAKING_COST * sources * len(sleepers.steps))}

        decaying = [value for step in sleepers.steps.values() for value in step.decaying]
        self._last_values: list[Buffer] = []
        self._at_start = {value: Buffer.zeros("at start", len(value.ref)) for value in decaying}
        reach: Map = {variable: {variable: _ONE} for variable in (*sleepers.variables, *decaying)}
        for step in list(sleepers.steps.values()) * len(reach):
            for variable, form in compose(step.map, reach).items():
                reach[variable] |= dict.fromkeys(form, _ONE)
        # For each target, the map of all the missed steps: a table for each entry that can be other than at the start.
        forms = [step.map for step in sleepers.steps.values()]
        self._tables = {
            variable: {
                term: Buffer.zeros("product", self._targets.stop)
                for term in form
                if not (term is variable and _only_accumulates(variable, forms))
            }
            for variable, form in reach.items()
        }
        self._product: Map = {
            variable: {term: ir.load(row[term], POST) if term in row else _ONE for term in reach[variable]}
            for variable, row in self._tables.items()
        }

    def install(self, schedule: Schedule) -> None:
        ops: list[Op] = []
        for op in schedule.step:
            before: list[Op] = []
            if isinstance(op, Loop) and op in self._found.steps:
                before, op = self._before(self._found.steps[op]), replace(op, chosen=self._arrays["awake"])
            elif isinstance(op, Loop) and op in self._found.arrivals and op.rows and op.chosen:
                before = [self._routine("mark_arrivals", due=op.chosen, neuron=op.rows.pre), *self._wake()]
            elif not isinstance(op, Callback) and op in self._found.readers:
                before = self._wake_all()
            ops += [*(replace(extra, clock=op.clock) for extra in before), op]
        schedule.step[:] = ops
        schedule.settle += self._wake_all()
        schedule.copies.append(self)
        self._first_values = {
            buffer: buffer.array.copy()
            for buffer in (*self._flags.values(), *self._arrays.values(), *self._last_values)
        }

    def close(self) -> None:
        """Reset the state of sleep. If that depended on earlier runs, a restored run would round in another way."""
        for buffer, first in self._first_values.items():
            buffer.array[:] = first

    def _routine(self, name: str, flag: str | None = None, **more: Buffer | int) -> Routine:
        arguments: Arguments = {**self._flags, **self._arrays, **self._numbers, **more}
        changes = (*_FLAGS, *(name for name in self._arrays if name not in ("source", "connected")))
        routine = Routine(owner=self._loop.owner, clock=None, name=name, arguments=arguments, changes=changes)
        return replace(routine, only_if=self._flags[flag], lazy=flag != "listening") if flag else routine

    def _over(self, side: Expr, flag: str, stores: list[Store]) -> list[Op]:
        """A loop over the sources, the targets, or the taps of one index."""
        neurons = self._ranges[side]
        loop = Loop(
            owner=self._loop.owner,
            clock=None,
            start=neurons.start,
            stop=ir.parameter("lanes", neurons.stop),
            stores=tuple(stores),
            only_if=self._flags[flag],
            lazy=flag != "listening",
        )
        return [loop.rewritten(ir.substitution({side: LANE}))] if stores else []

    def _over_synapses(self, flag: str, stores: list[Store], chosen: Buffer | None) -> list[Op]:
        loop = replace(self._loop, once=(), stores=tuple(stores), chosen=chosen, only_if=self._flags[flag], lazy=True)
        return [loop] if stores else []

    def _set_product(self, flag: str, new: Map) -> list[Op]:
        stores = [
            Store(table, LANE, ir.cast(new[variable].get(term, 0.0), REAL))
            for variable in new
            for term, table in self._tables[variable].items()
        ]
        return self._over(POST, flag, stores)

    def _before(self, step: QuietStep) -> list[Op]:
        everywhere = [term for each in self._found.steps.values() for term in each.moderate]
        of_targets = [term for term in step.moderate if not term.varies & Varies.LANE]
        of_targets += [entry for row in self._product.values() for entry in row.values()]
        of_synapses = [term for term in everywhere if term.varies & Varies.LANE]
        if any(each.silent for each in self._found.steps.values()):  # else the map carries a NaN as the steps would
            of_synapses += self._found.variables
        wild = [Store(self._arrays["wild"], ZERO, _immoderate(of_targets), add=True)] if of_targets else []
        unfit = [Store(self._arrays["unfit"], PRE, _immoderate(of_synapses), add=True)] if of_synapses else []
        return [
            *self._listen(step),
            *self._over(POST, "sleeping", wild),
            self._routine("watch_sources"),
            *self._wake(),
            # Rows fall asleep at one place of the step, where the decaying values are those that their loop will read.
            *(self._choose(wild, unfit) if self._chooses(step) else []),
            *self._set_product("sleeping", compose(step.map, self._product)),
        ]

    def _chooses(self, step: QuietStep) -> bool:
        return step is next((each for each in self._found.steps.values() if each.decaying), step)

    def _choose(self, wild: list[Store], unfit: list[Store]) -> list[Op]:
        return [
            *self._set_product("choosing", {variable: {variable: _ONE} for variable in self._tables}),
            *(op for side in self._ranges for op in self._over(side, "choosing", self._starts(side))),
            *self._over(POST, "choosing", wild),
            *self._over_synapses("choosing", unfit, None),
            self._routine("choose_sleepers", "choosing"),
        ]

    def _starts(self, side: Expr) -> list[Store]:
        return [Store(start, side, value) for value, start in self._at_start.items() if value.args[0] is side]

    def _listen(self, step: QuietStep) -> list[Op]:
        """Finds the sources that are busy, by their own values or by those of their taps."""
        ops = self._over(PRE, "listening", self._signs(step, PRE, self._arrays["busy"], self._pinned()))
        for index, sources in self._taps.items():
            if any(value.args[0] is index for value in (*step.silent, *step.decaying)):
                flags = Buffer.zeros("stirred", -(-len(sources) // 64) * 64, np.bool_)
                ops += self._over(index, "listening", self._signs(step, index, flags, []))
                owners = Buffer("sources", sources)
                ops.append(self._routine("mark_taps", "listening", flags=flags, size=len(sources), neuron=owners))
        return ops

    def _signs(self, step: QuietStep, side: Expr, flags: Buffer, others: list[Expr]) -> list[Store]:
        signs, stores = [ir.compare("not_equal", value, 0) for value in step.silent if value.args[0] is side], []
        for value in (value for value in step.decaying if value.args[0] is side):
            before, info = Buffer.zeros("before", len(value.ref)), np.finfo(value.ref.array.dtype)
            expected = total({term and ir.load(before, side): factor for term, factor in step.map[value].items()})
            size, error = (ir.node("abs", REAL, term) for term in (value, value - expected))
            close = ir.compare("less_equal", error, size * float(8 * info.eps) + float(info.smallest_normal))
            signs.append(~(close & ir.compare("less", size, _MODERATE)))
            stores.append(Store(before, side, value))
            self._last_values.append(before)
        return [Store(flags, side, reduce(Expr.__or__, [*signs, *others], ir.literal(False))), *stores]

    def _pinned(self) -> list[Expr]:
        """Whether a source has a synapse that is needed in every step."""
        if not self._found.samplers:
            return []
        pinned = Buffer.zeros("pinned", self._sources.stop, np.bool_)
        lanes, order = np.concatenate(list(self._found.samplers.values())), np.argsort(self._rows.first.array)
        rows = order[np.searchsorted(self._rows.first.array[order], lanes, side="right") - 1]
        pinned.array[self._rows.pre.array[rows]] = True
        return [ir.load(pinned, PRE)]

    def _wake(self) -> list[Op]:
        stores = [
            Store(old.ref, LANE, ir.as_stored(self._caught_up(old, self._product[old]), old.ref))
            for old in self._found.variables
        ]
        return [self._routine("wake_rows", "waking"), *self._over_synapses("waking", stores, self._arrays["woken"])]

    def _caught_up(self, old: Expr, form: Form) -> Expr:
        """A variable's value after the steps that it slept through.

        Taken step by step, a decay ends at the least number above zero. So it does here, or its logarithm would differ.
        """
        starts = {value: ir.load(buffer, value.args[0]) for value, buffer in self._at_start.items()}
        others = {term and starts.get(term, term): factor for term, factor in form.items() if term is not old}
        if form[old] is _ONE:
            return old + total(others)
        least = float(np.finfo(old.ref.array.dtype).smallest_subnormal)
        kept = form[old] * old
        lost = ir.compare("less", ir.node("abs", REAL, kept), least) & ir.compare("greater", form[old], 0)
        sign = ir.where(ir.compare("greater", old, 0), least, ir.where(ir.compare("less", old, 0), -least, 0.0))
        return ir.where(lost, sign, kept) + total(others)

    def _wake_all(self) -> list[Op]:
        return [self._routine("wake_everything"), *self._wake()]
