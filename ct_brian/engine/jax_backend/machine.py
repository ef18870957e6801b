"""Runs a schedule on JAX's device, and takes a step apart where Python has a turn in it."""

import math
import time
from collections import Counter
from functools import partial
from itertools import takewhile
from typing import Any, Self

import jax
import numpy as np

from ct_brian.engine import machine
from ct_brian.engine.ir import Buffer
from ct_brian.engine.jax_backend import compiler
from ct_brian.engine.jax_backend.kernels import DeviceArrays, Kernel
from ct_brian.engine.jax_backend.memory import shape_of
from ct_brian.engine.jax_backend.optimise import vet
from ct_brian.engine.jax_backend.step import Part, Step, in_order
from ct_brian.engine.jax_backend.time_loop import TimeLoop
from ct_brian.engine.ops import Callback, Schedule


class Machine(machine.Machine):
    """JAX's 64-bit types are on only inside these methods, so the user's own JAX code does not notice them."""

    falls_back = False  # each turn of Brian2 would copy the whole state from the device and back
    vet = staticmethod(vet)

    def __init__(self, schedule: Schedule, clocks: list[Any], options: machine.Options) -> None:
        super().__init__(schedule, clocks, options)
        self._timed = options.timed
        self._position: int | None = None  # of the next part, in a step that the host runs
        self._failed: str | None = None
        with jax.enable_x64(True):
            self._step = Step(schedule, clocks)
            self._arrays = DeviceArrays(self._step.layouts)
            self._prepare()

    def _prepare(self) -> None:
        step = self._step
        self._loop = TimeLoop(step, by_host=self._timed)
        self._setup = Kernel(partial(step.run_part, step.setup), step.layouts, step.setup.reads, step.setup.changes)
        self._stretches: dict[int, tuple[list[Part], Kernel]] = {}
        for copy in self.schedule.copies:
            copy.moved = False
        self._check_memory()

    def _check_memory(self) -> None:
        """First the arrays alone, as the compiler may not cope with what is far too large."""
        users: dict[Buffer, str] = {}
        for part in reversed(self._step.parts):
            users |= dict.fromkeys([*part.reads, *part.changes], part.owner)
        needs: Counter[str] = Counter()
        for buffer, user in users.items():
            needs[buffer.owner or user] += math.prod(shape_of(buffer, self._step.layouts)) * buffer.array.itemsize
        compiler.check_fits(needs)
        if analysis := self._loop.kernel.executable.memory_analysis():
            compiler.check_fits(needs, analysis.temp_size_in_bytes)

    @property
    def now(self) -> Any:
        return self.clocks[self._earliest]

    @property
    def next_object(self) -> str | None:
        return self._failed

    def advance(self) -> Callback | None:
        with jax.enable_x64(True):
            while True:
                if self._position is None and not self._run_whole_steps():
                    return None
                if callback := self._go_on_with_step():
                    return callback

    def _run_whole_steps(self) -> bool:
        """The result is whether it stopped at a step for the host."""
        loop = self._loop
        while True:
            loop.steps.array[0] = self.steps_left
            self._arrays.forget([loop.steps])
            self._arrays.run(loop.kernel)
            self._arrays.fetch(loop.report)
            self._raise_fault()
            self.steps_left, self.finished = int(loop.steps.array[0]), not loop.due.array.any()
            if self.finished or self.steps_left <= 0:
                return False
            if not loop.full.array.any():
                times = [buffer.array[0] for buffer in self._step.clocks.times]
                self._position, self._earliest = 0, int(np.where(loop.due.array, times, np.inf).argmin())
                return True
            for monitor in (monitor for monitor, full in zip(loop.monitors, loop.full.array, strict=True) if full):
                self._arrays.fetch(monitor.writes)
                assert monitor.make_room is not None
                monitor.make_room()
                self._arrays.forget(store.buffer for store in monitor.once if store.buffer in monitor.reads)

    def _go_on_with_step(self) -> Callback | None:
        """Up to the next callback that is due, or to the end of the step."""
        assert self._position is not None
        while self._position < len(self._step.parts):
            part = self._step.parts[self._position]
            if part.callback:
                self._position += 1
                if self._is_due(part):
                    return part.callback
            else:
                self._position += self._run_stretch(self._position)
        self._arrays.run(self._loop.tick)
        self._position, self.steps_left = None, self.steps_left - 1
        return None

    def _is_due(self, part: Part) -> bool:
        return bool(self._loop.due.array[self.clocks.index(part.clock)])

    def _run_stretch(self, position: int) -> int:
        """Runs the parts from here to the next callback, or one if they are timed. The result is their number."""
        if position not in self._stretches:
            following = self._step.parts[position : position + 1 if self._timed else None]
            parts = list(takewhile(lambda part: not part.callback, following))
            step, due = self._step, self._loop.due
            reads = in_order([[due], *(part.reads for part in parts)])
            changes = in_order(part.changes for part in parts)
            kernel = Kernel(lambda memory: step.run(parts, memory, memory[due]), step.layouts, reads, changes)
            self._stretches[position] = parts, kernel
        parts, kernel = self._stretches[position]
        if not any(map(self._is_due, parts)):
            return len(parts)
        if self._timed:
            _ = kernel.executable
            self._arrays.wait()
        began = time.perf_counter()
        self._arrays.run(kernel)
        if self._timed:
            self._arrays.wait()
            self.times[parts[0].owner] += time.perf_counter() - began
        self._arrays.fetch([self._step.fault])
        self._raise_fault()
        return len(parts)

    def _raise_fault(self) -> None:
        if number := self._step.fault.array[0]:
            op = self._step.fallible[number - 1]
            self._failed = op.owner
            raise op.error()

    def continue_step(self, other: Self, callback: str | None) -> None:
        self.steps_left, self.finished = other.steps_left, other.finished
        if callback:
            self._loop.due.array[:], self._earliest = other._loop.due.array, other._earliest
            self._position = [part.callback and part.owner for part in self._step.parts].index(callback) + 1

    def restart(self) -> bool:
        self.times.clear()
        self.finished, self._position = False, None
        return self._step.clocks.restart()

    def load(self) -> None:
        super().load()
        self._arrays.forget()
        with jax.enable_x64(True):
            if any(copy.moved for copy in self.schedule.copies):
                due = self._loop.due.array
                self._arrays.clear()
                self._step.survey()
                self._prepare()
                self._loop.due.array[:] = due
            if self._setup.changes:
                self._arrays.run(self._setup)

    def write_back(self) -> None:
        self._arrays.fetch(buffer for part in self._step.parts for buffer in part.changes)
        self._arrays.fetch(self._loop.report)
        super().write_back()

    def close(self) -> None:
        try:
            super().close()
        finally:
            self._arrays.clear()
