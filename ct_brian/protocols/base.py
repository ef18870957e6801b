"""What a protocol is: typed settings, independent tasks, and what it makes of their results."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, get_args, get_origin

import numpy as np
import pandas as pd
from pydantic import AfterValidator, BeforeValidator, ValidationInfo, field_validator

from ct_brian.catalog.models import Neuron, Rule
from ct_brian.catalog.schema import Schema
from ct_brian.errors import InputError

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Task = dict[str, Any]
"""What tells one task from the others, such as `{"rule": "causality", "seed": 3}`: text and numbers.

Each key becomes a column of the task's rows, unless it starts with an underscore.
"""

Arrays = Mapping[str, np.ndarray]


def _existing(path: Path) -> Path:
    if not path.is_file():
        raise InputError(f"there is no file '{path}'.")
    return path


def _named(value: Any) -> Any:
    if not isinstance(value, str | Path):
        raise InputError(f"give the path of a file, not a {type(value).__name__}. Save an array as CSV first.")
    return value


InputFile = Annotated[Path, BeforeValidator(_named), AfterValidator(_existing)]
"""A setting that names a user's file. Read it in `Protocol.prepare`: workers may not see the file."""


class BaseSettings(Schema):
    """The base of a protocol's settings. A list may also be given as one value, or as text with commas."""

    @field_validator("*", mode="before")
    @classmethod
    def _listed(cls, value: Any, info: ValidationInfo) -> Any:
        annotation = cls.model_fields[str(info.field_name)].annotation
        if isinstance(value, str) and value.lower() == "none" and type(None) in get_args(annotation):
            return None
        takes_list = any(get_origin(option) in (list, tuple) for option in (annotation, *get_args(annotation)))
        if not takes_list or value is None or isinstance(value, list | tuple | range):
            return value
        if isinstance(value, str):
            items = value.strip().removeprefix("[").removesuffix("]").split(",")
            return [item.strip().strip("\"'") for item in items if item.strip()]
        return list(value) if np.ndim(value) else [value]


@dataclass(frozen=True)
class Outcome:
    """What one task measured."""

    rows: Sequence[Mapping[str, Any]] | pd.DataFrame
    """Long form: any further axes, then `metric` and `value`. A value that is NaN or infinite fails the task."""
    arrays: Arrays = field(default_factory=dict)
    """What the figures need beyond the rows: arrays of numbers or text. Units are dropped."""
    notes: Sequence[str] = ()
    """What the user should know of this task, for the terminal and the report."""


def rows_of(metrics: Mapping[str, Any], **axes: Any) -> list[dict[str, Any]]:
    """Rows of an `Outcome`: one for each metric that has a value, all at these values of the further axes."""
    return [{**axes, "metric": name, "value": value} for name, value in metrics.items() if value is not None]


@dataclass(frozen=True)
class Results:
    """What all the finished tasks measured. Failed tasks are left out; at least one has finished."""

    table: pd.DataFrame
    tasks: list[Task]
    load_arrays: Callable[[int], Arrays]
    """Gives the arrays of the task with this index."""

    def rows(self, metric: str, **axes: Any) -> pd.DataFrame:
        """The rows of one metric that have these values on these axes."""
        chosen = self.table["metric"] == metric
        for axis, value in axes.items():
            chosen &= self.table[axis] == value
        return self.table[chosen]

    def values(self, metric: str, **axes: Any) -> np.ndarray:
        """The values in `rows`."""
        return self.rows(metric, **axes)["value"].to_numpy()

    def arrays(self, **keys: Any) -> list[Arrays]:
        """The arrays of each task that has these keys, in the order of the tasks."""
        return [self.load_arrays(index) for index, task in enumerate(self.tasks) if keys.items() <= task.items()]


@dataclass(frozen=True)
class Plot:
    """A figure for the report, saved as `name`.png and `name`.pdf."""

    name: str
    figure: "Figure"
    caption: str


@dataclass(frozen=True)
class Claim:
    """A claim, what the run measured of it, and the verdict computed from that: `None` if the run cannot tell."""

    statement: str
    measured: str
    holds: bool | None

    @property
    def verdict(self) -> str:
        """The verdict in words."""
        return "not tested" if self.holds is None else "holds" if self.holds else "does not hold"


class Protocol(ABC):
    """One kind of experiment, with its settings and models.

    An instance is pickled to the process that runs a task. There the device is already set, and Brian2 and NumPy are
    seeded with the task's `seed`, or with the experiment's first seed if the task has none.
    """

    Settings: ClassVar[type[BaseSettings]] = BaseSettings
    uses: ClassVar[tuple[str, ...]] = ("rules", "neurons")
    """The kinds of model that the protocol runs. It gets at least one of each, and none of the others."""
    columns: ClassVar[tuple[str, ...]] = ()
    """The order of the axes in results.csv, where it is not that of the task's keys and then the rows'."""
    parallel_from: ClassVar[int] = 2
    """The fewest tasks for which it pays to start worker processes, which takes a second or two."""

    def __init__(
        self,
        settings: Any,
        rules: Sequence[Rule] = (),
        neurons: Sequence[Neuron] = (),
        seeds: Sequence[int] = (0,),
        rule_settings: Mapping[str, Any] | None = None,
    ) -> None:
        self.settings = settings
        self.rules = {rule.label: rule for rule in rules}
        self.neurons = {neuron.label: neuron for neuron in neurons}
        self.seeds = list(seeds)
        self._rule_settings = dict(rule_settings or {})
        self.prepare()

    def settings_for(self, label: str) -> Any:
        """The settings, with those that the experiment gives this rule alone, such as its learning rates."""
        return self._rule_settings.get(label, self.settings)

    def prepare(self) -> None:  # noqa: B027
        """Reads input files into attributes and refuses what cannot run, before any task starts."""

    @abstractmethod
    def tasks(self) -> Iterable[Task]:
        """The independent pieces of the work."""

    @abstractmethod
    def run(self, task: Task) -> Outcome:
        """Does one task. The outcome must depend on nothing but the task and this object."""

    def figures(self, results: Results) -> Iterable[Plot]:
        """The figures of the report."""
        return ()

    def claims(self, results: Results) -> Iterable[Claim]:
        """The claims that the run tests."""
        return ()

    def tables(self, results: Results) -> Mapping[str, pd.DataFrame]:
        """Short tables for the report and the terminal, by title. Their index is not shown."""
        return {}

    def notes(self, results: Results) -> Iterable[str]:
        """Paragraphs of plain text for the report."""
        return ()
