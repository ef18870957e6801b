import numpy as np
import pytest

from ct_brian.errors import InputError
from ct_brian.recurrent import error_by_length, error_by_period

RANDOM = np.random.default_rng(1)
TRUTH = [RANDOM.normal(size=(length, 2)) for length in (24, 17)]
NOISY = [each + RANDOM.normal(0, 0.1, each.shape) for each in TRUTH]


@pytest.mark.parametrize("stride", [1, 3])
def test_error_by_length_is_that_of_single_rollouts(predictor, stride):
    expected = {
        length: np.mean(
            [
                (predictor.predict(noisy[:start], length)[-1] - truth[start + length - 1]) ** 2
                for noisy, truth in zip(NOISY, TRUTH, strict=True)
                for start in range(4, len(truth) - length + 1, stride)
            ]
        )
        for length in (1, 5, 20)
    }
    measured = error_by_length(predictor, NOISY, [1, 5, 20], warm_start=4, stride=stride, truth=TRUTH)
    assert measured == pytest.approx(expected, rel=1e-12)


def test_error_by_period_is_that_of_filling_the_gaps_with_predictions(predictor):
    def errors(noisy, truth, period):
        seen = list(noisy[:4])
        for ahead, step in enumerate(range(4, len(truth)), start=1):
            prediction = predictor.predict(seen, 1)[0]
            seen.append(noisy[step] if ahead % period == 0 else prediction)
            yield (prediction - truth[step]) ** 2

    expected = {
        p: np.mean([e for pair in zip(NOISY, TRUTH, strict=True) for e in errors(*pair, p)]) for p in (1, 3, 50)
    }
    assert error_by_period(predictor, NOISY, [1, 3, 50], warm_start=4, truth=TRUTH) == pytest.approx(
        expected, rel=1e-12
    )


def test_bad_input_is_named(predictor):
    with pytest.raises(InputError, match="needs a trajectory of 25 steps, and the longest has 24"):
        error_by_length(predictor, TRUTH, [21], warm_start=4)
    with pytest.raises(InputError, match="period must be a whole number"):
        error_by_period(predictor, TRUTH, [0], warm_start=4)
    with pytest.raises(InputError, match="truth must match"):
        error_by_period(predictor, TRUTH, [1], warm_start=4, truth=TRUTH[::-1])
    with pytest.raises(InputError, match="has 3 values at each step, where 2"):
        error_by_period(predictor, [np.ones((9, 3))], [1], warm_start=4)
