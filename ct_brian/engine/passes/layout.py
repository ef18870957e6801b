"""Chooses how to visit the synapses of each Synapses object.

Runs of consecutive neurons need no index at all. Other synapses are sorted by target for the length of a run, so that a
row has one target, one sum and one narrow index. Whatever is left is visited one by one.
"""

from dataclasses import replace

import numpy as np

from ct_brian.engine import ir
from ct_brian.engine.ir import LANE, POST, PRE, Buffer, Expr
from ct_brian.engine.ops import Attachment, Loop, Rows, Schedule, Stride, Wiring

_SHORTEST_RUN = 4  # the mean length from which rows beat single synapses
_SHORTEST_SORTED_ROW = 8
_BLOCK = 1 << 22  # synapses that are handled at once, to bound the temporary memory
_STEPS: dict[Stride, int] = {"fixed": 0, "unit": 1}
_DENSE: list[tuple[Stride, Stride]] = [("fixed", "unit"), ("unit", "fixed"), ("unit", "unit")]


def choose_layouts(schedule: Schedule, may_sort: bool) -> None:
    wirings = dict.fromkeys(op.wiring for op in schedule.step if isinstance(op, Loop) and op.wiring and op.size)
    for wiring in wirings:
        sides = ir.substitution({ir.load(wiring.pre, LANE): PRE, ir.load(wiring.post, LANE): POST})
        schedule.step[:] = [
            op.rewritten(sides) if isinstance(op, Loop) and op.wiring is wiring else op for op in schedule.step
        ]
    for wiring in wirings:
        rows = _dense_rows(wiring.pre.array, wiring.post.array)
        if rows is None and may_sort:
            rows = _sort_by_target(schedule, wiring)
        loops = _own_loops(schedule, wiring)
        schedule.step[:] = [
            replace(op, rows=rows) if isinstance(op, Loop) and op in loops else op for op in schedule.step
        ]


def _own_loops(schedule: Schedule, wiring: Wiring) -> list[Loop]:
    return [op for op in schedule.step if isinstance(op, Loop) and op.wiring is wiring and op.independent]


def _run_starts(sides: list[tuple[np.ndarray, int]], most: int) -> np.ndarray | None:
    """Where the runs begin along which each array rises by its step; None if there are more than `most`."""
    starts, count = [np.zeros(1, np.int64)], 1
    for begin in range(0, len(sides[0][0]), _BLOCK):
        breaks = np.logical_or.reduce([np.diff(side[begin : begin + _BLOCK + 1]) != step for side, step in sides])
        count += np.count_nonzero(breaks)
        if count > most:
            return None
        starts.append(np.flatnonzero(breaks) + (begin + 1))
    return np.concatenate(starts)


