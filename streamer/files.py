"""File helpers shared by all packages: atomic writes, bounded reads and path normalization."""

import os
import stat
import unicodedata
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from streamer.errors import LimitError, UnreadableError, is_resource_error

MAX_TEXT_BYTES = 64 * 2**20


@contextmanager
def write_atomically(path: Path, *, mode: int | None = None) -> Iterator[Path]:
    """Yield an empty temporary file beside `path`. If the block succeeds, fsync it and rename it to `path`.

    If the block raises, `path` is unchanged and the temporary file is deleted.

    Args:
        path: File to create or replace. If it is a symbolic link, its target is replaced.
        mode: Permission bits, in effect before anything is written. By default, those of the existing file, or
            0o666 less the umask.

    Raises:
        OSError: The file cannot be created, synced or renamed.
    """
    path = path.resolve()
    if mode is None and path.exists():
        mode = stat.S_IMODE(path.stat().st_mode)
    temporary_path = path.with_name(f".{uuid.uuid4().hex}.part")
    temporary_path.touch(0o666 if mode is None else mode, exist_ok=False)
    try:
        if mode is not None:
            temporary_path.chmod(mode)  # `touch` applies the umask.
        yield temporary_path
        with temporary_path.open("rb") as file:
            os.fsync(file.fileno())
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def sync_directory(directory: Path) -> None:
    """Make the renames and deletions in `directory` durable."""
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def read_bytes(path: Path) -> bytes:
    """Return the content of a text file undecoded, for a JSON, XML or YAML parser.

    Raises:
        UnreadableError: The file cannot be opened or read.
        LimitError: The file is larger than `MAX_TEXT_BYTES`.
    """
    try:
        with path.open("rb") as file:
            data = file.read(MAX_TEXT_BYTES + 1)
    except OSError as error:
        if is_resource_error(error):
            raise
        raise UnreadableError(f"cannot read {path}: {error.strerror}") from None
    if len(data) > MAX_TEXT_BYTES:
        raise LimitError(f"{path} exceeds the limit of {MAX_TEXT_BYTES // 2**20} MB for a text file")
    return data


def read_text(path: Path, text_encoding: str) -> str:
    """Return the content of `path` decoded with the `text_encoding` setting. Line endings are not translated.

    Raises:
        UnreadableError: The file cannot be read, or is not valid in `text_encoding`.
        LimitError: The file is larger than `MAX_TEXT_BYTES`.
    """
    data = read_bytes(path)
    try:
        return data.decode(text_encoding)
    except UnicodeDecodeError as error:
        # utf-8-sig strips the byte-order mark before it decodes, so `error.start` does not count it.
        offset = len(data) - len(error.object) + error.start
        raise UnreadableError(
            f"cannot decode {path}: byte 0x{data[offset]:02x} at offset {offset} is invalid with "
            f"text_encoding={text_encoding}; save the file as UTF-8, or set text_encoding to its encoding, "
            "such as cp1252 or utf-16"
        ) from None


def normalize_path(text: str) -> str:
    """Return the key for comparing a path with user input: forward slashes, case-folded, Unicode NFC.

    File names created on macOS have decomposed accents, whereas keyboards produce composed ones.
    """
    return unicodedata.normalize("NFC", text.replace("\\", "/").casefold())


def replace_surrogates(text: str) -> str:
    """Replace the surrogate escapes in a file name or tag, which stand for invalid UTF-8 bytes, with U+FFFD."""
    return text.encode(errors="surrogateescape").decode(errors="replace")
