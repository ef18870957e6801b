"""Runs a user's Python file, once it has been named, to find the experiment in it."""

import ast
import hashlib
import inspect
import linecache
import re
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from importlib import invalidate_caches
from importlib.util import decode_source
from pathlib import Path
from types import ModuleType
from typing import Any

import brian2
from brian2.devices.device import RuntimeDevice, previous_devices, reset_device

from ct_brian.catalog.devices import ENGINE, isolated
from ct_brian.errors import NOT_UTF8, InputError
from ct_brian.runs.job import blamed_on_user, empty_scope
from ct_brian.runs.protocol import Protocol
from ct_brian.runs.users_files import is_users, watching_reads

REPORTING = ("figures", "claims", "tables", "notes", "files")
"""The functions and methods that only read results, so that a change to one leaves the results valid."""


@dataclass(frozen=True)
class Script:
    """A Python file that has been run."""

    path: Path
    names: dict[str, Any]
    """Its global names."""
    sources: dict[str, bytes]
    """Its text and that of the modules beside it that it imports, by their paths from its folder."""
    files_read: dict[str, str]
    """The checksums of the other files that it opened."""
    dt: Any
    """The time step that it left on the default clock."""
    preferences: dict[str, Any]
    """The preferences of Brian2 that it changed."""

    def experiment(self) -> Any:
        """The function `experiment`, or else the one protocol that the file defines."""
        if callable(found := self.names.get("experiment")):
            return found
        classes = [value for value in self.names.values() if isinstance(value, type) and issubclass(value, Protocol)]
        own = [found for found in dict.fromkeys(classes) if found.__module__ == self.names["__name__"]]
        leaves = [found for found in own if not any(found in other.__mro__[1:] for other in own)]
        if len(leaves) > 1:
            names = [found.__name__ for found in leaves]
            raise InputError(f"{self.path} has the protocols {', '.join(names)}. Add 'experiment = {names[0]}' to it.")
        if not leaves:
            raise InputError(
                f"{self.path} has no function 'experiment' and no subclass of ct.Protocol. "
                "'ct-brian show sequence' prints an example."
            )
        if inspect.isabstract(leaves[0]):
            raise InputError(f"{self.path}: {leaves[0].__name__} needs a method run(self, task).")
        return leaves[0]

    def reporters(self) -> dict[str, Any]:
        """Its functions `figures(results)` and `claims(results)`, as far as it has them."""
        return {name: self.names[name] for name in ("figures", "claims") if inspect.isfunction(self.names.get(name))}

    def checksums(self) -> dict[str, str]:
        """For each source, a checksum of what the results depend on: not its comments, layout or figures."""
        return {name: hashlib.sha256(code.encode()).hexdigest() for name, code in self._code(name=self.path.name)}

    @cached_property
    def words(self) -> Counter[str]:
        """How often each word stands in the code and its strings."""
        return Counter(word for _, code in self._code(name="") for word in re.findall(r"\w+", code))

    def _code(self, name: str) -> Iterator[tuple[str, str]]:
        """Each source's name and code, without comments and docstrings. The source `name` loses `REPORTING` too."""
        for source, text in self.sources.items():
            tree = ast.parse(text)
            called = {getattr(node, "id", None) or getattr(node, "attr", None) for node in ast.walk(tree)}
            dropped = set(REPORTING) - called if source == name else set()
            for node in ast.walk(tree):
                if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
                    body = node.body[1:] if ast.get_docstring(node) is not None else node.body
                    node.body = [part for part in body if getattr(part, "name", None) not in dropped]
            yield source, ast.unparse(tree)


def load_script(path: Path) -> Script:
    """Runs the file's top level, as an import would. The caller's device, clock and modules stay as they were."""
    if not path.is_file():
        raise InputError(f"{path}: no such file.")
    whole, source = path.resolve(), path.read_bytes()
    try:
        text = decode_source(source)
    except (SyntaxError, UnicodeDecodeError) as error:
        raise InputError(f"{path}: {NOT_UTF8}") from error
    module = ModuleType(f"_script_{whole.stem}")
    module.__file__ = str(whole)
    linecache.checkcache()
    invalidate_caches()
    with blamed_on_user(f"{path} cannot be loaded"), empty_scope(), isolated(ENGINE, seed=0):
        preferences, depth = dict(brian2.prefs), len(previous_devices)
        with watching_reads() as read, importing_from(whole.parent) as helpers:
            sys.modules[module.__name__] = module  # dataclasses and pydantic look for it there
            try:
                exec(compile(text, str(whole), "exec", dont_inherit=True), vars(module))
                dt, is_standalone = brian2.defaultclock.dt, not isinstance(brian2.get_device(), RuntimeDevice)
            finally:
                del sys.modules[module.__name__]
                while len(previous_devices) > depth:
                    reset_device()
        changed = {key: value for key, value in brian2.prefs.items() if preferences.get(key, value) != value}
    if is_standalone or "codegen.target" in changed:
        raise InputError(f"{path} chooses a device or a target, which is the run's to set. Use --device instead.")
    sources = {whole.name: source} | {file.relative_to(whole.parent).as_posix(): file.read_bytes() for file in helpers}
    data = {name: checksum for name, checksum in read.items() if Path(name).resolve() not in (whole, *helpers)}
    return Script(path, vars(module), sources, data, dt, changed)


@contextmanager
def importing_from(folder: Path) -> Iterator[list[Path]]:
    """Lets the block import from a script's folder, and gives the files. It reads them anew, and leaves none imported.

    So a run never uses a module as it was before an edit, and workers get the code rather than its name.
    """
    files: list[Path] = []
    hidden, wrote_none = _take_modules_from(folder), sys.dont_write_bytecode
    sys.dont_write_bytecode = True  # which Python takes for fresh after an edit within the same second
    sys.path.insert(0, str(folder))
    try:
        yield files
    finally:
        sys.path.remove(str(folder))
        files += [Path(str(helper.__file__)) for helper in _take_modules_from(folder).values()]
        sys.modules.update(hidden)
        sys.dont_write_bytecode = wrote_none


def _take_modules_from(folder: Path) -> dict[str, ModuleType]:
    """Removes the user's modules that lie in this folder from those that are imported, and returns them."""
    try:
        beside = {entry.stem for entry in folder.iterdir()}
    except OSError:  # a worker on another machine
        return {}
    taken = {}
    for name in sorted(name for name in list(sys.modules) if name.partition(".")[0] in beside):
        file = getattr(sys.modules[name], "__dict__", {}).get("__file__") or ""
        is_python = file.endswith(".py") and is_users(file)
        if is_python and Path(file).with_suffix("").is_relative_to(folder / name.partition(".")[0]):
            taken[name] = sys.modules.pop(name)
    return taken
