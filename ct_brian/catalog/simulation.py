"""Runs networks of models, and traces a mistake or a divergence to the model's file."""

import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from brian2 import Network, StateMonitor, Synapses, second
from brian2.core.base import BrianObjectException
from brian2.core.variables import ArrayVariable
from brian2.equations.equations import EquationError
from brian2.stateupdaters.base import UnsupportedEquationsException
from brian2.units.fundamentalunits import DimensionMismatchError

from ct_brian.catalog.expressions import NAME
from ct_brian.catalog.models import Model
from ct_brian.errors import DivergedError, ModelError

_MISTAKES = (
    *(EquationError, DimensionMismatchError, UnsupportedEquationsException),
    *(ValueError, KeyError, SyntaxError, TypeError, NotImplementedError),
)
_LARGEST_STATE = 1e50
built_from: WeakKeyDictionary[Any, Model] = WeakKeyDictionary()
"""The model of each group that was built from one."""


def simulate(network: Network, duration: Any) -> None:
    """Runs a network. A mistake in a model names its file, and a NaN or an infinity raises `DivergedError`.

    Unlike `Network.run`, it takes no constants from the calling script: give those as a group's `namespace`.

    Examples:
        >>> ct.simulate(Network(ct.build_neurons("lag", 10, I="sin(2*pi*5*Hz*t)")), 100*ms)
    """
    try:
        with np.errstate(all="ignore"):
            network.run(duration, namespace={})
    except BrianObjectException as error:
        if not isinstance(error.__cause__, _MISTAKES) or not (mistake := as_model_error(error, network.objects)):
            raise
        raise mistake from error.__cause__
    check_finite(network)


def check_finite(network: Network) -> None:
    """Raises `DivergedError` if a recording or a model's state is NaN, infinite or about to be. It says where."""
    objects = sorted(network.objects, key=lambda item: (isinstance(item, Synapses), item.name))
    models = {item.name: built_from[item] for item in objects if item in built_from}
    recorded = [fault for item in objects if isinstance(item, StateMonitor) for fault in _recorded_faults(item)]
    if recorded:
        time, _, owner, name = min(recorded)
        if name == "readout" and owner in models:
            name = getattr(models[owner], "readout", name)
        raise _diverged(models[owner].origin if owner in models else owner, name, f"at t = {time * second}")
    for item in (item for item in objects if item.name in models):
        for name in dict.fromkeys([*models[item.name].variables, *sorted(item.equations.diff_eq_names)]):
            variable = item.variables.get(name)
            if isinstance(variable, ArrayVariable) and (wild := _is_wild(variable.get_value())).any():
                raise _diverged(models[item.name].origin, name, f"at index {np.argmax(wild)} by t = {network.t}")


def _is_wild(values: np.ndarray) -> np.ndarray:
    return ~(np.abs(values) < np.float64(_LARGEST_STATE))


def _recorded_faults(monitor: StateMonitor) -> Iterator[tuple[float, bool, str, str]]:
    """When each recorded variable first diverged. At equal times, a neuron sorts before the synapses that read it."""
    for name in monitor.record_variables:
        if (wild := _is_wild(monitor.variables[name].get_value()).any(axis=1)).any():
            yield monitor.t_[int(np.argmax(wild))], isinstance(monitor.source, Synapses), monitor.source.name, name


def _diverged(owner: str, name: str, where: str) -> DivergedError:
    return DivergedError(
        f"{owner}: '{name}' turned NaN or infinite {where}. Check its equation, or take a smaller time step."
    )


def as_model_error(error: BrianObjectException, objects: Iterable[Any]) -> ModelError | None:
    """The error's cause in terms of a model's file, if one of these objects raised it and was built from a model."""
    # The name of a part, such as a state updater, starts with that of its owner.
    owners = [item for item in objects if item in built_from and error._brian_objname.startswith(item.name)]
    if not owners:
        return None
    owner, cause = max(owners, key=lambda item: len(item.name)), error.__cause__
    if isinstance(cause, ModelError):
        return cause
    return ModelError(_in_terms_of_files(built_from[owner], cause, getattr(owner, "_added", ())))


@contextmanager
def blamed_on(model: Model, added: Collection[str] = (), mistakes: Any = _MISTAKES) -> Iterator[None]:
    """Turns Brian2's complaints about equations into a `ModelError` that names the model's file.

    `added` are the names that the caller's code brings beside the model's. A complaint about those is the caller's.
    """
    try:
        yield
    except ModelError:
        raise
    except mistakes as error:
        raise ModelError(_in_terms_of_files(model, error, added)) from error


def _is_about_added_code(message: str, model: Model, added: Collection[str]) -> bool:
    """By the equation that the message names, or else by a name in the code that it quotes."""
    if subject := re.search(r"(?:subexpression|defining variable|equation for) '?(\w+)", message):
        return subject[1] in added
    quoted = " ".join(re.findall(rf"'[^']*'|\"[^\"]*\"|statement failed: [^^]*|^{NAME}$", message))
    return any(name in added and name not in model.parsed.reads for name in re.findall(NAME, quoted))


def _in_terms_of_files(model: Model, cause: object, added: Collection[str]) -> str:
    """A message about Brian2 objects, with their models' files and labels in place of their automatic names."""
    message = " ".join(str(cause.args[0] if isinstance(cause, KeyError) else cause).split()).replace(": %", ": ")
    origin = model.origin
    if _is_about_added_code(message, model, added):
        origin, message = f"The code added to {origin}", re.sub(r" \(line \d+\)", "", message)
    message = re.sub(r"(?<=\w)_of_rule_*\b", "", message)
    labels = {group.name: built.label for group, built in built_from.items()}
    message, named = re.subn(r"^(Synapses|NeuronGroup) '\w+'(?=[,:] )", "", message)
    message = re.sub(r"'(\w+)'", lambda found: f"'{labels.get(found[1], found[1])}'", message)
    if re.fullmatch(NAME, message):
        message = f"the neurons of this experiment have no variable for '{message}'."
    if "expected unit hertz (unit is 1)" in message:
        message += ' Divide it by a time, such as ms, or give a parameter its unit, as in tau = "20 ms".'
    if "smoothing=" in message:
        message += ' It is a key of a rule\'s file, smoothing = "2 ms", or else --set rule.smoothing=2ms.'
    return f"{origin}{'' if named else ': '}{message}"
