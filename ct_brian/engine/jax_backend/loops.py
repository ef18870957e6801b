"""Runs a loop of the IR on all its lanes at once."""

from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ct_brian.engine import ir
from ct_brian.engine.ir import LANE, POST, PRE, REAL, Buffer, Expr, Varies
from ct_brian.engine.jax_backend import compiler
from ct_brian.engine.jax_backend.functions import convert, function_of
from ct_brian.engine.jax_backend.layouts import Layout, Matrix
from ct_brian.engine.jax_backend.memory import Memory
from ct_brian.engine.jax_backend.order import Repeated, Scaling, offset_from
from ct_brian.engine.ops import Loop, Store

_ROUNDINGS = {"cast", "floor", "ceil", "trunc", "rint"}


def _both(first: Any, second: Any) -> Any:
    """Of two masks, where None stands for all lanes."""
    return second if first is None else first if second is None else first & second


class Scalars:
    """The values of expressions. Each is computed once, from the memory as it is then."""

    def __init__(self, memory: Memory) -> None:
        self.memory = memory
        self._values: dict[Expr, Any] = {}

    def __getitem__(self, expr: Expr) -> Any:
        """A constant is a Python number, which takes on the precision of the array that it meets."""
        if expr.constant:
            return expr.value
        if expr not in self._values:
            for node in ir.walk([expr], lambda e: not (e.constant or e.op == "load" or e in self._values)):
                if not node.constant and node not in self._values:
                    self._values[node] = self._compute(node)
        return self._values[expr]

    def _compute(self, expr: Expr) -> Array:
        if expr.op == "load":
            return self._widened(expr, self._load(expr.ref, expr.args[0]))
        if expr.op in _ROUNDINGS and expr.args[0].op == "divide":
            return function_of(expr)(self._exact_quotient(*expr.args[0].args))
        return self._widened(expr, function_of(expr)(*self._arguments(expr)))

    def _exact_quotient(self, dividend: Expr, divisor: Expr) -> Array:
        """XLA multiplies by the reciprocal of a divisor that it sees through, and `int(49/49)` would be zero."""
        top, bottom = jnp.broadcast_arrays(convert(self[dividend], REAL), convert(self[divisor], REAL))
        return top / lax.optimization_barrier(bottom)

    def _arguments(self, expr: Expr) -> list[Any]:
        return [self[arg] for arg in expr.args]

    def _widened(self, expr: Expr, value: Array) -> Array:
        return value if expr.op == "stream" else convert(value, expr.kind)

    def _load(self, buffer: Buffer, index: Expr) -> Array:
        return self.memory.at(buffer, self[index])


