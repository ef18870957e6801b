"""Lets many optimisers share each simulation: all ask, one batch answers, and all go on."""

from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from queue import SimpleQueue
from typing import Any, TypeVar

Result = TypeVar("Result")
Ask = Callable[[Any], Any]


def in_lockstep(jobs: Sequence[Callable[[Ask], Result]], answer: Callable[[list[Any]], Sequence[Any]]) -> list[Result]:
    """Runs each job in a thread, with a function that it may call to ask a question.

    Once every unfinished job has asked, `answer` gets their questions in the order of the jobs. It runs in the
    caller's thread, so it may use Brian2. Neither a question nor an answer may be `None`.
    """
    questions: list[SimpleQueue[Any]] = [SimpleQueue() for _ in jobs]
    answers: list[SimpleQueue[Any]] = [SimpleQueue() for _ in jobs]

    def work(index: int) -> Result:
        def ask(question: Any) -> Any:
            questions[index].put(question)
            if (reply := answers[index].get()) is None:
                raise CancelledError
            return reply

        try:
            return jobs[index](ask)
        finally:
            questions[index].put(None)

    with ThreadPoolExecutor(len(jobs)) as pool:
        try:
            waiting = list(range(len(jobs)))
            futures = [pool.submit(work, index) for index in waiting]
            while asked := {index: got for index in waiting if (got := questions[index].get()) is not None}:
                waiting = list(asked)
                for index, reply in zip(waiting, answer(list(asked.values())), strict=True):
                    answers[index].put(reply)
        finally:
            for queue in answers:
                queue.put(None)
    return [future.result() for future in futures]
