"""State of one tracked face: its motion model, appearance gate and best crops; and IoU association.

Boxes are (4,) left, top, width and height, in displayed pixels of the frame.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import cv2
import numpy as np

from models.arrays import Doubles, Floats, Pixels
from models.boxes import compute_pairwise_iom, compute_pairwise_iou, expand_to_square
from streamer.media.types import Frame
from streamer.packs.interface import Detection
from streamer.vision.config import TrackerConfig
from streamer.vision.detection import RoiResult
from streamer.vision.face_sample import CandidateCrop, FaceCrop, compute_quality_score, crop_face
from streamer.vision.motion import AnalyzedFrame, measure_luma_change
from streamer.vision.rotation import rotate_box
from streamer.vision.signature import compute_color_distance
from streamer.vision.types import Tracklet

PATCH_PX = 10
PATCH_SCALE = 1.2  # Side of the region that a patch covers, relative to the longer side of the box.
MIN_VELOCITY_INTERVAL_S = 0.1  # Over a shorter interval, displacement is mostly detector jitter.


class Trajectory:
    """Box history of one face, with a constant-velocity motion model."""

    def __init__(self, config: TrackerConfig) -> None:
        self.times_s: list[float] = []
        self.boxes: list[Floats] = []
        self._config = config
        self._velocity_seed: tuple[float, Floats] | None = None

    def add_box(self, time_s: float, box: Floats) -> None:
        self.times_s.append(time_s)
        self.boxes.append(box)

    def seed_velocity(self, trajectories: Sequence[Trajectory]) -> None:
        """Use the nearest last box of `trajectories` to estimate the velocity, until there is a second box."""
        nearest = min(trajectories, key=lambda other: math.dist(other.boxes[-1].tolist(), self.boxes[0].tolist()))
        self._velocity_seed = nearest.times_s[-1], nearest.boxes[-1]

    def estimate_velocity(self) -> Floats:
        """Return the (2,) velocity of the box center, in pixels per second."""
        previous = (self.times_s[-2], self.boxes[-2]) if len(self.boxes) > 1 else self._velocity_seed
        if previous is None:
            return np.zeros(2, np.float32)
        previous_time_s, previous_box = previous
        change, elapsed_s = self.boxes[-1] - previous_box, self.times_s[-1] - previous_time_s
        elapsed_s = math.copysign(max(abs(elapsed_s), MIN_VELOCITY_INTERVAL_S), elapsed_s)
        return np.asarray((change[:2] + change[2:] / 2) / elapsed_s)

    def is_fast(self) -> bool:
        """Return True if the speed exceeds `fast_heights_per_s`."""
        speed = math.hypot(*self.estimate_velocity().tolist())
        return speed > self._config.fast_heights_per_s * float(self.boxes[-1][3])

    def predict_box(self, time_s: float) -> Floats:
        """Extrapolate the last box to `time_s`, which may be earlier than it."""
        limit_s = self._config.max_extrapolation_s
        offset_s = min(max(time_s - self.times_s[-1], -limit_s), limit_s)
        box = self.boxes[-1].copy()
        box[:2] += self.estimate_velocity() * (self._config.velocity_damping * offset_s)
        return box


class TrackObservation(NamedTuple):
    """A detection with the appearance features of the association gate. It keeps no reference to the frame.

    Attributes:
        time_s: Time of the frame.
        detection: In pixels of the frame.
        patch: (PATCH_PX, PATCH_PX, 3) BGR image of the head.
        thumbnail: Of the whole frame.
        signature: Of the whole frame.
    """

    time_s: float
    detection: Detection
    patch: Floats
    thumbnail: Pixels
    signature: Pixels

    @classmethod
    def from_roi(cls, analyzed: AnalyzedFrame, roi: RoiResult, detection: Detection) -> Self:
        """Take the patch from the image of `roi`, in which `detection` was found."""
        scale = len(roi.image) / float(roi.region[2])
        box = rotate_box(detection.box, roi.region, -detection.roll_degrees)
        left, top, side, _ = ((expand_to_square(box, PATCH_SCALE) - [*roi.region[:2], 0, 0]) * scale).tolist()
        head = cv2.getRectSubPix(roi.image, (max(1, round(side)),) * 2, (left + side / 2, top + side / 2))
        patch = cv2.resize(head, (PATCH_PX, PATCH_PX), interpolation=cv2.INTER_AREA)
        return cls(analyzed.time_s, detection, patch.astype(np.float32), analyzed.thumbnail, analyzed.signature)


class ActiveTracklet:
    """A tracklet that is being extended.

    Attributes:
        trajectory: Its boxes so far.
        roll_degrees: Rotation of its ROIs.
        is_missed: Whether the latest ROI detection failed to find the face.
        max_score: Highest detector score so far.
    """

    def __init__(self, tracklet_id: int, frame: Frame, observation: TrackObservation, config: TrackerConfig) -> None:
        self.trajectory = Trajectory(config)
        self.roll_degrees = observation.detection.roll_degrees
        self.is_missed = False
        self.max_score = 0.0
        self._tracklet_id = tracklet_id
        self._frame_size_px = frame.size_px
        self._config = config
        self._first_observation = self._last_observation = observation
        self._best_crop: FaceCrop | None = None
        self._emitted_crop: FaceCrop | None = None
        self._spare_crops: list[FaceCrop] = []  # By decreasing quality.
        self._best_quality_score = self._emitted_quality_score = -math.inf
        self._emitted_box_count = 0
        self.add_observation(frame, observation)

    def is_stationary(self, analyzed: AnalyzedFrame) -> bool:
        """Return True if detection can be skipped: the face was detected recently, and its pixels barely changed."""
        last = self._last_observation
        if self.is_missed or analyzed.time_s - last.time_s > self._config.max_stationary_s:
            return False
        change = measure_luma_change(last.thumbnail, analyzed.thumbnail, last.detection.box, self._frame_size_px)
        return change < self._config.max_stationary_luma_change

    def fails_gate(self, observation: TrackObservation, is_crowded: bool = False) -> bool:
        """Return True if `observation` exceeds the tracklet's age, patch distance or histogram distance limit."""
        config, first = self._config, self._first_observation
        max_patch_step = config.max_patch_step / (2 if is_crowded else 1)
        return bool(
            abs(observation.time_s - first.time_s) > config.max_tracklet_s
            or _compute_patch_distance(observation, self._last_observation, config) > max_patch_step
            or _compute_patch_distance(observation, first, config) > config.max_patch_drift
            or compute_color_distance(observation.signature, first.signature) > config.max_color_drift
        )

    def add_observation(self, frame: Frame, observation: TrackObservation) -> None:
        """Extend the tracklet, and crop the face from `frame` if it is among the best so far."""
        detection = observation.detection
        self.trajectory.add_box(observation.time_s, detection.box)
        self.is_missed, self._last_observation = False, observation
        self.max_score = max(self.max_score, detection.score)
        quality_score = compute_quality_score(detection)
        if quality_score > self._best_quality_score + self._config.min_crop_gain:
            if self._best_crop:
                self._add_spare_crop(self._best_crop)
            self._best_crop, self._best_quality_score = crop_face(frame, detection), quality_score
        elif self._needs_spare_crop(observation.time_s, quality_score):
            self._add_spare_crop(crop_face(frame, detection, with_clothing=False))

    def reverse_trajectory(self) -> None:
        """End backward tracking: put the boxes in order of time, so that the tracklet can be extended forward."""
        self.trajectory.times_s.reverse()
        self.trajectory.boxes.reverse()
        self._last_observation = self._first_observation

    def extend_last_box(self, time_s: float) -> None:
        """Repeat the last box at `time_s`, unless the face is missed or `time_s` is not later than that box."""
        if not self.is_missed and time_s > self.trajectory.times_s[-1]:
            self.trajectory.add_box(time_s, self.trajectory.boxes[-1])

    def take_update(self) -> Tracklet[FaceCrop] | None:
        """Return the boxes added since the last call, or None. Include the best crop if it gained enough quality."""
        crops = []
        if self._best_crop and self._best_quality_score > self._emitted_quality_score + self._config.min_embedding_gain:
            crops.append(self._best_crop)
            self._emitted_crop, self._emitted_quality_score = self._best_crop, self._best_quality_score
            self._best_crop = None
        start, self._emitted_box_count = self._emitted_box_count, len(self.trajectory.boxes)
        if start == self._emitted_box_count:
            return None
        return Tracklet(self._tracklet_id, self._get_track_boxes(start), crops)

    def take_candidate_crops(self) -> list[CandidateCrop]:
        """Release the crops of an ended tracklet. Return them if `take_update` has returned a crop."""
        emitted_crop, crops = self._emitted_crop, [self._emitted_crop, self._best_crop, *self._spare_crops]
        self._emitted_crop, self._best_crop, self._spare_crops = None, None, []
        if not emitted_crop:
            return []
        boxes, times_s = self._get_track_boxes(0), self.trajectory.times_s
        return [CandidateCrop(boxes[times_s.index(crop.time_s)], crop, crop is emitted_crop) for crop in crops if crop]

    def _get_track_boxes(self, start: int) -> Doubles:
        """Return the trajectory from index `start` on, as (n, 5) track boxes."""
        boxes = np.array(self.trajectory.boxes[start:]) / (self._frame_size_px * 2)
        return np.column_stack([self.trajectory.times_s[start:], boxes])

    def _needs_spare_crop(self, time_s: float, quality_score: float) -> bool:
        """Return True if a crop at `time_s` is far enough from the best one, and would be among the best spare ones."""
        config, best_crop = self._config.extra_samples, self._best_crop or self._emitted_crop
        if self._best_quality_score > config.max_quality_score:
            return False
        if best_crop and abs(time_s - best_crop.time_s) < config.min_interval_s:
            return False
        min_score = quality_score - self._config.min_crop_gain
        return sum(crop.quality_score >= min_score for crop in self._spare_crops) < config.max_spare_crops

    def _add_spare_crop(self, crop: FaceCrop) -> None:
        ranked = sorted([*self._spare_crops, crop], key=lambda spare: -spare.quality_score)
        self._spare_crops = ranked[: self._config.extra_samples.max_spare_crops]


