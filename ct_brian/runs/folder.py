"""A results folder: who may write to it, what it was made from, and the tasks that it already holds."""

import json
import shutil
import tomllib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import tomli_w
from filelock import FileLock, Timeout

from ct_brian.atomic import write_atomically
from ct_brian.catalog.files import FORMAT, flattened
from ct_brian.errors import InputError
from ct_brian.runs.outcome import Outcome, Task
from ct_brian.runs.task_file import save_task, task_path
from ct_brian.runs.users_files import checksum

_LOCK = ".lock"
_PARTIAL = ".partial"
_FILES_READ = "files-read.json"
_WORDING = ("name", "summary", "source")


class Folder:
    """Stores each finished task as one file, and every file by an atomic rename."""

    def __init__(self, path: Path, manifest: Mapping[str, Any], manifest_name: str = "experiment.toml") -> None:
        self.path = path
        self._manifest_name = manifest_name
        self._manifest = tomli_w.dumps({"format": FORMAT, **manifest}, multiline_strings=True)
        self._is_new = False
        self._inputs: list[str] = []
        self._files_read: dict[str, str] = {}

    @classmethod
    def first_fitting(cls, path: Path, manifest: Mapping[str, Any]) -> "Folder":
        """The first of `path`, `path-2` and so on that is free, or that this same experiment made."""
        paths = (path.with_name(f"{path.name}-{number}") if number > 1 else path for number in count(1))
        return next(folder for folder in (cls(path, manifest) for path in paths) if not folder._objection())

    @contextmanager
    def claimed(self, inputs: Mapping[str, Path | bytes] | None = None) -> Iterator[None]:
        """Locks the folder and writes its manifest and inputs. Refuses one that holds anything else.

        An input is a file to copy, or the text of a script. The report is drawn again if that text has changed.
        """
        self._refuse_if_foreign()
        lock = FileLock(self.path / _LOCK, timeout=0)
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except Timeout:
            raise InputError(f"{self.path} is in use by another run. Wait for it, or choose another folder.") from None
        except OSError as error:
            raise InputError(f"{self.path}: cannot write results there: {error.strerror}.") from error
        try:
            self._refuse_if_foreign()
            self._is_new = not (self.path / self._manifest_name).exists()
            if self._is_new:
                self.write(self._manifest_name, lambda path: path.write_text(self._manifest, encoding="utf-8"))
            self._files_read = self._recorded_files()
            for name, source in (inputs or {}).items():
                copy, report = self.path / name, self.path / "report.html"
                if isinstance(source, Path):
                    if not copy.exists():
                        self.write(name, partial(shutil.copyfile, source))
                    continue
                if not copy.exists() or copy.read_bytes() != source:
                    self.write(name, partial(Path.write_bytes, data=source))
                if report.exists() and copy.stat().st_mtime_ns > report.stat().st_mtime_ns:
                    self.drop_report()
            self._inputs = list(inputs or ())
            yield
        finally:
            lock.release()
            with suppress(OSError):
                self.path.rmdir()  # only an abandoned folder is empty; on Windows, not before the lock has gone

    def abandon(self) -> None:
        """Takes back what this run put into a folder that was empty, so that the mended command can use it.

        What monitors have streamed stays, and the folder with it.
        """
        if self._is_new and not any(self.path.glob("tasks/*/*")):
            for name in {"tasks", _FILES_READ, self._manifest_name, *(Path(name).parts[0] for name in self._inputs)}:
                if (self.path / name).is_dir():
                    shutil.rmtree(self.path / name)
                else:
                    (self.path / name).unlink(missing_ok=True)
            with suppress(OSError):
                (self.path / _LOCK).unlink(missing_ok=True)

    def drop_report(self) -> None:
        """Removes the report and its figures, as a further task or a changed script is about to outdate them."""
        (self.path / "report.html").unlink(missing_ok=True)
        with suppress(OSError, ValueError, KeyError):
            for name in json.loads((self.path / "report.json").read_bytes())["captions"]:
                for suffix in ("png", "pdf"):
                    (self.path / f"{Path(name).name}.{suffix}").unlink(missing_ok=True)
        (self.path / "report.json").unlink(missing_ok=True)

    def write(self, name: str, writer: Callable[[Path], object]) -> None:
        """Has `writer` fill a temporary file, which then takes this name whole or not at all."""
        target = self.path / name
        target.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(target, writer, self.path / _PARTIAL)

    def save(self, index: int, task: Task, outcome: Outcome) -> None:
        """Stores a finished task."""
        self.note_files(outcome.files_read)
        self.write(str(task_path(Path(), index)), partial(save_task, task, outcome))

    def note_files(self, checksums: Mapping[str, str]) -> None:
        """Records files that the results come from. Refuses one that has changed since an earlier task read it."""
        for name, now in checksums.items():
            if self._files_read.get(name, now) != now:
                raise InputError(
                    f"{name} has changed since the tasks in {self.path} read it. Undo that, or choose another folder."
                )
        if checksums.keys() - self._files_read.keys():
            self._files_read |= checksums
            text = json.dumps({"format": FORMAT, "files": dict(sorted(self._files_read.items()))}, indent=1)
            self.write(_FILES_READ, partial(Path.write_bytes, data=text.encode()))

    def _recorded_files(self) -> dict[str, str]:
        path = self.path / _FILES_READ
        return json.loads(path.read_bytes())["files"] if path.exists() else {}

    def _refuse_if_foreign(self) -> None:
        if objection := self._objection():
            raise InputError(f"{self.path} {objection}. Choose another folder, or delete this one.")

    def _objection(self) -> str | None:
        manifest = self.path / self._manifest_name
        if not self.path.exists():
            return None
        if not self.path.is_dir():
            return "is a file"
        if not manifest.is_file():
            others = sorted(entry.name for entry in self.path.iterdir() if not entry.name.startswith("."))
            return f"holds files that are not from this run, such as '{others[0]}'" if others else None
        try:
            there = _comparable(manifest.read_text(encoding="utf-8"))
            files = self._recorded_files()
        except (ValueError, KeyError):
            return f"has a damaged {self._manifest_name} or {_FILES_READ}"
        here = _comparable(self._manifest)
        differences = [
            f"{key.removeprefix('checksums.')} has changed"
            if key.startswith("checksums.") and key in here and key in there
            else f"{key} is {_shown(there.get(key))} there and {_shown(here.get(key))} here"
            for key in dict.fromkeys([*here, *there])
            if there.get(key) != here.get(key)
        ]
        differences = differences or [
            f"{name} has changed"
            for name, then in files.items()
            if Path(name).is_file() and checksum(Path(name)) != then
        ]
        return f"holds results from other settings or files: {'; '.join(differences[:3])}" if differences else None


def _comparable(manifest: str) -> dict[str, Any]:
    """The values that results depend on, by dotted key."""
    content = {key: value for key, value in tomllib.loads(manifest).items() if key not in _WORDING}
    for kind in ("rules", "neurons"):
        models = [model for model in content.get(kind, ()) if isinstance(model, dict)]
        content[kind] = [model.get("label") for model in models]
        content[kind[:-1]] = {
            model.get("label"): {key: value for key, value in model.items() if key not in _WORDING} for model in models
        }
    content["sweep order"] = list(content.get("sweep", ()))
    return flattened(content)


def _shown(value: Any) -> str:
    text = "not set" if value is None else repr(value)
    return text if len(text) <= 200 else f"{text[:120]} ... {text[-75:]}"
