"""Interval operations agree with the same operations on sets of milliseconds."""

import itertools

import numpy as np
import pytest

from models.intervals import (
    LabeledIntervals,
    find_overlaps,
    intersect_intervals,
    merge_intervals,
    merge_labeled_intervals,
    subtract_intervals,
)


def draw_intervals(rng):
    """Return up to 7 random, possibly overlapping intervals."""
    starts_ms = rng.integers(0, 60, rng.integers(0, 8))
    return np.column_stack([starts_ms, starts_ms + rng.integers(1, 15, len(starts_ms))])


def to_millisecond_set(intervals):
    return {time_ms for start_ms, end_ms in intervals.tolist() for time_ms in range(start_ms, end_ms)}


@pytest.mark.parametrize("seed", range(20))
def test_interval_operations_match_set_operations(seed):
    rng = np.random.default_rng(seed)
    first, second = draw_intervals(rng), draw_intervals(rng)
    first_set, second_set = to_millisecond_set(first), to_millisecond_set(second)
    assert to_millisecond_set(intersect_intervals(first, merge_intervals(second))[1]) == first_set & second_set
    assert to_millisecond_set(subtract_intervals(first, second)[1]) == first_set - second_set
    assert np.diff(merge_intervals(first)).sum() == len(first_set)


@pytest.mark.parametrize("seed", range(10))
def test_find_overlaps_returns_each_overlapping_pair_once(seed):
    intervals = draw_intervals(np.random.default_rng(seed))
    sets = [set(range(*interval)) for interval in intervals]
    expected = [
        ([first, second], sets[first] & sets[second])
        for first, second in itertools.combinations(range(len(sets)), 2)
        if sets[first] & sets[second]
    ]
    pairs, overlaps = find_overlaps(intervals)
    assert (
        sorted((sorted(pair), set(range(*row))) for pair, row in zip(pairs.tolist(), overlaps, strict=True)) == expected
    )


@pytest.mark.parametrize(("barriers", "is_closed"), [([], True), ([12], True), ([10, 15], False), ([9, 15], True)])
def test_gap_is_closed_within_a_label_unless_it_has_two_barriers(barriers, is_closed):
    items = LabeledIntervals(np.array([2, 1, 1]), np.array([[20, 30], [15, 20], [0, 10]]))
    merged = merge_labeled_intervals(items, 5, np.array(barriers, np.int64))
    assert merged.select_label(1).tolist() == ([[0, 20]] if is_closed else [[0, 10], [15, 20]])
    assert merged.select_label(2).tolist() == [[20, 30]]
