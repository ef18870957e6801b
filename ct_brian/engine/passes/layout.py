"""Chooses how to visit the synapses of each Synapses object.

Runs of consecutive neurons need no index at all. Other synapses are sorted by target for the length of a run, so that a
row has one target, one sum and one narrow index. Whatever is left is visited one by one. Synapses that fit the
processor's caches are also copied so that each row starts on a cache line, which saves a third of the time.
"""

from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from ct_brian.engine.ir import Buffer
from ct_brian.engine.machine import Options
from ct_brian.engine.ops import Loop, Rows, Schedule, Stride, Wiring
from ct_brian.engine.passes import limits
from ct_brian.engine.passes.parts import LINE, ThreadLimit, cut_rows, is_divisible, target_cuts
from ct_brian.engine.passes.quiet import find_taps
from ct_brian.engine.passes.relocation import Relocated, movable_buffers, own_loops, redirect
from ct_brian.engine.passes.sides import name_sides
from ct_brian.engine.passes.sleep import sleeps_between_spikes
from ct_brian.engine.sorting import changes, narrow, stable_order

_STEPS: dict[Stride, int] = {"fixed": 0, "unit": 1}
_DENSE: list[tuple[Stride, Stride]] = [("fixed", "unit"), ("unit", "fixed"), ("unit", "unit")]


def choose_layouts(schedule: Schedule, options: Options, may_move: bool) -> None:
    for wiring in name_sides(schedule):
        if may_move and len(wiring.pre) >= limits.FEWEST_SLEEPERS:
            find_taps(wiring, own_loops(schedule, wiring))
        rows = _dense_rows(wiring.pre.array, wiring.post.array)
        if rows is None and may_move and (rows := _source_rows(schedule, wiring, options.threads)):
            pass  # they stay where they are
        elif may_move and (buffers := movable_buffers(schedule, wiring)) is not None:
            rows = _move(schedule, wiring, rows, buffers, options)
        loops = own_loops(schedule, wiring)
        schedule.step[:] = [
            replace(op, rows=rows) if isinstance(op, Loop) and op in loops else op for op in schedule.step
        ]


def _source_rows(schedule: Schedule, wiring: Wiring, threads: ThreadLimit) -> Rows | None:
    """A row for each source, if such rows can sleep between their source's spikes."""
    pre, post = wiring.pre.array, wiring.post.array
    if not sleeps_between_spikes(schedule, own_loops(schedule, wiring)):
        return None
    starts = changes(pre)
    if len(starts) * limits.SHORTEST_SORTED_ROW > len(pre):
        return None
    starts, cuts = cut_rows(starts, post, target_cuts(wiring, threads))
    return replace(_rows(np.append(starts, len(pre)), pre[starts], narrow(post), "fixed", "gathered"), cuts=cuts)


