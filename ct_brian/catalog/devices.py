"""Runs code on a chosen device, and leaves the caller's device, clock, seed and preferences as they were."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from importlib.util import find_spec
from tempfile import TemporaryDirectory

import brian2
import numpy as np
from brian2.devices.cpp_standalone.device import CPPStandaloneDevice
from brian2.devices.device import get_device, reset_device, runtime_device

from ct_brian.errors import InputError, did_you_mean

ENGINE = "ct_brian"
DEVICES = (ENGINE, "strict", "jax", "numpy", "cython", "cpp_standalone")
"""`strict` is the engine, with an error wherever it would fall back to Brian2. `jax` is its back end for a GPU."""

# Advice meant for the author of a script, and a warning of NaN, which is an error here.
_CHATTY_LOGGERS = (
    "brian2.stateupdaters.base.method_choice",
    "brian2.synapses.synapses.clock_driven",
    "brian2.groups.group.invalid_values",
)
_enclosing: ContextVar[tuple[str, int | None]] = ContextVar("device", default=(ENGINE, None))


def check_device(name: str) -> None:
    """Refuses a name that is not in `DEVICES`, and a device whose extra is not installed."""
    if name not in DEVICES:
        raise InputError(f"There is no device '{name}'.{did_you_mean(name, DEVICES)} Choose from {', '.join(DEVICES)}.")
    if name == "jax" and not find_spec("jax"):
        raise InputError("The device 'jax' needs an extra. In a clone of ct_brian, run: pip install '.[jax]'")


@contextmanager
def using_device(name: str | None = None, *, seed: int | None = None, threads: int | None = None) -> Iterator[None]:
    """Switches to a device with a new default clock and float64, until the block ends.

    Examples:
        >>> with ct.using_device("ct_brian", seed=1):
        ...     cells = ct.build_neurons("lag", 10, I="1")
        ...     ct.simulate(Network(cells), 10*ms)

    Args:
        name: One of `DEVICES`. By default that of an enclosing block, or else the engine.
        seed: Seeds Brian2, and with it `np.random`.
        threads: The most threads that the engine may use. By default as in an enclosing block.
    """
    name, threads = name or _enclosing.get()[0], threads or _enclosing.get()[1]
    check_device(name)
    token = _enclosing.set((name, threads))
    try:
        with isolated(name, seed=seed, threads=threads):
            yield
    finally:
        _enclosing.reset(token)


@contextmanager
def isolated(name: str, *, seed: int | None = None, threads: int | None = None) -> Iterator[None]:
    """As `using_device`, but blocks inside this one still default to the engine."""
    with ExitStack() as undo:
        undo.callback(_restore_preferences, dict(brian2.prefs))
        undo.callback(runtime_device.set_random_state, runtime_device.get_random_state())
        brian2.prefs.core.default_float_dtype = np.float64
        # Brian2 would end a run early at Ctrl-C and carry on, so that a part would pass for the whole.
        brian2.prefs.core.stop_on_keyboard_interrupt = False
        if "logging.warn_for_unused_objects" in brian2.prefs:  # costs a full garbage collection at each run()
            brian2.prefs.logging.warn_for_unused_objects = False
        brian2.prefs.codegen.target = "cython" if name == "cython" else "numpy"
        for logger in map(logging.getLogger, _CHATTY_LOGGERS):
            undo.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.ERROR)
        _activate(name, threads, undo)
        device = get_device()
        undo.callback(setattr, device, "defaultclock", device.defaultclock)
        device.defaultclock = brian2.Clock(dt=0.1 * brian2.ms, name="defaultclock")
        if seed is not None:
            np.random.seed(seed)
            brian2.seed(seed)
        yield


def _activate(name: str, threads: int | None, undo: ExitStack) -> None:
    if name in (ENGINE, "strict", "jax"):
        backend = {"backend": "jax"} if name == "jax" else {}
        brian2.set_device(ENGINE, strict=name == "strict", threads=threads, **backend)
        undo.callback(reset_device)
        undo.callback(get_device().set_random_state, get_device().get_random_state())
    elif name == "cpp_standalone":
        brian2.set_device(CPPStandaloneDevice(), directory=undo.enter_context(TemporaryDirectory()), with_output=False)
        undo.callback(reset_device)
    else:
        brian2.set_device("runtime")
        undo.callback(reset_device)


def _restore_preferences(saved: dict[str, object]) -> None:
    for key, value in saved.items():
        if brian2.prefs[key] is not value:
            brian2.prefs[key] = value
