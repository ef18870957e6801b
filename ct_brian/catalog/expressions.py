"""Reads the equations and statements in a file, and lets only arithmetic through.

Brian2 and SymPy hand expressions to `eval`, so this is what keeps a model file from running Python.
"""

import ast
import keyword
import re
from collections.abc import Iterator
from dataclasses import dataclass

from brian2.core.functions import DEFAULT_FUNCTIONS

from ct_brian.errors import InputError, did_you_mean

MAX_EXPRESSION_LENGTH = 2000
MAX_DEPTH = 100
MAX_EXPONENT = 100

NAME = r"[A-Za-z][A-Za-z0-9_]*"
_EQUATION = re.compile(
    rf"(?:d(?P<state>{NAME})\s*/\s*dt(?=\s*=)|(?P<name>{NAME}))\s*(?:=(?P<expression>[^:]*))?"
    r":(?P<unit>[A-Za-z0-9*/.\- \t]+)(?P<flags>\([A-Za-z0-9_,\- ]*\))?\s*"
)
_STATEMENT = re.compile(rf"(?P<name>{NAME})\s*(?:[-+*/%]|//|\*\*)?=(?!=)(?P<expression>.*)")
_INSTEAD = {
    "max": "For max(a, b), write clip(a, b, inf).",
    "min": "For min(a, b), write clip(a, -inf, b).",
    "relu": "Write clip(u, 0, inf).",
    "sigmoid": "Write 1/(1 + exp(-u)).",
    "heaviside": "Write int(u > 0).",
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
class Line:
    """One equation or statement: the name that it defines or sets, and the names that it reads."""

    number: int
    name: str
    reads: frozenset[str]
    text: str
    is_declaration: bool = False
    is_differential: bool = False

    @property
    def is_event_driven(self) -> bool:
        """Whether Brian2 advances the variable only at spikes."""
        return "event-driven" in self.text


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


def names_in(text: str) -> frozenset[str]:
    """The variables, constants and units that an expression reads."""
    names = {node.id for node in ast.walk(parse_expression(text)) if isinstance(node, ast.Name)}
    return frozenset(names - set(DEFAULT_FUNCTIONS))


def parse_equations(text: str) -> list[Line]:
    """The equations in a block. One may run over several lines, up to its colon."""
    lines, pending, first = [], "", 0
    for number, line in _code_lines(text):
        pending, first = f"{pending} {line}".strip(), first if pending else number
        if ":" in line or len(pending) > MAX_EXPRESSION_LENGTH:
            lines.append(_equation(first, pending))
            pending = ""
    if pending:
        lines.append(_equation(first, pending))
    return lines


def parse_statements(text: str) -> list[Line]:
    """The assignments in a block such as `on_pre` or `reset`."""
    lines = []
    for number, line in _code_lines(text):
        for statement in filter(None, map(str.strip, line.split(";"))):
            match = _STATEMENT.fullmatch(statement)
            if not match:
                raise InputError(f"line {number}: '{statement}' is not an assignment, such as 'c += 1'.")
            lines.append(Line(number, match["name"], _names_on_line(number, match["expression"]), statement))
    return lines


def _code_lines(text: str) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(text.splitlines(), start=1):
        if code := " ".join(line.partition("#")[0].split()):
            yield number, code


def _equation(number: int, text: str) -> Line:
    match = _EQUATION.fullmatch(text)
    if scaled := re.match(rf"([\w/]+) ?[* ] ?(d{NAME} ?/ ?dt) ?=", text):
        raise InputError(f"line {number}: '{scaled[2]}' must stand alone. Write '{scaled[2]} = (...)/{scaled[1]}'.")
    if ":" not in text or (match and re.search(r"(?<![<>=!])=(?!=)", match["expression"] or "")):
        raise InputError(f"line {number}: the equation has no unit. End it with ': 1', or with ': volt' and the like.")
    if not match:
        raise InputError(
            f"line {number}: cannot read '{text}'. Write 'dc/dt = expression : unit', "
            "'c = expression : unit' or 'c : unit', then any flags in brackets."
        )
    _names_on_line(number, match["unit"])
    expression = match["expression"]
    reads = frozenset() if expression is None else _names_on_line(number, expression)
    return Line(number, match["state"] or match["name"], reads, text, expression is None, bool(match["state"]))


def _names_on_line(number: int, expression: str) -> frozenset[str]:
    try:
        return names_in(expression)
    except InputError as error:
        raise InputError(f"line {number}: {error}") from error


def _check_node(node: ast.AST, depth: int) -> None:
    if depth > MAX_DEPTH:
        raise InputError(f"an expression is nested more than {MAX_DEPTH} deep. Split it into several.")
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.BitXor):
            raise InputError("'^' is not a power. Write '**'.")
        _check_node(child, depth + 1)
    match node:
        case ast.Call(func=ast.Name(id=name)) if name not in DEFAULT_FUNCTIONS:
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
    return "Write an absolute value as abs(...)." if "|" in text else "Look for a missing operator or operand."
