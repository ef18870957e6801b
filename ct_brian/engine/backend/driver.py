"""The compiled time loop. It is the same for every network: it ticks the clocks and calls a table of kernels.

A large kernel is cut into parts. Each thread claims its own part first and then any that is left, so a thread that is
late or absent delays nothing, and the results do not depend on who does what.
"""

import math
from typing import Any

from numba import float64, int64

from ct_brian.engine.backend.compiler import inlined
from ct_brian.engine.backend.intrinsics import (
    atomic_add,
    atomic_max,
    atomic_min,
    atomic_read,
    invoke,
    pause,
    real,
    view,
)
from ct_brian.engine.backend.status import FINISHED, PAUSED, PYTHON, TIMED

Array = Any

POSITION, STEPS, NOW = range(3)  # of the state: the next call, or -1 between steps; the steps left; the earliest clock
KERNEL, FRAME, CLOCK, ONLY_IF, PARTS, FRAME_BYTES, CALL_WIDTH = range(7)  # of a call; ONLY_IF is an address
TIMESTEP, TIME, DT, END, TIMES, DUE, CLOCK_WIDTH = range(7)  # of a clock; TIMESTEP, TIME and TIMES are addresses
# Of the board that threads share, each on its own cache line.
# A ticket is the count of shared calls so far, above the call's position.
LINE = 16
TICKET, DONE, WORST, DISMISSED, CLAIMS = range(0, 5 * LINE, LINE)
_TICKET_STEP = 1 << 20
_IDLE_SPINS = 1 << 15  # about a millisecond, after which a thread goes to sleep
_INF = math.inf


@inlined
def drive(
    state: Array, calls: Array, count: int, clocks: Array, clock_count: int, tolerance: Array, board: Array, timed: int
) -> int:
    position, status = state[POSITION], 0
    while status >= 0:
        if position < 0:
            now, earliest = _INF, -1
            for index in range(clock_count):
                clock = index * CLOCK_WIDTH
                clocks[clock + DUE] = view(clocks[clock + TIMESTEP], int64)[0] < clocks[clock + END]
                if clocks[clock + DUE] and view(clocks[clock + TIME], float64)[0] < now:
                    now, earliest = view(clocks[clock + TIME], float64)[0], index
            if earliest < 0 or state[STEPS] <= 0:
                status = FINISHED if earliest < 0 else PAUSED
                break
            for index in range(clock_count):
                if (
                    view(clocks[index * CLOCK_WIDTH + TIME], float64)[0] - now
                    >= tolerance[earliest * clock_count + index]
                ):
                    clocks[index * CLOCK_WIDTH + DUE] = 0
            state[NOW], position = earliest, 0

        while position < count and status >= 0:
            call = position * CALL_WIDTH
            if clocks[calls[call + CLOCK] * CLOCK_WIDTH + DUE] == 0 or view(calls[call + ONLY_IF], int64)[0] == 0:
                position += 1
                continue
            if calls[call + KERNEL] == 0 or timed:
                status = TIMED if calls[call + KERNEL] else PYTHON
            elif calls[call + PARTS] == 1:
                status = invoke(calls[call + KERNEL], int64, (calls[call + FRAME],))
            else:
                ticket = (board[TICKET] | (_TICKET_STEP - 1)) + 1 + position
                board[DONE], board[WORST] = 0, 0
                atomic_max(board, TICKET, ticket)
                for part in range(calls[call + PARTS]):
                    if atomic_max(board, CLAIMS + part * LINE, ticket) < ticket:
                        own = calls[call + FRAME] + part * calls[call + FRAME_BYTES]
                        atomic_min(board, WORST, invoke(calls[call + KERNEL], int64, (own,)))
                        atomic_add(board, DONE, 1)
                while atomic_read(board, DONE) < calls[call + PARTS]:
                    pause()
                status = board[WORST]
            if status >= 0:
                position += 1

        if status >= 0:
            for index in range(clock_count):
                clock = index * CLOCK_WIDTH
                if clocks[clock + DUE]:
                    step = view(clocks[clock + TIMESTEP], int64)[0] + 1
                    times = clocks[clock + TIMES]
                    view(clocks[clock + TIMESTEP], int64)[0] = step
                    view(clocks[clock + TIME], float64)[0] = (
                        view(times, float64)[step] if times else step * real(clocks[clock + DT])
                    )
            state[STEPS] -= 1
            position = -1
    state[POSITION] = position
    return status


@inlined
def assist(calls: Array, board: Array, part: int) -> int:
    """What another thread does until it is dismissed or idle."""
    seen, idle = 0, 0
    while idle < _IDLE_SPINS and atomic_read(board, DISMISSED) == 0:
        ticket = atomic_read(board, TICKET)
        idle += 1
        if ticket != seen:
            seen, idle = ticket, 0
            call = (ticket & (_TICKET_STEP - 1)) * CALL_WIDTH
            if part < calls[call + PARTS] and atomic_max(board, CLAIMS + part * LINE, ticket) < ticket:
                own = calls[call + FRAME] + part * calls[call + FRAME_BYTES]
                atomic_min(board, WORST, invoke(calls[call + KERNEL], int64, (own,)))
                atomic_add(board, DONE, 1)
        else:
            pause()
    return 0
