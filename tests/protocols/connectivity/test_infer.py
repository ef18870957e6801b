import numpy as np
import pandas as pd
import pytest
from brian2 import ms
from inference.known import SIGNED, driven_signals, driven_spikes
from typer.testing import CliRunner

import ct_brian as ct
from ct_brian.catalog.devices import using_device
from ct_brian.catalog.loading import load_rule
from ct_brian.cli import app
from ct_brian.inference import stepping
from ct_brian.inference.preparation import Grid, on_grid
from ct_brian.inference.readouts import StepTable, trace_scores
from ct_brian.recordings.data import Signals


def rule_file(folder, equation):
    path = folder / "mine.toml"
    path.write_text(f'equations = "{equation} : 1 (clock-driven)"\nreadout = "c"\n')
    return path


def test_the_measured_step_is_the_closed_form():
    table = stepping.prepared(load_rule("signed"), 1e-3)
    np.testing.assert_allclose(table.keep, SIGNED.keep, atol=1e-12)
    np.testing.assert_allclose(table.take, SIGNED.take, atol=1e-12)


@pytest.mark.parametrize("name", ["signed", "causality", "rise", "eligibility", "differential-hebb"])
def test_the_table_gives_what_stepping_every_pair_gives(name):
    sampled, _ = on_grid(Signals(("a", "b", "c"), driven_signals(301)), Grid())
    table = stepping.prepared(load_rule(name), 1e-3)
    assert isinstance(table, StepTable)
    stepped = stepping.Stepped(load_rule(name), 1e-3)
    with using_device("numpy"):
        for fast, slow in zip(*trace_scores(sampled, [table, stepped]), strict=True):
            np.testing.assert_allclose(fast, slow, atol=2e-4 * np.abs(slow).max())


@pytest.mark.parametrize(
    "equation",
    [
        "dc/dt = abs(do_post/dt)*(tanh(x) - c)",
        "dc/dt = abs(do_post/dt)*(clip(x, -20, 20) - c)",
        "dc/dt = (x*o_post - c)/(10*ms)",
        "dc/dt = abs(do_post/dt)*(x*int(t < 5*second) - c)",
        "dc/dt = abs(do_post/dt)*(x + 0.1 - c)",
    ],
)
def test_a_rule_that_no_table_describes_is_stepped(equation, tmp_path):
    assert isinstance(stepping.prepared(load_rule(rule_file(tmp_path, equation)), 1e-3), stepping.Stepped)


def listed(inference):
    return inference.edges[["source", "target", "sign"]].to_numpy().tolist()


def test_a_stepped_rule_ranks_the_edge_first(tmp_path):
    mine = rule_file(tmp_path, "dc/dt = tanh(x)*do_post/dt - c*abs(do_post/dt)")
    inference = ct.infer(driven_signals(), rules=mine, truth=[(0, 1)], granger=False)
    assert inference.auroc["mine"] == inference.auroc["partial-mine"] == 1


def test_naming_a_term_of_a_rule_changes_nothing():
    named = ct.make_rule("dc/dt = x*do_post/dt - loss : 1\nloss = c*abs(do_post/dt) : Hz", label="named", readout="c")
    methods = ct.infer(driven_signals(2000), rules=["signed", named], granger=False).methods
    np.testing.assert_allclose(methods["named"].score, methods["signed"].score, atol=1e-3)


def test_defaults_on_spikes():
    inference = ct.infer(dict(zip("abc", driven_spikes(), strict=True)), truth=[("a", "b")])
    assert listed(inference) == [["a", "b", 1]]
    assert inference.auroc == dict.fromkeys(["trace", "partial", "signed", "regression", "correlogram", "granger"], 1)
    row = inference.pairs.set_index(["source", "target", "method"]).loc["a", "b", "trace"]
    assert row["p_value"] == inference.edges["p_value"].item() < 1e-10


def test_inhibition_keeps_its_direction():
    assert listed(ct.infer(driven_signals(weight=-1))) == [["0", "1", -1]]


def test_a_known_delay_reaches_every_method():
    values = np.random.default_rng(0).standard_normal((5000, 2))
    values[30:, 1] += 0.5 * values[:-30, 0]
    inference = ct.infer(values, dt=2 * ms, delay="60 ms", truth=[(0, 1)])
    assert inference.edges["latency"].item() == pytest.approx(0.06)
    assert set(inference.auroc.values()) == {1}


def test_an_experiment_file_with_shifts_still_runs(tmp_path):
    np.save(tmp_path / "lfp.npy", driven_signals())
    stored = (
        'format = 1\nprotocol = "infer"\nrules = ["signed"]\n[settings]\nfile = "lfp.npy"\nsignals = []\nshifts = 200\n'
    )
    (tmp_path / "old.toml").write_text(stored)
    table = ct.run_experiment(tmp_path / "old.toml", jobs=1, progress=False).table
    assert table.query("metric == 'latency'")[["source", "target"]].to_numpy().tolist() == [["0", "1"]]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"strat": 1}, "Did you mean 'start'"),
        ({"stop": "3 mV"}, "stop.*wrong unit"),
        ({"dt": 0}, "above zero"),
        ({"kind": "rates"}, "'spikes' or 'signals'"),
        ({"rules": "pair-stdp"}, "'pair-stdp' acts on single spikes"),
        ({"stimuli": [[1, 2], [3, 4]]}, "stimuli: give one column"),
        ({"order": 100}, "Granger causality of order 100"),
        ({"delay": 100}, "Too few samples"),
        ({"truth": [("x", "y")]}, "no connected pair"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(ct.InputError, match=message):
        ct.infer(driven_signals(2000), **settings)


def test_a_diverging_rule_is_named(tmp_path):
    with pytest.raises(ct.DivergedError, match="mine"):
        ct.infer(driven_signals(2000), rules=rule_file(tmp_path, "dc/dt = (x + c)/ms"))


def test_the_command_keeps_names_as_text(tmp_path, monkeypatch):
    names = ["=1+1", "<script>alert(1)</script>", "$a_$"]
    table = pd.DataFrame(driven_signals(), columns=names).assign(flat=1, unused=np.arange(8000) % 7)
    table.assign(**{"Time (ms)": np.arange(8000) / 2}).to_csv(tmp_path / "lfp.csv", sep=";", index=False)
    (tmp_path / "edges.csv").write_text(f"source,target\n{names[0]},{names[1]}\n")
    command = ["infer", "lfp.csv", "--signals", ",".join([*names, "flat"]), "--set", "truth=edges.csv"]
    monkeypatch.chdir(tmp_path)
    done = CliRunner().invoke(app, [*command, "--set", "stop=3", "--out", "out"], catch_exceptions=False)
    assert done.exit_code == 0, done.output
    assert "'flat' has a constant value" in done.stdout
    assert "3 signals over 3 s" in done.stdout
    results = pd.read_csv(tmp_path / "out/results.csv")
    assert list(results) == ["source", "target", "method", "metric", "value"]
    found = results.query("metric == 'edge' and value == 1 and method == 'trace'")
    assert set(zip(found["source"], found["target"], strict=True)) == {("'=1+1", names[1])}
    assert results.query("metric == 'auroc'")["value"].tolist() == [1] * 6
    assert results.query("metric == 'strength'")["value"].item() > 0
    assert (tmp_path / "out/correlograms-1.png").is_file()
    report = (tmp_path / "out/report.html").read_text()
    assert "&lt;script&gt;alert" in report and "<script>alert" not in report
