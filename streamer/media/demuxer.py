"""Opens a video file and reads its packets in decode order, each with its presentation time."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

import av
from av.container import InputContainer
from av.stream import Discard

from streamer.errors import UnreadableError
from streamer.media.bitstream import BitstreamParser
from streamer.media.dvd import is_split_title, open_title_part
from streamer.media.ffmpeg_log import configure_ffmpeg_logging, read_packet
from streamer.media.types import NoVideoStreamError
from streamer.media.video_streams import select_video_stream

# A longer step of a broadcast clock is a discontinuity between recordings, not a pause. FFmpeg uses the same value.
MAX_TIMESTAMP_STEP_S = 10.0

# Playlist, script and image sequence demuxers are excluded, because they open other files and URLs.
_VIDEO_FORMATS = (
    "apng,asf,avi,dhav,dv,flv,gif,h264,hevc,hxvs,ifv,ivf,m4v,matroska,mjpeg,jpeg_pipe,mov,mpeg,mpegts,mpegvideo,"
    "mxf,mxg,nut,obu,ogg,rm,vc1,vvc,webp_anim,wtv,yuv4mpegpipe"
)
# Opened only to raise `NoVideoStreamError`.
_AUDIO_FORMATS = "aac,ac3,aiff,amr,caf,flac,mp3,wav"
_CONTAINER_OPTIONS = {"format_whitelist": f"{_VIDEO_FORMATS},{_AUDIO_FORMATS}", "protocol_whitelist": "file"}
# Elementary streams have no timestamps.
_ELEMENTARY_FORMATS = {"h264", "hevc", "jpeg_pipe", "m4v", "mjpeg", "mpegvideo", "obu", "vc1", "vvc"}
# These have no index and may have timestamp discontinuities, so their seek offsets are bytes, not timestamps.
_UNINDEXED_FORMATS = {"mpeg", "mpegts", *_ELEMENTARY_FORMATS}
# These have timestamps in decode order, which differs from presentation order if there are B-frames.
_DECODE_ORDER_FORMATS = {"asf", "avi", *_ELEMENTARY_FORMATS}
# These are decoded from the start: an animation's frames are composited, and a recorder's file cannot seek reliably.
_SEQUENTIAL_FORMATS = {"apng", "webp_anim", "dhav", "hxvs", "ifv", "mxg"}

_HEADER_BYTES = 512
_MP4_FIRST_BOX_TYPES = (b"ftyp", b"mdat", b"wide")
_SOURCE_CODE_SUFFIXES = (".ts", ".mts", ".mod")
_MXF_RANDOM_INDEX_PACK_KEY = bytes.fromhex("060e2b34020501010d01020101110100")
_MXF_TAIL_BYTES = 1 << 18
_MAX_CONSTANT_RATE_GAP_S = 0.5
_DEFAULT_FRAME_RATE = 25


class TimedPacket(NamedTuple):
    """A video packet with its presentation time."""

    packet: av.Packet[av.VideoStream]
    time_s: float
    keyframe_id: int | None  # Timestamp or byte offset of a keyframe that can start a chunk; otherwise None.


@contextmanager
def open_video(path: str | Path) -> Iterator[tuple[InputContainer, av.VideoStream]]:
    """Open a video file, and yield its container and the video stream that a player would show.

    Raises:
        NoVideoStreamError: The file is audio or source code.
        UnreadableError: The file cannot be opened, or has no decodable video stream.
        LimitError: The frame size exceeds `MAX_VIDEO_PIXELS`.
    """
    configure_ffmpeg_logging()
    path = Path(path).absolute()
    header = _read_header(path)
    # FFmpeg decodes a few frames to probe the stream parameters. The index of an MP4 makes that unnecessary.
    options = {"skip_frame": "all"} if header[4:8] in _MP4_FIRST_BOX_TYPES else {}
    # The demuxer for a recording of multipart JPEG reports its final boundary as corrupt. This one skips boundaries.
    format_name = "mjpeg" if header.startswith(b"--") and b"image/jpeg" in header else None
    with ExitStack() as stack:
        try:
            file = stack.enter_context(open_title_part(path)) if is_split_title(path) else f"file:{path}"
            container = stack.enter_context(
                av.open(file, "r", format_name, options, container_options=_CONTAINER_OPTIONS)
            )
        except (av.FFmpegError, OSError) as error:
            raise _diagnose_open_failure(path, header) from error
        yield container, select_video_stream(container)


class Demuxer:
    """Reads the packets of one video stream, and assigns them continuous times from the start of the file.

    Attributes:
        is_indexed: Whether the container has an index. If so, seek offsets are timestamps; otherwise, bytes.
        is_seekable: Whether timestamps are reliable after a seek.
        has_decode_order_times: Whether packet times follow decode order instead of presentation order.
        frame_rate: Frames per second, or None if unknown.
        frame_duration_s: Nominal duration of one frame.
        declared_duration_s: End time of the video stream according to the header, or None if unknown.
        demuxed_duration_s: Latest end time of any packet read so far.
        corruption_time_s: Time of the first container error, or None.
    """

    def __init__(self, container: InputContainer, stream: av.VideoStream) -> None:
        self._container = container
        self._stream = stream
        self._parser = BitstreamParser(stream)
        self._format_name = format_name = container.format.name
        self._is_elementary = format_name in _ELEMENTARY_FORMATS
        self._has_constant_rate = format_name == "mxf"  # A gap in its timestamps therefore means lost data.
        # A program stream timestamps only some frames, and FFmpeg can infer the rest only for the older codecs.
        has_sparse_timestamps = format_name == "mpeg" and stream.codec_context.name in ("h264", "hevc")

        self.is_indexed = format_name not in _UNINDEXED_FORMATS
        self.is_seekable = _is_seekable(container)
        self.has_decode_order_times = format_name in _DECODE_ORDER_FORMATS or has_sparse_timestamps
        self.frame_rate = (stream.codec_context.framerate if self._is_elementary else None) or stream.guessed_rate
        self.frame_duration_s = 1 / float(self.frame_rate or _DEFAULT_FRAME_RATE)

        self._time_base_s = float(stream.time_base or 1)
        self._origin_s = 0.0 if self._is_elementary else (container.start_time or 0) / av.time_base
        if has_sparse_timestamps:
            # Its packets carry decode timestamps, which precede presentation by the reorder depth.
            self._origin_s -= stream.codec_context.reorder_depth * self.frame_duration_s
        # Computed before demuxing, during which FFmpeg may infer a wrong start time for the stream.
        self.declared_duration_s = self._get_declared_duration_s()
        self.demuxed_duration_s = 0.0
        self.corruption_time_s: float | None = None

        # If the video stream declares no duration, the file is complete if any stream reaches the container's.
        self._demuxed_streams = (stream,) if stream.duration or not self.is_indexed else tuple(container.streams)
        for other_stream in container.streams:
            if other_stream not in self._demuxed_streams:
                other_stream.discard = Discard.all

    @property
    def container_duration_s(self) -> float | None:
        """Duration of all streams together, or None if the header has no reliable value."""
        if not self.is_indexed or not self._container.duration:
            return None
        duration_s = self._container.duration / av.time_base
        # Matroska measures its duration from timestamp 0, not from its first packet.
        includes_origin = self._format_name.startswith("matroska") and 0 < self._origin_s < duration_s
        return duration_s - self._origin_s if includes_origin else duration_s

    def to_seek_offset(self, time_s: float) -> int:
        """Return the offset that seeks to the last keyframe at or before `time_s`. Requires `is_indexed`."""
        return round((time_s + self._origin_s) / self._time_base_s)

    def seek(self, seek_offset: int) -> None:
        """Seek to a timestamp, or to a byte offset if the container has no index. Raises `av.FFmpegError`."""
        self._container.seek(seek_offset, stream=self._stream, unsupported_byte_offset=not self.is_indexed)

    def read_packets(self, start_keyframe_id: int | None = None, start_s: float = 0.0) -> Iterator[TimedPacket]:
        """Yield the video packets from the current position, in decode order.

        Args:
            start_keyframe_id: If given, packets before this keyframe are skipped.
            start_s: Presentation time of that keyframe.
        """
        offset_s = -self._origin_s  # Converts a timestamp to a presentation time.
        previous_timestamp_s = None
        latest_time_s, packet_duration_s = -self.frame_duration_s, self.frame_duration_s
        max_time_s = (self.declared_duration_s or math.inf) + MAX_TIMESTAMP_STEP_S
        is_first_packet = True
        for packet in self._demux_video_packets():
            keyframe_id = self._get_keyframe_id(packet)
            timestamp_s = self._get_timestamp_s(packet)
            if start_keyframe_id is not None:
                if keyframe_id is None or keyframe_id < start_keyframe_id:
                    continue
                start_keyframe_id, latest_time_s = None, start_s - packet_duration_s
                if timestamp_s is not None and not self.is_indexed:
                    offset_s = start_s - timestamp_s

            extrapolated_time_s = latest_time_s + packet_duration_s
            if timestamp_s is None:
                if self.has_decode_order_times or previous_timestamp_s is None:
                    time_s = extrapolated_time_s
                else:
                    time_s = previous_timestamp_s + offset_s
            elif timestamp_s + offset_s > max(max_time_s, latest_time_s + MAX_TIMESTAMP_STEP_S):
                time_s = extrapolated_time_s  # A timestamp far beyond the declared end is corrupt.
            else:
                if previous_timestamp_s is not None and self._is_discontinuity(
                    timestamp_s - previous_timestamp_s, packet
                ):
                    offset_s = extrapolated_time_s - timestamp_s
                previous_timestamp_s, time_s = timestamp_s, timestamp_s + offset_s

            gap_s = 0.0 if is_first_packet else time_s - self.demuxed_duration_s
            if self._has_constant_rate and gap_s > _MAX_CONSTANT_RATE_GAP_S:
                self._record_corruption()
            packet_duration_s = (packet.duration or 0) * self._time_base_s or self.frame_duration_s
            latest_time_s, is_first_packet = max(latest_time_s, time_s), False
            self.demuxed_duration_s = max(self.demuxed_duration_s, time_s + packet_duration_s)
            yield TimedPacket(packet, round(time_s, 6), keyframe_id)

    def _get_declared_duration_s(self) -> float | None:
        if not self.is_indexed:
            return None
        stream = self._stream
        # FFmpeg shortens the duration of a truncated AVI to fit the file, but does not change its frame count.
        duration_ticks = stream.frames if self._format_name == "avi" else stream.duration
        if duration_ticks:
            return ((stream.start_time or 0) + duration_ticks) * self._time_base_s - self._origin_s
        return self.container_duration_s

    def _get_timestamp_s(self, packet: av.Packet[av.VideoStream]) -> float | None:
        timestamp = packet.dts if self.has_decode_order_times or packet.pts is None else packet.pts
        return None if timestamp is None or self._is_elementary else timestamp * self._time_base_s

    def _get_keyframe_id(self, packet: av.Packet[av.VideoStream]) -> int | None:
        if self._format_name in _SEQUENTIAL_FORMATS or not self._parser.is_intra_keyframe(packet):
            return None
        if self.is_indexed:
            return packet.dts if self.has_decode_order_times else packet.pts
        return packet.pos if self._is_elementary or packet.pts is not None else None

    def _is_discontinuity(self, step_s: float, packet: av.Packet[av.VideoStream]) -> bool:
        # B-frames cause small negative steps, but never at a keyframe.
        return not self.is_indexed and (abs(step_s) > MAX_TIMESTAMP_STEP_S or (packet.is_keyframe and step_s < 0))

    def _demux_video_packets(self) -> Iterator[av.Packet[av.VideoStream]]:
        """Yield non-empty video packets. Packets of other streams only extend `demuxed_duration_s`."""
        stream_index = self._stream.index
        packets = self._container.demux(self._demuxed_streams)
        while True:
            packet, error_logged, failed = read_packet(packets, self._format_name)
            if failed or (error_logged and self.is_indexed):
                self._record_corruption()
            if packet is None:
                return
            if packet.stream_index == stream_index and packet.size:
                yield packet
            elif packet.pts is not None:
                end_s = float((packet.pts + (packet.duration or 0)) * packet.time_base) - self._origin_s
                self.demuxed_duration_s = max(self.demuxed_duration_s, end_s)

    def _record_corruption(self) -> None:
        if self.corruption_time_s is None:
            self.corruption_time_s = self.demuxed_duration_s


def _read_header(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            header = file.read(_HEADER_BYTES)
    except OSError as error:
        raise UnreadableError(f"the file cannot be opened: {error.strerror}") from error
    if not header:
        raise UnreadableError("the file is empty")
    return header


def _diagnose_open_failure(path: Path, header: bytes) -> UnreadableError:
    if path.suffix.lower() in _SOURCE_CODE_SUFFIXES and b"\0" not in header:
        return NoVideoStreamError("the file is text, not a video")
    if header[4:8] in _MP4_FIRST_BOX_TYPES:
        return UnreadableError("the file's index is missing or corrupt, as in a truncated recording or copy")
    return UnreadableError("the file is not a video or photo of a known format")


def _is_seekable(container: InputContainer) -> bool:
    """Return False for sequential formats, and for MXF without a footer, where FFmpeg's seeks give wrong times."""
    if container.format.name != "mxf":
        return container.format.name not in _SEQUENTIAL_FORMATS
    with Path(container.name.removeprefix("file:")).open("rb") as file:
        file.seek(max(0, (container.size or 0) - _MXF_TAIL_BYTES))
        return _MXF_RANDOM_INDEX_PACK_KEY in file.read()
