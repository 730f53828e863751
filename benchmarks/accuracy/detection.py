"""Recall of small faces, rotated faces and full profiles: one portrait at a time, pasted on a photo without people."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from benchmarks.common.faces import FACE_WIDTH_PX, PORTRAIT_SIZE_PX
from benchmarks.common.packs import resolve_sface_spec
from benchmarks.common.paths import DATA_DIRECTORY
from benchmarks.common.reporting import Row, print_table
from models.arrays import Floats, Pixels
from streamer.media.photo import open_photo
from streamer.media.photo_frame import PhotoFrame
from streamer.media.types import FULL_FRAME_BOX, Size
from streamer.packs.registry import load_pack
from streamer.vision.extractor import extract_photo_tracks

PORTRAIT_COUNT = 30
BACKGROUND_NAMES = ("IMG_5910.jpg", "IMG_2682.heic")
LARGE_SIZE_PX, SMALL_SIZE_PX = (4000, 3000), (640, 480)
MIN_COSINE = 0.6  # To the embedding of the same portrait, upright and alone.


def embed_face_at(image: Pixels, center_px: Sequence[float], radius_px: float) -> Floats | None:
    """Return the unit embedding of a face within `radius_px` of `center_px` in the BGR `image`, or None."""
    pack = load_pack(resolve_sface_spec())
    for track in extract_photo_tracks(PhotoFrame.from_rgb(np.ascontiguousarray(image[..., ::-1])), pack):
        box = track.boxes[0, 1:]
        if np.linalg.norm((box[:2] + box[2:] / 2) * image.shape[1::-1] - center_px) < radius_px:
            return pack.embedder.normalize_embedding(track.samples[0].embedding)
    return None


def evaluate_case(name: str, paths: Sequence[Path], size_px: Size, width_px: int, angle_degrees: int) -> Row:
    """Paste each of `paths`, with a face of `width_px` rotated by `angle_degrees`, on a photo of `size_px`."""
    frames = (open_photo(DATA_DIRECTORY / "devices" / file_name)[1] for file_name in BACKGROUND_NAMES)
    backgrounds = [frame.render_region(FULL_FRAME_BOX, size_px) for frame in frames]
    rng, side_px = np.random.default_rng(0), round(width_px * PORTRAIT_SIZE_PX / FACE_WIDTH_PX)
    matrix = cv2.getRotationMatrix2D((side_px / 2, side_px / 2), angle_degrees, 1)
    detected_count = recognized_count = 0
    for index, path in enumerate(paths):
        portrait = np.asarray(cv2.imread(path), np.uint8)
        reference = embed_face_at(portrait, np.divide(portrait.shape[1::-1], 2).tolist(), max(portrait.shape) / 3)
        tile = cv2.resize(portrait, (side_px, side_px), interpolation=cv2.INTER_AREA)
        image, (left, top) = backgrounds[index % 2].copy(), rng.integers(np.subtract(size_px, side_px)).tolist()
        image[top : top + side_px, left : left + side_px] = cv2.warpAffine(tile, matrix, (side_px, side_px))
        embedding = embed_face_at(image, (left + side_px / 2, top + side_px / 2), side_px / 3)
        detected_count += embedding is not None
        recognized_count += embedding is not None and reference is not None and embedding @ reference >= MIN_COSINE
    return [name, len(paths), detected_count, recognized_count]


def main() -> None:
    cv2.setNumThreads(1)
    frontal = [min(person.glob("*.jpg")) for person in sorted((DATA_DIRECTORY / "lfw").iterdir())[-PORTRAIT_COUNT:]]
    profiles = sorted((DATA_DIRECTORY / "cfp").glob("*/profile-01.jpg"))[-PORTRAIT_COUNT:]
    cases = [
        *((f"{width_px} px in 12 MP", frontal, LARGE_SIZE_PX, width_px, 0) for width_px in (40, 60)),
        *((f"Rotated by {angle}°", frontal, SMALL_SIZE_PX, 80, angle) for angle in (45, 90, 180)),
        ("Full profile", profiles, SMALL_SIZE_PX, 120, 0),
    ]
    print_table(["Face", "Portraits", "Detected", "Same embedding"], (evaluate_case(*case) for case in cases))


if __name__ == "__main__":
    main()
