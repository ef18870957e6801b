import numpy as np
import pytest
from brian2 import ms

from ct_brian.catalog.devices import using_device
from ct_brian.recurrent import Predictor, to_brian

HISTORY = np.random.default_rng(2).normal(size=(10, 2))


@pytest.mark.parametrize("device", ["numpy", "strict"])
def test_the_exported_network_repeats_the_discrete_rollout(predictor, device):
    with using_device(device):
        exported = to_brian(predictor, HISTORY)
        exported.network.run(60 * 20 * ms, namespace={})
    expected = predictor.predict(HISTORY, 50)
    assert np.ptp(expected, axis=0).min() > 0.01
    np.testing.assert_allclose(exported.monitor.prediction.T[10:], expected, rtol=0, atol=1e-9)


def test_a_small_time_step_gives_a_first_order_lag():
    follower = Predictor(inputs=[[1.0]], feedback=[[0.0]], bias=[0.0], readout=[[1.0]], offset=[0.0])
    exported = to_brian(follower, [2.0, 2.0], tau="5 ms", dt="0.01 ms")
    exported.network.run(10 * ms, namespace={})
    expected = np.tanh(2 * (1 - np.exp(-exported.monitor.t / (5 * ms))))
    np.testing.assert_allclose(exported.monitor.prediction[0], expected, atol=1e-3)
