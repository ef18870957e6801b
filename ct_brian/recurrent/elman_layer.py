"""Shibata's Eq. 11 to 16 as Brian2 objects: a recurrent layer that learns online from the traces of any rule file."""

from typing import Any

import numpy as np

from ct_brian.catalog.models import Neuron, Rule
from ct_brian.discrete.layers import build_layer
from ct_brian.discrete.synapses import Scaling, fade_code, rule_synapses
from ct_brian.sequences import Array

# What happens within a step, as orders of the slot "start". The rule's step follows, and then the weights change.
REMEMBER, SUM, INTEGRATE, HIDDEN, READ, OUTPUT, ERROR, TEACH, DELTA = range(0, 18, 2)
_VARIABLES = ("o_before", "from_input", "from_feedback", "delta", "delta_direct", "delta_back")


def first_weights(width: int, hidden: int, random: np.random.Generator) -> tuple[Array, Array]:
    """Strong random input weights, and self-feedback that is just enough for a sigmoid to hold a small value."""
    return random.uniform(-3, 3, (hidden, width)), 4 * np.eye(hidden)


class ElmanLayer:
    """The hidden neurons and their connections. Whatever reads them sums its error into their `delta_direct`.

    Args:
        source: The inputs, a group with the variable `o`, whose clock the layer takes.
        size: The number of neurons.
        neuron: Their model.
        rule: The trace.
        rate: The learning rate for one row of a sequence, which is one time constant of the neurons.
        share: The part of such a row that one time step is.
        control: A group of one element.
        awake: Its variable that is 0 where the layer's state and traces start again, and else 1.
        extra: Further equations of the neurons.
    """

    def __init__(
        self,
        source: Any,
        size: int,
        neuron: Neuron,
        rule: Rule,
        rate: float,
        share: float,
        control: Any,
        awake: str,
        extra: str = "",
    ) -> None:
        self._rule, self._share, self._awake = rule, share, (control, awake)
        self.neurons = self._neurons(neuron, size, source.clock, extra)
        self.inputs = self._learning(source, "o_pre", "from_input_post", rate * share)
        self.feedback = self._learning(self.neurons, "o_before_pre", "from_feedback_post", rate * share)
        # Eq. 16 is the same rule on the same connections, with another input. It carries delta backwards (Eq. 15).
        self.back = self._traces(self.neurons, "step_weight", "delta_back_pre", "readout*delta_post")
        self.back.variables.add_reference("step_weight", self.feedback, index="_idx")
        self.synapses = (self.inputs, self.feedback, self.back)

    def _neurons(self, neuron: Neuron, size: int, clock: Any, extra: str) -> Any:
        layer = build_layer(
            neuron,
            size,
            clock,
            order=HIDDEN,
            centred=True,
            I="from_input + from_feedback",
            extra="\n".join([*(f"{name} : 1" for name in _VARIABLES), extra]),
            namespace={"delta_share": self._share},
        )
        layer.variables.add_reference("awake", *self._awake, index="0")
        layer.run_regularly(
            f"o_before = awake*o\n{fade_code(neuron, layer, continues='awake')}", when="start", order=REMEMBER
        )
        # The input of a step moves a lag neuron within that step, as it does a static one.
        layer.state_updater.when, layer.state_updater.order = "start", INTEGRATE
        # Eq. 15, as a lag of one row: with one time step to a row, this is the equation as printed.
        delta = "delta = awake*((1 - delta_share)*delta + delta_share*(delta_direct + delta_back))"
        layer.run_regularly(delta, when="start", order=DELTA)
        return layer

    def _learning(self, source: Any, signal: str, drive: str, rate: float) -> Any:
        """Weights that drive the hidden layer, with the traces of Eq. 11 and 12, and that learn by Eq. 13."""
        synapses = self._traces(
            source, signal, drive, f"step_weight*{signal}", "step_weight : 1", namespace={"step_eta": rate}
        )
        synapses.run_regularly(
            f"step_weight += step_eta*delta_post*{synapses.name_of(self._rule.readout)}", when="groups", order=-1
        )
        return synapses

    def _traces(self, source: Any, signal: str, total: str, term: str, extra: str = "", **options: Any) -> Any:
        """Connections to the hidden layer whose traces take in `signal` times the slope, and which sum up `term`."""
        synapses = rule_synapses(
            self._rule,
            source,
            self.neurons,
            scaling=Scaling(continues="awake"),
            method="euler" if self._share == 1 else None,
            x=f"o_slope_post*{signal}",
            extra=f"{total} = {term} : 1 (summed)\n{extra}",
            sums={total: SUM},
            **options,
        )
        synapses.variables.add_reference("awake", *self._awake, index="0")
        synapses.run_regularly(fade_code(self._rule, synapses, continues="awake"), when="groups")
        return synapses
