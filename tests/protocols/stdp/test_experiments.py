import numpy as np
import pytest
from brian2 import Hz, ms
from scipy.stats import ttest_1samp

import ct_brian as ct
from ct_brian.catalog.devices import using_device
from ct_brian.catalog.loading import load_rule
from ct_brian.errors import InputError
from ct_brian.protocols.intervals import Interval, claim
from ct_brian.protocols.stdp import fit_rule, weight_changes
from ct_brian.protocols.stdp.closed_forms import Pairing, closed_form
from ct_brian.protocols.stdp.datasets import published
from ct_brian.protocols.stdp.reward_task import Credit, TaskSettings, credit

CONTINUOUS = 'equations = "dc/dt = 2*x*do_post/dt : 1 (clock-driven)"\nreadout = "c"\n'
SPIKING = """
equations = '''dr/dt = -r/tau_pre : 1 (event-driven)
w : 1'''
on_pre = "r += 1"
on_post = "w += scale*r"
readout = "w"
parameters = {tau_pre = "10 ms", scale = 0.5}
bounds = {tau_pre = ["1 ms", "100 ms"], scale = [0, 1]}
"""


def run(name, **arguments):
    result = ct.run_experiment(name, device="strict", jobs=1, **arguments)
    assert result.failures.empty
    return result


def values(result, metric, **axes):
    rows = result.table[result.table["metric"] == metric]
    for axis, value in axes.items():
        rows = rows[rows[axis] == value]
    return rows["value"].to_numpy()


def written(folder, name, text):
    (folder / name).write_text(text)
    return folder / name


def pairing_table(folder, deltas, changes, sem):
    rows = "".join(f"{delta},1,1,{change},{sem}\n" for delta, change in zip(deltas, changes, strict=True))
    return written(folder, "slices.csv", "delta_ms,rate_hz,repeats,change,sem\n" + rows)


def test_users_rules_get_their_windows_beside_those_that_ship(tmp_path):
    decays = {"settings.tau_pre": "20 ms", "settings.tau_post": "20 ms"}
    own = [written(tmp_path, "smooth.toml", CONTINUOUS), written(tmp_path, "spiky.toml", SPIKING)]
    result = run("stdp-window", rules=[*own, "causality"], deltas="10 ms, -10 ms", **decays)
    assert values(result, "change", rule="smooth") == pytest.approx([-np.exp(-0.5), np.exp(-0.5)], abs=1e-4)
    assert values(result, "change", rule="spiky") == pytest.approx([0, 0.5 / np.e])
    assert [claim.holds for claim in result.claims] == [True, True, False]
    assert len(result.figures) == 3
    assert not result.notes


@pytest.mark.long
def test_a_window_runs_on_the_standalone_device():
    result = ct.run_experiment("stdp-window", rules="pair-stdp", deltas="10 ms", device="cpp_standalone", jobs=1)
    assert values(result, "change") == pytest.approx([0.0076 * np.exp(-10 / 16.8)])


def test_a_window_that_depends_on_when_it_is_read_says_so():
    assert "eligibility is still changing" in run("stdp-window", rules=["eligibility"], deltas="10 ms").notes[0]


def test_the_causality_trace_saturates_within_five_pairings():
    five, sixty = (
        values(
            run("stdp-window", rules=["causality"], deltas="10 ms", repeats=repeats, rate="4 Hz", dt="0.5 ms"), "change"
        )
        for repeats in (5, 60)
    )
    assert five == pytest.approx(sixty, rel=1e-3)
    assert sixty == pytest.approx(0.2166 / (1 - np.exp(-2)), abs=1e-3)


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("stdp-window", {"spacing": "0.25 ms"}, "not a whole number of time steps"),
        ("stdp-window", {"reach": "100 s"}, "over the limit"),
        ("stdp-data", {"tau_bounds": "9 ms, 2 ms"}, "least value first"),
        ("stdp-data", {"datasets": "wang"}, "wang2005"),
        ("stdp-window", {"neurons": "lif", "sweep": {"lif.tau_o": ["5 ms", "50 ms"]}}, "set tau_post"),
        ("stdp-window", {"rules": "pair-stdp", "tau_pre": "5 ms"}, "No rule here reads x"),
        ("stdp-window", {"seeds": 3}, "No model here has noise"),
        ("stdp-data", {"epsp": "1 mV"}, "No rule here reads the neuron's potential"),
        ("distal-reward", {"causality.gain": 2}, "Tuning replaces it"),
        ("stdp-function", {"neurons": "lag"}, "fires none"),
        ("distal-reward", {"delays": "3 ms"}, "not a whole number of time steps"),
        ("distal-reward", {"networks": 10**6}, "fewer networks"),
    ],
)
def test_settings_that_cannot_run_are_refused(name, settings, message):
    with pytest.raises(InputError, match=message):
        run(name, **settings)


