"""Compiles a user's Python function, where that means the same as the numpy target's call of it.

That target calls it on whole arrays and with live globals. So only element-wise library calls are let through:
`np.mean(x)` on one element would be wrong.
"""

import builtins
import dis
import inspect
import math
import types
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import pairwise
from typing import Any

import brian2 as b2
import numpy as np
from brian2.core.functions import DEFAULT_FUNCTIONS

from ct_brian.engine import internals, ir
from ct_brian.engine.front import tracing
from ct_brian.engine.front.program import Program
from ct_brian.engine.ir import BOOL, INT, REAL, Expr, Varies
from ct_brian.engine.ops import UnsupportedError

_ELEMENTWISE = (abs, min, max, round, int, float, bool, range, len, np.where, np.clip, np.interp, np.round, np.sinc)
_UNITLESS = {id(f.pyfunc): getattr(np, name) for name, f in DEFAULT_FUNCTIONS.items() if hasattr(np, name)}
_UNITLESS |= {id(b2.where): np.where}
_KINDS = {"boolean": BOOL, "integer": INT}


def user_function(function: b2.Function, args: list[Expr], name: str, owner: Any, program: Program) -> Expr:
    if function.auto_vectorise:
        raise UnsupportedError(f"the function '{name}' works on the whole group")
    if internals.has_cython_body(function):
        raise UnsupportedError(f"the function '{name}' is written in Cython")
    program.is_reusable = False  # its globals may change
    body, kind = internals.python_body(function, owner), _KINDS.get(internals.return_type(function), REAL)
    traceable = _without_units(body, name, program, (), traced=True)
    as_brian2_calls_it = function.implementations[b2.NumpyCodeObject].get_code(owner)
    on_numbers = _sample_call(as_brian2_calls_it, args, ())
    if isinstance(on_numbers, b2.DimensionMismatchError | TypeError) or np.size(on_numbers) != 1:
        raise UnsupportedError(f"the function '{name}' gives no number for numbers, or one of the wrong unit")
    with suppress(Exception):
        return ir.cast(tracing.trace(traceable, name, args), kind)
    if isinstance(_sample_call(as_brian2_calls_it, args, (2,)), Exception):  # Brian2 could not run it either
        return ir.python_call(name, _without_units(body, name, program, (), traced=False), kind, *args)
    raise UnsupportedError(f"the function '{name}' changes its argument, is very long, or uses what the engine lacks")


def _sample_call(function: Callable[..., Any], args: list[Expr], shape: tuple[int, ...]) -> Any:
    """The result or the exception. Arguments that differ between elements get this shape."""
    samples = {BOOL: True, INT: 1, REAL: 0.375}
    values = [np.full(shape if arg.varies & Varies.ELEMENT else (), samples[arg.kind])[()] for arg in args]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            return function(*(arg.value if arg.constant else value for arg, value in zip(args, values, strict=True)))
        except Exception as error:
            return error


def _without_units(function: Any, name: str, program: Program, callers: tuple[Any, ...], traced: bool) -> Any:
    """A copy whose globals are plain numbers and NumPy functions, which take stand-ins if it is to be `traced`."""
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
            if not isinstance(value, b2.Unit) and label not in ("pi", "e", "inf", "nan"):
                program.reads_globals = True
                if program.has_callbacks:
                    raise UnsupportedError(f"the function '{name}' reads '{label}', which Python could change")
            array = np.asarray(value)
            if array.ndim and internals.is_state(array):
                raise UnsupportedError(f"the function '{name}' reads '{label}', which is a view of a state variable")
            if array.ndim:
                return array.copy().view(tracing.Table if traced else np.ndarray)
            return value if not isinstance(value, np.ndarray) else array.item()
        value = _UNITLESS.get(id(value), value)
        is_math = inspect.isbuiltin(value) and value.__self__ is math
        if (
            is_math
            or (isinstance(value, np.ufunc) and value.signature is None)
            or any(value is f for f in _ELEMENTWISE)
        ):
            return tracing.for_stand_ins(value) if traced else value
        inner = internals.without_unit_checks(getattr(value, "pyfunc", value))
        package = str(getattr(inner, "__module__", "")).split(".")[0]
        if not inspect.isfunction(getattr(inner, "py_func", inner)) or package in ("numpy", "brian2"):
            raise UnsupportedError(
                f"the function '{name}' uses '{label}', which is not known to work element by element"
            )
        called = _without_units(inner, name, program, (*callers, function), traced)
        return (lambda *args, **named: tracing.explore(partial(called, **named), name, args)) if traced else called

    visible = {**vars(builtins), **function.__globals__}
    used = sorted({step.argval for step in instructions if step.opname == "LOAD_GLOBAL"})
    namespace = {label: plain(label, visible.get(label)) for label in used}
    cells = zip(code.co_freevars, function.__closure__ or (), strict=True)
    closure = tuple(types.CellType(plain(label, cell.cell_contents)) for label, cell in cells)
    defaults = tuple(plain("a default", value) for value in function.__defaults__ or ())
    for label, parts in attributes.items():
        raise UnsupportedError(f"the function '{name}' uses '{label}.{min(parts)}'")
    return types.FunctionType(code, {"__name__": __name__, **namespace}, function.__name__, defaults or None, closure)
