"""`on_pre` and `on_post`: the spike queue, and the code that runs on the synapses that it delivers."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ct_brian.engine import internals, ir
from ct_brian.engine.front.code import Code
from ct_brian.engine.front.program import Program
from ct_brian.engine.front.statements import Statements
from ct_brian.engine.ir import LANE, ZERO, Buffer
from ct_brian.engine.ops import HEAD, LEAST_ROOM, NEEDED, NEEDED_IN, SLOTS, Attachment, Loop, Op, Routine, Store
from ct_brian.engine.sorting import stable_order
from ct_brian.errors import InputError

_SPARE = 1 << 22  # entries that a queue, or a temporary array, may have without need
_MOST_SLOTS = 10**7
_MOST_EVEN = 1 << 28  # entries, up to which all slots get the room that a burst needs in one


class SpikeQueue(Attachment, internals.QueueStandIn):
    """A ring of slots, one for each step to come, with the synapses that are due then.

    It stands in for Brian2's queue during a run, and hands the spikes in flight back at the end.
    """

    def __init__(self, pathway: Any, longest_delay: int) -> None:
        self._pathway, self._stock = pathway, pathway.queue
        self._synapses = len(pathway.synapses)
        self._least_slots = longest_delay + 1
        self.ring = Buffer.zeros("ring", 6, np.int64)
        self.counts, self.starts = Buffer.zeros("counts", 0, np.int64), Buffer.zeros("starts", 0, np.int64)
        self.waiting = Buffer.zeros("waiting", 0, np.int32)
        self.set_state(internals.queue_state(self._stock))

    def _slots(self) -> list[np.ndarray]:
        extents = zip(self.starts.array, self.counts.array, strict=False)
        return [self.waiting.array[start : start + count] for start, count in extents]

    def _lay_out(self, slots: Sequence[Any], room: np.ndarray, head: int) -> None:
        starts, counts = np.concatenate([[0], np.cumsum(room)]), np.array([len(slot) for slot in slots])
        waiting = np.empty(starts[-1], np.int32)
        for slot in np.flatnonzero(counts).tolist():
            waiting[starts[slot] : starts[slot] + counts[slot]] = slots[slot]
        self.counts.array, self.starts.array, self.waiting.array, self.moved = counts, starts, waiting, True
        self.ring.array[:NEEDED] = head, len(slots), room.min(), counts.max()

    def state(self) -> internals.QueueState:
        return int(self.ring.array[HEAD]), [slot.tolist() for slot in self._slots()]

    def set_state(self, state: internals.QueueState) -> None:
        head, slots = state
        slots = slots[head:] + slots[:head] + [[]] * (self._least_slots - len(slots))
        if any(not 0 <= min(slot) <= max(slot) < self._synapses for slot in slots if slot):
            raise IndexError(f"Spikes in flight in '{self._pathway.name}' are for synapses that do not exist.")
        self._lay_out(slots, np.array([len(slot) for slot in slots]), 0)

    def grow(self) -> None:
        """Every slot gets twice the room that was needed, unless that is much, and needed in one slot only."""
        wanted, slot = 2 * self.ring.array[NEEDED], self.ring.array[NEEDED_IN]
        room = np.diff(self.starts.array)
        room = np.maximum(room, wanted if slot < 0 else min(wanted, _SPARE // len(room)))
        room[slot] = max(room[slot], wanted)
        self._lay_out(self._slots(), room, self.ring.array[HEAD])

    def take(self) -> None:
        if self._pathway.queue is not self:
            self._pathway.queue = self

    def close(self) -> None:
        self._pathway.queue = self._stock
        internals.set_queue_state(self._stock, self.state())


class UnevenQueue(SpikeQueue):
    """For many synapses with few, long delays. `reserve_slots` counts what each slot needs, and only those grow."""

    def __init__(self, pathway: Any, longest_delay: int) -> None:
        self.coming = Buffer.zeros("coming", 0, np.int64)
        super().__init__(pathway, longest_delay)

    def _lay_out(self, slots: Sequence[Any], room: np.ndarray, head: int) -> None:
        super()._lay_out(slots, room, head)
        self.coming.array = np.zeros(len(slots), np.int64)
        self.ring.array[LEAST_ROOM] = np.iinfo(np.int64).max  # so that `push_spikes` never asks for more

    def grow(self) -> None:
        needed, room = self.counts.array + self.coming.array, np.diff(self.starts.array)
        room = np.maximum(np.where(needed > room, 2 * needed, room), min(2 * needed.max(), _MOST_EVEN // len(room)))
        self._lay_out(self._slots(), room, self.ring.array[HEAD])


def _delay_steps(pathway: Any) -> np.ndarray:
    """The delay of each synapse in steps, or one delay if all are equal."""
    delays = internals.delays(pathway)
    if len(delays) == 0 or delays.min() == delays.max():
        delays = delays[:1] if len(delays) else np.zeros(1)
    dt = pathway.source.clock.dt_
    if not (delays.min() / dt > -1.5 and delays.max() / dt < _MOST_SLOTS):
        raise InputError(f"The delays of '{pathway.name}' must be from 0 to {_MOST_SLOTS:,} time steps.")
    steps = np.empty(len(delays), np.int32)
    for start in range(0, len(delays), _SPARE):
        steps[start : start + _SPARE] = delays[start : start + _SPARE].astype(np.float64) / dt + 0.5
    return steps


def pathway(code: Code, program: Program) -> list[Op]:
    runner = code.runner
    sources = program.buffer(runner.synapse_sources).array
    delays = _delay_steps(runner)
    pieces = (delays[begin : begin + _SPARE] for begin in range(0, len(delays), _SPARE))
    most_in_a_slot = sum(int(np.bincount(piece).max()) for piece in pieces) if len(delays) > 1 else 0
    longest = int(delays.max())
    is_uneven = most_in_a_slot * longest > max(_MOST_EVEN, 8 * len(delays))
    queue = (UnevenQueue if is_uneven else SpikeQueue)(runner, longest)
    head = ir.load(queue.ring, HEAD)
    synapse = ir.load(queue.waiting, ir.load(queue.starts, head) + LANE)
    effect = Statements(code, program, synapse, len(sources))
    program.attachments.append(queue)

    start, stop = runner.spikes_start, runner.spikes_stop
    space = program.buffer(runner.source.variables[runner.eventspace_name])
    in_order = bool(np.all(sources[1:] >= sources[:-1]))
    outgoing = np.arange(len(sources), dtype=np.int32) if in_order else stable_order(sources).astype(np.int32)
    first = np.searchsorted(sources if in_order else sources[outgoing], np.arange(start, stop + 1, dtype=sources.dtype))
    push = Routine(
        **code.place,
        name="push_spikes",
        arguments={
            **{"space": space, "size": len(space) - 1, "start": start, "stop": stop},
            **{"first": Buffer("first", first), "outgoing": Buffer("outgoing", outgoing)},
            **{"delays": Buffer("delays", delays), "most_in_a_slot": most_in_a_slot},
            **{"ring": queue.ring, "counts": queue.counts, "starts": queue.starts, "waiting": queue.waiting},
        },
        changes=("ring", "counts", "waiting"),
        make_room=queue.grow,
        fault="a neuron spiked several times in one step",
    )
    ops: list[Op] = [push]
    if isinstance(queue, UnevenQueue):
        arguments = {name: value for name, value in push.arguments.items() if name not in ("most_in_a_slot", "waiting")}
        arguments["coming"] = queue.coming
        ops.insert(0, replace(push, name="reserve_slots", arguments=arguments, changes=("ring", "coming")))
    following = ir.where(ir.compare("less", head + 1, ir.load(queue.ring, SLOTS)), head + 1, 0)
    advance = (Store(queue.counts, head, ZERO), Store(queue.ring, ir.literal(HEAD), following))
    stores = effect.stores(shared=False)
    return [*ops, Loop(**code.place, stop=ir.load(queue.counts, head), once=advance, stores=stores, independent=False)]
