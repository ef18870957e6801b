"""Neurons and rules, as their files describe them."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, Self

from brian2 import Quantity
from brian2.core.functions import DEFAULT_CONSTANTS
from brian2.core.namespace import DEFAULT_UNITS
from pydantic import Field, ValidationInfo, field_validator, model_validator

from ct_brian.catalog import slips
from ct_brian.catalog.expressions import NAME, Line, names_in, parse_equations, parse_statements
from ct_brian.catalog.files import Kind
from ct_brian.catalog.quantities import Delay, Value, like, to_quantity, to_text
from ct_brian.catalog.schema import Schema, at
from ct_brian.errors import InputError, did_you_mean

_BUILT_IN = {"t", "dt", "i", "N", "xi", "t_in_timesteps", *DEFAULT_CONSTANTS, *DEFAULT_UNITS}


class Model(Schema):
    """What neurons and rules share."""

    kind: ClassVar[Kind]
    supplied: ClassVar[str]
    """The variable that every model of this kind reads and the protocol defines."""
    statement_keys: ClassVar[tuple[str, ...]]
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

    @property
    def variables(self) -> list[str]:
        """The names that the equations define."""
        return [line.name for line in self.lines]

    @property
    def lines(self) -> list[Line]:
        """The equations, less a bare declaration of what the protocol supplies."""
        lines = parse_equations(self.equations)
        return [line for line in lines if not (line.is_declaration and line.name == self.supplied)]

    def with_parameters(self, values: Mapping[str, Any]) -> Self:
        """A copy with other values for some parameters, in the same dimensions."""
        changed = dict(self.parameters)
        for name, value in values.items():
            if name not in changed:
                raise InputError(
                    f"The {self.kind} '{self.label}' has no parameter '{name}'.{did_you_mean(name, changed)} "
                    f"It has {', '.join(changed) or 'none'}."
                )
            with at(f"{self.label}.{name}"):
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

    @field_validator("initial", mode="before")
    @classmethod
    def _quantities_as_text(cls, initial: Any) -> Any:
        if not isinstance(initial, Mapping):
            return initial
        return {name: to_text(value) if isinstance(value, Quantity) else value for name, value in initial.items()}

    def starting_values(self) -> dict[str, Any]:
        """`initial`, as quantities and expressions that Brian2 can assign."""
        values: dict[str, Any] = {}
        for name, value in self.initial.items():
            try:
                values[name] = to_quantity(value)
            except InputError:
                values[name] = " ".join(str(value).split())
        return values

    @field_validator("parameters", mode="before")
    @classmethod
    def _only_values(cls, parameters: Any) -> Any:
        if isinstance(parameters, Mapping):
            slips.check_parameters(parameters, cls.model_fields)
        return parameters

    @model_validator(mode="after")
    def _check(self) -> Self:
        with at("equations"):
            variables = self.variables
            self._check_definitions()
        self._check_parameters(variables)
        for name in self.initial.keys() - set(variables):
            raise InputError(f"initial: the equations define no '{name}'.{did_you_mean(name, variables)}")
        if self.method is not None and not re.fullmatch(NAME, self.method):
            raise InputError(f"method: '{self.method}' is not the name of a method, such as 'euler'.")
        known = {*variables, *self.parameters, self.supplied}
        for key in self.statement_keys:
            with at(key):
                statements = parse_statements(getattr(self, key))
                temporaries = slips.temporaries(statements, variables, known)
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

    def _check_definitions(self) -> None:
        slips.check_supplied(parse_equations(self.equations), self.supplied)
        seen = set()
        for line in self.lines:
            if line.name == self.supplied:
                raise InputError(f"line {line.number}: the protocol supplies '{line.name}'. Choose another name.")
            if line.name in seen:
                raise InputError(f"line {line.number}: '{line.name}' is defined twice.")
            seen.add(line.name)

    def _check_parameters(self, variables: list[str]) -> None:
        for name in self.parameters:
            if not re.fullmatch(NAME, name):
                raise InputError(f"parameters: '{name}' is not a name of ASCII letters, digits and underscores.")
            if name in {*variables, self.supplied, *self.built_in}:
                raise InputError(f"parameters: '{name}' already names a variable, constant or unit. Rename it.")
        for name in self.variants:
            with at(f"variants.{name}"):
                self.variant(name)
        for name, (least, greatest) in self.bounds.items():
            if name not in self.parameters:
                raise InputError(f"bounds: there is no parameter '{name}'.{did_you_mean(name, self.parameters)}")
            with at(f"bounds.{name}"):
                if like(least, self.parameters[name]) >= like(greatest, self.parameters[name]):
                    raise InputError("give the least value first, then a greater one.")

    def _readings(self) -> Iterator[tuple[str, frozenset[str]]]:
        """Every expression in the file, with the names that it uses."""
        for line in self.lines:
            yield f"equations, line {line.number}", line.reads
        for name, value in self.starting_values().items():
            if isinstance(value, str):
                with at(f"initial.{name}"):
                    names = names_in(value)
                yield f"initial.{name}", names

    def _can_read(self, name: str, known: set[str]) -> bool:
        is_derivative = name.startswith("d") and name[1:] in known
        return name in known or name in self.built_in or is_derivative or name.startswith("xi_")


class Neuron(Model):
    """A neuron with the input `I` and the output `o`, both dimensionless."""

    kind = "neuron"
    supplied = "I"
    statement_keys = ("reset",)
    built_in = _BUILT_IN | {"lastspike", "not_refractory"}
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
        try:
            return to_quantity(self.refractory)
        except InputError:
            return " ".join(self.refractory.split()) or False

    @model_validator(mode="after")
    def _check_neuron(self) -> Self:
        if "o" not in self.variables:
            raise InputError("equations: a neuron needs an output 'o', as in 'o = 1/(1 + exp(-u)) : 1'.")
        if {name for _, names in self._readings() for name in names} & {"i", "I"} == {"i"}:
            raise InputError(
                "equations: 'i' is the neuron's index. It must read its input too, which is a capital 'I'."
            )
        if (self.reset or self.refractory) and not self.threshold:
            raise InputError("threshold: a neuron with a reset or a refractory period needs a threshold.")
        return self

    def _readings(self) -> Iterator[tuple[str, frozenset[str]]]:
        yield from super()._readings()
        for key, code in (("threshold", self.threshold), ("refractory", self.refractory_period)):
            if code and isinstance(code, str):
                with at(key):
                    names = names_in(code)
                yield key, names


class Rule(Model):
    """A trace or plasticity rule on a synapse. It takes in `x`, and its result is the variable `readout`."""

    kind = "rule"
    supplied = "x"
    statement_keys = ("on_pre", "on_post")
    built_in = _BUILT_IN | {"j", "lastupdate", "N_incoming", "N_outgoing"}
    reads_hint = "A rule's input is 'x', and the neuron's output is 'o_post'."

    readout: str
    on_pre: str = ""
    on_post: str = ""
    smoothing: Delay | None = None
    """The time constant of a low-pass before each derivative, which a noisy neuron needs."""

    @property
    def spiking(self) -> bool:
        """Whether the rule needs spikes."""
        return bool(self.on_pre or self.on_post)

    @field_validator("equations", "on_pre", "on_post")
    @classmethod
    def _as_in_the_paper(cls, code: str, info: ValidationInfo) -> str:
        """`do/dt` is the change of the neuron's output, unless the rule has an `o` of its own."""
        equations = info.data.get("equations", code)
        if re.search(r"^[ \t]*(do[ \t]*/[ \t]*dt[ \t]*=|o[ \t]*[=:])", equations, re.MULTILINE):
            return code
        return re.sub(r"\bdo\b(?=[ )]*/ *dt\b)", "do_post", code)

    @model_validator(mode="after")
    def _check_rule(self) -> Self:
        with at("equations"):
            slips.check_event_driven(self.lines, self.parameters, spiking=self.spiking)
        if self.readout not in self.variables:
            raise InputError(
                f"readout: the equations define no '{self.readout}'. Name one of {', '.join(self.variables)}."
            )
        return self

    def _can_read(self, name: str, known: set[str]) -> bool:
        return super()._can_read(name, known) or (name.endswith(("_pre", "_post")) and name != "x_pre")
