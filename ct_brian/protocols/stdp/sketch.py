"""A quick stand-in for the bench, with which a fit searches: its steps grow with the time since the last spike.

Sixty pairings at 0.1 Hz take six million steps of 0.1 ms, nearly all in silence. Here each copy of the synapse has a
clock of its own, and they take about two thousand. Nothing that is reported comes from here.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from brian2 import Network, TimedArray, ms

from ct_brian.catalog.build import simulate
from ct_brian.catalog.models import Rule
from ct_brian.errors import DivergedError
from ct_brian.protocols.stdp.bench import BenchSettings, Copies, measuring_synapses, spike_steps
from ct_brian.protocols.stdp.patterns import Pattern
from ct_brian.protocols.stdp.rewriting import moves_between_spikes, paced
from ct_brian.protocols.stdp.stimulation import columns, imposed, stimulated

_FIRST_STEP = 1 * ms
_GROWTH = 1.3


class Sketch:
    """Gives about what `Bench` gives with imposed spikes; exactly that for a rule that acts at spikes alone."""

    def __init__(self, rule: Rule, patterns: Sequence[Pattern], settings: BenchSettings) -> None:
        self._settings = settings
        self._rule = paced(rule, "own_pace_post", "own_time_post")
        pre, post, ends = spike_steps(patterns, settings)
        first = max(float(_FIRST_STEP / settings.dt), 1) if moves_between_spikes(rule) else np.inf
        grids = [_grid(np.union1d(*sides), end, first) for *sides, end in zip(pre, post, ends, strict=True)]
        self._pre, self._post = (list(map(np.searchsorted, grids, side)) for side in (pre, post))
        self._ends = np.array([len(grid) - 1 for grid in grids])
        # Row n leads up to the time of step n, which is the span that the synapse covers in that step.
        self._paces = columns([np.diff(grid, prepend=-1) for grid in grids], filler=1)

    def changes(self, copies: Copies) -> np.ndarray:
        """The change of the readout in each copy; NaN or infinite where the rule diverges."""
        settings, rows = self._settings, copies.patterns
        ahead = np.roll(self._paces, -1, axis=0)
        # The input is held over each span at its value in the middle, which cancels most of a long step's error.
        pre = self._side("before", settings.tau_pre, 1, self._pre, (self._paces + ahead) / 2, rows, copies.of_pre)
        post = self._side("after", settings.tau_post, settings.jump, self._post, ahead, rows, copies.of_post)
        synapses = measuring_synapses(self._rule, pre, post, self._ends[rows], copies.of_rule)
        with suppress(DivergedError):
            simulate(Network(pre, post, synapses), (self._ends.max() + 1) * settings.dt)
        return np.array(synapses.net_change[:])

    def _side(
        self, name: str, tau: Any, jump: float, trains: Any, paces: np.ndarray, rows: np.ndarray, varying: Any
    ) -> Any:
        dt = self._settings.dt
        return stimulated(
            paced(imposed(tau, jump), "next_pace", "own_time"),
            trains,
            rows,
            dt,
            name=name,
            extra="own_pace : 1\nnext_pace : 1\nown_time : second",
            each_step="own_time += next_pace*dt\nown_pace = next_pace + int(next_pace == 0)\nnext_pace = paces(t, schedule_row)",
            namespace={"paces": TimedArray(paces, dt=dt, name=f"{name}_paces")},
            varying=varying,
        )


def _grid(spikes: np.ndarray, end: int, first: float) -> np.ndarray:
    """The steps to visit: each spike, the step after it, and then ever longer strides up to the next spike."""
    strides = first * _GROWTH ** np.arange(np.log(max(end / first, 1)) / np.log(_GROWTH))
    offsets = np.concatenate([[0, 1], 1 + np.cumsum(np.round(strides))]).astype(np.int64)
    stops = [*spikes[1:], end][: len(spikes)]
    visited = [spike + offsets[offsets < stop - spike] for spike, stop in zip(spikes, stops, strict=True)]
    return np.unique(np.concatenate([[0, 1, end], *visited]))
