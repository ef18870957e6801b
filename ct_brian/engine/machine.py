"""What a back end provides: a machine that runs a schedule until Python is needed."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any, Self

from ct_brian.engine.ops import Callback, Op, Schedule


@dataclass
class RunLength:
    """The steps of a run, for passes that pay only in long runs.

    It notes the lengths that they compare it with. A machine can serve another run that compares alike with each.
    """

    steps: int = 0
    _asked: set[int] = field(default_factory=set)

    def reaches(self, steps: int) -> bool:
        self._asked.add(steps)
        return self.steps >= steps

    def is_like(self, other: "RunLength") -> bool:
        return all((self.steps >= steps) == (other.steps >= steps) for steps in self._asked)


@dataclass(frozen=True)
class Options:
    threads: Callable[[], int]  # the most that may be used; it is slow to find out, so ask only where it matters
    timed: bool = False  # each object is timed, so loops of different objects stay apart
    length: RunLength = field(default_factory=RunLength)
    watched: bool = False  # another thread reads the variables, so they stay in Brian2's arrays and order


class Machine(ABC):
    """Takes the front end's schedule, and rewrites it as it likes.

    Between `load` and `write_back` the state is the machine's. Outside, it is in Brian2's arrays, clocks included,
    and Python may read and write it. No signal handler runs inside these methods.
    """

    falls_back = True  # whether Brian2 may run what this back end cannot
    steps_left: int  # `advance` counts it down, and pauses at zero
    finished: bool = False  # whether all clocks were at their end when `advance` last paused

    def __init__(self, schedule: Schedule, clocks: list[Any], options: Options) -> None:
        self.schedule, self.clocks = schedule, clocks
        self.times: dict[str, float] = defaultdict(float)  # seconds for each object, if timed

    @staticmethod  # noqa: B027 (by default there is nothing to refuse)
    def vet(ops: list[Op]) -> None:
        """Raise `UnsupportedError` if the operations of one object cannot run here."""

    @abstractmethod
    def advance(self) -> Callback | None:
        """Run until a callback is due, which is returned; or until the steps are used up or the clocks end.

        The next call goes on behind that callback.
        """

    @property
    @abstractmethod
    def now(self) -> Any:
        """The earliest clock of the present step."""

    @property
    @abstractmethod
    def next_object(self) -> str | None:
        """After `advance` raised within a step: the first object that has not run. None if the step is whole."""

    @abstractmethod
    def continue_step(self, other: Self, callback: str | None) -> None:
        """Go on where another machine for the same network stopped: behind this callback, or else between steps."""

    def restart(self) -> bool:
        """After `close`, get ready for a run to the clocks' new ends, as a new machine would. False if it cannot."""
        return False

    def load(self) -> None:
        """Take the state from Brian2's arrays."""
        for copy in self.schedule.copies:
            copy.load()

    def write_back(self) -> None:
        """Put the state into Brian2's arrays."""
        for copy in self.schedule.copies:
            copy.write_back()

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Surrounds a progress report or a signal handler, and the `load` after it.

        Their timing follows the wall clock, so the pause must not change a single bit of the result.
        """
        self.write_back()
        yield

    def close(self) -> None:
        """Write back all that can be, whatever fails, and let go of threads and queues."""
        with ExitStack() as steps:
            for copy in self.schedule.copies:
                steps.callback(copy.close)
                steps.callback(copy.write_back)
            self.write_back()
