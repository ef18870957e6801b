"""The one place where neurons and rules become Brian2 objects."""

from collections.abc import Iterable, Mapping
from contextlib import nullcontext
from numbers import Integral
from typing import Any

import numpy as np
from brian2 import DimensionMismatchError, Quantity, get_dimensions, second
from brian2.utils.stringtools import word_substitute

import ct_brian.language as language
from ct_brian.catalog import copies as copying
from ct_brian.catalog.models import Model, Neuron, Rule
from ct_brian.catalog.names import READOUT, RuleNames, joined, names_in, read_extra, substituted
from ct_brian.catalog.parsed import ParsedModel
from ct_brian.catalog.quantities import unit_text
from ct_brian.catalog.simulation import blamed_on, built_from
from ct_brian.errors import InputError, ModelError, did_you_mean
from ct_brian.language.checks import read_duration
from ct_brian.language.notation import spell, standard_expression

_OWN_PATHWAY = "own_pre"


class _OwnNames:
    """Tells the model's names from its caller's, for the sake of Brian2's warnings and errors."""

    _only_of_model: frozenset[str] = frozenset()
    _added: frozenset[str] = frozenset()
    """What the caller's equations define, and what only its statements name."""

    def before_run(self, run_namespace: Mapping[str, Any]) -> None:
        """Wrong units name the model's file, also under Brian2's own `run`."""
        model = built_from.get(self)  # an unpickled group has none
        with blamed_on(model, self._added, DimensionMismatchError) if model else nullcontext():
            super().before_run(run_namespace)  # type: ignore[misc]

    def resolve_all(self, identifiers: Any, run_namespace: Any, *arguments: Any, **keywords: Any) -> Any:
        """Keeps Brian2 from warning that the script also has a name, such as `tau`, which only the model reads."""
        if any(name in run_namespace for name in self._only_of_model):
            run_namespace = {name: value for name, value in run_namespace.items() if name not in self._only_of_model}
        return super().resolve_all(identifiers, run_namespace, *arguments, **keywords)  # type: ignore[misc]


class ModelNeurons(_OwnNames, language.NeuronGroup):
    """Neurons of a model, at its starting values. `build_neurons` describes the arguments."""

    def __init__(
        self,
        N: int,
        model: Neuron,
        *,
        I: str | float | None = None,
        extra: Any = "",
        copies: int | None = None,
        varying: Mapping[str, Any] | None = None,
        namespace: Mapping[str, Any] | None = None,
        **options: Any,
    ) -> None:
        _check_kind(model, Neuron)
        if isinstance(N, bool) or not isinstance(N, Integral) or N < 1:
            raise InputError(f"size: give a whole number of neurons above zero, not {N!r}.")
        varying, namespace = _checked(model, varying), dict(namespace or {})
        extra, defined = read_extra(extra)
        if I is not None and "I" in defined:
            raise InputError("The input is given twice: as I=..., and in extra.")
        for name in sorted({*defined, *namespace} & {*model.variables, *model.parameters}):
            raise ModelError(f"{model.origin}: this experiment uses the name '{name}' itself. Rename yours.")
        given = "I : 1" if I is None else f"I = {standard_expression(str(I))} : 1"
        extra = extra if "I" in defined else f"{given}\n{extra}"
        within = copying.neuron_names(N, copies)
        parsed = _parsed(model, varying).substituted(within)
        lines = [parsed.text, word_substitute(extra, within), *_declared(model, varying, {})]
        if copies is not None:
            lines += [f"{name} : integer (constant)" for name in (copying.NEURON, copying.COPY)]
        written = model.with_parsed(parsed)
        own: dict[str, Any] = {"method": model.method} if model.method else {}
        if model.spiking:
            own |= {"threshold": written.threshold, "refractory": written.refractory_period}
        for key in options.keys() & {"threshold", "refractory"}:
            options[key] = substituted(options[key], within)
        read_by_user = names_in(extra, *(options.get(key) for key in ("threshold", "refractory", "reset", "events")))
        added = _added_names(model, {"I", *defined}, options.get("reset"))
        reset = joined(written.reset, substituted(options.pop("reset", None), within))
        constants = {name: value for name, value in model.parameters.items() if name not in varying}
        with blamed_on(model, added):
            size = copying.total(N, copies)
            super().__init__(size, "\n".join(lines), reset=reset, namespace=constants | namespace, **own | options)
            built_from[self], self._added = model, added
            self._copies = copies
            self._only_of_model = frozenset({*model.parameters, *model.variables} - read_by_user)
            if copies is not None:
                _assign(self, dict(zip((copying.NEURON, copying.COPY), np.divmod(range(size), copies), strict=True)))
            _assign(self, {name: copying.spread(name, values, N, copies) for name, values in varying.items()})
            _assign(self, model.starting_values(parsed))


