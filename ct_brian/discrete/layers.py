"""A neuron file as a layer whose output is computed once a step, with the slope that back-propagation needs."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import sympy
from brian2 import Clock, Equations
from brian2.parsing.sympytools import str_to_sympy, sympy_to_str

from ct_brian.catalog.build import build_neurons
from ct_brian.catalog.models import Neuron
from ct_brian.errors import InputError


@dataclass(frozen=True)
class Activation:
    """A neuron's output function f, of its input if it is static and of its one state variable if it is not."""

    output: str
    """The expression for `o`."""
    slope: str
    """The expression for f', to evaluate once `o` is set."""
    limits: tuple[float, float]
    """The least and the greatest output."""


def activation(neuron: Neuron, *, centred: bool = False) -> Activation:
    """The neuron's output function. If `centred`, it is lowered to pass through zero.

    Examples:
        >>> function = activation(ct.load_neuron("static"), centred=True)
    """
    if neuron.spiking:
        raise InputError(f"{neuron.origin}: the neuron '{neuron.label}' fires spikes, so its output has no slope.")
    constants = tuple((name, float(value)) for name, value in neuron.parameters.items())
    found = _activation(neuron.parsed.text, constants, centred)
    if found is None:
        raise InputError(f"{neuron.origin}: to have a slope, 'o' must be a smooth function of I or of one variable.")
    return found


def build_layer(neuron: Neuron, size: int, clock: Clock, *, order: int, centred: bool = False, **options: Any) -> Any:
    """Neurons that set `o` and `o_slope` at this order of the slot "start". Options go to `build_neurons`."""
    function = activation(neuron, centred=centred)
    options["extra"] = f"o_slope : 1\n{options.get('extra', '')}"
    layer = build_neurons(neuron.with_parsed(neuron.parsed.declared("o")), size, clock=clock, **options)
    layer.run_regularly(f"o = {function.output}\no_slope = {function.slope}", when="start", order=order)
    return layer


@lru_cache
def _activation(equations: str, constants: tuple[tuple[str, float], ...], centred: bool) -> Activation | None:
    expressions = dict(Equations(f"{equations}\nI : 1").get_substituted_expressions(include_subexpressions=True))
    function = str_to_sympy(expressions["o"].code if "o" in expressions else "o")
    function = function.subs({str_to_sympy(name): value for name, value in constants})
    if len(function.free_symbols) != 1:
        return None
    (drive,) = function.free_symbols
    slope = function.diff(drive)
    if slope.has(sympy.Derivative, sympy.Subs) or drive.name == "o":
        return None
    rest = function.subs(drive, 0) if centred else 0
    # In terms of the output, the slope of a sigmoid costs no second exponential and cannot overflow.
    level = str_to_sympy("o") + rest
    if sympy.cancel(slope - function * (1 - function)) == 0:
        slope = level * (1 - level)
    low, high = sorted(float(function.subs(drive, far).evalf() - rest) for far in (-1e300, 1e300))
    return Activation(sympy_to_str(function - rest), sympy_to_str(slope), (low, high))
