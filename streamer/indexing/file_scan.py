"""The scan of one file. Its chunks are extracted in any order, and stored in order with a checkpoint after each."""

import json
import logging
from collections import deque
from pathlib import Path
from typing import NamedTuple

from streamer.counters import Counters
from streamer.errors import CastlistError, is_resource_error
from streamer.indexing.captures import CaptureUpdate
from streamer.indexing.file_content import get_stored_stat, is_absent
from streamer.indexing.file_identity import IdentityResolver
from streamer.indexing.file_metadata import FileMetadata, MetadataIndexer
from streamer.indexing.ingest import Ingestor
from streamer.indexing.jobs import MIN_READ_BYTES_PER_S, FileProbe, Job, probe_file
from streamer.indexing.queue import FileQueue
from streamer.indexing.retry import RetryPolicy, format_job_error, is_crash
from streamer.indexing.tombstones import keep_edited_file_removed
from streamer.library import captions, source_states, sources
from streamer.library.database import Database, Transaction
from streamer.library.sources import ScanCheckpoint, SourceRow
from streamer.media.discovery import FileStat, compute_fingerprint, read_file_stat
from streamer.media.types import Chunk, NoVideoStreamError
from streamer.packs.interface import PackSpec
from streamer.settings import Settings
from streamer.vision.stitcher import Stitcher
from streamer.vision.types import ChunkResult, ProbeResult
from streamer.workers.jobs import extract_chunk, extract_page

log = logging.getLogger(__name__)

# Increment this when the serialization of `Chunk` or of `Stitcher` changes. A scan whose checkpoint has another version
# restarts at the beginning of its file, and its annotations are transferred.
CHECKPOINT_VERSION = 1
# A job's index is that of its chunk. The probe precedes the first chunk.
PROBE_INDEX = -1
# A file with few keyframes has long chunks. Each second of a chunk beyond the first 60 extends its timeout.
BASE_CHUNK_DURATION_S = 60
TIMEOUT_PER_MEDIA_S = 4
# A progress of 1 means that the scan is complete.
MAX_PARTIAL_PROGRESS = 0.999


class ScanDependencies(NamedTuple):
    """The collaborators that all scans of one indexer share."""

    settings: Settings
    database: Database
    counters: Counters
    pack_spec: PackSpec
    file_queue: FileQueue
    ingestor: Ingestor
    metadata_indexer: MetadataIndexer
    identity_resolver: IdentityResolver


