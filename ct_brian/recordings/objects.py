"""Recordings in containers that say what they hold, such as Neo's objects and Brian2's monitors."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from brian2 import SpikeMonitor, StateMonitor

from ct_brian.errors import InputError
from ct_brian.recordings.choice import Choice, label
from ct_brian.recordings.data import Recording, Signals, Spikes, listed
from ct_brian.recordings.files import check_bytes


@dataclass(frozen=True)
class Series:
    """Channels that were sampled together. `values` is [sample, channel] or [sample], and may be on disk."""

    name: str
    values: Any
    times: Callable[[], np.ndarray]
    channel_names: Sequence[Any] = ()
    path: str = ""
    """The containers that hold it, by any of which it can be picked."""
    gain: Any = 1.0
    """What turns `values` into their unit, for all channels or for each; `offset` is added then."""
    offset: float = 0.0

    @property
    def names(self) -> list[str]:
        width = self.values.shape[1] if len(self.values.shape) > 1 else 1
        if len(self.channel_names) == width:
            return [label(name) for name in self.channel_names]
        return [self.name] if width == 1 else [f"{self.name}/{column}" for column in range(width)]


def from_object(source: Any, choice: Choice) -> Recording | None:
    """The recording, if the source is a Neo object, a list of them, a monitor, or an open NWB file."""
    if isinstance(source, Spikes | Signals):
        return source
    if isinstance(source, SpikeMonitor):
        trains = source.spike_trains()
        return either([str(unit) for unit in trains], lambda unit: np.asarray(trains[unit]), [], choice)
    if isinstance(source, StateMonitor):
        names = source.record if len(source.record_variables) == 1 else ()
        series = [
            Series(name, np.asarray(getattr(source, name)).T, lambda: np.array(source.t_), names)
            for name in source.record_variables
        ]
        return either([], np.asarray, series, choice)
    first = (
        next(iter(source.values() if isinstance(source, Mapping) else source), None)
        if isinstance(source, list | tuple | Mapping)
        else source
    )
    return _from_neo(source, choice) if package_of(first) == "neo" else None


def package_of(value: Any) -> str:
    """The package that defines a value's type, so that it need not be imported to tell."""
    return type(value).__module__.partition(".")[0]


def distinct(names: Sequence[str]) -> list[str]:
    """The names, with its position added to each that is repeated."""
    counts = Counter(names)
    return [name if counts[name] == 1 else f"{name} #{place}" for place, name in enumerate(names)]


def _from_neo(source: Any, choice: Choice) -> Recording:
    if hasattr(source, "segments") and not hasattr(source, "analogsignals"):
        if len(source.segments) != 1:
            raise InputError(f"The block has {len(source.segments)} segments. Pass one, as in block.segments[0].")
        source = source.segments[0]
    if hasattr(source, "analogsignals"):
        source = [*source.spiketrains, *source.analogsignals, *source.irregularlysampledsignals]
    items = list(
        source.values()
        if isinstance(source, Mapping)
        else [source]
        if hasattr(source, "t_start") and hasattr(source, "name")
        else source
    )
    items = [item.load() if hasattr(item, "load") else item for item in items]
    named = list(zip(source if isinstance(source, Mapping) else [item.name for item in items], items, strict=True))
    trains, signals = ([(name, item) for name, item in named if item.ndim == axes] for axes in (1, 2))
    titles = distinct([f"signal {place}" if name is None else label(name) for place, (name, _) in enumerate(signals)])
    series = [
        Series(title, item.magnitude, partial(_neo_seconds, item), item.array_annotations.get("channel_names", ()))
        for title, (_, item) in zip(titles, signals, strict=True)
    ]
    names = distinct([label(place if name in (None, "") else name) for place, (name, _) in enumerate(trains)])
    return either(names, lambda unit: _neo_seconds(trains[unit][1]), series, choice)


def _neo_seconds(item: Any) -> np.ndarray:
    return np.asarray(item.times.magnitude, float) * float(item.times.units.rescale("s"))


def either(units: list[str], train: Callable[[int], np.ndarray], series: list[Series], choice: Choice) -> Recording:
    """The spike trains or the series: whichever there is, `kind` says, or the chosen names belong to."""
    choice.refuse_roles("This recording")
    kind = choice.kind
    if kind is None and units and series:
        if choice.signals:
            kind = "spikes" if choice.signals[0] in units else "signals"
        elif sum(len(item.names) for item in series) > 1:
            found = listed([item.name for item in series])
            raise InputError(f"There are both spike trains and signals ({found}). Set kind=spikes or kind=signals.")
    if units and kind != "signals":
        picked = choice.pick(units)
        return Spikes(tuple(units[unit] for unit in picked), tuple(train(unit) for unit in picked))
    if not series or kind == "spikes":
        raise InputError(f"There are no {kind or 'spike trains or signals'} in this recording.")
    return _signals(series, choice)


def _signals(series: list[Series], choice: Choice) -> Signals:
    channels = [(item, column, name) for item in series for column, name in enumerate(item.names)]
    picked = [
        channels[place] for place in choice.pick([c[2] for c in channels], [c[0].path or c[0].name for c in channels])
    ]
    used = list({id(item): item for item, _, _ in picked}.values())
    if not choice.signals and len({item.name.rpartition("/")[2] for item in used}) < len(used):
        raise InputError(f"Several series share a name: {listed([item.name for item in used])}. Choose with --signals.")
    check_bytes(sum(item.values.shape[0] * item.values.dtype.itemsize for item, _, _ in picked), "The choice")
    times = used[0].times()
    for item in used:
        own = item.times()
        if not len(item.values) == len(own) == len(times) or np.abs(own - times).max(initial=0) > 1e-6:
            raise InputError(f"'{used[0].name}' and '{item.name}' are not sampled together. Choose with --signals.")
    blocks, names = [], []
    for item in used:
        columns = sorted(column for owner, column, _ in picked if owner is item)
        block = item.values[:, columns] if len(item.values.shape) > 1 else item.values[:][:, None]
        gain = np.broadcast_to(item.gain, len(item.names))[columns]
        blocks.append(block if (gain == 1).all() and not item.offset else block * gain + item.offset)
        names += [item.names[column] for column in columns]
    return Signals(tuple(names), np.column_stack(blocks), times)
