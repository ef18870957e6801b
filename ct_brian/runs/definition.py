"""Finds what a name, a file, a folder or a function stands for: an experiment, and the code that runs it."""

import inspect
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from brian2 import defaultclock

from ct_brian.catalog.files import Kind, read_toml, shipped
from ct_brian.catalog.loading import load_model
from ct_brian.catalog.models import Model
from ct_brian.errors import InputError, errors_at
from ct_brian.runs import registry
from ct_brian.runs.experiment_file import Experiment, load_experiment, seed_list
from ct_brian.runs.function_protocol import FunctionProtocol, function_protocol
from ct_brian.runs.functions import PickledFunction
from ct_brian.runs.outcome import Task
from ct_brian.runs.protocol import Protocol
from ct_brian.runs.script import Script, importing_from, load_script


@dataclass(frozen=True)
class Definition:
    """An experiment before the user's changes."""

    experiment: Experiment
    protocol: type[Protocol]
    script: Script | None = None
    is_file: bool = False
    """Whether an experiment file names the models, so that the code's defaults do not count."""
    dt: Any = None
    """The time step that each task finds on the default clock, if it is not Brian2's."""
    preferences: dict[str, Any] = field(default_factory=dict)

    @property
    def is_users(self) -> bool:
        """Whether the code comes from a script or a session, and so has to travel to workers."""
        return not self.experiment.protocol

    def default_models(self, kind: Kind) -> list[Model]:
        """The models that the code asks for. A file's path starts at the script, or else at the working folder."""
        if self.is_file or f"{kind}s" not in self.protocol.uses:
            return []
        beside = self.script.path.parent if self.script else Path()
        return [
            load_model(name, kind, beside if isinstance(name, str | Path) and _names_file(beside, name) else Path())
            for name in getattr(self.protocol, f"default_{kind}s")
        ]

    def caller(self, protocol: Protocol) -> Callable[[Task], Callable[[], Any]]:
        """Gives, for each of the protocol's tasks, a call that can be sent to a worker."""
        folder = self.script.path.resolve().parent if self.script else None
        if isinstance(protocol, FunctionProtocol):
            return lambda task: partial(call, self._function, protocol.arguments(task), folder)
        if self.is_users:
            run = PickledFunction(protocol.run)
            return lambda task: partial(call, run, (task,), folder)
        return lambda task: partial(protocol.run, task)

    def description(self) -> dict[str, str]:
        """What the results depend on, for code that has neither a file to copy nor a package with a version."""
        if not self.is_users or self.script:
            return {}
        is_function = issubclass(self.protocol, FunctionProtocol)
        code = self._function if is_function else PickledFunction(self.protocol)
        return code.description() | {"dt": str(self.dt)}

    @cached_property
    def _function(self) -> PickledFunction:
        return PickledFunction(self.protocol.function)  # type: ignore[attr-defined]


def call(function: PickledFunction, arguments: dict[str, Any] | tuple[Any, ...], folder: Path | None = None) -> Any:
    """Calls a new copy of a pickled function, with the folder of its script on the import path."""
    with importing_from(folder) if folder else nullcontext():
        return function.load()(**arguments) if isinstance(arguments, dict) else function.load()(*arguments)


def load_definition(source: Any) -> Definition:
    """Runs Python only from the file that `source` names, or from a package that is installed."""
    if callable(source):
        name = getattr(source, "__name__", "experiment").strip("<>")
        return _of_code(source, {"name": name, "origin": name}, dt=defaultclock.dt)
    if not isinstance(source, str | Path):
        raise InputError(f"An experiment is a name, a path, a function or a ct.Protocol, not {source!r:.60}.")
    if source in (scripts := registry.shipped_scripts()):
        return _of_script(scripts[source])
    if Path(source).suffix.lower() == ".py":
        return _of_script(Path(source).expanduser())
    if source not in shipped("experiment") and source in registry.installed():
        return _of_code(registry.load_installed(source), {"name": source, "origin": source, "protocol": source})
    experiment = load_experiment(source)
    if experiment.script or experiment.function:
        how = f"ct-brian run {experiment.folder / experiment.script}" if experiment.script else "ct.run_experiment"
        raise InputError(f"{experiment.origin} comes from Python code, which runs only if you name it: use {how}")
    with errors_at(experiment.origin):
        if not experiment.protocol:
            raise InputError("protocol: this key is missing, and has no default.")
        return Definition(experiment, _as_protocol(registry.load_installed(experiment.protocol)), is_file=True)


def _of_script(path: Path) -> Definition:
    """A script's experiment. The copy in a results folder has that folder's models, settings, seeds and sweep."""
    script = load_script(path)
    code, manifest = script.experiment(), path.with_name("experiment.toml")
    parts: dict[str, Any] = {"script": script, "dt": script.dt, "preferences": script.preferences}
    if manifest.is_file() and read_toml(manifest).get("script") == path.name:
        return Definition(load_experiment(manifest), _as_protocol(code), is_file=True, **parts)
    return _of_code(code, {"name": path.stem, "origin": str(path), "script": path.name}, **parts)


def _of_code(code: Any, names: dict[str, Any], /, **parts: Any) -> Definition:
    protocol = _as_protocol(code)
    seed = protocol.supplied.get("seed") if issubclass(protocol, FunctionProtocol) else None
    seeds = seed_list([seed]) if isinstance(seed, int) else [0]
    summary = " ".join(inspect.cleandoc(code.__doc__ or "").partition("\n\n")[0].split())
    experiment = Experiment.parse({**names, "summary": summary, "seeds": seeds}, names["origin"])
    return Definition(experiment, protocol, **parts)


def _as_protocol(code: Any) -> type[Protocol]:
    return code if isinstance(code, type) and issubclass(code, Protocol) else function_protocol(code)


def _names_file(folder: Path, name: str | Path) -> bool:
    return str(name).partition(":")[0].endswith(".toml") and (folder / str(name).partition(":")[0]).is_file()
