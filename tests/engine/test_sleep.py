"""Synapses of quiet sources sleep, and nothing shows it but the time."""

import brian2 as b2
import numpy as np
import pytest
from brian2 import ms
from engine_support import LEARNING, assert_matches_numpy, assert_same, simulate, synapse_loops

import ct_brian as ct
from ct_brian.engine.backend.machine import Machine
from ct_brian.engine.ops import Loop

RULES = {
    "trace and weight": LEARNING,
    "full decay and an offset": """dc/dt = (o_pre - c)*int(u_post > 0)/dt + 1/second : 1 (clock-driven)
                                   dw/dt = (c - w)/(20*ms) : 1 (clock-driven)
                                   I_post = w*o_pre : 1 (summed)""",
}


def mostly_silent(model, period, extra=lambda synapses: []):
    def build():
        inputs = b2.NeuronGroup(120, "o : 1")
        inputs.run_regularly(f"o = 0.8*int(i // 3 == (t_in_timesteps // {period}) % 40)")
        hidden = b2.NeuronGroup(20, "du/dt = (I - u + sin(t/ms + i))/ms : 1\no = tanh(u) : 1\nI : 1", method="euler")
        synapses = b2.Synapses(inputs, hidden, model, method="euler")
        synapses.connect()
        synapses.w, synapses.c = np.random.default_rng(0).normal(size=(2, len(synapses)))
        return [inputs, hidden, synapses, *extra(synapses)]

    return build


@pytest.mark.parametrize("period", [1, 25, 400])
@pytest.mark.parametrize("rule", RULES)
def test_sleeping_synapses_catch_up(rule, period):
    build = mostly_silent(RULES[rule], period, lambda synapses: [b2.StateMonitor(synapses, "w", [5, 900], dt=7 * ms)])
    assert all(loop.chosen for loop in synapse_loops(build))
    assert_matches_numpy(build, 60 * ms, 1e-11)


@pytest.mark.parametrize("change", [("(o_pre - c)", "(o_pre - c**2)"), ("w*o_pre", "w*(o_pre + 0.1)*c + 0.01*w")])
def test_synapses_stay_awake_where_silence_is_not_linear(change):
    build = mostly_silent(LEARNING.replace(*change), 25)
    assert not any(loop.chosen for loop in synapse_loops(build))


@pytest.mark.parametrize("period", [2, 25])
def test_a_progress_function_sees_present_weights_and_changes_no_bit(period):
    seen = {}

    def watched():
        objects = mostly_silent(LEARNING, period)()
        seen["synapses"] = objects[2]
        return objects

    def report(*_):
        seen[int(b2.defaultclock.timestep[:])] = seen["synapses"].w[:].copy()

    watched_state = simulate(watched, 20 * ms, report=report, report_period=0 * ms)
    assert_same(watched_state, simulate(mostly_silent(LEARNING, period), 20 * ms))
    np.testing.assert_allclose(seen[60], simulate(mostly_silent(LEARNING, period), 6 * ms, "numpy")[2, "w"], atol=1e-12)


def test_sleeping_synapses_may_read_others_that_could_sleep():
    def onto(synapses):
        source = b2.NeuronGroup(12, "o : 1")
        source.run_regularly("o = int(i == t_in_timesteps // 2 % 12)")
        upper = b2.Synapses(source, synapses, "q : 1")
        upper.connect()
        upper.run_regularly("q = 0.9*q + o_pre + c_post", dt=0.2 * ms)
        return [source, upper]

    assert_matches_numpy(mostly_silent(LEARNING, 25, onto), 10 * ms, 1e-11)


SPOILT = {
    "a weight": lambda objects: objects[2].w.__setitem__(2300, np.nan),
    "an infinite weight": lambda objects: objects[2].w.__setitem__(2300, np.inf),
    "a weight of zero under a logarithm": lambda objects: objects[2].g.__setitem__(2300, 0),
    "a target": lambda objects: objects[1].u.__setitem__(4, np.nan),
}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("what", SPOILT)
def test_zero_times_a_nan_is_not_zero(what):
    def build():
        model = (
            "I_post = w*log(g)*o_pre*(2 - u_post) : 1 (summed)\ndc/dt = (o_pre - c)/ms : 1 (clock-driven)\nw : 1\ng : 1"
        )
        objects = mostly_silent(model, 400)()
        objects[2].g = 2
        objects[0].run_regularly("o *= int(t < 5*ms)", order=1)
        return [*objects, b2.NetworkOperation(lambda t: t > 0 and SPOILT[what](objects), dt=10 * ms)]

    assert all(loop.chosen for loop in synapse_loops(build))
    assert np.isnan(assert_matches_numpy(build, 10.2 * ms, 1e-11)[1, "I"]).sum() == 1


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_target_that_turns_nan_during_sleep_shows_in_the_sum():
    def build():
        objects = mostly_silent("I_post = w*o_pre*sqrt(1 - t/(7*ms)) : 1 (summed)\nw : 1\nc : 1", 400)()
        objects[0].run_regularly("o = 0", order=1)
        return objects

    assert np.isnan(assert_matches_numpy(build, 8 * ms, 1e-11)[1, "I"]).all()


