"""Errors for mistakes in a model. Each names the object, the place, and how to correct it."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import brian2 as b2
import numpy as np
from brian2.equations.equations import DIFFERENTIAL_EQUATION, EquationError, Equations
from brian2.groups.group import Group
from brian2.parsing.expressions import parse_expression_dimensions
from brian2.units.fundamentalunits import DIMENSIONLESS, get_unit_for_display
from brian2.utils.stringtools import get_identifiers

from ct_brian.errors import InputError, did_you_mean
from ct_brian.language.derivatives import DerivativeUse, Lowering, clash
from ct_brian.language.notation import NotationError, standard_form
from ct_brian.language.scope import GroupRange

# The papers' symbols that cannot be names: how to spot each, why not, and what to write.
_RESERVED = {
    "e": (r"^\s*(de\s*/\s*dt\s*=|e\s*[=:])", "is Euler's number in Brian2", "elig"),
    "in": (r"\bin\b", "is a keyword in Python", "x"),
    "lambda": (r"\blambda\b", "is a keyword in Python", "lam"),
}
_SCALES = {b2.volt.dim: "10*mV", b2.amp.dim: "100*pA", b2.siemens.dim: "1*nS", b2.hertz.dim: "10*Hz"}


class UnitError(b2.DimensionMismatchError, InputError):
    """Dimensions that do not agree in an expression with a derivative."""


def read_equations(owner: str, model: str | Equations | None) -> Equations:
    if isinstance(model, Equations):
        return model
    if not isinstance(model, str | None):
        raise TypeError(f"{owner}: the model must be a string or an Equations object, not {type(model).__name__}.")
    text = (model or "").lstrip()
    _refuse_reserved(owner, text)
    try:
        text = standard_form(text)
    except NotationError as error:
        raise InputError(f"{owner}, {error}") from None
    _refuse_reserved(owner, text)
    try:
        return Equations(text)
    except (EquationError, SyntaxError, ValueError) as error:
        cause = f" {error.__cause__}" if isinstance(error.__cause__, ValueError) else ""
        if "dependencies" in str(error) and re.search(r"\w\(\s*t\s*-", text):
            cause += " A subexpression cannot read its own past, as nothing says what it was before the start."
        raise InputError(f"{owner}: cannot read the equations. {error}{cause}") from error


def _refuse_reserved(owner: str, text: str) -> None:
    for number, line in enumerate(text.splitlines(), start=1):
        for name, (pattern, reason, other) in _RESERVED.items():
            if re.search(pattern, line.partition("#")[0]):
                raise InputError(f"{owner}, line {number}: '{name}' {reason}. Use another name, such as '{other}'.")


def read_duration(owner: str, name: str, value: Any) -> float:
    """One finite time that is not negative, in seconds."""
    is_time = isinstance(value, b2.Quantity) and value.dim is b2.second.dim and value.size == 1
    if not is_time or not 0 <= (seconds := np.asarray(value).item()) < np.inf:
        raise InputError(f"{owner}: {name} must be one time that is not negative, such as 2*ms, but is {value!r}.")
    return seconds


def check_expressions(group: Group, lowering: Lowering, run_namespace: Mapping[str, Any]) -> None:
    """The checks that need the script's constants."""
    for token, message in lowering.doubts.items():
        if not _is_known(token, group, run_namespace):
            raise InputError(message)
    if lowering.calls_flow and _is_known("flow", group, run_namespace):
        raise InputError(f"{lowering.owner}: flow(v) is the right-hand side of v's equation. Rename your own 'flow'.")
    for name, expression in lowering.equations.eq_expressions:
        _require_names(group, f"{lowering.owner}, {lowering.where(name)}", expression.identifiers, run_namespace)
    for past in lowering.past.values():
        _require_names(group, f"{lowering.owner}, {past.where}", get_identifiers(past.delay), run_namespace)
    for use in lowering.uses:
        for token in use.places:
            if _is_known(token, group, run_namespace):
                raise InputError(clash(lowering.owner, use.where, token, "a constant"))
        _check_units(group, lowering, use, run_namespace)


def _is_known(name: str, group: Group, run_namespace: Mapping[str, Any]) -> bool:
    try:
        group.resolve_all([name], run_namespace, user_identifiers=set())
    except KeyError:
        return False
    return True


def _require_names(group: Group, place: str, names: Iterable[str], run_namespace: Mapping[str, Any]) -> None:
    for name in sorted(names):
        if _is_known(name, group, run_namespace):
            continue
        if name in group._linked_variables:
            raise InputError(f"{place}: '{name}' is not linked yet. Set it to a linked_var(...) before the run.")
        if name.startswith("d") and name[1:] in group.variables:
            raise InputError(f"{place}: '{name}' is not defined. For the derivative of '{name[1:]}', write {name}/dt.")
        if (side := name.rpartition("_")[2]) in ("pre", "post") and isinstance(group, b2.Synapses):
            neurons = group.source if side == "pre" else group.target
            if own := sorted(getattr(getattr(neurons, "source", neurons), "user_equations", ())):
                raise InputError(
                    f"{place}: '{name}' needs a variable '{name.rpartition('_')[0]}' in the group '{neurons.name}', "
                    f"which has {', '.join(own)}."
                )
        known = [known for known in [*group.variables, *group.namespace] if not known.startswith("_")]
        raise InputError(
            f"{place}: '{name}' is neither a variable nor a constant with one value.{did_you_mean(name, known)}"
        )


def _check_units(group: Group, lowering: Lowering, use: DerivativeUse, run_namespace: Mapping[str, Any]) -> None:
    place, names = f"{lowering.owner}, {use.where}", get_identifiers(use.lowered)
    _require_names(group, place, names, run_namespace)
    variables = group.resolve_all(names, run_namespace, user_identifiers=set())
    try:
        found = parse_expression_dimensions(use.lowered, variables)
    except b2.DimensionMismatchError as error:
        problem = f"the units of the terms in '{use.written}' do not agree."
        raise UnitError(f"{place}: {problem}{_suggest_scale(group, lowering, use)}") from error
    if use.equation is None:
        return
    needed = use.equation.dim / b2.second.dim if use.equation.type == DIFFERENTIAL_EQUATION else use.equation.dim
    if found is not needed:
        problem = f"'{use.written}' has the unit {get_unit_for_display(found)}, not {get_unit_for_display(needed)}."
        raise UnitError(f"{place}: {problem}{_suggest_scale(group, lowering, use)}")


def _suggest_scale(group: Group, lowering: Lowering, use: DerivativeUse) -> str:
    for token, place in use.places.items():
        dim = lowering.scope.ends.get(place.side, GroupRange(group.variables)).describe(place.variable).dim
        if use.equation is None:
            return f" '{token}/dt' is in {'1' if dim is DIMENSIONLESS else repr(b2.get_unit(dim))}/second."
        if dim is not DIMENSIONLESS:
            scale = _SCALES.get(dim, f"1*{b2.get_unit(dim)!r}")
            return (
                f" '{place.variable}' is in {b2.get_unit(dim)!r}: divide its derivative by the change that counts as "
                f"one, such as {token}/dt/({scale})."
            )
    return " A derivative such as do/dt has the unit of its variable per second."
