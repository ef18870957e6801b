"""Every test starts on Brian2's numpy target with a fresh clock, and leaves nothing behind."""

import pytest

from ct_brian.catalog import devices


@pytest.fixture(autouse=True)
def fresh_brian():
    with devices.isolated("numpy", seed=0):
        yield
