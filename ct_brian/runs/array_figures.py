"""A fitting figure for each array and monitor that tasks return: curves, images, traces or rasters."""

import textwrap
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from matplotlib.colors import CenteredNorm, Normalize

from ct_brian import style
from ct_brian.runs.outcome import StoredMonitor, Task
from ct_brian.runs.result import Plot, Result

MAX_PANELS = 12
MAX_ARRAYS = 24
MAX_TRACES = 5
_MAX_SAMPLES = 20_000
_MAX_SPIKES = 200_000
_MAX_PIXELS = 1500


def array_plots(result: Result, titles: Mapping[str, Mapping[Any, str]], units: Mapping[str, str]) -> Iterator[Plot]:
    """A figure for each array, with a panel for the first seed of each condition.

    `titles` has the text for each value of each swept column.
    """
    first: dict[str, int] = {}
    varying = {key for task in result.tasks for key, value in task.items() if result.tasks[0].get(key) != value}
    for place, task in enumerate(result.tasks):
        first.setdefault(repr(task | {"seed": None}), place)
    shown = style.evenly(list(first.values()), MAX_PANELS)
    which = ", for the first seed" if "seed" in varying else ""
    which += f", in {len(shown)} of {len(first)} conditions" if len(shown) < len(first) else ""
    across = _panels_across([result.tasks[place] for place in shown])
    figures: dict[str, tuple[Any, list[Any], str]] = {}
    for panel, place in enumerate(shown):
        title = _title(result.tasks[place], varying - {"seed"}, titles)
        for name, draw, *arguments in _drawings(result.load_arrays(place), units):
            if name not in figures and len(figures) < MAX_ARRAYS:
                figure, grid = style.wrapped_figure(len(shown), across, panel=(3.9, 3.0))
                figures[name] = figure, list(grid.flat[: len(shown)]), ""
            if name in figures:
                figure, panels, _ = figures[name]
                figures[name] = figure, panels, draw(panels[panel], *arguments)
                panels[panel].set_title(style.plain(title))
    for name, (figure, panels, what) in figures.items():
        _share_scales(figure, panels, _labelled(name, units.get(name)))
        yield Plot(name, figure, f"{name}: {what}{which}.")


