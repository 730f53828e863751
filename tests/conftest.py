import os
from contextlib import closing

import pytest

from tests.support.daemon import Castlist
from tests.support.paths import CACHE_DIRECTORY, PACK_SETTINGS, TEST_DATA_ROOT

# Isolate the tests from the developer's settings and library, and share one numba cache among them.
for variable in [name for name in os.environ if name.startswith("CASTLIST_") and name != "CASTLIST_TEST_DATA"]:
    del os.environ[variable]
os.environ["XDG_CONFIG_HOME"] = str(CACHE_DIRECTORY / "no-config")
os.environ["XDG_DATA_HOME"] = str(CACHE_DIRECTORY / "no-data")
os.environ.setdefault("NUMBA_CACHE_DIR", str(CACHE_DIRECTORY / "numba"))
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail any test that would be skipped")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--no-skips"):
        report.outcome = "failed"
    return report


def require_test_directory(name):
    """Return the subdirectory `name` of `TEST_DATA_ROOT`, or skip the test if it does not exist."""
    directory = TEST_DATA_ROOT / name
    if not directory.is_dir():
        pytest.skip(f"needs the evaluation {name} in {directory}")
    return directory


@pytest.fixture(scope="session")
def data_directory():
    return require_test_directory("data")


@pytest.fixture(scope="session")
def model_directory():
    return require_test_directory("models")


@pytest.fixture(scope="session")
def demo_video(tmp_path_factory):
    """The path of the demo clip, and its `GroundTruth`."""
    from streamer.demo_clip import write_demo_clip

    path = tmp_path_factory.mktemp("demo") / "clip.mp4"
    return path, write_demo_clip(path)


@pytest.fixture(scope="session")
def make_castlist():
    """A factory of `Castlist` objects with the test cache and pack."""
    defaults = {"cache": CACHE_DIRECTORY, "quiet_s": 0.3} | PACK_SETTINGS
    return lambda library, **settings: Castlist(library, **defaults | settings)


@pytest.fixture
def castlist(make_castlist, tmp_path):
    """The installed command, on a new library."""
    return make_castlist(tmp_path / "library")


@pytest.fixture
def service(tmp_path):
    """A `Service` on a new library, in this process. It indexes only after `start_indexing`."""
    from streamer.service.dispatcher import Service
    from streamer.settings import Settings

    (tmp_path / "library").mkdir()
    with closing(Service(Settings(library=tmp_path / "library", cache=CACHE_DIRECTORY, **PACK_SETTINGS))) as service:
        yield service
