"""Where a derivative may stand, and what it measures."""

import brian2 as b2
import numpy as np
import pytest
from brian2 import ms
from language.small_models import DT, VARIATION, connected, played, record, refused, run, signal
from pytest import approx

import ct_brian as ct


def test_groups_own_derivatives():
    model = "v = (t/ms)**2 : 1\nspeed = dv/dt : Hz\nbend = dspeed/dt : Hz**2\ndz/dt = 2*dv/dt : 1"
    group = ct.NeuronGroup(1, model)
    monitor = record(group, ["speed", "bend"])
    run(5, group, monitor)
    assert monitor.speed[0] * ms == approx([0, 0.1, 0.3, 0.5, 0.7])
    assert monitor.bend[0, 2:] * ms**2 == approx([2, 2, 2])
    assert group.z[0] == approx(2 * 0.4**2)


def test_synapses_read_a_groups_derivative_in_the_same_step():
    target = ct.NeuronGroup(1, "o = int(t > 0.15*ms)*3 : 1\nspeed = abs(do/dt) : Hz")
    synapses = connected(target, target, "dc/dt = speed_post*(1 - c) : 1 (clock-driven)")
    run(3, target, synapses)
    assert synapses.c[0] == approx(1 - np.exp(-3))


def test_synapses_own_derivative():
    group = signal("1")
    synapses = connected(group, group, "w : 1\ndwear/dt = abs(dw/dt) : 1 (clock-driven)")
    synapses.run_regularly("w = 1 - w")
    run(5, group, synapses)
    assert synapses.wear[0] == 4


@pytest.mark.parametrize("threshold", ["dv/dt > 1.5/ms", "speed > 1.5/ms"])
def test_threshold_sees_the_step_just_taken(threshold):
    drive = b2.TimedArray([2, 0, 1, 2, 0, -2], dt=DT)
    model = "dv/dt = drive(t)/ms : 1\nspeed = dv/dt : Hz\nlast : Hz"
    options = {"namespace": {"drive": drive}, "method": "euler", "events": {"fall": "dv/dt < -1/ms"}}
    group = ct.NeuronGroup(1, model, threshold=threshold, reset="last = dv/dt", **options)
    spikes, falls = b2.SpikeMonitor(group), b2.EventMonitor(group, "fall")
    run(6, group, spikes, falls)
    assert spikes.t / DT == approx([0, 3])
    assert falls.t / DT == approx([5])
    assert group.last[0] * ms == approx(2)


def test_threshold_on_a_static_variable():
    group = ct.NeuronGroup(1, "o = int(t > 0.25*ms) : 1", threshold="do/dt > 0*Hz", reset="")
    spikes = b2.SpikeMonitor(group)
    run(6, group, spikes)
    assert spikes.t / DT == approx([3])


def test_derivative_in_a_pathway():
    source, target = b2.SpikeGeneratorGroup(1, [0], [0.3] * ms), signal("(t/ms)**2")
    on_pre = "w += do_post/dt*ms  # the slope\nn += dn"
    synapses = connected(source, target, "w : 1\nn : 1", on_pre=on_pre, namespace={"dn": 2})
    run(5, source, target, synapses)
    assert (synapses.w[0], synapses.n[0]) == approx((0.5, 2))


def test_rises_and_falls_within_one_step_of_the_synapses():
    group = played([0, 2, -1, 0.5, 0.5])
    model = """dup/dt = clip(do_post/dt, 0*Hz, inf*Hz) : 1 (clock-driven)
               ddown/dt = clip(2*do_post/dt, -inf*Hz, 0*Hz) : 1 (clock-driven)
               dapart/dt = abs((do_post - 2*do_pre)/dt) : 1 (clock-driven)"""
    synapses = connected(group, group, model, dt=4 * DT)
    run(5, group, synapses)
    assert (synapses.up[0], synapses.down[0], synapses.apart[0]) == approx((3.5, -6, 0.5))


def test_neurons_that_do_not_spike_are_sampled_once_a_step():
    model = "du/dt = 1/ms : 1\no = u - t/ms : 1"
    group = ct.NeuronGroup(1, model, threshold="u > 10", reset="u = 0", method="euler")
    synapses = connected(group, group, VARIATION)
    run(20, group, synapses)
    assert synapses.V[0] == approx(0, abs=1e-12)


def test_reset_of_a_custom_event_counts():
    group = b2.NeuronGroup(1, "do/dt = 0.25/dt : 1", events={"top": "o > 0.99"}, method="euler")
    synapses = connected(group, group, VARIATION)
    group.run_on_event("top", "o = 0")
    run(9, group, synapses)
    assert synapses.V[0] == approx(4)


def test_shared_integer_and_boolean_variables():
    group = ct.NeuronGroup(2, "s = t/ms : 1 (shared)\nn = t_in_timesteps : integer\non = n % 2 == 1 : boolean")
    model = "\n".join(f"d{name}_sum/dt = abs(d{name}_pre/dt) : 1 (clock-driven)" for name in ("s", "n", "on"))
    synapses = connected(group, group, model + "\nrate = ds_post/dt : Hz (shared)", {"j": "i"}, delay=DT)
    run(6, group, synapses)
    assert (synapses.s_sum[1], synapses.n_sum[1], synapses.on_sum[1]) == approx((0.4, 4, 4))
    assert synapses.rate[0] * ms == approx(1)


def test_names_that_only_look_like_derivatives():
    group = ct.NeuronGroup(1, "v : 1\ndecay : 1\ndy/dt = (decay + drive(t))/dt + dv/ms : 1", method="euler")
    group.decay = 1
    b2.Network(group).run(DT, namespace={"drive": b2.TimedArray([2], dt=DT), "dv": 5})
    assert group.y[0] == approx(3.5)


def test_unknown_variable_gets_a_suggestion():
    source, target = signal("1"), ct.NeuronGroup(1, "u : 1\nv : 1\nI : 1", name="cortex")
    with refused(
        "Synapses 'links', equation for 'c' (line 2): 'do_post/dt' needs a variable 'o' in the target group 'cortex', "
        "which has I, u, v. Did you mean"
    ):
        run(1, source, target, connected(source, target, "w : 1\ndc/dt = do_post/dt : 1 (clock-driven)", name="links"))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("dc/dt = do_post/dt*o_pree : 1 (clock-driven)", "'o_pree' is neither a variable nor a constant"),
        ("c = abs(do) : 1", "write do/dt"),
        ("c = 2*o_pree : 1", "Did you mean 'o_pre'?"),
        ("c = 2*z : 1\nz : 1 (linked)", "'z' is not linked yet"),
    ],
)
def test_unknown_name(model, message):
    group = signal("1")
    with refused("equation for 'c' (line 1)", message):
        run(1, group, connected(group, group, model))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("dc/dt = do_post/dt : 1 (event-driven)", "Write (clock-driven)"),
        ("dc/dt = abs(do_post/dt : 1 (clock-driven)", "cannot read the equations"),
        ("w : mV", "Use 'volt'"),
    ],
)
def test_faulty_model_is_refused(model, message):
    with refused("Synapses 'links'", message):
        ct.Synapses(signal("1"), model=model, name="links")


def test_units_in_a_threshold():
    with refused("threshold", "'dv/dt' is in volt/second"):
        run(1, ct.NeuronGroup(1, "v : volt", threshold="dv/dt > 5", reset=""))


def test_monitor_of_an_unknown_variable():
    with refused("Did you mean 'speed'?"):
        record(ct.NeuronGroup(1, "speed : 1"), "sped")
