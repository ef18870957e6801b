"""Times value learning through the discrete adapter against the literal NumPy reference, in CPU time.

    python tests/benchmarks/corridor.py

The adapter's time is that of a whole call to `learn`, with Brian2's code generation, on a warm cache of compiled code.
"""

import sys
import time
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

sys.path.insert(0, str(Path(__file__).parents[1]))
from literal_reference import LiteralNetwork, corridor_inputs

from ct_brian.catalog.devices import using_device
from ct_brian.catalog.loading import load_rule
from ct_brian.discrete import ValueNetwork

REFERENCE_PASSES = 2


def microseconds_per_step(work, steps):
    start = time.process_time()
    work()
    return 1e6 * (time.process_time() - start) / steps


def compare(label, inputs, hidden, rates, lam=None, passes=50):
    steps, gamma = len(inputs), 0.2 ** (1 / (len(inputs) - 1))
    rule = "causality" if lam is None else load_rule("eligibility").with_parameters({"tau": f"{1 / (1 - lam)} ms"})
    network = ValueNetwork(rule, (inputs.shape[1], *hidden), rates=rates, discount=gamma)
    reference, rewards = LiteralNetwork(network.weights, rates, gamma, lam), np.arange(steps) == steps - 1
    literal = microseconds_per_step(
        lambda: [reference.learn(inputs, rewards) for _ in range(REFERENCE_PASSES)], REFERENCE_PASSES * steps
    )
    network.learn([inputs], 1, passes=REFERENCE_PASSES)
    distance = max(np.abs(ours - theirs).max() for ours, theirs in zip(network.weights, reference.weights, strict=True))
    ours = microseconds_per_step(lambda: network.learn([inputs], 1, passes=passes), passes * steps)
    print(f"{label:<44}{literal:>9.2f}{ours:>10.2f}{literal / ours:>8.1f}{distance:>12.1e}", flush=True)


def main():
    corridor, random = corridor_inputs(), np.random.default_rng(0)
    print(f"{'microseconds a step':<44}{'NumPy':>9}{'ct_brian':>10}{'ratio':>8}{'weight gap':>12}")
    compare("corridor, causality", corridor, [30], (16, 64))
    compare("corridor, lambda 0.999", corridor, [30], (64, 16), lam=0.999)
    compare("corridor, two hidden layers", corridor, [30, 30], (16, 8, 4))
    compare(
        "corridor with noise: no input is silent", corridor + random.normal(0, 0.01, corridor.shape), [30], (16, 64)
    )
    compare("small: 8 inputs, 5 hidden, 100 steps", random.random((100, 8)), [5], (0.1, 0.1), passes=1000)
    compare("large: 1000 inputs, 200 hidden, 500 steps", random.random((500, 1000)), [200], (0.01, 0.01), passes=20)


if __name__ == "__main__":
    with threadpool_limits(1), using_device("strict", threads=1):
        main()
