"""Brian2's Synapses, with derivatives, delays for continuous equations, and sums that add up."""

from collections.abc import Iterable, Mapping
from typing import Any

import brian2 as b2
import numpy as np
from brian2.core.names import find_name
from brian2.core.variables import Variable
from brian2.synapses.synapses import StateUpdater
from brian2.utils.stringtools import get_identifiers

from ct_brian.language.checks import read_duration, read_equations
from ct_brian.language.constants import borrow_constants
from ct_brian.language.derivatives import Lowering
from ct_brian.language.group import ContinuousGroup
from ct_brian.language.history import History, delayed
from ct_brian.language.inputs import NeuronInputs, neuron_variables
from ct_brian.language.mixins import CopiesResults, point_to_script
from ct_brian.language.notation import greek_names
from ct_brian.language.past import add_past_values
from ct_brian.language.plain_sums import PlainSum
from ct_brian.language.schedule import SLOT, SYNAPSE_ORDER, Scheduled
from ct_brian.language.scope import Bindings, GroupRange, Scope, Span, add_array
from ct_brian.language.steps import BRIAN_DEFAULT, STARTED, SecondOrder, choose_method, previous, right_hand_sides
from ct_brian.language.sums import Sum, add_constants_over_dt
from ct_brian.language.supervisor import SupervisedRun, Supervisor

logger = b2.get_logger("brian2.ct_brian")


class _Step(Scheduled, StateUpdater):
    """The synaptic equations, after the neurons have been sampled and before they advance."""

    is_step = True

    def __init__(self, owner: "Synapses", method: Any, method_options: dict[str, Any] | None) -> None:
        super().__init__(owner, method, owner.clock, SYNAPSE_ORDER, method_options)
        self.when = SLOT
        self.float_freely(owner)

    @property
    def variables(self) -> Bindings:
        return self.group._bindings()

    def reads(self) -> list[Span]:
        return self.group._spans(self.group.equations.identifiers | self.group._linked_variables)

    def writes(self) -> list[Span]:
        return [Span(self.group.variables[name]) for name in self.group.equations.diff_eq_names]


