"""Marks castlist's exports, and recognizes them by content, so under any name and in any library."""

import codecs
import os
import re
import zlib
from pathlib import Path
from typing import BinaryIO, TextIO

# ISO BMFF readers skip a top-level `free` box, and image readers ignore trailing bytes. At the end of the file, it can
# be found without parsing.
_MP4_MARK = b"\0\0\0\x17freecastlist export"
_CHECKSUM_BITS = 16
_CHECKSUM_PATTERN = re.compile(
    rb"(?<=\n)(?:(?:\r?\n){%d}|(?P<crlf>[ \t]{%d}\r\n))\Z" % (_CHECKSUM_BITS, _CHECKSUM_BITS)
)
_CHECKSUM_FIELD_PATTERN = re.compile(rb'(?<="checksum": ")[0-9a-f]{8}"\}\n\Z|(?<=,crc:)[0-9a-f]{8}\r\n\Z')
_SAMPLE_BYTES = 4096
_READ_BYTES = 2**20
# A CSV export without rows, and the start of a CSV or JSON export of release 0.2.0, which has no checksum.
_HEAD_PATTERN = re.compile(
    rb"(\xef\xbb\xbf)?path,start_s,end_s,duration_s,(people|person,named_by,confidence,group,track)"
    rb"(\r\n|,missing,exported_by,checksum\r\n\Z)"
    rb'|(?P<json>\{"(sources|ranges)": \[\n(\{"(id|source)": ?\d+, ?"path":|\]\}\n\Z))'
)


class ChecksumWriter:
    """Passes text to `output`, and computes the checksum that a JSON or CSV export has as its last field."""

    def __init__(self, output: TextIO) -> None:
        self._output = output
        self._checksum = 0

    def write(self, text: str) -> None:
        """Write `text`."""
        self._checksum = zlib.crc32(text.encode(), self._checksum)
        self._output.write(text)

    def write_checksum(self) -> None:
        """Write the checksum of all text so far, as eight hexadecimal digits."""
        self.write(f"{self._checksum:08x}")


def append_checksum(text: str) -> str:
    """Return `text`, which must end with a line break, followed by its checksum.

    SRT has no comments, so the checksum is written as empty lines, which every parser ignores: LF for 0, CRLF for 1.
    An EDL, whose lines must end with CRLF, gets one line of blanks instead: a space for 0, a tab for 1.
    """
    return text + _encode_checksum(zlib.crc32(text.encode()), is_crlf=text.endswith("\r\n"))


def _encode_checksum(checksum: int, *, is_crlf: bool) -> str:
    symbols, suffix = ((" ", "\t"), "\r\n") if is_crlf else (("\n", "\r\n"), "")
    return "".join(symbols[checksum >> bit & 1] for bit in range(_CHECKSUM_BITS)) + suffix


def mark_exported_media(path: Path) -> None:
    """Mark the finished MP4, JPEG or PNG file at `path` as an export. Raises `OSError`."""
    with path.open("ab") as file:
        file.write(_MP4_MARK)


def _compute_file_checksum(file: BinaryIO, end_offset: int) -> int:
    """Return the CRC-32 of the bytes of `file` before `end_offset`, without a byte-order mark."""
    file.seek(0)
    checksum = zlib.crc32(file.read(len(codecs.BOM_UTF8)).removeprefix(codecs.BOM_UTF8))
    while block := file.read(min(_READ_BYTES, max(end_offset - file.tell(), 0))):
        checksum = zlib.crc32(block, checksum)
    return checksum


def is_own_export(path: Path) -> bool:
    """Return whether `path` is a readable regular file that castlist exported. An edited text export does not count."""
    try:
        if not path.is_file():
            return False
        with path.open("rb") as file:
            head = _HEAD_PATTERN.match(file.read(_SAMPLE_BYTES))
            size_bytes = file.seek(0, os.SEEK_END)
            file.seek(max(0, size_bytes - _SAMPLE_BYTES))
            tail = file.read(_SAMPLE_BYTES)
            if tail.endswith(_MP4_MARK) or (head and (not head["json"] or tail.endswith(b"\n]}\n"))):
                return True
            if field := _CHECKSUM_FIELD_PATTERN.search(tail):
                return int(field[0][:8], 16) == _compute_file_checksum(file, size_bytes - len(field[0]))
            if (lines := _CHECKSUM_PATTERN.search(b"\n" + tail)) is None:
                return False
            end_offset = size_bytes - len(lines[0])
            checksum = _compute_file_checksum(file, end_offset) if end_offset else 0
            return _encode_checksum(checksum, is_crlf=bool(lines["crlf"])).encode() == lines[0]
    except OSError:
        return False
