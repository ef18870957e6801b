"""The times of stimuli, given apart from a recording."""

from dataclasses import replace
from typing import Any

import numpy as np

from ct_brian.errors import InputError
from ct_brian.recordings.choice import is_time, unit_in
from ct_brian.recordings.data import Recording, listed
from ct_brian.recordings.variables import variables_of


def read_stimuli(source: Any, recording: Recording) -> Recording:
    """The recording with these onsets in place of its own: a vector of seconds, or a file or table with one.

    Examples:
        >>> recording = read_recording({"a": [0.1, 0.4, 0.5], "b": [0.2, 0.3]})
        >>> read_stimuli({"onset": [0.0, 0.25]}, recording).onsets.tolist()
        [0.0, 0.25]
    """
    variables = variables_of(source, ("time", "onset"))
    timed = {name: value for name, value in variables.items() if is_time(name)} or variables
    if len(timed) != 1:
        raise InputError(f"give one column of onsets, or name it 'time'. Found {listed(list(variables))}.")
    ((name, times),) = timed.items()
    times = np.squeeze(times)
    if times.ndim > 1 or times.dtype.kind not in "iuf" or not np.isfinite(times).all():
        raise InputError("give one column of onsets, each a number of seconds on the recording's clock.")
    return replace(recording, onsets=np.ravel(times) * (unit_in(name) or 1.0))
