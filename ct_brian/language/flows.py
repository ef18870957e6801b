"""`flow(v)`: the rate at which its equation moves a variable, with no jumps and no white noise."""

import ast
from collections.abc import Mapping
from typing import Any

import brian2 as b2
import sympy
from brian2.equations.equations import Equations
from brian2.groups.group import Group
from brian2.parsing.sympytools import str_to_sympy, sympy_to_str
from brian2.utils.stringtools import get_identifiers, word_substitute

from ct_brian.errors import InputError
from ct_brian.language.expressions import inline, parse, tidy, without
from ct_brian.language.steps import definitions_of, is_white_noise, right_hand_sides

FLOW = "_flow_"


def gradient(name: str, equations: Equations) -> dict[str, str] | None:
    """The derivatives of a subexpression by time and by each variable that can change; None if it is not smooth."""
    code = inline(name, definitions_of(equations))
    varying = {"t"} | {other for other, equation in equations.items() if "constant" not in equation.flags}
    if any(used.startswith("_") or used == "t_in_timesteps" for used in get_identifiers(code)):
        return None
    try:
        value = str_to_sympy(code)
        slopes = {symbol.name: value.diff(symbol) for symbol in value.free_symbols if symbol.name in varying}
        if any(slope.has(sympy.Derivative, sympy.Subs, sympy.DiracDelta) for slope in slopes.values()):
            return None
        return {by: sympy_to_str(slope) for by, slope in sorted(slopes.items())}
    except (AttributeError, TypeError, ValueError, SyntaxError):  # a comparison, say
        return None


def flow_of(name: str, equations: Equations, place: str) -> str:
    """The expression for `flow(name)`, in the group's own names. `place` says in an error where it is read."""
    sides = right_hand_sides(equations)
    if name in sides:
        return _drift(name, sides[name])
    slopes = gradient(name, equations) if name in definitions_of(equations) else None
    if slopes is None or (unknown := sorted(slopes.keys() - {"t", *sides})):
        why = (
            f"it reads '{unknown[0]}', which has none and is not marked (constant)"
            if slopes
            else "it is no smooth function of variables that have one"
        )
        raise InputError(
            f"{place}: '{name}' has no flow, as it has no differential equation that is integrated at every step, and "
            f"{why}. For its measured change, write d{name}/dt."
        )
    terms = [slope if by == "t" else f"({slope})*({_drift(by, sides[by])})" for by, slope in slopes.items()]
    return tidy(" + ".join(terms) or f"0*{name}/second")


def _drift(name: str, code: str) -> str:
    tree: ast.expr | None = parse(code)
    for noise in filter(is_white_noise, get_identifiers(code)):
        tree = tree and without(tree, noise)
    return ast.unparse(tree) if tree else f"0*{name}/second"


def as_of_now(code: str, refractory: Any, equations: Mapping[str, Any]) -> str:
    """Replaces `not_refractory` by the test behind it, as Brian2 updates that flag only when the neurons advance."""
    if refractory is False or "not_refractory" not in get_identifiers(code):
        return code
    period = f"{float(refractory)!r}*second" if isinstance(refractory, b2.Quantity) else str(refractory)
    if _is_condition(parse(period), equations):
        test = f"not_refractory or not ({period})"
    else:
        test = f"timestep(t - lastspike, dt) >= timestep({period}, dt)"
    return word_substitute(code, {"not_refractory": f"({test})"})


def _is_condition(node: ast.expr, equations: Mapping[str, Any]) -> bool:
    if isinstance(node, ast.Name):
        return node.id in equations and equations[node.id].var_type == "boolean"
    is_negation = isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not)
    return is_negation or isinstance(node, ast.Compare | ast.BoolOp | ast.Constant)


def add_flow(group: Group, name: str, place: str) -> str:
    """Gives a neuron group, Brian2's or ours, a hidden subexpression for a flow, and returns its name."""
    if FLOW + name not in group.variables:
        equations = getattr(group, "equations", None) or Equations("")
        code = as_of_now(flow_of(name, equations, place), getattr(group, "_refractory", False), equations)
        group.variables.add_subexpression(FLOW + name, code, equations[name].dim / b2.second.dim)
    return FLOW + name
