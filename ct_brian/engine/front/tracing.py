"""Turns a Python function into an expression, by calling it on stand-ins that note what is done to them.

The stand-ins behave as NumPy's arrays do, for types and for operators that work in place. Where the function
branches, which it could not on arrays, it is called once for each way through it.
"""

import math
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from ct_brian.engine import formulas, ir
from ct_brian.engine.front.ufuncs import UFUNCS, UntraceableError
from ct_brian.engine.ir import BOOL, INT, REAL, Buffer, Expr, Varies

_MOST_BRANCHES = 12  # on one way through a function
_MOST_OPERATIONS = 3000  # over all the ways
_SAMPLES = {BOOL: np.ones(1, bool), INT: np.ones(1, np.int64), REAL: np.ones(1)}


@dataclass
class _Way:
    """One way through a function."""

    name: str
    budget: list[int]
    choices: list[bool]
    taken: int = 0
    condition: Expr = field(default_factory=lambda: ir.literal(True))


_way: ContextVar[_Way] = ContextVar("way")


def _checked(condition: Expr, value: Expr) -> Expr:
    """`value`, with an error where `condition` is false and the present branch of the function is taken."""
    way = _way.get()
    safe = ir.where(condition, value, ir.cast(0, value.kind))
    return ir.require(condition | ~way.condition, safe, f"the function '{way.name}' raised an exception")


def _expression(value: Any) -> Expr:
    if isinstance(value, Value):
        return value.expr
    if np.ndim(value) or np.asarray(value).dtype.kind not in "biuf":
        raise UntraceableError
    return ir.parameter("number", np.asarray(value).item())


_MATH_NAMES = {"asin": "arcsin", "acos": "arccos", "atan": "arctan", "pow": "float_power", "atan2": "arctan2"}
_MATH_NAMES |= {"asinh": "arcsinh", "acosh": "arccosh", "atanh": "arctanh"}


class Value(NDArrayOperatorsMixin):
    """Stands for an argument of the function, or for what is computed from one."""

    def __init__(self, expr: Expr, is_argument: bool = False) -> None:
        self.expr, self.is_argument = expr, is_argument
        budget = _way.get().budget
        budget[0] -= 1
        if budget[0] < 0:
            raise UntraceableError

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, out: Any = None, **options: Any) -> Any:
        if method != "__call__" or options or ufunc.nout != 1:
            raise UntraceableError
        args = [_expression(value) for value in inputs]
        with np.errstate(all="ignore"):
            kind = ir.kind_of(ufunc(*(_SAMPLES[arg.kind] for arg in args)).dtype)
        if ufunc.__name__ not in UFUNCS:
            raise UntraceableError
        result = UFUNCS[ufunc.__name__](*args)
        if ufunc is not np.power:  # NumPy refuses a negative power of an integer, and Python makes it real
            result = ir.cast(result, kind)
        if out is None or not (isinstance(out[0], Value) and out[0].expr.varies & Varies.ELEMENT):
            return Value(result)
        if out[0].is_argument or result.kind != out[0].expr.kind:
            raise UntraceableError
        out[0].expr = result  # every name of that array sees the change
        return out[0]

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        if function not in _ARRAY_FUNCTIONS:
            raise UntraceableError
        return _ARRAY_FUNCTIONS[function](*args, **options)

    def __bool__(self) -> bool:
        way, test = _way.get(), ir.cast(self.expr, BOOL)
        if way.taken == _MOST_BRANCHES:
            raise UntraceableError
        if way.taken == len(way.choices):
            way.choices.append(True)
        way.taken += 1
        way.condition &= test if way.choices[way.taken - 1] else ~test
        return way.choices[way.taken - 1]

    def __abs__(self) -> "Value":
        return np.abs(self)

    def __round__(self, digits: int | None = None) -> "Value":
        return Value(ir.cast(np.rint(self).expr, INT)) if digits is None else _round(self, digits)


def _round(value: Value, decimals: int = 0) -> Value:
    return np.rint(value * 10.0**decimals) / 10.0**decimals if decimals else np.rint(value)


def _where(test: Any, then: Any, otherwise: Any) -> Value:
    return Value(ir.where(ir.cast(_expression(test), BOOL), _expression(then), _expression(otherwise)))


def _clip(value: Any, a_min: Any = None, a_max: Any = None) -> Any:
    value = +value if a_min is None else np.maximum(value, a_min)
    return value if a_max is None else np.minimum(value, a_max)


