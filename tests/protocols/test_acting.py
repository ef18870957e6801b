"""The experiments actor-critic, actor-critic-tuning and corridor-depth."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import ct_brian as ct
from ct_brian.protocols.acting import verdicts
from ct_brian.protocols.corridor.depth import mean_ages

HOME = """
equations = '''
dx/dt = 2*push/second : 1
reward = 1 - 2*|x| : 1'''
start = "x = 0.5*sign(rand() - 0.5)"
duration = "1 s"
horizon = "300 ms"
success = "|x| < 0.3"
slow = "x > 0"
observations = { x = [-1, 1] }
actions = { push = [-1, 1] }
"""


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "home.toml").write_text(HOME)
    return "home.toml"


def test_a_users_world_and_rule_are_compared_and_a_diverged_seed_is_recorded(home, tmp_path):
    ct.load_model("eligibility").save("mine.toml")
    rules = ["mine.toml", ct.make_rule("dc/dt = (x + 50*c)/second : 1 (clock-driven)", label="wild")]
    settings = {"tasks": home, "stretches": [], "regions": [2, 1]}
    result = ct.run_experiment("actor-critic", rules=rules, seeds=2, jobs=1, out="out", **settings)
    assert list(result.table)[:5] == ["task", "rule", "stretch", "stretch_fast", "seed"]
    assert result.values("solved", rule="mine").tolist() == [1, 1]
    assert (result.values("trials_to_solve", rule="mine") >= 10).all()
    assert result.values("diverged", rule="wild").all() and not result.values("solved", rule="wild").any()
    assert set(result.figures) == {"learning", "solved", "value-home", "trial-home"}
    values = result.arrays(rule="mine", stretch=2, stretch_fast=1)[0]["values"].ravel()
    assert abs(np.argmax(values) - len(values) // 2) <= 4
    assert (tmp_path / "out/inputs/home.toml").read_text() == HOME


def test_tuning_gives_the_candidate_that_cost_least(home):
    settings = {"tasks": home, "trials": 60, "candidates": 4, "first_seeds": 1, "finalists": 2}
    result = ct.run_experiment("actor-critic-tuning", rules="eligibility", seeds=2, jobs=1, **settings)
    costs = result.rows("cost").pivot(index="candidate", columns="seed", values="value")
    finalists = costs.dropna()
    assert len(costs) == 4 and sorted(finalists[0]) == sorted(costs[0])[:2]
    assert result.tables["The best settings for home"]["cost"].item() == finalists.mean(axis=1).min() < 60


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"tasks": "swing-upp"}, "Did you mean 'swing-up'"),
        ({"tasks": "nowhere.toml"}, "nowhere.toml"),
        ({"tasks": "lag"}, "one of the neurons"),
        ({"tasks": "t-maze", "actor_rate": 3}, "rnn_"),
    ],
)
def test_what_cannot_run_is_refused(settings, message):
    with pytest.raises(ct.InputError, match=message):
        ct.run_experiment("actor-critic", **settings)


def test_verdicts_say_no_more_than_their_intervals():
    trials = {"e": np.arange(50, 70), "c": np.arange(50, 70) + np.resize([-9, 8], 20), "s": np.arange(30, 50)}
    trials |= {"n": np.full(20, np.nan), "mine": np.resize([90, np.nan], 20)}
    axes = {"task": "a", "stretch": 1.0, "stretch_fast": 1.0}
    rows = [
        row
        for rule, counts in trials.items()
        for seed, count in enumerate(counts)
        for row in ct.rows_of(
            {"solved": float(count > 0), "trials_to_solve": count if count > 0 else None}, **axes, rule=rule, seed=seed
        )
    ]
    kinds = {"e": "eligibility", "c": "causality", "s": "smoothed", "n": "no-trace", "mine": "other"}
    claims = verdicts.claims(ct.Result(pd.DataFrame(rows), [], dict), {"a": 100}, kinds)
    found = {" ".join(claim.statement.split()[:3]): claim for claim in claims}
    assert (found["s beats e"].verdict, found["s beats e"].measured) == ("holds", "-20.0 (-20.0 to -20.0) trials")
    assert found["c beats e"].verdict == found["mine solves a"].verdict == "cannot tell"
    assert found["mine beats e"].verdict == "does not hold"
    assert found["c solves a"].verdict == found["c beats n"].verdict == "holds"


def test_the_age_of_a_trace_is_the_time_since_its_neuron_changed():
    """One neuron flips at every step, and the other at every tenth."""
    steps = np.arange(1000)[:, None]
    network = SimpleNamespace(rule="causality", spans=[np.ones(1), np.ones(1)])
    assert mean_ages(network, [steps % 2, steps // 10 % 2]) == pytest.approx([0, 4.5])


@pytest.mark.long
def test_an_eligibility_trace_has_one_age_in_every_layer():
    result = ct.run_experiment("corridor-depth", rules="eligibility", seeds=1, episodes=2, jobs=1)
    for layer in ("lower", "upper", "output"):
        assert result.values(f"age_{layer}") == pytest.approx(49, abs=0.5)


@pytest.mark.long
def test_the_default_experiment_solves_both_tasks_and_the_frozen_agent_neither():
    solved = ct.run_experiment("actor-critic").rows("solved").groupby(["task", "rule"])["value"].sum().unstack()
    assert (solved.max(axis=1) >= 8).all() and not solved["frozen"].any()
