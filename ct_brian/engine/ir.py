"""Expressions over arrays. Equal expressions are one object, so common terms are computed once."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

# Arithmetic is done in these three kinds, whatever the width of the arrays.
BOOL, INT, REAL = "b", "i", "f"
_TYPES = {BOOL: np.bool_, INT: np.int64, REAL: np.float64}


class Varies:
    """Bits for what the value of an expression depends on, beside constants."""

    STATE = 1
    LANE = 2
    ROW = 4
    PRE = 8
    POST = 16
    ELEMENT = LANE | ROW | PRE | POST


@dataclass(eq=False)
class Buffer:
    """A flat array that compiled code reads or writes in place."""

    name: str
    array: np.ndarray
    owner: str = ""  # the Brian2 object whose variable it is; empty for the engine's own
    fixed: bool = False  # whether it is known that nobody writes it during a run

    @classmethod
    def zeros(cls, name: str, size: int, dtype: Any = np.float64) -> Buffer:
        """Scratch space that starts on a cache line."""
        length = size * np.dtype(dtype).itemsize
        raw = np.zeros(length + 64, np.uint8)
        skip = -raw.ctypes.data % 64
        return cls(name, raw[skip : skip + length].view(dtype))

    @property
    def kind(self) -> str:
        return kind_of(self.array.dtype)

    def __len__(self) -> int:
        return len(self.array)


class Expr:
    """One node. `value` is its number if that is known before the run; `ref` is its buffer, name or message."""

    __slots__ = ("__weakref__", "args", "kind", "op", "ref", "value", "varies")

    def __init__(self, op: str, kind: str, args: tuple[Expr, ...], ref: Any, value: Any, varies: int) -> None:
        self.op, self.kind, self.args, self.ref, self.value, self.varies = op, kind, args, ref, value, varies

    @property
    def constant(self) -> bool:
        return self.value is not None

    def __add__(self, other: Operand) -> Expr:
        return arithmetic("add", self, other)

    def __sub__(self, other: Operand) -> Expr:
        return arithmetic("subtract", self, other)

    def __mul__(self, other: Operand) -> Expr:
        return arithmetic("multiply", self, other)

    def __truediv__(self, other: Operand) -> Expr:
        return node("divide", REAL, cast(self, REAL), cast(other, REAL))

    def __neg__(self) -> Expr:
        kind = widest(self)
        return node("negative", kind, cast(self, kind))

    def __and__(self, other: Operand) -> Expr:
        return node("logical_and", BOOL, cast(self, BOOL), cast(other, BOOL))

    def __or__(self, other: Operand) -> Expr:
        return node("logical_or", BOOL, cast(self, BOOL), cast(other, BOOL))

    def __invert__(self) -> Expr:
        return node("logical_not", BOOL, cast(self, BOOL))


Operand = Expr | bool | int | float
_nodes: WeakValueDictionary[tuple[Any, ...], Expr] = WeakValueDictionary()

# An operation is named after the NumPy function that defines it, which also folds constants; these have none.
_FOLDERS: dict[str, Callable[..., Any]] = {
    "cast": lambda x: x,
    "single": np.float32,
    "masked": lambda condition, x: x if condition else 0.0,
    "erf": math.erf,
    "erfc": math.erfc,
    "exprel": lambda x: 1.0 if x == 0 else x if x == np.inf else np.expm1(x) / x,
}
REAL_FUNCTIONS = {
    *("sin", "cos", "tan", "sinh", "cosh", "tanh", "arcsin", "arccos", "arctan"),
    *("exp", "expm1", "exprel", "log", "log10", "log1p", "sqrt", "floor", "ceil"),
}
COMPARISONS = ("less", "less_equal", "greater", "greater_equal", "equal", "not_equal")
_OPAQUE = {"load", "require", "foreign", "stream", "uniform", "normal", "poisson"}


def kind_of(dtype: Any) -> str:
    return {"b": BOOL, "i": INT, "u": INT, "f": REAL}[np.dtype(dtype).kind]


def _intern(op: str, kind: str, args: tuple[Expr, ...] = (), ref: Any = None, value: Any = None, own: int = 0) -> Expr:
    key = (op, kind, args, ref, repr(value))
    found = _nodes.get(key)
    if found is None:
        for arg in args:
            own |= arg.varies
        found = _nodes[key] = Expr(op, kind, args, ref, value, own)
    return found


def literal(value: Any) -> Expr:
    """A number that is written into the compiled code."""
    kind = kind_of(np.result_type(value))
    return _intern("literal", kind, value=_TYPES[kind](value).item())


def parameter(name: str, value: Any) -> Expr:
    """A number that is passed to the compiled code, so that another value needs no new compilation."""
    fixed = literal(value)
    return _intern("parameter", fixed.kind, ref=name, value=fixed.value)


def _expr(operand: Operand) -> Expr:
    return operand if isinstance(operand, Expr) else literal(operand)


ZERO = literal(0)
LANE = _intern("lane", INT, own=Varies.LANE)  # the counter of the innermost loop
ROW = _intern("row", INT, own=Varies.ROW)  # the counter over rows of synapses
PRE = _intern("pre", INT, own=Varies.PRE)  # the source of the synapse at LANE
POST = _intern("post", INT, own=Varies.POST)  # its target


def node(op: str, kind: str, *args: Expr) -> Expr:
    """A function of its arguments alone."""
    value: Any = None
    if all(arg.constant for arg in args):
        with np.errstate(all="ignore"):
            result = (_FOLDERS.get(op) or getattr(np, op))(*(_TYPES[arg.kind](arg.value) for arg in args))
            value = np.asarray(result).astype(_TYPES[kind]).item()
        if all(arg.op == "literal" for arg in args):
            return literal(value)
    return _intern(op, kind, args, value=value)


def opaque(op: str, kind: str, *args: Expr, ref: Any = None) -> Expr:
    """An operation that only the running program can evaluate."""
    return _intern(op, kind, args, ref, own=Varies.STATE)


@dataclass(frozen=True)
class Foreign:
    """A Python function that compiled code calls on one element at a time."""

    name: str
    function: Callable[..., Any]


def python_call(name: str, function: Callable[..., Any], kind: str, *args: Expr) -> Expr:
    return cast(opaque("foreign", REAL, *args, ref=Foreign(name, function)), kind)


def load(buffer: Buffer, index: Operand = 0) -> Expr:
    return opaque("load", buffer.kind, _expr(index), ref=buffer)


def require(condition: Expr, value: Expr, message: str) -> Expr:
    """`value`; or zero, after which the run ends with the message."""
    return opaque("require", value.kind, condition, value, ref=message)


def bounded(index: Expr, size: int, what: str) -> Expr:
    """An index that cannot leave an array of this size."""
    index = cast(index, INT)
    inside = compare("greater_equal", index, 0) & compare("less", index, parameter(f"size of {what}", size))
    return require(inside, index, f"an index into {what} is outside 0 to {size - 1}")


def cast(operand: Operand, kind: str) -> Expr:
    expr = _expr(operand)
    return expr if expr.kind == kind else node("cast", kind, expr)


def as_stored(value: Expr, buffer: Buffer) -> Expr:
    """The value that reading the buffer gives after `value` was written to it."""
    value = cast(value, buffer.kind)
    return node("single", REAL, value) if buffer.array.dtype == np.float32 else value


def widest(*operands: Operand) -> str:
    return REAL if any(_expr(operand).kind == REAL for operand in operands) else INT


def is_literal(expr: Expr, value: float) -> bool:
    return expr.op == "literal" and expr.value == value


def arithmetic(op: str, left: Operand, right: Operand) -> Expr:
    kind = widest(left, right)
    a, b = cast(left, kind), cast(right, kind)
    neutral = {"add": 0, "subtract": 0, "multiply": 1}.get(op)
    if neutral is not None and is_literal(b, neutral):
        return a
    if neutral is not None and op != "subtract" and is_literal(a, neutral):
        return b
    return node(op, kind, a, b)


def _truncated(expr: Expr) -> bool:
    return expr.op == "cast" and expr.kind == INT and expr.args[0].kind == REAL and not expr.constant


def compare(op: str, left: Operand, right: Operand) -> Expr:
    """The whole part of a real is compared as a real, because few processors convert a vector of them."""
    left, right = (node("trunc", REAL, x.args[0]) if _truncated(x) else x for x in (_expr(left), _expr(right)))
    kind = widest(left, right)
    return node(op, BOOL, cast(left, kind), cast(right, kind))


def where(condition: Expr, then: Operand, otherwise: Operand) -> Expr:
    a, b = _expr(then), _expr(otherwise)
    kind = a.kind if a.kind == b.kind else widest(a, b)
    return a if a is b else node("where", kind, cast(condition, BOOL), cast(a, kind), cast(b, kind))


def walk(roots: Iterable[Expr], enter: Callable[[Expr], bool] = lambda _: True) -> list[Expr]:
    """Every node once, arguments first, without the arguments of nodes that `enter` refuses."""
    done: dict[Expr, None] = {}
    stack = [(root, False) for root in roots][::-1]
    while stack:
        expr, ready = stack.pop()
        if expr in done:
            continue
        if ready or not expr.args or not enter(expr):
            done[expr] = None
        else:
            stack.append((expr, True))
            stack.extend((arg, False) for arg in reversed(expr.args))
    return list(done)


def with_arguments(expr: Expr, args: tuple[Expr, ...]) -> Expr:
    if args == expr.args:
        return expr
    return opaque(expr.op, expr.kind, *args, ref=expr.ref) if expr.op in _OPAQUE else node(expr.op, expr.kind, *args)


Rule = Callable[[Expr, Expr], Expr]


def rewrite(roots: Iterable[Expr], rule: Rule) -> Mapping[Expr, Expr]:
    """Each node's replacement. `rule` gets the node, and the node with its arguments replaced."""
    new: dict[Expr, Expr] = {}
    for old in walk(roots):
        args = tuple(new[arg] for arg in old.args)
        new[old] = rule(old, with_arguments(old, args))
    return new


def substitution(replacements: Mapping[Expr, Expr]) -> Rule:
    return lambda old, rebuilt: replacements.get(old, rebuilt)


_SLOW = {"exp", "expm1", "exprel", "log", "sin", "cos", "tanh", "normal", "poisson", "foreign", "power", "tan"}
_SLOW |= {"sinh", "cosh", "arcsin", "arccos", "arctan", "log10", "log1p"}
_MIDDLING = {"divide", "sqrt", "uniform", "floor_divide", "mod"}


def cost(nodes: Iterable[Expr]) -> int:
    """The rough work for one element, in additions."""
    ops = [expr.op for expr in nodes if expr.args and expr.varies & Varies.ELEMENT]
    return sum(30 if op in _SLOW else 8 if op in _MIDDLING else 1 for op in ops)
