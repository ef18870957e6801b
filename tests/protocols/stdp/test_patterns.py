import numpy as np
import pytest
from brian2 import Hz, ms, mV

from ct_brian.errors import InputError
from ct_brian.protocols.stdp import frequency, pairing, quadruplet, spike_times, triplet


@pytest.mark.parametrize(
    ("pattern", "pre", "post"),
    [
        (pairing(-10 * ms), [0], [-10]),
        (pairing("10 ms", repeats=2, rate="5 Hz"), [0, 200], [10, 210]),
        (frequency(50 * Hz, -10 * ms, repeats=3), [0, 20, 40], [-10, 10, 30]),
        (triplet("pre-post-pre", 15 * ms, 5 * ms, repeats=1), [-15, 5], [0]),
        (triplet("post-pre-post", 5 * ms, 15 * ms, repeats=1), [0], [-5, 15]),
        (quadruplet(-88.5 * ms, repeats=1), [-91, 2.5], [-86, -2.5]),
        (spike_times([30, 0, 10] * ms, ["5 ms"]), [0, 10, 30], [5]),
        (spike_times([0, 30] * ms, [], repeats=2, rate=50 * Hz), [0, 20, 30, 50], []),
    ],
)
def test_builders_give_sorted_times(pattern, pre, post):
    assert pattern.pre * 1e3 == pytest.approx(pre)
    assert pattern.post * 1e3 == pytest.approx(post)


def test_times_between_steps_round_alike_in_every_repetition():
    pre, post = pairing(2.5 * ms, repeats=500, rate=10 * Hz).steps(1 * ms)
    assert set(post - pre) == {3}


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: spike_times([5, 5] * ms, []), "pre: the spike at 5 ms is given twice"),
        (lambda: spike_times([], [0, 100] * ms, repeats=2, rate=10 * Hz), "post: .* 100 ms falls on one of another"),
        (lambda: spike_times([0, 0.02] * ms, []).steps(0.1 * ms), "0 and 0.02 ms fall into one time step"),
        (lambda: spike_times([0, 10], []), "pre: .* wrong unit"),
        (lambda: spike_times([1] * mV, []), "pre: .* wrong unit"),
        (lambda: spike_times([np.nan] * ms, []), "not finite"),
        (lambda: pairing(1 * ms, repeats=0), "repeats: 0"),
        (lambda: pairing(1 * ms, repeats=10**12), "limit"),
        (lambda: frequency(0 * Hz), "rate: must be above zero"),
        (lambda: triplet("pre-pre-post", 5 * ms, 5 * ms), "neither"),
        (lambda: triplet("pre-post-pre", -5 * ms, 5 * ms), "give no sign"),
    ],
)
def test_mistakes_are_named(build, message):
    with pytest.raises(InputError, match=message):
        build()
