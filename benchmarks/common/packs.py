"""The built-in packs, resolved from the evaluation data."""

from functools import cache

from benchmarks.common.paths import CACHE_DIRECTORY, MODELS_DIRECTORY
from models.embedding.space import EmbeddingSpace
from streamer.packs.calibration import SFACE_CALIBRATION_PATH, PretrainedCalibrator
from streamer.packs.classic.pack import ClassicEmbedder
from streamer.packs.interface import Detector, PackSpec
from streamer.packs.registry import load_pack, resolve_pack


@cache
def resolve_sface_spec() -> PackSpec:
    """Return the spec of the sface pack."""
    return resolve_pack("sface", MODELS_DIRECTORY, CACHE_DIRECTORY)


def resolve_classic_spec(descriptor: str | None = None) -> PackSpec:
    """Return the spec of the classic pack with `descriptor`, or with its default."""
    return resolve_pack("classic", None, CACHE_DIRECTORY, descriptor=descriptor)


def load_classic_pack() -> tuple[Detector, ClassicEmbedder]:
    """Return the detector and the embedder of the classic pack."""
    pack = load_pack(resolve_classic_spec())
    assert isinstance(pack.embedder, ClassicEmbedder)
    return pack.detector, pack.embedder


def load_sface_space() -> EmbeddingSpace:
    """Return the embedding space that ships with the sface pack."""
    return PretrainedCalibrator(SFACE_CALIBRATION_PATH).create_initial().space
