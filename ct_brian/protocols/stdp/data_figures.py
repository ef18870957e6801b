"""The figures of `stdp-data`."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from ct_brian import Arrays, Plot, Result, Task
from ct_brian.protocols.stdp.curves import Curve, curves_of
from ct_brian.protocols.stdp.datasets import PUBLISHED, Dataset
from ct_brian.style import BLACK, GREY, legend_below, plain, styles, wrapped_figure
from ct_brian.tables import MINUS

_ACROSS = _LINES = 6  # rules side by side, and in one panel
ERRORS = {"error_published": "file's parameters", "error_fit": "fitted", "error_loo": "left out of the fit"}
_MARKS: dict[str, dict[str, Any]] = {
    "error_published": {"marker": "x", "alpha": 0.6},
    "error_fit": {"marker": "o"},
    "error_loo": {"marker": "D", "markerfacecolor": "none"},
}


def curves(results: Result, data: Dataset, rules: Iterable[str]) -> Iterator[Plot]:
    """Change against interval and against rate: the measurements, and each rule as a line."""
    if not (panels := curves_of(data)):
        return
    tasks = [task for task in results.tasks if task["dataset"] == data.name]
    names, looks = [_name(task, tasks) for task in tasks], styles(rules)
    for number, chosen in enumerate(np.array_split(range(len(tasks)), -(-len(tasks) // _LINES)), start=1):
        lines = [(results.arrays(**tasks[k])[0], looks[tasks[k]["rule"]] | {"label": names[k]}) for k in chosen]
        yield _curves(f"{_file_name(results, data)}-curves" + f"-{number}" * (number > 1), data, panels, lines)


def _curves(name: str, data: Dataset, panels: list[Curve], lines: list[tuple[Arrays, dict[str, Any]]]) -> Plot:
    figure, grid = wrapped_figure(len(panels), 3, panel=(3.7 if len(panels) > 1 else 6.5, 3.1), sharey=True)
    figure.set_figheight(figure.get_figheight() + 0.2 * (1 + len(lines) // 4))
    edges, is_fitted = np.cumsum([len(panel.conditions) for panel in panels])[:-1], False
    for arrays, look in lines:
        is_fitted |= "fit" in arrays
        for axes, panel, line in zip(grid.flat, panels, np.split(arrays["curves"], edges), strict=False):
            axes.plot(panel.drawn_at, line, **look)
            if band := 1.96 * arrays["noise"][panel.rows].max():
                axes.fill_between(panel.drawn_at, line - band, line + band, color=look["color"], alpha=0.2, linewidth=0)
    for axes, panel in zip(grid.flat, panels, strict=False):
        points = (panel.measured_at, data.change[panel.rows], data.sem[panel.rows])
        axes.errorbar(*points, fmt="o", color=BLACK, capsize=2.5, zorder=5, label="measured, with SEM")
        axes.axhline(0, color=GREY, linewidth=0.6, zorder=0)
        axes.set(title=panel.title, xlabel=panel.axis, ylim=_limits(data))
    for axes in grid[:, 0]:
        axes.set_ylabel("relative change of the weight")
    legend_below(figure, _LINES + 1)
    which = "fitted to all the points" if is_fitted else "as its file has it"
    caption = f"{PUBLISHED.get(data.name, data.name)}. Each line is a rule, {which}, and may leave the panel."
    has_noise = any(arrays["noise"].any() for arrays, _ in lines)
    return Plot(name, figure, caption + " A band is the 95% interval of its mean over noise." * has_noise)


def predictions(results: Result, data: Dataset, rules: Iterable[str]) -> Plot:
    """A panel for each rule: the measured changes, and what the rule gives."""
    tasks = [task for task in results.tasks if task["dataset"] == data.name]
    rows, limits = np.arange(len(data.labels)), _limits(data)
    figure, grid = wrapped_figure(len(tasks), _ACROSS, sharex=True, sharey=True)
    figure.set_size_inches(max(1.5 + 2.1 * grid.shape[1], 7), 0.7 + len(grid) * (1 + 0.22 * len(rows)))
    for axes, task in zip(grid.flat, tasks, strict=False):
        colour, arrays = styles(rules)[task["rule"]]["color"], results.arrays(**task)[0]
        axes.barh(rows, data.change, xerr=data.sem, color="#DDDDDD", ecolor=BLACK, label="measured, with SEM")
        for metric, label in ERRORS.items():
            if (values := arrays.get(metric.removeprefix("error_"))) is not None:
                look = {"color": colour, "linestyle": "", "clip_on": False, **_MARKS[metric]}
                axes.plot(np.clip(values, *limits), rows, label=label, **look)
        if arrays["noise"].any():
            middle = arrays.get("fit", arrays["published"])
            axes.errorbar(middle, rows, xerr=1.96 * arrays["noise"], color=colour, linestyle="")
        axes.axvline(0, color=GREY, linewidth=0.6)
        axes.set(title=_name(task, tasks), xlabel="relative change", xlim=limits)
    grid[0, 0].set_yticks(rows, [plain(re.sub(r"(?<!\S)-(?=\d)", MINUS, label)) for label in data.labels])
    grid[0, 0].invert_yaxis()
    legend_below(figure, 4)
    caption = f"{PUBLISHED.get(data.name, data.name)}. A mark at the edge of a panel lies beyond it."
    return Plot(_file_name(results, data), figure, caption)


def errors(results: Result, datasets: dict[str, Dataset], rules: Iterable[str]) -> Plot:
    """Each rule's three errors on each data set."""
    kinds = [
        dict(kind) for kind in dict.fromkeys((("rule", t["rule"]), ("neuron", t["neuron"])) for t in results.tasks)
    ]
    figure, grid = wrapped_figure(len(datasets), 3, panel=(4.8, 1.5 + 0.25 * len(kinds)), sharey=True)
    for axes, (name, data) in zip(grid.flat, datasets.items(), strict=False):
        for row, kind in enumerate(kinds):
            for metric, label in ERRORS.items():
                values = np.clip(results.values(metric, dataset=name, **kind), 1e-2, 1e3)
                look = {"color": styles(rules)[kind["rule"]]["color"], "linestyle": "", **_MARKS[metric]}
                axes.plot(values, [row] * len(values), label=None if row else label, markersize=7, **look)
        axes.axvline(1, color=GREY, linewidth=0.8, label="one SEM")
        axes.axvline(data.error(0 * data.change), color=GREY, linewidth=0.8, linestyle=":", label="no change")
        axes.set(title=plain(name), xscale="log", xlabel="mean squared error (SEM²)", ylim=(len(kinds) - 0.5, -0.5))
    grid[0, 0].set_yticks(range(len(kinds)), [_name(kind, kinds) for kind in kinds])
    legend_below(figure, 5)
    caption = (
        "Less is better. Only the error on points left out allows for the number of parameters. Errors beyond 0.01 "
        "and 1000 are drawn at those limits."
    )
    return Plot("errors", figure, caption)


def _limits(data: Dataset) -> tuple[float, float]:
    least, greatest = min((data.change - data.sem).min(), 0), max((data.change + data.sem).max(), 0)
    return least - 0.3 * (greatest - least), greatest + 0.3 * (greatest - least)


def _file_name(results: Result, data: Dataset) -> str:
    number = list(dict.fromkeys(task["dataset"] for task in results.tasks)).index(data.name) + 1
    return data.name if data.name in PUBLISHED else f"data-{number}"


def _name(task: Task, tasks: list[Task]) -> str:
    several_neurons = len({other["neuron"] for other in tasks if other["rule"] == task["rule"]}) > 1
    return plain(f"{task['rule']}, {task['neuron']}" if several_neurons else task["rule"])
