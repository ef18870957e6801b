"""Thresholds that are crossed in the middle of a long time step.

A step that counts whole or not at all makes a rule's result a staircase in its parameters. With the share of the step
that lies above the threshold, the result has slopes, which a fit can follow, and long steps lose little.
"""

import ast
from dataclasses import replace

from brian2 import get_dimensions, get_unit

from ct_brian import ParsedModel, Rule

_JUMPING = {"sign", "floor", "ceil", "int"}


def with_crossings(rule: Rule, pace: str) -> Rule:
    """The rule with each `int(a > b)` on its own variables replaced by the share of the step in which it holds.

    The rule's steps must last `pace` plain ones. The share has the half step that plain ones, on average, are late.
    """
    parsed, shares = rule.parsed, _Shares(rule, pace)
    equations = dict(parsed.equations)
    at_instants = {rule.readout}.union(*(line.reads for block in parsed.statements.values() for line in block))
    for _ in equations:  # a term that is read at a spike is on or off
        at_instants = at_instants.union(
            *(line.reads for line in equations.values() if line.is_term and line.name in at_instants)
        )
    for name, line in parsed.equations.items():
        if line.expression and line.expression.compares and not (line.is_term and name in at_instants):
            text = ast.unparse(shares.visit(ast.parse(str(line.expression), mode="eval")))
            equations[name] = replace(line, expression=line.expression.read(text))
            for new, text in shares.terms.items():
                if new not in equations:
                    number = 1 + max(other.number for other in equations.values())
                    equations[new] = type(line)(number, new, line.expression.read(text), "1")
    return rule.with_parsed(replace(parsed, equations=equations)) if shares.terms else rule


def can_jump(parsed: ParsedModel) -> bool:
    """Whether the model compares or rounds, so that a small change of a parameter may bring a jump."""
    code = [*(line.expression for line in parsed.equations.values() if line.expression), *parsed.values.values()]
    code += [line.expression for block in parsed.statements.values() for line in block]
    return any(expression.compares or _JUMPING & expression.calls for expression in code)


class _Shares(ast.NodeTransformer):
    def __init__(self, rule: Rule, pace: str) -> None:
        self._rule, self._pace = rule, pace
        self.terms: dict[str, str] = {}

    def visit_Call(self, node: ast.Call) -> ast.AST:
        match node:
            case ast.Call(ast.Name("int"), [ast.Compare(ast.Call(ast.Name("sign"), [above]), [ast.Gt()], [zero])]) if (
                ast.unparse(zero) == "0"
            ):
                return self._share(above, is_strict=True) or node
            case ast.Call(ast.Name("int"), [ast.Compare(left, [ast.Gt() | ast.GtE() as sign], [right])]):
                return self._share(ast.BinOp(left, ast.Sub(), right), is_strict=isinstance(sign, ast.Gt)) or node
            case ast.Call(ast.Name("int"), [ast.Compare(left, [ast.Lt() | ast.LtE() as sign], [right])]):
                return self._share(ast.BinOp(right, ast.Sub(), left), is_strict=isinstance(sign, ast.Lt)) or node
        return self.generic_visit(node)

    def _share(self, tree: ast.expr, *, is_strict: bool) -> ast.expr | None:
        """A name for the share of the step in which `tree` is above zero, if that can be known from its slope."""
        lines = self._rule.parsed.equations
        margin = next(line.expression for line in lines.values() if line.expression).read(ast.unparse(tree))
        while terms := {
            name: str(lines[name].expression) for name in margin.names & lines.keys() if lines[name].is_term
        }:
            margin = margin.substituted(terms)
        moving = [name for name in margin.names & lines.keys() if lines[name].is_differential]
        others = margin.names - {*moving, *self._rule.parameters}
        is_own = not any(name in ("x", "dx") or name.endswith(("_pre", "_post")) for name in others)
        if not moving or not is_own or not (unit := self._unit(tree)) or self._is_switched(moving):
            return None
        after = margin.substituted({name: f"{name} + ({lines[name].expression})*dt" for name in moving})
        own = f"crossing_{len(self.terms) // 3}"
        self.terms[f"{own}_margin"] = f"({margin})/({unit})"
        self.terms[f"{own}_change"] = f"({after})/({unit}) - {own}_margin"
        middle = f"{own}_margin + {own}_change*(0.5 - 0.5/{self._pace}) {'-' if is_strict else '+'} 1e-100"
        self.terms[own] = f"clip(0.5 + ({middle})/(abs({own}_change) + 1e-150), 0, 1)"
        return ast.Name(own)

    def _is_switched(self, names: list[str]) -> bool:
        """Whether these variables follow a threshold themselves."""
        parsed = self._rule.parsed
        behind = set(names).union(*map(parsed.depends_on, names))
        return any(
            line.expression and line.expression.compares for line in parsed.equations.values() if line.name in behind
        )

    def _unit(self, tree: ast.expr) -> str | None:
        """The unit of a sum, if one of its terms is a name or a number."""
        match tree:
            case ast.BinOp(left, ast.Add() | ast.Sub(), right):
                return self._unit(left) or self._unit(right)
            case ast.Name(name) if name in self._rule.parsed.equations:
                return self._rule.parsed.equations[name].unit
            case ast.Name(name) if name in self._rule.parameters:
                dimensions = get_dimensions(self._rule.parameters[name])
                return "1" if dimensions.is_dimensionless else repr(get_unit(dimensions))
            case ast.Constant(value) if value:
                return "1"
        return None
