"""Makes a result of finished tasks, with the protocol's figures, claims, tables and notes, or else fitting ones."""

import re
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from brian2 import Quantity
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ct_brian.catalog.quantities import to_text
from ct_brian.errors import InputError
from ct_brian.runs.array_figures import array_plots
from ct_brian.runs.batch import Batch
from ct_brian.runs.function_protocol import FunctionProtocol
from ct_brian.runs.job import blamed_on_user
from ct_brian.runs.outcome import plain
from ct_brian.runs.protocol import Protocol
from ct_brian.runs.result import Plot, Result
from ct_brian.runs.sweep_figures import means_table, metrics_plot, sweep_plots
from ct_brian.runs.task_list import TaskList
from ct_brian.style import RC, evenly

MAX_DRAWN_POINTS = 6
"""The points of a sweep that get the experiment's own figures."""


def gathered(batch: Batch, experiment: dict[str, Any], first_columns: Sequence[str] = ()) -> Result:
    """What a batch measured, before any figure is drawn."""
    table, finished = batch.conclude(first_columns), sorted(batch.outcomes)
    result = Result(table, [batch.axes[index] for index in finished], lambda place: batch.arrays(finished[place]))
    result.failures, result.experiment, result.resumed = batch.failure_table(), experiment, batch.resumed
    result.folder = batch.folder.path if batch.folder else None
    result.failure_summary = batch.failure_summary() if batch.failures else ""
    result.notes += dict.fromkeys(note for index in finished for note in batch.outcomes[index].notes)
    return result


def interpret(result: Result, plan: TaskList, batch: Batch) -> None:
    """Adds the figures, claims, tables and notes."""
    swept = {plan.sweep_columns[key]: values for key, values in plan.sweep.items()}
    protocol, script = plan.base.protocol, plan.definition.script
    is_function = issubclass(protocol, FunctionProtocol)
    own = script.reporters() if script and is_function else {}
    saved = f"The tasks are saved in {result.folder}, but the" if result.folder else "The"
    with matplotlib.rc_context(RC), blamed_on_user(f"{saved} report cannot be made"):
        if protocol.figures is not Protocol.figures:
            if swept or plan.repeats_seeds:
                result.plots += sweep_plots(result.table, swept or {"seed": plan.seeds}, _units(batch))
        elif "figures" not in own:
            add_fitting_figures(result, batch, swept)
        if is_function:
            _add_parts(result, own, batch)
        else:
            _at_each_point(result, plan, batch)
    result.plots = _with_file_names(result.plots)


def add_fitting_figures(result: Result, batch: Batch, swept: Mapping[str, Sequence[Any]]) -> None:
    """Adds a table of means, and a figure for the numbers and for each array and monitor."""
    titles = {column: {plain(value): _shown(value) for value in values} for column, values in swept.items()}
    with matplotlib.rc_context(RC):
        if len(result.table):
            units = _units(batch)
            result.tables |= means_table(result.table, titles, units)
            result.plots += sweep_plots(result.table, swept, units) if swept else metrics_plot(result.table, units)
        result.plots = _with_file_names([*result.plots, *array_plots(result, titles, _units(batch))])


def idle_axes(batch: Batch, columns: Iterable[str]) -> Iterator[str]:
    """A note on each of these columns whose values all gave the same outcomes."""
    for column in columns:
        groups = defaultdict(list)
        for index, outcome in batch.outcomes.items():
            if column in batch.axes[index]:
                groups[tuple(item for item in batch.axes[index].items() if item[0] != column)].append(outcome.digest)
        compared = [set(digests) for digests in groups.values() if len(digests) > 1]
        if compared and not batch.failures and all(len(digests) == 1 and all(digests) for digests in compared):
            yield f"'{column}' changed nothing: each of its values gave the same results, to the last bit."


