"""Reading sources (files, directories and streams), their cuts and checkpoints, and the exclusion patterns.

`source_states` contains every change to a source's row. In the SQL of this package, a unary `+` before a column
stops the query planner from choosing an index on that column.
"""

import itertools
import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from streamer.errors import NotFoundError
from streamer.library.annotations import IS_ANNOTATED
from streamer.library.database import ID_LIST, Transaction, encode_ids
from streamer.protocol.replies import Source, SourceKind, SourceState
from streamer.redaction import MASK, redact_url, strip_credentials

PORTRAIT_SOURCE_ID = 0  # The placeholder that portraits belong to. It is never returned as a `SourceRow`.
# SQL conditions on the `sources` table.
IS_FILE = "kind IN ('video', 'photo')"
IS_UNFINISHED = "state IN ('queued', 'indexing')"
IS_WITHIN = "(path = ? OR (path >= ? AND path < ?))"  # takes `get_path_bounds(path)`
# Copies resolve to their originals, which have the tracks. Takes `get_path_bounds(path)`.
IS_ORIGINAL_WITHIN = f"id IN (SELECT coalesce(original_id, id) FROM sources WHERE {IS_WITHIN})"


class SourceRow(NamedTuple):
    """A row of the `sources` table. `schema.py` documents the columns."""

    id: int
    path: str
    url: str | None
    kind: SourceKind
    state: SourceState
    error: str | None
    partial: bool
    quarantined: bool
    progress: float
    size_bytes: int
    modified_ns: int
    content_hash: str | None
    original_id: int | None
    duration_s: float
    width_px: int | None
    height_px: int | None
    frame_rate: str | None
    timecode: str | None
    captured_at: str | None
    title: str | None
    page_count: int
    name: str | None

    @property
    def end_s(self) -> float:
        """The latest time in a file: the duration of a video, or the index of a photo's last page."""
        return self.page_count - 1 if self.kind == "photo" else self.duration_s

    @property
    def is_watched(self) -> bool:
        """Whether this is a watched directory, including one whose drive is disconnected."""
        return self.kind == "folder" and self.state in ("watching", "missing")


class StoredFile(NamedTuple):
    """The columns of a file's row that a directory walk compares with the disk."""

    size_bytes: int
    modified_ns: int
    state: SourceState


class ScanCheckpoint(NamedTuple):
    """The state from which an interrupted scan resumes.

    Attributes:
        chunk_plan: The file's chunks, as JSON.
        next_chunk_index: The first chunk whose results are not stored.
        stitcher_state: The serialized stitcher.
        version: The version of both serializations. Checkpoints migrated from format 1 have version 1.
    """

    chunk_plan: str
    next_chunk_index: int
    stitcher_state: bytes
    version: int


_COLUMNS = ", ".join(SourceRow._fields)


def get_path_bounds(path: str) -> tuple[bytes, bytes, bytes]:
    """Return the parameters with which `IS_WITHIN` selects `path` and everything below it."""
    encoded_path = os.fsencode(path)
    stem = encoded_path.rstrip(os.sep.encode())
    return encoded_path, stem + os.sep.encode(), stem + bytes([ord(os.sep) + 1])


def select_sources(tx: Transaction, where: str, *parameters: object) -> list[SourceRow]:
    """Return the rows that satisfy the SQL condition `where`. For `streamer.library` only."""
    rows = tx.execute(f"SELECT {_COLUMNS} FROM sources WHERE {where}", *parameters)
    return [SourceRow(row[0], os.fsdecode(row[1]), *row[2:]) for row in rows if row[0] != PORTRAIT_SOURCE_ID]


def find_source(tx: Transaction, id_or_path: int | str) -> SourceRow | None:
    """Return the source with this id or path, or None."""
    if isinstance(id_or_path, int):
        rows = select_sources(tx, "id = ?", id_or_path)
    else:
        rows = select_sources(tx, "path = ?", os.fsencode(id_or_path))
    return rows[0] if rows else None


def get_source(tx: Transaction, id_or_path: int | str) -> SourceRow:
    """Return the source with this id or path, or raise NotFoundError."""
    if source := find_source(tx, id_or_path):
        return source
    raise NotFoundError(f"the library has no source {id_or_path}")


def get_sources(tx: Transaction, source_ids: Iterable[int]) -> list[SourceRow]:
    """Return the sources among `source_ids` that exist."""
    return select_sources(tx, f"id IN {ID_LIST}", encode_ids(source_ids))


