import numpy as np

from streamer.vision.config import TrackerConfig
from streamer.vision.tracklet import Trajectory, associate_boxes, find_crowded_boxes

CONFIG = TrackerConfig()


def create_boxes(*lefts):
    return np.array([[left, 0, 100, 100] for left in lefts], np.float32)


def create_trajectory(*points):
    trajectory = Trajectory(CONFIG)
    for time_s, left in points:
        trajectory.add_box(time_s, create_boxes(left)[0])
    return trajectory


def test_association_matches_highest_iou():
    assert associate_boxes(create_boxes(0, 300), create_boxes(310, 900, 10), CONFIG.min_association_iou) == {0: 2, 1: 0}


def test_association_uses_each_detection_once():
    assert associate_boxes(create_boxes(0, 50), create_boxes(40), CONFIG.min_association_iou) == {1: 0}


def test_association_rejects_low_iou():
    assert associate_boxes(create_boxes(0), create_boxes(95), CONFIG.min_association_iou) == {}


def test_only_overlapping_boxes_are_crowded():
    assert find_crowded_boxes(create_boxes(0, 50, 145), CONFIG.crowded_iom) == [True, True, False]


def test_predict_box_extrapolates_forward():
    assert 70 < create_trajectory((0.0, 0), (0.2, 40)).predict_box(0.4)[0] <= 80


def test_predict_box_extrapolates_backward():
    assert 0 <= create_trajectory((0.4, 80), (0.2, 40)).predict_box(0.0)[0] < 10


def test_seed_velocity_uses_nearest_trajectory():
    trajectory = create_trajectory((0.2, 40))
    trajectory.seed_velocity([create_trajectory((0.0, 500)), create_trajectory((0.0, 0))])
    assert trajectory.is_fast()
    assert trajectory.estimate_velocity().tolist() == [200, 0]
