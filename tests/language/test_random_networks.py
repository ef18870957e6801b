"""Random networks of static and lag layers, against a loop written out in NumPy."""

import numpy as np
import pytest
from language.small_models import DT, TRACE, connected, record, run
from pytest import approx

import ct_brian as ct

SIZE, LAYERS, STEPS = 3, 4, 14
STATIC = "o = tanh(I + sin(t/dt + i)) : 1\nI : 1"
LAG = "du/dt = (I - u + sin(t/dt + i))/(2*dt) : 1\no = tanh(u) : 1\nI : 1"


def random_links(rng, is_static):
    """A link between static layers leads forward, so every loop passes through a lag layer."""
    links = []
    while len(links) < 6:
        source, target = rng.integers(LAYERS, size=2)
        if is_static[source] and is_static[target] and source >= target:
            continue
        first = rng.integers(SIZE)
        shape = (SIZE, SIZE - first)
        lags = [np.zeros(shape, int), np.full(shape, 2), rng.integers(5, size=shape)][rng.integers(3)]
        links.append((source, target, first, rng.normal(size=shape), lags))
    return links


def by_hand(is_static, links):
    u, o = np.zeros((LAYERS, SIZE)), np.zeros((STEPS, LAYERS, SIZE))
    traces = [np.zeros(weights.shape) for *_, weights, _ in links]

    def seen(step, source, lags):
        return o[np.maximum(step - lags, 0), source, np.arange(SIZE)[:, None]]

    def drive(step, layer):
        total = np.sin(step + np.arange(SIZE))
        for source, target, first, weights, lags in links:
            if target == layer:
                total[first:] += (weights * seen(step, source, lags)).sum(axis=0)
        return total

    for step in range(STEPS):
        o[step] = np.tanh(u)
        for layer in np.flatnonzero(is_static):
            o[step, layer] = np.tanh(drive(step, layer))
        for c, (source, target, first, _, lags) in zip(traces, links, strict=True):
            change = np.abs(o[step] - o[max(step - 1, 0)])[target, first:]
            c += (1 - np.exp(-change)) * (seen(step, source, lags) - c)
        for layer in np.flatnonzero(~is_static):
            u[layer] += (drive(step, layer) - u[layer]) / 2
    return o, traces


@pytest.mark.parametrize("seed", range(8))
def test_network_agrees_with_a_literal_loop(seed):
    rng = np.random.default_rng(seed)
    is_static = rng.random(LAYERS) < 0.7
    links, names = random_links(rng, is_static), iter(rng.permutation(list("abcdefghkm")))
    layers = [ct.NeuronGroup(SIZE, STATIC if s else LAG, "euler", name=f"n_{next(names)}") for s in is_static]
    made = []
    for source, target, first, weights, lags in links:
        model = TRACE + "I_post = w*o_pre : 1 (summed)\nw : 1"
        made.append(connected(layers[source], layers[target][first:], model, name=f"n_{next(names)}"))
        made[-1].w, made[-1].delay = weights.ravel(), lags.ravel() * DT
    monitors = [record(layer, "o") for layer in layers]
    run(STEPS, layers, made, monitors)
    outputs, traces = by_hand(is_static, links)
    assert np.stack([monitor.o.T for monitor in monitors], axis=1) == approx(outputs, abs=1e-12)
    for synapses, c in zip(made, traces, strict=True):
        assert synapses.c[:] == approx(c.ravel(), abs=1e-12)