def _dense_rows(pre: np.ndarray, post: np.ndarray) -> Rows | None:
    for pre_stride, post_stride in _DENSE:
        pre_step, post_step = _STEPS[pre_stride], _STEPS[post_stride]
        starts = _run_starts([(pre, pre_step), (post, post_step)], len(pre) // _SHORTEST_RUN)
        if starts is not None:
            first = Buffer("first", np.append(starts, len(pre)))
            sources, targets = pre[starts] - pre_step * starts, post[starts] - post_step * starts
            return Rows(first, Buffer("pre", sources), Buffer("post", targets), pre_stride, post_stride)
    return None


def _stable_order(keys: np.ndarray) -> np.ndarray:
    """NumPy sorts 16-bit keys in linear time, so take the two halves in turn."""
    order = np.argsort(keys.astype(np.uint16), kind="stable")
    return order if keys.max() < 1 << 16 else order[np.argsort((keys[order] >> 16).astype(np.uint16), kind="stable")]


class Sorted(Attachment):
    """Keeps arrays in the sorted order while compiled code runs. Synapse k is then at `place[k]`."""

    def __init__(self, buffers: list[Buffer], place: np.ndarray, block: int) -> None:
        self._buffers, self._place = buffers, place
        self._blocks = [slice(begin, begin + block) for begin in range(0, len(place), block)]
        self._sorted: set[tuple[Buffer, int]] = set()  # by block, so that an interrupt leaves a known state

    def take(self) -> None:
        for buffer in self._buffers:
            for block in self._blocks:
                if (buffer, block.start) not in self._sorted:
                    buffer.array[self._place[block]] = buffer.array[block].copy()
                    self._sorted.add((buffer, block.start))

    def give(self) -> None:
        for buffer in self._buffers:
            for block in self._blocks:
                if (buffer, block.start) in self._sorted:
                    buffer.array[block] = buffer.array[self._place[block]]
                    self._sorted.remove((buffer, block.start))


def _sortable_buffers(schedule: Schedule, wiring: Wiring) -> list[Buffer] | None:
    """The arrays with a value for each synapse; None if their order matters to something."""
    loops = _own_loops(schedule, wiring)
    buffers = list(
        dict.fromkeys(buffer for loop in loops for buffer, indices in loop.indices.items() if LANE in indices)
    )
    counts_lanes = any(LANE in expr.args and expr.op != "load" for loop in loops for expr in loop.nodes)
    owned = all((buffer.owner, len(buffer)) == (wiring.pre.owner, len(wiring.pre)) for buffer in buffers)
    return buffers if loops and owned and not counts_lanes else None


def _sort_by_target(schedule: Schedule, wiring: Wiring) -> Rows | None:
    pre, post = wiring.pre.array, wiring.post.array
    block = max(_BLOCK, len(pre) // 32)
    buffers = _sortable_buffers(schedule, wiring)
    if buffers is None or min(block, len(pre)) < _SHORTEST_SORTED_ROW * len(wiring.targets):
        return None
    place = np.empty(len(pre), np.uint32)
    sources = np.empty(len(pre), np.uint16 if wiring.sources.stop <= 1 << 16 else np.uint32)
    starts, targets = [], []
    for begin in range(0, len(pre), block):
        part = slice(begin, begin + block)
        order = _stable_order(post[part])
        place[part][order] = np.arange(begin, begin + len(order), dtype=np.uint32)
        sources[part] = pre[part][order]
        counts = np.bincount(post[part])
        targets.append(np.flatnonzero(counts))
        starts.append(begin + (np.cumsum(counts) - counts)[targets[-1]])
    schedule.attachments.append(Sorted(buffers, place, block))
    _redirect(schedule, wiring, set(buffers), Buffer("place", place))

    first, row_targets = np.concatenate([*starts, [len(pre)]]), np.concatenate(targets)
    if len(pre) <= block:
        dense = _dense_rows(sources.astype(np.int64), np.repeat(row_targets, np.diff(first)))
        if dense is not None and dense.count <= 2 * len(row_targets):
            return dense
    return Rows(Buffer("first", first), Buffer("pre", sources), Buffer("post", row_targets), "gathered", "fixed")


def _redirect(schedule: Schedule, wiring: Wiring, buffers: set[Buffer], place: Buffer) -> None:
    """Make everything that names a synapse by its number look up where it is now."""
    own = _own_loops(schedule, wiring)

    def redirected(loop: Loop) -> Loop:
        def moved(buffer: Buffer, index: Expr) -> Expr:
            return ir.load(place, index) if buffer in buffers and not (index is LANE and loop in own) else index

        new = loop.rewritten(
            lambda _, expr: ir.load(expr.ref, moved(expr.ref, expr.args[0])) if expr.op == "load" else expr
        )
        return replace(
            new, stores=tuple(replace(store, index=moved(store.buffer, store.index)) for store in new.stores)
        )

    schedule.step[:] = [
        redirected(op) if isinstance(op, Loop) and not buffers.isdisjoint(op.indices) else op for op in schedule.step
    ]
