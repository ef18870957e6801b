"""Finds what a loop does to a synapse whose source is quiet, and whether that is an affine map.

A source is quiet while each value that the synapse reads of it is zero, or follows a known linear decay.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial, reduce

import numpy as np

from ct_brian.engine import ir
from ct_brian.engine.ir import LANE, PRE, REAL, Buffer, Expr, Varies
from ct_brian.engine.ops import Loop, Op, Wiring
from ct_brian.engine.passes.linear import Form, combine, linear_forms

Map = dict[Expr, Form]  # the new value of each variable that changes

_MOST_COPIES = 3  # from a variable to a synapse: a subexpression, its history, and the value fetched from that

# A result of these is finite if the arguments are moderate.
_TAME = {"add", "subtract", "multiply", "negative", "abs", "single", "cast", "where", "tanh", "sin", "cos", "arctan"}


@dataclass
class QuietStep:
    map: Map  # of the synapse's variables, and of the decaying values of its source
    silent: list[Expr]  # values of the source that must be zero
    decaying: list[Expr]  # those that must follow the map
    moderate: list[Expr]  # terms that must be far from infinite and not NaN, as zero times them was taken for zero


def compose(step: Map, product: Map) -> Map:
    """The rows of `product` that `step` changes, after that step."""
    result: Map = {}
    for variable, form in step.items():
        parts: list[Form] = [
            {None: factor} if source is None else {term: factor * entry for term, entry in product[source].items()}
            for source, factor in form.items()
        ]
        result[variable] = reduce(partial(combine, "add"), parts, {})
    return result


def source_values(loop: Loop) -> list[Expr]:
    indices = (PRE, *(loop.wiring.taps if loop.wiring else ()))
    return [expr for expr in loop.nodes if expr.op == "load" and expr.args[0] in indices]


def find_taps(wiring: Wiring, loops: list[Loop]) -> None:
    """Note in `wiring.taps` each fixed index by which synapses read values that belong to one source each.

    It must be called before the synapses are reordered.
    """
    for index in dict.fromkeys(expr.args[0] for loop in loops for expr in loop.nodes if expr.op == "load"):
        if index.op == "load" and index.args == (LANE,) and index.ref.fixed and len(index.ref) == len(wiring.pre):
            sources = np.full(int(index.ref.array.max()) + 1, -1, np.int32)
            sources[index.ref.array] = wiring.pre.array
            if np.array_equal(sources[index.ref.array], wiring.pre.array):
                wiring.taps[index] = sources


def decay(buffer: Buffer, ops: list[Op], copies: int = _MOST_COPIES) -> tuple[float, float] | None:
    """The factor and offset by which a neuron's variable goes on from step to step, unless something hits it.

    A multiple of such a variable has them too, and so has its delayed copy. This is a guess, which the run checks in
    every step.
    """
    for loop in (op for op in ops if isinstance(op, Loop) and op.size and not op.wiring and buffer in op.writes):
        for store in (store for store in loop.stores if store.buffer is buffer and not store.add):
            is_copy = store.value.op == "load"
            form: Form = {store.value: ir.literal(1.0)} if is_copy else linear_forms(loop.nodes)[store.value]
            terms = [term for term in form if term is not None]
            if len(terms) != 1 or terms[0].op != "load" or not all(factor.constant for factor in form.values()):
                continue
            factor, offset = form[terms[0]].value, form[None].value if None in form else 0.0
            if terms[0] is ir.load(buffer, store.index):
                return factor, offset
            if copies and (inner := decay(terms[0].ref, ops, copies - 1)):
                return inner[0], factor * inner[1] + (1 - inner[0]) * offset
    return None


def quiet_step(loop: Loop, variables: list[Expr], decays: dict[Expr, tuple[float, float]]) -> QuietStep | None:
    """The loop's update while the source is quiet. None if that is not affine, or adds to a sum."""
    if loop.may_fail or any(loop.indices.get(variable.ref, {LANE}) != {LANE} for variable in variables):
        return None
    silent = [value for value in source_values(loop) if value not in decays]
    forms = linear_forms(loop.nodes, {value: {} for value in silent})
    if any(forms[store.value] for store in loop.stores if store.add):
        return None
    step = {ir.load(store.buffer, LANE): forms[store.value] for store in loop.stores if not store.add}
    if not all(set(form) <= {None, *variables, *decays} for form in step.values()):
        return None
    factors = [factor for form in step.values() for factor in form.values()]
    for value, (factor, offset) in decays.items():
        step[value] = {value: ir.parameter("decay", factor)} | ({None: ir.parameter("rest", offset)} if offset else {})

    dropped = [
        arg if expr.op == "multiply" else ir.literal(1.0) / arg
        for expr in loop.nodes
        if not expr.constant and expr.op in ("multiply", "divide") and not forms[expr]
        for arg in (expr.args if expr.op == "multiply" else expr.args[1:])
        if forms[arg] or expr.op == "divide"
    ]
    at_zero = ir.rewrite(dropped, ir.substitution({value: ir.cast(0, value.kind) for value in silent}))
    moderate = _ingredients([*(at_zero[term] for term in dropped), *factors], variables, list(decays))
    return None if moderate is None else QuietStep(step, silent, list(decays), moderate)


def _ingredients(terms: Iterable[Expr], variables: list[Expr], decaying: list[Expr]) -> list[Expr] | None:
    """Terms of the target alone, or of the synapse alone, such that these terms are finite if those are moderate."""
    found: dict[Expr, None] = {}
    pending, seen = list(terms), set()
    while pending:
        term = pending.pop()
        if term in seen or term.kind != REAL or term.op in ("uniform", "normal") or term in (*variables, *decaying):
            continue
        seen.add(term)
        if not term.varies & (Varies.LANE | Varies.PRE) or _is_of_the_synapse_alone(term, variables):
            found[term] = None
        elif term.op in _TAME:
            pending += term.args
        elif term.op == "divide" and not ir.is_literal(term.args[0], 1):
            pending += [term.args[0], ir.literal(1.0) / term.args[1]]
        else:
            return None
    return list(found)


def _is_of_the_synapse_alone(term: Expr, variables: list[Expr]) -> bool:
    loads = [expr for expr in ir.walk([term]) if expr.op == "load"]
    own = term.varies & Varies.ELEMENT == Varies.LANE
    return own and all(expr.args == (LANE,) and expr not in variables for expr in loads)
