"""Times the two recurrent learners, in CPU seconds on one thread.

    OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 python tests/benchmarks/recurrent.py

`train_elman` is set beside the printed equations in NumPy, and `train_predictor` beside its matrix products alone.
"""

import sys
import time
from pathlib import Path

import numpy as np

from ct_brian.recurrent import METHODS, train_elman, train_predictor

sys.path.insert(0, str(Path(__file__).parents[1]))
from elman_reference import learn_sequence

RANDOM = np.random.default_rng(0)


def seconds(function, *arguments, **options):
    start = time.process_time()
    function(*arguments, **options)
    return time.process_time() - start


def elman(hidden, length, epochs):
    """Microseconds for a step of learning, with the building of the network and the tests counted in."""
    sequences, targets = RANDOM.normal(size=(4, length, 4)), [0.4, -0.4, -0.4, 0.4]
    weights = train_elman(sequences, targets, hidden=hidden, epochs=1, device="strict").network.weights
    ours = seconds(train_elman, sequences, targets, hidden=hidden, epochs=epochs, device="strict")
    padded = np.append(np.full(length - 1, np.nan), 0.4)[:, None]
    literal = min(seconds(learn_sequence, weights, sequences[0], padded, 3.0, 1.0) for _ in range(5))
    return 1e6 * ours / (4 * length * epochs), 1e6 * literal / length


def predictor(method, hidden, updates):
    """Microseconds for an update, which spans 5 steps of 16 trajectories."""
    trajectories = RANDOM.normal(size=(16, 1500, 2))
    ours = seconds(train_predictor, trajectories, method, hidden=hidden, updates=updates)
    objective = METHODS[method]
    rows = RANDOM.random((5, 16 * objective.horizon, hidden), np.float32)
    weights, stacked = RANDOM.random((hidden, hidden), np.float32), rows.reshape(-1, hidden)
    slopes = stacked.copy()

    def products():
        for _ in range(updates):
            for step in (*range(5), *range(objective.truncation - 1)):
                np.dot(rows[step], weights)
            np.dot(stacked.T, slopes)

    return 1e6 * ours / updates, 1e6 * seconds(products) / updates


if __name__ == "__main__":
    print("train_elman: hidden, steps in a sequence, microseconds a step, NumPy's, ratio")
    for hidden, length, epochs in [(16, 20, 5000), (16, 500, 1000), (64, 500, 200), (256, 500, 20)]:
        ours, literal = elman(hidden, length, epochs)
        print(f"{hidden:6} {length:6} {ours:9.2f} {literal:9.2f} {literal / ours:6.1f}")
    print("train_predictor: method, hidden, microseconds an update, the matrix products', their share")
    for method in ("tbptt5", "td0+td1", "tbptt5+td1"):
        for hidden, updates in [(64, 2900), (300, 580)]:
            ours, floor = predictor(method, hidden, updates)
            print(f"{method:>12} {hidden:6} {ours:9.0f} {floor:9.0f} {floor / ours:6.0%}")
