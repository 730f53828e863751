"""Handlers that add, list, reindex and unwatch sources."""

import os
import stat
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from streamer.errors import BadRequestError, LimitError, NotFoundError, UnreadableError
from streamer.indexing.reconciler import record_file
from streamer.indexing.tombstones import lift_removal
from streamer.library import queries, source_states, sources, stream_names
from streamer.library.database import Database, Transaction
from streamer.library.sources import SourceRow
from streamer.media.discovery import FileStat
from streamer.media.streams.url import get_stream_type
from streamer.protocol import replies, requests
from streamer.protocol.limits import MAX_QUEUED_FILES, MAX_STREAMS
from streamer.recognition.hints import HintIndexer, UserHint
from streamer.service.locator import SourceLocator, resolve_real_path
from streamer.service.supervisor import IndexerSupervisor


def _stat_path(path: str) -> os.stat_result:
    """Return the stat of the regular file or directory at `path`, or raise NotFoundError or UnreadableError."""
    try:
        result = Path(path).stat()
    except OSError as error:
        error_class = NotFoundError if isinstance(error, FileNotFoundError) else UnreadableError
        raise error_class(f"cannot read {path}: {error.strerror}") from None
    if not stat.S_ISDIR(result.st_mode) and not stat.S_ISREG(result.st_mode):
        raise UnreadableError(f"{path} is not a regular file, a directory or a stream URL")
    return result


def _find_source_of_kind(tx: Transaction, path: str, kinds: tuple[replies.SourceKind, ...]) -> SourceRow | None:
    """Return the source at `path`, or None. Raises BadRequestError if its kind is not in `kinds`."""
    source = sources.find_source(tx, path)
    if source and source.kind not in kinds:
        raise BadRequestError(f"{path} is already in the library with kind={source.kind}; remove that source first")
    return source


@dataclass(frozen=True)
class SourceHandlers:
    """Handlers for `add`, `sources`, `reindex` and `unwatch`. None of them deletes anything."""

    database: Database
    locator: SourceLocator
    hint_indexer: HintIndexer
    supervisor: IndexerSupervisor

    def add_source(self, request: requests.Add) -> replies.Added:
        """Register a stream, directory or file, and pass it to the indexer if one is running."""
        if get_stream_type(request.source):
            register_source = partial(self._add_stream, url=request.source)
        else:
            path = resolve_real_path(request.source)
            result = _stat_path(path)
            if stat.S_ISDIR(result.st_mode):
                register_source = partial(self._add_directory, path=path, watch=request.watch)
            else:
                file_stat = FileStat(path, result.st_size, result.st_mtime_ns)
                lift_removal(self.database, file_stat)
                register_source = partial(self._add_file, file_stat=file_stat)
        with self.database.transaction() as tx:
            for pattern in request.exclude:
                sources.add_exclusion(tx, pattern)
            source_id = register_source(tx)
            if request.name:
                stream_names.set_stream_name(tx, sources.get_source(tx, source_id), request.name)
            source = sources.serialize_source(tx, source_id)
            if request.hints:
                self.hint_indexer.add_user_hints(tx, [UserHint(source["path"], name) for name in request.hints])
            return {"source": source}

    def _add_stream(self, tx: Transaction, url: str) -> int:
        if not url.isprintable():
            raise BadRequestError("source: a stream URL must contain only printable characters")
        path = sources.resolve_stream_path(tx, url, adding=True)
        existing = sources.find_source(tx, path)
        if existing is None and queries.count_streams(tx) >= MAX_STREAMS:
            raise LimitError(f"a library holds at most {MAX_STREAMS} streams; remove one first")
        source_id = existing.id if existing else source_states.create_source(tx, path, "stream", "connecting")
        indexer = self.supervisor.indexer
        is_running = indexer and any(stream["source"] == source_id for stream in indexer.streams.serialize_streams(tx))
        if is_running and existing and existing.url == url:
            return source_id
        source_states.mark_connecting(tx, source_id, url)
        if indexer:
            tx.on_commit(partial(indexer.streams.start_stream, sources.get_source(tx, source_id)))
        return source_id

    def _add_directory(self, tx: Transaction, path: str, watch: bool) -> int:
        existing = _find_source_of_kind(tx, path, ("folder",))
        source_id = existing.id if existing else source_states.create_source(tx, path, "folder", "queued")
        if watch or (existing and existing.is_watched):
            source_states.mark_watched(tx, source_id)
        else:
            source_states.mark_queued(tx, source_id)
        if indexer := self.supervisor.indexer:
            tx.on_commit(partial(indexer.watcher.request_walk, path, retry=True))
        return source_id

    def _add_file(self, tx: Transaction, file_stat: FileStat) -> int:
        indexer = self.supervisor.indexer
        if indexer and len(indexer.queue) >= MAX_QUEUED_FILES:
            raise LimitError(f"the queue is at its limit of {MAX_QUEUED_FILES:,} files; add more once they are indexed")
        existing = _find_source_of_kind(tx, file_stat.path, ("video", "photo"))
        if existing and existing.state in ("removed", "failed"):
            source_states.mark_retried(tx, existing.id)
        queued_id = record_file(tx, file_stat)
        if indexer and queued_id:
            tx.on_commit(partial(indexer.queue.push, queued_id, urgent=True))
        elif indexer:
            tx.on_commit(partial(indexer.watcher.request_text_refresh, file_stat.path))
        return sources.get_source(tx, file_stat.path).id

    def list_sources(self, request: requests.ListSources) -> replies.Sources:
        """Return a page of the sources that match the request's filters."""
        within = self.locator.resolve_path(request.within) if request.within else None
        with self.database.transaction() as tx:
            page = queries.list_sources(
                tx,
                after=request.after,
                limit=request.limit,
                newest_first=request.order == "newest",
                source_id=request.source,
                source_ids=request.ids,
                state=request.state,
                kind=request.kind,
                within=within,
                path_substring=request.contains,
            )
            return {"sources": sources.serialize_sources(tx, page.rows), "next": page.next_after}

    def reindex_sources(self, request: requests.Reindex) -> replies.Queued:
        """Queue indexed files for a rescan. A file on a disconnected drive is scanned when the drive returns."""
        within = None if request.source is None else self.locator.resolve_scope(request.source)
        with self.database.transaction() as tx:
            queued_ids = source_states.requeue_indexed_files(tx, within)
            if indexer := self.supervisor.indexer:
                for source_id in queued_ids:
                    tx.on_commit(partial(indexer.queue.push, source_id))
        return {"sources": len(queued_ids)}

    def unwatch_directory(self, request: requests.Unwatch) -> replies.Added:
        """Stop watching a directory, and keep its sources."""
        source_id = self.locator.get_original(request.source).id
        with self.database.transaction() as tx:
            source = sources.get_source(tx, source_id)
            if source.kind != "folder":
                raise BadRequestError(f"{source.path} is a {source.kind}, and only folders are watched")
            for directory in sources.list_directories(tx):
                if directory.is_watched and Path(directory.path) in Path(source.path).parents:
                    raise BadRequestError(
                        f"{source.path} is inside the watched folder {directory.path}; "
                        "unwatch that folder, or exclude this one"
                    )
            if source.is_watched:
                source_states.mark_ended(tx, source_id)
            return {"source": sources.serialize_source(tx, source_id)}
