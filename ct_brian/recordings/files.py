"""Opens each format of tables and arrays with its library."""

import zipfile
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd
from scipy.io.matlab import MatReadError, matfile_version

from ct_brian.errors import InputError
from ct_brian.recordings.choice import FIELD, is_time, label, natural, unit_in
from ct_brian.recordings.columns import MOST_SHOWN, are_labels
from ct_brian.tables import read_table

MAX_BYTES = 32 * 2**30
_TEXT = ("", ".csv", ".tsv", ".txt", ".dat", ".tab", ".gdf", ".xlsx", ".xlsm")
_FAULTS = (OSError, ValueError, TypeError, KeyError, IndexError, EOFError, zipfile.BadZipFile, zlib.error)


@contextmanager
def opening(path: Path, what: str, *own: type[Exception]) -> Iterator[None]:
    """Turns what a library raises on a missing, damaged or foreign file into a message."""
    faults: tuple[type[Exception], ...] = (*_FAULTS, *own)
    try:
        yield
    except InputError:
        raise
    except faults as error:
        if "pickle" in str(error) or "Python objects" in str(error):
            raise InputError(
                f"{path} is not plain arrays. Pickled objects could run code, so they are not read. Save spike "
                "trains with np.savez, as one array a unit or as 'times' and 'ids'."
            ) from error
        raise InputError(f"{path} cannot be read as {what}: {error}") from error


def require_file(path: Path) -> None:
    """Refuse a path that is not a file."""
    if not path.is_file():
        raise InputError(f"There is no file '{path}'.")


def check_bytes(size: int, what: object) -> None:
    """Refuse data past the limit before any of it is read."""
    if size > MAX_BYTES:
        raise InputError(f"{what} holds {size / 2**30:,.0f} GiB, and the limit is {MAX_BYTES // 2**30} GiB.")


def read_file(path: Path, header_words: Collection[str]) -> Any:
    """What a file holds: an array, a table, or variables by name."""
    suffix = path.suffix.lower()
    require_file(path)
    check_bytes(path.stat().st_size, path)
    if suffix in _TEXT:
        return _read_table(path, header_words)
    readers = {".npy": _read_numpy, ".npz": _read_numpy, ".mat": _read_mat, ".h5": _read_hdf5, ".hdf5": _read_hdf5}
    if suffix not in readers:
        raise InputError(f"{path}: '{suffix}' files are not read. Save it as CSV, XLSX, NPY, NPZ, MAT, H5 or NWB.")
    with opening(path, suffix[1:].upper(), MatReadError):
        return readers[suffix](path)


def _read_mat(path: Path) -> Any:
    from pymatreader import read_mat

    content = {name: value for name, value in sorted(read_mat(path).items()) if not name.startswith("__")}
    if matfile_version(path)[0] < 2:
        return content
    with h5py.File(path) as file:
        return _as_saved(content, file)


def _as_saved(value: Any, stored: Any) -> Any:
    """A variable of version 7.3 with its fields in order and its cells in rows, both of which pymatreader loses."""
    if isinstance(value, dict) and isinstance(stored, h5py.Group):
        return {name: _as_saved(value[name], stored.get(name)) for name in sorted(value, key=natural)}
    if isinstance(value, list) and getattr(stored, "dtype", "") == "O" and min(stored.shape) > 1:
        return [value[row :: stored.shape[-1]] for row in range(stored.shape[-1])]
    return value


def _read_hdf5(path: Path) -> dict[str, Any]:
    """The datasets and attributes. Links are not followed, so nothing outside the file is read."""
    with h5py.File(path) as file:
        items = {"": file}
        file.visititems(items.__setitem__)
        datasets = {n: v for n, v in items.items() if isinstance(v, h5py.Dataset) and v.size and not v.external}
        check_bytes(sum(item.nbytes for item in datasets.values()), path)
        content = {f"{n}/{key}".lstrip("/"): value for n, v in items.items() for key, value in v.attrs.items()}
        for name, item in datasets.items():
            unit = label(item.attrs.get("units", item.attrs.get("unit", "")))
            is_timed = is_time(name.rpartition("/")[2]) and unit_in(f"time {unit}")
            content[f"{name} ({unit})" if is_timed else name] = item[()]
    return {name.replace("/", FIELD): content[name] for name in sorted(content, key=natural)}


def _read_numpy(path: Path) -> Any:
    content = np.load(path, mmap_mode="r")
    if isinstance(content, np.ndarray):
        return content
    with content:
        check_bytes(sum(member.file_size for member in content.zip.infolist()), path)
        return dict(content)


def _read_table(path: Path, header_words: Collection[str]) -> Any:
    table, columns = read_table(path, header_words), []
    for position in range(len(table.names)):
        values = table.numbers(position, gaps=True) if table.is_numeric(position) else table.text(position)
        if values.dtype == object and set(values) <= {"", "nan", "NaN", "NA"}:
            values = np.full(len(table), np.nan)
        elif len(table.names) <= MOST_SHOWN and are_labels(values):  # so that unit 007 keeps its name
            typed = table.text(position)
            values = typed if any(text[:1] == "0" and text[1:2].isdigit() for text in set(typed)) else values
        columns.append(values)
    if not table.has_header and all(values.dtype.kind == "f" for values in columns):
        return np.column_stack(columns)
    return pd.DataFrame(dict(enumerate(columns)), copy=False).set_axis(table.names, axis=1)
