"""The background threads and worker processes of an open library, started and stopped together."""

import os
import threading
from collections.abc import Callable
from functools import partial

from streamer.context import LibraryContext
from streamer.errors import StorageError
from streamer.events.presences import end_interrupted_presences
from streamer.indexing.captions import CaptionIndexer
from streamer.indexing.factory import create_ingestor, create_metadata_indexer, create_reembedder
from streamer.indexing.file_identity import IdentityResolver
from streamer.indexing.file_scan import ScanDependencies
from streamer.indexing.misreads import MisreadChecker
from streamer.indexing.mode import IndexingMode
from streamer.indexing.prediction_updater import PredictionUpdater
from streamer.indexing.queue import FileQueue
from streamer.indexing.reclustering import Reclusterer
from streamer.indexing.reconciler import Reconciler
from streamer.indexing.retry import STORAGE_RETRY_DELAY_S
from streamer.indexing.scheduler import Scheduler
from streamer.indexing.streams import StreamIngestor
from streamer.indexing.watcher import DirectoryWatcher
from streamer.library import captures, queries, source_states, sources, state
from streamer.library.database import Transaction
from streamer.library.hints import has_person_directory
from streamer.media.streams.url import STANDARD_INPUT
from streamer.packs.interface import PackSpec
from streamer.recognition.verification import FaceVerifier
from streamer.settings import Settings
from streamer.workers.dask.pool import DaskWorkerPool
from streamer.workers.job_runner import JobRunner
from streamer.workers.jobs import warm_up_pack
from streamer.workers.pool import LocalWorkerPool, WorkerPool

THREAD_JOIN_TIMEOUT_S = 5.0


def _create_pool(settings: Settings, pack_spec: PackSpec) -> WorkerPool:
    if settings.cluster:
        ca, certificate, key = settings.cluster_tls_ca, settings.cluster_tls_cert, settings.cluster_tls_key
        tls_files = (ca, certificate, key) if ca and certificate and key else None
        return DaskWorkerPool(settings.cluster, pack_spec, settings.cluster_paths, tls_files)
    return LocalWorkerPool(settings.workers or os.process_cpu_count() or 1, warm_up=(warm_up_pack, (pack_spec,)))


def _start_thread(name: str, target: Callable[[], None]) -> threading.Thread:
    thread = threading.Thread(target=target, name=name, daemon=True)
    thread.start()
    return thread


