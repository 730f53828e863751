"""The tracker alone, with a detector of bright squares and no embedder."""

import cv2
import numpy as np
import pytest

from streamer.counters import StageTimer
from streamer.packs.interface import Detection, DetectorConfig
from streamer.vision.config import ExtraSampleConfig, TrackerConfig
from streamer.vision.tracker import FaceTracker
from tests.support.frame_factory import FRAME_RATE, create_frames
from tests.support.packs import BatchRecorder

LANDMARK_FRACTIONS = np.array([[0.3, 0.4], [0.7, 0.4], [0.5, 0.6], [0.35, 0.8], [0.65, 0.8]], np.float32)
SIDE_PX = 80


class SquareDetector:
    config = DetectorConfig(
        min_face_px=12,
        max_face_px=400,
        roi_face_px=40,
        motion_input_px=240,
        photo_input_px=680,
        start_score=0.6,
        high_score=0.86,
    )

    def detect(self, images, with_proposals=False):
        return [self._detect_in_image(image) for image in images]

    def _detect_in_image(self, image):
        statistics = cv2.connectedComponentsWithStats((image[..., 0] > 200).astype(np.uint8))[2]
        boxes = statistics[1:, :4].astype(np.float32)
        return [Detection(box, box[:2] + LANDMARK_FRACTIONS * box[2:], 0.9) for box in boxes]


def render_squares(*lefts):
    image = np.full((360, 640, 3), 130, np.uint8)
    for left in lefts:
        image[100 : 100 + SIDE_PX, left : left + SIDE_PX] = 255
    return image


def track_squares(images, detector=None, **config):
    tracker = FaceTracker(detector or SquareDetector(), TrackerConfig(**config), StageTimer())
    for frame in create_frames(images):
        tracker.process_frame(frame)
    tracker.end_shot()
    return tracker.take_output()


def test_moving_object_yields_one_tracklet_with_one_crop():
    output = track_squares([render_squares(100 + 4 * index) for index in range(40)])
    (tracklet,) = output.tracklets
    (crop,) = tracklet.samples
    times_s, lefts = tracklet.boxes[:, :2].T
    assert len(output.times_s) == 40
    assert (times_s[0], times_s[-1]) == (0, 39 / FRAME_RATE)
    assert 640 * lefts[:-1] == pytest.approx(100 + 4 * FRAME_RATE * times_s[:-1], abs=2)
    assert crop.width_px == pytest.approx(SIDE_PX, abs=2)


@pytest.mark.parametrize(("max_tracklet_s", "expected_count"), [(8.0, 1), (2.0, 2)])
def test_max_tracklet_duration_is_configurable(max_tracklet_s, expected_count):
    assert len(track_squares([render_squares(100)] * 40, max_tracklet_s=max_tracklet_s).tracklets) == expected_count


def test_rois_of_one_frame_are_detected_in_one_batch():
    detector = BatchRecorder(SquareDetector())
    assert len(track_squares([render_squares(50, 250, 450)] * 15, detector).tracklets) == 3
    assert max(detector.batch_sizes) == 3


@pytest.mark.parametrize(("max_quality_score", "expected_count"), [(1.0, 4), (0.5, 1)])
def test_candidate_crops_are_bounded_and_lie_on_their_tracklet(max_quality_score, expected_count):
    config = TrackerConfig(extra_samples=ExtraSampleConfig(max_quality_score=max_quality_score))
    tracker = FaceTracker(SquareDetector(), config, StageTimer())
    for frame in create_frames([render_squares(100 + 4 * index) for index in range(60)]):
        tracker.process_frame(frame)
    assert not tracker.take_candidate_crops()
    tracker.end_shot()
    (tracklet,), candidates = tracker.take_output().tracklets, tracker.take_candidate_crops()
    assert [candidate.is_embedded for candidate in candidates] == [True] + [False] * (expected_count - 1)
    assert candidates[0].crop is tracklet.samples[0]
    assert all(box[0] == crop.time_s and box.tolist() in tracklet.boxes.tolist() for box, crop, _ in candidates)
    assert not tracker.take_candidate_crops()
