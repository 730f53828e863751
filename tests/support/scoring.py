"""Scores of extracted tracks and cuts against ground truth, for the accuracy tests and the benchmarks."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from models.boxes import MIN_MATCH_IOU, compute_iou, interpolate_boxes

TRACK_TOLERANCE_S = 0.05
CUT_TOLERANCE_S = 0.13


class TrackingScore(NamedTuple):
    appearance_recall: float  # Fraction of the required appearances that are at least half covered.
    time_recall: float  # Fraction of their annotated boxes that are covered.
    mixed_count: int  # Tracks that cover at least two boxes each of several people.
    false_positive_count: int  # Tracks that cover no annotated box.
    track_count: int


def compute_coverage_mask(track_boxes, true_boxes):
    """Return, for each of the (m, 5) `true_boxes`, whether the (n, 5) `track_boxes` match it at its time."""
    times_s = true_boxes[:, 0]
    start_s, end_s = track_boxes[0, 0] - TRACK_TOLERANCE_S, track_boxes[-1, 0] + TRACK_TOLERANCE_S
    ious = compute_iou(interpolate_boxes(track_boxes, times_s), true_boxes[:, 1:])
    return (times_s >= start_s) & (times_s <= end_s) & (ious >= MIN_MATCH_IOU)


def score_tracks(track_boxes, ground_truth):
    """Score the (n, 5) boxes of each track against appearances: dicts of `person`, `boxes` and `required`."""
    box_counts_by_track = [Counter() for _ in track_boxes]
    coverage_masks = []
    for appearance in ground_truth:
        true_boxes = np.array(appearance["boxes"])
        matches = np.array([compute_coverage_mask(boxes, true_boxes) for boxes in track_boxes], bool)
        matches = matches.reshape(len(track_boxes), len(true_boxes))
        for box_counts, count in zip(box_counts_by_track, matches.sum(1).tolist(), strict=True):
            box_counts[appearance["person"]] += count
        if appearance["required"]:
            coverage_masks.append(matches.any(0))
    return TrackingScore(
        appearance_recall=float(np.mean([mask.mean() >= 0.5 for mask in coverage_masks])),
        time_recall=float(np.concatenate(coverage_masks).mean()),
        mixed_count=sum(sum(count >= 2 for count in box_counts.values()) > 1 for box_counts in box_counts_by_track),
        false_positive_count=sum(not box_counts.total() for box_counts in box_counts_by_track),
        track_count=len(track_boxes),
    )


def compute_cut_f1(cuts_s, transitions):
    """Return the F1 score of `cuts_s` against (start_s, end_s) `transitions`. A second cut in one counts as false."""
    true_positive_count = sum(
        any(start_s - CUT_TOLERANCE_S <= cut_s <= end_s + CUT_TOLERANCE_S for cut_s in cuts_s)
        for start_s, end_s in transitions
    )
    return 2 * true_positive_count / (len(cuts_s) + len(transitions))
