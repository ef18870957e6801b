"""Runs an experiment, from its name, file or function to its results folder."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from ct_brian.runs.batch import Batch, Workers
from ct_brian.runs.definition import load_definition
from ct_brian.runs.folder import Folder
from ct_brian.runs.interpretation import gathered, idle_axes, interpret
from ct_brian.runs.manifest import Manifest
from ct_brian.runs.report import save_report
from ct_brian.runs.result import Result
from ct_brian.runs.task_list import Changes, Choice, TaskList


def run_experiment(
    experiment: str | Path | Callable[..., Any],
    /,
    *,
    rules: Choice | Sequence[Choice] | None = None,
    neurons: Choice | Sequence[Choice] | None = None,
    seeds: int | Sequence[int] | None = None,
    sweep: Mapping[str, Any] | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    device: str | None = None,
    out: str | Path | None = None,
    progress: bool = True,
    **settings: Any,
) -> Result:
    """Runs an experiment, as `ct-brian run` does. The caller's device, clock, seed and preferences stay as they were.

    Example:
        ```python
        result = ct.run_experiment("traces", rules=["causality", "rise"], sweep={"lag.tau": ["5 ms", "20 ms"]})
        ```

    Args:
        experiment: The name of one that ships or is installed, an experiment file, a Python file, a function, a
            subclass of `Protocol`, or a results folder to repeat.
        rules: Names, files or loaded rules, in place of the experiment's own.
        neurons: Likewise for neurons.
        seeds: How many seeds to run, from 0, or a list of them.
        sweep: Settings or parameters, each with a list of values. Every combination runs.
        jobs: The number of processes. All cores by default.
        scheduler: The address of a Dask scheduler to run on instead.
        device: `"ct_brian"` (the default), `"strict"`, `"jax"`, `"numpy"`, `"cython"` or `"cpp_standalone"`.
        out: A folder to save to, or to resume. Without it nothing is written.
        progress: Whether to draw a progress bar.
        **settings: The experiment's settings, and models' parameters such as `**{"lag.tau": "5 ms"}`.

    Returns:
        The table, figures and claims. Tasks that failed are listed in its `failures`, with a warning.

    Raises:
        InputError: A file, a setting or the folder is at fault.
        DivergedError: Every task turned NaN or infinite.
        TasksFailedError: Every task failed, for other causes.
    """
    changes = Changes(rules, neurons, seeds, device, settings, sweep or {})
    result = run(experiment, changes, Workers(jobs, scheduler), out, progress=progress)
    for warning in filter(None, [result.failure_summary, *result.idle]):
        warnings.warn(warning, RuntimeWarning, stacklevel=2)
    return result


def run(
    experiment: Any,
    changes: Changes,
    workers: Workers,
    out: str | Path | None,
    *,
    inside: Path | None = None,
    progress: bool = True,
) -> Result:
    """Runs an experiment. It is saved in `out`, or else in a folder of its name in `inside`, or else not at all."""
    plan = TaskList(load_definition(experiment), changes)
    manifest = Manifest(plan)
    folder = None
    if out is not None:
        folder = Folder(Path(out).expanduser(), manifest.content)
    elif inside is not None:
        folder = Folder.first_fitting(inside / plan.experiment.name, manifest.content)
    batch = Batch(plan.axes(), plan.job, folder, bool(plan.sweep), plan.pilots(), plan.base.protocol.parallel_from)
    with folder.claimed(manifest.inputs) if folder else nullcontext():
        if folder:
            folder.note_files(manifest.files_read)
        batch.finish(workers, plan.experiment.name, progress=progress)
        result = gathered(batch, manifest.content, [*plan.sweep_columns.values(), *plan.base.protocol.columns])
        interpret(result, plan, batch)
        result.idle = list(idle_axes(batch, plan.sweep_columns.values()))
        result.notes += [*result.idle, *idle_axes(batch, ["seed"]), *plan.notes, *manifest.departures(plan)]
        result.unused, result.refuses_unknown = plan.unused, True
        if folder and not (folder.path / "report.html").exists():
            save_report(result, folder)
    return result
