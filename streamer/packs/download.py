"""Manifest of the downloadable model files, their locations on disk, and SHA-256 verification.

The transfer itself is in `hub`, whose imports are slow.
"""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from streamer.errors import PackError

# Receives the file name, the number of bytes received and the total number of bytes.
type ProgressCallback = Callable[[str, int, int], None]


class ModelsUnavailableError(PackError):
    """No models directory is set, and neither a cache nor the hub has the files. The caller may use another pack."""


class ModelFile(NamedTuple):
    """A file `name` in a `repository` of the Hugging Face hub, at the commit `revision` or else the latest."""

    repository: str
    name: str
    size_bytes: int
    sha256: str
    revision: str | None = None

    @property
    def page_url(self) -> str:
        """The URL of the repository's web page."""
        return f"https://huggingface.co/{self.repository}"

    def matches_file(self, path: Path) -> bool:
        """Return True if `path` is readable and has the expected SHA-256."""
        try:
            with path.open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest() == self.sha256
        except OSError:
            return False


YUNET = ModelFile(
    "opencv/face_detection_yunet",
    "face_detection_yunet_2023mar.onnx",
    232_589,
    "8f2383e4dd3cfbb4553ea8718107fc0423210dc964f9f4280604804ed2552fa4",
)
SFACE = ModelFile(
    "opencv/face_recognition_sface",
    "face_recognition_sface_2021dec_int8bq.onnx",
    10_667_852,
    "fb143eea07838aa532d1c95df5f69899974ea0140e1fba05e94204be13ed74ee",
)


def require_model(model: ModelFile, directory: Path) -> Path:
    """Return the absolute path of `model` in `directory`. Raise PackError if it is missing or has another hash."""
    path = directory.absolute() / model.name
    if not model.matches_file(path):
        problem = "is not the published file (its SHA-256 differs)" if path.is_file() else "is missing"
        raise PackError(f"{path} {problem}; get it from {model.page_url}")
    return path


def get_download_path(model: ModelFile, cache_directory: Path) -> Path:
    """Return the absolute path at which a download of `model` is stored."""
    return cache_directory.absolute() / "models" / (model.revision or "") / model.name
