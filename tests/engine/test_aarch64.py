"""The engine's tests on an emulated ARM processor, with machine code for Apple's M1.

It needs Linux, `micromamba` and `qemu-aarch64-static` (Debian's qemu-user-static) on the PATH, and 1.5 GB:

    pytest -m long tests/engine/test_aarch64.py -s
"""

import os
import platform
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PYTHON, GLIBC = "3.13", "2.28"
TOOLS = {name: shutil.which(name) for name in ("micromamba", "qemu-aarch64-static")}


def arm_python(folder):
    """A program that starts an ARM Python in which this checkout is installed. It is its own `sys.executable`."""
    prefix, program = folder / "prefix", folder / "python"
    create = [TOOLS["micromamba"], "create", "--yes", "--quiet", "--no-pyc", "--prefix", prefix]
    create += ["--platform", "linux-aarch64", "--channel", "conda-forge"]
    create += [f"python={PYTHON}", f"sysroot_linux-aarch64={GLIBC}", "libstdcxx"]
    subprocess.run(create, env=os.environ | {"CONDA_OVERRIDE_GLIBC": GLIBC}, check=True)

    pip = [sys.executable, "-m", "pip"]
    subprocess.run([*pip, "wheel", "--quiet", "--no-deps", "--wheel-dir", folder, ROOT], check=True)
    install = [*pip, "install", "--quiet", "--no-compile", "--only-binary=:all:", "--python-version", PYTHON]
    install += [f"--platform=manylinux{tag}_aarch64" for tag in ("_2_28", "_2_27", "2014")]
    install += ["--target", prefix / f"lib/python{PYTHON}/site-packages", *folder.glob("*.whl"), "pytest", "hypothesis"]
    subprocess.run(install, check=True)

    emulator = [TOOLS["qemu-aarch64-static"], "-cpu", "max,pauth-impdef=on", "-0", program]
    emulator += ["-L", prefix / "aarch64-conda-linux-gnu/sysroot", "-E", f"PYTHONHOME={prefix}"]
    emulator += ["-E", "NUMBA_CPU_NAME=apple-m1", "-E", "NUMBA_CPU_FEATURES=", prefix / f"bin/python{PYTHON}"]
    program.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, emulator))} "$@"\n')
    program.chmod(0o755)
    return program


@pytest.mark.long
@pytest.mark.skipif(not all(TOOLS.values()) or platform.machine() != "x86_64", reason=f"needs {' and '.join(TOOLS)}")
def test_the_engines_tests_pass_on_arm(tmp_path):
    python = arm_python(tmp_path)
    machine = subprocess.check_output([python, "-c", "import platform; print(platform.machine())"], text=True)
    assert machine.strip() == "aarch64"
    tests = [python, "-m", "pytest", "-q", "-p", "no:cacheprovider", ROOT / "tests/engine"]
    assert subprocess.run(tests, cwd=tmp_path).returncode == 0
