"""Makes a neuron, a rule or a world from whatever stands for one: a name, a file, or equation strings."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, cast

from ct_brian.catalog.files import Kind, find, read_toml
from ct_brian.catalog.models import Model, Neuron, Rule
from ct_brian.catalog.parsed import parse_equations
from ct_brian.catalog.worlds import World
from ct_brian.errors import InputError, did_you_mean, errors_at


def parse_model(content: Mapping[str, Any], origin: str, label: str, kind: Kind | None = None) -> Model:
    """The model that a file's tables describe. Without `kind`, its keys or else its equations tell."""
    rule_keys = Rule.model_fields.keys() - Neuron.model_fields.keys()
    looks_like = "rule" if any(did_you_mean(key, ["readout"]) or key in rule_keys for key in content) else "neuron"
    if "protocol" in content:
        raise InputError(f"{origin}: this is an experiment, not a {kind or 'model'}.")
    is_world = bool(content.keys() & {"observations", "actions"})
    if kind == "world" or is_world:
        if is_world and kind not in (None, "world"):
            raise InputError(f"{origin}: this is a world, not a {kind}. Give it with --set tasks=FILE.")
        if not is_world:
            raise InputError(f"{origin}: this is not a world, which has [observations] and [actions].")
        return World.parse({"label": label, **content, "origin": origin}, origin)
    if kind == "neuron" and looks_like == "rule":
        raise InputError(f"{origin}: this is a rule, not a neuron.")
    if kind == "rule" and looks_like == "neuron" and "threshold" in content:
        raise InputError(f"{origin}: this is a neuron, not a rule.")
    if kind is None and looks_like == "neuron" and "threshold" not in content:
        with errors_at(origin), errors_at("equations"):
            looks_like = _kind_of(content.get("equations"))
    if (kind or looks_like) == "neuron":
        return Neuron.parse({"label": label, **content, "origin": origin}, origin)
    if not content.keys() - Rule.model_fields.keys() and "readout" not in content:
        with errors_at(origin):
            content = {**content, "readout": _only_variable(content)}
    return Rule.parse({"label": label, **content, "origin": origin}, origin)


def _kind_of(equations: Any) -> Kind:
    lines = parse_equations(equations) if isinstance(equations, str) else ()
    defined = {line.name for line in lines}
    taken_in = {name for line in lines for name in line.reads} - defined
    if "I" in taken_in | defined:
        return "neuron"
    reads_as_rule = any(name in ("x", "reward") or name.endswith(("_pre", "_post")) for name in taken_in)
    return "neuron" if "o" in defined and not reads_as_rule else "rule"


def _only_variable(content: Mapping[str, Any]) -> str:
    """The readout of a rule that names none."""
    for table in ("parameters", "bounds", "initial", "pairing"):
        for key in (key for key in ("equations", "readout") if isinstance(content.get(table), Mapping)):
            if key in content[table]:
                raise InputError(f"'{key}' is a key of the file. Move it above [{table}] and any other table.")
    equations = content.get("equations")
    with errors_at("equations"):
        if not isinstance(equations, str):
            raise InputError('give them as text, as in equations = "dc/dt = abs(do_post/dt)*(x - c) : 1".')
        names = [line.name for line in parse_equations(equations)]
    if len(names) > 1 and _kind_of(equations) == "neuron":
        raise InputError("this is a neuron, not a rule: its equations use a neuron's input 'I' or output 'o'.")
    if len(names) != 1:
        example = next(iter(names), "c")
        raise InputError(f'readout: a rule must name the variable that is its result, as in readout = "{example}".')
    return names[0]


def make_rule(equations: str, *, label: str = "custom", **keys: Any) -> Rule:
    """A rule from equation strings, to use wherever the name or the file of a rule would do.

    Examples:
        >>> rule = ct.make_rule("dc/dt = gain*abs(do_post/dt)*(x - c) : 1", parameters={"gain": 2})

    Args:
        equations: Brian2 equations. They read the input `x` and the neuron's output `o_post`.
        label: The rule's name in results.
        **keys: Any other key of a model file: `readout` (needed where there are several variables), `parameters`,
            `initial`, `on_pre`, `on_post`, `bounds` and so on. Values may be Brian2 quantities.

    Raises:
        InputError: An equation or a key is at fault.
    """
    return cast(Rule, parse_model({"equations": equations, **keys}, f"rule '{label}'", label, "rule"))


