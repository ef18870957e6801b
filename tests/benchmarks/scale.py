"""Time for each synapse and step, and peak memory, up to 10^8 synapses (about 8 GB, on Linux).

    python tests/benchmarks/scale.py

The limit is a bare loop that reads and writes two arrays of that size, as each step must.
"""

import multiprocessing
import resource
import time
from concurrent.futures import ProcessPoolExecutor

import brian2 as b2
import numba
import numpy as np
from workloads import lag_neurons, plain_synapses

CASES = [(1000, 1.0), (3162, 1.0), (10_000, 1.0), (10_000, 0.1), (100_000, 0.01)]


def simulate(device, size, density):
    b2.BrianLogger.log_level_error()
    b2.set_device(device, **({"threads": 1, "strict": True} if device == "ct_brian" else {}))
    b2.prefs.codegen.target = "cython"
    group = lag_neurons(size, "sin(30*Hz*t + i)")
    synapses = plain_synapses(group, group)
    synapses.connect(p=density)
    synapses.w = 1e-3
    network = b2.Network(group, synapses)

    def seconds(steps):
        began = time.perf_counter()
        network.run(steps * b2.defaultclock.dt, namespace={})
        return time.perf_counter() - began

    seconds(1)  # compiles, and touches all memory for the first time
    steps = int((1e10 if device == "ct_brian" else 1e9) / len(synapses))
    fixed = seconds(1)
    each = (seconds(steps + 1) - fixed) / steps
    return 1e9 * each / len(synapses), fixed - each, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


@numba.njit
def touch(first, second):
    for k in range(len(first)):
        first[k] += 1.0
        second[k] += first[k]


def limit(count):
    arrays, times = (np.ones(count), np.ones(count)), []
    for _ in range(5):
        start = time.perf_counter()
        touch(*arrays)
        times.append(time.perf_counter() - start)
    return 1e9 * min(times) / count


def apart(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main():
    print("| Neurons | Synapses | Limit, ns | Engine, ns | Cython, ns | Engine, s a run | Engine, GB | Cython, GB |")
    print("|---" * 8 + "|")
    for size, density in CASES:
        count = round(size**2 * density)
        ours, peer = (apart(simulate, device, size, density) for device in ("ct_brian", "runtime"))
        cells = [apart(limit, count), ours[0], peer[0], ours[1], ours[2], peer[2]]
        print(f"| {size:,} | {count:.0e} | {' | '.join(f'{cell:.2f}' for cell in cells)} |", flush=True)


if __name__ == "__main__":
    main()
