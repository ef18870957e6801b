"""Each published rule against a result that does not come from this package."""

from itertools import pairwise

import numpy as np
import pytest
from brian2 import Hz, Network, PoissonGroup, SpikeMonitor, TimedArray, ms, mV, second
from scipy.integrate import solve_ivp

import ct_brian as ct
from ct_brian.protocols.stdp import pairing, spike_times, weight_changes


def clopath_bursts():
    """Five pairs in either order. NEST reads the weight at a presynaptic spike: the last of these, or a sixth."""
    after = [spike_times(10 * ms, 0 * ms, repeats=5, rate=rate * Hz) for rate in (10, 30, 50)]
    times = [np.arange(6) / (rate * Hz) for rate in (10, 30, 50)]
    return [*after, *(spike_times(own, own[:5] + 10 * ms) for own in times)]


def test_clopath_gives_what_nest_gives_if_its_spike_is_as_wide():
    """The figures are those of NEST's test of its Clopath synapse, which scales five pairs up to 75, in percent.

    NEST's spike of 2 ms lasts one of its steps of 0.1 ms more. That alone moves these figures by up to 3%.
    """
    neuron = ct.load_neuron("clopath-adex").model_copy(update={"refractory": "2.1 ms"})
    found = weight_changes("clopath", clopath_bursts(), neuron=neuron, relative=True, device="strict", settle="3 ms")
    assert 100 + 1500 * found == pytest.approx([57.83, 72.17, 149.43, 103.30, 124.04, 157.03], rel=0.012)


def clopath_by_scipy(pre, post):
    """The change of the weight, with times in ms. The filters run on `v` itself, and are read 4 ms late."""

    def slopes(_, state, is_spiking):
        v, adaptation, after, onset, minus, plus = state
        current = 30 * (-70.6 - v + 2 * np.exp((v - onset) / 2)) - adaptation + after
        free = [0, 0] if is_spiking else [current / 281, (4 * (v + 70.6) - adaptation) / 144]
        return [*free, -after / 40, (-50.4 - onset) / 50, (v - minus) / 10, (v - plus) / 7]

    step, state, pieces = 0.002, np.array([-70.6, 0, 0, -50.4, -70.6, -70.6]), []
    edges = [-4, *np.column_stack([post, post + 2]).ravel(), max(pre[-1], post[-1]) + 3]
    for number, span in enumerate(pairwise(edges)):
        if number:
            state[:4] = [33, state[1] + 0.0805, 400, 30.4] if number % 2 else [-49.6, *state[1:4]]
        solved = solve_ivp(slopes, span, state, args=[number % 2], dense_output=True, rtol=1e-8, atol=1e-8)
        pieces.append(solved.sol(np.arange(span[0] + step / 2, span[1], step)))
        state = solved.y[:, -1].copy()
    (v, *_, minus, plus), lag = np.hstack(pieces), round(4 / step)
    times = (np.arange(len(v) - lag) + 0.5) * step
    trace = sum((times > at) * np.exp((at - times) / 15) / 15 for at in pre)
    gained = 8e-5 * step * (trace * np.maximum(v[lag:] + 45.3, 0) * np.maximum(plus[:-lag] + 70.6, 0)).sum()
    return gained - 14e-5 * np.maximum(np.interp(pre, times, minus[:-lag]) + 70.6, 0).sum()


def test_clopath_on_its_neuron_tends_to_what_scipy_gives_as_the_step_shrinks():
    patterns = [clopath_bursts()[index] for index in (0, 2, 3, 5)]
    exact = np.array([clopath_by_scipy(1e3 * one.pre, 1e3 * one.post) for one in patterns])
    coarse, fine = (
        np.abs(weight_changes("clopath", patterns, device="strict", settle="3 ms", dt=dt * ms) - exact).max()
        for dt in (0.1, 0.02)
    )
    assert coarse < 0.01 * np.abs(exact).max()
    assert fine < coarse / 4


def test_clopath_under_voltage_clamp_depresses_and_then_potentiates_by_its_closed_form():
    clamps = np.array([-80, -60, -45.3, -30, 0])
    patterns = [spike_times([0] * ms, [], repeats=25, rate=50 * Hz, clamp=clamp * mV) for clamp in clamps]
    above = np.maximum(clamps + 70.6, 0)
    expected = 25 * above * (8e-5 * np.maximum(clamps + 45.3, 0) - 14e-5)
    assert weight_changes("clopath", patterns, device="strict") == pytest.approx(expected, rel=0.005)


