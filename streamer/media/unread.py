"""Finds the parts of a chunk that have no decoded frame."""

import math
from pathlib import Path

import numpy as np

from models.arrays import Doubles
from streamer.media.demuxer import Demuxer, open_video
from streamer.media.types import Chunk

_MIN_GAP_S = 0.2  # Frame skipping causes shorter gaps.
_DEFAULT_FRAME_DURATION_S = 0.04


def find_unread_ranges(path: Path, chunk: Chunk, times_s: Doubles, end_s: float | None) -> list[tuple[float, float]]:
    """Return the (start_s, end_s) ranges of `chunk` without video. In a file's last chunk, one ends at infinity.

    Args:
        path: The video file.
        chunk: The chunk that was decoded.
        times_s: (n,) times of its decoded frames.
        end_s: End time of the last frame, or None if the chunk is corrupt.
    """
    chunk_end_s = math.inf if chunk.end_keyframe_id is None else chunk.end_s
    if not len(times_s):
        return [(chunk.start_s, chunk_end_s)]
    ranges_s = [(chunk.start_s, float(times_s[0]))] if times_s[0] - chunk.start_s > _MIN_GAP_S else []
    steps_s = np.diff(times_s) if len(times_s) > 1 else np.array([_DEFAULT_FRAME_DURATION_S])
    is_intact_end = end_s is not None and chunk.end_keyframe_id is None
    intervals_s = np.column_stack(
        [times_s + steps_s.min(), [*times_s[1:], -math.inf if is_intact_end else chunk_end_s]]
    )
    gaps_s = [(start_s, stop_s) for start_s, stop_s in intervals_s.tolist() if stop_s - start_s > _MIN_GAP_S]
    if gaps_s and (end_s is None or not _can_hold_still_images(path)):
        ranges_s += gaps_s
    return [*ranges_s, (end_s, math.inf)] if end_s is not None and is_intact_end else ranges_s


def _can_hold_still_images(path: Path) -> bool:
    """Return False for a broadcast container, where a gap means lost packets even if no error is reported."""
    with open_video(path) as (container, stream):
        return Demuxer(container, stream).is_indexed
