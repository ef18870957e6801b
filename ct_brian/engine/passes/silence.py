"""Lets the synapses of silent sources sleep.

While all that a synapse reads of its source is zero, its update is often an affine map of its own variables, with
coefficients from the target alone, and it adds nothing to any sum. The product of those maps is then kept for each
target, and applied to the sleeping synapses when one of them is needed. Nothing is divided, so a decay to zero is safe.
"""

from dataclasses import dataclass, replace
from functools import partial, reduce

import numpy as np

from ct_brian.engine import ir
from ct_brian.engine.ir import LANE, POST, PRE, Buffer, Expr
from ct_brian.engine.ops import Arguments, Callback, Loop, Op, Routine, Rows, Schedule, Store
from ct_brian.engine.passes.linear import Form, combine, linear_forms, total

_FEWEST_SYNAPSES = 2000
_MOST_VARIABLES = 6

Map = dict[Expr, Form]  # the new value of each variable that changes


def let_silent_synapses_sleep(schedule: Schedule) -> None:
    loops = [op for op in schedule.step if isinstance(op, Loop) and op.rows and op.size >= _FEWEST_SYNAPSES]
    for rows in dict.fromkeys(loop.rows for loop in loops):
        if rows and rows.pre_stride == "fixed":
            _defer(schedule, rows, [loop for loop in loops if loop.rows is rows])


def _gates(loop: Loop) -> list[Expr]:
    """What a loop reads of the source."""
    return [expr for expr in loop.nodes if expr.op == "load" and expr.args == (PRE,)]


def _silent_map(loop: Loop, variables: list[Expr]) -> Map | None:
    """What the loop does to a synapse whose source is silent; None if that is not affine, or adds to a sum."""
    if any(loop.indices.get(variable.ref, {LANE}) != {LANE} for variable in variables):
        return None
    forms = linear_forms(loop.nodes, {gate: {} for gate in _gates(loop)})
    if any(forms[store.value] for store in loop.stores if store.add):
        return None
    step = {ir.load(store.buffer, LANE): forms[store.value] for store in loop.stores if not store.add}
    return step if all(set(form) <= {None, *variables} for form in step.values()) else None


def _compose(step: Map, product: Map) -> Map:
    """The rows of `product` that `step` changes, after that step."""
    result: Map = {}
    for variable, form in step.items():
        parts: list[Form] = [
            {None: factor} if source is None else {term: factor * entry for term, entry in product[source].items()}
            for source, factor in form.items()
        ]
        result[variable] = reduce(partial(combine, "add"), parts, {})
    return result


@dataclass
class _Product:
    """For each target, the map of all the steps that the sleeping synapses have missed."""

    tables: dict[Expr, dict[Expr | None, Buffer]]

    @classmethod
    def of(cls, steps: list[Map], variables: list[Expr], targets: int) -> "_Product":
        """With a table for each entry that some sequence of the steps can make other than zero."""
        reach: Map = {variable: {variable: ir.literal(1.0)} for variable in variables}
        for step in steps * len(variables):
            for variable, term in _compose(step, reach).items():
                reach[variable] |= dict.fromkeys(term, ir.literal(1.0))
        return cls(
            {variable: {key: Buffer.zeros("product", targets) for key in term} for variable, term in reach.items()}
        )

    def at(self, index: Expr) -> Map:
        return {
            variable: {key: ir.load(table, index) for key, table in row.items()}
            for variable, row in self.tables.items()
        }

    def stores(self, new: Map) -> tuple[Store, ...]:
        return tuple(
            Store(table, LANE, ir.cast(new[variable].get(key, 0.0), ir.REAL))
            for variable in new
            for key, table in self.tables[variable].items()
        )


def _defer(schedule: Schedule, rows: Rows, loops: list[Loop]) -> None:
    first, wiring = loops[0], loops[0].wiring
    assert wiring is not None
    buffers = list(dict.fromkeys(store.buffer for loop in loops for store in loop.stores if not store.add))
    variables = [ir.load(buffer, LANE) for buffer in buffers]
    steps = {loop: step for loop in loops if (step := _silent_map(loop, variables)) is not None}
    gates = list(dict.fromkeys(gate for loop in steps for gate in _gates(loop)))
    others = [op for op in schedule.step if not isinstance(op, Callback) and op not in steps]
    readers = [op for op in others if not (op.reads | op.writes).isdisjoint(buffers)]
    if not gates or len(variables) > _MOST_VARIABLES or any(buffer.kind != ir.REAL for buffer in buffers):
        return
    if any(reader.clock is loop.clock for reader in readers for loop in steps):
        return
    # A lazy reader serves other sleeping synapses, whose routine skips it by count: nothing may be put before it.
    if any(reader.lazy for reader in readers) or any(loop.unsafe_for_all(POST) for loop in steps):
        return

    words = -(-wiring.sources.stop // 8)
    busy = Buffer.zeros("busy", 8 * words, np.bool_)
    awake = Buffer("awake", np.concatenate([[rows.count], np.arange(rows.count)]))
    waking = Buffer.zeros("waking", rows.count + 1, np.int64)
    arguments: Arguments = {
        "busy": busy,
        "asleep": Buffer.zeros("asleep", 8 * words, np.bool_),
        "words": words,
    }
    arguments |= {
        "lengths": Buffer("lengths", rows.last.array - rows.first.array),
        "source": rows.pre,
        "rows": rows.count,
        "awake": awake,
        "waking": waking,
    }
    arguments |= {"state": Buffer.zeros("sleep", 5, np.int64), "loops": len(steps)}
    product = _Product.of(list(steps.values()), variables, wiring.targets.stop)

    def over(neurons: range, stores: tuple[Store, ...], side: Expr, lazy: bool = True) -> Loop:
        stop = ir.parameter("lanes", neurons.stop)
        loop = Loop(owner=first.owner, clock=None, start=neurons.start, stop=stop, stores=stores, lazy=lazy)
        return loop.rewritten(ir.substitution({side: LANE}))

    sounding = reduce(Expr.__or__, [ir.compare("not_equal", gate, 0) for gate in gates])
    listen = over(wiring.sources, (Store(busy, LANE, sounding),), PRE, lazy=False)
    stores = tuple(Store(old.ref, LANE, ir.as_stored(total(form), old.ref)) for old, form in product.at(POST).items())
    catch_up = replace(first, once=(), stores=stores, chosen=waking, lazy=True)
    restart = over(
        wiring.targets, product.stores({variable: {variable: ir.literal(1.0)} for variable in variables}), POST
    )

    def watch(wake_all: bool) -> list[Op]:
        """The routine skips the next two operations while nothing wakes, and a third while nothing sleeps."""
        settings = {**arguments, "wake_all": int(wake_all)}
        changes = ("asleep", "awake", "waking", "state")
        return [
            Routine(owner=first.owner, clock=None, name="watch_sources", arguments=settings, changes=changes),
            catch_up,
            restart,
        ]

    step_ops: list[Op] = []
    for op in schedule.step:
        before: list[Op] = watch(wake_all=True) if op in readers else []
        if isinstance(op, Loop) and op in steps:
            before = [
                listen,
                *watch(wake_all=False),
                over(wiring.targets, product.stores(_compose(steps[op], product.at(POST))), POST),
            ]
            op = replace(op, chosen=awake)
        step_ops += [*(replace(extra, clock=op.clock) for extra in before), op]
    schedule.step[:] = step_ops
    schedule.settle += watch(wake_all=True)
