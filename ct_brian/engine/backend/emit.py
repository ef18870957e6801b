"""The kernel for each kind of operation."""

import inspect
import textwrap
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache

from ct_brian.engine import ir
from ct_brian.engine.backend.writer import HEADER, Argument, Kernel, Writer
from ct_brian.engine.ir import LANE, POST, PRE, ROW, Buffer, Expr, Varies
from ct_brian.engine.ops import Loop, Rows, Store, Stride

_SHORT = 256  # lanes
_TOGETHER = 4  # rows onto the same targets, which then share the reading and writing of those
_LIGHT = 30  # the cost of a synapse up to which memory, not arithmetic, sets the pace


def routine_kernel(function: Callable[..., int], arguments: Mapping[str, Argument]) -> Kernel:
    """A Python function's body, with its arguments read from the frame."""
    writer = Writer()
    for name, value in arguments.items():
        writer.argument(value, name)
    names, body = _body(function)
    writer.lines.append(body)
    return writer.kernel(f"{HEADER}from {function.__module__} import {names}\n")


@cache
def _body(function: Callable[..., int]) -> tuple[str, str]:
    """The globals that a function uses, and its source below the signature."""
    names = sorted(set(function.__code__.co_names) & set(function.__globals__))
    body = textwrap.dedent(inspect.getsource(function)).split(") -> int:\n", 1)[1]
    return ", ".join(names or [function.__name__]), body


def _counter(loop: Loop) -> str:
    """Masks spare a short loop its scalar tail, but slow down a long one, and every look-up."""
    if not loop.vectorisable or loop.size <= 1:
        return "element"
    strides = (loop.rows.pre_stride, loop.rows.post_stride) if loop.rows else ("gathered",) * bool(loop.wiring)
    is_short = loop.size < _SHORT * (loop.rows.count if loop.rows else 1)
    return "short_lane" if is_short and "gathered" not in strides else "lane"


def loop_kernel(loop: Loop) -> Kernel:
    writer = Writer(names={LANE: _counter(loop), ROW: "entry"})
    for name in ("low", "high", "low_row", "high_row")[: len(loop.parts[0])]:
        writer.argument(0, name)
    writer.line("sound = True")
    writer.compute(loop.nodes, Varies.STATE)
    if loop.make_room:
        writer.line(f"if {writer.names[loop.full]}: return FULL")
    for store in loop.once:
        writer.store(store)
    if loop.rows:
        _write_rows(writer, loop, loop.rows)
    elif loop.stores:
        if loop.wiring:
            loop = loop.rewritten(
                ir.substitution({PRE: ir.load(loop.wiring.pre, LANE), POST: ir.load(loop.wiring.post, LANE)})
            )
        _write_lanes(writer, loop, "low, high" if loop.stop.constant else f"{loop.start}, {writer.names[loop.stop]}")
    writer.depth = 1
    writer.line("return select(sound, 0, FAULT)")
    return writer.kernel(HEADER)


def _write_rows(writer: Writer, loop: Loop, rows: Rows) -> None:
    """Go through the rows of a part, several at a time where they have the same targets."""
    writer.line("entry, stop = low_row, high_row")
    if loop.chosen:
        chosen = writer.array(loop.chosen)
        writer.line(f"if {chosen}[0] != {writer.argument(rows.count)}: entry, stop = 0, {chosen}[0]")
    writer.line("while entry < stop:")
    numbers = [ir.load(loop.chosen, ROW + (n + 1)) if loop.chosen else ROW + n for n in range(_TOGETHER)]
    if rows.family and loop.vectorisable and not loop.lazy and ir.cost(loop.nodes) <= _LIGHT:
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
    bounds = [ir.load(buffer, numbers[0]) for buffer in (rows.first, rows.last, rows.post)]
    stores: list[Store] = []
    for row in numbers:
        lane = LANE if row is numbers[0] else LANE + (ir.load(rows.first, row) - bounds[0])
        sides = {PRE: _side(rows.pre, rows.pre_stride, row), POST: _side(rows.post, rows.post_stride, numbers[0])}
        stores += loop.rewritten(ir.substitution({**sides, LANE: lane})).stores
    order = {store.buffer: position for position, store in enumerate(loop.stores)}  # a sum's terms stay side by side
    loop = replace(loop, stores=tuple(sorted(stores, key=lambda store: order[store.buffer])))

    writer.compute([*ir.walk(bounds), *loop.nodes], Varies.STATE | Varies.ROW)
    begin, end, target = (writer.names[bound] for bound in bounds)
    writer.line(f"entry += {len(numbers)}")
    if rows.post_stride == "fixed":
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
    writer.line(f"for {writer.names[LANE]} in range({bounds}):")
    writer.compute(loop.nodes, Varies.STATE | Varies.ELEMENT)
    for store in loop.stores:
        if store in totals:
            writer.line(f"{totals[store]} = accumulate({totals[store]}, {writer.names[store.value]})")
        else:
            writer.store(store)
    writer.depth -= 1
    for store, total in totals.items():
        writer.store(store, total)
