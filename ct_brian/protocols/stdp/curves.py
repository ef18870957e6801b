"""The curves of the field that a data set's pairings allow: change against interval, and against rate."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ct_brian.protocols.stdp.datasets import Condition, Dataset

MAX_PANELS = 3
"""Of each kind."""
_REACH_MS = 50


@dataclass(frozen=True)
class Curve:
    """Some conditions of a data set that differ along one axis, and the conditions through which a line is drawn."""

    axis: str
    title: str
    rows: list[int]
    measured_at: list[float]
    drawn_at: np.ndarray
    conditions: list[Condition]


def curves_of(data: Dataset) -> list[Curve]:
    """The curves with the most measured points: those against interval first, then those against rate."""
    by_interval = _groups(data, lambda one: (one.rate, one.repeats, repr(one.more)), lambda one: one.delta)
    by_rate = _groups(data, lambda one: (one.delta, one.currents), lambda one: one.rate)
    return [*(_against_interval(data, rows) for rows in by_interval), *(_against_rate(data, rows) for rows in by_rate)]


def _groups(data: Dataset, same: Callable[[Condition], Any], axis: Callable[[Condition], object]) -> list[list[int]]:
    groups = defaultdict(list)
    for row, condition in enumerate(data.conditions):
        if condition.delta is not None:
            groups[same(condition)].append(row)
    varied = [rows for rows in groups.values() if len({axis(data.conditions[row]) for row in rows}) > 1]
    shown = sorted(varied, key=len, reverse=True)[:MAX_PANELS]
    return sorted(shown, key=lambda rows: same(data.conditions[rows[0]])[0])


def _against_interval(data: Dataset, rows: list[int]) -> Curve:
    first, deltas = data.conditions[rows[0]], [data.conditions[row].delta or 0.0 for row in rows]
    reach = min(_REACH_MS, 500 / first.rate) if first.repeats > 1 else _REACH_MS
    reach = max(reach, *map(abs, deltas))
    drawn = np.union1d(np.round(np.linspace(-reach, reach, 51)), [-1, 1, *deltas])
    conditions = [replace(first, pre=(0.0,), post=(delta,)) for delta in drawn]
    return Curve("post − pre (ms)", f"pairs at {first.rate:g} Hz{first.currents}", rows, deltas, drawn, conditions)  # noqa: RUF001


def _against_rate(data: Dataset, rows: list[int]) -> Curve:
    """Between two measured rates, a condition has the bursts and sweeps of the higher."""
    measured = sorted((data.conditions[row] for row in rows), key=lambda one: one.rate)
    rates = [one.rate for one in measured]
    drawn = np.union1d(np.linspace(0, rates[-1], 21)[1:].round(6), rates)
    conditions = [replace(measured[np.searchsorted(rates, rate)], rate=rate) for rate in drawn[drawn >= rates[0]]]
    fitting = [one for one in conditions if (one.repeats - 1) / one.rate < float(one.more.get("period", np.inf))]
    at, delta = [data.conditions[row].rate for row in rows], measured[0].delta or 0
    order = "pre before post" if delta > 0 else "post before pre"
    title = (f"{order}, {abs(delta):g} ms apart" if delta else "pre and post at once") + measured[0].currents
    return Curve("rate (Hz)", title, rows, at, np.array([one.rate for one in fitting]), fitting)
