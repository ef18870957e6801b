"""The networks on which speed is measured. Those in plain Brian2 run on every device as they are."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise

import brian2 as b2
import numpy as np
from brian2 import Hz, ms

import ct_brian as ct

Workload = Callable[[], tuple[b2.Network, int]]  # a network and the steps to time

OUTPUT_CHANGE = """
new_o = 1/(1 + exp(-u))
speed = abs(new_o - o)/dt
o = new_o
error = (0.5 - new_o)*Hz
"""
OUTPUT_STATE = """
I : 1
o : 1
speed : Hz
error : Hz
"""
LEARNING_SYNAPSE = """
dc/dt = speed_post*(o_pre - c) : 1 (clock-driven)
dw/dt = 0.01*error_post*c : 1 (clock-driven)
I_post = w*o_pre : 1 (summed)
"""


def lag_neurons(size: int, drive: str = "0", parameters: str = "", method: str = "euler") -> b2.NeuronGroup:
    group = b2.NeuronGroup(size, f"du/dt = (I - u + {drive})/(10*ms) : 1" + OUTPUT_STATE + parameters, method=method)
    group.o = 0.5
    group.run_regularly(OUTPUT_CHANGE, when="after_groups")
    return group


def plain_synapses(source: b2.NeuronGroup, target: b2.NeuronGroup) -> b2.Synapses:
    return b2.Synapses(source, target, LEARNING_SYNAPSE, method="euler")


def recurrent(
    size: int, density: float, steps: int, neurons=lag_neurons, connect=plain_synapses
) -> tuple[b2.Network, int]:
    """Driven lag neurons whose synapses carry a causality trace and a learning weight."""
    rng = np.random.default_rng(0)
    group = neurons(size, "2*sin(2*pi*f*t + phase)", "f : Hz (constant)\nphase : 1 (constant)")
    group.f = rng.uniform(1, 10, size) * Hz
    group.phase = rng.uniform(0, 2 * np.pi, size)
    synapses = connect(group, group)
    pre, post = np.nonzero(rng.random((size, size)) < density)
    synapses.connect(i=pre, j=post)
    synapses.w = rng.normal(0, 1.5 / np.sqrt(size * density), len(pre))
    return b2.Network(group, synapses), steps


def silent(neurons=lag_neurons, connect=plain_synapses) -> tuple[b2.Network, int]:
    """The corridor's shape: 300 inputs, 3 of them active at a time, into 30 neurons."""
    inputs = b2.NeuronGroup(300, "o : 1\nregion : integer (constant)\nnow : integer (shared)")
    inputs.region = np.arange(300) // 3
    inputs.run_regularly("now = (t_in_timesteps // 100) % 100\no = int(region == now)")
    hidden = neurons(30)
    synapses = connect(inputs, hidden)
    synapses.connect()
    synapses.w = np.random.default_rng(0).uniform(-1, 1, 9000)
    return b2.Network(inputs, hidden, synapses), 200_000


def stdp() -> tuple[b2.Network, int]:
    """1,000 Poisson inputs learn by pair STDP onto one integrate-and-fire neuron."""
    inputs = b2.PoissonGroup(1000, 15 * Hz)
    neuron = b2.NeuronGroup(
        1,
        "dv/dt = (-g*v - 74*mV - v)/(10*ms) : volt\ndg/dt = -g/(5*ms) : 1",
        threshold="v > -54*mV",
        reset="v = -60*mV",
        method="euler",
    )
    synapses = b2.Synapses(
        inputs,
        neuron,
        "w : 1\ndx/dt = -x/(20*ms) : 1 (event-driven)\ndy/dt = -y/(20*ms) : 1 (event-driven)",
        on_pre="g += w; x += 1e-4; w = clip(w + y, 0, 0.01)",
        on_post="y -= 1.05e-4; w = clip(w + x, 0, 0.01)",
    )
    synapses.connect()
    synapses.w = "0.01*rand()"
    return b2.Network(inputs, neuron, synapses, b2.SpikeMonitor(neuron)), 500_000


def balanced() -> tuple[b2.Network, int]:
    """4,000 integrate-and-fire neurons with fixed current synapses (the CUBA benchmark's parameters)."""
    group = b2.NeuronGroup(
        4000,
        """dv/dt = (exc + inh - v - 49*mV)/(20*ms) : volt (unless refractory)
           dexc/dt = -exc/(5*ms) : volt
           dinh/dt = -inh/(10*ms) : volt""",
        threshold="v > -50*mV",
        reset="v = -60*mV",
        refractory=5 * ms,
        method="exact",
    )
    group.v = "-60*mV + rand()*10*mV"
    excitation = b2.Synapses(group[:3200], group, on_pre="exc += 1.62*mV")
    inhibition = b2.Synapses(group[3200:], group, on_pre="inh -= 9*mV")
    excitation.connect(p=0.02)
    inhibition.connect(p=0.02)
    return b2.Network(group, excitation, inhibition, b2.SpikeMonitor(group)), 200_000


