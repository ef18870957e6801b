"""Neurons and rules, as their files describe them."""

import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any, ClassVar, Self

import tomli_w
from brian2 import Quantity, second
from brian2.core.functions import DEFAULT_CONSTANTS
from brian2.core.namespace import DEFAULT_UNITS
from pydantic import Field, ValidationInfo, field_validator, model_validator

from ct_brian.atomic import write_atomically
from ct_brian.catalog import mistakes
from ct_brian.catalog.expressions import NAME, Expression
from ct_brian.catalog.files import FORMAT, Kind
from ct_brian.catalog.parsed import Equation, ParsedModel, parse_equations, parse_statements
from ct_brian.catalog.quantities import Delay, Value, like, to_quantity, to_text
from ct_brian.catalog.schema import Schema
from ct_brian.errors import InputError, did_you_mean, errors_at
from ct_brian.language.notation import spell

BUILT_IN = {"t", "dt", "i", "N", "xi", "t_in_timesteps", *DEFAULT_CONSTANTS, *DEFAULT_UNITS}


class Model(Schema):
    """What neurons, rules and worlds share."""

    kind: ClassVar[Kind]
    supplied: ClassVar[str]
    """The variable that every model of this kind reads and the protocol defines."""
    statement_keys: ClassVar[tuple[str, ...]]
    expression_keys: ClassVar[tuple[str, ...]]
    group_class: ClassVar[str]
    """What `ct.NeuronGroup` or `ct.Synapses` makes when it is given this model in place of equations."""
    built_in: ClassVar[set[str]]
    reads_hint: ClassVar[str]
    """What a model of this kind can read without defining it, for messages."""

    label: str = Field(min_length=1)
    """The model's name in results: its file's stem, unless an experiment gives it another."""
    origin: str = Field(default="", exclude=True)
    """Where the model was written, for messages."""
    summary: str = ""
    source: str = ""
    equations: str
    method: str | None = None
    """The integration method, where the default will not do."""
    parameters: dict[str, Value] = Field(default_factory=dict)
    bounds: dict[str, tuple[Value, Value]] = Field(default_factory=dict)
    """The parameters that a fit may vary, each with its least and greatest value."""
    variants: dict[str, dict[str, Value]] = Field(default_factory=dict)
    """Named sets of other values for some parameters. `NAME:VARIANT` loads one."""
    initial: dict[str, str | float] = Field(default_factory=dict)
    """Starting values other than zero: numbers, quantities, or expressions in the parameters."""
    pairing: dict[str, str | float] = Field(default_factory=dict)
    """Settings of the STDP experiments that suit this model, used where none are given. A fit writes its own here."""

    @property
    def parsed(self) -> ParsedModel:
        """The equations and statements, as an object that says what depends on what, renames and substitutes.

        Examples:
            >>> sorted(ct.load_model("causality").parsed.depends_on("c"))
            ['c', 'do_post', 'dt', 'gain', 'x']
        """
        statements = tuple((key, getattr(self, key)) for key in self.statement_keys)
        texts = {key: getattr(self, key) for key in self.expression_keys}
        texts |= {f"initial.{name}": value for name, value in self.initial.items()}
        values = tuple((key, text) for key, text in texts.items() if text not in ("", None))
        return _parse(self.supplied, self.equations, statements, values, "do" in self.parameters)

    def with_parsed(self, parsed: ParsedModel, **keys: Any) -> Self:
        """A copy with these equations and statements, and with other values for any `keys`. It is not checked."""
        texts = {key: parsed.code(key) for key in self.statement_keys}
        texts |= {key: str(parsed.values[key]) for key in self.expression_keys if key in parsed.values}
        initial = {name: str(parsed.values.get(f"initial.{name}", value)) for name, value in self.initial.items()}
        return self.model_copy(update={"equations": parsed.text, "initial": initial, **texts, **keys})

    @property
    def variables(self) -> list[str]:
        """The names that the equations define."""
        return list(self.parsed.equations)

    @property
    def lines(self) -> list[Equation]:
        """The equations, less a bare declaration of what the protocol supplies."""
        return list(self.parsed.equations.values())

    @property
    def is_random(self) -> bool:
        """Whether the model draws random numbers. Noise does not count while a parameter of zero multiplies it."""
        return self.parsed.without_silent_noise(name for name, value in self.parameters.items() if not value).is_random

    def to_toml(self) -> str:
        """The text of a file that holds this model. Its label is left to the file's name."""
        content = self.model_dump(exclude_defaults=True, exclude={"label"})
        return tomli_w.dumps({"format": FORMAT, **content}, multiline_strings=True)

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        """IPython and notebooks show a model as its file."""
        printer.text(f"# {self.label}\n{self.to_toml()}")

    def save(self, path: str | Path, *, overwrite: bool = False) -> None:
        """Writes the model as a file that `ct.load_model`, `--rule` and `--neuron` read.

        Examples:
            >>> ct.load_model("causality").with_parameters({"gain": 3}).save("eager.toml")
        """
        if Path(path).exists() and not overwrite:
            raise InputError(f"{path} exists. Choose another name, or pass overwrite=True.")
        try:
            write_atomically(Path(path).resolve(), lambda draft: draft.write_text(self.to_toml(), encoding="utf-8"))
        except OSError as error:
            raise InputError(f"{path} cannot be written: {error.strerror}.") from error

    def with_parameters(self, values: Mapping[str, Any]) -> Self:
        """A copy with other values for some parameters, in the same dimensions."""
        changed = dict(self.parameters)
        for name, value in spelt_keys(values).items():
            if name not in changed:
                raise InputError(
                    f"The {self.kind} '{self.label}' has no parameter '{name}'.{did_you_mean(name, changed)} "
                    f"It has {', '.join(changed) or 'none'}."
                )
            with errors_at(f"{self.label}.{name}"):
                changed[name] = like(value, changed[name])
        return self.model_copy(update={"parameters": changed})

    def variant(self, name: str) -> Self:
        """A copy with one of the file's `variants` of the parameters, labelled `LABEL:NAME`."""
        if name not in self.variants:
            raise InputError(
                f"The {self.kind} '{self.label}' has no variant '{name}'.{did_you_mean(name, self.variants)} "
                f"It has {', '.join(self.variants) or 'none'}."
            )
        return self.with_parameters(self.variants[name]).model_copy(update={"label": f"{self.label}:{name}"})

    @classmethod
    def _explain(cls, error: Any, key: str) -> str:
        explained = super()._explain(error, key)
        is_stray = error["type"] == "extra_forbidden" and "Did you mean" not in explained
        return f"{explained} A parameter goes under [parameters]." if is_stray else explained

    @field_validator("initial", "pairing", mode="before")
    @classmethod
    def _quantities_as_text(cls, table: Any) -> Any:
        if not isinstance(table, Mapping):
            return table
        return {name: to_text(value) if isinstance(value, Quantity) else value for name, value in table.items()}

    def starting_values(self, parsed: ParsedModel | None = None) -> dict[str, Any]:
        """`initial`, as quantities and expressions that Brian2 can assign."""
        values = (parsed or self.parsed).values
        return {name: _value(values.get(f"initial.{name}"), value) for name, value in self.initial.items()}

    @field_validator("parameters", "bounds", "initial", "variants", mode="before")
    @classmethod
    def _in_latin_letters(cls, table: Any, info: ValidationInfo) -> Any:
        if info.field_name == "variants" and isinstance(table, Mapping):
            return {name: spelt_keys(values) for name, values in table.items()}
        return spelt_keys(table)

    @field_validator("parameters", mode="before")
    @classmethod
    def _only_values(cls, parameters: Any) -> Any:
        if isinstance(parameters, Mapping):
            mistakes.check_parameters(parameters, cls.model_fields.keys() - {"delay", "pairing"})
        return parameters

    @model_validator(mode="after")
    def _check(self) -> Self:
        parsed, variables = self.parsed, self.variables
        self._check_parameters(variables)
        for name in self.initial.keys() - set(variables):
            raise InputError(f"initial: the equations define no '{name}'.{did_you_mean(name, variables)}")
        if self.method is not None and not re.fullmatch(NAME, self.method):
            raise InputError(f"method: '{self.method}' is not the name of a method, such as 'euler'.")
        known = {*variables, *self.parameters, self.supplied}
        for key, statements in parsed.statements.items():
            with errors_at(key):
                temporaries = mistakes.temporaries(statements, variables, known)
                for line in statements:
                    for name in sorted(line.reads - temporaries):
                        self._require_defined(f"line {line.number}", name, known)
        for place, names in self._readings():
            for name in sorted(names):
                self._require_defined(place, name, known)
        return self

    def _require_defined(self, place: str, name: str, known: set[str]) -> None:
        if not self._can_read(name, known):
            raise InputError(
                f"{place}: '{name}' is not defined.{did_you_mean(name, known)} "
                f"Give it a value under [parameters], or an equation. {self.reads_hint}"
            )

    def _check_parameters(self, variables: list[str]) -> None:
        for name in self.parameters:
            if not re.fullmatch(NAME, name):
                raise InputError(f"parameters: '{name}' is not a name of ASCII letters, digits and underscores.")
            if name in {*variables, self.supplied, *self.built_in}:
                raise InputError(f"parameters: '{name}' already names a variable, constant or unit. Rename it.")
        for name in self.variants:
            with errors_at(f"variants.{name}"):
                self.variant(name)
        for name, (least, greatest) in self.bounds.items():
            if name not in self.parameters:
                raise InputError(f"bounds: there is no parameter '{name}'.{did_you_mean(name, self.parameters)}")
            with errors_at(f"bounds.{name}"):
                if like(least, self.parameters[name]) >= like(greatest, self.parameters[name]):
                    raise InputError("give the least value first, then a greater one.")

    def _readings(self) -> Iterator[tuple[str, frozenset[str]]]:
        """Every expression in the file, with the names that it uses."""
        for line in self.lines:
            yield f"equations, line {line.number}", line.reads
        for key, expression in self.parsed.values.items():
            yield key, expression.names

    def _can_read(self, name: str, known: set[str]) -> bool:
        is_derivative = name.startswith("d") and name[1:] in known
        return name in known or name in self.built_in or is_derivative or name.startswith("xi_")


