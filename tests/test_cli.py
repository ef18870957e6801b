import subprocess
import sys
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
    Path("mine.toml").write_text(command("show causality")[1].replace("(x - c)", "(2*x - c)"))
    status, printed, _ = command(f"run traces --rule mine.toml --rule causality --device strict {QUICK}")
    assert (status, printed.splitlines()[-1]) == (0, "Report: results/traces/report.html")
    assert {"traces.png", "traces.pdf", "experiment.toml"} <= {path.name for path in Path("results/traces").iterdir()}
    final = pd.read_csv("results/traces/results.csv").query("metric == 'final'").set_index("rule")["value"]
    assert final["mine"] == pytest.approx(2 * final["causality"])


def test_other_settings_get_another_folder_and_a_failure_sets_the_status(command):
    Path("results/traces").mkdir(parents=True)
    Path("results/traces/notes.txt").touch()
    Path("mine.toml").write_text('equations = "c = sqrt(x - 0.5) : 1"\nreadout = "c"')
    status, printed, errors = command(f"run traces --rule mine.toml --rule causality {QUICK}")
    assert (status, printed.splitlines()[-1]) == (1, "Report: results/traces-2/report.html")
    assert "mine.toml: 'c' turned NaN or infinite at t = 0" in errors
    assert set(pd.read_csv("results/traces-2/results.csv")["rule"]) == {"causality"}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("show causalty", "Did you mean 'causality'?"),
        ("run traces --set weight", "--set takes KEY=VALUE"),
        ("run traces --sweep weight=1,x", "sweep, weight: must be a valid number"),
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
