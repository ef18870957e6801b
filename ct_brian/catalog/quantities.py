"""Numbers with units, to and from text such as "20 ms" or "20*ms", without `eval`."""

import ast
import math
import operator
import re
from numbers import Real
from typing import Annotated, Any

import numpy as np
from brian2 import Hz, Quantity, get_dimensions, have_same_dimensions, ms, second
from brian2.core.namespace import DEFAULT_UNITS
from brian2.units.fundamentalunits import DimensionMismatchError, get_unit
from pydantic import AfterValidator, PlainSerializer, PlainValidator

from ct_brian.catalog.expressions import parse_expression
from ct_brian.errors import InputError, did_you_mean

_UNITS = {
    "mS": DEFAULT_UNITS["msiemens"],  # first, so that a hint prefers ms
    **DEFAULT_UNITS,
    "s": second,
    "sec": second,
    "msec": ms,
    "V": DEFAULT_UNITS["volt"],
    "A": DEFAULT_UNITS["amp"],
}
_AS_PRINTED = str.maketrans(
    {
        "\N{MICRO SIGN}": "u",
        "\N{GREEK SMALL LETTER MU}": "u",
        "\N{OHM SIGN}": "ohm",
        "\N{GREEK CAPITAL LETTER OMEGA}": "ohm",
        "\N{MINUS SIGN}": "-",
        "\N{SUPERSCRIPT TWO}": "**2",
        "^": "**",
    }
)
OPERATORS: dict[type, Any] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}
_NUMBER_THEN_UNIT = re.compile(r"(?<![\w.])((?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?+)\s*(?=[A-Za-z])")


def to_quantity(value: Any) -> Any:
    """A finite float, or a Brian2 quantity, from a number, a quantity or text.

    Examples:
        >>> ct.to_quantity("20 ms")
        20. * msecond
    """
    result = value
    if isinstance(value, str):
        try:
            with np.errstate(all="ignore"):
                result = _evaluate(parse_expression(_NUMBER_THEN_UNIT.sub(r"\1*", value.translate(_AS_PRINTED))))
        except (InputError, ArithmeticError, DimensionMismatchError) as error:
            unknown = [word for word in re.findall(r"[A-Za-z]{2,}", value) if word not in _UNITS]
            hint = did_you_mean(unknown[0], _UNITS) if unknown else ""
            raise InputError(f"'{value}' is not a number, or a quantity such as '20 ms'.{hint}") from error
    if isinstance(result, bool) or not (isinstance(result, Real) or (isinstance(result, Quantity) and not result.ndim)):
        raise InputError(f"{value!r} is not a number, or a quantity such as '20 ms'.")
    if not math.isfinite(result):
        raise InputError(f"{value} is not finite.")
    return float(result) if have_same_dimensions(result, 1) else Quantity(float(result), dim=get_dimensions(result))


def to_text(value: Any) -> float | str:
    """A quantity as text for a file, as short as reads back to the same bits. A pure number stays a float.

    Examples:
        >>> ct.to_text(20*ms)
        '20 ms'
    """
    if have_same_dimensions(value, 1):
        return float(value)
    best = ms if have_same_dimensions(value, ms) and abs(value) < second else value.get_best_unit()
    for unit in (best, get_unit(value.dim)):
        short = f"{float(value / unit):.12g} {unit}"
        if str(unit) in _UNITS and to_quantity(short) == value:
            return short
    return f"{float(value)!r}*{get_unit(value.dim)!r}"


def like(value: Any, model: Any) -> Any:
    """`value` as a quantity, which must have the dimensions of `model`.

    Examples:
        >>> ct.like("0.5 s", 20*ms)
        0.5 * second
    """
    quantity = to_quantity(value)
    if not have_same_dimensions(quantity, model):
        raise InputError(f"{value} has the wrong unit. Give a value like {to_text(model)!r}.")
    return quantity


def unit_text(value: Any) -> str:
    """The unit with which an equation declares a variable that holds `value`."""
    return "1" if have_same_dimensions(value, 1) else repr(get_unit(get_dimensions(value)))


def _evaluate(node: ast.expr) -> Any:
    match node:
        case ast.Constant(value=int() | float() as number) if not isinstance(number, bool):
            return float(number)
        case ast.Name(id=name) if name in _UNITS:
            return 1.0 * _UNITS[name]
        case ast.UnaryOp(op=op, operand=operand) if type(op) in OPERATORS:
            return OPERATORS[type(op)](_evaluate(operand))
        case ast.BinOp(left=left, op=op, right=right) if type(op) in OPERATORS:
            return OPERATORS[type(op)](_evaluate(left), _evaluate(right))
    raise InputError(f"'{ast.unparse(node)}' is neither a number nor a unit.")


def _positive(value: Any) -> Any:
    if float(value) <= 0:
        raise InputError(f"{to_text(value)} must be above zero.")
    return value


def _not_negative(value: Any) -> Any:
    if float(value) < 0:
        raise InputError(f"{to_text(value)} must not be negative.")
    return value


# Types for the fields of files and settings. Each holds a Brian2 quantity, and is written back as text.
Value = Annotated[Any, PlainValidator(to_quantity), PlainSerializer(to_text)]
Time = Annotated[Any, PlainValidator(lambda value: like(value, 0.02 * second)), PlainSerializer(to_text)]
Duration = Annotated[Time, AfterValidator(_positive)]
Delay = Annotated[Time, AfterValidator(_not_negative)]
Rate = Annotated[
    Any, PlainValidator(lambda value: like(value, 10 * Hz)), AfterValidator(_not_negative), PlainSerializer(to_text)
]
