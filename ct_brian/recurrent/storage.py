"""Trained networks on disk: a NumPy archive of named arrays with a kind and a format version, and no pickle."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
from numpy.typing import ArrayLike

from ct_brian.atomic import write_atomically
from ct_brian.errors import InputError

FORMAT_VERSION = 1
StrPath = str | os.PathLike[str]


def save_arrays(path: StrPath, kind: str, arrays: Mapping[str, ArrayLike], overwrite: bool) -> None:
    """Write an archive under exactly this name. If that fails, an older one stays as it was."""

    def write(draft: Path) -> None:
        with draft.open("wb") as file:
            np.savez(file, kind=kind, format_version=FORMAT_VERSION, **arrays)  # type: ignore[arg-type]

    if Path(path).exists() and not overwrite:
        raise InputError(f"{path} exists. Choose another name, or pass overwrite=True.")
    try:
        write_atomically(Path(path).resolve(), write)
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror}.") from error


def load_arrays(path: StrPath, kind: str, names: Iterable[str]) -> dict[str, np.ndarray]:
    """The named arrays of an archive of this kind."""
    try:
        with Path(path).open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            found, version = str(archive["kind"]), str(archive["format_version"])
            if (found, version) == (kind, str(FORMAT_VERSION)):
                return {name: archive[name] for name in names}
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error
    except (BadZipFile, KeyError, ValueError) as error:
        raise InputError(f"{path} is not a saved {kind}: {error}") from error
    raise InputError(
        f"{path} holds a saved {found} in format version {version}, "
        f"where a saved {kind} in format version {FORMAT_VERSION} is needed."
    )
