"""Refuses the derivative of a variable that white noise reaches unfiltered: its variation grows as dt shrinks."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from brian2.core.base import BrianObject
from brian2.core.variables import ArrayVariable, Subexpression
from brian2.equations.equations import DIFFERENTIAL_EQUATION
from brian2.groups.group import CodeRunner, Group
from brian2.groups.neurongroup import SubexpressionUpdater
from brian2.synapses.synapses import SummedVariableUpdater
from brian2.utils.stringtools import get_identifiers

from ct_brian.errors import InputError
from ct_brian.language.derivatives import Lowering
from ct_brian.language.history import delayed
from ct_brian.language.scope import GroupRange, leaves
from ct_brian.language.steps import RANDOM, is_white_noise
from ct_brian.language.sums import ConstantOverDt, Sum

_STATEMENT = re.compile(r"(\w+)\s*[-+*/]?=(?!=)([^;\n]*)")
_PER_ROOT_DT = re.compile(r"sqrt\([^()]*\bdt\b|\bdt\s*\*\*")  # how a draw per step is scaled to white noise


class _Writer(NamedTuple):
    """An expression that a variable takes its value from at every step."""

    variable: ArrayVariable
    group: Group
    code: str


def check_noise(group: Group, lowering: Lowering, members: Iterable[BrianObject]) -> None:
    if not lowering.uses:
        return
    writers = [writer for runner in members for writer in _writers(runner)]
    for use in lowering.uses:
        for token, place in use.places.items():
            end = lowering.scope.ends.get(place.side, GroupRange(group.variables))
            is_measured = any(change.place == place for change in lowering.changes.values())
            if source := is_measured and _noise_in(end.group, place.variable, writers):
                raise InputError(
                    f"{lowering.owner}, {use.where}: {source} reaches '{place}' unfiltered, so '{token}/dt' grows "
                    "without limit as dt shrinks. Pass smoothing=2*ms to low-pass the variable first, or "
                    "smoothing=0*ms to accept a result that depends on dt."
                )


def _writers(runner: CodeRunner) -> Iterator[_Writer]:
    for past in getattr(runner, "_past", ()):
        yield _Writer(runner.variables[delayed(past.label)], past.end.group, past.use.place.variable)
    if isinstance(runner, Sum | ConstantOverDt):
        yield _Writer(runner.writes()[0].variable, runner.owner, runner.equation.expr.code)
    elif isinstance(runner, SummedVariableUpdater):
        yield _Writer(runner.target_var, runner.group, runner.expression.code)
    elif type(runner) in (CodeRunner, SubexpressionUpdater) and _runs_every_step(runner):
        statements = _STATEMENT.findall(re.sub(r"#.*", "", runner.abstract_code))
        temporary: dict[str, str] = {}
        for name, code in statements:
            code = " ".join([code, *(temporary[used] for used in get_identifiers(code) & temporary.keys())])
            if name in runner.group.variables:
                yield _Writer(runner.group.variables[name], runner.group, code)
            else:
                temporary[name] = f"{temporary.get(name, '')} {code}"


def _runs_every_step(runner: CodeRunner) -> bool:
    """Whether it runs in every step of its group. Noise from a slower clock is constant in between, so not white."""
    return getattr(runner.clock, "dt_", float("inf")) <= runner.group.clock.dt_


def _noise_in(group: Group, code: str, writers: list[_Writer]) -> str | None:
    """For an error message: the noise that reaches an expression without passing through a differential equation."""
    for holder, text in _sources(group, code, writers):
        if drawn := sorted(RANDOM & get_identifiers(text)):
            return f"the {drawn[0]}() that '{holder.name}' draws at every step"
        for name in sorted(get_identifiers(text)):
            if noise := _drives(holder.variables.get(name), writers):
                return noise
    return None


def _drives(variable: object, writers: list[_Writer]) -> str | None:
    """For an error message: the white noise in a variable's own differential equation."""
    if not isinstance(variable, ArrayVariable):
        return None
    owner = variable.owner
    equation = (getattr(owner, "equations", None) or {}).get(variable.name)
    if equation is None or equation.type != DIFFERENTIAL_EQUATION:
        return None
    where = f"in the equation for '{variable.name}' of '{owner.name}'"
    if white := sorted(filter(is_white_noise, leaves(equation.identifiers, owner.variables))):
        return f"the noise '{white[0]}' {where}"
    text = " ".join(text for _, text in _sources(owner, equation.expr.code, writers))
    return f"the white noise {where}" if RANDOM & get_identifiers(text) and _PER_ROOT_DT.search(text) else None


def _sources(group: Group, code: str, writers: Iterable[_Writer]) -> Iterator[tuple[Group, str]]:
    """An expression, and all those that it takes its value from."""
    seen: set[int] = set()
    waiting = [(group, code)]
    while waiting:
        holder, text = waiting.pop()
        yield holder, text
        for name in sorted(get_identifiers(text)):
            variable = holder.variables.get(name)
            if variable is None or id(variable) in seen:
                continue
            seen.add(id(variable))
            if isinstance(variable, Subexpression):
                waiting.append((holder, variable.expr))
            waiting += [(writer.group, writer.code) for writer in writers if writer.variable is variable]
