"""The lifecycle of a source: creation, every state transition, and deletion.

file       queued -> indexing -> done | failed | skipped
           queued -> copy           its content hash matches another file's
           any    -> missing        the file is gone; its tracks stay
           any    -> queued         the file was modified, or a rescan was requested
           removed <-> queued       a removed file stays out of directory walks; see `removed_files`
directory  queued -> done | failed
           watching <-> missing     its drive is connected or disconnected
stream     connecting -> live <-> reconnecting -> done | failed
"""

import os
from collections.abc import Iterable

from streamer.library import forgotten
from streamer.library.database import ID_LIST, Transaction, Where, encode_ids
from streamer.library.sources import IS_FILE, IS_ORIGINAL_WITHIN, ScanCheckpoint, SourceRow, get_path_bounds
from streamer.library.tracks import has_tracks
from streamer.media.types import MediaInfo
from streamer.protocol.replies import SourceKind, SourceState


def _update_source(tx: Transaction, source_id: int, **columns: str | bytes | float | None) -> None:
    assignments = ", ".join(f"{column} = ?" for column in columns)
    # An error or a title may quote a file name that is not valid Unicode, which SQLite would reject.
    values = [
        value.encode(errors="replace").decode() if isinstance(value, str) else value for value in columns.values()
    ]
    tx.execute(f"UPDATE sources SET {assignments} WHERE id = ?", *values, source_id)


def create_source(
    tx: Transaction, path: str, kind: SourceKind, state: SourceState, size_bytes: int = 0, modified_ns: int = 0
) -> int:
    """Insert a source and return its id."""
    return tx.insert(
        "INSERT INTO sources (path, kind, state, size_bytes, modified_ns) VALUES (?, ?, ?, ?, ?)",
        *(os.fsencode(path), kind, state, size_bytes, modified_ns),
    )


def delete_sources(tx: Transaction, source_ids: Iterable[int]) -> None:
    """Delete sources, with their copies, tracks and annotations."""
    tx.execute(f"DELETE FROM sources WHERE id IN {ID_LIST}", encode_ids(source_ids))


def merge_source(tx: Transaction, source_id: int, target_id: int) -> None:
    """Delete `source_id` after moving its tracks to `target_id`, since archived tracks hold annotations."""
    tx.execute("UPDATE tracks SET source_id = ? WHERE source_id = ?", target_id, source_id)
    tx.execute("UPDATE erased_appearances SET source_id = ? WHERE source_id = ?", target_id, source_id)
    delete_sources(tx, [source_id])


def mark_queued(tx: Transaction, source_id: int) -> None:
    """Queue a file for a scan, or a directory for one walk."""
    _update_source(tx, source_id, state="queued")


def mark_retried(tx: Transaction, source_id: int) -> None:
    """Queue a failed or removed file that the user added again, and lift its quarantine."""
    _update_source(tx, source_id, state="queued", quarantined=False)


def mark_modified(tx: Transaction, source_id: int, size_bytes: int, modified_ns: int) -> None:
    """Record a file's new size and modification time, and queue it for a scan from its start."""
    _delete_checkpoint(tx, source_id)
    _update_source(tx, source_id, state="queued", quarantined=False, size_bytes=size_bytes, modified_ns=modified_ns)


def mark_moved(tx: Transaction, source: SourceRow, path: str, size_bytes: int, modified_ns: int) -> None:
    """Record the new `path` of a file with unchanged content. It is queued unless its scan was complete."""
    state = "done" if source.progress >= 1 else "queued"
    _update_source(tx, source.id, path=os.fsencode(path), size_bytes=size_bytes, modified_ns=modified_ns, state=state)


def mark_copy(tx: Transaction, source_id: int, original_id: int) -> None:
    """Record that a file has the same content as `original_id`."""
    _update_source(tx, source_id, state="copy", original_id=original_id, content_hash=None, error=None)


def set_content_hash(tx: Transaction, source_id: int, content_hash: str) -> None:
    """Record that a file is the original of `content_hash`."""
    _update_source(tx, source_id, content_hash=content_hash, original_id=None)


def mark_missing(tx: Transaction, source_id: int) -> None:
    """Record that a file no longer exists at its path."""
    _update_source(tx, source_id, state="missing")


def mark_removed(tx: Transaction, source_id: int) -> None:
    """Record that a file without tracks is one that the user removed."""
    _update_source(tx, source_id, state="removed", content_hash=None, error=None)


def mark_indexing(tx: Transaction, source_id: int) -> None:
    """Record that a file's scan has started or resumed."""
    _update_source(tx, source_id, state="indexing")


def reset_progress(tx: Transaction, source_id: int) -> None:
    """Discard a file's checkpoint, cuts, progress and error. Its state and tracks do not change."""
    _delete_checkpoint(tx, source_id)
    tx.execute("DELETE FROM cuts WHERE source_id = ?", source_id)
    tx.execute("DELETE FROM unread_ranges WHERE source_id = ?", source_id)
    _update_source(tx, source_id, progress=0, partial=False, error=None)


def set_media_info(tx: Transaction, source_id: int, info: MediaInfo) -> None:
    """Store the result of probing a file."""
    _update_source(
        tx,
        source_id,
        kind=info.kind,
        width_px=info.width_px,
        height_px=info.height_px,
        duration_s=info.duration_s,
        frame_rate=info.frame_rate,
        timecode=info.timecode,
        captured_at=info.captured_at,
        title=None if info.title and forgotten.is_text_forgotten(tx, "title", info.title) else info.title,
        page_count=info.page_count,
    )


def set_capture_date(tx: Transaction, source_id: int, captured_at: str | None) -> None:
    """Store the capture date that a file's tags, sidecars and names give together."""
    _update_source(tx, source_id, captured_at=captured_at)


