"""A user's own experiment, as a function or a protocol in a Python file."""

import random
import shutil
import sys
from pathlib import Path
from textwrap import dedent
from types import ModuleType

import brian2 as b2
import h5py
import matplotlib.pyplot as plt
import numpy as np
import pytest
from brian2 import ms

import ct_brian as ct
from ct_brian.runs import batch

DECAY = '''
from brian2 import *
import ct_brian as ct

defaultclock.dt = 1*ms
slowing = 2

def experiment(rule="causality", seed=0, tau=5*ms, size=3):
    """Three neurons decay."""
    cells = NeuronGroup(size, "dv/dt = -v/(tau*scale) : volt", method="euler",
                        threshold="i == 1 and t < 2*ms", namespace={"tau": tau, "scale": slowing})
    cells.v = "(i + 1)*mV"
    monitors = {"trace": StateMonitor(cells, "v", True), "spikes": SpikeMonitor(cells)}
    monitors["r"] = PopulationRateMonitor(cells)
    Network(cells, monitors).run(4*ms)
    return {"end": cells.v[0], "gain": rule.parameters["gain"], "v": cells.v, "file": eye(size) + seed, **monitors}
'''


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    """Runs every task in this process, which spares the start of workers, and in an empty folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(batch, "on_processes", lambda job, indices, *_: batch.in_this_process(job, indices, 1))


def run(code=None, **options):
    if code is not None:
        Path("mine.py").write_text(dedent(code), encoding="utf-8")
    return ct.run_experiment("mine.py", device="numpy", jobs=1, **options)


def test_numbers_arrays_and_monitors_are_stored_and_drawn():
    ran = run(DECAY, sweep={"tau": ["5 ms", "10 ms"]}, seeds=2, out="out")
    assert float(b2.defaultclock.dt) == 1e-4
    for result in (ran, ct.load_result("out")):
        np.testing.assert_allclose(result.values("end", seed=1), 1e-3 * np.array([0.9, 0.95]) ** 4)
        (arrays,) = result.arrays(tau=10 * ms, seed=1, size=3)
        np.testing.assert_allclose(arrays["trace"].v, 1e-3 * np.outer([1, 2, 3], 0.95 ** np.arange(4)))
        np.testing.assert_array_equal(arrays["file"], np.eye(3) + 1)
        assert (arrays["spikes"].i.tolist(), arrays["spikes"]["t"].tolist()) == ([1, 1], [0, 0.001])
        assert (len(result.arrays(tau="5 ms")), result.arrays(size=4)) == (2, [])
        assert result.settings == {"tau": [5 * ms, 10 * ms], "size": 3}
        assert list(result.figures) == ["sweep-end", "sweep-gain", "v", "file", "trace", "spikes", "r"]
    drawn = {
        name: figure.axes[1 if name != "sweep-end" else 0] for name, figure in ran.figures.items() if name[-1] != "n"
    }
    assert (drawn["v"].get_ylabel(), drawn["sweep-end"].get_ylabel()) == ("v (V)", "end (V)")
    assert (len(drawn["trace"].lines), drawn["spikes"].lines[0].get_ydata().tolist()) == (3, [1, 1])
    np.testing.assert_array_equal(drawn["file"].images[0].get_array(), np.eye(3))
    with pytest.raises(ct.InputError, match="Did you mean 'tau'"):
        ran.arrays(taus=1)


TYPED = """
from pathlib import Path
import numpy as np
from brian2 import ms
def experiment(need, n=1, x=0.5, on=False, name="a", taus=[1, 2]*ms, shape=(2, 3), free=None, f=abs, copy: float = 1):
    return {"repr": np.array([repr((need, n, x, on, name, taus, shape, free, f(-1), copy))])}
