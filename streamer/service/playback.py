"""Handlers that transcode videos for the page, in a worker of their own."""

import base64
import functools
import math
import threading
from collections.abc import Callable
from pathlib import Path

from streamer.errors import NotFoundError, UnavailableError
from streamer.library import sources
from streamer.library.database import Database
from streamer.media.types import SEGMENT_S
from streamer.protocol import replies, requests
from streamer.workers import playback_jobs
from streamer.workers.job_runner import JobRunner
from streamer.workers.playback_jobs import VideoVersion

MAX_CACHE_BYTES = 64 * 2**20
IDLE_TIMEOUT_S = 300.0  # The worker keeps videos open, which prevents unmounting their drive.


class PlaybackHandlers:
    """Handlers for `playback` and `segment`. Segments are cached only in memory. Thread-safe."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._lock = threading.Lock()
        self._job_runner = JobRunner()
        self._idle_timer: threading.Timer | None = None
        self._segments: dict[tuple[VideoVersion, int], bytes] = {}  # Least recently used first.

    def get_playback(self, request: requests.GetPlayback) -> replies.Playback:
        """Return the video's own media type, if it can be played as it is, and its number of segments."""
        job_runner = self._use_job_runner()
        video = self._get_video(request.source)
        media_type = job_runner.run_job(playback_jobs.probe_native_type, video.path)
        return {"media_type": media_type, "segment_s": SEGMENT_S, "segment_count": _count_segments(video)}

    def get_segment(self, request: requests.GetSegment) -> replies.Segment:
        """Return one segment from the cache, or else transcode it."""
        job_runner = self._use_job_runner()  # First, so that an erasure after the lookup below stops this job.
        video = self._get_video(request.source)
        if request.index >= _count_segments(video):
            raise NotFoundError(f"source {request.source} has no segment {request.index}")
        key = video, request.index
        segment = self._segments.get(key) or job_runner.run_job(playback_jobs.transcode_segment, *key)
        with self._lock:
            if job_runner is self._job_runner:
                self._segments.pop(key, None)
                self._segments[key] = segment
            while sum(map(len, self._segments.values())) > MAX_CACHE_BYTES:
                del self._segments[next(iter(self._segments))]
        return {"mp4": base64.b64encode(segment).decode()}

    def clear_cache_after[Request: requests.Remove | requests.Exclude | requests.Forget, Reply: replies.Erasure](
        self, handler: Callable[[Request], Reply]
    ) -> Callable[[Request], Reply]:
        """Return `handler`, followed by `clear_cache` if it has erased a file or a person."""

        @functools.wraps(handler)
        def erase_and_clear(request: Request) -> Reply:
            reply = handler(request)
            if not request.dry_run and (reply["files"] or reply["people"]):
                self.clear_cache()
            return reply

        return erase_and_clear

    def clear_cache(self) -> None:
        """Drop the cached segments, and stop the worker with its open files. A running job fails as `unavailable`."""
        with self._lock:
            job_runner, self._job_runner = self._job_runner, JobRunner()
            self._segments = {}
            if self._idle_timer:
                self._idle_timer.cancel()
        job_runner.close()

    def close(self) -> None:
        """Clear the cache, and reject further jobs."""
        self.clear_cache()
        self._job_runner.close()

    def _use_job_runner(self) -> JobRunner:
        """Restart the idle timer, and return the current runner."""
        with self._lock:
            if self._idle_timer:
                self._idle_timer.cancel()
            self._idle_timer = threading.Timer(IDLE_TIMEOUT_S, self.clear_cache)
            self._idle_timer.daemon = True
            self._idle_timer.start()
            return self._job_runner

    def _get_video(self, source_id: int) -> VideoVersion:
        with self._database.transaction() as tx:
            source = sources.get_source(tx, source_id)
        is_indexed = source.kind == "video" and source.state in ("done", "indexing", "queued")
        if not (is_indexed and source.width_px and source.height_px):
            raise NotFoundError(f"{source.path} is not an indexed video: kind={source.kind}, state={source.state}")
        try:
            stat = (path := Path(source.path)).stat()
        except OSError:
            raise UnavailableError(f"the file of source {source_id} is not where it was indexed") from None
        size_px = source.width_px, source.height_px
        return VideoVersion(path, stat.st_size, stat.st_mtime_ns, size_px, source.duration_s)


def _count_segments(video: VideoVersion) -> int:
    return max(1, math.ceil(video.duration_s / SEGMENT_S))
