"""The integration steps, against closed forms, the paper's recurrences and SciPy."""

import brian2 as b2
import numpy as np
import pytest
from brian2 import ms
from language.small_models import DT, TRACE, connected, played, record, refused, run, signal
from pytest import approx
from scipy.integrate import solve_ivp
from scipy.special import gamma, gammainc

import ct_brian as ct

ELIGIBILITY = "delig/dt = (o_pre - elig)/(0.5*ms) : 1 (clock-driven)\n"


@pytest.mark.parametrize("method", ["exponential", "second_order"])
def test_constant_input_follows_the_total_variation(method):
    output = np.random.default_rng(0).normal(size=40) * 0.1
    source, target = signal("0.7"), played(output)
    synapses = connected(source, target, method=method)
    synapses.c = -2
    monitor = record(synapses, "c")
    run(40, source, target, synapses, monitor)
    variation = np.cumsum(np.abs(np.diff(output, prepend=output[0])))
    assert monitor.c[0] == approx(0.7 - 2.7 * np.exp(-variation), abs=2e-15)


def test_euler_is_the_papers_equations_3_and_5():
    x, o = np.random.default_rng(1).random((2, 60))
    source, target = played(x), played(o)
    synapses = connected(source, target, TRACE + ELIGIBILITY, method="euler")
    monitor = record(synapses, ["c", "elig"])
    run(60, source, target, synapses, monitor)
    c = elig = 0.0
    for step in range(60):
        change = abs(o[step] - o[step - 1]) if step else 0
        c = (1 - change) * c + change * x[step]
        elig = 0.8 * elig + (1 - 0.8) * x[step]
        assert (monitor.c[0, step], monitor.elig[0, step]) == approx((c, elig), abs=1e-15)


def test_time_warp_leaves_the_causality_trace_but_not_the_eligibility_trace():
    phase = "(t/(40*ms))**(1 + i)"
    source, target = signal(f"cos(9*{phase})", size=2), signal(f"sin(5*{phase})", size=2)
    model = TRACE + ELIGIBILITY.replace("0.5*ms", "10*ms")
    synapses = connected(source, target, model, {"j": "i"}, method="second_order")
    run(401, source, target, synapses)
    assert synapses.c[0] == approx(synapses.c[1], abs=2e-4)
    assert abs(synapses.elig[0] - synapses.elig[1]) > 0.05


def test_spike_pairing_has_its_closed_form():
    gaps, tx, to = np.array([-50, -10, 10, 50]), 16.8, 33.7
    model = "do/dt = -o/tau : 1\nat : second (constant)"
    options = {"threshold": "abs(t - at) < dt/2", "reset": "o += 1", "method": "exact", "dt": 0.2 * ms}
    source, target = (ct.NeuronGroup(4, model, namespace={"tau": tau * ms}, **options) for tau in (tx, to))
    source.at, target.at = 51 * ms, (51 + gaps) * ms
    rises = "drise/dt = clip(do_post/dt, 0*Hz, inf*Hz)*(o_pre - rise) : 1 (clock-driven)"
    synapses = connected(source, target, TRACE + rises, {"j": "i"}, dt=0.2 * ms)
    run(4000, source, target, synapses)
    ratio = to / tx
    rise = (gaps > 0) * (1 - np.exp(-1)) * np.exp(-gaps / tx)
    fall = np.exp(-gaps / tx) * gamma(1 + ratio) * gammainc(1 + ratio, np.minimum(1, np.exp(gaps / to)))
    assert synapses.rise[:] == approx(rise, abs=1e-12)
    assert synapses.c[:] == approx(rise * np.exp(-1) + fall, rel=0.2 / tx)  # first order in dt


COUPLED = """
dc/dt = abs(do_post/dt)*(o_pre - c) : 1 (clock-driven)
delig/dt = (o_pre - elig*(2 + sin(t/ms)))/(3*ms) : 1 (clock-driven)
dw/dt = (c - w**3)/(2*ms) + elig*do_post/dt : 1 (clock-driven)
"""


def coupled_by_scipy(t, state):
    c, elig, w = state
    x, speed = np.cos(t), 0.3 + 0.2 * np.cos(t)
    return [speed * (x - c), (x - elig * (2 + np.sin(t))) / 3, (c - w**3) / 2 + elig * speed]


@pytest.mark.parametrize(("method", "order"), [("euler", 1), ("exponential", 1), ("second_order", 2)])
def test_order_of_convergence(method, order):
    errors = []
    for dt in np.array([0.1, 0.05, 0.025]) * ms:
        clock = b2.Clock(dt)
        source, target = signal("cos(t/ms)", clock=clock), signal("0.3*t/ms + 0.2*sin(t/ms)", clock=clock)
        synapses = connected(source, target, COUPLED, method=method, clock=clock)
        monitor = record(synapses, ["c", "elig", "w"])
        b2.Network(source, target, synapses, monitor).run(6 * ms, namespace={})
        times = np.asarray(monitor.t / ms)
        exact = solve_ivp(coupled_by_scipy, (0, 6), [0, 0, 0], "DOP853", times, rtol=1e-12, atol=1e-13).y
        errors.append(np.abs(np.vstack([monitor.c, monitor.elig, monitor.w]) - exact).max(axis=1))
    orders = np.log2(np.array(errors[:-1]) / errors[1:])
    print(method, "errors of c:", np.array(errors)[:, 0], "orders from", orders.min(), "to", orders.max())
    assert orders == approx(np.full((2, 3), order), abs=0.1)


