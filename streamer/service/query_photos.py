"""Extracts the faces of a photo that a request supplies, and that is no source."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from streamer.errors import UnreadableError
from streamer.packs.interface import PackSpec
from streamer.vision.types import Track
from streamer.workers import jobs
from streamer.workers.job_runner import JobRunner


@contextmanager
def write_temporary_photo(photo: bytes, temporary_root: Path) -> Iterator[Path]:
    """Yield the path of a temporary file below `temporary_root` that contains the encoded image `photo`."""
    with tempfile.TemporaryDirectory(dir=temporary_root) as directory:
        photo_path = Path(directory, "photo")
        photo_path.write_bytes(photo)
        yield photo_path


def extract_faces(job_runner: JobRunner, path: Path, spec: PackSpec, description: str) -> list[Track]:
    """Return one track for each face in the photo at `path`. `description` names it in an UnreadableError."""
    try:
        return job_runner.run_job(jobs.extract_photo_faces, path, spec)
    except UnreadableError as error:
        raise UnreadableError(f"{description} cannot be read: {error}") from None


def compute_face_area(track: Track) -> float:
    """Return the area of the first box of `track`, as a fraction of the photo's."""
    _, _, _, width, height = track.boxes[0]
    return float(width * height)
