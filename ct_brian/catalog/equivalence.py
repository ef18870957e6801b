"""Whether two rules have the same equations, whatever their labels, names and spelling."""

import ast
import math
from collections.abc import Iterator, Mapping
from functools import cache, lru_cache
from itertools import permutations
from pathlib import Path
from typing import Any

import sympy
from brian2 import Quantity, get_dimensions
from brian2.core.namespace import DEFAULT_UNITS

from ct_brian.catalog.expressions import Expression
from ct_brian.catalog.loading import load_rule
from ct_brian.catalog.models import Rule
from ct_brian.catalog.quantities import OPERATORS

MAX_TERMS = 2000
"""A rule that would multiply out to more terms than this is compared by its text alone."""
MAX_REORDERED = 6
"""With more variables than this, they are paired off in the order of the files."""

_STEP = sympy.Symbol("dt", positive=True)


def same_equations(rule: str | Path | Rule, reference: str | Path | Rule) -> bool:
    """Whether `rule` is `reference`, at some values of its parameters.

    Labels, names, named terms and the order of terms do not count.

    Examples:
        >>> ct.same_equations(ct.make_rule("dz/dt = 2*|do/dt|*x - 2*z*|do/dt| : 1"), "causality")
        True
    """
    return matching_parameters(rule, reference) is not None


def matching_parameters(rule: str | Path | Rule, reference: str | Path | Rule) -> dict[str, Any] | None:
    """The parameters at which `reference` is the same rule as `rule`, or `None` if there are none.

    None of them may have the opposite sign to that in `reference`.

    Examples:
        >>> ct.matching_parameters(ct.make_rule("dz/dt = 10*Hz*(x - z) : 1"), "eligibility")
        {'tau': 100. * msecond}
    """
    ours, theirs = load_rule(rule), load_rule(reference)
    found = _match(_Key(ours), _Key(theirs))
    if found is None:
        return None
    dimensions = {name: get_dimensions(value) for name, value in theirs.parameters.items()}
    return {name: Quantity(value, dim=dimensions[name]) * 1 for name, value in found.items()}


class _Key:
    """A rule that can be hashed."""

    def __init__(self, rule: Rule) -> None:
        self.rule, self._text = rule, rule.to_toml()

    def __hash__(self) -> int:
        return hash(self._text)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Key) and self._text == other._text


class _TooLargeError(Exception):
    pass


@lru_cache(maxsize=512)
def _match(our_key: _Key, their_key: _Key) -> dict[str, float] | None:
    ours, theirs = our_key.rule, their_key.rule
    values = {name: float(value) for name, value in ours.parameters.items()}
    named = {name: values.get(name, float(value)) for name, value in theirs.parameters.items()}
    keys = ("readout", "initial", "delay")
    if ours.parsed == theirs.parsed and all(getattr(ours, key) == getattr(theirs, key) for key in keys):
        return named
    unknowns = {name: sympy.Dummy(name, real=True) for name in theirs.parameters}
    try:
        mine = _Algebra(ours, {name: _number(value) for name, value in values.items()})
        other = _Algebra(theirs, unknowns)
        for gaps in mine.gaps(other):
            for found in _solutions(gaps, unknowns, named):
                if all(found[name] * float(value) >= 0 for name, value in theirs.parameters.items()):
                    return found
    except (_TooLargeError, RecursionError):
        pass
    return None


class _Algebra:
    """A rule as SymPy expressions: its readout and delay, and what becomes of each variable that bears on those."""

    def __init__(self, rule: Rule, parameters: Mapping[str, Any]) -> None:
        self._parsed, self._parameters = rule.parsed, parameters
        lines = [line for line in rule.lines if not line.is_term]
        state = {line.name: sympy.Dummy(line.name, real=True) for line in lines}
        starts = {
            name: self._value(value if isinstance(value, str) else repr(float(value)), state)
            for name, value in rule.starting_values().items()
        }
        after = [self._after(key, state) for key in ("on_pre", "on_post")]
        delay = parameters[rule.delay] if rule.delay in parameters else _number(float(rule.delay_time))
        self.results = [self._value(rule.readout, state), delay]
        self.results += [block[name] for block in after for name in sorted(block) if name.endswith(("_pre", "_post"))]
        laws = {
            state[line.name]: [
                self._value(str(line.expression or 0), state),
                *(block[line.name] for block in after),
                starts.get(line.name, sympy.S.Zero),
            ]
            for line in lines
        }
        needed: set[Any] = set()
        while more := _symbols([*self.results, *(law for one in needed for law in laws[one])]) & laws.keys() - needed:
            needed |= more
        self.laws = {variable: law for variable, law in laws.items() if variable in needed}

    def gaps(self, other: "_Algebra") -> Iterator[list[Any]]:
        """For each way to pair off the variables: expressions that must all be zero."""
        if len(self.laws) != len(other.laws) or len(self.results) != len(other.results):
            return
        theirs = [*other.results, *(law for laws in other.laws.values() for law in laws)]
        for order in permutations(self.laws) if len(self.laws) <= MAX_REORDERED else [tuple(self.laws)]:
            pairs = dict(zip(order, other.laws, strict=True))
            ours = [
                found.xreplace(pairs) for found in (*self.results, *(law for one in order for law in self.laws[one]))
            ]
            # Whatever its parameters, an expression cannot come to read a variable that is not in it.
            if all(one.free_symbols <= two.free_symbols for one, two in zip(ours, theirs, strict=True)):
                yield [_expanded(one - two) for one, two in zip(ours, theirs, strict=True)]

    def _after(self, key: str, state: Mapping[str, Any]) -> dict[str, Any]:
        now = dict(state)
        for line in self._parsed.statements[key]:
            code = f"{line.name} {line.operator[:-1]} ({line.expression})" if line.operator != "=" else line.expression
            now[line.name] = self._value(str(code), now)
        return now

    def _value(self, code: str, state: Mapping[str, Any]) -> Any:
        @cache
        def meaning(name: str) -> Any:
            if name in state or name in self._parameters:
                return state.get(name, self._parameters.get(name))
            if (line := self._parsed.equations.get(name)) and line.expression:
                return _bounded(_convert(line.expression.tree, meaning))
            if name in DEFAULT_UNITS:
                return _number(float(DEFAULT_UNITS[name]))
            return {"dt": _STEP, "inf": sympy.oo, "pi": sympy.pi}.get(name, sympy.Symbol(name, real=True))

        return _bounded(_convert(Expression.read(code).tree, meaning))


