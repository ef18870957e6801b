"""Reuses a runner's code object from the run before, if a new one would be the same.

Making code objects takes most of the time of a short run.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

import brian2 as b2
from brian2.core.variables import ArrayVariable, AuxiliaryVariable, Constant, Subexpression
from brian2.groups.group import CodeRunner

from ct_brian.engine.code_objects import EngineCode

_earlier: WeakValueDictionary[Any, EngineCode] = WeakValueDictionary()  # by the runner's id


@contextmanager
def reusing_code(objects: list[b2.BrianObject]) -> Iterator[None]:
    """Inside this context, `Network.before_run` gives these objects their old code where it still fits."""
    runners = [obj for obj in objects if isinstance(obj, CodeRunner)]
    runners *= getattr(b2.get_device(), "is_compiling", False)
    for runner in runners:
        vars(runner)["create_default_code_object"] = partial(_code_for, runner)
    try:
        yield
    finally:
        for runner in runners:
            del vars(runner)["create_default_code_object"]


def _code_for(runner: CodeRunner, run_namespace: Any) -> Any:
    old = _earlier.get(runner.id)
    if old is not None:
        runner.update_abstract_code(run_namespace=run_namespace)
        if _alike(_request(runner), old.request) and _has_same_names(runner, old, run_namespace):
            runner.codeobj = old
            return old
    new = type(runner).create_default_code_object(runner, run_namespace)
    if isinstance(new, EngineCode):
        new.request, _earlier[runner.id] = _request(runner), new
    return new


def _request(runner: CodeRunner) -> dict[str, Any]:
    """What a runner asks for, beside the meaning of its names."""
    return {
        "code": (runner.abstract_code, runner.template, runner.group.id, runner.codeobj_class),
        "needs": (list(runner.needed_variables), list(runner.override_conditional_write or ())),
        "options": dict(runner.template_kwds or {}),
        "numbers": b2.prefs["core.default_float_dtype"],
    }


def _has_same_names(runner: CodeRunner, old: EngineCode, run_namespace: Any) -> bool:
    tables = [table for table in (getattr(runner, "variables", None), runner.group.variables) if table is not None]
    outside = []
    for name, variable in old.variables.items():
        table = next((table for table in tables if name in table), None)
        if table is None:
            outside += [name] * (not isinstance(variable, ArrayVariable))
        elif not _alike(table[name], variable):
            return False
    indices = {name: index for table in tables[::-1] for name, index in table.indices.items() if name in old.variables}
    found = runner.group.resolve_all(outside, run_namespace, user_identifiers=set())
    same_indices = all(
        index == old.variable_indices[name] or name == "not_refractory" for name, index in indices.items()
    )
    return same_indices and all(_alike(variable, old.variables[name]) for name, variable in found.items())


def _alike(first: Any, second: Any) -> bool:
    if first is second:
        return True
    if isinstance(first, dict) and isinstance(second, dict):
        return first.keys() == second.keys() and all(_alike(value, second[name]) for name, value in first.items())
    if isinstance(first, Constant) and isinstance(second, Constant):
        first, second = ((constant.dim, type(constant.value), repr(constant.value)) for constant in (first, second))
    elif type(first) is type(second) and type(first) in (Subexpression, AuxiliaryVariable):
        first, second = ((v.dim, v.dtype, v.scalar, getattr(v, "expr", None)) for v in (first, second))
    return isinstance(first, str | int | tuple | list | set) and first == second
