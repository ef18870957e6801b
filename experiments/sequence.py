"""Recurrent neurons under a travelling stimulus: does a rule learn which way it travels?

An experiment is one function. Copy this file, edit it, and run it:

    ct-brian show sequence --out mine.py
    ct-brian run mine.py --rule signed --rule fading.toml --sweep delay=2ms,20ms --seeds 3
"""

import numpy as np
from brian2 import Hz, Network, ms, second

import ct_brian as ct


def experiment(rule=("signed", "rate-stdp"), neuron="lag", size=100, delay=5*ms, speed=2*Hz, strength=8.0,
               duration=5*second):
    """A stimulus travels round a ring of neurons. The rule sets the recurrent weights, and they act back."""
    stimulus = "4*cos(2*pi*(speed*t - i/N))"  # reaches neuron i + 1 after neuron i
    cells = ct.build_neurons(neuron, size, I=f"{stimulus} + bias + feedback", extra="bias : 1\nfeedback : 1", dt=ms)
    cells.bias = "0.5*randn()"  # each seed gives other neurons

    learning = """
    dw/dt = (tanh(readout) - w)/second : 1 (clock-driven)  # 'readout' is the result of whichever rule runs
    feedback_post = strength*w*(o_pre - 0.5)/N_incoming : 1 (summed)
    """
    links = ct.build_synapses(rule, cells, cells, connect={"condition": "i != j"}, delay=delay, extra=learning, dt=ms)

    activity = ct.StateMonitor(cells, "o", record=True, dt=5*ms)
    Network(cells, links, activity).run(duration)

    weights = np.zeros((size, size))
    weights[links.j[:], links.i[:]] = links.w[:]  # a row for each target
    ahead = np.sin(2*np.pi*(links.j[:] - links.i[:])/size)  # positive where the target comes after the source
    return {
        "asymmetry": 2*np.mean(links.w[:]*ahead),  # positive if the weights favour the way of travel
        "weights": weights,
        "activity": activity,
    }