def _convert(node: ast.expr, meaning: Any) -> Any:
    """A syntax tree as a SymPy expression. What SymPy should not interpret becomes an undefined function."""
    match node:
        case ast.Constant(int() | float() as number):
            return _number(float(number))
        case ast.Name(name):
            return meaning(name)
        case ast.UnaryOp(sign, operand) if type(sign) in OPERATORS:
            return OPERATORS[type(sign)](_convert(operand, meaning))
        case ast.BinOp(left, operation, right) if type(operation) in OPERATORS:
            first, second = _convert(left, meaning), _convert(right, meaning)
            if isinstance(operation, ast.Pow) and second.is_number and not abs(second) <= 100:
                raise _TooLargeError
            return OPERATORS[type(operation)](first, second)
        case ast.Call(ast.Name(name), arguments):
            return _called(name, [_convert(argument, meaning) for argument in arguments])
    parts = list(ast.iter_child_nodes(node))
    kind = "_".join(type(part).__name__ for part in (node, *parts) if part is node or not isinstance(part, ast.expr))
    return sympy.Function(kind, real=True)(*(_convert(part, meaning) for part in parts if isinstance(part, ast.expr)))


def _called(name: str, arguments: list[Any]) -> Any:
    match name, arguments:
        case "abs", [value]:
            return abs(value)
        case "sqrt", [value]:
            return sympy.sqrt(value)
        case "sign", [value] if value != 0:
            return abs(value) / value
        case "clip", [value, low, high] if high.is_infinite and not low.is_infinite:
            return (value + low + abs(value - low)) / 2
        case "clip", [value, low, high] if low.is_infinite and not high.is_infinite:
            return (value + high - abs(value - high)) / 2
    return sympy.Function(name, real=True)(*arguments)


def _number(value: float) -> Any:
    return sympy.Rational(f"{value:.12g}") if math.isfinite(value) else sympy.oo


def _symbols(expressions: list[Any]) -> set[Any]:
    return {symbol for expression in expressions for symbol in expression.free_symbols}


def _bounded(expression: Any) -> Any:
    @cache
    def terms(part: Any) -> float:
        counts = [terms(argument) for argument in part.args]
        if part.is_Pow and part.exp.is_Rational and counts[0] > 1:
            count = counts[0] ** min(abs(float(part.exp)), 20)
        else:
            count = math.prod(counts) if part.is_Mul or part.is_Pow else max(sum(counts), 1)
        if count > MAX_TERMS:
            raise _TooLargeError
        return count

    terms(expression)
    return expression


def _expanded(expression: Any) -> Any:
    return sympy.expand(expression, power_exp=False, log=False)


def _solutions(gaps: list[Any], unknowns: Mapping[str, Any], named: Mapping[str, float]) -> Iterator[dict[str, float]]:
    """Candidate parameters that make all `gaps` zero: the values in `named`, then those found by solving."""
    symbols = list(unknowns.values())
    factors: dict[tuple[int, Any], Any] = {}
    for number, gap in enumerate(gaps):
        for term in sympy.Add.make_args(gap):
            factor, rest = term.as_independent(*(term.free_symbols - set(symbols)), as_Add=False)
            factors[number, rest] = factors.get((number, rest), 0) + factor
    candidates = [{unknowns[name]: _number(value) for name, value in named.items()}]
    conditions = [factor for factor in factors.values() if factor.free_symbols]
    if conditions and all(factor.is_rational_function(*symbols) for factor in conditions):
        for solved in sympy.solve(conditions, symbols, dict=True):
            free = {symbol: value for symbol, value in candidates[0].items() if symbol not in solved}
            candidates.append(free | {symbol: value.xreplace(free) for symbol, value in solved.items()})
    for values in candidates:
        if all(value.is_real for value in values.values()) and all(_expanded(gap.subs(values)) == 0 for gap in gaps):
            yield {name: float(values[symbol]) for name, symbol in unknowns.items()}