def _move(
    schedule: Schedule, wiring: Wiring, rows: Rows | None, buffers: list[Buffer], options: Options
) -> Rows | None:
    size = len(wiring.pre)
    block, place, length = max(limits.BLOCK, size // 32), None, None
    if rows is None and min(block, size) >= limits.SHORTEST_SORTED_ROW * len(wiring.targets):
        rows, place = _sorted_rows(wiring, block)
    may_align = rows and limits.SHORTEST_ALIGNED_ROW * rows.count <= size <= limits.MOST_ALIGNED
    is_cheap = place is not None or size < limits.FEWEST_UNCACHED  # they are copied anyway, or in no time
    if rows and may_align and (is_cheap or options.length.reaches(limits.RARE)):
        if rows.post_stride == "unit" and all(map(is_divisible, own_loops(schedule, wiring))):
            rows = _rows_by_part(rows, target_cuts(wiring, options.threads))
        rows, shifted = _aligned_rows(rows)
        place, length = shifted if place is None else shifted[place], rows.lanes
    if place is not None:
        schedule.copies.append(Relocated(buffers, place, block, length))
        redirect(schedule, wiring, set(buffers), Buffer("place", place, fixed=True))
    return rows


def _rows(bounds: np.ndarray, pre: np.ndarray, post: np.ndarray, pre_stride: Stride, post_stride: Stride) -> Rows:
    first, last = Buffer("first", bounds[:-1]), Buffer("last", bounds[1:])
    return Rows(first, last, Buffer("pre", pre), Buffer("post", post), pre_stride, post_stride)


def _run_starts(sides: list[tuple[np.ndarray, int]], most: int) -> np.ndarray | None:
    """Where the runs begin along which each array rises by its step; None if there are more than `most`."""
    starts, count = [np.zeros(1, np.int64)], 1
    for begin in range(0, len(sides[0][0]), limits.BLOCK):
        breaks = np.logical_or(*(np.diff(side[begin : begin + limits.BLOCK + 1]) != step for side, step in sides))
        count += int(np.count_nonzero(breaks))
        if count > most:
            return None
        starts.append(np.flatnonzero(breaks) + (begin + 1))
    return np.concatenate(starts)


def _dense_rows(pre: np.ndarray, post: np.ndarray) -> Rows | None:
    for pre_stride, post_stride in _DENSE:
        pre_step, post_step = _STEPS[pre_stride], _STEPS[post_stride]
        starts = _run_starts([(pre, pre_step), (post, post_step)], len(pre) // limits.SHORTEST_RUN)
        if starts is not None:
            sources, targets = pre[starts] - pre_step * starts, post[starts] - post_step * starts
            return _rows(np.append(starts, len(pre)), sources, targets, pre_stride, post_stride)
    return None


def _sorted_rows(wiring: Wiring, block: int) -> tuple[Rows, np.ndarray]:
    """Rows by target within each block, and the new place of each synapse."""
    pre, post = wiring.pre.array, wiring.post.array
    place = np.empty(len(pre), np.uint32)
    sources = np.empty(len(pre), np.uint16 if wiring.sources.stop <= 1 << 16 else np.uint32)
    starts, targets = [], []
    for begin in range(0, len(pre), block):
        part = slice(begin, begin + block)
        order = stable_order(post[part])
        place[part][order] = np.arange(begin, begin + len(order), dtype=np.uint32)
        sources[part] = pre[part][order]
        counts = np.bincount(post[part])
        targets.append(np.flatnonzero(counts))
        starts.append(begin + (np.cumsum(counts) - counts)[targets[-1]])
    bounds, row_targets = np.concatenate([*starts, [len(pre)]]), np.concatenate(targets)
    if len(pre) <= block:
        dense = _dense_rows(sources.astype(np.int32), np.repeat(row_targets.astype(np.int32), np.diff(bounds)))
        if dense is not None and dense.count <= 2 * len(row_targets):
            return dense, place
    return _rows(bounds, sources, row_targets, "gathered", "fixed"), place


def _rows_by_part(rows: Rows, cuts: list[int]) -> Rows:
    """The pieces of the rows, one range of targets after the other, so that threads share no stretch of memory."""
    first = np.concatenate([np.maximum(rows.first.array, low - rows.post.array) for low, _ in pairwise(cuts)])
    last = np.concatenate([np.minimum(rows.last.array, high - rows.post.array) for _, high in pairwise(cuts)])
    pre, post = (np.tile(side.array, len(cuts) - 1) for side in (rows.pre, rows.post))
    columns = {"first": first, "last": last, "pre": pre, "post": post}
    kept: dict[str, Any] = {name: Buffer(name, values[first < last]) for name, values in columns.items()}
    return replace(rows, **kept)


def _aligned_rows(rows: Rows) -> tuple[Rows, np.ndarray]:
    """The same rows with gaps between them, and the new place of each lane."""
    lengths = rows.last.array - rows.first.array
    padded = -(-lengths // LINE) * LINE
    first = np.cumsum(padded) - padded
    shifts = first - rows.first.array
    order = np.argsort(rows.first.array)
    place = np.repeat(shifts[order], lengths[order]) + np.arange(lengths.sum())

    def side(buffer: Buffer, stride: Stride) -> Buffer:
        if stride != "gathered":
            return Buffer(buffer.name, buffer.array - _STEPS[stride] * shifts)
        spread = Buffer.zeros(buffer.name, padded.sum(), buffer.array.dtype)
        spread.array[place] = buffer.array
        return spread

    pre, post = side(rows.pre, rows.pre_stride), side(rows.post, rows.post_stride)
    return replace(rows, first=Buffer("first", first), last=Buffer("last", first + lengths), pre=pre, post=post), place
