"""Opens a results folder. It reads data alone, and runs none of the code that made them."""

import json
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.image import imread

from ct_brian.errors import InputError
from ct_brian.runs import report
from ct_brian.runs.outcome import Outcome, Task, long_table, plain
from ct_brian.runs.report_page import read_page
from ct_brian.runs.result import Claim, Plot, Result
from ct_brian.runs.task_file import load_arrays, load_task
from ct_brian.style import RC, ShownFigure

_MANIFESTS = ("experiment.toml", "sweep.toml")
_TRUTH = {"True": True, "False": False}


def load_result(folder: str | Path) -> Result:
    """Opens the folder of a run or of a sweep, finished or not.

    Example:
        ```python
        result = ct.load_result("results/sequence")
        print(result.table, result.claims, result.settings)
        weights = result.arrays(rule="signed")[0]["weights"]
        ```

    Returns:
        The table, arrays, claims, notes and settings. Its figures are the saved pictures.

    Raises:
        InputError: This is no results folder, or a file in it is damaged.
    """
    path = Path(folder).expanduser()
    path = path.parent if path.is_file() else path
    manifest = next((path / name for name in _MANIFESTS if (path / name).is_file()), None)
    if manifest is None:
        inner = sorted(str(found.parent) for name in _MANIFESTS for found in path.glob(f"*/{name}"))
        hint = f" Did you mean '{inner[0]}'?" if inner else ""
        raise InputError(f"{folder} is not a results folder: it has no {' or '.join(_MANIFESTS)}.{hint}")
    try:
        return _load(path, tomllib.loads(manifest.read_text(encoding="utf-8")))
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, SyntaxError) as error:
        raise InputError(f"{folder}: a file in it is damaged ({type(error).__name__}: {error}).") from error


def _load(path: Path, experiment: dict[str, Any]) -> Result:
    content = _report(path)
    for version in {experiment.pop("format", report.FORMAT), content.get("format", report.FORMAT)} - {report.FORMAT}:
        raise InputError(f"{path}: this version of ct_brian reads format {report.FORMAT}, not {version!r}.")
    every = sorted(path.glob("tasks/*.npz"), key=lambda file: (len(file.name), file.name))
    saved = {file: loaded for file in every if (loaded := load_task(file))}
    files, outcomes = list(saved), [outcome for _, outcome in saved.values()]
    tasks = [task for task, _ in saved.values() if task is not None]
    notes = list(content.get("notes", ()))
    if saved and len(tasks) == len(every):
        table = long_table(zip(tasks, outcomes, strict=True), content.get("columns", ())[:-2])
    elif (path / "results.csv").is_file():
        table = _read_csv(path / "results.csv")
        tasks = tasks if len(tasks) == len(saved) else _tasks_in(table, outcomes, path)
    else:
        tasks = [task or {"task": int(file.stem)} for file, (task, _) in saved.items()]
        table = long_table(zip(tasks, outcomes, strict=True))
    if not (path / "results.csv").is_file():
        notes.append(f"This run has not finished: these are the {len(saved)} tasks that have.")
    if len(saved) < len(every):
        notes.append(f"{len(every) - len(saved)} files in tasks/ are damaged, and their arrays are left out.")
    result = Result(table, tasks, lambda place: load_arrays(files[place]), folder=path, notes=notes)
    result.unused, result.refuses_unknown = content.get("unused", {}), True
    result.experiment = {"name": path.resolve().name, **experiment}
    result.claims = [Claim(**claim) for claim in content.get("claims", ())]
    result.tables = {title: pd.DataFrame(**table) for title, table in content.get("tables", {}).items()}
    result.plots = list(_pictures(path, content.get("captions", {})))
    if (path / "failures.csv").is_file():
        result.failures = _read_csv(path / "failures.csv")
    return result


def _report(path: Path) -> dict[str, Any]:
    if (path / "report.json").is_file():
        return json.loads((path / "report.json").read_bytes())
    if (path / "report.html").is_file():
        return read_page((path / "report.html").read_text(encoding="utf-8"))
    return {}


def _read_csv(path: Path) -> pd.DataFrame:
    """A table that this package wrote, less the apostrophes that keep a spreadsheet from running its text."""
    text = pd.read_csv(path, keep_default_na=False, na_values=[""], dtype=object)
    text = text.replace(r"^'(?=\s*[=+\-@\t\r])", "", regex=True)
    return pd.DataFrame({name: _typed(text[name]) for name in text})


def _typed(column: pd.Series) -> list[Any]:
    """Numbers by Python's own parser, as that of pandas may miss the last bit. A label stays text."""
    for kind in () if column.name in ("rule", "neuron", "metric") else (int, float, _TRUTH.__getitem__):
        with suppress(ValueError, KeyError):
            return [kind(cell) if isinstance(cell, str) else None for cell in column]  # type: ignore[operator]
    return column.tolist()


def _tasks_in(table: pd.DataFrame, outcomes: list[Outcome], path: Path) -> list[Task]:
    """The axes of tasks whose files lack them. The table has their rows in turn, with those as further columns."""
    if sum(len(outcome.columns["value"]) for outcome in outcomes) != len(table):
        raise InputError(f"{path}: results.csv does not match tasks/. One of them was edited, or is damaged.")
    tasks, start = [], 0
    for outcome in outcomes:
        count = len(outcome.columns["value"])
        row = {name: table[name].iloc[start] for name in table if count and name not in outcome.columns}
        tasks.append({name: plain(cell) for name, cell in row.items() if not pd.isna(cell)})
        start += count
    return tasks


def _pictures(path: Path, captions: dict[str, str]) -> Iterator[Plot]:
    for name, caption in captions.items():
        if (file := path / f"{Path(name).name}.png").is_file():
            pixels, dpi = (255 * imread(file)).round().astype("uint8"), RC["savefig.dpi"]
            figure = ShownFigure(figsize=(pixels.shape[1] / dpi, pixels.shape[0] / dpi), dpi=dpi)
            figure.add_axes((0, 0, 1, 1), frameon=False, xticks=[], yticks=[]).imshow(pixels)
            yield Plot(name, figure, caption)
