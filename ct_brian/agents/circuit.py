"""The Brian2 objects of an actor-critic and its world, and the order in which they take a step.

The hidden neurons take in the observations, and give the value and the action. The TD error of the world's last step
then moves the weights, by the traces as they were before it. Last the traces and the world advance.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from brian2 import NeuronGroup
from numpy.typing import ArrayLike

from ct_brian.agents.design import Design, Learning
from ct_brian.catalog.loading import make_neuron
from ct_brian.catalog.quantities import unit_text
from ct_brian.discrete.layers import activation, build_layer
from ct_brian.discrete.synapses import Scaling, fade_code, matrix_of, rule_synapses
from ct_brian.recurrent import elman_layer as order
from ct_brian.recurrent.elman_layer import ElmanLayer
from ct_brian.sequences import Array

FIELD_WIDTH = 0.5
"""The SD of a receptive field, in distances between neighbours."""

_SPEED = "trace_speed"
_SENSE = order.REMEMBER - 1
_OUTPUT = f"""
step_drive : 1
step_total : 1  # of the hidden outputs
step_sensitivity : 1  # 1 for the critic; for the actor its noise, of variance 1
step_learning : 1
step_error : 1  # for the hidden layer
step_rate : 1
step_hidden_rate : 1
step_exploration : 1
step_persistence : 1  # the share of the noise that a step keeps
{_SPEED} : 1
"""
_TD_ERROR = """
td_error = trial_moved*(trial_gain/value_scale + trial_discount*o - step_last_value)
step_last_value = o
"""
_NOISE = "step_sensitivity = step_persistence*step_sensitivity + sqrt(1 - step_persistence**2)*randn()"
_LEARNING = """
step_learning = step_rate*td_error
step_error = step_hidden_rate*td_error*step_sensitivity
"""


class AgentCircuit:
    """The neurons and synapses of an agent, joined to the group of one world."""

    def __init__(self, design: Design, world: Any, value_scale: float) -> None:
        self.design, self.world, self.clock = design, world, world.clock
        # The world's waiting at the end of a trial, while the last TD error passes the hidden layer, counts as awake.
        world.variables.add_array("trial_awake", 1)
        awake = "trial_awake = int(not (trial_first or (trial_over and trial_wait == 0)))"
        world.run_regularly(awake, when="start", order=_SENSE)
        self._rule = design.rule.with_parsed(design.rule.parsed.scaled(f"{_SPEED}_post"))
        self.objects: list[Any] = []
        self.weighted: dict[str, Any] = {}
        self.hidden = self._recurrent_layer() if design.recurrent else self._receptive_fields()
        self.critic = self._critic(value_scale)
        self.actor = self._actor()
        self._outputs = {"critic": self.critic, "actor": self.actor}
        for role, target in self._outputs.items():
            sums = {"step_drive_post": ("step_weight*o_pre", order.READ)}
            if design.recurrent:
                sums[f"delta_{role}_pre"] = ("step_weight*step_error_post", order.TEACH)
            else:
                sums["step_total_post"] = ("o_pre", order.READ)
            self.weighted[role] = self._connect(self.hidden, target, sums)
        if design.recurrent:
            self._add_bias()
        self.objects += [self.hidden, self.critic, self.actor, *self.weighted.values()]

    def set_learning(self, learning: Learning, *, frozen: bool, explore: bool) -> None:
        """Sets the rates and the noise."""
        on = not frozen
        # dV/dt includes the critic's own learning, which so feeds back with the gain rate*sum(x**2). Along a single
        # observation fewer fields overlap, and that sum is twice as large as with two.
        on_critic = on / (2 if len(self.design.observations) == 1 and not self.design.recurrent else 1)
        both = {
            _SPEED: learning.trace_speed,
            # Eq. 13 and 15 take an error that lasts; a TD error is what came of it in one step.
            "step_hidden_rate": on * learning.hidden_rate * float(self.design.lag / self.design.dt),
        }
        noise = {
            "step_exploration": explore * learning.exploration,
            "step_persistence": math.exp(-float(self.design.dt / learning.exploration_time)),
        }
        for group, values in (
            (self.critic, both | {"step_rate": on_critic * learning.critic_rate, "step_sensitivity": 1.0}),
            (self.actor, both | {"step_rate": on * learning.actor_rate} | noise),
            (self.hidden, {_SPEED: learning.trace_speed} if self.design.recurrent else {}),
        ):
            for name, value in values.items():
                group.variables[name].set_value(value)

    def load(self, weights: Mapping[str, ArrayLike], ranges: Mapping[str, Array]) -> None:
        """Takes an agent's weights, and the ranges that it has, if any."""
        for name, matrix in self.design.checked(weights).items():
            self.weights()[name][:] = matrix
        for name, view in self.ranges().items():
            view[:] = ranges.get(name, view)

    def weights(self) -> dict[str, Array]:
        """Views of the weights, indexed [neuron, input]."""
        return {name: matrix_of(synapses, "step_weight") for name, synapses in self.weighted.items()}

    def ranges(self) -> dict[str, Array]:
        """Views of the least and the greatest outputs so far, by which a rule's derivatives are divided."""
        return {
            f"{role}.{name}": variable.get_value()
            for role, group in self._outputs.items()
            for name, variable in group.variables.items()
            if name.endswith(("_low", "_high"))
        }

    def _share(self, group: Any, *names: str) -> None:
        for name in names:
            group.variables.add_reference(name, self.world, name, index="0")

    def _sense(self, signals: list[str]) -> list[str]:
        """Computes these expressions of the world once a step, and gives their names."""
        names = [f"trial_sense{k}" for k in range(len(signals))]
        for name in names:
            self.world.variables.add_array(name, 1)
        code = "\n".join(f"{name} = {signal}" for name, signal in zip(names, signals, strict=True))
        # A NaN goes round the loop at once, so its source is noted: the world, if the last action was still a number.
        self.world.variables.add_array("trial_broken", 1)
        code += f"\ntrial_broken += int(abs(trial_motor0) < inf and not abs(trial_gain + {' + '.join(names)}) < inf)"
        self.world.run_regularly(code, when="start", order=_SENSE - 1)
        return names

    def _signals(self) -> dict[str, list[str]]:
        """Each observation in SI units and within its range; or, for an angle, its cosine and sine."""
        signals = {}
        for name, (least, greatest) in self.design.observations.items():
            value, low, high = f"{name}/(1*{unit_text(least)})", float(least), float(greatest)
            if name in self.design.periodic:
                signals[name] = [f"{side}({2 * math.pi / (high - low)!r}*{value})" for side in ("cos", "sin")]
            else:
                signals[name] = [f"clip({value}, {low!r}, {high!r})/{max(-low, high)!r}"]
        return signals

    def _recurrent_layer(self) -> Any:
        design = self.design
        senses = self._sense([signal for signals in self._signals().values() for signal in signals])
        source = NeuronGroup(len(senses), "o : 1", clock=self.clock, name="senses*")
        self._share(source, *senses)
        chosen = " + ".join(f"int(i == {k})*{name}" for k, name in enumerate(senses))
        source.run_regularly(f"o = {chosen}", when="start", order=_SENSE)
        share = float(design.dt / design.lag)
        extra = f"{_SPEED} : 1\ndelta_critic : 1\ndelta_actor : 1"
        layer = ElmanLayer(source, design.size, design.neuron, self._rule, 1, share, self.world, "trial_awake", extra)
        layer.neurons.run_regularly("delta_direct = delta_critic + delta_actor", when="start", order=order.TEACH + 1)
        self.weighted |= {"inputs": layer.inputs, "feedback": layer.feedback}
        self.objects += [source, layer.back]
        return layer.neurons

    def _receptive_fields(self) -> Any:
        """A grid of neurons whose input falls with the square of the distance from their centres."""
        design, signals = self.design, self._signals()
        senses = self._sense([signal for each in signals.values() for signal in each])
        places = np.indices([design.size] * len(signals)).reshape(len(signals), -1)
        centres, spacings = [], []
        for place, (name, ends) in zip(places, design.observations.items(), strict=True):
            low, high = map(float, ends)
            if name in design.periodic:
                angle = 2 * np.pi * (place / design.size + low / (high - low))
                centres += [np.cos(angle), np.sin(angle)]
                spacings += [2 * math.sin(math.pi / design.size)] * 2
            else:
                centres.append(np.linspace(low, high, design.size)[place] / max(-low, high))
                spacings.append((high - low) / max(-low, high) / (design.size - 1))
        terms = [
            f"{0.5 / (FIELD_WIDTH * spacing) ** 2!r}*({sense} - field_centre{k})**2"
            for k, (sense, spacing) in enumerate(zip(senses, spacings, strict=True))
        ]
        extra = "\n".join(f"field_centre{k} : 1 (constant)" for k in range(len(senses)))
        layer = self._layer(design.neuron, design.hidden, order.HIDDEN, extra=extra, name="fields*")
        self._share(layer, *senses)
        layer.run_regularly(f"I = -({' + '.join(terms)})", when="start", order=order.SUM)
        for k, values in enumerate(centres):
            layer.variables[f"field_centre{k}"].set_value(values)
        return layer

    def _layer(self, neuron: Any, size: int, output: int, **options: Any) -> Any:
        """Neurons that take in this step's input, set `o` at the order `output`, and start again with each trial."""
        layer = build_layer(neuron, size, self.clock, order=output, **options)
        self._share(layer, "trial_awake", "trial_moved")
        layer.state_updater.when, layer.state_updater.order = "start", output - 1
        if restart := fade_code(neuron, layer, continues="trial_awake"):
            layer.run_regularly(restart, when="start", order=order.REMEMBER)
        return layer

    @property
    def _divisor(self) -> str:
        """Receptive fields are normalised to a sum of 1."""
        return "" if self.design.recurrent else "/step_total"

    def _critic(self, value_scale: float) -> Any:
        linear = make_neuron("u = I : 1\no = u : 1", label="critic")
        extra = f"{_OUTPUT}\ntd_error : 1\nstep_last_value : 1\nstep_bias : 1"
        options = {
            "I": f"step_drive{self._divisor} + step_bias",
            "extra": extra,
            "namespace": {"value_scale": value_scale},
        }
        critic = self._layer(linear, 1, order.OUTPUT, name="critic*", **options)
        self._share(critic, "trial_gain", "trial_discount")
        critic.run_regularly(_TD_ERROR + _LEARNING, when="start", order=order.ERROR)
        return critic

    def _actor(self) -> Any:
        design, world = self.design, self.world
        drive = f"step_drive{self._divisor} + step_exploration*step_sensitivity"
        actor = self._layer(design.neuron, len(design.actions), order.OUTPUT, I=drive, extra=_OUTPUT, name="actor*")
        actor.variables.add_reference("td_error", self.critic, "td_error", index="0")
        actor.run_regularly(_NOISE, when="start", order=order.REMEMBER)
        actor.run_regularly(_LEARNING, when="start", order=order.ERROR + 1)
        low, high = activation(design.neuron).limits
        code = []
        for k, (name, (least, greatest)) in enumerate(design.actions.items()):
            world.variables.add_array(f"trial_neuron{k}", 1, dtype=np.int32, constant=True, values=[k])
            world.variables.add_reference(f"trial_motor{k}", actor, "o", index=f"trial_neuron{k}")
            gain = float(greatest - least) / (high - low)
            code.append(f"{name} = ({float(least)!r} + {gain!r}*(trial_motor{k} - {low!r}))*{unit_text(least)}")
        world.run_regularly("\n".join(code), when="start", order=order.ERROR)
        return actor

    def _add_bias(self) -> None:
        """Hidden outputs pass through zero, so two opposite memories could not have one value without a constant."""
        constant = NeuronGroup(1, "o : 1", clock=self.clock, name="constant*")
        constant.variables["o"].set_value(1.0)
        self.objects.append(constant)
        self.weighted["bias"] = self._connect(constant, self.critic, {"step_bias_post": ("step_weight", order.READ)})

    def _connect(self, source: Any, target: Any, sums: Mapping[str, tuple[str, int]]) -> Any:
        """Weights with the traces of Eq. 7 or 9, which learn by Eq. 10. Each sum has its term and its order."""
        rule = self._rule
        synapses = rule_synapses(
            rule,
            source,
            target,
            scaling=Scaling(continues="trial_moved", normalise=True, widens="trial_moved"),
            method=None,
            sums={name: place for name, (_, place) in sums.items()},
            x=f"step_sensitivity_post*o_pre{self._divisor and f'{self._divisor}_post'}",
            extra="\n".join(
                ["step_weight : 1", *(f"{name} = {term} : 1 (summed)" for name, (term, _) in sums.items())]
            ),
        )
        for name in ("moved", "discount"):
            synapses.variables.add_reference(f"step_{name}", self.world, f"trial_{name}", index="0")
        fade = fade_code(rule, synapses, discount="step_discount", continues="step_moved")
        learn = f"step_weight += step_learning_post*{synapses.name_of(rule.readout)}"
        synapses.run_regularly(f"{learn}\n{fade}", when="before_groups", order=101)
        return synapses
