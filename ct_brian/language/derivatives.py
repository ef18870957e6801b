"""Finds the derivatives in a model's text, and replaces each by the name of an array of measured changes."""

import ast
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import sympy
from brian2.equations.codestrings import Expression
from brian2.equations.equations import DIFFERENTIAL_EQUATION, SUBEXPRESSION, Equations, SingleEquation
from brian2.equations.refractory import add_refractoriness
from brian2.parsing.statements import parse_statement
from brian2.utils.stringtools import get_identifiers, word_substitute

from ct_brian.errors import InputError, did_you_mean
from ct_brian.language.coupling import solve_loops
from ct_brian.language.expressions import as_product, inline, is_name, names_in, parse, replace_calls, split_off
from ct_brian.language.flows import FLOW, add_flow, as_of_now, flow_of
from ct_brian.language.history import delayed
from ct_brian.language.notation import NotationError, standard_expression, standard_form
from ct_brian.language.past import PastUse, delay_in
from ct_brian.language.scope import Place, Scope
from ct_brian.language.steps import RANDOM, definitions_of


class MeasuredChange(NamedTuple):
    """What is measured of a variable between two steps: its net change, or its total variation."""

    place: Place
    total: bool
    at_threshold: bool  # measured up to the test of the threshold, and not up to the start of the step

    @property
    def stem(self) -> str:
        return f"{self.place}_at_threshold" if self.at_threshold else str(self.place)

    @property
    def array(self) -> str:
        return f"_{'variation' if self.total else 'change'}_{self.stem}"


class DerivativeUse(NamedTuple):
    """An expression with derivatives, kept for the checks that must wait for a run."""

    where: str
    written: str
    lowered: str
    places: dict[str, Place]  # by token, such as "do_post"
    equation: SingleEquation | None


class _Name(str):
    """A variable's name. Brian2's exact solver has SymPy parse it, and SymPy takes `trace` or `beta` for a function."""

    def _sympy_(self) -> sympy.Symbol:
        return sympy.Symbol(str(self))