def associate_boxes(predicted: Floats, detected: Floats, min_iou: float) -> dict[int, int]:
    """Match (n, 4) `predicted` to (m, 4) `detected` boxes by mutual best IoU. Return detected by predicted index."""
    if not len(predicted) or not len(detected):
        return {}
    ious = compute_pairwise_iou(predicted, detected)
    best_columns, best_rows = ious.argmax(1).tolist(), ious.argmax(0).tolist()
    return {
        row: column
        for row, column in enumerate(best_columns)
        if best_rows[column] == row and ious[row, column] >= min_iou
    }


def find_crowded_boxes(boxes: Floats, min_iom: float) -> list[bool]:
    """Return, for each of (n, 4) `boxes`, whether its intersection over minimum with another exceeds `min_iom`."""
    return list(((compute_pairwise_iom(boxes, boxes) > min_iom).sum(1) > 1).tolist())


def _compute_patch_distance(observation: TrackObservation, reference: TrackObservation, config: TrackerConfig) -> float:
    """Return the mean absolute patch difference relative to contrast, less an allowance for the change of pose."""
    contrast = float(cv2.meanStdDev(reference.patch)[1].max()) + config.patch_contrast_floor
    difference = cv2.norm(observation.patch, reference.patch, cv2.NORM_L1) / observation.patch.size / contrast
    pose_change = _compute_nose_offset(observation.detection) - _compute_nose_offset(reference.detection)
    return difference - min(math.hypot(*pose_change.tolist()), config.max_pose_allowance)


def _compute_nose_offset(detection: Detection) -> Floats:
    """Return the (2,) offset of the nose from the box center, in box heights: a proxy for head pose."""
    offset: Floats = (detection.landmarks[2] - detection.box[:2] - detection.box[2:] / 2) / detection.box[3]
    return offset
