import os
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pandas as pd
import pytest

from ct_brian.cli import main

QUICK = "--jobs 1 --set stretches= --set uneven=false --set dt=5ms"


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def command(line):
        monkeypatch.setattr(sys, "argv", ["ct-brian", *line.split()])
        with pytest.raises(SystemExit) as stopped:
            main()
        return stopped.value.code, *capsys.readouterr()

    return command


def test_list_imports_nothing_heavy():
    script = "import sys; from ct_brian.cli import app; app(['list'], standalone_mode=False); print(*sys.modules)"
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert {"traces", "causality", "lag"} <= set(printed)
    assert not {"brian2", "numpy", "pandas", "matplotlib"} & set(printed)


def test_show_edit_and_run(command):
    command("show causality --out mine.toml")
    Path("mine.toml").write_text(Path("mine.toml").read_text().replace("(x - c)", "(2*x - c)"))
    status, printed, _ = command(f"run traces --rule mine.toml --rule causality --device strict {QUICK}")
    assert (status, printed.splitlines()[-1]) == (0, f"Report: {Path('results/traces/report.html')}")
    assert {"traces.png", "traces.pdf", "experiment.toml"} <= {path.name for path in Path("results/traces").iterdir()}
    final = pd.read_csv("results/traces/results.csv").query("metric == 'final'").set_index("rule")["value"]
    assert final["mine"] == pytest.approx(2 * final["causality"])


def test_show_keeps_an_edited_file(command):
    assert [command("show lag --out mine.toml")[0] for _ in range(2)] == [0, 0]
    assert Path("mine.toml").read_text() == command("show lag")[1]
    status, _, errors = command("show lif --out mine.toml")
    assert (status, Path("mine.toml").read_text()) == (2, command("show lag")[1]) and "mine.toml" in errors


@pytest.mark.parametrize(("name", "line"), [("causality", "run traces --rule mine.toml"), ("sequence", "run mine.py")])
def test_what_powershell_redirects_is_refused_with_the_cause(command, name, line):
    Path(line.split()[-1]).write_text(command(f"show {name}")[1], encoding="utf-16")
    status, _, errors = command(line)
    assert status == 2 and "PowerShell" in errors and "--out" in errors


def test_a_pipe_in_a_legacy_code_page_takes_any_name():
    command = [sys.executable, "-c", "from ct_brian.cli import main; main()", "show", "ΔF1"]
    done = subprocess.run(command, capture_output=True, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert done.returncode == 2 and "'ΔF1'" in done.stderr.decode()


def test_other_settings_get_another_folder_and_a_failure_sets_the_status(command):
    Path("results/traces").mkdir(parents=True)
    Path("results/traces/notes.txt").touch()
    Path("mine.toml").write_text('equations = "c = sqrt(x - 0.5) : 1"\nreadout = "c"')
    status, printed, errors = command(f"run traces --rule mine.toml --rule causality {QUICK}")
    assert (status, printed.splitlines()[-1]) == (1, f"Report: {Path('results/traces-2/report.html')}")
    assert "mine.toml: 'c' turned NaN or infinite at t = 0" in errors
    assert set(pd.read_csv("results/traces-2/results.csv")["rule"]) == {"causality"}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("show causalty", "Did you mean 'causality'?"),
        ("run traces --set weight", "--set takes KEY=VALUE"),
        ("run traces --sweep weight=1,x", "sweep, weight: must be a valid number"),
        ("run traces --gap 50ms", "write --set gap=VALUE"),
        ("run --rules mine.toml traces", "Did you mean '--rule'?"),
        ("infer mine.toml --granger-step=1ms", "write --set granger_step=VALUE"),
        ("run traces --jobs 0", "jobs must be"),
        ("run mine.toml", "Give it with --rule"),
        (f"run traces --rule causality --rule mine.toml {QUICK} --out out", "mine.toml, equation for 'c' (line 1)"),
    ],
)
def test_a_mistake_is_one_line_and_leaves_nothing(command, line, message):
    Path("mine.toml").write_text(command("show causality")[1].replace("do_post/dt", "do_post"))
    status, printed, errors = command(line)
    assert (status, printed, errors.count("\n")) == (2, "", 1)
    assert message in errors
    assert list(Path().iterdir()) == [Path("mine.toml")]


def test_the_version(command):
    assert command("--version")[:2] == (0, f"ct-brian {version('ct-brian')}\n")


def test_several_values_for_one_setting_point_to_sweep(command):
    status, _, errors = command("run traces --set lag.tau=5ms,10ms")
    assert status == 2 and errors.endswith("write --sweep lag.tau=5ms,10ms\n")
