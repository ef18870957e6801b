"""The trajectories of an undamped pendulum."""

import numpy as np

STEPS, TIME_STEP = 1500, 0.02
_FREQUENCY = np.sqrt(9.81)  # of small swings, in radians a second: the root of g/l


def swings(count: int, random: np.random.Generator) -> np.ndarray:
    """Trajectories (count, STEPS, 2) of the angle and of the velocity over the frequency, by Runge-Kutta steps."""
    states = np.empty((STEPS, 2, count))
    states[0] = random.uniform(-2, 2, count), random.uniform(-0.5, 0.5, count)
    for step in range(1, STEPS):
        state = states[step - 1]
        k1 = _change(state)
        k2 = _change(state + k1 / 2)
        k3 = _change(state + k2 / 2)
        states[step] = state + (k1 + 2 * k2 + 2 * k3 + _change(state + k3)) / 6
    return states.transpose(2, 0, 1)


def _change(state: np.ndarray) -> np.ndarray:
    return TIME_STEP * _FREQUENCY * np.array([state[1], -np.sin(state[0])])
