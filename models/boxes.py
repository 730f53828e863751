"""Box geometry, and spatial and temporal overlap of tracks.

A box is left, top, width and height. Track boxes are (n, 5) rows of a time in seconds and a box, in order of time.
"""

from collections.abc import Iterator, Mapping, Set

import numpy as np

from models.arrays import Doubles, Floats

# Tracks on either side of a cut may touch in time without sharing a frame.
MIN_COOCCURRENCE_S = 0.1
# Boxes of two adjacent heads overlap slightly; two boxes of the same face overlap far more.
MAX_DISTINCT_IOU = 0.2
MIN_MATCH_IOU = 0.3


def compute_intersection_area(first: Doubles | Floats, second: Doubles | Floats) -> Doubles:
    """Return the (...) intersection areas of two broadcastable (..., 4) arrays of boxes."""
    top_left = np.maximum(first[..., :2], second[..., :2])
    bottom_right = np.minimum(first[..., :2] + first[..., 2:], second[..., :2] + second[..., 2:])
    return np.asarray(np.maximum(bottom_right - top_left, 0).prod(axis=-1))


def compute_iou(first: Doubles | Floats, second: Doubles | Floats) -> Doubles:
    """Return the (...) intersection over union of two broadcastable (..., 4) arrays of boxes."""
    intersection = compute_intersection_area(first, second)
    union = first[..., 2:].prod(axis=-1) + second[..., 2:].prod(axis=-1) - intersection
    return np.asarray(intersection / np.maximum(union, 1e-12))


def compute_pairwise_iou(first: Doubles | Floats, second: Doubles | Floats) -> Doubles:
    """Return the (n, m) intersection over union of (n, 4) and (m, 4) boxes."""
    return compute_iou(first[:, None], second[None])


def compute_pairwise_iom(first: Floats, second: Floats) -> Doubles:
    """Return the (n, m) intersection over minimum area of (n, 4) and (m, 4) boxes: 1 if one contains the other."""
    min_area = np.minimum((first[:, 2] * first[:, 3])[:, None], second[:, 2] * second[:, 3])
    return np.asarray(compute_intersection_area(first[:, None], second[None]) / min_area)


def expand_to_square(box: Floats, scale: float) -> Floats:
    """Return the square with the center of the (4,) `box` and `scale` times its longer side."""
    left, top, width, height = box.tolist()
    side = scale * max(width, height)
    return np.array([left + (width - side) / 2, top + (height - side) / 2, side, side], np.float32)


def normalize_box(box_px: Floats, size_px: tuple[int, int]) -> tuple[float, float, float, float]:
    """Convert a (4,) box in pixels to fractions of an image whose width and height are `size_px`."""
    left, top, width, height = box_px.tolist()
    return left / size_px[0], top / size_px[1], width / size_px[0], height / size_px[1]


def interpolate_boxes(boxes: Doubles, times_s: Doubles) -> Doubles:
    """Interpolate (n, 5) track `boxes` linearly at (m,) `times_s`. Return (m, 4), constant beyond the track's ends."""
    return np.stack([np.interp(times_s, boxes[:, 0], boxes[:, column]) for column in range(1, 5)], axis=1)


def split_boxes(boxes: Doubles, time_s: float) -> tuple[Doubles, Doubles]:
    """Split (n, 5) track `boxes` at `time_s`. Both parts include the interpolated row at `time_s`."""
    boundary = np.concatenate([[time_s], interpolate_boxes(boxes, np.array([time_s]))[0]])[None]
    return np.vstack([boxes[boxes[:, 0] < time_s], boundary]), np.vstack([boundary, boxes[boxes[:, 0] > time_s]])


def measure_match_duration(first: Doubles, second: Doubles, min_iou: float = MIN_MATCH_IOU) -> float | None:
    """Return the seconds for which two (n, 5) tracks overlap, or None if their median IoU is below `min_iou`."""
    duration_s, ious = _sample_temporal_overlap(first, second)
    return duration_s if len(ious) and np.median(ious) >= min_iou else None


def find_cooccurring_pairs(
    boxes_by_track: Mapping[int, Doubles], new_track_ids: Set[int]
) -> Iterator[tuple[int, int, float]]:
    """Find pairs of tracks that are visible at the same time in different positions.

    Args:
        boxes_by_track: (n, 5) track boxes of one source, by track id.
        new_track_ids: Only pairs with at least one of these tracks are reported.

    Yields:
        The lower track id, the higher track id and the duration of the co-occurrence in seconds (0 in a photo).
    """
    boxes_by_track = {track_id: boxes for track_id, boxes in boxes_by_track.items() if len(boxes)}
    # The faces of one page of a photo all have the same, single time.
    if len({time_s for boxes in boxes_by_track.values() for time_s in (boxes[0, 0], boxes[-1, 0])}) == 1:
        yield from (pair for pair in _find_photo_pairs(boxes_by_track) if not new_track_ids.isdisjoint(pair[:2]))
        return
    visible_ids: list[int] = []
    for track_id, boxes in sorted(boxes_by_track.items(), key=lambda item: item[1][0, 0]):
        min_end_s = boxes[0, 0] + MIN_COOCCURRENCE_S
        visible_ids = [other_id for other_id in visible_ids if boxes_by_track[other_id][-1, 0] >= min_end_s]
        for other_id in visible_ids:
            if track_id in new_track_ids or other_id in new_track_ids:
                duration_s, ious = _sample_temporal_overlap(boxes, boxes_by_track[other_id])
                if duration_s >= MIN_COOCCURRENCE_S and ious.min() <= MAX_DISTINCT_IOU:
                    yield min(track_id, other_id), max(track_id, other_id), duration_s
        visible_ids.append(track_id)


def _find_photo_pairs(boxes_by_track: Mapping[int, Doubles]) -> Iterator[tuple[int, int, float]]:
    track_ids = sorted(boxes_by_track)
    boxes = np.array([boxes_by_track[track_id][0, 1:] for track_id in track_ids])
    is_distinct = np.triu(compute_pairwise_iou(boxes, boxes) <= MAX_DISTINCT_IOU, 1)
    return ((track_ids[first], track_ids[second], 0.0) for first, second in zip(*np.nonzero(is_distinct), strict=True))


def _sample_temporal_overlap(first: Doubles, second: Doubles) -> tuple[float, Doubles]:
    """Return the seconds for which both tracks exist, and their IoU at up to 64 evenly spaced times in that range."""
    start_s, end_s = max(first[0, 0], second[0, 0]), min(first[-1, 0], second[-1, 0])
    if end_s < start_s:
        return 0.0, np.empty(0)
    times_s = np.linspace(start_s, end_s, min(2 + int(4 * (end_s - start_s)), 64))
    return float(end_s - start_s), compute_iou(interpolate_boxes(first, times_s), interpolate_boxes(second, times_s))
