"""The test for edges: its closed forms against drawing, and its verdicts where the edges are known."""

import numpy as np
import pytest
from inference import scenes
from inference.known import driven_spikes
from scipy import stats

import ct_brian as ct
from ct_brian.discrete import run_rule
from ct_brian.inference.jitter import SpikeTest
from ct_brian.inference.preparation import Grid, on_grid
from ct_brian.inference.tails import poisson_z
from ct_brian.recordings import Spikes

SCENES = scenes.SPIKES | scenes.SIGNALS


def edges_only(recording, **settings):
    return ct.infer(recording, rules=[], granger=False, **settings)


def spike_test(*trains):
    return SpikeTest(on_grid(Spikes(("a", "b"), trains), Grid())[0], 0, 0.05)


def poisson(rng, duration=200, rate=10):
    return np.sort(rng.uniform(0, duration, rate * duration))


def test_the_statistic_is_what_the_rule_takes_in():
    from brian2 import ms

    rng = np.random.default_rng(0)
    source, target = (np.unique(rng.integers(1, 1990, 150)) for _ in range(2))
    test = spike_test(source / 2000, target / 2000)
    delay, tau = test.bank.traces[-6]
    x = np.convolve(np.isin(np.arange(2000), source + delay), np.exp(-np.arange(test.bank.span) / tau))[:2000]
    jump = 1e-7  # so small that the trace forgets nothing
    with ct.using_device("numpy"):
        trace = run_rule("signed", x, jump * np.isin(np.arange(2000), target).cumsum(), dt=0.5 * ms, method=None)
    assert test.bank.kernels[-6] @ test.correlograms.of(0, 1) == pytest.approx(trace[-1].item() / jump, rel=1e-4)


def test_the_closed_form_is_the_mean_of_jittered_trains():
    rng = np.random.default_rng(0)
    source, target, _ = driven_spikes()
    test, drawn = spike_test(source, target), []
    for offset in rng.uniform(0, 0.03, 400):
        moved = np.sort((np.floor((source + offset) / 0.03) + rng.random(len(source))) * 0.03 - offset)
        counts = np.diff([np.searchsorted(target, moved + lag).sum() for lag in (np.arange(24) - 0.5) / 2000])
        drawn.append(test.bank.kernels[:, 100:123] @ counts)
    mean = test.bank.kernels @ test.jitter @ test.correlograms.of(0, 1)
    assert (np.abs(mean - np.mean(drawn, axis=0)) < 4 * stats.sem(drawn)).all()


def test_the_variance_is_that_between_recordings():
    rng, z = np.random.default_rng(0), []
    for _ in range(150):
        trains = [poisson(rng, 60) for _ in range(2)]
        test = spike_test(*(scenes.excite(rng, train, train, 0.6, 0.003) for train in trains))
        z.append(test.first_test(test.pair(0, 1, np.zeros((0, 201))), 1))
    assert np.std(z) == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize(("mean", "count", "sign"), [(0.3, 7, 1), (20, 45, 1), (30, 6, -1)])
def test_the_tails_are_poisson_s(mean, count, sign):
    z = poisson_z(
        np.array([[sign * 1.0]]), np.array([[mean * 1.0]]), np.array([sign * (count - mean)]), np.array([mean * 1.0])
    )
    counts = stats.poisson(mean)
    beyond, reached = (
        (counts.sf(count), counts.sf(count - 1)) if sign > 0 else (counts.cdf(count - 1), counts.cdf(count))
    )
    assert beyond < stats.norm.sf(z[0]) < reached


QUICK = (
    "sharp stimulus",
    "slow excitation",
    "clicks, onsets given",
    "one electrode",
    "excitation, bursts",
    "feedback inhibition",
    "chains and forks",
    "calcium, fast shared drive",
    "unequal Butterworth filters",
    "evoked potentials, onsets given",
    "both signs, shared noise",
    "reciprocal signals",
)


@pytest.mark.parametrize(
    "name", [name if name in QUICK else pytest.param(name, marks=pytest.mark.long) for name in SCENES]
)
def test_scenes(name):
    recording, signs, told = SCENES[name](np.random.default_rng(1))
    false, true = scenes.tally(edges_only(recording, **told), signs)
    assert false <= 1  # one recording in twenty may have one
    assert true >= 0.8 * np.count_nonzero(signs)


