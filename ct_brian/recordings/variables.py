"""Files and Python containers as named variables: arrays, or lists of vectors."""

from collections.abc import Collection, Iterator, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ct_brian.errors import InputError
from ct_brian.recordings.choice import FIELD, label
from ct_brian.recordings.files import check_bytes, read_file

_DEEPEST = 8

Variables = dict[str, Any]


def variables_of(source: Any, header_words: Collection[str]) -> Variables:
    """Everything that the source holds. A structure is taken apart into its fields."""
    if isinstance(source, str | PathLike):
        source = read_file(Path(source), header_words)
    if isinstance(source, pd.DataFrame):
        source = _frame_columns(source)
    variables = dict(_flattened("" if _fields(source) else "data", source, _DEEPEST))
    # Beside a recording these do no harm.
    name, largest = max(variables.items(), key=lambda item: _size(item[1]), default=("", None))
    if isinstance(largest, tuple):
        raise InputError(
            f"'{name}' has cells with more than a vector each, as for units by trials. Save it as a table with a row "
            "for each spike or sample, and the columns time, unit and trial."
        )
    if isinstance(largest, np.ndarray) and largest.dtype.kind == "c":
        raise InputError("Complex numbers are not read. Give their real part, amplitude or phase.")
    return {name: value for name, value in variables.items() if not isinstance(value, tuple)}


def _size(value: Any) -> int:
    return sum(map(_size, value)) if isinstance(value, list | tuple) else np.size(value)


def _frame_columns(frame: pd.DataFrame) -> Variables:
    name = None if frame.index.dtype.kind in "mM" else frame.index.name
    if name is not None or frame.index.dtype.kind in "fmM":
        frame = frame.rename_axis(name or "time").reset_index()
    names = pd.Index(frame.columns.map(label))
    if names.has_duplicates:
        raise InputError(f"Several columns are named '{names[names.duplicated()][0]}'. Rename all but one.")
    columns = (column.dt.tz_convert(None) if hasattr(column.dtype, "tz") else column for _, column in frame.items())
    return {name: np.asarray(column.values) for name, column in zip(names, columns, strict=True)}


def _fields(value: Any) -> dict[str, Any]:
    if isinstance(value, Mapping):
        return {label(name): field for name, field in value.items()}
    if isinstance(value, list) and value and all(isinstance(item, Mapping) for item in value):
        return {label(name): [item.get(name, np.nan) for item in value] for name in value[0]}
    if isinstance(value, np.ndarray) and value.dtype.names:
        return {name: value[name] for name in value.dtype.names}
    return {}


def _flattened(name: str, value: Any, depth: int) -> Iterator[tuple[str, Any]]:
    """Each variable as an array, a list of vectors, or a tuple of cells that hold more than vectors."""
    if fields := _fields(value):
        for key, field in fields.items() if depth else ():
            yield from _flattened(f"{name}{FIELD}{key}" if name else key, field, depth - 1)
    elif _is_list_of_vectors(value):
        items = [np.squeeze(_array(item)) for item in value]
        flat = all(item.ndim < 2 and (item.dtype != object or item.ndim) for item in items)
        yield name, [np.ravel(item) for item in items] if flat else tuple(value)
    elif not isinstance(value, Mapping):
        array = _array(value)
        yield name, np.squeeze(array) if array.ndim > 1 else array


def _is_list_of_vectors(value: Any) -> bool:
    if isinstance(value, list) and value and all(isinstance(row, list | tuple) for row in value):
        holds_arrays = any(isinstance(item, np.ndarray) and item.ndim for item in value[0])
        return holds_arrays or len({len(row) for row in value}) > 1  # or else the rows of a matrix
    is_cells = isinstance(value, np.ndarray) and value.dtype == object and value.ndim > 0
    opening_items = value[:1000] if is_cells or isinstance(value, list | tuple) else ()
    return any(isinstance(item, list | tuple | np.ndarray) for item in opening_items)


def _array(value: Any) -> np.ndarray:
    value = getattr(value, "simplified", value)  # a Neo quantity may be in milliseconds
    if hasattr(value, "toarray"):  # a sparse raster
        check_bytes(value.shape[0] * value.shape[1] * value.dtype.itemsize, "A sparse matrix")
        value = value.toarray()
    try:
        array = np.asarray(np.ma.filled(value.astype(float), np.nan) if np.ma.isMaskedArray(value) else value)
    except ValueError:  # ragged at a deeper level: nothing that could be a channel
        return np.array(None)
    # pandas groups by neither big-endian numbers nor half precision.
    return np.asarray(array, {"?": np.uint8, "e": np.float32}.get(array.dtype.char, array.dtype.newbyteorder("=")))
