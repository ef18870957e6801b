"""Neurodata Without Borders: units or time series, with the times that are invalid, unobserved or trials."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ct_brian.errors import InputError
from ct_brian.recordings.choice import Choice, label
from ct_brian.recordings.data import Recording, Spikes, within
from ct_brian.recordings.files import opening, require_file
from ct_brian.recordings.objects import Series, distinct, either


def read_nwb(path: Path, choice: Choice) -> Recording:
    """The units, or the time series, of an NWB file."""
    try:
        from pynwb import NWBHDF5IO
    except ImportError as error:
        raise InputError("Reading NWB needs an extra: pip install 'ct-brian[nwb]'.") from error
    require_file(path)
    with opening(path, "an NWB file"), NWBHDF5IO(path, "r") as file:
        return from_nwb(file.read(), choice)


def from_nwb(file: Any, choice: Choice) -> Recording:
    """The units, or the time series, of an NWB file that is open or in memory."""
    from pynwb import TimeSeries
    from pynwb.ecephys import SpikeEventSeries
    from pynwb.image import ImageSeries
    from pynwb.misc import Units

    items = sorted(file.all_children(), key=_path)
    tables = [item for item in items if isinstance(item, Units) and "spike_times" in item.colnames]
    tables = [file.units] if any(table is file.units for table in tables) else tables
    rows = [(table, row) for table in tables for row in range(len(table))]
    names = distinct([f"{_path(table)}/" * (len(tables) > 1) + label(table.id[row]) for table, row in rows])
    sampled = [
        item for item in items if isinstance(item, TimeSeries) and not isinstance(item, SpikeEventSeries | ImageSeries)
    ]
    shared = [item.name for item in sampled]
    series = [_series(item, shared.count(item.name) > 1) for item in sampled]
    series = [each for each in series if 0 < len(each.values.shape) <= 2 and each.values.dtype.kind in "iuf"]

    def column(name: str, unit: int) -> np.ndarray:
        return np.asarray(rows[unit][0][name][rows[unit][1]], float)

    recording = either(names, partial(column, "spike_times"), series, choice)
    invalid, notes = _intervals(file.invalid_times), list(recording.notes)
    if len(invalid):
        notes.append(f"Left out the file's invalid_times: {len(invalid):,} intervals, {np.diff(invalid).sum():.4g} s.")
    if isinstance(recording, Spikes):
        recording = replace(recording, trains=tuple(train[~within(train, invalid)] for train in recording.trains))
        if all("obs_intervals" in table.colnames for table in tables):
            observed = [column("obs_intervals", names.index(name)).reshape(-1, 2) for name in recording.names]
            always = np.array([[-np.inf, np.inf]])
            recording = replace(recording, observed=tuple(each if len(each) else always for each in observed))
            notes.append("Each unit counts only within its obs_intervals.")
    elif len(invalid) and recording.times is not None:
        recording = replace(
            recording, values=np.where(within(recording.times, invalid)[:, None], np.nan, recording.values)
        )
    onsets = _intervals(file.trials)[:, 0]
    return replace(recording, notes=tuple(notes), onsets=onsets[np.isfinite(onsets) & ~within(onsets, invalid)])


def _path(item: Any) -> str:
    """The names of the containers down to this one, without the file's."""
    return "" if item.parent is None else f"{_path(item.parent)}/{item.name}".lstrip("/")


def _intervals(table: Any) -> np.ndarray:
    if table is None or not len(table):
        return np.empty((0, 2))
    return np.column_stack([table["start_time"][:], table["stop_time"][:]]).astype(float)


def _series(item: Any, by_path: bool) -> Series:
    """A series whose channels have the ids of their electrodes or regions of interest."""
    name, values = (
        _path(item) if by_path else item.name,
        item.data if hasattr(item.data, "dtype") else np.asarray(item.data),
    )
    region = getattr(item, "electrodes", None) or getattr(item, "rois", None)
    ids = [] if region is None else np.asarray(region.table.id[:])[np.asarray(region.data[:], int)]
    factors = getattr(item, "channel_conversion", None)
    gain = item.conversion * (1.0 if factors is None else np.asarray(factors[:], float))
    channels = distinct([f"{name}/{label(each)}" for each in ids])
    return Series(
        name, values, lambda: np.array(item.get_timestamps(), float), channels, _path(item), gain, item.offset
    )
