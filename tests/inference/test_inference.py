"""The tests of significance, and what becomes of faulty recordings."""

import tracemalloc

import numpy as np
import pytest
from inference.known import driven_signals, driven_spikes, lagged
from scipy.signal import lfilter
from scipy.stats import binom
from threadpoolctl import threadpool_info, threadpool_limits

import ct_brian as ct
from ct_brian.errors import InputError
from ct_brian.inference import analysis
from ct_brian.inference.preparation import Grid, on_grid
from ct_brian.recordings.data import Signals, Spikes

NAMES = tuple("abcdefghijklmnopqrstuvwxyz") + tuple(map(str, range(3000)))


def signals(values, times=None):
    return Signals(NAMES[: values.shape[1]], values, times)


def spikes(trains):
    return Spikes(NAMES[: len(trains)], tuple(trains))


def analyse(recording, **settings):
    inference = ct.infer(recording, **settings)
    return inference.methods, " ".join(inference.notes)


def edges(recording):
    return np.argwhere(analyse(recording)[0]["trace"].found(0.05)).tolist()


def slow_and_fast(rng):
    return signals(np.column_stack([lagged(rng.standard_normal(2500), tau)[500:] for tau in (1, 5, 20, 100)]))


def many_smooth(rng):
    return signals(lagged(lagged(rng.standard_normal((2300, 10)), 20), 20)[300:])


def oscillating(rng):
    return signals(lfilter([1], [1, -2 * 0.99 * np.cos(0.06), 0.99**2], rng.standard_normal((4000, 3)), axis=0)[1000:])


def with_gaps(rng):
    recording = slow_and_fast(rng)
    for first in rng.integers(2000, size=8):
        recording.values[first : first + 60, first % 4] = np.nan
    return recording


def bursts_at_unequal_rates(rng):
    onsets = [rng.uniform(0, 10, 1 + rng.poisson(10 * rate)) for rate in (0.1, 0.5, 3, 15)]
    return spikes(
        [np.concatenate([each + 0.004 * k + 0.002 * rng.random(len(each)) for k in range(3)]) for each in onsets]
    )


@pytest.mark.parametrize("runs", [12, pytest.param(1000, marks=pytest.mark.long)])
@pytest.mark.parametrize("make", [slow_and_fast, many_smooth, oscillating, with_gaps, bursts_at_unequal_rates])
def test_short_independent_channels_keep_the_nominal_level(make, runs):
    rng = np.random.default_rng(0)
    false = sum(len(ct.infer(make(rng), rules=[], granger=False).edges) > 0 for _ in range(runs))
    print(f"{make.__name__}: an edge in {false} of {runs}")
    assert false <= binom.ppf(0.999, runs, 0.05)


@pytest.mark.parametrize("recording", [signals(driven_signals()), spikes(driven_spikes())], ids=["signals", "spikes"])
def test_the_true_edge_is_found_and_turns_round_with_time(recording):
    assert edges(recording) == [[0, 1]]
    if isinstance(recording, Spikes):
        assert edges(spikes([-train for train in recording.trains])) == [[1, 0]]
    else:
        assert [0, 1] not in edges(signals(recording.values[::-1]))


def test_pairs_are_tested_on_one_blas_thread_and_the_callers_threads_come_back(monkeypatch):
    def threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    seen, find_edges = [], analysis.find_edges
    monkeypatch.setattr(analysis, "find_edges", lambda *given: seen.append(threads()) or find_edges(*given))
    with threadpool_limits(2, user_api="blas"):
        before = threads()
        ct.infer(spikes(driven_spikes()))
        assert threads() == before
    assert seen[0] <= {1}  # Apple's BLAS is not listed


def test_nearly_silent_units_do_not_hide_an_edge():
    rng = np.random.default_rng(0)
    assert edges(spikes(driven_spikes() + [rng.uniform(0, 60, 3) for _ in range(30)])) == [[0, 1]]


def test_unit_and_offset_change_nothing():
    values = driven_signals()
    plain, changed = (analyse(signals(each))[0] for each in (values, values * [1e-9, 1e6, 1] + [-65e-9, 0, 1e4]))
    for method, evidence in plain.items():
        np.testing.assert_allclose(changed[method].score, evidence.score, rtol=1e-3)


