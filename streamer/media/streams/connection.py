"""Opens one connection to a stream, and demuxes its video packets."""

import errno
import os
import re
import ssl
import threading
import time
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import NamedTuple
from urllib.parse import quote

import av
import av.error
from av.container import InputContainer
from av.video.stream import VideoStream

from streamer.errors import UnreadableError
from streamer.media.streams.clock import StreamClock
from streamer.media.streams.hls import HlsDownloader, PlaylistFile
from streamer.media.streams.http_session import HttpSession
from streamer.media.streams.pacing import CATCH_UP_SPEED, Pacer
from streamer.media.streams.pipes import NamedPipeReader, PipeReader, run_srt_relay
from streamer.media.streams.url import INSECURE_SUFFIX, WEBCAM_PREFIX, StreamType, get_scheme, get_stream_type
from streamer.redaction import CREDENTIALS_PATTERN

OPEN_TIMEOUT_S = 10.0
READ_TIMEOUT_S = 5.0
# An HLS stream delivers no data while its next segment is being recorded.
SEGMENT_TIMEOUT_S = 20.0
MPEG_TS_PACKET_BYTES = 188

# Excludes `file` and `concat`, so that no response of a server can make FFmpeg read a local file.
NETWORK_PROTOCOLS = "http,https,httpproxy,tcp,tls,udp,rtp,srtp,rtmp,rtmps"
SELF_CONTAINED_FORMATS = (
    "mpegts,mpeg,mov,matroska,flv,live_flv,nut,avi,asf,ogg,ivf,mxf,dv,yuv4mpegpipe,"
    "h264,hevc,m4v,mpegvideo,obu,mjpeg,mpjpeg,jpeg_pipe"
)
NETWORK_FORMATS = f"{SELF_CONTAINED_FORMATS},rtsp"
# The HLS demuxer also opens the audio and subtitle renditions, which are never decoded.
HLS_FORMATS = f"{SELF_CONTAINED_FORMATS},hls,aac,mp3,ac3,eac3,webvtt"
UNSUPPORTED_FORMAT_ERRORS = (av.error.ArgumentError, av.error.InvalidDataError, av.error.EOFError)
# FFmpeg generates the timestamps of these formats from an assumed frame rate.
UNTIMED_FORMATS = {"mjpeg", "mpjpeg", "jpeg_pipe", "h264", "hevc", "m4v", "obu"}
# By default, FFmpeg probes five seconds of a stream before it returns a packet.
FAST_PROBE_OPTIONS = {"analyzeduration": "500000", "fpsprobesize": "0"}
RTSP_OPTIONS = {"rtsp_flags": "prefer_tcp", "allowed_media_types": "video"}
SCHEME_OPTIONS = {"rtsp": RTSP_OPTIONS, "rtsps": RTSP_OPTIONS, "udp": {"overrun_nonfatal": "1"}}
TLS_SCHEMES = ("http", "https", "rtsp", "rtsps", "rtmps")  # http and rtsp can redirect to TLS.
# Without such a redirect, the TLS options are expected to be unused.
warnings.filterwarnings("ignore", r".*: \{'tls_verify': '.'(, 'ca_file': '[^']*')?\}$", av.UnusedOptionWarning)


class ReceivedPacket(NamedTuple):
    """A video packet and its time of arrival."""

    packet: av.Packet[VideoStream]
    time_s: float  # Since the epoch; strictly increasing within a segment.
    monotonic_s: float
    segment_index: int = 0  # See `StreamClock`.


