"""`x(t - tau)`: the value that a variable had earlier, with a delay that is written in the equation."""

import ast
from collections.abc import Mapping
from string import Template
from typing import Any, NamedTuple

import brian2 as b2
import numpy as np
from brian2.codegen.codeobject import create_runner_codeobj
from brian2.core.variables import Variable
from brian2.groups.group import Group
from brian2.parsing.expressions import parse_expression_dimensions
from brian2.utils.stringtools import get_identifiers

from ct_brian.errors import InputError
from ct_brian.language.expressions import is_name, slope, tidy, without
from ct_brian.language.history import DelayedSignal, History, delayed
from ct_brian.language.schedule import CodeBlock
from ct_brian.language.scope import INDEX, GroupRange, Place, Span, add_array, in_cpp, leaves, size_in_cpp, title

_OUT_OF_REACH = (
    "the delay in '{}' became negative, or longer than the history that is kept, so the results are wrong from then "
    "on. Call keep_history(longest_delay) before the run."
)
_STANDALONE = Template("""for (size_t k = 0; k < $size; k++) if ($missed[k]) {
    std::cerr << "$message" << std::endl;
    return 1;
}""")


class PastUse(NamedTuple):
    """One `x(t - tau)` of a model."""

    place: Place
    delay: str  # code
    written: str
    where: str


def delay_in(time: ast.expr) -> str | None:
    """The `tau` of `t - tau`; None for `t` itself."""
    if is_name(time, "t"):
        return None
    if slope(time, "t") != "1" or (rest := without(time, "t")) is None:
        return tidy(f"t - ({ast.unparse(time)})")
    is_negated = isinstance(rest, ast.UnaryOp) and isinstance(rest.op, ast.USub)
    return ast.unparse(rest.operand) if is_negated else tidy(f"-({ast.unparse(rest)})")  # type: ignore[attr-defined]


class PastValue(History):
    """The history of one variable, read with a delay that the code computes: one for all, or one for each element."""

    most_blocks = 5

    def __init__(self, owner: Group, label: str, use: PastUse, end: GroupRange) -> None:
        self.use, side = use, use.place.side
        # What a Synapses reads of its source is late by its own delay already.
        is_late = side == "pre" and "delay" not in get_identifiers(use.delay)
        self.code = f"delay + ({use.delay})" if is_late else use.delay
        like = end.describe(use.place.variable)
        signals = {label: DelayedSignal(use.place.variable, like, False)}
        super().__init__(owner, label, end, end.group.clock, signals, f"_{label}_delay")
        own = GroupRange(self.arrays)
        self.is_shared = all(variable.scalar for variable in self._read_by_delay())
        self.varies = any(not (variable.constant and variable.read_only) for variable in self._read_by_delay())
        if self.is_shared:
            self.arrays.add_array(self.delay, size=1, dimensions=b2.second.dim, dtype=np.float64, scalar=True)
        else:
            add_array(self.arrays, self.delay, own, "", dimensions=b2.second.dim, dtype=np.float64)
        readers = (end, side) if self.is_shared else (own, "")
        add_array(self.arrays, delayed(label), *readers, dimensions=like.dim, dtype=like.dtype)
        for name in ("read", "missed"):
            add_array(self.arrays, self._name(name), *readers, dtype=np.int32)

    def _read_by_delay(self) -> list[Variable]:
        """The variables that the delay's expression reads, with a placeholder for each that is yet to be linked."""
        names, linked = list(leaves(get_identifiers(self.code), self.arrays)), self.arrays.owner._linked_variables
        return [self.arrays.get(name, Variable(name)) for name in names if name in self.arrays or name in linked]

    def prepare(self, now: float, namespace: Mapping[str, Any]) -> None:
        owner = self.arrays.owner
        variables = owner.resolve_all(get_identifiers(self.code), namespace, user_identifiers=set())
        try:
            is_time = parse_expression_dimensions(self.code, variables) is b2.second.dim
        except b2.DimensionMismatchError:
            is_time = False
        if not is_time:
            raise InputError(f"{title(owner)}, {self.use.where}: the delay in '{self.use.written}' must be a time.")
        code = f"{self.delay} = {self.code}"
        create_runner_codeobj(owner, code, "stateupdate", namespace, user_code="", check_units=False)()
        self.fit(now, False)
        if self.recall.looped and not self.standalone and self.lags().min(initial=1) < 1:
            raise InputError(
                f"{title(owner)}, {self.use.where}: through '{self.use.written}', a value depends on itself. That "
                "needs a delay of at least one step."
            )

    def check_reach(self) -> None:
        """Raise an error if a delay that varies has reached beyond the history. That is known only after the steps."""
        if not (self.varies and self.is_kept):
            return
        missed = self._array("missed")
        message = f"{title(self.arrays.owner)}, {self.use.where}: {_OUT_OF_REACH.format(self.use.written)}"
        if self.standalone:
            text = message.replace("\\", "\\\\").replace('"', '\\"')
            code = _STANDALONE.substitute(size=size_in_cpp(missed), missed=in_cpp(missed), message=text)
            self.arrays.device.insert_code("main", code)
        elif missed.get_value().any():
            missed.set_value(0)
            raise InputError(message)

    def read_for_reading(self) -> list[Span]:
        return self.arrays.owner._spans(get_identifiers(self.code))

    def reading(self) -> list[CodeBlock]:
        owner, side = self.arrays.owner, self.use.place.side
        bindings = self.bindings("_read").bind("_delay", self.arrays[self.delay])
        bindings.bind("_missed", self._array("missed"))
        lines = ["_steps = _delay/_spacing + 0.5", "_lag = int(clip(1.0*int(_steps), 0.0, _rows - 1.0))"]
        renewal = []
        if self.varies:
            too_short = f"_steps < {int(self.recall.looped)}"
            lines.append(f"_missed = int(_missed > 0 or {too_short} or (_steps >= _rows and _known >= _rows))")
            renewal = [CodeBlock(owner, [f"{self.delay} = {self.code}"], owner._bindings())]
        if self.is_shared or not side:
            return renewal + self.fetching(self.end.group, bindings, lines, self.element)
        return renewal + self.fetching(owner, bindings, lines, INDEX[side])


def add_past_values(owner: Group, uses: Mapping[str, PastUse], ends: Mapping[str, GroupRange]) -> list[PastValue]:
    """Makes a history for each of `uses` that the owner does not have yet."""
    return [
        PastValue(owner, label, use, ends.get(use.place.side, GroupRange(owner.variables)))
        for label, use in uses.items()
        if delayed(label) not in owner.variables
    ]
