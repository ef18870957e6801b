"""A trained predictor as a Brian2 network of first-order-lag neurons."""

from dataclasses import dataclass
from typing import Any

from brian2 import Clock, Network, TimedArray
from numpy.typing import ArrayLike

import ct_brian.language as language
from ct_brian.catalog.quantities import Duration
from ct_brian.catalog.schema import Schema
from ct_brian.errors import InputError
from ct_brian.recurrent.predictor import Predictor
from ct_brian.sequences import Array, as_sequence

_HIDDEN = """
du/dt = (from_input + from_feedback + bias - u)/tau : 1
o = tanh(u) : 1
from_input : 1
from_feedback : 1
bias : 1 (constant)
"""
_OUTPUT = """
prediction = from_hidden + offset : 1
observing = int(t_in_timesteps < observed_steps) : 1
o = observing*history(t, i) + (1 - observing)*prediction : 1
from_hidden : 1
offset : 1 (constant)
"""


class _Timing(Schema):
    tau: Duration
    dt: Duration


@dataclass(frozen=True)
class BrianPredictor:
    """A Brian2 `network` to run or to add to, with its `hidden` and `output` groups and a `monitor` of `prediction`."""

    network: Network
    hidden: Any
    output: Any
    monitor: Any


def to_brian(predictor: Predictor, history: ArrayLike, *, tau: Any = "20 ms", dt: Any = None) -> BrianPredictor:
    """Builds the predictor from lag neurons, `tau du/dt = I - u` and `o = tanh(u)`, on the current device.

    The network observes one row of `history` in each `tau`, and then runs on its own predictions.

    Examples:
        >>> wave = np.sin(0.2*np.arange(100))
        >>> predictor = train_predictor([wave], hidden=8, updates=100)
        >>> to_brian(predictor, wave[:50], tau=20*ms).network.run(80*20*ms)

    Args:
        predictor: The trained network.
        history: The observations to start with, of shape (steps, width).
        tau: The neurons' time constant, which stands for one step of the predictor.
        dt: The time step. At its default, `tau`, Euler's method repeats the discrete rollout. A smaller one gives a
            continuous system, which only approximates the one that was trained.
    """
    observations = as_sequence(history, "history", predictor.width)
    timing = _Timing.parse({"tau": tau, "dt": tau if dt is None else dt}, "to_brian")
    tau, clock = timing.tau, Clock(timing.dt)
    if timing.dt > tau:
        raise InputError(f"dt is {timing.dt}, and must not be longer than tau, which is {tau}.")
    hidden = language.NeuronGroup(predictor.hidden, _HIDDEN, method="euler", clock=clock, namespace={"tau": tau})
    hidden.set_states({"bias": predictor.bias})
    playing = {
        "history": TimedArray(observations, dt=tau),
        "observed_steps": round(float(len(observations) * tau / clock.dt)),
    }
    output = language.NeuronGroup(predictor.width, _OUTPUT, clock=clock, namespace=playing)
    output.set_states({"offset": predictor.offset})
    synapses = [
        _connect(output, hidden, "from_input", predictor.inputs),
        _connect(hidden, hidden, "from_feedback", predictor.feedback),
        _connect(hidden, output, "from_hidden", predictor.readout),
    ]
    monitor = language.StateMonitor(output, "prediction", record=True, clock=clock)
    return BrianPredictor(Network(hidden, output, *synapses, monitor), hidden, output, monitor)


def _connect(source: Any, target: Any, drive: str, weights: Array) -> Any:
    model = f"w : 1\n{drive}_post = w*o_pre : 1 (summed)"
    synapses = language.Synapses(source, target, model, clock=target.clock, namespace={})
    synapses.connect()
    synapses.set_states({"w": weights.T.ravel()})
    return synapses