def test_graupner_brunel_follows_the_times_that_calcium_spends_above_its_thresholds():
    """The paper's reduction: without the cubic term, rho relaxes to a level that those times set."""
    rule, deltas, expected = ct.load_model("graupner-brunel:dp"), np.array([-20.0, 10, 30]), []
    times = np.arange(-50, 200, 0.001)
    for delta in deltas:
        calcium = sum(size * (times > at) * np.exp((at - times) / 20) for size, at in ((1, 13.7), (2, delta)))
        down, up = 200 * (calcium > 1).sum() * 1e-6, 321.808 * (calcium > 1.3).sum() * 1e-6
        expected.append((up / (up + down) - 0.5) * -np.expm1(-10 * (up + down) / 150))
    patterns = [pairing(delta * ms, repeats=10, rate=4 * Hz) for delta in deltas]
    found = weight_changes(rule, patterns, device="strict", dt=0.02 * ms) / 4
    assert found == pytest.approx(expected, abs=0.002)
    assert np.sign(found).tolist() == [-1, 1, 1]


def test_the_noise_of_graupner_brunel_acts_only_above_the_thresholds():
    rule = ct.load_model("graupner-brunel:noisy").with_parameters({"gamma_p": 0, "gamma_d": 0, "c_post": 2})
    with ct.using_device("strict", seed=0):
        cell = ct.build_neurons("imposed", 1, I="int(t_in_timesteps == 0)")
        silent = ct.build_neurons("imposed", 4000)
        synapses = ct.build_synapses(rule, silent, cell)
        ct.simulate(Network(cell, silent, synapses), 100 * ms)
    above = 0.0226936 * (np.log(2 / 1) + np.log(2 / 1.3))
    assert synapses.rho[:].std() == pytest.approx(3.3501 * np.sqrt(above / 346.3615), rel=0.04)


def linear_neuron(rule, inputs, interval, start):
    with ct.using_device("strict"):
        table = {"shown": TimedArray(inputs, dt=interval)}
        source = ct.NeuronGroup(2, "o = shown(t, i) : 1", namespace=table, dt=1 * ms)
        cell = ct.build_neurons(ct.make_neuron("o = I : 1"), 1, dt=1 * ms)
        synapses = ct.build_synapses(rule, source, cell, extra="I_post = readout*o_pre : 1 (summed)", dt=1 * ms)
        synapses.readout = start
        ct.simulate(Network(source, cell, synapses), len(inputs) * interval)
        return synapses.readout[:]


def test_oja_finds_the_first_principal_component_at_unit_length():
    axis = np.array([0.6, -0.8])
    inputs = np.random.default_rng(0).standard_normal((20_000, 2)) * [1, 0.4] @ [axis, [0.8, 0.6]]
    assert linear_neuron("oja", inputs, 1 * ms, [0.1, 0]) == pytest.approx(axis, abs=0.03)


def test_bcm_becomes_selective_and_answers_its_pattern_with_the_target_over_its_share():
    patterns = np.array([[1, 0.3], [0.3, 1]])
    rule = ct.load_model("bcm").with_parameters({"tau_theta": "100 ms", "target": 1})
    weights = linear_neuron(rule, np.tile(patterns, (30_000, 1)), 1 * ms, [0.6, 0.4])
    assert patterns @ weights == pytest.approx([2, 0], abs=0.03)


def test_iso_has_the_antisymmetric_window_of_two_equal_band_passes():
    deltas, slow, fast = np.array([-30, -10, 0, 10, 30.0]), 1 / 20, 1 / 10
    size = (fast / (fast - slow)) ** 2 * (fast - slow) / (2 * (fast + slow))
    expected = size * np.sign(deltas) * (np.exp(-slow * np.abs(deltas)) - np.exp(-fast * np.abs(deltas)))
    settings = {"tau_pre": 20 * ms, "tau_post": 20 * ms, "dt": 0.01 * ms, "device": "strict"}
    assert weight_changes("iso", [pairing(delta * ms) for delta in deltas], **settings) == pytest.approx(
        expected, abs=1e-3
    )


def test_vogels_brings_a_driven_neuron_to_its_target_rate():
    with ct.using_device("strict", seed=0):
        inputs, extra = PoissonGroup(200, 10 * Hz), "dinhibition/dt = -inhibition/(10*ms) : 1"
        cell = ct.build_neurons("lif", 1, I="2 - inhibition", extra=extra)
        rule = ct.load_model("vogels").with_parameters({"target": "8 Hz"})
        synapses = ct.build_synapses(rule, inputs, cell, on_pre="inhibition_post += 0.05*readout")
        spikes = SpikeMonitor(cell)
        ct.simulate(Network(inputs, cell, synapses, spikes), 60 * second)
    assert (spikes.t < 0.5 * second).sum() > 20
    assert (spikes.t > 30 * second).sum() / 30 == pytest.approx(8, rel=0.15)
