"""Writes the Numba source of a kernel: `status = kernel(frame)`.

The frame holds the address of each array and the bits of each number. No name or number of the user's model is in the
source, so models that differ in those share their machine code.
"""

import inspect
import math
import textwrap
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache

from ct_brian.engine import ir
from ct_brian.engine.backend import foreign
from ct_brian.engine.ir import BOOL, INT, LANE, POST, PRE, REAL, ROW, Buffer, Expr, Varies
from ct_brian.engine.ops import Loop, Rows, Store, Stride

_HEADER = """\
import math

from numba import float32, float64, int8, int16, int32, int64, uint8, uint16, uint32

from ct_brian.engine.backend.intrinsics import accumulate, bits, invoke, real, select, truncate, view
from ct_brian.engine.backend.intrinsics import ceil, floor, rint, sqrt, trunc
from ct_brian.engine.backend.maths import cos, exp, expm1, exprel, log, sin, tanh
from ct_brian.engine.backend.sampling import normal, poisson, stream, uniform
from ct_brian.engine.backend.status import FAULT, FOREIGN_FAILED, FULL
"""
_OPERATORS = {
    "add": "+",
    "subtract": "-",
    "multiply": "*",
    "divide": "/",
    "floor_divide": "//",
    "mod": "%",
    "power": "**",
}
_OPERATORS |= {"less": "<", "less_equal": "<=", "greater": ">", "greater_equal": ">=", "equal": "==", "not_equal": "!="}
_OPERATORS |= {"logical_and": "&", "logical_or": "|"}
_FORMS = {op: f"{{}} {symbol} {{}}" for op, symbol in _OPERATORS.items()}
_FORMS |= {
    name: f"math.{name.replace('arc', 'a')}({{}})"
    for name in ("tan", "sinh", "cosh", "log10", "log1p", "arcsin", "arccos", "arctan")
}
_FORMS |= {"negative": "-{}", "logical_not": "not {}", "single": "float64(float32({}))", "where": "select({}, {}, {})"}
_CASTS = {BOOL: "{} != 0", INT: "int64({})", REAL: "float64({})"}
_ZEROS = {BOOL: "False", INT: "0", REAL: "0.0"}

_SHORT = 256  # lanes

Argument = Buffer | int | float


@dataclass
class Kernel:
    source: str
    arguments: list[Argument]  # the frame; for a loop, it starts with the bounds of the part to do


@dataclass
class _Writer:
    arguments: list[Argument] = field(default_factory=list)
    unpacking: list[str] = field(default_factory=list)
    lines: list[str] = field(default_factory=list)
    names: dict[Expr | Buffer, str] = field(default_factory=dict)
    depth: int = 1

    def line(self, text: str) -> None:
        self.lines.append("    " * self.depth + text)
        self.depth += text.endswith(":")

    def argument(self, value: Argument, name: str = "") -> str:
        name, slot = name or f"a{len(self.arguments)}", f"frame[{len(self.arguments)}]"
        if isinstance(value, Buffer):
            slot = f"view({slot}, {value.array.dtype.name.replace('bool', 'uint8')})"
        elif isinstance(value, bool | float):
            slot = f"{slot} != 0" if isinstance(value, bool) else f"real({slot})"
        self.arguments.append(value)
        self.unpacking.append(f"    {name} = {slot}")
        return name

    def array(self, buffer: Buffer) -> str:
        if buffer not in self.names:
            self.names[buffer] = self.argument(buffer)
        return self.names[buffer]

    def compute(self, nodes: Iterable[Expr], within: int) -> None:
        """Name the nodes that vary with nothing beyond the bits of `within`."""
        for expr in nodes:
            if expr not in self.names and not expr.varies & ~within:
                self.names[expr] = self._constant(expr) if expr.constant else self._assign(expr)

    def _constant(self, expr: Expr) -> str:
        if expr.op == "literal" and math.isfinite(expr.value):
            return f"({expr.value!r})" if expr.value < 0 else repr(expr.value)
        return self.argument(expr.value)

    def _assign(self, expr: Expr) -> str:
        name, args = f"v{len(self.names)}", [self.names[arg] for arg in expr.args]
        if expr.op == "load":
            text = f"{self.array(expr.ref)}[{args[0]}]"
            text = text if expr.ref.array.dtype.itemsize == 8 else _CASTS[expr.kind].format(text)
        elif expr.op == "cast":
            text = ("truncate({})" if (expr.args[0].kind, expr.kind) == (REAL, INT) else _CASTS[expr.kind]).format(
                *args
            )
        elif expr.op == "require":
            self.line(f"sound &= {args[0]}")
            text = f"select({args[0]}, {args[1]}, {_ZEROS[expr.kind]})"
        elif expr.op == "foreign":
            numbers = "".join(f"float64({arg}), " for arg in args)
            text = f"invoke({self.argument(foreign.address(expr))}, float64, ({numbers}))"
        else:
            text = _FORMS[expr.op].format(*args) if expr.op in _FORMS else f"{expr.op}({', '.join(args)})"
        self.line(f"{name} = {text}")
        if expr.op == "foreign":
            self.line(f"sound &= bits({name}) != FOREIGN_FAILED")
        return name

    def store(self, store: Store, value: str = "") -> None:
        place = f"{self.array(store.buffer)}[{self.names[store.index]}]"
        self.line(f"{place} {'+=' if store.add else '='} {value or self.names[store.value]}")

    def kernel(self, header: str) -> Kernel:
        return Kernel("\n".join([header, "", "def kernel(frame):", *self.unpacking, *self.lines, ""]), self.arguments)


