"""The compiled form of a network for the length of one run, and the handing of its state to Python and back."""

import time
import zlib
from collections.abc import Callable
from functools import cache
from typing import Any

import brian2 as b2

from ct_brian.engine import internals
from ct_brian.engine.backend.machine import Machine
from ct_brian.engine.backend.status import FINISHED, PYTHON
from ct_brian.engine.ops import Callback, Loop
from ct_brian.engine.plan import make_plan


class Simulation:
    def __init__(self, device: Any, network: b2.Network, namespace: Any, clocks: list[Any], timed: bool) -> None:
        self._device, self._network, self._namespace = device, network, namespace
        self._clocks, self._timed = clocks, timed
        self._objects = [obj for obj in network.sorted_objects if obj.active]
        self.times = dict.fromkeys((obj.name for obj in self._objects), 0.0)
        self._build()

    def _build(self) -> None:
        self.plan = make_plan(
            self._objects, self._device.noise, cache(self._device.thread_limit), keep_apart=self._timed
        )
        self._device.note_plan(self.plan.compiled, self.plan.fallbacks)
        for obj in self._objects:
            if obj.name in self.plan.fallbacks:
                self._device.leave_to_brian2(obj, self._namespace)
        self._schedule = self.plan.schedule
        self._machine = Machine(self._schedule, self._clocks, self._timed)

    def take(self) -> None:
        for attachment in self._schedule.attachments:
            attachment.take()
        self._machine.rebind()
        self._machine.execute(self._schedule.setup)

    def _give(self) -> None:
        self._machine.execute(self._schedule.settle)
        for attachment in self._schedule.attachments:
            attachment.give()

    def close(self) -> None:
        """Leave everything in Brian2's arrays, whatever ended the run."""
        self._machine.close()
        self._give()
        for attachment in self._schedule.attachments:
            attachment.close()
        for name, seconds in self._machine.times.items():
            self.times[name] += seconds

    def advance(self, steps: int) -> bool:
        """Run so many steps, or fewer if a callback asks to stop. The result is whether the clocks are at their end."""
        self._machine.steps_left, began = steps, time.perf_counter()
        while (status := self._advance_to_python()) == PYTHON:
            callback = self._schedule.step[self._machine.position]
            assert isinstance(callback, Callback)
            self._network.t_ = self._machine.now.variables["t"].get_value()[0]
            self._give()
            started = time.perf_counter()
            self._device.noise.call(callback.run)
            self.times[callback.owner] += time.perf_counter() - started
            self._machine.pass_callback()
            self._resume()
            if internals.must_stop(self._network):
                self._machine.steps_left = 1
        if self._machine.crew:
            self._machine.crew.review(time.perf_counter() - began, steps - self._machine.steps_left)
        return status == FINISHED

    def _advance_to_python(self) -> int:
        try:
            return self._machine.advance()
        except KeyboardInterrupt:
            if self._machine.position >= 0:  # half a step would be done twice when the run goes on
                self._machine.steps_left = 1
                self._machine.advance()
            raise

    def _resume(self) -> None:
        if self.plan.is_stale():
            self._rebuild()
        self.take()

    def _rebuild(self) -> None:
        old, position = self._machine, self._machine.position
        last = self._schedule.step[position - 1].owner if position > 0 else None
        self.close()
        self._build()
        owners = [op.owner if isinstance(op, Callback) else None for op in self._schedule.step]
        self._machine.continue_step(old, owners.index(last) + 1 if last else -1)

    def show(self, look: Callable[[], None]) -> None:
        """Let Python look between steps, at a moment that the wall clock chose.

        Waking sleeping synapses changes their rounding. That is undone afterwards, unless `look` wrote to them.
        """
        sleeping = any(isinstance(op, Loop) and not op.lazy and op.skips_rows for op in self._schedule.step)
        touched = list(frozenset().union(*(op.writes for op in self._schedule.settle))) if sleeping else []
        before = [buffer.array.copy() for buffer in touched]
        self._give()
        plan, sums = self.plan, [zlib.crc32(buffer.array.data) for buffer in touched]
        look()
        self._resume()
        if self.plan is plan and sums == [zlib.crc32(buffer.array.data) for buffer in touched]:
            for buffer, array in zip(touched, before, strict=True):
                buffer.array[:] = array