def test_the_triplet_rule_has_its_published_errors_on_trains_and_not_on_bursts():
    def error(rule, data, patterns=None, dt="5 ms"):
        return data.error(weight_changes(rule, patterns or data.patterns, dt=dt, device="strict"))

    bursts = published("sjostrom2001").patterns[:10]
    assert error("triplet-stdp", published("sjostrom2001-train")) == pytest.approx(0.34, rel=0.02)
    assert error("triplet-stdp:wang2005", published("wang2005"), dt="0.5 ms") == pytest.approx(2.83, rel=0.02)
    assert error("triplet-stdp", published("sjostrom2001-train"), bursts) == pytest.approx(6.2, rel=0.02)


def test_pair_stdp_fits_as_a_linear_regression_does():
    data = published("wang2005")
    lags = [pattern.post[:, None] - pattern.pre for pattern in data.patterns]
    terms = np.array([[np.exp(-lag[lag > 0] / 0.0168).sum(), -np.exp(lag[lag < 0] / 0.0337).sum()] for lag in lags])
    terms /= data.sem[:, None]
    hat = terms @ np.linalg.pinv(terms)
    residuals = (np.eye(13) - hat) @ (data.change / data.sem)
    result = run("stdp-data", rules=["pair-stdp"], datasets="wang2005")
    assert values(result, "error_fit") == pytest.approx([np.mean(residuals**2)], rel=1e-3)
    assert values(result, "error_loo") == pytest.approx([np.mean((residuals / (1 - np.diag(hat))) ** 2)], rel=1e-3)
    assert values(result, "converged") == [1]


@pytest.mark.long
def test_a_fit_recovers_the_trace_that_made_a_users_table(tmp_path):
    deltas = np.array([-40, -20, -5, 5, 20, 40])
    made = 3 * closed_form(load_rule("differential-hebb"), Pairing(deltas / 1e3, 0.03, 0.012, 1))
    table = pairing_table(tmp_path, deltas, made, 0.01)
    result = run("stdp-data", rules=["differential-hebb"], data=table, settle="200 ms", starts=1)
    assert values(result, "error_published", dataset="slices") > 100
    assert values(result, "error_loo") < 0.01
    assert result.tables["Fitted"]["parameters"][0] == "tau_pre = 30 ms, tau_post = 12 ms, scale = 3"


def test_a_fit_that_is_cut_short_says_so_and_a_longer_one_compiles_nothing_more(tmp_path, monkeypatch):
    monkeypatch.setenv("CT_BRIAN_CACHE", str(tmp_path / "cache"))
    deltas = np.array([5, 10, 20, 40])
    table = pairing_table(tmp_path, deltas, 0.3 * np.exp(-deltas / 25), 0.01)
    arguments = {"rules": [written(tmp_path, "spiky.toml", SPIKING)], "data": table}
    short = run("stdp-data", evaluations=1, **arguments)
    assert any("spiky on slices: the fit did not converge" in note for note in short.notes)
    assert values(short, "converged") == [0]
    compiled = set((tmp_path / "cache").rglob("*.py"))
    full = run("stdp-data", **arguments)
    assert not any("did not converge" in note for note in full.notes)
    assert full.tables["Fitted"]["parameters"][0] == "tau_pre = 25 ms, scale = 0.3"
    assert compiled
    assert set((tmp_path / "cache").rglob("*.py")) == compiled


