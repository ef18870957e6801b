"""The network against the equations, written out in NumPy, with the same noise."""

import numpy as np
import pytest
from brian2 import StateMonitor, ms
from scipy.special import expit

import ct_brian as ct
from ct_brian.agents import ActorCritic, ClosedLoop

DT, TAU, PAUSE, TRIALS = 0.01, 0.02, 8, 4
LEARNING = {"critic_rate": 0.5, "actor_rate": 3, "trace_speed": 2, "exploration": 0.7}
HIDDEN_RATE = 4


def literal(weights, noises, causality, stretch):
    """Doya's actor-critic with Shibata's Eq. 7 to 10 at the outputs, and Eq. 11 to 16 in a recurrent layer."""
    w = {name: matrix.copy() for name, matrix in weights.items()}
    recurrent, size, keep = "feedback" in w, w["critic"].shape[1], np.exp(-DT / TAU)
    low, high, noises, totals = np.full(2, np.inf), np.full(2, -np.inf), iter(noises), []
    traces, last, bias = np.zeros((2, size + 1)), np.zeros(2), w.get("bias", np.zeros((1, 1)))

    def intake(change):
        return 1 - np.exp(-LEARNING["trace_speed"] * (np.abs(change) if causality else DT / 0.05 + 0 * change))

    for trial in range(1, TRIALS + 1):
        x, step, left, total = 0.4 - 0.5 * (trial % 2), 0, None, 0.0
        u, motor, h, delta = np.zeros(size), 0.0, np.zeros(size), np.zeros(size)
        c_in, c_back, v = np.zeros((size, 1)), np.zeros((size, size)), np.zeros((size, size))
        moved, gain, discount = 0, 0.0, 1.0
        while left != 0:
            noise, before, awake = next(noises), h, step > 0
            if recurrent:
                u = keep * u + (1 - keep) * (w["inputs"][:, 0] * x + w["feedback"] @ before)
                features = h = expit(u) - 0.5
            else:
                centres, width = np.linspace(-0.5, 1, size), 0.5 * 1.5 / (size - 1)
                u = keep * u + (1 - keep) * -0.5 * ((x - centres) / width) ** 2
                features = expit(u) / expit(u).sum()
            motor = keep * motor + (1 - keep) * (w["actor"][0] @ features + LEARNING["exploration"] * noise)
            outputs = np.array([w["critic"][0] @ features + bias[0, 0], expit(motor)])
            td = moved * (gain / 2 + discount * outputs[0] - last[0])
            if recurrent:
                direct = HIDDEN_RATE * td / (DT / TAU) * (w["critic"][0] + noise * w["actor"][0])
                delta = awake * (delta + DT / TAU * (direct + v.T @ delta - delta))
                share, slope = intake(awake * (h - before))[:, None], (0.25 - h**2)[:, None]
                c_in += share * (slope * x - c_in)
                c_back += share * (slope * before - c_back)
                v += share * (slope * w["feedback"] - v)
                w["inputs"] += DT / TAU * delta[:, None] * c_in
                w["feedback"] += DT / TAU * delta[:, None] * c_back
                c_in, c_back, v = awake * c_in, awake * c_back, awake * v
            w["critic"] += LEARNING["critic_rate"] / (1 if recurrent else 2) * td * traces[0, :-1]
            bias += recurrent * LEARNING["critic_rate"] * td * traces[0, -1]
            w["actor"] += LEARNING["actor_rate"] * td * traces[1, :-1]
            if moved:
                low, high = np.minimum(low, outputs), np.maximum(high, outputs)
            traces *= moved * discount
            share = intake(moved * (outputs - last) / np.maximum(high - low, 1e-12))[:, None]
            traces += share * (np.outer([1, noise], [*features, 1]) - traces)
            last, step = outputs, step + 1
            moved = left is None and step > PAUSE
            if moved:
                gain, discount = -(x**2) * DT / stretch, np.exp(-DT / stretch / 0.5)
                x += (4 * outputs[1] - 2 + 1) * DT / stretch
                if x > 0.5:
                    gain, discount = gain + 2, 0.0
                total += gain
                left = PAUSE if x > 0.5 or step - PAUSE == 30 * stretch else None
            elif left:
                left -= 1
        totals.append(total)
    return w, totals


@pytest.mark.parametrize(
    ("rule", "recurrent"),
    [
        ("causality", False),
        ("causality", True),
        pytest.param("eligibility", False, marks=pytest.mark.long),
        pytest.param("eligibility", True, marks=pytest.mark.long),
    ],
)
def test_the_weights_follow_the_equations(line, rule, recurrent):
    options = LEARNING | ({"hidden_rate": HIDDEN_RATE} if recurrent else {})
    with ct.using_device("strict"):
        loop = ClosedLoop(ActorCritic(line, rule, recurrent=recurrent, size=5, dt=10 * ms), line)
        noise = StateMonitor(loop._circuit.actor, "step_sensitivity", record=0, when="end")
        loop.network.add(noise)
        loop.network.store()
        for stretch in (1, 3):
            agent = ActorCritic(line, rule, recurrent=recurrent, size=5, **options)
            first = agent.weights
            history = loop.run(agent, TRIALS, stretch=stretch)
            expected, totals = literal(first, noise.step_sensitivity[0], rule == "causality", stretch)
            assert history.successes.any() and not history.successes.all()
            np.testing.assert_allclose(history.rewards, totals, atol=1e-10)
            for name, matrix in expected.items():
                assert np.abs(matrix - first[name]).max() > 1e-4
                np.testing.assert_allclose(agent.weights[name], matrix, atol=1e-10, err_msg=name)
