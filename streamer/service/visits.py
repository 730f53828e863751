"""Handlers for the visits, snapshots, frames and names of live streams."""

import base64
from dataclasses import dataclass

from streamer.errors import BadRequestError, NotFoundError, UnavailableError
from streamer.events.bus import EventBus
from streamer.library import people, sources, stream_names, visits
from streamer.library.database import Database, Transaction
from streamer.library.sources import SourceRow
from streamer.protocol import replies, requests
from streamer.protocol.events import SourceChanged
from streamer.recognition.verification import FaceVerifier
from streamer.service.commit import Commit
from streamer.service.locator import SourceLocator
from streamer.service.supervisor import IndexerSupervisor

LIVE_FRAME_TIMEOUT_S = 3.0


@dataclass(frozen=True)
class VisitHandlers:
    """Handlers for `visits`, `snapshot`, `live_frame` and `name_stream`."""

    database: Database
    locator: SourceLocator
    verifier: FaceVerifier
    events: EventBus
    supervisor: IndexerSupervisor

    def _get_stream(self, id_or_location: int | str) -> SourceRow:
        """Return the stream with this id, name or URL. Call this outside a transaction."""
        id_or_path = self.locator.resolve_id_or_path(id_or_location)
        with self.database.transaction() as tx:
            source = sources.find_source(tx, id_or_path)
            if source is None:  # The message omits the value, which may contain a password.
                known = ", ".join(stream.name or stream.path for stream in sources.list_streams(tx))
                raise NotFoundError(f"source: there is no such stream; the library has {known or 'none'}")
        if source.kind != "stream":
            raise BadRequestError(f"{source.path} is a {source.kind}, not a stream")
        return source

    def list_visits(self, request: requests.ListVisits) -> replies.Visits:
        """Return a page of the visits that match the request's filters."""
        source_id = None if request.source is None else self._get_stream(request.source).id
        with self.database.transaction() as tx:
            conditions = visits.VisitFilter(
                since_s=request.since_s,
                until_s=request.until_s,
                source_id=source_id,
                person_id=people.get_person_id(tx, request.person) if request.person else None,
                group_id=request.group,
                track_id=request.track,
                visit_id=request.visit,
                is_in_view=request.in_view,
            )
            page = visits.list_visits(tx, conditions, after=request.after, limit=request.limit)
            self.verifier.demote_unverified_names(tx, page.rows)
        rows = [visit for visit in page.rows if request.named in (None, visit["person"] is not None)]
        return {"visits": rows, "next": page.next_after}

    def get_snapshot(self, tx: Transaction, request: requests.GetSnapshot) -> replies.Picture:
        """Return the snapshot of a visit."""
        if jpeg := visits.find_snapshot(tx, request.visit):
            return {"jpeg": base64.b64encode(jpeg).decode()}
        raise NotFoundError(f"there is no snapshot of visit {request.visit}")

    def get_live_frame(self, request: requests.GetLiveFrame) -> replies.LiveFrame:
        """Wait for the stream's process to encode its latest frame."""
        source, indexer = self._get_stream(request.source), self.supervisor.indexer
        future = indexer.streams.request_live_frame(source.id) if indexer and source.state == "live" else None
        if future is None:
            reason = f"state={source.state}" if indexer else "no daemon is running"
            raise UnavailableError(f"{source.path} has no frame to show: {reason}")
        try:
            return future.result(LIVE_FRAME_TIMEOUT_S)
        except TimeoutError:
            raise UnavailableError(f"{source.path} sent no frame within {LIVE_FRAME_TIMEOUT_S:g} s") from None

    def name_stream(self, request: requests.NameStream) -> Commit[replies.Added]:
        """Set or remove the name of a stream."""
        source_id = self._get_stream(request.source).id

        def commit_name(tx: Transaction) -> replies.Added:
            stream_names.set_stream_name(tx, sources.get_source(tx, source_id), request.name)
            source = sources.serialize_source(tx, source_id)
            self.events.publish(tx, "source.progress", SourceChanged(source=source))
            return {"source": source}

        return commit_name