class Lowering:
    """Rewrites the expressions of one group, and collects the changes that they need."""

    def __init__(
        self,
        owner: str,
        scope: Scope,
        equations: Equations,
        text: object,
        smoothed: bool = False,
        refractory: Any = False,
    ) -> None:
        self.owner = owner
        self.scope = scope
        self.changes: dict[str, MeasuredChange] = {}
        self.uses: list[DerivativeUse] = []
        self.flows: set[str] = set()  # the names that stand for flows of the source or the target
        self.calls_flow = False
        self.past: dict[str, PastUse] = {}  # by label
        self._written = equations
        self.doubts: dict[str, str] = {}  # a name such as `du` over dt -> the message if it is not a constant either
        self._text = standard_form(text.lstrip()) if isinstance(text, str) else ""
        self._carriers: dict[str, str] = {}  # subexpressions with derivatives, put in place so that abs() sees them
        self.refractory: Any = False
        lowered = Equations([self._equation(equation) for equation in equations.ordered])
        can_clamp = refractory is not False
        clamped = {name for name, equation in lowered.items() if can_clamp and "unless refractory" in equation.flags}
        self.solved = solve_loops(owner, lowered, not smoothed, clamped) if self.changes or self.calls_flow else {}
        self.equations = _with_codes(lowered, self.solved)
        if self.solved:
            self._measure_what_is_left()
        self._with_flows = add_refractoriness(self.equations) if can_clamp else self.equations
        self.refractory = self.expression(refractory, "refractory")
        codes = {
            name: self._put_in_flows(equation.expr.code, self.where(name), equation.type != DIFFERENTIAL_EQUATION)
            for name, equation in self.equations.items()
            if equation.expr is not None
        }
        self.equations = _with_codes(self.equations, codes)

    def _measure_what_is_left(self) -> None:
        """Keep the changes that the equations read after loops are solved, with any from the chain rule."""
        used = self.equations.identifiers
        for name in self.equations:
            if (change := MeasuredChange(Place(name, ""), False, False)).array in used:
                self.changes[change.array] = change
        unused = {name: change.place.variable for name, change in self.changes.items() if name not in used}
        self.changes = {name: change for name, change in self.changes.items() if name in used}
        if "xi" not in used:  # it has been renamed
            unused["xi"] = "(second**-0.5)"
        self.uses = [use._replace(lowered=word_substitute(use.lowered, unused)) for use in self.uses]

    def _put_in_flows(self, code: str, where: str, before_update: bool) -> str:
        if FLOW not in code:
            return code
        place, lowered = f"{self.owner}, {where}", code
        for _ in range(len(self.equations) + 1):
            names = [name for name in self.equations if FLOW + name in get_identifiers(lowered)]
            if not names:
                return as_of_now(lowered, self.refractory, self.equations) if before_update else lowered
            flows = {FLOW + name: f"({flow_of(name, self._with_flows, place)})" for name in names}
            lowered = word_substitute(lowered, flows)
        raise InputError(
            f"{place}: flow({names[0]}) depends on itself. Such a loop is solved only where the equations are linear "
            "in each other's flows."
        )

    def expression(self, code: Any, where: str, at_threshold: bool = False) -> Any:
        """The code in Brian2's notation, with derivatives and flows replaced. What is not code stays as it is."""
        text = getattr(code, "code", code)
        if not isinstance(text, str):
            return code
        return self._put_in_flows(self._lower(self.standard(text, where), where, at_threshold, None), where, True)

    def standard(self, code: str, where: str) -> str:
        try:
            return standard_expression(code)
        except NotationError as error:
            raise InputError(f"{self.owner}, {where}: {error.problem}") from None

    def statements(self, code: Any, where: str, at_threshold: bool = False) -> Any:
        text = getattr(code, "code", code)
        if not isinstance(text, str):
            return code
        code = self.standard(text, where)
        is_called = any(map(self.scope.locate, re.findall(r"(\w+)\s*\(", code)))
        if not (is_called or get_identifiers(code) & {"dt", "flow", *self._carriers}):
            return code
        statements = [parse_statement(line.strip()) for line in re.split(r"[;\n]", code) if line.strip()]
        values = [self.expression(value, where, at_threshold) for _, _, value, _ in statements]
        if values == [value for _, _, value, _ in statements]:
            return code
        return "\n".join(f"{parts[0]} {parts[1]} {value}" for parts, value in zip(statements, values, strict=True))

    def _equation(self, equation: SingleEquation) -> SingleEquation:
        if equation.expr is None:
            return equation
        where, code = self.where(equation.varname), equation.expr.code
        lowered = self._lower(code, where, False, equation)
        flags = equation.flags
        if re.search(r"\b_(change|variation|flow|delayed)_", lowered):
            if "event-driven" in flags:
                raise InputError(
                    f"{self.owner}, {where}: an equation that reads a derivative, a flow or a past value must be "
                    "integrated at every step. Write (clock-driven) in place of (event-driven)."
                )
            if equation.type == SUBEXPRESSION and not {"summed", "constant over dt"} & set(flags):
                self._carriers[equation.varname] = code
            flags = [flag for flag in flags if flag != "shared"]  # changes are kept per neuron
        name = _Name(equation.varname)
        return SingleEquation(equation.type, name, equation.dim, equation.var_type, Expression(lowered), flags)

    def where(self, name: str) -> str:
        """How messages name an equation."""
        found = re.search(rf"^[ \t]*(d{name}\s*/\s*dt|{name})\s*=", self._text, re.MULTILINE)
        line = f" (line {self._text[: found.end()].count(chr(10)) + 1})" if found else ""
        return f"equation for '{name}'{line}"

    def _lower(self, code: str, where: str, at_threshold: bool, equation: SingleEquation | None) -> str:
        without_calls = self._lower_calls(code, where, at_threshold)
        tree = self._parse(without_calls, where)
        over_dt = set(_over_dt(tree))
        suffixed = {name for name in names_in(tree) if equation and name.rpartition("_")[2] in self.scope.ends}
        places = {
            name: place
            for name in sorted(over_dt | suffixed)
            if (place := self._differentiated(name, where, name in over_dt))
        }
        if not places:
            return without_calls
        rewriter = _Rewriter(places, at_threshold)
        lowered = ast.unparse(rewriter.visit(tree))
        self.changes |= rewriter.changes
        # For the check of units, a flow stands as its variable over time.
        rates = {FLOW + name: f"({name}/dt)" for name in self.scope.names[""]}
        self.uses.append(DerivativeUse(where, code.strip(), word_substitute(lowered, rates), places, equation))
        return lowered

    def _parse(self, code: str, where: str) -> ast.expr:
        try:
            return parse(code)
        except SyntaxError as error:
            raise InputError(f"{self.owner}, {where}: cannot read '{code.strip()}': {error.msg}.") from error

    def _lower_calls(self, code: str, where: str, at_threshold: bool) -> str:
        """Puts a name in the place of each `flow(v)` and `x(t - tau)`, and their code in the place of the carriers."""
        if any(name == "flow" or self.scope.locate(name) for name in re.findall(r"(\w+)\s*\(", code)):
            tree = replace_calls(self._parse(code, where), lambda call: self._call(call, where, at_threshold))
            code = ast.unparse(tree)
        used = sorted(get_identifiers(code) & self._carriers.keys())
        inner = {name: f"({self._lower_calls(self._carriers[name], self.where(name), at_threshold)})" for name in used}
        return word_substitute(code, inner)

    def _call(self, call: ast.Call, where: str, at_threshold: bool) -> str | None:
        if place := self.scope.locate(ast.unparse(call.func)):
            return self._past(call, place, where, at_threshold)
        if not is_name(call.func, "flow"):
            return None
        place = self.scope.locate(ast.unparse(call.args[0])) if len(call.args) == 1 else None
        if place is None:
            self.doubts["flow"] = (
                f"{self.owner}, {where}: cannot read '{ast.unparse(call)}'. flow() takes the name of one variable, "
                "such as flow(v) or flow(v_post)."
            )
            return None
        self.calls_flow = True
        if not place.side:
            return FLOW + place.variable
        hidden = add_flow(self.scope.ends[place.side].group, place.variable, f"{self.owner}, {where}")
        self.scope.names[place.side].add(hidden)
        self.flows.add(name := str(Place(hidden, place.side)))
        return name

    def _past(self, call: ast.Call, place: Place, where: str, at_threshold: bool) -> str:
        name, written = ast.unparse(call.func), ast.unparse(call)
        if len(call.args) != 1 or "t" not in names_in(call.args[0]):
            raise InputError(
                f"{self.owner}, {where}: cannot read '{written}', as '{name}' is a variable. For a product write "
                f"{name}*(...), and for an earlier value {name}(t - tau)."
            )
        if (delay := delay_in(call.args[0])) is None:
            return name
        if unfit := get_identifiers(delay) & (RANDOM | self._carriers.keys()):
            raise InputError(
                f"{self.owner}, {where}: the delay in '{written}' cannot read '{min(unfit)}'. Put the delay into a "
                "variable of its own, marked (constant over dt)."
            )
        read = get_identifiers(inline(place.variable, definitions_of(self._written))) if at_threshold else set()
        if read & self._written.diff_eq_names:  # these have advanced by a step when the threshold is tested
            delay = f"({delay}) - dt*int(({delay}) >= dt/2)"
        same = [label for label, use in self.past.items() if (use.place, use.delay) == (place, delay)]
        label = same[0] if same else f"past{len(self.past)}"
        self.past.setdefault(label, PastUse(place, delay, written, where))
        return delayed(label)

    def _differentiated(self, name: str, where: str, over_dt: bool) -> Place | None:
        """The variable that a name such as `do_post` is the change of."""
        if not name.startswith("d") or name == "dt":
            return None
        place = self.scope.locate(name[1:])
        if self.scope.locate(name):
            if place and over_dt:
                raise InputError(clash(self.owner, where, name, "a variable"))
            return None
        if place is None:
            self.doubts[name] = f"{self.owner}, {where}: {self._missing(name)}"
        return place

    def _missing(self, token: str) -> str:
        stem, _, side = token[1:].rpartition("_")
        if side in self.scope.ends:
            role = "source" if side == "pre" else "target"
            group, suffix = f"the {role} group '{self.scope.ends[side].group.name}'", f"_{side}"
        else:
            stem, side, group, suffix = token[1:], "", "this group", ""
        hidden = {"N", "i", "t", "dt", "t_in_timesteps", "lastspike", "not_refractory"}
        known = sorted(name for name in self.scope.names[side] - hidden if not name.startswith("_"))
        hint = did_you_mean(f"d{stem}{suffix}/dt", [f"d{name}{suffix}/dt" for name in known])
        return f"'{token}/dt' needs a variable '{stem}' in {group}, which has {', '.join(known) or 'none'}.{hint}"


