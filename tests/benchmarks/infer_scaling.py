"""Times `infer`, with its default settings and p-values, at a size and at a tenth of it.

python tests/benchmarks/infer_scaling.py [UNITS [SECONDS]]
"""

import sys
import time
import tracemalloc

import numpy as np

import ct_brian as ct


def poisson_trains(units, duration):
    rng = np.random.default_rng(0)
    return [np.sort(rng.uniform(0, duration, rng.poisson(rate * duration))) for rate in np.geomspace(0.5, 30, units)]


def measure(label, recording):
    tracemalloc.start()
    start = time.process_time()
    ct.infer(recording)
    seconds, peak = time.process_time() - start, tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    print(f"{label}: {seconds:.2f} s of CPU, {peak / 1e6:.0f} MB beyond the recording", flush=True)
    return seconds


def main(units=100, duration=3600):
    ct.infer(poisson_trains(2, 10))  # imports and compiles
    short, long = (
        measure(f"{units} units, {each} s", poisson_trains(units, each)) for each in (duration // 10, duration)
    )
    print(f"Ten times the length takes {long / short:.1f} times as long.")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
