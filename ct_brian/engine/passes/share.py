"""Computes a costly term once where several loops over the same neurons need it, as each Synapses needs an output."""

from dataclasses import replace
from typing import Any

from ct_brian.engine import ir
from ct_brian.engine.ir import LANE, REAL, Buffer, Expr
from ct_brian.engine.ops import Callback, Loop, Op, Store
from ct_brian.engine.passes import limits

_Term = tuple[Expr, Any, int, int]  # with the clock, and the first lane and the number of lanes


def share_terms(ops: list[Op]) -> list[Op]:
    """The first loop that has a term keeps it in a table. Later ones read that, until something changes its inputs."""
    result = list(ops)
    known: dict[_Term, tuple[int, frozenset[Buffer]]] = {}  # the place of that loop, and the inputs
    tables: dict[tuple[_Term, int], Buffer] = {}
    for place, op in enumerate(ops):
        if isinstance(op, Loop) and _is_over_neurons(op):
            terms = {expr: (expr, op.clock, op.start, op.size) for expr in _costly_terms(op)}
            loads = {}
            for expr in _outermost(op, {expr for expr, term in terms.items() if term in known}):
                first, _ = known[terms[expr]]
                if (terms[expr], first) not in tables:
                    table = tables[terms[expr], first] = Buffer.zeros("shared", op.start + op.size)
                    result[first] = _also_storing(result[first], Store(table, LANE, expr))
                loads[expr] = ir.load(tables[terms[expr], first], LANE)
            result[place] = changed = op.rewritten(ir.substitution(loads)) if loads else op
            known |= {terms[expr]: (place, _inputs(expr)) for expr in changed.nodes if expr in terms}
        known = {
            term: source
            for term, source in known.items()
            if not isinstance(op, Callback) and source[1].isdisjoint(op.writes)
        }
    return result


def _is_over_neurons(loop: Loop) -> bool:
    """With no check that could fail, and in every step of its clock."""
    plain = not (loop.wiring or loop.rows or loop.only_if or loop.make_room or loop.may_fail)
    return plain and loop.independent and loop.size >= limits.FEWEST_SHARING


def _costly_terms(loop: Loop) -> list[Expr]:
    """The values that differ between lanes, and take a function such as exp to compute."""
    costly: dict[Expr, None] = {}
    for expr in loop.nodes:
        if ir.cost([expr]) >= limits.COST_FOR_A_SHARED_TABLE or any(arg in costly for arg in expr.args):
            costly[expr] = None
    return [expr for expr in costly if expr.kind == REAL]


def _outermost(loop: Loop, terms: set[Expr]) -> list[Expr]:
    return [expr for expr in ir.walk(loop.roots, lambda expr: expr not in terms) if expr in terms]


def _inputs(expr: Expr) -> frozenset[Buffer]:
    return frozenset(part.ref for part in ir.walk([expr]) if part.op == "load")


def _also_storing(loop: Op, store: Store) -> Loop:
    assert isinstance(loop, Loop)
    return replace(loop, stores=(*loop.stores, store))
