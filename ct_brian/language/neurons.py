"""Brian2's NeuronGroup, with derivatives."""

from collections.abc import Iterable, Mapping
from typing import Any

import brian2 as b2
from brian2.core.names import find_name

from ct_brian.language.checks import read_duration, read_equations
from ct_brian.language.derivatives import Lowering
from ct_brian.language.group import ContinuousGroup
from ct_brian.language.mixins import point_to_script
from ct_brian.language.notation import greek_names
from ct_brian.language.past import add_past_values
from ct_brian.language.probes import add_probes
from ct_brian.language.scope import Bindings, GroupRange, Scope, Span
from ct_brian.language.steps import BRIAN_DEFAULT, choose_method
from ct_brian.language.sums import add_constants_over_dt
from ct_brian.language.supervisor import Supervisor


class NeuronGroup(ContinuousGroup, b2.NeuronGroup):
    """A group of neurons whose equations, threshold, reset and events may read derivatives such as `dv/dt`.

    The arguments are those of `brian2.NeuronGroup`, and `smoothing` as for `Synapses`.

    Examples:
        >>> cells = ct.NeuronGroup(10, "(20*ms)*dv/dt = 1 - v : 1", threshold="dv/dt < 10*Hz", reset="v = 0")
    """

    def __init__(
        self,
        N: int,
        model: str | b2.Equations,
        method: Any = BRIAN_DEFAULT,
        method_options: dict[str, Any] | None = None,
        threshold: str | None = None,
        reset: str | None = None,
        refractory: Any = False,
        events: Mapping[str, str] | None = None,
        namespace: dict[str, Any] | None = None,
        dtype: Any = None,
        dt: b2.Quantity | None = None,
        clock: b2.Clock | None = None,
        order: int = 0,
        name: str = "neurongroup*",
        codeobj_class: Any = None,
        *,
        smoothing: b2.Quantity | None = None,
    ) -> None:
        owner = f"NeuronGroup '{find_name(name)}'"
        written = read_equations(owner, model)
        self._smoothing = None if smoothing is None else read_duration(owner, "smoothing", smoothing)
        self._lowering = lowering = Lowering(
            owner, Scope(written.names, {}), written, model, bool(self._smoothing), refractory
        )
        self._probes, self._past = [], []
        self._greek = greek_names(model, threshold, reset, refractory) | getattr(model, "greek", set())
        self._event_codes: dict[str, str] = {}
        super().__init__(
            N,
            lowering.equations,
            method=choose_method(owner, method, lowering.equations, None, len(lowering.solved)),
            method_options=method_options,
            threshold=lowering.expression(threshold, "threshold", at_threshold=True),
            reset=reset,
            refractory=lowering.refractory,
            events={
                event: lowering.expression(condition, f"event '{event}'", at_threshold=True)
                for event, condition in (events or {}).items()
            },
            namespace=namespace,
            dtype=dtype,
            dt=dt,
            clock=clock,
            order=order,
            name=name,
            codeobj_class=codeobj_class,
        )
        self.when = "before_start"  # so that `before_run` checks the model before any code is made from it
        self.user_equations = written
        Supervisor(self)
        self._add_samples()
        add_constants_over_dt(self, lowering.equations)
        point_to_script(self)

    def _add_samples(self) -> None:
        measured = {change for probe in self._probes for change in probe.changes}
        new = [change for change in self._lowering.changes.values() if change not in measured]
        self._probes += add_probes(self, {}, new, [], self._smoothing or 0.0)
        self._past += add_past_values(self, self._lowering.past, {})

    def run_on_event(self, event: str, code: Any, when: str = "after_resets", order: int | None = None) -> Any:
        """As in Brian2. The code may read derivatives, flows and past values."""
        code = self._lowering.statements(code, "reset" if event == "spike" else f"code of '{event}'", at_threshold=True)
        resetter = super().run_on_event(event, code, when, order)
        self._event_codes[event] = code
        if hasattr(self, "_group_attribute_access_active"):
            self._add_samples()
        return resetter

    def before_run(self, run_namespace: Mapping[str, Any]) -> None:
        for event, written in self._event_codes.items():
            code = written
            for probe in self._probes:
                code = probe.hidden_from_thresholds(code)
            if code is not written:
                self.event_codes[event] = code
        super().before_run(run_namespace)

    def _spans(self, names: Iterable[str], any_delay: bool = False) -> list[Span]:
        return GroupRange(self.variables).spans(names)

    def _bindings(self) -> Bindings:
        return Bindings()
