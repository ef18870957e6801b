import numpy as np
import pytest

from ct_brian.errors import DivergedError, InputError
from ct_brian.recurrent import METHODS, error_by_length, train_predictor
from ct_brian.recurrent.td_gradient import Weights
from ct_brian.recurrent.td_training import _descend, _gradients


def waves(lengths, seed=0):
    """Trajectories of three dimensions that turn on a circle."""
    random = np.random.default_rng(seed)
    angles = [0.3 * np.arange(length) + random.uniform(0, 7) for length in lengths]
    return [np.stack([np.sin(angle), np.cos(angle), np.sin(angle + 1)], axis=1) for angle in angles]


@pytest.mark.parametrize("method", METHODS)
def test_each_method_learns_to_predict_unseen_trajectories(method):
    predictor = train_predictor(waves([60, 90, 75, 120]), method, hidden=16, warm_start=10, updates=2500, rate=0.003)
    # Repeating the last observation would score 0.93.
    assert error_by_length(predictor, waves([60, 60], seed=1), [5], warm_start=10)[5] < 0.01


def test_the_units_of_the_data_do_not_matter():
    data, scale, shift = waves([40, 50]), np.array([1e4, 1e-6, 1]), np.array([-7e4, 0, 30])
    plain = train_predictor(data, hidden=8, warm_start=5, updates=50)
    scaled = train_predictor([each * scale + shift for each in data], hidden=8, warm_start=5, updates=50)
    prediction = (scaled.predict(data[0] * scale + shift, 5) - shift) / scale
    np.testing.assert_allclose(prediction, plain.predict(data[0], 5), atol=1e-4)


def test_a_constant_column_and_a_flat_list_are_learnt():
    flat = train_predictor([np.sin(0.3 * np.arange(200)).tolist()], hidden=16, updates=1500, rate=0.01)
    np.testing.assert_allclose(
        flat.predict(np.sin(0.3 * np.arange(60)), 3)[:, 0], np.sin(0.3 * np.arange(60, 63)), atol=0.05
    )
    constant = train_predictor([np.full((70, 1), 0.1)], hidden=4, updates=500, rate=0.01)
    np.testing.assert_allclose(constant.predict([0.1] * 50, 3), 0.1, atol=0.01)


def test_the_seed_fixes_the_result():
    first, again, other = (train_predictor(waves([60] * 3), hidden=4, updates=9, seed=s).feedback for s in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.allclose(first, other)


def test_padding_of_a_short_trajectory_teaches_nothing():
    weights = Weights(4, 3, np.float64)
    weights.flat[:] = np.random.default_rng(0).normal(size=weights.flat.size)
    long, short = waves([31, 13])

    def total(batch):
        return len(batch) * sum(each.copy() for each in _gradients(weights, METHODS["tbptt5+td1"], batch, 2, 5))

    np.testing.assert_allclose(total([long, short]), total([long]) + total([short]), atol=1e-12)


def test_the_optimiser_is_adam_with_cosine_decay():
    gradients = np.random.default_rng(0).normal(size=(20, 3)) * [1, 1e-3, 1e-8]
    expected, mean, square = np.zeros((3, 3))
    for t, gradient in enumerate(gradients, start=1):
        mean = 0.9 * mean + 0.1 * gradient
        square = 0.999 * square + 0.001 * gradient**2
        rate = 0.01 * np.cos(np.pi / 2 * (t - 1) / 20) ** 2
        expected -= rate * mean / (1 - 0.9**t) / (np.sqrt(square / (1 - 0.999**t)) + 1e-8)
    weights = np.zeros(3)
    _descend(weights, iter(gradients), 0.01, 20)
    np.testing.assert_allclose(weights, expected, rtol=1e-10)


def test_divergence_is_reported():
    with pytest.raises(DivergedError, match="diverged at update"):
        train_predictor(waves([60]), hidden=4, rate=1e30)


def with_value(value):
    data = waves([60, 60])
    data[1][7, 2] = value
    return data


@pytest.mark.parametrize(
    ("trajectories", "options", "message"),
    [
        ([np.ones((60, 2)), np.ones((60, 3))], {}, r"trajectories\[1\] has 3 values at each step, where 2"),
        ([[[1, 2], [3]]], {}, r"trajectories\[0\] must hold numbers, in rows of equal width"),
        (waves([60, 50]), {}, r"trajectories\[1\] has 50 steps, and the warm start takes 50"),
        (with_value(np.nan), {}, r"trajectories\[1\] is NaN at step 7, column 2"),
        (with_value(np.inf), {}, "infinite at step 7"),
        (np.ones((100, 60)), {}, "one sequence or several"),
        ([], {}, "is empty"),
        (waves([60]), {"method": "tbptt_5"}, "Did you mean 'tbptt5'"),
        (waves([60]), {"hidden": 0}, "hidden must be"),
        (waves([60]), {"rate": -1}, "rate must be"),
    ],
)
def test_bad_input_is_named(trajectories, options, message):
    with pytest.raises(InputError, match=message):
        train_predictor(trajectories, **options)
