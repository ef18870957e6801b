import numpy as np
import pytest

from ct_brian.recurrent import Predictor


@pytest.fixture
def predictor():
    """Six units that take in two values, with random weights."""
    random = np.random.default_rng(0)
    return Predictor(*(random.normal(0, 0.5, shape) for shape in [(6, 2), (6, 6), (6,), (2, 6), (2,)]))