def routine_kernel(function: Callable[..., int], arguments: Mapping[str, Argument]) -> Kernel:
    """A Python function's body, with its arguments read from the frame."""
    writer = _Writer()
    for name, value in arguments.items():
        writer.argument(value, name)
    names, body = _body(function)
    writer.lines.append(body)
    return writer.kernel(f"{_HEADER}from {function.__module__} import {names}\n")


@cache
def _body(function: Callable[..., int]) -> tuple[str, str]:
    """The globals that a function uses, and its source below the signature."""
    names = sorted(set(function.__code__.co_names) & set(function.__globals__))
    body = textwrap.dedent(inspect.getsource(function)).split(") -> int:\n", 1)[1]
    return ", ".join(names or [function.__name__]), body


def _side(buffer: Buffer, stride: Stride) -> Expr:
    return ir.load(buffer, LANE) if stride == "gathered" else ir.load(buffer, ROW) + (LANE if stride == "unit" else 0)


def _counter(loop: Loop) -> str:
    """Masks spare a short loop its scalar tail, but slow down a long one, and every look-up."""
    if not loop.vectorisable or loop.size <= 1:
        return "element"
    strides = (loop.rows.pre_stride, loop.rows.post_stride) if loop.rows else ("gathered",) * bool(loop.wiring)
    is_short = loop.size < _SHORT * (loop.rows.count if loop.rows else 1)
    return "short_lane" if is_short and "gathered" not in strides else "lane"


def loop_kernel(loop: Loop) -> Kernel:
    counter = _counter(loop)
    rows = loop.rows
    if rows:
        sides = {PRE: _side(rows.pre, rows.pre_stride), POST: _side(rows.post, rows.post_stride)}
        loop = loop.rewritten(ir.substitution(sides))
    elif loop.wiring:
        loop = loop.rewritten(
            ir.substitution({PRE: ir.load(loop.wiring.pre, LANE), POST: ir.load(loop.wiring.post, LANE)})
        )

    writer = _Writer(names={LANE: counter, ROW: "row"})
    for name in ("low", "high", "low_row", "high_row")[: len(loop.parts[0])]:
        writer.argument(0, name)
    writer.line("sound = True")
    writer.compute(loop.nodes, Varies.STATE)
    if loop.make_room:
        writer.line(f"if {writer.names[loop.full]}: return FULL")
    for store in loop.once:
        writer.store(store)
    if loop.stores:
        bounds = "low, high" if loop.stop.constant else f"{loop.start}, {writer.names[loop.stop]}"
        _write_lanes(writer, loop, _open_row(writer, loop, rows) if rows else bounds)
    writer.depth = 1
    writer.line("return select(sound, 0, FAULT)")
    return writer.kernel(_HEADER)


def _open_row(writer: _Writer, loop: Loop, rows: Rows) -> str:
    """Start the loop over rows, and give the bounds of the lanes whose targets are from `low` to `high`."""
    if loop.chosen:
        chosen = writer.array(loop.chosen)
        writer.line(f"every = {chosen}[0] == {writer.argument(rows.count)}")
        writer.line(f"for entry in range(select(every, low_row, 0), select(every, high_row, {chosen}[0])):")
        writer.line(f"row = {chosen}[entry + 1]")
    else:
        writer.line("for row in range(low_row, high_row):")
    begin, end, target = (f"{writer.array(buffer)}[row]" for buffer in (rows.first, rows.last, rows.post))
    if rows.post_stride == "fixed":
        writer.line(f"if ({target} < low) | ({target} >= high): continue")
    else:
        writer.line(f"begin, end, least, most = {begin}, {end}, low - {target}, high - {target}")
        begin, end = "select(begin < least, least, begin)", "select(end > most, most, end)"
    writer.compute(loop.nodes, Varies.STATE | Varies.ROW)
    return f"{begin}, {end}"


def _write_lanes(writer: _Writer, loop: Loop, bounds: str) -> None:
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
