"""Turns equations as papers print them into the text that Brian2 reads."""

# The signs of print look like those of ASCII.
# ruff: noqa: RUF001, RUF002

import ast
import keyword
import re
import unicodedata
from collections.abc import Iterable
from typing import NamedTuple

from ct_brian.errors import InputError
from ct_brian.language.expressions import names_in, parse, slope, tidy, without

_SIGNS = str.maketrans(
    {"^": "**", "≤": "<=", "≥": ">=", "≠": "!=", "√": "sqrt", "∞": "inf", "∣": "|", "∕": "/", "÷": "/"}
    | dict.fromkeys("−–", "-")
    | dict.fromkeys("·⋅×∗", "*")
)
_SUPERSCRIPT = re.compile("[⁻⁺]?[⁰¹²³⁴⁵⁶⁷⁸⁹]+")
_UNIT_WITH_GREEK = re.compile(r"μ[AFMSVms]|[kMG]Ω")
_LETTER_NAMES = {"lamda": "lam", "final sigma": "sigma"}
_TOKEN = re.compile(r"\s+|\w+|.", re.DOTALL)
_COMMENT = re.compile(r"#.*")
# An equation ends with the line of its colon; Brian2 lets the flags follow on the next.
_EQUATION = re.compile(r"(\s*)([^:]*)(:[^\n]*(?:\s*\([\w ,-]*\)[ \t]*$)?|$(?!\n))", re.MULTILINE)
_EQUALS = re.compile(r"(?<![<>=!])=(?!=)")
_DERIVATIVE = re.compile(r"\bd\s*([A-Za-z]\w*)\s*(?:\(\s*t\s*\)\s*)?/\s*dt\b")
_PLAIN = re.compile(r"\s*([A-Za-z_]\w*)\s*(?:\(\s*t\s*\)\s*)?")
_HIGHER_DERIVATIVE = re.compile(r"\bd\s*(?:\*\*\s*)?\(?([2-9])\)?\s*([A-Za-z]\w*)\s*/\s*dt\s*(?:\*\*\s*)?\(?\1")
_UNKNOWN = "_unknown"


class NotationError(InputError):
    """Text that cannot be read. `line` counts from 1 in the text as it was given, and `problem` does not name it."""

    def __init__(self, problem: str, line: int = 1) -> None:
        super().__init__(problem, line)
        self.problem, self.line = problem, line

    def __str__(self) -> str:
        return f"line {self.line}: {self.problem}"


def standard_form(equations: str) -> str:
    """Equations in printed notation, in the form that Brian2 reads.

    The left-hand side may be anything that is linear in one derivative; the unit is that of its variable. Bars, `^`
    and Greek letters are as in `standard_expression`. Comments are dropped, and each equation stays on its line.
    `flow(v)`, `x(t - tau)` and derivatives on the right-hand side stay: the classes of the language read those.

    Examples:
        >>> standard_form("τ*du/dt + u = |I|^2 : 1")
        'du/dt = (abs(I) ** 2 - u) / tau : 1'

    Raises:
        NotationError: With the line, and what to write there.
    """
    text = _COMMENT.sub("", equations)
    parts, line = [], 1
    for found in _EQUATION.finditer(text):
        line += found[1].count("\n")
        parts.append(_split(found[1], found[2], found[3], line))
        line += (found[2] + found[3]).count("\n")
    unknowns = _choose_unknowns(parts)
    return "".join(_rewrite(part, unknowns.get(number)) for number, part in enumerate(parts))


