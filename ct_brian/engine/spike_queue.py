"""Hands the spikes in flight from Brian2's queue to a back end's, and back when Brian2 needs them."""

from abc import abstractmethod
from itertools import chain, pairwise
from typing import Any

import brian2 as b2
import numpy as np

from ct_brian.engine import internals
from ct_brian.engine.changes import note_only_read
from ct_brian.engine.ops import Pathway, WorkingCopy
from ct_brian.engine.pickling import itself

InFlight = tuple[np.ndarray, np.ndarray]


class SpikeQueue(WorkingCopy, internals.QueueStandIn):
    """Stands in for Brian2's queue, also for `store` and `restore`, until a run needs that one again."""

    def __init__(self, pathway: Pathway) -> None:
        self._runner, self._synapses, self._dt = pathway.runner, len(pathway.sources), pathway.runner.source.clock.dt_
        self._stock = getattr(self._runner.queue, "_stock", self._runner.queue)
        self._pending: InFlight | None = None  # spikes that are not yet in the back end's form

    @abstractmethod
    def in_flight(self) -> InFlight:
        """How many synapses are due in each step to come, and those synapses in the order of their delivery."""

    @abstractmethod
    def set_in_flight(self, counts: np.ndarray, synapses: np.ndarray) -> None:
        """`counts` may be longer or shorter than the longest delay."""

    def state(self) -> internals.QueueState:
        counts, synapses = self._pending or self.in_flight()
        return 0, [synapses[begin:end].tolist() for begin, end in pairwise([0, *np.cumsum(counts).tolist()])]

    def set_state(self, state: internals.QueueState) -> None:
        head, slots = state
        slots = slots[head:] + slots[:head]
        self._pending = np.fromiter(map(len, slots), np.int64), np.fromiter(chain.from_iterable(slots), np.int32)

    def load(self) -> None:
        present = self._runner.queue
        if isinstance(present, SpikeQueue) and present is not self:
            self._pending = present._pending or present.in_flight()
        elif present is not self:
            self.set_state(internals.queue_state(present))
        if self._pending:
            counts, synapses = self._pending
            if len(synapses) and not 0 <= synapses.min() <= synapses.max() < self._synapses:
                raise IndexError(f"Spikes in flight in '{self._runner.name}' are for synapses that do not exist.")
            self.set_in_flight(counts, synapses)
            self._runner.queue, self._pending = self, None

    def prepare(self, delays: np.ndarray, dt: float, sources: np.ndarray) -> None:
        """Brian2 calls this before each run. Its own queue takes over on its targets, and converts to a new dt."""
        note_only_read(internals.delays(self._runner))
        if dt != self._dt or not getattr(b2.get_device(), "is_compiling", False):
            self._runner.queue = self._stock
            internals.set_queue_state(self._stock, self.state())
            self._stock.prepare(delays, dt, sources)

    def __reduce__(self) -> Any:
        internals.set_queue_state(self._stock, self.state())
        return itself, (self._stock,)
