"""Confirms an uncertain detection, and finds its roll, by detecting again in small rotated views of its box.

The detector scores an upside-down face almost as high as an upright one, and places upright landmarks on it. Only the
comparison of the scores of several views reveals the roll.
"""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from models.arrays import Floats, Pixels
from models.boxes import expand_to_square
from streamer.media.types import Frame
from streamer.packs.interface import Detection, Detector
from streamer.vision.detection import TIGHT_ROI, RoiSize, crop_region, find_best_match, map_to_region
from streamer.vision.rotation import round_to_quarter_turn, unrotate_image

# In a view this small, the scores of right and wrong rolls differ most.
COARSE_VIEW = RoiSize(box_scale=1.7, input_scale=1.6)
ROLL_STEP_DEGREES = 30  # The score falls by about 0.1 at this distance from the true roll.
# The longer side of a matching detection, and its distance from the center, relative to the side of the view.
MIN_VIEW_COVERAGE, MAX_VIEW_OFFSET = 0.3, 0.25

# A face that is sideways or upside down stays below these scores. It scores higher in the larger input of a photo.
UNAMBIGUOUS_VIDEO_SCORE, UNAMBIGUOUS_PHOTO_SCORE = 0.91, 0.92
MIN_COARSE_SCORE = 0.2  # Most faces reach this in a badly framed view.
MIN_TURN_SCORE = 0.3  # Most faces reach this at one of the two nearest quarter turns.
PEAK_SCORE_RANGE = 0.3  # Views that score within this of the best one determine the roll.
MIN_SCORE_GAIN = 0.015  # Of a roll over the one that it replaces.
MIN_LANDMARK_TILT_DEGREES = 10  # Landmarks show about half of the true tilt.


class _View(NamedTuple):
    """The BGR `image` of a square `region`, at the roll of the `subject` that it is centered on."""

    image: Pixels
    region: Floats
    subject: Detection


