import pytest

import ct_brian as ct


@pytest.fixture(scope="session")
def line():
    """A point on a line. Some of its trials reach the end, and others are cut short."""
    return ct.make_world(
        "dx/dt = (push + 1)/second : 1\nreward = -x**2 : 1",
        label="line",
        method="euler",
        start="x = 0.4 - 0.5*(trial % 2)",
        end="x > 0.5",
        payoff=2,
        success="x > 0.5",
        streak=2,
        duration="300 ms",
        horizon="500 ms",
        value_scale=2,
        observations={"x": (-0.5, 1)},
        actions={"push": (-2, 2)},
    )
