"""What runs inside a worker process. It imports nothing heavy, because a Dask scheduler imports it too."""

import os
import pickle
import signal
import threading
import time
from importlib import import_module
from multiprocessing import parent_process
from typing import Any

ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS", "NUMEXPR_NUM_THREADS"), "1"
)


def run_pickled(job: bytes, threads: int) -> Any:
    """Runs a pickled `Job`."""
    return pickle.loads(job)(threads)


def start_local_worker() -> None:
    """Leaves Ctrl-C to the parent, and ends this process soon after the parent, however that ends."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    import_module("ct_brian.runs.job")
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # importing Brian2 has put in its own handler


def _exit_with_parent() -> None:
    parent = parent_process()
    while parent is not None and os.getppid() == parent.pid:
        time.sleep(0.5)
    os._exit(1)
