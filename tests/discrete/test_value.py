import numpy as np
import pytest
from literal_reference import LiteralNetwork, corridor_inputs
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from ct_brian.catalog.devices import using_device
from ct_brian.catalog.loading import load_neuron, load_rule
from ct_brian.catalog.models import Neuron, Rule
from ct_brian.discrete import ValueNetwork
from ct_brian.errors import DivergedError, InputError

RANDOM = np.random.default_rng(1)
EPISODES = [RANDOM.normal(size=(steps, 4)) * (RANDOM.random((steps, 4)) < 0.5) for steps in (12, 1, 7)]
REWARDS = [RANDOM.uniform(0, 0.1, len(episode)) for episode in EPISODES]


def rule_for(lam):
    return "causality" if lam is None else load_rule("eligibility").with_parameters({"tau": f"{1 / (1 - lam)} ms"})


def small(rule="causality", **options):
    return ValueNetwork(rule, **{"sizes": (4, 3), "rates": 1, "discount": 0.9, **options})


def assert_same_weights(network, other, tolerance=1e-12):
    for ours, theirs in zip(network.weights, other.weights, strict=True):
        assert_allclose(ours, theirs, rtol=0, atol=tolerance)


@pytest.mark.parametrize(
    ("lam", "sizes", "rates"),
    [
        (None, (300, 30), (16, 64)),
        (0.999, (300, 30), (64, 16)),
        (0, (300, 30), (2, 8)),
        (None, (300, 12, 7), (16, 8, 4)),
        (0.99, (300, 12, 7), (16, 8, 4)),
    ],
)
def test_two_full_episodes_match_the_literal_reference(lam, sizes, rates):
    inputs, gamma = corridor_inputs(), 0.2 ** (1 / 10099)
    network = ValueNetwork(rule_for(lam), sizes, rates=rates, discount=gamma)
    first, reference = network.weights, LiteralNetwork(network.weights, rates, gamma, lam)
    with using_device("strict"):
        network.learn([inputs], 1, passes=2)
    for _ in range(2):
        reference.learn(inputs, np.arange(10100) == 10099)
    assert_same_weights(network, reference, 1e-9)
    assert all(np.abs(new - old).max() > 1e-4 for new, old in zip(network.weights, first, strict=True))


@pytest.mark.parametrize(
    ("sizes", "options", "literal"),
    [
        ((4,), {}, {}),
        ((4, 3, 2), {"normalise": False}, {"normalise": False}),
        ((4, 3), {"smoothing": "2 ms"}, {"smoothing": 1 - np.exp(-0.5)}),
    ],
)
def test_uneven_episodes_with_rewards_on_the_way(sizes, options, literal):
    network, seen = small(sizes=sizes, **options), []
    reference = LiteralNetwork(network.weights, [1] * len(sizes), 0.9, **literal)
    errors = network.learn(EPISODES, REWARDS, passes=2, evaluate_after=[0, 1], watch=seen.append)
    assert [(done.number, done.frozen) for done in seen] == [(0, True), (1, False), (1, True), (2, False)]
    for done in seen:
        for values, inputs, rewards in zip(done.values, EPISODES, REWARDS, strict=True):
            expected = reference.values(inputs) if done.frozen else reference.learn(inputs, rewards)
            assert_allclose(values, expected, atol=1e-13)
    assert_same_weights(network, reference)
    last = [r + 0.9 * np.append(v[1:], 0) - v for v, r in zip(seen[-1].values, REWARDS, strict=True)]
    assert errors[1] == pytest.approx(np.abs(np.concatenate(last)).mean())


def test_calls_add_up_and_sparse_episodes_equal_dense_ones():
    whole, parts = small(), small()
    whole.learn(EPISODES, REWARDS, passes=3)
    parts.learn(EPISODES, REWARDS, passes=9, watch=lambda done: True)
    parts.learn([sparse.coo_array(episode) for episode in EPISODES], REWARDS)
    parts.values([10 * EPISODES[0]])
    parts.learn(EPISODES, REWARDS)
    assert_same_weights(whole, parts)


def test_a_linear_output_learns_the_returns():
    network = ValueNetwork(rule_for(0.5), [5], rates=1, discount=0.9, output="linear")
    network.learn([np.eye(5)], [[0, -3, 0, 0, 10]], passes=60)
    assert_allclose(network.values([np.eye(5)])[0], [6.561 - 2.7, 7.29 - 3, 8.1, 9, 10], atol=1e-4)


@pytest.mark.parametrize("output", ["tanh(gain*I)", "1/(1 + exp(-gain*I))"])
def test_sensitivity_is_the_gradient_for_any_neuron(output):
    neuron = Neuron(label="mine", equations=f"o = {output} : 1", parameters={"gain": 1.5})
    network = small(rule_for(0), sizes=(4, 3, 2), rates=1e-7, hidden=neuron, output=neuron)
    first, x = network.weights, np.array([1.0, -2, 3, 4])

    def f(u):
        return np.tanh(1.5 * u) if "tanh" in output else 1 / (1 + np.exp(-1.5 * u))

    def value(w):
        return f(first[2] @ (f(first[1] @ (f(w @ x) - f(0))) - f(0)))[0]

    gradient = np.array([value(first[0] + 1e-20j * step).imag / 1e-20 for step in np.eye(12).reshape(12, 3, 4)])
    network.learn([[x]], 1)
    assert_allclose((network.weights[0] - first[0]).ravel(), 1e-7 * (1 - value(first[0])) * gradient, rtol=1e-5)


