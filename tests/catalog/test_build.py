import re
from types import SimpleNamespace

import brian2 as b2
import numpy as np
import pytest
from brian2 import Network, ms
from brian2.core.base import BrianObjectException

import ct_brian as ct
from ct_brian.catalog.build import build_neurons, build_synapses, simulate
from ct_brian.catalog.devices import using_device
from ct_brian.catalog.loading import parse_model
from ct_brian.errors import DivergedError, InputError
from ct_brian.runs.job import empty_scope


def model(**content):
    return parse_model(content, "mine.toml", "mine")


def run_rule(rule, neuron=None, drive="2", **options):
    neurons = build_neurons(neuron or ct.load_model("lag"), 1, I=drive, dt=1 * ms)
    synapses = build_synapses(rule, neurons, neurons, x="1", dt=1 * ms, **options)
    monitor = ct.StateMonitor(neurons, "o", record=0, dt=1 * ms)
    simulate(Network(neurons, synapses, monitor), 40 * ms)
    return np.array(getattr(synapses, rule.readout)[:]), np.array(monitor.o[0])


@pytest.mark.parametrize(("name", "fall_counts"), [("causality", 1), ("rise", 0), ("signed", -1)])
def test_each_trace_has_its_closed_form_over_a_rise_and_a_fall(name, fall_counts):
    trace, output = run_rule(ct.load_model(name), ct.load_model("static"), drive="2*sin(pi*t/(40*ms))")
    rise, fall = output.max() - output[0], output.max() - output[-1]
    risen = -np.expm1(-rise)
    expected = fall_counts + (risen - fall_counts) * np.exp(-fall) if fall_counts else risen
    assert trace == pytest.approx([expected], abs=1e-12)


def test_a_parameter_may_vary_by_synapse():
    gains = np.array([1.0, 3.0])
    trace, output = run_rule(ct.load_model("causality"), connect={"i": [0, 0], "j": 0}, varying={"gain": gains})
    assert trace == pytest.approx(-np.expm1(-gains * np.ptp(output)), abs=1e-12)


def test_a_rule_keeps_its_parameter_when_the_neuron_has_a_variable_of_that_name():
    neuron = model(equations="tau : second\no = I : 1", initial={"tau": "1 ms"})
    trace, _ = run_rule(ct.load_model("eligibility"), neuron)
    assert trace == pytest.approx([-np.expm1(-40 / 50)], abs=0.01)


@pytest.mark.parametrize("name", ["tau_pre", "u", "u_post", "delay", "reward"])
@pytest.mark.parametrize("varies", [False, True])
def test_a_parameter_may_have_a_name_that_brian2_would_look_for_in_a_neuron(name, varies):
    rule = model(equations=f"dc/dt = {name}/(40*ms) : 1 (clock-driven)", readout="c", parameters={name: 7})
    trace, _ = run_rule(rule, varying={name: [3]} if varies else None)
    assert trace == pytest.approx([3 if varies else 7])


def test_a_standalone_block_leaves_an_enclosing_one_whole():
    with using_device("cpp_standalone"):
        b2.defaultclock.dt = 2 * ms
        with using_device():
            assert b2.defaultclock.dt == 0.1 * ms
        assert b2.defaultclock.dt == 2 * ms


def test_spikes_resets_and_starting_values():
    neuron = model(
        equations="dv/dt = I/(10*ms) : 1 (unless refractory)\no = v : 1\nI : 1",
        threshold="v > 0.95",
        reset="v = 0",
        refractory="100 ms",
        initial={"v": "start"},
        parameters={"start": 0.5},
    )
    counter = model(equations="n : 1", on_pre="n += 1", on_post="n += 10", readout="n", initial={"n": 100})
    count, output = run_rule(counter, neuron, drive="1")
    assert (count.tolist(), output[0], output.argmax()) == ([111], 0.5, 4)


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ({"equations": "\n\ndc/dt = abs(do_post)*(x - c) : 1 (clock-driven)"}, {}, r"\(line 3\).*not Hz"),
        ({"equations": "dc/dt = dv_post/dt : 1 (clock-driven)"}, {}, "'v' in the target group 'lag'"),
        ({"equations": "c : 1", "on_pre": "c += 1"}, {}, "'mine' needs spikes, and the neuron 'lag' fires none"),
        ({"equations": "dc/dt = reward/ms : 1"}, {}, "reads 'reward', and this experiment gives none"),
    ],
)
def test_a_fault_found_in_building_or_running_names_the_file(content, options, message):
    with pytest.raises(InputError, match=rf"^mine\.toml.*{message}"):
        run_rule(model(readout="c", **content), **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"drive": "3*mV"}, r"lag\.toml: Inconsistent units in subexpression I: Expression"),
        ({"drive": "2*unknown"}, r"lag\.toml, equation for 'I': 'unknown'"),
        ({"extra": "dw/dt = readout : 1 (clock-driven)"}, r"causality\.toml: Inconsistent units.*'w'"),
    ],
)
def test_a_fault_in_the_callers_own_code_is_not_blamed_on_the_file(options, message):
    with pytest.raises(InputError, match=f"^The code added to {message}"):
        run_rule(ct.load_model("causality"), **options)


