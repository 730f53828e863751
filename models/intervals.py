"""Set operations on half-open time intervals of many sources, packed into one integer axis of milliseconds."""

from typing import NamedTuple

import numpy as np

from models.arrays import Bools, Ints, expand_ranges, sort_unique

Intervals = Ints  # (n, 2) start and exclusive end. "Merged" intervals are sorted and disjoint.

_TIME_BITS = 42  # 139 years, because the times of a stream count from the Unix epoch.
_MAX_TIME_MS = (1 << _TIME_BITS) * 99 // 100


class TimeAxis:
    """Gives each source its own range of the axis, in order of source id. One axis holds 2**21 sources.

    Args:
        source_ids: (n,) ids of all sources to encode, in any order and with any repetitions.
        timed_source_ids: The videos and streams. Any other source is a photo, each page of which is 1 ms long on
            the axis and has no duration.
    """

    def __init__(self, source_ids: Ints, timed_source_ids: Ints) -> None:
        self.source_ids = sort_unique(source_ids)
        self.photo_mask: Bools = ~np.isin(self.source_ids, timed_source_ids)

    def encode_times(self, source_ids: Ints, times_ms: Ints) -> Ints:
        """Return the axis positions of `times_ms`, (n,) or (n, k), in the sources `source_ids` (n,)."""
        origins = np.searchsorted(self.source_ids, source_ids) << _TIME_BITS
        return np.asarray((np.clip(times_ms, 0, _MAX_TIME_MS).T + origins).T)

    def decode_ranges(self, intervals: Intervals) -> list[tuple[int, float, float]]:
        """Return (source_id, start_s, end_s) for each of `intervals`. In a photo, `end_s` equals `start_s`."""
        starts_ms = intervals[:, 0] % (1 << _TIME_BITS)
        starts_s, ends_s = starts_ms / 1000, (starts_ms + self.get_durations_ms(intervals)) / 1000
        return list(zip(self.get_source_ids(intervals).tolist(), starts_s.tolist(), ends_s.tolist(), strict=True))

    def get_source_ids(self, intervals: Intervals) -> Ints:
        """Return the source id (n,) of each of `intervals`."""
        return self.source_ids[get_source_indices(intervals[:, 0])]

    def get_durations_ms(self, intervals: Intervals) -> Ints:
        """Return the duration (n,) of each of `intervals`."""
        return np.where(self.photo_mask[get_source_indices(intervals[:, 0])], 0, intervals[:, 1] - intervals[:, 0])


class LabeledIntervals(NamedTuple):
    """`intervals` (n, 2), each with one of `labels` (n,), such as a person id."""

    labels: Ints
    intervals: Intervals

    def select_label(self, label: int) -> Intervals:
        """Return the intervals that have `label`."""
        return np.asarray(self.intervals[self.labels == label])


def get_source_indices(positions: Ints) -> Ints:
    """Return the index into `TimeAxis.source_ids` of each of the axis `positions`."""
    return positions >> _TIME_BITS


def merge_labeled_intervals(items: LabeledIntervals, max_gap_ms: int, barriers: Ints) -> LabeledIntervals:
    """Return the merged intervals of each label, in order of label.

    A gap of up to `max_gap_ms` is closed, unless it contains two of the sorted positions `barriers`, ends included.
    """
    if not len(items.labels):
        return items
    # The union depends only on the number of open intervals, so starts and ends can be sorted independently.
    starts, ends = (column[np.lexsort((column, items.labels))] for column in items.intervals.T)
    labels, gaps_ms = np.sort(items.labels), starts[1:] - ends[:-1]
    barrier_counts = np.searchsorted(barriers, starts[1:], "right") - np.searchsorted(barriers, ends[:-1])
    starts_run = np.concatenate([[True], (labels[1:] != labels[:-1]) | (gaps_ms > max_gap_ms) | (barrier_counts > 1)])
    return LabeledIntervals(labels[starts_run], np.column_stack([starts[starts_run], ends[np.roll(starts_run, -1)]]))


def merge_intervals(intervals: Intervals, max_gap_ms: int = 0) -> Intervals:
    """Return the merged union of `intervals`, with gaps of up to `max_gap_ms` closed."""
    items = LabeledIntervals(np.zeros(len(intervals), np.int64), intervals)
    return merge_labeled_intervals(items, max_gap_ms, np.empty(0, np.int64)).intervals


def _find_overlap_bounds(merged: Intervals, queries: Intervals) -> tuple[Ints, Ints]:
    return np.searchsorted(merged[:, 1], queries[:, 0], "right"), np.searchsorted(merged[:, 0], queries[:, 1])


def compute_overlap_mask(merged: Intervals, queries: Intervals) -> Bools:
    """Return whether each of `queries` (n, 2) overlaps `merged`."""
    first_indices, stop_indices = _find_overlap_bounds(merged, queries)
    return first_indices < stop_indices


def _intersect_rows(first: Intervals, second: Intervals) -> Intervals:
    return np.column_stack([np.maximum(first[:, 0], second[:, 0]), np.minimum(first[:, 1], second[:, 1])])


def intersect_intervals(intervals: Intervals, merged: Intervals) -> tuple[Ints, Intervals]:
    """Return the parts (m, 2) of `intervals` inside `merged`, preceded by the index (m,) that each was cut from."""
    indices, merged_indices = expand_ranges(*_find_overlap_bounds(merged, intervals))
    return indices, _intersect_rows(intervals[indices], merged[merged_indices])


def subtract_intervals(intervals: Intervals, excluded: Intervals) -> tuple[Ints, Intervals]:
    """Like `intersect_intervals`, but for the parts outside all `excluded` intervals, which need not be merged."""
    limits = np.iinfo(np.int64)
    complement = np.concatenate([[limits.min], merge_intervals(excluded).ravel(), [limits.max]]).reshape(-1, 2)
    return intersect_intervals(intervals, complement)


def find_overlaps(intervals: Intervals) -> tuple[Ints, Intervals]:
    """Return the indices (m, 2) of every overlapping pair of `intervals`, and each pair's intersection (m, 2)."""
    order = np.argsort(intervals[:, 0])
    stop_indices = np.searchsorted(intervals[order, 0], intervals[order, 1])
    pairs = order[np.column_stack(expand_ranges(np.arange(1, len(order) + 1), stop_indices))]
    return pairs, _intersect_rows(intervals[pairs[:, 0]], intervals[pairs[:, 1]])
