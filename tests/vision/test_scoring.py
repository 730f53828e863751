"""The scorers that the benchmarks and the accuracy tests rely on."""

import numpy as np

from tests.support.scoring import TrackingScore, compute_cut_f1, score_tracks


def create_boxes(start_s, end_s, left=0.1):
    return np.array([[time_s, left, 0.1, 0.2, 0.2] for time_s in range(start_s, end_s + 1)], float)


GROUND_TRUTH = [
    {"person": "A", "required": True, "boxes": create_boxes(0, 3)},
    {"person": "B", "required": True, "boxes": create_boxes(4, 7)},
]


def test_track_covering_two_people_counts_as_mixed():
    expected = TrackingScore(1.0, 0.75, mixed_count=1, false_positive_count=0, track_count=1)
    assert score_tracks([create_boxes(0, 5)], GROUND_TRUTH) == expected


def test_track_at_wrong_position_counts_as_false_positive():
    expected = TrackingScore(0.5, 0.5, mixed_count=0, false_positive_count=1, track_count=2)
    assert score_tracks([create_boxes(0, 3), create_boxes(4, 7, left=0.6)], GROUND_TRUTH) == expected


def test_transition_is_matched_at_most_once():
    assert compute_cut_f1([1.0, 1.5, 9.0], [[1.0, 2.0], [5.0, 5.0]]) == 2 / 5
