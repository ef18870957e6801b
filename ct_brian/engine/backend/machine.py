"""Binds a schedule to machine code and memory, and runs it."""

import ctypes
import struct
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import pairwise
from typing import Any

import numpy as np

from ct_brian.engine import internals, ir
from ct_brian.engine.backend import driver, emit, routines
from ct_brian.engine.backend.cache import machine_code
from ct_brian.engine.backend.status import FAULT, FULL, PYTHON, TIMED
from ct_brian.engine.ir import POST, Buffer
from ct_brian.engine.ops import Callback, Loop, Op, Routine, Schedule

_WORK_FOR_A_THREAD = 250_000  # additions; less is done sooner than it is shared
_NOWHERE = np.zeros(8)  # what a refused index into an empty array reads
_KERNEL = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p)


def _slot(argument: emit.Argument) -> int:
    if isinstance(argument, Buffer):
        return (argument.array if len(argument) else _NOWHERE).ctypes.data
    return struct.unpack("q", struct.pack("d", argument))[0] if isinstance(argument, float) else int(argument)


class Call:
    """A kernel with a frame for each of its parts."""

    def __init__(self, kernel: Callable[[], emit.Kernel], bounds: list[int] | None = None) -> None:
        self._kernel, self._bounds = kernel, bounds
        self._arguments: list[emit.Argument] = []
        self.address = 0
        self.frames = np.zeros((len(bounds) - 1 if bounds else 1, 0), np.int64)

    @classmethod
    def of(cls, op: Op, threads: Callable[[], int]) -> "Call":
        if isinstance(op, Loop):
            return cls(lambda: emit.loop_kernel(op), _part_bounds(op, threads))
        assert isinstance(op, Routine)
        return cls.of_function(getattr(routines, op.name), op.arguments)

    @classmethod
    def of_function(cls, function: Callable[..., int], arguments: Mapping[str, emit.Argument]) -> "Call":
        return cls(lambda: emit.routine_kernel(function, arguments))

    def compile(self) -> "Call":
        kernel = self._kernel()
        self.address, self._arguments = machine_code(kernel.source).address, kernel.arguments
        self._function = _KERNEL(self.address)
        self.frames = np.zeros((len(self.frames), len(self._arguments)), np.int64)
        self._frame_addresses = [frame.ctypes.data for frame in self.frames]
        self.bind()
        return self

    def bind(self) -> None:
        """Write where the arrays are now."""
        self.frames[:] = [_slot(argument) for argument in self._arguments]
        if self._bounds and self.address:
            self.frames[:, :2] = list(pairwise(self._bounds))

    def __call__(self) -> int:
        if not self.address:
            self.compile()
        return min(map(self._function, self._frame_addresses))


