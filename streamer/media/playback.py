"""Random access to the frames and audio samples of a video, on the same time axis as indexing."""

import contextlib
import math
from collections.abc import Generator, Iterable, Iterator
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from av.stream import Discard
from numpy.typing import NDArray

from streamer.errors import UnreadableError
from streamer.media.chunks import FILE_START
from streamer.media.decoder import TIME_TOLERANCE_S, ChunkReader
from streamer.media.demuxer import MAX_TIMESTAMP_STEP_S, Demuxer, open_video
from streamer.media.ffmpeg_log import read_packet
from streamer.media.frame import DecodedFrame
from streamer.media.keyframes import KeyframeFinder
from streamer.media.types import MIN_STILL_DURATION_S

SAMPLE_RATE = 48_000
# Audio is interleaved up to this far from its video, and an audio decoder needs pre-roll.
_AUDIO_PREROLL_S = 1.0
# Timestamps are rounded. A smaller drift is not corrected, because a correction causes a click.
_MAX_AUDIO_DRIFT_S = 0.02
_MAX_DECODE_AHEAD_S = 1.0  # A shorter forward step is decoded sequentially, without a seek.

AudioSamples = NDArray[np.float32]  # (2, n): the left and right channels at `SAMPLE_RATE`.


class MediaPlayer:
    """Reads frames and audio of a video by time. Fastest with increasing times.

    Args:
        path: The video file.
        duration_s: See `KeyframeFinder`.
        is_threaded: See `ChunkReader`.
    """

    def __init__(self, path: Path, duration_s: float | None = None, *, is_threaded: bool = False) -> None:
        self._path, self._is_threaded = path, is_threaded
        self._keyframe_finder = KeyframeFinder(path, duration_s)
        self._frames: Generator[DecodedFrame] | None = None
        self._current_frame: DecodedFrame | None = None
        self._next_frame: DecodedFrame | None = None
        self._position_s = -math.inf

    def close(self) -> None:
        """Close the video file."""
        if self._frames:
            self._frames.close()
        self._keyframe_finder.close()

    @property
    def next_frame_time_s(self) -> float:
        """Time of the frame after the time that `read_frame` last received. Infinite at the end of the video."""
        return math.inf if self._next_frame is None else self._next_frame.time_s

    def read_frame(self, time_s: float) -> DecodedFrame:
        """Return the last frame that starts at or before `time_s`. Raises `UnreadableError` if none is decodable."""
        if not self._position_s <= time_s <= self._position_s + _MAX_DECODE_AHEAD_S:
            self._seek_to_time(time_s)
        if self._frames is None or self._current_frame is None:
            raise UnreadableError(f"no frame can be decoded at {time_s:.1f} s")
        while self._next_frame is not None and self._next_frame.time_s <= time_s:
            self._current_frame, self._next_frame = self._next_frame, next(self._frames, None)
        self._position_s = time_s
        return self._current_frame

    def read_audio(self, start_s: float, block_sizes: Iterable[int]) -> Generator[AudioSamples]:
        """Yield consecutive (2, block_size) blocks from `start_s`, with silence where the file has no audio."""
        with open_video(self._path) as (container, video_stream):
            segments = _align_audio(_resample_audio(self._decode_audio(container, video_stream, start_s)), start_s)
            buffer = _create_silence(0)
            for block_size in block_sizes:
                while buffer.shape[1] < block_size:
                    buffer = np.hstack([buffer, next(segments)])
                yield buffer[:, :block_size].copy()
                buffer = buffer[:, block_size:]

    def _seek_to_time(self, time_s: float) -> None:
        """Restart decoding at the nearest keyframe, or at an earlier one if that is corrupt."""
        keyframe = self._keyframe_finder.find_keyframe(time_s)
        is_past_keyframe = self._next_frame is not None and keyframe.time_s <= self._next_frame.time_s
        if is_past_keyframe and self._position_s <= time_s:
            return
        while True:
            if self._frames:
                self._frames.close()
            chunk, preroll_end_s = keyframe.to_open_ended_chunk(), time_s - 2 * MIN_STILL_DURATION_S
            self._frames = iter(
                ChunkReader(
                    self._path, chunk, every_frame=True, preroll_end_s=preroll_end_s, is_threaded=self._is_threaded
                )
            )
            self._current_frame = self._next_frame = next(self._frames, None)
            if keyframe == FILE_START or (self._current_frame is not None and self._current_frame.time_s <= time_s):
                return
            # The distance doubles, so that a long corrupt interval takes few attempts.
            keyframe = self._keyframe_finder.find_keyframe(2 * keyframe.time_s - time_s - TIME_TOLERANCE_S)

    def _decode_audio(
        self, container: InputContainer, video_stream: av.VideoStream, start_s: float
    ) -> Iterator[tuple[float, av.AudioFrame]]:
        """Yield (time_s, frame) from `_AUDIO_PREROLL_S` before `start_s`, up to the first container error."""
        audio_stream = container.streams.best("audio")
        if not isinstance(audio_stream, av.AudioStream) or audio_stream.codec_context is None:
            return
        demuxer = Demuxer(container, video_stream)
        keyframe = self._keyframe_finder.find_keyframe(start_s - _AUDIO_PREROLL_S)
        audio_stream.discard = Discard.default
        offset_s = -(container.start_time or 0) / av.time_base
        if keyframe.seek_offset is not None:
            try:
                demuxer.seek(keyframe.seek_offset)
            except av.FFmpegError:
                return
            if not demuxer.is_indexed:
                packets = (item for item in _read_packets(container, video_stream) if item.is_keyframe)
                packet = next((item for item in packets if (item.pos or -1) >= (keyframe.keyframe_id or 0)), None)
                if packet is not None and packet.pts is not None:
                    offset_s = keyframe.time_s - float(packet.pts * packet.time_base)
        end_s: float | None = None
        for frame in _decode_audio_packets(_read_packets(container, audio_stream)):
            time_s = (end_s or 0.0) if frame.time is None else frame.time + offset_s
            if (
                end_s is not None
                and not demuxer.is_indexed
                and not -_AUDIO_PREROLL_S < time_s - end_s < MAX_TIMESTAMP_STEP_S
            ):
                offset_s, time_s = offset_s + end_s - time_s, end_s  # A discontinuity between spliced recordings.
            end_s = time_s + frame.samples / frame.sample_rate
            if end_s > start_s - _AUDIO_PREROLL_S:
                yield time_s, frame


