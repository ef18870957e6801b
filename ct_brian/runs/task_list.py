"""Turns an experiment, with the user's changes, into a checked list of tasks."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import product
from pathlib import Path
from typing import Any

from ct_brian.catalog.devices import check_device
from ct_brian.catalog.files import Kind, shipped
from ct_brian.catalog.loading import load_model, require_distinct_labels
from ct_brian.catalog.models import Model
from ct_brian.errors import InputError, errors_at
from ct_brian.runs.batch import require_few_enough
from ct_brian.runs.configuration import Configuration
from ct_brian.runs.definition import Definition
from ct_brian.runs.experiment_file import Experiment, seed_list
from ct_brian.runs.function_protocol import FunctionProtocol
from ct_brian.runs.grid import checked_grid, require_distinct
from ct_brian.runs.job import Job, blamed_on_user
from ct_brian.runs.keys import require_effect, require_used, unused_keys
from ct_brian.runs.outcome import Task, plain
from ct_brian.runs.protocol import Protocol
from ct_brian.runs.users_files import watching_reads

Choice = str | Path | Model


@dataclass(frozen=True)
class Changes:
    """What a command or a call changes in an experiment. `None` leaves the file's own."""

    rules: Choice | Sequence[Choice] | None = None
    neurons: Choice | Sequence[Choice] | None = None
    seeds: int | Sequence[int] | None = None
    device: str | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    sweep: Mapping[str, Any] = field(default_factory=dict)


class TaskList:
    """Every task of a run. Making one checks all the input that can be checked without running.

    A point is one combination of the swept values. It has a seed too, if the protocol leaves the seeds to the run.
    """

    def __init__(self, definition: Definition, changes: Changes) -> None:
        self.definition, self.experiment = definition, definition.experiment
        self.seeds = self.experiment.seeds if changes.seeds is None else seed_list(changes.seeds)
        self.device = changes.device or self.experiment.device
        check_device(self.device)
        with errors_at("sweep"):
            changes = replace(changes, sweep=checked_grid(changes.sweep))
        self.base = _configure(definition, changes)
        self.sweep = _sweep(self.experiment, changes, self.base)
        self.points = [dict(zip(self.sweep, values, strict=True)) for values in product(*self.sweep.values())]
        self.repeats_seeds = False
        self.notes: list[str] = []
        self.files_read = dict(definition.script.files_read) if definition.script else {}
        self.protocol_at = lru_cache(maxsize=1)(self._build)
        self._caller_at = lru_cache(maxsize=1)(lambda point: definition.caller(self.protocol_at(point)))
        self.tasks: list[tuple[int, Task]] = []
        with blamed_on_user(self.experiment.name):
            self.unused = unused = self._add_tasks(range(len(self.points)))
            if not self.tasks:
                raise InputError(f"{self.experiment.origin}: with these settings and models there is nothing to run.")
            options = {"rule": changes.rules, "neuron": changes.neurons, "seeds": changes.seeds}
            given = [name for name, value in options.items() if value is not None]
            require_used([name for name in given if name != "seeds" or len(self.seeds) > 1], unused)
            require_effect(self.base, list(changes.settings), list(changes.sweep), unused)
            self._repeat_for_each_seed(unused)
        self.sweep_columns = self._sweep_columns()

    def axes(self) -> list[dict[str, Any]]:
        """For each task, the columns that tell it from the others."""
        points = [self.axes_at(point) for point in range(len(self.points))]
        return [
            points[point] | {key: plain(value) for key, value in task.items() if not key.startswith("_")}
            for point, task in self.tasks
        ]

    def axes_at(self, point: int) -> dict[str, Any]:
        """The columns that tell a point from the others."""
        return {self.sweep_columns.get(key, key): plain(value) for key, value in self.points[point].items()}

    def job(self, index: int) -> Job:
        """A task, ready to run. Its seed is its own, whatever else the run holds."""
        point, task = self.tasks[index]
        seed = int(task.get("seed", self.points[point].get("seed", self.seeds[0])))
        return Job(self._caller_at(point)(task), seed, self.device, self.definition.dt, self.definition.preferences)

    def pilots(self) -> list[int]:
        """The tasks that run first, to catch mistakes early: one for each rule and neuron, the user's own leading."""
        first: dict[tuple[Any, Any], int] = {}
        for index, (_, task) in enumerate(self.tasks):
            first.setdefault((task.get("rule"), task.get("neuron")), index)
        known = {path.name for kind in ("rule", "neuron") for path in shipped(kind).values()}
        own = {model.label for model in [*self.base.rules, *self.base.neurons] if model.origin not in known}
        return [first[pair] for pair in sorted(first, key=own.isdisjoint)]

    def _add_tasks(self, points: range) -> dict[str, str]:
        """Lists the tasks of these points, and returns the keys that act at none of them."""
        unused: dict[str, str] = {}
        for point in points:
            protocol = self.protocol_at(point)
            tasks = list(protocol.tasks())
            require_few_enough(len(self.tasks) + len(tasks) * (1 if point > points.start else len(points)))
            self.tasks += [(point, task) for task in tasks]
            if unused or point == points.start:
                here = unused_keys(protocol, self.definition)
                unused = {key: why for key, why in here.items() if key in unused or point == points.start}
        return unused

    def _repeat_for_each_seed(self, unused: Mapping[str, str]) -> None:
        has_seeds = "seed" in self.base.protocol.columns or any("seed" in task for _, task in self.tasks)
        if has_seeds or len(self.seeds) == 1:
            return
        if "seeds" in unused:
            self.notes.append(f"Only the first of the file's seeds was run. {unused['seeds']}")
        else:
            require_few_enough(len(self.tasks) * len(self.seeds))
            self.points = [point | {"seed": seed} for seed in self.seeds for point in self.points]
            self.repeats_seeds, self.tasks = True, []
            self.protocol_at.cache_clear()
            self._add_tasks(range(len(self.points)))

    def _build(self, point: int) -> Protocol:
        values = {key: self.points[point][key] for key in self.sweep}
        seeds = [self.points[point]["seed"]] if self.repeats_seeds else self.seeds
        with watching_reads() as read:
            protocol = self.base.changed(values, "sweep" if self.sweep else self.base.place).build(seeds)
        self.files_read = read | self.files_read
        return protocol

    def _sweep_columns(self) -> dict[str, str]:
        """A swept key names its column, unless the protocol has a column of that name."""
        taken = {*self.base.protocol.columns, *self.tasks[0][1], "metric", "value"}
        return {key: f"sweep.{key}" if key in taken else key for key in self.sweep}


