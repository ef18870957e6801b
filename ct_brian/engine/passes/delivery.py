"""Turns each pathway into a queue of spikes, and a loop over the rows of synapses that are due.

The synapses of one neuron that share a delay form a row, and the queue holds rows. So a spike costs one entry for each
of its delays, and the queue's memory follows the spikes in flight, not the synapses or the length of the delay.
"""

from itertools import pairwise

import numpy as np

from ct_brian.engine import ir
from ct_brian.engine.ir import LANE, POST, PRE, Buffer
from ct_brian.engine.ops import Arguments, Loop, Op, Pathway, Routine, Rows, Schedule, Wiring
from ct_brian.engine.passes import limits
from ct_brian.engine.passes.parts import ThreadLimit, cut_rows, target_cuts
from ct_brian.engine.sorting import changes, narrow, stable_order
from ct_brian.engine.spike_queue import SpikeQueue

HEAD, SLOTS, FREE, SPARE, NEEDED = range(5)  # of `ring`: the present slot, their number, and the unused entries
_ENTRY = ("first", "last", "neuron", "following")


class RowQueue(SpikeQueue):
    """A ring with a slot for each step to come. A slot is a linked list of entries, each a stretch of `order`."""

    def __init__(self, pathway: Pathway, order: np.ndarray | None, bounds: np.ndarray) -> None:
        self._sources, self._order, self._bounds = pathway.sources.array, order, bounds
        self._least_slots = int(pathway.delays.max()) + 1
        self.buffers = {name: Buffer(name, np.zeros(0, np.int32)) for name in (*_ENTRY, "heads", "tails")}
        self.buffers |= {"ring": Buffer.zeros("ring", 5, np.int64), "due": Buffer.zeros("due", 1, np.int64)}
        super().__init__(pathway)

    def in_flight(self) -> tuple[np.ndarray, np.ndarray]:
        counts, entries = self._entries()
        first, last = (self.buffers[name].array[entries] for name in ("first", "last"))
        ends = np.concatenate([[0], np.cumsum(last - first)])
        places = np.repeat(first - ends[:-1], last - first) + np.arange(ends[-1])
        return np.diff(ends[np.cumsum(counts)], prepend=0), places if self._order is None else self._order[places]

    def _entries(self) -> tuple[np.ndarray, list[int]]:
        """How many entries each step to come has, and the entries in their order."""
        heads = np.roll(self.buffers["heads"].array, -self.buffers["ring"].array[HEAD])
        following = self.buffers["following"].array.data
        counts = np.zeros(len(heads), np.int64)
        entries: list[int] = []
        for slot in np.flatnonzero(heads >= 0).tolist():
            before, entry = len(entries), int(heads[slot])
            while entry >= 0:
                entries.append(entry)
                entry = following[entry]
            counts[slot] = len(entries) - before
        return counts[: max(self._least_slots, np.flatnonzero(counts).max(initial=0) + 1)], entries

    def set_in_flight(self, counts: np.ndarray, synapses: np.ndarray) -> None:
        places = synapses
        if self._order is not None and len(synapses):
            inverse = np.empty_like(self._order)
            inverse[self._order] = np.arange(len(inverse), dtype=inverse.dtype)
            places = inverse[synapses]
        slots = np.repeat(np.arange(len(counts), dtype=np.int32), counts)
        begins = np.isin(places, self._bounds) | (np.diff(places, prepend=-2) != 1) | (np.diff(slots, prepend=-1) != 0)
        starts = np.flatnonzero(begins)
        slots, used = slots[starts], len(starts)
        ends_slot = np.diff(slots, append=-1) != 0
        heads, tails = np.full((2, max(len(counts), self._least_slots)), -1, np.int32)
        heads[slots[changes(slots)]], tails[slots[ends_slot]] = changes(slots), np.flatnonzero(ends_slot)
        arrays = {
            "first": places[starts],
            "last": places[starts] + np.diff(starts, append=len(places)),
            "neuron": self._sources[synapses[starts]],
            "following": np.where(ends_slot, -1, np.arange(1, used + 1)),
            "heads": heads,
            "tails": tails,
        }
        for name, array in arrays.items():
            self.buffers[name].array = array.astype(np.int32)
        self.buffers["ring"].array[:] = 0, len(heads), -1, 0, 256
        self.grow()

    def grow(self) -> None:
        """At least double the entries, and chain the new ones before the unused ones."""
        ring, old = self.buffers["ring"].array, len(self.buffers["first"])
        more = max(old, 2 * int(ring[NEEDED]))
        arrays = {name: np.pad(self.buffers[name].array, (0, more)) for name in _ENTRY}
        arrays["following"][old:] = np.append(np.arange(old + 1, old + more), ring[FREE])
        arrays["due"] = np.zeros(old + more + 1, np.int64)
        for name, array in arrays.items():
            self.buffers[name].array = array
        ring[FREE], ring[SPARE], self.moved = old, ring[SPARE] + more, True


