"""A model's equations and statements, parsed: what depends on what, and copies with other names or terms."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from ct_brian.catalog.expressions import MAX_DEPTH, MAX_EXPRESSION_LENGTH, NAME, Expression
from ct_brian.errors import InputError, errors_at
from ct_brian.language.notation import standard_expression, standard_form
from ct_brian.language.steps import RANDOM, is_white_noise

_EQUATION = re.compile(
    rf"(?:d(?P<state>{NAME})\s*/\s*dt(?=\s*=)|(?P<name>{NAME}))\s*(?:=(?P<expression>[^:]*))?"
    r":(?P<unit>[A-Za-z0-9*/.\- \t]+)(?:\((?P<flags>[A-Za-z0-9_,\- ]*)\))?\s*"
)
_STATEMENT = re.compile(rf"(?P<name>{NAME})\s*(?P<operator>(?:[-+*/%]|//|\*\*)?=)(?!=)(?P<expression>.*)")


@dataclass(frozen=True)
class Equation:
    """A differential equation, a named term, or, without an expression, the declaration of a stored variable."""

    number: int
    """The line of the model's text on which it starts."""
    name: str
    expression: Expression | None
    unit: str
    flags: tuple[str, ...] = ()
    is_differential: bool = False

    @property
    def reads(self) -> frozenset[str]:
        """The names on the right-hand side."""
        return self.expression.names if self.expression else frozenset()

    @property
    def is_declaration(self) -> bool:
        return self.expression is None

    @property
    def is_term(self) -> bool:
        """Whether it only names an expression, and stores nothing."""
        return not (self.is_declaration or self.is_differential)

    @property
    def is_event_driven(self) -> bool:
        """Whether Brian2 advances the variable only at spikes."""
        return "event-driven" in self.flags

    @property
    def text(self) -> str:
        """The equation as Brian2 reads it."""
        left = f"d{self.name}/dt" if self.is_differential else self.name
        right = f" = {self.expression}" if self.expression else ""
        return f"{left}{right} : {self.unit}" + (f" ({', '.join(self.flags)})" if self.flags else "")


@dataclass(frozen=True)
class Statement:
    """An assignment, such as `c += 1`."""

    number: int
    name: str
    operator: str
    expression: Expression

    @property
    def reads(self) -> frozenset[str]:
        """The names on the right-hand side."""
        return self.expression.names

    @property
    def text(self) -> str:
        return f"{self.name} {self.operator} {self.expression}"