"""


def test_defaults_give_the_types_of_settings():
    given = {"need": "2ms", "n": "1e3", "x": "2", "on": "true", "name": 7, "taus": "3ms,4ms", "shape": "4,5"}
    result = run(TYPED, free="3", copy="0.5", out="out", **given)
    expected = (2 * ms, 1000, 2.0, True, "7", [3, 4] * ms, (4, 5), 3, 1, 0.5)
    assert result.arrays()[0]["repr"][0] == repr(expected)
    assert ct.run_experiment("out/mine.py", device="numpy").arrays()[0]["repr"][0] == repr(expected)
    assert [task["need"] for task in run(sweep={"need": [1, 2]}).tasks] == [1, 2]


@pytest.mark.parametrize(
    ("code", "options", "message"),
    [
        (TYPED, {}, "need: this key is missing"),
        (TYPED, {"need": 1, "n": 0.5}, "Write the default as 1.0"),
        (TYPED, {"need": 1, "taus": "3"}, "wrong unit"),
        (TYPED, {"need": 1, "rules": "rise"}, "takes no rule"),
        ("def experiment(rule): return 1", {}, "--rule"),
        ("def experiment(a=1, b=2): return a", {"b": 3}, "'b' would change nothing. The script never reads it"),
        ("def experiment(rule='rise'): return 1", {"rules": "signed"}, "never reads it"),
        ("def experiment(neuron='lag', tau=1): return tau, neuron", {"tau": 2}, "'settings.tau' or 'lag.tau'"),
        ("def main(): pass", {}, "no function 'experiment'"),
        ("x = 1\ndef experiment(:", {}, r"mine.py, line 2"),
        ("x = 1\ny = x/0", {}, r"ZeroDivisionError.*\n +in mine.py, line 2: y = x/0"),
        ("def experiment(): return {'a': 'text'}", {}, "'a' is 'text'"),
        ("def experiment(): pass", {}, "returned nothing"),
        ("import brian2\nbrian2.set_device('cpp_standalone')\ndef experiment(): return 1", {}, "--device"),
    ],
)
def test_a_mistake_names_its_cause_and_leaves_nothing(code, options, message):
    with pytest.raises(ct.InputError, match=message):
        run(code, out="out", **options)
    assert not Path("out").exists()
    assert type(b2.get_device()).__name__ == "RuntimeDevice"


def test_an_exception_shows_the_users_line():
    code = "import numpy as np\ndef experiment(n=1):\n    return np.linalg.inv(np.zeros((n, n)))"
    with pytest.raises(ct.TasksFailedError, match=r"LinAlgError.*\n +in mine.py, line 3: return np.linalg.inv"):
        run(code, sweep={"n": [1, 2]}, out="out")
    assert not Path("out").exists()


def test_a_folder_runs_again_only_by_naming_its_script():
    Path("helper.py").write_text("from brian2 import *\ndef twice(x): return 2*x*ms/ms")
    orphan = b2.NeuronGroup(1, "v : 1").variables["v"]  # noqa: F841 (Brian2 could not pickle it, and need not)
    code = "import helper\nopen('loaded', 'w').close()\ndef experiment(x=1): return helper.twice(x)"
    run(code, sweep={"x": [2, 3]}, out="first")
    for name in ("mine.py", "helper.py", "loaded"):
        Path(name).unlink()
    shutil.move("first", "moved")
    Path("mine.toml").write_text('protocol = "moved/mine.py"')
    for name, message in {"moved": r"ct-brian run moved.mine\.py", "mine.toml": "cannot run Python"}.items():
        with pytest.raises(ct.InputError, match=message):
            ct.run_experiment(name)
    assert (ct.load_result("moved").values("result").tolist(), Path("loaded").exists()) == ([4, 6], False)
    assert ct.run_experiment("moved/mine.py", out="moved").resumed == 2
    assert ct.run_experiment("moved/mine.py").values("result").tolist() == [4, 6]
    assert "helper" not in sys.modules


@pytest.mark.parametrize("edited", ["mine.py", "helper.py", "top.txt", "inner.txt", "inner.toml"])
def test_any_edit_that_could_change_the_numbers_is_noticed(edited, monkeypatch):
    texts = {"helper.py": "k = 1", "top.txt": "1", "inner.txt": "1", "inner.toml": 'equations = "c = 1*x : 1"'}
    texts["mine.py"] = dedent("""
        import helper, numpy as np, ct_brian as ct
        top = np.loadtxt("top.txt")
        def experiment():
            return 1*helper.k*top*np.loadtxt("inner.txt")*len(ct.load_rule("inner.toml").equations)
        """)
    for name, text in texts.items():
        Path(name).write_text(text)
    monkeypatch.setitem(sys.modules, "helper", ModuleType("helper"))  # as if imported before, in a notebook
    sys.modules["helper"].__file__ = str(Path("helper.py").resolve())
    run(out="out")
    Path(edited).write_text(texts[edited].replace("1", "22"))
    with pytest.raises(ct.InputError, match=f"{edited} has changed"):
        run(out="out")


def test_a_module_that_the_function_imports_is_read_anew():
    for k in (1, 2):
        Path("inner.py").write_text(f"k = {k}")
        assert run("def experiment():\n    import inner\n    return inner.k", out=f"out{k}").values("result") == [k]
    with pytest.raises(ct.InputError, match=r"inner\.py has changed"):
        run(out="out1")


def test_a_setting_named_like_a_parameter_is_swept_by_its_long_name():
    code = "def experiment(neuron='lag', tau=1.0): return tau"
    result = run(code, sweep={"settings.tau": [2, 3]})
    assert (result.values("result", tau=3).tolist(), len(result.arrays(tau=2))) == ([3], 1)


def test_mending_the_figures_keeps_the_tasks():
    code = """
        from brian2 import *
        def experiment(x=1): return {"squares": arange(3)**x}
        def figures(results):
            plot(results.arrays(x=2)[0]["sqares"])
        """
    with pytest.raises(ct.InputError, match=r"(?s)saved in out.*line 5: plot"):
        run(code, sweep={"x": [1, 2]}, out="out")
    plt.close("all")
    result = run(code.replace("sqares", "squares") + "# a remark", sweep={"x": [1, 2]}, out="out")
    assert (result.resumed, list(result.figures), plt.get_fignums()) == (2, ["figure"], [])
    assert result.figures["figure"].axes[0].lines[0].get_ydata().tolist() == [0, 1, 4]
    assert Path("out/mine.py").read_text() == Path("mine.py").read_text()


PROTOCOL = """
    import numpy as np
    import ct_brian as ct

    class Draw(ct.Protocol):
        uses = ("rules",)

        class Settings(ct.BaseSettings):
            scale: float = 1
            idle: int = 0
            unread: int = 0

        def tasks(self):
            return [{"rule": label} for label in self.rules]

        def run(self, task):
            assert self.settings.idle >= 0
            return {"draw": self.settings.scale*np.random.rand(), "pair": [1, self.settings.scale]}

        def claims(self, results):
            yield ct.Claim("Small", str(results.arrays()[0]["pair"]), bool(results.values("draw").max() < 1))

        def files(self, results):
            return {"scale.txt": str(self.settings.scale)}
    """


def test_a_protocol_is_repeated_for_each_seed_and_keeps_its_claims_in_a_sweep():
    result = run(PROTOCOL, seeds=2, sweep={"scale": [1, 10]}, out="out")
    draws = [np.random.RandomState(seed).rand() for seed in (0, 1)]
    np.testing.assert_allclose(result.values("draw", scale=10), 10 * np.array(draws))
    assert result.claims[1] == ct.Claim("With scale = 10, seed = 0: Small", "[ 1. 10.]", False)
    assert ct.load_result("out").claims == result.claims
    assert (list(result.figures), Path("out/point-2/scale.txt").read_text()) == (["sweep-draw", "pair"], "10.0")


def test_a_sweep_that_changed_nothing_says_so():
    with pytest.warns(RuntimeWarning, match="'idle' changed nothing"):
        notes = run(PROTOCOL, sweep={"idle": [1, 2], "scale": [1, 2]}).notes
    with pytest.raises(ct.InputError, match="never reads it"):
        run(unread=1)
    with pytest.warns(RuntimeWarning, match="'b' changed nothing"):
        ct.sweep(lambda a, b: a, {"a": [1, 2], "b": [1, 2]})
    assert [note.partition(":")[0] for note in notes] == ["'idle' changed nothing"]


def test_a_package_adds_an_experiment_by_entry_point(tmp_path, monkeypatch):
    Path("their_package.py").write_text("def experiment(x=1.0):\n    return 3*x")
    Path("theirs-1.dist-info").mkdir()
    Path("theirs-1.dist-info/METADATA").write_text("Name: theirs\nVersion: 1")
    Path("theirs-1.dist-info/entry_points.txt").write_text("[ct_brian.protocols]\ntriple = their_package:experiment")
    Path("file.toml").write_text('protocol = "triple"\nsettings.x = 2')
    monkeypatch.syspath_prepend(tmp_path)
    assert ct.run_experiment("file.toml").values("result") == [6]
    assert ct.run_experiment("triple", x=5, out="out").values("result") == [15]
    assert ct.run_experiment("out").values("result") == [15]
    Path("theirs-1.dist-info/METADATA").write_text("Name: theirs\nVersion: 2")
    with pytest.raises(ct.InputError, match=r"versions\.theirs is '1' there"):
        ct.run_experiment("triple", x=5, out="out")


def streams(level):
    group = ct.NeuronGroup(2, "v = level + i : 1")
    monitor = ct.StateMonitor(group, "v", True, file="v.h5")
    b2.Network(group, monitor).run(1 * ms)
    return {"v": monitor}


def test_ct_sweep_keeps_arrays_and_each_tasks_stream_in_its_folder():
    ct.sweep(streams, {"level": [1, 5]}, device="numpy", out="out")
    with h5py.File("out/tasks/000001/v.h5") as file:
        np.testing.assert_array_equal(ct.load_result("out").arrays(level=5)[0]["v"].v, file["v"][:].T)
        assert file["v"][-1].tolist() == [5, 6]
    assert Path("out/v.png").is_file()
    with pytest.raises(ct.TasksFailedError, match="Pass out="):
        ct.sweep(lambda n: np.zeros(n), {"n": [2]})


def test_a_grid_of_any_objects_gets_a_report_and_resumes():
    grid = {"mean": [None, 2.0], "apply": [np.sin, lambda x: x]}
    first, again = (ct.sweep(lambda mean, apply: apply(mean or 0.0), grid, seeds=2, out="out") for _ in range(2))
    assert first["value"].tolist() == again["value"].tolist() == [0] * 4 + [np.sin(2)] * 2 + [2] * 2
    assert ct.load_result("out").tables["Means over seeds"]["mean value"].tolist() == [0, 0, np.sin(2), 2]


def test_ct_sweep_notices_an_edited_model_file():
    def gain(x):
        return x * ct.load_rule("mine.toml").parameters["gain"]

    ct.load_rule("rise").save("mine.toml")
    ct.sweep(gain, {"x": [1]}, out="out")
    ct.load_rule("rise").with_parameters({"gain": 2}).save("mine.toml", overwrite=True)
    with pytest.raises(ct.InputError, match=r"mine\.toml has changed"):
        ct.sweep(gain, {"x": [1]}, out="out")


def test_the_scripts_constants_and_preferences_reach_the_task_without_warnings(monkeypatch):
    conflicts = []
    monkeypatch.setattr("brian2.groups.group._conflict_warning", lambda *given: conflicts.append(given))
    code = """
        from brian2 import *
        import ct_brian as ct
        lag = 4*ms
        prefs.core.default_float_dtype = float32
        def experiment():
            cells = ct.NeuronGroup(1, "v = lag*pi*Hz : 1\\nu : 1")
            monitor = StateMonitor(cells, "v", 0)
            run(1*ms)
            return {"v": monitor.v[0, 0]/pi/Hz, "bytes": cells.u[:].itemsize}
        """
    assert run(code).table["value"].tolist() == pytest.approx([0.004, 4])
    assert (conflicts, b2.prefs.core.default_float_dtype) == ([], np.float64)


def test_every_global_generator_follows_the_tasks_seed():
    code = """
        from brian2 import *
        from numpy.random import random_sample
        from random import random as plain
        def experiment():
            return {"star": rand(), "numpy": random_sample(), "python": plain()}
        """
    result = run(code, seeds=[5, 6])
    for seed in (5, 6):
        expected = [*np.random.RandomState(seed).rand(2), random.Random(seed).random()]
        assert [result.values(name, seed=seed)[0] for name in ("star", "numpy", "python")] == expected


@pytest.mark.long
def test_the_example_learns_the_way_of_travel_and_its_weights_act_back():
    small = {"size": 12, "duration": "1 s", "rules": "signed", "device": "numpy"}
    result = ct.run_experiment("sequence", sweep={"speed": ["-2 Hz", "2 Hz"], "strength": [0, 8]}, **small)
    assert np.sign(result.values("asymmetry")).tolist() == [-1, -1, 1, 1]
    alone, coupled = (arrays["activity"].o for arrays in result.arrays(speed="2 Hz"))
    assert np.abs(alone - coupled).max() > 0.05