def test_each_episode_starts_from_the_rules_starting_values():
    rule = Rule(label="mine", equations="dc/dt = 0*x/ms : 1 (clock-driven)", readout="c", initial={"c": 2})
    network = ValueNetwork(rule, [1], rates=0.25, discount=0.5, weights=[[[0]]], output="linear")
    network.learn([np.zeros((3, 1))], 1, passes=2)
    assert network.weights[0].item() == pytest.approx(2 * 0.25 * 2 * 0.5**2)


def test_lag_neurons_settle_before_an_episode():
    lag = small(hidden="lag", output="lag", dt="10 ms", settle="600 ms")
    assert_allclose([v[0] for v in lag.values(EPISODES)], [v[0] for v in small().values(EPISODES)], atol=1e-9)


def test_lag_neurons_become_static_ones_as_tau_shrinks():
    brief = load_neuron("lag").with_parameters({"tau": "0.01 ms"})
    lag, static = small(hidden=brief, output=brief), small()
    for network in (lag, static):
        network.learn(EPISODES, REWARDS)
    assert_same_weights(lag, static)


def test_noise_is_seeded_and_spares_frozen_passes():
    networks, seen = (
        [
            ValueNetwork("causality", [2], rates=0, discount=1, weights=[[3, 4]], noise=0.1, output="linear")
            for _ in "ab"
        ],
        [],
    )
    for network in (*networks, networks[0]):
        network.learn([np.zeros((600, 2))], 0, evaluate_after=[1], watch=lambda done: seen.append(done.values[0]))
    assert seen[0].std() == pytest.approx(0.5, rel=0.1)
    assert_array_equal(seen[1], 0)
    assert_array_equal(seen[0], seen[2])
    assert not np.array_equal(seen[0], seen[4])


@pytest.mark.parametrize("options", [{"rates": 1e5}, {"rates": 1e3, "output": "linear"}, {"rates": (1e12, 1)}])
def test_a_diverging_rate_is_named_and_loses_nothing(options):
    network = small(**options)
    with pytest.raises(DivergedError, match=r"diverged in pass \d+.*Lower the learning rates"):
        network.learn(EPISODES, REWARDS, passes=20)
    assert_same_weights(network, small(), 0)


@pytest.mark.parametrize(
    ("episodes", "rewards", "message"),
    [
        ([np.ones((3, 4)), np.ones((3, 5))], 1, r"episodes\[1\] has 5 values at each step, where 4"),
        ([sparse.eye_array(3)], 1, r"episodes\[0\] has shape \(3, 3\)"),
        ([[[1, 2, 3, 4], [1, np.nan, 3, 4]]], 1, r"episodes\[0\] is NaN at step 1, column 1"),
        ([sparse.diags_array([1, 1, np.inf, 1])], 1, r"episodes\[0\] is inf at step 2, column 2"),
        (np.ones((3, 4)), 1, "Pass a list of episodes"),
        ([], 1, "episodes is empty"),
        (EPISODES, [1, 1], "3 episodes and 2 entries"),
        (EPISODES, [[0, 1], 1, 1], r"rewards\[0\] has 2 values for an episode of 12 steps"),
        (EPISODES, [1, np.nan, 1], r"rewards\[1\] is NaN"),
        (EPISODES, [1, 1, -1], r"episodes\[2\] run from -1 .* output='linear'"),
    ],
)
def test_bad_episodes(episodes, rewards, message):
    with pytest.raises(InputError, match=message):
        small().learn(episodes, rewards)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sizes": (4, 0)}, r"sizes\[1\] must be a whole number"),
        ({"sizes": 4}, "sizes must list"),
        ({"sizes": (10**5, 10**5)}, "the limit is"),
        ({"settle": "1e9 second"}, "settle adds"),
        ({"rates": (1, 2, 3)}, "one number or 2"),
        ({"rates": np.nan}, "rates is NaN"),
        ({"weights": [np.ones((4, 3)), np.ones(3)]}, "weights have the shapes"),
        ({"hidden": "lif"}, "fires spikes"),
        ({"hidden": load_rule("causality")}, "'causality' is a rule, not a neuron"),
        ({"hidden": Neuron(label="two", equations="dv/dt = -v/ms : 1\no = v*I : 1")}, "smooth function"),
        ({"rule": "pair-stdp"}, "'pair-stdp' needs spikes"),
    ],
)
def test_bad_networks(options, message):
    with pytest.raises(InputError, match=message):
        small(**options).learn(EPISODES, 1)


def test_work_past_the_limits_is_refused_before_it_starts():
    with pytest.raises(InputError, match="limit for one call"):
        small().learn(EPISODES, 1, passes=10**12)
    one_full_row = sparse.vstack([np.ones((1, 30_000)), sparse.eye_array(30_000)])
    with pytest.raises(InputError, match="up to 30,000 inputs other than zero"):
        small(sizes=[30_000]).learn([one_full_row], 1)


def test_the_outputs_are_the_forward_pass_and_the_spans_their_ranges():
    episode = np.random.default_rng(0).uniform(-1, 1, (6, 3))
    network = ValueNetwork("causality", sizes=(3, 4, 2), rates=0, discount=0.9)
    network.learn([episode], rewards=1)
    below = episode
    for weights, found, span in zip(network.weights, network.outputs(episode), network.spans, strict=True):
        below = 1 / (1 + np.exp(-below @ weights.T)) - 0.5 * (len(weights) > 1)
        np.testing.assert_allclose(found, below, atol=1e-12)
        np.testing.assert_allclose(span, np.ptp(below, axis=0), atol=1e-12)
