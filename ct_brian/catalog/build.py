"""The one place where neurons and rules become Brian2 objects, and where their faults are traced to their files."""

import re
from collections.abc import Iterator, Mapping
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

import ct_brian.language as language
from ct_brian.catalog.expressions import NAME, parse_statements
from ct_brian.catalog.models import Model, Neuron, Rule
from ct_brian.catalog.quantities import unit_text
from ct_brian.errors import DivergedError, ModelError

_MISTAKES = (
    *(EquationError, DimensionMismatchError, UnsupportedEquationsException),
    *(ValueError, KeyError, SyntaxError, TypeError, NotImplementedError),
)
_LARGEST_STATE = 1e50
_built_from: WeakKeyDictionary[Any, Model] = WeakKeyDictionary()


def build_neurons(
    neuron: Neuron,
    size: int,
    *,
    I: str | None = None,
    extra: str = "",
    varying: Mapping[str, Any] | None = None,
    namespace: Mapping[str, Any] | None = None,
    **options: Any,
) -> Any:
    """A `ct.NeuronGroup` of this neuron, at its starting values.

    Args:
        neuron: The model.
        size: The number of neurons.
        I: An expression for the input. Without it, `I` is a variable to set or to sum into.
        extra: Further equations.
        varying: Parameters that differ between neurons, with their values. They become variables of the group.
        namespace: Constants and functions that `I` and `extra` use.
        **options: Passed to `ct.NeuronGroup`: `dt`, `name`, `method` and so on.
    """
    supplied = f"I = {I} : 1\n{extra}" if I else f"I : 1\n{extra}"
    equations, constants = _assemble(neuron, supplied, varying or {}, namespace or {})
    if neuron.spiking:
        threshold = " ".join(neuron.threshold.split())
        spikes = {"threshold": threshold, "reset": _code(neuron.reset), "refractory": neuron.refractory_period}
        options = spikes | options
    with _blamed_on(neuron):
        group = language.NeuronGroup(size, equations, namespace=constants, **_with_method(neuron, options))
        _start(group, neuron, {**(varying or {}), **neuron.starting_values()})
    return group


def build_synapses(
    rule: Rule,
    source: Any,
    target: Any,
    *,
    connect: Mapping[str, Any] | None = None,
    x: str | None = "o_pre",
    extra: str = "",
    on_pre: str = "",
    varying: Mapping[str, Any] | None = None,
    namespace: Mapping[str, Any] | None = None,
    **options: Any,
) -> Any:
    """A connected `ct.Synapses` that runs this rule, at its starting values.

    Args:
        rule: The model. Its result is the variable `rule.readout` of the synapses.
        source: The presynaptic group.
        target: The postsynaptic group.
        connect: Arguments of `Synapses.connect`, such as `{"j": "i"}`. All to all by default.
        x: An expression for what the trace takes in. With `None`, `extra` defines `x`.
        extra: Further equations, such as weights and sums.
        on_pre: Further statements, run after the rule's own.
        varying: Parameters that differ between synapses, with their values. They become variables.
        namespace: Constants and functions that `x` and `extra` use.
        **options: Passed to `ct.Synapses`: `dt`, `name`, `method`, `delay`, `smoothing` and so on.
    """
    _require_spikes(rule, source, target)
    rule, varying = _unshadowed(rule, varying or {}, source, target)
    supplied = f"x = {x} : 1\n{extra}" if x else extra
    equations, constants = _assemble(rule, supplied, varying, namespace or {})
    if rule.smoothing is not None and options.get("smoothing") is None:
        options["smoothing"] = rule.smoothing
    options |= {"on_pre": _code(f"{rule.on_pre}\n{on_pre}"), "on_post": _code(rule.on_post)}
    with _blamed_on(rule):
        synapses = language.Synapses(source, target, equations, namespace=constants, **_with_method(rule, options))
        synapses.connect(**(connect or {}))
        _start(synapses, rule, {**varying, **rule.starting_values()})
    return synapses


def simulate(network: Network, duration: Any) -> None:
    """Runs a network. A mistake in a model names its file, and a NaN or an infinity raises `DivergedError`."""
    try:
        with np.errstate(all="ignore"):
            network.run(duration, namespace={})
    except BrianObjectException as error:
        model = _model_behind(network, error)
        if model is None or not isinstance(error.__cause__, _MISTAKES):
            raise
        with _blamed_on(model):
            raise error.__cause__ from None
    check_finite(network)


def check_finite(network: Network) -> None:
    """Raises `DivergedError` if a recording or a model's state is NaN, infinite or about to be. It says where."""
    objects = sorted(network.objects, key=lambda item: (isinstance(item, Synapses), item.name))
    models = {item.name: _built_from[item] for item in objects if item in _built_from}
    recorded = [fault for item in objects if isinstance(item, StateMonitor) for fault in _recorded_faults(item)]
    if recorded:
        time, _, owner, name = min(recorded)
        raise _diverged(models[owner].origin if owner in models else owner, name, f"at t = {time * second}")
    for item in (item for item in objects if item.name in models):
        for name in dict.fromkeys([*models[item.name].variables, *sorted(item.equations.diff_eq_names)]):
            variable = item.variables.get(name)
            if isinstance(variable, ArrayVariable) and (wild := _is_wild(variable.get_value())).any():
                raise _diverged(models[item.name].origin, name, f"at index {np.argmax(wild)} by t = {network.t}")


