"""Checks of the database file and its write-ahead log (WAL), before SQLite opens them.

SQLite takes an empty file for a new database, and applies any WAL that it finds, even one of another database. To
detect that, every write transaction advances a commit stamp in the header's `application_id` field. A WAL belongs to a
file if its stamps continue or include that of the file. Formats before 3 have the stamp 0.
"""

import secrets
import sqlite3
import struct
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from streamer.errors import StorageError

RESTORE_ADVICE = "restore a backup with `castlist restore`"
_HEADER_BYTES = 100
_STAMP_OFFSET = 68
_MAX_STAMP = 2**31 - 1
_WAL_HEADER = struct.Struct(">I4xI4x8s8s")  # magic number, page size, salt, checksum
_FRAME_HEADER = struct.Struct(">I4x8s8s")  # page number, salt, checksum
_WAL_MAGIC = 0x377F0682  # Plus 1 if the checksums use big-endian words.


def get_wal_path(path: Path) -> Path:
    """Return the path of the WAL of the database `path`."""
    return path.with_name(f"{path.name}-wal")


def reset_stamp(connection: sqlite3.Connection) -> None:
    """Give a new or copied database a random stamp, so that no existing WAL belongs to it."""
    connection.execute(f"PRAGMA application_id = {secrets.randbelow(_MAX_STAMP) + 1}")


def advance_stamp(connection: sqlite3.Connection) -> None:
    """Advance the stamp in the open write transaction. The successor of 0 is random, and negative to mark that."""
    (stamp,) = connection.execute("PRAGMA application_id").fetchone()
    next_stamp = _get_next_stamp(stamp) if stamp else -secrets.randbelow(_MAX_STAMP) - 1
    connection.execute(f"PRAGMA application_id = {next_stamp}")


def read_stamp(path: Path) -> int:
    """Return the stamp in the file `path`. Closing it releases this process's locks, so it must have no connection."""
    with path.open("rb") as file:
        return _parse_stamp(file.read(_HEADER_BYTES))


def validate_files(path: Path) -> None:
    """Raise StorageError if the database `path` is empty or truncated, or its WAL is not its own. Modifies neither."""
    wal_path = get_wal_path(path)
    has_wal = wal_path.exists() and wal_path.stat().st_size > _WAL_HEADER.size
    if not path.exists():
        if has_wal:
            raise StorageError(
                f"{path} is missing, but its write-ahead log exists; put the file back, {RESTORE_ADVICE}, "
                f"or delete {wal_path.name} to start an empty library"
            )
        return
    size_bytes = path.stat().st_size
    # A checkpoint that was interrupted can leave a partial page, which the WAL then supplies.
    if size_bytes < _HEADER_BYTES or (size_bytes % 512 and not has_wal):
        raise StorageError(
            f"{path} is damaged: it is truncated to {size_bytes:,} bytes, or is not a database; {RESTORE_ADVICE}, "
            "or delete the file to start an empty library"
        )
    if has_wal and not _is_own_wal(path):
        raise StorageError(
            f"{wal_path} is the write-ahead log of another database, and would corrupt {path.name}. If you copied a "
            f"backup over this library, delete {wal_path.name}; otherwise {RESTORE_ADVICE}"
        )


def _get_next_stamp(stamp: int) -> int:
    return abs(stamp) % _MAX_STAMP + 1


def _parse_stamp(first_page: bytes) -> int:
    return int.from_bytes(first_page[_STAMP_OFFSET : _STAMP_OFFSET + 4], signed=True)


def _is_own_wal(path: Path) -> bool:
    file_stamp, wal_stamps = read_stamp(path), list(_read_wal_stamps(get_wal_path(path)))
    if any(wal_stamps):
        is_successor = wal_stamps[0] == _get_next_stamp(file_stamp) if file_stamp else wal_stamps[0] < 0
        return is_successor or file_stamp in wal_stamps
    if wal_stamps and file_stamp:
        return False
    # The WAL has no stamps, so the only evidence is the result of applying it. A read-only connection never writes it.
    try:
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as connection:
            return connection.execute("PRAGMA integrity_check(1)").fetchall() == [("ok",)]
    except sqlite3.DatabaseError as error:
        return not error.sqlite_errorname.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB"))


def _read_wal_stamps(wal_path: Path) -> Iterator[int]:
    """Yield the stamp of each valid frame of page 1, in order. The format is SQLite's documented WAL format."""
    with wal_path.open("rb") as file:
        magic, page_bytes, salt, previous_checksum = _WAL_HEADER.unpack(file.read(_WAL_HEADER.size))
        if magic & ~1 != _WAL_MAGIC or page_bytes.bit_count() != 1 or not 512 <= page_bytes <= 65536:
            return
        frame_bytes = _FRAME_HEADER.size + page_bytes
        while len(frame := file.read(frame_bytes)) == frame_bytes:
            page_number, frame_salt, checksum = _FRAME_HEADER.unpack_from(frame)
            if frame_salt != salt:  # Left from before the WAL was last reset.
                return
            if page_number == 1:
                page = frame[_FRAME_HEADER.size :]
                if _compute_checksum(frame[:8] + page, previous_checksum, is_big_endian=bool(magic & 1)) != checksum:
                    return
                yield _parse_stamp(page)
            previous_checksum = checksum


def _compute_checksum(data: bytes, previous_checksum: bytes, *, is_big_endian: bool) -> bytes:
    first_sum, second_sum = struct.unpack(">II", previous_checksum)
    for first_word, second_word in struct.iter_unpack(">II" if is_big_endian else "<II", data):
        first_sum = (first_sum + first_word + second_sum) & 0xFFFFFFFF
        second_sum = (second_sum + second_word + first_sum) & 0xFFFFFFFF
    return struct.pack(">II", first_sum, second_sum)