def find_duplicate(tx: Transaction, content_hash: str, excluded_id: int) -> SourceRow | None:
    """Return a source other than `excluded_id` that has `content_hash`, or None."""
    rows = select_sources(tx, "content_hash = ? AND id != ?", content_hash, excluded_id)
    return rows[0] if rows else None


def list_by_fingerprint(tx: Transaction, fingerprint: str) -> list[SourceRow]:
    """Return the sources whose content hash is `fingerprint`, alone or followed by a hyphen and a further hash."""
    return select_sources(tx, "content_hash >= ?1 AND content_hash < ?1 || '.'", fingerprint)


def list_copies(tx: Transaction, source_id: int) -> list[SourceRow]:
    """Return the copies of `source_id`, by id."""
    return select_sources(tx, "original_id = ? ORDER BY id", source_id)


def list_directories(tx: Transaction) -> list[SourceRow]:
    """Return the directories that the user added."""
    return select_sources(tx, "kind = 'folder'")


def list_streams(tx: Transaction) -> list[SourceRow]:
    """Return all streams, by id."""
    return select_sources(tx, "kind = 'stream' ORDER BY id")


def has_sources_within(tx: Transaction, path: str) -> bool:
    """Return True if a source is at or below `path`."""
    return tx.has_rows(f"SELECT 1 FROM sources WHERE {IS_WITHIN}", *get_path_bounds(path))


def list_sources_within(tx: Transaction, path: str) -> list[SourceRow]:
    """Return the files and directories at or below `path`."""
    return select_sources(tx, f"{IS_WITHIN} AND kind != 'stream'", *get_path_bounds(path))


def list_files_within(tx: Transaction, path: str) -> list[SourceRow]:
    """Return the files at or below `path`."""
    return select_sources(tx, f"{IS_WITHIN} AND +{IS_FILE}", *get_path_bounds(path))


def get_stored_files(tx: Transaction, path: str) -> dict[str, StoredFile]:
    """Return the stored size, modification time and state of each file at or below `path`, by path."""
    rows = tx.execute(
        f"SELECT path, size_bytes, modified_ns, state FROM sources WHERE {IS_WITHIN} AND +{IS_FILE}",
        *get_path_bounds(path),
    )
    return {os.fsdecode(row[0]): StoredFile._make(row[1:]) for row in rows}


def list_indexed_files(tx: Transaction, prefix: str, after_path: str | None, limit: int) -> list[SourceRow]:
    """Return up to `limit` indexed files and copies whose paths start with `prefix`, ordered by path.

    `after_path` is the last path of the previous page, or None for the first page.
    """
    encoded_prefix = os.fsencode(prefix)
    start = encoded_prefix if after_path is None else os.fsencode(after_path) + b"\0"
    where = f"path >= ? AND path < ? AND +{IS_FILE} AND +state IN ('done', 'copy') ORDER BY path LIMIT ?"
    return select_sources(tx, where, start, encoded_prefix + b"\xff", limit)


def list_queued_file_ids(tx: Transaction) -> list[int]:
    """Return the queued files. Those with annotations come first, so that names return soonest after a pack switch."""
    has_annotations = f"EXISTS (SELECT 1 FROM tracks WHERE source_id = sources.id AND {IS_ANNOTATED})"
    return tx.fetch_column(
        f"SELECT id FROM sources WHERE state = 'queued' AND +{IS_FILE} ORDER BY NOT {has_annotations}, id"
    )


def list_media_paths(tx: Transaction, within: str | None = None) -> list[tuple[int, str]]:
    """Return (source id, path) of every file and stream, or of those at or below `within`.

    A copy's path is paired with the id of its original.
    """
    sql = "SELECT coalesce(original_id, id), path FROM sources WHERE kind != 'folder'"
    rows = tx.execute(sql) if within is None else tx.execute(f"{sql} AND {IS_WITHIN}", *get_path_bounds(within))
    return [(source_id, os.fsdecode(path)) for source_id, path in rows]


def find_root(tx: Transaction, path: str) -> Path | None:
    """Return the outermost added directory that is or contains `path`, or None."""
    for ancestor in [*reversed(Path(path).parents), Path(path)]:
        if tx.has_rows("SELECT 1 FROM sources WHERE path = ? AND kind = 'folder'", os.fsencode(ancestor)):
            return ancestor
    return None


