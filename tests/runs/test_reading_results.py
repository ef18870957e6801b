"""What a result shows, and how it answers a slip."""

from pathlib import Path

import pytest
from brian2 import Hz

import ct_brian as ct


def experiment(rule=("causality", "signed"), level=1.0):
    return {"rate": level * 3 * Hz, "curve": [0, level]}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("results")
    ran = ct.run_experiment(experiment, sweep={"level": [1, 2, 3]}, jobs=1, device="numpy", out=folder)
    return ran, ct.load_result(folder)


def test_a_misspelt_metric_or_rule_is_named(results):
    for result in results:
        with pytest.raises(ct.InputError, match=r"no metric 'rates'\. Did you mean 'rate'"):
            result.values("rates")
        with pytest.raises(ct.InputError, match=r"no rule 'singed'\. Did you mean 'signed'"):
            result.arrays(rule="singed")


def test_a_model_stands_for_its_label(results):
    for result in results:
        assert result.values("rate", rule=ct.load_rule("signed")).tolist() == [3, 6, 9]
        assert len(result.arrays(rule=ct.load_rule("signed"))) == 3


def test_the_table_of_values_gives_units(results):
    assert set(results[0].tables["Values"]["metric"]) == {"rate (Hz)"}


def test_each_rule_has_a_column_of_panels(results):
    panels = {
        (ax.get_subplotspec().colspan.start, ax.get_title().split()[-1]) for ax in results[0].figures["curve"].axes
    }
    assert panels == {(0, "causality"), (1, "signed")}


def test_the_report_marks_a_parameter_that_did_not_act(toy, monkeypatch):
    monkeypatch.setattr(ct.Protocol, "unused", lambda _: {"lag.tau": "The experiment replaces it."})
    ct.run_experiment(toy, jobs=1, device="numpy", out="out")
    for page in (Path("out/report.html").read_text(encoding="utf-8"), ct.load_result("out")._repr_html_()):
        (marked,) = [line for line in page.splitlines() if "Not used" in line]
        assert marked.startswith("tau = ") and marked.endswith("The experiment replaces it.")


def test_a_notebook_shows_the_cause_of_a_failure_last():
    with pytest.raises(ct.TasksFailedError) as raised:
        ct.run_experiment(lambda: 1 / 0, device="numpy", jobs=1)
    trace, cause = raised.value._render_traceback_()
    assert "Traceback" in trace and "ZeroDivisionError" in cause
