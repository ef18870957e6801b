"""`connect` for many neurons at once gives the synapses of Brian2's own loop."""

import brian2 as b2
import numpy as np
import pytest
from scipy import stats

from ct_brian.catalog.devices import isolated
from ct_brian.engine import connecting, subsets

FORMS = [
    {"condition": "i != j and x_pre < 0.2"},
    {"condition": "x_pre < 0.5", "p": 0.02},
    {"condition": "i != j", "p": 0.3, "n": 2},
    {"condition": "i > 900", "p": 0.1},
    {"p": "0.5*exp(-abs(x_pre - x_post)*90)"},
    {"j": "i"},
    {"j": "int(rand()*N_post)", "n": "1 + i % 3"},
    {"j": "i + k for k in range(-3, 4) if k != 0", "skip_if_invalid": True},
    {"j": "k for k in range(i, 0, -7) if x_post > x_pre"},
    {"i": "k for k in sample(3, N_pre, 2, p=0.1)"},
    {"j": "k for k in sample(N_post, size=3)"},
]


def connected(device, form, sizes=(260, 1500)):
    with isolated(device, seed=1):
        sources, targets = (b2.NeuronGroup(size + 5, "x : 1") for size in sizes)
        sources.x, targets.x = "rand()", "rand()"
        synapses = b2.Synapses(sources[5:], targets[3:-2], "w : 1", multisynaptic_index="copy")
        synapses.connect(i=1, j=2)
        synapses.connect(**form, namespace={})
        names = ("i", "j", "copy", "N_incoming", "N_outgoing")
        return np.array([getattr(synapses, name)[:] for name in names]), np.random.rand()


@pytest.mark.parametrize("form", FORMS, ids=str)
def test_a_seed_gives_the_synapses_of_the_numpy_target(form, monkeypatch):
    done = []
    monkeypatch.setattr(connecting, "_CHUNK", 3000)
    monkeypatch.setattr(
        connecting.internals,
        "add_synapses",
        lambda *args, add=connecting.internals.add_synapses: done.append(add(*args)),
    )
    (synapses, next_draw), (expected, expected_draw) = (connected(device, form) for device in ("strict", "numpy"))
    np.testing.assert_array_equal(synapses, expected)
    assert next_draw == expected_draw and bool(done) != ("size" in str(form))


@pytest.mark.parametrize("form", [{"j": "i + 1300"}, {"j": "k for k in sample(N_post, size=1501)"}])
def test_errors_are_brian2s(form):
    with pytest.raises(b2.BrianObjectException) as caught:
        connected("strict", form, (800, 1500))
    assert isinstance(caught.value.__cause__, IndexError)


def test_a_large_sample_has_its_size():
    synapses, _ = connected("strict", {"j": "k for k in sample(N_post, size=i*2)"}, (750, 1500))
    pairs = synapses[0, 1:] * 1500 + synapses[1, 1:]
    assert (np.diff(pairs) > 0).all() and list(np.bincount(synapses[0, 1:])) == list(range(0, 1500, 2))


@pytest.mark.parametrize("size", [2, 4])
def test_all_sets_of_a_size_are_equally_likely(size):
    rows, places = subsets.of_size(np.full(6000, 6), np.full(6000, size))
    _, counts = np.unique(np.bincount(rows, 2.0**places), return_counts=True)
    assert len(counts) == 15 and stats.chisquare(counts).pvalue > 1e-4


@pytest.mark.parametrize("length", [40, 4000])
def test_rows_may_differ_in_length_and_chance(length):
    np.random.seed(0)
    lengths, chances = np.tile([length, length // 2, length, 0], 1000), np.tile([0.02, 0.2, 0, 0.1], 1000)
    rows, places = subsets.by_chance(lengths, chances)
    assert np.all(np.diff(rows * length + places) > 0) and np.all(rows % 4 < 2)
    for kind in range(2):
        own, mean = places[rows % 4 == kind], lengths[kind] * chances[kind]
        assert np.bincount(rows, minlength=4000)[kind::4].var() == pytest.approx(mean * (1 - chances[kind]), rel=0.15)
        assert stats.chisquare(np.bincount(own)).pvalue > 1e-4
        assert stats.binomtest(len(own), 1000 * lengths[kind], chances[kind]).pvalue > 1e-4
        assert own.max() == lengths[kind] - 1 and own.min() == 0
