"""Follows the language's objects through a run, so that what a `network_operation` changes takes effect at once.

Brian2 lists the active objects and makes their code once, at the start of a run. So in a network with operations, an
object that is switched off keeps its place in that list with no code, and each operation is followed by a look at
what has changed.
"""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import brian2 as b2
from brian2.devices.device import RuntimeDevice
from brian2.groups.group import CodeRunner
from brian2.groups.neurongroup import Thresholder
from brian2.synapses.synapses import SynapticPathway

from ct_brian.errors import InputError
from ct_brian.language.plain_sums import adopt_plain_sums
from ct_brian.language.schedule import (
    FIRST_ORDER,
    AlwaysActive,
    Scheduled,
    ScheduledCode,
    calling_network,
    is_on,
    is_operation,
    out_of_order,
)
from ct_brian.language.scope import is_standalone
from ct_brian.language.sums import Sum, SumClearer

logger = b2.get_logger("brian2.ct_brian")


class _Waiting:
    """In place of `active = False` while Brian2 lists what it will run. It counts as true, but is not `True`."""


class Supervised:
    """What the supervisor asks of an object. All of it is optional."""

    _supervisor: "Supervisor"
    _is_outdated = False  # something has been written that needs `_prepare`

    def _prepare(self, run: "SupervisedRun") -> bool:
        """Size the arrays, whether the object is active or not. The result is whether its code must be made anew."""
        return False

    def _check(self) -> None:
        """Raise an error if the steps taken so far have gone wrong."""

    def _finish(self) -> None:
        """Leave the object as the user should find it after a run."""

    def __setattr__(self, key: str, value: Any, level: int = 0) -> None:
        super().__setattr__(key, value, level + 1)  # type: ignore[call-arg]
        if key in ("active", "delay", "delay_") and (supervisor := vars(self).get("_supervisor")) and supervisor.run_:
            supervisor.run_.notice_write()


class Supervisor(AlwaysActive, b2.BrianObject):
    """The part of an object that is prepared before all else, also when the object is inactive. It has no code."""

    def __init__(self, owner: Any) -> None:
        super().__init__(clock=owner.clock, when="before_start", order=FIRST_ORDER, name=f"{owner.name}_supervisor")
        self.group = owner.variables  # Brian2 warns of an unused object unless it has a group
        self.run_: SupervisedRun | None = None
        owner.contained_objects.append(self)
        owner._supervisor = self

    @property
    def owner(self) -> Any:
        return self.group.owner.__repr__.__self__  # itself, not a proxy

    @property
    def current(self) -> "SupervisedRun":
        if self.run_ is None:
            raise _no_network(self.owner)
        return self.run_

    @property
    def contained_objects(self) -> list[b2.BrianObject]:
        adopt_plain_sums()  # a network lists its objects before every sort
        return self._contained_objects

    def before_run(self, run_namespace: Mapping[str, Any]) -> None:
        if self.run_ is not None and self in self.run_.yet_to_prepare:
            self.run_.yet_to_prepare.remove(self)
        elif (network := calling_network()) is None:
            raise _no_network(self.owner)
        else:
            SupervisedRun(network, run_namespace, self)

    def after_run(self) -> None:
        if self.run_ is not None:
            self.run_.finish()


def _no_network(owner: b2.BrianObject) -> RuntimeError:
    return RuntimeError(
        f"'{owner.name}' cannot find the network that is preparing it, and so neither the order of its work nor the "
        "other sums into its variables. Run it with Network.run() or run(), on Brian2 2.9 to 2.11."
    )


def _family(parent: b2.BrianObject) -> Iterator[b2.BrianObject]:
    yield parent
    for part in parent._contained_objects:
        yield from _family(part)


