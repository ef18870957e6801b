"""Notes what a script does to its objects, so that `device.run()` can do it all again, as on `cpp_standalone`."""

import weakref
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass
from functools import partial
from numbers import Number
from typing import Any

import brian2 as b2
import numpy as np
from brian2.core.variables import VariableView
from brian2.units.fundamentalunits import fail_for_dimension_mismatch

from ct_brian.engine import internals
from ct_brian.errors import InputError

# What is noted for a script that never said, by `build_on_run=False`, that it would be run again.
_MOST_BYTES = 1 << 25
_MOST_STEPS = 2000

Step = Callable[[], Any]


class _Weak:
    """A reference that keeps nothing alive, and can be pickled."""

    def __init__(self, obj: Any) -> None:
        self.get = weakref.ref(internals.unproxied(obj))

    def __getstate__(self) -> Any:
        return [self.get()]

    def __setstate__(self, state: list[Any]) -> None:
        self.get = partial(state.__getitem__, 0)  # type: ignore[assignment]


@dataclass
class _Run:
    network: _Weak
    identity: Any
    schedule: list[str]
    members: list[_Weak]
    settings: list[tuple[_Weak, dict[str, Any]]]  # of each object, as they were then
    time_steps: list[tuple[Any, Any]]
    start: float
    arguments: dict[str, Any]

    def __call__(self) -> None:
        if any(obj.get() is None for obj, _ in self.settings):
            raise InputError(
                "Objects of the script no longer exist. Keep them, or pass build_on_run=False to set_device."
            )
        network = self.network.get() or b2.Network()
        internals.set_identity(network, self.identity)
        network.objects, network.schedule, network.t_ = {obj.get() for obj in self.members}, self.schedule, self.start
        for obj, settings in self.settings:
            internals.apply_settings(obj.get(), settings)
        for clock, dt in self.time_steps:
            if clock.dt != dt:
                clock.dt = dt
        b2.Network.run(network, **self.arguments)


def _assign(variable: Any, indices: Any, value: Any) -> None:
    variable.get_value()[indices] = value


def _set_whole(variable: Any, size: Any, values: Any) -> None:
    if variable.dynamic:
        variable.resize(size)
    variable.set_value(values)


def _usable(namespace: Mapping[str, Any]) -> dict[str, Any]:
    """What equations can name. The rest, such as the groups themselves, must not be kept alive."""
    return {
        name: value.copy() if isinstance(value, np.ndarray) else value
        for name, value in namespace.items()
        if isinstance(value, Number | np.generic | b2.Function)
        or (isinstance(value, np.ndarray) and value.size == 1)
        or internals.declares_units(value)
        if value is not getattr(b2, name, None)
    }


