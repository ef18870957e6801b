"""The settings that the STDP experiments share, and what a model's file may ask of them."""

from collections.abc import Iterable, Mapping
from typing import Any, ClassVar, Self

from brian2 import ms
from pydantic import Field, PositiveFloat

from ct_brian import BaseSettings, Duration, InputError, Neuron, Rule, Value, errors_at, load_neuron

SIGNALS = {"tau_pre": {"x", "dx", "o_pre", "do_pre"}, "tau_post": {"o_post", "do_post"}}
"""Each decay, and the names through which a rule feels it."""


class _Asked(BaseSettings):
    """The table `[pairing]` of a model's file."""

    tau_pre: Duration | None = None
    tau_post: Duration | None = None
    scale: float | None = None
    pulse: Duration | None = None
    neuron: str | None = None


class SignalSettings(BaseSettings):
    """How spikes become the signals that a continuous rule reads."""

    usual: ClassVar[dict[str, Any]] = {"tau_pre": 16.8 * ms, "tau_post": 33.7 * ms, "pulse": 40 * ms, "scale": 1.0}
    """What holds where neither the experiment nor a model's `[pairing]` says otherwise."""

    tau_pre: Duration | None = None
    """The decay of x, which steps up by 1 at each presynaptic spike. By default the rule's, or 16.8 ms."""
    tau_post: Duration | None = None
    """The decay of the output o, in place of the neuron's `tau_o`. By default the rule's, or 33.7 ms."""
    jump: PositiveFloat = 1.0
    """The step of o at a postsynaptic spike: it replaces the neuron's `jump`."""
    dt: Duration = "0.1 ms"
    """The time step."""

    def suited_to(self, *models: Rule | Neuron) -> Self:
        """With a value for each setting that was left open: that of the first model to ask for one, or the usual."""
        asked = [_asked(model) for model in models]
        chosen = {}
        for name in self.usual.keys() & type(self).model_fields.keys():
            values = [getattr(source, name) for source in (self, *asked)]
            chosen[name] = next((value for value in values if value is not None), self.usual[name])
        return self.model_copy(update=chosen)

    def steps(self, time: Any) -> int:
        """A time as a whole number of steps."""
        return round(float(time / self.dt))


class BenchSettings(SignalSettings):
    """The settings of every run of spike patterns."""

    settle: Duration | None = None
    """The time from a pattern's last spike until the rule is read. By default 12 times the longer decay."""
    pulse: Duration | None = None
    """The input that makes a neuron fire, times its duration of one step. By default the neuron's, or 40 ms."""
    epsp: Value | None = None
    """How far one presynaptic spike raises the neuron's `v` at its peak, such as 1 mV. By default not at all."""
    epsp_decay: Duration = "3 ms"
    """The decay of the input that causes the EPSP."""
    holding: float = 0
    """A steady input. At 1, the neurons that ship just keep firing."""
    clamp: Value | None = None
    """A value at which the neuron's `v` is held, such as -30 mV."""
    reward: float = 1
    """The steady value of `reward`, for a rule that reads it."""
    noise_repeats: int = Field(default=20, ge=2, le=100_000)
    """Over how many independent runs a rule or neuron with noise is averaged."""

    @property
    def settling_time(self) -> Any:
        """`settle`, or its default."""
        decays = (getattr(self, name) or self.usual[name] for name in SIGNALS)
        return 12 * max(decays) if self.settle is None else self.settle


def _asked(model: Rule | Neuron) -> _Asked:
    return _Asked.parse(model.pairing, f"{model.origin}, pairing")


def signals_read(rule: Rule) -> list[str]:
    """Which of `tau_pre` and `tau_post` shape a signal that the rule reads."""
    read = rule.parsed.reads - rule.parameters.keys()
    return [name for name, names in SIGNALS.items() if names & read]


def filters_spikes(neuron: Neuron) -> bool:
    """Whether the experiments can shape the neuron's output, through its parameters `tau_o` and `jump`."""
    return {"tau_o", "jump"} <= neuron.parameters.keys()


def variables_read(rule: Rule, neuron: Neuron) -> list[str]:
    """What the rule reads of the neuron, other than its spikes and their filtered train."""
    read = rule.parsed.reads - rule.parameters.keys() - rule.parsed.equations.keys()
    known = {*neuron.variables, "I", "lastspike", "not_refractory"}
    names = {name.removesuffix("_post") for name in read if name.endswith("_post")}
    names = {name[1:] if name not in known and name[0] == "d" and name[1:] in known else name for name in names}
    return sorted(names - {"i", "N"} - ({"o"} if filters_spikes(neuron) else set()))


def neuron_for(rule: Rule, neuron: Neuron) -> Neuron:
    """The neuron, unless it lacks what the rule reads and the rule's file names another."""
    own = _asked(rule).neuron
    lacking = [name for name in variables_read(rule, neuron) if name not in {*neuron.variables, "I"}]
    if not lacking or own is None:
        return neuron
    with errors_at(f"{rule.origin}, pairing"):
        return load_neuron(own)


def pairs_of(rules: Mapping[str, Rule], neurons: Mapping[str, Neuron]) -> dict[tuple[str, str], Neuron]:
    """The neuron of each task, by the labels of its rule and of that neuron."""
    chosen = ((label, neuron_for(rule, neuron)) for neuron in neurons.values() for label, rule in rules.items())
    return {(label, neuron.label): neurons.get(neuron.label, neuron) for label, neuron in chosen}


def unused_keys(rules: Iterable[Rule], neurons: Iterable[Neuron], settings: SignalSettings) -> dict[str, str]:
    """The keys that cannot act with these models, each with the reason."""
    rules, neurons = list(rules), list(neurons)
    unused = {}
    for neuron in neurons:
        for name, setting in (("tau_o", "tau_post"), ("jump", "jump")):
            unused[f"{neuron.label}.{name}"] = f"This experiment shapes the neuron's output itself: set {setting}."
    read = {name for rule in rules for name in signals_read(rule)}
    if "tau_pre" not in read:
        unused["tau_pre"] = "No rule here reads x. Set a parameter of a rule as RULE.NAME."
    if "tau_post" not in read or (neurons and not any(map(filters_spikes, neurons))):
        reason = (
            "No rule here reads o_post of a neuron that has the parameters 'tau_o' and 'jump'. Set a parameter of a "
            "model as MODEL.NAME."
        )
        unused |= dict.fromkeys(("tau_post", "jump"), reason)
    if isinstance(settings, BenchSettings):
        if not any(model.is_random for model in (*rules, *neurons)):
            unused |= dict.fromkeys(("seeds", "noise_repeats"), "No model here has noise.")
        if not any(variables_read(rule, neuron) for rule in rules for neuron in neurons):
            reason = "No rule here reads the neuron's potential, or anything else that it could change."
            unused |= dict.fromkeys(("epsp", "epsp_decay", "holding", "clamp"), reason)
        if not any(rule.reads_reward for rule in rules):
            unused["reward"] = "No rule here reads reward."
    return unused


def require_voltage(neuron: Neuron, key: str) -> None:
    """Refuses an EPSP or a clamp on a neuron without `v`."""
    if "v" not in neuron.variables:
        raise InputError(
            f"{key}: the neuron '{neuron.label}' has no membrane potential 'v'. Choose one that has, such as "
            "clopath-adex, izhikevich or hodgkin-huxley."
        )
