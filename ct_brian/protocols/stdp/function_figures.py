"""The figures of `stdp-function`."""

from collections import Counter
from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np
from brian2 import ms

from ct_brian import Plot, Result
from ct_brian.protocols.intervals import Interval, replicates
from ct_brian.protocols.stdp.function_task import SPREAD, START, latencies_of
from ct_brian.style import GREY, legend_below, new_figure, plain, styles

_BINS = np.linspace(0, 1, 21)


def weights(results: Result, rules: Iterable[str], slowness: float) -> Plot:
    """A row for each rule, and a column for each test and input: the weights that it leaves."""
    cases, columns = _cases(results), _columns(results, slowness)
    figure, grid = new_figure(len(cases), len(columns), panel=(max(2.3, 7 / len(columns)), 1.6), sharex="col")
    figure.set_figheight(figure.get_figheight() + 0.6)
    for row, (label, neuron) in zip(grid, cases, strict=True):
        colour = styles(rules)[label]["color"]
        for axes, (test, name) in zip(row, columns, strict=True):
            if found := [arrays[name] for arrays in results.arrays(rule=label, neuron=neuron, test=test)]:
                _panel(axes, test, np.vstack(found), colour, slowness if name == "slow" else 1)
            axes.set_ylabel("weight" if test == "latency" else "share", fontsize="small")
        place = {"xy": (0, 0.5), "xycoords": row[0].yaxis.label, "xytext": (-4, 0), "textcoords": "offset points"}
        look = {"color": colour, "fontweight": "bold", "fontsize": "small", "rotation": 90}
        row[0].annotate(cases[label, neuron], ha="right", va="center", **place, **look)
    for top, bottom, ((test, _), title) in zip(grid[0], grid[-1], columns.items(), strict=True):
        top.set_title(title, fontsize="small")
        if test == "correlation":
            top.legend(["correlated", "others"], loc="upper center", fontsize="small", handlelength=1)
        bottom.set_xlabel("the input's latency (ms)" if test == "latency" else "weight")
    caption = (
        "The weights of all networks, as means over the last quarter of learning; all started at 0.5. Competition: "
        "their shares. Latency: each weight against its input's latency. Correlation: the shares of the correlated "
        "group in colour, and of the others in grey."
    )
    return Plot("weights", figure, caption)


def firing(results: Result, rules: Iterable[str], slowness: float) -> Plot:
    """The neuron's rate in `competition` and its latency in `latency`, before and after learning."""
    cases = _cases(results)
    columns = {key: title for key, title in _columns(results, slowness).items() if key[0] != "correlation"}
    figure, grid = new_figure(
        1, len(columns), panel=(max(2.9, 7.5 / len(columns)), 1.5 + 0.3 * len(cases)), sharey=True
    )
    for axes, ((test, name), title) in zip(grid[0], columns.items(), strict=True):
        for row, (label, neuron) in enumerate(cases):
            rows = partial(results.rows, rule=label, neuron=neuron, test=test, input=name)
            before = replicates(rows("latency_before_ms" if test == "latency" else "rate_before_hz"))
            after = before + replicates(rows("latency_change_ms")) if test == "latency" else replicates(rows("rate_hz"))
            if before.size:
                colour, (mean, low, _) = styles(rules)[label]["color"], Interval.of_mean(after)
                axes.plot([before.mean(), mean], [row, row], color=colour, linewidth=1, alpha=0.5)
                axes.plot(before.mean(), row, "o", color=GREY, markerfacecolor="white", label="before learning")
                axes.errorbar(mean, row, xerr=mean - low, fmt="o", color=colour, capsize=2.5)
        axes.set_title(title, fontsize="small")
        axes.set_xlabel("the first spike's latency (ms)" if test == "latency" else "the neuron's rate (Hz)")
        axes.margins(x=0.08)
    grid[0, 0].set_yticks(range(len(cases)), cases.values())
    grid[0, 0].set_ylim(len(cases) - 0.5, -0.5)
    grid[0, 0].plot([], [], "o", color=GREY, label="after, with 95% interval")
    legend_below(figure, 2)
    caption = (
        "What learning does to the neuron: means over the networks. The latency counts from the middle of an event's "
        "inputs, and an event without a spike counts as its end."
    )
    return Plot("firing", figure, caption)


def _cases(results: Result) -> dict[tuple[str, str], str]:
    """Each rule on each neuron, with its name in a figure."""
    cases = dict.fromkeys((task["rule"], task["neuron"]) for task in results.tasks)
    counts = Counter(label for label, _ in cases)
    return {(label, neuron): plain(f"{label}\n{neuron}" if counts[label] > 1 else label) for label, neuron in cases}


def _columns(results: Result, slowness: float) -> dict[tuple[str, str], str]:
    """Each test with each of its inputs, and a title."""
    inputs = {"usual": "", "doubled": ", twice the rate", "slow": f", {slowness:g} times slower"}
    return {
        (test, name): f"{test}{inputs[name]}"
        for test in dict.fromkeys(task["test"] for task in results.tasks)
        for name in ("usual", "doubled" if test == "competition" else "slow")
    }


def _panel(axes: Any, test: str, found: np.ndarray, colour: str, slowness: float) -> None:
    if test == "latency":
        latencies = np.broadcast_to(slowness * float(SPREAD / ms) * latencies_of(found.shape[1]), found.shape)
        axes.plot(latencies.ravel(), found.ravel(), ".", color=colour, markersize=1.5, alpha=0.5, rasterized=True)
        axes.axhline(START, color=GREY, linewidth=0.6, zorder=0)
        axes.set_ylim(-0.05, 1.05)
        return
    groups = [found] if test == "competition" else np.split(found, [found.shape[1] // 2], axis=1)
    for group, shade in zip(groups, (colour, GREY), strict=False):
        shares = np.histogram(np.clip(group, 0, 1), _BINS)[0] / group.size
        axes.stairs(shares, _BINS, fill=True, color=shade, alpha=0.9 if len(groups) == 1 else 0.6)