def standard_expression(code: str) -> str:
    """An expression, or statements, with `abs(x)` for `|x|`, `**` for `^`, and names for Greek letters.

    Examples:
        >>> standard_expression("|v − θ|² > 1")
        'abs(v - theta)**2 > 1'
    """
    code = _COMMENT.sub("", code).translate(_SIGNS)
    if not code.isascii():
        code = _SUPERSCRIPT.sub(lambda power: f"**{unicodedata.normalize('NFKC', power[0]).translate(_SIGNS)}", code)
        code = re.sub(r"\w+", lambda name: spell(name[0]), unicodedata.normalize("NFKC", code))
    if odd := re.search(r"[^\x00-\x7f]|'", code):
        is_dot = odd[0] in "'′" or "DOT ABOVE" in unicodedata.name(odd[0], "")
        mend = "Write a derivative as dx/dt." if is_dot else "Use ASCII or Greek letters."
        raise NotationError(f"cannot read the sign {odd[0]!r}. {mend}", code.count("\n", 0, odd.start()) + 1)
    return _without_bars(code) if "|" in code else code


def spell(name: str) -> str:
    """A name with its Greek letters written out. `λ` is `lam`, as Python reserves the word; `μA` and `MΩ` are units.

    Examples:
        >>> spell("τ_m"), spell("Δw"), spell("μF")
        ('tau_m', 'Deltaw', 'uF')
    """
    if name.isascii():
        return name
    name = unicodedata.normalize("NFKC", name)
    if _UNIT_WITH_GREEK.fullmatch(name):
        return name.replace("μ", "u").replace("Ω", "ohm")
    return "".join(map(_spell_letter, name))


def greek_key(name: str, *namespaces: Iterable[str] | None) -> str | None:
    """The first key with Greek letters that is spelt as `name`."""
    keys = (key for namespace in namespaces for key in namespace or ())
    return next((key for key in keys if not key.isascii() and spell(key) == name), None)


def greek_names(*texts: object) -> frozenset[str]:
    """The spellings of the names with Greek letters in some code."""
    code = _SUPERSCRIPT.sub(" ", _COMMENT.sub("", "\n".join(text for text in texts if isinstance(text, str))))
    return frozenset(spell(name) for name in re.findall(r"\w+", code) if not name.isascii())


def _spell_letter(letter: str) -> str:
    greek = re.fullmatch(r"greek (small|capital) letter ((?:final )?\w+)", unicodedata.name(letter, "").lower())
    if greek is None:
        return letter
    name = _LETTER_NAMES.get(greek[2], greek[2])
    return name if greek[1] == "small" else name.capitalize()


def _without_bars(code: str) -> str:
    """A bar closes if it follows a value and one is open within the same parentheses. Otherwise it opens."""
    result: list[str] = []
    opened: list[str] = []
    after_value = after_bar = False
    for token in _TOKEN.findall(code):
        if token.isspace():
            if "\n" in token and not opened:
                after_value = after_bar = False
            result.append(token)
            continue
        is_word = (token[0].isalnum() or token[0] == "_") and token not in ("and", "or", "not")
        closes = token == "|" and after_value and opened[-1:] == ["|"]
        if token == "|" and after_value and not (closes or after_bar):
            opened.append(token)  # between two values it could mean "or", so it is left without a partner
            break
        if after_bar and not closes and (is_word or token in "(|"):
            result.append("*")
        if closes or (token == ")" and opened[-1:] == ["("]):
            opened.pop()
        elif token in "|(":
            opened.append(token)
        result.append(")" if closes else "abs(" if token == "|" else token)
        after_value, after_bar = closes or is_word or token in ").", closes
    if "|" in opened:
        raise NotationError(
            "a bar has no partner. Write an absolute value as k*|x| or k*abs(x), and a choice with 'or'."
        )
    return "".join(result)


class _Printed(NamedTuple):
    """One equation, with its signs already in ASCII. `right` is None where there is no equals sign."""

    space: str
    left: str
    right: str | None
    unit: str
    line: int

    @property
    def defines(self) -> str | None:
        """Its variable, if the left-hand side is that or its derivative alone."""
        found = _DERIVATIVE.fullmatch(self.left.strip()) or _PLAIN.fullmatch(self.left)
        return found[1] if found else None


