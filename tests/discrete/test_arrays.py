import tracemalloc

import numpy as np
import pytest
from brian2 import get_device, ms
from numpy.testing import assert_allclose

from ct_brian.catalog.devices import using_device
from ct_brian.catalog.loading import load_rule
from ct_brian.catalog.models import Rule
from ct_brian.discrete import arrays, run_rule, summarise_rule
from ct_brian.errors import DivergedError, InputError

RANDOM = np.random.default_rng(0)
X, O = RANDOM.normal(size=(150, 3)), RANDOM.uniform(size=(150, 2))
CHANGE = np.diff(O, axis=0, prepend=O[:1])


def recurrence(intake, discount=1.0):
    """Eq. 3 and Eq. 5, for `intake` of shape (steps, outputs)."""
    trace, traces = np.zeros((2, 3)), []
    for a, x in zip(intake[:, :, None], X, strict=True):
        trace = discount * (1 - a) * trace + a * x
        traces.append(trace)
    return np.array(traces)


def test_causality_is_equation_3():
    assert_allclose(run_rule("causality", X, O), recurrence(np.abs(CHANGE)), atol=1e-14)


def test_eligibility_is_equation_5():
    rule = load_rule("eligibility").with_parameters({"tau": "20 ms"})
    assert_allclose(run_rule(rule, X, O, dt=2 * ms), recurrence(np.full_like(O, 0.1)), atol=1e-14)


def test_discount_and_range():
    span = np.maximum.accumulate(O) - np.minimum.accumulate(O)
    expected = recurrence(np.abs(CHANGE) / np.maximum(span, 1e-12), discount=0.9)
    assert_allclose(run_rule("causality", X, 7 * O + 3, discount=0.9, normalise=True), expected, atol=1e-13)


def test_the_rules_own_step_is_exponential():
    assert_allclose(run_rule("causality", X, 5 * O, method=None), recurrence(-np.expm1(-5 * abs(CHANGE))), atol=1e-14)


def test_smoothing_filters_the_output():
    smooth = O.copy()
    for t in range(1, len(O)):
        smooth[t] += np.exp(-1 / 5) * (smooth[t - 1] - O[t])
    assert_allclose(run_rule("causality", X, O, smoothing="5 ms"), run_rule("causality", X, smooth), atol=1e-14)
    in_the_file = load_rule("causality").model_copy(update={"smoothing": 5 * ms})
    assert_allclose(run_rule(in_the_file, X, O), run_rule("causality", X, smooth), atol=1e-14)


def test_discount_reaches_the_variables_behind_a_readout():
    expected = recurrence(np.maximum(CHANGE, 0), 0.8) - recurrence(np.maximum(-CHANGE, 0), 0.8)
    assert_allclose(run_rule("rise-minus-fall", X, O, discount=0.8), expected, atol=1e-14)
    assert_allclose(summarise_rule("rise-minus-fall", X, O, discount=0.8).last, expected[-1], atol=1e-14)


def test_a_rule_may_read_the_change_of_its_input():
    rule = Rule(label="mine", equations="dc/dt = o_post*do_pre/dt : 1 (clock-driven)", readout="c")
    expected = np.cumsum(O[:, :, None] * np.diff(X, axis=0, prepend=X[:1])[:, None], axis=0)
    assert_allclose(run_rule(rule, X, O), expected, atol=1e-13)


def test_pairs_keep_their_order():
    traces = run_rule("causality", X, O, pairs=[(2, 0), (0, 1)])
    assert_allclose(traces, recurrence(np.abs(CHANGE))[:, [0, 1], [2, 0]], atol=1e-14)


@pytest.mark.parametrize("device", ["numpy", "strict"])
@pytest.mark.parametrize("steps", [1, 64, 128, 150])
def test_chunks_change_nothing(monkeypatch, device, steps):
    monkeypatch.setattr(arrays, "CHUNK_VALUES", 1)
    expected, before = recurrence(np.abs(CHANGE))[:steps], get_device()
    with using_device(device):
        summary = summarise_rule("causality", X[:steps], O[:steps])
    assert_allclose(summary.mean, expected.mean(axis=0), atol=1e-14)
    assert_allclose(summary.last, expected[-1], atol=1e-14)
    assert get_device() is before


class Sawtooth:
    """A long signal that is made as it is read."""

    shape = (3_000_000, 2)

    def __getitem__(self, rows):
        return np.arange(rows.start, rows.stop)[:, None] % [2, 3] / 10


def test_memory_does_not_grow_with_the_length():
    with using_device("strict"):
        summarise_rule("differential-hebb", O, O)
        tracemalloc.start()
        summary = summarise_rule("differential-hebb", Sawtooth(), Sawtooth())
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert_allclose(summary.last[0, 0], 0.01 * 1_500_000)
    assert peak < 24e6  # half of one signal


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"outputs": O[:-1]}, "inputs has 150 steps and outputs has 149"),
        ({"inputs": np.where(np.arange(150)[:, None] == 7, np.nan, X)}, "inputs is NaN at step 7"),
        ({"inputs": [[1, 2], [3]]}, "rows of equal width"),
        ({"inputs": np.empty((0, 3))}, "at least one step"),
        ({"pairs": [(0, 2)]}, r"\[0, 2\], but there are 3 input and 2 output"),
        ({"pairs": [0, 1]}, "rows of two whole numbers"),
        ({"rule": "pair-stdp"}, "'pair-stdp' needs spikes"),
        ({"rule": Rule(label="v", equations="dc/dt = dv_post/dt : 1 (clock-driven)", readout="c")}, "variable 'v'"),
        ({"normalize": True}, "Did you mean 'normalise'"),
        ({"discount": 2}, "discount"),
        ({"inputs": np.zeros((150, 3000)), "outputs": np.zeros((150, 3000))}, "more than the limit"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(InputError, match=message):
        run_rule(**{"rule": "causality", "inputs": X, "outputs": O, **arguments})


def test_a_trace_that_overflows_is_not_a_result():
    with pytest.raises(DivergedError, match="'w' turned NaN or infinite"):
        summarise_rule("differential-hebb", 1e200 * X, 1e200 * O, method=None)


def test_a_change_too_large_for_eulers_step_is_refused_between_chunks_too(monkeypatch):
    monkeypatch.setattr(arrays, "CHUNK_VALUES", 1)
    with pytest.raises(InputError, match=r"changes by 3 at step 64, column 0.*normalise=True"):
        summarise_rule("causality", X, 3.0 * (np.arange(150) >= 64))
