"""Keeps the variables of each spiking synapse side by side, and fetches them into the cache before they are needed.

A spike's synapses are scattered if they have several delays, and always for `on_post`. Each variable of each would
miss the cache. As one record in the order of `on_pre`, a synapse misses once for `on_post`, and never for `on_pre`.
These passes come last, because the others tell variables apart by their buffers.
"""

from dataclasses import replace

import numpy as np

from ct_brian.engine import ir
from ct_brian.engine.ir import LANE, POST, PRE, Buffer, Expr
from ct_brian.engine.machine import RunLength
from ct_brian.engine.ops import Loop, Op, Schedule, WorkingCopy
from ct_brian.engine.passes import limits
from ct_brian.engine.passes.relocation import with_cells

_AHEAD = 16  # lanes between a prefetch and its use
_BLOCK = 1 << 14  # records that are copied at once, so that they stay in the cache for all their fields


class Records(WorkingCopy):
    """Record k holds the variables of synapse `order[k]`."""

    def __init__(self, fields: list[Buffer], order: np.ndarray | None) -> None:
        self._fields, self._order, self._is_loaded = fields, order, False
        self.width = 1 << (len(fields) - 1).bit_length()  # so that none straddles two cache lines
        self.buffer = Buffer.zeros("records", self.width * len(fields[0]), fields[0].array.dtype)

    def _copy(self, loading: bool) -> None:
        table = self.buffer.array.reshape(-1, self.width)
        for block in (slice(start, start + _BLOCK) for start in range(0, len(table), _BLOCK)):
            synapses = block if self._order is None else self._order[block].astype(np.intp)
            for column, field in enumerate(self._fields):
                if loading:
                    table[block, column] = field.array[synapses]
                else:
                    field.array[synapses] = table[block, column]
        self._is_loaded = loading

    def load(self) -> None:
        self._copy(loading=True)

    def write_back(self) -> None:
        if self._is_loaded:
            self._copy(loading=False)


def _large_deliveries(ops: list[Op]) -> list[Loop]:
    loops = [op for op in ops if isinstance(op, Loop)]
    return [loop for loop in loops if loop.delivers and len(loop.delivers.sources) >= limits.FEWEST_UNCACHED]


def pack_records(schedule: Schedule, length: RunLength) -> None:
    owners = dict.fromkeys(loop.delivers.sources.owner for loop in _large_deliveries(schedule.step) if loop.delivers)
    for owner in owners:
        loops = [
            loop for loop in _large_deliveries(schedule.step) if loop.delivers and loop.delivers.sources.owner == owner
        ]
        loops.sort(key=lambda loop: not (loop.delivers and loop.delivers.side is PRE))
        fields = _fields(schedule, loops, owner) if any(loop.order for loop in loops) else []
        if fields and length.reaches(limits.LONG_RUN):
            _pack(schedule, loops[0].order, fields)


def _fields(schedule: Schedule, loops: list[Loop], owner: str) -> list[Buffer]:
    """The real variables of these synapses that no step goes through as a whole."""
    assert loops[0].delivers is not None
    size = len(loops[0].delivers.sources)
    everything = (*schedule.step, *schedule.setup, *schedule.settle)
    swept = [op for op in everything if not isinstance(op, Loop) or op.wiring or op not in schedule.step]
    taken = frozenset().union(*(op.reads | op.writes for op in swept))
    used = dict.fromkeys(buffer for loop in loops for buffer in loop.indices if buffer not in taken)
    fields = [buffer for buffer in used if (buffer.owner, len(buffer), buffer.kind) == (owner, size, ir.REAL)]
    fields = [buffer for buffer in fields if buffer.array.dtype == fields[0].array.dtype][:8]
    return fields if size * len(fields) <= limits.MOST_PACKED else []


