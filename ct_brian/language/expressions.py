"""Algebra on Brian2's expressions as Python syntax trees. SymPy would be slower, and would reorder the terms."""

import ast
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple, TypeVar

from brian2.utils.stringtools import get_identifiers, word_substitute

T = TypeVar("T")


class Product(NamedTuple):
    """An expression as factors above and below one fraction bar."""

    above: list[ast.expr]
    below: list[ast.expr]

    def __str__(self) -> str:
        above = "*".join(f"({ast.unparse(factor)})" for factor in self.above) or "1"
        return tidy(above + "".join(f"/({ast.unparse(factor)})" for factor in self.below))


def parse(code: str) -> ast.expr:
    return ast.parse(code.strip(), mode="eval").body


def tidy(code: str) -> str:
    """The same expression without needless parentheses."""
    return ast.unparse(parse(code))


def names_in(node: ast.AST) -> set[str]:
    return {part.id for part in ast.walk(node) if isinstance(part, ast.Name)}


def is_name(node: ast.AST, name: str) -> bool:
    return isinstance(node, ast.Name) and node.id == name


def inline(code: str, definitions: Mapping[str, str]) -> str:
    """Put in the definition of every name that has one, to any depth."""
    while used := get_identifiers(code) & definitions.keys():
        code = word_substitute(code, {name: f"({definitions[name]})" for name in used})
    return code


def replace_calls(node: ast.expr, replacement: Callable[[ast.Call], str | None]) -> ast.expr:
    """Puts in the code that `replacement` gives for a call, if any; inner calls first."""

    class Replacer(ast.NodeTransformer):
        def visit_Call(self, node: ast.Call) -> ast.expr:
            self.generic_visit(node)
            code = replacement(node)
            return node if code is None else parse(code)

    return Replacer().visit(node)


def reachable(graph: Mapping[T, Iterable[T]], starts: Iterable[T]) -> set[T]:
    """These nodes, and all that the graph leads to from them."""
    found: set[T] = set()
    waiting = list(starts)
    while waiting:
        if (node := waiting.pop()) not in found:
            found.add(node)
            waiting.extend(graph[node])
    return found


def as_product(node: ast.expr) -> Product:
    match node:
        case ast.BinOp(left, ast.Mult() | ast.Div() as operator, right):
            first, second = as_product(left), as_product(right)
            if isinstance(operator, ast.Div):
                second = Product(second.below, second.above)
            return Product(first.above + second.above, first.below + second.below)
        case ast.UnaryOp(ast.USub(), operand) if not isinstance(operand, ast.Constant):
            inner = as_product(operand)
            return Product([parse("-1"), *inner.above], inner.below)
    return Product([node], [])


def times_dt(product: Product) -> Product:
    """Multiply by dt, by cancelling where possible, so that an increment is used exactly as it was measured."""
    for position, factor in enumerate(product.below):
        if is_name(factor, "dt"):
            return Product(product.above, product.below[:position] + product.below[position + 1 :])
    return Product([parse("dt"), *product.above], product.below)


def split_off(node: ast.expr, names: set[str]) -> tuple[Product, ast.expr] | None:
    """Splits a product into the other factors, and the one factor that holds any of `names`.

    None unless exactly one factor holds them, and it is in the numerator.
    """
    above, below = as_product(node)
    holding = [factor for factor in above if names & names_in(factor)]
    if len(holding) != 1 or any(names & names_in(factor) for factor in below):
        return None
    return Product([factor for factor in above if factor is not holding[0]], below), holding[0]


def slope(node: ast.expr, name: str) -> str | None:
    """The coefficient of `name` in an expression that is linear in it; None if the expression is not."""
    if name not in names_in(node):
        return "0"
    match node:
        case ast.Name():
            return "1"
        case ast.UnaryOp(ast.UAdd(), operand):
            return slope(operand, name)
        case ast.BinOp(left, ast.Add() | ast.Sub() as operator, right):
            return _combine(slope(left, name), "+" if isinstance(operator, ast.Add) else "-", slope(right, name))
    split = split_off(node, {name})
    if split is None or split[1] is node or (inner := slope(split[1], name)) is None:
        return None
    return str(split[0]) if inner == "1" else tidy(f"({split[0]})*({inner})")


def without(node: ast.expr, name: str) -> ast.expr | None:
    """What is left of an expression that is linear in `name` when that is zero; None if nothing is."""
    if name not in names_in(node):
        return node
    match node:
        case ast.UnaryOp(operator, operand):
            rest = without(operand, name)
            return rest and ast.UnaryOp(operator, rest)
        case ast.BinOp(left, operator, right):
            first, second = without(left, name), without(right, name)
            if first and second:
                return ast.BinOp(first, operator, second)
            if isinstance(operator, ast.Add):
                return first or second
            if isinstance(operator, ast.Sub):
                return first or (second and ast.UnaryOp(ast.USub(), second))
    return None


def _combine(left: str | None, sign: str, right: str | None) -> str | None:
    if left is None or right is None:
        return None
    if right == "0":
        return left
    if left == "0":
        return right if sign == "+" else tidy(f"-({right})")
    return tidy(f"({left}) {sign} ({right})")
