"""Every test starts on Brian2's numpy target with a fresh clock, and leaves nothing behind.

With `--backend jax`, tests start on the engine instead, and wherever they ask for the engine they get that back end:

    pytest --backend jax tests/engine tests/language
"""

import gc
from functools import partialmethod

import pytest
from jax_backend.left_out import reason_to_leave_out

from ct_brian.catalog import devices
from ct_brian.engine.device import EngineDevice


def pytest_addoption(parser):
    parser.addoption("--backend", choices=["numba", "jax"], help="start each test on this back end of the engine")


def pytest_collection_modifyitems(config, items):
    for item in items if config.getoption("backend") == "jax" else ():
        if reason := reason_to_leave_out(item):
            item.add_marker(pytest.mark.skip(reason=reason))


@pytest.fixture(autouse=True, scope="module")
def short_collections():
    """Brian2 collects all garbage at each run. This keeps it from walking the libraries and their caches every time."""
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True)
def fresh_brian(pytestconfig):
    backend = pytestconfig.getoption("backend")
    with pytest.MonkeyPatch.context() as patch:
        if backend:
            patch.setattr(EngineDevice, "activate", partialmethod(EngineDevice.activate, backend=backend))
        with devices.isolated("ct_brian" if backend else "numpy", seed=0):
            yield