class StreamConnection:
    """An open stream. Create it with `open_connection`.

    Attributes:
        video_stream: The video stream with the highest resolution. All other streams are discarded.
        is_recording: True for a file or a finished playlist on a server.
        is_finite: True if the end of the packets is the end of the source, so that reconnecting is pointless.
    """

    def __init__(
        self,
        container: InputContainer,
        stream_type: StreamType,
        opened_s: float,
        stop_event: threading.Event,
        downloader: HlsDownloader | None,
    ) -> None:
        if not container.streams.video or container.streams.video[0].cctx is None:
            _raise_download_failure(downloader)
            raise UnreadableError("the stream contains no video that can be decoded")
        self._container = container
        self._stop_event = stop_event
        self._downloader = downloader
        # The HLS demuxer downloads only the variants that are not discarded.
        self.video_stream = max(container.streams.video, key=_get_pixel_count)
        for stream in container.streams:
            if stream is not self.video_stream:
                stream.discard = av.stream.Discard.all
        self.is_recording = stream_type == "network" and _is_recording(container, downloader)
        self.is_finite = self.is_recording or stream_type == "stdin"
        self._pacer = self._create_pacer(stream_type, opened_s)

    def read_packets(self) -> Iterator[ReceivedPacket]:
        """Yield the video packets, paced if necessary, until the stream ends or the stop event is set.

        Raises:
            UnreadableError: Reading failed or timed out. The message does not contain the URL.
        """
        clock = StreamClock()
        with _translate_errors(self._downloader):
            for packet in self._container.demux(self.video_stream):
                if not packet.size:
                    continue
                timestamp_s = None if packet.dts is None else float(packet.dts * packet.time_base)
                delay_s = self._pacer.schedule_packet(timestamp_s, time.monotonic()) if self._pacer else 0
                if self._stop_event.wait(delay_s):
                    return
                monotonic_s = time.monotonic()
                time_s = clock.record_arrival(time.time(), monotonic_s, timestamp_s)
                yield ReceivedPacket(packet, time_s, monotonic_s, clock.segment_index)
            _raise_download_failure(self._downloader)

    def _create_pacer(self, stream_type: StreamType, opened_s: float) -> Pacer | None:
        format_name = self._container.format.name
        if self.is_recording or format_name == "hls":
            return Pacer(time.monotonic(), 1.0 if self.is_recording else CATCH_UP_SPEED, resets_after_delay=True)
        if stream_type in ("pipe", "stdin") and format_name not in UNTIMED_FORMATS:
            return Pacer(opened_s, CATCH_UP_SPEED, resets_after_delay=False)
        return None


@contextmanager
def open_connection(
    location: str, stop_event: threading.Event, stdin_fd: int | None = None
) -> Iterator[StreamConnection]:
    """Open the stream at `location`, and close it when the block ends.

    Args:
        location: A URL, a webcam, the path of a named pipe, or "-" for standard input.
        stop_event: Ends `read_packets`, and any wait for a pipe.
        stdin_fd: The file descriptor that "-" refers to.

    Raises:
        CastlistError: The stream cannot be opened. The message does not contain the URL.
    """
    stream_type = get_stream_type(location)
    if stream_type is None:
        raise UnreadableError("the named pipe does not exist")
    with ExitStack() as stack:
        with _translate_errors():
            pipe = _open_pipe(location, stream_type, stop_event, stdin_fd, stack)
            if pipe:
                pipe.wait_until_readable()
            opened_s = time.monotonic()
            if pipe or stream_type == "webcam":
                container, downloader = _demux_pipe(pipe) if pipe else _open_webcam(location), None
            else:
                container, downloader = _open_url(location, stack)
        yield StreamConnection(stack.enter_context(container), stream_type, opened_s, stop_event, downloader)


@contextmanager
def _translate_errors(downloader: HlsDownloader | None = None) -> Iterator[None]:
    """Replace PyAV's exceptions, whose messages contain the URL and its password, with UnreadableError."""
    try:
        try:
            yield
        except av.error.FFmpegError:
            _raise_download_failure(downloader)
            raise
    except av.error.ExitError:
        raise UnreadableError("the stream stalled") from None
    except UNSUPPORTED_FORMAT_ERRORS:
        raise UnreadableError("the source sends no video in a supported format") from None
    except (av.error.FFmpegError, OSError) as error:
        raise UnreadableError(error.strerror or type(error).__name__) from None


def _raise_download_failure(downloader: HlsDownloader | None) -> None:
    """Raise the cause of a failed download, which the HLS demuxer sees only as missing data."""
    if downloader:
        downloader.raise_recent_failure()


def _open_pipe(
    location: str, stream_type: StreamType, stop_event: threading.Event, stdin_fd: int | None, stack: ExitStack
) -> PipeReader | None:
    """Return the pipe through which `location` is read, or None if FFmpeg opens it directly."""
    if stream_type == "pipe":
        return stack.enter_context(closing(NamedPipeReader(location, stop_event)))
    if stream_type == "stdin":
        if stdin_fd is None or os.isatty(stdin_fd):
            raise UnreadableError("no video is piped to standard input")
        return PipeReader(stdin_fd, stop_event)
    if get_scheme(location) == "srt":
        relay = run_srt_relay("srt" + location[len("srt") :], READ_TIMEOUT_S)
        reader = PipeReader(stack.enter_context(relay), stop_event, OPEN_TIMEOUT_S)
        if not reader.read(MPEG_TS_PACKET_BYTES):  # The first packet is a table, which the muxer repeats.
            raise UnreadableError("no video was received over SRT: check the URL, the passphrase and the sender")
        return reader
    return None


