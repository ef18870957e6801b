"""The value of each buffer while a step is traced."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from ct_brian.engine.ir import Buffer

if TYPE_CHECKING:
    from ct_brian.engine.jax_backend.layouts import Layout

Code = Callable[["Memory"], None]


def gather(array: Array, index: Any) -> Array:
    """`array[index]`, for indices that are known to be inside."""
    return array.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


def shape_of(buffer: Buffer, layouts: Mapping[Buffer, "Layout"]) -> tuple[int, ...]:
    return layouts[buffer].shape if buffer in layouts else buffer.array.shape


class Memory:
    """Arrays by buffer. The variables of synapses are in the shape that `layouts` gives them; all others are flat."""

    def __init__(self, layouts: Mapping[Buffer, "Layout"], values: Mapping[Buffer, Array]) -> None:
        self.layouts, self.values = layouts, dict(values)
        self._derived: dict[Hashable, tuple[Array, Array]] = {}

    def __getitem__(self, buffer: Buffer) -> Array:
        return self.values[buffer]

    def __setitem__(self, buffer: Buffer, value: Any) -> None:
        self.values[buffer] = jnp.broadcast_to(jnp.asarray(value, buffer.array.dtype), shape_of(buffer, self.layouts))

    def derived(self, buffer: Buffer, key: Hashable, compute: Callable[[], Array]) -> Array:
        """What `compute` makes of the buffer's present value, traced once. XLA would not merge two gathers."""
        if self._derived.get((buffer, key), (None,))[0] is not self[buffer]:
            self._derived[buffer, key] = self[buffer], compute()
        return self._derived[buffer, key][1]

    def flat(self, buffer: Buffer) -> Array:
        """In Brian2's order."""
        return self.layouts[buffer].unpack(self[buffer], self) if buffer in self.layouts else self[buffer]

    def set_flat(self, buffer: Buffer, value: Array) -> None:
        self[buffer] = self.layouts[buffer].pack(value, self) if buffer in self.layouts else value

    def at(self, buffer: Buffer, index: Any) -> Array:
        """The values at these of Brian2's indices."""
        if not len(buffer):  # the index is then refused, and nothing is read
            return jnp.zeros(jnp.shape(index), buffer.array.dtype)
        if buffer in self.layouts:
            return gather(self[buffer].ravel(), self.layouts[buffer].slot_of(index, self))
        return gather(self[buffer], index)

    def _with(self, buffers: Sequence[Buffer], values: Sequence[Array]) -> "Memory":
        return Memory(self.layouts, self.values | dict(zip(buffers, values, strict=True)))

    def as_function(self, code: Code, changes: Sequence[Buffer]) -> Callable[[list[Array]], list[Array]]:
        """From the values of these buffers before the code to those after it. All others are as they are here."""

        def function(values: list[Array]) -> list[Array]:
            code(inner := self._with(changes, values))
            return [inner[buffer] for buffer in changes]

        return function

    def only_if(self, condition: Array, code: Code, changes: Sequence[Buffer]) -> None:
        """Runs the code, of whose writes these are kept, or skips its work."""
        after = lax.cond(condition, self.as_function(code, changes), list, [self[buffer] for buffer in changes])
        self.values.update(zip(changes, after, strict=True))

    def repeat(self, times: int, code: Code, changes: Sequence[Buffer]) -> None:
        once = self.as_function(code, changes)
        after = lax.fori_loop(0, times, lambda _, now: once(now), [self[buffer] for buffer in changes])
        self.values.update(zip(changes, after, strict=True))

    def repeat_while(self, goes_on: Callable[["Memory"], Array], code: Code, changes: Sequence[Buffer]) -> None:
        before = [self[buffer] for buffer in changes]
        after = lax.while_loop(lambda now: goes_on(self._with(changes, now)), self.as_function(code, changes), before)
        self.values.update(zip(changes, after, strict=True))


class Probe(Memory):
    """Notes which buffers some code needs from before it, and which it writes, in the order of their first use."""

    def __init__(self, layouts: Mapping[Buffer, "Layout"]) -> None:
        super().__init__(layouts, {})
        self.reads: dict[Buffer, None] = {}
        self.writes: dict[Buffer, None] = {}

    @classmethod
    def of(cls, code: Callable[[Memory], Any], layouts: Mapping[Buffer, "Layout"]) -> "Probe":
        probe = cls(layouts)
        jax.eval_shape(lambda: code(probe))
        probe.values.clear()
        return probe

    def __getitem__(self, buffer: Buffer) -> Array:
        if buffer not in self.values:
            self.reads[buffer] = None
            self.values[buffer] = lax.full(shape_of(buffer, self.layouts), 0, buffer.array.dtype)
        return self.values[buffer]

    def __setitem__(self, buffer: Buffer, value: Any) -> None:
        self.writes[buffer] = None
        super().__setitem__(buffer, value)

    def only_if(self, condition: Array, code: Code, changes: Sequence[Buffer]) -> None:
        for buffer in changes:
            self[buffer] = self[buffer]
        code(self)

    def repeat_while(self, goes_on: Callable[[Memory], Array], code: Code, changes: Sequence[Buffer]) -> None:
        self.only_if(goes_on(self), code, changes)
