"""A rule file as one discrete step on a Synapses.

Within a step, whatever runs in the slot "start" comes before the rule, and the slot "groups" comes after it.
"""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ct_brian.catalog.build import build_synapses
from ct_brian.catalog.models import Model, Rule

SMALLEST_RANGE = 1e-12
_DERIVATIVE = re.compile(r"\bd(\w+)_(pre|post)\b")


@dataclass(frozen=True)
class Change:
    """How the change of a neuron's variable, `do_post` in a rule, is taken from its value at each step.

    The conditions are expressions of the neuron's variables that are 0 or 1.
    """

    continues: str = "int(t_in_timesteps > 0)"
    """Whether the step has one before it. If not, there is no change."""
    normalise: bool = False
    """Divides the change by the range that the variable has covered so far."""
    widens: str = "1"
    """Whether the step counts towards that range."""

    def track(self, group: Any, variable: str, memory: float) -> None:
        """Keeps `<variable>_change` up to date in the group, and with `normalise`, `_low` and `_high` too.

        The variable first passes a low-pass filter that keeps the share `memory` of its last value.
        """
        change, last, low, high = (f"{variable}_{suffix}" for suffix in ("change", "last", "low", "high"))
        if change in group.variables:
            return
        starts = {change: 0.0, last: 0.0} | ({low: np.inf, high: -np.inf} if self.normalise else {})
        for name, start in starts.items():
            dimensions = group.variables[variable].dim
            group.variables.add_array(name, len(group), dimensions, values=np.full(len(group), start))
        lag = f" + {memory!r}*({self.continues})*({last} - {variable})" if memory else ""
        code = [f"_now = {variable}{lag}", f"{change} = ({self.continues})*(_now - {last})", f"{last} = _now"]
        if self.normalise:
            code += [
                f"_far = 1e300*(1 - {self.widens})",
                f"{low} = clip(_now + _far, -inf, {low})",
                f"{high} = clip(_now - _far, {high}, inf)",
                f"{change} /= clip({high} - {low}, {SMALLEST_RANGE}, inf)",
            ]
        group.run_regularly("\n".join(code), when="before_groups", order=100)


def rule_synapses(
    rule: Rule,
    source: Any,
    target: Any,
    *,
    change: Change = Change(),
    method: str | None = "euler",
    sums: Mapping[str, int] | None = None,
    **options: Any,
) -> Any:
    """Connected synapses on the target's clock that take one step of the rule at each of its steps.

    Args:
        rule: The model. Euler's method makes Eq. 3 of the causality trace and Eq. 5 of the eligibility trace.
        source: The presynaptic group, which may be the target.
        target: The postsynaptic group. The first rule to read the change of a group's variable sets how it is taken.
        change: How the rule's derivatives are taken.
        method: The integration method, or `None` for the rule's own, as in continuous time.
        sums: The summed variables of `extra`, such as `"I_post"`, each with its order in the slot "start".
        **options: Passed to `build_synapses`: `x`, `extra`, `connect`, `namespace` and so on.
    """

    def as_change(derivative: re.Match[str]) -> str:
        variable, side = derivative.groups()
        group = source if side == "pre" else target
        if variable not in group.variables or f"d{variable}" in group.variables:
            return derivative[0]
        change.track(group, variable, filter_memory(rule, target.clock.dt))
        return f"{variable}_change_{side}"

    stepped = rule.model_copy(update={"equations": _DERIVATIVE.sub(as_change, rule.equations)})
    options |= {"method": method} if method else {}
    synapses = build_synapses(stepped, source, target, clock=target.clock, **options)
    schedule_sums(synapses, sums or {})
    return synapses


def schedule_sums(synapses: Any, orders: Mapping[str, int]) -> None:
    """Moves each of these summed variables to its order in the slot "start"."""
    for name, order in orders.items():
        synapses.summed_updaters[name].when, synapses.summed_updaters[name].order = "start", order


def matrix_of(synapses: Any, name: str) -> np.ndarray:
    """A variable of all-to-all synapses, as a view indexed [target, source]."""
    return synapses.variables[name].get_value().reshape(-1, len(synapses.target)).T


def filter_memory(rule: Rule, dt: Any) -> float:
    """The share of its last value that the rule's smoothing keeps in a step."""
    return math.exp(-float(dt / rule.smoothing)) if rule.smoothing else 0.0


def reads_change(rule: Rule) -> bool:
    """Whether the rule reads the derivative of a neuron's variable."""
    return any(_DERIVATIVE.fullmatch(name) for line in rule.lines for name in line.reads)


def fade_code(model: Model, group: Any, *, discount: str = "1", continues: str = "1") -> str:
    """Statements, to run before the rule's step, that discount its readout and restart its state.

    Args:
        model: A rule, or a neuron, which has nothing to discount.
        group: The model's synapses or neurons, still at their starting values.
        discount: Multiplies the readout, or the variables of which it is made (Eq. 7 and 9).
        continues: Where this is 0, the model's whole state returns to its starting values.
    """
    discounted = _state_behind(model, model.readout) if isinstance(model, Rule) else set()
    code = []
    for name in model.variables:
        if name not in group.equations.diff_eq_names:
            continue
        code.append(f"{name} *= ({continues})*({discount if name in discounted else 1})")
        if name in model.initial:
            variable = group.variables[name]
            group.variables.add_array(f"{name}_at_start", len(group), variable.dim, values=variable.get_value())
            code.append(f"{name} += (1 - ({continues}))*{name}_at_start")
    return "\n".join(code)


def _state_behind(rule: Rule, name: str) -> set[str]:
    """The name itself or, if it is a subexpression, the rule's other variables from which it is computed."""
    subexpressions = {line.name: line.reads for line in rule.lines if not (line.is_declaration or line.is_differential)}
    if name not in subexpressions:
        return {name}
    return set().union(*(_state_behind(rule, part) for part in subexpressions[name]))
