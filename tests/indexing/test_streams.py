"""The finished tracks of stream reports are stored, or else logged and counted. No stream is connected."""

import threading
import time
from contextlib import contextmanager

import pytest

from streamer.indexing import streams
from streamer.library import source_states, sources
from streamer.live.supervisor import StreamSupervisor
from streamer.live.types import StreamReport
from tests.support.daemon import wait_until
from tests.support.live import create_stream_ingestor
from tests.support.synthetic import LibraryBuilder

STREAM_URL = "rtsp://door"
MAX_PAGE_COUNT = 2**30


class StreamHarness:
    """A `StreamIngestor` with one stream, whose reports the test supplies."""

    def __init__(self, service):
        self.library = LibraryBuilder(service, crop_bytes=100_000)  # A track does not fit in the free pages.
        self.context = context = service.context
        self.ingestor = create_stream_ingestor(context)
        with context.database.transaction() as tx:
            self.source_id = source_states.create_source(tx, STREAM_URL, "stream", "connecting")
            source_states.mark_connecting(tx, self.source_id, STREAM_URL)
            source_states.set_stream_state(tx, self.source_id, "live", None)
            self.ingestor.start_stream(sources.get_source(tx, self.source_id))

    def send_report(self, track_count, state="live"):
        identity, now_s = self.library.create_identity(), time.time()
        tracks = [self.library.create_track(identity, now_s - 5, now_s) for _ in range(track_count)]
        self.ingestor.enqueue_report(StreamReport(self.source_id, state, finished_tracks=tracks, frame_count=1))

    def set_disk_full(self, is_full):
        """SQLite raises SQLITE_FULL at `max_page_count`, which it never sets below the current size."""
        with self.context.database.transaction() as tx:
            tx.fetch_all(f"PRAGMA max_page_count = {1 if is_full else MAX_PAGE_COUNT}")

    @contextmanager
    def run_thread(self):
        """Handle reports in the enclosed block, and then shut down as the indexer does."""
        stop_event = threading.Event()
        thread = threading.Thread(target=self.ingestor.run, args=(stop_event,))
        thread.start()
        try:
            yield
        finally:
            stop_event.set()
            self.ingestor.disconnect_all()
            thread.join()
            self.ingestor.close()

    def wait_for_reports(self, report_count):
        """Wait until `report_count` reports have been handled, successfully or not."""
        wait_until(lambda: self.context.counters.stream_frame_count >= report_count)
        with self.context.database.lock:
            pass

    def get_source(self):
        with self.context.database.transaction() as tx:
            return sources.serialize_source(tx, self.source_id)


@pytest.fixture
def stream(service, monkeypatch):
    monkeypatch.setattr(StreamSupervisor, "start_stream", lambda self, source_id, url: None)
    return StreamHarness(service)


@pytest.mark.parametrize(("last_state", "expected_state"), [("live", "live"), ("ended", "done")])
def test_tracks_finished_on_full_disk_are_stored_later(stream, caplog, last_state, expected_state):
    stream.set_disk_full(True)
    with stream.run_thread():
        stream.send_report(2)
        stream.send_report(1, last_state)
        stream.wait_for_reports(2)
        assert stream.get_source()["track_count"] == 0
        stream.set_disk_full(False)
        wait_until(lambda: (source := stream.get_source())["track_count"] and source["state"] == expected_state)
    assert stream.get_source()["track_count"] == stream.context.counters.track_count == 3
    assert stream.context.counters.dropped_report_count == 0
    assert stream.ingestor.get_notice() is None
    assert "keeping finished stream tracks in memory" in caplog.text


def test_report_over_deferral_limit_is_logged_and_counted(stream, caplog, monkeypatch):
    monkeypatch.setattr(streams, "MAX_DEFERRED_REPORTS", 1)
    stream.set_disk_full(True)
    with stream.run_thread():
        stream.send_report(1)
        stream.send_report(2)
        wait_until(lambda: stream.context.counters.dropped_report_count)
        stream.set_disk_full(False)
    assert (stream.get_source()["track_count"], stream.context.counters.dropped_report_count) == (1, 1)
    assert "finished_tracks=2" in caplog.text
    assert stream.ingestor.get_notice().startswith("2 of the tracks")


def test_shutdown_on_full_disk_logs_and_counts_deferred_report(stream, caplog):
    stream.set_disk_full(True)
    with stream.run_thread():
        stream.send_report(3)
    assert (stream.get_source()["track_count"], stream.context.counters.dropped_report_count) == (0, 1)
    assert "finished_tracks=3" in caplog.text


def test_deferred_tracks_of_removed_stream_are_discarded(stream):
    stream.set_disk_full(True)
    with stream.run_thread():
        stream.send_report(1)
        stream.wait_for_reports(1)
        with stream.context.database.transaction() as tx:
            stream.ingestor.stop_stream(tx, stream.source_id)
            source_states.delete_sources(tx, [stream.source_id])
        stream.set_disk_full(False)
    assert (stream.context.counters.track_count, stream.context.counters.dropped_report_count) == (0, 0)


def test_full_queue_drops_reports_without_tracks_first(stream, caplog, monkeypatch):
    monkeypatch.setattr(streams, "MAX_QUEUED_REPORTS", 1)
    monkeypatch.setattr(streams, "MAX_QUEUED_REPORTS_WITH_TRACKS", 2)
    for track_count in (0, 0, 0, 1, 4):
        stream.send_report(track_count)
    stream.send_report(2, "ended")
    with stream.run_thread():
        wait_until(lambda: stream.get_source()["state"] == "done")
    assert (stream.get_source()["track_count"], stream.context.counters.dropped_report_count) == (1 + 2, 3)
    assert (caplog.text.count("finished_tracks=0"), caplog.text.count("finished_tracks=4")) == (1, 1)
