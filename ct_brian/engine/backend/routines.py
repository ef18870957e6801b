"""The routines that operations name. Each returns a status, or the number of following operations to skip."""

from typing import Any

from numba.cpython.unsafe.numbers import trailing_zeros

from ct_brian.engine.backend.intrinsics import nonzero_bits, word
from ct_brian.engine.backend.status import FAULT, FULL
from ct_brian.engine.ops import FULLEST, HEAD, LEAST_ROOM, NEEDED, NEEDED_IN, SLOTS

Array = Any

_SLEEPERS, _AGE, _CREDIT, _NAP, _LAST_NAP = range(5)
_LONGEST_SLEEP = 256  # steps, after which sources that have since fallen silent may join
_WAKING_COST = 3  # in steps of the whole loop


def collect_events(flags: Array, size: int, space: Array) -> int:
    count = 0
    for start in range(0, size, 64):
        mask = nonzero_bits(flags, start)
        while mask != 0:
            bit = trailing_zeros(mask)
            space[count] = start + bit
            count += 1
            mask ^= 1 << bit
    space[size] = count
    return 0


def choose_events(space: Array, size: int, start: int, stop: int, chosen: Array) -> int:
    count = 0
    for event in range(min(space[size], size)):
        if start <= space[event] < stop:
            chosen[count] = space[event]
            count += 1
    chosen[size] = count
    return 0


def replay_spikes(
    space: Array, neurons: Array, bins: Array, period: Array, cursor: Array, step: Array, size: int, spikes: int
) -> int:
    now = step[0] % period[0] if period[0] > 0 else step[0]
    position = max(0, min(cursor[0], spikes))
    if period[0] > 0 and position > 0 and bins[position - 1] >= now:
        position = 0
    count = 0
    while position < spikes and bins[position] <= now:
        if count == size:
            return FAULT
        space[count] = neurons[position]
        count += 1
        position += 1
    cursor[0] = position
    space[size] = count
    return 0


def reserve_slots(
    space: Array,
    size: int,
    start: int,
    stop: int,
    first: Array,
    outgoing: Array,
    delays: Array,
    ring: Array,
    counts: Array,
    starts: Array,
    coming: Array,
) -> int:
    """Count in `coming` what `push_spikes` will add to each slot. If all of it fits, take the counts back."""
    fits = True
    for sweep in range(2):
        for event in range(min(space[size], size)):
            if start <= space[event] < stop:
                for position in range(first[space[event] - start], first[space[event] - start + 1]):
                    slot = ring[HEAD] + delays[outgoing[position]]
                    slot -= ring[SLOTS] if slot >= ring[SLOTS] else 0
                    coming[slot] += 1 - 2 * sweep
                    fits &= starts[slot] + counts[slot] + coming[slot] <= starts[slot + 1]
        if not fits:
            return FULL
    return 0


def push_spikes(
    space: Array,
    size: int,
    start: int,
    stop: int,
    first: Array,
    outgoing: Array,
    delays: Array,
    most_in_a_slot: int,
    ring: Array,
    counts: Array,
    starts: Array,
    waiting: Array,
) -> int:
    """`most_in_a_slot` bounds what one step adds to a slot; it is zero if all synapses have one delay."""
    events, head, slots, total = min(space[size], size), ring[HEAD], ring[SLOTS], 0
    for event in range(events):
        if start <= space[event] < stop:
            total += first[space[event] - start + 1] - first[space[event] - start]
    if total == 0:
        return 0
    slot, fullest = head + delays[0] - (slots if head + delays[0] >= slots else 0), ring[FULLEST]
    if most_in_a_slot:
        ring[NEEDED], ring[NEEDED_IN], room = fullest + min(total, most_in_a_slot), -1, ring[LEAST_ROOM]
    else:
        ring[NEEDED], ring[NEEDED_IN], room = counts[slot] + total, slot, starts[slot + 1] - starts[slot]
    if ring[NEEDED] > room:
        return FULL
    for event in range(events):
        if start <= space[event] < stop:
            begin, end = first[space[event] - start], first[space[event] - start + 1]
            if most_in_a_slot:
                for position in range(begin, end):
                    slot = head + delays[outgoing[position]]
                    slot -= slots if slot >= slots else 0
                    if starts[slot] + counts[slot] == starts[slot + 1]:
                        return FAULT
                    waiting[starts[slot] + counts[slot]] = outgoing[position]
                    counts[slot] += 1
                    fullest = max(fullest, counts[slot])
            else:
                shift = starts[slot] + counts[slot] - begin
                for short_lane in range(begin, end):
                    waiting[shift + short_lane] = outgoing[short_lane]
                counts[slot] += end - begin
    ring[FULLEST] = fullest
    return 0


def watch_sources(
    busy: Array,
    asleep: Array,
    words: int,
    lengths: Array,
    source: Array,
    rows: int,
    awake: Array,
    waking: Array,
    state: Array,
    loops: int,
    wake_all: int,
) -> int:
    """Wake the sleeping rows if one of their sources is busy, and choose those that sleep next.

    Steps of sleep earn credit, and waking spends it. Without credit nothing sleeps, for longer each time.
    """
    idle = 2 if wake_all else 3
    slept = state[_SLEEPERS] > 0
    if slept:
        alarm = wake_all
        for index in range(words):
            alarm |= word(busy, index) & word(asleep, index)
        state[_AGE] += 1
        if alarm == 0 and state[_AGE] < _LONGEST_SLEEP * loops:
            return 2
        state[_CREDIT] = min(state[_CREDIT] + state[_AGE] // loops - _WAKING_COST, 8 * _WAKING_COST)
        if state[_CREDIT] < 0:
            state[_LAST_NAP] = min(2 * state[_LAST_NAP] + 2, 1024)
            state[_NAP], state[_CREDIT] = state[_LAST_NAP], 0
        else:
            state[_LAST_NAP] //= 2
    elif wake_all or state[_NAP] > 0:
        state[_NAP] -= 1 - wake_all
        return idle

    majority, waking[0] = 0, 0
    for row in range(rows):
        majority += -lengths[row] if busy[source[row]] else lengths[row]
        if asleep[source[row]]:
            waking[0] += 1
            waking[waking[0]] = row
    sleep = not wake_all and state[_NAP] == 0 and majority > 0
    if not sleep and not slept:
        state[_NAP] = 32
        return idle
    awake[0] = 0
    for row in range(rows):
        asleep[source[row]] = sleep and not busy[source[row]]
        if not asleep[source[row]]:
            awake[0] += 1
            awake[awake[0]] = row
    state[_SLEEPERS], state[_AGE] = rows - awake[0], 0
    return 0
