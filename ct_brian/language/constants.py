"""Lets a subexpression keep its own group's constants when another group reads it.

Brian2 would look for them in the reader's namespace, and then in the script.
"""

from collections import ChainMap
from collections.abc import Iterator, Mapping
from typing import Any

import brian2 as b2
from brian2.core.variables import Subexpression
from brian2.groups.group import Group
from brian2.utils.stringtools import word_substitute

from ct_brian.language.notation import greek_key
from ct_brian.language.scope import GroupRange, with_code


class _Borrowed(Mapping[str, Any]):
    """Entries of another group's namespace under new names. It follows later changes to their values."""

    def __init__(self, origin: GroupRange) -> None:
        self.origin = origin
        self.originals: dict[str, str] = {}

    def __getitem__(self, name: str) -> Any:
        return self.origin.group.namespace[self.originals[name]]

    def __iter__(self) -> Iterator[str]:
        return iter(self.originals)

    def __len__(self) -> int:
        return len(self.originals)


def borrow_constants(reader: Group, names: list[str], origin: GroupRange, label: str) -> None:
    """`names` are the reader's references to variables of `origin`; `label` sets that group's constants apart."""
    borrowed, namespace, waiting = _Borrowed(origin), origin.group.namespace, list(names)
    while waiting:
        name = waiting.pop()
        if not isinstance(subexpression := reader.variables.get(name), Subexpression):
            continue
        waiting += [used for used in subexpression.identifiers if used.startswith("_")]
        keys = {
            used: key
            for used in subexpression.identifiers
            if (key := used if used in namespace else greek_key(used, namespace))
        }
        renamed = {
            used: used if _defines_own_name(namespace[key]) else f"{used}_of_{label}_group"
            for used, key in keys.items()
        }
        if renamed:
            borrowed.originals |= {new: keys[old] for old, new in renamed.items()}
            code = word_substitute(subexpression.expr, renamed)
            reader.variables._variables[name] = with_code(subexpression, code, subexpression.scalar)
    if borrowed:
        reader.namespace = ChainMap(reader.namespace, borrowed)  # type: ignore[arg-type]


def _defines_own_name(value: Any) -> bool:
    """Whether it is a function that cannot be renamed, because its C++ or Cython code defines its name."""
    return callable(value) and not isinstance(value, b2.TimedArray)
