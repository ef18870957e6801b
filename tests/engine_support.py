"""Runs one model on the engine and on Brian2's numpy target."""

from contextlib import contextmanager
from unittest import mock

import brian2 as b2
import numpy as np

from ct_brian.catalog.devices import isolated
from ct_brian.engine.backend.optimise import optimise
from ct_brian.engine.machine import Options, RunLength
from ct_brian.engine.ops import Loop
from ct_brian.engine.passes import limits
from ct_brian.engine.translation import translate_network

LEARNING = """dc/dt = abs(o_post)*(o_pre - c)/(3*ms) : 1 (clock-driven)
              dw/dt = tanh(u_post)*c/(50*ms) : 1 (clock-driven)
              I_post = w*o_pre : 1 (summed)"""


def state_of(objects):
    """Every stored variable of each object, by the object's position."""
    return {
        (position, name): np.array(variable.get_value())
        for position, obj in enumerate(objects)
        for name, variable in getattr(obj, "variables", {}).items()
        if isinstance(variable, b2.core.variables.ArrayVariable) and not name.startswith("_")
    }


def simulate(build, duration, device="strict", threads=1, seed=0, **options):
    """`build()` gives a list of objects; `duration` may be a list, for several runs."""
    with isolated(device, seed=seed, threads=threads):
        objects = build()
        network = b2.Network(*objects)
        for piece in duration if isinstance(duration, list) else [duration]:
            network.run(piece, namespace={}, **options)
        return state_of(objects)


def assert_same(actual, expected, tolerance=0.0):
    assert actual.keys() == expected.keys()
    for key, value in expected.items():
        assert actual[key].shape == value.shape, key
        np.testing.assert_allclose(actual[key], value, rtol=tolerance, atol=tolerance, err_msg=str(key))


def assert_matches_numpy(build, duration, tolerance=1e-10, **options):
    engine = simulate(build, duration, **options)
    assert_same(engine, simulate(build, duration, device="numpy"), tolerance)
    return engine


@contextmanager
def every_pass():
    """Switches each pass, and threads, on at any size."""
    lowest = dict.fromkeys(
        ("SHORTEST_SORTED_ROW", "SHORTEST_ALIGNED_ROW", "RARE", "FEWEST_SLEEPERS", "FEWEST_UNCACHED", "LONG_RUN"), 1
    )
    lowest |= dict.fromkeys(("FEWEST_UNCACHED_VALUES", "SYNAPSES_TO_COLLECT", "SYNAPSES_TO_HOIST", "QUIET_SHARE"), 0)
    lowest |= {"COST_FOR_A_NEURON_TABLE": 2, "COST_FOR_A_SYNAPSE_TABLE": 2, "COLLECTED_WORK": np.inf}
    lowest |= {"FEWEST_SHARING": 1, "COST_FOR_A_SHARED_TABLE": 1}
    with mock.patch.multiple(limits, **lowest, SHORTEST_RUN=2, NAP=1, WORK_FOR_A_THREAD=0.01):
        yield


def schedule_of(build):
    """What the passes make of a model."""
    with isolated("strict", seed=0):
        network = b2.Network(*build())
        network.run(0 * b2.ms, namespace={})
        schedule = translate_network(network.sorted_objects, b2.get_device().noise, lambda ops: None).schedule
        optimise(schedule, Options(lambda: 1, length=RunLength(10**6)))
        return schedule


def synapse_loops(build):
    return [op for op in schedule_of(build).step if isinstance(op, Loop) and op.wiring and not op.lazy]
