"""Recordings in long form: a row for each spike, or for each sample of each channel."""

from dataclasses import replace

import numpy as np
import pandas as pd

from ct_brian.errors import InputError
from ct_brian.recordings.choice import Choice, is_time, label, natural, unit_in
from ct_brian.recordings.columns import Column, Columns, are_labels, ask, is_clock, laid_end_to_end, with_role
from ct_brian.recordings.data import Recording, Spikes, listed
from ct_brian.recordings.wide import from_channels

_ROLES = "time= and unit= (one column or several), and trial= or value= if there is one"
_SHUFFLED = 0.38


def from_events(columns: Columns, interval: float | None, choice: Choice) -> Recording | None:
    """The recording, if the columns are a table of times with units; None if each is a channel."""
    if choice.kind == "spikes" and any(map(is_time, choice.signals)):  # it picks the table's columns, not units
        columns, choice = with_role("", choice.signals, columns), replace(choice, signals=())
    times = with_role("time", choice.time, columns)
    table = [column for column in columns if not times or len(column.values) == len(times[0].values)]
    if len({len(column.values) for column in table}) != 1 or not len(table[0].values):
        return None
    trial, value, units = (with_role(role, getattr(choice, role), table) for role in ("trial", "value", "unit"))
    if not times and len(table) == 2 and choice.kind != "signals":
        times = [a for a, b in (table, table[::-1]) if _are_times(a, b, told=bool(choice.kind or b in units))]
    if not (choice.unit or choice.value) and (not times or (choice.kind != "spikes" and _is_axis(times[0], trial))):
        return None
    others = [column for column in table if column not in (*times, *trial, *value, *units)]
    # What is the same throughout, or for each unit as its brain area is, needs no role.
    ids = [unit.values for unit in units] or np.zeros(len(table[0].values))
    others = [column for column in others if pd.Series(column.values).groupby(ids).nunique().max() > 1]
    labels = [column for column in others if are_labels(column.values)]
    if not (units or labels or choice.value):
        return None
    if len(times) != 1 or not (choice.unit or len(units + labels) == 1):
        raise ask(table, "The roles of the columns are not plain", _ROLES)

    is_named, units = bool(units), units or labels
    others, time, unit = [c for c in others if c not in units], times[0].title, _unit_of_each(units)
    rows = pd.DataFrame({c.title: c.values for c in (*trial, *value, *others)} | {time: times[0].times()})
    if (faulty := rows[time].isna() != unit.isna()).any():
        raise InputError(f"Row {np.argmax(faulty) + 1:,} of the data has no '{time}' or no unit.")
    rows, unit, names = rows[unit.notna()], unit.dropna(), list(unit.cat.categories)
    moment, value = [column.title for column in (*trial, *times)], value or others
    is_grid = bool(value) and (~rows.duplicated(moment)).sum() * len(names) <= 1.5 * len(rows)
    is_sampled = is_grid or (value and is_clock(rows[time][unit == names[0]].to_numpy(), 0.05))
    if choice.value or choice.kind == "signals" or (not choice.kind and (is_sampled or (value and not is_named))):
        is_one = len(value) == 1 and value[0].is_numeric and not rows[moment].assign(_=unit).duplicated().any()
        if not (is_grid and is_one):
            raise ask(table, "No column is one number for each channel and time", f"{_ROLES}; or kind=spikes")
        samples = rows.set_index([*moment, unit])[value[0].title]
        wide = samples.unstack().reindex(samples.index.droplevel(-1).unique())
        axes = [replace(c, values=wide.index.get_level_values(c.title).to_numpy()) for c in (*times, *trial)]
        channels = [Column(name, f"{name} ({units[0].title})", "", wide[name].to_numpy()) for name in names]
        return from_channels(axes + channels, interval, replace(choice, time=time, signals=choice.signals or names))

    # Times that fall back, but less often than in shuffled rows, start again.
    runs = rows.groupby([unit, *moment[:-1]], observed=True, dropna=False)[time]
    own, overall = (each.diff().dropna() < -np.ptp(rows[time]) / 20 for each in (runs, rows[time]))
    if own.sum() > (runs.ngroups - 1) / 2 and min(own.mean(), overall.mean()) < _SHUFFLED:
        mend = "trial= (a column that numbers each trial once) or unit= (all its columns); or sort the rows by time"
        raise ask(table, f"A unit's '{time}' keeps starting again", mend)
    places, picked = unit.groupby(unit, observed=True).indices, [names[place] for place in choice.pick(names)]
    spikes, trial = rows[time].to_numpy(), [replace(c, values=rows[c.title].to_numpy()) for c in trial]
    seconds = choice.spike_unit([spikes[each] for each in places.values()], unit_in(time), interval)
    titles = listed([column.title for column in units])
    notes = [f"Read '{time}' as spike times in units of {seconds:.4g} s, and {titles} as the unit."]
    notes += [f"Not read: {listed([column.title for column in value])}."] * bool(value)
    spikes, onsets = laid_end_to_end(spikes * seconds, trial, notes)
    return Spikes(tuple(picked), tuple(spikes[places[name]] for name in picked), notes=tuple(notes), onsets=onsets)


def _are_times(times: Column, ids: Column, *, told: bool) -> bool:
    """Whether two columns are spike times and their units: each unit's times rise, unless the user said so."""
    if not times.is_numeric or are_labels(times.values) or not are_labels(ids.values):
        return False
    return told or bool(pd.Series(times.values).groupby(ids.values).is_monotonic_increasing.all())


def _is_axis(time: Column, trial: Columns) -> bool:
    """Whether a column has the times of samples, a row each, in any order and with any gaps."""
    times = time.values[trial[0].values == trial[0].values[0]] if trial else time.values[:100_000]
    return not time.is_numeric or is_clock(np.sort(times[~np.isnan(times)]))


def _unit_of_each(units: Columns) -> pd.Series:
    """The name of each row's unit, or NaN if it lacks an id. The categories have unit 2 before unit 10."""
    ids = pd.DataFrame({column.title: column.values for column in units})
    codes = ids.groupby(list(ids), sort=False, dropna=False).ngroup()
    firsts = ids[~codes.duplicated()].itertuples(index=False)
    texts = [["" if pd.isna(part) else label(part) for part in parts] for parts in firsts]
    names = ["/".join(parts) if all(parts) else None for parts in texts]
    return pd.Series(pd.Categorical(names, sorted(set(filter(None, names)), key=natural))[codes.to_numpy()])
