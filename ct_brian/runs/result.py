"""What a run gives back."""

import math
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ct_brian.catalog.models import Model
from ct_brian.catalog.quantities import to_quantity
from ct_brian.errors import InputError, did_you_mean
from ct_brian.runs import report
from ct_brian.runs.outcome import Arrays, Task, plain

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Plot:
    """A figure for the report, saved as `name`.png and `name`.pdf."""

    name: str
    figure: "Figure"
    caption: str = ""


@dataclass(frozen=True)
class Claim:
    """A claim, what the run measured of it, and the verdict computed from that: `None` if the run cannot tell."""

    statement: str
    measured: str
    holds: bool | None
    undecided: bool = False
    """Whether `None` means that the evidence points both ways, rather than that the run lacks what the test needs."""

    @property
    def verdict(self) -> str:
        """The verdict in words."""
        if self.holds is None:
            return "cannot tell" if self.undecided else "not tested"
        return "holds" if self.holds else "does not hold"


@dataclass(repr=False)
class Result:
    """What the finished tasks of a run measured. A notebook shows it as a report.

    Example:
        ```python
        result = ct.load_result("results/sequence")
        result.values("asymmetry", rule="signed")
        result.arrays(rule="signed", seed=0)[0]["weights"]
        ```

    Attributes:
        table: The rows of `results.csv`: the experiment's axes, then `metric` and `value`.
        tasks: What tells each finished task from the others.
        load_arrays: Gives the arrays of the task at this place in `tasks`.
        claims: Each claim that the run tested, with its measured figure and verdict.
        tables: Short summaries, by title.
        plots: The figures, with their captions. `figures` has them by name.
        notes: What else the reader should know.
        files: Further text files for the results folder, by their paths in it.
        failures: The tasks that gave no result, with their causes. Empty if all went well.
        experiment: The content of `experiment.toml`.
        folder: Where all this was saved, if it was.
        failure_summary: The failures in a few lines of text.
        idle: Those of the notes that name a swept key which changed nothing.
        resumed: How many tasks the folder already held.
        unused: The settings and parameters that did not act in this run, each with the reason.
        refuses_unknown: Whether `rows` raises for a metric, rule or neuron that the results lack. It does not while the
            report is made, since claims and figures must cope with any choice of rules.
    """

    table: pd.DataFrame
    tasks: list[Task]
    load_arrays: Callable[[int], Arrays]
    failures: pd.DataFrame = field(default_factory=pd.DataFrame)
    experiment: dict[str, Any] = field(default_factory=dict)
    folder: Path | None = None
    claims: list[Claim] = field(default_factory=list)
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    plots: list[Plot] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    files: dict[str, str] = field(default_factory=dict)
    failure_summary: str = ""
    idle: list[str] = field(default_factory=list)
    resumed: int = 0
    unused: dict[str, str] = field(default_factory=dict)
    refuses_unknown: bool = False

    @property
    def settings(self) -> dict[str, Any]:
        """The settings, with quantities as Brian2's. One that was swept has the list of its values."""
        swept = {key.removeprefix("settings."): values for key, values in self.experiment.get("sweep", {}).items()}
        return {name: _with_units(value) for name, value in (self.experiment.get("settings", {}) | swept).items()}

    @property
    def figures(self) -> dict[str, "Figure"]:
        """The Matplotlib figures, by name."""
        return {plot.name: plot.figure for plot in self.plots}

    def rows(self, metric: str, **axes: Any) -> pd.DataFrame:
        """The rows of one metric that have these values on these axes. A value may be a quantity or a model."""
        self._require_known("metric", metric)
        rows = self.table[self.table["metric"] == metric]
        for axis, value in self._by_column(axes).items():
            if axis in rows:
                rows = rows[rows[axis].isin([cell for cell in rows[axis].dropna().unique() if _same(cell, value)])]
            elif not self._holds_throughout(axis, value):
                rows = rows[:0]
        return rows

    def values(self, metric: str, **axes: Any) -> np.ndarray:
        """The values in `rows`."""
        return self.rows(metric, **axes)["value"].to_numpy()

    def arrays(self, **axes: Any) -> list[Arrays]:
        """A dictionary of arrays and monitors for each task with these values of axes or settings, in their order."""
        places = list(range(len(self.tasks)))
        for axis, value in self._by_column(axes).items():
            if any(axis in task for task in self.tasks):
                places = [n for n in places if axis in self.tasks[n] and _same(self.tasks[n][axis], value)]
            elif not self._holds_throughout(axis, value):
                places = []
        return [self.load_arrays(place) for place in places]

    def relabelled(self, names: Mapping[str, str]) -> "Result":
        """A copy whose table has only the rules with these labels, under these names, for claims about those."""
        rows = self.table[self.table["rule"].isin(list(names))]
        return replace(self, table=rows.assign(rule=rows["rule"].map(names)), refuses_unknown=False)

    def _by_column(self, axes: Mapping[str, Any]) -> dict[str, Any]:
        """The values by column. A model stands for its label, and `NAME` for a swept `settings.NAME`."""
        values = {axis: value.label if isinstance(value, Model) else value for axis, value in axes.items()}
        for axis in values.keys() & {"rule", "neuron"}:
            self._require_known(axis, values[axis])
        return {f"settings.{axis}" if f"settings.{axis}" in self.table else axis: values[axis] for axis in values}

    def _require_known(self, column: str, name: Any) -> None:
        if not self.refuses_unknown or column not in self.table:
            return
        known = dict.fromkeys(self.table[column].dropna().unique())
        known |= dict.fromkeys(task[column] for task in self.tasks if column in task)
        if name not in known and self.failures.empty:
            names = [str(each) for each in known]
            raise InputError(
                f"These results have no {column} '{name}'.{did_you_mean(str(name), names)} "
                f"They have {', '.join(names) or 'none'}."
            )

    def _holds_throughout(self, name: str, value: Any) -> bool:
        """Whether a setting, or the only seed, has this value."""
        settings = {"seed": self.experiment.get("seeds", [0])[0], **self.settings}
        if name not in settings:
            known = [*dict.fromkeys(key for task in self.tasks for key in task), *self.settings]
            raise InputError(f"These results have no '{name}'.{did_you_mean(name, known)} Try {', '.join(known)}.")
        return _same(settings[name], value)

    def __repr__(self) -> str:
        return report.as_text(self)

    def _repr_html_(self) -> str:
        return report.as_html(self)


def _with_units(value: Any) -> Any:
    if isinstance(value, list):
        return [_with_units(item) for item in value]
    if isinstance(value, str) and re.match(r"-?[\d.]+(e[-+]?\d+)?[ *]?[A-Za-z]", value):
        with suppress(InputError):
            return to_quantity(value)
    return value


def _same(cell: Any, value: Any) -> bool:
    """Whether a cell holds this value, but for the rounding of a unit."""
    cell = plain(cell)
    value = plain(_with_units(value) if isinstance(cell, float) else value)
    if isinstance(cell, float) and isinstance(value, float):
        return math.isclose(cell, value, rel_tol=1e-14)
    return bool(cell == value)