@pytest.mark.parametrize("name", ["clicks, onsets given", "evoked potentials, onsets given"])
def test_without_its_onsets_a_sharp_response_passes(name):
    recording, _, _ = SCENES[name](np.random.default_rng(1))
    assert len(edges_only(recording).edges) > 5


def test_a_slow_response_is_no_edge_where_the_units_share_a_drive():
    rng = np.random.default_rng(0)
    events = poisson(rng, 600, 2)
    trains = [np.sort(np.append(poisson(rng, 600), np.repeat(events, rng.poisson(0.6, len(events))))) for _ in range(2)]
    trains = [
        np.sort(train + rng.normal(late, 0.003, len(train))) for train, late in zip(trains, (0, 0.011), strict=True)
    ]
    assert spike_test(*trains).slower().screen()[0, 0, 1] > 5
    assert edges_only(trains).edges.empty


def test_a_weak_way_back_gains_from_its_like():
    rng = np.random.default_rng(0)
    trains = []
    for share in (0.4, 0.9, 0.9, 0.9):
        first = poisson(rng, 300)
        second = scenes.excite(rng, first, poisson(rng, 300), 0.2)
        trains += [scenes.inhibit(rng, second, first, share), second]
    with_like, without = (
        edges_only([*trains[:2], *others]).methods["trace"].p_value[1, 0]
        for others in (trains[2:], [poisson(rng, 300) for _ in range(6)])
    )
    assert with_like < without / 2


def test_latency_strength_and_band():
    rng, covered, outside = np.random.default_rng(0), 0, []
    for _ in range(20):
        source = scenes.dead_time(poisson(rng))
        caused = source[rng.random(len(source)) < 0.1]
        target = np.sort(np.append(poisson(rng), caused + rng.normal(0.003, 0.0005, len(caused))))
        inference = edges_only([source, target])
        edge = inference.edges.iloc[0]
        assert edge.latency == pytest.approx(0.003, abs=2e-4)
        covered += edge.strength_low < 0.1 < edge.strength_high
        far = inference.correlograms.query("source == '0' and abs(lag) > 0.015")
        outside.append(1 - far["observed"].between(far["low"], far["high"]).mean())
    assert covered >= 17
    assert np.mean(outside) == pytest.approx(0.05, abs=0.02)


@pytest.mark.parametrize("tick", [1 / 24_414, 1e-3, 2e-3])
def test_a_coarse_clock_changes_no_edge(tick):
    (edge,) = edges_only([np.round(train / tick) * tick for train in driven_spikes()]).edges.itertuples()
    assert (edge.source, edge.target, edge.strength) == ("0", "1", pytest.approx(0.2, abs=0.03))


def test_a_long_delay_is_found_when_told():
    source, _, other = driven_spikes()
    trains = [source, np.sort(np.append(other, source[::5] + 0.08))]
    assert edges_only(trains).edges.empty
    assert edges_only(trains, delay=0.079).edges["latency"].item() == pytest.approx(0.08, abs=3e-4)


def test_a_neuron_counted_twice_is_named_and_has_no_edge():
    rng = np.random.default_rng(0)
    train = scenes.bursts(rng)[0]
    inference = edges_only({"cell": train, "copy": train[rng.random(len(train)) < 0.3] - 3e-4, "other": poisson(rng)})
    assert inference.edges.empty
    assert "double counts of one neuron, and so no edge: 'cell' and 'copy'." in inference.notes[-1]


def test_smooth_signals_with_frequent_gaps_are_not_averaged_away():
    values = scenes.low_pass(scenes.low_pass(np.random.default_rng(0).standard_normal((20_000, 2)), 80), 80)
    values[::20, 0] = np.nan
    assert "begin 1 to 12 ms" in edges_only(values).notes[-1]


def test_a_signal_without_noise_has_no_edge():
    steps = np.arange(3000) / 9
    assert edges_only(np.column_stack([np.sin(steps), np.sin(steps + 1)])).edges.empty