@pytest.mark.parametrize(
    ("own", "given", "place"),
    [
        ("w += 1", {"on_pre": "v_post += 1*nA"}, "The code added to mine"),
        ("w += 1", {"on_pre": "v_post += kick"}, "The code added to mine"),
        ("w += 1", {"on_pre": "v_post += "}, "The code added to mine"),
        ("w += 1", {"on_pre": "q_post += w"}, "The code added to mine"),
        ("w += 1", {"on_post": "w = 3*second"}, "The code added to mine"),
        ("w += 1*ms", {"on_pre": "v_post += w"}, "mine"),
        ("w += x*ms", {"on_pre": "v_post += w*x", "x": "1"}, "mine"),
    ],
)
def test_a_fault_in_a_statement_is_put_down_to_whoever_wrote_it(own, given, place):
    rule = ct.make_rule("w : 1", on_pre=own).model_copy(update={"origin": "mine"})
    cells = build_neurons("lif", 2, I="2")
    with pytest.raises(InputError, match=f"^{place}: "):
        simulate(Network(cells, build_synapses(rule, cells, cells, **given)), 1 * ms)


def test_wrong_units_name_the_model_under_brians_own_run():
    with pytest.raises(BrianObjectException) as caught, empty_scope():
        cells = build_neurons("lag", 2, I="2")
        links = build_synapses(ct.make_rule("dc/dt = x - c : 1", label="unitless"), cells, cells)
        Network(cells, links).run(1 * ms)
    assert re.match("rule 'unitless': Inconsistent units.*Divide it by a time", str(caught.value.__cause__))


def test_a_notebook_shows_a_model_as_a_file_that_loads(tmp_path):
    rule, shown = ct.load_model("causality").with_parameters({"gain": 3}), tmp_path / "shown.toml"
    rule._repr_pretty_(SimpleNamespace(text=shown.write_text), False)
    assert ct.load_model(shown).parameters == {"gain": 3}


def test_divergence_names_the_variable_and_the_time():
    with pytest.raises(DivergedError, match=r"mine\.toml: 'o' turned NaN or infinite at t = 11\. ms"):
        run_rule(ct.load_model("causality"), model(equations="o = sqrt(10.5 - t/ms) : 1"))
    with pytest.raises(DivergedError, match=r"mine\.toml: 'c' turned NaN or infinite at index 0"):
        run_rule(model(equations="dc/dt = (1 + c)**2/ms : 1 (clock-driven)", readout="c"))


@pytest.mark.parametrize("device", ["ct_brian", "numpy"])
def test_the_callers_device_clock_seed_and_preferences_come_back(device):
    b2.set_device("ct_brian", strict=True)
    b2.defaultclock.dt = 0.3 * ms
    b2.prefs.core.default_float_dtype = np.float32
    b2.seed(5)
    expected = np.random.rand()
    b2.seed(5)
    with using_device(device, seed=1):
        assert (b2.defaultclock.dt, b2.prefs.core.default_float_dtype) == (0.1 * ms, np.float64)
        b2.defaultclock.dt = 1 * ms
        Network(b2.NeuronGroup(1, "dv/dt = xi/sqrt(ms) : 1")).run(2 * ms)
    assert (b2.defaultclock.dt, b2.defaultclock.t, np.random.rand()) == (0.3 * ms, 0 * ms, expected)
    assert (b2.get_device().build_options, b2.prefs.core.default_float_dtype) == ({"strict": True}, np.float32)
    b2.devices.device.reset_device()
