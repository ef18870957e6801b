"""One run of a network's machine, and the handing of its state to Python and back."""

import threading
import time
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import cache
from typing import Any

import brian2 as b2
from brian2.synapses.synapses import SynapticPathway

from ct_brian.engine import internals
from ct_brian.engine.build import Build
from ct_brian.engine.machine import Machine, Options, RunLength
from ct_brian.engine.ops import Callback
from ct_brian.engine.signals import HeldSignals
from ct_brian.engine.translation import translate_network
from ct_brian.errors import InputError

_POLL = 0.001  # seconds; a lock would cost each network operation more than this rare wait does


def clocks_of(objects: list[b2.BrianObject]) -> list[Any]:
    return list(dict.fromkeys(obj.clock for obj in objects))


class Simulation:
    """`everything` is the network's objects in their order. `done` names those that have already had their turn in
    the first step, which an exception cut short.
    """

    def __init__(
        self,
        device: Any,
        network: b2.Network,
        namespace: Any,
        everything: list[b2.BrianObject],
        timed: bool,
        done: Collection[str],
    ) -> None:
        self._device, self._network, self._namespace, self._done = device, network, namespace, done
        self._objects = [obj for obj in everything if obj.active]
        self._clocks = clocks = clocks_of(everything)
        self._times = {clock: clock.variables["t"].get_value() for clock in clocks}
        regular = [clock for clock in clocks if isinstance(clock, b2.Clock)]
        self._steps = [(clock, clock.variables["dt"].get_value(), clock.dt_) for clock in regular]
        self.times = dict.fromkeys((obj.name for obj in self._objects), 0.0)
        self.signals = HeldSignals()
        self._variables = {variable for obj in everything for variable in internals.arrays_of(obj)}
        self._thread = threading.get_ident()
        self._is_shown = True  # whether the state is in Brian2's form
        self._watched = self._loaded = self._closed = False
        self._callback: Callback | None = None  # the one that Python is in
        self._returned = ""  # the last one that ended without an exception

        length = RunLength(max(map(internals.steps_to_go, regular), default=0))
        self._options = Options(cache(device.thread_limit), timed, length)
        places = tuple((obj.id, obj.clock.id, internals.runs_python(obj)) for obj in self._objects)
        steps = tuple(dt for *_, dt in self._steps)
        self._key = places, steps, tuple(map(id, clocks)), timed, repr(device.build_options)
        kept = device.builds.take(network, self._key, length)
        if kept and not done and not kept.is_stale(self._objects) and kept.machine.restart():
            self._adopt(kept)
            device.note_plan(kept.translation.compiled, kept.translation.fallbacks)
        else:
            if kept:
                device.builds.drop(network)
            del kept  # before the new one needs its memory
            self._make()

    def _make(self) -> None:
        kind: type[Machine] = self._device.machine_class()
        objects = [obj for obj in self._objects if obj.name not in self._done]
        translation = translate_network(objects, self._device.noise, kind.vet)
        self._device.note_plan(translation.compiled, translation.fallbacks)
        for obj in objects:
            if obj.name in translation.fallbacks:
                self._device.leave_to_brian2(obj, self._namespace)
        options = replace(self._options, watched=self._watched)
        machine = kind(translation.schedule, self._clocks, options)
        self._adopt(Build(translation, machine, options, self._objects, self._device.changes))

    def _adopt(self, build: Build) -> None:
        self._build, self._machine, self._closed = build, build.machine, False
        self._variables.update(build.translation.buffers)
        for variable in self._variables:
            if variable.device is not self._device:  # it was made before this device was selected
                variable.device = self._device
                if internals.is_delay(variable):
                    self._device.changes.lend_for_good(variable)

    def notice(self, variable: Any) -> None:
        """Python is about to read or write a variable. Another thread waits until that is in Brian2's form for good."""
        if variable in self._variables and threading.get_ident() != self._thread:
            self._watched = True
            while not self._is_shown:
                time.sleep(_POLL)

    def load(self, is_fresh: bool = False) -> None:
        if not self._build.options.watched:
            self._is_shown = False
        for clock, now, before in self._steps:
            if now[0] != before:
                raise InputError(f"The dt of '{clock.name}' was changed during a run. Change it between two runs.")
        is_stale = not is_fresh and self._build.is_stale(self._objects, in_run=True)
        if is_stale or self._watched != self._build.options.watched:
            self._rebuild()
        if self._build.translation.draws:
            self._device.noise.load(self._network.t_)
        self._loaded = True
        self._machine.load()
        if self._build.options.watched:
            self._is_shown = True

    def _release(self) -> None:
        if self._loaded and self._build.translation.draws:
            self._device.noise.write_back(self._network.t_)
        self._loaded = False

    def _rebuild(self) -> None:
        old = self._machine
        self._close_machine()
        self._make()
        self._machine.continue_step(old, self._callback.owner if self._callback else None)

    def _close_machine(self) -> None:
        if not self._closed:
            self._closed = True
            try:
                self._machine.close()
            finally:
                self._release()
                for name, seconds in self._machine.times.items():
                    self.times[name] += seconds

    def close(self) -> None:
        """Leave everything in Brian2's arrays, whatever ended the run."""
        try:
            self._close_machine()
        finally:
            self._is_shown = True

    def keep(self) -> None:
        """After a run without an error, offer the machine to the network's next run."""
        translation = self._build.translation
        if translation.is_reusable and not (translation.fallbacks or self._watched or self._done):
            self._device.builds.keep(self._network, self._key, self._build, self._objects)

    def earliest_time(self) -> float:
        return min(float(time[0]) for time in self._times.values())

    def objects_done(self) -> Collection[str]:
        """After an exception: the objects that have had their turn in the present step."""
        names = [obj.name for obj in self._objects]
        if self._callback:
            return names[: names.index(self._callback.owner) + (self._callback.owner == self._returned)]
        if not self._machine.next_object:
            return self._done
        failed = names.index(self._machine.next_object)
        return names[: failed + isinstance(self._objects[failed], SynapticPathway)]  # it has moved its spikes on

    def advance(self, steps: int) -> bool:
        """Run so many steps, or fewer if Python asks for a pause. The result is whether the clocks are at their end."""
        self._machine.steps_left = 1 if self._done else steps
        while callback := self._machine.advance():
            self._callback, self._returned = callback, ""
            self._network.t_ = self._times[self._machine.now][0]
            self._machine.write_back()
            self.times[callback.owner] += self._hand_to_python(callback.run)
            self._returned = callback.owner
            self.load()
            self._callback = None
            if self.signals.pending or internals.must_stop(self._network):
                self._machine.steps_left = 1
        finished = self._machine.finished
        self._network.t_ = self.earliest_time()
        if self._done:
            self._done = ()
            self._rebuild()
            self.load()
        if self.signals.pending or self._watched:
            self.show(self.signals.deliver)
        return finished

    def _hand_to_python(self, function: Callable[[], None]) -> float:
        """Call the user's function with the state in Brian2's form, and return the seconds that it took."""
        self._release()
        self.signals.python_since = began = time.perf_counter()
        self._is_shown = True
        try:
            function()
        finally:
            self.signals.python_since = None
        self.signals.catch_new_handlers()
        return time.perf_counter() - began

    def show(self, look: Callable[[], None]) -> None:
        """Call a progress function or signal handlers between two steps, with the state in Brian2's form."""
        with self._machine.paused():
            self._hand_to_python(look)
            self.load()
