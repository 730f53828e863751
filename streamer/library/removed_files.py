"""Tombstones of removed files, which keep a directory walk from indexing their content again under any path."""

import os
from collections.abc import Iterable
from typing import NamedTuple

from streamer.library.database import Transaction
from streamer.library.sources import IS_WITHIN, get_path_bounds


class Tombstone(NamedTuple):
    """A row of the `removed_files` table.

    Attributes:
        path: Where the file was.
        content_key: Its fingerprint or, if it was never hashed, its name, size and modification time.
        holds_path: Whether an edited version at `path` stays removed. The other columns recognize one.
        tail_hash: For a photo, the hash of its last bytes, which an edit of its tags leaves unchanged.
    """

    path: str
    content_key: str
    holds_path: bool
    tail_hash: str | None
    width_px: int | None
    height_px: int | None
    duration_s: float
    captured_at: str | None


_COLUMNS = ", ".join(Tombstone._fields)


def add_tombstones(tx: Transaction, tombstones: Iterable[Tombstone]) -> None:
    """Store `tombstones`."""
    tx.execute_many(
        f"INSERT OR REPLACE INTO removed_files ({_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
        ((os.fsencode(tombstone.path), *tombstone[1:]) for tombstone in tombstones),
    )


def has_tombstones(tx: Transaction) -> bool:
    """Return True if there is any tombstone."""
    return tx.has_rows("SELECT 1 FROM removed_files")


def list_tombstones(tx: Transaction, path: str, fingerprint: str = "", stat_key: str = "") -> list[Tombstone]:
    """Return the tombstones that have `path`, or whose `content_key` is `fingerprint` or `stat_key`."""
    rows = tx.execute(
        f"SELECT {_COLUMNS} FROM removed_files WHERE path = ? OR content_key IN (?, ?) ORDER BY path, content_key",
        *(os.fsencode(path), fingerprint, stat_key),
    )
    return [Tombstone(os.fsdecode(row[0]), *row[1:]) for row in rows]


def delete_tombstones(tx: Transaction, tombstones: Iterable[Tombstone]) -> None:
    """Delete `tombstones`."""
    tx.execute_many(
        "DELETE FROM removed_files WHERE path = ? AND content_key = ?",
        ((os.fsencode(tombstone.path), tombstone.content_key) for tombstone in tombstones),
    )


def delete_tombstones_within(tx: Transaction, directory: str) -> None:
    """Delete the tombstones below `directory`."""
    tx.execute(f"DELETE FROM removed_files WHERE {IS_WITHIN}", *get_path_bounds(directory))


def release_path(tx: Transaction, path: str) -> None:
    """Record that another file has replaced the removed one at `path`. The removed content stays removed."""
    tx.execute("UPDATE removed_files SET holds_path = 0 WHERE path = ? AND holds_path", os.fsencode(path))
