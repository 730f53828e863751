"""The first pass of a redaction: detection in every frame, and verification of the faces that may stay visible."""

import bisect
import dataclasses
import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from models.arrays import Doubles, Floats, Pixels
from models.boxes import compute_iou, compute_pairwise_iom, interpolate_boxes, normalize_box
from streamer.media.types import Frame
from streamer.packs.interface import Detection, Detector, Pack
from streamer.protocol.replies import RedactionPlan, Track
from streamer.vision.detection import NMS_IOM
from streamer.vision.face_sample import crop_face, estimate_yaw
from streamer.vision.frame_search import (
    PHOTO_LIMITS,
    compute_input_scale,
    compute_search_scale,
    detect_in_region,
    get_frame_region,
    search_frame,
    search_photo,
)

MIN_SCORE = 0.4  # Indexing starts a track at 0.6.
NO_TRACK = -1
# The results of a verification. A profile or a blurred face matches nobody, and is INCONCLUSIVE.
CONFIRMED, INCONCLUSIVE, CONTRADICTED = 1, 0, -1
FACE_DTYPE = np.dtype([("time_s", "f8"), ("box", "f4", 4), ("score", "f4"), ("track_id", "i8"), ("verdict", "i1")])

_VIDEO_INPUT_PX = 720
_PHOTO_INPUT_PX = 2000
_ROTATED_INPUT_PX = 360
_ROLLS_DEGREES = (90, 180, 270)
_MAX_ALTERNATING_INTERVAL_S = 0.1  # At longer frame intervals, padding does not span a cycle of `_ROLLS_DEGREES`.
_MIN_ROTATED_SCORE = 0.7  # A rotated view of an upright scene has more false positives.
_LIMITS = PHOTO_LIMITS._replace(min_width_px=8, min_rotation_degrees=40)
_MIN_TRACK_IOU = 0.4
_TRACK_MARGIN_S = 0.5  # Indexing may find a face a few frames after it appears.
_VERIFICATION_INTERVAL_S = 0.2
_MIN_UNVERIFIED_IOU = 0.6  # A face that has moved further since its last verification is verified again.
_MAX_FRONTAL_YAW = 0.25
_MISMATCH_RATIO = 0.5  # Of `min_link_similarity`. A clear face that is less similar belongs to another person.


class FaceScan(NamedTuple):
    """The times of the scanned frames, and their faces as FACE_DTYPE rows with boxes in fractions of the frame."""

    times_s: Doubles
    faces: np.ndarray


class _SensitiveDetector:
    """`Detector` that reports the detections of `detector` down to MIN_SCORE as faces."""

    def __init__(self, detector: Detector) -> None:
        self.config = dataclasses.replace(detector.config, start_score=MIN_SCORE)
        self._detector = detector

    def detect(self, images: Sequence[Pixels], *, with_proposals: bool = False) -> list[list[Detection]]:
        results = self._detector.detect(images, with_proposals=True)
        return [[face for face in faces if with_proposals or face.score >= MIN_SCORE] for faces in results]


def scan_frames(frames: Iterable[Frame], plan: RedactionPlan, pack: Pack) -> FaceScan:
    """Return the faces in `frames`. One that coincides with a visible track of `plan` has that track's id."""
    verifier, times_s, rows = _TrackVerifier(plan, pack), list[float](), []
    for frame in frames:
        is_photo = plan["source"]["kind"] == "photo"
        faces = _detect_in_photo(frame, pack.detector) if is_photo else _detect_in_video(frame, pack.detector, times_s)
        faces = _remove_duplicates(faces, pack.detector.config.start_score)
        boxes = np.array([normalize_box(face.box, frame.size_px) for face in faces]).reshape(-1, 4)
        matches = verifier.verify_faces(frame, faces, boxes)
        times_s.append(frame.time_s)
        rows += [
            (frame.time_s, boxes[face_index], face.score, *matches.get(face_index, (NO_TRACK, INCONCLUSIVE)))
            for face_index, face in enumerate(faces)
        ]
    return FaceScan(np.array(times_s), np.array(rows, FACE_DTYPE))


def _detect_in_video(frame: Frame, detector: Detector, previous_times_s: list[float]) -> list[Detection]:
    """Search the upright view, which finds most rotated faces too, and the rotated views: in turn, or all of them."""
    scale = compute_search_scale(frame, _VIDEO_INPUT_PX, detector)
    faces = search_frame(frame, scale, 0, _SensitiveDetector(detector), _LIMITS).faces
    rolls_degrees: Sequence[int] = _ROLLS_DEGREES
    if previous_times_s and frame.time_s - previous_times_s[-1] <= _MAX_ALTERNATING_INTERVAL_S:
        rolls_degrees = [_ROLLS_DEGREES[len(previous_times_s) % len(_ROLLS_DEGREES)]]
    rotated_scale = compute_input_scale(frame, _ROTATED_INPUT_PX)
    for roll_degrees in rolls_degrees:
        rotated_faces = detect_in_region(frame, get_frame_region(frame), rotated_scale, roll_degrees, detector)
        faces += [face for face in rotated_faces if face.score >= _MIN_ROTATED_SCORE]
    return faces


