import numpy as np
import pytest
from scipy.signal import lfilter

import ct_brian as ct
from ct_brian.catalog.devices import using_device
from ct_brian.catalog.loading import load_neuron
from ct_brian.protocols.connectivity import simulation
from ct_brian.protocols.connectivity.direction import Direction


def run(name, **settings):
    return ct.run_experiment(name, **{"jobs": 1, "device": "strict", "progress": False} | settings)


def verdict(result, words):
    (claim,) = [claim for claim in result.claims if words in claim.statement]
    return claim.holds


def test_drives_have_their_stated_size_behind_the_lag():
    rng = np.random.default_rng(0)
    noise = simulation.make_drive("gaussian", (20_000, 20), 1e-3, rng, lag=0.04, filtered=True)
    assert noise.std() == pytest.approx(1, abs=0.03)
    pulses = simulation.make_drive("pulses", (20_000, 20), 1e-3, rng, lag=0.02, filtered=True)
    peaks = pulses[1:-1][(pulses[1:-1] > np.maximum(pulses[:-2], pulses[2:])) & (pulses[1:-1] > 0)]
    assert np.median(peaks) == pytest.approx(3.7 - 2, abs=0.1)
    assert len(peaks) / 400 == pytest.approx(2, abs=0.25)


def test_a_static_control_follows_the_lag_neuron_until_it_is_coupled():
    outputs = []
    for neuron in map(load_neuron, ("lag", "static")):
        drive = simulation.matched_drive(neuron, "gaussian", (700, 2), 1e-3, np.random.default_rng(0))
        outputs.append(simulation.simulate_copies(neuron, drive, np.zeros((1, 2, 2)), 0.01, 1e-3)[0].values)
    np.testing.assert_allclose(outputs[0][1:], outputs[1][:-1], atol=1e-9)


def test_direction_matches_a_literal_simulation():
    settings = Direction.Settings(drives="gaussian", delays="3 ms", taus="20 ms", durations="0.3 s", trials=5)
    protocol = Direction(settings, [ct.load_model("signed")], [ct.load_model("lag")])
    (task,) = protocol.tasks()
    with using_device("strict"):
        rows = protocol.run(task).rows
    drive, keep = protocol.neuron_and_drive(task)[1], np.exp(-1 / 20)

    def output(inputs):
        return 1 / (1 + np.exp(-lfilter([0, 1 - keep], [1, -keep], inputs, axis=0)))

    def score(source, target):
        trace = total = 0
        for step in range(500, 800):
            change = target[step] - target[step - 1]
            x = (source[step - 3] - source[500:].mean(axis=0)) / source[500:].std(axis=0)
            total = total + trace
            trace = trace - np.expm1(-abs(change)) * (np.sign(change) * x - trace)
        return total

    a = output(drive[:, :5])
    b = output(drive[:, 5:] + 2 * (a[np.maximum(np.arange(800) - 3, 0)] - 0.5))
    margins = score(a, b) - score(b, a)
    (measured,) = [row["value"] for row in rows if (row["rule"], row["metric"]) == ("signed", "d_prime")]
    assert measured == pytest.approx(margins.mean() / margins.std(ddof=1), rel=1e-6)


def test_direction():
    settings = {"drives": "gaussian", "delays": "0 ms, 10 ms", "taus": "20 ms", "durations": "8 s", "trials": 40}
    result = run("direction", rules=["causality", "signed"], **settings)
    accuracy = result.table.query("metric == 'accuracy'").set_index(["rule", "neuron", "delay_ms"])["value"]
    assert min(accuracy[rule, "lag", 10] for rule in ("signed", "granger", "cross-correlation")) >= 0.9
    assert accuracy["signed", "lag", 0] >= 0.9 > 0.8 > accuracy["signed", "static", 0]
    assert 0.25 < accuracy["causality", "lag", 10] < 0.75
    assert verdict(result, "at least 95% right") is True
    assert verdict(result, "between lag neurons") is False
    assert verdict(result, "Eq. 1 extracts") is None  # rate-stdp did not run
    assert result.figures


def test_motifs():
    result = run("motifs", drives="gaussian", trials=2, tuning_trials=1, weight=4)
    shares = result.table.query("settings == 'tuned'").set_index(["metric", "motif", "method", "source", "target"])
    shares = shares["value"].sort_index()
    for motif in ("chain", "inhibitory", "reciprocal"):
        assert shares["edge", motif, "trace", "A", "B"] == shares["edge", motif, "granger", "A", "B"] == 1
    assert shares["edge", "chain", "trace", "A", "C"] == shares["edge", "inhibitory", "trace", "B", "A"] == 0
    assert shares["ranked", "chain", "partial", "", ""] > shares["ranked", "inhibitory", "signed", "", ""]
    assert result.table.query("metric == 'preferred'")["value"].tolist() == [1]
    assert result.figures


def test_network():
    small = {"size": 6, "probability": 0.2, "weight": 2, "spiking_duration": "20 s", "tuning_networks": 1}
    result = run("network", seeds=2, drives="gaussian", **small)
    areas = result.table.query("metric == 'auroc' and settings == 'tuned'").groupby(["neuron", "method"])["value"]
    assert len(areas) == 12
    assert areas.mean().drop("correlogram", level="method").min() > 0.8
    assert verdict(result, "at least 0.92") is True
    assert len(result.figures) == 2


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("direction", {"trials": 10**6}, "limit"),
        ("direction", {"durations": "50 ms"}, "at least 0.25 s"),
        ("motifs", {"trials": 10**6}, "limit"),
        ("network", {"rules": ["pair-stdp"]}, "'pair-stdp' acts on single spikes"),
    ],
)
def test_what_cannot_run_is_refused_before_it_starts(name, settings, message):
    with pytest.raises(ct.InputError, match=message):
        run(name, **settings)


@pytest.mark.long
def test_the_signed_trace_is_reliable_in_32_s_and_eq_1_at_chance():
    result = run("direction", rules=["causality", "signed"], neurons=["lag"], taus="20 ms", durations="32 s")
    assert verdict(result, "at least 95% right") and verdict(result, "at chance")


@pytest.mark.long
def test_the_partial_trace_recovers_the_rate_networks():
    table = run("network", neurons=["lag"]).table
    areas = table.query("metric == 'auroc' and settings == 'tuned' and method == 'partial'").groupby("drive")["value"]
    assert areas.mean().min() >= 0.92
