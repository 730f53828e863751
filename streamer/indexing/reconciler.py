"""Reconciles the library's list of files with the disk."""

import logging
import threading
import time
from collections.abc import Callable, Iterable
from itertools import batched
from pathlib import Path

from streamer.errors import LimitError, is_resource_error
from streamer.hints.sidecars import create_fingerprint_reader, read_sidecar_fingerprint
from streamer.indexing.file_content import get_stored_stat, is_absent
from streamer.indexing.file_identity import IdentityResolver
from streamer.indexing.file_metadata import MetadataIndexer
from streamer.indexing.queue import FileQueue
from streamer.library import captures, hints, source_states, sources
from streamer.library.database import Database, Transaction
from streamer.library.sources import StoredFile
from streamer.media.discovery import FileStat, is_included, read_file_stat, walk_media_files
from streamer.media.file_types import get_kind_by_extension, is_media_file
from streamer.protocol.limits import MAX_QUEUED_FILES

log = logging.getLogger(__name__)

MAX_FILES_PER_TRANSACTION = 500
MAX_REFRESHES_PER_TRANSACTION = 100


def record_file(tx: Transaction, file_stat: FileStat, *, retry: bool = False) -> int | None:
    """Record that the file `file_stat` exists, and return its source id if it must be queued.

    With `retry`, a failed file is queued again unless it is quarantined.
    """
    path, size_bytes, modified_ns = file_stat
    source = sources.find_source(tx, path)
    if source is None:
        kind = get_kind_by_extension(path) or "video"
        return source_states.create_source(tx, path, kind, "queued", size_bytes, modified_ns)
    if source.kind not in ("video", "photo"):
        return None
    if get_stored_stat(source) != file_stat:
        source_states.mark_modified(tx, source.id, size_bytes, modified_ns)
    elif source.state == "missing" and source.progress >= 1:
        source_states.mark_file_done(tx, source.id)
        return None
    elif source.state == "missing" or (retry and source.state == "failed" and not source.quarantined):
        source_states.mark_queued(tx, source.id)
    elif source.state not in ("queued", "indexing"):
        return None
    return source.id


def _list_media_files(path: str, root: str, exclude: list[str], errors: dict[str, OSError]) -> Iterable[FileStat]:
    """Return the included files at or below `path`, within `root`. Iterating adds unreadable paths to `errors`."""
    if path == root:
        return walk_media_files(root, exclude, errors.__setitem__)
    file_stats: Iterable[FileStat]
    try:
        if Path(path).is_dir():
            file_stats = walk_media_files(path, (), errors.__setitem__)
        else:
            file_stats = [read_file_stat(path)] if Path(path).is_file() and is_media_file(path) else []
    except OSError:
        return []
    return (file_stat for file_stat in file_stats if is_included(file_stat.path, root, exclude))