def test_second_order_step_is_the_documented_formula():
    x, o = np.random.default_rng(2).random((2, 20))
    source, target = played(x), played(3 * o)
    synapses = connected(source, target, method="second_order")
    run(20, source, target, synapses)
    c = 0.0
    for h, before, now in zip(np.abs(np.diff(3 * o)), x, x[1:], strict=False):
        c += -np.expm1(-h) * (before - c) + (1 - np.expm1(-h) / -h) * (now - before)
    assert synapses.c[0] == approx(c, abs=1e-14)


@pytest.mark.parametrize(
    "rate",
    [
        "abs(do_post)*(o_pre - c)/dt",
        "abs(do/dt)*o_pre - c*abs(do_post/dt)",
        "-(c - o_pre)*abs(-2*do_post/dt)/2",
        "speed*gap",
        "abs(velocity)*(2*o_pre - 2*c)*0.5",
    ],
)
def test_any_spelling_gets_the_exact_step(rate):
    source, target = signal("1"), played([0, -3, -3])
    model = (
        f"dc/dt = {rate} : 1 (clock-driven)\nspeed = abs(velocity) : Hz\nvelocity = do_post/dt : Hz\ngap = 1 - c : 1"
    )
    synapses = connected(source, target, model)
    run(3, source, target, synapses)
    assert synapses.c[0] == approx(1 - np.exp(-3), rel=1e-14)


def test_linear_system_beside_a_trace_stays_exact():
    group = signal("t/ms")
    alpha = "dg/dt = (y - g)/ms : 1 (clock-driven)\ndy/dt = -y/ms : 1 (clock-driven)\ndw/dt = g*w/ms : 1 (clock-driven)"
    synapses = connected(group, group, TRACE + alpha)
    synapses.y = 1
    run(20, group, synapses)
    assert synapses.g[0] == approx(2 * np.exp(-2), rel=1e-13)


def test_coupled_equations_stay_finite_at_a_rate_of_zero():
    group = ct.NeuronGroup(1, "o = 1 : 1\nspeed = abs(do/dt) : Hz")
    model = "dc/dt = speed_post*(o_pre - c) : 1 (clock-driven)\ndw/dt = c/ms : 1 (clock-driven)"
    synapses = connected(group, group, model)
    synapses.c = 2
    run(10, group, synapses)
    assert synapses.w[0] == approx(2)


def test_noisy_neighbour_does_not_cost_the_trace_its_step():
    source, target = signal("1", size=2000), played([0, 3, 3, 3])
    synapses = connected(source, target, TRACE + "dw/dt = xi/sqrt(0.4*ms) : 1 (clock-driven)")
    run(4, source, target, synapses)
    assert synapses.c[:] == approx(np.full(2000, 1 - np.exp(-3)))
    assert np.std(synapses.w[:]) == approx(1, abs=0.06)


def test_brians_methods_can_be_asked_for():
    source, target = signal("1"), played([0, 3, 3])
    synapses = connected(source, target, method="rk4")
    run(3, source, target, synapses)
    assert synapses.c[0] == approx(-0.375)


def test_nonlinear_trace_takes_an_euler_step():
    group = played([0, 0.1, 0.1])
    synapses = connected(group, group, "dc/dt = abs(do_post/dt)*(1 - c**2) : 1 (clock-driven)")
    synapses.c = 0.5
    b2.Network(group, synapses).run(3 * DT)
    assert synapses.c[0] == approx(0.575)


@pytest.mark.parametrize(
    ("model", "method", "message"),
    [
        (TRACE, "second-order", "Did you mean 'second_order'?"),
        (TRACE + "dw/dt = xi/sqrt(ms) : 1 (clock-driven)", "second_order", "cannot integrate noise"),
        (TRACE + "dw/dt = c/ms : 1 (clock-driven)", "exact", "equation for 'w'"),
    ],
)
def test_unfit_method_is_refused(model, method, message):
    with refused(message):
        ct.Synapses(signal("1"), model=model, method=method)


def test_neurons_equation_with_a_held_derivative():
    model = "o = 3*int(t > 0.15*ms) : 1\nspeed = abs(do/dt) : Hz (constant over dt)\ndc/dt = speed*(1 - c) + 1*Hz : 1"
    group = ct.NeuronGroup(1, model)
    run(3, group)
    assert group.c[0] == approx(1 - np.exp(-3), abs=1e-3)
