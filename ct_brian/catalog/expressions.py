"""Reads an expression of a model file, and lets only arithmetic through.

Brian2 and SymPy hand expressions to `eval`, so this is what keeps a model file from running Python.
"""

import ast
import keyword
import re
from collections.abc import Collection, Mapping
from copy import deepcopy
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

from brian2.core.functions import DEFAULT_FUNCTIONS

from ct_brian.errors import InputError, did_you_mean
from ct_brian.language.notation import NotationError, standard_expression

MAX_EXPRESSION_LENGTH = 2000
MAX_DEPTH = 100
MAX_EXPONENT = 100

NAME = r"[A-Za-z][A-Za-z0-9_]*"
_FUNCTIONS = {*DEFAULT_FUNCTIONS, "flow"}
_STEP_FUNCTIONS = {"Theta", "heaviside", "Heaviside"}
_INSTEAD = {
    "max": "For max(a, b), write clip(a, b, inf).",
    "min": "For min(a, b), write clip(a, -inf, b).",
    "relu": "Write clip(u, 0, inf).",
    "sigmoid": "Write 1/(1 + exp(-u)).",
    **dict.fromkeys(("h", "step", "theta"), "For a step function, write Theta(u); for a product, put in a '*'."),
    "ln": "Write log(...).",
    "pow": "Write a**b.",
}
_ARITHMETIC = (
    *(ast.BinOp, ast.Add, ast.Sub, ast.Mult, ast.Div, ast.FloorDiv, ast.Mod, ast.Pow),
    *(ast.UnaryOp, ast.UAdd, ast.USub, ast.Not, ast.BoolOp, ast.And, ast.Or),
    *(ast.Compare, ast.Eq, ast.NotEq, ast.Lt, ast.LtE, ast.Gt, ast.GtE),
    *(ast.Call, ast.Name, ast.Load, ast.Constant),
)


@dataclass(frozen=True)
class Expression:
    """Arithmetic that has passed the checks, as text and as a syntax tree."""

    text: str
    tree: ast.expr = field(compare=False, repr=False)

    @classmethod
    def read(cls, text: str) -> Self:
        """The expression, which may be in printed notation: `|x|`, `^`, Greek letters, `Theta(u)` for a step."""
        try:
            text = " ".join(standard_expression(text).split())
        except NotationError as error:
            raise InputError(error.problem) from None
        read = cls(text, parse_expression(text))
        return cls.of(_Steps().visit(read.tree)) if read.calls & _STEP_FUNCTIONS else read

    @classmethod
    def of(cls, tree: ast.expr) -> Self:
        return cls(ast.unparse(tree), tree)

    def __str__(self) -> str:
        return self.text

    @cached_property
    def names(self) -> frozenset[str]:
        """The variables, constants and units that it reads. The change of `v`, as in `dv/dt`, is the name `dv`."""
        nodes = list(ast.walk(self.tree))
        flows = {node.func for node in nodes if isinstance(node, ast.Call) and ast.unparse(node.func) == "flow"}
        names = {node.id for node in nodes if isinstance(node, ast.Name) and node not in flows}
        return frozenset(names - DEFAULT_FUNCTIONS.keys())

    @cached_property
    def calls(self) -> frozenset[str]:
        """The functions that it calls, and the variables whose past it reads, as in `x(t - tau)`."""
        return frozenset(ast.unparse(node.func) for node in ast.walk(self.tree) if isinstance(node, ast.Call))

    @cached_property
    def lookups(self) -> frozenset[str]:
        """Each call that reads more of a variable than its present value, such as `x(t - tau)` or `flow(v)`."""
        calls = (node for node in ast.walk(self.tree) if isinstance(node, ast.Call))
        return frozenset(ast.unparse(call) for call in calls if ast.unparse(call.func) not in DEFAULT_FUNCTIONS)

    @property
    def compares(self) -> bool:
        """Whether it holds a comparison, so that its value may jump."""
        return any(isinstance(node, ast.Compare) for node in ast.walk(self.tree))

    def substituted(self, replacements: Mapping[str, str]) -> Self:
        """With an expression in place of each of these names or `lookups`, all at once."""
        if not (used := (self.names | self.lookups) & replacements.keys()):
            return self
        trees = {name: ast.parse(replacements[name], mode="eval").body for name in used}
        return self.of(_Substitution(trees).visit(deepcopy(self.tree)))

    def without(self, zeros: Collection[str]) -> Self:
        """A copy without the terms that have one of these names as a factor; unchanged if no term would be left."""
        rest = _without(self.tree, zeros) if self.names & set(zeros) else None
        return self if rest is None else self.of(rest)


class _Substitution(ast.NodeTransformer):
    def __init__(self, trees: Mapping[str, ast.expr]) -> None:
        self.trees = trees

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return deepcopy(self.trees.get(node.id, node))

    def visit_Call(self, node: ast.Call) -> ast.AST:
        whole = self.trees.get(ast.unparse(node))
        return self.generic_visit(node) if whole is None else deepcopy(whole)