class Neuron(Model):
    """A neuron with the input `I` and the output `o`, both dimensionless."""

    kind = "neuron"
    supplied = "I"
    statement_keys = ("reset",)
    expression_keys = ("threshold", "refractory")
    group_class = "ct_brian.catalog.groups:ModelNeurons"
    built_in = BUILT_IN | {"lastspike", "not_refractory"}
    reads_hint = "A neuron's input is 'I'."

    threshold: str = ""
    reset: str = ""
    refractory: str = ""
    """A time, or a condition or an expression in the parameters."""

    @property
    def spiking(self) -> bool:
        """Whether the neuron fires spikes."""
        return bool(self.threshold)

    @property
    def dynamic(self) -> bool:
        """Whether the neuron has a differential equation."""
        return any(line.is_differential for line in self.lines)

    @field_validator("refractory", mode="before")
    @classmethod
    def _quantity_as_text(cls, refractory: Any) -> Any:
        return to_text(refractory) if isinstance(refractory, Quantity) else refractory

    @property
    def refractory_period(self) -> Any:
        """`refractory`, as Brian2 takes it."""
        return _value(self.parsed.values.get("refractory"), self.refractory) if self.refractory else False

    @model_validator(mode="after")
    def _check_neuron(self) -> Self:
        if "o" not in self.variables:
            example = "'o = 1/(1 + exp(-u)) : 1'"
            if self.spiking:
                example = "a filtered spike train: 'do/dt = -o/tau_o : 1', with 'o += jump' in the reset"
            raise InputError(f"equations: a neuron needs an output 'o', as in {example}.")
        if self.parsed.reads & {"i", "I"} == {"i"}:
            raise InputError(
                "equations: 'i' is the neuron's index. It must read its input too, which is a capital 'I'."
            )
        if (self.reset or self.refractory) and not self.threshold:
            raise InputError("threshold: a neuron with a reset or a refractory period needs a threshold.")
        return self


