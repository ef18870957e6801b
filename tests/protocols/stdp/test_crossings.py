"""The search's model gives a threshold's time by where it is crossed, and reuses its network."""

import numpy as np
import pytest
from brian2 import Hz, ms

import ct_brian as ct
from ct_brian.protocols.stdp import pairing, spike_times
from ct_brian.protocols.stdp.bench import ParameterSets
from ct_brian.protocols.stdp.settings import BenchSettings
from ct_brian.protocols.stdp.strides import StridedBench


def strided(rule, patterns):
    neuron = ct.load_neuron("imposed")
    return StridedBench(rule, neuron, patterns, BenchSettings(settle="0.2 s").suited_to(rule, neuron))


def timer(condition, on_pre=""):
    equations = f"dw/dt = {condition}/ms : 1\ndu/dt = -u/(20*ms) : volt\ntwice = 2*u : volt"
    parameters = {"size": 2, "level": "1 mV"}
    return ct.make_rule(equations, on_pre=f"u += size*mV\n{on_pre}", readout="w", parameters=parameters)


@pytest.mark.parametrize("condition", ["Theta(u - level)", "int(2*level <= twice)", "Theta(-level + u)"])
def test_the_time_above_a_threshold_has_no_steps(condition):
    sizes = np.linspace(0.5, 3, 41)
    with ct.using_device("strict"):
        bench = strided(timer(condition), [spike_times([0] * ms, [])])
        found = bench.changes(ParameterSets(len(sizes), {"size": sizes}), fine=True)[0]
    assert not bench.can_jump
    assert found[sizes > 1] == pytest.approx(20 * np.log(sizes[sizes > 1]) + 0.05, abs=0.03)
    assert not found[sizes < 0.99].any()


@pytest.mark.parametrize(
    "rule", [timer("int(u > x*mV)"), timer("floor(u/level)"), timer("Theta(u - level)", "w += int(u > level)")]
)
def test_other_thresholds_are_known_to_jump(rule):
    assert strided(rule, [pairing(10 * ms)]).can_jump


def test_a_threshold_that_a_spike_reads_stays_on_or_off():
    equations = "dr/dt = -r/(20*ms) : 1 (event-driven)\nabove = int(r > 0.5) : 1\ngain = 3*above : 1\nw : 1"
    rule = ct.make_rule(equations, on_pre="r += 1", on_post="w += gain", readout="w")
    with ct.using_device("strict"):
        found = strided(rule, [pairing(delta * ms) for delta in (5, 13, 14, 60)]).changes(ParameterSets(), fine=True)
    assert found.ravel().tolist() == [3, 3, 0, 0]


def test_a_reused_network_gives_what_a_new_one_does():
    patterns, rng = [pairing(10 * ms), pairing(-10 * ms, repeats=3, rate=20 * Hz)], np.random.default_rng(0)
    with ct.using_device("strict"):
        bench = strided(ct.load_rule("causality"), patterns)
        for count in (2500, 3):
            sets = ParameterSets(count, {"gain": rng.random(count)}, {"tau_post": rng.uniform(5, 50, count) * ms})
            assert bench.searched(sets, fine=False) == pytest.approx(bench.changes(sets, fine=False), rel=1e-12)
