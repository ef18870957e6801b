"""Compiles users' Python functions, to be called from kernels by address."""

import types
import warnings
from functools import cache
from typing import Any

import numba
import numpy as np
from numba.extending import overload

from ct_brian.engine.backend.intrinsics import real
from ct_brian.engine.backend.status import FOREIGN_FAILED
from ct_brian.engine.ir import BOOL, INT, REAL, Expr
from ct_brian.engine.ops import UnsupportedError

_TYPES = {BOOL: "bool", INT: "int", REAL: "float"}
_PROBES = {BOOL: True, INT: 0, REAL: 0.375}
_WRAPPER = """
def wrapper({parameters}):
    try:
        return number(function({arguments}))
    except Exception:
        return real(FOREIGN_FAILED)
"""


def address(call: Expr) -> int:
    compiled = _compile(call.ref, tuple(arg.kind for arg in call.args))
    if isinstance(compiled, str):
        raise UnsupportedError(compiled)
    return compiled.address


def _number(value: Any) -> float:
    raise NotImplementedError("only compiled code calls this")


@overload(_number)
def _typed_number(value):  # type: ignore[no-untyped-def]  # noqa: ANN001, ANN202 (Numba compares the signatures)
    """`np.where` gives an array without dimensions for numbers."""
    return (
        (lambda value: numba.float64(value.item()))
        if isinstance(value, numba.types.Array)
        else (lambda value: numba.float64(value))
    )


def _jit(value: Any) -> Any:
    """A function, with those that it calls, for Numba."""
    if isinstance(value, types.ModuleType):
        vars(value).update({name: _jit(inner) for name, inner in vars(value).items()})
    if not isinstance(value, types.FunctionType):
        return value
    namespace = {name: _jit(inner) for name, inner in value.__globals__.items()}
    closure = tuple(types.CellType(_jit(cell.cell_contents)) for cell in value.__closure__ or ())
    function = types.FunctionType(value.__code__, namespace, value.__name__, value.__defaults__, closure)
    return numba.njit(error_model="numpy", boundscheck=True)(function)


@cache
def _compile(function: Any, kinds: tuple[str, ...]) -> Any:
    """The machine code, or the reason why there is none."""
    names = [f"x{position}" for position in range(len(kinds))]
    arguments = [f"{_TYPES[kind]}({name})" for kind, name in zip(kinds, names, strict=True)]
    namespace = {"function": _jit(function.body), "number": _number, "real": real, "FOREIGN_FAILED": FOREIGN_FAILED}
    exec(_WRAPPER.format(parameters=", ".join(names), arguments=", ".join(arguments)), namespace)
    probe = [_PROBES[kind] for kind in kinds]
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        try:
            # Brian2 checks the units of the result on every call. Leave a function that fails that check to Brian2.
            expected = function.reference(*probe)
            compiled = numba.cfunc(numba.float64(*[numba.float64] * len(kinds)))(namespace["wrapper"])
        except Exception as error:
            return (
                f"Numba cannot compile the function '{function.name}', or it fails on numbers ({type(error).__name__})"
            )
    if np.size(expected) != 1 or not np.allclose(compiled.ctypes(*probe), expected, rtol=1e-9, atol=0, equal_nan=True):
        return f"the function '{function.name}' gives another result when it is compiled"
    return compiled