class Rule(Model):
    """A trace or plasticity rule on a synapse. It takes in `x`, and its result is the variable `readout`."""

    kind = "rule"
    supplied = "x"
    statement_keys = ("on_pre", "on_post")
    expression_keys = ("delay",)
    group_class = "ct_brian.catalog.groups:ModelSynapses"
    built_in = BUILT_IN | {"j", "lastupdate", "N_incoming", "N_outgoing"}
    reads_hint = "A rule's input is 'x', and the neuron's output is 'o_post'."

    readout: str
    on_pre: str = ""
    on_post: str = ""
    smoothing: Delay | None = None
    """The time constant of a low-pass before each derivative, which a noisy neuron needs."""
    delay: str = ""
    """How much later presynaptic spikes and signals reach the rule: a time, or the name of a parameter."""

    @property
    def spiking(self) -> bool:
        """Whether the rule needs spikes."""
        return bool(self.on_pre or self.on_post)

    @property
    def is_running_sum(self) -> bool:
        """Whether the readout only adds up, like a weight, and does not forget, like a trace."""
        parsed = self.parsed
        stored = parsed.stored_behind(self.readout)
        others = parsed.leaves(self.readout) - stored - self.parameters.keys() - DEFAULT_UNITS.keys()
        return bool(stored) and not others and not any(name in parsed.depends_on(name) for name in stored)

    @property
    def derivatives(self) -> dict[str, tuple[str, str]]:
        """The changes of neurons' variables that the rule reads, as in `{"do_post": ("o", "post")}`."""
        names = sorted(self.parsed.reads - self.parsed.equations.keys() - self.parameters.keys())
        return {name: (found[1], found[2]) for name in names if (found := re.fullmatch(r"d(\w+)_(pre|post)", name))}

    @property
    def reads_reward(self) -> bool:
        """Whether the rule reads `reward`, which an experiment supplies."""
        return "reward" in self.parsed.reads - self.parsed.defined - self.parameters.keys()

    @property
    def delay_time(self) -> Any:
        """`delay`, as a time."""
        return self.parameters[self.delay] if self.delay in self.parameters else like(self.delay or "0 s", second)

    @field_validator("readout", "delay", mode="before")
    @classmethod
    def _as_text(cls, value: Any) -> Any:
        return to_text(value) if isinstance(value, Quantity) else spell(value) if isinstance(value, str) else value

    @model_validator(mode="after")
    def _check_rule(self) -> Self:
        with errors_at("equations"):
            mistakes.check_event_driven(self.lines, {*self.parameters, *self.variables}, spiking=self.spiking)
        if self.readout not in self.variables:
            raise InputError(
                f"readout: the equations define no '{self.readout}'. Name one of {', '.join(self.variables)}."
            )
        if "delay" in self.parameters and "delay" not in self.parsed.reads:
            raise InputError("parameters: nothing reads 'delay'. To delay the rule, move it above [parameters].")
        with errors_at("delay"):
            for time in self.bounds.get(self.delay, ()) + (self.delay_time,):  # noqa: RUF005
                if like(time, 0.02 * second) < 0:
                    raise InputError(f"{to_text(time)} must not be negative.")
        return self

    def _can_read(self, name: str, known: set[str]) -> bool:
        of_neurons = name.endswith(("_pre", "_post")) and name != "x_pre"
        return super()._can_read(name, known) or of_neurons or name == "reward"