def _demux_pipe(pipe: PipeReader) -> InputContainer:
    options = {**FAST_PROBE_OPTIONS, "protocol_whitelist": "none", "format_whitelist": SELF_CONTAINED_FORMATS}
    return av.open(pipe, "r", container_options=options)


def _open_webcam(location: str) -> InputContainer:
    name = location.removeprefix(WEBCAM_PREFIX)
    device_path = f"/dev/video{name}" if name.isdigit() else name
    return av.open(device_path, "r", format="v4l2", timeout=(OPEN_TIMEOUT_S, READ_TIMEOUT_S))


def _quote_credentials(match: re.Match[str]) -> str:
    """Percent-encode a match of CREDENTIALS_PATTERN."""
    return match[1] + quote(match[0][len(match[1]) : -1], ":%") + "@"


def _open_url(location: str, stack: ExitStack) -> tuple[InputContainer, HlsDownloader | None]:
    scheme = get_scheme(location) or ""
    verify_certificates = not location.endswith(INSECURE_SUFFIX)
    url = scheme + location.removesuffix(INSECURE_SUFFIX)[len(scheme) :]
    if scheme.startswith(("rtsp", "http")):
        # Passwords are typed unescaped, and FFmpeg would end the host name at a /, ? or # in one.
        url = CREDENTIALS_PATTERN.sub(_quote_credentials, url, count=1)
    if not scheme.startswith("http"):
        return _open_with_ffmpeg(url, verify_certificates), None
    # The content decides whether it is HLS. The extension only sets the order, so that one request usually suffices.
    if ".m3u8" not in url.lower():
        try:
            return _open_with_ffmpeg(url, verify_certificates), None
        except av.error.FFmpegError as error:
            # FFmpeg returns EIO for any TLS or DNS failure, whose cause the request below reports.
            if not isinstance(error, UNSUPPORTED_FORMAT_ERRORS) and error.errno != errno.EIO:
                raise
    session = stack.enter_context(closing(HttpSession(verify_certificates, OPEN_TIMEOUT_S, SEGMENT_TIMEOUT_S)))
    downloader = HlsDownloader(session)
    if playlist := downloader.open_playlist(url):
        return _open_hls(playlist, downloader), downloader
    return _open_with_ffmpeg(url, verify_certificates), None


def _open_hls(playlist: PlaylistFile, downloader: HlsDownloader) -> InputContainer:
    options = {
        **FAST_PROBE_OPTIONS,
        "protocol_whitelist": "none",
        "format_whitelist": HLS_FORMATS,
        "live_start_index": "-1",
        "extension_picky": "0",  # Safe because of the two whitelists and the downloader's scheme check.
        "http_persistent": "0",  # This option and the next require FFmpeg's HTTP client.
        "http_multiple": "0",
    }
    with _translate_errors(downloader):
        return av.open(
            playlist, "r", "hls", container_options=options, timeout=SEGMENT_TIMEOUT_S, io_open=downloader.open_resource
        )


def _open_with_ffmpeg(url: str, verify_certificates: bool) -> InputContainer:
    scheme = get_scheme(url) or ""
    options = {
        **FAST_PROBE_OPTIONS,
        **SCHEME_OPTIONS.get(scheme, {}),
        "protocol_whitelist": NETWORK_PROTOCOLS,
        "format_whitelist": NETWORK_FORMATS,
    }
    if scheme in TLS_SCHEMES:
        options["tls_verify"] = "1" if verify_certificates else "0"
        if ca_file := ssl.get_default_verify_paths().cafile:
            options["ca_file"] = ca_file
    try:
        return av.open(url, "r", container_options=options, timeout=(OPEN_TIMEOUT_S, READ_TIMEOUT_S))
    except av.error.FFmpegError as error:
        if error.errno == errno.EIO and scheme in ("rtsps", "rtmps"):  # FFmpeg's only code for a TLS failure.
            raise UnreadableError(f"TLS failed; for a self-signed certificate, add {INSECURE_SUFFIX}") from None
        raise


def _get_pixel_count(stream: VideoStream) -> int:
    return stream.cctx.width * stream.cctx.height if stream.cctx else 0


def _is_recording(container: InputContainer, downloader: HlsDownloader | None) -> bool:
    """Return True if the resource has a fixed length, so that a new connection would repeat it."""
    if downloader:  # FFmpeg also reports a duration for a live EVENT playlist.
        return not downloader.has_live_playlist
    return container.format.name not in ("mpjpeg", "rtsp") and bool(container.size)
