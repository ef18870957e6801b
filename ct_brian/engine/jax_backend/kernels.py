"""The arrays on the device, and compiled code that updates them in place."""

from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import Any

import jax
import numpy as np
from jax import Array

from ct_brian.engine.ir import Buffer
from ct_brian.engine.jax_backend import compiler
from ct_brian.engine.jax_backend.layouts import ON_HOST, Layout
from ct_brian.engine.jax_backend.memory import Memory, shape_of

_SMALL = 4096  # bytes, up to which a kernel takes a NumPy array sooner than `device_put` does


class Kernel:
    """Code on a `Memory`, compiled when it is first needed. `changes` are overwritten, and `reads` are not."""

    def __init__(
        self,
        code: Callable[[Memory], None],
        layouts: Mapping[Buffer, Layout],
        reads: Iterable[Buffer],
        changes: list[Buffer],
    ) -> None:
        self._code, self._layouts, self.changes = code, layouts, changes
        self.reads = [buffer for buffer in reads if buffer not in changes]

    def _function(self, changed: list[Array], read: list[Array]) -> list[Array]:
        memory = Memory(self._layouts, dict(zip(self.changes + self.reads, changed + read, strict=True)))
        self._code(memory)
        return [memory[buffer] for buffer in self.changes]

    @cached_property
    def executable(self) -> Any:
        def outline(buffer: Buffer) -> jax.ShapeDtypeStruct:
            return jax.ShapeDtypeStruct(shape_of(buffer, self._layouts), buffer.array.dtype)

        return compiler.compiled(self._function, [*map(outline, self.changes)], [*map(outline, self.reads)])


class DeviceArrays:
    """A copy of each buffer that a kernel has used. It goes to the device when needed, and back when asked for."""

    def __init__(self, layouts: Mapping[Buffer, Layout]) -> None:
        self._layouts = layouts
        self._arrays: dict[Buffer, Any] = {}
        self._newer: set[Buffer] = set()  # than the host's

    def run(self, kernel: Kernel) -> None:
        for buffer in (*kernel.changes, *kernel.reads):
            if buffer not in self._arrays:
                array = self._packed(buffer)
                is_small = array.nbytes <= _SMALL and not buffer.fixed
                self._arrays[buffer] = array if is_small else jax.device_put(array, compiler.device())
        arguments = ([self._arrays[buffer] for buffer in group] for group in (kernel.changes, kernel.reads))
        self._arrays.update(zip(kernel.changes, kernel.executable(*arguments), strict=True))
        self._newer.update(kernel.changes)

    def _packed(self, buffer: Buffer) -> np.ndarray:
        """A new array, because JAX may take it over without a copy."""
        layout = self._layouts.get(buffer)
        return np.array(layout.pack(buffer.array, ON_HOST) if layout else buffer.array, order="C")

    def fetch(self, buffers: Iterable[Buffer] | None = None) -> None:
        """Brings the host's arrays up to date: these, or all."""
        newer = list(self._newer if buffers is None else self._newer.intersection(buffers))
        for buffer in newer:
            self._arrays[buffer].copy_to_host_async()
        for buffer in newer:
            layout, array = self._layouts.get(buffer), np.asarray(self._arrays[buffer])
            buffer.array[:] = layout.unpack(array, ON_HOST) if layout else array
        self._newer.difference_update(newer)

    def forget(self, buffers: Iterable[Buffer] | None = None) -> None:
        """The host has changed these, or may have changed any that are not fixed."""
        for buffer in [buffer for buffer in self._arrays if not buffer.fixed] if buffers is None else buffers:
            self._arrays.pop(buffer, None)
            self._newer.discard(buffer)

    def clear(self) -> None:
        self.forget(list(self._arrays))

    def wait(self) -> None:
        jax.block_until_ready(list(self._arrays.values()))