def queue_spikes(schedule: Schedule, threads: ThreadLimit) -> None:
    schedule.step[:] = [
        lowered
        for op in schedule.step
        for lowered in (_lower(op, schedule, threads) if isinstance(op, Pathway) else [op])
    ]


def _order(pathway: Pathway) -> np.ndarray | None:
    """The synapses by spiking neuron and then by delay; None if that is their own order."""
    sources = pathway.sources.array
    if len(pathway.delays) > 1:
        by_delay = stable_order(pathway.delays).astype(np.int32)
        return by_delay[stable_order(sources[by_delay])]
    return None if np.all(sources[1:] >= sources[:-1]) else stable_order(sources).astype(np.int32)


def _lower(pathway: Pathway, schedule: Schedule, threads: ThreadLimit) -> list[Op]:
    order = _order(pathway)

    def ordered(array: np.ndarray) -> np.ndarray:
        return array if order is None else array[order]

    far_side = POST if pathway.side is PRE else PRE
    sides = {ir.load(pathway.sources, LANE): pathway.side, ir.load(pathway.targets, LANE): far_side}
    lookup = None if order is None else Buffer("order", order)
    synapse = LANE if lookup is None else ir.load(lookup, LANE)
    place = {"owner": pathway.owner, "clock": pathway.clock}
    loop = Loop(**place, stop=ir.ZERO, stores=pathway.stores, independent=False)
    loop = loop.rewritten(ir.substitution({**sides, LANE: synapse})).rewritten(_add_without_a_branch)

    sources, targets = ordered(pathway.sources.array), ordered(narrow(pathway.targets.array))
    starts = changes(sources, *([ordered(pathway.delays)] if len(pathway.delays) > 1 else []))
    cuts = [0, np.iinfo(np.int32).max]
    if len(sources) and _keeps_to_its_target(loop, synapse):
        pair = (pathway.sources, pathway.targets)
        shares = target_cuts(
            Wiring([pair if far_side is POST else pair[::-1]]), threads, limits.WORK_OF_A_SPIKING_SYNAPSE
        )
        starts, cuts = cut_rows(starts, targets, shares) if far_side is POST else (starts, shares)
    bounds = np.append(starts, len(sources)).astype(np.int32)
    delays = pathway.delays[starts if order is None else order[starts]] if len(pathway.delays) > 1 else pathway.delays
    queue = RowQueue(pathway, order, bounds)
    schedule.copies.append(queue)

    neurons = pathway.neurons
    arguments: Arguments = {"space": pathway.space, "size": len(pathway.space) - 1}
    arguments |= {"start": neurons.start, "stop": neurons.stop, "bounds": Buffer("bounds", bounds)}
    arguments["rows"] = Buffer("rows", np.searchsorted(sources[starts], np.arange(neurons.start, neurons.stop + 1)))
    arguments["delays"] = Buffer("delays", np.broadcast_to(delays, max(1, len(starts))).copy())
    push = Routine(
        **place,
        name="queue_spikes",
        arguments={**arguments, **queue.buffers},
        changes=tuple(queue.buffers),
        make_room=queue.grow,
    )
    first, last, neuron, due = (queue.buffers[name] for name in ("first", "last", "neuron", "due"))
    if far_side is POST:
        rows = Rows(first, last, neuron, Buffer("post", targets), "fixed", "gathered")
    else:
        rows = Rows(first, last, Buffer("pre", targets), neuron, "gathered", "fixed")
    parts = tuple((low, high, 0, 0) for low, high in pairwise(cuts))
    deliver = Loop(
        **place,
        stop=ir.load(due),
        stores=loop.stores,
        independent=False,
        rows=rows,
        chosen=due,
        only_if=due,
        parts=parts,
        delivers=pathway,
        order=lookup,
    )
    return [push, deliver]


def _add_without_a_branch(_: ir.Expr, expr: ir.Expr) -> ir.Expr:
    """Turns a conditional sum into one that adds zero. The processor cannot predict which targets are refractory."""
    if expr.op != "where" or expr.kind != ir.REAL:
        return expr
    condition, then, old = expr.args
    if then.op not in ("add", "subtract") or then.args[0] is not old:
        return expr
    return ir.node(then.op, ir.REAL, old, ir.node("masked", ir.REAL, condition, then.args[1]))


def _keeps_to_its_target(loop: Loop, synapse: ir.Expr) -> bool:
    """Whether deliveries to different postsynaptic neurons share nothing that is written."""
    return not loop.may_fail and all(loop.indices[buffer] in ({synapse}, {POST}) for buffer in loop.writes)
