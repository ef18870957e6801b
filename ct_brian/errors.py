"""Errors that a user can mend, and the wording that they share."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches

NOT_UTF8 = (
    "not UTF-8 text. PowerShell's '>' writes UTF-16: use 'ct-brian show NAME --out FILE', or save it again as UTF-8."
)


class InputError(ValueError):
    """A mistake in an equation, a file or a setting. The message names the place and the mend."""

    def _render_traceback_(self) -> list[str]:
        """What a notebook shows: the message, which the package's own frames would bury."""
        return [f"{type(self).__name__}: {self}"]


class ModelError(InputError):
    """A mistake in a model file that shows only when the model is built or run."""


class TasksFailedError(RuntimeError):
    """No task of a run gave a result. The message gives the causes."""

    def _render_traceback_(self) -> list[str]:
        """What a notebook shows: the first task's traceback, and last the causes, where a reader looks for them."""
        return [*getattr(self, "__notes__", ()), f"{type(self).__name__}: {self}"]


class DivergedError(ArithmeticError):
    """A run turned NaN or infinite. The message says where."""


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence, with a space before it, that offers the nearest known name; empty if none is near."""
    by_lower_case = {candidate.lower(): candidate for candidate in known}
    nearest = get_close_matches(name.lower(), by_lower_case, n=1)
    return f" Did you mean '{by_lower_case[nearest[0]]}'?" if nearest else ""


@contextmanager
def errors_at(place: str) -> Iterator[None]:
    """Puts `place` before the message of any `InputError` raised inside.

    Example:
        ```python
        with ct.errors_at("data.csv, line 3"):
            interval = ct.to_quantity("10 ms")
        ```
    """
    try:
        yield
    except InputError as error:
        raise InputError(placed(place, str(error))) from error


def placed(place: str, message: str) -> str:
    """Joins places with commas, and ends the last with a colon: "rule.toml, equations, line 1: ..."."""
    head, colon, _ = message.partition(": ")
    continues_place = colon and all(len(part.split()) <= 2 and "'" not in part for part in head.split(", "))
    return f"{place}{', ' if continues_place else ': '}{message}"
