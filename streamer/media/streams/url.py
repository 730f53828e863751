"""Classifies locations as streams or files. Imports no decoder."""

import re
from pathlib import Path
from typing import Literal

from streamer.errors import BadRequestError

type StreamType = Literal["network", "webcam", "pipe", "stdin"]

STANDARD_INPUT = "-"
WEBCAM_PREFIX = "webcam:"
# Disables TLS certificate verification.
INSECURE_SUFFIX = "#insecure"
SCHEMES = ("rtsp", "rtsps", "rtmp", "rtmps", "http", "https", "srt", "udp", "tcp")

_SCHEME_PATTERN = re.compile(r"([a-z][a-z0-9+.-]+)://", re.IGNORECASE)
_WEBCAM_PATTERN = re.compile(rf"{WEBCAM_PREFIX}.+|/dev/video\d+|/dev/v4l/.+")


def get_scheme(location: str) -> str | None:
    """Return the lowercase URL scheme of `location`, or None if it has none."""
    match = _SCHEME_PATTERN.match(location)
    return match[1].lower() if match else None


def is_stream_url(location: str) -> bool:
    """Return True if `location` is not to be resolved as a path. It may still be invalid: see `get_stream_type`."""
    return "://" in location or location == STANDARD_INPUT or location.startswith(WEBCAM_PREFIX)


def get_stream_type(location: str) -> StreamType | None:
    """Return the type of the stream at `location`, or None for a file or directory. Calls stat on a path.

    Raises:
        BadRequestError: `location` is a URL with an unsupported scheme or a control character.
    """
    if scheme := get_scheme(location):
        if scheme not in SCHEMES:
            raise BadRequestError(
                f"{scheme}:// is not a supported stream scheme; use one of {', '.join(SCHEMES)}, or a path"
            )
        if not location.isprintable():
            raise BadRequestError("a stream URL must not contain line breaks or control characters")
        return "network"
    if location == STANDARD_INPUT:
        return "stdin"
    if _WEBCAM_PATTERN.fullmatch(location):
        return "webcam"
    return "pipe" if Path(location).is_fifo() else None