class Lanes(Scalars):
    """A loop's lanes as a flat array. Where their number changes, there are as many as there can be, and a mask."""

    def __init__(self, loop: Loop, memory: Memory) -> None:
        super().__init__(memory)
        self.loop = loop

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.loop.size if self.loop.stop.constant else self.loop.most - self.loop.start,)

    @cached_property
    def mask(self) -> Any:
        """The lanes that take effect; None for all."""
        return None if self.loop.stop.constant else self[LANE] < self[self.loop.stop]

    def _compute(self, expr: Expr) -> Array:
        return super()._compute(expr) if expr.args else self._counter(expr)

    def _counter(self, counter: Expr) -> Array:
        return lax.iota(np.int64, self.shape[0]) + self.loop.start

    def _start(self, index: Expr) -> Any:
        """Where the lanes begin in an array, if they are side by side in it."""
        offset = offset_from(index, LANE) if self.loop.stop.constant else None
        return None if offset is None else self[offset + self.loop.start]

    def _load(self, buffer: Buffer, index: Expr) -> Array:
        if (start := self._start(index)) is not None:
            return _slice(self.memory.flat(buffer), start, self.shape[0])
        if self.loop.stop.constant or not index.varies & Varies.ELEMENT:
            return super()._load(buffer, index)
        return self.memory.at(buffer, jnp.where(self.mask, self[index], 0))

    def is_sound(self) -> Array:
        """Whether every index and argument is in its range."""
        sound = jnp.asarray(True)
        for condition in (expr.args[0] for expr in self.loop.nodes if expr.op == "require"):
            if self.loop.once and not condition.varies & Varies.ELEMENT:
                sound &= self[condition]
            elif all(self.shape):
                sound &= jnp.all(jnp.broadcast_to(self[condition], self.shape), where=self.mask)
        return sound

    def run(self) -> None:
        """Every lane reads before any writes."""
        stores = self.loop.stores if all(self.shape) else ()
        for expr in self.loop.nodes:
            if expr.op == "load" and expr.ref in self.loop.writes and (stores or not expr.varies & Varies.ELEMENT):
                self[expr]
        for store in self.loop.once:
            self._scatter(store, (), None)
        for store in stores:
            if not isinstance(store, Repeated):
                self._store(store)

    def _store(self, store: Store) -> None:
        start = self._start(store.index)
        if start is None or store.add:
            return self._scatter(store, self.shape, self.mask)
        value = self._stored(store)
        if self.shape != store.buffer.array.shape:
            value = _with_slice(self.memory.flat(store.buffer), start, value)
        self.memory.set_flat(store.buffer, value)

    def _stored(self, store: Store) -> Array:
        return jnp.broadcast_to(jnp.asarray(self[store.value]).astype(store.buffer.array.dtype), self.shape)

    def _scatter(self, store: Store, shape: tuple[int, ...], mask: Any) -> None:
        index, value = self[store.index], jnp.asarray(self[store.value]).astype(store.buffer.array.dtype)
        index, value = jnp.broadcast_to(index, shape), jnp.broadcast_to(value, shape)
        if not len(store.buffer):
            return
        places = self.memory.flat(store.buffer).at[index if mask is None else jnp.where(mask, index, len(store.buffer))]
        write = places.multiply if isinstance(store, Scaling) else places.add if store.add else places.set
        self.memory.set_flat(store.buffer, write(value, mode="drop", wrap_negative_indices=False))


