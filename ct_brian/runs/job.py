"""Runs one task so that its result depends on nothing else that the process has done."""

import random
import shutil
import threading
import traceback
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import brian2
from brian2.core.base import BrianObject, BrianObjectException
from brian2.core.magic import magic_network
from brian2.core.tracking import InstanceFollower, InstanceTrackerSet

from ct_brian.catalog.devices import using_device
from ct_brian.catalog.simulation import as_model_error
from ct_brian.errors import DivergedError, InputError, ModelError
from ct_brian.language.streaming.monitor import recordings_in
from ct_brian.runs.outcome import Failure, Outcome
from ct_brian.runs.returned import outcome_of
from ct_brian.runs.users_files import users_line, watching_reads

# Brian2's device and clock are global, and a Dask worker may have several threads.
_one_at_a_time = threading.RLock()


@dataclass(frozen=True)
class Job:
    """A task with all that it needs, ready to be sent to another process."""

    call: Callable[[], Any]
    seed: int
    device: str
    dt: Any = None
    """The time step of the default clock, if it is not Brian2's."""
    preferences: dict[str, Any] = field(default_factory=dict)
    recordings: Path | None = None
    """The task's own folder, for the files of its monitors."""

    def __call__(self, threads: int) -> Outcome | Failure:
        try:
            device = using_device(self.device, seed=self.seed, threads=threads)
            with _one_at_a_time, empty_scope(), device, _seeded_random(self.seed):
                if self.dt is not None:
                    brian2.defaultclock.dt = self.dt
                brian2.prefs.update(self.preferences)
                with watching_reads() as read, _emptied(self.recordings):
                    outcome = outcome_of(self._returned()).checked()
                return replace(outcome, files_read=read)
        except (Exception, SystemExit) as error:
            return failure_of(error)

    def _returned(self) -> Any:
        """What the call returns. Wrong units in a model name its file, also if the call uses Brian2's own `run`."""
        try:
            return self.call()
        except BrianObjectException as error:
            if isinstance(error.__cause__, brian2.DimensionMismatchError):
                objects = [reference() for reference in BrianObject.__instances__()]
                if mistake := as_model_error(error, [item for item in objects if item is not None]):
                    raise mistake from error
            raise


def failure_of(error: BaseException) -> Failure:
    """An exception as a table can hold it, with the line of the user's code that led to it."""
    trace, line = "".join(traceback.format_exception(error)), users_line(error)
    if isinstance(error, BrianObjectException) and error.__cause__:
        error = error.__cause__
    if isinstance(error, ModelError):
        return Failure("model", str(error))
    if isinstance(error, DivergedError):
        return Failure("diverged", str(error))
    place = f"\n    in {line}" if line else ""
    if isinstance(error, InputError):
        return Failure("input", f"{error}{place}")
    return Failure("error", f"{type(error).__name__}: {error}{place}", trace)


@contextmanager
def blamed_on_user(what: str) -> Iterator[None]:
    """Turns an exception from the user's own code into an `InputError` that starts with `what` and shows the line."""
    try:
        yield
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        if not (users_line(error) or isinstance(error, SyntaxError | UnicodeDecodeError)):
            raise
        raise InputError(f"{what}: {failure_of(error).cause}") from error


@contextmanager
def _seeded_random(seed: int) -> Iterator[None]:
    """Seeds Python's own `random` too, until the block ends."""
    state = random.getstate()
    random.seed(seed)
    try:
        yield
    finally:
        random.setstate(state)


@contextmanager
def _emptied(recordings: Path | None) -> Iterator[None]:
    """Has monitors write into the task's folder, without what an earlier try at the task left there."""
    if recordings:
        shutil.rmtree(recordings, ignore_errors=True)
    with recordings_in(recordings or Path()):
        yield


@contextmanager
def empty_scope() -> Iterator[None]:
    """Hides the Brian2 objects that exist. They would change the names of new ones, and so their order of running."""
    instances, magic = InstanceFollower.instance_sets, dict(vars(magic_network))
    InstanceFollower.instance_sets = defaultdict(InstanceTrackerSet)
    try:
        yield
    except BaseException:
        for reference in list(BrianObject.__instances__()):
            if (unused := reference()) is not None:
                unused._network = "abandoned"  # or Brian2 warns, after the error, that it never ran
        raise
    finally:
        InstanceFollower.instance_sets = instances
        vars(magic_network).update(magic)
