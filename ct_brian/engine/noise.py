"""The key from which compiled code derives its random numbers."""

from typing import Any

import numpy as np

from ct_brian.engine.ir import Buffer


def _numpy_state() -> bytes:
    state: Any = np.random.get_state(legacy=False)
    return repr(state["state"].get("pos")).encode() + np.asarray(state["state"].get("key", repr(state))).tobytes()


class Noise:
    """Random numbers are a function of the key and the time, so one key serves only while time runs forward.

    A run that goes on where the last one ended keeps the key: splitting a run changes nothing. Any other run draws a
    new key from NumPy's global generator, as does a run after that generator was seeded or used.
    """

    def __init__(self) -> None:
        self.key = Buffer.zeros("key", 1, np.int64)
        self._ended: tuple[float, bytes] | None = None

    def begin(self, time: float) -> None:
        if self._ended != (time, _numpy_state()):
            self.draw_key()

    def draw_key(self) -> None:
        self.key.array[0] = np.random.randint(2**63, dtype=np.int64)

    def end(self, time: float) -> None:
        self._ended = (time, _numpy_state())

    def state(self) -> tuple[int, tuple[float, bytes] | None]:
        return int(self.key.array[0]), self._ended

    def set_state(self, state: tuple[int, tuple[float, bytes] | None] | None) -> None:
        self.key.array[0], self._ended = state or (0, None)
