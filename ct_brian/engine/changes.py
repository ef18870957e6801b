"""Counts Python's changes to variables, so that an unchanged one is known without a pass over its values."""

import weakref
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from ct_brian.engine.internals import is_delay

Derived = TypeVar("Derived")


class _History:
    def __init__(self) -> None:
        self.version = 0
        self.views = 0  # through which the values can be written unseen
        self.queries = 0  # how often the version was asked for
        self.derived: dict[Callable[..., Any], tuple[int, Any]] = {}


class Changes:
    """The device notes each change here. Only variables that someone has asked about are followed."""

    def __init__(self) -> None:
        self.total = 0  # of all those variables
        self._histories: dict[int, _History] = {}

    def __reduce__(self) -> Any:
        return Changes, ()

    def _history(self, variable: Any) -> _History:
        if id(variable) not in self._histories:
            self._histories[id(variable)] = _History()
            weakref.finalize(variable, self._histories.pop, id(variable))
        return self._histories[id(variable)]

    def note(self, variable: Any, count: int = 1) -> None:
        """Count a possible change of the variable."""
        if history := self._histories.get(id(variable)):
            history.version += count
            self.total += count

    def version(self, variable: Any) -> int:
        history = self._history(variable)
        history.queries += 1
        return history.version

    def is_lent(self, variable: Any) -> bool:
        return self._history(variable).views > 0

    def lend(self, variable: Any, array: np.ndarray) -> np.ndarray:
        """A view of the variable's array. The variable is lent until that view, and all views of it, are gone.

        While it is lent, its version proves nothing, as a write through a view is not counted.
        """
        history, view = self._history(variable), np.asarray(array.data)
        queries = history.queries

        def take_back() -> None:
            history.views -= 1
            history.version += history.queries != queries  # it may have been written since someone took the version

        history.views += 1
        weakref.finalize(view.base, take_back)  # views of the view keep this base alive, not the view itself
        return view

    def lend_for_good(self, variable: Any) -> None:
        """Take the variable as always lent. For one made on another device, which may have handed out views of it."""
        self._history(variable).views += 1

    def derived(self, variable: Any, function: Callable[[np.ndarray], Derived]) -> Derived:
        """`function` of the variable's values, computed again only if those may have changed."""
        if not is_delay(variable):  # writes to other variables are not counted
            return function(variable.get_value())
        history, version = self._history(variable), self.version(variable)
        if history.views or history.derived.get(function, (None,))[0] != version:
            history.derived[function] = version, function(variable.get_value())
            note_only_read(variable)
        return history.derived[function][1]


def note_only_read(delays: Any) -> None:
    """Take back the change that the engine's device counts for each `get_value` of delays."""
    if changes := getattr(delays.device, "changes", None):
        changes.note(delays, -1)
