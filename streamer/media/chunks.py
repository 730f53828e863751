"""Finds keyframes, and splits a video at them into independently decodable chunks."""

import contextlib
import itertools
import math
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import av

from streamer.media.demuxer import Demuxer, open_video
from streamer.media.types import Chunk

# Each chunk targets a fraction of the remaining duration. Long chunks come first and minimize the overhead at
# boundaries; short chunks come last and let the workers finish together.
_REMAINING_DURATION_FRACTION = 1 / 3
_MIN_TARGET_DURATION_S = 5.0
_MAX_TARGET_DURATION_S = 30.0
_MAX_TARGET_DURATION_ABOVE_HD_S = 10.0
_MIN_CHUNK_DURATION_S = _MIN_TARGET_DURATION_S / 2
_MAX_HD_PIXELS = 2048 * 1152
_MAX_LINEAR_SEARCH_S = 3600
# With timestamps in decode order, a keyframe is presented a few frames after its packet's time.
MAX_REORDER_DELAY_S = 1.0
_SEEK_BACKOFFS_S = (0, 1, 10)


class Keyframe(NamedTuple):
    """A position at which decoding can start."""

    time_s: float
    keyframe_id: int | None
    seek_offset: int | None  # At or before the keyframe.

    def to_open_ended_chunk(self) -> Chunk:
        """Return the chunk from this keyframe to the end of the video."""
        return Chunk(self.time_s, math.inf, self.seek_offset, self.keyframe_id)


FILE_START = Keyframe(0.0, None, None)


def plan_chunks(path: str | Path) -> list[Chunk]:
    """Return consecutive chunks that cover the video at `path`.

    An indexed file costs one seek per chunk. Any other file is demuxed completely, but not decoded.
    """
    with open_video(path) as (container, stream):
        demuxer = Demuxer(container, stream)
        is_above_hd = stream.cctx.width * stream.cctx.height > _MAX_HD_PIXELS
        max_duration_s = _MAX_TARGET_DURATION_ABOVE_HD_S if is_above_hd else _MAX_TARGET_DURATION_S
        if (end_s := demuxer.declared_duration_s) is not None:
            boundaries = list(_seek_boundaries(demuxer, end_s, max_duration_s))
        else:
            keyframes = list(scan_keyframes(demuxer))
            end_s = demuxer.demuxed_duration_s
            boundaries = list(_select_boundaries(keyframes, end_s, max_duration_s))
    return [
        Chunk(start.time_s, end.time_s, start.seek_offset, start.keyframe_id, end.keyframe_id)
        for start, end in itertools.pairwise([FILE_START, *boundaries, Keyframe(round(end_s, 6), None, None)])
    ]


def find_start_keyframe(demuxer: Demuxer, time_s: float) -> Keyframe:
    """Return the keyframe to decode from to reach `time_s`. A file without an index is demuxed up to that time."""
    max_time_s = time_s - (MAX_REORDER_DELAY_S if demuxer.has_decode_order_times else 0.0)
    if demuxer.is_indexed:
        candidates = (
            _seek_keyframe(demuxer, max_time_s - backoff_s) for backoff_s in _SEEK_BACKOFFS_S if max_time_s > backoff_s
        )
        start = next((keyframe for keyframe in candidates if keyframe and keyframe.time_s <= max_time_s), FILE_START)
    else:
        earlier_keyframes = itertools.takewhile(lambda keyframe: keyframe.time_s <= max_time_s, scan_keyframes(demuxer))
        start = [FILE_START, *earlier_keyframes][-1]
    return start if start.time_s > 0 else FILE_START


def scan_keyframes(demuxer: Demuxer) -> Iterator[Keyframe]:
    """Yield every keyframe by demuxing the file sequentially."""
    previous_keyframe_id = None
    for _, time_s, keyframe_id in demuxer.read_packets():
        if keyframe_id is not None:
            # A byte offset may fall inside a container packet, so seek to the previous keyframe instead.
            yield Keyframe(time_s, keyframe_id, keyframe_id if demuxer.is_indexed else previous_keyframe_id)
            previous_keyframe_id = keyframe_id


def _seek_keyframe(demuxer: Demuxer, target_s: float) -> Keyframe | None:
    """Return the keyframe that the container's index gives for `target_s`, or None if the seek fails."""
    if not demuxer.is_seekable:
        return None
    seek_offset = demuxer.to_seek_offset(target_s)
    with contextlib.suppress(av.FFmpegError):
        demuxer.seek(seek_offset)
        for _, time_s, keyframe_id in demuxer.read_packets():
            if keyframe_id is not None:
                return Keyframe(time_s, keyframe_id, seek_offset)
    return None


def _compute_target_duration_s(start_s: float, end_s: float, max_duration_s: float) -> float:
    return min(max_duration_s, max(_MIN_TARGET_DURATION_S, (end_s - start_s) * _REMAINING_DURATION_FRACTION))


def _is_valid_boundary(keyframe: Keyframe, start_s: float, end_s: float) -> bool:
    return start_s + _MIN_CHUNK_DURATION_S <= keyframe.time_s <= end_s - _MIN_CHUNK_DURATION_S


def _seek_boundaries(demuxer: Demuxer, end_s: float, max_duration_s: float) -> Iterator[Keyframe]:
    start_s = target_s = 0.0
    while (target_s := target_s + _compute_target_duration_s(target_s, end_s, max_duration_s)) < end_s:
        keyframe = _seek_keyframe(demuxer, target_s)
        if keyframe is None or keyframe.time_s > end_s - _MIN_CHUNK_DURATION_S:
            return
        if _is_valid_boundary(keyframe, start_s, end_s):
            yield keyframe
            start_s = target_s = keyframe.time_s
        elif target_s - start_s > _MAX_LINEAR_SEARCH_S:
            # A corrupt header can declare a duration of years, so continue with exponential steps.
            target_s += target_s - start_s


def _select_boundaries(keyframes: list[Keyframe], end_s: float, max_duration_s: float) -> Iterator[Keyframe]:
    start_s = 0.0
    for keyframe in keyframes:
        target_s = start_s + _compute_target_duration_s(start_s, end_s, max_duration_s)
        if keyframe.time_s >= target_s and _is_valid_boundary(keyframe, start_s, end_s):
            yield keyframe
            start_s = keyframe.time_s
