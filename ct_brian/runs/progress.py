"""Shows how many tasks have finished, in a terminal or a notebook."""

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from rich import progress as bars
from rich.console import Console

Advance = Callable[[int], None]
"""To call after each task, with the number that have failed."""

_SECONDS_BETWEEN_UPDATES = 0.1


def progress_bar(title: str, done: int, total: int, *, shown: bool) -> AbstractContextManager[Advance]:
    """A bar that goes away when the block ends. A pipe or a log gets none."""
    console = Console(stderr=True)
    if shown and console.is_jupyter:
        return _in_notebook(title, done, total)
    if shown and console.is_terminal:
        return _in_terminal(console, title, done, total)
    return nullcontext(lambda failed: None)


@contextmanager
def _in_terminal(console: Console, title: str, done: int, total: int) -> Iterator[Advance]:
    columns = (
        *(bars.SpinnerColumn(), bars.TextColumn("{task.description}", markup=False), bars.BarColumn()),
        *(bars.MofNCompleteColumn(), bars.TimeElapsedColumn(), bars.TimeRemainingColumn()),
    )
    with bars.Progress(*columns, console=console, transient=True) as bar:
        task = bar.add_task(title, completed=done, total=total)
        yield lambda failed: bar.update(task, advance=1, description=_heading(title, failed))


@contextmanager
def _in_notebook(title: str, done: int, total: int) -> Iterator[Advance]:
    """A line of text, since Rich's bar would need ipywidgets."""
    from IPython.display import display

    def line(failed: int) -> dict[str, str]:
        return {"text/plain": f"{_heading(title, failed)} {'█' * (30 * done // total):░<30} {done}/{total}"}

    handle, updated = display(line(0), raw=True, display_id=True), 0.0

    def advance(failed: int) -> None:
        nonlocal done, updated
        done += 1
        if time.monotonic() - updated > _SECONDS_BETWEEN_UPDATES:
            handle.update(line(failed), raw=True)
            updated = time.monotonic()

    try:
        yield advance
    finally:
        handle.update({"text/plain": ""}, raw=True)


def _heading(title: str, failed: int) -> str:
    return f"{title}, {failed} failed" if failed else title
