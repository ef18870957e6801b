"""Gymnasium's environments in the place of a world."""

import numpy as np
import pytest

import ct_brian as ct
from ct_brian.agents import ActorCritic, GymWorld

gymnasium = pytest.importorskip("gymnasium")
CART = {1: (-2, 2), 2: (-0.21, 0.21), 3: (-2, 2)}


@pytest.mark.parametrize(
    ("name", "ranges", "stretch"),
    [("CartPole-v1", CART, 1), pytest.param("Pendulum-v1", {}, 2.5, marks=pytest.mark.long)],
)
def test_the_trials_are_the_environments_episodes(name, ranges, stretch):
    """The cart's episodes terminate, and the pendulum's are truncated."""
    environment = gymnasium.wrappers.RecordEpisodeStatistics(gymnasium.make(name))
    world = GymWorld(environment, ranges=ranges)
    history = ActorCritic(world, size=3).learn(world, 4, stretch=stretch)
    np.testing.assert_allclose(history.rewards, environment.return_queue, rtol=1e-6)
    np.testing.assert_allclose(history.durations / 0.02, environment.length_queue, atol=0.01)


@pytest.mark.parametrize(
    ("name", "ranges", "message"),
    [
        ("CartPole-v1", {}, "observations 1, 3 of 'CartPole-v1' have no bounds"),
        ("CartPole-v1", CART | {4: (0, 1)}, "0 to 3, and no 4"),
        ("FrozenLake-v1", {}, "observations of 'FrozenLake-v1' are Discrete"),
        ("Nowhere-v0", {}, "cannot make 'Nowhere-v0'"),
    ],
)
def test_an_environment_that_does_not_fit_is_refused(name, ranges, message):
    with pytest.raises(ct.InputError, match=message):
        GymWorld(name, ranges=ranges)
