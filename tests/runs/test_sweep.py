import os
import time
from pathlib import Path

import brian2 as b2
import numpy as np
import pytest
from threadpoolctl import threadpool_info

import ct_brian as ct
from ct_brian.errors import InputError
from ct_brian.runs.functions import PickledFunction

rest = 0.25  # named only inside an equation


def decay(tau, seed):
    neuron = b2.NeuronGroup(1, "dv/dt = (rest - v)/tau : 1", method="euler")
    b2.run(10 * b2.ms)
    threads = max(b2.get_device().build_options["threads"], *(pool["num_threads"] for pool in threadpool_info()))
    return {"v": neuron.v[0], "draw": np.random.rand(), "seed": seed, "threads": threads}


def test_a_users_model_runs_as_in_the_script_that_defines_it():
    b2.defaultclock.dt = 1 * b2.ms
    table = ct.sweep(decay, {"tau": [5, 20] * b2.ms}, seeds=[3, 4], jobs=2, device="strict")
    assert list(table) == ["tau", "seed", "metric", "value"]
    measured = table.pivot(index=["tau", "seed"], columns="metric", values="value")
    np.testing.assert_allclose(measured["v"], rest * (1 - np.array([0.8, 0.8, 0.95, 0.95]) ** 10))
    assert measured["draw"].tolist() == [np.random.RandomState(seed).rand() for seed in (3, 4, 3, 4)]
    assert (measured["seed"].tolist(), set(measured["threads"])) == ([3, 4, 3, 4], {1})


def hoarding(k):
    np.hoard = np.ones(50_000_000 * (k > 0))  # 400 MB that outlive the task
    time.sleep(1.1 * (k == 1))  # loky looks once a second
    return os.getpid()


def test_a_worker_that_has_grown_is_replaced_without_a_warning_or_a_loss(recwarn):
    workers = ct.sweep(hoarding, {"k": [0, 1, 2]}, jobs=1)["value"].tolist()
    assert workers[0] == workers[1] != workers[2]
    assert not [str(warning.message) for warning in recwarn if warning.category is UserWarning]


def test_brian2s_globals_are_the_workers_own():
    clock, preferences = b2.defaultclock, b2.prefs
    copied = PickledFunction(lambda: (clock, preferences)).load()()
    assert (copied[0] is clock, copied[1] is preferences) == (True, True)


def fragile(fate):
    if Path("mended").exists():
        return 2
    if fate == "dies":
        os._exit(9)
    if fate == "raises":
        raise KeyError("lost")
    return {"diverges": np.nan, "forgets": None}.get(fate, 1)


def test_each_fault_costs_one_task_and_a_second_call_runs_only_those(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    grid = {"fate": ["works", "raises", "diverges", "forgets", "dies", "works too"]}
    with pytest.warns(RuntimeWarning, match="4 of 6 tasks failed"):
        table = ct.sweep(fragile, grid, jobs=1, out="out")
    assert table["fate"].tolist() == ["works", "works too"]
    failures = {failure["fate"]: failure for failure in table.attrs["failures"]}
    assert [failure["failure"] for failure in failures.values()] == ["error", "diverged", "input", "killed"]
    assert "in fragile" in failures["raises"]["traceback"]
    assert "EXIT(9)" in failures["dies"]["cause"]
    Path("mended").touch()
    assert ct.sweep(fragile, grid, jobs=1, out="out")["value"].tolist() == [1, 2, 2, 2, 2, 1]
    assert len(Path("out/results.csv").read_text().splitlines()) == 7
    assert not Path("out/failures.csv").exists()
    with pytest.raises(InputError, match="code of"):
        ct.sweep(lambda fate: 0, grid, out="out")


def test_a_change_to_a_constant_or_a_helper_shows_in_the_description(monkeypatch):
    before = PickledFunction(lambda tau: decay(tau, 0)).description()
    monkeypatch.setitem(globals(), "rest", 0.5)
    after = PickledFunction(lambda tau: decay(tau, 0)).description()
    assert {name for name in before if before[name] != after[name]} == {"rest"}


@pytest.mark.parametrize(
    ("grid", "message"),
    [
        ({"tua": [1]}, "do not match"),
        ({"tau": 1 * b2.ms}, "needs a list"),
        ({"tau": []}, "no values"),
        ([1, 2], "maps each name"),
        ({"tau": iter(time.time, None)}, "the limit is"),
    ],
)
def test_a_bad_grid_is_refused(grid, message):
    with pytest.raises(InputError, match=message):
        ct.sweep(decay, grid)