class SupervisedRun:
    """One run of a network. The first supervisor to be prepared makes it for all of them."""

    def __init__(self, network: b2.Network, namespace: Mapping[str, Any], first: Supervisor) -> None:
        self.network, self.namespace = network, namespace
        self.members = network.sorted_objects
        self.position = {member: number for number, member in enumerate(self.members)}
        self._supervisors = [member for member in self.members if isinstance(member, Supervisor)]
        for supervisor in self._supervisors:
            if supervisor.run_ is not None:  # an error ended it
                supervisor.run_.close()
        self._owners = [supervisor.owner for supervisor in self._supervisors]
        self._owner_of = {part: owner for owner in self._owners for part in _family(owner)}
        self._clearers = [member for member in self.members if isinstance(member, SumClearer)]
        self._looped = {member: member.looped for member in self.members if isinstance(member, Scheduled)}
        self._operations = [member for member in self.members if is_operation(member)]
        self.has_operations = bool(self._operations)
        self.is_standalone = is_standalone(first.group)
        self.has_begun = self._in_operation = False
        self._was_on = {part: is_on(part) for part in self.members if part in self._owner_of}
        self._prepared = {part for part, on in self._was_on.items() if on}
        self._off_since = {part: network.t_ for part, on in self._was_on.items() if not on}
        self._waiting: list[b2.BrianObject] = []
        self._shelved: dict[b2.BrianObject, list[Any]] = {}
        self._outdated: set[b2.BrianObject] = set()
        self._own_runs = {operation: vars(operation).get("run") for operation in self._operations}
        self.yet_to_prepare = set(self._supervisors) - {first}
        for supervisor in self._supervisors:
            supervisor.run_ = self
        try:
            self._open()
        except BaseException:
            self.close()
            raise

    def neighbours(self) -> list[b2.BrianObject]:
        """The network's active objects, in the order in which they run."""
        return [member for member in self.members if is_on(member)]

    def _open(self) -> None:
        for owner in self._owners:
            if not is_on(owner):
                owner._prepare(self)
        for part in self._off_since:
            _fall_silent(part)
            if self.has_operations and isinstance(part, CodeRunner):
                self._keep_place(part)
        for operation in self._operations:
            vars(operation)["run"] = partial(self._operate, operation.run)

    def _keep_place(self, part: b2.BrianObject) -> None:
        self._waiting.append(part)
        part._code_objects[:] = []
        vars(part).update(_active=_Waiting(), before_run=lambda run_namespace: None)

    def _stop_waiting(self) -> None:
        while self._waiting:
            attributes = vars(self._waiting.pop())
            del attributes["before_run"]
            attributes["_active"] = attributes["_active"] is True

    def _operate(self, operation: Callable[[], None]) -> None:
        self._stop_waiting()
        self._in_operation = True
        try:
            for owner in self._owners:
                owner._check()
            for clearer in self._clearers:
                clearer.note()
            operation()
            self._catch_up()
        except BaseException:
            self.close()
            raise
        finally:
            self._in_operation = False

    def notice_write(self) -> None:
        """Apply a change of `active` or `delay` that a progress function or a signal handler makes during a run."""
        if self._in_operation or not b2.Network._globally_running:
            return
        # Brian2's own loop leaves that flag set after an error.
        if type(b2.get_device()) is not RuntimeDevice or calling_network() is self.network:
            for clearer in self._clearers:
                clearer.note()
            self._catch_up()

    def _changes(self) -> tuple[list[b2.BrianObject], list[Any]]:
        switched = [part for part, on in self._was_on.items() if is_on(part) != on]
        return switched, [owner for owner in self._owners if owner._is_outdated]

    def _catch_up(self) -> None:
        switched, written = self._changes()
        if not (switched or written):
            return
        self._stop_waiting()
        self.has_begun = True
        for stage, looped in self._looped.items():  # whoever looks at the schedule has it planned anew
            stage.looped, stage.loop = looped, ()
        changed = [owner for owner in self._owners if owner in written or owner in switched]
        # An owner that has not been prepared yet is checked first, when `_update` comes to it.
        reshaped = [
            owner for owner in changed if (is_on(owner) and owner not in self._prepared) or owner._prepare(self)
        ]
        self._require_schedule(switched, written)
        summed = {part.span.variable for part in switched if isinstance(part, Sum)}
        for part, owner in self._owner_of.items():
            reads_reshaped = any(group is owner or group is getattr(owner, "source", None) for group in reshaped)
            if reads_reshaped or (isinstance(part, Sum) and part.span.variable in summed):
                self._outdated.update(_family(part) if isinstance(part, Sum) else [part])
        for part in self._was_on:
            self._update(part, self._owner_of[part] in written)
        for clearer in self._clearers if summed else ():
            clearer.clear(self.neighbours())

    def _require_schedule(self, switched: list[b2.BrianObject], written: list[Any]) -> None:
        unlisted = [] if self.has_operations else [part for part in switched if part not in self._prepared]
        if unlisted:
            raise InputError(
                f"'{unlisted[0].name}' was inactive at the start of the run. Switch it on in a network_operation, or "
                "between two runs."
            )
        if stage := out_of_order(self.neighbours(), self.position):
            names = sorted({self._owner_of[part].name for part in [*switched, *written]})
            raise InputError(
                f"The change to {' and '.join(map(repr, names))} at t = {self.network.t} needs '{stage.name}' at "
                "another place in the step, or makes a value depend on itself. Make the change between two runs."
            )

    def _update(self, part: b2.BrianObject, has_new_delays: bool) -> None:
        was_on, self._was_on[part] = self._was_on[part], is_on(part)
        if not is_on(part):
            if was_on:
                self._off_since[part], self._shelved[part] = self.network.t_, part._code_objects[:]
                part._code_objects[:] = []
                _fall_silent(part)
            return
        if not was_on:
            _lose_spikes(part, self.network.t_ - self._off_since.pop(part))
            part._code_objects[:] = self._shelved.pop(part, [])
        if part not in self._prepared or (part in self._outdated and isinstance(part, ScheduledCode)):
            part.before_run(self.namespace)
        elif part in self._outdated and isinstance(part, CodeRunner):
            part.create_code_objects(self.namespace)
        if isinstance(part, SynapticPathway) and (has_new_delays or not was_on) and hasattr(part.queue, "prepare"):
            part.initialise_queue()
        self._prepared.add(part)
        self._outdated.discard(part)

    def finish(self) -> None:
        switched, written = self._changes()
        self.close()
        for name in sorted({self._owner_of[part].name for part in [*switched, *written]}):
            logger.warn(f"'{name}' was changed during the run, outside a network_operation. That counts from now on.")
        for part in self._prepared:
            if not is_on(part):  # Brian2 ends the run of active objects only
                part.after_run()
        try:
            for owner in self._owners:
                owner._check()
        except InputError:
            for member in self.neighbours():  # Brian2 will not come to them
                member.after_run()
            raise

    def close(self) -> None:
        """Undo what the supervision has changed in the network's objects, whatever ended the run."""
        if self._supervisors[0].run_ is not self:
            return
        self._stop_waiting()
        for operation, own in self._own_runs.items():
            vars(operation).pop("run", None)
            vars(operation).update({"run": own} if own else {})
        for clearer in self._clearers:
            clearer.after_run()
        for part, since in self._off_since.items():
            _lose_spikes(part, self.network.t_ - since)
        for supervisor, owner in zip(self._supervisors, self._owners, strict=True):
            supervisor.run_ = None
            owner._finish()


def _fall_silent(part: b2.BrianObject) -> None:
    """Clear the events of a threshold that is switched off, or the group would repeat the spikes of its last step."""
    if isinstance(part, Thresholder):
        part.group.variables[f"_{part.event}space"].set_value(0)


def _lose_spikes(part: b2.BrianObject, seconds: float) -> None:
    """Drop the spikes that fell due while a pathway was switched off. Brian2 would deliver them late."""
    if not isinstance(part, SynapticPathway) or part.codeobj is None:
        return
    steps = round(seconds / part.clock.dt_)
    if steps <= 0:
        return
    if is_standalone(part.variables):
        code = f"for (auto queue : brian::{part.name}.queue) for (long k = 0; k < {steps}; k++) queue->advance();"
        part.variables.device.insert_code("main", code)
        return
    head, slots = part.queue._full_state()
    left = [*slots[head:], *slots[:head]][steps:]
    part.queue._restore_from_full_state((0, left + [[] for _ in range(len(slots) - len(left))]))
