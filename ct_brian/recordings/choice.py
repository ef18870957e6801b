"""What a user may say of a recording, and what the names in it say."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from ct_brian.errors import InputError, did_you_mean
from ct_brian.recordings.data import check_channel_count, listed

FIELD = "::"
"""Stands between the names of a structure and of its field."""

_SECONDS = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1.0),
    **dict.fromkeys(("ms", "msec", "millisecond", "milliseconds"), 1e-3),
    **dict.fromkeys(("us", "\N{GREEK SMALL LETTER MU}s", "usec", "microseconds"), 1e-6),
    **dict.fromkeys(("min", "minutes"), 60.0),
}
_TIME = re.compile(r"(spikes?|event)?(t|ts|times?|timestamps?|tvec)(in)?|")
_RATE = re.compile(r"(fs(ample)?|sr|(s|sample|sampling)?rate|(s|sample|sampling)freq(uency)?)(hz)?")
_LONGEST_MEDIAN_INTERVAL = 3.0
_MOST_TOO_SOON = 0.08


@dataclass(frozen=True)
class Choice:
    """The settings that decide how a recording is read. Times are in seconds."""

    kind: Literal["spikes", "signals"] | None = None
    signals: Sequence[str] = ()
    time_unit: float | None = None
    dt: float | None = None
    time: str | None = None
    unit: Sequence[str] = ()
    trial: str | None = None
    value: str | None = None

    def pick(self, names: Sequence[str], groups: Sequence[str] = ()) -> list[int]:
        """The positions of the channels asked for, each by its name or by that of a group that holds it."""
        picked = [] if self.signals else list(range(len(names)))
        for wanted in self.signals:
            for fold in (str, str.casefold, _leaf):
                found = [place for place, name in enumerate(names) if fold(name) == fold(wanted)]
                found = found or [at for at, group in enumerate(groups) if f"/{fold(wanted)}/" in f"/{fold(group)}/"]
                if found:
                    break
            else:
                known = [name for name in dict.fromkeys([*groups, *names]) if name]
                raise InputError(f"There is no channel '{wanted}'.{did_you_mean(wanted, known)} Found {listed(known)}.")
            picked += found
        check_channel_count(len(picked))
        return list(dict.fromkeys(picked))

    def spike_unit(self, trains: Sequence[np.ndarray], stated: float | None, interval: float | None) -> float:
        """The seconds that spike times count: as set or stated; samples, if whole beside a rate; or else seconds."""
        if unit := self.time_unit or stated:
            return unit
        whole = not any((np.mod(train, 1) > 0).any() for train in trains)
        intervals = np.concatenate([np.diff(np.sort(train[:1000])) for train in trains] or [np.empty(0)])
        if not len(intervals):
            return 1.0
        typical = np.median(intervals)
        if whole and interval:
            # Whole milliseconds, read as samples, leave no refractory period.
            if np.mean(intervals * interval < 1e-3) < _MOST_TOO_SOON:
                return interval
        elif typical <= _LONGEST_MEDIAN_INTERVAL and not (whole and len(intervals) > 20):
            return 1.0
        raise InputError(
            f"A unit's spikes are typically {typical:.4g} apart, which leaves their unit of time unclear. Say what "
            "the times count, as in time_unit=ms, time_unit=s, or time_unit=s/30000 for samples at 30 kHz."
        )

    def refuse_roles(self, what: str, kind: str = "") -> None:
        """Refuse the roles of columns, and this kind, for something that is no table and says what it holds."""
        given = [f"{role}=" for role in ("time", "unit", "trial", "value") if getattr(self, role)]
        if given := given + [f"kind={kind}"] * (self.kind == kind):
            raise InputError(f"{what} says what it holds, so {', '.join(given)} cannot act. --signals picks channels.")


def _leaf(name: str) -> str:
    return name.rpartition(FIELD)[2]


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", _leaf(name)).casefold())


def stem(name: str) -> str:
    """A name in lower case, without punctuation or a trailing unit of time."""
    words = _words(name)
    return "".join(words[:-1] if words and words[-1] in _SECONDS else words)


def unit_in(name: str) -> float | None:
    """The seconds that one count stands for, if a name such as 'time (ms)' says so.

    Examples:
        >>> unit_in("time (ms)")
        0.001
    """
    words = _words(name)
    return _SECONDS.get(words[-1]) if words and name != "s" else None


def is_time(name: str) -> bool:
    """Whether a name is that of a time axis or of spike times.

    Examples:
        >>> is_time("Time (ms)"), is_time("voltage")
        (True, False)
    """
    return name != "s" and bool(_TIME.fullmatch(stem(name))) and bool(_words(name))


def sampling_interval(variables: Mapping[str, Any]) -> float | None:
    """The seconds between samples, if a single number such as `fs` or `dt` gives them."""
    for name, value in variables.items():
        if isinstance(value, np.ndarray) and value.size == 1 and value.dtype.kind in "iuf" and value.item() > 0:
            if _RATE.fullmatch(stem(name)):
                return 1 / value.item()
            if stem(name) == "dt":
                return value.item() * (unit_in(name) or 1)
    return None


def label(value: Any) -> str:
    """A channel's name from its id: 3.0 is '3', and text that looks the same is the same."""
    text = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
    text = unicodedata.normalize("NFC", text).replace("\N{NO-BREAK SPACE}", " ").strip()
    if re.fullmatch(r"-?\d+\.\d+([eE][-+]?\d+)?", text) and float(text).is_integer():
        return str(int(float(text)))
    return text


def natural(name: str) -> tuple[str, str]:
    """A key that sorts unit 2 before unit 10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name), name
