"""Measured weight changes with the spike patterns that caused them: published ones, and users' tables."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from brian2 import Hz, ms, mV, second

from ct_brian import InputError, errors_at
from ct_brian.protocols.stdp.patterns import Pattern, spike_times
from ct_brian.tables import MINUS, Table, read_table

_COMPILED = "as compiled by Chindemi et al. 2022"
_SECOND_HAND = "as given by public re-implementations of the triplet rule"
PUBLISHED = {
    "sjostrom2001": f"Sjöström, Turrigiano and Nelson 2001, visual cortex, layer 5, {_COMPILED}",
    "sjostrom2001-train": f"Ten of Sjöström's conditions taken as one train of 60 pairs, {_SECOND_HAND}",
    "markram1997": f"Markram, Lübke, Frotscher and Sakmann 1997, somatosensory cortex, layer 5, {_COMPILED}",
    "egger1999": f"Egger, Feldmeyer and Sakmann 1999, barrel cortex, spiny stellate cells of layer 4, {_COMPILED}",
    "zilberter2009": f"Zilberter et al. 2009, visual cortex, layer 2/3, {_COMPILED}",
    "wang2005": f"Wang, Gerkin, Nauen and Bi 2005, hippocampal culture, {_SECOND_HAND}; 60 repeats at 1 Hz are assumed",
}
MAX_ROWS = 100
_OPTIONAL = {"sweeps": 1, "period_s": second, "epsp_mv": mV, "holding": 1, "clamp_mv": mV}
_DELTA = ("delta_ms", "delta_t_ms", "dt_ms", "Δt_ms", "interval_ms")
_RATE = ("rate_hz", "frequency_hz", "freq_hz")
_COLUMNS = ("label", *_DELTA, "pre_ms", "post_ms", *_RATE, "repeats", "change", "sem", *_OPTIONAL)


@dataclass(frozen=True)
class Condition:
    """The spikes of one repetition in ms, how they are repeated, and any further keywords of `spike_times`."""

    pre: tuple[float, ...]
    post: tuple[float, ...]
    rate: float
    repeats: int
    more: Mapping[str, Any] = field(default_factory=dict)

    def pattern(self) -> Pattern:
        times = (np.array(side) * ms for side in (self.pre, self.post))
        return spike_times(*times, repeats=self.repeats, rate=self.rate * Hz, **self.more)

    @property
    def delta(self) -> float | None:
        """The interval in ms, if the condition is one of pairs."""
        return self.post[0] - self.pre[0] if len(self.pre) == len(self.post) == 1 else None

    @property
    def label(self) -> str:
        spikes = f"{len(self.pre)} pre, {len(self.post)} post" if self.delta is None else f"{self.delta:+g} ms"
        return f"{spikes}, {self.rate:g} Hz{self.currents}"

    @property
    def currents(self) -> str:
        """The condition's own EPSP, holding current and clamp, as text to append to a label."""
        return "".join(f", {name} {value}" for name, value in self.more.items() if name not in ("sweeps", "period"))


@dataclass(frozen=True)
class Dataset:
    """Conditions, each with the mean relative change of the weight and its standard error."""

    name: str
    labels: list[str]
    conditions: list[Condition]
    patterns: list[Pattern]
    change: np.ndarray
    sem: np.ndarray

    def squared_errors(self, predicted: np.ndarray) -> np.ndarray:
        """In each condition, in units of its SEM."""
        return ((predicted - self.change) / self.sem) ** 2

    def error(self, predicted: np.ndarray) -> float:
        """E: the mean squared error in units of the SEM."""
        return float(self.squared_errors(predicted).mean())

    @property
    def doubts(self) -> list[str]:
        """Signs that the changes are in another unit than they were read in."""
        if self.change.min() < -1 or np.median(np.abs(self.change)) > 3:
            worst = self.change[np.abs(self.change).argmax()]
            return [f"a change of {worst:g} is read as {worst:+.0%}. Head percentages 'change (%)'."]
        if self.change.min() > 0.4:
            return ["every change is above +40%. If no change is 1, or 100%, in your table, subtract that."]
        return []


def published(name: str) -> Dataset:
    """One of the data sets in `PUBLISHED`."""
    return read_dataset(Path(__file__).with_name("published") / f"{name}.csv")


def load_dataset(data: str | Path | pd.DataFrame) -> Dataset:
    """A published data set by its name, or a user's table."""
    if isinstance(data, pd.DataFrame):
        with TemporaryDirectory() as folder:
            data.to_csv(path := Path(folder, "data.csv"), index=False)
            return read_dataset(path)
    if isinstance(data, str) and data in PUBLISHED:
        return published(data)
    if not Path(data).is_file():
        raise InputError(f"data: '{data}' is neither a file nor one of {', '.join(PUBLISHED)}.")
    return read_dataset(Path(data))


