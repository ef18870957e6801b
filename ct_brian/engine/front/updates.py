"""Code that runs on every element of a group: state updates, `run_regularly` and summed variables."""

from dataclasses import replace
from typing import Any

import brian2 as b2
import numpy as np

from ct_brian.engine import ir
from ct_brian.engine.front.program import Program
from ct_brian.engine.front.statements import Statements
from ct_brian.engine.ir import LANE, REAL, Buffer, Expr, Varies
from ct_brian.engine.ops import Loop, Op, Store, UnsupportedError, Wiring


def group_size(runner: Any) -> int:
    return int(np.asarray(runner.codeobj.variables["N"].get_value()).item())


def lanes(count: int) -> Expr:
    return ir.parameter("lanes", count)


def _wiring(runner: Any, program: Program) -> Wiring | None:
    return program.wiring(runner.group) if isinstance(runner.group, b2.Synapses) else None


def loops(
    code: Statements, stop: Expr, most: int, extra: tuple[Store, ...] = (), wiring: Wiring | None = None
) -> list[Op]:
    """The code as a loop of at most `most` lanes.

    What a lane reads of another lane's output is copied first, so that all lanes see the old values.
    """
    loop = Loop(
        owner=code.runner.name,
        clock=code.runner.clock,
        stop=stop,
        once=code.stores(shared=True),
        stores=code.stores(shared=False) + extra,
        independent=not code.sequential,
        wiring=wiring,
    )
    if code.sequential:
        return [loop]
    written = {store.buffer: store.index for store in loop.stores}
    if len(written) < len(loop.stores):
        return [replace(loop, independent=False)]
    copies = {
        expr: Buffer.zeros("old", most, expr.ref.array.dtype)
        for expr in loop.nodes
        if expr.op == "load" and expr.varies & Varies.LANE and written.get(expr.ref, expr.args[0]) is not expr.args[0]
    }
    if not copies:
        return [loop]
    copy = replace(loop, once=(), stores=tuple(Store(buffer, LANE, expr) for expr, buffer in copies.items()))
    return [copy, loop.rewritten(ir.substitution({expr: ir.load(buffer, LANE) for expr, buffer in copies.items()}))]


def state_update(runner: Any, program: Program) -> list[Op]:
    size = group_size(runner)
    return loops(Statements(runner, program, LANE, size), lanes(size), size, wiring=_wiring(runner, program))


def summed_variable(runner: Any, program: Program) -> list[Op]:
    options = runner.template_kwds
    size = group_size(runner)
    value = ir.cast(Statements(runner, program, LANE, size).temporaries["_synaptic_var"], REAL)
    target, index = program.buffer(options["_target_var"]), program.buffer(options["_index_var"])
    start, stop = int(options["_target_start"]), int(options["_target_stop"])
    if stop < 0:
        stop = int(np.asarray(runner.codeobj.variables[options["_target_size_name"]].get_value()).item())
    if not program.limit(index) <= stop <= len(target):
        raise UnsupportedError(f"its synapses point outside '{target.name}'")

    common: dict[str, Any] = {"owner": runner.name, "clock": runner.clock}
    # The sum is made apart if its terms read the target's old value, or if the target would round each term.
    apart = target.array.dtype != np.float64 or any(expr.ref is target for expr in ir.walk([value]))
    total = Buffer.zeros("total", stop) if apart else target
    clear = Loop(**common, start=start, stop=lanes(stop), stores=(Store(total, LANE, ir.literal(0.0)),))
    term = Store(total, ir.load(index, LANE), value, add=True)
    ops: list[Op] = [clear, Loop(**common, stop=lanes(size), stores=(term,), wiring=_wiring(runner, program))]
    if apart:
        ops.append(replace(clear, stores=(Store(target, LANE, ir.as_stored(ir.load(total, LANE), target)),)))
    return ops