class FileScan:
    """Creates the jobs of one file and stores their results.

    Args:
        dependencies: The collaborators.
        source: The file, in the state "indexing".
        checkpoint: Where to resume, or None to start with the probe.

    Attributes:
        source: The file's row at the start of the scan.
        is_finished: Whether the scan has completed, failed or been abandoned. Later results are then ignored.
        jobs_in_flight: The number of jobs from `take_next_job` whose results have not been received.
    """

    def __init__(self, dependencies: ScanDependencies, source: SourceRow, checkpoint: ScanCheckpoint | None) -> None:
        self.source = source
        self.is_finished = False
        self.jobs_in_flight = 0
        self._settings = dependencies.settings
        self._database = dependencies.database
        self._counters = dependencies.counters
        self._pack_spec = dependencies.pack_spec
        self._file_queue = dependencies.file_queue
        self._ingestor = dependencies.ingestor
        self._metadata_indexer = dependencies.metadata_indexer
        self._retry_policy = RetryPolicy(dependencies.counters)
        self._duration_s = source.duration_s
        self._is_photo = source.kind == "photo"
        self._metadata = FileMetadata([], [], CaptureUpdate([], []))
        self._chunks: list[Chunk] = []
        self._stitcher = Stitcher()
        self._next_chunk_index = 0  # The first chunk that is not stored.
        self._pending_indices = deque([PROBE_INDEX])  # The jobs to submit, in ascending order.
        self._buffered_results: dict[int, ChunkResult] = {}
        if checkpoint and checkpoint.version == CHECKPOINT_VERSION:
            self._chunks = [Chunk.from_dict(fields) for fields in json.loads(checkpoint.chunk_plan)]
            self._stitcher = Stitcher(checkpoint.stitcher_state)
            self._next_chunk_index = checkpoint.next_chunk_index
            self._pending_indices = deque(range(checkpoint.next_chunk_index, len(self._chunks)))

    @property
    def is_multi_chunk(self) -> bool:
        """Whether the file is known to have more than one chunk."""
        return len(self._chunks) > 1

    def take_next_job(self, max_lookahead: int) -> tuple[int, Job] | None:
        """Return the index of the next job and that job, or None if there is none to submit now.

        Out-of-order results are buffered in memory, so no job is `max_lookahead` or more chunks ahead of the store.
        """
        index_limit = self._next_chunk_index + max_lookahead
        if self.is_finished or not self._pending_indices or self._pending_indices[0] >= index_limit:
            return None
        job_index, path = self._pending_indices.popleft(), Path(self.source.path)
        self.jobs_in_flight += 1
        if job_index == PROBE_INDEX:
            arguments = (path, self._pack_spec, self._settings.import_regions)
            return job_index, Job(probe_file, arguments, self.source.size_bytes / MIN_READ_BYTES_PER_S)
        duration_s = self._get_chunk_fraction(job_index) * self._duration_s
        extra_timeout_s = TIMEOUT_PER_MEDIA_S * max(duration_s - BASE_CHUNK_DURATION_S, 0)
        function = extract_page if self._is_photo else extract_chunk
        return job_index, Job(function, (path, self._pack_spec, self._chunks[job_index]), extra_timeout_s)

    def store_result(self, job_index: int, result: FileProbe | ChunkResult | BaseException) -> None:
        """Store the `result` of the job `job_index` in one transaction. Call this outside a transaction.

        If this raises, the scan's state may be ahead of the library's, and the caller must abandon the scan.
        """
        self.jobs_in_flight -= 1
        if isinstance(result, FileProbe):
            self._metadata = self._metadata_indexer.read_for_scan(self.source, result)
        try:
            file_stat = read_file_stat(self.source.path)
        except OSError:
            file_stat = None
        with self._counters.measure("store"), self._database.transaction() as tx:
            if not self._validate_source(tx, file_stat):
                self.is_finished = True
            elif isinstance(result, BaseException):
                self._handle_failure(tx, job_index, result)
            elif isinstance(result, FileProbe):
                self._store_probe(tx, result.media)
            else:
                self._buffered_results[job_index] = result
                self._store_buffered_results(tx)

    def _validate_source(self, tx: Transaction, file_stat: FileStat | None) -> bool:
        """Return True if the source is still being indexed and its file is unchanged. Queue a changed file again.

        `file_stat` is the file's present stat, or None if it is inaccessible.
        """
        initial_stat = get_stored_stat(self.source)
        source = sources.find_source(tx, self.source.id)
        if source is None or source.state != "indexing" or get_stored_stat(source) != initial_stat:
            return False
        if file_stat == initial_stat:
            return True
        if file_stat:
            source_states.mark_modified(tx, source.id, file_stat.size_bytes, file_stat.modified_ns)
            self._file_queue.push(source.id, delay_s=self._settings.quiet_s)
        else:
            source_states.mark_queued(tx, source.id)
            self._file_queue.push(source.id)
        return False

    def _store_probe(self, tx: Transaction, probe: ProbeResult) -> None:
        if keep_edited_file_removed(tx, self.source, probe.info):
            self.is_finished = True
            return
        self._ingestor.begin_scan(tx, self.source.id, probe.info, self._metadata.texts)
        self._metadata_indexer.store_for_scan(tx, self.source.id, self._metadata)
        self._record_corruption(tx, probe.info.corruption)
        self._chunks, self._duration_s = probe.chunks, probe.info.duration_s
        self._is_photo = probe.info.kind == "photo"
        self._pending_indices.extend(range(1 if probe.result else 0, len(probe.chunks)))
        if probe.result:
            self._buffered_results[0] = probe.result
            self._store_buffered_results(tx)
        else:
            self._ingestor.publish_source(tx, "source.progress", self.source.id)

    def _record_corruption(self, tx: Transaction, corruption: str | None) -> None:
        if corruption and not sources.get_source(tx, self.source.id).partial:
            log.warning("%s is partial: %s", self.source.path, corruption)
            source_states.mark_partial(tx, self.source.id, corruption)

    def _store_buffered_results(self, tx: Transaction) -> None:
        """Store the consecutive results from `_next_chunk_index` on. Then finish the scan or save a checkpoint."""
        first_index = self._next_chunk_index
        while result := self._buffered_results.pop(self._next_chunk_index, None):
            self._ingestor.store_extraction(tx, self.source, self._stitcher.add_chunk(result))
            if self._is_photo:  # No track continues on the next page.
                self._ingestor.store_extraction(tx, self.source, self._stitcher.flush())
                self._stitcher = Stitcher()
            self._record_corruption(tx, result.corruption)
            source_states.add_unread_ranges(tx, self.source.id, result.unread_ranges_s)
            captions.add_regions(tx, self.source.id, result.text_regions)
            self._update_counters(self._next_chunk_index, result)
            self._next_chunk_index += 1
        if self._next_chunk_index == len(self._chunks):
            self._ingestor.store_extraction(tx, self.source, self._stitcher.flush())
            self._ingestor.finish_scan(tx, self.source.id, self._metadata.regions)
            self.is_finished = True
        elif self._next_chunk_index > first_index:
            self._save_checkpoint(tx)
            self._ingestor.publish_source(tx, "source.progress", self.source.id)

    def _save_checkpoint(self, tx: Transaction) -> None:
        checkpoint = ScanCheckpoint(
            chunk_plan=json.dumps([chunk.to_dict() for chunk in self._chunks]),
            next_chunk_index=self._next_chunk_index,
            stitcher_state=self._stitcher.serialize_state(),
            version=CHECKPOINT_VERSION,
        )
        progress = min(self._get_fraction_before(self._next_chunk_index), MAX_PARTIAL_PROGRESS)
        source_states.save_checkpoint(tx, self.source.id, checkpoint, progress)

    def _get_fraction_before(self, chunk_index: int) -> float:
        """Return the fraction of the file's duration that precedes `chunk_index`, which may equal the chunk count."""
        if chunk_index in (0, len(self._chunks)) or not self._duration_s:
            return chunk_index / len(self._chunks)
        return min(max(self._chunks[chunk_index].start_s / self._duration_s, 0), 1)

    def _get_chunk_fraction(self, chunk_index: int) -> float:
        return max(self._get_fraction_before(chunk_index + 1) - self._get_fraction_before(chunk_index), 0)

    def _update_counters(self, chunk_index: int, result: ChunkResult) -> None:
        fraction = self._get_chunk_fraction(chunk_index)
        self._counters.file_frame_count += result.frame_count
        self._counters.media_s += fraction * self._duration_s
        self._counters.media_bytes += round(fraction * self.source.size_bytes)
        for stage, seconds in result.stage_seconds.items():
            self._counters.stage_seconds[stage] += seconds

    def _handle_failure(self, tx: Transaction, job_index: int, error: BaseException) -> None:
        if self._retry_policy.record_failure(error, job_index):
            self._pending_indices = deque(sorted([job_index, *self._pending_indices]))
            return
        reason, is_skipped = format_job_error(error), isinstance(error, NoVideoStreamError)
        if not is_skipped:
            exc_info = None if isinstance(error, CastlistError) else error
            log.warning("%s: %s", self.source.path, reason, exc_info=exc_info)
        self._ingestor.fail_source(tx, self.source.id, reason, quarantined=is_crash(error), skipped=is_skipped)
        self.is_finished = True


