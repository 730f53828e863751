"""The rate at which one daemon stores extraction results, which limits the size of a cluster.

Synthetic results go through the real ingestor, with predictions and questions updated as in the daemon. Times are
CPU time on the one core that the daemon can use.
"""

import argparse
import os
from collections.abc import Iterator

from benchmarks.common.libraries import (
    TRACKS_PER_VIDEO,
    VIDEO_DURATION_S,
    create_library_builder,
    create_temporary_library,
    generate_videos,
    open_service,
)
from benchmarks.common.measurement import measure_time, read_peak_memory_mb
from benchmarks.common.reporting import Row, print_table
from streamer.indexing.factory import create_ingestor
from streamer.indexing.ingest import Ingestor
from streamer.library import source_states, sources
from streamer.library.database import Database
from streamer.media.types import MediaInfo
from streamer.recognition.hints import read_file_texts
from streamer.service.dispatcher import Service
from streamer.vision.types import Extraction, Track

REPORTED_TRACK_COUNTS = (10_000, 30_000, 100_000, 300_000, 1_000_000)
WINDOW_TRACK_COUNT = 5000  # Measured before each of REPORTED_TRACK_COUNTS.
TRACKS_PER_UPDATE = 1000
CROP_SIZE_BYTES = 8000
TRACKS_PER_HOUR = 1500  # Of edited video. Home video has far fewer.


def ingest_video(database: Database, ingestor: Ingestor, path: str, tracks: list[Track]) -> None:
    """Store a video at `path` with `tracks`, in one transaction."""
    texts = read_file_texts(database, [path], None)
    with database.transaction(durable=False) as tx:
        source_id = source_states.create_source(tx, path, "video", "indexing")
        ingestor.begin_scan(tx, source_id, MediaInfo("video", 640, 360, VIDEO_DURATION_S, "25/1"), texts)
        ingestor.store_extraction(tx, sources.get_source(tx, source_id), Extraction([], tracks))
        source_states.set_content_hash(tx, source_id, f"synthetic-{source_id}")
        source_states.mark_file_done(tx, source_id)


def measure_ingest(service: Service, max_track_count: int) -> Iterator[Row]:
    """Ingest `max_track_count` tracks, and yield a row at each of REPORTED_TRACK_COUNTS."""
    builder, ingestor = create_library_builder(service), create_ingestor(service.context)
    ingest_s = update_s = 0.0
    for video_count, (_, tracks) in enumerate(generate_videos(builder, max_track_count), 1):
        track_count = video_count * TRACKS_PER_VIDEO
        is_measured = any(end - WINDOW_TRACK_COUNT < track_count <= end for end in REPORTED_TRACK_COUNTS)
        if is_measured:  # Full-size crops for all of a million tracks would take 16 GB.
            for sample in (sample for track in tracks for sample in track.samples):
                sample.crop_jpeg = os.urandom(CROP_SIZE_BYTES)
        path = f"/archive/{video_count // 100}/{video_count}.mp4"
        ingest_s += is_measured * measure_time(ingest_video, service.context.database, ingestor, path, tracks).cpu_s
        if track_count % TRACKS_PER_UPDATE == 0:
            update_s += is_measured * measure_time(service.update_predictions).cpu_s
        if track_count in REPORTED_TRACK_COUNTS:
            times = [f"{1000 * time_s / WINDOW_TRACK_COUNT:.2f}" for time_s in (ingest_s, update_s)]
            realtime_factor = 3600 * WINDOW_TRACK_COUNT / (ingest_s + update_s) / TRACKS_PER_HOUR
            yield [f"{track_count:,}", *times, f"{realtime_factor:,.0f}", read_peak_memory_mb(os.getpid())]
            ingest_s = update_s = 0.0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tracks", type=int, default=REPORTED_TRACK_COUNTS[-1])
    max_track_count = parser.parse_args().tracks
    header = ["Tracks", "Ingest, ms per track", "Learner update, ms per track", "Hours of video per hour", "Peak MB"]
    with create_temporary_library() as castlist, open_service(castlist.library) as service:
        print_table(header, measure_ingest(service, max_track_count))


if __name__ == "__main__":
    main()
