"""What `NeuronGroup` and `Synapses` have in common."""

from collections.abc import Mapping
from typing import Any

import brian2 as b2
from brian2.core.variables import Variable
from brian2.utils.stringtools import get_identifiers

from ct_brian.language.checks import check_expressions, read_duration
from ct_brian.language.derivatives import Lowering
from ct_brian.language.history import History
from ct_brian.language.loops import check_loops
from ct_brian.language.mixins import GreekNames, LinksWithConstants, TakesModels
from ct_brian.language.noise import check_noise
from ct_brian.language.past import PastValue
from ct_brian.language.probes import Probe
from ct_brian.language.schedule import is_on
from ct_brian.language.scope import leaves
from ct_brian.language.supervisor import Supervised, SupervisedRun


class ContinuousGroup(TakesModels, Supervised, LinksWithConstants, GreekNames, b2.Group):
    """A group whose equations may read derivatives, flows and past values."""

    _lowering: Lowering
    _smoothing: float | None
    _probes: list[Probe]
    _past: list[PastValue]
    _shapes: Any = None  # of the histories, when the code was made
    _has_paused = False

    def _histories(self) -> list[History]:
        return [*self._past]

    def reset_derivatives(self) -> None:
        """Start a new trial: what has changed since the last step does not count, and delays forget their history.

        The group's own variables keep their values.
        """
        for probe in self._probes:
            probe.reset()
        for history in self._histories():
            history.reset()

    def keep_history(self, duration: b2.Quantity) -> None:
        """Keep this much of the past from now on, so that a delay can later be made that long.

        Examples:
            >>> from brian2 import ms
            >>> from ct_brian import NeuronGroup
            >>> cell = NeuronGroup(1, "dx/dt = -x(t - lag)/(50*ms) : 1\\nlag : second")
            >>> cell.keep_history(500*ms)
        """
        for history in self._histories():
            history.asked = read_duration(self._lowering.owner, "the history to keep", duration)
        self._is_outdated = True

    def run_regularly(self, code: str, *args: Any, **kwargs: Any) -> Any:
        """As in Brian2. The code may use the signs of print, such as `|x|`."""
        return super().run_regularly(self._lowering.standard(code, "run_regularly"), *args, **kwargs)

    def before_run(self, run_namespace: Mapping[str, Any]) -> None:
        run = self._supervisor.current
        check_expressions(self, self._lowering, run_namespace)
        if self._smoothing is None:
            check_noise(self, self._lowering, run.neighbours())
            check_loops(self, self._lowering, run.neighbours())
        super().before_run(run_namespace)
        self._prepare(run)

    def _prepare(self, run: SupervisedRun) -> bool:
        if self._has_paused and is_on(self):  # what the script did to the group meanwhile is no change of one step
            for probe in self._probes:
                if probe.is_own:
                    probe.reset()
        self._has_paused = not is_on(self)
        for past in self._past:
            if is_on(self) or past.has_values() or (past.use.place.side and self._connect_called):
                past.prepare(run.network.t_, run.namespace)
            else:  # its model need not be complete yet, and its own variables have not moved
                past.is_kept = False
        self._is_outdated = False
        if run.is_standalone:
            return True
        before, self._shapes = self._shapes, self._present_shapes()
        return before != self._shapes

    def _present_shapes(self) -> list[Any]:
        return [len(self), *(history.shape() for history in self._histories())]

    def _check(self) -> None:
        for past in self._past:
            past.check_reach()

    def _restore_from_full_state(self, state: Mapping[str, Any]) -> None:
        super()._restore_from_full_state(state)
        self._is_outdated = True
        if self._shapes != self._present_shapes():  # arrays may have moved
            self._shapes = None

    def check_variable_write(self, variable: Variable) -> None:
        super().check_variable_write(variable)
        for past in getattr(self, "_past", ()):
            if any(self.variables.get(name) is variable for name in leaves(get_identifiers(past.code), self.variables)):
                self._is_outdated = True
