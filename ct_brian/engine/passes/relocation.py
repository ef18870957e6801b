"""Keeps a Synapses object's variables in another order while compiled code runs."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ct_brian.engine import ir
from ct_brian.engine.ir import LANE, Buffer, Expr
from ct_brian.engine.ops import Loop, Schedule, Store, Wiring, WorkingCopy


def own_loops(schedule: Schedule, wiring: Wiring) -> list[Loop]:
    """The loops that may visit these synapses in any order."""
    return [op for op in schedule.step if isinstance(op, Loop) and op.wiring is wiring and op.independent]


def movable_buffers(schedule: Schedule, wiring: Wiring) -> list[Buffer] | None:
    """The arrays with a value for each synapse; None if their order matters to something."""
    loops = own_loops(schedule, wiring)
    buffers = list(dict.fromkeys(buffer for loop in loops for buffer, at in loop.indices.items() if LANE in at))
    counts_lanes = any(LANE in expr.args and expr.op != "load" for loop in loops for expr in loop.nodes)
    owners = {pre.owner for pre, _ in wiring.members}
    owned = all(buffer.owner in owners and len(buffer) == len(wiring.pre) for buffer in buffers)
    return buffers if loops and owned and not counts_lanes else None


class Relocated(WorkingCopy):
    """Synapse k is at `place[k]`: in a copy of `length` elements, or else within its block of the array itself."""

    def __init__(self, buffers: list[Buffer], place: np.ndarray, block: int, length: int | None) -> None:
        self._place = place if length is None else place.astype(np.intp)  # which NumPy would convert for each copy
        self._pieces = []
        for buffer in buffers:
            home = buffer.array
            if length is not None:
                buffer.array = Buffer.zeros(buffer.name, length, home.dtype).array
            self._pieces += [(home, buffer.array, slice(start, start + block)) for start in range(0, len(place), block)]
        self._moved = 0  # pieces; counted one by one, so that an interrupt leaves a known state

    def load(self) -> None:
        for home, away, block in self._pieces[self._moved :]:
            away[self._place[block]], self._moved = home[block].copy() if away is home else home[block], self._moved + 1

    def write_back(self) -> None:
        for home, away, block in self._pieces[: self._moved][::-1]:
            home[block], self._moved = away.take(self._place[block], mode="clip"), self._moved - 1


def with_cells(loop: Loop, cell: Callable[[Buffer, Expr], tuple[Buffer, Expr]]) -> Loop:
    """The loop, with each buffer and index that it reads or writes replaced by what `cell` gives."""
    new = loop.rewritten(lambda _, expr: ir.load(*cell(expr.ref, expr.args[0])) if expr.op == "load" else expr)

    def moved(stores: tuple[Store, ...]) -> tuple[Store, ...]:
        return tuple(Store(*cell(store.buffer, store.index), store.value, store.add) for store in stores)

    return replace(new, stores=moved(new.stores), once=moved(new.once))


def redirect(schedule: Schedule, wiring: Wiring, buffers: set[Buffer], place: Buffer) -> None:
    """Make everything that names a synapse by its number look up where it is now."""
    own = own_loops(schedule, wiring)

    def redirected(loop: Loop) -> Loop:
        def cell(buffer: Buffer, index: Expr) -> tuple[Buffer, Expr]:
            is_moved = buffer in buffers and not (index is LANE and loop in own)
            return buffer, ir.load(place, index) if is_moved else index

        return with_cells(loop, cell)

    schedule.step[:] = [
        redirected(op) if isinstance(op, Loop) and not buffers.isdisjoint(op.indices) else op for op in schedule.step
    ]
