"""The kernel for each kind of operation."""

import inspect
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ct_brian.engine import ir
from ct_brian.engine.backend.compiler import AVX512
from ct_brian.engine.backend.writer import HEADER, Argument, Kernel, Writer
from ct_brian.engine.ir import LANE, POST, PRE, ROW, Buffer, Expr, Varies
from ct_brian.engine.ops import Loop, Rows, Store, Stride

_SHORT = 256  # lanes
# Rows onto the same targets, which then share the reading and writing of those. More run out of registers.
_TOGETHER = 4 if AVX512 else 2
_HEAVY = 60  # the cost of a neuron from which waiting for results sets the pace
_LIGHT = 30  # the cost of a synapse up to which memory, not arithmetic, sets the pace


def routine_kernel(function: Any, arguments: Mapping[str, Argument]) -> Kernel:
    """A call of a compiled function, with the arguments that it names read from the frame."""
    writer = Writer()
    names = [writer.argument(arguments[name]) for name in inspect.signature(function.py_func).parameters]
    writer.line(f"return {function.__name__}({', '.join(names)})")
    return writer.kernel(f"{HEADER}from {function.__module__} import {function.__name__}\n")


def _is_masked(loop: Loop) -> bool:
    """Masks spare a short loop its scalar tail, but slow down a long one, and every look-up."""
    strides = (loop.rows.pre_stride, loop.rows.post_stride) if loop.rows else ("gathered",) * bool(loop.wiring)
    return loop.size < _SHORT * (loop.rows.count if loop.rows else 1) and "gathered" not in strides


def _vectors(loop: Loop) -> int:
    """Random numbers and functions like exp are long chains of dependent steps. Further vectors fill their gaps."""
    if loop.rows:
        return 1
    draws = any(expr.op in ("uniform", "normal") for expr in loop.nodes)
    return 4 if draws and loop.size >= 2 * _SHORT else 2 if ir.cost(loop.nodes) >= _HEAVY else 1


def _read_in_every_lane(loop: Loop) -> Loop:
    """Where lanes see each other's writes, what they write must not be read once for all of them."""
    written, nothing = {store.buffer for store in loop.stores}, ir.node("multiply", ir.INT, LANE, ir.ZERO)

    def rule(old: Expr, new: Expr) -> Expr:
        stale = new.op == "load" and new.ref in written and not new.varies & Varies.LANE
        return ir.load(new.ref, new.args[0] + nothing) if stale else new

    return replace(loop, stores=loop.rewritten(rule).stores)


def loop_kernel(loop: Loop) -> Kernel:
    loop = loop if loop.independent else _read_in_every_lane(loop)
    writer = Writer(names={LANE: "lane", ROW: "entry"})
    if loop.vectorisable and loop.size > 1:  # asked now, while the loop still names the sides of its synapses
        writer.hint = f"independent_lanes({_is_masked(loop)}, {_vectors(loop)})"
    for name in ("low", "high", "low_row", "high_row")[: len(loop.parts[0])]:
        writer.argument(0, name)
    writer.line("sound = True")
    writer.compute(loop.nodes, Varies.STATE)
    if loop.make_room:
        writer.line(f"if {writer.names[loop.full]}: return FULL")
    for store in loop.once if not loop.make_room else ():
        writer.store(store)
    if (loop.stores or loop.checks) and loop.rows:
        _write_rows(writer, loop, loop.rows)
    elif loop.stores or loop.checks:
        if loop.wiring:
            loop = loop.rewritten(
                ir.substitution({PRE: ir.load(loop.wiring.pre, LANE), POST: ir.load(loop.wiring.post, LANE)})
            )
        _write_lanes(writer, loop, "low, high" if loop.stop.constant else f"{loop.start}, {writer.names[loop.stop]}")
    writer.depth = 1
    if loop.may_fail:
        writer.line("if not sound: return FAULT")
    for store in loop.once if loop.make_room else ():  # a monitor's row counts once it is whole
        writer.store(store)
    writer.line("return 0")
    return writer.kernel(HEADER)


