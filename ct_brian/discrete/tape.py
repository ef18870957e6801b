"""Plays arrays into a network, a row at each step, and lets Python act between the parts of one run."""

from collections.abc import Callable
from typing import Any

import numpy as np
from brian2 import Clock, Network, NetworkOperation, NeuronGroup, get_device
from brian2.devices.device import RuntimeDevice

from ct_brian.catalog.build import simulate
from ct_brian.errors import InputError

MAX_VALUES = 500_000_000
"""The most values that a tape or a result may hold: 4 GB."""
PLAY_ORDER = -10
"""Tapes move at this order of the slot "start", so code at any later order sees the step's row."""


class Tape(NeuronGroup):
    """A group whose variables show one row of an array at each step, and start again after the last row.

    `Tape(clock, o=array)`, with an array of shape (rows, width), has `width` neurons and the variable `o`.
    """

    def __init__(self, clock: Clock, name: str = "tape*", **tracks: np.ndarray) -> None:
        if not isinstance(get_device(), RuntimeDevice):
            raise InputError("The discrete adapter reads its state as it runs, which a standalone device cannot do.")
        rows, width = next(iter(tracks.values())).shape
        kinds = {key: "integer" if values.dtype.kind == "i" else "1" for key, values in tracks.items()}
        model = "\n".join(f"{key} : {kind}" for key, kind in {**kinds, "tape_cursor": "integer"}.items())
        super().__init__(width, model, clock=clock, name=name, namespace={"tape_size": rows * width})
        self.variables["tape_cursor"].set_value(np.arange(width))
        self.variables["tape_cursor"].unique = True
        for key in tracks:
            self._add_track(key)
        self.load(**tracks)
        self.run_regularly("\n".join(f"{key} = tape_{key}" for key in tracks), when="start", order=PLAY_ORDER)
        advance = "tape_cursor += N - tape_size*int(tape_cursor + N >= tape_size)"
        self.run_regularly(advance, when="end", order=1)

    def load(self, **tracks: np.ndarray) -> None:
        """Replaces the first rows of these tracks."""
        for key, values in tracks.items():
            self.track(key)[: len(values)] = values

    def track(self, key: str) -> np.ndarray:
        """A view of all the rows of one track."""
        return self.variables[f"tape_{key}"].get_value().reshape(-1, len(self))

    def record(self, key: str, group: NeuronGroup, variable: str) -> None:
        """Adds a track that takes a variable of a group as wide as the tape, at the end of each step."""
        self.variables.add_reference(key, group, variable, index="_idx")
        self._add_track(key)
        self.run_regularly(f"tape_{key} = {key}", when="end")

    def share(self, group: Any, *keys: str) -> None:
        """Lets a group of neurons or synapses read these variables of a tape of width 1."""
        for key in keys:
            group.variables.add_reference(key, self, key, index="0")

    def _add_track(self, key: str) -> None:
        size, dtype = self.namespace["tape_size"], self.variables[key].dtype
        self.variables.add_array(f"tape_{key}", size=size, dtype=dtype, index="tape_cursor")


def sparse_tape(clock: Clock, rows: Any, group: NeuronGroup) -> Tape:
    """Plays a SciPy CSR array into `o` of a group, at a cost that follows the entries and not the zeros."""
    counts = np.diff(rows.indptr)[:, None]
    if len(counts) * int(counts.max()) > MAX_VALUES:
        raise InputError(
            f"{len(counts):,} steps with up to {counts.max():,} inputs other than zero are more than the limit of "
            f"{MAX_VALUES:,} values. Give fewer episodes to each call."
        )
    # A row with fewer entries than the fullest repeats its last one; an empty row writes a zero to column 0.
    entries = np.where(counts, rows.indptr[:-1, None] + np.minimum(np.arange(counts.max(initial=1)), counts - 1), -1)
    tape = Tape(clock, value=np.append(rows.data, 0.0)[entries], column=np.append(rows.indices, 0)[entries])
    tape.variables["column"].unique = True  # a repeated column repeats its value too, so order cannot matter
    tape.variables.add_reference("destination", group, "o", index="column")
    group.run_regularly("o = 0", when="start", order=PLAY_ORDER)
    tape.run_regularly("destination = value", when="start", order=PLAY_ORDER + 1)
    return tape


class _Pause(NetworkOperation):
    changes_only_values = True


def run_in_parts(network: Network, clock: Clock, steps: int, part: int, between: Callable[[int], Any]) -> None:
    """Runs for `steps`, and calls `between(parts done)` after every `part` steps and at the end.

    It is all one run, which spares Brian2's cost for each. The run ends early once `between` returns true.
    """
    done, stopped = 0, False

    def after_part() -> None:
        nonlocal done, stopped
        if not stopped and (int(clock.timestep[:]) > 0):
            done += 1
            stopped = bool(between(done))
            if stopped:
                network.stop()

    if steps > part:
        network.add(_Pause(after_part, dt=part * clock.dt, when="before_start"))
    simulate(network, steps * clock.dt)
    if not stopped:
        between(done + 1)
