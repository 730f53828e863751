"""Handlers that remove sources and manage the exclusion patterns."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

from streamer.errors import NotFoundError
from streamer.indexing.file_identity import CopyPromoter, CopyPromotion, is_promotion_current
from streamer.indexing.tombstones import create_tombstone, read_tail_hash
from streamer.library import (
    annotations,
    erasure,
    event_log,
    hints,
    history,
    moments,
    people,
    purge,
    removed_files,
    retained_labels,
    source_states,
    sources,
    tracks,
)
from streamer.library.database import Database, Transaction
from streamer.library.sources import SourceRow
from streamer.library.uploads import UPLOAD_DIRECTORY_NAME
from streamer.media.discovery import is_included
from streamer.protocol import replies, requests
from streamer.recognition.mentions import MentionIndex
from streamer.recognition.predictor import Predictor
from streamer.recognition.retention import update_and_retain_names
from streamer.service.erasure import create_preview, erase_people
from streamer.service.locator import SourceLocator, get_scope_path
from streamer.service.supervisor import IndexerSupervisor
from streamer.settings import Settings


class _Removal(NamedTuple):
    """The `selected` sources, the `promotions` that keep some of their tracks, and the `plan` for the other tracks."""

    selected: list[SourceRow]
    promotions: list[CopyPromotion]
    plan: erasure.ErasurePlan


def _plan_removal(tx: Transaction, selected: list[SourceRow], promotions: list[CopyPromotion]) -> _Removal:
    promotions = [promotion for promotion in promotions if is_promotion_current(tx, promotion)]
    source_ids = _list_deleted_ids(selected, promotions)
    plan = erasure.plan_erasure(tx, tracks.list_ids_by_sources(tx, source_ids), source_ids=source_ids)
    return _Removal(selected, promotions, plan)


def _list_deleted_ids(selected: list[SourceRow], promotions: list[CopyPromotion]) -> list[int]:
    moved_ids = {promotion.source.id for promotion in promotions}
    return [source.id for source in selected if source.id not in moved_ids]


def _list_surviving_copies(tx: Transaction, selected: list[SourceRow]) -> set[tuple[int, int]]:
    """Return (original id, copy id) for each copy of a source in `selected` that is not itself selected."""
    selected_ids = {source.id for source in selected}
    return {
        (source.id, copy.id)
        for source in selected
        if source.content_hash
        for copy in sources.list_copies(tx, source.id)
        if copy.id not in selected_ids
    }


def _list_files_to_keep_out(tx: Transaction, selected: list[SourceRow]) -> list[SourceRow]:
    """Return the files among `selected` that lie in an added directory which is not selected."""
    selected_ids = {source.id for source in selected}
    roots = tuple(f"{row.path.rstrip('/')}/" for row in sources.list_directories(tx) if row.id not in selected_ids)
    return [source for source in selected if source.kind in ("video", "photo") and source.path.startswith(roots)]


@dataclass
class RemovalHandlers:
    """Handlers for `remove` and `exclude`. They delete no media file except an upload that the request names."""

    settings: Settings
    database: Database
    locator: SourceLocator
    predictor: Predictor
    mention_index: MentionIndex
    copy_promoter: CopyPromoter
    supervisor: IndexerSupervisor

    def __post_init__(self) -> None:
        self._upload_prefix = f"{(self.settings.library / UPLOAD_DIRECTORY_NAME).resolve()}/"

    def _is_upload(self, path: str) -> bool:
        """Return True if `path` is the upload directory or is in it."""
        return f"{path}/".startswith(self._upload_prefix)

    def remove_sources(self, request: requests.Remove) -> replies.Removed:
        """Delete sources, or the sources under directories, with their tracks and annotations."""
        locations = request.source if isinstance(request.source, list) else [request.source]
        ids_or_paths = [self.locator.resolve_id_or_path(location) for location in locations]
        select_sources = partial(self._select_named_sources, ids_or_paths=ids_or_paths)
        tail_hashes = {} if request.dry_run else self._read_tail_hashes(select_sources)
        with self._begin_removal(select_sources) as (tx, removal):
            preview = self._create_preview(request, removal)
            if not request.dry_run:
                self._remove_with_tombstones(tx, removal, tail_hashes)
                history.record_erasure(tx, "remove", request.client)
        for source in [] if request.dry_run else removal.selected:
            if source.kind in ("video", "photo") and self._is_upload(source.path):
                Path(source.path).unlink(missing_ok=True)
        source_count = sum(source.state != "removed" for source in removal.selected)
        return {"sources": source_count, **preview}

    def update_exclusions(self, request: requests.Exclude) -> replies.Excluded:
        """Add or drop exclusion patterns, if any are given, and return all patterns."""
        patterns = [request.pattern] if isinstance(request.pattern, str) else request.pattern or []
        select_files = partial(self._select_matching_files, patterns=[] if request.action == "drop" else patterns)

        def select_deleted_files(tx: Transaction) -> list[SourceRow]:
            return [file for file in select_files(tx) if request.action == "erase" or not file.content_hash]

        with self._begin_removal(select_deleted_files) as (tx, removal):
            preview = self._create_preview(request, removal)
            files = removal.selected if request.action == "erase" else select_files(tx)
            if request.action == "drop" and patterns:
                self._drop_exclusions(tx, patterns, dry_run=request.dry_run)
            elif not request.dry_run:
                for pattern in patterns:
                    sources.add_exclusion(tx, pattern)
                # Without tombstones, dropping a pattern makes the next walk add the files again.
                self._execute_removal(tx, removal)
                if request.action == "erase" and removal.selected:
                    history.record_erasure(tx, "exclude", request.client)
            return {
                "patterns": [*self.settings.exclude, *sources.list_exclusions(tx)],
                "indexed": sum(bool(file.content_hash) for file in files),
                **preview,
            }

    def _drop_exclusions(self, tx: Transaction, patterns: list[str], *, dry_run: bool) -> None:
        if unknown_patterns := set(patterns).difference(sources.list_exclusions(tx)):
            raise NotFoundError(f"pattern={min(unknown_patterns)!r} is not among the excluded patterns")
        if dry_run:
            return
        for pattern in patterns:
            sources.delete_exclusion(tx, pattern)
        if indexer := self.supervisor.indexer:
            for directory in sources.list_directories(tx):
                if directory.state == "watching":
                    tx.on_commit(partial(indexer.watcher.request_walk, directory.path))

    def _select_named_sources(self, tx: Transaction, ids_or_paths: list[int | str]) -> list[SourceRow]:
        """Return the files and streams `ids_or_paths`, and all sources at or below the directories among them."""
        selected = {}
        for id_or_path in ids_or_paths:
            source = sources.find_source(tx, id_or_path)
            if source and source.kind != "folder":
                selected[source.id] = source
                continue
            directory = get_scope_path(tx, id_or_path)
            for source in sources.list_sources_within(tx, directory):
                # A directory may merely contain the library, and the library has the only copy of an upload.
                if self._is_upload(directory) or not self._is_upload(source.path):
                    selected[source.id] = source
        return list(selected.values())

    def _select_matching_files(self, tx: Transaction, patterns: list[str]) -> list[SourceRow]:
        """Return the files of added directories that `patterns` exclude and the built-in patterns do not."""
        files_by_id = {
            file.id: file
            for directory in (sources.list_directories(tx) if patterns else [])
            for file in sources.list_files_within(tx, directory.path)
            if not is_included(file.path, directory.path, patterns)
            and is_included(file.path, directory.path)
            and file.state != "removed"
            and not self._is_upload(file.path)
        }
        return list(files_by_id.values())

    def _read_tail_hashes(self, select_sources: Callable[[Transaction], list[SourceRow]]) -> dict[int, str | None]:
        """Return the `tail_hash` of each photo that gets a tombstone, by source id."""
        with self.database.transaction() as tx:
            files = _list_files_to_keep_out(tx, select_sources(tx))
        photos = (file for file in files if file.kind == "photo" and file.state != "removed")
        return {photo.id: read_tail_hash(photo.path) for photo in photos}

    @contextmanager
    def _begin_removal(
        self, select_sources: Callable[[Transaction], list[SourceRow]]
    ) -> Iterator[tuple[Transaction, _Removal]]:
        """Open a transaction, and plan in it the removal of the selected sources. That changes nothing.

        A source with an unselected copy will move to that copy's path, with its tracks and answers. That needs the
        copy's content and sidecars, which are read between transactions. The selection is repeated afterwards, since
        the indexer may have found further copies.
        """
        verified_copies: set[tuple[int, int]] = set()
        promotions: list[CopyPromotion] = []
        while True:
            with self.database.transaction() as tx:
                selected = select_sources(tx)
                surviving_copies = _list_surviving_copies(tx, selected)
                if surviving_copies == verified_copies:
                    if any(source.content_hash or source.kind == "stream" for source in selected):
                        self.predictor.update_predictions(tx)
                    yield tx, _plan_removal(tx, selected, promotions)
                    return
            selected_ids = {source.id for source in selected}
            original_ids = {original_id for original_id, _ in surviving_copies}
            promotions = [
                promotion
                for source in selected
                if source.id in original_ids
                and (promotion := self.copy_promoter.prepare_promotion(source, selected_ids, include_offline=True))
            ]
            verified_copies = surviving_copies

    def _create_preview(self, request: requests.ErasingRequest, removal: _Removal) -> replies.Removal:
        paths = [source.path for source in removal.selected if source.kind != "folder" and source.state != "removed"]
        return {
            **create_preview(request, removal.plan, paths, _list_deleted_ids(removal.selected, removal.promotions)),
            "uploads": sum(map(self._is_upload, paths)),
            "kept_copies": len(removal.promotions),
        }

    def _remove_with_tombstones(self, tx: Transaction, removal: _Removal, tail_hashes: dict[int, str | None]) -> None:
        """Execute `removal`, and keep directory walks from adding its files again."""
        kept_out = [file for file in _list_files_to_keep_out(tx, removal.selected) if not self._is_upload(file.path)]
        tombstones = [
            create_tombstone(file, sources.get_source(tx, file.original_id or file.id), tail_hashes.get(file.id))
            for file in kept_out
            if file.state != "removed"
        ]
        self._execute_removal(tx, removal)
        removed_files.add_tombstones(tx, tombstones)
        for file in kept_out:
            source_states.create_source(tx, file.path, file.kind, "removed", file.size_bytes, file.modified_ns)
        for source in removal.selected:
            if source.kind == "folder" and not sources.find_root(tx, source.path):
                removed_files.delete_tombstones_within(tx, source.path)

    def _execute_removal(self, tx: Transaction, removal: _Removal) -> None:
        """Move the promoted sources, delete the others and everything in `removal.plan`, and purge the files."""
        if not removal.selected:
            return
        indexer, plan = self.supervisor.indexer, removal.plan
        source_ids = _list_deleted_ids(removal.selected, removal.promotions)
        annotated_ids = annotations.list_annotated_person_ids(tx, plan.track_ids)
        dependent_ids = retained_labels.list_dependent_person_ids(tx, source_ids)
        for source in removal.selected:
            if indexer and source.kind == "stream":
                indexer.streams.stop_stream(tx, source.id)
        moments.mark_sources_stale(tx, source_ids)
        # These are the plan's tracks, and the faces that were in view of a stream when it stopped.
        self.predictor.delete_tracks(tx, tracks.list_ids_by_sources(tx, source_ids))
        source_states.delete_sources(tx, source_ids)
        for promotion in removal.promotions:
            self.copy_promoter.promote_copy(tx, promotion)
            if indexer:
                tx.on_commit(partial(indexer.queue.retain, promotion.source.id))
        paths = [source.path for source in removal.selected]
        self.predictor.sync_hints(tx, source_ids + hints.delete_path_texts(tx, paths))
        erase_people(tx, plan.person_ids, self.predictor, self.mention_index)
        event_log.redact_events(tx, source_ids, paths)
        update_and_retain_names(tx, self.predictor, dependent_ids, annotated_ids)
        self.mention_index.remove_unknown_people(tx, annotated_ids)
        self.predictor.update_predictions(tx)
        people.delete_unused_people(tx)
        purge.schedule_purge(tx, self.database, vacuum_now=bool(plan.person_ids) or purge.is_vacuum_cheap(tx))
