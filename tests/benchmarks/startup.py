"""Times what comes before and around the time steps: the first result, short runs, callbacks and the command line.

python tests/benchmarks/startup.py
"""

import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import brian2 as b2
from large import LARGE
from workloads import WORKLOADS

SCRIPT = """
import time
import brian2 as b2
from workloads import WORKLOADS
b2.set_device({device!r}, **{options!r})
WORKLOADS[{name!r}]()[0].run(100*b2.ms, namespace={{}})
print(time.time())
"""


def least(action, repeats):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        action()
        times.append(time.perf_counter() - start)
    return min(times)


def process(*command, **environment):
    return subprocess.run(
        command, check=True, capture_output=True, cwd=Path(__file__).parent, env=os.environ | environment
    )


def until_result(script, **environment):
    """From the start of the process to the end of its run."""
    start = time.time()
    return float(process(sys.executable, "-c", script, **environment).stdout.split()[-1]) - start


def first_result(name):
    rounds = []
    for _ in range(3):
        with tempfile.TemporaryDirectory() as folder:
            peer = SCRIPT.format(device="cpp_standalone", options={"directory": f"{folder}/build"}, name=name)
            ours = SCRIPT.format(device="ct_brian", options={"strict": True}, name=name)
            rounds.append([until_result(script, CT_BRIAN_CACHE=f"{folder}/cache") for script in (peer, ours, ours)])
    built, cold, warm = map(min, zip(*rounds, strict=True))
    print(f"| first result of {name}, empty cache | {cold:.2f} s | {built:.2f} s, cpp_standalone |")
    print(f"| the same, warm cache | {warm:.2f} s | |")


def around_steps(device, name):
    """Seconds for a run of ten steps, and for each step of a run with a callback and a monitor."""
    b2.set_device(device)
    b2.prefs.codegen.target = "cython"
    network, _ = WORKLOADS[name]()
    short = least(partial(network.run, 1 * b2.ms, namespace={}), 8)
    group = max((obj for obj in network.objects if isinstance(obj, b2.NeuronGroup)), key=len)
    network.add(b2.NetworkOperation(lambda: None), b2.StateMonitor(group, min(group.equations.diff_eq_names), [0]))
    return short, (least(partial(network.run, 2 * b2.second, namespace={}), 3) - short) / 20_000


def repeated_run(name):
    b2.set_device("ct_brian")
    network, _ = (WORKLOADS | LARGE)[name]()
    return least(partial(network.run, min(obj.clock.dt for obj in network.objects), namespace={}), 10)


def main():
    b2.BrianLogger.log_level_error()
    print("| Case | Engine | Brian2 |\n|---|---|---|")
    for name in ("small", "balanced"):
        first_result(name)
    for name in ("tiny", "balanced"):
        ours, peer = (around_steps(device, name) for device in ("ct_brian", "runtime"))
        print(f"| a repeated run of ten steps, {name} | {1e3 * ours[0]:.0f} ms | {1e3 * peer[0]:.0f} ms, Cython |")
        print(f"| a step with a callback, {name} | {1e6 * ours[1]:.1f} µs | {1e6 * peer[1]:.1f} µs, Cython |")
    for name in ("ct-small", "dense", "sparse", "brunel", "plastic", "traced", "cable"):
        print(f"| a repeated run of one step, {name} | {1e3 * repeated_run(name):.1f} ms | |")
    program = Path(sys.executable).with_name("ct-brian")
    for word in ("--help", "list"):
        print(f"| `ct-brian {word}` | {least(partial(process, program, word), 3):.2f} s | |")


if __name__ == "__main__":
    main()
