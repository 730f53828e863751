"""Detects container corruption. The only module that depends on FFmpeg's log and on PyAV's undocumented behavior.

A demuxer skips corrupt data and reports it only in the log, so no public API exposes it.
"""

import functools
import logging
from collections.abc import Iterator
from typing import Any, NamedTuple

import av
import av.logging


class ReadResult(NamedTuple):
    """The outcome of one demuxer call."""

    packet: av.Packet[Any] | None  # None at the end of the readable data.
    error_logged: bool = False  # The demuxer logged an error, and continued.
    failed: bool = False  # The demuxer raised an error.


@functools.cache
def configure_ffmpeg_logging() -> None:
    """Make FFmpeg's errors available to `read_packet` and keep them out of the application log, once per process."""
    av.logging.set_level(av.logging.ERROR)
    av.logging.set_skip_repeated(False)
    logging.getLogger("libav").setLevel(logging.CRITICAL + 1)


def read_packet(packets: Iterator[av.Packet[Any]], format_name: str) -> ReadResult:
    """Advance `packets`, the `demux` iterator of a container whose format is `format_name`."""
    try:
        with av.logging.Capture() as records:
            packet = next(packets, None)
    except av.FFmpegError:
        return ReadResult(None, failed=True)
    except IndexError:
        # PyAV raises this after the last packet if a stream was added after the header.
        return ReadResult(None)
    return ReadResult(packet, error_logged=any(logger_name == format_name for _, logger_name, _ in records))
