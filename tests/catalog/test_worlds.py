"""World files, and their groups in a script."""

import numpy as np
import pytest
from brian2 import Network, SpikeMonitor, StateMonitor, ms, second
from scipy.integrate import solve_ivp

import ct_brian as ct

WALK = {
    "equations": "dx/dt = push/second : 1\nreward = -x : 1",
    "end": "x > 0.999",
    "payoff": 3,
    "success": "x > 0.999",
    "slow": "x > 0.499",
    "duration": "2 s",
    "horizon": "1 s",
    "method": "euler",
    "observations": {"x": (0, 1)},
    "actions": {"push": (-1, 1)},
}


def walk(**changes):
    return ct.make_world(**WALK | changes)


def trials_of(group, duration):
    log = SpikeMonitor(group, variables=["trial", "t_trial", "trial_reward", "trial_success"])
    ct.simulate(Network(group, log), duration)
    return log


def test_trials_end_pay_and_start_again():
    """At the speed 1 the end is reached, for 3 less the integral of x. At 0.25 the trial is cut short."""
    group = ct.build_world(walk(), 2, extra="push = 1 - 0.75*i : 1", dt=10 * ms)
    log = trials_of(group, 4.005 * second)
    arrives = log.i[:] == 0
    assert log.trial[arrives].tolist() == [1, 2, 3, 4] and log.trial[~arrives].tolist() == [1, 2]
    assert (log.trial_success[:] == arrives).all()
    np.testing.assert_allclose(log.t_trial_[:], np.where(arrives, 1, 2))
    np.testing.assert_allclose(log.trial_reward[:], np.where(arrives, 2.5, -0.5), atol=0.006)


@pytest.mark.parametrize(("stretch", "pause", "period"), [(3, 0, 3), ((4, 0.5), 0, 2.25), (1, 0.1, 1.2)])
def test_a_stretch_or_a_pause_changes_real_time_alone(stretch, pause, period):
    group = ct.build_world(walk(), extra="push = 1 : 1", stretch=stretch, pause=pause * second, dt=10 * ms)
    log = trials_of(group, 2.1 * period * second)
    assert np.diff(log.t_[:]) == pytest.approx([period], abs=0.011)
    np.testing.assert_allclose(log.trial_reward[:], 2.5, atol=0.01)


def test_noise_keeps_the_worlds_time():
    world = walk(equations="dx/dt = push/second + xi/sqrt(second) : 1\nreward = 0 : 1", end="", payoff="")
    group = ct.NeuronGroup(4000, world, stretch=4, dt=100 * ms)
    ct.simulate(Network(group), 4 * second)
    assert group.x[:].var() == pytest.approx(1, rel=0.1)


def test_the_pendulum_is_scipys_and_too_heavy_to_lift():
    world = ct.load_world("swing-up").model_copy(update={"start": "theta = pi + (i - 1)*pi/8"})
    with ct.using_device("strict"):
        group = ct.build_world(world, 3, extra="torque = 5*joule : joule", dt=10 * ms)
        angle = StateMonitor(group, "theta", record=True)
        ct.simulate(Network(group, angle), 3 * second)

    def swing(_, y):
        return y[1], 9.8 * np.sin(y[0]) - 0.1 * y[1] + 5

    exact = solve_ivp(swing, (0, 3), [np.pi, 0], t_eval=angle.t_[:], rtol=1e-10, atol=1e-10)
    np.testing.assert_allclose(angle.theta[1], exact.y[0], atol=1e-5)
    assert np.cos(angle.theta[:]).max() < np.cos(np.pi / 4)


def test_the_maze_pays_the_cued_turn_alone():
    with ct.using_device("strict", seed=0):
        group = ct.build_world("t-maze", 4, extra="turn = side*(1 - i)*int(i < 3) + int(i == 3) : 1", dt=10 * ms)
        log = trials_of(group, 100 * second)
    right, still, wrong, left = (log.trial_reward[log.i[:] == k] for k in range(4))
    assert (set(right), set(still), set(wrong), set(left)) == ({1}, {0}, {-1}, {-1, 1})


def test_a_world_survives_its_file(tmp_path):
    world = ct.load_world("swing-up")
    world.save(tmp_path / "swing-up.toml")
    assert ct.load_model(tmp_path / "swing-up.toml").model_dump() == world.model_dump()
    with pytest.raises(ct.InputError, match="this is a world, not a rule"):
        ct.load_rule(tmp_path / "swing-up.toml")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"observations": {"xx": (0, 1)}}, "define no 'xx'. Did you mean 'x'"),
        ({"observations": ["x"]}, "a table with the range of each"),
        ({"observations": {"x": (1, 0)}}, "observations.x: give the least value first"),
        ({"observations": {"x": ("0 mV", "1 mV")}}, "observations.x: give its range in its unit"),
        ({"actions": {"push": (-1, 1), "pull": (0, 1)}}, "nothing reads 'pull'"),
        ({"actions": {"push": (-1, 1), "x": (0, 1)}}, "the agent sets 'x'"),
        ({"actions": {"shove": (-1, 1)}}, "'push' is not defined.*under .actions"),
        ({"periodic": ["y"]}, "'y' is no observation"),
        ({"method": "exact"}, "Try 'exponential_euler'"),
        ({"end": ""}, "has no 'end'"),
        ({"end": "x - 1"}, "end: .*condition"),
        ({"payoff": "x*mV"}, "payoff: .*unit"),
        ({"equations": "dx/dt = push/second : 1", "payoff": ""}, "needs a reward"),
        ({"equations": "dx/dt = push/second : 1\nreward = x*mV : volt"}, "1 or Hz"),
        ({"parameters": {"trial_pace": 1}}, "keep count of the trials"),
    ],
)
def test_a_mistake_is_named(changes, message):
    with pytest.raises(ct.InputError, match=message):
        ct.build_world(walk(**changes))


@pytest.mark.parametrize(
    ("changes", "stretch", "message"),
    [
        ({}, 0, "above 0"),
        ({}, (1, 2, 3), "or two"),
        ({"slow": ""}, (1, 2), "'slow'"),
        ({"end": "t > second"}, 2, "'t'"),
    ],
)
def test_a_stretch_that_cannot_be_is_refused(changes, stretch, message):
    with pytest.raises(ct.InputError, match=message):
        walk(**changes).stretches(stretch)