class ModelSynapses(_OwnNames, language.Synapses):
    """Synapses that run a rule. `connect` gives new ones their starting values. See `build_synapses`."""

    def __init__(
        self,
        source: Any,
        target: Any = None,
        model: Rule | None = None,
        on_pre: Any = None,
        *,
        on_post: Any = None,
        x: str | None = None,
        reward: str | None = None,
        extra: Any = "",
        copies: int | None = None,
        varying: Mapping[str, Any] | None = None,
        namespace: Mapping[str, Any] | None = None,
        **options: Any,
    ) -> None:
        assert model is not None
        _check_kind(model, Rule)
        target = source if target is None else target
        _require_spikes(model, source, target)
        varying, namespace = _checked(model, varying), dict(namespace or {})
        extra, defined = read_extra(extra)
        supplied = _supplied(model, source, {"x": x, "reward": reward}, defined, names_in(extra, on_pre, on_post))
        read_by_user = names_in(extra, on_pre, on_post, *supplied.values())
        _refuse_overrides(model, namespace.keys() - read_by_user)
        copies = copying.of_synapses(source, target, copies)
        index = [copying.COPY] * (copies is not None)
        within = copying.synapse_names(source, target, copies)
        names = RuleNames(model, index, defined, namespace, (source, target))
        meanings, aliases = names.meanings() | within, names.aliases()
        parsed = _readable(_parsed(model, varying), model).renamed(names.changed).substituted(within)
        lines = [parsed.text, *(f"{names[key]} = {substituted(code, meanings)} : 1" for key, code in supplied.items())]
        lines += [substituted(extra, meanings), *_declared(model, varying, names.changed)]
        lines += [f"{names[name]} : integer (constant)" for name in index]
        if READOUT in aliases and (term := parsed.equations[aliases[READOUT]]).is_term:
            lines.append(f"{READOUT} = {aliases.pop(READOUT)} : {term.unit}")
        if model.smoothing is not None and options.get("smoothing") is None:
            options["smoothing"] = model.smoothing
        if model.method:
            options.setdefault("method", model.method)
        pre = _pathways("pre", parsed.code("on_pre"), substituted(on_pre, meanings), apart=bool(model.delay))
        post = _pathways("post", parsed.code("on_post"), substituted(on_post, meanings), apart=False)
        delays = _delays(model, varying, pre, options)
        constants = {names[name]: value for name, value in model.parameters.items() if name not in varying}
        added = _added_names(model, {*defined, *(names[key] for key in supplied)}, on_pre, on_post)
        with blamed_on(model, added):
            equations, constants = "\n".join(lines), constants | namespace
            super().__init__(source, target, equations, on_pre=pre, on_post=post, namespace=constants, **options)
        built_from[self], self._added = model, added
        self._add_aliases(aliases)
        self._copies = copies
        self._names = names
        self._only_of_model = frozenset({*model.parameters, *model.variables} - names.changed.keys() - read_by_user)
        self._varying = {names[name]: values for name, values in varying.items()}
        self._starts = {names[name]: value for name, value in model.starting_values(parsed).items()}
        if delays is not None:
            self._starts["delay"] = f"{names[model.delay]} + {delays!r}*second"

    def connect(self, *arguments: Any, level: int = 0, **keywords: Any) -> None:
        """As in Brian2. With copies, it describes one copy, and all get the same connections."""
        new = slice(len(self), None) if self._connect_called else slice(None)
        values = dict(self._varying)
        if self._copies is None:
            super().connect(*arguments, level=level + 1, **keywords)
        else:
            sources, targets = copying.connections(self, self._copies, arguments, keywords, level + 1)
            super().connect(**{"i": sources, "j": targets} if len(sources) else {"condition": False}, namespace={})
            count = len(sources) // self._copies
            values = {name: copying.spread(name, given, count, self._copies) for name, given in values.items()}
            values[self.name_of(copying.COPY)] = np.arange(len(sources)) % self._copies
        with blamed_on(built_from[self]):
            _assign(self, values | self._starts, new)

    def name_of(self, name: str) -> str:
        """What a variable or parameter of the rule's file is called here: the same, unless that name was taken."""
        return self._names[name]

    def _add_aliases(self, aliases: Mapping[str, str]) -> None:
        """Lets monitors and Python find a renamed variable, where Brian2 would give them the target's of that name."""
        for alias, name in aliases.items():
            if name in self.variables:
                self.variables._variables[alias] = self.variables[name]
                self.variables.indices[alias] = self.variables.indices[name]


def _check_kind(model: Model, kind: type[Model]) -> None:
    if not isinstance(model, kind):
        raise InputError(f"'{model.label}' is a {model.kind}, not a {kind.kind}.")


def _added_names(model: Model, defined: set[str], *statements: Any) -> frozenset[str]:
    return frozenset(defined | (names_in(*statements) - model.parsed.reads - model.parsed.defined - {READOUT}))


