"""Brings the files of a library from release 0.2.0 up to date with today's readers, without scanning all of them."""

import logging
import os
import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path

from streamer.errors import ResourceError, WorkerLostError
from streamer.indexing.queue import FileQueue
from streamer.library import outdated_reads, source_states, sources, track_states, tracks
from streamer.library.database import Database, Transaction
from streamer.library.sources import SourceRow
from streamer.media.discovery import is_preview
from streamer.media.file_types import get_extension
from streamer.media.misreads import Misread, detect_misread
from streamer.media.types import MediaKind
from streamer.recognition.predictor import Predictor

log = logging.getLogger(__name__)

MAX_FILES_PER_TRANSACTION = 100
_UNCHANGED_EXTENSIONS = ("jpg", "jpeg", "bmp")

# Runs `job(path, kind)` in a worker and returns its result, like `JobRunner.run_job`.
type RunMisreadJob = Callable[[Callable[[Path, MediaKind], Misread], Path, MediaKind], Misread]


class MisreadChecker:
    """Queues the files that failed or were misread, and deletes other programs' previews unless they have answers."""

    def __init__(
        self,
        database: Database,
        predictor: Predictor,
        file_queue: FileQueue,
        run_job: RunMisreadJob,
        stop_event: threading.Event,
    ) -> None:
        self._database = database
        self._predictor = predictor
        self._file_queue = file_queue
        self._run_job = run_job
        self._stop_event = stop_event

    def check_files(self, within: str) -> None:
        """Check each unchecked file at or below `within` that is accessible. Call this outside a transaction."""
        last_id = 0
        while not self._stop_event.is_set():
            with self._database.transaction() as tx:
                files = outdated_reads.list_unchecked_files(tx, within, last_id, MAX_FILES_PER_TRANSACTION)
            if not files:
                return
            misreads = {file.id: self._detect_misread(file) for file in files if os.access(file.path, os.R_OK)}
            with self._database.transaction(durable=False) as tx:
                for file in files:
                    current = sources.find_source(tx, file.id)
                    misread = misreads.get(file.id)
                    if misread and current and (current.path, current.state) == (file.path, file.state):
                        self._update_file(tx, current, misread)
            last_id = files[-1].id

    def _detect_misread(self, file: SourceRow) -> Misread | None:
        """Return None if the check must be repeated later."""
        if file.progress and get_extension(file.path) not in _UNCHANGED_EXTENSIONS:
            try:
                return self._run_job(detect_misread, Path(file.path), "photo" if file.kind == "photo" else "video")
            except ResourceError:
                return None
            except WorkerLostError as error:
                log.warning("cannot check whether %s needs a new scan: %s", file.path, error)
        return Misread()

    def _update_file(self, tx: Transaction, file: SourceRow, misread: Misread) -> None:
        if file.state in ("queued", "indexing"):
            return  # A scan from the start marks it as checked, and after a resumed one it is checked again.
        outdated_reads.mark_checked(tx, file.id)
        if self._is_disposable_preview(tx, file):
            self._predictor.delete_tracks(tx, tracks.list_present_ids(tx, file.id))
            source_states.delete_sources(tx, [file.id])
        elif misread.is_incomplete or misread.is_other_stream or (file.state == "failed" and not file.quarantined):
            if misread.is_other_stream:
                self._archive_tracks(tx, file)
            source_states.reset_progress(tx, file.id)
            source_states.mark_queued(tx, file.id)
            tx.on_commit(partial(self._file_queue.push, file.id))
        elif misread.unread_streams and not file.partial:
            source_states.mark_partial(tx, file.id, misread.unread_streams)

    def _is_disposable_preview(self, tx: Transaction, file: SourceRow) -> bool:
        root = sources.find_root(tx, file.path)
        return (
            root is not None
            and is_preview(file.path, root)
            and not outdated_reads.has_annotations(tx, file.id)
            and not sources.list_copies(tx, file.id)
        )

    def _archive_tracks(self, tx: Transaction, file: SourceRow) -> None:
        """Archive the tracks under another content hash, so that an answer moves only to a similar face."""
        self._predictor.delete_tracks(tx, tracks.list_obsolete_after_edit(tx, file.id))
        archived_ids = track_states.archive_tracks(tx, file._replace(content_hash=f"other stream of {file.id}"))
        self._predictor.mark_changed(tx, archived_ids)
        self._predictor.reload_tracks(tx, archived_ids)
