"""Makes a loop that may fail do all its checks before it writes, so that an error leaves its variables as they were."""

from dataclasses import replace

from ct_brian.engine import ir
from ct_brian.engine.ir import LANE, ZERO, Buffer, Varies
from ct_brian.engine.ops import Loop, Op, Store


def check_before_writing(ops: list[Op]) -> list[Op]:
    return [part for op in ops for part in (_split(op) if isinstance(op, Loop) and _needs_check(op) else [op])]


def _needs_check(loop: Loop) -> bool:
    """Whether a loop that may fail writes the user's variables. One with dependent lanes stops at its first error."""
    return loop.may_fail and loop.independent and any(buffer.owner for buffer in loop.writes)


def _split(loop: Loop) -> list[Op]:
    """The first loop makes the checks and keeps the results of Python functions. The second cannot fail."""
    lanes = loop.rows.lanes if loop.rows else loop.stop.value if loop.stop.constant else loop.most
    results = {}
    stores: list[Store] = []
    once: list[Store] = []
    for expr in (expr for expr in loop.nodes if expr.op == "foreign"):
        index = LANE if expr.varies & Varies.ELEMENT else ZERO
        table = Buffer.zeros("result", lanes if index is LANE else 1)
        (stores if index is LANE else once).append(Store(table, index, expr))
        results[expr] = ir.load(table, index)
    checks = tuple(expr for expr in loop.nodes if expr.op == "require")
    first = replace(loop, stores=tuple(stores), once=tuple(once), checks=checks)
    return [first, loop.rewritten(lambda old, new: new.args[1] if old.op == "require" else results.get(old, new))]