class Reconciler:
    """Queues new and modified files, records absent ones, and refreshes the metadata of those whose sidecars changed.

    Args:
        database: The library.
        file_queue: Receives the files to scan.
        identity_resolver: Handles absent files.
        metadata_indexer: Refreshes texts and face regions.
        stop_event: When set, a walk returns after its current batch.
        exclude: Exclusion patterns in addition to those stored in the library.
        debounce_s: A file that was modified more recently than this is queued with this delay.
    """

    def __init__(
        self,
        database: Database,
        file_queue: FileQueue,
        identity_resolver: IdentityResolver,
        metadata_indexer: MetadataIndexer,
        stop_event: threading.Event,
        *,
        exclude: Iterable[str] = (),
        debounce_s: float = 0,
    ) -> None:
        self._database = database
        self._file_queue = file_queue
        self._identity_resolver = identity_resolver
        self._metadata_indexer = metadata_indexer
        self._stop_event = stop_event
        self._exclude = list(exclude)
        self._debounce_s = debounce_s

    def sync_path(self, path: str, root: str, *, retry: bool = False) -> str | None:
        """Reconcile a file or a directory tree, which may have been deleted.

        Args:
            path: The file or directory.
            root: The added directory that is or contains `path`.
            retry: Whether to queue failed files again.

        Returns:
            The error message if `path` itself cannot be read, otherwise None.

        Raises:
            LimitError: If the queue has MAX_QUEUED_FILES files.
            OSError: If this process has run out of a resource, so that the walk is incomplete.
        """
        with self._database.transaction() as tx:
            exclude = [*self._exclude, *sources.list_exclusions(tx)]
            unvisited_files = sources.get_stored_files(tx, path)
            stored_fingerprints = hints.get_sidecar_fingerprints(tx, path)
        read_fingerprint = create_fingerprint_reader() if Path(path).is_dir() else read_sidecar_fingerprint
        errors: dict[str, OSError] = {}
        for batch in batched(_list_media_files(path, root, exclude, errors), MAX_FILES_PER_TRANSACTION, strict=False):
            if self._stop_event.is_set():
                return None
            changed_files, indexed_paths = [], []
            for file_stat in batch:
                stored = unvisited_files.pop(file_stat.path, None)
                if stored != StoredFile(file_stat.size_bytes, file_stat.modified_ns, "done"):
                    changed_files.append(file_stat)
                if stored and stored.state in ("done", "copy", "missing"):
                    indexed_paths.append(file_stat.path)
            if changed_files and not self._queue_files(changed_files, root, retry):
                return None
            self._refresh_changed_sidecars(indexed_paths, stored_fingerprints, read_fingerprint)
        self._record_absent_files(path for path, stored in unvisited_files.items() if stored.state != "missing")
        self.refresh_outdated_files(path)
        for error_path, error in errors.items():
            if is_resource_error(error):
                raise error
            if not is_absent(error_path):
                log.warning("cannot access %s: %s", error_path, error.strerror)
        return errors[path].strerror if path in errors else None

    def sync_sidecars(self, prefix: str) -> None:
        """Refresh the metadata of the files whose paths start with `prefix`, if their sidecars changed."""
        with self._database.transaction() as tx:
            stored_fingerprints = hints.get_sidecar_fingerprints(tx, prefix)
        self._refresh_changed_sidecars(list(stored_fingerprints), stored_fingerprints, read_sidecar_fingerprint)

    def refresh_metadata(self, prefix: str) -> None:
        """Refresh the metadata of every indexed file whose path starts with `prefix`, changed or not."""
        last_path = None
        while not self._stop_event.is_set():
            with self._database.transaction() as tx:
                files = sources.list_indexed_files(tx, prefix, last_path, MAX_REFRESHES_PER_TRANSACTION)
            if not files:
                return
            self._metadata_indexer.refresh_files(files)
            last_path = files[-1].path

    def refresh_outdated_files(self, within: str) -> None:
        """Read the metadata of the files at or below `within` that format 2 stored. Absent files stay outdated."""
        last_id = 0
        while not self._stop_event.is_set():
            with self._database.transaction() as tx:
                files = captures.list_outdated_files(tx, within, last_id, MAX_REFRESHES_PER_TRANSACTION)
            if not files:
                return
            self._metadata_indexer.refresh_files(file for file in files if not is_absent(file.path))
            last_id = files[-1].id

    def _refresh_changed_sidecars(
        self, paths: list[str], stored_fingerprints: dict[str, str], read_fingerprint: Callable[[str], str]
    ) -> None:
        changed_paths = (path for path in paths if read_fingerprint(path) != stored_fingerprints.get(path))
        for batch in batched(changed_paths, MAX_REFRESHES_PER_TRANSACTION, strict=False):
            if self._stop_event.is_set():
                return
            with self._database.transaction() as tx:
                files = [file for path in batch if (file := sources.find_source(tx, path))]
            self._metadata_indexer.refresh_files(files)

    def _queue_files(self, file_stats: list[FileStat], root: str, retry: bool) -> bool:
        """Record and queue `file_stats`. Return False if `root` has been removed from the library."""
        if len(self._file_queue) >= MAX_QUEUED_FILES:
            raise LimitError(f"the queue is at its limit of {MAX_QUEUED_FILES:,} files; a later walk adds the rest")
        with self._database.transaction(durable=False) as tx:
            if sources.find_source(tx, root) is None:
                return False
            source_ids = [record_file(tx, file_stat, retry=retry) for file_stat in file_stats]
        for source_id, file_stat in zip(source_ids, file_stats, strict=True):
            if source_id is None:
                continue
            if abs(time.time() - file_stat.modified_ns / 1e9) < self._debounce_s:
                self._file_queue.push(source_id, delay_s=self._debounce_s)
            else:
                self._file_queue.retain(source_id)
        return True

    def _record_absent_files(self, paths: Iterable[str]) -> None:
        for batch in batched(paths, MAX_FILES_PER_TRANSACTION, strict=False):
            for moved_id in self._identity_resolver.record_absent_files(batch):
                self._file_queue.retain(moved_id)