def test_a_rule_that_counts_steps_is_searched_in_plain_steps(tmp_path):
    rule = ct.make_rule("w : 1", on_post="w += size*t_in_timesteps", parameters={"size": 1}, bounds={"size": [0, 1]})
    table = pairing_table(tmp_path, [5, 10, 20], [0.52, 1.02, 2.02], 0.001)
    assert fit_rule(rule, table, starts=1, settle="1 ms").parameters["size"] == pytest.approx(0.01, rel=1e-4)


def test_a_noisy_rule_gives_a_window_for_each_seed_with_its_error():
    rule = "dw/dt = x*o_post/second + x*xi/sqrt(second) : 1"
    result = run("stdp-window", rules=[rule], deltas="10 ms", seeds=2, noise_repeats=200, dt="1 ms")
    assert len(set(values(result, "change"))) == 2
    assert values(result, "change_sem") == pytest.approx([np.sqrt(0.0084 / 200)] * 2, rel=0.2)


def test_a_fitted_file_gives_the_fit_without_fitting(tmp_path):
    table = pairing_table(tmp_path, [-20, -5, 5, 20], [-0.2, -0.3, 0.5, 0.2], 0.02)
    fit = run("stdp-data", rules="differential-hebb", data=table, settle="200 ms", starts=1, out=tmp_path / "out")
    saved = tmp_path / "out/fitted/differential-hebb-slices.toml"
    again = run("stdp-data", rules=saved, data=table, settle="200 ms", fit=False)
    assert values(again, "predicted_published") == pytest.approx(values(fit, "predicted_fit"), rel=1e-9)
    assert values(again, "error_published") == pytest.approx(values(fit, "error_fit"), rel=1e-6)
    assert values(fit, "fitted_tau_pre") == [float(ct.to_quantity(load_rule(saved).pairing["tau_pre"]))]
    assert fit.table.query("metric == 'measured'")["condition"].iloc[0] == "-20 ms, 1 Hz"
    assert {"data-1-curves", "variables"} <= fit.figures.keys()


@pytest.mark.parametrize(
    ("lead", "verdict"), [([3, 4, 5], "holds"), ([-3, -4, -5], "does not hold"), ([9, -1, 1], "cannot tell")]
)
def test_a_verdict_follows_the_interval(lead, verdict):
    interval = Interval.of_mean(lead)
    assert interval[1:] == pytest.approx(tuple(ttest_1samp(lead, 0).confidence_interval()))
    assert claim("", "", interval.exceeds(), True).verdict == verdict


def test_networks_that_share_a_tuning_count_once_where_there_are_several():
    small = {"inputs": 20, "networks": 3, "rounds": 0, "duration": "1 s", "slowness": 1.5, "dt": "1 ms"}
    result = run("stdp-function", rules="pair-stdp", tests="latency", seeds=2, **small)
    means = [values(result, "lead", input="usual", seed=seed).mean() for seed in (0, 1)]
    assert str(Interval.of_mean(means)) in result.claims[0].measured
    assert list(result.figures) == ["weights", "firing"]


def test_a_running_sum_is_credited_with_what_each_trial_adds():
    settings = TaskSettings(inputs=4, turns=3, networks=2, input_rate="0 Hz", pause="2 s")
    with using_device("strict"):
        (got,) = credit(load_rule("pair-stdp"), settings, 300 * ms, 0 * Hz, np.random.default_rng(0), {})
    added = 3 * 0.0076 * np.exp(-6 / 16.8)
    assert got.weights == pytest.approx(np.tile(added * np.array([0.75, -0.25, -0.25, -0.25]), (2, 1)))