def _write_rows(writer: Writer, loop: Loop, rows: Rows) -> None:
    """Go through the rows of a part, several at a time where they have the same targets."""
    writer.line("entry, stop = low_row, high_row")
    if loop.chosen:
        chosen = writer.array(loop.chosen)
        every_row = writer.argument(-1 if loop.delivers else rows.count)
        writer.line(f"if {chosen}[0] != {every_row}: entry, stop = 0, {chosen}[0]")
    writer.line("while entry < stop:")
    numbers = [ir.load(loop.chosen, ROW + (n + 1)) if loop.chosen else ROW + n for n in range(_TOGETHER)]
    if loop.vectorisable and rows.family and not (loop.lazy or loop.checks) and ir.cost(loop.nodes) <= _LIGHT:
        family, last = writer.array(rows.family), f"min(entry + {_TOGETHER - 1}, stop - 1)"
        first, last = (f"{chosen}[{entry} + 1]" if loop.chosen else entry for entry in ("entry", last))
        writer.line(f"if (entry + {_TOGETHER} <= stop) & ({family}[{first}] == {family}[{last}]):")
        _write_together(writer, loop, rows, numbers)
        writer.line("continue")
        writer.depth -= 1
    _write_together(writer, loop, rows, numbers[:1])


def _side(buffer: Buffer, stride: Stride, row: Expr) -> Expr:
    return ir.load(buffer, LANE) if stride == "gathered" else ir.load(buffer, row) + (LANE if stride == "unit" else 0)


def _write_together(writer: Writer, loop: Loop, rows: Rows, numbers: list[Expr]) -> None:
    """The lanes of these rows whose targets are from `low` to `high`."""
    outer = set(writer.names)
    bounds = [ir.load(buffer, numbers[0]) for buffer in (rows.first, rows.last)]
    bounds.append(ir.load(rows.post, bounds[0] if rows.post_stride == "gathered" else numbers[0]))
    stores: list[Store] = []
    for row in numbers:
        lane = LANE if row is numbers[0] else LANE + (ir.load(rows.first, row) - bounds[0])
        sides = {PRE: _side(rows.pre, rows.pre_stride, row), POST: _side(rows.post, rows.post_stride, numbers[0])}
        placed = loop.rewritten(ir.substitution({**sides, LANE: lane}))
        stores += placed.stores
    order = {store.buffer: position for position, store in enumerate(loop.stores)}  # a sum's terms stay side by side
    loop = replace(loop, stores=tuple(sorted(stores, key=lambda store: order[store.buffer])), checks=placed.checks)

    writer.compute([*ir.walk(bounds), *loop.nodes], Varies.STATE | Varies.ROW)
    begin, end, target = (writer.names[bound] for bound in bounds)
    writer.line(f"entry += {len(numbers)}")
    if rows.post_stride != "unit":
        writer.line(f"if ({target} < low) | ({target} >= high): continue")
        _write_lanes(writer, loop, f"{begin}, {end}")
    else:
        _write_lanes(writer, loop, f"max({begin}, low - {target}), min({end}, high - {target})")
    writer.forget(expr for expr in writer.names if isinstance(expr, Expr) and expr.varies and expr not in outer)


def _write_lanes(writer: Writer, loop: Loop, bounds: str) -> None:
    totals = {
        store: f"total{n}" for n, store in enumerate(loop.stores) if store.add and not store.index.varies & Varies.LANE
    }
    for total in totals.values():
        writer.line(f"{total} = 0.0")
    writer.line(f"for lane in range({bounds}):")
    writer.line(writer.hint)
    writer.compute([*loop.nodes, *ir.walk(index for _, index in loop.prefetches)], Varies.STATE | Varies.ELEMENT)
    for buffer, index in loop.prefetches:
        writer.line(f"prefetch({writer.array(buffer)}, {writer.names[index]})")
    if loop.may_fail and not loop.independent:
        writer.line("if not sound: return FAULT")
    for store in loop.stores:
        if store in totals:
            writer.line(f"{totals[store]} = accumulate({totals[store]}, {writer.names[store.value]})")
        else:
            writer.store(store)
    writer.depth -= 1
    for store, total in totals.items():
        writer.store(store, total)
