"""Learning, acting, saving, and what is refused."""

import numpy as np
import pytest
from scipy.special import expit

import ct_brian as ct
from ct_brian.agents import ActorCritic, ClosedLoop


@pytest.mark.parametrize(("world", "trials"), [("swing-up", 200), ("t-maze", 1000)])
def test_the_defaults_learn_and_the_saved_agent_acts(world, trials, tmp_path):
    agent = ActorCritic(world)
    with ct.using_device("strict"):
        loop = ClosedLoop(agent, world)
        assert loop.run(agent, 100, frozen=True).solved_after is None
        assert not loop.run(agent, 10, frozen=True, explore=False).successes.any()
        history = loop.run(agent, trials, until_solved=True)
        streak = loop.world.streak
        assert history.solved_after == len(history.rewards) and history.successes[-streak:].all()
        assert not history.successes[-streak - 1]

        agent.save(tmp_path / "agent.npz")
        loaded = ActorCritic.load(tmp_path / "agent.npz")
        assert loop.run(loaded, 20, frozen=True, explore=False, seed=1).successes.mean() >= 0.8
        assert all(np.array_equal(loaded.weights[name], matrix) for name, matrix in agent.weights.items())
        # It goes on learning as if it had never been saved, whatever ran in the loop meanwhile.
        first, second = (loop.run(each, 5, seed=2) for each in (agent, loaded))
        assert np.array_equal(first.rewards, second.rewards)
        assert all(np.array_equal(loaded.weights[name], matrix) for name, matrix in agent.weights.items())


def test_a_recording_and_the_values_are_the_critics(line):
    agent = ActorCritic(line, size=4)
    states = np.array([-0.5, 0.1, 0.7, 5])
    fields = expit(-0.5 * ((states.clip(max=1)[:, None] - [-0.5, 0, 0.5, 1]) / 0.25) ** 2)
    np.testing.assert_allclose(agent.values(states), fields @ agent.weights["critic"][0] / fields.sum(1), atol=1e-5)

    history = agent.act(line, 2, record=True)
    steps = history.recording
    assert list(steps) == ["trial", "t_trial", "x", "push", "value", "td_error"]
    assert steps.groupby("trial").size().tolist() == np.rint(history.durations / 0.01).tolist()
    np.testing.assert_allclose(np.diff(steps["x"][:10]), 0.01 * (steps["push"][:9] + 1))
    earned = (
        -0.01 * steps["x"][:9].to_numpy() ** 2 + np.exp(-0.02) * steps["value"][1:10] - steps["value"][:9].to_numpy()
    )
    np.testing.assert_allclose(steps["td_error"][1:10], earned, atol=1e-12)


def test_a_runaway_leaves_the_agent_as_it_was(line):
    agent = ActorCritic(line, "eligibility", critic_rate=1e4)
    before = agent.weights["critic"].copy()
    with pytest.raises(ct.DivergedError, match="Lower the learning rates"):
        agent.learn(line, 50)
    assert np.array_equal(agent.weights["critic"], before)


def test_a_world_that_turns_nan_is_blamed(line):
    broken = line.model_copy(update={"equations": "dx/dt = (push + 1)/second : 1\nreward = sqrt(x) : 1"})
    with pytest.raises(ct.DivergedError, match="world 'line': an observation or the reward"):
        ActorCritic(line).learn(broken, 5)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"actions": {"pull": (-2, 2)}}, "actions of the world 'line' do not fit.*has pull, and the agent has push"),
        ({"observations": {"x": (-0.5, 1), "y": (0, 1)}}, "observations .* has x, y, and the agent has x"),
        ({"actions": {"push": (-1, 1)}}, "'push' runs from -1.0 to 1.0, and the agent's from -2.0 to 2.0"),
        ({"periodic": ["x"]}, "'x' is periodic in only one"),
    ],
)
def test_a_world_that_does_not_fit_is_refused_by_name(line, changes, message):
    with pytest.raises(ct.InputError, match=message):
        ActorCritic(line).act(line.model_copy(update=changes))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rule": "pair-stdp"}, "needs spikes"),
        ({"neuron": "lif"}, "fires spikes"),
        ({"neuron": ct.make_neuron("o = I : 1")}, "needs one with limits"),
        ({"size": 1000}, "theta, omega make 1,000,000 neurons"),
        ({"critic_rat": 1}, "Did you mean 'critic_rate'"),
        ({"hidden_rate": 1}, "recurrent=True"),
        ({"dt": "200 ms"}, "horizon .* under 10 steps"),
    ],
)
def test_an_agent_that_cannot_be_is_refused(options, message):
    with pytest.raises(ct.InputError, match=message):
        ActorCritic("swing-up", **options)


def test_a_file_of_another_kind_or_shape_is_refused(line, tmp_path):
    path = tmp_path / "agent.npz"
    ActorCritic(line).save(path)
    with pytest.raises(ct.InputError, match="exists"):
        ActorCritic(line).save(path)
    arrays = dict(np.load(path))
    for change, message in [
        ({"format_version": 2}, "format version 2"),
        ({"critic": np.zeros((1, 3))}, "shapes"),
        ({"description": "{}"}, "damaged"),
    ]:
        np.savez(path, **arrays | change)
        with pytest.raises(ct.InputError, match=message):
            ActorCritic.load(path)