def _is_wild(values: np.ndarray) -> np.ndarray:
    return ~(np.abs(values) < np.float64(_LARGEST_STATE))


def _recorded_faults(monitor: StateMonitor) -> Iterator[tuple[float, bool, str, str]]:
    """When each recorded variable first went wild. Sorted, a neuron comes before the synapses that it spoils."""
    for name in monitor.record_variables:
        if (wild := _is_wild(monitor.variables[name].get_value()).any(axis=1)).any():
            yield monitor.t_[int(np.argmax(wild))], isinstance(monitor.source, Synapses), monitor.source.name, name


def _diverged(owner: str, name: str, where: str) -> DivergedError:
    return DivergedError(
        f"{owner}: '{name}' turned NaN or infinite {where}. Check its equation, or take a smaller time step."
    )


def _assemble(
    model: Model, supplied: str, varying: Mapping[str, Any], namespace: Mapping[str, Any]
) -> tuple[str, dict[str, Any]]:
    """The model's equations, on the lines that they have in its file, then the protocol's; and the constants."""
    theirs = {*re.findall(rf"^\s*(?:d(?={NAME}\s*/\s*dt\s*=))?({NAME})[^:]*:", supplied, re.MULTILINE), *namespace}
    for name in sorted(theirs & {*model.variables, *model.parameters}):
        raise ModelError(f"{model.origin}: this experiment uses the name '{name}' itself. Rename yours.")
    own = {line.number: line.text for line in model.lines}
    lines = [own.get(number, "#") for number in range(1, max(own) + 1)]
    declared = [f"{name} : {unit_text(model.parameters[name])} (constant)" for name in varying]
    constants = {name: value for name, value in model.parameters.items() if name not in varying}
    return "\n".join([*lines, supplied, *declared]), {**constants, **namespace}


def _code(statements: str) -> str | None:
    return "\n".join(line.text for line in parse_statements(statements)) or None


def _with_method(model: Model, options: dict[str, Any]) -> dict[str, Any]:
    return {"method": model.method, **options} if model.method else options


def _start(group: Any, model: Model, values: Mapping[str, Any]) -> None:
    _built_from[group] = model
    for name, value in values.items():
        group.state(name).set_item(slice(None), value, namespace={})


def _require_spikes(rule: Rule, source: Any, target: Any) -> None:
    for code, group in ((rule.on_pre, source), (rule.on_post, target)):
        if code and "spike" not in getattr(group, "events", {}):
            neuron = _built_from.get(group)
            silent = f"the neuron '{neuron.label}' fires none" if neuron else "this experiment has none"
            raise ModelError(f"{rule.origin}: the rule '{rule.label}' needs spikes, and {silent}.")


def _unshadowed(rule: Rule, varying: Mapping[str, Any], source: Any, target: Any) -> tuple[Rule, Mapping[str, Any]]:
    """Renames parameters that Brian2 would take for the neurons' variables, or refuse as a synapse's own."""
    taken = {*target.variables, *(f"{name}_post" for name in target.variables)}
    taken |= {f"{name}_pre" for name in source.variables}
    taken |= {name for name in varying if name in source.variables or name.endswith(("_pre", "_post"))}
    clashes = taken & rule.parameters.keys()
    if not clashes:
        return rule, varying

    def rename(code: Any) -> Any:
        return re.sub(rf"\b({'|'.join(clashes)})\b", r"\1_of_rule", code) if isinstance(code, str) else code

    renamed = {key: rename(getattr(rule, key)) for key in ("equations", "on_pre", "on_post")}
    renamed["parameters"] = {rename(name): value for name, value in rule.parameters.items()}
    renamed["initial"] = {name: rename(value) for name, value in rule.initial.items()}
    return rule.model_copy(update=renamed), {rename(name): values for name, values in varying.items()}


def _model_behind(network: Network, error: BrianObjectException) -> Model | None:
    """The model of the object that raised, whose name starts with that of its owner."""
    owners = [item for item in network.objects if item in _built_from and error._brian_objname.startswith(item.name)]
    return _built_from[max(owners, key=lambda item: len(item.name))] if owners else None


@contextmanager
def _blamed_on(model: Model) -> Iterator[None]:
    try:
        yield
    except _MISTAKES as error:
        raise ModelError(_in_terms_of_files(model, error.args[0] if isinstance(error, KeyError) else error)) from error


def _in_terms_of_files(model: Model, cause: object) -> str:
    """A message about Brian2 objects, with their models' files and labels in place of their automatic names."""
    message = " ".join(str(cause).split())
    labels = {group.name: built.label for group, built in _built_from.items()}
    message, named = re.subn(r"^(Synapses|NeuronGroup) '\w+'(?=[,:] )", "", message)
    message = re.sub(r"'(\w+)'", lambda found: f"'{labels.get(found[1], found[1])}'", message)
    if re.fullmatch(NAME, message):
        message = f"the neurons of this experiment have no variable for '{message}'."
    if "expected unit hertz (unit is 1)" in message:
        message += ' Divide it by a time, such as ms, or give a parameter its unit, as in tau = "20 ms".'
    if "smoothing=" in message:
        message += ' It is a key of a rule\'s file, smoothing = "2 ms", or else --set rule.smoothing=2ms.'
    return f"{model.origin}{'' if named else ': '}{message}"
