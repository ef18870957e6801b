import errno
import shutil
from pathlib import Path

import pandas as pd
import pytest
from brian2 import ms
from filelock import FileLock

import ct_brian as ct
from ct_brian.catalog.files import shipped
from ct_brian.errors import DivergedError, InputError
from ct_brian.runs.definition import load_definition
from ct_brian.runs.folder import Folder
from ct_brian.runs.manifest import Manifest
from ct_brian.runs.task_file import save_task
from ct_brian.runs.task_list import Changes, TaskList


def run(path, **options):
    return ct.run_experiment(path, jobs=1, **options)


def by_rule(result, metric):
    return result.table.query("metric == @metric").groupby("rule")["value"].first().to_dict()


@pytest.mark.parametrize(
    ("options", "products"),
    [
        ({}, {"causality": 1, "eager": 40}),
        ({"rules": "eager"}, {"eager": 40}),
        ({"rules": ["rise"]}, {"rise": 1}),
        ({"scale": "2"}, {"causality": 2, "eager": 8}),
        ({"causality.scale": 3, "scale": 2}, {"causality": 3, "eager": 8}),
        ({"eager.gain": 5}, {"causality": 1, "eager": 50}),
        ({"rule.gain": 2}, {"causality": 2, "eager": 20}),
    ],
)
def test_what_the_user_sets_wins_over_the_file(toy, options, products):
    assert by_rule(run(toy, **options), "product") == products


