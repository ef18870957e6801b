"""The gradient against complex-step differentiation of Eq. 1 to 5, written out as printed."""

from dataclasses import replace

import numpy as np
import pytest

from ct_brian.errors import InputError
from ct_brian.recurrent import METHODS, Objective
from ct_brian.recurrent.td_gradient import Rollouts, Weights

HIDDEN, WIDTH, WARM, WINDOW = 3, 2, 7, 10


def literal_loss(flat, observations, objective):
    """The loss of one trajectory. Taking the real part detaches a value from the complex step."""
    weights = Weights(HIDDEN, WIDTH, np.complex128)
    weights.flat[:] = flat

    def f(state, value):
        state = np.tanh(np.concatenate([state, value, [1]]) @ weights.transition)
        return state, state @ weights.readout + weights.offset

    def norm(error):
        return np.sum(error**2) if objective.squared else np.sqrt(np.sum(error**2))

    depths = range(1, objective.horizon + 1)
    h, s = dict.fromkeys(depths, np.zeros(HIDDEN)), dict.fromkeys(depths, np.zeros(WIDTH))
    loss = 0
    for t in range(1, len(observations)):
        if t <= WARM or (t - WARM) % objective.truncation == 0:
            h, s = {j: h[j].real for j in depths}, {j: s[j].real for j in depths}
        new = {j: f(h[1], observations[t - 1]) if j == 1 else f(h[j - 1], s[j - 1]) for j in depths}
        h, s = {j: new[j][0] for j in depths}, {0: observations[t]} | {j: new[j][1] for j in depths}
        for j in depths if t >= WARM else ():
            td = h[j - 1].real - h[j] if objective.td_on == "hidden" and j > 1 else s[j - 1].real - s[j]
            loss += objective.discount ** (j - 1) * (objective.mix * norm(s[0] - s[j]) + (1 - objective.mix) * norm(td))
    return loss


OBJECTIVES = METHODS | {
    "td through time": Objective(horizon=3, mix=0.3, discount=0.8, truncation=2),
    "hidden td through time": Objective(horizon=4, mix=0.2, discount=0.7, truncation=10, td_on="hidden"),
    "td at one step": Objective(horizon=1, mix=0.5, td_on="hidden"),
}


@pytest.mark.parametrize("squared", [False, True])
@pytest.mark.parametrize("name", OBJECTIVES)
def test_gradient_matches_complex_step(name, squared):
    objective = replace(OBJECTIVES[name], squared=squared)
    random = np.random.default_rng(0)
    weights = Weights(HIDDEN, WIDTH, np.float64)
    weights.flat[:] = random.normal(0, 0.7, weights.flat.size)
    observations = random.normal(size=(WARM + WINDOW, 2, WIDTH))
    shares = np.array([1.0, 0.25])

    rollouts = Rollouts(weights, objective, observations[0], WINDOW)
    rollouts.advance(observations[1:WARM])
    rollouts.advance(observations[WARM:])
    gradient = rollouts.differentiate(np.ones((WINDOW, objective.horizon, 1)) * shares).flat

    expected = [
        shares @ [literal_loss(weights.flat + 1e-30j * unit, observations[:, b], objective).imag for b in range(2)]
        for unit in np.eye(weights.flat.size)
    ]
    np.testing.assert_allclose(gradient, np.array(expected) / 1e-30, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize(
    "mistake", [{"horizon": 0}, {"truncation": 1.5}, {"mix": 1.1}, {"discount": np.nan}, {"td_on": "states"}]
)
def test_a_wrong_objective_is_named(mistake):
    with pytest.raises(InputError, match=next(iter(mistake))):
        Objective(**mistake)