def _at_each_point(result: Result, plan: TaskList, batch: Batch) -> None:
    """Lets the protocol of each point read that point's results, as if it had run alone."""
    finished, rows, start = defaultdict(list), defaultdict[int, list[int]](list), 0
    for index in sorted(batch.outcomes):
        stop = start + len(batch.outcomes[index].columns["value"])
        finished[plan.tasks[index][0]].append(index)
        rows[plan.tasks[index][0]] += range(start, stop)
        start = stop
    first_seed = [point for point in finished if plan.points[point].get("seed") in (None, plan.seeds[0])]
    drawn = evenly(first_seed or list(finished), MAX_DRAWN_POINTS)
    tables = defaultdict(list)
    for point, indices in finished.items():
        axes, protocol = plan.axes_at(point), plan.protocol_at(point)
        table = result.table.iloc[rows[point]].drop(columns=list(axes), errors="ignore").reset_index(drop=True)
        tasks = [plan.tasks[index][1] for index in indices]
        alone = Result(table, tasks, lambda place, own=indices: batch.arrays(own[place]))  # type: ignore[misc]
        alone.experiment = result.experiment | {"settings": dict(protocol.settings), "sweep": {}}
        names = ("tables", "claims", "notes", "files", *(["figures"] if point in drawn else []))
        _add_parts(alone, {name: getattr(protocol, name) for name in names}, batch)
        values = dict(zip(axes, map(_shown, plan.points[point].values()), strict=True))
        where = f"With {', '.join(f'{key} = {value}' for key, value in values.items())}: " if axes else ""
        suffix, folder = (f"-{point + 1}", f"point-{point + 1}/") if axes else ("", "")
        result.claims += [replace(claim, statement=where + claim.statement) for claim in alone.claims]
        result.plots += [Plot(plot.name + suffix, plot.figure, where + plot.caption) for plot in alone.plots]
        result.notes += [note for note in alone.notes if note not in result.notes]
        result.files |= {folder + name: text for name, text in alone.files.items()}
        for title, own in alone.tables.items():
            beside = pd.DataFrame(values, index=own.index)
            tables[title].append(pd.concat([beside, own], axis=1) if axes else own)
    result.tables |= {title: pd.concat(parts, ignore_index=True) for title, parts in tables.items()}
    if len(drawn) < len(finished) and plan.base.protocol.figures is not Protocol.figures:
        result.notes.append(f"The experiment's own figures show {len(drawn)} of the {len(finished)} runs.")


def _add_parts(result: Result, makers: Mapping[str, Callable[[Result], Any]], batch: Batch) -> None:
    """Calls those of `tables`, `claims`, `notes`, `files` and `figures` that there are."""

    def made(name: str, default: Any) -> Any:
        return (makers[name](result) if name in makers else None) or default

    try:
        result.tables |= made("tables", {})
        result.claims += made("claims", ())
        result.notes += made("notes", ())
        result.files |= made("files", {})
        if "figures" in makers:
            result.plots += _plots(makers["figures"], result)
    except (LookupError, ValueError) as error:
        if not batch.failures:
            raise
        result.notes.append(f"Part of this report needs the tasks that failed, and is left out ({error!r}).")


def _plots(figures: Callable[[Result], Any], result: Result) -> list[Plot]:
    """What `figures` returns or yields, by name or not, or else what it leaves open in pyplot."""
    before = _open_in_pyplot()
    returned = figures(result)
    if isinstance(returned, Mapping):
        named = list(returned.items())
    else:
        is_one = isinstance(returned, Plot | Figure | Axes | str) or not isinstance(returned, Iterable)
        named = [("figure", item) for item in ([returned] if is_one else returned) if item is not None]
    opened = [figure for figure in _open_in_pyplot() if figure not in before]
    plots = []
    for name, item in named or [("figure", figure) for figure in opened]:
        if not isinstance(item, Plot | Figure | Axes):
            raise InputError(f"'figures' must give Matplotlib figures or ct.Plot objects, not {item!r:.60}.")
        plots.append(item if isinstance(item, Plot) else Plot(str(name), item.figure))  # type: ignore[arg-type]
    for figure in opened:
        sys.modules["matplotlib.pyplot"].close(figure)
    return plots


def _open_in_pyplot() -> list[Figure]:
    pyplot = sys.modules.get("matplotlib.pyplot")
    if pyplot is None or not pyplot.get_fignums():
        return []
    current = pyplot.gcf()
    figures = [pyplot.figure(number) for number in pyplot.get_fignums()]
    pyplot.figure(current)
    return figures


def _with_file_names(plots: Iterable[Plot]) -> list[Plot]:
    """The plots, renamed so that each name is unique and valid on any file system."""
    named: dict[str, Plot] = {}
    for plot in plots:
        name = stem = re.sub(r"[^\w.+-]", "_", plot.name)[:100].lstrip(".") or "figure"
        number = 1
        while name.lower() in named:
            name = f"{stem}-{(number := number + 1)}"
        named[name.lower()] = replace(plot, name=name)
    return list(named.values())


def _units(batch: Batch) -> dict[str, str]:
    return {name: unit for outcome in batch.outcomes.values() for name, unit in outcome.units.items()}


def _shown(value: Any) -> str:
    if isinstance(value, list | tuple) or np.ndim(value):
        return ", ".join(map(_shown, value))
    return str(to_text(value)) if isinstance(value, Quantity) else f"{value:g}" if type(value) is float else str(value)
