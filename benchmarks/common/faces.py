"""SFace embeddings of the LFW and CFP portraits, clean and degraded, from the photo extraction pipeline.

They take about ten minutes to compute, and are cached. Delete `.benchmarks/sface-*.npz` when the pack changes.
"""

import tempfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from benchmarks.common.cache import load_cached_columns
from benchmarks.common.media import read_image
from benchmarks.common.packs import resolve_sface_spec
from benchmarks.common.paths import DATA_DIRECTORY
from benchmarks.common.reporting import print_table
from models.arrays import Bools, Floats, Pixels
from streamer.media.photo import open_photo
from streamer.packs.registry import load_pack
from streamer.vision.extractor import extract_photo_tracks

PORTRAIT_SIZE_PX, PADDED_SIZE_PX = 160, 224
PADDING_VALUE = 110
FACE_WIDTH_PX = 95  # In a portrait of PORTRAIT_SIZE_PX.
MAX_SUBJECT_OFFSET = 0.2  # From the center of the image, as a fraction of its size.
MAX_PORTRAITS_PER_PERSON = 170
EMBEDDING_DIMENSIONS = 128
DATASET_VARIANTS = (("cfp", False), ("lfw", True), ("lfw", False))  # (dataset, degraded)


class FaceTable(NamedTuple):
    """One row for the subject of each portrait, and one for each face in its background."""

    person_names: NDArray[np.str_]
    portrait_paths: NDArray[np.str_]  # "person/file.jpg"
    is_detected: Bools  # If False, the embedding and the quality are zero.
    is_background: Bools
    embeddings: Floats
    quality: Floats
    is_calibration: Bools  # The shipped calibration is fitted to these people, so evaluate on the others.

    @property
    def is_detected_subject(self) -> Bools:
        """The mask of the detected faces that are not in the background."""
        return self.is_detected & ~self.is_background

    def select_rows(self, mask: Bools) -> FaceTable:
        """Return the rows where `mask` is True."""
        return FaceTable._make(column[mask] for column in self)


def load_faces(dataset: str, degraded: bool) -> FaceTable:
    """Return the faces of `dataset`, "lfw" or "cfp", optionally after `degrade_image`."""

    def generate_rows() -> Iterator[tuple[object, ...]]:
        cv2.setNumThreads(1)
        for paths, is_calibration in iterate_people(dataset):
            for path in paths[:MAX_PORTRAITS_PER_PERSON]:
                yield from embed_portrait(path, is_calibration, read_padded_portrait(path, degraded))

    name = f"sface-{dataset}-{'degraded' if degraded else 'clean'}"
    return FaceTable(**load_cached_columns(name, FaceTable._fields, generate_rows))


def iterate_people(dataset: str) -> Iterator[tuple[list[Path], bool]]:
    """Yield the portrait paths of each person in `dataset`, and whether the person is in the calibration split.

    The split is deterministic. All LFW people with many portraits are held out, since the albums need them.
    """
    for directory in sorted((DATA_DIRECTORY / dataset).iterdir()):
        paths = sorted(directory.glob("*.jpg"))
        if dataset == "cfp":
            yield paths, int(directory.name) <= 20
        else:
            yield paths, len(paths) < 30 and zlib.crc32(directory.name.encode()) % 3 > 0


def format_portrait_path(path: Path) -> str:
    """Return `path` relative to its dataset, as "person/file.jpg"."""
    return f"{path.parent.name}/{path.name}"


def degrade_image(image: Pixels, rng: np.random.Generator) -> Pixels:
    """Simulate home video: a face width of 20 to 48 px, horizontal blur, low gain, noise and JPEG compression."""
    scale = rng.uniform(20, 48) / FACE_WIDTH_PX
    downscaled = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    blurred = cv2.blur(downscaled, (1 + int(rng.integers(4)), 1))
    noisy = (rng.uniform(0.5, 1) * blurred + 3 * rng.standard_normal(blurred.shape)).clip(0, 255).astype(np.uint8)
    jpeg = cv2.imencode(".jpg", noisy, [cv2.IMWRITE_JPEG_QUALITY, 30 + int(rng.integers(40))])[1]
    return np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_COLOR))


def read_padded_portrait(path: Path, degraded: bool) -> Pixels:
    """Return the portrait at `path`, centered in a gray BGR square of PADDED_SIZE_PX."""
    image = read_image(path)
    scale = PORTRAIT_SIZE_PX / max(image.shape[:2])
    image = np.asarray(cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA), np.uint8)
    if degraded:
        image = degrade_image(image, np.random.default_rng(zlib.crc32(format_portrait_path(path).encode())))
    pad_y, pad_x = PADDED_SIZE_PX - image.shape[0], PADDED_SIZE_PX - image.shape[1]
    padding = (pad_y // 2, pad_y - pad_y // 2), (pad_x // 2, pad_x - pad_x // 2), (0, 0)
    return np.pad(image, padding, constant_values=PADDING_VALUE)


def embed_portrait(path: Path, is_calibration: bool, image: Pixels) -> Iterator[tuple[object, ...]]:
    """Yield the `FaceTable` rows of `image`, a BGR rendering of `path`. The subject is the most central face."""
    with tempfile.TemporaryDirectory() as directory:
        padded_path = Path(directory, "padded.bmp")
        cv2.imwrite(padded_path, image)
        tracks = extract_photo_tracks(open_photo(padded_path)[1], load_pack(resolve_sface_spec()))
    offsets = [np.hypot(*(track.boxes[0, 1:3] + track.boxes[0, 3:] / 2 - 0.5)) for track in tracks]
    subject_offset = min([*offsets, MAX_SUBJECT_OFFSET])
    key = path.parent.name, format_portrait_path(path)
    for track, offset in zip(tracks, offsets, strict=True):
        sample = track.samples[0]
        yield *key, True, offset > subject_offset, sample.embedding, sample.quality, is_calibration
    if subject_offset not in offsets:
        yield *key, False, False, np.zeros(EMBEDDING_DIMENSIONS, np.float32), np.zeros(4, np.float32), is_calibration


def main() -> None:
    rows = []
    for dataset, degraded in DATASET_VARIANTS:
        faces = load_faces(dataset, degraded)
        is_detected = faces.is_detected[~faces.is_background]
        rows.append([dataset, degraded, len(is_detected), f"{is_detected.mean():.1%}", faces.is_background.sum()])
    print_table(["Dataset", "Degraded", "Portraits", "Detected", "Background faces"], rows)


if __name__ == "__main__":
    main()
