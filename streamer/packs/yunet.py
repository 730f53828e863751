"""The YuNet face detector."""

import functools
import math
from collections.abc import Sequence

import cv2
import numpy as np
import onnxruntime as ort

from models.arrays import Floats, Pixels
from streamer.packs.interface import Detection, DetectorConfig

STRIDES = (8, 16, 32)
MIN_SCORE = 0.5
PROPOSAL_SCORE = 0.05
NMS_IOU = 0.3


class YuNetDetector:
    """`Detector` that runs `session`, a model from `optimize_yunet`."""

    config = DetectorConfig(
        min_face_px=12,
        max_face_px=400,
        roi_face_px=40,
        motion_input_px=240,
        photo_input_px=680,
        start_score=0.6,
        high_score=0.86,
        proposal_score=PROPOSAL_SCORE,
    )

    def __init__(self, session: ort.InferenceSession) -> None:
        self._session = session

    def detect(self, images: Sequence[Pixels], *, with_proposals: bool = False) -> list[list[Detection]]:
        """Return the faces in each BGR image. The model runs once per image, because their sizes differ."""
        return [self._detect_in_image(image, PROPOSAL_SCORE if with_proposals else MIN_SCORE) for image in images]

    def _detect_in_image(self, image: Pixels, min_score: float) -> list[Detection]:
        bottom_padding, right_padding = (-side % STRIDES[-1] for side in image.shape[:2])
        padded = cv2.copyMakeBorder(image, 0, bottom_padding, 0, right_padding, cv2.BORDER_CONSTANT)
        output = self._session.run(None, {"image": padded[None]})[0][0]
        # A score is the geometric mean of two probabilities, so each of them is at least `min_score` squared.
        min_logit = -math.log(min_score**-2 - 1)
        candidate_indices = (np.minimum(output[:, 0], output[:, 1]) > min_logit).nonzero()[0]
        if not len(candidate_indices):
            return []
        rows, anchors = output[candidate_indices], _build_anchors(*padded.shape[:2])[candidate_indices]
        scores = ((1 + np.exp(-rows[:, :2])).prod(1) ** -0.5).tolist()
        # Each row has seven pairs: the box center, the box size (logarithmic, so decoded separately) and the landmarks.
        points = (rows[:, 2:].reshape(-1, 7, 2) + anchors[:, None, :2]) * anchors[:, None, 2:]
        sizes = np.exp(rows[:, 4:6]) * anchors[:, 2:]
        boxes = np.concatenate([points[:, 0] - sizes / 2, sizes], axis=1)
        kept_indices = cv2.dnn.NMSBoxes(boxes.tolist(), scores, min_score, NMS_IOU)
        return [Detection(boxes[index], points[index, 2:], scores[index]) for index in kept_indices]


@functools.lru_cache(maxsize=32)
def _build_anchors(height: int, width: int) -> Floats:
    """Return the (cells, 3) grid column, grid row and stride of each row of the model's output."""
    levels = []
    for stride in STRIDES:
        rows, columns = np.indices((height // stride, width // stride)).reshape(2, -1)
        levels.append(np.column_stack([columns, rows, np.full_like(rows, stride)]))
    return np.concatenate(levels, dtype=np.float32)
