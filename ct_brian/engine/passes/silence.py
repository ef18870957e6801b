"""Lets the synapses of silent sources sleep.

While all that a synapse reads of its source is zero, its update is often an affine map of its own variables, with
coefficients from the target alone, and it adds nothing to any sum. The product of those maps is then kept for each
target, and applied to the sleeping synapses when one of them is needed. Nothing is divided, so a decay to zero is safe.
"""

from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from ct_brian.engine import ir
from ct_brian.engine.ir import LANE, POST, PRE, Buffer, Expr, Varies
from ct_brian.engine.ops import Callback, Loop, Op, Routine, Rows, Schedule, Store

_FEWEST_SYNAPSES = 2000
_MOST_VARIABLES = 6

Affine = dict[Buffer | None, Expr]  # the coefficient of each variable, and under None the offset; absent means zero
Map = dict[Buffer, Affine]  # the new value of each variable that changes


def let_silent_synapses_sleep(schedule: Schedule) -> None:
    loops = [op for op in schedule.step if isinstance(op, Loop) and op.rows and op.size >= _FEWEST_SYNAPSES]
    for rows in dict.fromkeys(loop.rows for loop in loops):
        if rows and rows.pre_stride == "fixed":
            _defer(schedule, rows, [loop for loop in loops if loop.rows is rows])


def _gates(loop: Loop) -> list[Expr]:
    """What a loop reads of the source."""
    return [expr for expr in loop.nodes if expr.op == "load" and expr.args == (PRE,)]


def _combine(op: str, left: Affine, right: Affine) -> Affine:
    zero = ir.literal(0.0)
    return {key: ir.arithmetic(op, left.get(key, zero), right.get(key, zero)) for key in left | right}


def _affine(expr: Expr, terms: list[Affine | None]) -> Affine | None:
    """An operation on affine terms, where None stands for what is not affine."""
    if expr.op == "multiply" and {} in terms:
        return {}
    if expr.op in ("divide", "negative", "single", "cast", "abs") and terms[0] == {}:
        return {}
    known = [term for term in terms if term is not None]
    if len(known) < len(terms):
        return None
    plain = [
        term.get(None, ir.cast(0, arg.kind)) if set(term) <= {None} else None
        for term, arg in zip(known, expr.args, strict=True)
    ]
    if None not in plain:
        return {None: ir.with_arguments(expr, tuple(term for term in plain if term))}
    match expr.op, plain:
        case (("add" | "subtract"), _):
            return _combine(expr.op, *known)
        case "negative", _:
            return {key: -factor for key, factor in known[0].items()}
        case "single", _:
            return known[0]
        case "multiply", [Expr() as scale, _]:
            return {key: scale * factor for key, factor in known[1].items()}
        case (("multiply" | "divide"), [_, Expr() as scale]):
            return {key: ir.with_arguments(expr, (factor, scale)) for key, factor in known[0].items()}
        case "where", [Expr() as condition, _, _]:
            return {
                key: ir.where(condition, known[1].get(key, 0.0), known[2].get(key, 0.0)) for key in known[1] | known[2]
            }
    return None


def _silent_map(loop: Loop, variables: list[Buffer]) -> Map | None:
    """What the loop does to a synapse whose source is silent; None if that is not affine, or adds to a sum."""
    gates = set(_gates(loop))
    terms: dict[Expr, Affine | None] = {}
    for expr in loop.nodes:
        if expr in gates or ir.is_literal(expr, 0):
            terms[expr] = {}
        elif not expr.varies & (Varies.LANE | Varies.PRE):
            terms[expr] = {None: expr}
        elif expr.op == "load":
            terms[expr] = {expr.ref: ir.literal(1.0)} if expr.ref in variables and expr.args == (LANE,) else None
        else:
            terms[expr] = _affine(expr, [terms[arg] for arg in expr.args]) if expr.args else None
    result: Map = {}
    for store in loop.stores:
        term = terms[store.value]
        if term is None or (term if store.add else store.index is not LANE):
            return None
        if not store.add:
            result[store.buffer] = term
    elsewhere = any(loop.indices.get(buffer, {LANE}) != {LANE} for buffer in variables)
    return None if elsewhere else result


def _compose(step: Map, product: Map) -> Map:
    """The rows of `product` that `step` changes, after that step."""
    result: Map = {}
    for variable, term in step.items():
        parts = [
            {None: factor} if source is None else {key: factor * entry for key, entry in product[source].items()}
            for source, factor in term.items()
        ]
        result[variable] = reduce(lambda left, right: _combine("add", left, right), parts, {})
    return result


@dataclass
class _Product:
    """For each target, the map of all the steps that the sleeping synapses have missed."""

    tables: dict[Buffer, dict[Buffer | None, Buffer]]

    @classmethod
    def of(cls, steps: list[Map], variables: list[Buffer], targets: int) -> "_Product":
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
    variables = list(dict.fromkeys(store.buffer for loop in loops for store in loop.stores if not store.add))
    steps = {loop: step for loop in loops if (step := _silent_map(loop, variables)) is not None}
    gates = list(dict.fromkeys(gate for loop in steps for gate in _gates(loop)))
    others = [op for op in schedule.step if not isinstance(op, Callback) and op not in steps]
    readers = [op for op in others if not (op.reads | op.writes).isdisjoint(variables)]
    if not gates or len(variables) > _MOST_VARIABLES or any(buffer.kind != ir.REAL for buffer in variables):
        return
    if any(reader.clock is loop.clock for reader in readers for loop in steps):
        return

    words = -(-wiring.sources.stop // 8)
    busy = Buffer.zeros("busy", 8 * words, np.bool_)
    awake = Buffer("awake", np.concatenate([[rows.count], np.arange(rows.count)]))
    waking = Buffer.zeros("waking", rows.count + 1, np.int64)
    arguments: dict[str, Buffer | int] = {
        "busy": busy,
        "asleep": Buffer.zeros("asleep", 8 * words, np.bool_),
        "words": words,
    }
    arguments |= {"first": rows.first, "source": rows.pre, "rows": rows.count, "awake": awake, "waking": waking}
    arguments |= {"state": Buffer.zeros("sleep", 5, np.int64), "loops": len(steps)}
    product = _Product.of(list(steps.values()), variables, wiring.targets.stop)

    def over(neurons: range, stores: tuple[Store, ...], side: Expr, lazy: bool = True) -> Loop:
        stop = ir.parameter("lanes", neurons.stop)
        loop = Loop(owner=first.owner, clock=None, start=neurons.start, stop=stop, stores=stores, lazy=lazy)
        return loop.rewritten(ir.substitution({side: LANE}))

    sounding = reduce(Expr.__or__, [ir.compare("not_equal", gate, 0) for gate in gates])
    listen = over(wiring.sources, (Store(busy, LANE, sounding),), PRE, lazy=False)
    caught_up = {
        variable: reduce(
            Expr.__add__, [entry if key is None else entry * ir.load(key, LANE) for key, entry in term.items()]
        )
        for variable, term in product.at(POST).items()
    }
    stores = tuple(Store(variable, LANE, ir.as_stored(value, variable)) for variable, value in caught_up.items())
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