def correct_roll(
    frame: Frame, detection: Detection, detector: Detector, min_rotation_degrees: int, max_scale: float = math.inf
) -> Detection | None:
    """Return the face of `detection` at its true roll, or None if that is the roll of `detection` or there is no face.

    Args:
        frame: The frame of `detection`.
        detection: A detection or a proposal.
        detector: One without a `proposal_score` always gives None.
        min_rotation_degrees: A smaller change of roll gives None.
        max_scale: Limit on the resolution that is requested from `frame`, relative to its size.
    """
    config, own_degrees = detector.config, detection.roll_degrees
    corrects_tilt = min_rotation_degrees < ROLL_STEP_DEGREES
    is_unambiguous = detection.score >= (UNAMBIGUOUS_PHOTO_SCORE if corrects_tilt else UNAMBIGUOUS_VIDEO_SCORE)
    may_be_tilted = corrects_tilt and _has_tilted_landmarks(detection)
    if config.proposal_score is None or (is_unambiguous and not may_be_tilted):
        return None

    def detect_at(around: Detection, angles_degrees: Iterable[int], size: RoiSize) -> list[Detection]:
        rolls_degrees = [own_degrees + angle for angle in angles_degrees]
        return detect_in_views(frame, around, rolls_degrees, size, detector, max_scale)

    own, *others = detect_at(detection, [0] if is_unambiguous else range(0, 360, 90), COARSE_VIEW)
    # A near tie with another turn is decided in the larger views below.
    best = max([own, *others], key=lambda view: view.score - MIN_SCORE_GAIN * (view is own))
    is_clear = min(own.score, detection.score) >= config.high_score and not may_be_tilted
    is_settled = best is own and (is_clear if corrects_tilt else own.score >= config.start_score)
    min_turn_score = MIN_TURN_SCORE if corrects_tilt else config.start_score
    if is_settled or (best.score < min_turn_score and detection.score < config.embed_score):
        return None
    # A high score is within two steps of the true roll. A lower one may be far from it.
    center_degrees, step_count = best.roll_degrees - own_degrees, 5 if best.score >= config.high_score else 12
    angles_degrees = [center_degrees + (step - step_count // 2) * ROLL_STEP_DEGREES for step in range(step_count)]
    peak = _interpolate_peak(detect_at(best, angles_degrees, COARSE_VIEW))
    angle_degrees = _wrap_angle(peak.roll_degrees - own_degrees)
    min_peak_score = max(config.start_score, own.score + MIN_SCORE_GAIN if best is own else 0.0)
    if abs(angle_degrees) < min_rotation_degrees or peak.score < min_peak_score:
        return None
    turn_degrees = round_to_quarter_turn(peak.roll_degrees) - own_degrees
    tilted, turned, current = detect_at(peak, [angle_degrees, turn_degrees, 0], TIGHT_ROI)
    # A rotated photo or video is far more common than a tilted head, and the peak is inexact.
    is_turned = turned.score + MIN_SCORE_GAIN >= tilted.score or (
        not corrects_tilt and turned.score >= config.high_score
    )
    rotated = turned if turn_degrees and is_turned else tilted
    # Successive views can drift to an adjacent face. The box of a proposal is too inexact for this test.
    is_same_face = detection.score < config.start_score or find_best_match([rotated], detection.box)
    return rotated if is_same_face and rotated.score >= max(config.high_score, current.score) else None


def confirm_proposals(
    frame: Frame, proposals: Sequence[Detection], detector: Detector, min_rotation_degrees: int, max_scale: float
) -> list[Detection]:
    """Return the faces among `proposals` that were too small for the detector. See also `correct_roll`."""
    views = [
        view
        for proposal in proposals
        for view in _render_views(frame, proposal, [proposal.roll_degrees], COARSE_VIEW, detector, max_scale)
    ]
    faces = []
    for coarse in _detect_in_strip(views, detector):
        if coarse.score >= MIN_COARSE_SCORE:
            # The box of such a proposal is inexact, so the first view may be badly framed.
            [face] = detect_in_views(frame, coarse, [coarse.roll_degrees], TIGHT_ROI, detector, max_scale)
            if face.score >= detector.config.start_score:
                face = correct_roll(frame, face, detector, min_rotation_degrees, max_scale) or face
            faces += [face] if face.score >= detector.config.embed_score else []
    return faces


def detect_in_views(
    frame: Frame,
    detection: Detection,
    rolls_degrees: Sequence[int],
    size: RoiSize,
    detector: Detector,
    max_scale: float,
) -> list[Detection]:
    """Return the best detection near the center of each view of the box of `detection`, or one with a score of 0."""
    return _detect_in_strip(_render_views(frame, detection, rolls_degrees, size, detector, max_scale), detector)


def _render_views(
    frame: Frame,
    detection: Detection,
    rolls_degrees: Sequence[int],
    size: RoiSize,
    detector: Detector,
    max_scale: float,
) -> list[_View]:
    """Render the region around `detection` once, and rotate it by each of `rolls_degrees`."""
    side_px = round(size.input_scale * detector.config.roi_face_px)
    region = expand_to_square(detection.box, size.box_scale)
    view_scale = side_px / float(region[2])
    bounds = expand_to_square(region, math.sqrt(2)) if any(roll % 90 for roll in rolls_degrees) else region
    image = crop_region(frame, bounds, min(view_scale, max_scale))
    scale = view_scale * float(bounds[2]) / len(image)
    return [
        _View(
            unrotate_image(image, (side_px, side_px), roll, scale), region, detection._replace(roll_degrees=roll % 360)
        )
        for roll in rolls_degrees
    ]


def _detect_in_strip(views: Sequence[_View], detector: Detector) -> list[Detection]:
    """Detect in the concatenation of equal-sized `views`, because each detector call has a fixed cost."""
    side_px, strip = len(views[0].image), np.vstack([view.image for view in views])
    results = [view.subject._replace(score=0.0) for view in views]
    for box, landmarks, score, _ in detector.detect([strip], with_proposals=True)[0]:
        left, top, width, height = (box / side_px).tolist()
        index = min(max(int(top + height / 2), 0), len(views) - 1)
        offset = math.hypot(left + width / 2 - 0.5, top + height / 2 - index - 0.5)
        if score > results[index].score and offset < MAX_VIEW_OFFSET and max(width, height) >= MIN_VIEW_COVERAGE:
            image, region, subject = views[index]
            origin = np.array([0, index * side_px, 0, 0], np.float32)
            in_view = Detection(box - origin, landmarks - origin[:2], score)
            results[index] = map_to_region(in_view, image, region, subject.roll_degrees)
    return results


def _interpolate_peak(views: Sequence[Detection]) -> Detection:
    """Return the best of `views`, with the score-weighted mean roll of it and its neighbors."""
    best = max(views, key=_get_score)
    angles_degrees = np.array([_wrap_angle(view.roll_degrees - best.roll_degrees) for view in views])
    weights = np.array([max(0.0, view.score - best.score + PEAK_SCORE_RANGE) for view in views])
    weights[np.abs(angles_degrees) > 2 * ROLL_STEP_DEGREES] = 0
    roll_degrees = best.roll_degrees + round(float(np.average(angles_degrees, weights=weights)))
    return best._replace(roll_degrees=roll_degrees % 360)


def _has_tilted_landmarks(detection: Detection) -> bool:
    """Return True if the eyes-to-mouth axis of `detection` is tilted in its view."""
    x, y = (detection.landmarks[3:].sum(axis=0) - detection.landmarks[:2].sum(axis=0)).tolist()
    return abs(_wrap_angle(round(math.degrees(math.atan2(-x, y))) - detection.roll_degrees)) > MIN_LANDMARK_TILT_DEGREES


def _wrap_angle(angle_degrees: int) -> int:
    """Return the equivalent of `angle_degrees` from -180 to 179."""
    return (angle_degrees + 180) % 360 - 180


def _get_score(detection: Detection) -> float:
    return detection.score
