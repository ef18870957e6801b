"""An Elman network that learns online from targets, with the traces of any rule file."""

from collections.abc import Generator, Iterable
from typing import Any, NamedTuple

import numpy as np
from brian2 import Clock, Network, Synapses
from brian2.core.variables import ArrayVariable
from pydantic import Field

from ct_brian.catalog.loading import load_neuron
from ct_brian.catalog.models import Neuron, Rule
from ct_brian.catalog.quantities import Duration
from ct_brian.catalog.schema import Schema
from ct_brian.discrete.layers import build_layer
from ct_brian.discrete.synapses import matrix_of, schedule_sums
from ct_brian.discrete.tape import Tape, run_in_parts
from ct_brian.recurrent.elman_layer import ERROR, OUTPUT, READ, TEACH, ElmanLayer
from ct_brian.recurrent.trials import Course, Epoch, Progress, Trials
from ct_brian.sequences import Array

_ENDLESS = 2**40  # steps: the script ends a run
_Script = Generator[Epoch, Array, None]


class ElmanWeights(NamedTuple):
    """Each matrix has a row for each neuron that it drives."""

    inputs: Array
    feedback: Array
    readout: Array


class Dynamics(Schema):
    """The hidden neurons, how long a row of a sequence lasts, and into how many time steps that is cut."""

    neuron: Neuron
    step: Duration
    substeps: int = Field(ge=1, le=1000)


class ElmanCircuit:
    """The network, with the trials on tapes. Build it and run it on one device."""

    def __init__(
        self, trials: Trials, hidden: int, dynamics: Dynamics, rule: Rule, rate: float, readout_rate: float
    ) -> None:
        self.trials, self.substeps, self.rule = trials, dynamics.substeps, rule
        self.clock = Clock(dynamics.step / dynamics.substeps)
        rows = len(trials.inputs) * self.substeps
        self.source = Tape(self.clock, o=np.zeros((rows, trials.inputs.shape[1])))
        blank = np.zeros((rows, trials.targets.shape[1]))
        self.teacher = Tape(self.clock, target=blank, taught=blank)
        self.control = Tape(self.clock, awake=np.zeros((rows, 1)))
        layer = ElmanLayer(self.source, hidden, dynamics.neuron, rule, rate, 1 / self.substeps, self.control, "awake")
        self.hidden, self.output = layer.neurons, self._output_layer()
        self.weighted = (layer.inputs, layer.feedback, self._readout(readout_rate / self.substeps))
        stateful = (self.hidden, self.output, layer.back, *self.weighted)
        self.network = Network(self.source, self.teacher, self.control, *stateful)
        # The histories behind delays are empty until a run sizes them, and are cleared apart.
        self._at_rest = [(array, values.copy()) for array in _state_of(stateful) if (values := array.get_value()).size]
        self._with_history = layer.synapses if rule.delay or rule.parsed.reads_past else ()

    def _output_layer(self) -> Any:
        size = len(self.teacher)
        layer = build_layer(load_neuron("static"), size, self.clock, order=OUTPUT, centred=True, extra="error : 1")
        for name in ("target", "taught"):
            layer.variables.add_reference(name, self.teacher, name, index="_idx")
        layer.run_regularly("error = taught*(target - o)*o_slope", when="start", order=ERROR)
        self.teacher.record("response", layer, "o")
        return layer

    def _readout(self, rate: float) -> Any:
        model = """step_weight : 1
                   I_post = step_weight*o_pre : 1 (summed)
                   delta_direct_pre = step_weight*error_post : 1 (summed)"""
        synapses = Synapses(self.hidden, self.output, model, clock=self.clock, namespace={"step_eta": rate})
        synapses.connect()
        schedule_sums(synapses, {"I_post": READ, "delta_direct_pre": TEACH})
        synapses.run_regularly("step_weight += step_eta*error_post*o_pre", when="groups")
        return synapses

    def train(self, learners: Iterable[tuple[ElmanWeights, Course]]) -> list[tuple[ElmanWeights, Progress]]:
        """Takes each set of weights through its course, one after another, and returns how each ended."""
        ends = []

        def script() -> _Script:
            for weights, epochs in learners:
                self._start_from(weights)
                progress = yield from epochs
                ends.append((self._weights(), progress))

        self._run(script())
        return ends

    def respond(self, weights: ElmanWeights) -> Array:
        """The outputs at every row of the trials, with these weights frozen."""
        outputs = []

        def script() -> _Script:
            self._start_from(weights)
            outputs.append((yield Epoch(np.arange(len(self.trials)), learning=False)))

        self._run(script())
        return outputs[0]

    def _start_from(self, weights: ElmanWeights) -> None:
        self._forget()
        for synapses, matrix in zip(self.weighted, weights, strict=True):
            matrix_of(synapses, "step_weight")[:] = matrix

    def _weights(self) -> ElmanWeights:
        return ElmanWeights(*(matrix_of(synapses, "step_weight").copy() for synapses in self.weighted))

    def _run(self, script: _Script) -> None:
        """Plays each epoch that the script yields and sends it the outputs, all in one run, until it ends."""

        def between(_: int) -> bool:
            try:
                self._load(script.send(self.teacher.track("response")[self.substeps - 1 :: self.substeps].copy()))
            except StopIteration:
                self._forget()
                return True
            return False

        self._load(next(script))
        steps = len(self.trials.inputs) * self.substeps
        run_in_parts(self.network, self.clock, _ENDLESS, steps, between)

    def _load(self, epoch: Epoch) -> None:
        trials = self.trials
        rows = np.repeat(trials.rows(epoch.order), self.substeps)
        self.source.load(o=trials.inputs[rows])
        self.teacher.load(target=trials.targets[rows], taught=trials.taught[rows] * epoch.learning)
        self.control.load(awake=trials.awake[rows])

    def _forget(self) -> None:
        for variable, value in self._at_rest:
            variable.get_value()[:] = value
        for synapses in self._with_history:
            synapses.reset_derivatives()


def _state_of(groups: tuple[Any, ...]) -> set[ArrayVariable]:
    """The arrays of these groups that a run can change."""
    variables = {variable for group in groups for variable in group.variables.values()}
    names = {group.name for group in groups}
    return {
        variable
        for variable in variables
        if isinstance(variable, ArrayVariable) and variable.owner.name in names and variable.dtype == np.float64
    }
