"""Joins the VOB files of a DVD title, which is split every gigabyte regardless of its frames.

Each file remains a source with its own time axis. It is read on to the first keyframe of the next file, so
every GOP belongs to exactly one source.
"""

import io
import os
import re
from collections.abc import Buffer
from pathlib import Path

from streamer.media.types import NoVideoStreamError

_PART_NAME_PATTERN = re.compile(r"vts_(\d\d)_([1-9])\.vob", re.IGNORECASE)
_SECTOR_BYTES = 2048
_SEQUENCE_HEADER = b"\0\0\1\xb3"
_MAX_GOP_BYTES = 4 << 20  # Three seconds at the highest bit rate of a DVD, whose GOPs last 0.6 s.


class TitlePart(io.RawIOBase):
    """A seekable file of the bytes of `path`, followed by `continuation`."""

    def __init__(self, path: Path, continuation: bytes) -> None:
        self._file = path.open("rb")
        self._own_size = os.fstat(self._file.fileno()).st_size
        self._continuation = continuation
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET, /) -> int:
        self._position = offset + (0, self._position, self._own_size + len(self._continuation))[whence]
        return self._position

    def readinto(self, buffer: Buffer, /) -> int:
        view = memoryview(buffer)
        if self._position < self._own_size:
            data = os.pread(self._file.fileno(), len(view), self._position)
        else:
            offset = self._position - self._own_size
            data = self._continuation[offset : offset + len(view)]
        view[: len(data)] = data
        self._position += len(data)
        return len(data)

    def close(self) -> None:
        if hasattr(self, "_file"):
            self._file.close()
        super().close()


def is_split_title(path: Path) -> bool:
    """Return whether `path` is one of several VOB files of a title."""
    return bool(_find_sibling(path, -1) or _find_sibling(path, 1))


def open_title_part(path: Path) -> TitlePart:
    """Open the GOPs that start in the VOB file `path`.

    Raises:
        NoVideoStreamError: The file is only the end of the previous file's last GOP.
        OSError: The file or its successor cannot be read.
    """
    continuation = b""
    if previous_path := _find_sibling(path, -1):
        head = _read_head(path)
        if _SEQUENCE_HEADER not in head and len(head) < _MAX_GOP_BYTES:
            raise NoVideoStreamError(f"the file has no keyframe, and is read as the end of {previous_path.name}")
    if next_path := _find_sibling(path, 1):
        continuation, header, _ = _read_head(next_path).partition(_SEQUENCE_HEADER)
        if not header and len(continuation) == _MAX_GOP_BYTES:
            continuation = b""
        # Zeros are valid stuffing, and complete the packet in which the header starts.
        continuation += bytes(-len(continuation) % _SECTOR_BYTES)
    return TitlePart(path, continuation)


def _find_sibling(path: Path, step: int) -> Path | None:
    """Return the file of the same title whose number differs by `step`, in any letter case. Number 0 is the menu."""
    if not (match := _PART_NAME_PATTERN.fullmatch(path.name)) or int(match[2]) + step < 1:
        return None
    candidates = path.parent.glob(f"vts_{match[1]}_{int(match[2]) + step}.vob", case_sensitive=False)
    return next((candidate for candidate in candidates if candidate.is_file()), None)


def _read_head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_MAX_GOP_BYTES)
