"""Tracking by detection, within one chunk or stream."""

import collections
import itertools
import math
from collections.abc import Sequence

import numpy as np

from models.arrays import Floats, Pixels
from models.boxes import compute_pairwise_iom
from streamer.counters import StageTimer
from streamer.media.types import MIN_STILL_DURATION_S, Frame
from streamer.packs.interface import Detection, Detector
from streamer.vision.config import TrackerConfig
from streamer.vision.detection import TIGHT_ROI, WIDE_ROI, detect_in_rois, find_best_match, suppress_duplicates
from streamer.vision.detection_scheduler import DetectionScheduler
from streamer.vision.face_sample import CandidateCrop, FaceCrop
from streamer.vision.frame_search import VIDEO_LIMITS
from streamer.vision.motion import AnalyzedFrame, CutCandidateDetector
from streamer.vision.refinement import correct_roll
from streamer.vision.signature import SIGNATURE_SIZE
from streamer.vision.tracklet import ActiveTracklet, TrackObservation, associate_boxes, find_crowded_boxes
from streamer.vision.types import TrackerOutput, Tracklet

MAX_ENDED_TRACKLETS = 64  # Kept so that backward tracking does not duplicate their boxes.


class FaceTracker:
    """Turns frames into tracklets with face crops. It computes no embeddings.

    Each tracked face is detected again in a small ROI, a few times per second. A tracklet ends at a cut candidate or
    when its association gate fails, and carries only its best crop, so it costs one embedding.

    Attributes:
        intervals: The detection schedule. It may be replaced between frames.
    """

    def __init__(self, detector: Detector, config: TrackerConfig, timer: StageTimer) -> None:
        self.intervals = config.intervals
        self._detector = detector
        self._config = config
        self._timer = timer
        self._cut_detector = CutCandidateDetector(config.shots)
        self._scheduler = DetectionScheduler(detector)
        self._tracklet_ids = itertools.count()
        self._active: list[ActiveTracklet] = []
        self._ended = collections.deque[ActiveTracklet](maxlen=MAX_ENDED_TRACKLETS)
        self._has_fast_face = False
        self._latest_frame: AnalyzedFrame | None = None
        # The latest frames of the current shot on which detection ran.
        self._detection_frames = collections.deque[AnalyzedFrame](maxlen=config.max_backward_frames)
        self._output_times_s: list[float] = []
        self._output_signatures: list[Pixels] = []
        self._output_tracklets: list[Tracklet[FaceCrop]] = []
        self._candidate_crops: list[CandidateCrop] = []

    @property
    def pending_tracklet_count(self) -> int:
        """Number of tracklets that `take_output` would return. Each has at most one crop."""
        return len(self._output_tracklets)

    def is_detection_due(self, frame: Frame) -> bool:
        """Return True if `process_frame` would run detection on `frame` even without a cut."""
        is_fast = self._has_fast_face or self._cut_detector.has_fast_motion
        interval_s = self.intervals.fast_roi_s if is_fast else self.intervals.roi_s
        return not self._detection_frames or frame.time_s - self._detection_frames[-1].time_s >= interval_s

    def process_frame(self, frame: Frame) -> None:
        """Record the signature of the next `frame`, and run the detections that are due."""
        with self._timer.measure("shots"):
            analyzed = AnalyzedFrame.from_frame(frame)
            is_cut_candidate = self._cut_detector.process_frame(frame.time_s, analyzed.signature)
        if self._latest_frame and (is_cut_candidate or frame.size_px != self._latest_frame.frame.size_px):
            self.end_shot(frame.time_s)
        else:
            self._process_static_frame(frame.time_s)
        self._latest_frame = analyzed
        self._output_times_s.append(frame.time_s)
        self._output_signatures.append(analyzed.signature)
        if self.is_detection_due(frame):
            self._run_detection(analyzed, frame.time_s)

    def end_shot(self, end_s: float = -math.inf) -> None:
        """End and emit every tracklet. The latest frame is displayed until `end_s`, if that is known."""
        self._process_static_frame(end_s)
        for tracklet in self._active:
            if self._latest_frame:
                tracklet.extend_last_box(max(self._latest_frame.time_s, end_s - self._config.max_frame_skip_s))
            self._emit_tracklet(tracklet)
            self._candidate_crops += tracklet.take_candidate_crops()
        self._active = []
        self._detection_frames.clear()
        self._scheduler.start_shot()

    def get_visibility_cutoff(self, time_s: float) -> float:
        """Return the time before which a track must have ended to count as no longer visible at `time_s`."""
        # A stationary face is detected less often, so its last box may be older than `max_missed_s`.
        last_times_s = (tracklet.trajectory.times_s[-1] for tracklet in self._active if not tracklet.is_missed)
        return min([time_s - self._config.max_missed_s, *last_times_s])

    def take_output(self) -> TrackerOutput[FaceCrop]:
        """Return the signatures and tracklets produced since the last call."""
        signatures = np.array(self._output_signatures, np.uint8).reshape(-1, SIGNATURE_SIZE)
        output = TrackerOutput(np.array(self._output_times_s), signatures, self._output_tracklets)
        self._output_times_s, self._output_signatures, self._output_tracklets = [], [], []
        return output

    def take_candidate_crops(self) -> list[CandidateCrop]:
        """Return the best few crops of each tracklet that ended since the last call."""
        candidates, self._candidate_crops = self._candidate_crops, []
        return candidates

    def _process_static_frame(self, end_s: float) -> None:
        """If the latest frame is static until `end_s`, run the detections due by then and extend its boxes."""
        if not self._latest_frame or end_s - self._latest_frame.time_s <= MIN_STILL_DURATION_S:
            return
        self._run_detection(self._latest_frame, end_s)
        for tracklet in self._active:
            tracklet.extend_last_box(end_s - self._config.max_frame_skip_s)
            if tracklet.is_missed:
                self._end_tracklet(tracklet)
        self._active = [tracklet for tracklet in self._active if not tracklet.is_missed]

    def _run_detection(self, analyzed: AnalyzedFrame, time_s: float) -> None:
        """Update the active tracklets and start new ones, on the frame that is displayed at `time_s`."""
        with self._timer.measure("detect"):
            has_new_miss = False
            if self._detection_frames and self._detection_frames[-1] is analyzed:
                self._detection_frames.pop()  # A static frame, on which the tracklets are already up to date.
            else:
                has_new_miss = self._update_tracklets(analyzed)
            detections = self._scheduler.detect_new_faces(
                analyzed, self.intervals, time_s, self._active, force_motion_detection=has_new_miss
            )
            for detection in detections:
                if self._is_new_face(detection):
                    self._start_tracklet(analyzed, detection)
            self._detection_frames.append(analyzed)
            self._has_fast_face = any(
                tracklet.trajectory.is_fast() for tracklet in self._active if not tracklet.is_missed
            )
            if self._config.emit_incrementally:
                for tracklet in self._active:
                    if tracklet.max_score >= self._detector.config.high_score:
                        self._emit_tracklet(tracklet)

    def _update_tracklets(self, analyzed: AnalyzedFrame) -> bool:
        """Detect around each predicted box and associate the results. Return True if a face is newly missed."""
        is_stationary = [tracklet.is_stationary(analyzed) for tracklet in self._active]
        if all(is_stationary):
            return False
        predicted = np.array([tracklet.trajectory.predict_box(analyzed.time_s) for tracklet in self._active])
        is_crowded = find_crowded_boxes(predicted, self._config.crowded_iom)
        due_indices = [index for index in range(len(predicted)) if is_crowded[index] or not is_stationary[index]]
        allow_wide_roi = [not self._active[index].is_missed for index in due_indices]
        rolls_degrees = [self._active[index].roll_degrees for index in due_indices]
        results = self._observe_faces(analyzed, list(predicted[due_indices]), rolls_degrees, allow_wide_roi)
        observations = [observation for observation in results if observation]
        kept_indices = suppress_duplicates([observation.detection for observation in observations])
        observations = [observations[index] for index in sorted(kept_indices)]
        detected = np.array([observation.detection.box for observation in observations])
        matches = associate_boxes(predicted, detected, self._config.min_association_iou)

        tracklets, self._active, has_new_miss = self._active, [], False
        for index, tracklet in enumerate(tracklets):
            observation = observations[matches[index]] if index in matches else None
            if index not in due_indices:
                self._active.append(tracklet)
            elif observation and not tracklet.fails_gate(observation, is_crowded[index]):
                tracklet.add_observation(analyzed.frame, observation)
                self._active.append(tracklet)
            elif observation and observation.detection.score >= self._detector.config.start_score:
                self._end_tracklet(tracklet)
                if observation.detection.score < self._detector.config.high_score:
                    observation = self._observe_rotated_face(analyzed, observation.detection) or observation
                successor = self._create_tracklet(analyzed, observation)
                successor.trajectory.seed_velocity([tracklet.trajectory])
                self._active.append(successor)
            else:
                has_new_miss |= not tracklet.is_missed
                self._record_miss(tracklet, analyzed.time_s)
        return has_new_miss

    def _record_miss(self, tracklet: ActiveTracklet, time_s: float) -> None:
        """Keep a missed `tracklet` active for `max_missed_s`, then end it."""
        # A stationary face was still present on the frames where its detection was skipped.
        tracklet.extend_last_box(time_s - self.intervals.roi_s - self._config.max_frame_skip_s)
        tracklet.is_missed = True
        if time_s - tracklet.trajectory.times_s[-1] < self._config.max_missed_s:
            self._active.append(tracklet)
        else:
            self._end_tracklet(tracklet)

    def _start_tracklet(self, analyzed: AnalyzedFrame, detection: Detection) -> None:
        """Confirm `detection` in an ROI, and start a tracklet that reaches back to the face's first appearance."""
        allow_wide_roi = detection.score >= self._detector.config.embed_score
        [observation] = self._observe_faces(analyzed, [detection.box], [detection.roll_degrees], [allow_wide_roi])
        # A face at a wrong roll may score high in the whole frame, and not at all in the smaller input of an ROI.
        proposal = observation.detection if observation else detection._replace(score=0.0)
        observation = self._observe_rotated_face(analyzed, proposal) or observation
        if not observation or not self._is_new_face(observation.detection):
            return
        # A missed tracklet at this position would compete with the new one for the face.
        for other in list(self._active):
            if self._is_duplicate(observation.detection.box, other.trajectory.boxes[-1:]):
                self._active.remove(other)
                self._end_tracklet(other)
        tracklet = self._create_tracklet(analyzed, observation)
        self._track_backward(tracklet)
        self._active.append(tracklet)
        # This may be a missed face that moved out of its ROI, in which case the miss gives its velocity.
        if missed_trajectories := [other.trajectory for other in self._active if other.is_missed]:
            tracklet.trajectory.seed_velocity(missed_trajectories)

    def _observe_rotated_face(self, analyzed: AnalyzedFrame, detection: Detection) -> TrackObservation | None:
        """Observe the face of `detection` at its true roll. Return None unless that is far from its present roll."""
        rotated = correct_roll(analyzed.frame, detection, self._detector, VIDEO_LIMITS.min_rotation_degrees)
        return self._observe_faces(analyzed, [rotated.box], [rotated.roll_degrees], [False])[0] if rotated else None

    def _track_backward(self, tracklet: ActiveTracklet) -> None:
        """Extend a new `tracklet` through the earlier detection frames. Each gate failure emits a separate tracklet."""
        tracklets = [tracklet]
        for analyzed in reversed(self._detection_frames):
            predicted_box = tracklets[-1].trajectory.predict_box(analyzed.time_s)
            [observation] = self._observe_faces(analyzed, [predicted_box], [tracklet.roll_degrees], [True])
            if not observation or self._was_tracked(analyzed.time_s, observation.detection.box):
                break
            if tracklets[-1].fails_gate(observation):
                tracklets.append(self._create_tracklet(analyzed, observation))
            else:
                tracklets[-1].add_observation(analyzed.frame, observation)
        tracklet.reverse_trajectory()
        for earlier_tracklet in tracklets[1:]:
            earlier_tracklet.reverse_trajectory()
            self._end_tracklet(earlier_tracklet)

    def _observe_faces(
        self,
        analyzed: AnalyzedFrame,
        boxes: Sequence[Floats],
        rolls_degrees: Sequence[int],
        allow_wide_roi: Sequence[bool],
    ) -> list[TrackObservation | None]:
        """Return the best observation around each of `boxes`, in a view at its roll, or None.

        Where the tight ROI gives no score of at least `start_score` and `allow_wide_roi` is set, the wide ROI is
        searched too.
        """
        observations: list[TrackObservation | None] = [None] * len(boxes)
        scores = [-math.inf] * len(boxes)
        indices = list(range(len(boxes)))
        for roi_size in (TIGHT_ROI, WIDE_ROI):
            due_boxes, due_rolls = [boxes[index] for index in indices], [rolls_degrees[index] for index in indices]
            rois = detect_in_rois(analyzed.frame, due_boxes, due_rolls, roi_size, self._detector)
            for index, roi in zip(indices, rois, strict=True):
                detection = find_best_match(roi.detections, boxes[index], self._config.min_association_iou)
                if detection and detection.score > scores[index]:
                    observations[index] = TrackObservation.from_roi(analyzed, roi, detection)
                    scores[index] = detection.score
            start_score = self._detector.config.start_score
            indices = [index for index in indices if allow_wide_roi[index] and scores[index] < start_score]
            if not indices:
                break
        return observations

    def _is_new_face(self, detection: Detection) -> bool:
        tracked_boxes = [tracklet.trajectory.boxes[-1] for tracklet in self._active if not tracklet.is_missed]
        is_confident = detection.score >= self._detector.config.start_score
        return is_confident and not self._is_duplicate(detection.box, tracked_boxes)

    def _was_tracked(self, time_s: float, box: Floats) -> bool:
        """Return True if an active or recently ended tracklet covers `box` at `time_s`."""
        trajectories = (tracklet.trajectory for tracklet in [*self._active, *self._ended])
        tracked_boxes = [
            trajectory.boxes[trajectory.times_s.index(time_s)]
            for trajectory in trajectories
            if time_s in trajectory.times_s
        ]
        return self._is_duplicate(box, tracked_boxes)

    def _is_duplicate(self, box: Floats, other_boxes: Sequence[Floats]) -> bool:
        if not other_boxes:
            return False
        return bool(compute_pairwise_iom(box[None], np.array(other_boxes)).max() > self._config.duplicate_iom)

    def _create_tracklet(self, analyzed: AnalyzedFrame, observation: TrackObservation) -> ActiveTracklet:
        return ActiveTracklet(next(self._tracklet_ids), analyzed.frame, observation, self._config)

    def _end_tracklet(self, tracklet: ActiveTracklet) -> None:
        self._emit_tracklet(tracklet)
        self._candidate_crops += tracklet.take_candidate_crops()
        self._ended.append(tracklet)

    def _emit_tracklet(self, tracklet: ActiveTracklet) -> None:
        if tracklet.max_score >= self._detector.config.embed_score and (update := tracklet.take_update()):
            self._output_tracklets.append(update)
