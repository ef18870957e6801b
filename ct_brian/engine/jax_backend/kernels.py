"""The arrays on the device, and compiled code that updates them in place."""

from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from itertools import filterfalse
from typing import Any

import jax
import numpy as np
from jax import Array

from ct_brian.engine.ir import Buffer
from ct_brian.engine.jax_backend import compiler
from ct_brian.engine.jax_backend.layouts import ON_HOST, AllToAll, Layout
from ct_brian.engine.jax_backend.memory import Memory, shape_of

_LARGE = 1 << 22  # bytes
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
                self._arrays[buffer] = self._sent(buffer)
        arguments = ([self._arrays[buffer] for buffer in group] for group in (kernel.changes, kernel.reads))
        self._arrays.update(zip(kernel.changes, kernel.executable(*arguments), strict=True))
        self._newer.update(kernel.changes)

    def _turns_on_device(self, buffer: Buffer) -> bool:
        """Transposing a large matrix takes the host longer than sending it."""
        return (
            isinstance(self._layouts.get(buffer), AllToAll) and buffer.array.nbytes > _LARGE and not compiler.on_cpu()
        )

    def _sent(self, buffer: Buffer) -> Any:
        layout = self._layouts.get(buffer)
        if layout and self._turns_on_device(buffer):
            return layout.pack(jax.device_put(buffer.array, compiler.device()), ON_HOST).block_until_ready()
        array = np.array(layout.pack(buffer.array, ON_HOST) if layout else buffer.array, order="C")  # JAX may keep it
        return array if array.nbytes <= _SMALL and not buffer.fixed else jax.device_put(array, compiler.device())

    def fetch(self, buffers: Iterable[Buffer] | None = None) -> None:
        """Brings the host's arrays up to date: these, or all."""
        newer = list(self._newer if buffers is None else self._newer.intersection(buffers))
        for buffer in filterfalse(self._turns_on_device, newer):
            self._arrays[buffer].copy_to_host_async()
        for buffer in newer:
            layout, array = self._layouts.get(buffer), self._arrays[buffer]
            with jax.enable_x64(True):
                array = array if self._turns_on_device(buffer) else np.asarray(array)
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
