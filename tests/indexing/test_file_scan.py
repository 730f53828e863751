"""Checkpoint versions and the retry policy of a file's scan."""

import json

import pytest

from streamer.errors import UnavailableError, UnreadableError, WorkerKilledError, WorkerLostError
from streamer.indexing.factory import create_identity_resolver, create_ingestor, create_metadata_indexer
from streamer.indexing.file_scan import CHECKPOINT_VERSION, PROBE_INDEX, ScanDependencies, open_scan
from streamer.indexing.queue import FileQueue
from streamer.indexing.reconciler import record_file
from streamer.indexing.retry import MAX_JOB_ATTEMPTS
from streamer.library import source_states, sources
from streamer.library.sources import ScanCheckpoint
from streamer.media.discovery import read_file_stat
from streamer.media.types import Chunk
from streamer.vision.stitcher import Stitcher

CHUNKS = [Chunk(0.0, 10.0), Chunk(10.0, 20.0)]


@pytest.fixture
def start_scan(library, tmp_path):
    """A function that queues a file, with an optional checkpoint, and returns its scan. No job is run."""
    context = library.context
    dependencies = ScanDependencies(
        settings=context.settings,
        database=context.database,
        counters=context.counters,
        pack_spec=None,
        file_queue=FileQueue(),
        ingestor=create_ingestor(context),
        metadata_indexer=create_metadata_indexer(context, run_job=None),
        identity_resolver=create_identity_resolver(context, run_job=None),
    )

    def start(checkpoint=None):
        (tmp_path / "a.mp4").write_bytes(b"video")
        with context.database.transaction() as tx:
            source_id = record_file(tx, read_file_stat(str(tmp_path / "a.mp4")))
            if checkpoint:
                source_states.save_checkpoint(tx, source_id, checkpoint, progress=0.5)
            source = sources.get_source(tx, source_id)
        return open_scan(dependencies, source)

    return start


def test_scan_resumes_from_checkpoint_of_current_version(start_scan):
    chunk_plan = json.dumps([chunk.to_dict() for chunk in CHUNKS])
    scan = start_scan(ScanCheckpoint(chunk_plan, 1, Stitcher().serialize_state(), CHECKPOINT_VERSION))
    job_index, job = scan.take_next_job(max_lookahead=4)
    assert (job_index, job.arguments[-1]) == (1, CHUNKS[1])
    assert scan.take_next_job(max_lookahead=4) is None


def test_scan_restarts_without_parsing_checkpoint_of_other_version(start_scan):
    scan = start_scan(ScanCheckpoint("another format", 1, b"another format", CHECKPOINT_VERSION + 1))
    job_index, _ = scan.take_next_job(max_lookahead=4)
    assert job_index == PROBE_INDEX


@pytest.mark.parametrize(
    ("errors", "expected_error", "expected_quarantined"),
    [
        ([WorkerLostError("crashed")] * MAX_JOB_ATTEMPTS, "quarantined after 3 attempts: crashed", True),
        ([WorkerKilledError("killed")] * 5 + [UnreadableError("not a video")], "not a video", False),
        ([UnavailableError("no workers")] * 5 + [UnreadableError("not a video")], "not a video", False),
    ],
)
def test_scan_fails_only_on_last_error(library, start_scan, errors, expected_error, expected_quarantined):
    scan = start_scan()
    for error in errors:
        job_index, _ = scan.take_next_job(max_lookahead=4)
        scan.store_result(job_index, error)
    assert scan.is_finished
    with library.context.database.transaction() as tx:
        source = sources.get_source(tx, scan.source.id)
    assert (source.state, source.error, source.quarantined) == ("failed", expected_error, expected_quarantined)
