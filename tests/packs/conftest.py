import pytest

from tests.support.packs import pack, sface, sface_spec, spec

__all__ = ["pack", "sface", "sface_spec", "spec"]


@pytest.fixture(scope="session")
def pack_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")