def _checked(model: Model, varying: Mapping[str, Any] | None) -> dict[str, Any]:
    checked = {spell(name): values for name, values in (varying or {}).items()}
    for name, values in checked.items():
        if name not in model.parameters:
            hint = did_you_mean(name, model.parameters)
            raise InputError(f"varying: '{model.label}' has no parameter '{name}'.{hint}")
        checked[name] = values = values if isinstance(values, str) else Quantity(values, dtype=float)
        if not isinstance(values, str) and get_dimensions(values) != get_dimensions(model.parameters[name]):
            raise InputError(f"varying: the values of '{name}' need the unit {unit_text(model.parameters[name])}.")
    return checked


def _parsed(model: Model, varying: Mapping[str, Any]) -> ParsedModel:
    zeros = (name for name, value in model.parameters.items() if not value and name not in varying)
    return model.parsed.without_silent_noise(zeros)


def _declared(model: Model, varying: Iterable[str], names: Mapping[str, str]) -> list[str]:
    return [f"{names.get(name, name)} : {unit_text(model.parameters[name])} (constant)" for name in varying]


def _assign(group: Any, values: Mapping[str, Any], where: slice = slice(None)) -> None:
    for name, value in values.items():
        group.state(name).set_item(where, value, namespace={})


def _require_spikes(rule: Rule, source: Any, target: Any) -> None:
    for code, group in ((rule.on_pre, source), (rule.on_post, target)):
        if code and "spike" not in getattr(group, "events", {}):
            neuron = built_from.get(group)
            silent = f"the neuron '{neuron.label}' fires none" if neuron else "this experiment has none"
            raise ModelError(f"{rule.origin}: the rule '{rule.label}' needs spikes, and {silent}.")


def _supplied(
    rule: Rule, source: Any, given: Mapping[str, Any], defined: set[str], read_by_user: set[str]
) -> dict[str, str]:
    """The expressions for `x` and `reward`, where they are needed and `extra` does not define them."""
    supplied = {name: str(code) for name, code in given.items() if code is not None}
    for name in sorted(supplied.keys() & defined):
        raise InputError(f"'{name}' is given twice: as {name}=..., and in extra.")
    if "reward" in rule.parsed.defined | rule.parameters.keys():
        supplied.pop("reward", None)
    elif rule.reads_reward and "reward" not in {*supplied, *defined}:
        raise ModelError(
            f"{rule.origin}: the rule '{rule.label}' reads 'reward', and this experiment gives none. "
            'In a script, pass an expression as reward="...".'
        )
    is_read = {"x", "dx"} & rule.parsed.reads or ("x" in read_by_user and "o" in source.variables)
    if is_read and "x" not in {*supplied, *defined}:
        if "o" not in source.variables:
            raise ModelError(
                f"{rule.origin}: the rule '{rule.label}' takes in 'x', and the source '{source.name}' has no output "
                "'o' for that. Pass x=\"...\", or filter its spikes: "
                'extra="dx/dt = -x/(20*ms) : 1 (clock-driven)", on_pre="x += 1".'
            )
        supplied["x"] = "o_pre"
    return supplied


def _refuse_overrides(rule: Rule, unread: set[str]) -> None:
    for name in sorted(unread & rule.parameters.keys()):
        raise InputError(
            f"namespace: '{name}' would not reach the rule '{rule.label}'. "
            f"Give the rule as ct.load_model(...).with_parameters({{'{name}': ...}})."
        )


def _readable(parsed: ParsedModel, rule: Rule) -> ParsedModel:
    """The equations, clock-driven if the rule has no spikes, or if its readout would be stale between spikes."""
    if not rule.spiking:  # or Brian2 would advise event-driven equations
        parsed = parsed.with_default_flag("clock-driven")
    stale = any(parsed.equations[name].is_event_driven for name in parsed.stored_behind(rule.readout))
    return parsed.clock_driven() if stale else parsed


def _pathways(side: str, of_rule: str, of_user: Any, *, apart: bool) -> Any:
    """The user's statements run after the rule's; or, if the rule's must wait for its delay, apart from them."""
    pathways = dict(of_user) if isinstance(of_user, Mapping) else {side: of_user}
    if apart:
        pathways[_OWN_PATHWAY] = joined(pathways.pop(side, None))
    pathways[side] = joined(of_rule, pathways.get(side))
    return {name: code for name, code in pathways.items() if code} or None


def _delays(rule: Rule, varying: Mapping[str, Any], pathways: Any, options: dict[str, Any]) -> float | None:
    """Adds the rule's delay to that in `options`. If it varies, gives the seconds to add to it at each synapse."""
    if not rule.delay:
        return None
    given = options.pop("delay", None)
    delays = dict(given) if isinstance(given, Mapping) else {} if given is None else {"pre": given}
    seconds = read_duration("Synapses", "delay", delays["pre"]) if "pre" in delays else 0.0
    if delays.pop("pre", None) is not None and _OWN_PATHWAY in (pathways or ()):
        delays[_OWN_PATHWAY] = seconds * second
    if rule.delay not in varying:
        delays["pre"] = seconds * second + rule.delay_time
    options["delay"] = delays
    return seconds if rule.delay in varying else None
