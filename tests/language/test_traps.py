"""Cases in which the obvious way to write a causality trace in Brian2 gives a wrong result."""

import gc
import itertools

import brian2 as b2
import numpy as np
import pytest
from brian2 import Hz, ms, mV
from language.small_models import DT, SUM, TRACE, VARIATION, connected, played, record, refused, run, signal, static
from pytest import approx

import ct_brian as ct

LAG = "du/dt = (I - u + sin(2*pi*50*Hz*t + i))/(2*ms) : 1\no = 1/(1 + exp(-u)) : 1\nI : 1"


def recurrent(group="neurons", synapses="synapses", **options):
    neurons = ct.NeuronGroup(3, LAG, method="euler", name=group)
    links = connected(neurons, neurons, TRACE + "I_post = c*o_pre : 1 (summed)", name=synapses, **options)
    return b2.Network(neurons, links), links


def test_names_change_nothing():
    traces = []
    for names in [("a", "z"), ("z", "a")]:
        network, synapses = recurrent(*names)
        network.run(50 * DT)
        traces.append(synapses.c[:])
    assert traces[0].min() > 0
    assert np.array_equal(*traces)


@pytest.mark.parametrize("names", list(itertools.permutations("abc")))
def test_static_layers_have_no_lag(names):
    groups = [played([0, 1, 0, 3]), *(static("2*I", name=f"layer_{name}") for name in names)]
    made = {name: connected(groups[k], groups[k + 1], SUM, name=name) for k, name in sorted(enumerate(names))[::-1]}
    monitor = record(groups[-1], "o")
    run(4, groups, made, monitor)
    assert monitor.o[0].tolist() == [0, 8, 0, 24]


def test_one_step_pulse_into_a_static_neuron():
    source, target = played([0, 1, 0, 0]), static("0.5*I")
    synapses = connected(source, target, TRACE + SUM, method="euler")
    run(4, source, target, synapses)
    assert synapses.c[0] == 0.25


def test_first_step_is_no_change():
    source, target = signal("1"), signal("0.625")
    synapses = connected(source, target)
    run(3, source, target, synapses)
    assert synapses.c[0] == 0


def test_jump_does_not_overshoot():
    source, target = signal("1"), played([0, 3, 3])
    synapses = connected(source, target)
    run(3, source, target, synapses)
    assert synapses.c[0] == approx(1 - np.exp(-3), rel=1e-15)


def test_nonlinear_neighbour_does_not_cost_the_trace_its_step():
    source, target = signal("1"), played([0, 2.5, 2.5])
    synapses = connected(source, target, TRACE + "dw/dt = (c - w**3)/ms : 1 (clock-driven)")
    run(3, source, target, synapses)
    assert synapses.c[0] == approx(1 - np.exp(-2.5), rel=1e-15)
    assert synapses.w[0] == approx(0.1 * synapses.c[0])


@pytest.mark.parametrize("options", [{}, {"method": "exponential_euler"}, {"method": "exact"}, {"method": ["exact"]}])
def test_extra_term_is_finite_while_the_output_is_still(options):
    group = signal("1")
    synapses = connected(group, group, "dc/dt = abs(do_post/dt)*(o_pre - c) + 1/second : 1 (clock-driven)", **options)
    run(10, group, synapses)
    assert synapses.c[0] == approx(1e-3)


def test_variation_counts_both_sides_of_a_reset():
    group = ct.NeuronGroup(1, "do/dt = 0.125/dt : 1", threshold="o > 0.99", reset="o = 0", method="euler")
    synapses = connected(group, group, VARIATION)
    run(81, group, synapses)
    assert synapses.V[0] == approx(20)
    assert synapses.net[0] == approx(0, abs=1e-12)


@pytest.mark.parametrize("ratio", [5, 1 / 5])
def test_variation_does_not_depend_on_the_synapses_clock(ratio):
    group = signal("clip(t/ms - 0.3, 0, 1)")
    synapses = connected(group, group, VARIATION, dt=ratio * DT)
    run(21, group, synapses)
    assert synapses.V[0] == approx(1)


def test_slow_synapse_sees_a_fast_output():
    group = signal("sin(2*pi*1000*Hz*t)")
    slow, fast = connected(group, group, VARIATION, dt=1 * ms), connected(group, group, VARIATION)
    run(21, group, slow, fast)
    assert fast.V[0] > 7
    assert slow.V[0] == approx(fast.V[0])


def test_two_synapses_onto_one_group_and_a_subgroup():
    source, target = signal("1"), signal("i*t/ms", size=5)
    whole, part = connected(source, target), connected(source, target[2:4])
    run(11, source, target, whole, part)
    assert whole.c[:] == approx(1 - np.exp(-np.arange(5)))
    assert part.c[:] == approx(1 - np.exp(-np.arange(2, 4)))


def test_group_keeps_its_own_constants():
    source = ct.NeuronGroup(1, "o = g*u : 1\nu = 1 + i : 1", namespace={"g": 2})
    target = ct.NeuronGroup(1, "o = g*u : 1\nu = t/ms : 1\nI : 1", namespace={"g": 3})
    synapses = connected(source, target, TRACE + SUM + "x = o_pre + o : 1")
    monitor = record(synapses, "x")
    b2.Network(source, target, synapses, monitor).run(11 * DT, namespace={"g": 100})
    assert synapses.c[0] == approx(2 * (1 - np.exp(-3)))
    assert target.I[0] == 2
    assert monitor.x[0, -1] == approx(5)
    source.namespace["g"] = 7
    assert synapses.o_pre[0] == 7


