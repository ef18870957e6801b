"""Decides whether a user's Python function means the same when it is compiled and called on one element at a time.

The numpy target calls it on whole arrays and with live globals. So only element-wise library calls are let through:
`np.mean(x)` would compile, and be wrong.
"""

import builtins
import dis
import inspect
import math
import types
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import brian2 as b2
import numpy as np
from brian2.core.functions import DEFAULT_FUNCTIONS

from ct_brian.engine import internals, ir
from ct_brian.engine.ir import BOOL, INT, REAL, Expr
from ct_brian.engine.ops import UnsupportedError

_ELEMENTWISE = (abs, min, max, round, int, float, bool, range, len, np.where, np.clip, np.interp, np.round, np.sinc)
_UNITLESS = {id(f.pyfunc): getattr(np, name) for name, f in DEFAULT_FUNCTIONS.items() if hasattr(np, name)}
_UNITLESS |= {id(b2.where): np.where}
_KINDS = {"boolean": BOOL, "integer": INT}


@dataclass(frozen=True)
class Foreign:
    """A function without units, and a check of its compiled form. Equal keys mean equal behaviour."""

    name: str
    key: tuple[Any, ...]
    body: types.FunctionType = field(compare=False)
    reference: Callable[..., Any] = field(compare=False)


def user_function(function: b2.Function, args: list[Expr], name: str, owner: Any, has_callbacks: bool) -> Expr:
    if function.auto_vectorise:
        raise UnsupportedError(f"the function '{name}' works on the whole group")
    if internals.has_cython_body(function):
        raise UnsupportedError(f"the function '{name}' is written in Cython")
    key: list[Any] = []
    body = _without_units(internals.python_body(function, owner), name, key, has_callbacks, ())
    reference = function.implementations[b2.NumpyCodeObject].get_code(owner)
    result = ir.opaque("foreign", REAL, *args, ref=Foreign(name, tuple(key), body, reference))
    return ir.cast(result, _KINDS.get(internals.return_type(function), REAL))


def _without_units(
    function: Any, name: str, key: list[Any], has_callbacks: bool, callers: tuple[Any, ...]
) -> types.FunctionType:
    """A copy whose globals are plain numbers and NumPy functions. All that it depends on is added to `key`."""
    function = getattr(function, "py_func", function)
    if not isinstance(function, types.FunctionType) or function in callers:
        raise UnsupportedError(f"'{name}' is not a plain Python function, or calls itself")
    code = function.__code__
    instructions = list(dis.get_instructions(code))
    attributes: dict[str, set[str]] = {}  # of each global
    for before, step in pairwise(instructions):
        if step.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            if before.opname not in ("LOAD_GLOBAL", "LOAD_DEREF"):
                raise UnsupportedError(f"the function '{name}' uses '.{step.argval}'")
            attributes.setdefault(before.argval, set()).add(step.argval)
    changes_outside = {"STORE_GLOBAL", "STORE_DEREF", "STORE_ATTR", "STORE_SUBSCR", "IMPORT_NAME", "MAKE_FUNCTION"}
    if any(step.opname in changes_outside for step in instructions):
        raise UnsupportedError(f"the function '{name}' changes something outside itself, or defines or imports code")

    def plain(label: str, value: Any) -> Any:
        if isinstance(value, types.ModuleType):
            module = types.ModuleType(label)
            vars(module).update(
                {part: plain(part, getattr(value, part, None)) for part in sorted(attributes.pop(label, ()))}
            )
            return module
        if isinstance(value, int | float | np.number | np.ndarray):
            if has_callbacks and not isinstance(value, b2.Unit) and label not in ("pi", "e", "inf", "nan"):
                raise UnsupportedError(f"the function '{name}' reads '{label}', which Python could change in the run")
            array = np.asarray(value)
            if array.ndim and internals.is_state(array):
                raise UnsupportedError(f"the function '{name}' reads '{label}', which is a view of a state variable")
            key.append((label, array.dtype.str, array.shape, array.tobytes()))
            return value if not isinstance(value, np.ndarray) else array.copy() if array.ndim else array.item()
        value = _UNITLESS.get(id(value), value)
        is_math = inspect.isbuiltin(value) and value.__self__ is math
        if (
            is_math
            or (isinstance(value, np.ufunc) and value.signature is None)
            or any(value is f for f in _ELEMENTWISE)
        ):
            key.append((label, value))
            return value
        inner = getattr(value, "pyfunc", value)
        inner = getattr(inner, "_orig_func", inner)
        package = str(getattr(inner, "__module__", "")).split(".")[0]
        if not inspect.isfunction(getattr(inner, "py_func", inner)) or package in ("numpy", "brian2"):
            raise UnsupportedError(
                f"the function '{name}' uses '{label}', which is not known to work element by element"
            )
        return _without_units(inner, name, key, has_callbacks, (*callers, function))

    key.append(code)
    visible = {**vars(builtins), **function.__globals__}
    used = sorted({step.argval for step in instructions if step.opname == "LOAD_GLOBAL"})
    namespace = {label: plain(label, visible.get(label)) for label in used}
    cells = zip(code.co_freevars, function.__closure__ or (), strict=True)
    closure = tuple(types.CellType(plain(label, cell.cell_contents)) for label, cell in cells)
    defaults = tuple(plain("a default", value) for value in function.__defaults__ or ())
    for label, parts in attributes.items():
        raise UnsupportedError(f"the function '{name}' uses '{label}.{min(parts)}'")
    return types.FunctionType(code, {"__name__": __name__, **namespace}, function.__name__, defaults or None, closure)