def _part_bounds(loop: Loop, threads: Callable[[], int]) -> list[int]:
    """Cuts that give each thread its own elements, or its own targets, so that no sum is shared."""
    work = loop.size * (ir.cost(loop.nodes) + len(loop.stores))
    sums_stay_apart = all(loop.rows and store.index is POST for store in loop.stores if store.add)
    reads_only_its_own = all(len(loop.indices[buffer]) == 1 for buffer in loop.writes)
    divisible = loop.independent and sums_stay_apart and reads_only_its_own and not loop.once
    parts = min(threads(), work // _WORK_FOR_A_THREAD) if divisible and work >= 2 * _WORK_FOR_A_THREAD else 1
    lanes = loop.wiring.targets if loop.rows and loop.wiring else range(loop.start, loop.start + loop.size)
    cuts = [lanes.start + len(lanes) * part // parts // 8 * 8 for part in range(parts)]
    if loop.rows and loop.wiring and parts > 1:
        sample = loop.wiring.post.array[np.random.default_rng(0).integers(loop.size, size=20_000)]
        cuts[1:] = [max(lanes.start, round(cut / 8) * 8) for cut in np.quantile(sample, np.arange(1, parts) / parts)]
    return [min(cut, lanes.stop) for cut in (*cuts, lanes.stop)]


def _fault(op: Op) -> Exception:
    if isinstance(op, Routine):
        return ValueError(f"In '{op.owner}', {op.fault}.")
    assert isinstance(op, Loop)
    causes = [expr.ref for expr in op.nodes if expr.op == "require"]
    causes += [f"the function '{expr.ref.name}' raised an exception" for expr in op.nodes if expr.op == "foreign"]
    kind = IndexError if all(cause.startswith("an index") for cause in causes) else ValueError
    return kind(f"In '{op.owner}', {', or '.join(dict.fromkeys(causes))}.")


class Machine:
    """Runs steps until Python is needed."""

    def __init__(self, schedule: Schedule, clocks: list[Any], threads: Callable[[], int], timed: bool) -> None:
        self.schedule, self._clocks = schedule, clocks
        self.times: dict[str, float] = defaultdict(float)
        self._calls = {
            op: Call.of(op, threads)
            for op in (*schedule.step, *schedule.setup, *schedule.settle)
            if not isinstance(op, Callback)
        }
        self._table = np.zeros((len(schedule.step), driver.CALL_WIDTH), np.int64)
        self._table[:, driver.CLOCK] = [clocks.index(op.clock) for op in schedule.step]
        for position, op in enumerate(schedule.step):
            if op in self._calls and not op.lazy:
                self._install(position)

        self._helpers = max((len(call.frames) for call in self._calls.values()), default=1) - 1
        self._crew = Buffer.zeros("crew", driver.CLAIMS + (self._helpers + 1) * driver.LINE, np.int64)
        self._state = np.array([-1, 0, 0])
        self._clock_table = np.array([_clock_row(clock) for clock in clocks], np.int64)
        tolerance = np.array([internals.same_time_tolerance(first, second) for first in clocks for second in clocks])
        shared = {"calls": Buffer("calls", self._table.ravel()), "crew": self._crew}
        arguments: dict[str, emit.Argument] = {
            "state": Buffer("state", self._state),
            "count": len(self._table),
            "timed": int(timed),
        }
        arguments |= {"clocks": Buffer("clocks", self._clock_table.ravel()), "clock_count": len(clocks)}
        self._drive = Call.of_function(
            driver.drive, {**shared, **arguments, "tolerance": Buffer("tolerance", tolerance)}
        ).compile()
        parts = range(1, self._helpers + 1)
        self._assists = [Call.of_function(driver.assist, {**shared, "part": part}).compile() for part in parts]
        self._pool = ThreadPoolExecutor(self._helpers, "ct_brian") if self._helpers else None
        self._working: dict[Call, Future[int]] = {}

    def _install(self, position: int) -> None:
        call = self._calls[self.schedule.step[position]].compile()
        columns = [driver.KERNEL, driver.FRAME, driver.PARTS, driver.FRAME_BYTES]
        self._table[position, columns] = call.address, call.frames.ctypes.data, len(call.frames), call.frames.strides[0]

    @property
    def position(self) -> int:
        """Of the next operation; -1 between steps."""
        return int(self._state[driver.POSITION])

    @property
    def now(self) -> Any:
        """The earliest clock of the present step."""
        return self._clocks[self._state[driver.NOW]]

    @property
    def steps_left(self) -> int:
        return int(self._state[driver.STEPS])

    @steps_left.setter
    def steps_left(self, steps: int) -> None:
        self._state[driver.STEPS] = steps

    def advance(self) -> int:
        """Run until the steps are used up, the clocks end, or a callback is due; the result says which."""
        while True:
            if self._pool:
                idle = [call for call in self._assists if call not in self._working or self._working[call].done()]
                self._working |= {call: self._pool.submit(call) for call in idle}
            status = self._drive()
            if status not in (PYTHON, TIMED, FULL, FAULT):
                return status
            op = self.schedule.step[self.position]
            if isinstance(op, Callback):
                return PYTHON
            if status == TIMED:
                started = time.perf_counter()
                status = self._calls[op]()
                self.times[op.owner] += time.perf_counter() - started
                self._state[driver.POSITION] += status + 1 if status >= 0 else 0
            if status == PYTHON:
                self._install(self.position)
            elif status == FULL and op.make_room:
                op.make_room()
                self.rebind()
            elif status == FAULT:
                raise _fault(op)

    def pass_callback(self) -> None:
        self._state[driver.POSITION] += 1

    def continue_step(self, other: "Machine", position: int) -> None:
        """Go on with the step that another machine for the same network has begun."""
        self._state[:], self._clock_table[:] = other._state, other._clock_table
        self._state[driver.POSITION] = position

    def execute(self, ops: list[Op]) -> None:
        """Run operations outside the time loop."""
        position = 0
        while position < len(ops):
            status = self._calls[ops[position]]()
            if status < 0:
                raise _fault(ops[position])
            position += status + 1

    def rebind(self) -> None:
        if any(attachment.moved for attachment in self.schedule.attachments):
            for call in self._calls.values():
                call.bind()
            for attachment in self.schedule.attachments:
                attachment.moved = False

    def close(self) -> None:
        self._crew.array[driver.DISMISSED] = 1
        if self._pool:
            self._pool.shutdown()


def _clock_row(clock: Any) -> list[int]:
    timestep, now = (clock.variables[name].get_value().ctypes.data for name in ("timestep", "t"))
    times = internals.event_times(clock)
    dt, times_address = (_slot(clock.dt_), 0) if times is None else (0, times.ctypes.data)
    return [timestep, now, dt, internals.clock_end(clock), times_address, 0]