class Indexer:
    """Constructs the indexing components, resumes the library's unfinished work, and starts four threads.

    The threads are `scheduler`, `watcher`, `streams` and `predictions`.

    Args:
        context: The open library.
        pack_spec: The pack that the workers load.
        mode: Which of the library's existing sources to resume.

    Attributes:
        mode: The argument `mode`.
        pool: Runs the extraction jobs.
        queue: The files to scan.
        scheduler: Submits jobs and stores their results.
        watcher: Walks and watches directories.
        streams: Stores the reports of live streams.
        learner_ready: Set once the learner is loaded.
    """

    def __init__(self, context: LibraryContext, pack_spec: PackSpec, mode: IndexingMode) -> None:
        settings, database, counters = context.settings, context.database, context.counters
        is_daemon = mode is IndexingMode.DAEMON
        self.mode = mode
        self.pool = _create_pool(settings, pack_spec)
        self.queue = FileQueue()
        self._stop_event = stop_event = threading.Event()
        # In `pool`, reading face regions would wait behind chunks, or for a cluster's workers to appear.
        self._job_runner = JobRunner()
        self._reembedder = create_reembedder(context)
        self._caption_indexer = CaptionIndexer(context, pack_spec)
        self._reclusterer = Reclusterer(context.predictor)
        self._database = database

        ingestor = create_ingestor(context)
        metadata_indexer = create_metadata_indexer(context, self._job_runner.run_job)
        identity_resolver = IdentityResolver(database, context.predictor, metadata_indexer)
        scan_dependencies = ScanDependencies(
            settings, database, counters, pack_spec, self.queue, ingestor, metadata_indexer, identity_resolver
        )
        self.scheduler = Scheduler(scan_dependencies, self._reembedder, self._caption_indexer, self.pool, stop_event)
        reconciler = Reconciler(
            database,
            self.queue,
            identity_resolver,
            metadata_indexer,
            stop_event,
            exclude=settings.exclude,
            debounce_s=settings.quiet_s if is_daemon else 0,
        )
        misread_checker = MisreadChecker(database, context.predictor, self.queue, self._job_runner.run_job, stop_event)
        self.watcher = DirectoryWatcher(
            database, reconciler, ingestor, misread_checker, stop_event, rescan_s=settings.rescan_s, watch=is_daemon
        )
        self.streams = StreamIngestor(
            database,
            ingestor,
            context.predictor,
            context.events,
            counters,
            pack_spec,
            verifier=FaceVerifier(context.pack),
            expiry_hours=settings.stream_expiry_hours,
            max_snapshot_bytes=settings.snapshot_limit_mb * 10**6,
        )
        prediction_updater = PredictionUpdater(
            settings,
            database,
            context.pack,
            context.predictor,
            self.queue,
            self.scheduler,
            self.advance_reclustering,
            is_daemon=is_daemon,
        )
        self.learner_ready = prediction_updater.learner_ready

        is_resumed = self._resume_work(context)

        def run_scheduler() -> None:
            while not (is_resumed or stop_event.wait(STORAGE_RETRY_DELAY_S) or self._resume_work(context)):
                pass
            self.scheduler.run()

        self._threads = [
            _start_thread("scheduler", run_scheduler),
            _start_thread("watcher", self.watcher.run),
            _start_thread("streams", partial(self.streams.run, stop_event)),
        ]
        # `close` does not join this thread, which may be compiling the learner's kernels.
        _start_thread("predictions", partial(prediction_updater.run, stop_event))

    def _resume_work(self, context: LibraryContext) -> bool:
        """Resume what the previous indexer left unfinished. Return False if the library cannot be written now."""
        try:
            with context.database.transaction() as tx:
                source_states.recover_interrupted(tx, STANDARD_INPUT)
                end_interrupted_presences(tx, context.events)
                if self.mode is IndexingMode.DAEMON:  # Another command may lack the daemon's settings.
                    self.streams.prune_snapshots(tx)
                context.predictor.check_learner_settings(tx)
                folders_are_people, was_enabled = context.settings.folders_are_people, state.FOLDERS_ARE_PEOPLE.get(tx)
                if bool(was_enabled) != bool(folders_are_people):
                    state.FOLDERS_ARE_PEOPLE.set(tx, bool(folders_are_people))
                has_outdated_texts = folders_are_people is False and has_person_directory(tx)
                if has_outdated_texts or (folders_are_people and not was_enabled):
                    tx.on_commit(partial(self.watcher.request_text_refresh, ""))
                if self.mode is not IndexingMode.NEW_SOURCES:
                    self._resume_files(tx)
                if captures.list_outdated_files(tx, "/", after_id=0, limit=1):
                    tx.on_commit(self.watcher.request_outdated_refresh)
                if self.mode is IndexingMode.DAEMON:
                    self._resume_streams(tx)
        except StorageError:
            return False
        return True

    def _resume_files(self, tx: Transaction) -> None:
        for source_id in sources.list_queued_file_ids(tx):
            self.queue.push(source_id)
        for directory in sources.list_directories(tx):
            if directory.state == "queued" or (self.mode is IndexingMode.DAEMON and directory.is_watched):
                tx.on_commit(partial(self.watcher.request_walk, directory.path))

    def _resume_streams(self, tx: Transaction) -> None:
        for stream in sources.list_streams(tx):
            if stream.state not in ("done", "failed"):
                source_states.mark_connecting(tx, stream.id, stream.url)
                tx.on_commit(partial(self.streams.start_stream, stream))

    @property
    def is_alive(self) -> bool:
        """Whether the scheduler, watcher and streams threads are all running."""
        return all(thread.is_alive() for thread in self._threads)

    def has_pending_tasks(self, tx: Transaction) -> bool:
        """Return True if there is work that the source states do not show: a directory walk, re-embedding or OCR."""
        return (
            not self.watcher.is_idle
            or self._reembedder.has_pending_tracks(tx)
            or self._caption_indexer.has_pending_regions(tx)
        )

    def advance_reclustering(self, tx: Transaction, *, are_new_sources_done: bool = False) -> bool:
        """If indexing is idle, call `Reclusterer.advance_reclustering` and return its result. Else return False.

        In the mode NEW_SOURCES other files may stay queued, so the caller reports `are_new_sources_done`.
        """
        is_new_only = self.mode is IndexingMode.NEW_SOURCES
        is_done = are_new_sources_done if is_new_only else not queries.has_unfinished_sources(tx)
        return is_done and not self.has_pending_tasks(tx) and self._reclusterer.advance_reclustering(tx)

    def list_notices(self, tx: Transaction) -> list[str]:
        """Return the status notices about unavailable workers, failed re-embedding and dropped stream tracks."""
        is_short_of_resource = self.scheduler.pause_reason and not self._database.storage_error
        pause_notice = f"Indexing waits: {self.scheduler.pause_reason}" if is_short_of_resource else None
        notices = (self.pool.error, pause_notice, self._reembedder.get_notice(tx), self.streams.get_notice())
        return [notice for notice in notices if notice]

    def close(self) -> None:
        """Stop the threads and the workers. Call this outside a transaction: the threads need the library lock."""
        self._stop_event.set()
        self.queue.wake_event.set()
        self.watcher.wake()
        self.streams.disconnect_all()
        self.pool.close()
        self._job_runner.close()
        with self._database.lock:
            self._reclusterer.close()
        for thread in self._threads:
            thread.join(THREAD_JOIN_TIMEOUT_S)
        self.streams.close()
