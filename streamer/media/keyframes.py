"""Finds the keyframe before any time of a video, without reading all of a file that has no index."""

import bisect
import contextlib
import itertools
from collections.abc import Generator
from pathlib import Path

import av
from av.container import InputContainer

from streamer.media.chunks import FILE_START, MAX_REORDER_DELAY_S, Keyframe, find_start_keyframe, scan_keyframes
from streamer.media.demuxer import Demuxer, open_video

_MAX_DURATION_ERROR_S = 0.5
_SEEK_BACKOFFS_S = (1.5, 12.0, 60.0)
_SEEK_MARGIN_BYTES = 1 << 17  # A keyframe may start inside a container packet.


class KeyframeFinder:
    """Looks up keyframes in the container's index, by bisection of its timestamps, or else in a cached scan.

    Args:
        path: The video file.
        duration_s: The duration that indexing measured. If the first and last timestamps of an MPEG transport or
            program stream are this far apart, it has no discontinuity, which allows bisection.
    """

    def __init__(self, path: Path, duration_s: float | None = None) -> None:
        self._resources = contextlib.ExitStack()
        self._container, self._stream = self._resources.enter_context(open_video(path))
        self._demuxer = Demuxer(self._container, self._stream)
        self._can_bisect = duration_s is not None and _spans_duration(self._container, self._stream, duration_s)
        self._scanned = [FILE_START]
        self._scan = self._resources.enter_context(contextlib.closing(_scan_file(path)))

    def close(self) -> None:
        """Close the video file."""
        self._resources.close()

    def find_keyframe(self, time_s: float) -> Keyframe:
        """Return the keyframe to decode from to reach `time_s`."""
        if self._demuxer.is_indexed:
            return find_start_keyframe(self._demuxer, time_s)
        max_time_s = time_s - (MAX_REORDER_DELAY_S if self._demuxer.has_decode_order_times else 0.0)
        if self._can_bisect and (keyframe := self._bisect_keyframe(max_time_s)):
            return keyframe
        while self._scanned[-1].time_s <= max_time_s and (keyframe := next(self._scan, None)):
            if keyframe.time_s > self._scanned[-1].time_s:
                self._scanned.append(keyframe)
        return self._scanned[max(0, bisect.bisect(self._scanned, max_time_s, key=lambda item: item.time_s) - 1)]

    def _bisect_keyframe(self, max_time_s: float) -> Keyframe | None:
        for backoff_s in itertools.takewhile(lambda backoff_s: backoff_s < max_time_s, _SEEK_BACKOFFS_S):
            with contextlib.suppress(av.FFmpegError):
                self._container.seek(self._demuxer.to_seek_offset(max_time_s - backoff_s), stream=self._stream)
                packets = itertools.takewhile(lambda packet: packet.time_s <= max_time_s, self._demuxer.read_packets())
                keyframes = [
                    Keyframe(time_s, keyframe_id, max(0, keyframe_id - _SEEK_MARGIN_BYTES))
                    for packet, time_s, keyframe_id in packets
                    if keyframe_id is not None and packet.dts is not None
                ]
                if keyframes:
                    return keyframes[-1]
        return None


def _spans_duration(container: InputContainer, stream: av.VideoStream, duration_s: float) -> bool:
    if container.format.name not in ("mpeg", "mpegts") or stream.start_time is None or not stream.duration:
        return False
    end_s = float((stream.start_time + stream.duration) * (stream.time_base or 0))
    return abs(end_s - (container.start_time or 0) / av.time_base - duration_s) <= _MAX_DURATION_ERROR_S


def _scan_file(path: Path) -> Generator[Keyframe]:
    with open_video(path) as (container, stream):
        yield from scan_keyframes(Demuxer(container, stream))
