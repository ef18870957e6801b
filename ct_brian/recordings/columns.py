"""Any table or set of arrays as columns: their roles, what their values say, and how to ask."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ct_brian.errors import InputError, did_you_mean
from ct_brian.recordings.choice import FIELD, is_time, label, stem
from ct_brian.recordings.data import listed

MOST_SHOWN = 12
_PAUSE = 0.1  # seconds between trials that are laid end to end: more than a correlogram spans


@dataclass(frozen=True, eq=False)
class Column:
    """A vector: a table's column, a variable, a cell, or one channel of a matrix."""

    name: str
    """As a channel."""
    title: str
    """As a column. One without a name is 'column 1' and so on."""
    group: str
    """The matrix, list or structure that holds it."""
    values: np.ndarray
    matrix: np.ndarray | None = None
    """The [sample, channel] array that it is a column of."""

    @property
    def is_numeric(self) -> bool:
        return self.values.dtype.kind in "iuf"

    def times(self) -> np.ndarray:
        """Its values, which must be numbers; dates become seconds."""
        if self.values.dtype.kind in "mM":
            return (self.values - self.values.min()) / np.timedelta64(1, "s")
        if not self.is_numeric:
            raise InputError(f"'{self.title}' holds text such as '{self.values[0]}'. Give times as numbers.")
        return self.values.astype(float)


Columns = list[Column]


def columns_in(variables: Mapping[str, Any]) -> Columns:
    """The variables' vectors. A matrix's time axis is as long as the times, or else the longer."""
    vectors = {name: each for name, each in variables.items() if getattr(each, "ndim", 0) == 1 and each.size != 1}
    lengths, columns = {len(each) for name, each in vectors.items() if is_time(name)}, []
    naming = [v for name, v in vectors.items() if v.dtype.kind in "OSU" or stem(name).endswith(("names", "ids"))]
    for name, value in variables.items():
        if name in vectors:
            columns.append(Column(name.rpartition(FIELD)[2], name, name.rpartition(FIELD)[0], value))
        elif isinstance(value, list) or value.ndim == 2:
            matrix = None if isinstance(value, list) else max(value, value.T, key=lambda m: (len(m) in lengths, len(m)))
            members = value if matrix is None else matrix.T
            names = next((each for each in naming if len(each) == len(members)), range(len(members)))
            columns += [Column(label(names[n]), f"column {n + 1}", name, v, matrix) for n, v in enumerate(members)]
        elif value.ndim > 2 and len(variables) == 1:
            raise InputError(f"The array has the shape {value.shape}. Give it as samples by channels.")
    return columns


def with_role(role: str, given: str | Sequence[str] | None, columns: Columns) -> Columns:
    """The columns that a setting names, in any letter case; or else those that are named for the role."""
    if not given:
        return [c for c in columns if (is_time(c.title) if role == "time" else stem(c.title) == role)]
    found, titles = [], [column.title for column in columns]
    for wanted in [given] if isinstance(given, str) else given:
        matches = ([c for c in columns if fold(c.title) == fold(wanted)] for fold in (str, str.casefold, stem))
        found += next((match for match in matches if len(match) == 1), [])
        if not found or stem(found[-1].title) != stem(wanted):
            raise InputError(f"There is no column '{wanted}'.{did_you_mean(wanted, titles)} Found {listed(titles)}.")
    return found


def ask(columns: Columns, problem: str, settings: str) -> InputError:
    """The refusal to guess: it shows the columns, and names the settings that say what they are."""
    cells = [", ".join(f"{cell!s:.12}" for cell in column.values[:3].tolist()) for column in columns[:MOST_SHOWN]]
    shown = ", ".join(f"'{c.title}' ({len(c.values):,} values: {v}, ...)" for c, v in zip(columns, cells, strict=False))
    more = f" and {len(columns) - MOST_SHOWN:,} more" if len(columns) > MOST_SHOWN else ""
    return InputError(f"{problem}. The columns are {shown or 'none'}{more}. Say which is which with {settings}.")


def are_labels(values: np.ndarray) -> bool:
    """Whether these are text or whole numbers that repeat."""
    values = values[:: len(values) // 100_000 + 1]
    values = values[pd.notna(values)]
    return not (values.dtype.kind == "f" and (values != values.round()).any()) and len(set(values)) <= len(values) / 2


def is_clock(values: np.ndarray, jitter: float = 0.35) -> bool:
    """Whether values rise by even steps, apart from a few pauses."""
    intervals = np.diff(values[:100_000].astype(float))
    if len(intervals) < 10 or not (intervals > 0).all():
        return False
    return bool(np.mean(np.abs(intervals / np.median(intervals) - 1) < jitter) >= 0.9)


def laid_end_to_end(times: np.ndarray, trial: Columns, notes: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """Seconds on one clock, and the onsets of the trials. Trials that do not overlap have one clock already."""
    if not trial:
        return times, np.empty(0)
    name, codes = trial[0].title, pd.factorize(trial[0].values, sort=trial[0].is_numeric)[0]
    if (missing := (codes < 0) & np.isfinite(times)).any():
        raise InputError(f"Row {np.argmax(missing) + 1:,} of the data has no '{name}'.")
    spans = pd.Series(times).groupby(codes).agg(["min", "max"]).sort_values("min").to_numpy()
    if not (spans[1:, 0] < spans[:-1, 1]).any():
        notes += [f"'{name}' does not say when each trial begins. Give that as stimuli."] * (len(spans) > 1)
        return times, np.empty(0)
    first, last = np.nanmin(times), np.nanmax(times)
    period = last - first + max(_PAUSE, 3 * np.nanmedian(np.diff(np.unique(times))))
    notes.append(f"The times start again with each '{name}', so its {codes.max() + 1:,} trials were laid end to end.")
    return times + codes * period, first + period * np.arange(codes.max() + 1)
