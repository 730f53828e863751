"""Fixtures that load the built-in packs, and wrappers that record how a pack is called."""

import pytest

from streamer.packs.interface import Pack
from streamer.packs.registry import load_pack, resolve_pack
from tests.support.paths import CACHE_DIRECTORY, PACK_SETTINGS


@pytest.fixture(scope="session")
def sface_spec(model_directory):
    return resolve_pack("sface", model_directory, CACHE_DIRECTORY)


@pytest.fixture(scope="session")
def sface(sface_spec):
    return load_pack(sface_spec)


@pytest.fixture(scope="session", params=["sface", "classic"])
def spec(request):
    if request.param == "sface":
        return request.getfixturevalue("sface_spec")
    return resolve_pack("classic", None, CACHE_DIRECTORY)


@pytest.fixture(scope="session")
def pack(spec):
    return load_pack(spec)


class BatchRecorder:
    """Wraps a detector or an embedder, and records the size of each batch in `batch_sizes`."""

    def __init__(self, model):
        self._model = model
        self.batch_sizes = []

    def __getattr__(self, name):
        return getattr(self._model, name)

    def detect(self, images, **options):
        self.batch_sizes.append(len(images))
        return self._model.detect(images, **options)

    def embed(self, crops, landmarks):
        self.batch_sizes.append(len(crops))
        return self._model.embed(crops, landmarks)


def record_batches(pack):
    """Return `pack` with a `BatchRecorder` around its detector and around its embedder."""
    return Pack(BatchRecorder(pack.detector), BatchRecorder(pack.embedder))


@pytest.fixture(scope="session")
def pack_spec():
    """The pack that PACK_SETTINGS selects, which is always available."""
    return resolve_pack(PACK_SETTINGS.get("pack", "sface"), PACK_SETTINGS.get("models"), CACHE_DIRECTORY)
