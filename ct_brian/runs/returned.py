"""Turns what an experiment returns (numbers, arrays and monitors) into an outcome."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from brian2 import EventMonitor, PopulationRateMonitor, Quantity, StateMonitor, get_dimensions
from brian2.core.variables import VariableView
from brian2.units.fundamentalunits import get_unit
from scipy import sparse

from ct_brian.catalog.files import flattened
from ct_brian.errors import DivergedError, InputError
from ct_brian.language.streaming.monitor import Streaming
from ct_brian.runs.outcome import Outcome, StoredMonitor, plain, rows_of

_MAX_STREAMED_VALUES = 2**22


def outcome_of(returned: Any) -> Outcome:
    """The outcome for a number, an array or a monitor, or for a dictionary of those by name."""
    if returned is None:
        raise InputError('The experiment returned nothing. End it with a line such as: return {"rate": rate}')
    if isinstance(returned, Outcome):
        return returned
    if isinstance(returned, pd.DataFrame) and "metric" in returned:
        return Outcome(returned)
    metrics, arrays, units, notes = {}, {}, {}, []
    for name, value in flattened(returned if isinstance(returned, Mapping) else {"result": returned}).items():
        if isinstance(value, StateMonitor | EventMonitor | PopulationRateMonitor):
            arrays[name] = _stored(name, value)
            if isinstance(value, Streaming):
                thinned = f" The stored copy has one sample in {every}." if (every := _thinning(value)) > 1 else ""
                notes.append(f"Each task streamed '{name}' to a file of its own.{thinned}")
            continue
        numbers = _numbers(name, value)
        if isinstance(plain(numbers), Real):
            metrics[name] = numbers
        else:
            arrays[name] = numbers
        if unit := _unit(get_dimensions(numbers)):
            units[name] = unit
    return Outcome(rows_of(metrics), arrays, notes, units)


def _numbers(name: str, value: Any) -> Any:
    if isinstance(value, VariableView):
        value = value[:]
    elif sparse.issparse(value):
        value = value.toarray()
    try:
        has_units = isinstance(value, list | tuple) and any(isinstance(item, Quantity) for item in value)
        numbers = Quantity(value) if has_units else np.asanyarray(value)
    except (TypeError, ValueError):
        numbers = np.array(None)
    if numbers.dtype.kind not in ("biufcU" if numbers.ndim else "biuf"):
        raise InputError(
            f"An experiment returns numbers, arrays and monitors, in a dictionary by name; '{name}' is {value!r:.60}."
        )
    return np.ma.filled(numbers.astype(float), np.nan) if np.ma.isMaskedArray(numbers) else numbers


def _unit(dimensions: Any) -> str:
    return "" if dimensions.is_dimensionless else str(get_unit(dimensions))


def _thinning(monitor: Streaming) -> int:
    """One sample in so many of a monitor's file fits in a task's."""
    return 1 + len(monitor) * monitor.n_indices * len(monitor.record_variables) // _MAX_STREAMED_VALUES


def _stored(name: str, monitor: Any) -> StoredMonitor:
    if isinstance(monitor, StateMonitor):
        kind, names, more = "state", ["t", *monitor.record_variables], {"record": np.array(monitor.record)}
    elif isinstance(monitor, EventMonitor):
        kind, names, more = "spikes", [*sorted(monitor.record_variables), "count"], {}
    else:
        kind, names, more = "rate", ["t", "rate"], {}
    if isinstance(monitor, Streaming):
        arrays = {part: np.asarray(monitor.read(part, every=_thinning(monitor))) for part in names}
    else:
        arrays = {part: np.array(monitor.variables[part].get_value().T) for part in names}
    for part in (part for part in names if not np.isfinite(arrays[part]).all()):
        first = np.isfinite(np.atleast_2d(arrays[part])).all(axis=0).argmin()
        raise DivergedError(
            f"In the monitor '{name}', '{part}' turned NaN or infinite at t = {arrays['t'][first]:g} s."
        )
    units = {part: unit for part in names if (unit := _unit(monitor.variables[part].dim))}
    return StoredMonitor(kind, more | arrays, units)
