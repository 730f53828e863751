"""Identifies files by content hash, so that tracks and answers follow a file that is moved, copied or edited.

Each change has two steps: a `prepare_*` method reads the disk outside a transaction, and a second method applies its
result inside one, unless the rows that it was based on have changed.
"""

from collections.abc import Container, Iterable
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple

from streamer.indexing import tombstones
from streamer.indexing.file_content import (
    MAX_UNSAMPLED_BYTES,
    are_files_equal,
    compute_content_hash,
    get_fingerprint,
    get_stored_stat,
    has_fingerprint,
    is_absent,
    is_unmodified,
)
from streamer.indexing.file_metadata import FileMetadata, MetadataIndexer
from streamer.library import source_states, sources, track_states, tracks
from streamer.library.database import Database, Transaction
from streamer.library.removed_files import Tombstone
from streamer.library.sources import SourceRow
from streamer.recognition.predictor import Predictor

# A move keeps the modification time, to the resolution of FAT.
_MAX_MOVE_TIME_CHANGE_NS = 2 * 10**9


def _has_same_modification_time(first: SourceRow, second: SourceRow) -> bool:
    return abs(first.modified_ns - second.modified_ns) <= _MAX_MOVE_TIME_CHANGE_NS


def _is_hash_sampled(source: SourceRow) -> bool:
    """Return True if a file can have the content hash of `source` without having all its bytes."""
    return source.size_bytes > MAX_UNSAMPLED_BYTES and source.content_hash == get_fingerprint(source.content_hash or "")


def _is_identical_copy(copy: SourceRow, source: SourceRow) -> bool:
    if not has_fingerprint(copy.path, source.content_hash):
        return False
    is_verified = copy.size_bytes <= MAX_UNSAMPLED_BYTES or (copy.state == "copy" and is_unmodified(copy))
    return is_verified or are_files_equal(source.path, copy.path)


def _is_offline(database: Database, file: SourceRow) -> bool:
    """Return True if the added directory of `file`, or else its parent, is absent, as on a disconnected drive."""
    with database.transaction() as tx:
        root = sources.find_root(tx, file.path)
    return is_absent(str(root or Path(file.path).parent))


def _is_case_only_rename(old_path: str, new_path: str) -> bool:
    """Return True if both paths name one file on a case-insensitive file system, where `old_path` still resolves."""
    return old_path.casefold() == new_path.casefold() and not is_absent(old_path) and Path(old_path).samefile(new_path)


def _move_source(
    tx: Transaction,
    predictor: Predictor,
    metadata_indexer: MetadataIndexer,
    source: SourceRow,
    target: SourceRow,
    metadata: FileMetadata,
) -> SourceRow:
    """Give `source` the path of `target`, delete the row of `target`, and return the updated `source`."""
    source_states.merge_source(tx, target.id, source.id)
    source_states.mark_moved(tx, source, target.path, target.size_bytes, target.modified_ns)
    moved = sources.get_source(tx, source.id)
    if source.kind == "photo" and source.captured_at and Path(source.path).parent != Path(target.path).parent:
        predictor.reload_tracks(tx, tracks.list_present_ids(tx, source.id))
    metadata_indexer.store_for_source(tx, moved, metadata)
    return moved


def _create_queued_source(tx: Transaction, previous: SourceRow) -> int:
    """Queue the file that remains at the path from which the source `previous` has moved, and return its id."""
    return source_states.create_source(
        tx, previous.path, previous.kind, "queued", previous.size_bytes, previous.modified_ns
    )


class CopyPromotion(NamedTuple):
    """A `source`, a `copy` that has its content or `is_offline`, and the `metadata` at the copy's path."""

    source: SourceRow
    copy: SourceRow
    metadata: FileMetadata
    is_offline: bool


def is_promotion_current(tx: Transaction, promotion: CopyPromotion) -> bool:
    """Return True if neither the content of the source nor the copy has changed since `promotion` was prepared."""
    source = sources.find_source(tx, promotion.source.id)
    is_same_content = source is not None and source.content_hash == promotion.source.content_hash
    return is_same_content and sources.find_source(tx, promotion.copy.id) == promotion.copy


