"""A fit gives back the parameters that made its data, or predictions as good."""

import numpy as np
import pandas as pd
import pytest
from brian2 import Hz, ms

import ct_brian as ct
from ct_brian.catalog.files import shipped
from ct_brian.protocols.stdp import fit_rule, pairing, weight_changes
from ct_brian.protocols.stdp.datasets import published

CONDITIONS = [(delta, rate) for rate in (5, 30) for delta in (-15, -5, 5, 10, 15)] + [(-50, 5), (50, 5)]


def made_by(rule, conditions=CONDITIONS, **settings):
    """A table whose SEM is 2% of its greatest change."""
    patterns = [pairing(delta * ms, repeats=5, rate=rate * Hz) for delta, rate in conditions]
    change = weight_changes(rule, patterns, relative=True, settle="0.3 s", **settings)
    deltas, rates = zip(*conditions, strict=True)
    return pd.DataFrame(
        {"delta_ms": deltas, "rate_hz": rates, "repeats": 5, "change": change, "sem": 0.02 * abs(change).max()}
    )


def fit(rule, table, **settings):
    return fit_rule(rule, table, settle="0.3 s", device="strict", **settings)


@pytest.mark.long
@pytest.mark.parametrize("name", shipped("rule"))
def test_each_rule_predicts_its_own_data(name):
    rule, rng = ct.load_model(name), np.random.default_rng(0)
    moved = {key: np.clip(rule.parameters[key] * rng.uniform(0.7, 1.4), *limits) for key, limits in rule.bounds.items()}
    found = fit(rule, made_by(rule.with_parameters(moved), tau_pre=22 * ms, tau_post=27 * ms))
    assert found.error < 0.05


def test_a_rule_with_a_threshold_gives_back_its_parameters():
    rule = ct.make_rule(
        "dw/dt = gain*Theta(calcium - 1.3)/second : 1\ndcalcium/dt = -calcium/tau : 1",
        on_pre="calcium += 1",
        on_post="calcium += influx",
        readout="w",
        parameters={"gain": 1, "influx": 2, "tau": "20 ms"},
        bounds={"influx": [0.1, 3], "tau": ["5 ms", "100 ms"]},
    )
    table = made_by(rule.with_parameters({"influx": 0.9, "tau": "40 ms"}), [*CONDITIONS[1:4], *CONDITIONS[-4:]])
    found = fit(rule, table, starts=2)
    assert [float(value) for value in found.parameters.values()] == pytest.approx([0.9, 0.04], rel=0.02)
    assert max(found.error, found.error_left_out) < 0.05


@pytest.mark.long
def test_a_threshold_that_is_tested_at_spikes_is_found_without_slopes():
    rule = ct.make_rule(
        "dr/dt = -r/tau : 1 (event-driven)\nw : 1",
        on_pre="r += 1",
        on_post="w += size*int(r > level)",
        readout="w",
        parameters={"size": 1, "level": 0.01, "tau": "20 ms"},
        bounds={"size": [0.01, 10], "level": [0.01, 2]},
    )
    found = fit(rule, made_by(rule.with_parameters({"size": 0.1, "level": 0.7})))
    assert (found.error, found.parameters["size"]) == pytest.approx((0, 0.1), abs=1e-3)


def test_a_fit_that_predicts_no_change_says_so():
    table = pd.DataFrame({"delta_ms": [5, 10, 20], "rate_hz": 1, "repeats": 1, "change": -0.2, "sem": 0.05})
    found = fit(ct.make_rule("dw/dt = x/second : 1"), table, starts=1)
    assert found.error == pytest.approx(16)
    assert found.notes[0].startswith("the best fit found predicts no change at all")


def test_a_fitted_starting_weight_is_what_the_change_is_relative_to():
    rule = ct.make_rule(
        "dr/dt = -r/(20*ms) : 1 (event-driven)\nw : 1",
        on_pre="r += 1",
        on_post="w += idle*0 + 0.01*r*(1 - w)",
        readout="w",
        parameters={"start": 0.5, "idle": 1},
        initial={"w": "start"},
        bounds={"start": [0.05, 0.95], "idle": [0.1, 10]},
    )
    found = fit(rule, made_by(rule.with_parameters({"start": 0.2}), CONDITIONS[2:7]))
    assert found.parameters["start"] == pytest.approx(0.2, rel=1e-4)
    assert (found.not_fixed, found.error) == (["idle"], pytest.approx(0, abs=1e-4))
    beyond = fit(rule, made_by(rule.with_parameters({"start": 0.02}), CONDITIONS[2:7]))
    assert beyond.at_bound[0] == "start"


@pytest.mark.long
def test_a_voltage_rule_is_fitted_on_a_real_neuron():
    equations = "dw/dt = size*x*(v_post + 70*mV)/(mV*second) : 1"
    rule = ct.make_rule(equations, on_pre="w -= cost", parameters={"size": 1, "cost": 0}, bounds={"cost": [0, 1]})
    settings = {"neuron": "izhikevich", "epsp": "1 mV"}
    table = made_by(rule.with_parameters({"cost": 0.03}), CONDITIONS[1:7], tau_pre=8 * ms, **settings)
    found = fit(rule, table, starts=1, **settings)
    assert [float(value) for value in found.parameters.values()] == pytest.approx([0.03, 0.008], rel=0.02)


def test_standard_errors_are_those_of_a_linear_regression():
    data, found = published("wang2005"), fit_rule("pair-stdp", "wang2005", device="strict")
    lags = [pattern.post[:, None] - pattern.pre for pattern in data.patterns]
    terms = np.array([[np.exp(-lag[lag > 0] / 0.0168).sum(), np.exp(lag[lag < 0] / 0.0337).sum()] for lag in lags])
    weighted = terms / data.sem[:, None]
    expected = np.sqrt(np.diag(np.linalg.inv(weighted.T @ weighted)))
    assert list(found.standard_errors.values()) == pytest.approx(expected, rel=0.01)