def read_dataset(path: Path) -> Dataset:
    """Reads a table with a row for each condition, as docs/stdp.md describes it."""
    table = read_table(path, _COLUMNS)
    if not 1 <= len(table) <= MAX_ROWS:
        raise InputError(f"{path}: {len(table)} conditions, where 1 to {MAX_ROWS} can be compared. Give one a row.")
    (change, sem), rates, repeats = _fractions(table), table.numbers(_one_of(table, _RATE)), table.numbers("repeats")
    pre, post = _spike_lists(table)
    optional = {name: table.numbers(name, gaps=True) for name in _OPTIONAL if table.find(name) is not None}
    _refuse_near_misses(table, optional)
    if "period_s" in optional and "sweeps" not in optional:
        raise InputError(f"{path}: 'period_s' is the time between sweeps. Give their number in a column 'sweeps'.")
    conditions, patterns = [], []
    for row, line in enumerate(table.lines):
        with errors_at(f"{path}, line {line}"):
            if sem[row] <= 0:
                raise InputError(f"the SEM is {sem[row]:g}. Errors are measured in SEMs, so it must be above zero.")
            if not pre[row].size + post[row].size:
                raise InputError("the row has no spikes on either side. Give their times, or delete the row.")
            given = {name: _whole(cells[row]) for name, cells in optional.items() if not np.isnan(cells[row])}
            if given.get("sweeps", 1) != 1 and "period_s" not in given:
                raise InputError("several sweeps need the time from one to the next, in a column 'period_s'.")
            more = {name.partition("_")[0]: value * _OPTIONAL[name] for name, value in given.items()}
            conditions.append(Condition(tuple(pre[row]), tuple(post[row]), rates[row], _whole(repeats[row]), more))
            patterns.append(conditions[-1].pattern())
    given_labels = [""] * len(table) if table.find("label") is None else table.text("label")
    if re.fullmatch(r"(grand )?(total|sum|mean|average)s?:?", given_labels[-1], re.IGNORECASE):
        raise InputError(f"{path}, line {table.lines[-1]}: '{given_labels[-1]}' is not a condition. Delete the row.")
    labels = [label or condition.label for label, condition in zip(given_labels, conditions, strict=True)]
    counts = Counter(labels)
    labels = [label if counts[label] == 1 else f"{label} (row {row + 1})" for row, label in enumerate(labels)]
    return Dataset(path.stem, labels, conditions, patterns, change, sem)


def _one_of(table: Table, names: tuple[str, ...]) -> int:
    """The column with the first of these names that the table has."""
    found = table.find(*names)
    return table.position(names[0]) if found is None else found


def _whole(number: float) -> Any:
    return int(number) if number.is_integer() else float(number)


def _fractions(table: Table) -> tuple[np.ndarray, np.ndarray]:
    """The change and its SEM, from fractions, or from percentages that the header or each cell marks as such."""
    columns, in_percent, words = [], [], ("percent", "percentage", "pct", "in %", "in percent")
    for name in ("change", "sem"):
        position = _one_of(table, (name, *(f"{name} {word}" for word in words), f"percent {name}"))
        if sign := re.search("[‰‱]", table.names[position]):
            raise InputError(f"{table.path}: give '{name}' as a fraction or in percent, not in {sign[0]}.")
        cells = table.text(position)
        if all(cell.endswith("%") for cell in cells):
            numbers = [_number(table, position, row, cell[:-1].replace(",", ".")) for row, cell in enumerate(cells)]
            columns.append(np.array(numbers))
            in_percent.append(True)
        else:
            columns.append(table.numbers(position))
            in_percent.append(bool(re.search(r"[%％]|per.?cent|pct", table.names[position], re.IGNORECASE)))  # noqa: RUF001
    if in_percent[0] != in_percent[1]:
        raise InputError(
            f"{table.path}: only one of 'change' and 'sem' is marked as a percentage. Head them 'change (%)' and "
            "'sem (%)', or give both as fractions."
        )
    divisor = 100 if in_percent[0] else 1
    return columns[0] / divisor, columns[1] / divisor


def _refuse_near_misses(table: Table, found: Mapping[str, Any]) -> None:
    """A column such as 'EPSP (V)' or 'period (ms)' would otherwise be passed over."""
    used = {table.position(name) for name in found}
    for name in _OPTIONAL.keys() - found.keys():
        stem = r"(n\w*[\W_]+(of[\W_]+)?)?(sweep|burst)" if name == "sweeps" else name.partition("_")[0]
        for position, own in enumerate(table.names):
            if position not in used and re.fullmatch(rf"{stem}s?([\W_]+[a-zµμ]{{1,2}}\W*)?", own, re.IGNORECASE):
                raise InputError(f"{table.path}: head the column '{own}' as '{name}', and give it in that unit.")


def _spike_lists(table: Table) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Each row's times in ms, within one repetition."""
    has_delta, has_lists = (table.find(*names) is not None for names in (_DELTA, ["pre_ms", "post_ms"]))
    if has_delta == has_lists:
        raise InputError(
            f"{table.path}: give the spikes either in a column 'delta_ms', or in two, 'pre_ms' and 'post_ms'. "
            f"The columns are {', '.join(table.names[:20])}."
        )
    if has_delta:
        return [np.zeros(1)] * len(table), list(table.numbers(_one_of(table, _DELTA))[:, None])
    return _times(table, "pre_ms"), _times(table, "post_ms")


def _times(table: Table, column: str) -> list[np.ndarray]:
    mend = "Give times in ms, with a decimal point and with spaces between them, as in '-5 2.5'."
    position, lists = table.position(column), []
    for row, cell in enumerate(table.text(position)):
        words = re.split(r"\s*;\s*|,?\s+", cell.strip("[]() "))
        lists.append(np.array([_number(table, position, row, word, mend) for word in words if word]))
    return lists


def _number(table: Table, position: int, row: int, text: str, mend: str = "Give a number.") -> float:
    try:
        if np.isfinite(number := float(text.replace(MINUS, "-"))):
            return number
    except ValueError:
        pass
    place = f"{table.path}, line {table.lines[row]}, column '{table.names[position]}'"
    raise InputError(f"{place}: cannot read '{text:.40}'. {mend}")