def _panels_across(tasks: list[Task]) -> int:
    """A column for each value of the axis that changes fastest, such as the rule, where that gives a neat grid."""
    for axis in (axis for axis in tasks[0] if axis != "seed" and len(tasks) > 4):
        values = [task.get(axis) for task in tasks]
        count = len(set(values))
        if 2 <= count <= 4 and values == values[:count] * (len(values) // count):
            return count
    return 4 if len(tasks) in (4, 8) else 3


def _title(task: Task, keys: set[str], titles: Mapping[str, Mapping[Any, str]]) -> str:
    parts = [
        str(value) if key in ("rule", "neuron") else f"{key} = {titles.get(key, {}).get(value, value)}"
        for key, value in task.items()
        if key in keys
    ]
    unbroken = ", ".join(style.shortened(part, 36).replace(" ", "\N{NO-BREAK SPACE}") for part in parts)
    return textwrap.fill(unbroken, 38, break_on_hyphens=False)


def _drawings(arrays: Mapping[str, Any], units: Mapping[str, str]) -> Iterator[tuple[Any, ...]]:
    """The name of each figure, the function that draws a panel of it, and that function's further arguments."""
    for name, stored in arrays.items():
        if not isinstance(stored, StoredMonitor):
            if stored.size and stored.ndim and stored.dtype.kind != "U":
                values = np.abs(stored) if stored.dtype.kind == "c" else stored.astype(float)
                yield name, _curve if values.ndim == 1 else _image, values, _labelled(name, units.get(name))
        elif stored.kind == "state":
            variables = [part for part in stored if part not in ("t", "record")]
            for part in variables:
                yield name if len(variables) == 1 else f"{name}-{part}", _traces, stored, part
        else:
            yield name, _raster if stored.kind == "spikes" else _rate, stored


def _labelled(name: str, unit: str | None) -> str:
    return style.plain(f"{name} ({unit})" if unit else name)


def _curve(ax: Any, values: np.ndarray, label: str) -> str:
    ax.plot(*_envelope(np.arange(len(values)), values), marker="o" if len(values) <= 30 else "")
    ax.set(xlabel="index", ylabel=label)
    ax.xaxis.get_major_locator().set_params(integer=True)
    return "each value against its index"


def _image(ax: Any, values: np.ndarray, _label: str) -> str:
    matrix = values[(0,) * (values.ndim - 2)]
    (rows, columns), (down, across) = matrix.shape, (-(-size // _MAX_PIXELS) for size in matrix.shape)
    ax.imshow(matrix[::down, ::across], aspect="auto", extent=(-0.5, columns - 0.5, rows - 0.5, -0.5))
    ax.set(xlabel="column", ylabel="row")
    ax.locator_params(integer=True)
    return "the matrix" if values.ndim == 2 else f"the first of its {values.size // matrix.size} matrices"


def _traces(ax: Any, stored: StoredMonitor, variable: str) -> str:
    rows = style.evenly(range(len(stored["record"])), MAX_TRACES + 1)
    rows = rows[:-1] if len(rows) > MAX_TRACES else rows  # on a ring, the last would lie on the first
    for row in rows:
        ax.plot(*_envelope(stored["t"], stored[variable][row]), linewidth=0.9, label=str(stored["record"][row]))
    ax.set(xlabel="time (s)", ylabel=_labelled(variable, stored.units.get(variable)))
    some = f", for {len(rows)} of the {len(stored['record'])} recorded" if len(rows) < len(stored["record"]) else ""
    return f"{variable} against time{some}"


def _raster(ax: Any, stored: StoredMonitor) -> str:
    if "i" not in stored:
        return _curve(ax, stored["count"], "spikes")
    step = 1 + len(stored["i"]) // _MAX_SPIKES
    kept = stored["i"] % step == 0
    height = float(np.clip(130 / len(stored["count"]), 1, 8))
    ax.plot(stored["t"][kept], stored["i"][kept], "|", markersize=height, color=style.BLACK, rasterized=True)
    ax.set(xlabel="time (s)", ylabel="neuron", xlim=(0, None), ylim=(-0.5, len(stored["count"]) - 0.5))
    ax.yaxis.get_major_locator().set_params(integer=True)
    return "the spikes" if step == 1 else f"the spikes of one neuron in {step}"


def _rate(ax: Any, stored: StoredMonitor) -> str:
    width = 1 + len(stored["t"]) // 200
    bins = len(stored["t"]) // width
    ax.plot(*(stored[part][: bins * width].reshape(bins, width).mean(axis=1) for part in ("t", "rate")))
    ax.set(xlabel="time (s)", ylabel="rate (Hz)")
    return f"the population's rate, in bins of {width} steps"


def _envelope(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A long curve as the least and the greatest value of each short stretch, which looks the same."""
    if len(x) <= _MAX_SAMPLES:
        return x, y
    starts = np.arange(0, len(x), 2 * len(x) // _MAX_SAMPLES)
    return x[starts].repeat(2), np.column_stack([np.fmin.reduceat(y, starts), np.fmax.reduceat(y, starts)]).ravel()


def _share_scales(figure: Any, panels: list[Any], label: str) -> None:
    """Gives the panels one colour scale or one range of values, so that they compare."""
    images = [image for ax in panels for image in ax.images]
    if images:
        values = np.concatenate([image.get_array().compressed() for image in images])
        least, greatest = (values.min(), values.max()) if values.size else (0, 1)
        is_signed = least < 0 < greatest
        norm = CenteredNorm(0, max(-least, greatest)) if is_signed else Normalize(least, greatest)
        for image in images:
            image.set(norm=norm, cmap=style.DIVERGING if is_signed else style.SEQUENTIAL)
        figure.colorbar(images[0], ax=panels, label=label, aspect=20 * figure.get_figheight() / 3)
        return
    limits = [ax.get_ylim() for ax in panels if ax.lines]
    for ax in panels if limits else ():
        ax.set_ylim(np.min(limits), np.max(limits))
    labelled = {ax: tuple(labels) for ax in panels if (labels := ax.get_legend_handles_labels()[1])}
    if len(set(labelled.values())) == 1:
        style.legend_below(figure)
        figure.legends[-1].set_title("index")
    else:  # a colour means another neuron in each panel
        for ax, labels in labelled.items():
            spacing = {"handlelength": 1, "columnspacing": 1, "handletextpad": 0.4}
            ax.legend(loc="upper center", bbox_to_anchor=(0.5, -0.22), ncols=len(labels), **spacing)
