"""Requests frames from a stream's process, for snapshots and for viewers. No frame is encoded without a request."""

import base64
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial

from streamer.events.bus import EventBus
from streamer.indexing.live_tracks import LiveTrackStore
from streamer.indexing.presence import PresenceTracker
from streamer.library import visits
from streamer.library.database import Transaction
from streamer.live.types import EncodedFrame
from streamer.protocol.replies import LiveFrame
from streamer.vision.types import Track


class FrameRequests:
    """The pending requests for a frame of one stream. The library lock guards it.

    Args:
        send_request: Asks the stream's process to add its latest frame to a report.
        events: Receives `visit.snapshot`.
        presences: The stream's visits.
        store: Stores the stream's tracks.
        max_snapshot_bytes: Limit on the total size of the library's snapshots. Zero disables them.
    """

    def __init__(
        self,
        send_request: Callable[[], None],
        events: EventBus,
        presences: PresenceTracker,
        store: LiveTrackStore,
        max_snapshot_bytes: int,
    ) -> None:
        self._send_request = send_request
        self._events = events
        self._presences = presences
        self._store = store
        self._max_snapshot_bytes = max_snapshot_bytes
        self._visit_ids: set[int] = set()
        self._live_frame: Future[LiveFrame] | None = None

    def request_snapshots(self, tx: Transaction, visit_ids: list[int]) -> None:
        """Request a snapshot for `visit_ids` once `tx` has committed and its events are delivered."""
        if visit_ids and self._max_snapshot_bytes:
            tx.on_commit(partial(self._visit_ids.update, visit_ids))
            tx.on_commit(self._send_request)

    def request_live_frame(self) -> Future[LiveFrame]:
        """Request the latest frame. Concurrent viewers share the result. A stream that is down gives none."""
        self._live_frame = self._live_frame or Future()
        self._send_request()
        return self._live_frame

    def handle_frame(self, tx: Transaction, frame: EncodedFrame, visible_tracks: list[Track]) -> None:
        """Complete all requests with `frame`, which shows `visible_tracks`."""
        if future := self._live_frame:
            self._live_frame = None
            faces = self._presences.serialize_faces(visible_tracks)
            jpeg = base64.b64encode(frame.jpeg).decode()
            future.set_result(LiveFrame(jpeg=jpeg, time_s=round(frame.time_s, 3), faces=faces))
        visit_ids = sorted(filter(self._presences.has_visit, self._visit_ids))
        self._visit_ids.clear()
        if visit_ids and not any(self._store.is_erased(tx, track) for track in visible_tracks):
            self._store_snapshots(tx, visit_ids, frame, visible_tracks)

    def _store_snapshots(
        self, tx: Transaction, visit_ids: list[int], frame: EncodedFrame, visible_tracks: list[Track]
    ) -> None:
        # Every face in the frame needs a stored track, whose erasure deletes the snapshot.
        for track in visible_tracks:
            self._store.ensure_stored(tx, track)
        for visit_id in visit_ids:
            visits.store_snapshot(tx, visit_id, frame.time_s, frame.jpeg)
            self._events.publish(tx, "visit.snapshot", self._presences.serialize_presence(tx, visit_id, frame.time_s))
        visits.prune_snapshots(tx, self._max_snapshot_bytes)
