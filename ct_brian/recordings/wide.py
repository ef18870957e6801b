"""Recordings with a column, a variable or a cell for each channel."""

from dataclasses import replace

import numpy as np

from ct_brian.errors import InputError
from ct_brian.recordings.choice import Choice, unit_in
from ct_brian.recordings.columns import Columns, are_labels, ask, is_clock, laid_end_to_end, with_role
from ct_brian.recordings.data import Recording, Signals, Spikes, listed

_LONG = 20  # values that make a vector more than a setting
_MEND = "time=, unit= and trial=; or set kind=spikes or kind=signals, or pick channels with --signals"


def from_channels(columns: Columns, interval: float | None, choice: Choice) -> Recording:
    """The recording that these columns hold. `interval` is the time between samples, if a variable gives it."""
    clocks, trial = with_role("time", choice.time, columns), with_role("trial", choice.trial, columns)
    notes: list[str] = []
    channels = _chosen(columns, clocks + trial, choice, notes)
    trains = [_unpadded(channel.values) for channel in channels]
    is_timed = any(len(clock.values) == len(channels[0].values) for clock in clocks)
    if choice.kind != "signals" and not is_timed and all(map(_in_order, trains)):
        return _spikes(channels, trains, interval, choice, notes)
    is_raster = choice.kind != "signals" and _are_counts(channels, told=bool(choice.kind))
    if not (is_raster or choice.kind == "signals" or choice.signals) and _holds_labels(channels):
        raise ask(clocks + channels, "Some columns hold labels, such as units or trials", _MEND)
    if choice.kind == "spikes" and not is_raster:
        if is_timed:
            raise ask(columns, "kind is spikes, but these are no counts for each unit", "unit=")
        return _spikes(channels, trains, interval, choice, notes)
    is_padded = not (clocks or choice.kind) and sum(np.isnan(c.values[-1:]).any() for c in channels) >= len(trains) - 1
    sizes = [len(train) for train in trains] if is_padded else [len(channel.values) for channel in channels]
    if min(sizes) < max(sizes):
        raise ask(channels, f"There are {min(sizes):,} to {max(sizes):,} values each, but not all in order", _MEND)

    channels, times, onsets = _timed(channels, clocks, trial, interval, choice, notes)
    names = tuple(channel.name for channel in channels)
    if is_raster:
        times = np.arange(sizes[0]) * (choice.dt or 1e-3) if times is None else times
        width, spikes = np.median(np.abs(np.diff(times))), [np.repeat(times, c.values.astype(int)) for c in channels]
        return Spikes(names, tuple(spikes), width, (*notes, f"Read as spike counts in {width * 1e3:g} ms."), onsets)
    values = channels[0].matrix  # a whole matrix may stay on disk
    if values is None or choice.signals or values.shape[1] != len(channels):
        values = np.column_stack([channel.values for channel in channels])
    return Signals(names, values, times, tuple(notes), onsets)


def _timed(
    channels: Columns, clocks: Columns, trial: Columns, interval: float | None, choice: Choice, notes: list[str]
) -> tuple[Columns, np.ndarray | None, np.ndarray]:
    """The channels that are no clocks, their samples' times in seconds if there are any, and the trials' onsets."""
    samples = len(channels[0].values)
    trial = [column for column in trial if choice.trial or len(column.values) == samples]
    clocks = [column for column in clocks if choice.time or not choice.dt or len(column.values) == samples]
    for axis in (column for column in clocks + trial if len(column.values) != samples):
        problem = f"'{axis.title}' has {len(axis.values):,} values and '{channels[0].name}' {samples:,}"
        raise InputError(f"{problem}. Name the samples' times with time=, or give only their interval, as dt.")
    if rising := [c for c in channels if not choice.signals and _in_order(c.values) and (np.diff(c.values) > 0).all()]:
        notes.append(f"Taken as clocks or counters, as they rise throughout: {listed([c.title for c in rising])}.")
        channels = [channel for channel in channels if channel not in rising]
        if [axis.name for axis in rising] == ["0"] and rising[0].matrix is not None:  # numbered from 0 again
            channels = [replace(channel, name=str(place)) for place, channel in enumerate(channels)]
        clocks = clocks or [axis for axis in rising if np.median(np.diff(axis.values)) != 1]
    if len(clocks) > 1 or (trial and not clocks) or any(c in rising and not is_clock(c.values) for c in clocks):
        raise ask(clocks + trial + channels, "No one column is plainly the time of the samples", _MEND)
    if not clocks:
        return channels, np.arange(samples) * interval if interval else None, np.empty(0)
    times, name = clocks[0].times(), clocks[0].title
    unit, step = choice.time_unit or unit_in(name), np.nanmedian(np.abs(np.diff(times)))
    if interval and not unit:  # the sampling rate says what the times count
        unit = next((each for each in (1, 1e-3, 1e-6, interval) if abs(step * each - interval) < 0.2 * interval), None)
        if unit is None:
            raise InputError(f"'{name}' has steps of {step:g}, but the rate is {1 / interval:g} Hz. Set time_unit.")
    return channels, *laid_end_to_end(times * (unit or 1), trial, notes)


