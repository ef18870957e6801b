"""`on_pre` and `on_post`: the spike queue, and the code that runs on the synapses that it delivers."""

from typing import Any

import numpy as np

from ct_brian.engine import internals, ir
from ct_brian.engine.front.code import Code
from ct_brian.engine.front.program import Program
from ct_brian.engine.front.statements import Statements
from ct_brian.engine.ir import LANE, ZERO, Buffer
from ct_brian.engine.ops import CAPACITY, HEAD, NEEDED, SLOTS, Attachment, Loop, Op, Routine, Store
from ct_brian.errors import InputError


class SpikeQueue(Attachment, internals.QueueStandIn):
    """A ring of slots, one for each step to come, with the synapses that are due then.

    It stands in for Brian2's queue during a run, and hands the spikes in flight back at the end.
    """

    def __init__(self, pathway: Any, longest_delay: int) -> None:
        self._pathway, self._stock = pathway, pathway.queue
        self._synapses = len(pathway.synapses)
        self._least_slots = longest_delay + 1
        self.ring = Buffer.zeros("ring", 5, np.int64)
        self.counts = Buffer.zeros("counts", 0, np.int64)
        self.waiting = Buffer.zeros("waiting", 0, np.int32)
        self.set_state(internals.queue_state(self._stock))

    def state(self) -> internals.QueueState:
        table = self.waiting.array.reshape(len(self.counts), -1)
        return int(self.ring.array[HEAD]), [row[:n].tolist() for row, n in zip(table, self.counts.array, strict=True)]

    def set_state(self, state: internals.QueueState) -> None:
        head, slots = state
        slots = slots[head:] + slots[:head]
        if any(not 0 <= min(slot) <= max(slot) < self._synapses for slot in slots if slot):
            raise IndexError(f"Spikes in flight in '{self._pathway.name}' are for synapses that do not exist.")
        counts = np.zeros(max(len(slots), self._least_slots), np.int64)
        counts[: len(slots)] = [len(slot) for slot in slots]
        table = np.zeros((len(counts), max(16, int(counts.max()))), np.int32)
        for row, slot in zip(table, slots, strict=False):
            row[: len(slot)] = slot
        self.counts.array, self.waiting.array = counts, table.ravel()
        self.ring.array[:] = 0, *table.shape, counts.max(), 0
        self.moved = True

    def grow(self) -> None:
        ring = self.ring.array
        old = self.waiting.array.reshape(ring[SLOTS], -1)
        table = np.zeros((ring[SLOTS], 2 * ring[NEEDED]), np.int32)
        for slot in np.flatnonzero(self.counts.array):  # pages that are never touched cost no memory
            table[slot, : self.counts.array[slot]] = old[slot, : self.counts.array[slot]]
        self.waiting.array, ring[CAPACITY] = table.ravel(), table.shape[1]
        self.moved = True

    def take(self) -> None:
        if self._pathway.queue is not self:
            self._pathway.queue = self

    def close(self) -> None:
        self._pathway.queue = self._stock
        internals.set_queue_state(self._stock, self.state())


def _delay_steps(pathway: Any) -> np.ndarray:
    """The delay of each synapse in steps, or one delay if all are equal."""
    delays = internals.delays(pathway)
    if len(delays) == 0 or delays.min() == delays.max():
        delays = delays[:1] if len(delays) else np.zeros(1)
    steps = delays.astype(np.float64) / pathway.source.clock.dt_ + 0.5
    if not (steps.min() > -1 and steps.max() < 2**31):
        raise InputError(f"The delays of '{pathway.name}' must be finite and not negative.")
    return steps.astype(np.int32)


def pathway(code: Code, program: Program) -> list[Op]:
    runner = code.runner
    sources = program.buffer(runner.synapse_sources).array
    delays = _delay_steps(runner)
    queue = SpikeQueue(runner, int(delays.max()))
    head = ir.load(queue.ring, HEAD)
    synapse = ir.load(queue.waiting, head * ir.load(queue.ring, CAPACITY) + LANE)
    effect = Statements(code, program, synapse, len(sources))
    program.attachments.append(queue)

    start, stop = runner.spikes_start, runner.spikes_stop
    space = program.buffer(runner.source.variables[runner.eventspace_name])
    in_order = bool(np.all(sources[1:] >= sources[:-1]))
    outgoing = (
        np.arange(len(sources), dtype=np.int32) if in_order else np.argsort(sources, kind="stable").astype(np.int32)
    )
    first = np.concatenate([[0], np.cumsum(np.bincount(sources, minlength=stop)[start:stop])])
    push = Routine(
        **code.place,
        name="push_spikes",
        arguments={
            **{"space": space, "size": len(space) - 1, "start": start, "stop": stop},
            **{"first": Buffer("first", first), "outgoing": Buffer("outgoing", outgoing)},
            **{"delays": Buffer("delays", delays), "uniform": int(len(delays) == 1)},
            **{"ring": queue.ring, "counts": queue.counts, "waiting": queue.waiting},
        },
        changes=("ring", "counts", "waiting"),
        make_room=queue.grow,
    )
    following = ir.where(ir.compare("less", head + 1, ir.load(queue.ring, SLOTS)), head + 1, 0)
    advance = (Store(queue.counts, head, ZERO), Store(queue.ring, ir.literal(HEAD), following))
    stores = effect.stores(shared=False)
    return [push, Loop(**code.place, stop=ir.load(queue.counts, head), once=advance, stores=stores, independent=False)]
