"""Indexes JSON files that stand for videos, synchronously, with the real reconciler and scans but no decoder."""

import json
import threading
from pathlib import Path

import numpy as np

from streamer.indexing.factory import create_identity_resolver, create_ingestor, create_metadata_indexer
from streamer.indexing.file_scan import ScanDependencies, open_scan
from streamer.indexing.jobs import FileProbe
from streamer.indexing.queue import FileQueue
from streamer.indexing.reconciler import Reconciler
from streamer.library import sources
from streamer.media.types import Chunk, MediaInfo
from streamer.vision.signature import SIGNATURE_SIZE
from streamer.vision.types import ChunkResult, ProbeResult, ScoredFaceSample, TrackerOutput, Tracklet
from tests.support.synthetic import DIMENSIONS

TRACK_DURATION_S = 2
TRACK_INTERVAL_S = 10


def write_simulated_video(path, identity_seeds, *, left=0.1, duration_s=60, title=None):
    """Write a video with one track for each of `identity_seeds`. Tracks with equal seeds show the same person."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"seeds": identity_seeds, "left": left, "duration_s": duration_s, "title": title}))


def create_identity(seed):
    """Return the unit vector of the person `seed`."""
    vector = np.random.default_rng(seed).standard_normal(DIMENSIONS)
    return vector / np.linalg.norm(vector)


def _probe_video(library, path):
    video, tracklets = json.loads(Path(path).read_text()), []
    for index, seed in enumerate(video["seeds"]):
        start_s = index * TRACK_INTERVAL_S
        track = library.create_track(create_identity(seed), start_s, start_s + TRACK_DURATION_S, video["left"])
        samples = [
            ScoredFaceSample(**vars(sample), unit_embedding=sample.embedding, quality_score=1.0, is_face=True)
            for sample in track.samples
        ]
        tracklets.append(Tracklet(index, track.boxes, samples))
    times_s = np.arange(0, len(tracklets) * TRACK_INTERVAL_S, 1.0)
    output = TrackerOutput(times_s, np.zeros((len(times_s), SIGNATURE_SIZE), np.uint8), tracklets)
    info = MediaInfo("video", 640, 360, video["duration_s"], "25/1", title=video["title"])
    return FileProbe(ProbeResult(info, [Chunk(0, info.duration_s)], ChunkResult(output, 0.5, len(times_s), {})), None)


def _run_job_in_process(job, *arguments, timeout_s):
    return job(*arguments)


def index_directories(library):
    """Walk the added directories of the `LibraryBuilder` `library`, and scan every file that this queues."""
    context, file_queue = library.context, FileQueue()
    database = context.database
    metadata_indexer = create_metadata_indexer(context, _run_job_in_process)
    resolver = create_identity_resolver(context, _run_job_in_process)
    reconciler = Reconciler(database, file_queue, resolver, metadata_indexer, threading.Event())
    dependencies = ScanDependencies(
        *(context.settings, database, context.counters, None),
        *(file_queue, create_ingestor(context), metadata_indexer, resolver),
    )
    with database.transaction() as tx:
        directories = sources.list_directories(tx)
    for directory in directories:
        reconciler.sync_path(directory.path, directory.path)
    while (source_id := file_queue.pop()) is not None:
        with database.transaction() as tx:
            source = sources.find_source(tx, source_id)
        if source and source.state == "queued" and (scan := open_scan(dependencies, source)):
            job_index, _ = scan.take_next_job(1)
            scan.store_result(job_index, _probe_video(library, scan.source.path))
