"""What a rule's own variables do during one pairing."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from brian2 import get_unit, ms
from matplotlib.lines import Line2D

from ct_brian import Arrays, Neuron, Plot, Rule, StateMonitor
from ct_brian.protocols.stdp.bench import Bench
from ct_brian.protocols.stdp.patterns import pairing, spike_times
from ct_brian.protocols.stdp.settings import BenchSettings, signals_read, variables_read
from ct_brian.style import BLACK, GREY, legend_below, new_figure, plain

DELTAS_MS = (10, -10)
_SHOWN = 100 * ms
_MOST = 6  # variables of one rule


def inner_courses(rule: Rule, neuron: Neuron, settings: BenchSettings) -> dict[str, np.ndarray]:
    """What the rule reads and what it holds, in SI units, for a pairing in either order."""
    read = [{"tau_pre": "x", "tau_post": "o_post"}[name] for name in signals_read(rule)]
    read += [f"{name}_post" for name in variables_read(rule, neuron)]
    held = [line.name for line in rule.lines if not line.is_term and line.name != rule.readout]
    names = [*list(dict.fromkeys([*read, *held]))[: _MOST - 1], rule.readout]
    has_clamp = settings.clamp is not None
    patterns = [spike_times([0] * ms, []) if has_clamp else pairing(delta * ms) for delta in DELTAS_MS]
    settings = settings.model_copy(update={"settle": max(settings.settling_time, _SHOWN)})
    bench = Bench(rule.with_parsed(rule.parsed.clock_driven()), neuron, patterns, settings)
    recorded = [bench.synapses.name_of(name) if name in ("x", *rule.variables) else name for name in names]
    monitor = StateMonitor(bench.synapses, recorded, record=[0, 1], clock=bench.synapses.clock, name="inner")
    bench.network.add(monitor)
    bench.run()
    shown = slice(bench.rest, bench.rest + settings.steps(_SHOWN))
    dimensions = [bench.synapses.variables[name].dim for name in recorded]
    units = ["" if own.is_dimensionless else f" ({get_unit(own)})" for own in dimensions]
    return {
        "inner_names": np.array([name + unit for name, unit in zip(names, units, strict=True)]),
        "inner_t": np.asarray((monitor.t[shown] - bench.rest * settings.dt) / ms),
        "inner": np.array([np.asarray(getattr(monitor, name))[:, shown] for name in recorded], dtype=float),
    }


def inner_figure(courses: Mapping[str, Arrays], looks: Mapping[str, Any], which: str) -> Plot:
    """A row for each rule, and a panel for each of its variables."""
    across = max(len(arrays["inner"]) for arrays in courses.values())
    figure, grid = new_figure(len(courses), across, panel=(max(2.2, 7 / across), 1.45), sharex=True)
    figure.set_figheight(figure.get_figheight() + 0.5)
    for row, (label, arrays) in zip(grid, courses.items(), strict=True):
        for axes, name, (leading, following) in zip(row, arrays["inner_names"], arrays["inner"], strict=False):
            factor = 1e3 if name.endswith("(V)") else 1
            axes.plot(arrays["inner_t"], factor * following, color=GREY, linewidth=1, linestyle="--")
            axes.plot(arrays["inner_t"], factor * leading, color=looks[label]["color"])
            axes.set_title(plain(name.replace("(V)", "(mV)")), loc="left", pad=2)
            axes.ticklabel_format(axis="y", useOffset=False, style="plain")
            axes.tick_params(labelsize="small")
        for axes in row[len(arrays["inner"]) :]:
            axes.remove()
        row[0].set_ylabel(plain(label), color=looks[label]["color"], fontweight="bold", fontsize="small")
    for column in range(across):
        lowest = [axes for axes in grid[:, column] if axes in figure.axes][-1]
        lowest.tick_params(labelbottom=True)
        lowest.set_xlabel("time (ms)")
    figure.align_ylabels(grid[:, 0])
    keys = [
        Line2D([], [], color=BLACK, label="pre 10 ms before post"),
        Line2D([], [], color=GREY, linewidth=1, linestyle="--", label="post 10 ms before pre"),
    ]
    legend_below(figure, 2, keys)
    caption = (
        f"What each rule reads and holds during one pairing, {which}; its readout comes last. Time counts from the "
        "first spike."
    )
    return Plot("variables", figure, caption)