@dataclass(frozen=True)
class ParsedModel:
    """All the code of a neuron or a rule. No method changes it: they give copies."""

    equations: Mapping[str, Equation]
    statements: Mapping[str, tuple[Statement, ...]]
    """By the file's key: `on_pre`, `on_post` or `reset`."""
    values: Mapping[str, Expression]
    """Those of `threshold`, `refractory`, `delay` and each `initial.NAME` that are more than a quantity."""

    @property
    def text(self) -> str:
        """The equations, each on the line that it has in the file."""
        own = {equation.number: equation.text for equation in self.equations.values()}
        return "\n".join(own.get(number, "#") for number in range(1, max(own, default=0) + 1))

    def code(self, key: str) -> str:
        """One block of statements, as text."""
        return "\n".join(statement.text for statement in self.statements[key])

    @cached_property
    def reads(self) -> frozenset[str]:
        """Every name that is read anywhere."""
        return frozenset().union(*(expression.names for expression in self._expressions()))

    @cached_property
    def defined(self) -> frozenset[str]:
        """Every name that has an equation, or that a statement sets."""
        return frozenset({*self.equations, *(line.name for block in self.statements.values() for line in block)})

    @property
    def is_random(self) -> bool:
        """Whether it reads white noise or draws random numbers."""
        return any(map(is_white_noise, self.reads)) or any(RANDOM & found.calls for found in self._expressions())

    @property
    def reads_past(self) -> bool:
        """Whether it reads an earlier value of a variable, as in `x(t - tau)`."""
        return any(found.calls & found.names for found in self._expressions())

    @property
    def lookups(self) -> dict[str, frozenset[str]]:
        """Each call such as `x(t - tau)` or `flow(v)`, with the names in it. `substituted` can replace it whole."""
        calls = sorted({call for found in self._expressions() for call in found.lookups})
        return {call: Expression.read(call).names for call in calls}

    def depends_on(self, name: str) -> set[str]:
        """Every name that a variable's equation reads, directly or through other equations."""
        return self._reached(self.equations[name].reads, lambda equation: True)

    def leaves(self, name: str) -> set[str]:
        """The names that a subexpression reads once all subexpressions are expanded. Any other name gives itself."""
        reached = self._reached({name}, lambda equation: equation.is_term)
        return {found for found in reached if not (found in self.equations and self.equations[found].is_term)}

    def stored_behind(self, name: str) -> set[str]:
        """The model's own variables among the `leaves`."""
        return self.leaves(name) & self.equations.keys()

    def substituted(self, replacements: Mapping[str, str]) -> Self:
        """With an expression wherever one of these names is read."""
        return self._mapped(lambda expression: expression.substituted(replacements))

    def renamed(self, names: Mapping[str, str]) -> Self:
        """With new names for variables or parameters, wherever they are defined, set, read or differentiated."""
        changes = {f"d{old}": f"d{new}" for old, new in names.items() if f"d{old}" not in {"dt", *self.defined}}
        read = self.substituted({**changes, **names})
        equations = [replace(line, name=names.get(line.name, line.name)) for line in read.equations.values()]
        statements = {
            key: tuple(replace(line, name=names.get(line.name, line.name)) for line in block)
            for key, block in read.statements.items()
        }
        return replace(read, equations={line.name: line for line in equations}, statements=statements)

    def scaled(self, factor: str, names: Iterable[str] | None = None) -> Self:
        """With the right-hand sides of these differential equations, or of all, multiplied by `factor`."""
        chosen = set(self.equations if names is None else names)
        changed = {
            name: replace(line, expression=Expression.read("factor*side").substituted(parts))
            for name, line in self.equations.items()
            if line.is_differential and name in chosen and (parts := {"factor": factor, "side": str(line.expression)})
        }
        return replace(self, equations={**self.equations, **changed})

    def declared(self, name: str) -> Self:
        """With a stored variable in place of this equation, for the caller to set."""
        line = self.equations[name]
        return replace(self, equations={**self.equations, name: Equation(line.number, name, None, line.unit)})

    def clock_driven(self) -> Self:
        """With every event-driven equation advanced at each step."""
        changed = {
            name: replace(line, flags=tuple("clock-driven" if flag == "event-driven" else flag for flag in line.flags))
            for name, line in self.equations.items()
        }
        return replace(self, equations=changed)

    def with_default_flag(self, flag: str) -> Self:
        """A copy with this flag on each differential equation that has none."""
        changed = {
            name: replace(line, flags=(flag,)) if line.is_differential and not line.flags else line
            for name, line in self.equations.items()
        }
        return replace(self, equations=changed)

    def without_noise(self) -> Self:
        """A copy without the terms that have white noise."""
        noises = set(filter(is_white_noise, self.reads))
        quiet = self._mapped(lambda expression: expression.without(noises))
        return quiet.substituted(dict.fromkeys(noises, "0/sqrt(second)"))

    def without_silent_noise(self, zeros: Iterable[str]) -> Self:
        """A copy without white noise, if every noise term has one of these names as a factor; else unchanged."""
        if not any(map(is_white_noise, self.reads)):
            return self
        names = set(zeros)
        is_silent = not any(map(is_white_noise, self._mapped(lambda expression: expression.without(names)).reads))
        return self.without_noise() if is_silent else self

    def _expressions(self) -> Iterator[Expression]:
        yield from (line.expression for line in self.equations.values() if line.expression)
        yield from (line.expression for block in self.statements.values() for line in block)
        yield from self.values.values()

    def _mapped(self, change: Callable[[Expression], Expression]) -> Self:
        equations = {
            name: replace(line, expression=change(line.expression)) if line.expression else line
            for name, line in self.equations.items()
        }
        statements = {
            key: tuple(replace(line, expression=change(line.expression)) for line in block)
            for key, block in self.statements.items()
        }
        return type(self)(equations, statements, {key: change(value) for key, value in self.values.items()})

    def _reached(self, names: Iterable[str], is_followed: Callable[[Equation], bool]) -> set[str]:
        found, waiting = set(), set(names)
        while waiting:
            found |= waiting
            lines = [self.equations[name] for name in waiting if name in self.equations]
            waiting = {name for line in lines if is_followed(line) for name in line.reads} - found
        return found


def parse_equations(text: str) -> tuple[Equation, ...]:
    """The equations in a block, as papers print them or as Brian2 does. One may run over lines, up to its colon."""
    try:
        text = standard_form(text)
    except RecursionError:
        raise InputError(f"an expression is nested more than {MAX_DEPTH} deep. Split it into several.") from None
    lines, pending, first = [], "", 0
    for number, line in _code_lines(text):
        pending, first = f"{pending} {line}".strip(), first if pending else number
        if ":" in line or len(pending) > MAX_EXPRESSION_LENGTH:
            lines.append(_equation(first, pending))
            pending = ""
    if pending:
        lines.append(_equation(first, pending))
    return tuple(lines)


def parse_statements(text: str) -> tuple[Statement, ...]:
    """The assignments in a block such as `on_pre` or `reset`."""
    lines = []
    for number, line in _code_lines(standard_expression(text)):
        for statement in filter(None, map(str.strip, line.split(";"))):
            with errors_at(f"line {number}"):
                if not (match := _STATEMENT.fullmatch(statement)):
                    raise InputError(f"'{statement}' is not an assignment, such as 'c += 1'.")
                lines.append(Statement(number, match["name"], match["operator"], Expression.read(match["expression"])))
    return tuple(lines)


def _code_lines(text: str) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(text.splitlines(), start=1):
        if code := " ".join(line.split()):
            yield number, code


def _equation(number: int, text: str) -> Equation:
    match = _EQUATION.fullmatch(text)
    with errors_at(f"line {number}"):
        if ":" not in text or (match and re.search(r"(?<![<>=!])=(?!=)", match["expression"] or "")):
            raise InputError("the equation has no unit. End it with ': 1', or with ': volt' and the like.")
        if not match:
            raise InputError(
                f"cannot read '{text}'. Write 'dc/dt = expression : unit', "
                "'c = expression : unit' or 'c : unit', then any flags in brackets."
            )
        unit = Expression.read(match["unit"]).text
        expression = None if match["expression"] is None else Expression.read(match["expression"])
    flags = tuple(filter(None, map(str.strip, (match["flags"] or "").split(","))))
    return Equation(number, match["state"] or match["name"], expression, unit, flags, bool(match["state"]))
