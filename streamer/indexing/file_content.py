"""Compares the content of files. Every function reads the disk, so call it outside a transaction.

A fingerprint covers only samples of a large file. A source's `content_hash` is its fingerprint or, if another file with
different content has that too, the fingerprint followed by a hyphen and a hash of the whole file.
"""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from streamer.errors import is_resource_error
from streamer.library.sources import SourceRow
from streamer.media.discovery import FileStat, compute_fingerprint, read_file_stat

# The fingerprint of a file up to this size covers all its bytes.
MAX_UNSAMPLED_BYTES = 4 << 20
_BLOCK_BYTES = 1 << 20


def get_stored_stat(source: SourceRow) -> FileStat:
    """Return the path, size and modification time that the library has for `source`."""
    return FileStat(source.path, source.size_bytes, source.modified_ns)


def get_fingerprint(content_hash: str) -> str:
    """Return the fingerprint that `content_hash` starts with."""
    return content_hash.partition("-")[0]


def is_absent(path: str) -> bool:
    """Return True if `path` does not exist. A path that is inaccessible for another reason is not absent."""
    try:
        Path(path).stat()
    except OSError as error:
        return isinstance(error, FileNotFoundError | NotADirectoryError)
    return False


@contextmanager
def suppress_file_errors() -> Iterator[None]:
    """Suppress an OSError, unless it is a lack of the daemon's own resources, which says nothing about a file."""
    try:
        yield
    except OSError as error:
        if is_resource_error(error):
            raise


def has_fingerprint(path: str, content_hash: str | None) -> bool:
    """Return True if `path` is readable and has the fingerprint of `content_hash`."""
    with suppress_file_errors():
        return content_hash is not None and compute_fingerprint(path) == get_fingerprint(content_hash)
    return False


def is_unmodified(source: SourceRow) -> bool:
    """Return True if the file of `source` has the stored size and modification time."""
    with suppress_file_errors():
        return read_file_stat(source.path) == get_stored_stat(source)
    return False


def are_files_equal(first_path: str, second_path: str) -> bool:
    """Return True if both files are readable and equal in every byte. It stops at the first difference."""
    with suppress_file_errors():
        if Path(first_path).samefile(second_path):
            return True
        with Path(first_path).open("rb") as first, Path(second_path).open("rb") as second:
            while (block := first.read(_BLOCK_BYTES)) == second.read(_BLOCK_BYTES):
                if not block:
                    return True
    return False


def compute_content_hash(file: SourceRow, fingerprint: str, holders: list[SourceRow]) -> str:
    """Return the `content_hash` of the queued `file`. The whole file is read only if its fingerprint collides.

    Args:
        file: The file.
        fingerprint: Its present fingerprint.
        holders: The sources whose content hashes start with `fingerprint`, which may include `file`.

    Raises:
        OSError: If the file cannot be read.
    """
    if file.size_bytes <= MAX_UNSAMPLED_BYTES:
        return fingerprint
    first = next((source for source in holders if source.content_hash == fingerprint), None)
    if first and first.id == file.id:
        return fingerprint
    is_comparable = first is not None and has_fingerprint(first.path, fingerprint)
    if not holders or (first and is_comparable and are_files_equal(first.path, file.path)):
        return fingerprint
    if first and not is_comparable and len(holders) == 1:
        return fingerprint  # The file may have moved. The caller scans it again unless its modification time agrees.
    with Path(file.path).open("rb") as stream:
        content_hash = f"{fingerprint}-{hashlib.file_digest(stream, 'sha256').hexdigest()[:32]}"
    is_known = any(source.content_hash == content_hash for source in holders)
    return fingerprint if first and not is_comparable and not is_known else content_hash