def make_neuron(equations: str, *, label: str = "custom-neuron", **keys: Any) -> Neuron:
    """A neuron from equation strings, to use wherever the name or the file of a neuron would do.

    Examples:
        >>> neuron = ct.make_neuron("tau*du/dt = I - u : 1\\no = tanh(u) : 1", parameters={"tau": "20 ms"})

    Args:
        equations: Brian2 equations. They read the input `I` and define the output `o`, both dimensionless.
        label: The neuron's name in results.
        **keys: Any other key of a model file: `parameters`, `initial`, `threshold`, `reset`, `refractory`, `method`
            and so on. Values may be Brian2 quantities.

    Raises:
        InputError: An equation or a key is at fault.
    """
    return cast(Neuron, parse_model({"equations": equations, **keys}, f"neuron '{label}'", label, "neuron"))


def make_world(equations: str, *, label: str = "custom-world", **keys: Any) -> World:
    """A world from equation strings, to use wherever the name or the file of a world would do.

    Examples:
        >>> world = ct.make_world("dx/dt = push/second : 1\\nreward = -x**2 : 1", start="x = 2*rand() - 1",
        ...     duration="2 s", horizon="1 s", observations={"x": (-1, 1)}, actions={"push": (-1, 1)})

    Args:
        equations: Brian2 equations. They read the actions, and define the observations and `reward`.
        label: The world's name in results.
        **keys: The other keys of a world's file. Values may be Brian2 quantities.
    """
    return cast(World, parse_model({"equations": equations, **keys}, f"world '{label}'", label, "world"))


def load_model(name_or_path: str | Path | Model, kind: Kind | None = None, folder: Path = Path()) -> Any:
    """Reads a neuron, a rule or a world.

    Args:
        name_or_path: The name of a model that ships, such as `"causality"`, or the path of a TOML file.
            Either may end in `:VARIANT`. It may also be the equations themselves.
            A model that is already loaded is returned as it is.
        kind: `"rule"`, `"neuron"` or `"world"`, to accept that kind alone.
        folder: Where a relative path starts.

    Returns:
        A `Neuron`, a `Rule` or a `World`.

    Examples:
        >>> ct.load_model("pair-stdp:nearest").parameters["nearest"]
        1.0
    """
    if isinstance(name_or_path, Model):
        if kind and name_or_path.kind != kind:
            raise InputError(f"'{name_or_path.label}' is a {name_or_path.kind}, not a {kind}.")
        return name_or_path
    kinds: list[Kind] = [kind] if kind else ["rule", "neuron", "world"]
    if (
        kind != "world"
        and isinstance(name_or_path, str)
        and re.search(r"/ ?dt ?=|/ ?dt\b.*=.*:|=[^=/]* : |=.*: ?1$", name_or_path)
    ):
        equations = name_or_path.replace(";", "\n")
        return (make_rule if (kind or _kind_of(equations)) == "rule" else make_neuron)(equations)
    if match := re.fullmatch(r"(..+):([\w-]+)", str(name_or_path)):
        return load_model(match[1], kind, folder).variant(match[2])
    path = find(name_or_path, *kinds, folder=folder)
    origin = path.name if path.stem == name_or_path else str(path)
    return parse_model(read_toml(path), origin, path.stem, kind)


def load_rule(rule: str | Path | Rule) -> Rule:
    """Reads a rule from a name, a file or equations. A loaded rule is returned as it is.

    Examples:
        >>> ct.load_rule("causality").readout
        'c'
    """
    return load_model(rule, "rule")


def load_neuron(neuron: str | Path | Neuron) -> Neuron:
    """Reads a neuron from a name, a file or equations. A loaded neuron is returned as it is.

    Examples:
        >>> ct.load_neuron("lif").spiking
        True
    """
    return load_model(neuron, "neuron")


def load_world(world: str | Path | World) -> World:
    """Reads a world from a name or a file. A loaded world is returned as it is.

    Examples:
        >>> world = ct.load_world("swing-up")
    """
    return load_model(world, "world")


def require_distinct_labels(models: Iterable[Model]) -> None:
    """Results are told apart by label, so two rules, or two neurons, must not share one."""
    for (kind, label), count in Counter((model.kind, model.label) for model in models).items():
        if count > 1:
            raise InputError(f"Two {kind}s are labelled '{label}'. Rename one file, or give it a 'label' of its own.")
