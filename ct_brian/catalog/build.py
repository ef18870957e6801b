"""Neurons and synapses for a script, from the name of a model, its file, or the model itself."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from ct_brian.catalog.groups import ModelNeurons, ModelSynapses
from ct_brian.catalog.loading import load_neuron, load_rule
from ct_brian.catalog.models import Neuron, Rule
from ct_brian.catalog.simulation import simulate

__all__ = ["build_neurons", "build_synapses", "simulate"]

_NO_RULE = Rule(label="synapses", origin="synapses", equations="readout = 0 : 1", readout="readout")


def build_neurons(
    neuron: str | Path | Neuron,
    size: int,
    *,
    I: str | float | None = None,
    extra: Any = "",
    copies: int | None = None,
    varying: Mapping[str, Any] | None = None,
    namespace: Mapping[str, Any] | None = None,
    **options: Any,
) -> Any:
    """A `ct.NeuronGroup` of this neuron, at its starting values.

    Examples:
        >>> cells = ct.build_neurons("lag", 100, I="feedback + sin(2*pi*5*Hz*t + i)", extra="feedback : 1")

    Args:
        neuron: The name of a model that ships, the path of a file, or a loaded model.
        size: The number of neurons.
        I: An expression for the input. Without it, `I` is a variable to set or to sum into.
        extra: Further equations.
        copies: Makes this many independent copies of the group, side by side: neuron `k` of copy `c` has the index
            `k*copies + c`. In equations `i` and `N` then refer to one copy, and `copy_index` says which.
        varying: Parameters that become variables, with a value for each neuron. With `copies`, give a value for each
            copy, or an array indexed [neuron, copy].
        namespace: Constants and functions that `I` and `extra` use.
        **options: Passed to `ct.NeuronGroup`: `dt`, `name`, `method` and so on. A `reset` runs after the model's.
    """
    arguments = {"I": I, "extra": extra, "copies": copies, "varying": varying, "namespace": namespace}
    return ModelNeurons(size, load_neuron(neuron), **arguments, **options)


def build_synapses(
    rule: str | Path | Rule | None,
    source: Any,
    target: Any,
    *,
    connect: Mapping[str, Any] | str | Literal[False] | None = None,
    x: str | None = None,
    reward: str | None = None,
    extra: Any = "",
    on_pre: Any = "",
    on_post: Any = "",
    copies: int | None = None,
    varying: Mapping[str, Any] | None = None,
    namespace: Mapping[str, Any] | None = None,
    **options: Any,
) -> Any:
    """A connected `ct.Synapses` that runs this rule, at its starting values.

    Your equations and statements, monitors and Python all find the rule's result as `readout`, whatever its file
    calls it. A name that you define is yours, even if the rule has it too.

    Examples:
        >>> cells = ct.build_neurons("lag", 100, I="feedback + sin(2*pi*5*Hz*t + i)", extra="feedback : 1")
        >>> links = ct.build_synapses("signed", cells, cells, connect="i != j", delay=2*ms, extra='''
        ...     dw/dt = readout/second : 1 (clock-driven)
        ...     feedback_post = w*o_pre : 1 (summed)''')

    Args:
        rule: The name of a rule that ships, the path of a file, or a loaded rule. With `None` there is only your code.
        source: The presynaptic group.
        target: The postsynaptic group.
        connect: A condition, or the arguments of `Synapses.connect`, such as `{"p": 0.1}`. All to all by default.
            With `False`, call `connect` yourself.
        x: An expression for what the rule takes in. By default `extra` defines it, or else it is `o_pre`.
        reward: An expression for `reward`, if the rule reads that.
        extra: Further equations, such as weights and sums.
        on_pre: Further statements, run after the rule's own.
        on_post: Likewise.
        copies: The copies, by default those of the source or target. Each gets the same connections, and a group
            without copies is shared by all. Synapse `k` of copy `c` has the index `k*copies + c`.
        varying: Parameters that become variables, with a value for each synapse. With `copies`, give a value for each
            copy, or an array indexed [synapse, copy].
        namespace: Constants and functions that your code uses.
        **options: Passed to `ct.Synapses`: `dt`, `name`, `method`, `delay`, `smoothing` and so on.
    """
    code = {"x": x, "reward": reward, "extra": extra, "on_pre": on_pre, "on_post": on_post, "namespace": namespace}
    model = _NO_RULE if rule is None else load_rule(rule)
    synapses = ModelSynapses(source, target, model, copies=copies, varying=varying, **code, **options)
    if connect is not False:
        synapses.connect(level=1, **{"condition": connect} if isinstance(connect, str | bool) else connect or {})
    return synapses