@lru_cache(maxsize=256)
def _parse(
    supplied: str,
    equations: str,
    statements: tuple[tuple[str, str], ...],
    values: tuple[tuple[str, Any], ...],
    do_is_taken: bool,
) -> ParsedModel:
    """Models with the same text, such as those of a sweep, share one object."""
    with errors_at("equations"):
        own = mistakes.own_equations(parse_equations(equations), supplied)
    blocks, expressions = {}, {}
    for key, code in statements:
        with errors_at(key):
            blocks[key] = parse_statements(code)
    for key, value in values:
        try:
            to_quantity(value)
        except InputError:
            with errors_at(key):
                expressions[key] = Expression.read(str(value))
    parsed = ParsedModel(own, blocks, expressions)
    # As in the paper, `do/dt` is the change of the neuron's output, unless the rule has an `o` of its own.
    is_short = supplied == Rule.supplied and not (do_is_taken or parsed.defined & {"o", "do"})
    return parsed.substituted({"do": "do_post"}) if is_short else parsed


def _value(expression: Expression | None, written: Any) -> Any:
    return to_quantity(written) if expression is None else expression.text


def spelt_keys(table: Any) -> Any:
    """A table with the Greek letters of its keys written out."""
    if not isinstance(table, Mapping):
        return table
    spelt = {spell(key) if isinstance(key, str) else key: value for key, value in table.items()}
    if len(spelt) < len(table):
        raise InputError("a name is given twice, once with a Greek letter and once with that letter written out.")
    return spelt