def test_a_sleeping_trace_decays_to_the_least_number_and_not_to_zero():
    build = mostly_silent("dc/dt = (o_pre - c)/(0.3*ms) : 1 (clock-driven)\nw : 1", 9000)
    assert assert_matches_numpy(build, 250 * ms, 1e-11)[2, "c"].all()


def spiking(model, on_pre, watch=False):
    def build():
        rng = np.random.default_rng(0)
        equations = "dv/dt = (drive - v)/(20*ms) : 1\ndo/dt = -o/(5*ms) : 1\ndrive : 1"
        cells = b2.NeuronGroup(120, equations, threshold="v > 1", reset="v = 0; o += 0.5", method="euler")
        cells.v, cells.drive = rng.random(120), rng.uniform(0.9, 1.4, 120)
        synapses = b2.Synapses(cells, cells, model, on_pre=on_pre, method="euler")
        synapses.connect(**dict(zip("ij", np.nonzero(rng.random((120, 120)) < 0.3), strict=True)))
        synapses.w, synapses.delay = rng.random(len(synapses)), rng.uniform(0, 3, len(synapses)) * ms
        return [cells, synapses, *[b2.StateMonitor(synapses, "w", [3, 4000])] * watch]

    return build


BETWEEN_SPIKES = {
    "the source's filtered train": (
        "dc/dt = abs(v_post)*(2*o_pre - c)/ms : 1 (clock-driven)\ndw/dt = (0.1 - o_post)*c/(9*ms) : 1 (clock-driven)",
        "v_post += 0.002*w",
    ),
    "a trace of the synapse": (
        "dx/dt = -x/(8*ms) : 1 (clock-driven)\ndw/dt = x*(v_post - 0.5)/(9*ms) : 1 (clock-driven)",
        "x += 1; v_post += 0.002*w",
    ),
}


@pytest.mark.parametrize("watch", [False, True])
@pytest.mark.parametrize("rule", BETWEEN_SPIKES)
def test_rows_sleep_between_their_sources_spikes(rule, watch):
    build = spiking(*BETWEEN_SPIKES[rule], watch)
    assert all(loop.chosen and loop.rows.post_stride == "gathered" for loop in synapse_loops(build))
    assert assert_matches_numpy(build, 60 * ms, 1e-11)[0, "o"].any()


def delayed_traces(seed):
    """Eq. 1 with delays, on spiking sources or on silent ones. The seed picks the delays, the wiring and the rest."""

    def build():
        rng = np.random.default_rng(seed)
        is_silent, is_dense, has_one_delay = seed % 2, seed // 2 % 2, seed % 3 == 2
        cells = ct.NeuronGroup(
            60,
            "dv/dt = (drive - v)/(20*ms) : 1\ndq/dt = -q/(5*ms) : 1\ndrive : 1\nI : 1\n"
            + ("o = 0.8*int(abs(v - 0.9) < 0.02) : 1" if is_silent else "o = 2*q : 1"),
            threshold="v > 1",
            reset="v = 0; q += 0.5",
            method="euler",
        )
        cells.v, cells.drive = rng.random(60), rng.uniform(0.9, 1.4, 60)
        model = "dc/dt = abs(dq_post/dt)*(o_pre - c) : 1 (clock-driven)\ndw/dt = (0.1 - q_post)*c/ms : 1 (clock-driven)"
        on_pre = rng.choice([None, "v_post += 0.002*w"])
        synapses = ct.Synapses(cells[7:], cells, model + "\nI_post = w*o_pre : 1 (summed)" * is_silent, on_pre=on_pre)
        synapses.connect(**dict(zip("ij", np.nonzero(rng.random((53, 60)) < (1 if is_dense else 0.7)), strict=True)))
        synapses.w = rng.random(len(synapses))
        synapses.delay = (1 if has_one_delay else rng.uniform(0, 2, len(synapses))) * ms
        return [cells, synapses, *[b2.StateMonitor(synapses, "w", [3, 2000])] * rng.integers(2)]

    return build


@pytest.mark.parametrize("seed", [*range(4), *(pytest.param(seed, marks=pytest.mark.long) for seed in range(4, 40))])
def test_rows_sleep_though_they_read_their_sources_past(seed, monkeypatch):
    slept, close = [], Machine.close

    def look_and_close(machine):
        slept.extend(op.skips_rows for op in machine.schedule.step if isinstance(op, Loop) and not op.lazy)
        close(machine)

    monkeypatch.setattr(Machine, "close", look_and_close)
    assert assert_matches_numpy(delayed_traces(seed), [13 * ms, 11 * ms, 9 * ms], 1e-11)[1, "c"].any()
    assert any(slept) or seed % 4 == 1  # sparse synapses with a sum are sorted by target
