"""Feeds synthetic reports to a `StreamIngestor`, on the calling thread and with a simulated clock."""

import itertools
import time
from dataclasses import replace
from types import SimpleNamespace

from streamer.indexing import streams
from streamer.indexing.factory import create_ingestor
from streamer.library import source_states, sources
from streamer.live.supervisor import StreamSupervisor
from streamer.live.types import EncodedFrame, StreamReport
from streamer.recognition.verification import FaceVerifier


def create_stream_ingestor(context, max_snapshot_bytes=10**6):
    """Return a `StreamIngestor` on the library of `context`, whose faces never expire."""
    return streams.StreamIngestor(
        context.database,
        create_ingestor(context),
        context.predictor,
        context.events,
        context.counters,
        None,
        verifier=FaceVerifier(context.pack),
        expiry_hours=0,
        max_snapshot_bytes=max_snapshot_bytes,
    )


class SimulatedStream:
    """A live stream in the library of the `LibraryBuilder` `library`. No process is started.

    Attributes:
        events: The `presence.*` and `visit.*` events so far.
        jpeg: The frame with which a frame request is answered. By default each frame is unique.
    """

    def __init__(self, library, monkeypatch, url="rtsp://door", max_snapshot_bytes=10**6):
        self.library, self.events, self.jpeg = library, [], None
        self._now_s, self._is_frame_requested, self._keys = 0.0, False, itertools.count(1)
        self._monkeypatch = monkeypatch
        monkeypatch.setattr(StreamSupervisor, "start_stream", lambda *_: None)
        context = library.context
        self.ingestor = create_stream_ingestor(context, max_snapshot_bytes)
        self.ingestor._supervisor.request_frame = lambda _: setattr(self, "_is_frame_requested", True)
        context.events.subscribe(self._record_event)
        with context.database.transaction() as tx:
            self.source_id = source_states.create_source(tx, url, "stream", "connecting")
            source_states.mark_connecting(tx, self.source_id, url)
            self.ingestor.start_stream(sources.get_source(tx, self.source_id))

    def _record_event(self, event):
        if event["topic"].startswith(("presence.", "visit.")) and event["source"] == self.source_id:
            self.events.append(event)

    def create_track(self, identity, start_s, end_s, left=0.1, key=None):
        """Return a track with a new key, or a later version of the track `key`."""
        return replace(self.library.create_track(identity, start_s, end_s, left), key=key or next(self._keys))

    def send_report(self, now_s, visible=(), finished=()):
        """Store a report at `now_s`, followed by one with a frame if that made the ingestor request one."""
        self._store_report(now_s, StreamReport(self.source_id, "live", None, list(visible), list(finished)))
        if self._is_frame_requested:
            self._is_frame_requested = False
            frame = EncodedFrame(now_s, self.jpeg or self.library.rng.bytes(1000))
            self._store_report(now_s, StreamReport(self.source_id, "live", None, list(visible), frame=frame))

    def _store_report(self, now_s, report):
        with self._monkeypatch.context() as patch, self.library.context.database.transaction(durable=False) as tx:
            patch.setattr(streams, "time", SimpleNamespace(time=lambda: now_s, monotonic=time.monotonic))
            self.ingestor._store_report(tx, report)

    def show_people(self, identities, start_s, duration_s=3):
        """Show `identities` side by side, with one report a second, until their visits have ended."""
        keys = [next(self._keys) for _ in identities]
        for elapsed_s in range(duration_s + 1):
            tracks = [
                self.create_track(identity, start_s, start_s + elapsed_s, 0.1 + 0.3 * index, key)
                for index, (identity, key) in enumerate(zip(identities, keys, strict=True))
            ]
            self.send_report(start_s + elapsed_s, tracks)
        self.send_report(start_s + duration_s + 3, finished=tracks)

    def list_presence_events(self):
        """Return (topic without its prefix, person) of each event except `visit.snapshot`."""
        events = [event for event in self.events if event["topic"] != "visit.snapshot"]
        return [(event["topic"].split(".")[1], event["person"]) for event in events]
