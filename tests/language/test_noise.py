"""The derivative of white noise is refused, unless it is filtered or asked for."""

import brian2 as b2
import numpy as np
import pytest
from brian2 import ms
from language.small_models import DT, SUM, VARIATION, connected, played, refused, run, static
from pytest import approx

import ct_brian as ct

NOISY = "do/dt = -o/(10*ms) + xi/sqrt(10*ms) : 1"


def regularly(code, **options):
    group = ct.NeuronGroup(1, "o : 1")
    group.run_regularly(code, **options)
    return group


@pytest.mark.parametrize(
    ("make", "source"),
    [
        (lambda: b2.NeuronGroup(1, NOISY), "the noise 'xi' in the equation for 'o'"),
        (lambda: ct.NeuronGroup(1, "du/dt = xi_1/sqrt(ms) : 1\no = tanh(u) : 1"), "'xi_1'"),
        (lambda: ct.NeuronGroup(1, "n = rand() : 1 (constant over dt)\no = 2*n : 1"), "rand()"),
        (lambda: b2.NeuronGroup(1, "o = randn() : 1 (constant over dt)"), "randn()"),
        (lambda: regularly("draw = randn(); o += 0.1*draw"), "randn()"),
        (lambda: ct.NeuronGroup(1, "do/dt = n/sqrt(dt*ms) : 1\nn = randn() : 1 (constant over dt)"), "white noise"),
    ],
)
def test_unfiltered_noise_is_refused(make, source):
    group = make()
    with refused("Synapses 'links'", source, "smoothing=2*ms", "smoothing=0*ms"):
        run(1, group, connected(group, group, VARIATION, name="links"))


@pytest.mark.parametrize("kind", [ct.Synapses, b2.Synapses])
def test_noise_is_followed_through_sums_and_links(kind):
    source, middle, target = ct.NeuronGroup(1, NOISY, name="far"), static(), ct.NeuronGroup(1, "o : 1 (linked)")
    target.o = b2.linked_var(middle, "o")
    feed = kind(source, middle, SUM)
    feed.connect()
    with refused("'xi' in the equation for 'o' of 'far'"):
        run(1, source, middle, target, feed, connected(target, target, VARIATION))


@pytest.mark.parametrize(
    "make",
    [
        lambda: ct.NeuronGroup(1, "dn/dt = -n/ms + xi/sqrt(ms) : 1\ndo/dt = (n - o)/ms : 1", method="euler"),
        lambda: ct.NeuronGroup(1, "n = rand() : 1 (constant over dt)\ndo/dt = (n - o)/ms : 1", method="euler"),
        lambda: regularly("o = rand()", dt=5 * DT),
        lambda: ct.NeuronGroup(1, "do/dt = -o/ms : 1", threshold="rand() < 0.5", reset="o = rand()", method="euler"),
    ],
)
def test_filtered_or_slow_noise_is_accepted(make):
    group = make()
    synapses = connected(group, group, VARIATION)
    run(20, group, synapses)
    assert synapses.V[0] > 0


def test_groups_own_derivative_follows_the_same_rule():
    with refused("NeuronGroup", "threshold", "smoothing"):
        run(1, ct.NeuronGroup(1, NOISY, threshold="do/dt > 1/ms", reset=""))


def test_smoothing_is_a_first_order_low_pass():
    group = played([5, 5, 6, 6, 6, 6])
    synapses = connected(group, group, VARIATION, smoothing=0.2 * ms)
    run(6, group, synapses)
    assert synapses.V[0] == approx(1 - np.exp(-2))


def test_variation_of_noise_has_a_limit_only_when_smoothed():
    raw, smooth = [], []
    for dt in (0.2 * ms, 0.02 * ms):
        b2.defaultclock.dt = dt
        group = ct.NeuronGroup(300, NOISY, method="euler")
        links = [connected(group, group, VARIATION, {"j": "i"}, smoothing=tau * ms) for tau in (0, 2)]
        b2.Network(group, links).run(20 * ms, namespace={})
        raw.append(np.mean(links[0].V[:]))
        smooth.append(np.mean(links[1].V[:]))
    print("mean variation, raw:", raw, "smoothed:", smooth)
    assert raw[1] / raw[0] == approx(np.sqrt(10), rel=0.03)
    assert smooth[1] / smooth[0] == approx(1, rel=0.1)


@pytest.mark.parametrize("smoothing", [2, -1 * ms, True])
def test_smoothing_must_be_a_time(smoothing):
    with refused("smoothing must be one time"):
        ct.Synapses(static(), model=VARIATION, smoothing=smoothing)