def _split(space: str, equation: str, unit: str, line: int) -> _Printed:
    try:
        left, *right = _EQUALS.split(standard_expression(equation), maxsplit=1)
        unit = standard_expression(re.sub("[ΩΩ]", "ohm", unit))
    except NotationError as error:
        raise NotationError(error.problem, line + error.line - 1) from None
    if higher := _HIGHER_DERIVATIVE.search(left):
        name = higher[2]
        raise NotationError(
            f"write a higher derivative as equations of first order, such as d{name}/dt = {name}_rate and "
            f"d{name}_rate/dt = ...",
            line,
        )
    return _Printed(space, left, right[0] if right else None, unit, line)


def _choose_unknowns(parts: list[_Printed]) -> dict[int, str]:
    """Gives each equation with a longer left-hand side the first derivative there that no other equation needs."""
    defined = {part.defines for part in parts}
    choices = {
        number: [name for name in _DERIVATIVE.findall(part.left) if not name.endswith(("_pre", "_post"))]
        for number, part in enumerate(parts)
        if part.right is not None and part.defines is None
    }
    holder: dict[str, int] = {}

    def assign(number: int, tried: set[str | None]) -> bool:
        for name in sorted(choices[number], key=holder.__contains__):
            if name not in tried:
                tried.add(name)
                if name not in holder or assign(holder[name], tried):
                    holder[name] = number
                    return True
        return False

    for number, names in choices.items():
        if not assign(number, set(defined)):
            left = " ".join(parts[number].left.split())
            problem = (
                f"each derivative in '{left}' is of a variable that has another equation."
                if names
                else f"'{left}' cannot stand on the left. Put one variable there, or terms with its derivative."
            )
            raise NotationError(problem, parts[number].line)
    return {number: name for name, number in holder.items()}


def _rewrite(part: _Printed, unknown: str | None) -> str:
    if part.right is None:
        return part.space + part.left + part.unit
    right = _with_products(part.right)
    if unknown is None:
        return f"{part.space}{re.sub(r'[(] *t *[)]', '', part.left)}={right}{part.unit}"
    left = _DERIVATIVE.sub(lambda found: _UNKNOWN if found[1] == unknown else found[0], _with_products(part.left))
    tree, value = _parse(left, part.left, part.line), ast.unparse(_parse(right, part.right, part.line))
    coefficient = slope(tree, _UNKNOWN)
    if coefficient is None or _UNKNOWN not in names_in(tree):
        raise NotationError(f"the left-hand side '{part.left.strip()}' must be linear in d{unknown}/dt.", part.line)
    if (rest := without(tree, _UNKNOWN)) is not None:
        value = f"-({ast.unparse(rest)})" if value == "0" else f"({value}) - ({ast.unparse(rest)})"
    value = tidy(value if coefficient == "1" else f"({value})/({coefficient})")
    return f"{part.space}d{unknown}/dt = {value} {part.unit}" + "\n" * (part.left + part.right).count("\n")


def _with_products(code: str) -> str:
    """Writes `du(t)/dt` as `du/dt`, and puts the sign into `tau du/dt`."""
    code = re.sub(r"\b(d[A-Za-z]\w*) *\( *t *\)(?= */ *dt\b)", r"\1", code)
    return re.sub(
        r"(\w+|\))[ \t]+(?=d[A-Za-z]\w* */ *dt\b(?! *=[^=]))",
        lambda found: found[0] if keyword.iskeyword(found[1]) else f"{found[1]}*",
        code,
    )


def _parse(code: str, written: str, line: int) -> ast.expr:
    try:
        return parse(" ".join(code.split()))
    except (SyntaxError, RecursionError, MemoryError):
        if _EQUALS.search(written):
            raise NotationError("the equation has no unit. End it with one, such as ': 1' or ': volt'.", line) from None
        raise NotationError(f"cannot read '{written.strip()}'. Is a '*' or a parenthesis missing?", line) from None