def _with_codes(equations: Equations, codes: Mapping[str, str]) -> Equations:
    """The same equations, some with another right-hand side."""
    return Equations(
        [
            SingleEquation(old.type, old.varname, old.dim, old.var_type, Expression(codes[name]), old.flags)
            if name in codes and codes[name] != old.expr.code
            else old
            for name, old in equations.items()
        ]
    )


def clash(owner: str, where: str, token: str, what: str) -> str:
    return (
        f"{owner}, {where}: '{token}/dt' could be the derivative of '{token[1:]}', but '{token}' is also the name of "
        f"{what}. Rename '{token}', for example to 'delta_{token[1:]}'."
    )


def _over_dt(tree: ast.expr) -> Iterator[str]:
    """The names in every product that is divided by dt."""
    for node in ast.walk(tree):
        if isinstance(node, ast.BinOp):
            above, below = as_product(node)
            if any(is_name(factor, "dt") for factor in below):
                for factor in above:
                    yield from names_in(factor)


class _Rewriter(ast.NodeTransformer):
    """Replaces each derivative by an array of net changes, or of total variation where only its size counts.

    The two differ when a variable turns round between two of the reader's steps.
    """

    def __init__(self, places: dict[str, Place], at_threshold: bool) -> None:
        self.places = places
        self.at_threshold = at_threshold
        self.changes: dict[str, MeasuredChange] = {}

    def _array(self, token: str, total: bool) -> str:
        change = MeasuredChange(self.places[token], total, self.at_threshold)
        self.changes[change.array] = change
        return change.array

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return ast.Name(self._array(node.id, total=False)) if node.id in self.places else node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        match node:
            case ast.Call(ast.Name("abs"), [argument]) if variation := self._variation(argument):
                return parse(variation)
            case ast.Call(ast.Name("clip"), [argument, low, high]) if sign := _half_line(low, high):
                if variation := self._variation(argument):
                    return parse(f"({ast.unparse(self.visit(argument))} {sign} {variation})/2")
        return self.generic_visit(node)

    def _variation(self, node: ast.expr) -> str | None:
        """The absolute value of a multiple of one derivative."""
        split = split_off(node, set(self.places))
        if split is None or not isinstance(split[1], ast.Name):
            return None
        array, scale = self._array(split[1].id, total=True), str(split[0])
        return {"1": array, "1 / dt": f"{array}/dt"}.get(scale, f"{array}*abs({scale})")


def _half_line(low: ast.expr, high: ast.expr) -> str | None:
    """ "+" if clip() keeps just the rises, "-" if just the falls."""

    def has(node: ast.expr, *texts: str) -> bool:
        return any(ast.unparse(factor) in texts for factor in as_product(node).above)

    if has(low, "0", "0.0") and has(high, "inf"):
        return "+"
    return "-" if has(low, "inf") and has(high, "0", "0.0") else None
