"""The classic pack's aligned crops of the LFW and CFP portraits, clean and degraded."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from benchmarks.common.cache import load_cached_columns
from benchmarks.common.faces import (
    MAX_SUBJECT_OFFSET,
    PADDED_SIZE_PX,
    format_portrait_path,
    iterate_people,
    read_padded_portrait,
)
from benchmarks.common.packs import load_classic_pack
from models.arrays import Bools, Floats, Ints, Pixels
from models.descriptors.lbp import compute_lbp_descriptor
from models.embedding.quality import FaceQuality
from streamer.packs.classic.alignment import extract_patch
from streamer.packs.classic.pack import ClassicEmbedder
from streamer.packs.interface import Detector
from streamer.vision.face_sample import estimate_yaw, measure_sharpness

# The face of a portrait is centered, so detection runs on a central square only: (side in pixels, scale factor).
CLEAN_ROI, DEGRADED_ROI = (176, 0.36), (64, 1.3)


class CropTable(NamedTuple):
    """One row for each portrait in which a face was detected."""

    portrait_paths: NDArray[np.str_]  # (n,) "person/file.jpg", sorted.
    person_ids: Ints  # (n,)
    crops: Pixels  # (n, 115, 110)
    quality: Floats  # (n, 4)
    is_calibration: Bools  # (n,) The pack's constants were tuned on these people, so evaluate on the others.

    def extract_patches(self) -> Floats:
        """Return the (n, 4096) inputs of `fit_eigenfaces` and `fit_forest`."""
        return np.stack([extract_patch(crop / np.float32(255)) for crop in self.crops])

    def compute_lbp_descriptors(self) -> Floats:
        """Return the (n, D) LBP histograms."""
        return np.stack([compute_lbp_descriptor(crop / np.float32(255)) for crop in self.crops])

    def select_rows(self, rows: Ints | Bools) -> CropTable:
        """Return `rows`, given as indices or as a mask."""
        return CropTable._make(column[rows] for column in self)


def load_crops(dataset: str = "lfw", degraded: bool = False) -> CropTable:
    """Return the crops of `dataset`, "lfw" or "cfp". They take about a minute to compute, and are cached."""

    def generate_rows() -> Iterator[tuple[object, ...]]:
        cv2.setNumThreads(1)
        detector, embedder = load_classic_pack()
        for person_id, (paths, is_calibration) in enumerate(iterate_people(dataset)):
            for path in paths:
                if crop_and_quality := _align_central_face(detector, embedder, path, degraded):
                    yield format_portrait_path(path), person_id, *crop_and_quality, is_calibration

    name = f"crops-{dataset}-{'degraded' if degraded else 'clean'}"
    return CropTable(**load_cached_columns(name, CropTable._fields, generate_rows))


def _align_central_face(
    detector: Detector, embedder: ClassicEmbedder, path: Path, degraded: bool
) -> tuple[Pixels, Floats] | None:
    """Return the aligned crop and the quality of the portrait's subject, or None if it is not detected."""
    image = read_padded_portrait(path, degraded)
    side_px, scale = DEGRADED_ROI if degraded else CLEAN_ROI
    margin_px = (PADDED_SIZE_PX - side_px) // 2
    interpolation = cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR
    roi = image[margin_px:-margin_px, margin_px:-margin_px]
    roi = np.asarray(cv2.resize(roi, None, fx=scale, fy=scale, interpolation=interpolation), np.uint8)
    for box, roi_landmarks, score, _ in detector.detect([roi])[0]:
        offset = np.abs((box[:2] + box[2:] / 2) / len(roi) - 0.5).max()
        if score >= detector.config.embed_score and offset < MAX_SUBJECT_OFFSET:
            landmarks = roi_landmarks / scale + margin_px
            crop = np.rint(255 * embedder.align_face(image, landmarks)).astype(np.uint8)
            quality = FaceQuality(score, box[2] / scale, measure_sharpness(image, landmarks), estimate_yaw(landmarks))
            return crop, np.array(quality, np.float32)
    return None
