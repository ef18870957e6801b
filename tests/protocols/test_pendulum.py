import numpy as np
import pandas as pd
import pytest
from scipy.integrate import solve_ivp

import ct_brian as ct
from ct_brian.protocols.pendulum import table1
from ct_brian.protocols.pendulum.swings import swings


def test_the_swings_solve_the_pendulums_equation():
    (swing,) = swings(1, np.random.default_rng(0)) * [1, np.sqrt(9.81)]
    times = 0.02 * np.arange(1500)
    exact = solve_ivp(
        lambda _, s: [s[1], -9.81 * np.sin(s[0])], (0, 30), swing[0], t_eval=times, rtol=1e-10, atol=1e-12
    )
    np.testing.assert_allclose(swing, exact.y.T, atol=1e-4)


def as_seeds(*tables):
    return pd.concat({seed: table.T for seed, table in enumerate(tables)}, names=["seed", "method"]).swaplevel()


def test_the_papers_own_table_bears_out_every_ordering_and_its_inverse_none():
    assert {claim.holds for claim in table1.verdicts(as_seeds(table1.PAPER))} == {True}
    assert {claim.holds for claim in table1.verdicts(as_seeds(1 / table1.PAPER))} == {False}
    assert table1.agreement(1 / table1.PAPER).iloc[:, 1].str.startswith("0 of").all()


def test_a_lower_median_is_not_enough_if_most_seeds_disagree():
    seeds = [pd.DataFrame({"td1": a, "tbptt1": b}, index=table1.PAPER.index) for a, b in [(2, 1), (3, 4), (9, 8)]]
    first, second, *_ = table1.verdicts(as_seeds(*seeds))
    assert (first.holds, second.holds) == (False, None)
    assert "3 against 4, lower in 1 of 3" in first.measured


def test_a_small_run_fills_the_whole_table(tmp_path):
    result = ct.run_experiment("pendulum", seeds=1, hidden=8, batches=1, rate=0.02, out=tmp_path / "out")
    assert list(result.table.columns) == ["method", "seed", "metric", "value"]
    errors = result.table.pivot_table("value", "metric", "method", sort=False)
    assert errors.index.equals(table1.PAPER.index)
    assert errors.columns.equals(table1.PAPER.columns)
    assert (errors.loc["length_1"] < errors.loc["length_50"] / 10).all()
    assert None not in {claim.holds for claim in result.claims}
    assert {"errors.png", "rollouts.png"} <= {path.name for path in (tmp_path / "out").rglob("*.png")}


def test_noise_raises_the_error():
    options = {"seeds": 1, "hidden": 8, "batches": 1, "rate": 0.02, "methods": "tbptt5"}
    clean, noisy = (ct.run_experiment("pendulum-noise", noise=noise, **options).table["value"][0] for noise in (0, 0.5))
    assert 5 * clean < noisy < 0.5**2


def test_an_unknown_method_is_refused():
    with pytest.raises(ct.InputError, match="Did you mean 'td1'"):
        ct.run_experiment("pendulum", methods="TD1")


def test_a_diverged_run_is_named():
    with pytest.raises(ct.DivergedError, match="method=td1, seed=0: Training diverged"):
        ct.run_experiment("pendulum", seeds=1, hidden=4, batches=1, rate=1e30, methods="td1")


@pytest.mark.long
def test_64_units_predict_well():
    methods = ["td1", "td0+td1", "tbptt5", "tbptt5+td1"]
    table = ct.run_experiment("pendulum", seeds=10, hidden=64, methods=methods).table
    medians = table.pivot_table("value", "metric", "method", aggfunc="median")
    assert medians.loc["length_50", "tbptt5"] < 0.005
    assert (medians.loc["period_10"] < 0.005).all()