def _interp(x: Value, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Value:
    """By a binary search without branches."""
    points, values = np.asarray(xp, float), np.asarray(fp, float)
    if not isinstance(x, Value) or len(points) < 2 or not (np.diff(points) > 0).all() or not np.isfinite(values).all():
        raise UntraceableError
    index = formulas.search(points[1:-1], ir.cast(x.expr, REAL))
    start, height, slope = (
        Value(ir.load(Buffer("table", column.copy()), index))
        for column in (points, values, np.diff(values) / np.diff(points))
    )
    inside = _where(x >= points[-1], values[-1], slope * (x - start) + height)
    inside = _where(x > points[-1], values[-1] if right is None else right, inside)
    return _where(x < points[0], values[0] if left is None else left, inside)


_ARRAY_FUNCTIONS: dict[Any, Callable[..., Value]] = {
    np.where: _where,
    np.clip: _clip,
    np.interp: _interp,
    np.round: _round,
    np.sinc: lambda x: _where(x == 0, 1.0, np.sin(np.pi * x) / (np.pi * x)),
}


class Table(np.ndarray):
    """A global array, which a stand-in can index."""

    def __getitem__(self, key: Any) -> Any:
        keys = key if isinstance(key, tuple) else (key,)
        if not any(isinstance(part, Value) for part in keys):
            return super().__getitem__(key)
        indices = [_expression(part) for part in keys]
        if len(keys) != self.ndim or not self.size or any(index.kind != INT for index in indices):
            raise UntraceableError
        place = ir.ZERO
        for index, length in zip(indices, self.shape, strict=True):
            size = ir.parameter("length", length)
            inside = ir.compare("greater_equal", index, -size) & ir.compare("less", index, size)
            place = place * size + _checked(inside, ir.where(ir.compare("less", index, 0), index + size, index))
        wide = {BOOL: bool, INT: np.int64, REAL: np.float64}[ir.kind_of(self.dtype)]
        return Value(ir.load(Buffer("table", np.array(self, wide, order="C").ravel()), place))


def _either(plain: Callable[..., Any], traced: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *args: traced(*args) if any(isinstance(arg, Value) for arg in args) else plain(*args)


def _converting(kind: str) -> Callable[[Value], Value]:
    return lambda value: Value(ir.cast(value.expr, kind))


def _builtin_extreme(beats: np.ufunc) -> Callable[..., Value]:
    def extreme(*args: Any) -> Value:
        if len(args) < 2:
            raise UntraceableError
        return reduce(lambda best, other: _where(beats(other, best), other, best), args)

    return extreme


def for_stand_ins(function: Any) -> Any:
    """The form of a built-in or `math` function that also takes stand-ins."""
    forms: dict[Any, Callable[..., Any]] = {int: _converting(INT), float: _converting(REAL), bool: _converting(BOOL)}
    forms |= {max: _builtin_extreme(np.greater), min: _builtin_extreme(np.less)}
    if function in (math.floor, math.ceil, math.trunc):
        return _either(function, lambda x: _converting(INT)(getattr(np, function.__name__)(x)))
    if function in forms:
        return _either(function, forms[function])
    if getattr(function, "__self__", None) is not math:
        return function
    name = _MATH_NAMES.get(function.__name__, function.__name__)

    def traced(*args: Any) -> Value:
        if name not in UFUNCS or name == "remainder":
            raise UntraceableError
        return getattr(np, name)(*args) if hasattr(np, name) else Value(UFUNCS[name](*map(_expression, args)))

    return _either(function, traced)


def explore(function: Callable[..., Any], name: str, args: tuple[Any, ...]) -> Any:
    """The result over all the ways through a function."""
    outer = _way.get(None)
    budget = outer.budget if outer else [_MOST_OPERATIONS]
    choices: list[bool] = []
    results: list[tuple[Expr, Any]] = []
    originals = [(arg, arg.expr) for arg in args if isinstance(arg, Value)]
    while True:
        way = _Way(name, budget, choices, condition=outer.condition if outer else ir.literal(True))
        token = _way.set(way)
        try:
            result = function(*args)
        finally:
            _way.reset(token)
        if not way.taken:
            return result
        if any(arg.expr is not expr for arg, expr in originals):
            raise UntraceableError
        results.append((way.condition, _expression(result)))
        while choices and not choices[-1]:
            choices.pop()
        if not choices:
            return Value(reduce(lambda rest, way: ir.where(way[0], way[1], rest), results[-2::-1], results[-1][1]))
        choices[-1] = False


def trace(function: Callable[..., Any], name: str, args: list[Expr]) -> Expr:
    """Raises `UntraceableError`, or whatever the function raises."""
    token = _way.set(_Way(name, [_MOST_OPERATIONS], []))
    try:
        values = tuple(arg.value if arg.constant else Value(arg, is_argument=True) for arg in args)
        with np.errstate(all="ignore"):
            return _expression(explore(function, name, values))
    finally:
        _way.reset(token)
