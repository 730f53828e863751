"""Locates the OCR models for the daemon, and for a worker, which may be on another machine."""

import functools
import hashlib
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Self

from streamer.errors import PackError
from streamer.files import write_atomically
from streamer.packs.download import ModelFile, ModelsUnavailableError
from streamer.packs.interface import PackSpec
from streamer.packs.registry import fetch_model, find_cached_model

if TYPE_CHECKING:
    from streamer.packs.ocr import TextReader

_RECOGNIZER_REPOSITORY = "PaddlePaddle/PP-OCRv6_small_rec_onnx"
_RECOGNIZER_REVISION = "b8f84f0b80c529de40b4fbb3544b84fa7233a513"
# By path in the directory `ocr_models`, in the order of the parameters of `TextReader`.
OCR_FILES = {
    "det/inference.onnx": ModelFile(
        "PaddlePaddle/PP-OCRv6_small_det_onnx",
        "inference.onnx",
        9_880_512,
        "d73e0058b7a8086bbd57f3d10b8bcd4ff95363f67e06e2762b5e814fe9c9410e",
        "28fe5895c24fd108c19eb3e8479f4ab385fbfc62",
    ),
    "rec/inference.onnx": ModelFile(
        _RECOGNIZER_REPOSITORY,
        "inference.onnx",
        21_159_378,
        "5435fd747c9e0efe15a96d0b378d5bd157e9492ed8fd80edf08f30d02fa24634",
        _RECOGNIZER_REVISION,
    ),
    "rec/inference.yml": ModelFile(
        _RECOGNIZER_REPOSITORY,
        "inference.yml",
        150_579,
        "ab078671bb49f06228eadccd34f1bb501e157f7a047095ffb943ba81512c77d1",
        _RECOGNIZER_REVISION,
    ),
}


@dataclass(frozen=True)
class OcrModels:
    """A picklable reference to the three files.

    Attributes:
        paths: On the daemon's machine. They are strings, since a cluster maps and requires every Path of a job.
        digests: The SHA-256 of each.
        contents: The files themselves, for a worker that cannot read `paths`. Otherwise empty.
    """

    paths: tuple[str, ...]
    digests: tuple[str, ...]
    contents: tuple[bytes, ...] = field(default=(), compare=False, repr=False)

    def attach_contents(self) -> Self:
        """Return a copy with `contents`. Raise PackError if a file is unreadable or has changed."""
        if tuple(_compute_digest(Path(path)) for path in self.paths) != self.digests:
            raise PackError("the OCR models changed while they were in use")
        return replace(self, contents=tuple(Path(path).read_bytes() for path in self.paths))


def resolve_ocr_models(directory: Path | None, cache_directory: Path, offline_reason: str | None) -> OcrModels:
    """Return the models in `directory`, or else from a cache, or else from the hub. Raise PackError on failure.

    An `offline_reason` forbids the download, and is the message of the error.
    """
    if directory:
        paths = [directory / name for name in OCR_FILES]
    elif offline_reason and not all(find_cached_model(model, cache_directory) for model in OCR_FILES.values()):
        raise ModelsUnavailableError(offline_reason)
    else:
        paths = [fetch_model(model, cache_directory, None) for model in OCR_FILES.values()]
    digests = tuple(map(_compute_digest, paths))
    if "" in digests:
        raise PackError(f"{paths[digests.index('')]} is missing or unreadable")
    return OcrModels(tuple(map(str, paths)), digests)


def load_text_reader(models: OcrModels, pack_spec: PackSpec) -> TextReader | None:
    """Load `models`, once per process. Return None if this machine lacks them: then repeat with their `contents`."""
    for digest, content in zip(models.digests, models.contents, strict=False):
        pack_spec.cache_directory.mkdir(parents=True, exist_ok=True)
        with write_atomically(pack_spec.cache_directory / f"ocr-{digest}") as temporary_path:
            temporary_path.write_bytes(content)
    try:
        return _load_local_reader(replace(models, contents=()), pack_spec)
    except FileNotFoundError:
        return None


@functools.lru_cache(maxsize=1)
def _load_local_reader(models: OcrModels, pack_spec: PackSpec) -> TextReader:
    from streamer.packs.ocr import TextReader

    def find_file(path: str, digest: str) -> Path:
        for candidate in (pack_spec.cache_directory / f"ocr-{digest}", Path(path)):
            if _compute_digest(candidate) == digest:
                return candidate
        raise FileNotFoundError(path)

    detector, recognizer, configuration = map(find_file, models.paths, models.digests, strict=True)
    return TextReader(detector, recognizer, configuration, pack_spec.providers)


def _compute_digest(path: Path) -> str:
    """Return the SHA-256 of the file at `path`, or an empty string if it cannot be read."""
    try:
        return hashlib.sha256(path.read_bytes()).hexdigest()
    except OSError:
        return ""
