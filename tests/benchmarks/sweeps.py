"""Times sweeps: two jobs against one, and the cost of a task in sweeps of 100 to 10,000 saved tasks.

python tests/benchmarks/sweeps.py [SPEEDUP_TASKS]
"""

import sys
import tempfile
import time

import brian2 as b2
import numpy as np

import ct_brian as ct


def network(tau):
    neurons = ct.NeuronGroup(200, "du/dt = (I - u + sin(t/(30*ms) + i))/tau : 1\no = tanh(u) : 1\nI : 1")
    model = "dc/dt = abs(do_post/dt)*(o_pre - c) : 1 (clock-driven)\nI_post = 0.005*o_pre : 1 (summed)"
    synapses = ct.Synapses(neurons, neurons, model)
    synapses.connect()
    b2.Network(neurons, synapses).run(2 * b2.second)
    return np.mean(synapses.c[:])


def clock(index):
    return time.time()


def seconds(function, grid, jobs):
    with tempfile.TemporaryDirectory() as out:
        start = time.perf_counter()
        table = ct.sweep(function, grid, jobs=jobs, out=out, device="strict", progress=False)
        return time.perf_counter() - start, table


def main(tasks):
    seconds(network, {"tau": [10 * b2.ms]}, 1)  # compiles
    grid = {"tau": np.linspace(5, 50, tasks) * b2.ms}
    (one, first), (two, second) = seconds(network, grid, 1), seconds(network, grid, 2)
    assert first.equals(second)
    print(f"{tasks} networks, start-up included: one job {one:.1f} s, two jobs {two:.1f} s, {one / two:.2f} times")
    for count in (100, 1000, 10_000):
        total, table = seconds(clock, {"index": range(count)}, 2)
        each = np.ptp(table["value"]) / count
        print(f"{count:>6} empty tasks: {1e3 * each:.2f} ms each from the first to the last; {total:.1f} s in all")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 150)
