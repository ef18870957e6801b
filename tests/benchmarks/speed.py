"""Times the engine beside Brian2's cpp_standalone and, where they are installed, JAX by hand, NEST and BrainPy.

    python tests/benchmarks/speed.py                      # the small workloads, one thread
    python tests/benchmarks/speed.py dense sparse --threads 2
    python tests/benchmarks/speed.py brunel plastic traced cable

Prints microseconds for a time step: the least of several runs, without compilation and without the cost of a short call
to run(). Each simulator has a process of its own, and they take turns, so that a slow spell of the machine hits all.
"""

import argparse
import multiprocessing
import os
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import cache
from importlib.util import find_spec

import brian2 as b2
from large import LARGE
from workloads import RECURRENT, WORKLOADS

EVERY = WORKLOADS | LARGE
RATES = {"brunel": 37, "plastic": 9}  # Hz


def finest_step(network):
    return min(obj.clock.dt for obj in network.sorted_objects)


def cpp_standalone(name, threads):
    folder = tempfile.TemporaryDirectory()
    b2.set_device("cpp_standalone", directory=folder.name, build_on_run=False)
    b2.prefs.devices.cpp_standalone.openmp_threads = threads if threads > 1 else 0
    b2.prefs.devices.cpp_standalone.extra_make_args_unix = [f"-j{os.cpu_count()}"]
    b2.seed(0)
    # The peer gets the plain form of a network, where there is one.
    network, steps = EVERY.get(name.removeprefix("ct-"), EVERY[name])()
    network.run(steps * finest_step(network), namespace={})
    b2.device.build(directory=folder.name, run=False)

    def seconds():
        b2.device.run(folder.name, with_output=False)
        return b2.device._last_run_time / steps

    return seconds


def engine(name, threads):
    b2.set_device("ct_brian", strict=True, threads=threads)
    b2.seed(0)
    network, steps = EVERY[name]()
    network.store()

    def run(count):
        network.restore()
        start = time.perf_counter()
        network.run(count * finest_step(network), namespace={})
        return time.perf_counter() - start

    run(10)
    fixed = min(run(10) for _ in range(3))
    run(steps + 10)  # a long run may choose other layouts
    return lambda: (run(steps + 10) - fixed) / steps


def keep_to(threads):
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:threads])


def jax_scan(name, threads):
    keep_to(threads)
    import peers_jax

    return peers_jax.timer(name)


def firing_alike(name, timer):
    """A peer has its own models, so its rate must show that it does the same work."""

    def seconds():
        spent, rate = timer()
        if abs(rate / RATES[name] - 1) > 0.2:
            raise RuntimeError(f"A peer fires at {rate:.1f} Hz in {name}, and Brian2 at {RATES[name]} Hz.")
        return spent

    return seconds


def nest(name, threads):
    import peers_nest

    return firing_alike(name, peers_nest.timer(name, threads))


def brainpy(name, threads):
    keep_to(threads)
    import peers_brainpy

    return firing_alike(name, peers_brainpy.timer())


# Each optional peer: the package that it needs, and the workloads that it has.
PEERS = {jax_scan: ("jax", (*RECURRENT, "silent")), nest: ("nest", tuple(RATES)), brainpy: ("brainpy", ("brunel",))}


@cache
def prepared(simulator, name, threads):
    b2.BrianLogger.log_level_error()
    return simulator(name, threads)


def measure(*arguments):
    return 1e6 * prepared(*arguments)()


def compare(name, threads, repeats):
    simulators = [engine, cpp_standalone]
    simulators += [peer for peer, (package, names) in PEERS.items() if name in names and find_spec(package)]
    with ExitStack() as stack:
        context = multiprocessing.get_context("spawn")
        pools = {simulator: stack.enter_context(ProcessPoolExecutor(1, context)) for simulator in simulators}
        rounds = [
            [pool.submit(measure, simulator, name, threads).result() for simulator, pool in pools.items()]
            for _ in range(repeats)
        ]
    times = dict(zip(simulators, map(min, zip(*rounds, strict=True)), strict=True))
    ours = times.pop(engine)
    cells = [
        f"{times[peer]:.4g} ({times[peer] / ours:.1f}x)" if peer in times else "" for peer in (cpp_standalone, *PEERS)
    ]
    print(f"| {name} | {threads} | {ours:.3g} | {' | '.join(cells)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=", ".join(EVERY))
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    print("| Workload | Threads | Engine | cpp_standalone | JAX by hand | NEST | BrainPy |\n" + "|---" * 7 + "|")
    for name in arguments.workloads or WORKLOADS:
        compare(name, arguments.threads, arguments.repeats)


if __name__ == "__main__":
    main()