def _configure(definition: Definition, changes: Changes) -> Configuration:
    experiment, protocol = definition.experiment, definition.protocol
    rules = _chosen("rule", changes.rules, experiment.rules, definition)
    neurons = _chosen("neuron", changes.neurons, experiment.neurons, definition)
    place, labels = f"{experiment.origin}, settings", {rule.label for rule in rules}
    in_file = dict(experiment.settings)
    for label, settings in experiment.rule_settings.items():
        in_file |= {f"{label}.{name}": value for name, value in settings.items() if label in labels}
    dropped = {model.label for model in [*experiment.rules, *experiment.neurons]} - labels
    dropped -= {neuron.label for neuron in neurons}
    in_file = {key: value for key, value in in_file.items() if key.rpartition(".")[0] not in dropped}
    configuration = Configuration(protocol, rules, neurons, {}, {}, place).changed(in_file, place, experiment.folder)
    required = {name for name, setting in protocol.Settings.model_fields.items() if setting.is_required()}
    given = {key: values[0] for key, values in changes.sweep.items() if key.removeprefix("settings.") in required}
    given |= changes.settings
    return configuration.changed(given, experiment.name) if given else configuration


def _chosen(kind: Kind, choice: Any, own: Sequence[Model], definition: Definition) -> Any:
    """The experiment's own models, or those that replace them. A label of the experiment's stands for its model."""
    experiment, protocol = definition.experiment, definition.protocol
    if choice is None and not own:
        own = definition.default_models(kind)
    by_label = {model.label: model for model in own}
    choices: Any = own if choice is None else [choice] if isinstance(choice, Choice | Mapping) else choice
    for wrong in (item for item in choices if not isinstance(item, Choice)):
        raise InputError(f"{kind}s: give names, files, equations or what ct.make_{kind} returns, not {wrong!r:.60}.")
    models = [load_model(by_label.get(item, item) if isinstance(item, str) else item, kind) for item in choices]
    if models and f"{kind}s" not in protocol.uses:
        raise InputError(f"The experiment '{experiment.name}' takes no {kind}, so it cannot run '{models[0].label}'.")
    is_optional = issubclass(protocol, FunctionProtocol) and protocol.supplied.get(kind) is None
    if not models and f"{kind}s" in protocol.uses and not is_optional:
        raise InputError(f'{experiment.origin}, {kind}s: name at least one, with --{kind} or {kind}s = ["NAME"].')
    require_distinct_labels(models)
    return models


def _sweep(experiment: Experiment, changes: Changes, base: Configuration) -> dict[str, list[Any]]:
    """The checked values of each swept key. What the user sets or sweeps replaces the file's sweep of it."""
    sweep = {}
    for grid, place, folder in (
        (experiment.sweep, f"{experiment.origin}, sweep", experiment.folder),
        (changes.sweep, "sweep", Path()),
    ):
        with errors_at(place):
            replacing = [*changes.settings, *changes.sweep] if grid is experiment.sweep else []
            grid = {
                key: values
                for key, values in checked_grid(grid).items()
                if not any(base.overlap(other, key) for other in replacing)
            }
        for key, values in grid.items():
            sweep[key] = [base.changed({key: value}, place, folder).value_of(key) for value in values]
            with errors_at(place):
                require_distinct(key, sweep[key])
    require_few_enough(math.prod(map(len, sweep.values())))
    return sweep
