import numpy as np
import pytest
from brian2 import ms
from elman_reference import learn_sequence
from scipy.integrate import solve_ivp

from ct_brian.catalog.loading import load_neuron, load_rule
from ct_brian.errors import DivergedError, InputError
from ct_brian.recurrent import Elman, train_elman
from ct_brian.recurrent.elman import as_dynamics, as_weights

RANDOM = np.random.default_rng(0)
START = (RANDOM.uniform(-3, 3, (5, 3)), RANDOM.normal(0, 1, (5, 5)) + 2 * np.eye(5), RANDOM.uniform(-1, 1, (2, 5)))
SEQUENCES = [RANDOM.normal(size=(length, 3)) for length in (12, 7, 9)]
# Targets on many steps, with holes, and on the last steps alone: here delta runs on through Eq. 16.
PADDED = [RANDOM.uniform(-0.4, 0.4, (len(sequence), 2)) for sequence in SEQUENCES]
PADDED[0][4:8], PADDED[0][-2:, 0], PADDED[1][:4] = np.nan, np.nan, np.nan
TARGETS = [np.ma.masked_invalid(PADDED[0]), PADDED[1][4:], PADDED[2].tolist()]


def literal_training(**options):
    weights, random = [matrix.copy() for matrix in START], np.random.default_rng(7)
    for _ in range(3):
        for index in random.permutation(3):
            learn_sequence(weights, SEQUENCES[index], PADDED[index], 3.0, 0.5, **options)
    return weights


def trained(*models, device="strict", **options):
    options |= {"epochs": 3, "test_every": 2, "rate": 3, "readout_rate": 0.5, "rescale": False, "weights": START}
    return train_elman(SEQUENCES, TARGETS, *models, seed=7, device=device, **options)


def distance(first, second):
    return max(np.abs(a - b).max() for a, b in zip(first, second, strict=True))


@pytest.mark.parametrize(("lam", "device"), [(None, "strict"), (None, "numpy"), (0.8, "strict"), (0.0, "strict")])
def test_learning_matches_the_printed_equations(lam, device):
    rule = "causality" if lam is None else load_rule("eligibility").with_parameters({"tau": ms / (1 - lam)})
    expected = literal_training(lam=lam)
    assert distance(expected, literal_training(lam=lam, eq16=False)) > 0.01
    assert distance(trained(rule, device=device).network.weights, expected) < 1e-9


def test_tests_and_responses_are_those_of_frozen_weights():
    training, weights = trained(), literal_training()
    expected = [learn_sequence(weights, *pair, 0, 0) for pair in zip(SEQUENCES, PADDED, strict=True)]
    assert distance(training.network.respond(SEQUENCES, device="strict"), expected) < 1e-9
    assert training.progress.epochs == [2, 3]
    largest = np.nanmax(np.abs(np.concatenate(expected) - np.concatenate(PADDED)))
    assert training.progress.errors[-1] == pytest.approx(largest, abs=1e-9)


def test_a_users_rule_file_runs_and_restarts_from_its_initial_value(tmp_path):
    (tmp_path / "mine.toml").write_text(
        'equations = """\ndq/dt = abs(do_post/dt)*(x + 1 - q) : 1 (clock-driven)\ntrace = q - 1 : 1\n"""\n'
        'readout = "trace"\n[initial]\nq = 1\n'
    )
    assert distance(trained(tmp_path / "mine.toml", device="numpy").network.weights, literal_training()) < 1e-9


def test_lag_neurons_with_a_vanishing_lag_are_the_discrete_network():
    fast = load_neuron("lag").with_parameters({"tau": "1 us"})
    network = trained("causality", fast, step="1 ms", substeps=1, device="numpy").network
    assert distance(network.weights, literal_training()) < 1e-9