def _chosen(every: Columns, axes: Columns, choice: Choice, notes: list[str]) -> Columns:
    """The columns that `signals` picks; or else those of the only group that can be a recording."""
    text = [column.title for column in every if not column.is_numeric and len(column.values) >= _LONG]
    notes += [f"Not read as channels, as they hold text: {listed(text)}."] * bool(text and not choice.signals)
    columns = [column for column in every if column.is_numeric and column not in axes]
    if len(columns) < 2:
        raise ask(every, "Direction needs at least two channels of numbers, or a unit for each time", _MEND)
    groups = list(dict.fromkeys(column.group for column in columns))
    if len(groups) > 1 and not choice.signals:
        # Settings and stimuli are often saved beside a recording, but seldom as two long vectors.
        long = [column for column in columns if len(column.values) >= _LONG]
        groups = [group for group in groups if sum(column.group == group for column in long) > 1]
        if len(groups) != 1:
            options = listed(list(dict.fromkeys(column.group or column.name for column in long or columns)))
            raise InputError(f"Several variables could be the recording: {options}. Choose with --signals.")
        if unused := list(dict.fromkeys(column.group or column.name for column in long if column.group not in groups)):
            notes.append(f"Not read as channels: {listed(unused)}. --signals can name them.")
        columns = [column for column in columns if column.group in groups]
    picked = [columns[place] for place in choice.pick([c.name for c in columns], [c.group for c in columns])]
    several = len({column.group for column in picked} - {""}) > 1
    return [replace(c, name=f"{c.group}/{c.name}") if several and c.group else c for c in picked]


def _holds_labels(channels: Columns) -> bool:
    """Whether a few whole numbers fill one column, beside fractions or times. A converter's counts fill all alike."""
    parts = [part[np.isfinite(part)] for part in (each.values[:100_000].astype(float) for each in channels)]
    parts = [part for part in parts if len(part) > 1 and np.ptp(part)]
    return any(map(are_labels, parts)) and any(np.mod(v, 1).any() or np.mean(np.diff(v) > 0) > 0.9 for v in parts)


def _unpadded(values: np.ndarray) -> np.ndarray:
    """A vector without the NaN or zeros that fill it up to the length of the others."""
    if len(values) and not abs(values[-1]) > 0:
        return values[: np.flatnonzero(np.nan_to_num(values)).max(initial=-1) + 1]
    return values


def _in_order(train: np.ndarray) -> bool:
    for part in (train[:100], train):  # a signal shows itself at once
        steps = np.diff(part[~np.isnan(part)].astype(float))
        if not ((steps >= 0).all() or (steps <= 0).all()):
            return False
    return bool(np.count_nonzero(steps) >= len(steps) / 2)


def _are_counts(channels: Columns, *, told: bool) -> bool:
    """Whether all are small whole numbers; and unless the user said so, as rare and as brief as spikes."""
    parts = (part for channel in channels for part in (channel.values[:100], channel.values))
    if not all(((part >= 0) & (part <= 100) & (part == part.round())).all() for part in parts):
        return False
    filled = [np.flatnonzero(channel.values) for channel in channels]
    count, adjacent = sum(map(len, filled)), sum(np.count_nonzero(np.diff(rows) == 1) for rows in filled)
    return told or bool(count <= 0.1 * sum(len(channel.values) for channel in channels) and adjacent <= count / 2)


def _spikes(
    channels: Columns, trains: list[np.ndarray], interval: float | None, choice: Choice, notes: list[str]
) -> Spikes:
    choice.refuse_roles("A vector of times for each unit")
    found = {c: train[~np.isnan(train)].astype(float) for c, train in zip(channels, trains, strict=True)}
    clocks = [channel for channel, train in found.items() if is_clock(train, 0.05)]
    if clocks and not choice.signals and len(found) - len(clocks) > 1:
        names = listed([clock.name for clock in clocks])
        notes.append(f"Left out as evenly spaced, like a stimulus clock: {names}. --signals can name it.")
        found = {channel: train for channel, train in found.items() if channel not in clocks}
    stated = {channel: choice.time_unit or unit_in(channel.name) or unit_in(channel.group) for channel in found}
    rest = choice.spike_unit([train for channel, train in found.items() if not stated[channel]], None, interval)
    scaled = tuple(train * (stated[channel] or rest) for channel, train in found.items())
    return Spikes(tuple(channel.name for channel in found), scaled, notes=tuple(notes))
