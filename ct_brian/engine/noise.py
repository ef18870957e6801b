"""The key from which compiled code derives its random numbers."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from ct_brian.engine.ir import Buffer


def _numpy_state() -> bytes:
    state: Any = np.random.get_state(legacy=False)
    return repr(state["state"].get("pos")).encode() + np.asarray(state["state"].get("key", repr(state))).tobytes()


State = tuple[int, float, bytes]


class Noise:
    """Random numbers are a function of the key, and of the time that has been simulated with it.

    A run keeps the key of the one before, so that splitting a run changes nothing. A new key is drawn from NumPy's
    global generator if that was seeded or used in between.
    """

    def __init__(self) -> None:
        self.key = Buffer.zeros("key", 1, np.int64)
        self.origin = Buffer.zeros("origin", 1)  # the running network's time at which the key's age was zero
        self._age, self._numpy = 0.0, b""
        self._network: Any = None  # the one that is running
        self._was_set = False  # during the present callback

    @contextmanager
    def running(self, network: Any) -> Iterator[None]:
        """Around a run that draws numbers, which may be inside a callback of another."""
        outer, state = self._network, self.state()
        self._network = network
        self.set_state(state)
        try:
            yield
        finally:
            state, self._network = self.state(), outer
            self.set_state(state)

    def call(self, callback: Callable[[], None]) -> None:
        """A callback may restore an earlier time. The numbers then go on, unless it restores their state too."""
        network, self._was_set = self._network, False
        before = 0.0 if network is None else network.t_
        callback()
        if network is not None and network.t_ != before and not self._was_set:
            self.origin.array[0] += network.t_ - before

    def state(self) -> State:
        if self._network is not None:
            self._age, self._numpy = self._network.t_ - self.origin.array[0], _numpy_state()
        return int(self.key.array[0]), self._age, self._numpy

    def set_state(self, state: State | None) -> None:
        self.key.array[0], self._age, self._numpy = state or (0, 0.0, b"")
        self._was_set = True
        if self._network is not None:
            if self._numpy != _numpy_state():
                self.key.array[0], self._age = np.random.randint(2**63, dtype=np.int64), 0.0
            self.origin.array[0] = self._network.t_ - self._age
