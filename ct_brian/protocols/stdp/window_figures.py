"""The figures of `stdp-window`."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from matplotlib.lines import Line2D

from ct_brian import Arrays, Plot, Result, Rule, Task
from ct_brian.style import BLACK, BLUE, GREY, ShownFigure, legend_below, new_figure, plain, styles

SHOWN_MS = (-10, 10)
"""The intervals whose time courses are drawn."""

Exact = Callable[[Task, np.ndarray], np.ndarray | None]
_PER_ROW = 4
_MARKERS = "os^Dv"


def windows(results: Result, rules: Mapping[str, Rule], exact: Exact) -> Plot:
    """Two pairings as the first rule sees them, above a panel for each rule's window."""
    labels = list(dict.fromkeys(task["rule"] for task in results.tasks))
    neurons = list(dict.fromkeys(task["neuron"] for task in results.tasks))
    across = min(len(labels), _PER_ROW)
    down = math.ceil(len(labels) / across)
    figure: Any = ShownFigure(figsize=(max(2.9 * across, 8), 2.5 + 2.35 * down), layout="constrained")
    above, below = figure.subfigures(2, 1, height_ratios=(2.1, 0.4 + 2.35 * down))
    look = styles(rules)
    _pairings(above.subplots(1, 2, sharey=True), results.arrays(**results.tasks[0])[0], look[labels[0]])
    grid = below.subplots(down, across, squeeze=False).ravel()
    has_form = False
    for task in results.tasks:
        axes, rows = grid[labels.index(task["rule"])], results.rows("change", **task)
        marker = _MARKERS[neurons.index(task["neuron"]) % len(_MARKERS)]
        has_form |= _window(axes, task, rows, exact, {"color": look[task["rule"]]["color"], "marker": marker})
        if (sem := results.values("change_sem", **task)).size:
            low, high = (rows["value"] + sign * 1.96 * sem for sign in (-1, 1))
            axes.fill_between(rows["delta_ms"], low, high, color=GREY, alpha=0.3, linewidth=0)
    for index, (axes, label) in enumerate(zip(grid, labels, strict=False)):
        kind = "spikes" if rules[label].spiking else "continuous"
        axes.set_title(f"{plain(label)} ({kind})", loc="left")
        axes.set_ylabel("" if index % across else "change")
        axes.set_xlabel("post − pre (ms)" if index + across >= len(labels) else "")  # noqa: RUF001
        axes.axhline(0, color=GREY, linewidth=0.6, zorder=0)
        axes.axvline(0, color=GREY, linewidth=0.6, zorder=0)
    for axes in grid[len(labels) :]:
        axes.remove()
    keys = [
        Line2D([], [], color=GREY, marker=marker, linestyle="", label=f"simulated, {plain(neuron)} neuron")
        for neuron, marker in zip(neurons, _MARKERS, strict=False)
    ]
    keys += [Line2D([], [], color=BLACK, linewidth=1, label="closed form")] * has_form
    legend_below(below, len(keys), keys)
    caption = (
        "Above: two pairings, as the first rule sees them. Below: the lasting change of each rule's readout against "
        "the interval between the spikes, each on its own scale. Coincident spikes count as presynaptic first."
    )
    if results.values("change_sem").size:
        caption += " A grey band is the 95% interval of a mean over noise."
    return Plot("window", figure, caption)


def time_courses(results: Result, rules: Mapping[str, Rule]) -> Plot:
    """The change of every rule's readout during the two pairings."""
    labels = dict.fromkeys(task["rule"] for task in results.tasks)
    tasks = [next(task for task in results.tasks if task["rule"] == label) for label in labels]
    figure, grid = new_figure(len(tasks) + 1, 2, panel=(4.6, 1.25), sharex=True, sharey="row")
    look = styles(rules)
    for row, task in zip(grid[1:], tasks, strict=True):
        arrays = results.arrays(**task)[0]
        for axes, course in zip(row, arrays["readout"], strict=True):
            axes.plot(arrays["t"], course, color=look[task["rule"]]["color"])
            axes.axhline(0, color=GREY, linewidth=0.6, zorder=0)
        row[0].set_ylabel(plain(task["rule"]), rotation=0, ha="right", va="center")
    figure.align_ylabels(grid[:, 0])
    _pairings(grid[0], results.arrays(**tasks[0])[0], None)
    for top, bottom in zip(grid[0], grid[-1], strict=True):
        top.set_xlabel("")
        bottom.set_xlabel("time (ms)")
    return Plot("pairing", figure, "The change of each rule's readout during a pairing in either order.")


def _window(axes: Any, task: Task, rows: Any, exact: Exact, look: dict[str, Any]) -> bool:
    """Draws one window, and says whether it has a closed form. Each side is apart, as a window may jump at zero."""
    deltas, change = rows["delta_ms"].to_numpy(), rows["value"].to_numpy()
    fine = np.union1d(np.linspace(deltas[0], deltas[-1], 400), np.clip([-1e-6, 0], deltas[0], deltas[-1]))
    form = exact(task, fine)
    for sign in (True, False):
        side = (deltas >= 0) == sign
        axes.fill_between(deltas[side], change[side], color=look["color"], alpha=0.15, linewidth=0)
        axes.plot(deltas[side], change[side], **look, markersize=3.6, linestyle="-" if form is None else "")
        if form is not None:
            axes.plot(fine[(fine >= 0) == sign], form[(fine >= 0) == sign], color=BLACK, linewidth=0.8)
    return form is not None


def _pairings(pair: Any, arrays: Arrays, readout_look: dict[str, Any] | None) -> None:
    moving = np.abs(np.diff(arrays["x"])).max(axis=0) + np.abs(np.diff(arrays["o"])).max(axis=0)
    last_jump = arrays["t"][np.flatnonzero(moving >= 0.2 * moving.max())[-1]]
    for axes, delta, x, o, readout in zip(
        pair, *(arrays[key] for key in ("shown_ms", "x", "o", "readout")), strict=True
    ):
        for signal, colour, label in ((x, GREY, "input x"), (o, BLUE, "output o")):
            axes.fill_between(arrays["t"], signal, color=colour, alpha=0.12, linewidth=0)
            axes.plot(arrays["t"], signal, color=colour, linewidth=1, label=label)
        if readout_look:
            axes.plot(arrays["t"], readout, **readout_look, linewidth=2.2)
        order = "post before pre" if delta < 0 else "pre before post"
        axes.set(xlabel="time (ms)", xlim=(-5, min(last_jump + 110, arrays["t"][-1])))
        axes.set_title(f"{order}, {abs(delta):g} ms apart", loc="left")
    pair[-1].legend(loc="upper right")
