"""The look of every figure: one colour for each rule throughout, safe for colour-blind readers."""

import io
import math
from collections.abc import Iterable, Sequence
from itertools import cycle, product
from typing import Any

from cycler import cycler
from matplotlib.figure import Figure

# The palettes of Okabe and Ito and of Paul Tol. Rules that can meet in a figure also differ in marker.
ORANGE, SKY, GREEN, BLUE, RED, PINK = "#E69F00", "#56B4E9", "#009E73", "#0072B2", "#D55E00", "#CC79A7"
INDIGO, WINE, OLIVE, TEAL, PURPLE, BROWN = "#332288", "#882255", "#999933", "#44AA99", "#AA4499", "#663333"
BLACK, GREY = "#000000", "#777777"
SEQUENTIAL, DIVERGING = "viridis", "RdBu_r"

_KNOWN = {
    "causality": (RED, "o"),
    "causality-raw": (PINK, "v"),
    "causality-smoothed": (ORANGE, "^"),
    "fixed-hidden": (TEAL, "D"),
    "frozen": (BLACK, "+"),
    "eligibility": (BLUE, "s"),
    "eligibility-fast": (SKY, "v"),
    "eligibility-slow": (INDIGO, "D"),
    "eligibility-0.9": (SKY, "v"),
    "eligibility-0.99": (BLUE, "s"),
    "eligibility-0.999": (INDIGO, "D"),
    "one-step": (GREY, "x"),
    "no-trace": (GREY, "x"),
    "rise": (ORANGE, "^"),
    "signed": (GREEN, "P"),
    "partial": (WINE, "*"),
    "rise-minus-fall": (BROWN, "X"),
    "pair-stdp": (INDIGO, "<"),
    "triplet-stdp": (PINK, ">"),
    "rate-stdp": (SKY, "p"),
    "reward-stdp": (PURPLE, "h"),
    "differential-hebb": (OLIVE, "d"),
    "trace": (BLUE, "o"),
    "regression": (ORANGE, "x"),
    "correlogram": (GREY, "1"),
    "clopath": (TEAL, "8"),
    "graupner-brunel": (WINE, "H"),
    "vogels": (GREY, "2"),
    "bcm": (BLUE, "3"),
    "oja": (PURPLE, "4"),
    "iso": (OLIVE, "*"),
    "granger": (BLACK, "+"),
    "cross-correlation": (GREY, "1"),
    "bptt": (PURPLE, "^"),
    "truncated-bptt": (TEAL, "D"),
    "tbptt1": (PURPLE, "o"),
    "td0": (ORANGE, "P"),
    "td1": (TEAL, "D"),
    "td0+td1": (OLIVE, "s"),
    "td0+td1-hidden": (GREEN, "X"),
    "tbptt5": (BROWN, "^"),
    "tbptt5+td1": (PINK, "v"),
}
_SPARE = (PURPLE, TEAL, OLIVE, BROWN, PINK, ORANGE, GREEN, WINE, SKY, BLUE, INDIGO)
_LINES = ("-", "--", ":")

RC: dict[Any, Any] = {
    "axes.prop_cycle": cycler(color=[BLUE, ORANGE, GREEN, PINK, SKY, RED, INDIGO, OLIVE]),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10,
    "font.size": 9.5,
    "image.cmap": SEQUENTIAL,
    "legend.frameon": False,
    "lines.linewidth": 1.5,
    "lines.markersize": 4.5,
    "pdf.fonttype": 42,
    "savefig.dpi": 150,
}
"""Matplotlib's settings while a protocol draws."""


class ShownFigure(Figure):
    """A figure that a notebook shows as a picture, also before pyplot has been imported."""

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format="png")
        return buffer.getvalue()


def new_figure(rows: int = 1, columns: int = 1, *, panel: tuple[float, float] = (4.2, 3.0), **options: Any) -> Any:
    """A figure outside pyplot's state and its two-dimensional array of axes. `panel` is one plot's size in inches.

    Examples:
        >>> figure, axes = ct.style.new_figure(1, 2)
    """
    figure = ShownFigure(figsize=(panel[0] * columns, panel[1] * rows), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False, **options)


def wrapped_figure(count: int, across: int, **options: Any) -> Any:
    """As `new_figure`, for `count` plots in rows of at most `across`. The axes past the last plot are not drawn.

    Examples:
        >>> figure, axes = ct.style.wrapped_figure(5, across=3)
    """
    across = min(count, across)
    figure, grid = new_figure(math.ceil(count / across), across, **options)
    for unused in grid.flat[count:]:
        unused.remove()
    return figure, grid


def legend_below(figure: Any, columns: int = 5, handles: Iterable[Any] | None = None) -> None:
    """One legend for a figure or subfigure, with each label once, in at most so many columns: fewer if they must fit.

    By default it lists all that has a label in the figure's axes.

    Examples:
        >>> figure, axes = ct.style.new_figure()
        >>> lines = axes[0, 0].plot([0, 1], label="mine")
        >>> ct.style.legend_below(figure)
    """
    if handles is None:
        handles = [handle for axes in figure.axes for handle in axes.get_legend_handles_labels()[0]]
    by_label: dict[str, Any] = {}
    for handle in handles:
        by_label.setdefault(handle.get_label(), handle)
    for across in range(max(1, min(columns, len(by_label))), 0, -1):
        legend = figure.legend(by_label.values(), by_label.keys(), loc="outside lower center", ncols=across)
        if across == 1 or legend.get_window_extent().width <= figure.bbox.width:
            return
        legend.remove()


def evenly(items: Sequence[Any], count: int) -> list[Any]:
    """At most so many of the items, evenly spaced from the first to the last."""
    if len(items) <= count:
        return list(items)
    return [items[round(place * (len(items) - 1) / (count - 1))] for place in range(count)]


def styles(labels: Iterable[str], *, markers: bool = False) -> dict[str, dict[str, Any]]:
    """Arguments of `Axes.plot` for each rule or method: `color`, `linestyle`, `label` and, if asked, `marker`.

    Pass all the labels of the experiment, so that a user's own rule has one colour in all its figures.
    A variant, `NAME:VARIANT`, has the colour of its rule.

    Examples:
        >>> ct.style.styles(["causality", "mine"])["causality"]["color"]
        '#D55E00'
    """
    labels = list(dict.fromkeys(labels))
    known = {label: _KNOWN[name] for label in labels if (name := label.partition(":")[0]) in _KNOWN}
    used = {colour for colour, _ in known.values()}
    free = [colour for colour in _SPARE if colour not in used] or list(_SPARE)
    spare = zip(cycle(product(_LINES, free)), cycle("oDs^vPX"))
    chosen: dict[str, dict[str, Any]] = {}
    for label in labels:
        if label in known:
            colour, marker = known[label]
            line = _LINES[sum(other["color"] == colour for other in chosen.values()) % len(_LINES)]
        else:
            (line, colour), marker = next(spare)
        chosen[label] = {"color": colour, "linestyle": line, "label": plain(label)}
        if markers:
            chosen[label]["marker"] = marker
    return chosen


def plain(text: object) -> str:
    """A user's text as Matplotlib will print it, neither read as mathematics nor left out of a legend.

    Examples:
        >>> print(ct.style.plain("_mine"))
         _mine
    """
    escaped = str(text).replace("$", r"\$")
    return f" {escaped}" if escaped.startswith("_") else escaped


def shortened(value: object, width: int = 30) -> str:
    """A value as one line of at most so many characters."""
    text = " ".join(str(value).split())
    return text if len(text) <= width else f"{text[: width - 1]}\N{HORIZONTAL ELLIPSIS}"