def _detect_in_photo(frame: Frame, detector: Detector) -> list[Detection]:
    """Search as indexing does, then at a higher resolution with a lower threshold, and in every rotated view."""
    scale = compute_search_scale(frame, _PHOTO_INPUT_PX, detector)
    faces = search_photo(frame, detector).faces
    faces += search_frame(frame, scale, 0, _SensitiveDetector(detector), _LIMITS).faces
    for roll_degrees in _ROLLS_DEGREES:
        rotated_faces = search_frame(frame, scale, roll_degrees, detector, _LIMITS).faces
        faces += [face for face in rotated_faces if face.score >= _MIN_ROTATED_SCORE]
    return faces


def _remove_duplicates(faces: list[Detection], weak_score: float) -> list[Detection]:
    """Run non-maximum suppression. A face inside a much larger one is kept, unless it scores below `weak_score`."""
    kept: list[Detection] = []
    for face in sorted(faces, key=lambda face: -face.score):
        boxes = np.array([other.box for other in kept]).reshape(-1, 4)
        is_inside = compute_pairwise_iom(face.box[None], boxes)[0] > NMS_IOM
        is_part = (face.score < weak_score) & (face.box[2:].prod() < boxes[:, 2:].prod(axis=1))
        if not (is_inside & (is_part | (compute_iou(face.box[None], boxes) > _MIN_TRACK_IOU))).any():
            kept.append(face)
    return kept


class _TrackVerifier:
    """Matches detections to the visible tracks, and compares them with the reference embeddings of the plan."""

    def __init__(self, plan: RedactionPlan, pack: Pack) -> None:
        self._pack, self._cuts_s, self._references = pack, plan["cuts_s"], plan["references"]
        self._tracks = [(track, np.array(track["boxes"])) for track in plan["visible"]]
        normalize = pack.embedder.normalize_embedding
        self._embeddings = np.array([normalize(np.array(row["embedding"], np.float32)) for row in self._references])
        self._last_verified: dict[int, tuple[float, Doubles]] = {}

    def verify_faces(self, frame: Frame, faces: list[Detection], boxes: Doubles) -> dict[int, tuple[int, int]]:
        """Return (track id, verdict) by index into `faces`, whose (n, 4) `boxes` are fractions of `frame`."""
        time_s, matches = frame.time_s, dict[int, tuple[int, int]]()
        nearby_tracks = [item for item in self._tracks if faces and self._is_near_track(item[0], time_s)]
        for track, track_boxes in sorted(nearby_tracks, key=lambda item: _get_distance_s(item[0], time_s)):
            ious = compute_iou(interpolate_boxes(track_boxes, np.array([time_s])), boxes)
            index = int(ious.argmax())
            if ious[index] < _MIN_TRACK_IOU or index in matches:
                continue
            is_outside = _get_distance_s(track, time_s) > 0
            last_time_s, last_box = self._last_verified.get(track["id"], (-math.inf, boxes[index]))
            is_due = time_s - last_time_s >= _VERIFICATION_INTERVAL_S
            verdict = INCONCLUSIVE
            if is_outside or is_due or compute_iou(last_box, boxes[index]) < _MIN_UNVERIFIED_IOU:
                verdict = self._verify_face(frame, faces[index], track)
                self._last_verified[track["id"]] = time_s, boxes[index]
            if verdict == CONFIRMED or not is_outside:
                matches[index] = track["id"], verdict
        return matches

    def _is_near_track(self, track: Track, time_s: float) -> bool:
        if (distance_s := _get_distance_s(track, time_s)) > _TRACK_MARGIN_S:
            return False
        middle_s = (track["start_s"] + track["end_s"]) / 2
        return not distance_s or bisect.bisect(self._cuts_s, time_s + 1e-3) == bisect.bisect(self._cuts_s, middle_s)

    def _verify_face(self, frame: Frame, face: Detection, track: Track) -> int:
        if not self._references:
            return INCONCLUSIVE
        embedder, crop = self._pack.embedder, crop_face(frame, face, with_clothing=False)
        embedding = embedder.embed([crop.image], [crop.detection.landmarks])[0]
        similarities: Floats = self._embeddings @ embedder.normalize_embedding(embedding)
        # A predicted track is no evidence for its own name.
        is_own = [
            row["person"] == track["person"] and (row["track"] != track["id"] or track["named_by"] == "answer")
            for row in self._references
        ]
        own_similarity = similarities[is_own].max(initial=-1)
        covered_similarity = similarities[[row["covered"] for row in self._references]].max(initial=-1)
        threshold = embedder.config.min_link_similarity
        if max(own_similarity, covered_similarity) >= threshold:
            return CONFIRMED if own_similarity > covered_similarity else CONTRADICTED
        is_frontal = estimate_yaw(face.landmarks) <= _MAX_FRONTAL_YAW
        is_clear = is_frontal and face.score >= self._pack.detector.config.high_score
        return CONTRADICTED if is_clear and own_similarity < _MISMATCH_RATIO * threshold else INCONCLUSIVE


def _get_distance_s(track: Track, time_s: float) -> float:
    """Return the time from `time_s` to the track, or 0 inside it. Track times are rounded to milliseconds."""
    return max(0.0, track["start_s"] - time_s - 1e-3, time_s - track["end_s"] + 1e-3 * (track["end_s"] > 0))