def _pack(schedule: Schedule, order: Buffer | None, fields: list[Buffer]) -> None:
    records = Records(fields, None if order is None else order.array)
    schedule.copies.append(records)
    place = None
    if order is not None:
        place = Buffer("place", np.empty_like(order.array))
        place.array[order.array] = np.arange(len(order), dtype=order.array.dtype)

    def packed(loop: Loop) -> Loop:
        own: dict[Expr, Expr] = {}  # the record of the synapse that a pathway is at, without a second look-up
        if place and loop.order:
            direct = LANE if loop.order is order else ir.load(Buffer("order", place.array[loop.order.array]), LANE)
            own[ir.load(loop.order, LANE)] = direct

        def cell(buffer: Buffer, synapse: Expr) -> tuple[Buffer, Expr]:
            if buffer not in fields:
                return buffer, synapse
            record = own.get(synapse, synapse if place is None else ir.load(place, synapse))
            return records.buffer, record * records.width + fields.index(buffer)

        return with_cells(loop, cell)

    schedule.step[:] = [
        packed(op) if isinstance(op, Loop) and not op.indices.keys().isdisjoint(fields) else op for op in schedule.step
    ]


def pack_neuron_tables(schedule: Schedule) -> None:
    """Interleave the engine's own per-neuron tables, where each synapse looks its neuron up in several of them."""
    lists = (schedule.step, schedule.setup, schedule.settle)
    ops = [op for each in lists for op in each]
    free = {buffer for op in ops for buffer in op.writes if not buffer.owner and buffer.array.dtype == np.float64}
    free -= {buffer for op in ops if not isinstance(op, Loop) for buffer in op.reads}
    cells: dict[Buffer, tuple[Buffer, int, int]] = {}  # for each table: the records, their width, and its column
    for loop, rows in [(op, op.rows) for op in ops if isinstance(op, Loop) and op.rows]:
        for side in (
            side for side, stride in {PRE: rows.pre_stride, POST: rows.post_stride}.items() if stride == "gathered"
        ):
            tables = [buffer for buffer, at in loop.indices.items() if at == {side} and buffer in free - loop.writes]
            if len(tables) > 1 and sum(map(len, tables)) >= limits.FEWEST_UNCACHED_VALUES:
                records = Buffer.zeros("neuron records", len(tables) * max(map(len, tables)))
                cells |= {table: (records, len(tables), column) for column, table in enumerate(tables)}
                free -= set(tables)

    def cell(buffer: Buffer, neuron: Expr) -> tuple[Buffer, Expr]:
        if buffer not in cells:
            return buffer, neuron
        records, width, column = cells[buffer]
        return records, neuron * width + column

    for each in lists:
        each[:] = [
            with_cells(op, cell) if isinstance(op, Loop) and not cells.keys().isdisjoint(op.indices) else op
            for op in each
        ]


def prefetch(ops: list[Op]) -> list[Op]:
    large = _large_deliveries(ops)
    return [replace(op, prefetches=_needed_soon(op)) if isinstance(op, Loop) and op in large else op for op in ops]


def _needed_soon(loop: Loop) -> tuple[tuple[Buffer, Expr], ...]:
    """Where a later lane will find its synapse's variables, if the processor cannot guess that."""
    assert loop.delivers is not None
    last = ir.parameter("last synapse", len(loop.delivers.sources) - 1)
    later = ir.where(ir.compare("less", LANE + _AHEAD, last), LANE + _AHEAD, last)
    wanted = []
    for buffer, indices in loop.indices.items():
        lookups = {index: [expr for expr in ir.walk([index]) if expr.op == "load"] for index in indices}
        scattered = [index for index, loads in lookups.items() if loads and all(len(e.ref) > last.value for e in loads)]
        scattered = [index for index in scattered if index.varies & ir.Varies.ELEMENT == ir.Varies.LANE]
        if scattered and len(buffer) > last.value and not loop.may_fail:
            first = min(scattered, key=lambda index: (len(ir.walk([index])), repr(index.args[-1].value)))
            wanted.append((buffer, ir.rewrite([first], ir.substitution({LANE: later}))[first]))
    return tuple(wanted)
