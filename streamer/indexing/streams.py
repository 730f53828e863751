"""Stores the reports of live streams: their state, presences and finished tracks. Also expires old stream tracks."""

import logging
import queue
import threading
import time
from collections import deque
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from streamer.counters import Counters
from streamer.errors import CastlistError, StorageError
from streamer.events.bus import EventBus
from streamer.indexing.expiry import expire_stream_tracks
from streamer.indexing.ingest import Ingestor
from streamer.indexing.live_tracks import LiveTrackStore
from streamer.indexing.presence import PresenceTracker
from streamer.indexing.retry import STORAGE_RETRY_DELAY_S
from streamer.indexing.stream_frames import FrameRequests
from streamer.library import source_states, sources, visits
from streamer.library.database import Database, Transaction
from streamer.library.sources import SourceRow
from streamer.live.supervisor import StreamSupervisor
from streamer.live.types import StreamReport
from streamer.packs.interface import PackSpec
from streamer.protocol.replies import LiveFrame, Stream
from streamer.recognition.predictor import Predictor
from streamer.recognition.verification import FaceVerifier
from streamer.vision.types import Track

log = logging.getLogger(__name__)

# Queue lengths at which a report is dropped. One without finished tracks is dropped first: the next one replaces it.
MAX_QUEUED_REPORTS = 10_000
MAX_QUEUED_REPORTS_WITH_TRACKS = 20_000
# Limit on the reports whose finished tracks stay in memory while the disk is full.
MAX_DEFERRED_REPORTS = 5000
POLL_INTERVAL_S = 1.0
MAX_EXPIRY_INTERVAL_S = 60.0


@dataclass
class _ActiveStream:
    presences: PresenceTracker
    frame_requests: FrameRequests
    visible_tracks: list[Track] = field(default_factory=list)
    frame_count: int = 0
    dropped_frame_count: int = 0


