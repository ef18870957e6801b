"""`read_recording`, which chooses the reader for any file or object."""

from os import PathLike
from pathlib import Path
from typing import Any

from ct_brian.recordings.choice import Choice, sampling_interval
from ct_brian.recordings.columns import columns_in
from ct_brian.recordings.data import Recording
from ct_brian.recordings.events import from_events
from ct_brian.recordings.nwb import from_nwb, read_nwb
from ct_brian.recordings.objects import from_object, package_of
from ct_brian.recordings.sorters import from_sorter
from ct_brian.recordings.variables import variables_of
from ct_brian.recordings.wide import from_channels

_HEADER_WORDS = ("time", "times", "t", "timestamp", "spike_time", "spike_times")


def read_recording(source: Any, choice: Choice = Choice()) -> Recording:  # noqa: B008
    """The spike trains or signals in a file, folder, array, table, dictionary, Neo object or Brian2 monitor.

    Examples:
        >>> read_recording({"a": [0.1, 0.4, 0.5], "b": [0.2, 0.3]}).names
        ('a', 'b')
    """
    if isinstance(source, str | PathLike):
        path = Path(source)
        recording = read_nwb(path, choice) if path.suffix.lower() == ".nwb" else from_sorter(path, choice)
    else:
        recording = from_nwb(source, choice) if package_of(source) == "pynwb" else from_object(source, choice)
    if recording:
        return recording
    variables = variables_of(source, [*_HEADER_WORDS, *filter(None, [choice.time])])
    columns, interval = columns_in(variables), sampling_interval(variables)
    return from_events(columns, interval, choice) or from_channels(columns, interval, choice)
