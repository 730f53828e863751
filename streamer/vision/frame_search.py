"""Coarse-to-fine search of a whole frame for faces of every size and roll.

One pass at reduced scale gives detections and proposals: responses too weak to count as faces. Small and rotated faces
are among the proposals, so only these are examined at higher resolution and in rotated views.
"""

import functools
import itertools
import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from models.arrays import Floats, Pixels
from streamer.media.types import Frame
from streamer.packs.interface import Detection, Detector
from streamer.vision.detection import crop_region, exclude_duplicates, map_to_region, suppress_duplicates
from streamer.vision.refinement import confirm_proposals, correct_roll
from streamer.vision.rotation import get_face_width, is_sideways, round_to_quarter_turn, transpose_box

MAX_UPSCALE = 1.5
MIN_SEARCH_SCALE = 0.25  # At this scale, a face 40 pixels wide still gives a proposal.
MAX_TURN_SEARCH_SCALE = 0.6  # Above it, a rotated face 40 pixels wide gives a proposal in the upright view.
MAX_REFINEMENT_ZOOM = 2.8  # Relative to the search scale. More would decode a photo again for a false proposal.
SMALL_FACE_RATIO = 1.5  # A face narrower than this multiple of `min_face_px` triggers a pass at twice the scale.
# A rotated face scores higher the larger it is, so a proposal needs a score per pixel of width, within bounds.
MIN_SCORE_PER_PX, MIN_ROTATED_SCORE, MAX_REQUIRED_SCORE = 0.004, 0.1, 0.3
MIN_BUDGET_MEGAPIXELS = 0.2  # A smaller input gets as many examinations as one of this size.
MIN_PIXELS_PER_PROPOSAL = 12_000
MAX_TILE_PX = 1280  # Bounds the detector's memory.
TILE_OVERLAP_PX = 128  # A larger face that a tile's border cuts is found in the next pyramid level.


class SearchLimits(NamedTuple):
    """Which proposals of a pass are examined. Counts are of false ones, per megapixel of the detector's input.

    Attributes:
        small_count: Of proposals near the detector's lower size limit.
        rotated_count: Of larger proposals.
        min_score_among_faces: Score that a larger proposal needs in a frame that has other faces.
        min_width_px: A small face that is narrower in the frame is not searched for.
        min_rotation_degrees: A smaller error in the roll of a face is left to the alignment by landmarks.
    """

    small_count: int
    rotated_count: int
    min_score_among_faces: float
    min_width_px: int
    min_rotation_degrees: int


PHOTO_LIMITS = SearchLimits(
    small_count=16, rotated_count=12, min_score_among_faces=0.26, min_width_px=16, min_rotation_degrees=15
)
# A tracklet keeps its roll while the head tilts back and forth, so only a large rotation is corrected.
VIDEO_LIMITS = SearchLimits(
    small_count=12, rotated_count=8, min_score_among_faces=0.35, min_width_px=30, min_rotation_degrees=40
)


class SearchResult(NamedTuple):
    """The faces in a frame, and the proposals that are neither small nor rotated faces."""

    faces: list[Detection]
    proposals: list[Detection]


def search_photo(frame: Frame, detector: Detector, *, is_camera_photo: bool = False) -> SearchResult:
    """Search the photo `frame`, again at the dominant roll of its faces, and determine the roll of each face.

    A small rotated face gives no proposal. So a photo without a clear face is searched at every quarter turn, unless it
    `is_camera_photo`, whose orientation is known.
    """
    config = detector.config
    scale = compute_search_scale(frame, config.photo_input_px, detector)

    @functools.cache
    def search_at_turn(turn_degrees: int) -> SearchResult:
        return _search_and_correct_rolls(frame, scale, turn_degrees, detector, PHOTO_LIMITS)

    def has_clear_face() -> bool:
        return any(face.score >= config.high_score for face in faces)

    faces, proposals = search_at_turn(0)
    if config.proposal_score is None:
        return SearchResult(faces, proposals)
    if not has_clear_face():
        faces += search_sideways(frame, config.frame_input_px, detector, PHOTO_LIMITS)
    for turn_degrees in (180, 90, 270) if scale < MAX_TURN_SEARCH_SCALE and not is_camera_photo else ():
        if not has_clear_face():
            faces += [face for face in search_at_turn(turn_degrees).faces if face.score >= config.high_score]
    turn_counts = Counter(round_to_quarter_turn(face.roll_degrees) for face in faces if face.score >= config.high_score)
    for turn_degrees, count in turn_counts.items():
        if turn_degrees:
            rotated = search_at_turn(turn_degrees)
            if count > turn_counts[0]:  # The photo itself is rotated, so weak detections in the first view are false.
                faces = [face for face in faces if face.score >= config.high_score] + rotated.faces
                proposals = rotated.proposals
            else:
                faces += [face for face in rotated.faces if face.score >= config.high_score]
    faces = [faces[index] for index in suppress_duplicates(faces)]
    return SearchResult(faces, exclude_duplicates(proposals, [face.box for face in faces]))


