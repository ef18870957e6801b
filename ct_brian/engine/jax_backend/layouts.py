"""Lays the synapses of one wiring out as a two-dimensional array, with one target in each row.

A sum over a row needs no atomic additions, whose order a GPU does not repeat. A slot that no synapse fills holds a copy
of one, so that its arithmetic is as harmless as that synapse's, and is left out of all sums.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from ct_brian.engine.ir import POST, PRE, Buffer, Expr
from ct_brian.engine.jax_backend import compiler
from ct_brian.engine.jax_backend.memory import gather
from ct_brian.engine.ops import Wiring
from ct_brian.engine.sorting import narrow, stable_order

Tables = Any  # gives the array of a buffer: a `Memory` while a step is traced, or `ON_HOST`
Reduction = Callable[..., Array]  # jnp.sum or jnp.prod

_LEAST_FILL = 0.6  # of a matrix, from which its gaps cost less than indices would
_ROW_COST = 4  # in slots


class _OnHost:
    def __getitem__(self, buffer: Buffer) -> np.ndarray:
        return buffer.array


ON_HOST = _OnHost()


def _table(name: str, indices: np.ndarray) -> Buffer:
    return Buffer(name, indices.astype(np.int32 if indices.max(initial=0) < 2**31 else np.int64), fixed=True)


class Grouping:
    """Elements in rows of equal width, each of one key from 0 to `count`. Every key has a row, and may have several."""

    def __init__(self, keys: np.ndarray, count: int, least_width: int = 1) -> None:
        sizes = np.bincount(keys, minlength=count)
        width = _best_width(sizes, least_width)
        rows_of_key = np.maximum(1, -(-sizes // width))
        row_keys = np.repeat(np.arange(count), rows_of_key)
        before = (np.arange(len(row_keys)) - (np.cumsum(rows_of_key) - rows_of_key)[row_keys]) * width
        lengths = np.minimum(width, sizes[row_keys] - before)
        first = (np.cumsum(sizes) - sizes)[row_keys] + before
        members = stable_order(keys)[first[:, None] + np.minimum(np.arange(width), lengths[:, None] - 1)]
        self.members, self.keys = _table("members", members), _table("keys", row_keys)
        self.lengths = _table("lengths", lengths) if lengths.min() < width else None
        self.rows = Grouping(row_keys, count, least_width=2) if len(row_keys) > count else None

    def filled(self, tables: Tables) -> Any:
        """Which slots hold an element of their own; None for all."""
        if self.lengths is None:
            return None
        return np.arange(self.members.array.shape[1], dtype=np.int32) < tables[self.lengths][:, None]

    def reduce_rows(self, slots: Array, reduction: Reduction, tables: Tables) -> Array:
        """One value for each key, from one for each slot."""
        filled = self.filled(tables)
        if reduction is jnp.sum and slots.dtype.kind == "f" and compiler.on_cpu():  # where a product is quicker
            totals = (slots if filled is None else jnp.where(filled, slots, 0)) @ jnp.ones(slots.shape[1], slots.dtype)
        else:
            totals = reduction(slots, axis=1, where=filled)
        return self.rows.reduce(totals, reduction, tables) if self.rows else totals

    def reduce(self, elements: Array, reduction: Reduction, tables: Tables) -> Array:
        return self.reduce_rows(gather(elements, tables[self.members]), reduction, tables)


def _best_width(sizes: np.ndarray, least: int) -> int:
    """Wide rows have more gaps. Narrow ones are more, and their totals must be added up again."""
    largest = int(sizes.max())

    def cost(width: int) -> int:
        rows = int(np.maximum(1, -(-sizes // width)).sum())
        return rows * (width + (_ROW_COST if width < largest else 0))

    widths = [1 << n for n in range(largest.bit_length()) if 1 << n >= least]
    if compiler.on_cpu():  # a GPU's threads work in groups of 32
        widths += range(24, min(largest, 256), 8)
    return min([largest, *widths], key=cost)


class Layout(ABC):
    """Where each synapse is. `tables` is where the methods find their own index arrays."""

    shape: tuple[int, ...]

    def __init__(self, wiring: Wiring) -> None:
        self.wiring = wiring
        self.neurons = {PRE: wiring.sources, POST: wiring.targets}

    @property
    @abstractmethod
    def numbers(self) -> Buffer:
        """The synapse in each slot."""

    @property
    @abstractmethod
    def slots(self) -> Buffer:
        """The slot of each synapse, counted through all rows."""

    @abstractmethod
    def filled(self, tables: Tables) -> Any:
        """Which slots hold a synapse of their own; None for all."""

    @abstractmethod
    def spread(self, values: Array, side: Expr, tables: Tables) -> Array:
        """From a value for each of `neurons[side]` to an array that broadcasts to the slots."""

    @abstractmethod
    def reduce(self, slots: Array, side: Expr, reduction: Reduction, tables: Tables) -> Array:
        """From a value for each slot to one for each of `neurons[side]`."""

    def slot_of(self, synapse: Any, tables: Tables) -> Array:
        return gather(tables[self.slots], synapse)

    def pack(self, flat: Any, tables: Tables) -> Any:
        """From Brian2's order to the slots, for arrays of NumPy or JAX."""
        return flat[tables[self.numbers]]

    def unpack(self, slots: Any, tables: Tables) -> Any:
        return slots.ravel()[tables[self.slots]]


