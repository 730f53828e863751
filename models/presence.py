"""Converts tracks to the intervals in which their faces are on screen.

A track stores the times of its first and last box. Detection runs only a few times per second, so those times are near
the edges of an appearance but not on them. All times here are positions on a `TimeAxis`.
"""

from typing import NamedTuple

import numpy as np

from models.arrays import Bools, Ints
from models.intervals import Intervals

# A track that starts or ends this near a cut extends to it. The tracker's last box precedes a cut by at most 150 ms.
MAX_SNAP_MS = 200
# A face can be in view for this long outside its track: one detection interval, and the frames that are not decoded.
DETECTION_MARGIN_MS = 350


class TrackTimes(NamedTuple):
    """The stored times of n tracks.

    Attributes:
        box_times: (n, 2) times of the first and last box.
        exact_mask: (n, 2) True where the time was given by the user or is that of a photo, and needs no correction.
        frame_durations_ms: (n,) duration of one frame of the track's source.
    """

    box_times: Ints
    exact_mask: Bools
    frame_durations_ms: Ints


def _find_shots(box_times: Ints, boundaries: Ints) -> tuple[Ints, Ints]:
    """Return the index of the last of `boundaries` at or before each track, and of the first one after it."""
    start_indices, end_indices = np.searchsorted(boundaries, box_times.T, "right")
    return start_indices - 1, end_indices


def compute_shown_intervals(tracks: TrackTimes, boundaries: Ints) -> Intervals:
    """Return the best estimate (n, 2) of when each track is on screen, which lasts at least one frame.

    `boundaries` are the sorted cuts and the start and end of each file. They must enclose all tracks.
    """
    first, last = tracks.box_times.T
    shot_starts, shot_ends = (boundaries[indices] for indices in _find_shots(tracks.box_times, boundaries))
    starts = np.where(~tracks.exact_mask[:, 0] & (first - shot_starts <= MAX_SNAP_MS), shot_starts, first)
    reaches_end = shot_ends - last <= np.maximum(MAX_SNAP_MS, tracks.frame_durations_ms)
    ends = np.where(reaches_end, shot_ends, last + tracks.frame_durations_ms)
    exact_ends = np.where(last > first, last, first + tracks.frame_durations_ms)
    return np.column_stack([starts, np.where(tracks.exact_mask[:, 1], exact_ends, ends)])


def compute_possible_intervals(tracks: TrackTimes, boundaries: Ints, transitions: Intervals) -> Intervals:
    """Return the intervals (n, 2) outside which each track's face is not on screen.

    Args:
        tracks: The tracks.
        boundaries: As for `compute_shown_intervals`, with shape (m,).
        transitions: (m, 2) interval around each boundary in which either shot may be visible. Empty for an exact cut.
    """
    shown = compute_shown_intervals(tracks, boundaries)
    before, after = (transitions[indices] for indices in _find_shots(tracks.box_times, boundaries))
    starts, ends = shown[:, 0] - DETECTION_MARGIN_MS, shown[:, 1] + DETECTION_MARGIN_MS
    starts = np.where(starts < before[:, 1], before[:, 0], starts)
    ends = np.where(ends > after[:, 0], after[:, 1], ends)
    return np.where(tracks.exact_mask, shown, np.column_stack([starts, ends]))
