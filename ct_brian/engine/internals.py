"""All private attributes and functions of Brian2 that the engine uses, so that a release is checked in one place."""

import inspect
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import brian2 as b2
import numpy as np
from brian2.core import clocks as clock_module
from brian2.core.variables import ArrayVariable
from brian2.devices.device import runtime_device
from brian2.groups.group import Group
from brian2.utils import caching

# Taken when the device is registered, because test suites and users replace entries of Brian2's table.
STOCK_FUNCTIONS = {id(function): (name, function) for name, function in b2.DEFAULT_FUNCTIONS.items()}

QueueState = tuple[int, list[list[int]]]  # the present slot, and the synapses that wait in each


_stock_key = caching._hashable
_OWN_KEY = {str, int, bool, float, type(None), type, b2.units.fundamentalunits.Dimension, np.dtypes.Float64DType}


def _quick_key(obj: Any) -> Any:
    kind = type(obj)
    if kind is dict:
        return frozenset([(_quick_key(key), _quick_key(value)) for key, value in obj.items()])
    if kind in _OWN_KEY:
        return obj
    parts = obj if kind is tuple else obj._state_tuple if isinstance(obj, caching.CacheKey) else None
    return _stock_key(obj) if parts is None else tuple([p if type(p) in _OWN_KEY else _quick_key(p) for p in parts])


def quicken_cache_keys() -> None:
    """Give Brian2's caches the same keys by a shorter way. Making them is a third of preparing a small network."""
    caching._hashable = _quick_key


def code_objects(obj: b2.BrianObject) -> list[Any]:
    return obj._code_objects


def runs_python(obj: b2.BrianObject) -> bool:
    """Whether an object has a `run` of its own, as a network operation does. A streaming monitor's is not needed."""
    return getattr(obj.run, "__func__", None) is not b2.BrianObject.run and not hasattr(type(obj), "after_recording")


def has_run(obj: b2.BrianObject) -> bool:
    return obj._network is not None


def is_stock_clock(clock: Any) -> bool:
    return type(clock) in (b2.Clock, getattr(clock_module, "EventClock", None))


def clock_end(clock: Any) -> int:
    return int(clock._i_end)


def steps_to_go(clock: Any) -> int:
    return clock_end(clock) - int(clock.variables["timestep"].get_value()[0])


def event_times(clock: Any) -> np.ndarray | None:
    """The times of an event clock, ending with infinity; None for a regular clock."""
    return None if isinstance(clock, b2.Clock) else clock.variables["times"].get_value()


def same_time_tolerance(first: Any, second: Any) -> float:
    steps = [clock.dt_ for clock in (first, second) if isinstance(clock, b2.Clock)]
    return min(steps) * b2.Clock.epsilon_dt if steps else first.epsilon


def set_clocks(network: b2.Network, clocks: list[Any]) -> None:
    network._clocks = set(clocks)


@contextmanager
def schedule_at_hand(network: b2.Network) -> Iterator[None]:
    """Look the network's schedule up once. Brian2 does so at each sort of the objects: a quarter of a short run."""
    own, network._schedule = network._schedule, network.schedule
    try:
        yield
    finally:
        network._schedule = own


def is_running() -> bool:
    return b2.Network._globally_running


def set_running(running: bool) -> None:
    """While this is set, Brian2's handler turns Ctrl-C into a request to stop."""
    b2.Network._globally_running = running


def must_stop(network: b2.Network) -> bool:
    return network._stopped or b2.Network._globally_stopped


def stop_if_overdue(network: b2.Network, device: Any, elapsed: float) -> None:
    if device._maximum_run_time is not None and elapsed > float(device._maximum_run_time):
        network._stopped = True


def record_run(
    network: b2.Network, device: Any, elapsed: float, fraction: float, profile: dict[str, float] | None
) -> None:
    device._last_run_time = elapsed
    device._last_run_completed_fraction = fraction
    network._profiling_info = None if profile is None else [(name, time * b2.second) for name, time in profile.items()]


def warn_of_invalid_states(objects: list[b2.BrianObject]) -> None:
    for obj in objects:
        names = getattr(getattr(obj, "equations", None), "diff_eq_names", ()) if isinstance(obj, Group) else ()
        arrays = [obj.variables[name].get_value() for name in names]
        with np.errstate(all="ignore"):
            is_sound = all(np.dot(array, array) < 1e100 for array in arrays)  # one pass, where Brian2 makes four
        if not is_sound:
            obj._check_for_invalid_states()


def arrays_of(obj: b2.BrianObject) -> list[Any]:
    return [var for var in getattr(obj, "variables", {}).values() if isinstance(var, ArrayVariable)]


def unproxied(obj: Any) -> Any:
    """The object behind a weak proxy; None if it is gone."""
    try:
        return obj.__repr__.__self__
    except ReferenceError:
        return None


def set_identity(network: b2.Network, identity: Any) -> None:
    network._id = identity


def has_state(obj: Any) -> bool:
    return hasattr(obj, "_full_state")


def saved_state(obj: Any) -> Callable[[], None]:
    """A function that puts the object back as it is now, and does not keep it alive."""
    return partial(type(obj)._restore_from_full_state, weakref.proxy(obj), obj._full_state())


