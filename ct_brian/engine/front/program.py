"""What the code objects of one run share while they are translated."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ct_brian.engine import ir
from ct_brian.engine.ir import Buffer, Expr
from ct_brian.engine.noise import Noise
from ct_brian.engine.ops import UnsupportedError, Wiring, WorkingCopy

_DTYPES = {np.dtype(name) for name in "bool int8 int16 int32 int64 uint8 uint16 uint32 float32 float64".split()}  # noqa: SIM905


def _equal(first: np.ndarray, second: np.ndarray) -> bool:
    return len(first) == len(second) and all(np.array_equal(first[::step], second[::step]) for step in (1000, 1))


@dataclass
class Program:
    noise: Noise
    has_callbacks: bool
    random_sites: int = 0
    copies: list[WorkingCopy] = field(default_factory=list)
    buffers: dict[Any, Buffer] = field(default_factory=dict)
    constants: set[Any] = field(default_factory=set)  # variables whose values were taken as numbers
    tables: dict[Any, tuple[Buffer, int, list[int]]] = field(default_factory=dict)  # for each TimedArray
    is_reusable: bool = True
    reads_globals: bool = False  # whether a user's function does
    _wirings: dict[Buffer, Wiring] = field(default_factory=dict)
    _limits: dict[Buffer, float] = field(default_factory=dict)

    def buffer(self, variable: Any) -> Buffer:
        """The array behind one of Brian2's variables."""
        if variable not in self.buffers:
            array = variable.get_value()
            if array.dtype not in _DTYPES or array.ndim != 1 or not array.flags.c_contiguous:
                raise UnsupportedError(f"'{variable.name}' is not a flat array of a supported type ({array.dtype})")
            owner, fixed = getattr(variable.owner, "name", "?"), variable.read_only and variable.constant
            self.buffers[variable] = Buffer(variable.name, array, owner, fixed)
        return self.buffers[variable]

    def wiring(self, synapses: Any) -> Wiring:
        pre, post = (self.buffer(synapses.variables[name]) for name in ("_synaptic_pre", "_synaptic_post"))
        if pre not in self._wirings:
            for other in dict.fromkeys(self._wirings.values()):
                if _equal(other.pre.array, pre.array) and _equal(other.post.array, post.array):
                    other.members.append((pre, post))
                    return self._wirings.setdefault(pre, other)
        return self._wirings.setdefault(pre, Wiring([(pre, post)]))

    def bounded(self, index: Expr, size: int, what: str) -> Expr:
        """An index that is checked in every step, unless it comes from a list that fits and never changes."""
        fits = index.op == "load" and index.kind == ir.INT and index.ref.fixed and self.limit(index.ref) <= size
        return index if fits else ir.bounded(index, size, what)

    def limit(self, buffer: Buffer) -> float:
        """The length that an array needs if this unchanging buffer is to index it."""
        if buffer not in self._limits:
            valid = buffer.array.min(initial=0) >= 0
            self._limits[buffer] = int(buffer.array.max()) + 1 if valid and len(buffer) else 0 if valid else np.inf
        return self._limits[buffer]