def open_scan(dependencies: ScanDependencies, source: SourceRow) -> FileScan | None:
    """Hash the queued file `source`, resolve its identity, and return its scan. Call this outside a transaction.

    Returns:
        None if nothing is to be scanned now: the file is unchanged, moved, a copy, unreadable or still being written.
    """
    database, file_queue, resolver = dependencies.database, dependencies.file_queue, dependencies.identity_resolver
    try:
        file_stat = read_file_stat(source.path)
        is_modified = file_stat != get_stored_stat(source)
        plan = None if is_modified else resolver.prepare_resolution(source, compute_fingerprint(source.path))
    except OSError as error:
        if is_resource_error(error):
            raise
        _handle_unreadable_file(dependencies, source, error)
        return None
    if plan is None:
        _postpone_modified_file(dependencies, source, file_stat)
        return None
    with database.transaction(durable=False) as tx:
        source_to_scan, queued_ids = resolver.resolve_source(tx, plan)
        for source_id in queued_ids:
            file_queue.retain(source_id)
        if source_to_scan is None:
            return None
        source_id = source_to_scan.id
        source_states.mark_indexing(tx, source_id)
        return FileScan(dependencies, sources.get_source(tx, source_id), sources.find_checkpoint(tx, source_id))


def _postpone_modified_file(dependencies: ScanDependencies, source: SourceRow, file_stat: FileStat) -> None:
    with dependencies.database.transaction(durable=False) as tx:
        if sources.find_source(tx, source.id) == source:
            source_states.mark_modified(tx, source.id, file_stat.size_bytes, file_stat.modified_ns)
            dependencies.file_queue.push(source.id, delay_s=dependencies.settings.quiet_s)
        else:
            dependencies.file_queue.retain(source.id)


def _handle_unreadable_file(dependencies: ScanDependencies, source: SourceRow, error: OSError) -> None:
    if is_absent(source.path):
        dependencies.identity_resolver.record_absent_files([source.path])
        # The source is still queued if it moved to the path of a copy, or if its file has just returned.
        dependencies.file_queue.retain(source.id)
        return
    with dependencies.database.transaction() as tx:
        if sources.find_source(tx, source.id) == source:
            log.warning("%s: %s", source.path, error.strerror)
            dependencies.ingestor.fail_source(tx, source.id, f"cannot be read: {error.strerror}")
        else:
            dependencies.file_queue.retain(source.id)
