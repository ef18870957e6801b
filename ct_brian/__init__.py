"""A continuous-time neural simulator on Brian2."""

from importlib import import_module
from typing import Any

from wrapt import register_post_import_hook

# Each public name and its module. They are imported on first use, as Brian2 takes a second to load.
_EXPORTS = {
    "NeuronGroup": "ct_brian.language",
    "StateMonitor": "ct_brian.language",
    "Synapses": "ct_brian.language",
    "infer": "ct_brian.protocols.connectivity.infer",
    "load_model": "ct_brian.catalog.loading",
    "make_neuron": "ct_brian.catalog.loading",
    "make_rule": "ct_brian.catalog.loading",
    "run_experiment": "ct_brian.runs.experiment",
    "sweep": "ct_brian.runs.sweep",
    "DivergedError": "ct_brian.errors",
    "InputError": "ct_brian.errors",
    "TasksFailedError": "ct_brian.errors",
}

__all__ = sorted(_EXPORTS)


def __getattr__(name: str) -> Any:
    if name not in _EXPORTS:
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
    return getattr(import_module(_EXPORTS[name]), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_EXPORTS})


# The device is registered as soon as Brian2 is loaded, whichever of the two packages is imported first.
register_post_import_hook(lambda _: import_module("ct_brian.engine.device"), "brian2")