def test_values_may_be_text_or_quantities(toy):
    result = run(toy, sizes="2, 3", tau=5 * ms)
    assert (by_rule(result, "text")["eager"], by_rule(result, "tau")["eager"]) == (5, 0.005)
    assert list(Path().iterdir()) == [Path("toy.toml")]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scael": 2}, "Did you mean 'scale'"),
        ({"scale": "big"}, "scale: must be a valid number"),
        ({"gain": 2}, "Write 'causality.gain' or 'eager.gain'"),
        ({"tau": 5}, "wrong unit. Give a value like '20 ms'"),
        ({"seed": 5}, "Use --seeds"),
        ({"seeds": 0}, "seeds: give a count"),
        ({"rules": ["causalty"]}, "Did you mean 'causality'"),
        ({"rules": ["lag"]}, "one of the neurons"),
        ({"rules": ["rise", "rise"]}, "Two rules are labelled 'rise'"),
        ({"rules": []}, "name at least one"),
        ({"device": "numpi"}, "Did you mean 'numpy'"),
        ({"file": "absent.txt"}, "no file 'absent.txt'"),
        ({"sweep": {"scale": 2}}, "needs a list"),
        ({"sweep": {"tau": ["1 s", "1000 ms"]}}, "2 times"),
        ({"sweep": {"scale": range(10**6), "eager.gain": range(10**6)}}, "the limit is 1,000,000"),
        ({"sweep": {"scale": range(100)}, "seeds": 10**4}, "the limit is 1,000,000"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(toy, options, message):
    with pytest.raises(InputError, match=message):
        run(toy, out="out", **options)
    assert not Path("out").exists()


def test_a_seeds_numbers_do_not_depend_on_the_other_tasks(toy):
    draws = run(toy, seeds=4).table.query("metric == 'draw' and rule == 'eager'")["value"].tolist()
    assert len(set(draws)) == 4
    assert by_rule(run(toy, seeds=[3], rules="eager"), "draw") == {"eager": draws[3]}


def test_a_sweep_in_the_file_takes_dotted_keys_and_gives_way_to_the_user(toy):
    toy.write_text(toy.read_text() + '[sweep]\nlag.tau = ["1 ms", "2 ms"]\nscale = [1, 2, 3]\n')
    axes = TaskList(load_definition(toy), Changes()).axes()
    assert (len(axes), axes[-1]) == (24, {"lag.tau": 0.002, "scale": 3, "rule": "eager", "seed": 1})
    assert list(TaskList(load_definition(toy), Changes(settings={"tau": "5 ms"})).sweep) == ["scale"]


def test_a_moved_results_folder_repeats_without_the_users_files(toy):
    Path("number.txt").write_text("7")
    Path("mine.toml").write_text('equations = "c = gain*x : 1"\nreadout = "c"\nparameters.gain = 0.1')
    run(toy, rules=["mine.toml", "eager"], file="number.txt", tau=1 / 3 * ms, seeds=[4, 2], out="first")
    for name in ("number.txt", "mine.toml", "toy.toml"):
        Path(name).unlink()
    shutil.move("first", "moved")
    again = run("moved", out="again")
    for name in ("results.csv", "experiment.toml"):
        assert Path("again", name).read_bytes() == Path("moved", name).read_bytes()
    assert (by_rule(again, "text")["mine"], again.notes) == (7, [])
    Path("moved/inputs/number.txt").write_text("8")
    assert "inputs/number.txt has changed" in run("moved").notes[0]


@pytest.mark.parametrize("name", sorted(shipped("experiment").keys() - {"infer"}))
def test_every_shipped_experiment_reads_back_from_its_results_folder(name, tmp_path):
    plan = TaskList(load_definition(name), Changes())
    with Folder(tmp_path, Manifest(plan).content).claimed():
        again = TaskList(load_definition(tmp_path), Changes())
    assert again.tasks == plan.tasks
    assert Manifest(again).content == Manifest(plan).content


def test_a_finished_folder_is_left_as_it_is(toy):
    first = run(toy, out="out")
    Path("out/results.csv").write_text("annotated")
    again = run(toy, out="out")
    pd.testing.assert_frame_equal(again.table, first.table)
    assert (again.resumed, again.claims[0].holds, Path("out/results.csv").read_text()) == (4, True, "annotated")


@pytest.mark.parametrize(
    ("options", "difference"),
    [
        ({"scale": 2}, "settings.scale is 1.0 there and 2.0 here"),
        ({"tau": "5 ms"}, "neuron.lag.parameters.tau is '20 ms' there and '5 ms' here"),
        ({"seeds": 3}, r"seeds is \[0, 1\] there and \[0, 1, 2\] here"),
        ({"rules": ["eager", "causality"]}, "rules is"),
    ],
)
def test_a_folder_from_other_settings_is_refused_with_the_difference(toy, options, difference):
    run(toy, out="out")
    with pytest.raises(InputError, match=difference):
        run(toy, out="out", **options)


def test_a_folder_in_use_or_with_other_files_is_refused(toy):
    with pytest.raises(InputError, match=r"not from this run, such as 'toy\.toml'"):
        run(toy, out=".")
    with FileLock("out/.lock"), pytest.raises(InputError, match="in use by another run"):
        run(toy, out="out")


@pytest.mark.parametrize("fault", [OSError(errno.ENOSPC, "No space left on device"), KeyboardInterrupt()])
def test_a_run_cut_short_while_saving_resumes(toy, monkeypatch, fault):
    def save_two(task, outcome, path):
        if len(list(Path("out/tasks").iterdir())) == 2:
            path.write_bytes(b"PK half a file")
            raise fault
        save_task(task, outcome, path)

    with monkeypatch.context() as patch, pytest.raises(type(fault)):
        patch.setattr("ct_brian.runs.folder.save_task", save_two)
        run(toy, out="out")
    assert not Path("out/results.csv").exists()
    Path("out/tasks/000000.npz").write_bytes(b"damaged")
    assert (run(toy, out="out").resumed, run(toy, out="whole").resumed) == (1, 0)
    assert Path("out/results.csv").read_bytes() == Path("whole/results.csv").read_bytes()


def test_a_diverged_seed_is_recorded_and_loses_no_other(toy):
    with pytest.warns(RuntimeWarning, match="2 of 4 tasks failed"):
        result = run(toy, failing_seed=0, out="out")
    assert (set(result.table["seed"]), result.claims[0].holds) == ({1}, False)
    assert pd.read_csv("out/failures.csv").iloc[1, :4].tolist() == ["eager", 0, "diverged", "as asked"]
    assert "as asked" in Path("out/report.html").read_text()
    with pytest.raises(DivergedError, match="as asked"):
        run(toy, failing_seed=0, seeds=1)


def test_the_report_gives_a_list_as_it_is_typed():
    def experiment(names=("a", "b"), word="ab"):
        return len(names) + len(word)

    page = ct.run_experiment(experiment, jobs=1)._repr_html_()
    assert "<th>names</th><td>a, b</td>" in page
    assert "<th>word</th><td>ab</td>" in page


def test_users_text_stays_text_in_the_report_and_the_table(toy):
    rule = ct.load_model("causality").model_copy(update={"label": "=<b>x", "summary": "<script>"})
    result = run(toy, rules=rule, out="out")
    for page in (Path("out/report.html").read_text(), result._repr_html_()):
        assert "&lt;script&gt;" in page
        assert "<script>" not in page
        assert "=<b>x" not in page
    assert set(pd.read_csv("out/results.csv")["rule"]) == {"'=<b>x"}