def settings_of(obj: b2.BrianObject, usable: Callable[[Any], dict[str, Any]]) -> dict[str, Any]:
    """What a script can change of an object between runs, beside its variables."""
    settings = {
        name: vars(obj)[name] for name in ("_active", "_when", "_order", "_spikes_changed") if name in vars(obj)
    }
    if isinstance(obj, b2.SpikeGeneratorGroup):
        settings |= {name: np.copy(vars(obj)[name]) for name in ("_spike_time", "_neuron_index")}
    return settings | ({"namespace": usable(obj.namespace)} if vars(obj).get("namespace") else {})


def apply_settings(obj: b2.BrianObject, settings: dict[str, Any]) -> None:
    for name, value in settings.items():
        if name == "namespace":
            obj.namespace.update(value)
        else:
            vars(obj)[name] = value


def grown_by_connect(synapses: Any) -> list[Any]:
    return [*(synapses.variables[name] for name in ("N", "N_incoming", "N_outgoing")), *synapses._registered_variables]


def numpy_statements(code: Any) -> tuple[dict[str, str], dict[str, str]]:
    """The Python text of each block of a code object: what is done once, and what for each element."""
    template = getattr(b2.NumpyCodeObject.templater, code.template_name)
    generator = b2.NumpyCodeObject.generator_class(
        variables=code.variables,
        variable_indices=code.variable_indices,
        owner=code.owner,
        iterate_all=template.iterate_all,
        codeobj_class=b2.NumpyCodeObject,
        name=code.name,
        template_name=code.template_name,
        override_conditional_write=code.recipe.unconditional,
        allows_scalar_write=template.allows_scalar_write,
    )
    once, each, _ = generator.translate(code.recipe.blocks, dtype=b2.prefs.core.default_float_dtype)
    return tuple({name: "\n".join(lines) for name, lines in blocks.items()} for blocks in (once, each))  # type: ignore[return-value]


def add_synapses(synapses: Any, pieces: list[tuple[np.ndarray, np.ndarray]]) -> None:
    """Each piece has the sources and the targets, as indices into the whole groups."""
    old = len(synapses)
    synapses._resize(old + sum(len(sources) for sources, _ in pieces))
    for side, name in enumerate(("_synaptic_pre", "_synaptic_post") if pieces else ()):
        np.concatenate([piece[side] for piece in pieces], out=synapses.variables[name].get_value()[old:])
    synapses._update_synapse_numbers(old)


def is_state(array: np.ndarray) -> bool:
    """Whether an array shares its memory with a variable, as `group.v[:]` does."""
    return any(np.may_share_memory(array, var.get_value()) for var in list(b2.get_device().arrays))


def is_delay(variable: Any) -> bool:
    """Whether a variable holds delays. From Brian2 2.11, those of a pathway have a name such as `_pre_delay`."""
    name = variable.name
    return name.endswith("delay") and variable.constant and (name == "delay" or name.startswith("_"))


def delays(pathway: Any) -> Any:
    """The variable that holds a pathway's delays."""
    return pathway._delays


def queue_state(queue: Any) -> QueueState:
    return queue._full_state()


def queue_neurons(queue: Any) -> tuple[int, int]:
    return queue._state_tuple[:2]


def set_queue_state(queue: Any, state: QueueState) -> None:
    queue._restore_from_full_state(state)


class QueueStandIn:
    """What `store` and `restore` need of a spike queue."""

    def state(self) -> QueueState:
        raise NotImplementedError

    def set_state(self, state: QueueState) -> None:
        raise NotImplementedError

    def _full_state(self) -> QueueState:
        return self.state()

    def _restore_from_full_state(self, state: QueueState | None) -> None:
        self.set_state(state or (0, []))


def binomial_parameters(function: b2.BinomialFunction) -> dict[str, Any]:
    """`n` and `p`, or the `loc` and `scale` of the normal approximation."""
    return dict(inspect.getclosurevars(function.implementations["numpy"].get_code(None)).nonlocals)


def python_body(function: b2.Function, owner: Any) -> Any:
    """The Python function that the numpy target would call, without Brian2's unit checks around it."""
    code = function.implementations[b2.NumpyCodeObject].get_code(owner)
    if getattr(code, "__qualname__", "").endswith("add_numpy_implementation.<locals>.wrapper_function"):
        code = inspect.getclosurevars(code).nonlocals["orig_func"]
    return without_unit_checks(code)


def without_unit_checks(function: Any) -> Any:
    return getattr(function, "_orig_func", function)


def declares_units(value: Any) -> bool:
    """Whether it is a Python function that equations can call."""
    return callable(value) and hasattr(value, "_arg_units")


def return_type(function: b2.Function) -> str:
    return "boolean" if function._returns_bool else function._return_type


def argument_types(function: b2.Function) -> list[str]:
    return [
        "boolean" if unit is bool else kind for unit, kind in zip(function._arg_units, function._arg_types, strict=True)
    ]


def other_targets(function: Any) -> list[str]:
    """The targets beside numpy for which a user's function has code of its own."""
    if not isinstance(function, b2.Function) or id(function) in STOCK_FUNCTIONS:
        return []
    if isinstance(function, b2.TimedArray | b2.BinomialFunction):
        return []
    names = (getattr(target, "class_name", target) for target in function.implementations)
    return sorted(str(name) for name in names if name != "numpy")


def has_cython_body(function: Any) -> bool:
    """Whether this is a user's function whose Cython code Brian2 itself would run. Its Python body may be a dummy."""
    return "cython" in other_targets(function) and runtime_device.code_object_class().class_name == "cython"
