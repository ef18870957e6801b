"""Each score against a literal reference."""

import numpy as np
import pytest
from inference.known import SIGNED
from scipy import signal, stats

from ct_brian.inference import sampling
from ct_brian.inference.baselines import Change, best_order, correlation_lead, cross_correlation, granger, granger_lead
from ct_brian.inference.preparation import Grid, on_grid
from ct_brian.inference.readouts import trace_scores
from ct_brian.inference.statistics import auroc, sign_test, wilson_interval
from ct_brian.recordings.data import Signals, Spikes


def coupled(steps, seed=0):
    values = signal.lfilter([1], [1, -0.8], np.random.default_rng(seed).standard_normal((steps, 3)), axis=0)
    values[2:, 1] += 0.5 * values[:-2, 0]
    return values


def gridded(values):
    return on_grid(Signals(("a", "b", "c"), values), Grid())[0]


def mean_signed_trace(inputs, outputs):
    trace, total = np.zeros((3, 3)), 0
    for x, change in zip(inputs, np.diff(outputs, axis=0), strict=True):
        trace += -np.expm1(-abs(change)) * (np.outer(x, np.sign(change)) - trace)
        total += trace
    return total / len(inputs)


def residual(values, regressors):
    return values - regressors @ np.linalg.lstsq(regressors, values)[0]


@pytest.mark.parametrize("lag", [1, 3])
def test_traces_match_stepping_the_rule_and_the_regression_least_squares(lag):
    values = coupled(400 + lag)
    outputs = 0.5 * values / values.std(axis=0)
    inputs = (values[:-lag] - values[:-lag].mean(axis=0)) / values.std(axis=0)
    (trace, partial), (_, regression) = trace_scores(gridded(values), [SIGNED, Change()], lag)
    expected = mean_signed_trace(inputs, outputs[lag - 1 :])
    precision = np.linalg.inv(np.cov(inputs.T, bias=True))
    spread = np.sqrt(np.diag(precision))[:, None]
    np.testing.assert_allclose(trace, expected, atol=1e-7)
    np.testing.assert_allclose(partial, precision @ expected / spread, atol=1e-7)
    np.testing.assert_allclose(regression, np.linalg.lstsq(inputs, np.diff(outputs[lag - 1 :], axis=0))[0] / spread)


@pytest.mark.parametrize("gaps", [[], [50, 51, 200]])
def test_granger_matches_two_least_squares_fits(gaps):
    values = coupled(403)
    values[gaps, 1] = np.nan
    lags = np.stack([values[3 - lag : len(values) - lag] for lag in range(4)], axis=1)
    lags = lags[~np.isnan(lags).any(axis=(1, 2))]
    lags -= lags[:, 0].mean(axis=0)
    now, past = lags[:, 0], lags[:, 1:]

    def error(regressors):
        return np.square(residual(now, regressors.reshape(len(now), -1))).sum(axis=0)

    found = granger(gridded(values), 3)
    for source in range(3):
        ratio, others = error(np.delete(past, source, axis=2)) / error(past), np.arange(3) != source
        np.testing.assert_allclose(found.score[source, others], np.log(ratio[others]), atol=1e-8)
        p_values = stats.f.sf((ratio - 1) * (len(now) - 10) / 3, 3, len(now) - 10)
        np.testing.assert_allclose(found.p_value[source, others], np.minimum(6 * p_values[others], 1), rtol=1e-5)


def test_the_order_is_that_of_the_process():
    assert best_order(gridded(coupled(5000)), 10) == 3  # b reads a two steps back, and its own past holds a third


def test_cross_correlation():
    values = coupled(2000)
    forward, backward = (np.corrcoef(values[:-2, i], values[2:, j])[0, 1] for i, j in ((0, 1), (1, 0)))
    assert cross_correlation(gridded(values), 2).score[0, 1] == pytest.approx(forward - backward, abs=2e-3)


def test_many_pairs_at_once_score_as_each_does_alone():
    first, second = signal.lfilter([1], [1, -0.9], np.random.default_rng(0).standard_normal((2, 3, 601))) + 5
    second += np.roll(first, 4, axis=1)
    first[2] = 1
    leads = granger_lead(first, second, 3, block=2), correlation_lead(first, second, 4)
    for pair in range(2):
        alone, _ = on_grid(Signals(("a", "b"), np.column_stack([first[pair], second[pair]])), Grid())
        score = granger(alone.coarser(2), 3).score
        assert leads[0][pair] == pytest.approx(score[0, 1] - score[1, 0])
        assert leads[1][pair] == pytest.approx(cross_correlation(alone, 4).score[0, 1])
    assert leads[0][2] == leads[1][2] == 0


def test_spikes_are_filtered_alike_in_any_window():
    rng = np.random.default_rng(0)
    counts = rng.poisson(0.05, (3000, 2))
    counts[[0, -1]] = 1
    trains = tuple(np.repeat(np.arange(3000) / 1000, column) + 1e5 for column in counts.T)
    sampled = on_grid(Spikes(("a", "b"), trains), Grid(scale=0.5))[0]
    expected = signal.lfilter([0.5], [1, -np.exp(-1 / 5)], counts, axis=0)
    np.testing.assert_allclose(sampled.read(0, sampled.steps), expected, atol=1e-6)
    np.testing.assert_allclose(sampled.read(1234, 1300), expected[1234:1300], atol=1e-6)


def test_windows_hardly_change_the_scores(monkeypatch):
    def scores():
        sampled = gridded(coupled(12_000))
        return [*trace_scores(sampled, [SIGNED])[0], granger(sampled, 3).score]

    whole = scores()
    monkeypatch.setattr(sampling, "WINDOW", 2500)
    np.testing.assert_allclose(scores(), whole, atol=5e-3)


def test_auroc_with_ties_is_mann_whitney():
    rng = np.random.default_rng(0)
    truth = rng.random(200) < 0.3
    scores = rng.integers(0, 6, 200) + truth
    u = stats.mannwhitneyu(scores[truth], scores[~truth]).statistic
    assert auroc(scores, truth) == pytest.approx(u / truth.sum() / (~truth).sum())


@pytest.mark.parametrize("hits", [0, 7, 20])
def test_wilson_interval(hits):
    assert wilson_interval(hits, 20) == pytest.approx(tuple(stats.binomtest(hits, 20).proportion_ci(method="wilson")))


@pytest.mark.parametrize(("wins", "losses"), [(0, 4), (3, 3), (9, 1), (120, 80)])
def test_the_sign_test_leaves_out_ties(wins, losses):
    differences = np.repeat([1, -1, 0], [wins, losses, 7])
    expected = stats.binomtest(wins, wins + losses, alternative="greater").pvalue
    assert sign_test(differences, 0 * differences) == pytest.approx(expected)
    assert sign_test(differences, differences) == 1
