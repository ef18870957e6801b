"""Writes a file whole or not at all."""

from collections.abc import Callable
from pathlib import Path


def write_atomically(path: Path, writer: Callable[[Path], object], draft: Path | None = None) -> None:
    """Has `writer` fill a draft, by default a hidden file beside `path`, which then takes its place."""
    draft = draft or path.with_name(f".{path.name}.partial")
    try:
        writer(draft)
        draft.replace(path)
    except BaseException:
        draft.unlink(missing_ok=True)
        raise