class Script:
    """The assignments, connections, seeds and runs since the device was selected."""

    def __init__(self, keep_all: bool) -> None:
        self._keep_all = keep_all
        self._kept: list[Any] = []
        self._steps: list[tuple[_Weak | None, Step | None]] = []  # with its owner; no step stands for `run_args`
        self._undo: list[tuple[_Weak, Step]] = []  # to be done from the last to the first
        self._saved: set[Any] = set()  # the ids of the objects that have run, and (id, name) of variables
        self._bytes, self._runs, self._busy = 0, 0, False
        self._lost = ""

    @property
    def is_noting(self) -> bool:
        return not (self._busy or self._lost or (self._runs and not self._keep_all))

    @contextmanager
    def paused(self) -> Iterator[None]:
        """What a noted step does inside is not noted again."""
        was_busy, self._busy = self._busy, True
        try:
            yield
        finally:
            self._busy = was_busy

    def _lose(self, reason: str) -> None:
        self._lost, self._steps, self._undo, self._saved = reason, [], [], set()

    def _afford(self, size: int) -> bool:
        self._bytes += size
        if not self._keep_all and (self._bytes > _MOST_BYTES or len(self._steps) > _MOST_STEPS):
            self._lose("is large")
        return self.is_noting

    def _add(self, owner: Any, step: Step | None) -> None:
        if not self._keep_all:  # steps hold arrays, which go with their owner
            self._undo = [(obj, old) for obj, old in self._undo if obj.get() is not None]
            self._steps = [(obj, old) for obj, old in self._steps if obj is None or obj.get() is not None]
        self._steps.append((None if owner is None else _Weak(owner), step))

    def _save(self, variable: Any) -> None:
        owner = internals.unproxied(variable.owner)
        if owner is not None and not {owner.id, (owner.id, variable.name)} & self._saved:
            values = variable.get_value()
            values = values.copy() if values.any() else np.zeros(1, values.dtype)
            if self._afford(values.nbytes):
                self._saved.add((owner.id, variable.name))
                self._undo.append((_Weak(owner), partial(_set_whole, variable, variable.size, values)))

    @contextmanager
    def assignment(self, view: VariableView, item: Any, value: Any) -> Iterator[None]:
        """Surrounds an assignment to a variable, and notes it if it succeeds."""
        if self.is_noting:
            self._save(view.variable)
        yield
        if self.is_noting and internals.unproxied(view.variable.owner) is not None:
            whole = isinstance(item, slice) and item == slice(None) and view.index_var == "_idx"
            indices: Any = slice(None) if whole or view.variable.scalar else view.indexing(item, view.index_var)
            if self._afford(np.size(value) * 8 + np.size(indices) * 4):
                self._add(view.variable.owner, partial(_assign, view.variable, indices, np.array(value)))

    def note_code(self, code: Step, variables: list[Any]) -> None:
        """Before a `connect` or an assignment from a string runs, and writes these variables."""
        for variable in variables:
            if self.is_noting:
                self._save(variable)
        if self._afford(0):
            self._add(variables[0].owner, code)

    def note_change(self, variable: Any, change: Callable[[Any], None], argument: Any) -> None:
        """Before Brian2 itself sets or resizes a variable between runs, as for `set_spikes`."""
        owner = internals.unproxied(variable.owner) if self.is_noting else None
        if isinstance(owner, b2.BrianObject) and owner.id in self._saved:
            self._add(owner, partial(change, copy(argument)))

    def note_seed(self, seed: int | None) -> None:
        if self._afford(0):
            self._add(None, partial(b2.seed, seed))

    def note_place_of_arguments(self) -> None:
        if any(step is None for _, step in self._steps):
            raise InputError("apply_run_args() can be called only once.")
        self._add(None, None)

    def note_restore(self) -> None:
        if not self._busy:
            self._lose("calls restore()")

    def note_run(self, network: b2.Network, namespace: Mapping[str, Any], **arguments: Any) -> None:
        if self._runs and not (self._keep_all or self._busy):
            self._lose("has several runs")
        if not self.is_noting:
            return
        objects = network.sorted_objects
        clocks = list(dict.fromkeys(obj.clock for obj in objects))
        new = [obj for obj in (*objects, *clocks) if obj.id not in self._saved and internals.has_state(obj)]
        arrays = {variable for obj in new for variable in internals.arrays_of(obj)}
        if not self._afford(sum(variable.get_value().nbytes for variable in arrays)):
            return
        for obj in new:
            self._saved.add(obj.id)
            self._undo.append((_Weak(obj), internals.saved_state(obj)))
        self._kept += [network, *objects] * self._keep_all
        if all(step is not None for _, step in self._steps):
            self._add(None, None)
        self._runs += 1
        run = _Run(
            _Weak(network),
            network.id,
            list(network.schedule),
            list(map(_Weak, network.objects)),
            [(_Weak(obj), internals.settings_of(obj, _usable)) for obj in objects],
            [(clock, clock.dt) for clock in clocks if isinstance(clock, b2.Clock)],
            network.t_,
            {**arguments, "namespace": _usable(namespace)},
        )
        self._add(None, run)

    def repeat(self, run_args: Mapping[Any, Any] | None) -> None:
        """Undo the script and do it again, with `run_args`.

        Without a `seed()` in the script the random numbers are new. NumPy's global generator is left as it was.
        """
        if self._lost:
            mend = "" if self._keep_all or "restore" in self._lost else " Pass build_on_run=False to set_device."
            raise InputError(f"device.run() cannot repeat this script, because it {self._lost}.{mend}")
        if not self._runs:
            raise InputError("device.run() repeats a script's runs, and there has been none since set_device.")
        if run_args and not isinstance(run_args, Mapping):
            raise InputError("run_args must be a dictionary, such as {group.tau: 10*ms}.")
        arguments = [_argument(key, value) for key, value in (run_args or {}).items()]
        tables = [(key, key.values.copy()) for key in run_args or () if isinstance(key, b2.TimedArray)]
        state = np.random.get_state()
        try:
            with self.paused():
                np.random.seed(None)
                for owner, undo in self._undo[::-1]:
                    if owner.get() is not None:
                        undo()
                for obj, step in self._steps:
                    if obj is None or obj.get() is not None:
                        for action in arguments if step is None else [step]:
                            action()
        finally:
            np.random.set_state(state)
            for table, values in tables:
                table.values[...] = values


def _argument(key: Any, value: Any) -> Step:
    """The step that sets one of `run_args`."""
    if not isinstance(key, VariableView | b2.TimedArray):
        raise InputError(f"A key of run_args must be a variable, such as group.tau, or a TimedArray; got {key!r}.")
    fail_for_dimension_mismatch(key.dim, value, f"The value for '{key.name}' in run_args has the wrong unit")
    shape = key.values.shape if isinstance(key, b2.TimedArray) else key.shape
    if np.size(value) != 1 and np.shape(value) != shape:
        raise InputError(f"'{key.name}' in run_args needs one value or the shape {shape}, not {np.shape(value)}.")
    if isinstance(key, b2.TimedArray):
        return partial(key.values.__setitem__, ..., np.asarray(value))
    return partial(key.set_item, slice(None), value, namespace={})
