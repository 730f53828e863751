"""The schedule of full-frame and motion-region detection in video."""

import math
from collections.abc import Sequence

import numpy as np

from models.arrays import Floats
from streamer.media.types import Frame
from streamer.packs.interface import Detection, Detector
from streamer.vision.config import DetectionIntervals
from streamer.vision.detection import suppress_duplicates
from streamer.vision.frame_search import (
    VIDEO_LIMITS,
    compute_input_scale,
    compute_search_scale,
    detect_in_region,
    get_frame_region,
    search_frame,
    search_sideways,
)
from streamer.vision.motion import AnalyzedFrame, find_motion_region
from streamer.vision.rotation import round_to_quarter_turn
from streamer.vision.tracklet import ActiveTracklet

ROTATED_VIEW_TIMEOUT_S = 10.0  # A rotated view is searched until no face was tracked in it for this long.


class DetectionScheduler:
    """Decides when and where to detect faces that are not tracked yet: at intervals, where the frame changed.

    It searches the upright view, and the quarter turn of each rotated face that was tracked recently.
    """

    def __init__(self, detector: Detector) -> None:
        self._detector = detector
        # The latest frames of the current shot on which each type of detection ran.
        self._motion_reference: AnalyzedFrame | None = None
        self._full_frame_reference: AnalyzedFrame | None = None
        self._full_frame_time_s = -math.inf
        self._expiry_s_by_turn = {0: math.inf}

    def start_shot(self) -> None:
        """Schedule a full-frame detection for the new shot."""
        self._motion_reference = self._full_frame_reference = None

    def detect_new_faces(
        self,
        analyzed: AnalyzedFrame,
        intervals: DetectionIntervals,
        time_s: float,
        tracklets: Sequence[ActiveTracklet],
        force_motion_detection: bool,
    ) -> list[Detection]:
        """Run the full-frame or motion-region detection that is due, if any.

        Args:
            analyzed: The frame that is displayed at `time_s`.
            intervals: Minimum times between detections.
            time_s: The current time, which is later than the frame's own for a static frame.
            tracklets: The active tracklets.
            force_motion_detection: Ignore `intervals.motion_region_s`, as when a tracked face was just missed.

        Returns:
            All detected faces, including those that are already tracked, by decreasing score.
        """
        frame, config = analyzed.frame, self._detector.config
        turns_degrees = self._update_turns(tracklets, time_s)
        motion_scale = compute_input_scale(frame, config.motion_input_px)
        min_width_px = min((float(tracklet.trajectory.boxes[-1][2]) for tracklet in tracklets), default=math.inf)
        if not self._full_frame_reference:
            interval_s = intervals.roi_s  # Not 0, or a strobe light would trigger it on every frame.
        elif min_width_px * motion_scale < config.min_face_px:
            interval_s = intervals.full_frame_s / 3  # Motion-region detection would miss new faces of this size.
        else:
            interval_s = intervals.full_frame_s
        is_due = time_s - self._full_frame_time_s >= interval_s
        if is_due and _find_changed_region(self._full_frame_reference, analyzed) is not None:
            self._full_frame_reference = self._motion_reference = analyzed
            self._full_frame_time_s = frame.time_s
            return self._detect_in_full_frame(frame, turns_degrees, tracklets)
        if not self._motion_reference:
            return []
        if not force_motion_detection and time_s - self._motion_reference.time_s < intervals.motion_region_s:
            return []
        if (region := _find_changed_region(self._motion_reference, analyzed)) is None:
            return []
        self._motion_reference, region = analyzed, _add_margin(region, frame)
        return _merge_views(
            [detect_in_region(frame, region, motion_scale, turn, self._detector) for turn in turns_degrees]
        )

    def _detect_in_full_frame(
        self, frame: Frame, turns_degrees: list[int], tracklets: Sequence[ActiveTracklet]
    ) -> list[Detection]:
        detector, config = self._detector, self._detector.config
        scale = compute_search_scale(frame, config.frame_input_px, detector)
        boxes = [tracklet.trajectory.boxes[-1] for tracklet in tracklets if not tracklet.is_missed]
        views = [search_frame(frame, scale, turn, detector, VIDEO_LIMITS, boxes).faces for turn in turns_degrees]
        if turns_degrees == [0] and not boxes and not any(face.score >= config.high_score for face in views[0]):
            views.append(search_sideways(frame, config.motion_input_px, detector, VIDEO_LIMITS))
        return _merge_views(views)

    def _update_turns(self, tracklets: Sequence[ActiveTracklet], time_s: float) -> list[int]:
        """Return the quarter turns to search. A new one schedules a full-frame detection."""
        for tracklet in tracklets:
            turn_degrees = round_to_quarter_turn(tracklet.roll_degrees)
            if turn_degrees and tracklet.max_score >= self._detector.config.high_score:
                if self._expiry_s_by_turn.get(turn_degrees, -math.inf) < time_s:
                    self._full_frame_reference = None
                self._expiry_s_by_turn[turn_degrees] = time_s + ROTATED_VIEW_TIMEOUT_S
        return [turn_degrees for turn_degrees, expiry_s in self._expiry_s_by_turn.items() if expiry_s >= time_s]


def _merge_views(views: list[list[Detection]]) -> list[Detection]:
    if len(views) == 1:
        return views[0]
    detections = [detection for view in views for detection in view]
    return [detections[index] for index in suppress_duplicates(detections)]


def _find_changed_region(reference: AnalyzedFrame | None, current: AnalyzedFrame) -> Floats | None:
    if reference is None:
        return get_frame_region(current.frame)
    return find_motion_region(reference.thumbnail, current.thumbnail, current.frame.size_px)


def _add_margin(region: Floats, frame: Frame) -> Floats:
    """Expand `region` within the frame, because a face may be much larger than the part of it that moved."""
    margin_px = min(frame.size_px) / 6
    top_left = np.maximum(region[:2] - margin_px, 0)
    bottom_right = np.minimum(region[:2] + region[2:] + margin_px, frame.size_px)
    return np.concatenate([top_left, bottom_right - top_left]).astype(np.float32)
