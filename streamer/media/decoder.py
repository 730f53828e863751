"""Configures video decoders, and decodes one chunk of a video file."""

import contextlib
import itertools
import math
from collections.abc import Callable, Generator, Iterator, Mapping
from pathlib import Path

import av
from av.container import InputContainer
from av.video.codeccontext import VideoCodecContext
from av.video.frame import PictureType

from streamer.errors import UnreadableError, is_resource_error
from streamer.media.bitstream import FrameSkipper
from streamer.media.demuxer import Demuxer, TimedPacket, open_video
from streamer.media.frame import DecodedFrame, DisplayProperties
from streamer.media.types import MAX_VIDEO_PIXELS, Chunk, Size

TIME_TOLERANCE_S = 1e-3

_TICKS_PER_S = 1_000_000
_OPEN_GOP_LOOKAHEAD_PACKETS = 3  # The leading frames of an open GOP start within this many packets of its keyframe.
_MAX_SPLICE_PACKETS = 2
_TRUNCATION_TOLERANCE_S = 0.5
_MIN_UNFILTERED_PIXELS = 640_000  # 720p, cropped to a cinema aspect ratio.
_MIN_UNFILTERED_BITS_PER_PIXEL = 0.03


def create_decoder(stream: av.VideoStream, options: Mapping[str, str] | None = None) -> VideoCodecContext:
    """Configure and return the decoder of a file's or a live connection's `stream`.

    Args:
        stream: A video stream of which no packet has been decoded.
        options: FFmpeg codec options, in addition to the frame size limit.
    """
    decoder = stream.codec_context
    # Chunks and streams are decoded in parallel, and frame threading would add latency.
    decoder.thread_count = 1
    decoder.options = {"max_pixels": str(MAX_VIDEO_PIXELS), **(options or {})}
    return decoder


def can_skip_loop_filter(container: InputContainer, stream: av.VideoStream) -> bool:
    """Return whether the resolution and bit rate are high enough to decode faces without the deblocking filter.

    Without the filter, errors accumulate until the next keyframe.
    """
    pixel_count = stream.cctx.width * stream.cctx.height
    bits_per_frame = (stream.cctx.bit_rate or container.bit_rate or 0) / float(stream.guessed_rate or 1)
    return (
        stream.codec_context.name in ("h264", "hevc")
        and pixel_count >= _MIN_UNFILTERED_PIXELS
        and bits_per_frame >= _MIN_UNFILTERED_BITS_PER_PIXEL * pixel_count
    )