class Matrix(Layout):
    """A row for each target and a column for each source. It needs no indices, but a mask if pairs are missing."""

    def __init__(self, wiring: Wiring) -> None:
        super().__init__(wiring)
        self.shape = len(wiring.targets), len(wiring.sources)
        present = np.zeros(self.shape, bool)
        present.ravel()[self.slots.array] = True
        self.pairs = np.count_nonzero(present)
        self._present = None if self.pairs == present.size else Buffer("present", present, fixed=True)

    @cached_property
    def slots(self) -> Buffer:
        rows = self.wiring.post.array.astype(np.int64) - self.wiring.targets.start
        return _table("slots", rows * self.shape[1] + (self.wiring.pre.array - self.wiring.sources.start))

    @cached_property
    def numbers(self) -> Buffer:
        numbers = np.zeros(self.shape, np.int64)
        numbers.ravel()[self.slots.array] = np.arange(len(self.slots))
        return _table("numbers", numbers)

    def filled(self, tables: Tables) -> Any:
        return None if self._present is None else tables[self._present]

    def spread(self, values: Array, side: Expr, tables: Tables) -> Array:
        return values[None, :] if side is PRE else values[:, None]

    def reduce(self, slots: Array, side: Expr, reduction: Reduction, tables: Tables) -> Array:
        return reduction(slots, axis=0 if side is PRE else 1, where=self.filled(tables))


class AllToAll(Matrix):
    """A full matrix whose synapses are numbered source by source, as `connect()` makes them."""

    def __init__(self, wiring: Wiring) -> None:
        Layout.__init__(self, wiring)
        self.shape, self._present = (len(wiring.targets), len(wiring.sources)), None

    @staticmethod
    def fits(wiring: Wiring) -> bool:
        shape = len(wiring.sources), len(wiring.targets)
        return (
            len(wiring.pre) == shape[0] * shape[1]
            and (wiring.pre.array.reshape(shape) == np.array(wiring.sources, np.int32)[:, None]).all()
            and (wiring.post.array.reshape(shape) == np.array(wiring.targets, np.int32)).all()
        )

    def slot_of(self, synapse: Any, tables: Tables) -> Array:
        return synapse % self.shape[0] * self.shape[1] + synapse // self.shape[0]

    def pack(self, flat: Any, tables: Tables) -> Any:
        return flat.reshape(self.shape[::-1]).T

    def unpack(self, slots: Any, tables: Tables) -> Any:
        return slots.T.ravel()


class ByTarget(Layout):
    """Sorted by target, with the source of each slot in a table. A target with many synapses has several rows."""

    def __init__(self, wiring: Wiring) -> None:
        super().__init__(wiring)
        self._rows = Grouping(wiring.post.array - wiring.targets.start, len(wiring.targets))
        self.shape = self.numbers.array.shape
        sources = narrow(wiring.pre.array - wiring.sources.start)
        self._sources = Buffer("sources", sources[self.numbers.array], fixed=True)

    @property
    def numbers(self) -> Buffer:
        return self._rows.members

    @cached_property
    def slots(self) -> Buffer:
        filled = self.filled(ON_HOST)
        own = np.arange(self.numbers.array.size) if filled is None else np.flatnonzero(filled)
        slots = np.empty(len(own), np.int64)
        slots[self.numbers.array.ravel()[own]] = own
        return _table("slots", slots)

    @cached_property
    def _by_source(self) -> Grouping:
        return Grouping(self.wiring.pre.array - self.wiring.sources.start, len(self.wiring.sources))

    def filled(self, tables: Tables) -> Any:
        return self._rows.filled(tables)

    def spread(self, values: Array, side: Expr, tables: Tables) -> Array:
        if side is PRE:
            return gather(values, tables[self._sources])
        return jnp.expand_dims(gather(values, tables[self._rows.keys]) if self._rows.rows else values, 1)

    def reduce(self, slots: Array, side: Expr, reduction: Reduction, tables: Tables) -> Array:
        if side is PRE:
            return self._by_source.reduce(self.unpack(slots, tables), reduction, tables)
        return self._rows.reduce_rows(slots, reduction, tables)


def choose_layout(wiring: Wiring, differentiable: bool) -> Layout:
    """A gap in a matrix joins two neurons that no synapse joins, and a NaN there would reach their gradients."""
    if AllToAll.fits(wiring):
        return AllToAll(wiring)
    if len(wiring.pre) >= (1 if differentiable else _LEAST_FILL) * len(wiring.sources) * len(wiring.targets):
        matrix = Matrix(wiring)
        if matrix.pairs == len(wiring.pre):
            return matrix
    return ByTarget(wiring)