def _read_packets[StreamT: (av.AudioStream, av.VideoStream)](
    container: InputContainer, stream: StreamT
) -> Iterator[av.Packet[StreamT]]:
    packets, format_name = container.demux(stream), container.format.name
    while (packet := read_packet(packets, format_name).packet) is not None:
        yield packet


def _decode_audio_packets(packets: Iterator[av.Packet[av.AudioStream]]) -> Iterator[av.AudioFrame]:
    for packet in packets:
        with contextlib.suppress(av.FFmpegError):  # A corrupt packet leaves a gap.
            yield from packet.decode()


def _resample_audio(frames: Iterator[tuple[float, av.AudioFrame]]) -> Iterator[tuple[float, AudioSamples]]:
    resampler, input_format = None, None
    for time_s, frame in frames:
        # Broadcasts switch between stereo and surround.
        frame_format = frame.format.name, frame.layout.name, frame.sample_rate
        if resampler is None or frame_format != input_format:
            resampler, input_format = av.AudioResampler("fltp", "stereo", SAMPLE_RATE), frame_format
        frame.pts = None
        if arrays := [resampled_frame.to_ndarray() for resampled_frame in resampler.resample(frame)]:
            yield time_s, np.hstack(arrays, dtype=np.float32)


def _align_audio(segments: Iterator[tuple[float, AudioSamples]], start_s: float) -> Iterator[AudioSamples]:
    """Yield continuous audio from `start_s` indefinitely. Overlaps are trimmed, and gaps are filled with silence."""
    sample_count = 0
    for time_s, samples in segments:
        gap_samples = round((time_s - start_s) * SAMPLE_RATE) - sample_count  # Negative for an overlap.
        if sample_count and abs(gap_samples) < _MAX_AUDIO_DRIFT_S * SAMPLE_RATE:
            gap_samples = 0
        for filled_samples in range(0, gap_samples, SAMPLE_RATE):
            yield _create_silence(min(SAMPLE_RATE, gap_samples - filled_samples))
        trimmed_samples = samples[:, max(0, -gap_samples) :]
        sample_count += max(0, gap_samples) + trimmed_samples.shape[1]
        yield trimmed_samples
    while True:
        yield _create_silence(SAMPLE_RATE)


def _create_silence(sample_count: int) -> AudioSamples:
    return np.zeros((2, sample_count), np.float32)