class ChunkReader:
    """An iterable of the frames of one chunk, in presentation order.

    Iteration raises the errors of `open_video`, and `UnreadableError` if a single-chunk video has no decodable frame.

    Args:
        path: The video file.
        chunk: The interval to decode.
        every_frame: If False, `FrameSkipper` skips non-reference frames.
        loop_filter: If False, the deblocking filter is disabled where `can_skip_loop_filter` allows it.
        preroll_end_s: Non-reference frames before this time are skipped even if `every_frame` is set.
        is_threaded: Decode on all cores, unless frame times depend on the decoder's delay.
        on_skipped_frame: Receives the skipped frames near a probable cut, which are then decoded but not yielded.

    Attributes:
        frame_count: Number of frames yielded.
        size_px: Displayed size of the first frame.
        corruption: Message for the first error in the chunk, or None. Final after iteration.
        end_s: End time of the last frame. Set after iteration, and -inf if there is corruption.
    """

    def __init__(
        self,
        path: str | Path,
        chunk: Chunk,
        *,
        every_frame: bool = False,
        loop_filter: bool = True,
        preroll_end_s: float = -math.inf,
        is_threaded: bool = False,
        on_skipped_frame: Callable[[DecodedFrame], None] | None = None,
    ) -> None:
        self.frame_count = 0
        self.size_px: Size | None = None
        self.corruption: str | None = None
        self.end_s = -math.inf
        self._path = path
        self._chunk = chunk
        self._skip_end_s = preroll_end_s if every_frame else math.inf
        self._is_threaded = is_threaded
        self._loop_filter = loop_filter
        self._on_skipped_frame = on_skipped_frame
        self._skipped_pts: set[int] = set()  # Of the frames for `on_skipped_frame` that the decoder still holds.

    def __iter__(self) -> Generator[DecodedFrame]:
        chunk = self._chunk
        with contextlib.ExitStack() as stack:
            # Some indexes are invalid or point past the keyframe. Demuxing from the start is slow but always correct.
            for seek_offset in dict.fromkeys([chunk.seek_offset, None]):
                container, stream = stack.enter_context(open_video(self._path))
                demuxer = Demuxer(container, stream)
                if packets := self._seek_to_start(demuxer, seek_offset):
                    decoder = create_decoder(stream, self._get_decoder_options(container, stream))
                    if self._is_threaded and not demuxer.has_decode_order_times:
                        decoder.thread_count, decoder.thread_type = 0, "AUTO"
                    yield from self._read_frames(stream, decoder, demuxer, packets)
                    break
            self._check_container_errors(demuxer)
        if not self.frame_count:
            if chunk.start_keyframe_id is None and chunk.end_keyframe_id is None:
                raise UnreadableError("no frame of the video can be decoded")
            self._record_corruption(chunk.start_s)
        if not self.corruption:
            self.end_s = min(chunk.end_s, demuxer.demuxed_duration_s)

    def _seek_to_start(self, demuxer: Demuxer, seek_offset: int | None) -> Iterator[TimedPacket] | None:
        """Return the packets from the chunk's first keyframe, or None if `seek_offset` does not lead to it."""
        if seek_offset is not None:
            try:
                demuxer.seek(seek_offset)
            except av.FFmpegError:
                return None
        packets = demuxer.read_packets(self._chunk.start_keyframe_id, self._chunk.start_s)
        first_packet = next(packets, None)
        if first_packet is None:
            return None
        if seek_offset is not None and first_packet.keyframe_id != self._chunk.start_keyframe_id:
            return None
        return itertools.chain([first_packet], packets)

    def _get_decoder_options(self, container: InputContainer, stream: av.VideoStream) -> dict[str, str]:
        options = {"export_side_data": "film_grain"}  # The decoder does not synthesize film grain that it exports.
        if not self._loop_filter and can_skip_loop_filter(container, stream):
            options["skip_loop_filter"] = "all"
        return options

    def _read_frames(
        self, stream: av.VideoStream, decoder: VideoCodecContext, demuxer: Demuxer, packets: Iterator[TimedPacket]
    ) -> Iterator[DecodedFrame]:
        """Yield the decoded frames that belong to the chunk, with strictly increasing times."""
        chunk = self._chunk
        # The container's pixel aspect ratio overrides the codec's, but only the codec's can change mid-stream.
        uses_codec_aspect_ratio = stream.sample_aspect_ratio == decoder.sample_aspect_ratio
        display, previous_time_s = None, -math.inf
        boundary_s = math.inf if chunk.end_keyframe_id is None else chunk.end_s
        max_packet_time_s = math.inf if demuxer.has_decode_order_times else boundary_s
        for av_frame, packet_time_s, time_s in self._decode_packets(stream, decoder, demuxer, packets):
            # With times in decode order, only a B-frame can have its packet after the boundary and be presented before.
            if demuxer.has_decode_order_times and packet_time_s >= boundary_s and av_frame.pict_type != PictureType.B:
                return
            if time_s <= previous_time_s or not chunk.start_s - TIME_TOLERANCE_S <= packet_time_s < max_packet_time_s:
                continue
            if av_frame.is_corrupt:
                self._record_corruption(time_s)
            display = display or DisplayProperties.from_stream(stream, av_frame)
            if uses_codec_aspect_ratio and (av_frame.key_frame or not self.frame_count):
                display = display._replace(pixel_aspect_ratio=float(decoder.sample_aspect_ratio or 1))
            previous_time_s = time_s
            frame = DecodedFrame(av_frame, max(time_s, chunk.start_s), display)
            if self._on_skipped_frame and av_frame.pts in self._skipped_pts:
                self._skipped_pts.remove(av_frame.pts)
                self._on_skipped_frame(frame)
                continue
            self.frame_count += 1
            self.size_px = self.size_px or frame.size_px
            yield frame

    def _decode_packets(
        self, stream: av.VideoStream, decoder: VideoCodecContext, demuxer: Demuxer, packets: Iterator[TimedPacket]
    ) -> Iterator[tuple[av.VideoFrame, float, float]]:
        """Yield (frame, time of its packet, presentation time) for each decoded frame."""
        skipper = FrameSkipper(stream, demuxer.has_decode_order_times)
        needs_reordering = demuxer.has_decode_order_times and decoder.has_b_frames
        frame_duration_s = demuxer.frame_duration_s
        time_s = self._chunk.start_s - frame_duration_s
        chunk_packets = self._detect_corrupt_packets(self._take_chunk_packets(packets, needs_reordering))
        for timed_packet in itertools.chain(chunk_packets, [None]):  # None flushes the decoder.
            packet = None
            if timed_packet is not None:
                packet, pts = timed_packet.packet, round(timed_packet.time_s * _TICKS_PER_S)
                if timed_packet.time_s < self._skip_end_s and skipper.should_skip(packet, timed_packet.time_s):
                    if not (self._on_skipped_frame and skipper.is_near_cut):
                        continue
                    self._skipped_pts.add(pts)
                packet.pts = packet.dts = pts
            try:
                av_frames = decoder.decode(packet)
            except av.FFmpegError as error:
                if is_resource_error(error):
                    raise
                # Errors before the first frame only mean that the recording starts between keyframes.
                if self.frame_count:
                    self._record_corruption(time_s)
                continue
            for av_frame in av_frames:
                packet_time_s = time_s + frame_duration_s if av_frame.pts is None else av_frame.pts / _TICKS_PER_S
                if not needs_reordering:
                    time_s = packet_time_s
                elif timed_packet is None:
                    time_s += frame_duration_s
                else:
                    # The decoder outputs frames in presentation order, delayed by `reorder_depth` packets.
                    time_s = timed_packet.time_s - decoder.reorder_depth * frame_duration_s
                yield av_frame, packet_time_s, time_s

    def _take_chunk_packets(self, packets: Iterator[TimedPacket], needs_reordering: bool) -> Iterator[TimedPacket]:
        """Yield the packets before the next chunk's keyframe, then those needed for its open GOP's leading frames."""
        end_keyframe_id = self._chunk.end_keyframe_id
        for timed_packet in packets:
            keyframe_id = timed_packet.keyframe_id
            if end_keyframe_id is not None and keyframe_id is not None and keyframe_id >= end_keyframe_id:
                break
            yield timed_packet
        else:
            return
        boundary_s, buffered_packets = timed_packet.time_s, [timed_packet]
        for timed_packet in packets:
            buffered_packets.append(timed_packet)
            if needs_reordering or timed_packet.time_s < boundary_s:
                yield from buffered_packets
                buffered_packets.clear()
            elif len(buffered_packets) > _OPEN_GOP_LOOKAHEAD_PACKETS:
                return

    def _detect_corrupt_packets(self, packets: Iterator[TimedPacket]) -> Iterator[TimedPacket]:
        """Pass `packets` through and record corrupt ones, except just before a keyframe, which indicates a splice."""
        corrupt_time_s, packets_since_corrupt = None, 0
        for timed_packet in packets:
            packets_since_corrupt += 1
            if timed_packet.packet.is_keyframe and packets_since_corrupt <= _MAX_SPLICE_PACKETS:
                corrupt_time_s = None
            if timed_packet.packet.is_corrupt and corrupt_time_s is None:
                corrupt_time_s, packets_since_corrupt = timed_packet.time_s, 0
            yield timed_packet
        is_last_chunk = self._chunk.end_keyframe_id is None
        if corrupt_time_s is not None and (packets_since_corrupt >= _MAX_SPLICE_PACKETS or is_last_chunk):
            self._record_corruption(corrupt_time_s)

    def _check_container_errors(self, demuxer: Demuxer) -> None:
        """Record a truncation, or else the demuxer's first error."""
        declared_s, demuxed_s = demuxer.declared_duration_s, demuxer.demuxed_duration_s
        tolerance_s = max(_TRUNCATION_TOLERANCE_S, 2 * demuxer.frame_duration_s)
        if self._chunk.end_keyframe_id is None and declared_s and demuxed_s < declared_s - tolerance_s:
            self.corruption = f"the video ends at {demuxed_s:.1f} s of {declared_s:.1f} s"
        elif demuxer.corruption_time_s is not None:
            self._record_corruption(demuxer.corruption_time_s)

    def _record_corruption(self, time_s: float) -> None:
        self.corruption = self.corruption or f"the video is corrupt at {max(0.0, time_s):.1f} s"
