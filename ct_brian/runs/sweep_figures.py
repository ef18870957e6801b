"""The figures of the numbers: lines over one swept axis, heat maps over two, and families of curves."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import cycle, product
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from brian2 import Quantity
from matplotlib import colormaps
from matplotlib.colors import LogNorm, Normalize

from ct_brian import style
from ct_brian.runs.outcome import plain
from ct_brian.runs.result import Plot

MAX_METRICS = 12
MAX_PANELS = 8
_LINE_AXES = ("rule", "method")


class _Axis:
    """A swept column: where each of its values is drawn, in which unit."""

    def __init__(self, column: str, values: Sequence[Any]) -> None:
        self.column, self.label = column, style.plain(column)
        self.is_numeric = all(isinstance(plain(value), Real) and not isinstance(value, bool) for value in values)
        values = sorted(values, key=plain) if self.is_numeric else values
        self.cells = [plain(value) for value in values]
        self.positions = np.array(self.cells if self.is_numeric else range(len(values)), dtype=float)
        if self.is_numeric and isinstance(values[-1], Quantity):
            unit = Quantity(np.abs(self.positions).max(), dim=values[-1].dim).get_best_unit()
            self.positions /= float(unit)
            self.label += f" ({unit})"
        texts = [f"{x:.4g}" for x in self.positions] if self.is_numeric else self.cells
        self.ticks = [style.plain(style.shortened(text)) for text in texts]

    @property
    def is_logarithmic(self) -> bool:
        """Whether the values are spaced more evenly in ratio than in difference."""
        if not self.is_numeric or self.positions[0] <= 0 or self.positions[-1] < 8 * self.positions[0]:
            return False
        ratios, steps = np.diff(np.log(self.positions)), np.diff(self.positions)
        return bool(ratios.std() / ratios.mean() < steps.std() / steps.mean())


def sweep_plots(
    table: pd.DataFrame, sweep: Mapping[str, Sequence[Any]], units: Mapping[str, str] | None = None
) -> Iterator[Plot]:
    """The figures of each of the first metrics.

    A metric that is a curve, such as a window, gives a family of curves. Over a count, such as episodes, its last
    value is an end result, and is drawn against the swept axes too.
    """
    varied = {column: values for column, values in sweep.items() if len(values) > 1} or dict(sweep)
    axes = [_Axis(column, values) for column, values in list(varied.items())[:2]]
    labels = [label for column in _LINE_AXES if column in table for label in table[column].dropna().unique()]
    for metric, rows in _metrics(table, units):
        others = _other_axes(rows, [axis.column for axis in axes])
        along = _curve_axis(rows, [column for column in others if column not in sweep])
        if along is None or pd.api.types.is_integer_dtype(rows[along]) or rows[along].nunique() <= MAX_PANELS:
            looks = style.styles(labels or [metric], markers=True)
            yield Plot(f"sweep-{metric}", *_over_sweep(rows, axes, others, looks))
        if along is not None:
            yield Plot(f"sweep-{metric}-curves", *_curves(rows, axes, along, [c for c in others if c != along]))


def metrics_plot(table: pd.DataFrame, units: Mapping[str, str]) -> Iterator[Plot]:
    """A panel for each of the first metrics: its curve, or else a dot for each seed of each condition."""
    metrics = list(_metrics(table, units))
    figure, grid = style.wrapped_figure(len(metrics), 3)
    for ax, (_, rows) in zip(grid.flat, metrics, strict=False):
        others = _other_axes(rows, [])
        along = _curve_axis(rows, others)
        others = [column for column in others if column != along]
        groups = [(key, group) for key, group in rows.groupby(others, sort=False, dropna=False)] if others else []
        conditions = {", ".join(map(str, key)): group for key, group in style.evenly(groups, 24)} or {"": rows}
        for place, (label, look) in enumerate(style.styles(conditions, markers=True).items()):
            values = conditions[label]["value"]
            if along:
                ax.plot(values.groupby(rows[along]).mean(), **look | {"marker": ""})
            else:
                ax.plot(place + np.linspace(-0.15, 0.15, len(values) + 2)[1:-1], values, **look | {"linestyle": ""})
                ax.hlines(values.mean(), place - 0.25, place + 0.25, color=look["color"])
        ax.set(xlabel=style.plain(along or ""), ylabel=style.plain(rows["metric"].iloc[0]))
        if along and others:
            ax.legend()
        elif not along:
            tilt = {"rotation": 30, "ha": "right"} if sum(map(len, conditions)) > 36 else {}
            ax.set_xticks(range(len(conditions)), map(style.plain, conditions), **tilt)
            ax.set_xlim(-0.6, len(conditions) - 0.4)
    yield Plot("metrics", figure, "The numbers. A dot is one seed, and a line the mean over seeds.")


def means_table(
    table: pd.DataFrame, titles: Mapping[str, Mapping[Any, str]], units: Mapping[str, str]
) -> dict[str, pd.DataFrame]:
    """Each metric's mean over seeds in each condition, under a title. `titles` has the text for swept values."""
    keys = [column for column in table if column not in ("seed", "value")]
    statistics = {"mean value": "mean", "its SD": "std", "of seeds": "size"}  # no keyword can have these names
    means = table.groupby(keys, sort=False, dropna=False)["value"].agg(**statistics).reset_index()
    for column in titles.keys() & keys:
        means[column] = means[column].map(titles[column])
    means["metric"] = [_with_unit(metric, units) for metric in means["metric"]]
    if means["of seeds"].max() > 1:
        return {"Means over seeds": means}
    return {"Values": means[[*keys, "mean value"]].rename(columns={"mean value": "value"})}