class _Steps(ast.NodeTransformer):
    """Writes the step function as a comparison that suits any unit."""

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        match node:
            case ast.Call(ast.Name(name), [ast.BinOp(left, ast.Sub(), right)]) if name in _STEP_FUNCTIONS:
                return ast.parse(f"int(({ast.unparse(left)}) > ({ast.unparse(right)}))", mode="eval").body
            case ast.Call(ast.Name(name), [argument]) if name in _STEP_FUNCTIONS:
                return ast.parse(f"int(sign({ast.unparse(argument)}) > 0)", mode="eval").body
        return node


def _without(node: ast.expr, zeros: Collection[str]) -> ast.expr | None:
    """The tree with these names set to zero and simplified, or `None` if all of it is zero."""
    match node:
        case ast.Name(name) if name in zeros:
            return None
        case ast.UnaryOp(ast.USub() | ast.UAdd() as sign, operand):
            return (inner := _without(operand, zeros)) and ast.UnaryOp(sign, inner)
        case ast.BinOp(left, ast.Div() as operator, right):
            return (above := _without(left, zeros)) and ast.BinOp(above, operator, right)
        case ast.BinOp(left, ast.Add() | ast.Sub() | ast.Mult() as operator, right):
            first, second = _without(left, zeros), _without(right, zeros)
            if first and second:
                return ast.BinOp(first, operator, second)
            if isinstance(operator, ast.Mult):
                return None
            return ast.UnaryOp(ast.USub(), second) if second and isinstance(operator, ast.Sub) else first or second
    return node


def parse_expression(text: str) -> ast.expr:
    """The syntax tree of an expression made of numbers, names, operators and Brian2's functions alone."""
    text = " ".join(text.split())
    if len(text) > MAX_EXPRESSION_LENGTH:
        raise InputError(f"an expression is longer than {MAX_EXPRESSION_LENGTH} characters. Split it into several.")
    if foreign := re.search(r"[^ -~]|#", text):
        raise InputError(f"'{text}' has the character '{foreign[0]}'. Use ASCII letters, digits and operators.")
    try:
        tree = ast.parse(text, mode="eval").body
        _check_node(tree, depth=0)
    except (SyntaxError, RecursionError, MemoryError) as error:
        raise InputError(f"cannot read '{text}'. {_syntax_hint(text)}") from error
    return tree


def _check_node(node: ast.AST, depth: int) -> None:
    if depth > MAX_DEPTH:
        raise InputError(f"an expression is nested more than {MAX_DEPTH} deep. Split it into several.")
    for child in ast.iter_child_nodes(node):
        _check_node(child, depth + 1)
    match node:
        case ast.Call(ast.Name(name), [argument]) if name in _STEP_FUNCTIONS or _is_a_time(argument):
            pass
        case ast.Call(func=ast.Name(id=name)) if name not in _FUNCTIONS:
            raise InputError(f"'{name}' is not one of Brian2's functions.{_function_hint(name)}")
        case ast.Call(func=function) if not isinstance(function, ast.Name):
            raise InputError(f"'{ast.unparse(node)}' lacks an operator before the bracket, such as '*'.")
        case ast.Name(id=name) if name.startswith("_"):
            raise InputError(f"'{name}' starts with an underscore, which Brian2 keeps for itself.")
        case ast.BinOp(op=ast.Div() | ast.FloorDiv() | ast.Mod(), right=ast.Constant(value=0)):
            raise InputError(f"'{ast.unparse(node)}' divides by zero.")
        case ast.BinOp(op=ast.Pow()):
            _check_power(node)
        case _ if not isinstance(node, _ARITHMETIC) or not isinstance(getattr(node, "value", 0), int | float):
            raise InputError(
                f"'{ast.unparse(node) or type(node).__name__}' is not arithmetic. "
                "Use numbers, names, operators and Brian2's functions."
            )


def _is_a_time(node: ast.expr) -> bool:
    """Whether this is `t`, or `t` less something: the argument with which a variable's past is read."""
    while isinstance(node, ast.BinOp) and isinstance(node.op, ast.Sub):
        node = node.left
    return isinstance(node, ast.Name) and node.id == "t"


def _function_hint(name: str) -> str:
    if instead := _INSTEAD.get(name.lower()):
        return f" {instead}"
    return did_you_mean(name, DEFAULT_FUNCTIONS) or f" For a product, write '{name}*(...)'."


def _check_power(power: ast.BinOp) -> None:
    """Python and SymPy work out a power of whole numbers exactly, however long that takes."""
    size = 1.0
    for node in ast.walk(power):
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Pow):
            for part in ast.walk(node.right):
                if isinstance(part, ast.Constant) and isinstance(part.value, int | float):
                    size *= min(max(abs(part.value), 1), 2 * MAX_EXPONENT)
                if isinstance(part, ast.Pow):
                    size *= MAX_EXPONENT
    if size > MAX_EXPONENT:
        raise InputError(f"the power '{ast.unparse(power)}' is too high: the limit is {MAX_EXPONENT}. Use exp().")


def _syntax_hint(text: str) -> str:
    words = [word for word in re.findall(NAME, text) if keyword.iskeyword(word)]
    if reserved := [word for word in words if word not in ("and", "or", "not", "True", "False")]:
        mend = "What a trace takes in is called 'x'." if reserved[0] == "in" else "Choose another name."
        return f"'{reserved[0]}' is a reserved word. {mend}"
    if text.count("(") != text.count(")"):
        return "Its brackets do not pair up."
    return "Look for a missing operator or operand."
