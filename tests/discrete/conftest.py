import pytest

from ct_brian.catalog.devices import using_device


@pytest.fixture(autouse=True)
def on_numpy(fresh_brian):
    """Nothing compiles unless a test asks for the engine."""
    with using_device("numpy"):
        yield
