"""The time loop on the device. It stops between two steps, wherever the next one needs the host."""

from functools import partial

import jax.numpy as jnp
import numpy as np
from jax import Array

from ct_brian.engine import ir
from ct_brian.engine.ir import Buffer, Expr
from ct_brian.engine.jax_backend import compiler
from ct_brian.engine.jax_backend.kernels import Kernel
from ct_brian.engine.jax_backend.loops import Scalars
from ct_brian.engine.jax_backend.memory import Memory, Probe
from ct_brian.engine.jax_backend.step import Step, in_order
from ct_brian.engine.ops import Loop

BLOCK = {"gpu": 32}
"""Steps that run without a look at the loop's condition, which takes a GPU as long as a small step."""


def _may_overflow(monitor: Loop, steps: int) -> Expr:
    """A step cannot stop halfway, so there must be room for an event of every neuron in each."""
    if not monitor.stop.constant:
        monitor = monitor.rewritten(ir.substitution({monitor.stop: ir.literal(monitor.most)}))
    step = ir.substitution({ir.load(store.buffer, store.index): store.value for store in monitor.once})
    full = monitor.full
    for _ in range(steps - 1):
        full = ir.rewrite([full], step)[full]
    return full


class TimeLoop:
    """Runs up to `steps` steps, and leaves there how many it did not run. `due` and `full` then tell of the next.

    With `by_host`, it runs none: the host wants to run each part by itself.
    """

    def __init__(self, step: Step, by_host: bool) -> None:
        self._step, self._clocks = step, step.clocks
        self.monitors = [op for part in step.parts for op in part.ops if isinstance(op, Loop) and op.make_room]
        self.steps = Buffer("steps", np.zeros(1, np.int64))
        self.due = Buffer("due", np.zeros(len(step.clocks.clocks), bool))  # all false at the end of the run
        self.full = Buffer("full", np.zeros(len(self.monitors), bool))
        self.report = [self.steps, self.due, self.full, step.fault, *step.clocks.counts, *step.clocks.times]

        self._callbacks = np.array([any(p.callback and p.clock is c for p in step.parts) for c in step.clocks.clocks])
        self._idle = by_host or any(part.callback and part.clock is step.clocks.steady for part in step.parts)
        parts = [] if self._idle else step.parts
        self._changes = in_order([[self.steps, step.fault], step.clocks.counts, step.clocks.times])
        self._changes = in_order([self._changes, *(part.changes for part in parts)])
        own = in_order(Probe.of(code, step.layouts).reads for code in (self._goes_on, self._end_step))
        reads = in_order([own, *(part.reads for part in parts)])
        self.kernel = Kernel(self._run, step.layouts, reads, [*self._changes, self.due, self.full])
        self.tick = Kernel(self._end_step, step.layouts, own, [*step.clocks.counts, *step.clocks.times])

    def _end_step(self, memory: Memory) -> None:
        self._clocks.tick(memory, memory[self.due])

    def _fullness(self, memory: Memory, steps: int = 1) -> Array:
        values = Scalars(memory)
        return jnp.array([values[_may_overflow(monitor, steps)] for monitor in self.monitors], bool)

    def _goes_on(self, memory: Memory) -> Array:
        due = self._clocks.due(memory)
        needs_host = (due & self._callbacks).any() | self._fullness(memory).any() | ~self._step.is_sound(memory)
        return due.any() & (memory[self.steps][0] > 0) & ~needs_host

    def _has_time_for(self, steps: int, memory: Memory) -> Array:
        """Whether so many steps of the steady clock need nothing of the host."""
        needs_host = (self._clocks.tick_within(steps, memory) & self._callbacks).any()
        needs_host |= self._fullness(memory, steps).any()
        return (jnp.minimum(memory[self.steps][0], self._clocks.steps_to_end(memory)) >= steps) & ~needs_host

    def _one_step(self, memory: Memory) -> None:
        self._step.advance(memory)
        memory[self.steps] = memory[self.steps] - 1

    def _run(self, memory: Memory) -> None:
        block = BLOCK.get(compiler.device().platform)
        if block and self._clocks.steady and not (self._idle or self._step.fallible):
            memory.repeat_while(
                partial(self._has_time_for, block),
                lambda memory: memory.repeat(block, self._one_step, self._changes),
                self._changes,
            )
        if not self._idle:
            memory.repeat_while(self._goes_on, self._one_step, self._changes)
        memory[self.due], memory[self.full] = self._clocks.due(memory), self._fullness(memory)
