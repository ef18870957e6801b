"""The pieces that the language's tests are built from."""

from contextlib import contextmanager

import brian2 as b2
import numpy as np
import pytest
from brian2 import ms

import ct_brian as ct
from ct_brian.errors import InputError

DT = 0.1 * ms
TRACE = "dc/dt = abs(do_post/dt)*(o_pre - c) : 1 (clock-driven)\n"
VARIATION = "dV/dt = abs(do_post/dt) : 1 (clock-driven)\ndnet/dt = do_post/dt : 1 (clock-driven)\n"
SUM = "I_post = o_pre : 1 (summed)\n"


def signal(expression, size=1, **options):
    return ct.NeuronGroup(size, f"o = {expression} : 1", **options)


def played(values, **options):
    """A group that puts out one row of `values` a step."""
    values = np.asarray(values, dtype=float).reshape(len(values), -1)
    return signal("tape(t, i)", values.shape[1], namespace={"tape": b2.TimedArray(values, dt=DT)}, **options)


def static(expression="I", size=1, **options):
    return ct.NeuronGroup(size, f"o = {expression} : 1\nI : 1", **options)


def connected(source, target, model=TRACE, connect=None, **options):
    synapses = ct.Synapses(source, target, model, **options)
    synapses.connect(**(connect or {}))
    return synapses


def run(steps, *objects):
    network = b2.Network(*objects)
    network.run(steps * DT, namespace={})
    return network


def record(group, variables):
    return ct.StateMonitor(group, variables, record=True)


@contextmanager
def refused(*parts):
    """Expects an InputError with these words, which Brian2 wraps if it is raised at the start of a run."""
    with pytest.raises((InputError, b2.BrianObjectException)) as caught:
        yield
    error = caught.value if isinstance(caught.value, InputError) else caught.value.__cause__
    assert isinstance(error, InputError), error
    for part in parts:
        assert part in str(error)
