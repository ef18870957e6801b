"""Binds a schedule to machine code and memory, and runs it."""

import ctypes
import struct
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ct_brian.engine import internals
from ct_brian.engine.backend import driver, emit, routines
from ct_brian.engine.backend.cache import machine_code
from ct_brian.engine.backend.crew import Crew
from ct_brian.engine.backend.status import FAULT, FULL, PYTHON, TIMED
from ct_brian.engine.backend.writer import Argument, Kernel
from ct_brian.engine.ir import Buffer
from ct_brian.engine.ops import Arguments, Callback, Loop, Op, Routine, Schedule

_NOWHERE = np.zeros(8)  # what a refused index into an empty array reads
_KERNEL = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p)


def _slot(argument: Argument) -> int:
    if isinstance(argument, Buffer):
        return (argument.array if len(argument) else _NOWHERE).ctypes.data
    return struct.unpack("q", struct.pack("d", argument))[0] if isinstance(argument, float) else int(argument)


class Call:
    """A kernel with a frame for each of its parts."""

    def __init__(self, kernel: Callable[[], Kernel], parts: tuple[tuple[int, ...], ...] = ((),)) -> None:
        self._kernel, self._parts = kernel, parts
        self._arguments: list[Argument] = []
        self.address = 0
        self.frames = np.zeros((len(parts), 0), np.int64)

    @classmethod
    def of(cls, op: Op) -> "Call":
        if isinstance(op, Loop):
            return cls(lambda: emit.loop_kernel(op), op.parts)
        assert isinstance(op, Routine)
        return cls.of_function(getattr(routines, op.name), op.arguments)

    @classmethod
    def of_function(cls, function: Callable[..., int], arguments: Mapping[str, Argument]) -> "Call":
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
        if self.address:
            self.frames[:] = [_slot(argument) for argument in self._arguments]
            self.frames[:, : len(self._parts[0])] = self._parts

    def __call__(self) -> int:
        if not self.address:
            self.compile()
        return min(map(self._function, self._frame_addresses))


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

    def __init__(self, schedule: Schedule, clocks: list[Any], timed: bool) -> None:
        self.schedule, self._clocks = schedule, clocks
        self.times: dict[str, float] = defaultdict(float)
        ops = (*schedule.step, *schedule.setup, *schedule.settle)
        self._calls = {op: Call.of(op) for op in ops if not isinstance(op, Callback)}
        self._table = np.zeros((len(schedule.step), driver.CALL_WIDTH), np.int64)
        self._table[:, driver.CLOCK] = [clocks.index(op.clock) for op in schedule.step]
        for position, op in enumerate(schedule.step):
            if op in self._calls and not op.lazy:
                self._install(position)

        threads = max((len(call.frames) for call in self._calls.values()), default=1)
        board = Buffer.zeros("crew", driver.CLAIMS + threads * driver.LINE, np.int64)
        shared: Arguments = {"calls": Buffer("calls", self._table.ravel()), "crew": board}
        helpers = [Call.of_function(driver.assist, shared | {"part": part}).compile() for part in range(1, threads)]
        self.crew = Crew(board, list(helpers)) if helpers else None

        self._state = np.array([-1, 0, 0], np.int64)
        self._clock_table = np.array([_clock_row(clock) for clock in clocks], np.int64)
        tolerance = np.array([internals.same_time_tolerance(first, second) for first in clocks for second in clocks])
        shared |= {"state": Buffer("state", self._state), "count": len(self._table), "timed": int(timed)}
        shared |= {"clocks": Buffer("clocks", self._clock_table.ravel()), "clock_count": len(clocks)}
        self._drive = Call.of_function(driver.drive, shared | {"tolerance": Buffer("tolerance", tolerance)}).compile()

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
            if self.crew:
                self.crew.call_in()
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
        if self.crew:
            self.crew.close()


def _clock_row(clock: Any) -> list[int]:
    timestep, now = (clock.variables[name].get_value().ctypes.data for name in ("timestep", "t"))
    times = internals.event_times(clock)
    dt, times_address = (_slot(clock.dt_), 0) if times is None else (0, times.ctypes.data)
    return [timestep, now, dt, internals.clock_end(clock), times_address, 0]
