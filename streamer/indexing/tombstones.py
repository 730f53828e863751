"""Recognizes a removed file: by its content under any path, and after an edit at its own path."""

import hashlib
import logging
import os
from pathlib import Path

from streamer.indexing.file_content import (
    MAX_UNSAMPLED_BYTES,
    are_files_equal,
    get_fingerprint,
    get_stored_stat,
    has_fingerprint,
    suppress_file_errors,
)
from streamer.library import removed_files, source_states, tracks
from streamer.library.database import Database, Transaction
from streamer.library.removed_files import Tombstone
from streamer.library.sources import SourceRow
from streamer.media.discovery import FileStat, compute_fingerprint
from streamer.media.types import MediaInfo

log = logging.getLogger(__name__)

_TAIL_BYTES = 4096
# An edit of a video's tags or container changes its duration by less than this.
_MAX_DURATION_CHANGE_S = 0.1


def _compute_stat_key(file_stat: FileStat) -> str:
    """Return a key that survives a rename of the file's directory, for a file that has no fingerprint."""
    name_hash = hashlib.sha256(os.fsencode(Path(file_stat.path).name)).hexdigest()[:16]
    return f"{name_hash}:{file_stat.size_bytes}:{file_stat.modified_ns}"


def read_tail_hash(path: str) -> str | None:
    """Return the hash of the last bytes of the file at `path`, or None if it is unreadable."""
    with suppress_file_errors(), Path(path).open("rb") as file:
        file.seek(max(file.seek(0, os.SEEK_END) - _TAIL_BYTES, 0))
        return hashlib.sha256(file.read()).hexdigest()[:32]
    return None


def create_tombstone(file: SourceRow, original: SourceRow, tail_hash: str | None) -> Tombstone:
    """Return the tombstone of `file`. `original` is the source that it is a copy of, or else `file` itself."""
    # Only its `tail_hash` tells an undated photo from another of the same size, and a missing file has none.
    is_recognizable = file.state != "missing" or bool(original.duration_s or original.captured_at)
    return Tombstone(
        path=file.path,
        content_key=get_fingerprint(original.content_hash or "") or _compute_stat_key(get_stored_stat(file)),
        holds_path=is_recognizable and file.state not in ("failed", "skipped"),
        tail_hash=tail_hash,
        width_px=original.width_px,
        height_px=original.height_px,
        duration_s=original.duration_s,
        captured_at=original.captured_at,
    )


def list_candidates(tx: Transaction, file_stat: FileStat, fingerprint: str) -> list[Tombstone]:
    """Return the tombstones that have the path of the file `file_stat`, or its `fingerprint`."""
    return removed_files.list_tombstones(tx, file_stat.path, fingerprint, _compute_stat_key(file_stat))


def match_tombstone(file: SourceRow, fingerprint: str, candidates: list[Tombstone]) -> Tombstone | None:
    """Return the one of `candidates` that is the tombstone of the queued `file`, or None. It reads the disk."""
    for tombstone in candidates:
        if tombstone.content_key == fingerprint:
            is_comparable = file.size_bytes > MAX_UNSAMPLED_BYTES and has_fingerprint(tombstone.path, fingerprint)
            if not is_comparable or are_files_equal(tombstone.path, file.path):
                return tombstone
        elif tombstone.content_key == _compute_stat_key(get_stored_stat(file)) or (
            tombstone.holds_path
            and (
                tombstone.width_px is None or (tombstone.tail_hash and tombstone.tail_hash == read_tail_hash(file.path))
            )
        ):
            return tombstone
    return None


def keep_removed(tx: Transaction, file: SourceRow, tombstone: Tombstone, content_hash: str) -> None:
    """Mark `file` as removed, and extend its `tombstone` to the file's present path and `content_hash`."""
    log.info("%s was removed from the library; add the file by name to index it again", file.path)
    source_states.mark_removed(tx, file.id)
    removed_files.add_tombstones(tx, [tombstone._replace(path=file.path, content_key=get_fingerprint(content_hash))])


def keep_edited_file_removed(tx: Transaction, file: SourceRow, info: MediaInfo) -> bool:
    """Mark `file` as removed and return True if its probe result `info` shows the recording removed from its path."""
    tombstones = [tombstone for tombstone in removed_files.list_tombstones(tx, file.path) if tombstone.holds_path]
    for tombstone in tombstones:
        if _is_same_recording(tombstone, info) and not tracks.has_tracks(tx, file.id):
            keep_removed(tx, file, tombstone, file.content_hash or "")
            return True
    if tombstones:
        removed_files.release_path(tx, file.path)
    return False


def _is_same_recording(tombstone: Tombstone, info: MediaInfo) -> bool:
    if tombstone.captured_at and info.captured_at:
        return tombstone.captured_at == info.captured_at
    is_same_size = (tombstone.width_px, tombstone.height_px) == (info.width_px, info.height_px)
    is_same_duration = abs(tombstone.duration_s - info.duration_s) < _MAX_DURATION_CHANGE_S
    return is_same_size and is_same_duration and tombstone.tail_hash is None


def lift_removal(database: Database, file_stat: FileStat) -> None:
    """Delete the tombstones of a file that the user adds by name. Call this outside a transaction."""
    with database.transaction() as tx:
        if not removed_files.has_tombstones(tx):
            return
    try:
        fingerprint = compute_fingerprint(file_stat.path)
    except OSError:
        fingerprint = ""  # The scan reports the error.
    with database.transaction() as tx:
        content_keys = (fingerprint, _compute_stat_key(file_stat))
        candidates = list_candidates(tx, file_stat, fingerprint)
        removed_files.delete_tombstones(tx, [row for row in candidates if row.content_key in content_keys])
        removed_files.release_path(tx, file_stat.path)