def test_gaps_are_left_out_and_named():
    values, times = driven_signals(), np.arange(8000) / 1000
    whole = np.ones(8000, bool)
    whole[1000:1500] = whole[4000] = False
    missing_rows, note = analyse(signals(values[whole], times[whole]))
    assert "jumps at 2 places, first at 0.999 s" in note
    values[~whole, 2] = np.nan
    missing_values, note = analyse(signals(values, times))
    assert "501 of 8,000 steps for gaps in 'c'" in note
    np.testing.assert_allclose(missing_rows["signed"].score, missing_values["signed"].score)
    assert edges(signals(values)) == [[0, 1]]


def test_start_stop_and_dt_pick_and_average_samples():
    values = driven_signals()
    expected = values[2000:6000].reshape(-1, 2, 3).mean(axis=1)
    rounded = (10 + np.arange(8000) / 3000).round(4)
    for recording, grid in [
        (signals(values, rounded), Grid(rounded[2000], rounded[6000], 2 / 3000)),
        (signals(values[::-1], rounded[::-1]), Grid(rounded[2000], rounded[6000], 2 / 3000)),
        (signals(values.reshape(-1, 2, 3).mean(axis=1)), Grid(2, 6, 0.002)),
    ]:
        outputs = on_grid(recording, grid)[0].read(0, 2000)
        np.testing.assert_allclose(
            outputs - outputs[0], 0.5 * (expected - expected[0]) / expected.std(axis=0), atol=1e-9
        )


def test_channels_without_information_are_left_out_and_named():
    values = np.column_stack([driven_signals(), np.full(8000, 0.1), np.full(8000, np.nan)])
    evidence, note = analyse(signals(values))
    assert "'d' has a constant value" in note and "'e' has no values" in note
    np.testing.assert_allclose(evidence["partial"].score, analyse(signals(values[:, :3]))[0]["partial"].score)
    assert (
        "'d' has no spikes between start and stop"
        in analyse(spikes([*driven_spikes(), np.array([70.0, 71])]), stop=50)[1]
    )


VALUES, TRAINS = driven_signals(2000), driven_spikes(20)


@pytest.mark.parametrize(
    ("recording", "grid", "message"),
    [
        (signals(np.c_[VALUES, 1000 * VALUES[:, 1] - 65]), {}, "'d' duplicates 'b'"),
        (spikes([*TRAINS, TRAINS[0]]), {}, "'d' duplicates 'a'"),
        (signals(VALUES - VALUES.mean(axis=1, keepdims=True)), {}, "'a', 'b', 'c' is a weighted sum"),
        (signals(VALUES * [1, 0, 0]), {}, "'b', 'c' have a constant value, which leaves fewer"),
        (signals(np.where(VALUES > 0.3, np.inf, VALUES)), {}, "'a' has an infinite value"),
        (signals(VALUES[:60]), {}, "Too few samples.*needs 100"),
        (signals(VALUES[:0]), {}, "Too few samples"),
        (signals(np.random.default_rng(0).random((200, 40))), {}, "40 channels needs 400"),
        (signals(np.c_[VALUES, np.where(np.arange(2000) % 2, VALUES[::-1, 0], np.nan)]), {}, "'d' misses 1,000"),
        (signals(VALUES, np.sort(np.random.default_rng(0).random(2000))), {}, "sampling is uneven"),
        (signals(VALUES, np.zeros(2000)), {}, "sampling is uneven"),
        (signals(VALUES, np.arange(2000) / 1000), {"dt": 0.0004}, "whole number of sampling intervals"),
        (signals(VALUES, np.arange(2000) / 1000), {"start": 5}, "times run from 0 to 1.999 s"),
        (signals(VALUES), {"stop": 1}, "start and stop need dt"),
        (spikes(TRAINS), {"start": 2, "stop": 1}, "must come after start"),
        (spikes([TRAINS[0], np.array([])]), {}, "'b' has no spikes"),
        (spikes([TRAINS[0], np.array([1, np.inf])]), {}, "'b' has a spike time that is not"),
        (spikes([TRAINS[0], np.array([1, 1e12])]), {}, "limit for 2 channels"),
    ],
)
def test_faults_name_the_channel_and_cause(recording, grid, message):
    with pytest.raises(InputError, match=message):
        analyse(recording, **grid)


def test_memory_does_not_grow_with_length():
    def peak(duration):
        recording = spikes([np.random.default_rng(unit).uniform(0, duration, duration) for unit in range(6)])
        tracemalloc.start()
        analyse(recording)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    peak(5)  # compiles
    assert peak(1950) < 1.2 * peak(195)