def test_variable_named_like_a_derivative():
    with refused("NeuronGroup 'cortex'", "'dv' is also the name of a variable", "Rename"):
        ct.NeuronGroup(1, "v : 1\ndv : 1\nspeed = dv/dt : Hz", name="cortex")


def test_constant_named_like_a_derivative():
    group = ct.NeuronGroup(1, "v : 1\nspeed = dv/dt : Hz")
    with refused("'dv' is also the name of a constant"):
        b2.Network(group).run(DT, namespace={"dv": 0.1})


def test_removed_synapses_stop():
    network, synapses = recurrent(delay=2 * DT)
    network.run(10 * DT)
    network.remove(synapses)
    before = synapses._full_state()
    network.run(10 * DT)
    np.testing.assert_equal(synapses._full_state(), before)


@pytest.mark.parametrize("options", [{}, {"delay": 7 * DT, "smoothing": 1 * ms, "method": "second_order"}])
def test_split_and_restored_runs_are_the_same_bit_for_bit(options):
    network, synapses = recurrent(**options)
    network.store("start")
    network.run(30 * DT)
    whole = synapses.c[:]
    network.restore("start")
    network.run(13 * DT)
    network.store("middle")
    for _ in range(2):
        network.run(17 * DT)
        assert np.array_equal(synapses.c[:], whole)
        network.restore("middle")


def test_setting_state_counts_as_change_unless_a_new_trial_starts():
    group = ct.NeuronGroup(1, "o : 1")
    synapses = connected(group, group, VARIATION)
    network = run(2, group, synapses)
    group.o = 2
    network.run(2 * DT)
    assert synapses.V[0] == 2
    group.o = 7
    synapses.reset_derivatives()
    network.run(2 * DT)
    assert synapses.V[0] == 2


@pytest.mark.filterwarnings("ignore:overflow")  # Brian2 compares with 1e50
def test_tiny_changes_survive_float32():
    b2.prefs.core.default_float_dtype = np.float32
    source, target = signal("1"), signal("0.5 + 1e-8*t/dt")
    synapses = connected(source, target)
    run(11, source, target, synapses)
    assert synapses.c.dtype == np.float32
    assert synapses.c[0] == approx(1e-7, rel=1e-5)


def test_output_in_volts_gets_a_scale_suggested():
    group = ct.NeuronGroup(1, "o = t*volt/second : volt")
    synapses = connected(group, group, "dc/dt = abs(do_post/dt)*(1 - c) : 1 (clock-driven)", name="links")
    with pytest.raises(b2.BrianObjectException) as caught:
        run(1, group, synapses)
    assert isinstance(caught.value.__cause__, b2.DimensionMismatchError)
    assert "Synapses 'links', equation for 'c' (line 1)" in str(caught.value.__cause__)
    assert "do_post/dt/(10*mV)" in str(caught.value.__cause__)


def test_the_suggested_scale_works():
    group = ct.NeuronGroup(1, "o = t*rate : volt", namespace={"rate": 10 * mV * 1000 * Hz})
    synapses = connected(group, group, "dc/dt = abs(do_post/dt/(10*mV))*(1 - c) : 1 (clock-driven)")
    run(11, group, synapses)
    assert synapses.c[0] == approx(1 - np.exp(-1))


@pytest.mark.parametrize(
    ("model", "hint"),
    [
        ("de/dt = (o_pre - e)/ms : 1 (clock-driven)", "line 1: 'e' is Euler's number"),
        ("w : 1\ndc/dt = abs(do_post/dt)*(in - c) : 1 (clock-driven)", "line 2: 'in' is a keyword"),
        ("dc/dt = (1 - lambda)*(o_pre - c)/ms : 1 (clock-driven)", "'lambda' is a keyword"),
    ],
)
def test_papers_symbols_get_a_hint(model, hint):
    with refused(hint, "Use another name"):
        ct.Synapses(signal("1"), model=model)


def test_do_is_never_emitted():
    group = ct.NeuronGroup(1, "o = t/ms : 1\ndz/dt = do/dt : 1", threshold="do/dt > 0*Hz", reset="z += do/dt*ms")
    synapses = connected(group, group, "dc/dt = abs(do/dt)*(1 - c) : 1 (clock-driven)  # in as do/dt")
    network = run(2, group, synapses)
    names = {name for member in network for code in member.code_objects for name in code.variables}
    assert "o" in names
    assert "do" not in names


def test_results_outlive_their_objects():
    network, synapses = recurrent()
    monitor = record(synapses, "c")
    network.add(monitor)
    network.run(20 * DT)
    kept = [synapses.c[:], synapses.c_[:], np.asarray(synapses.c), monitor.c, monitor.c_, monitor.t[:], monitor.t_[:]]
    memory = [group.variables[name].get_value() for group, name in [(synapses, "c"), (monitor, "c"), (monitor, "t")]]
    assert not any(np.shares_memory(values, array) for values in kept for array in memory)
    expected = [np.array(values) for values in kept]
    del network, synapses, monitor, memory
    gc.collect()
    np.testing.assert_equal([np.asarray(values) for values in kept], expected)