class SynapseLanes(Lanes):
    """The lanes of a loop over all synapses of a wiring, in its layout. With `when`, only those where that holds.

    What is computed for each synapse from its variables of 32 bits stays in 32 bits, unless it reads the time.
    """

    def __init__(self, loop: Loop, memory: Memory, layout: Layout, when: Expr | None = None) -> None:
        super().__init__(loop, memory)
        self.layout, self._when = layout, when

    @property
    def shape(self) -> tuple[int, ...]:
        return self.layout.shape

    @cached_property
    def mask(self) -> Any:
        return _both(self.layout.filled(self.memory), None if self._when is None else self[self._when])

    def _counter(self, counter: Expr) -> Array:
        if counter is LANE:
            return self.memory[self.layout.numbers].astype(np.int64)
        neurons = self.layout.neurons[counter]
        return self.layout.spread(lax.iota(np.int64, len(neurons)) + neurons.start, counter, self.memory)

    def _is_laid_out(self, buffer: Buffer, index: Expr) -> bool:
        return index is LANE and self.memory.layouts.get(buffer) is self.layout

    def _load(self, buffer: Buffer, index: Expr) -> Array:
        if self._is_laid_out(buffer, index):
            return self.memory[buffer]
        for side in self.layout.neurons:
            if (offset := offset_from(index, side)) is not None:
                spread = partial(self._spread, buffer, side, offset)
                return self.memory.derived(buffer, (self.layout, index), spread) if offset.constant else spread()
        return self.memory.at(buffer, self[index])

    def _spread(self, buffer: Buffer, side: Expr, offset: Expr) -> Array:
        neurons = self.layout.neurons[side]
        values = _slice(self.memory.flat(buffer), self[offset + neurons.start], len(neurons))
        return self.layout.spread(values, side, self.memory)

    def _widened(self, expr: Expr, value: Array) -> Array:
        return value if expr.varies & Varies.LANE and value.dtype == np.float32 else super()._widened(expr, value)

    def _arguments(self, expr: Expr) -> list[Any]:
        values = super()._arguments(expr)
        reals = {arg: self[arg] for arg in expr.args if arg.kind == REAL and not arg.constant}
        own = {value.dtype for arg, value in reals.items() if arg.varies & Varies.LANE}
        shared = ir.walk(arg for arg in reals if not arg.varies & Varies.ELEMENT)
        if own != {np.dtype(np.float32)} or any(e.op == "load" and e.ref.array.dtype == np.float64 for e in shared):
            return values
        return [reals[arg].astype(np.float32) if arg in reals else self[arg] for arg in expr.args]

    def _store(self, store: Store) -> None:
        if self._is_laid_out(store.buffer, store.index):
            value = self._stored(store)
            if self._when is not None:
                value = jnp.where(self[self._when], value, self.memory[store.buffer])
            self.memory[store.buffer] = value
        elif store.index in (PRE, POST) and (store.add or isinstance(store, Scaling)):
            neurons, flat = self.layout.neurons[store.index], self.memory.flat(store.buffer)
            old, change = _slice(flat, neurons.start, len(neurons)), self._reduced(store)
            new = (old + change if store.add else old * change).astype(flat.dtype)
            self.memory.set_flat(store.buffer, _with_slice(flat, neurons.start, new))
        else:
            self._scatter(store, self.shape, self.mask)

    def run(self) -> None:
        super().run()
        if stores := [store for store in self.loop.stores if isinstance(store, Repeated)]:
            self._repeat(stores, stores[0].index)

    def _repeat(self, stores: list[Repeated], side: Expr) -> None:
        """Goes through the neurons again and again, until each has had as many turns as it has lanes."""
        neurons = self.layout.neurons[side]
        turns = Buffer("turns", np.zeros(len(neurons), np.int32))
        lanes = jnp.broadcast_to(True if self._when is None else self[self._when], self.shape)
        self.memory.values[turns] = self.layout.reduce(lanes, side, jnp.sum, self.memory).astype(np.int32)
        left = ir.load(turns, side + -neurons.start)
        has_turn = ir.compare("greater", left, 0)
        guarded = [Store(s.buffer, side, ir.where(has_turn, s.value, ir.load(s.buffer, side))) for s in stores]
        guarded.append(Store(turns, left.args[0], left - 1))
        turn = replace(self.loop, start=neurons.start, stop=ir.literal(neurons.stop), once=(), stores=tuple(guarded))
        turn = turn.rewritten(ir.substitution({side: LANE}))
        changes = list(dict.fromkeys(store.buffer for store in guarded))
        self.memory.repeat_while(lambda now: (now[turns] > 0).any(), lambda now: Lanes(turn, now).run(), changes)

    def _reduced(self, store: Store) -> Array:
        """For each neuron, the sum or the product over its synapses."""
        if store.add and (product := self._matrix_product(store)) is not None:
            return product
        value = jnp.broadcast_to(self[store.value], self.shape)
        if self._when is not None:
            value = jnp.where(self[self._when], value, 0 if store.add else 1)
        return self.layout.reduce(value, store.index, jnp.sum if store.add else jnp.prod, self.memory)

    def _matrix_product(self, store: Store) -> Array | None:
        """On a CPU, XLA's product of a matrix and a vector is twice as fast as its sum of products."""
        is_full_matrix = isinstance(self.layout, Matrix) and self.mask is None
        if not is_full_matrix or store.value.op != "multiply" or store.index is not POST:
            return None
        if not compiler.on_cpu() or store.value.constant:
            return None
        matrix, vector = sorted(self._arguments(store.value), key=jnp.shape, reverse=True)
        if (jnp.shape(matrix), jnp.shape(vector)) != (self.shape, (1, self.shape[1])):
            return None
        return matrix @ vector[0]


def _slice(array: Array, start: Any, size: int) -> Array:
    if isinstance(start, int):
        return lax.slice(array, (start,), (start + size,))
    return lax.dynamic_slice(array, (start,), (size,), allow_negative_indices=False)


def _with_slice(array: Array, start: Any, values: Array) -> Array:
    if values.shape == array.shape:
        return values
    return lax.dynamic_update_slice(array, values, (start,), allow_negative_indices=False)