def resolve_stream_path(tx: Transaction, url: str, *, adding: bool = False) -> str:
    """Return the path that identifies the stream at `url`: the redacted URL, numbered if that is ambiguous.

    URLs that differ only in their credentials are one stream. A secret in the URL's path or query, however, may be
    all that distinguishes two streams.

    Args:
        tx: The open transaction.
        url: The stream's URL, including secrets.
        adding: Whether the stream is about to be added. If not, an unknown stream gets a path that no stream has or
            will have.
    """
    stream_key = strip_credentials(url)
    for stream in list_streams(tx):
        if strip_credentials(stream.url or "") == stream_key:
            return stream.path
    redacted_url = redact_url(url)
    if MASK not in redacted_url:
        return redacted_url
    if not adding:
        return f"{redacted_url} (not added)"
    candidates = itertools.chain([redacted_url], (f"{redacted_url} ({number})" for number in itertools.count(2)))
    return next(path for path in candidates if find_source(tx, path) is None)


def serialize_sources(tx: Transaction, rows: list[SourceRow]) -> list[Source]:
    """Convert `rows` to the protocol's `Source` shape, adding their copies and visible track counts."""
    encoded_ids = encode_ids(row.id for row in rows)
    track_counts = dict(
        tx.fetch_all(
            f"SELECT source_id, count(*) FROM tracks WHERE source_id IN {ID_LIST} AND +visible GROUP BY 1", encoded_ids
        )
    )
    copy_paths: dict[int | None, list[str]] = {}
    for copy in select_sources(tx, f"original_id IN {ID_LIST}", encoded_ids):
        copy_paths.setdefault(copy.original_id, []).append(copy.path)
    return [
        Source(
            id=row.id,
            path=row.path,
            name=row.name,
            kind=row.kind,
            state=row.state,
            error=row.error,
            partial=bool(row.partial),
            progress=round(row.progress, 4),
            duration_s=round(row.duration_s, 3),
            width_px=row.width_px,
            height_px=row.height_px,
            frame_rate=row.frame_rate,
            timecode=row.timecode,
            captured_at=row.captured_at,
            page_count=row.page_count,
            copies=copy_paths.get(row.id, []),
            original=row.original_id,
            track_count=track_counts.get(row.id, 0),
        )
        for row in rows
    ]


def serialize_source(tx: Transaction, source_id: int) -> Source:
    """Return `source_id` in the protocol's `Source` shape, or raise NotFoundError."""
    return serialize_sources(tx, [get_source(tx, source_id)])[0]


def add_cuts(tx: Transaction, source_id: int, bounds_by_cut_s: dict[float, tuple[float, float]]) -> None:
    """Store shot boundaries, given as `Extraction.cut_bounds_s`."""
    tx.execute_many(
        "INSERT OR IGNORE INTO cuts (source_id, time_s, before_s, after_s) VALUES (?, ?, ?, ?)",
        ((source_id, time_s, *bounds_s) for time_s, bounds_s in bounds_by_cut_s.items()),
    )


def list_cuts(tx: Transaction, source_id: int) -> list[float]:
    """Return the shot boundaries of `source_id` in ascending order, in seconds rounded to milliseconds."""
    return tx.fetch_column("SELECT round(time_s, 3) FROM cuts WHERE source_id = ? ORDER BY time_s", source_id)


def find_checkpoint(tx: Transaction, source_id: int) -> ScanCheckpoint | None:
    """Return the checkpoint of the interrupted scan of `source_id`, or None."""
    rows = tx.fetch_all(f"SELECT {', '.join(ScanCheckpoint._fields)} FROM checkpoints WHERE source_id = ?", source_id)
    return ScanCheckpoint(*rows[0]) if rows else None


def has_checkpoints(tx: Transaction) -> bool:
    """Return True if any scan can be resumed."""
    return tx.has_rows("SELECT 1 FROM checkpoints")


def list_exclusions(tx: Transaction) -> list[str]:
    """Return the stored exclusion patterns, oldest first."""
    return [os.fsdecode(pattern) for pattern in tx.fetch_column("SELECT pattern FROM exclusions ORDER BY rowid")]


def add_exclusion(tx: Transaction, pattern: str) -> None:
    """Store an exclusion pattern, unless it is stored already."""
    tx.execute("INSERT OR IGNORE INTO exclusions (pattern) VALUES (?)", os.fsencode(pattern))


def delete_exclusion(tx: Transaction, pattern: str) -> None:
    """Delete an exclusion pattern."""
    tx.execute("DELETE FROM exclusions WHERE pattern = ?", os.fsencode(pattern))
