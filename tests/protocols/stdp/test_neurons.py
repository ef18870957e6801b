import numpy as np
import pytest
from brian2 import Network, SpikeMonitor, ms
from scipy.integrate import solve_ivp

from ct_brian.catalog.build import build_neurons, simulate
from ct_brian.catalog.devices import using_device
from ct_brian.catalog.loading import load_neuron


def fire(name, inputs, duration_ms):
    """Each neuron's spikes in ms under a steady input, and its last output."""
    with using_device("strict"):
        group = build_neurons(load_neuron(name), len(inputs), dt=0.002 * ms)
        group.I = inputs
        monitor = SpikeMonitor(group)
        simulate(Network(group, monitor), duration_ms * ms)
        return [np.array(train / ms) for train in monitor.spike_trains().values()], np.array(group.o[:])


def filtered(spikes, now):
    return 0.5 * np.exp(-(now - spikes) / 5).sum()


def test_lif_fires_as_its_closed_form_says():
    (silent, spikes), output = fire("lif", [0.99, 2], 100)
    charging = 20 * np.log(2)
    assert not silent.size
    assert spikes == pytest.approx(charging + (charging + 2) * np.arange(6), abs=0.02)
    assert output == pytest.approx([0, filtered(spikes, 100)], rel=1e-3)


def test_adex_fires_as_scipy_integrates_the_published_model():
    def slope(_, state):  # in mV, pA, pF, nS and ms
        v, w = state
        return (-30 * (v + 70.6) + 60 * np.exp((v + 50.4) / 2) + 1.5 * 630 - w) / 281, (4 * (v + 70.6) - w) / 144

    def peak(_, state):
        return state[0] + 40.4

    peak.terminal = True
    expected, start, state = [], 0, (-70.6, 0)
    while (run := solve_ivp(slope, (start, 200), state, events=peak, rtol=1e-9, max_step=0.5)).status == 1:
        start, state = run.t[-1], (-70.6, run.y[1, -1] + 80.5)
        expected.append(start)
    (_, spikes), output = fire("adex", [0, 1.5], 200)
    assert len(expected) > 4
    assert spikes == pytest.approx(expected, abs=0.05)
    assert output == pytest.approx([0, filtered(spikes, 200)], rel=1e-3)


def test_adex_keeps_firing_only_above_an_input_of_one():
    (below, above), _ = fire("adex", [0.97, 1.03], 1500)
    assert not (below > 500).any()
    assert (above > 500).any()
