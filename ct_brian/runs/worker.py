"""What runs inside a worker process. It imports nothing heavy, because a Dask scheduler imports it too."""

import os
import pickle
import platform
import signal
import sys
import threading
import time
from functools import cache
from importlib import import_module
from importlib.metadata import version
from multiprocessing import parent_process
from typing import Any

ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS", "NUMEXPR_NUM_THREADS"), "1"
)


def run_pickled(job: bytes, threads: int) -> Any:
    """Runs a pickled `Job`."""
    return pickle.loads(job)(threads)


@cache
def versions() -> dict[str, str]:
    """The versions of what computes the numbers in this process."""
    packages = ("ct-brian", "brian2", "numpy", "scipy", "numba")
    return {"python": platform.python_version(), **{package: version(package) for package in packages}}


def run_if_alike(job: bytes, wanted: dict[str, str]) -> Any:
    """Runs a pickled `Job` on one thread. A worker with other versions than those wanted returns its own instead."""
    return run_pickled(job, 1) if versions() == wanted else versions()


def start_dask_worker() -> None:
    """Imports Brian2, which only a main thread can do. That thread runs callbacks, but no tasks."""
    import_module("ct_brian.runs.job")
    import_module("threadpoolctl").threadpool_limits(1, user_api="blas")


def start_local_worker() -> None:
    """Leaves Ctrl-C to the parent, and ends this process soon after the parent, however that ends."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    import_module("ct_brian.runs.job")
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # importing Brian2 has put in its own handler


def _exit_with_parent() -> None:
    """On Windows an orphan keeps its parent's number. Elsewhere the pool hands it nothing to wait on."""
    parent = parent_process()
    if parent is not None and sys.platform == "win32":
        parent.join()
        os._exit(1)
    while parent is not None and os.getppid() == parent.pid:
        time.sleep(0.5)
    os._exit(1)