class Synapses(CopiesResults, ContinuousGroup, b2.Synapses):
    """Synapses whose equations may read derivatives such as `do_post/dt`.

    The arguments are those of `brian2.Synapses`, with these additions:

    - `delay`, or `synapses.delay = ...`, also delays every `_pre` value that the continuous equations read.
    - `method` may be "second_order". The default is exact for an equation that is linear in its own variable.
    - `smoothing` is the time constant of a low-pass filter that a variable passes before it is differentiated. Without
      it the derivative of a noisy variable is refused; `0*ms` accepts it unfiltered.

    Several of these objects may sum into one variable. A mistake in the equations raises `InputError`.

    Examples:
        >>> cells = ct.NeuronGroup(10, "o = sin(2*pi*5*Hz*t + i) : 1")
        >>> links = ct.Synapses(cells, cells, "dc/dt = abs(do_post/dt)*(o_pre - c) : 1 (clock-driven)", delay=2*ms)
        >>> links.connect()
    """

    state_updater: StateUpdater | None

    def __init__(
        self,
        source: b2.Group,
        target: b2.Group | None = None,
        model: str | b2.Equations | None = None,
        on_pre: Any = None,
        pre: Any = None,
        on_post: Any = None,
        post: Any = None,
        connect: None = None,
        delay: Any = None,
        on_event: Any = "spike",
        multisynaptic_index: str | None = None,
        namespace: dict[str, Any] | None = None,
        dtype: Any = None,
        codeobj_class: Any = None,
        dt: b2.Quantity | None = None,
        clock: b2.Clock | None = None,
        order: int = 0,
        method: Any = BRIAN_DEFAULT,
        method_options: dict[str, Any] | None = None,
        name: str = "synapses*",
        *,
        smoothing: b2.Quantity | None = None,
    ) -> None:
        owner = f"Synapses '{find_name(name)}'"
        self.user_equations = written = read_equations(owner, model)
        own = {name for name, equation in written.items() if "summed" not in equation.flags}
        ends = {"pre": GroupRange.of(source), "post": GroupRange.of(source if target is None else target)}
        self._smoothing = None if smoothing is None else read_duration(owner, "smoothing", smoothing)
        self._lowering = lowering = Lowering(owner, Scope(own, ends), written, model, bool(self._smoothing))
        self._greek = greek_names(model, on_pre, on_post) | getattr(model, "greek", set())
        method = choose_method(owner, method, lowering.equations, _varying_inputs(lowering), len(lowering.solved))
        delay, own_delay = _split_delay(owner, delay, on_pre or pre)
        super().__init__(
            source,
            target,
            lowering.equations,
            on_pre=_lower_pathways(lowering, on_pre, "on_pre"),
            pre=pre,
            on_post=_lower_pathways(lowering, on_post, "on_post"),
            post=post,
            connect=connect,
            delay=delay,
            on_event=on_event,
            multisynaptic_index=multisynaptic_index,
            namespace=namespace,
            dtype=dtype,
            codeobj_class=codeobj_class,
            dt=dt,
            clock=clock,
            order=order,
            method=method,
            method_options=method_options,
            name=name,
        )
        self.when = "before_start"  # so that `before_run` sizes the delays' arrays before any code refers to them
        Supervisor(self)
        self._inputs = NeuronInputs(self, lowering, self._smoothing or 0.0)
        self._probes = self._inputs.probes
        self._add_delay(own_delay)
        self._past = add_past_values(self, lowering.past, ends)
        self._add_step(method, method_options)
        add_constants_over_dt(self, lowering.equations)
        for variable, plain in self.summed_updaters.items():
            self.contained_objects.remove(plain)
            self.summed_updaters[variable] = Sum(self, lowering.equations[variable], plain)
        point_to_script(self)

    def _create_variables(self, equations: b2.Equations, user_dtype: Any = None) -> None:
        super()._create_variables(equations, user_dtype)
        self.variables._variables.pop("delay", None)  # the target's, which is `delay_post`
        self.variables.indices.pop("delay", None)
        scope = self._lowering.scope
        for side, end in scope.ends.items():  # now, before the pathways copy the subexpressions
            names = [name for name in self.variables if (place := scope.locate(name)) and place.side == side]
            borrow_constants(self, names, end, side)

    def _add_delay(self, seconds: float | None) -> None:
        """The continuous equations share the delay of the pathway 'pre', if there is one."""
        is_read = self._inputs.lines or any(use.place.side == "pre" for use in self._lowering.past.values())
        if seconds is not None:
            self.variables.add_array("delay", 1, b2.second.dim, seconds, np.float64, constant=True, scalar=True)
        elif "pre" in self._synaptic_updaters:
            self.variables.add_reference("delay", self.pre)  # Brian2 2.9 lacks it
        elif is_read:
            own = GroupRange(self.variables)
            add_array(self.variables, "delay", own, "", dimensions=b2.second.dim, dtype=np.float64, constant=True)
        if seconds and not is_read:
            logger.warn(f"{self._lowering.owner}: the delay has no effect, as no equation reads a '_pre' variable.")
        for line in self._inputs.lines:
            line.maybe_set = self.variables["delay"].scalar

    def _add_step(self, method: Any, method_options: dict[str, Any] | None) -> None:
        self._step_state = [STARTED, *map(previous, method.inputs)] if isinstance(method, SecondOrder) else []
        for name in self._step_state:
            add_array(self.variables, name, GroupRange(self.variables), "", dtype=np.float64)
        if self.state_updater is not None:
            self.contained_objects.remove(self.state_updater)
            self.state_updater = _Step(self, method, method_options)
            self.contained_objects.append(self.state_updater)

    def _histories(self) -> list[History]:
        return [*self._inputs.lines, *self._past]

    def reset_derivatives(self) -> None:
        """Start a new trial: what has changed since the last step does not count, and delays forget their history.

        The synapses' own variables keep their values.
        """
        super().reset_derivatives()
        if self._supervisor.run_ is None:
            self._inputs.show({})
        for name in self._step_state:
            self.variables[name].set_value(0)

    def before_run(self, run_namespace: Mapping[str, Any]) -> None:
        super().before_run(run_namespace)
        _warn_of_late_sums(self)

    def _prepare(self, run: SupervisedRun) -> bool:
        self._inputs.prepare(run.network.t_, run.has_operations, run.has_begun)
        if self._has_paused:  # the inputs that a second-order step has noted are old
            for name in self._step_state:
                self.variables[name].set_value(0)
        return super()._prepare(run)

    def _finish(self) -> None:
        self._inputs.finish()

    def check_variable_write(self, variable: Variable) -> None:
        super().check_variable_write(variable)
        if variable is self.variables.get("delay"):
            self._is_outdated = True
            for line in self._inputs.lines:
                line.maybe_set = True

    def _resize(self, number: int) -> None:
        super()._resize(number)
        self._is_outdated = True

    def _restore_from_full_state(self, state: Mapping[str, Any]) -> None:
        super()._restore_from_full_state(state)
        self._inputs.show({})

    def _spans(self, names: Iterable[str], any_delay: bool = False) -> list[Span]:
        return self._inputs.spans(names, any_delay)

    def _bindings(self) -> Bindings:
        return self._inputs.bindings()


def _warn_of_late_sums(synapses: Synapses) -> None:
    """Warn of a sum of Brian2's own that is read one step late, because the user has scheduled code before it."""
    stages = [stage for stage in synapses._contained_objects if isinstance(stage, Scheduled)]
    read = {span.variable for stage in stages for span in stage.reads()}
    for other in synapses._supervisor.current.neighbours():
        if isinstance(other, PlainSum) and not other.pinned and other._when == "groups" and other.target_var in read:
            logger.warn(
                f"Synapses '{synapses.name}' see '{other.target_var.name}' one step late, because Brian2's own "
                f"Synapses '{other.group.name}' sum it after objects whose `when` or `order` has been set. Make those "
                "with ct.Synapses too.",
                once=True,
            )


def _varying_inputs(lowering: Lowering) -> list[str]:
    """What the differential equations read that has a new value at each step, apart from time and changes."""
    read = {name for code in right_hand_sides(lowering.equations).values() for name in get_identifiers(code)}
    own = {name for name, equation in lowering.equations.items() if {"constant over dt", "linked"} & {*equation.flags}}
    return sorted(read & (own | neuron_variables(lowering).keys() | set(map(delayed, lowering.past))))


def _split_delay(owner: str, delay: Any, on_pre: Any) -> tuple[Any, float | None]:
    """The delays for Brian2's pathways, and the one for 'pre' if there is no such pathway to hold it."""
    has_pathway = "pre" in on_pre if isinstance(on_pre, Mapping) else bool(on_pre)
    delays = dict(delay) if isinstance(delay, Mapping) else {"pre": delay}
    if delays.get("pre") is None:
        return delay, None
    seconds = read_duration(owner, "delay", delays["pre"])
    if has_pathway:
        return delay, None
    del delays["pre"]
    return delays, seconds


def _lower_pathways(lowering: Lowering, code: Any, where: str) -> Any:
    if isinstance(code, Mapping):
        return {name: lowering.statements(text, f"{where} '{name}'") for name, text in code.items()}
    return lowering.statements(code, where)