def test_lag_neurons_converge_to_the_differential_equation():
    inputs, feedback, readout = START
    u, expected = np.zeros(5), []
    for row in SEQUENCES[1]:
        change = lambda _, u, row=row: inputs @ row + feedback @ np.tanh(u / 2) / 2 - u  # noqa: E731
        u = solve_ivp(change, (0, 1), u, rtol=1e-10, atol=1e-12).y[:, -1]
        expected.append(np.tanh(readout @ np.tanh(u / 2) / 4) / 2)
    errors = []
    for substeps in (8, 32):
        network = Elman(as_weights(*START), as_dynamics(load_neuron("lag"), substeps=substeps))
        errors.append(np.abs(network.respond(SEQUENCES[:2], device="numpy")[1] - expected).max())
    assert errors[0] / errors[1] == pytest.approx(4, rel=0.1)


def test_training_ends_once_the_tolerance_is_met_and_the_network_can_be_stored(tmp_path):
    sequences = [[1, 0, 0, 0], [-1, 0, 0, 0, 0, 0]]
    training = train_elman(sequences, [0.4, -0.4], neuron="lag", tolerance=0.1, test_every=2, device="strict")
    assert training.progress.solved
    assert training.progress.errors[-1] < 0.1 <= training.progress.errors[-2]
    training.network.save(tmp_path / "net.npz")
    first, second = Elman.load(tmp_path / "net.npz").respond(sequences, device="strict")
    assert max(abs(first[-1, 0] - 0.4), abs(second[-1, 0] + 0.4)) == pytest.approx(training.progress.errors[-1])


def test_the_units_of_the_inputs_do_not_matter():
    units = np.array([1e3, 1e-6, 1])
    options = {"epochs": 2, "device": "strict"}
    plain = train_elman(SEQUENCES, TARGETS, weights=START, **options).network.weights
    sequences, start = [sequence * units for sequence in SEQUENCES], (START[0] / units, *START[1:])
    inputs, *others = train_elman(sequences, TARGETS, weights=start, **options).network.weights
    assert distance((inputs * units, *others), plain) < 1e-9 < distance(plain, START)


def test_the_default_rate_suits_targets_that_last():
    sequences = np.zeros((4, 100, 4))
    sequences[range(4), 0, [0, 1, 0, 1]] = sequences[range(4), 10, [2, 2, 3, 3]] = 1
    targets = np.outer([-0.4, 0.4, 0.4, -0.4], np.ones(50))
    assert train_elman(sequences, targets, tolerance=0.1, device="strict").progress.solved


def test_divergence_is_reported():
    unstable = load_rule("eligibility").with_parameters({"tau": "0.001 us"})
    with pytest.raises(DivergedError, match="'eligibility' diverged"):
        train_elman([np.ones(60)], [0.4], unstable, device="strict")


@pytest.mark.parametrize(
    ("sequences", "targets", "options", "message"),
    [
        ([np.ones((4, 2)), np.ones((4, 3))], [0, 0], {}, r"sequences\[1\] has 3 values at each step, where 2"),
        ([[1, np.nan]], [0], {}, r"sequences\[0\] is NaN at step 1"),
        ([[1, 2]], [[np.nan, 0]], {}, r"targets\[0\] is NaN at step 0"),
        ([[1, 2]], [0, 0], {}, "1 sequences and 2 targets"),
        ([[1, 2]], [[0, 0, 0]], {}, "has 3 steps, and its sequence only 2"),
        ([[1], [1]], [[[0, 0]], 0], {}, r"targets\[1\] has 1 values at each step, where 2"),
        ([[1, 2]], [1], {}, "Scale the targets"),
        ([[1, 2]], [np.ma.masked_all(2)], {}, "nothing to learn"),
        ([[1, 2]], [0], {"rule": "pair-stdp"}, "needs spikes"),
        ([[1, 2]], [0], {"neuron": "lif"}, "fires spikes"),
        ([[1, 2]], [0], {"substeps": 4}, "takes no substeps"),
        ([[1, 2]], [0], {"step": 3}, "step"),
        ([[1, 2]], [0], {"weights": START}, r"weights are for \(inputs, outputs\) = \(3, 2\)"),
        ([[1, 2]], [0], {"weights": START[::-1]}, "have the shapes"),
    ],
)
def test_bad_input_is_named(sequences, targets, options, message):
    with pytest.raises(InputError, match=message):
        train_elman(sequences, targets, device="numpy", **options)
