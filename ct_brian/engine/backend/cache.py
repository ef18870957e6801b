"""Machine code for kernel source, kept on disk by Numba. Whatever is wrong with the cache costs a compilation."""

import hashlib
import os
import shutil
import sys
import uuid
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

import numba
import platformdirs

from ct_brian.atomic import write_atomically
from ct_brian.engine.backend.compiler import FEATURES, PROCESSOR, compile_kernel


def cache_folder() -> Path:
    return Path(os.environ.get("CT_BRIAN_CACHE") or platformdirs.user_cache_dir("ct_brian")) / "kernels"


@cache
def _platform() -> bytes:
    """All that machine code depends on beside its source. Numba itself does not notice a change in a called helper."""
    helpers = [
        path.read_bytes()
        for path in sorted([*Path(__file__).parent.glob("*.py"), Path(__file__).parents[1] / "passes" / "delivery.py"])
    ]
    return b"".join([*helpers, repr((sys.version, numba.__version__, PROCESSOR, FEATURES)).encode()])


@cache
def machine_code(source: str) -> Any:
    """A C function with `address` and `ctypes`, which stays valid for the life of the process."""
    name = "ct_brian_kernel_" + hashlib.sha256(_platform() + source.encode()).hexdigest()[:32]
    path = cache_folder() / name / "kernel.py"
    module = sys.modules[name] = ModuleType(name)
    exec(compile(source, path, "exec"), vars(module))
    try:
        _open_entry(path, source)
        compiled = compile_kernel(module.kernel, cache=True)
        if not compiled.cache_hits:
            _write(path.with_name("checksum"), _checksum(path.parent))
    except Exception:  # a damaged or read-only cache can raise anything; a true compiler error is raised again
        shutil.rmtree(path.parent, ignore_errors=True)
        compiled = compile_kernel(module.kernel, cache=False)
    return compiled


def _open_entry(path: Path, source: str) -> None:
    """Numba would run damaged machine code, so an entry that does not match its checksum is started again."""
    seal = path.with_name("checksum")
    if not seal.is_file() or seal.read_bytes() != _checksum(path.parent):
        shutil.rmtree(path.parent, ignore_errors=True)
        path.parent.mkdir(parents=True)
        _write(path, source.encode())


def _checksum(folder: Path) -> bytes:
    files = [folder / "kernel.py", *sorted(folder.glob("__pycache__/*.nb[ic]"))]
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).digest()


def _write(path: Path, content: bytes) -> None:
    write_atomically(path, lambda draft: draft.write_bytes(content), path.with_name(f"{uuid.uuid4()}.tmp"))