class StreamIngestor:
    """Starts and stops live streams, and stores their reports on the thread that calls `run`.

    Finished tracks that cannot be stored because the disk is full are deferred, and stored once it has space. Every
    report that is dropped instead is logged, and counted in `Counters.dropped_report_count`.

    Args:
        database: The library.
        ingestor: Stores tracks and publishes source events.
        predictor: Matches the visible faces, and deletes expired tracks.
        events: Receives the presence events.
        counters: Counts frames, reconnects and dropped reports.
        pack_spec: The pack that the stream processes load.
        verifier: Verifies the names of the visible faces.
        expiry_hours: The setting `stream_expiry_hours`.
        max_snapshot_bytes: Limit on the total size of the snapshots.
    """

    def __init__(
        self,
        database: Database,
        ingestor: Ingestor,
        predictor: Predictor,
        events: EventBus,
        counters: Counters,
        pack_spec: PackSpec,
        *,
        verifier: FaceVerifier,
        expiry_hours: float,
        max_snapshot_bytes: int,
    ) -> None:
        self._database = database
        self._ingestor = ingestor
        self._predictor = predictor
        self._verifier = verifier
        self._events = events
        self._counters = counters
        self._expiry_hours = expiry_hours
        self._max_snapshot_bytes = max_snapshot_bytes
        self._supervisor = StreamSupervisor(pack_spec, self.enqueue_report)
        self._reports: queue.Queue[StreamReport | None] = queue.Queue()  # None ends `run`.
        # The library lock guards these three.
        self._track_stores: dict[int, LiveTrackStore] = {}  # They outlast their streams, for the deferred reports.
        self._streams: dict[int, _ActiveStream] = {}
        self._deferred_reports: deque[StreamReport] = deque()
        self._drop_lock = threading.Lock()
        self._dropped_track_count = 0
        self._is_overflow_logged = False

    @property
    def queued_report_count(self) -> int:
        """The number of reports that have not been stored yet."""
        return self._reports.qsize() + len(self._deferred_reports)

    def start_stream(self, source: SourceRow) -> None:
        """Connect to the stream `source`, replacing any connection that it has."""
        assert source.url
        store = self._track_stores.setdefault(source.id, LiveTrackStore(self._ingestor, source.id))
        presences = PresenceTracker(self._predictor, self._verifier, self._events, self._counters, store)
        send_request = partial(self._supervisor.request_frame, source.id)
        frame_requests = FrameRequests(send_request, self._events, presences, store, self._max_snapshot_bytes)
        self._streams.setdefault(source.id, _ActiveStream(presences, frame_requests))
        self._supervisor.start_stream(source.id, source.url)

    def request_live_frame(self, source_id: int) -> Future[LiveFrame] | None:
        """Request the latest frame of `source_id`, or return None if that stream is not running."""
        with self._database.lock:
            stream = self._streams.get(source_id)
            return stream.frame_requests.request_live_frame() if stream else None

    def stop_stream(self, tx: Transaction, source_id: int) -> None:
        """End the presences of a stream, store its visible tracks as they are, and disconnect it if `tx` commits."""
        if stream := self._streams.pop(source_id, None):
            tx.on_rollback(partial(self._streams.setdefault, source_id, stream))
            tx.on_commit(partial(self._supervisor.stop_stream, source_id))
            stream.presences.end_presences(tx)
            self._track_stores[source_id].finish_tracks(tx, stream.visible_tracks)

    def prune_snapshots(self, tx: Transaction) -> None:
        """Delete the snapshots beyond `max_snapshot_bytes`, which may have been lowered since they were stored."""
        visits.prune_snapshots(tx, self._max_snapshot_bytes)

    def serialize_streams(self, tx: Transaction) -> list[Stream]:
        """Return the running streams in the protocol's `Stream` shape, by id."""
        return [
            Stream(
                source=source.id,
                path=source.path,
                name=source.name,
                state=source.state,
                error=source.error,
                frames=stream.frame_count,
                dropped_frames=stream.dropped_frame_count,
                in_view=stream.presences.list_names(tx),
            )
            for source in sources.list_streams(tx)
            if (stream := self._streams.get(source.id))
        ]

    def get_notice(self) -> str | None:
        """Return a status notice about the tracks of dropped reports, or None if there is none."""
        if not self._dropped_track_count:
            return None
        return f"{self._dropped_track_count} of the tracks from streams could not be stored; the log says why."

    def enqueue_report(self, report: StreamReport) -> None:
        """Queue `report` for `run`, or drop it if the queue is full. Thread-safe, and never takes the library lock."""
        max_count = MAX_QUEUED_REPORTS_WITH_TRACKS if report.finished_tracks else MAX_QUEUED_REPORTS
        # The final report of a stream is always queued, because no later one repeats its state.
        if report.state == "ended" or self._reports.qsize() < max_count:
            self._reports.put(report)
            return
        reason = f"the queue is at its limit of {max_count} reports"
        self._drop_report(report, reason, should_log=bool(report.finished_tracks) or not self._is_overflow_logged)
        self._is_overflow_logged = True

    def run(self, stop_event: threading.Event) -> None:
        """Store reports and expire tracks, until every report that precedes `disconnect_all` has been handled."""
        expiry_interval_s = min(MAX_EXPIRY_INTERVAL_S, max(POLL_INTERVAL_S, self._expiry_hours * 3600 / 4))
        next_expiry_s = next_retry_s = time.monotonic()
        while True:
            try:
                if time.monotonic() >= next_retry_s:
                    next_retry_s = time.monotonic() + STORAGE_RETRY_DELAY_S
                    self._store_deferred_reports()
                if time.monotonic() >= next_expiry_s:
                    next_expiry_s = time.monotonic() + expiry_interval_s
                    expire_stream_tracks(self._database, self._predictor, self._expiry_hours)
            except Exception as error:
                log.error("cannot expire stream tracks: %s", error, exc_info=not isinstance(error, CastlistError))
            try:
                report = self._reports.get(timeout=POLL_INTERVAL_S)
            except queue.Empty:
                continue
            if report is None:
                return
            self._handle_report(report, stop_event)
            if self._reports.empty():
                self._is_overflow_logged = False

    def disconnect_all(self) -> None:
        """End all connections. `run` returns once it has handled their reports."""
        self._supervisor.close()
        self._reports.put(None)

    def close(self) -> None:
        """Store the deferred and the visible tracks, and drop any remaining reports. Call this after `run` returns."""
        self._store_deferred_reports()
        with self._database.lock:
            for source_id, stream in list(self._streams.items()):
                try:
                    with self._database.transaction() as tx:
                        self.stop_stream(tx, source_id)
                except StorageError as error:
                    report = StreamReport(source_id, "ended", finished_tracks=stream.visible_tracks)
                    self._drop_report(report, str(error))
            while self._deferred_reports:
                self._drop_report(self._deferred_reports.popleft(), "the indexer stopped while the disk was full")
        with suppress(queue.Empty):
            while True:
                if unhandled := self._reports.get_nowait():
                    self._drop_report(unhandled, "the indexer stopped", should_log=bool(unhandled.finished_tracks))
        self._reports.put(None)  # In case `run` outlasted the indexer's wait for it.

    def _handle_report(self, report: StreamReport, stop_event: threading.Event) -> None:
        try:
            with self._database.transaction(durable=bool(report.finished_tracks)) as tx:
                self._store_report(tx, report)
        except StorageError as error:
            if report.finished_tracks:
                self._defer_report(report, error)
            # Any state other than "ended" is repeated by the next report.
            if report.state == "ended" and not stop_event.wait(POLL_INTERVAL_S):
                self._reports.put(StreamReport(report.source_id, "ended", report.error, report.visible_tracks))
        except Exception as error:
            self._drop_report(report, repr(error), exc_info=not isinstance(error, CastlistError))

    def _store_report(self, tx: Transaction, report: StreamReport) -> None:
        stream = self._streams.get(report.source_id)
        if stream is None:  # The user removed it, with all its tracks.
            return
        source = sources.get_source(tx, report.source_id)
        stream.visible_tracks = report.visible_tracks
        stream.frame_count += report.frame_count
        stream.dropped_frame_count += report.dropped_frame_count
        self._counters.stream_frame_count += report.frame_count
        if report.is_discontinuity:
            stream.presences.end_presences(tx)
        started_ids = stream.presences.update_presences(tx, report.visible_tracks, time.time())
        stream.frame_requests.request_snapshots(tx, started_ids)
        if report.frame:
            stream.frame_requests.handle_frame(tx, report.frame, report.visible_tracks)
        finished_ids = self._track_stores[source.id].finish_tracks(tx, report.finished_tracks)
        stream.presences.assign_finished_tracks(tx, finished_ids)
        if report.state == "ended":
            self.stop_stream(tx, source.id)
            if report.error:
                self._ingestor.fail_source(tx, source.id, report.error)
            else:
                source_states.mark_ended(tx, source.id)
                self._ingestor.publish_source(tx, "source.done", source.id)
        elif (report.state, report.error) != (source.state, source.error):
            self._counters.reconnect_count += report.state == "reconnecting" and source.state != "reconnecting"
            log.info("%s: %s%s", source.path, report.state, f" ({report.error})" if report.error else "")
            source_states.set_stream_state(tx, source.id, report.state, report.error)
            self._ingestor.publish_source(tx, "source.progress", source.id)

    def _defer_report(self, report: StreamReport, error: StorageError) -> None:
        with self._database.lock:
            if len(self._deferred_reports) >= MAX_DEFERRED_REPORTS:
                self._drop_report(report, f"{MAX_DEFERRED_REPORTS} reports are deferred already: {error}")
                return
            if not self._deferred_reports:
                log.warning("keeping finished stream tracks in memory until they can be stored: %s", error)
            self._deferred_reports.append(
                StreamReport(report.source_id, report.state, finished_tracks=report.finished_tracks)
            )

    def _store_deferred_reports(self) -> None:
        """Store the tracks of the deferred reports in order, until a write fails."""
        while True:
            with self._database.lock:
                if not self._deferred_reports:
                    return
                report = self._deferred_reports[0]
                try:
                    with self._database.transaction() as tx:
                        if sources.find_source(tx, report.source_id):
                            self._track_stores[report.source_id].finish_tracks(tx, report.finished_tracks)
                except StorageError:
                    return
                except Exception as error:
                    self._drop_report(report, repr(error), exc_info=not isinstance(error, CastlistError))
                self._deferred_reports.popleft()

    def _drop_report(
        self, report: StreamReport, reason: str, *, should_log: bool = True, exc_info: bool = False
    ) -> None:
        track_count = len(report.finished_tracks)
        with self._drop_lock:
            self._counters.dropped_report_count += 1
            self._dropped_track_count += track_count
        if should_log:
            log.error(
                "dropped a stream report (source_id=%d, finished_tracks=%d): %s",
                *(report.source_id, track_count, reason),
                exc_info=exc_info,
            )