class CopyPromoter:
    """Moves a source, with its tracks and answers, to the path of one of its copies."""

    def __init__(self, database: Database, predictor: Predictor, metadata_indexer: MetadataIndexer) -> None:
        self._database = database
        self._predictor = predictor
        self._metadata_indexer = metadata_indexer

    def prepare_promotion(
        self, source: SourceRow, excluded_ids: Container[int] = (), *, include_offline: bool = False
    ) -> CopyPromotion | None:
        """Select the first copy outside `excluded_ids` that still has the content of `source`, or return None.

        With `include_offline`, a copy on a disconnected drive is selected if there is no other.
        """
        with self._database.transaction() as tx:
            copies = [copy for copy in sources.list_copies(tx, source.id) if copy.id not in excluded_ids]
        copy = next((copy for copy in copies if _is_identical_copy(copy, source)), None)
        is_offline = copy is None
        if copy is None and include_offline:
            copy = next((copy for copy in copies if _is_offline(self._database, copy)), None)
        if copy is None:
            return None
        metadata = self._metadata_indexer.read_for_move(source, copy.path, [row.path for row in copies if row != copy])
        return CopyPromotion(source, copy, metadata, is_offline)

    def promote_copy(self, tx: Transaction, promotion: CopyPromotion) -> SourceRow | None:
        """Apply `promotion` and return the moved source, or None if the content or the copy has changed since."""
        if not is_promotion_current(tx, promotion):
            return None
        source = sources.get_source(tx, promotion.source.id)
        _move_source(tx, self._predictor, self._metadata_indexer, source, promotion.copy, promotion.metadata)
        if promotion.is_offline:
            source_states.mark_missing(tx, source.id)
        return sources.get_source(tx, source.id)


class _Snapshot(NamedTuple):
    """A source and its copies, as read before the disk was accessed."""

    source: SourceRow
    copies: list[SourceRow]


def _take_snapshot(tx: Transaction, source: SourceRow | None) -> _Snapshot | None:
    return _Snapshot(source, sources.list_copies(tx, source.id)) if source else None


class _Relation(Enum):
    """How a file relates to the existing source that has the same content hash."""

    COPY = auto()  # The source's own path still has that content.
    MOVE = auto()  # The source's path no longer exists.
    MOVE_AND_REPLACE = auto()  # Another file is at the source's path now.


class _DuplicateMatch(NamedTuple):
    source: SourceRow
    relation: _Relation
    metadata: FileMetadata


class ResolutionPlan(NamedTuple):
    """What `IdentityResolver.prepare_resolution` found for a queued file.

    Attributes:
        source: The file's row.
        content_hash: The hash of its present content.
        snapshots: The rows that the plan depends on.
        promotion: If the content changed, the copy that still has the previous content.
        duplicate: The other source that has `content_hash`, if any.
        tombstone: Its tombstone, if it is a file that the user removed.
    """

    source: SourceRow
    content_hash: str
    snapshots: tuple[_Snapshot | None, _Snapshot | None]
    promotion: CopyPromotion | None
    duplicate: _DuplicateMatch | None
    tombstone: Tombstone | None


class Resolution(NamedTuple):
    """The source to scan now, if any, and the ids of further sources to queue."""

    source_to_scan: SourceRow | None
    queued_ids: list[int]


def _take_resolution_snapshots(
    tx: Transaction, source_id: int, content_hash: str
) -> tuple[_Snapshot | None, _Snapshot | None]:
    """Return the snapshots of `source_id` and of the other source that has `content_hash`."""
    duplicate = sources.find_duplicate(tx, content_hash, source_id)
    return _take_snapshot(tx, sources.find_source(tx, source_id)), _take_snapshot(tx, duplicate)


def _list_tombstone_candidates(tx: Transaction, file: SourceRow, content_hash: str) -> list[Tombstone]:
    """Return the tombstones that may be that of `file`. A file that is already in the library has none."""
    if file.content_hash or file.original_id or tracks.has_tracks(tx, file.id):
        return []
    return tombstones.list_candidates(tx, get_stored_stat(file), get_fingerprint(content_hash))


