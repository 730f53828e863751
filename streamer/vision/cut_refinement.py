"""Finds the exact frame of each cut that follows skipped frames, by decoding those frames."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from models.arrays import Doubles, Pixels
from streamer.media.chunks import find_start_keyframe
from streamer.media.decoder import TIME_TOLERANCE_S, ChunkReader
from streamer.media.demuxer import Demuxer, open_video
from streamer.media.types import Chunk, Frame
from streamer.vision.motion import AnalyzedFrame
from streamer.vision.shots import MAX_SKIPPED_S, find_cut_mask
from streamer.vision.signature import compute_distance


class CutRefiner:
    """Dates the cuts of `chunk` of the video at `path` to the frame.

    The tracker never receives the skipped frames, so the tracks do not depend on which of them were decoded.
    """

    def __init__(self, path: Path, chunk: Chunk) -> None:
        self._path = path
        self._chunk = chunk
        self._signatures_by_time: dict[float, Pixels] = {}

    def add_skipped_frame(self, frame: Frame) -> None:
        """Record a skipped `frame` that was decoded anyway, which saves decoding again from the previous keyframe."""
        self._signatures_by_time[frame.time_s] = AnalyzedFrame.from_frame(frame).signature

    def refine_times(self, times_s: Doubles, signatures: Pixels) -> Doubles:
        """Return `times_s` with the two frames around each cut moved to the last and first frame of their shots.

        Args:
            times_s: (n,) times of the frames that were not skipped.
            signatures: (n, SIGNATURE_SIZE) their signatures.
        """
        indices = np.flatnonzero(find_cut_mask(times_s, signatures)).tolist() if len(times_s) > 1 else []
        self._decode_gaps([times_s[index - 1 : index + 1].tolist() for index in indices])
        refined_times_s = times_s.copy()
        for index in indices:
            for time_s in self._list_skipped_times(*times_s[index - 1 : index + 1]):
                signature = self._signatures_by_time[time_s]
                earlier_distance, later_distance = compute_distance(signatures[index - 1 : index + 1], signature)
                if later_distance < earlier_distance:
                    refined_times_s[index] = time_s
                    break
                refined_times_s[index - 1] = time_s
        return refined_times_s

    def _list_skipped_times(self, start_s: float, end_s: float) -> list[float]:
        return sorted(time_s for time_s in self._signatures_by_time if start_s < time_s < end_s)

    def _decode_gaps(self, gaps: list[list[float]]) -> None:
        """Record the frames of those of the ascending [start_s, end_s] `gaps` that still lack some."""
        if not gaps:
            return
        with open_video(self._path) as (container, stream):
            demuxer = Demuxer(container, stream)
            gaps = [
                [start_s, end_s]
                for start_s, end_s in gaps
                if (len(self._list_skipped_times(start_s, end_s)) + 1.5) * demuxer.frame_duration_s
                < end_s - start_s
                <= MAX_SKIPPED_S
            ]
            for frame in _read_skipped_frames(self._path, self._chunk, demuxer, gaps):
                self.add_skipped_frame(frame)


def _read_skipped_frames(path: Path, chunk: Chunk, demuxer: Demuxer, gaps: list[list[float]]) -> Iterator[Frame]:
    """Yield the frames strictly inside each of the ascending [start_s, end_s] `gaps`. None is decoded twice."""
    frames: Iterator[Frame] | None = None
    position_s = chunk.start_s
    with contextlib.ExitStack() as stack:
        for start_s, end_s in gaps:
            keyframe = find_start_keyframe(demuxer, start_s) if demuxer.is_indexed else None
            next_chunk = keyframe.to_open_ended_chunk() if keyframe and keyframe.time_s > position_s else None
            if next_chunk or frames is None:
                stack.close()
                reader = ChunkReader(path, next_chunk or chunk, every_frame=True, loop_filter=False)
                frames = stack.enter_context(contextlib.closing(iter(reader)))
            for frame in frames:
                if frame.time_s > end_s - TIME_TOLERANCE_S:
                    break
                if frame.time_s > start_s + TIME_TOLERANCE_S:
                    yield frame
            position_s = end_s
