"""Takes a list of tasks to the end: runs those that are missing, saves each, and gathers what came of them."""

from collections.abc import Callable, Collection, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from importlib.util import find_spec
from typing import Any

import pandas as pd
from joblib import cpu_count

from ct_brian.errors import DivergedError, InputError, TasksFailedError
from ct_brian.runs.folder import Folder
from ct_brian.runs.job import Job
from ct_brian.runs.local import Finished, in_this_process, on_processes
from ct_brian.runs.outcome import Arrays, Failure, Outcome, long_table
from ct_brian.runs.progress import progress_bar
from ct_brian.runs.task_file import load_arrays, load_task, task_path
from ct_brian.tables import write_csv

MAX_TASKS = 1_000_000


@dataclass(frozen=True)
class Workers:
    """Where tasks run: on `jobs` processes of this machine (all its cores by default), or on a Dask scheduler."""

    jobs: int | None = None
    scheduler: str | None = None

    def __post_init__(self) -> None:
        if self.jobs is not None and (not isinstance(self.jobs, int) or self.jobs < 1):
            raise InputError(f"jobs must be a whole number from 1, not {self.jobs!r}. Leave it out to use all cores.")
        if self.scheduler and not find_spec("distributed"):
            raise InputError("A scheduler needs Dask. Install it with: pip install 'ct-brian[dask]'")

    def run(self, job: Callable[[int], Job], indices: Sequence[int], *, isolate: bool, parallel_from: int) -> Finished:
        """Runs the jobs. With `isolate`, never in this process, which a task might kill."""
        cores = self.jobs or (1 if job(indices[0]).device == "jax" else cpu_count())  # each would claim the GPU
        workers = min(cores, len(indices))
        if self.scheduler:
            from ct_brian.runs import cluster

            with cluster.connect(self.scheduler) as client:
                yield from cluster.on_dask(job, indices, client)
        elif not isolate and (workers == 1 or (self.jobs is None and len(indices) < parallel_from)):
            yield from in_this_process(job, indices, cores)
        else:
            yield from on_processes(job, indices, workers, cores // workers)


@dataclass
class Batch:
    """The tasks of one run, each known by its index."""

    axes: Sequence[dict[str, Any]]
    """For each task, the columns that tell it from the others."""
    job: Callable[[int], Job]
    folder: Folder | None
    is_sweep: bool
    pilots: Collection[int] = ()
    """Tasks that go first. Bad input in one of them ends the run, since the rest would only repeat the message."""
    parallel_from: int = 2
    outcomes: dict[int, Outcome] = field(default_factory=dict)
    failures: dict[int, Failure] = field(default_factory=dict)
    resumed: int = 0
    """How many tasks the folder already held."""

    def finish(self, workers: Workers, title: str, *, progress: bool) -> None:
        """Runs every task that the folder does not hold."""
        if self.folder:
            saved = ((index, load_task(task_path(self.folder.path, index))) for index in range(len(self.axes)))
            self.outcomes = {index: loaded[1] for index, loaded in saved if loaded}
            self.resumed = len(self.outcomes)
        missing = [i for i in dict.fromkeys([*self.pilots, *range(len(self.axes))]) if i not in self.outcomes]
        if not missing:
            return
        try:
            with (
                progress_bar(title, self.resumed, len(self.axes), shown=progress) as advance,
                closing(
                    workers.run(self._job, missing, isolate=self.is_sweep, parallel_from=self.parallel_from)
                ) as finished,
            ):
                for index, outcome in finished:
                    self._take(index, outcome)
                    advance(len(self.failures))
        except InputError:
            if self.folder and self.outcomes.keys() <= set(self.pilots):
                self.folder.abandon()
            raise

    def conclude(self, first: Sequence[str] = ()) -> pd.DataFrame:
        """The finished tasks' rows, in the order of the tasks; saved, with the failures. Raises if there are none."""
        table = long_table(((self.axes[index], self.outcomes[index]) for index in sorted(self.outcomes)), first)
        if self.folder and not self.outcomes:
            self.folder.abandon()
        elif self.folder:
            (self.folder.path / "failures.csv").unlink(missing_ok=True)
            if self.failures:
                self.folder.write("failures.csv", partial(write_csv, self.failure_table()))
            if self.outcomes and not (self.folder.path / "results.csv").exists():
                self.folder.write("results.csv", partial(write_csv, table))
        self._require_a_result()
        return table

    def failure_table(self) -> pd.DataFrame:
        """The axes of each failed task, with `failure`, `cause` and, for an unforeseen error, `traceback`."""
        rows = [
            {**self.axes[index], "failure": failure.kind, "cause": failure.cause, "traceback": failure.traceback}
            for index, failure in sorted(self.failures.items())
        ]
        return pd.DataFrame(rows)

    def failure_summary(self) -> str:
        """How many tasks failed, and the first task of each of the first few causes."""
        first: dict[str, int] = {}
        for index, failure in sorted(self.failures.items()):
            first.setdefault(failure.cause, index)
        lines = [f"{len(self.failures)} of {len(self.axes)} tasks failed."]
        for cause, index in list(first.items())[:5]:
            lines.append(f"  {', '.join(f'{axis}={value}' for axis, value in self.axes[index].items())}: {cause}")
        return "\n".join(lines)

    def _require_a_result(self) -> None:
        if not self.outcomes:
            diverged = all(failure.kind == "diverged" for failure in self.failures.values())
            error = (DivergedError if diverged else TasksFailedError)(self.failure_summary())
            if trace := self.failures[0].traceback:
                error.add_note(f"In the first task:\n{trace}")
            raise error

    def arrays(self, index: int) -> Arrays:
        """The arrays of a finished task."""
        return load_arrays(task_path(self.folder.path, index)) if self.folder else self.outcomes[index].arrays

    def _job(self, index: int) -> Job:
        recordings = task_path(self.folder.path.absolute(), index).with_suffix("") if self.folder else None
        return replace(self.job(index), recordings=recordings)

    def _take(self, index: int, outcome: Outcome | Failure) -> None:
        if isinstance(outcome, Failure):
            if index in self.pilots and (outcome.kind == "model" or (outcome.kind == "input" and not self.is_sweep)):
                raise InputError(outcome.cause)
            self.failures[index] = outcome
            return
        if self.folder:
            if len(self.outcomes) == self.resumed:
                self.folder.drop_report()
                (self.folder.path / "results.csv").unlink(missing_ok=True)
            self.folder.save(index, self.axes[index], outcome)
        self.outcomes[index] = replace(outcome, arrays={}) if self.folder else outcome


def require_few_enough(tasks: int) -> None:
    """Refuses a grid past the limit."""
    if tasks > MAX_TASKS:
        raise InputError(
            f"This grid has {tasks:,} tasks or more, and the limit is {MAX_TASKS:,}. Split it, or thin it."
        )
