"""Tables are read unasked only where each column's role is plain."""

import numpy as np
import pandas as pd
import pytest

import ct_brian as ct
from ct_brian.recordings import Choice, Signals, read_recording

rng = np.random.default_rng(0)
TIMES, UNITS = np.sort(rng.uniform(0, 40, 900)), rng.integers(3, size=900)
TRAINS = [TIMES[unit == UNITS] for unit in range(3)]
AMPLITUDES, TRIALS = rng.normal(50, 5, 900), (TIMES // 2).astype(int)
VALUES = rng.standard_normal((400, 3))


def assert_trains(recording, trains=TRAINS):
    for read, written in zip(recording.trains, trains, strict=True):
        np.testing.assert_allclose(np.sort(read), written)


@pytest.mark.parametrize(
    ("table", "asked", "roles"),
    [
        ({"ch": UNITS // 2, "unit": UNITS % 2, "t": TIMES}, "'ch' .*'unit' .*unit=", {"unit": ["ch", "UNIT"]}),
        ({"shank": UNITS // 2, "cluster": UNITS % 2, "t": TIMES}, "'shank' .*unit=", {"unit": ["shank", "cluster"]}),
        ({"channel": UNITS // 2, "clu": UNITS, "t": TIMES}, "'clu' .*unit=", {"unit": ["clu"]}),
        ({"when": TIMES, "who": UNITS, "size": AMPLITUDES}, "'when' .*time=", {"time": "when", "unit": ["who"]}),
        ({"t": TIMES, "timestamp": TIMES + 9, "unit": UNITS}, "time=", {"time": "t"}),
        (np.c_[AMPLITUDES, TIMES, UNITS], "'column 2' .*time=", {"time": "column 2", "unit": ["column 3"]}),
    ],
)
def test_unclear_spike_tables_are_shown_and_then_read_as_told(table, asked, roles):
    with pytest.raises(ct.InputError, match=asked):
        read_recording(table)
    assert_trains(read_recording(table, Choice(**roles)))


def test_what_follows_from_the_unit_needs_no_role():
    table = {"time": TIMES, "channel": UNITS // 2, "unit": UNITS, "area": np.array(["V1", "V1", "M2"])[UNITS]}
    assert_trains(read_recording(pd.DataFrame(table)))
    assert_trains(read_recording(pd.DataFrame({"time": TIMES, "cell": UNITS, "rat": "R4"})))


def test_whole_numbers_in_all_columns_are_no_signals():
    with pytest.raises(ct.InputError, match="time="):
        read_recording(np.c_[TIMES * 30_000, UNITS, AMPLITUDES].astype(int))


@pytest.mark.parametrize("order", [slice(None), np.argsort(UNITS, kind="stable")], ids=["by time", "by unit"])
def test_trials_are_never_piled_up(order):
    table = pd.DataFrame({"lap": TRIALS, "unit": UNITS, "time": TIMES % 2}).iloc[order]
    for source, choice in [(table, Choice()), (table, Choice(unit=["unit"])), (table.drop(columns="lap"), Choice())]:
        with pytest.raises(ct.InputError, match="trial="):
            read_recording(source, choice)
    for recording in (
        read_recording(table, Choice(trial="lap")),
        read_recording(table.rename(columns={"lap": "Trial"})),
    ):
        within = TIMES % 2 - (TIMES % 2).min()
        assert_trains(recording, [(recording.onsets[TRIALS] + within)[unit == UNITS] for unit in range(3)])
        assert np.diff(recording.onsets).min() > 2.05


def test_nor_are_trials_whose_numbers_start_again():
    table = {"block": TRIALS // 5, "trial": TRIALS % 5, "unit": UNITS, "time": TIMES % 2}
    with pytest.raises(ct.InputError, match="numbers each trial once"):
        read_recording(table, Choice(unit=["unit"]))


def test_trials_on_one_clock_stay_on_it():
    assert_trains(read_recording({"trial": TRIALS, "unit": UNITS, "time": TIMES}))


@pytest.mark.parametrize("long", [False, True])
def test_signals_in_trials(long):
    table = pd.DataFrame(VALUES, columns=list("abc")).assign(time=np.arange(400) % 50 / 100, rep=np.arange(400) // 50)
    table = table.melt(["time", "rep"], var_name="channel") if long else table
    with pytest.raises(ct.InputError, match="trial="):
        ct.infer(table)
    recording = read_recording(table, Choice(trial="rep"))
    np.testing.assert_array_equal(recording.values, VALUES)
    np.testing.assert_allclose(recording.times[::50], recording.onsets)
    assert "onsets of 8 trials" in " ".join(ct.infer(table, trial="rep").notes)


def test_trials_without_times_and_a_list_of_trials_beside_a_matrix():
    with pytest.raises(ct.InputError, match="time of the samples"):
        read_recording({"trial": np.arange(400) // 50, "a": VALUES[:, 0], "b": VALUES[:, 1]})
    np.testing.assert_array_equal(read_recording({"x": VALUES, "trial": np.arange(30)}).values, VALUES)


def test_one_of_several_value_columns():
    table = {"t": np.repeat(np.arange(400) / 20, 3), "roi": np.tile([4, 5, 6], 400), "dff": VALUES.ravel()}
    table["raw"] = table["dff"] + 100
    with pytest.raises(ct.InputError, match="value="):
        read_recording(table)
    recording = read_recording(table, Choice(unit=["roi"], value="dff"))
    assert recording.names == ("4", "5", "6")
    np.testing.assert_array_equal(recording.values, VALUES)


def test_a_trigger_is_a_channel_only_if_asked():
    table = pd.DataFrame(VALUES, columns=list("abc")).assign(time=np.arange(400) / 20, ttl=np.arange(400) // 40 % 2)
    with pytest.raises(ct.InputError, match=r"'ttl' .*--signals"):
        read_recording(table)
    assert read_recording(table, Choice(kind="signals")).names == ("a", "b", "c", "ttl")


def test_the_counts_of_a_converter_are_signals():
    assert isinstance(read_recording((20 * VALUES).astype(np.int16)), Signals)


def test_a_clock_that_the_sampling_rate_contradicts():
    with pytest.raises(ct.InputError, match="time_unit"):
        read_recording({"x": VALUES, "fs": 250, "t": np.arange(400) * 0.37})


def test_a_row_of_states_below_the_names(tmp_path):
    rows = pd.DataFrame(np.c_[np.arange(400) / 20, VALUES]).to_csv(header=False, index=False)
    (tmp_path / "cells.csv").write_text(f" ,C0,C1,C2\nTime(s)/Cell Status,accepted,rejected,accepted\n{rows}")
    recording = read_recording(tmp_path / "cells.csv")
    assert recording.names == ("C0", "C1", "C2")
    assert recording.times[1] == 0.05


def test_a_role_that_cannot_act_is_refused():
    with pytest.raises(ct.InputError, match="no column 'neuron'"):
        read_recording({"t": TIMES, "unit": UNITS}, Choice(unit=["neuron"]))
    with pytest.raises(ct.InputError, match="no column 'lap'"):
        read_recording(TRAINS, Choice(trial="lap"))
