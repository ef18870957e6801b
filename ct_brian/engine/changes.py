"""Counts what Python does to variables, so that "unchanged?" needs no pass over their values."""

import weakref
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

Derived = TypeVar("Derived")


class _History:
    def __init__(self) -> None:
        self.version = 0
        self.views = 0  # through which the values can be written unseen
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
        """The variable may have changed. A count of -1 takes that back, for a reader that is known not to write."""
        if history := self._histories.get(id(variable)):
            history.version += count
            self.total += count

    def version(self, variable: Any) -> int:
        return self._history(variable).version

    def is_lent(self, variable: Any) -> bool:
        return self._history(variable).views > 0

    def lend(self, variable: Any, array: np.ndarray) -> np.ndarray:
        """A view of the variable's array. It counts as lent until that view and all its own views are gone."""
        history, view = self._history(variable), np.asarray(array.data)

        def take_back() -> None:
            history.views -= 1
            history.version += 1

        history.views += 1
        weakref.finalize(view.base, take_back)  # views of the view keep this base alive, not the view itself
        return view

    def derived(self, variable: Any, function: Callable[[np.ndarray], Derived]) -> Derived:
        """`function` of the variable's values, computed again only if those may have changed."""
        history = self._history(variable)
        if history.views or history.derived.get(function, (None,))[0] != history.version:
            before = history.version
            result = function(variable.get_value())
            self.note(variable, before - history.version)
            history.derived[function] = before, result
        return history.derived[function][1]
