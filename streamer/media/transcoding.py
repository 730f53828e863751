"""Transcodes any video into short segments that a browser plays, and detects the files that need no transcoding."""

import contextlib
import io
import itertools
import math
from collections.abc import Generator, Iterator
from fractions import Fraction
from pathlib import Path

import av
from av.container import InputContainer

from streamer.media.decoder import create_decoder
from streamer.media.demuxer import open_video
from streamer.media.encoding import AAC_FRAME_SAMPLES, VIDEO_TIME_BASE, Mp4Encoder, Packets, fit_size
from streamer.media.frame import DecodedFrame, DisplayProperties
from streamer.media.playback import SAMPLE_RATE, AudioSamples, MediaPlayer
from streamer.media.types import SEGMENT_S, Size

MAX_SIDE_PX = 1280
_AUDIO_BLOCK_COUNT = round(SEGMENT_S * SAMPLE_RATE / AAC_FRAME_SAMPLES)
# An AAC frame overlaps its neighbors, so this many are also encoded on each side of a segment, and then dropped.
_AUDIO_MARGIN_BLOCKS = 2
_MIN_FRAME_INTERVAL_S = 1 / 70
_MAX_FRAME_INTERVAL_S = 0.2  # A browser stalls on a longer frame, so it is repeated.
_NOMINAL_FRAME_RATE = Fraction(30)
# Without B-frames, timestamps need no edit list. Every segment has the same parameter sets.
_ENCODER_OPTIONS = {"preset": "ultrafast", "tune": "zerolatency", "crf": "22", "level": "4.2", "deblock": "0:0"}
_MUXER_OPTIONS = {"movflags": "empty_moov+default_base_moof+frag_custom+skip_trailer"}

# Browsers disagree on the time axis of a file that does not start at zero.
_MAX_START_OFFSET_S = 0.01
_MP4_CODECS = {"h264": "avc1.640028", "hevc": "hvc1.2.4.L153.B0", "aac": "mp4a.40.2"}
_COMMON_CODECS = {"vp9": "vp09.00.10.08", "av1": "av01.0.08M.08", "opus": "opus"}
_WEBM_CODECS = {"vp8": "vp8", "vorbis": "vorbis"}


def find_native_media_type(path: Path) -> str | None:
    """Return the media type and codecs of the video, or None if browsers would not play it correctly as it is."""
    with open_video(path) as (container, stream):
        is_mp4 = container.format.name.startswith("mov")
        codecs = _COMMON_CODECS | (_MP4_CODECS if is_mp4 else _WEBM_CODECS)
        streams = [stream, *container.streams.audio]
        names = [item.codec_context.codec.canonical_name if item.codec_context else "" for item in streams]
        is_playable = (
            (is_mp4 or container.format.name.startswith("matroska"))
            and _has_simple_timeline(container)
            and all(name in codecs for name in names)
            and _has_simple_frames(container, stream)
            and (stream.sample_aspect_ratio or 1) == 1
        )
    if not is_playable:
        return None
    return f'video/{"mp4" if is_mp4 else "webm"}; codecs="{", ".join(dict.fromkeys(codecs[name] for name in names))}"'


def _has_simple_timeline(container: InputContainer) -> bool:
    starts_at_zero = abs(container.start_time or 0) <= _MAX_START_OFFSET_S * av.time_base
    return starts_at_zero and bool(container.duration) and len(container.streams.video) == 1


def _has_simple_frames(container: InputContainer, stream: av.VideoStream) -> bool:
    """Return whether the first frame is progressive, not mirrored, and in a pixel format that browsers decode."""
    decoder = create_decoder(stream)
    pixel_formats = {"yuv420p", "yuvj420p"} | ({"yuv420p10le"} if decoder.name == "hevc" else set())
    with contextlib.suppress(av.FFmpegError):
        for frame in container.decode(stream):
            is_mirrored = sum(DisplayProperties.from_stream(stream, frame).orientation) % 2
            return frame.format.name in pixel_formats and not frame.interlaced_frame and not is_mirrored
    return False


