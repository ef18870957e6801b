"""Writes the lines of a Numba kernel, `status = kernel(frame)`, and collects its frame.

The frame holds the address of each array and the bits of each number. No name or number of the user's model is in the
source, so models that differ in those share their machine code.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field

from ct_brian.engine.backend import python_calls
from ct_brian.engine.ir import BOOL, INT, REAL, Buffer, Expr
from ct_brian.engine.ops import Store

HEADER = """\
import math

from numba import float32, float64, int8, int16, int32, int64, uint8, uint16, uint32

from ct_brian.engine.backend.compiler import independent_lanes
from ct_brian.engine.backend.intrinsics import accumulate, bits, invoke, masked, prefetch, real, select, truncate, view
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
    for name in (
        "erf",
        "erfc",
        "tan",
        "sinh",
        "cosh",
        "log10",
        "log1p",
        "arcsin",
        "arccos",
        "arctan",
        "arcsinh",
        "arccosh",
        "arctanh",
    )
}
_FORMS |= {name: f"math.{name.replace('arc', 'a')}({{}}, {{}})" for name in ("arctan2", "hypot", "copysign")}
_FORMS |= {"negative": "-{}", "logical_not": "not {}", "single": "float64(float32({}))", "where": "select({}, {}, {})"}
_CASTS = {BOOL: "{} != 0", INT: "int64({})", REAL: "float64({})"}
_ZEROS = {BOOL: "False", INT: "0", REAL: "0.0"}


Argument = Buffer | int | float


@dataclass
class Kernel:
    source: str
    arguments: list[Argument]  # the frame; for a loop, it starts with the bounds of the part to do


@dataclass
class Writer:
    arguments: list[Argument] = field(default_factory=list)
    unpacking: list[str] = field(default_factory=list)
    lines: list[str] = field(default_factory=list)
    names: dict[Expr | Buffer, str] = field(default_factory=dict)
    depth: int = 1
    hint: str = "pass"  # the first line of each loop over lanes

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
        name, args = f"v{len(self.lines)}", [self.names[arg] for arg in expr.args]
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
            text = f"invoke({self.argument(python_calls.address(expr))}, float64, ({numbers}))"
        else:
            text = _FORMS[expr.op].format(*args) if expr.op in _FORMS else f"{expr.op}({', '.join(args)})"
        self.line(f"{name} = {text}")
        if expr.op == "foreign":
            self.line(f"sound &= bits({name}) != FOREIGN_FAILED")
        return name

    def forget(self, nodes: Iterable[Expr]) -> None:
        """At the end of the block in which they were computed."""
        for expr in list(nodes):
            del self.names[expr]

    def store(self, store: Store, value: str = "") -> None:
        place = f"{self.array(store.buffer)}[{self.names[store.index]}]"
        self.line(f"{place} {'+=' if store.add else '='} {value or self.names[store.value]}")

    def kernel(self, header: str) -> Kernel:
        return Kernel("\n".join([header, "", "def kernel(frame):", *self.unpacking, *self.lines, ""]), self.arguments)