def _is_removed_copy(file: SourceRow, removed_files: list[SourceRow], duplicate: _DuplicateMatch) -> bool:
    """Return True if `file` is one of `removed_files`, possibly moved, and not the copy that was kept or a new one."""
    if any(removed.path == file.path for removed in removed_files):
        return True
    is_kept_copy = duplicate.relation is not _Relation.COPY and _has_same_modification_time(file, duplicate.source)
    return not is_kept_copy and any(
        _has_same_modification_time(file, removed) and not has_fingerprint(removed.path, duplicate.source.content_hash)
        for removed in removed_files
    )


class IdentityResolver:
    """Decides which source a file on disk is, and what becomes of a source whose file is absent."""

    def __init__(self, database: Database, predictor: Predictor, metadata_indexer: MetadataIndexer) -> None:
        self._database = database
        self._predictor = predictor
        self._metadata_indexer = metadata_indexer
        self._copy_promoter = CopyPromoter(database, predictor, metadata_indexer)

    def prepare_resolution(self, source: SourceRow, fingerprint: str) -> ResolutionPlan:
        """Examine the files that are related to the queued file `source`, which now has `fingerprint`.

        Raises:
            OSError: If `fingerprint` collides with another file's, and `source` cannot be read in full.
        """
        with self._database.transaction() as tx:
            holders = sources.list_by_fingerprint(tx, fingerprint)
        content_hash = compute_content_hash(source, fingerprint, holders)
        with self._database.transaction() as tx:
            snapshots = _take_resolution_snapshots(tx, source.id, content_hash)
            candidates = _list_tombstone_candidates(tx, source, content_hash)
            removed_files = [row for candidate in candidates if (row := sources.find_source(tx, candidate.path))]
        if content_hash == source.content_hash:
            return ResolutionPlan(source, content_hash, snapshots, None, None, None)
        promotion = self._copy_promoter.prepare_promotion(source) if source.content_hash else None
        duplicate = self._match_duplicate(source, snapshots[1]) if snapshots[1] else None
        tombstone = tombstones.match_tombstone(source, fingerprint, candidates)
        if tombstone and duplicate and not _is_removed_copy(source, removed_files, duplicate):
            tombstone = None
        return ResolutionPlan(source, content_hash, snapshots, promotion, duplicate, tombstone)

    def _match_duplicate(self, file: SourceRow, snapshot: _Snapshot) -> _DuplicateMatch:
        duplicate, other_copies = snapshot.source, [copy for copy in snapshot.copies if copy.id != file.id]
        is_renamed = _is_case_only_rename(duplicate.path, file.path)
        if not is_renamed and has_fingerprint(duplicate.path, duplicate.content_hash):
            copy_paths = [copy.path for copy in sorted([*other_copies, file], key=lambda copy: copy.id)]
            metadata = self._metadata_indexer.read_for_copy(duplicate, file.path, copy_paths)
            return _DuplicateMatch(duplicate, _Relation.COPY, metadata)
        relation = _Relation.MOVE if is_renamed or is_absent(duplicate.path) else _Relation.MOVE_AND_REPLACE
        metadata = self._metadata_indexer.read_for_move(duplicate, file.path, [copy.path for copy in other_copies])
        return _DuplicateMatch(duplicate, relation, metadata)

    def resolve_source(self, tx: Transaction, plan: ResolutionPlan) -> Resolution:
        """Apply `plan`. If its rows have changed since it was prepared, only return the file to the queue."""
        source = plan.source
        is_row_current = sources.find_source(tx, source.id) == source
        if not is_row_current or _take_resolution_snapshots(tx, source.id, plan.content_hash) != plan.snapshots:
            return Resolution(None, [source.id])
        if plan.tombstone:
            if plan.tombstone not in _list_tombstone_candidates(tx, source, plan.content_hash):
                return Resolution(None, [source.id])
            tombstones.keep_removed(tx, source, plan.tombstone, plan.content_hash)
            return Resolution(None, [])
        if plan.content_hash == source.content_hash:
            if source.progress >= 1 and _is_hash_sampled(source):
                # It was modified, possibly between the samples.
                return Resolution(source, source_states.requeue_copies(tx, source.id))
            if source.progress < 1 or source.partial:
                return Resolution(source, [])
            source_states.mark_file_done(tx, source.id)
            return Resolution(None, [])

        queued_ids = []
        if plan.promotion and (moved := self._copy_promoter.promote_copy(tx, plan.promotion)):
            queued_ids = [moved.id] if moved.state == "queued" else []
            source = sources.get_source(tx, _create_queued_source(tx, source))
        elif source.content_hash:
            self._archive_tracks(tx, source)
            queued_ids = source_states.requeue_copies(tx, source.id)

        if plan.duplicate is None:
            source_states.set_content_hash(tx, source.id, plan.content_hash)
            return Resolution(sources.get_source(tx, source.id), queued_ids)
        duplicate, relation, metadata = plan.duplicate
        if relation is _Relation.COPY:
            source_states.mark_copy(tx, source.id, duplicate.id)
            self._metadata_indexer.store_for_copy(tx, duplicate, metadata)
            return Resolution(None, queued_ids)
        moved = _move_source(tx, self._predictor, self._metadata_indexer, duplicate, source, metadata)
        if relation is _Relation.MOVE_AND_REPLACE:
            queued_ids.append(_create_queued_source(tx, duplicate))
        if _is_hash_sampled(duplicate) and not _has_same_modification_time(duplicate, source):
            return Resolution(moved, queued_ids)  # No file is left to compare it with.
        return Resolution(moved if moved.state == "queued" else None, queued_ids)

    def _archive_tracks(self, tx: Transaction, source: SourceRow) -> None:
        """After an edit, archive the annotated tracks of `source` until their faces reappear, and delete the rest."""
        self._predictor.delete_tracks(tx, tracks.list_obsolete_after_edit(tx, source.id))
        archived_ids = track_states.archive_tracks(tx, source)
        self._predictor.mark_changed(tx, archived_ids)
        self._predictor.reload_tracks(tx, archived_ids)
        source_states.reset_progress(tx, source.id)

    def record_absent_files(self, paths: Iterable[str]) -> list[int]:
        """Update the sources of those `paths` that do not exist. No track or answer is deleted.

        Call this outside a transaction. A source that changes while its copies are examined is examined again.

        Returns:
            The ids of the sources that moved to the path of a copy.
        """
        moved_ids = []
        while paths := [path for path in paths if is_absent(path)]:
            with self._database.transaction() as tx:
                rows = [sources.find_source(tx, path) for path in paths]
                snapshots = [
                    _Snapshot(row, sources.list_copies(tx, row.id))
                    for row in rows
                    if row and row.state not in ("missing", "removed")
                ]
            offline_ids = {
                row.id for row, copies in snapshots if (row.original_id or copies) and _is_offline(self._database, row)
            }
            promotions = [self._copy_promoter.prepare_promotion(row) if copies else None for row, copies in snapshots]
            paths = []
            with self._database.transaction(durable=False) as tx:
                for snapshot, promotion in zip(snapshots, promotions, strict=True):
                    source = snapshot.source
                    if _take_snapshot(tx, sources.find_source(tx, source.id)) != snapshot:
                        paths.append(source.path)
                    elif source.original_id and source.id in offline_ids:
                        _keep_offline_copy(tx, source)
                    elif promotion and self._copy_promoter.promote_copy(tx, promotion):
                        moved_ids.append(source.id)
                        if source.id in offline_ids:
                            source_states.mark_copy(tx, _create_queued_source(tx, source), source.id)
                    else:
                        _record_absence(tx, source)
        return moved_ids


def _keep_offline_copy(tx: Transaction, copy: SourceRow) -> None:
    """Keep `copy`, so that removing its original leaves it the tracks. If it was queued, it is again on its return."""
    if copy.state != "copy" and copy.original_id:
        source_states.mark_modified(tx, copy.id, copy.size_bytes, 0)
        source_states.mark_copy(tx, copy.id, copy.original_id)


def _record_absence(tx: Transaction, source: SourceRow) -> None:
    if source.original_id:
        source_states.merge_source(tx, source.id, source.original_id)
    elif source.content_hash or tracks.has_tracks(tx, source.id):
        source_states.mark_missing(tx, source.id)
    else:
        source_states.delete_sources(tx, [source.id])
