"""Counts the edges that `infer` lists in the networks of the experiment `network`, by the length of the recording.

python tests/benchmarks/infer_networks.py [NETWORKS]
"""

import sys
from pathlib import Path

import numpy as np

import ct_brian as ct
from ct_brian.protocols.connectivity import simulation

sys.path.insert(0, str(Path(__file__).parents[1]))
from inference import scenes

SIZE, DT = 20, 1e-3
NETWORKS = (("lag", "gaussian", 0.01, (8, 60)), ("lag", "pulses", 0.01, (8, 60)), ("lif", "fast", 0.002, (60, 300)))


def main(count=3):
    for name, drive, delay, lengths in NETWORKS:
        neuron, rng = ct.load_model(name), np.random.default_rng(0)
        weights = (rng.random((count, SIZE, SIZE)) < 0.1) * (1 - np.eye(SIZE))
        shape, rest = (simulation.steps_for(lengths[-1], DT), count * SIZE), simulation.resting_output(neuron, drive)
        inputs = simulation.matched_drive(neuron, drive, shape, DT, rng)
        with ct.using_device():
            recordings = simulation.simulate_copies(neuron, inputs, weights, delay, DT, rest)
        for seconds in lengths:
            found = [ct.infer(each, rules=[], granger=False, dt=DT, stop=seconds) for each in recordings]
            false, true = np.sum(list(map(scenes.tally, found, weights)), axis=0)
            print(f"{name}, {drive}, {seconds} s: {true} of {weights.sum():.0f} edges, and {false} false", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