PRINTED_SYNAPSE = """
dc/dt = abs(do_post/dt)*(o_pre - c) : 1 (clock-driven)
dw/dt = 0.01*error_post*c : 1 (clock-driven)
I_post = w*o_pre : 1 (summed)
"""


def printed_neurons(size: int, drive: str = "0", parameters: str = "") -> ct.NeuronGroup:
    model = f"du/dt = (I - u + {drive})/(10*ms) : 1\no = 1/(1 + exp(-u)) : 1\nerror = (0.5 - o)*Hz : Hz\nI : 1\n"
    return ct.NeuronGroup(size, model + parameters, method="euler")


def printed_synapses(source: b2.NeuronGroup, target: b2.NeuronGroup, **options) -> ct.Synapses:
    return ct.Synapses(source, target, PRINTED_SYNAPSE, **options)


def layered() -> tuple[b2.Network, int]:
    """A feed-forward net of 200, 150, 100 and 10 neurons under rk4, with two monitors."""
    layers = [lag_neurons(200, "sin(30*Hz*t + i)", method="rk4")]
    layers += [lag_neurons(size, method="rk4") for size in (150, 100, 10)]
    links = [b2.Synapses(*pair, LEARNING_SYNAPSE, method="rk4") for pair in pairwise(layers)]
    for link in links:
        link.connect()
        link.w = "0.1*randn()"
    monitors = [b2.StateMonitor(layers[-1], "o", True), b2.StateMonitor(links[0], "w", range(50), dt=1 * ms)]
    return b2.Network(*layers, *links, *monitors), 10_000


def noisy() -> tuple[b2.Network, int]:
    """2,000 adaptive exponential neurons with white noise, Poisson input and delays of up to 5 ms."""
    group = b2.NeuronGroup(
        2000,
        """dv/dt = (-v + 0.1*exp((v - 1)/0.1) - a + g)/(10*ms) + 0.3*xi/sqrt(10*ms) : 1
           da/dt = (0.1*v - a)/(100*ms) : 1
           dg/dt = -g/(5*ms) : 1""",
        threshold="v > 1.5",
        reset="v = 0; a += 0.05",
        method="euler",
    )
    synapses = b2.Synapses(group, group, "w : 1", on_pre="g += w")
    synapses.connect(p=0.05)
    synapses.w, synapses.delay = "0.05*randn()", "5*ms*rand()"
    drive = b2.PoissonInput(group, "g", 1000, 4 * Hz, 0.04)
    return b2.Network(group, synapses, drive, b2.SpikeMonitor(group), b2.PopulationRateMonitor(group)), 20_000


def conductances() -> tuple[b2.Network, int]:
    """500 neurons of the Hodgkin-Huxley kind, coupled by gap junctions."""
    group = b2.NeuronGroup(
        500,
        """dv/dt = (120*m**3*h*(50 - v) - 36*n**4*(v + 77) - 0.3*(v + 54.4) + bias + gap)/ms : 1
           dm/dt = ((1 - m)/exprel(-(v + 40)/10) - 4*exp(-(v + 65)/18)*m)/ms : 1
           dh/dt = (0.07*exp(-(v + 65)/20)*(1 - h) - h/(1 + exp(-(v + 35)/10)))/ms : 1
           dn/dt = (0.1*(1 - n)/exprel(-(v + 55)/10) - 0.125*exp(-(v + 65)/80)*n)/ms : 1
           bias : 1 (constant)
           gap : 1""",
        method="exponential_euler",
    )
    group.v, group.bias = -65, "15*rand()"
    junctions = b2.Synapses(group, group, "gap_post = 0.01*(v_pre - v_post) : 1 (summed)")
    junctions.connect(p=0.04)
    return b2.Network(group, junctions), 20_000


def single() -> tuple[b2.Network, int]:
    """A random net of another size and density, in float32."""
    b2.prefs.core.default_float_dtype = np.float32
    return recurrent(700, 0.3, 4000)


PRINTED = {"neurons": printed_neurons, "connect": printed_synapses}
RECURRENT = {
    "tiny": (10, 1.0, 4_000_000),
    "small": (100, 1.0, 150_000),
    "dense": (1000, 1.0, 2000),
    "sparse": (4000, 0.025, 3000),
}
WORKLOADS: dict[str, Workload] = {
    **{name: partial(recurrent, *shape) for name, shape in RECURRENT.items()},
    **{build.__name__: build for build in (silent, stdp, balanced, layered, noisy, conductances, single)},
    # The same networks with Eq. 1 as it is printed, in ct.Synapses.
    **{f"ct-{name}": partial(recurrent, *shape, **PRINTED) for name, shape in RECURRENT.items()},
    "ct-silent": partial(silent, **PRINTED),
    "ct-delayed": partial(recurrent, 300, 1.0, 10_000, printed_neurons, partial(printed_synapses, delay=2 * ms)),
}
