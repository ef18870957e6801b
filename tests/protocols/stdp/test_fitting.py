import threading

import numpy as np
import pytest
from brian2 import ms

from ct_brian.protocols.stdp.fitting import fit_folds, folds_of
from ct_brian.protocols.stdp.lockstep import in_lockstep
from ct_brian.protocols.stdp.ranges import Ranges, describe

X = np.linspace(0, 1, 6)
SEM = np.array([0.1, 0.2, 0.1, 0.3, 0.1, 0.2])


def test_each_fold_is_the_weighted_regression_on_its_own_points():
    measured = 0.3 + 0.4 * X + np.array([0.05, -0.1, 0.02, 0.1, -0.03, 0.04])
    calls = []

    def line(points):
        calls.append(len(points))
        return points[:, :1] * X + points[:, 1:]

    fits = fit_folds(line, folds_of(measured, SEM, (1, 1)), np.zeros(2), starts=2, evaluations=30)
    for left_out, fit in enumerate(fits, start=-1):
        kept = np.arange(6) != left_out
        assert fit.converged
        assert fit.point == pytest.approx(np.polyfit(X[kept], measured[kept], 1, w=1 / SEM[kept]), abs=1e-3)
    assert len(calls) <= 31


def decay(points):
    with np.errstate(invalid="ignore"):
        return np.exp(-5 * points * X) + 0 * np.sqrt(0.8 - points)  # NaN above 0.8


def test_the_factor_is_found_beside_the_parameters_and_nan_is_avoided():
    folds = folds_of(7 * np.exp(-2 * X), SEM, (0, 100))
    fit = fit_folds(decay, folds, np.array([0.9]), starts=1, evaluations=30)[0]
    assert fit.converged
    assert (fit.point[0], folds[0].scale(fit.predicted)) == pytest.approx((0.4, 7), rel=1e-4)


def test_a_fit_that_is_cut_short_or_finds_only_nan_has_not_converged():
    folds = folds_of(7 * np.exp(-2 * X), SEM, (0, 100))
    assert not fit_folds(decay, folds, np.array([0.1]), starts=1, evaluations=1)[0].converged
    assert not fit_folds(lambda points: decay(points + 1), folds, np.array([0.1]), starts=1, evaluations=9)[0].converged


def test_jobs_of_different_lengths_share_each_call():
    batches = []

    def doubled(questions):
        batches.append(questions)
        return [2 * question for question in questions]

    assert in_lockstep([lambda ask: ask(ask(1)), lambda ask: 0, lambda ask: ask(5)], doubled) == [4, 0, 10]
    assert batches == [[1, 5], [2]]


@pytest.mark.parametrize("error", [KeyboardInterrupt, ValueError])
def test_a_failing_batch_leaves_no_thread_behind(error):
    def fail(_):
        raise error

    threads = threading.active_count()
    with pytest.raises(error):
        in_lockstep([lambda ask: ask(1)] * 3, fail)
    assert threading.active_count() == threads


def test_ranges_go_by_ratio_above_zero():
    ranges = Ranges([(1 * ms, 100 * ms), (0.0, 4.0)])
    tau, gain = ranges.values(np.array([[0.5, 0.5]]))
    assert describe({"tau": tau[0], "gain": gain[0]}) == "tau = 10 ms, gain = 2"
    assert ranges.point([10 * ms, 9]) == pytest.approx([0.5, 1])