class SegmentTranscoder:
    """Transcodes the video at `path`, given its displayed size and duration. Fastest with consecutive segments."""

    def __init__(self, path: Path, size_px: Size, duration_s: float) -> None:
        self._player = MediaPlayer(path, duration_s, is_threaded=True)
        self._size_px, self._duration_s = fit_size(size_px, MAX_SIDE_PX), duration_s
        self._audio_blocks: Generator[AudioSamples] | None = None
        self._audio_window: list[AudioSamples] = []
        self._next_index: int | None = None

    def close(self) -> None:
        """Close the video file."""
        if self._audio_blocks:
            self._audio_blocks.close()
        self._player.close()

    def transcode_segment(self, index: int) -> bytes:
        """Return the SEGMENT_S seconds from `index * SEGMENT_S` as a fragmented MP4 file whose timestamps start at 0.

        Raises:
            UnreadableError: No frame can be decoded.
        """
        start_s = index * SEGMENT_S
        duration_s = max(_MIN_FRAME_INTERVAL_S, min(SEGMENT_S, self._duration_s - start_s))
        output = io.BytesIO()
        with av.open(output, "w", "mp4", _MUXER_OPTIONS) as container:
            encoder = Mp4Encoder(container, self._size_px, _NOMINAL_FRAME_RATE, _ENCODER_OPTIONS, VIDEO_TIME_BASE)
            packets: Packets = []
            for offset_s, frame in self._read_frames(start_s, duration_s):
                packets += encoder.encode_frame(frame, math.floor(offset_s / VIDEO_TIME_BASE))
            for block_index, samples in enumerate(self._read_audio_window(index), -_AUDIO_MARGIN_BLOCKS):
                packets += encoder.encode_audio(samples, block_index * AAC_FRAME_SAMPLES)
            packets += encoder.flush()
            video_packets = [packet for packet in packets if packet.stream in container.streams.video]
            times = [*(packet.pts or 0 for packet in video_packets), round(duration_s / VIDEO_TIME_BASE)]
            for packet, (pts, next_pts) in zip(video_packets, itertools.pairwise(times), strict=True):
                packet.duration = max(1, next_pts - pts)
            audio_packets = [packet for packet in packets if packet.stream in container.streams.audio]
            sample_count = round(duration_s * SAMPLE_RATE)
            container.mux(video_packets + [item for item in audio_packets if 0 <= (item.pts or 0) < sample_count])
        return output.getvalue()

    def _read_frames(self, start_s: float, duration_s: float) -> Iterator[tuple[float, DecodedFrame]]:
        """Yield (offset from `start_s`, frame), starting with the frame that is displayed at `start_s`."""
        time_s, last_frame = start_s, None
        while time_s < start_s + duration_s - 1e-4:
            frame = self._player.read_frame(time_s)
            if last_frame is None or frame is last_frame or frame.time_s - last_frame.time_s >= _MIN_FRAME_INTERVAL_S:
                yield time_s - start_s, frame
                last_frame = frame
            next_time_s = max(self._player.next_frame_time_s, time_s + 1e-4)
            time_s = (
                next_time_s if next_time_s - time_s < 1.5 * _MAX_FRAME_INTERVAL_S else time_s + _MAX_FRAME_INTERVAL_S
            )

    def _read_audio_window(self, index: int) -> list[AudioSamples]:
        """Return the blocks of segment `index` and of its margins. Consecutive segments share one decoder."""
        window = self._audio_window[-2 * _AUDIO_MARGIN_BLOCKS :]
        if self._audio_blocks is None or index != self._next_index:
            if self._audio_blocks:
                self._audio_blocks.close()
            start_s = index * SEGMENT_S - _AUDIO_MARGIN_BLOCKS * AAC_FRAME_SAMPLES / SAMPLE_RATE
            self._audio_blocks, window = self._player.read_audio(start_s, itertools.repeat(AAC_FRAME_SAMPLES)), []
        window += itertools.islice(self._audio_blocks, _AUDIO_BLOCK_COUNT + 2 * _AUDIO_MARGIN_BLOCKS - len(window))
        self._audio_window, self._next_index = window, index + 1
        return window
