"""Submits the jobs of scans and of re-embedding to the worker pool, and stores their results."""

import logging
import queue
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import Any

from streamer.errors import ResourceError, UnavailableError
from streamer.indexing.captions import CaptionIndexer
from streamer.indexing.file_scan import FileScan, ScanDependencies, open_scan
from streamer.indexing.jobs import FileProbe, Job
from streamer.indexing.reembedding import Reembedder
from streamer.indexing.retry import STORAGE_RETRY_DELAY_S, is_transient
from streamer.library import sources
from streamer.vision.types import ChunkResult
from streamer.workers.jobs import reembed_crops
from streamer.workers.pool import JOBS_PER_WORKER, WorkerPool

log = logging.getLogger(__name__)

POLL_INTERVAL_S = 0.2
# Concurrent scans of multi-chunk files, unless a worker would be idle. More would only delay each of them.
MAX_MULTI_CHUNK_SCANS = 2
# Limits per unit of `WorkerPool.capacity`: on open scans, and on the chunks that one scan runs ahead of its store.
MAX_SCANS_PER_SLOT = 2
MAX_LOOKAHEAD_PER_SLOT = 4

# Receives the return value of a job, or its exception.
type _ResultHandler = Callable[[Any], None]


class Scheduler:
    """Keeps the worker pool at capacity. All its work happens on the thread that calls `run`.

    Args:
        dependencies: The collaborators of the scans, including the queue of files.
        reembedder: Supplies jobs when no file is queued.
        caption_indexer: Supplies jobs when there is no other.
        pool: Runs the jobs.
        stop_event: Ends `run`.

    Attributes:
        jobs_in_flight: The number of submitted jobs whose results have not been collected.
        pause_reason: The transient error that indexing waits for, or None.
    """

    def __init__(
        self,
        dependencies: ScanDependencies,
        reembedder: Reembedder,
        caption_indexer: CaptionIndexer,
        pool: WorkerPool,
        stop_event: threading.Event,
    ) -> None:
        self.jobs_in_flight = 0
        self.pause_reason: str | None = None
        self._dependencies = dependencies
        self._database = dependencies.database
        self._file_queue = dependencies.file_queue
        self._reembedder = reembedder
        self._caption_indexer = caption_indexer
        self._pool = pool
        self._stop_event = stop_event
        self._scans: deque[FileScan] = deque()
        self._completed_jobs: queue.SimpleQueue[tuple[_ResultHandler, Future[object]]] = queue.SimpleQueue()
        self._prefer_new_file = False

    def run(self) -> None:
        """Schedule jobs until `stop_event` is set."""
        wake_event = self._file_queue.wake_event
        while not self._stop_event.is_set():
            wake_event.clear()
            try:
                # `|` evaluates both operands, so storing results and submitting jobs alternate, and neither starves.
                while not self._stop_event.is_set() and self._collect_result() | self._schedule_job():
                    pass
                if not self.jobs_in_flight:
                    self.pause_reason = None
            except Exception as error:
                self._pause_after_error(error)
            wake_event.wait(POLL_INTERVAL_S)

    def _pause_after_error(self, error: Exception) -> None:
        if self._stop_event.is_set():  # Stopping the indexer aborts a job that reads face regions.
            return
        if not is_transient(error):
            log.error("unexpected error in the scheduler; continuing", exc_info=error)
        elif self.pause_reason is None:
            log.error("indexing is paused: %s", error)
            self.pause_reason = str(error) or type(error).__name__
        self._stop_event.wait(STORAGE_RETRY_DELAY_S)

    def _submit_job(self, job: Job, handle_result: _ResultHandler) -> None:
        def on_done(future: Future[object]) -> None:
            self._completed_jobs.put((handle_result, future))
            self._file_queue.wake_event.set()

        timeout_s = self._dependencies.settings.job_timeout_s + job.extra_timeout_s
        self._pool.submit(job.function, *job.arguments, timeout_s=timeout_s).add_done_callback(on_done)
        self.jobs_in_flight += 1

    def _collect_result(self) -> bool:
        """Pass the result of one completed job to its handler. Return False if there is none."""
        if self._completed_jobs.empty():
            return False
        handle_result, future = self._completed_jobs.get()
        self.jobs_in_flight -= 1
        error = UnavailableError("the job was canceled") if future.cancelled() else future.exception()
        handle_result(error or future.result())
        if isinstance(error, ResourceError):
            raise error  # The handler has requeued the job.
        self.pause_reason = None
        if isinstance(error, UnavailableError):
            self._stop_event.wait(POLL_INTERVAL_S)
        return True

    def _store_scan_result(
        self, scan: FileScan, job_index: int, result: FileProbe | ChunkResult | BaseException
    ) -> None:
        if scan.is_finished:
            return
        try:
            scan.store_result(job_index, result)
        except Exception as error:
            scan.is_finished = True
            if is_transient(error):
                # The scan's state is now ahead of the library's, so a new scan resumes from the checkpoint.
                self._file_queue.push(scan.source.id, urgent=True)
                raise
            log.exception("cannot store %s", scan.source.path)
            with self._database.transaction() as tx:
                self._dependencies.ingestor.fail_source(tx, scan.source.id, f"could not be stored: {error!r}")

    def _schedule_job(self) -> bool:
        """Submit one job or open one file, and return False if neither is possible.

        Continuing a scan and opening a new file alternate, so that short files do not wait for long ones to end.
        """
        self._scans = deque(scan for scan in self._scans if not scan.is_finished)
        multi_chunk_scans = [scan for scan in self._scans if scan.is_multi_chunk]
        # The capacity grows with short jobs. Filling it with chunks would delay the next file for a long time.
        chunks_in_flight = sum(scan.jobs_in_flight for scan in multi_chunk_scans)
        if self.jobs_in_flight >= self._pool.capacity or chunks_in_flight >= JOBS_PER_WORKER * self._pool.worker_count:
            return False
        self._prefer_new_file = not self._prefer_new_file
        if self._prefer_new_file and len(multi_chunk_scans) < MAX_MULTI_CHUNK_SCANS and self._open_next_file():
            return True
        return (
            self._continue_next_scan()
            or self._open_next_file()
            or self._submit_reembedding()
            or self._submit_captions()
        )

    def _continue_next_scan(self) -> bool:
        """Submit a job of the first scan, in round-robin order, that has one."""
        for _ in range(len(self._scans)):
            scan = self._scans[0]
            self._scans.rotate(-1)
            if self._submit_scan_job(scan):
                return True
        return False

    def _submit_scan_job(self, scan: FileScan) -> bool:
        indexed_job = scan.take_next_job(MAX_LOOKAHEAD_PER_SLOT * max(self._pool.capacity, 1))
        if indexed_job is None:
            return False
        job_index, job = indexed_job
        self._submit_job(job, partial(self._store_scan_result, scan, job_index))
        return True

    def _open_next_file(self) -> bool:
        """Dequeue one file and start its scan if it needs one. Return False if no file was dequeued."""
        if len(self._scans) > MAX_SCANS_PER_SLOT * self._pool.capacity or (source_id := self._file_queue.pop()) is None:
            return False
        try:
            scan = self._open_scan(source_id)
        except Exception as error:
            if is_transient(error):
                self._file_queue.push(source_id, urgent=True)
            raise
        if scan:
            for earlier_scan in self._scans:
                earlier_scan.is_finished |= earlier_scan.source.id == scan.source.id
            self._scans.append(scan)
            self._submit_scan_job(scan)
        return True

    def _open_scan(self, source_id: int) -> FileScan | None:
        with self._database.transaction() as tx:
            source = sources.find_source(tx, source_id)
        if source is None or source.state not in ("queued", "indexing"):
            return None
        has_active_scan = any(scan.source.id == source_id and not scan.is_finished for scan in self._scans)
        if source.state == "indexing" and has_active_scan:
            return None
        return open_scan(self._dependencies, source)

    def _submit_reembedding(self) -> bool:
        if len(self._file_queue):
            return False
        with self._database.transaction() as tx:
            batch = self._reembedder.reserve_batch(tx)
        if batch is None:
            return False
        job = Job(reembed_crops, ([crop.jpeg for crop in batch.crops], self._dependencies.pack_spec))
        self._submit_job(job, partial(self._reembedder.store_result, batch))
        return True

    def _submit_captions(self) -> bool:
        with self._database.transaction(is_commit_optional=True) as tx:
            batch = self._caption_indexer.reserve_batch(tx)
        if batch:
            self._submit_job(batch.job, partial(self._caption_indexer.store_result, batch))
        return batch is not None