def test_a_rule_that_reads_the_reward_gets_it_after_each_trial():
    equations = "dw/dt = reward*tag/second : 1\ntag : 1\nseen : second"
    rule = ct.make_rule(equations, on_pre="seen = t", on_post="tag = int(t - seen < 9*ms)", readout="w")
    settings = TaskSettings(inputs=4, turns=3, networks=2, input_rate="0 Hz")
    with using_device("strict"):
        (got,) = credit(rule, settings, 300 * ms, 0 * Hz, np.random.default_rng(0), {})
    assert got.weights == pytest.approx(np.tile(3 * 0.2 * np.array([0.75, -0.25, -0.25, -0.25]), (2, 1)))


@pytest.mark.long
def test_pair_stdp_as_written_gives_songs_two_peaks_and_falling_latency():
    result = run(
        "stdp-function", rules="pair-stdp:song2000", tests="competition, latency", rounds=0, networks=4, slowness=2
    )
    assert [claim.holds for claim in result.claims[:3]] == [True] * 3
    weights = result.arrays(test="competition")[0]["usual"]
    counts = np.histogram(weights, 5, (0, 1))[0]
    assert min(counts[0], counts[-1]) > 2 * counts[2]


@pytest.mark.long
def test_tuning_from_far_too_slow_a_pace_multiplies_the_lead_of_a_correlated_group():
    small = {"tests": "correlation", "rules": "pair-stdp:song2000", "networks": 4, "slowness": 2, "pace": 0.002}
    untuned, tuned = (run("stdp-function", rounds=rounds, **small) for rounds in (0, 3))
    assert untuned.claims[0].holds is False
    assert values(tuned, "lead", input="usual").mean() > 4 * values(untuned, "lead", input="usual").mean() > 0


def test_ties_share_the_credit():
    assert Credit(np.array([[1, 1, 0, 0], [2, 1, 1, 1], [0, 1, 0, 0], [0, 0, 0, 0]])).accuracy == (0.5 + 1 + 0.25) / 4


def test_without_random_spikes_the_credit_is_the_faded_tag_of_each_rewarded_turn():
    settings = TaskSettings(inputs=4, turns=3, networks=2, input_rate="0 Hz", pause="2 s")
    taus = [100, 200] * ms
    with using_device("strict"):
        credits = credit(
            load_rule("reward-stdp"), settings, 300 * ms, 0 * Hz, np.random.default_rng(0), {"tau_tag": taus}
        )
    for got, tau in zip(credits, taus, strict=True):
        tag = np.exp(-6 / 20 - 300 * ms / tau)
        assert got.weights == pytest.approx(np.tile(3 * tag * np.array([0.75, -0.25, -0.25, -0.25]), (2, 1)), rel=1e-3)


def test_a_trace_that_has_forgotten_the_turn_is_at_chance():
    settings = TaskSettings(inputs=4, turns=2, networks=400, input_rate="10 Hz")
    with using_device("strict"):
        (got,) = credit(load_rule("eligibility"), settings, 600 * ms, 0 * Hz, np.random.default_rng(0), {})
    assert got.accuracy == pytest.approx(0.25, abs=0.065)


def test_in_a_quiet_neuron_the_causality_trace_keeps_its_credit_at_any_delay():
    small = {"inputs": 5, "turns": 2, "networks": 100, "candidates": 4, "strays": "0 Hz", "delays": "0.1 s, 1 s, 10 s"}
    result = run("distal-reward", rules=["causality", "reward-stdp"], **small)
    held, faded = (values(result, "strength", rule=rule) for rule in ("causality", "reward-stdp"))
    assert held == pytest.approx(held[1], rel=0.1)
    assert faded[2] < 0.1 * faded[1]
    assert result.claims[0].holds


@pytest.mark.long
def test_the_full_comparison_with_data():
    result = run("stdp-data", datasets="sjostrom2001-train, wang2005")
    assert (values(result, "converged") == 1).all()
    assert (values(result, "error_fit") <= values(result, "error_published")).all()
    assert values(result, "error_fit", rule="triplet-stdp") == pytest.approx([0.32, 2.8], rel=0.02)
    assert values(result, "error_fit", rule="pair-stdp") == pytest.approx([7.6, 8.9], rel=0.02)
