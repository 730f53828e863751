"""Detection in regions of a frame, and the matching and suppression of detections.

Boxes and regions are (4,) left, top, width and height. They and the landmarks are in displayed pixels of the frame.
"""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from models.arrays import Floats, Pixels
from models.boxes import compute_pairwise_iom, compute_pairwise_iou, expand_to_square
from streamer.media.types import Frame
from streamer.packs.interface import Detection, Detector
from streamer.vision.motion import normalize_brightness
from streamer.vision.rotation import render_view, rotate_detection

MIN_MATCH_IOU = 0.3
NMS_IOM = 0.55


class RoiSize(NamedTuple):
    """Size of a square region of interest (ROI) around a box.

    Attributes:
        box_scale: Its side in the frame, relative to the longer side of the box.
        input_scale: Its side in the detector's input, relative to `DetectorConfig.roi_face_px`.
    """

    box_scale: float
    input_scale: float


TIGHT_ROI = RoiSize(box_scale=1.6, input_scale=2.4)
WIDE_ROI = RoiSize(box_scale=2.7, input_scale=3.2)  # Nearly twice the cost; finds a face that moved by its width.


class RoiResult(NamedTuple):
    """An ROI, the BGR image that the detector received for it, and the faces in it."""

    region: Floats
    image: Pixels
    detections: list[Detection]


def crop_region(frame: Frame, region: Floats, scale: float, roll_degrees: int = 0) -> Pixels:
    """Return the view of `region` at `roll_degrees` as a BGR image, resized by `scale` and normalized in brightness."""
    size_px = max(1, round(float(region[2]) * scale)), max(1, round(float(region[3]) * scale))
    return normalize_brightness(render_view(frame, region, size_px, roll_degrees))


def detect_in_images(images: Sequence[Pixels], regions: Sequence[Floats], detector: Detector) -> list[list[Detection]]:
    """Detect faces in one batch of `images`, and map each result to the region that its image shows."""
    return [
        [map_to_region(detection, image, region) for detection in detections]
        for image, region, detections in zip(images, regions, detector.detect(images), strict=True)
    ]


def detect_in_rois(
    frame: Frame, boxes: Sequence[Floats], rolls_degrees: Sequence[int], size: RoiSize, detector: Detector
) -> list[RoiResult]:
    """Detect faces around each of `boxes`, in one batch. Each ROI is resized to suit a face that fills its box."""
    input_px = size.input_scale * detector.config.roi_face_px
    views = list(zip((expand_to_square(box, size.box_scale) for box in boxes), rolls_degrees, strict=True))
    images = [crop_region(frame, region, input_px / float(region[2]), roll) for region, roll in views]
    return [
        RoiResult(region, image, [map_to_region(detection, image, region, roll) for detection in detections])
        for (region, roll), image, detections in zip(views, images, detector.detect(images), strict=True)
    ]


def find_best_match(detections: Sequence[Detection], box: Floats, min_iou: float = MIN_MATCH_IOU) -> Detection | None:
    """Return the detection with the highest IoU with `box`, or None if that is below `min_iou`."""
    if not detections:
        return None
    ious = compute_pairwise_iou(box[None], np.array([detection.box for detection in detections]))[0]
    return detections[int(ious.argmax())] if ious.max() >= min_iou else None


def suppress_duplicates(detections: Sequence[Detection]) -> list[int]:
    """Run non-maximum suppression by intersection over minimum. Return the kept indices, by decreasing score."""
    order = sorted(range(len(detections)), key=lambda index: -detections[index].score)
    if len(order) < 2:
        return order
    boxes = np.array([detection.box for detection in detections])
    is_duplicate = compute_pairwise_iom(boxes, boxes) > NMS_IOM
    kept_indices: list[int] = []
    for index in order:
        if not is_duplicate[index, kept_indices].any():
            kept_indices.append(index)
    return kept_indices


def exclude_duplicates(detections: list[Detection], boxes: Sequence[Floats]) -> list[Detection]:
    """Return the `detections` that duplicate none of the (4,) `boxes`."""
    if not detections or not boxes:
        return detections
    ioms = compute_pairwise_iom(np.array([detection.box for detection in detections]), np.array(boxes))
    return list(itertools.compress(detections, ioms.max(axis=1) <= NMS_IOM))


def map_to_region(detection: Detection, image: Pixels, region: Floats, roll_degrees: int = 0) -> Detection:
    """Convert `detection` from pixels of `image`, the view of `region` at `roll_degrees`, to pixels of the frame."""
    scale: Floats = np.divide(region[2:], image.shape[1::-1], dtype=np.float32)
    box = np.concatenate([detection.box[:2] * scale + region[:2], detection.box[2:] * scale])
    mapped = Detection(box, detection.landmarks * scale + region[:2], detection.score)
    return rotate_detection(mapped, region, roll_degrees)
