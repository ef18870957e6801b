"""The cache of machine code: it is used, and nothing that happens to it costs more than a compilation."""

import ctypes
import subprocess
import sys

import brian2 as b2
import numpy as np
import pytest
from brian2 import ms
from engine_support import simulate

from ct_brian.engine.backend.cache import machine_code

SOURCE = "def kernel(frame):\n    return 2 * frame[0]\n"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("CT_BRIAN_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def from_disk():
    """As a new process would get it. The result is whether that needed no compilation."""
    code = machine_code.__wrapped__(SOURCE)
    assert code.ctypes(ctypes.pointer(ctypes.c_int64(21))) == 42
    return code.cache_hits == 1


def test_the_second_use_compiles_nothing(folder):
    assert [from_disk(), from_disk()] == [False, True]


def flip_bytes(content):
    middle = len(content) // 4
    return content[:middle] + bytes(255 - byte for byte in content[middle : middle + 64]) + content[middle + 64 :]


@pytest.mark.parametrize("damage", [lambda content: b"", flip_bytes])
@pytest.mark.parametrize("pattern", ["*.nbc", "*.nbi", "kernel.py", "checksum"])
def test_a_damaged_entry_is_made_again(folder, pattern, damage):
    from_disk()
    (path,) = folder.rglob(pattern)
    path.write_bytes(damage(path.read_bytes()))
    assert [from_disk(), from_disk()] == [False, True]


def test_a_cache_that_cannot_be_written_costs_a_compilation(folder):
    folder.write_text("a file, where the folder should be")
    assert [from_disk(), from_disk()] == [False, False]


def test_processes_share_a_cold_cache(folder):
    script = f"from ct_brian.engine.backend.cache import machine_code; machine_code({SOURCE!r})"
    processes = [subprocess.Popen([sys.executable, "-c", script]) for _ in range(3)]
    assert [process.wait() for process in processes] == [0, 0, 0]
    from_disk()
    assert from_disk()


def test_other_constants_sizes_names_and_seeds_need_no_new_kernel():
    def run(size, tau, gain, name, seed):
        def build():
            model = f"d{name}/dt = ({gain}*sin(t/tau) - {name})/tau + xi/sqrt(tau) : 1"
            group = b2.NeuronGroup(size, model, method="euler", namespace={"tau": tau})
            return [group, b2.StateMonitor(group, name, True)]

        return simulate(build, 1 * ms, seed=seed)[0, name]

    first = run(5, 3 * ms, 1.5, "v", 0)
    compiled = machine_code.cache_info().misses
    assert not np.allclose(run(9, 7 * ms, 0.25, "w", 1)[:5], first)
    assert machine_code.cache_info().misses == compiled