def transpose_size(tx: Transaction, source_id: int) -> None:
    """Swap the width and height of a photo whose orientation changed."""
    tx.execute("UPDATE sources SET width_px = height_px, height_px = width_px WHERE id = ?", source_id)


def save_checkpoint(tx: Transaction, source_id: int, checkpoint: ScanCheckpoint, progress: float) -> None:
    """Store where a scan would resume, and `progress`, the fraction of the file that precedes that point."""
    tx.execute(
        f"INSERT OR REPLACE INTO checkpoints (source_id, {', '.join(ScanCheckpoint._fields)}) VALUES (?, ?, ?, ?, ?)",
        *(source_id, *checkpoint),
    )
    _update_source(tx, source_id, progress=progress)


def _delete_checkpoint(tx: Transaction, source_id: int) -> None:
    tx.execute("DELETE FROM checkpoints WHERE source_id = ?", source_id)


def delete_all_checkpoints(tx: Transaction) -> None:
    """Make every interrupted scan restart from the beginning of its file."""
    tx.execute("DELETE FROM checkpoints")


def mark_partial(tx: Transaction, source_id: int, reason: str) -> None:
    """Record that only part of a file can be decoded."""
    _update_source(tx, source_id, partial=True, error=reason)


def add_unread_ranges(tx: Transaction, source_id: int, ranges_s: Iterable[tuple[float, float]]) -> None:
    """Record (start_s, end_s) ranges of a video that have no decoded frame. They are clipped to its duration."""
    tx.execute_many(
        """INSERT OR REPLACE INTO unread_ranges (source_id, start_s, end_s)
        SELECT id, ?2, min(?3, duration_s) FROM sources WHERE id = ?1 AND ?2 < duration_s - 0.001""",
        ((source_id, *range_s) for range_s in ranges_s),
    )


def mark_file_done(tx: Transaction, source_id: int) -> None:
    """Record that a file is indexed. A partial file keeps its `error`."""
    _delete_checkpoint(tx, source_id)
    _update_source(tx, source_id, state="done", progress=1)


def mark_ended(tx: Transaction, source_id: int) -> None:
    """Record that a stream ended normally, or that a directory was walked and is not watched."""
    _update_source(tx, source_id, state="done", progress=1, error=None)


def mark_failed(
    tx: Transaction, source_id: int, reason: str, *, quarantined: bool = False, skipped: bool = False
) -> None:
    """Record that a source cannot be indexed. If it has no tracks, it also releases its content hash.

    Args:
        tx: The open transaction.
        source_id: The source.
        reason: The message that the user sees.
        quarantined: The file crashes workers, so a directory walk must not retry it.
        skipped: The file is valid but has no video stream. Its state becomes "skipped" instead of "failed".
    """
    _update_source(tx, source_id, state="skipped" if skipped else "failed", error=reason, quarantined=quarantined)
    if not has_tracks(tx, source_id):
        _update_source(tx, source_id, content_hash=None)


def mark_watched(tx: Transaction, source_id: int) -> None:
    """Start watching a directory."""
    _update_source(tx, source_id, state="watching")


def set_watch_result(tx: Transaction, source_id: int, *, is_available: bool, error: str | None) -> None:
    """Record the result of walking a watched directory: "watching" if `is_available`, else "missing"."""
    _update_source(tx, source_id, state="watching" if is_available else "missing", error=error)


def mark_connecting(tx: Transaction, source_id: int, url: str | None) -> None:
    """Record that a stream is being opened at `url`, which includes its credentials."""
    _update_source(tx, source_id, url=url, state="connecting", error=None, progress=0)


def set_stream_state(tx: Transaction, source_id: int, state: SourceState, error: str | None) -> None:
    """Record a stream's connection `state`: "connecting", "live" or "reconnecting"."""
    _update_source(tx, source_id, state=state, error=error)


def recover_interrupted(tx: Transaction, stdin_path: str) -> None:
    """Queue the files that a previous process was scanning, and end its standard input stream at `stdin_path`."""
    tx.execute("UPDATE sources SET state = 'queued' WHERE state = 'indexing'")
    tx.execute("UPDATE sources SET state = 'done' WHERE path = ? AND kind = 'stream'", os.fsencode(stdin_path))


def requeue_copies(tx: Transaction, source_id: int) -> list[int]:
    """Turn the copies of `source_id` into independent queued files, and return their ids."""
    return tx.fetch_column(
        "UPDATE sources SET original_id = NULL, state = 'queued' WHERE original_id = ? RETURNING id", source_id
    )


def requeue_indexed_files(tx: Transaction, within: str | None = None) -> list[int]:
    """Queue every indexed file, or those at or below `within`, and return their ids.

    A missing file is not queued, but is scanned again when it returns.
    """
    where = Where(f"{IS_FILE} AND state IN ('done', 'missing')")
    if within is not None:
        where.add(IS_ORIGINAL_WITHIN, *get_path_bounds(within))
    rows = tx.fetch_all(
        f"""UPDATE sources SET progress = 0, state = iif(state = 'done', 'queued', state) WHERE {where.sql}
        RETURNING id, state""",
        *where.parameters,
    )
    return [source_id for source_id, state in rows if state == "queued"]


def requeue_for_pack_switch(tx: Transaction) -> None:
    """Queue every indexed or partly indexed file for a scan from its start. Missing files are scanned on return."""
    delete_all_checkpoints(tx)
    tx.execute(f"UPDATE sources SET state = 'queued', progress = 0 WHERE state IN ('done', 'indexing') AND {IS_FILE}")
    tx.execute(f"UPDATE sources SET progress = 0 WHERE state = 'missing' AND {IS_FILE}")
