"""Viola-Jones face detection: a coarse pyramid search proposes candidates, and a dense local search refines each.

Points and steps are complex numbers x + iy, as in `alignment`.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from models.arrays import Floats, Pixels
from models.boxes import compute_pairwise_iom
from models.descriptors.haar_cascade import HaarCascade, count_passed_stages, prepare_windows
from models.descriptors.lbp import compute_lbp_descriptor
from streamer.packs.classic.alignment import Complexes, EyeDetector, crop_face, funnel_eyes, to_grayscale, to_points
from streamer.packs.classic.cascades import read_cascade
from streamer.packs.classic.features import compute_whitened_lbp
from streamer.packs.interface import Detection, DetectorConfig

WINDOW_PX = 20
PYRAMID_SCALE_STEP = 1.2
MIN_CANDIDATE_DEPTH = 0.77  # Fraction of a cascade's stages that a candidate window must pass.
MAX_NMS_IOU = 0.3
MAX_CANDIDATE_IOM = 0.8  # A candidate that is further inside a confident detection is skipped.
# Refinement evaluates every shift up to MAX_SHIFT_PX at each of these scales and rotations.
MAX_SHIFT_PX = 3
REFINEMENT_SCALES = 1.1 ** np.arange(-2, 3)
REFINEMENT_ROTATIONS = np.radians([0, -17, 17])
TILE_PX = WINDOW_PX + 2 * MAX_SHIFT_PX
VOTE_DECAY = 0.5  # A window's vote is multiplied by this for each stage that it does not pass.
# Logistic model of a face: an intercept, and weights for the log frontal votes, the log profile votes and each eye.
BASE_LOG_ODDS, FRONTAL_WEIGHT, PROFILE_WEIGHT, EYE_WEIGHT = -4.4, 1.0, 1.8, 2.1
MIN_LOG_ODDS, CONFIDENT_LOG_ODDS = -1.5, 4.0
# The norm of the whitened LBP descriptor at which faces and false positives are equally likely, and its weight.
NEUTRAL_TEXTURE_NORM, TEXTURE_WEIGHT = 83.0, -0.4

# Relative to the center of a frontal window, in window sides.
WINDOW_LANDMARKS = np.array([-0.206 - 0.12j, 0.206 - 0.12j, 0.117j, -0.176 + 0.3j, 0.176 + 0.3j])
BOX_CENTER, BOX_SIZE = 0.03j, np.array([0.9, 1.18])
PROFILE_SCALE = 0.78  # A profile window covers more of the head.


class _PoseCascade(NamedTuple):
    cascade: HaarCascade
    direction: int  # -1 left, 0 frontal, 1 right

    def locate_face(self, center: complex, x_axis: complex) -> tuple[Floats, Floats]:
        """Return the box (4,) and landmarks (5, 2) of the face in the window with `center` and top side `x_axis`.

        Only the nose moves with `direction`, because the eye distance sets the scale of the aligned crop.
        """
        center += 0.08 * self.direction * x_axis
        x_axis *= PROFILE_SCALE if self.direction else 1
        box_center, size_px = center + BOX_CENTER * x_axis, BOX_SIZE * abs(x_axis)
        box = np.array([box_center.real - size_px[0] / 2, box_center.imag - size_px[1] / 2, *size_px], np.float32)
        return box, to_points(center + x_axis * (WINDOW_LANDMARKS + np.array([0, 0, 0.2 * self.direction, 0, 0])))


class ViolaJonesDetector:
    """Detects frontal and profile faces with OpenCV's trained cascades.

    Args:
        eye_detector: Verifies candidates that the face cascades leave uncertain.
    """

    config = DetectorConfig(
        min_face_px=20,
        max_face_px=10_000,
        roi_face_px=36,
        motion_input_px=400,
        photo_input_px=800,
        start_score=0.6,
        high_score=0.95,
    )

    def __init__(self, eye_detector: EyeDetector) -> None:
        profile = read_cascade("profileface")
        self._poses = [
            _PoseCascade(read_cascade("frontalface_alt"), 0),
            _PoseCascade(profile, -1),
            _PoseCascade(profile.flip_horizontally(), 1),
        ]
        self._eye_detector = eye_detector

    def detect(self, images: Sequence[Pixels], *, with_proposals: bool = False) -> list[list[Detection]]:
        """Return the faces in each of the BGR `images`, by descending score. It has no proposals."""
        return [self._detect_faces(to_grayscale(image)) for image in images]

    def _detect_faces(self, gray: Pixels) -> list[Detection]:
        boxes, landmarks, log_odds = np.empty((0, 4), np.float32), [], list[float]()
        for candidate in self._propose_candidates(gray):
            confident_boxes = boxes[np.greater(log_odds, CONFIDENT_LOG_ODDS)]
            if (compute_pairwise_iom(candidate[None], confident_boxes) > MAX_CANDIDATE_IOM).any():
                continue
            box, face_landmarks, face_log_odds = self._refine_candidate(gray, candidate)
            face_log_odds = self._verify_face(gray, face_landmarks[:2], face_log_odds)
            if face_log_odds > MIN_LOG_ODDS:
                boxes = np.vstack([boxes, box])
                landmarks.append(face_landmarks)
                log_odds.append(face_log_odds)
        scores = (1 / (1 + np.exp(-np.array(log_odds, np.float32)))).tolist()
        indices = cv2.dnn.NMSBoxes(boxes.tolist(), scores, 0, MAX_NMS_IOU)
        return [Detection(boxes[index], landmarks[index], scores[index]) for index in indices]

    def _propose_candidates(self, gray: Pixels) -> Floats:
        """Return candidate boxes (n, 4), frontal ones first.

        Frontal and profile boxes are suppressed separately, so that a false profile on a cheek cannot hide the face.
        """
        scored_boxes_by_pose = [[np.empty((0, 5))] for _ in self._poses]
        for level in _generate_pyramid(gray):
            windows = prepare_windows(level, WINDOW_PX, 2)
            scale = np.tile(np.divide(gray.shape, level.shape)[::-1], 2)
            for (cascade, _), scored_boxes in zip(self._poses, scored_boxes_by_pose, strict=True):
                depths = count_passed_stages(cascade, windows)
                rows, columns = np.nonzero(depths >= math.ceil(MIN_CANDIDATE_DEPTH * len(cascade.stage_ends)))
                if len(rows):
                    sides = np.full(len(rows), WINDOW_PX)
                    boxes = np.column_stack([2 * columns, 2 * rows, sides, sides]) * scale
                    scored_boxes.append(np.column_stack([boxes, depths[rows, columns]]))
        frontal, left, right = scored_boxes_by_pose
        return np.vstack(
            [_suppress_non_maxima(np.vstack(group).astype(np.float32)) for group in (frontal, left + right)]
        )

    def _refine_candidate(self, gray: Pixels, box: Floats) -> tuple[Floats, Floats, float]:
        """Return the box, landmarks and log odds that the windows around the candidate `box` vote for."""
        left, top, side_px, _ = box.tolist()
        center = complex(left + side_px / 2, top + side_px / 2)
        steps = (side_px / WINDOW_PX * np.exp(1j * REFINEMENT_ROTATIONS)[:, None] * REFINEMENT_SCALES).ravel()
        windows = prepare_windows(_render_tiles(gray, center, side_px, steps), WINDOW_PX, 1)
        shift_count = 2 * MAX_SHIFT_PX + 1
        contrasts = windows.contrasts[:, :-1].reshape(shift_count, len(steps), TILE_PX)
        contrasts[..., shift_count:] = 0  # Disables the windows that span two tiles.
        votes = []
        for cascade, _ in self._poses:
            depths = count_passed_stages(cascade, windows)[:, :-1].reshape(contrasts.shape)[..., :shift_count]
            votes.append(VOTE_DECAY ** (len(cascade.stage_ends) - depths.astype(np.float32)))
        totals = np.sum(votes, axis=(1, 2, 3))
        # The profile cascade also accepts frontal faces, and localizes them less accurately.
        pose_index = int((totals * [2, 1, 1]).argmax())
        weights = votes[pose_index] / totals[pose_index]
        offsets = np.arange(shift_count) - MAX_SHIFT_PX
        shifts = (offsets + 1j * offsets[:, None, None]) * steps[:, None]
        x_axis = WINDOW_PX * np.exp(weights.sum(axis=(0, 2)) @ np.log(steps))
        log_odds = BASE_LOG_ODDS + FRONTAL_WEIGHT * np.log1p(totals[0]) + PROFILE_WEIGHT * np.log1p(totals[1:].max())
        center += complex((weights * shifts).sum())
        return *self._poses[pose_index].locate_face(center, complex(x_axis)), float(log_odds)

    def _verify_face(self, gray: Pixels, eyes: Floats, log_odds: float) -> float:
        """Update uncertain `log_odds` by eye detection and then, if they are still uncertain, by LBP texture."""
        if MIN_LOG_ODDS - EYE_WEIGHT < log_odds < CONFIDENT_LOG_ODDS:
            eyes, eye_count = self._eye_detector.refine_eyes(gray, eyes)
            log_odds += EYE_WEIGHT * eye_count
        if MIN_LOG_ODDS < log_odds < CONFIDENT_LOG_ODDS:
            descriptor = compute_lbp_descriptor(crop_face(gray, funnel_eyes(gray, eyes)))
            texture_norm = float(np.linalg.norm(compute_whitened_lbp("lbp", descriptor[None])))
            log_odds += min(TEXTURE_WEIGHT * (texture_norm - NEUTRAL_TEXTURE_NORM), CONFIDENT_LOG_ODDS)
        return log_odds


def _suppress_non_maxima(scored_boxes: Floats) -> Floats:
    """Return the boxes (m, 4) that survive NMS, from boxes with their cascade depth (n, 5)."""
    indices = cv2.dnn.NMSBoxes(scored_boxes[:, :4].tolist(), scored_boxes[:, 4].tolist(), 0, MAX_NMS_IOU)
    return scored_boxes[list(indices), :4]


def _generate_pyramid(gray: Pixels) -> Iterator[Pixels]:
    """Yield `gray` at decreasing scales. Each level is resized from an octave of less than twice its size."""
    octave, size_px = gray, np.array(gray.shape[::-1], float)
    while size_px.min() >= WINDOW_PX:
        if 2 * size_px[0] <= octave.shape[1]:
            octave = np.asarray(cv2.resize(octave, (octave.shape[1] // 2, octave.shape[0] // 2)), np.uint8)
        yield np.asarray(cv2.resize(octave, np.rint(size_px).astype(int).tolist()), np.uint8)
        size_px /= PYRAMID_SCALE_STEP


def _render_tiles(gray: Pixels, center: complex, side_px: float, steps: Complexes) -> Pixels:
    """Return a row of tiles (TILE_PX, len(steps) * TILE_PX) around `center`.

    One pixel to the right in tile i corresponds to `steps[i]` in `gray`.
    """
    region_px, resized_px = round(2 * side_px), 3 * WINDOW_PX
    region = cv2.getRectSubPix(gray, (region_px, region_px), (center.real - 0.5, center.imag - 0.5))
    interpolation = cv2.INTER_AREA if region_px > resized_px else cv2.INTER_LINEAR
    resized = cv2.resize(region, (resized_px, resized_px), interpolation=interpolation)
    offsets = np.arange(TILE_PX) - (TILE_PX - 1) / 2
    resized_center = (resized_px - 1) / 2 * (1 + 1j)
    positions = (offsets + 1j * offsets[:, None, None]) * (steps[:, None] * resized_px / region_px) + resized_center
    coordinates = positions.astype(np.complex64).view(np.float32).reshape(TILE_PX, -1, 2)
    return np.asarray(
        cv2.remap(resized, coordinates, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE), np.uint8
    )
