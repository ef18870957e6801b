"""Runs jobs on this machine."""

import warnings
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import Any

import cloudpickle
from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor
from threadpoolctl import threadpool_limits

from ct_brian.runs.job import Job, failure_of
from ct_brian.runs.outcome import Failure, Outcome
from ct_brian.runs.worker import ONE_THREAD, run_pickled, start_local_worker

Finished = Generator[tuple[int, Outcome | Failure], None, None]
"""Each task's index and what came of it, in the order of finishing."""


def in_this_process(job: Callable[[int], Job], indices: Sequence[int], threads: int) -> Finished:
    """Runs the jobs in turn. BLAS keeps to one thread, as in a worker, so that its sums round alike."""
    with threadpool_limits(1, user_api="blas"):
        for index in indices:
            yield index, job(index)(threads)


def on_processes(job: Callable[[int], Job], indices: Sequence[int], workers: int, threads: int) -> Finished:
    """Runs the jobs on worker processes. Each worker is a pool of its own, so its death costs one task, a known one."""
    waiting = iter(indices)
    running: dict[Future, tuple[int, Any]] = {}
    pools = [_new_pool() for _ in range(workers)]

    def feed(slot: int) -> None:
        if (index := next(waiting, None)) is None:
            return
        payload = cloudpickle.dumps(job(index))
        try:
            future = pools[slot].submit(run_pickled, payload, threads)
        except BrokenProcessPool:
            pools[slot] = _new_pool()
            future = pools[slot].submit(run_pickled, payload, threads)
        running[future] = index, slot

    try:
        with warnings.catch_warnings():
            # Between two tasks, loky replaces a worker that has grown by 300 MB. No task is lost by that.
            warnings.filterwarnings("ignore", "A worker stopped while some jobs", UserWarning)
            for slot in range(workers):
                feed(slot)
            while running:
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    index, slot = running.pop(future)
                    feed(slot)
                    yield index, _result(future)
    finally:
        busy = {slot for _, slot in running.values()}
        for slot, pool in enumerate(pools):
            pool.shutdown(wait=slot in busy, kill_workers=slot in busy)


def _new_pool() -> Any:
    return ProcessPoolExecutor(max_workers=1, initializer=start_local_worker, env=ONE_THREAD)


def _result(future: Future) -> Outcome | Failure:
    error = future.exception()
    if isinstance(error, BrokenProcessPool):
        code = str(error).partition("{")[2].partition("}")[0] or "unknown"
        return Failure("killed", f"Its worker process died, by a crash or for lack of memory (exit code {code}).")
    return failure_of(error) if error else future.result()
