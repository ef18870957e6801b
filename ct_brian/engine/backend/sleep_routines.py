"""The routines that decide which rows of synapses sleep; `passes/sleep.py` has the scheme.

`busy`, `asleep` and `connected` hold a flag for each source. `awake` and `woken` list rows, after their number.
"""

from typing import Any

from ct_brian.engine.backend.compiler import inlined
from ct_brian.engine.backend.intrinsics import count_ones, nonzero_bits, trailing_zeros, word

Array = Any

# Of `state`: the sources asleep; since they were chosen, the steps of a source that were done without need, and those
# that were saved; the steps until the next look while nothing sleeps, and how many there were the last time.
SLEEPERS, WASTED, SAVED, NAP, LAST_NAP = range(5)
_LONGEST_NAP = 1024


@inlined
def watch_sources(
    busy: Array,
    asleep: Array,
    connected: Array,
    wild: Array,
    state: Array,
    listening: Array,
    sleeping: Array,
    waking: Array,
    waking_all: Array,
    choosing: Array,
    words: int,
    least_quiet: int,
    waking_cost: int,
    nap: int,
) -> int:
    """Say what must happen before the loop runs. If sleep did not pay, it is tried again later each time."""
    waking[0], waking_all[0], choosing[0] = 0, 0, 0
    if sleeping[0] == 0 and state[NAP] > 0:
        state[NAP] -= 1
        listening[0] = state[NAP] < nap // 4 + 2  # a decay shows only from the second step
        return 0
    alarm, quiet = 0, 0
    for index in range(words):
        alarm |= word(busy, index) & word(asleep, index)
        quiet += count_ones(word(connected, index) & ~word(busy, index))
    if sleeping[0] != 0:
        state[WASTED] += max(0, quiet - state[SLEEPERS])
        state[SAVED] += state[SLEEPERS]
        waking_all[0] = (wild[0] != 0) | (state[WASTED] > waking_cost) | (state[SLEEPERS] == 0)
        waking[0], wild[0] = (alarm != 0) | (waking_all[0] != 0), 0
        if waking_all[0] == 0:
            return 0
        paid = state[SAVED] >= waking_cost
        state[LAST_NAP] = state[LAST_NAP] // 2 if paid else min(2 * state[LAST_NAP] + nap, _LONGEST_NAP)
        if not paid:
            state[NAP] = state[LAST_NAP]
            return 0
    choosing[0] = quiet > least_quiet
    state[NAP] = 0 if quiet > least_quiet else nap
    return 0


@inlined
def mark_arrivals(due: Array, neuron: Array, busy: Array, asleep: Array, waking: Array, waking_all: Array) -> int:
    waking[0], waking_all[0] = 0, 0
    for entry in range(due[0]):
        if asleep[neuron[due[entry + 1]]]:
            busy[neuron[due[entry + 1]]], waking[0] = 1, 1
    return 0


@inlined
def mark_taps(flags: Array, size: int, neuron: Array, busy: Array) -> int:
    for start in range(0, size, 64):
        mask = nonzero_bits(flags, start)
        while mask != 0:
            bit = trailing_zeros(mask)
            if neuron[start + bit] >= 0:
                busy[neuron[start + bit]] = 1
            mask ^= 1 << bit
    return 0


@inlined
def wake_everything(sleeping: Array, waking: Array, waking_all: Array) -> int:
    waking[0], waking_all[0] = sleeping[0], sleeping[0]
    return 0


@inlined
def wake_rows(
    busy: Array,
    asleep: Array,
    source: Array,
    awake: Array,
    woken: Array,
    state: Array,
    sleeping: Array,
    waking_all: Array,
    rows: int,
) -> int:
    everything, old, new = waking_all[0] != 0, 0, 0
    for row in range(rows):
        if not asleep[source[row]] or everything or busy[source[row]]:
            old += 1
            awake[old] = row
            if asleep[source[row]]:
                new += 1
                woken[new] = row
    for entry in range(new):
        state[SLEEPERS] -= asleep[source[woken[entry + 1]]]
        asleep[source[woken[entry + 1]]] = 0
    awake[0], woken[0], sleeping[0] = old, new, not everything
    return 0


@inlined
def choose_sleepers(
    busy: Array,
    asleep: Array,
    connected: Array,
    unfit: Array,
    wild: Array,
    source: Array,
    awake: Array,
    state: Array,
    sleeping: Array,
    words: int,
    rows: int,
) -> int:
    sleepers, count = 0, 0
    for neuron in range(8 * words):
        asleep[neuron] = (connected[neuron] != 0) & (busy[neuron] == 0) & (unfit[neuron] + wild[0] == 0)
        sleepers += asleep[neuron] != 0
        unfit[neuron] = 0
    for row in range(rows):
        if not asleep[source[row]]:
            count += 1
            awake[count] = row
    awake[0], wild[0], sleeping[0] = count, 0, 1
    state[SLEEPERS], state[WASTED], state[SAVED] = sleepers, 0, 0
    return 0
