"""Runs the examples in docstrings, and compares what they print.

An example may use `ct`, `np`, `pd`, `Path`, Brian2's names, and the public names of its own package.
"""

import doctest
import gc
from importlib import import_module
from pathlib import Path

import brian2
import numpy as np
import pandas as pd
import pytest

import ct_brian as ct
from ct_brian.catalog import devices
from ct_brian.runs.job import empty_scope

PACKAGE = Path(ct.__file__).parent
MODULES = [
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts)
    for path in sorted(PACKAGE.rglob("*.py"))
    if ">>> " in path.read_text(encoding="utf-8")
]


def public(module):
    return {name: getattr(module, name) for name in getattr(module, "__all__", ())}


@pytest.mark.parametrize("name", MODULES)
def test_the_examples_print_what_they_show(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("signal.csv").write_text("time,v\n0,1\n0.1,2\n")
    module = import_module(name)
    names = (
        {"ct": ct, "np": np, "pd": pd, "Path": Path} | public(brian2.only) | public(import_module(module.__package__))
    )
    names |= {each: value for each, value in vars(module).items() if getattr(value, "__module__", None) == name}
    with devices.isolated("ct_brian", seed=0), empty_scope():
        failed, attempted = doctest.testmod(module, globs=names, optionflags=doctest.NORMALIZE_WHITESPACE)
        gc.collect()  # or Brian2 warns of groups that never ran, in a later test
    assert attempted and not failed