def _metrics(table: pd.DataFrame, units: Mapping[str, str] | None) -> Iterator[tuple[str, pd.DataFrame]]:
    """The first metrics with their rows, in which each has its unit in its name."""
    for metric in table["metric"].unique()[:MAX_METRICS]:
        yield metric, table[table["metric"] == metric].assign(metric=_with_unit(metric, units or {}))


def _with_unit(metric: str, units: Mapping[str, str]) -> str:
    return f"{metric} ({units[metric]})" if units.get(metric) else metric


def _other_axes(rows: pd.DataFrame, drawn: list[str]) -> list[str]:
    return [c for c in rows if c not in (*drawn, "seed", "metric", "value") and rows[c].nunique() > 1]


def _curve_axis(rows: pd.DataFrame, columns: list[str]) -> str | None:
    """The longest of the numeric columns, if it is long enough to draw a curve along."""
    lengths = {column: rows[column].nunique() for column in columns if pd.api.types.is_numeric_dtype(rows[column])}
    longest = max(lengths, key=lengths.__getitem__, default=None)
    return longest if longest is not None and lengths[longest] > 3 else None


def _over_sweep(rows: pd.DataFrame, axes: list[_Axis], others: list[str], styles: dict[str, Any]) -> tuple[Any, str]:
    """A metric against the swept axes, and the caption."""
    line = next((column for column in _LINE_AXES if column in rows), None) if len(axes) == 1 else None
    rows, panels, fixed = _few_panels(rows, [column for column in others if column != line])
    seeds = rows["seed"].nunique() if "seed" in rows else 1
    keys = [column for column in rows if column not in ("seed", "value")]
    has_spread = seeds > 1 and rows.groupby(keys, dropna=False)["value"].nunique().max() > 1
    if len(axes) == 1:
        figure = _lines(rows, axes[0], line, panels, styles)
        spread = f" Mean of {seeds} seeds, with a band of one standard deviation."
    else:
        figure = _heat_maps(rows, axes, panels, with_spread=has_spread)
        spread = f" Mean (above) and standard deviation (below) of {seeds} seeds."
    if not has_spread:
        spread = f" All {seeds} seeds give the same." if seeds > 1 else ""
    return figure, f"{rows['metric'].iloc[0]} over {' and '.join(axis.column for axis in axes)}{fixed}.{spread}"


