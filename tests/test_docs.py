"""Runs the examples of the README and the manual, each page in a folder of its own."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from brian2 import start_scope
from brian2.devices.device import previous_devices, reset_device
from scipy.io import savemat
from typer.testing import CliRunner

from ct_brian.catalog import devices
from ct_brian.catalog.files import shipped
from ct_brian.cli import app
from ct_brian.runs import experiment
from ct_brian.runs.definition import load_definition
from ct_brian.runs.task_list import TaskList

ROOT = Path(__file__).parents[1]
PAGES = {
    path.relative_to(ROOT).as_posix(): path.read_text(encoding="utf-8")
    for path in [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
}
FENCED = re.compile(r"^```(\w+)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
PLACEHOLDER = re.compile(r"\b(NAME|FILE|DIR)\b")


def blocks(page, language):
    return [found for found in FENCED.finditer(PAGES[page]) if found[1] == language]


def commands(page):
    """The arguments of each `ct-brian` command, in a shell block or in the text, less those that show a syntax."""
    scripts = [block[2].replace("\\\n", " ") for block in blocks(page, "sh")]
    lines = [part for script in scripts for part in re.split(r"\n|&&", script)]
    lines += re.findall(r"`(ct-brian \w+\s[^`]+)`", FENCED.sub("", PAGES[page]))
    words = [shlex.split(line, comments=True) for line in lines if not PLACEHOLDER.search(line.partition("#")[0])]
    return [command[1:] for command in words if command[:1] == ["ct-brian"]]


@pytest.fixture
def folder(page, tmp_path, monkeypatch):
    """The working folder, with each TOML or Python block that names its file in its first line."""
    monkeypatch.chdir(tmp_path)
    for block in [*blocks(page, "toml"), *blocks(page, "python")]:
        if named := re.match(r"# (\S+\.(?:toml|py))\n", block[2]):
            Path(named[1]).write_text(block[2], encoding="utf-8")


@pytest.fixture
def own_files(folder):
    """Stand-ins for the files that the pages call the reader's own."""
    Path("mine.toml").write_bytes(shipped("rule")["causality"].read_bytes())
    Path("signal.csv").write_text("time,input\n0,0\n0.1,2\n0.2,0\n")
    Path("mine.csv").write_text(re.search(r"label,pre_ms[^`]+", PAGES["docs/stdp.md"])[0])
    Path("edges.csv").write_text("source,target\n0,1\n")
    times, ids = np.sort(np.random.default_rng(0).uniform(0, 120, 900)), np.arange(900) % 3
    np.savetxt("spikes.csv", np.c_[times, ids], "%g", ",", header="time,unit", comments="")
    np.savez("network.npz", times=times, ids=ids)
    savemat("session.mat", {"retina": times[::2], "lgn": times[1::2]})


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")])
def test_the_python_examples_run(page, folder):
    namespace = {"__name__": "__main__"}
    start_scope()
    # Saves and restores the engine's clock and seed too, as a page may switch to it.
    with devices.isolated("ct_brian"), devices.isolated("numpy", seed=0):
        depth = len(previous_devices)
        try:
            for block in blocks(page, "python"):
                lines_above = "\n" * PAGES[page].count("\n", 0, block.start(2))
                exec(compile(lines_above + block[2], str(ROOT / page), "exec"), namespace)
        finally:
            while len(previous_devices) > depth:
                reset_device()
            namespace.clear()
            start_scope()


class Planned(Exception):
    """Ends a command once its experiment, models, settings and files have been checked."""


def plan_only(name, changes, *_, **__):
    TaskList(load_definition(name), changes)
    raise Planned


def invoke(arguments):
    output = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert output.exit_code == 0, f"ct-brian {shlex.join(arguments)}\n{output.output}"


@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)])
def test_every_command_resolves(page, own_files, monkeypatch):
    monkeypatch.setattr(experiment, "run", plan_only)
    for arguments in commands(page):
        if arguments[0] in ("run", "infer"):
            with pytest.raises(Planned):
                invoke(arguments)
        else:
            if "--out" in arguments:  # the reader has yet to make this file
                Path(arguments[-1]).unlink(missing_ok=True)
            invoke(arguments)


@pytest.mark.parametrize("page", ["docs/tutorial.md"])
def test_the_tutorials_quick_commands_write_their_reports(page, own_files):
    quick = [words for words in commands(page) if words[1] in ("traces", "stdp-window") and "--sweep" not in words]
    for arguments in quick:
        invoke([*arguments, "--jobs", "1"])
    assert [path.parent.name for path in sorted(Path("results").glob("*/report.html"))] == [
        "stdp-window",
        "traces",
    ]


@pytest.mark.parametrize("page", ["docs/tutorial.md"])
def test_a_misspelt_setting_would_be_caught(page, folder, monkeypatch):
    monkeypatch.setattr(experiment, "run", plan_only)
    with pytest.raises(ValueError, match="Did you mean 'weight'"):
        invoke(["run", "traces", "--set", "wieght=2"])


def test_the_tutorial_prints_the_example_as_it_ships():
    printed = blocks("docs/tutorial.md", "python")[0][2].removeprefix("# sequence.py\n")
    assert (ROOT / "experiments/sequence.py").read_text().endswith(f'"""\n\n{printed}')
