"""Downloads playlists, segments and keys for FFmpeg's HLS demuxer.

The demuxer does not pass `tls_verify` and `ca_file` on to its requests, so PyAV's `io_open` callback makes them all.
"""

import base64
import io
import itertools
import re
import time
from collections.abc import Generator, Iterator
from contextlib import closing
from urllib.parse import urljoin

import av
import av.error
import httpx2

from streamer.errors import UnreadableError
from streamer.media.streams.http_session import REQUEST_ERRORS, HttpSession, format_request_error

PLAYLIST_SIGNATURE = b"#EXTM3U"
MAX_PLAYLIST_BYTES = 16 << 20
MAX_ENCRYPTED_SEGMENT_BYTES = 128 << 20
# A failed download older than this is not the cause of the demuxer's failure.
MAX_FAILURE_AGE_S = 30.0

_ENCRYPTED_PREFIX = re.compile(r"^crypto[+:]")
_PLAYLIST_URI = re.compile(r'^[^#\s][^\r\n]*|(?<=[:,]URI=")[^"\r\n]+', re.MULTILINE)


class GeneratorFile:
    """A file object for PyAV over a generator of non-empty chunks."""

    def __init__(self, chunks: Generator[bytes]) -> None:
        self._chunks = chunks
        self._buffer = io.BytesIO()

    def read(self, size: int) -> bytes:
        """Return at most `size` bytes."""
        if not (data := self._buffer.read(size)):
            self._buffer = io.BytesIO(next(self._chunks, b""))
            data = self._buffer.read(size)
        return data

    def close(self) -> None:
        """Close the generator."""
        self._chunks.close()


class PlaylistFile(io.BytesIO):
    """A file object for PyAV with the `content` that was downloaded from `url`."""

    def __init__(self, content: bytes, url: str) -> None:
        super().__init__(content)
        self.name = url  # The demuxer reloads the playlist from this URL.


class HlsDownloader:
    """Opens the resources of one HLS stream.

    A failed download reads as end of file, so that the demuxer skips a missing segment or variant.

    Attributes:
        has_live_playlist: True once a media playlist without EXT-X-ENDLIST has been downloaded.
    """

    def __init__(self, session: HttpSession) -> None:
        self.has_live_playlist = False
        self._session = session
        self._failure: str | None = None
        self._failure_time_s = 0.0
        self._has_timed_out = False

    def open_playlist(self, url: str) -> PlaylistFile | None:
        """Download `url`. Return None if it is not a playlist, and raise UnreadableError if the request fails."""
        try:
            with closing(self._download_resource(url, {})) as chunks:
                content = next(chunks, b"")
        except REQUEST_ERRORS as error:
            raise UnreadableError(format_request_error(error)) from None
        return PlaylistFile(content, url) if content.startswith(PLAYLIST_SIGNATURE) else None

    def open_resource(self, url: str, flags: int, options: dict[str, str]) -> GeneratorFile:
        """Open the playlist, segment, initialization segment or key at `url`. This is PyAV's `io_open` callback."""
        return GeneratorFile(self._read_resource(url, options))

    def raise_recent_failure(self) -> None:
        """Raise UnreadableError if a download has timed out, or failed within MAX_FAILURE_AGE_S."""
        if self._failure and (self._has_timed_out or time.monotonic() - self._failure_time_s < MAX_FAILURE_AGE_S):
            raise UnreadableError(self._failure) from None

    def _read_resource(self, url: str, options: dict[str, str]) -> Generator[bytes]:
        if self._has_timed_out:  # Each remaining segment would add another timeout.
            return
        try:
            if _ENCRYPTED_PREFIX.match(url):
                chunks = self._download_resource(_ENCRYPTED_PREFIX.sub("", url), options)
                with closing(chunks):
                    ciphertext = _join_chunks(chunks, MAX_ENCRYPTED_SEGMENT_BYTES, "an encrypted segment")
                yield _decrypt_segment(ciphertext, options["key"], options["iv"])
            else:
                yield from self._download_resource(url, options)
        except REQUEST_ERRORS as error:
            self._failure, self._failure_time_s = format_request_error(error), time.monotonic()
            self._has_timed_out = isinstance(error, httpx2.ReadTimeout)

    def _download_resource(self, url: str, options: dict[str, str]) -> Generator[bytes]:
        """Yield the body of `url`, or the byte range in `options`. A playlist is yielded as one chunk."""
        start, end = int(options.get("offset", 0)), int(options.get("end_offset", 0))
        headers = {"Range": f"bytes={start}-{end - 1 if end else ''}"} if start or end else {}
        with closing(self._session.open_response(url, headers)) as response:
            if headers and response.status_code != httpx2.codes.PARTIAL_CONTENT:
                raise UnreadableError("the playlist has byte ranges, but the server ignores the Range header")
            chunks = self._session.iterate_body(response)
            head = b""
            while len(head) < len(PLAYLIST_SIGNATURE) and (chunk := next(chunks, b"")):
                head += chunk
            chunks = itertools.chain([head], chunks)
            if head.startswith(PLAYLIST_SIGNATURE):
                playlist = _join_chunks(chunks, MAX_PLAYLIST_BYTES, "a playlist")
                self.has_live_playlist |= b"#EXT-X-TARGETDURATION" in playlist and b"#EXT-X-ENDLIST" not in playlist
                yield _resolve_uris(playlist, str(response.url))
            else:
                yield from chunks


def _join_chunks(chunks: Iterator[bytes], max_bytes: int, description: str) -> bytes:
    content = bytearray()
    for chunk in chunks:
        content += chunk
        if len(content) > max_bytes:
            raise UnreadableError(f"{description} is larger than {max_bytes >> 20} MiB")
    return bytes(content)


def _resolve_uris(playlist: bytes, base_url: str) -> bytes:
    """Make every URI absolute, because the demuxer does not know the URL that a redirect led to."""
    return _PLAYLIST_URI.sub(lambda uri: urljoin(base_url, uri[0].strip()), playlist.decode(errors="replace")).encode()


def _decrypt_segment(ciphertext: bytes, key_hex: str, iv_hex: str) -> bytes:
    """Decrypt AES-128-CBC with FFmpeg's `crypto` protocol, since the standard library has no AES."""
    url = f"crypto:data:application/octet-stream;base64,{base64.b64encode(ciphertext).decode()}"
    options = {"key": key_hex, "iv": iv_hex, "protocol_whitelist": "crypto,data", "raw_packet_size": "65536"}
    try:
        with av.open(url, "r", format="data", container_options=options) as container:
            return b"".join(bytes(packet) for packet in container.demux())
    except av.error.FFmpegError:
        raise UnreadableError("an encrypted segment cannot be decrypted") from None