def _curves(rows: pd.DataFrame, axes: list[_Axis], along: str, others: list[str]) -> tuple[Any, str]:
    """A figure and its caption: the metric's curve, coloured by one swept key and dashed by a second."""
    rows, columns, fixed = _few_panels(rows, others)
    figure, panels = _panel_grid(rows, columns)
    shown = [style.evenly(range(len(axis.cells)), most) for axis, most in zip(axes, (MAX_PANELS, 4), strict=False)]
    colours = dict(zip(shown[0], colormaps[style.SEQUENTIAL](np.linspace(0, 0.85, len(shown[0]))), strict=True))
    lines = cycle(("-", "--", ":", "-.")[: len(shown[1]) if len(axes) > 1 else 1])
    for ax, panel in panels:
        for places, line in zip(product(*shown), lines, strict=False):
            chosen = np.all([panel[axis.column] == axis.cells[n] for axis, n in zip(axes, places, strict=True)], axis=0)
            mean = panel[chosen].groupby(along)["value"].mean()
            label = ", ".join(axis.ticks[n] for axis, n in zip(axes, places, strict=True))
            ax.plot(mean.index, mean, color=colours[places[0]], linestyle=line, label=label)
        ax.set_xlabel(style.plain(along))
    handles, title = list(panels[0][0].lines), ",\n".join(axis.label for axis in axes)
    figure.legend(handles=handles, title=title, loc="outside right upper", ncols=-(-len(handles) // 12))
    figure.set_figwidth(figure.get_figwidth() + 1.2 * (len(handles) // 12))
    swept = " and ".join(axis.column for axis in axes)
    return figure, f"{rows['metric'].iloc[0]} over {along}{fixed}, by {swept}. Mean over any seeds."


def _few_panels(rows: pd.DataFrame, columns: list[str]) -> tuple[pd.DataFrame, list[str], str]:
    """Holds the longest columns at their last value, such as the last episode, until the panels fit."""
    fixed = ""
    while columns and len(rows[columns].drop_duplicates()) > MAX_PANELS:
        longest = max(columns, key=lambda column: (pd.api.types.is_numeric_dtype(rows[column]), rows[column].nunique()))
        last = rows[longest].dropna().iloc[-1]
        rows, columns = rows[rows[longest] == last], [column for column in columns if column != longest]
        fixed += f", at {longest} = {last}"
    return rows, columns, fixed


def _panels(rows: pd.DataFrame, columns: list[str]) -> list[tuple[str, pd.DataFrame]]:
    if not columns:
        return [("", rows)]
    return [
        (
            "\n".join(
                style.plain(f"{column} = {style.shortened(value)}") for column, value in zip(columns, key, strict=True)
            ),
            group,
        )
        for key, group in rows.groupby(columns, sort=False, dropna=False)
    ]


def _panel_grid(rows: pd.DataFrame, columns: list[str]) -> tuple[Any, list[tuple[Any, pd.DataFrame]]]:
    """A figure with room for a legend, and each of its titled axes with the rows to draw there."""
    panels = _panels(rows, columns)
    across = min(len(panels), 3)
    figure, grid = style.wrapped_figure(len(panels), across, panel=(4.2 + 1.5 / across, 3.2), sharey=True)
    for ax in grid[:, 0]:
        ax.set_ylabel(style.plain(rows["metric"].iloc[0]))
    for ax, (title, _) in zip(grid.flat, panels, strict=False):
        ax.set_title(title)
    return figure, [(ax, panel) for ax, (_, panel) in zip(grid.flat, panels, strict=False)]


def _lines(rows: pd.DataFrame, x: _Axis, line: str | None, columns: list[str], styles: dict[str, Any]) -> Any:
    figure, panels = _panel_grid(rows, columns)
    legend = {}
    for ax, panel in panels:
        for label, group in panel.groupby(line, sort=False) if line else [(next(iter(styles)), panel)]:
            values = group.groupby(x.column)["value"]
            mean, spread = values.mean().reindex(x.cells), values.std().reindex(x.cells)
            (legend[label],) = ax.plot(x.positions, mean, markevery=-(-len(x.cells) // 30), **styles[label])
            ax.fill_between(x.positions, mean - spread, mean + spread, color=styles[label]["color"], alpha=0.2, lw=0)
        ax.set(xlabel=x.label, xscale="log" if x.is_logarithmic else "linear")
        if not x.is_numeric or (x.is_logarithmic and len(x.cells) <= 8):
            ax.set_xticks(x.positions, x.ticks)
            ax.set_xticks([], minor=True)
    if line:
        figure.legend(handles=list(legend.values()), loc="outside right upper")
    low, high = panels[0][0].get_ylim()
    if high - low < (least := 1e-3 * abs(high)):  # or rounding would look like an effect
        panels[0][0].set_ylim(low - 10 * least, high + 10 * least)
    return figure


def _heat_maps(rows: pd.DataFrame, axes: list[_Axis], columns: list[str], *, with_spread: bool) -> Any:
    (x, y), panels, metric = axes, _panels(rows, columns), style.plain(rows["metric"].iloc[0])
    statistics = {"mean": metric, "std": f"SD of {metric}"} if with_spread else {"mean": metric}
    figure, grid = style.new_figure(len(statistics), len(panels), panel=(2.8 + 1.4 / len(panels), 3.0))
    for row, (statistic, label) in zip(grid, statistics.items(), strict=True):
        grouped = [panel.groupby([y.column, x.column])["value"].agg(statistic).unstack() for _, panel in panels]
        maps = np.array([cells.reindex(index=y.cells, columns=x.cells).to_numpy(dtype=float) for cells in grouped])
        norm = _colour_scale(maps[np.isfinite(maps)])
        for ax, cells, (title, _) in zip(row, maps, panels, strict=True):
            image = ax.imshow(cells, origin="lower", aspect="auto", interpolation="nearest", norm=norm)
            ax.set(title=title, xlabel=x.label, ylabel=y.label)
            for axis, set_ticks in ((x, ax.set_xticks), (y, ax.set_yticks)):
                step = -(-len(axis.ticks) // 7)
                set_ticks(range(0, len(axis.ticks), step), axis.ticks[::step])
        figure.colorbar(image, ax=list(row), label=label)
    return figure


def _colour_scale(values: np.ndarray) -> Normalize:
    if not values.size:
        return Normalize(0, 1)
    least, greatest = values.min(), values.max()
    return LogNorm(least, greatest) if 0 < 100 * least < greatest else Normalize(least, greatest)