def search_frame(
    frame: Frame,
    scale: float,
    roll_degrees: int,
    detector: Detector,
    limits: SearchLimits,
    known_boxes: Sequence[Floats] = (),
) -> SearchResult:
    """Search `frame` from `scale` down, and at twice `scale` if it has faces near the detector's lower size limit.

    Args:
        frame: The frame to search.
        scale: Result of `compute_search_scale`.
        roll_degrees: The quarter turn of the view.
        detector: The detector.
        limits: Which proposals are examined.
        known_boxes: (4,) boxes of faces, on which no proposal is examined.
    """
    result = _search_at_scale(frame, scale, roll_degrees, detector, limits, known_boxes, with_pyramid=True)
    if scale >= 1 or not any(_is_small(face, scale, detector) for face in result.faces):
        return result
    known_boxes = [*known_boxes, *(face.box for face in result.faces)]
    fine = _search_at_scale(frame, 2 * scale, roll_degrees, detector, limits, known_boxes, with_pyramid=False)
    faces = result.faces + fine.faces
    return SearchResult([faces[index] for index in suppress_duplicates(faces)], result.proposals)


def search_sideways(frame: Frame, input_px: float, detector: Detector, limits: SearchLimits) -> list[Detection]:
    """Return the clear faces in a view of `frame` at 90 degrees, with the area of a square of side `input_px`.

    Some sideways faces give no proposal in the upright view. In this one they are upright or upside down, and do.
    """
    if detector.config.proposal_score is None:
        return []
    limits = limits._replace(rotated_count=limits.rotated_count // 2)
    faces = _search_and_correct_rolls(frame, compute_input_scale(frame, input_px), 90, detector, limits).faces
    return [face for face in faces if face.score >= detector.config.high_score]


def compute_input_scale(frame: Frame, input_px: float) -> float:
    """Return the scale that gives `frame` the area of a square of side `input_px`, up to MAX_UPSCALE."""
    return min(MAX_UPSCALE, input_px / math.sqrt(math.prod(frame.size_px)))


def compute_search_scale(frame: Frame, input_px: float, detector: Detector) -> float:
    """Return `compute_input_scale`, but at least MIN_SEARCH_SCALE if `detector` has proposals."""
    return max(compute_input_scale(frame, input_px), MIN_SEARCH_SCALE if detector.config.proposal_score else 0.0)


def detect_in_region(
    frame: Frame, region: Floats, scale: float, roll_degrees: int, detector: Detector
) -> list[Detection]:
    """Detect faces in `region` of `frame`, resized by `scale`, in a view at the quarter turn `roll_degrees`."""
    region = transpose_box(region) if is_sideways(roll_degrees) else region
    image = crop_region(frame, region, scale, roll_degrees)
    return [map_to_region(detection, image, region, roll_degrees) for detection in detector.detect([image])[0]]


def get_frame_region(frame: Frame) -> Floats:
    """Return the (4,) region that covers `frame`."""
    return np.array([0, 0, *frame.size_px], np.float32)


def _search_and_correct_rolls(
    frame: Frame, scale: float, roll_degrees: int, detector: Detector, limits: SearchLimits
) -> SearchResult:
    faces, proposals = search_frame(frame, scale, roll_degrees, detector, limits)
    arguments = detector, limits.min_rotation_degrees, MAX_REFINEMENT_ZOOM * max(scale, MIN_SEARCH_SCALE)
    return SearchResult([correct_roll(frame, face, *arguments) or face for face in faces], proposals)


def _search_at_scale(
    frame: Frame,
    scale: float,
    roll_degrees: int,
    detector: Detector,
    limits: SearchLimits,
    known_boxes: Sequence[Floats],
    *,
    with_pyramid: bool,
) -> SearchResult:
    config = detector.config
    region = transpose_box(get_frame_region(frame)) if is_sideways(roll_degrees) else get_frame_region(frame)
    pyramid = [crop_region(frame, region, scale, roll_degrees)]
    while with_pyramid and (min(shape := pyramid[-1].shape[:2]) > config.max_face_px or max(shape) > MAX_TILE_PX):
        pyramid.append(_halve_image(_halve_image(pyramid[-1])))
    detections = [
        map_to_region(detection, image, region, roll_degrees)
        for image in pyramid
        for detection in _detect_in_tiles(image, detector)
    ]
    faces = [detection for detection in detections if detection.score >= config.start_score]
    faces = [faces[index] for index in suppress_duplicates(faces)]
    if config.proposal_score is None:
        return SearchResult(faces, [])

    known_boxes = [*known_boxes, *(face.box for face in faces)]
    proposals = exclude_duplicates([item for item in detections if item.score < config.start_score], known_boxes)
    proposals.sort(key=lambda proposal: -proposal.score)
    has_faces = bool(known_boxes)
    small_faces = _find_small_faces(frame, proposals, scale, detector, limits)
    proposals = exclude_duplicates(proposals, [face.box for face in small_faces])
    rotated_faces, rejected = _find_rotated_faces(frame, proposals, scale, detector, limits, has_faces=has_faces)
    faces += small_faces + rotated_faces
    return SearchResult([faces[index] for index in suppress_duplicates(faces)], rejected)


def _find_small_faces(
    frame: Frame, proposals: list[Detection], scale: float, detector: Detector, limits: SearchLimits
) -> list[Detection]:
    """Examine the small ones of the sorted `proposals` at higher resolution, until a batch of them has no face."""
    config = detector.config
    # Far below full resolution, even a face of twice the detector's limit may have lost its features.
    max_width_px = (config.roi_face_px if scale < 0.5 else SMALL_FACE_RATIO * config.min_face_px) / scale
    candidates = (proposal for proposal in proposals if limits.min_width_px <= get_face_width(proposal) < max_width_px)
    faces: list[Detection] = []
    for batch in itertools.batched(candidates, _compute_budget(frame, scale, limits.small_count), strict=False):
        confirmed = confirm_proposals(frame, batch, detector, limits.min_rotation_degrees, MAX_REFINEMENT_ZOOM * scale)
        if not confirmed:
            break
        faces += confirmed
    return faces


def _find_rotated_faces(
    frame: Frame,
    proposals: list[Detection],
    scale: float,
    detector: Detector,
    limits: SearchLimits,
    *,
    has_faces: bool,
) -> SearchResult:
    """Examine the larger ones of the sorted `proposals` in rotated views; fewer of them if the frame `has_faces`."""
    budget, result = _compute_budget(frame, scale, limits.rotated_count), SearchResult([], [])
    min_score = limits.min_score_among_faces if has_faces else MIN_ROTATED_SCORE
    for proposal in proposals:
        if len(result.proposals) - len(result.faces) >= budget or proposal.score < min_score:
            break
        expected_score = min(MIN_SCORE_PER_PX * get_face_width(proposal) * scale, MAX_REQUIRED_SCORE)
        if _is_small(proposal, scale, detector) or proposal.score < expected_score:
            continue
        if face := correct_roll(frame, proposal, detector, limits.min_rotation_degrees, MAX_REFINEMENT_ZOOM * scale):
            result.faces.append(face)
        else:
            result.proposals.append(proposal)
    return result


def _compute_budget(frame: Frame, scale: float, count_per_megapixel: int) -> int:
    """Return the number of false proposals to examine in a pass over `frame` at `scale`: at least 1."""
    return max(1, round(count_per_megapixel * max(math.prod(frame.size_px) * scale**2 / 1e6, MIN_BUDGET_MEGAPIXELS)))


def _detect_in_tiles(image: Pixels, detector: Detector) -> list[Detection]:
    """Return the detections and proposals in `image`, except for those that the border between two tiles cuts."""
    detections = []
    image_size_px = np.array(image.shape[1::-1])
    for (left, right), (top, bottom) in itertools.product(*map(_split_axis, image_size_px.tolist())):
        start, stop = np.array([left, top], np.float32), np.array([right, bottom], np.float32)
        margin_px = TILE_OVERLAP_PX / 16
        lower = np.where(start > 0, start + margin_px, -np.inf)
        upper = np.where(stop < image_size_px, stop - margin_px, np.inf)
        [results] = detector.detect([tile := image[top:bottom, left:right]], with_proposals=True)
        # Texture gives hundreds of proposals, of which only the best are examined.
        count = (
            sum(result.score >= detector.config.start_score for result in results)
            + tile[..., 0].size // MIN_PIXELS_PER_PROPOSAL
        )
        for box, landmarks, score, _ in sorted(results, key=lambda result: -result.score)[:count]:
            corner = box[:2] + start
            if (corner >= lower).all() and (corner + box[2:] <= upper).all():
                detections.append(Detection(np.concatenate([corner, box[2:]]), landmarks + start, score))
    return detections


def _halve_image(image: Pixels) -> Pixels:
    height_px, width_px = image.shape[:2]
    return np.asarray(cv2.resize(image, (-(-width_px // 2), -(-height_px // 2))), np.uint8)


def _split_axis(length_px: int) -> list[tuple[int, int]]:
    """Return the starts and stops of the fewest intervals of at most MAX_TILE_PX that overlap by TILE_OVERLAP_PX."""
    span_px = length_px - TILE_OVERLAP_PX
    count = max(1, math.ceil(span_px / (MAX_TILE_PX - TILE_OVERLAP_PX)))
    return [(span_px * index // count, span_px * (index + 1) // count + TILE_OVERLAP_PX) for index in range(count)]


def _is_small(detection: Detection, scale: float, detector: Detector) -> bool:
    return get_face_width(detection) * scale < SMALL_FACE_RATIO * detector.config.min_face_px
