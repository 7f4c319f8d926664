import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from routes import ROUTES

import _gdcore

os.environ["MPLBACKEND"] = "Agg"

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture
def data():
    """The folder of outside data sets with published answers."""
    folder = os.environ.get("GDCORE_TEST_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("GDCORE_TEST_DATA is not set")
    return Path(folder)


@pytest.fixture(params=_gdcore.variants())
def kernel(request):
    """Run the test under each instruction set that this CPU has."""
    before = _gdcore.build_info()["kernel"]
    _gdcore.use_variant(request.param)
    yield request.param
    _gdcore.use_variant(before)


@pytest.fixture(params=ROUTES)
def route(request):
    """A way to fit, and the error that it promises."""
    return ROUTES[request.param]


@pytest.fixture
def write(tmp_path):
    def write(content, name="table.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return write
