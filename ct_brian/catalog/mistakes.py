"""Mistakes in a model that Brian2 would run to a wrong result, or would report as something else."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from ct_brian.catalog.expressions import NAME
from ct_brian.catalog.parsed import Equation, Statement
from ct_brian.catalog.quantities import to_quantity
from ct_brian.errors import InputError, did_you_mean
from ct_brian.language.notation import spell

_OF_NEURONS = ("_pre", "_post")


def check_parameters(parameters: Mapping[str, Any], keys: Collection[str]) -> None:
    """Refuses one of the file's own keys that slid below `[parameters]`, and a parameter computed from others."""
    for name, value in parameters.items():
        if not isinstance(value, str):
            continue
        if name in keys:
            raise InputError(f"'{name}' is a key of the file, not a parameter. Move it above [parameters].")
        try:
            to_quantity(value)
        except InputError:
            if parameters.keys() & re.findall(rf"\b{NAME}", spell(value)):
                raise InputError(
                    f"'{name}' is computed from other parameters. Move it to the equations, with its unit after a "
                    f"colon: '{name} = {value} : 1'."
                ) from None


def own_equations(lines: Iterable[Equation], supplied: str) -> dict[str, Equation]:
    """The equations by name, less a declaration of the input, which the experiment defines without a unit."""
    own: dict[str, Equation] = {}
    for line in lines:
        if line.name in own:
            raise InputError(f"line {line.number}: '{line.name}' is defined twice.")
        if line.name != supplied:
            own[line.name] = line
        elif not line.is_declaration:
            raise InputError(f"line {line.number}: the protocol supplies '{line.name}'. Choose another name.")
        elif line.unit != "1":
            raise InputError(
                f"line {line.number}: the experiment supplies '{supplied}' without a unit. "
                f"Remove this line, and scale it where you use it, as in {supplied}*nA."
            )
    return own


def check_event_driven(lines: Iterable[Equation], constant: Collection[str], *, spiking: bool) -> None:
    """Refuses an event-driven equation that reads a changing input, or whose rule has no spikes.

    Brian2 advances such a variable only at spikes, and holds whatever it reads constant in between.
    """
    for line in (line for line in lines if line.is_event_driven):
        moving = {
            name
            for name in line.reads
            if name not in constant and (name in ("x", "reward") or name.endswith(_OF_NEURONS))
        }
        if moving or not spiking:
            cause = f"'{min(moving)}' changes between them" if moving else "the rule has no on_pre or on_post"
            raise InputError(
                f"line {line.number}: an (event-driven) equation advances only at spikes, but {cause}. "
                "Write (clock-driven)."
            )


def temporaries(statements: Sequence[Statement], variables: Collection[str], known: Collection[str]) -> set[str]:
    """The new names that a block sets and then reads. One that it never reads is a misspelling, which Brian2 drops."""
    last_read = {name: place for place, line in enumerate(statements) for name in line.reads}
    found: set[str] = set()
    for place, line in enumerate(statements):
        if line.name in variables or line.name in found or line.name.endswith(_OF_NEURONS):
            continue
        is_new = line.name not in known and line.name not in line.reads and line.operator == "="
        if not is_new or last_read.get(line.name, -1) <= place:
            raise InputError(
                f"line {line.number}: '{line.name}' is set, but is not one of the equations' variables."
                f"{did_you_mean(line.name, variables)} To keep it, add '{line.name} : 1' to the equations."
            )
        found.add(line.name)
    return found
