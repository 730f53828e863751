"""Tracks who is visible in a live stream, stores their visits, and publishes `presence.*` and `visit.named`.

A visit is one stay of one person. It has one presence at a time, and a new one whenever its name changes.
"""

import time
from functools import partial
from typing import NamedTuple

from models.boxes import MAX_DISTINCT_IOU, compute_iou
from models.learning.interface import NO_GROUP, NO_PERSON
from streamer.counters import Counters
from streamer.events.bus import EventBus
from streamer.events.presences import build_presence_event, end_presence
from streamer.indexing.live_tracks import STORE_INTERVAL_S, LiveTrackStore
from streamer.library import event_log, history, people, presences, tracks, visits
from streamer.library.database import Transaction
from streamer.library.presences import OpenPresence
from streamer.library.visits import LeadTrack
from streamer.protocol.events import Presence
from streamer.protocol.replies import LiveFace
from streamer.recognition.predictor import Predictor
from streamer.recognition.verification import Faces, FaceVerifier
from streamer.vision.types import Track

# A presence ends after this long without a detection, so that a turn of the head does not end it.
PRESENCE_TIMEOUT_S = 2.0
# An unmatched track starts a presence only at this duration, which leaves time to recognize it.
MIN_UNKNOWN_DURATION_S = 2.0
# A track that ended without a presence joins a visit within this gap, or from this duration on becomes one.
MAX_VISIT_GAP_S = 3.0
MIN_UNANNOUNCED_DURATION_S = 0.8
# The extractor ends a track after 30 s. A track of about that duration continues in the next one at its position.
MIN_CONTINUED_DURATION_S = 29.0


class _OpenVisit(NamedTuple):
    """A visit in progress: its current `presence`, its `lead` track as of the last report, and its latest `track`."""

    presence: OpenPresence
    lead: LeadTrack
    track: Track


def _get_last_box(track: Track) -> list[float]:
    box: list[float] = track.boxes[-1, 1:].round(4).tolist()
    return box


def _is_continuation(previous: Track, track: Track) -> bool:
    """Return True if `track` starts where `previous` reached the extractor's maximum duration."""
    is_overlapping = compute_iou(previous.boxes[-1, 1:], track.boxes[0, 1:]) > MAX_DISTINCT_IOU
    return previous.end_s - previous.start_s >= MIN_CONTINUED_DURATION_S and bool(is_overlapping)


class PresenceTracker:
    """The visits in progress in one stream, one per face.

    Args:
        predictor: Matches the faces that are not stored yet.
        verifier: Verifies each name before it is announced.
        events: Receives the events.
        counters: Counts the visits, and receives the latency of each.
        store: Stores the stream's tracks.
    """

    def __init__(
        self, predictor: Predictor, verifier: FaceVerifier, events: EventBus, counters: Counters, store: LiveTrackStore
    ) -> None:
        self._predictor = predictor
        self._verifier = verifier
        self._events = events
        self._counters = counters
        self._store = store
        self._visits: dict[int, _OpenVisit] = {}  # By visit id.
        self._verified_answer_id = 0  # The latest answer when the names were last verified.

    def list_names(self, tx: Transaction) -> list[str | None]:
        """Return the name of each person who is present, or None for a stranger."""
        return [people.find_name(tx, visit.presence.person_id) for visit in self._visits.values()]

    def has_visit(self, visit_id: int) -> bool:
        """Return True if `visit_id` is in progress."""
        return visit_id in self._visits

    def serialize_presence(self, tx: Transaction, visit_id: int, time_s: float) -> Presence:
        """Return the body of an event at `time_s` about `visit_id`, which must be in progress."""
        presence, lead, _ = self._visits[visit_id]
        return build_presence_event(tx, presence, lead.name, lead, time_s)

    def serialize_faces(self, visible_tracks: list[Track]) -> list[LiveFace]:
        """Return the last box of each of `visible_tracks`, with its visit if it has one."""
        faces = []
        for track in visible_tracks:
            visit_id = self._find_visit_id(track)
            name = None if visit_id is None else self._visits[visit_id].lead.name
            faces.append(LiveFace(visit=visit_id, person=name, box=_get_last_box(track)))
        return faces

    def update_presences(self, tx: Transaction, visible_tracks: list[Track], now_s: float) -> list[int]:
        """Start or extend the visits of `visible_tracks`, and end those timed out by epoch time `now_s`.

        Returns:
            The ids of the visits that started.
        """
        self._restore_on_rollback(tx)
        previous_ids = set(self._visits)
        for track in visible_tracks:
            self._store.refresh_track(tx, track)
        self._update_names(tx)
        visible_ids = set()
        for track in sorted(visible_tracks, key=lambda track: track.start_s):
            if visit_id := self._find_visit_id(track) or self._assign_visit(tx, track, visible_tracks):
                self._extend_visit(tx, visit_id, track)
                visible_ids.add(visit_id)
        for visit_id, visit in list(self._visits.items()):
            # The difference is negative after the clock was set back.
            if visit_id not in visible_ids and abs(now_s - visit.presence.last_seen_s) > PRESENCE_TIMEOUT_S:
                self._end_visit(tx, visit_id)
        return [visit_id for visit_id in self._visits if visit_id not in previous_ids]

    def assign_finished_tracks(self, tx: Transaction, track_ids: list[int]) -> None:
        """Add the `track_ids` that have no visit to an adjacent one of the same face, or store one without events."""
        for track_id in track_ids:
            if visits.has_visit(tx, track_id):
                continue
            source_id, start_s, end_s = tracks.get_extent(tx, track_id)
            faces = self._verifier.load_faces(tx, [track_id])
            nearby_ids = visits.list_nearby_ids(tx, source_id, start_s - MAX_VISIT_GAP_S, end_s + MAX_VISIT_GAP_S)
            visit_id = next(
                (nearby_id for nearby_id in nearby_ids if self._verifier.matches_visit(tx, faces, nearby_id)), None
            )
            if visit_id is None and end_s - start_s >= MIN_UNANNOUNCED_DURATION_S:
                visit_id = visits.create_visit(tx, source_id, start_s, end_s)
                tx.on_commit(self._record_visit)
            if visit_id is not None:
                visits.add_track(tx, visit_id, track_id)
                visits.extend_visit(tx, visit_id, start_s, end_s)

    def end_presences(self, tx: Transaction) -> None:
        """End every visit."""
        self._restore_on_rollback(tx)
        for visit_id in list(self._visits):
            self._end_visit(tx, visit_id)

    def _find_visit_id(self, track: Track) -> int | None:
        return next((visit_id for visit_id, visit in self._visits.items() if visit.track.key == track.key), None)

    def _update_names(self, tx: Transaction) -> None:
        """Give each visit whose name changed a new presence, and end those whose tracks were erased or hidden."""
        if self._visits:
            self._predictor.update_predictions(tx)
        # An undo may leave a name predicted, but no longer verified.
        previous_answer_id, self._verified_answer_id = self._verified_answer_id, history.get_latest_answer_id(tx)
        has_new_answer = self._verified_answer_id != previous_answer_id
        for visit_id, visit in list(self._visits.items()):
            lead = visits.find_lead_track(tx, visit_id)
            if lead and lead.person_id is not None and (has_new_answer or lead.person_id != visit.lead.person_id):
                references = self._verifier.load_references(tx, lead.person_id)
                if not self._verifier.verify_visit(tx, visit_id, lead.person_id, references):
                    lead = lead.remove_name()
            if lead is None:
                self._end_visit(tx, visit_id)
            elif lead.name == visit.lead.name:
                self._visits[visit_id] = visit._replace(lead=lead)
            else:
                event = self._start_presence(tx, visit_id, lead, visit.track, visit.presence.last_seen_s)
                end_presence(tx, self._events, visit.presence, visit.lead.name)
                self._events.publish(tx, "visit.named", event)

    def _assign_visit(self, tx: Transaction, track: Track, visible_tracks: list[Track]) -> int | None:
        """Add `track` to the visit that it continues, or start one. Return None if it is too early to decide."""
        beside_keys = {other.key for other in visible_tracks if other.end_s > track.start_s}
        # A visit that has moved on to a later track may still report its previous one as visible.
        if (track_id := self._store.find_track_id(track)) and visits.has_visit(tx, track_id):
            return None
        is_long = track.end_s - track.start_s >= MIN_UNKNOWN_DURATION_S
        identity = self._identify_track(tx, track, beside_keys)
        if identity is None:
            return None
        faces = self._verifier.pool_samples(tx, track.samples)
        if identity.person_id is not None:
            references = self._verifier.load_references(tx, identity.person_id)
            identity = identity if self._verifier.verify_faces(tx, faces, references) else identity.remove_name()
        visit_id = self._find_continued_visit(tx, track, faces, identity.person_id, beside_keys)
        if visit_id is None and identity.person_id is None and not is_long:
            return None
        identity = identity._replace(track_id=self._store.ensure_stored(tx, track))
        if visit_id is None and identity.person_id is None and track_id is None:
            return self._assign_visit(tx, track, visible_tracks)  # A stranger gets a group only once stored.
        if visit_id is None:
            visit_id = visits.create_visit(tx, self._store.source_id, track.start_s, track.end_s)
            self._start_presence(tx, visit_id, identity, track, track.start_s)
            tx.on_commit(partial(self._record_visit, track.end_s))
        visits.add_track(tx, visit_id, identity.track_id)
        return visit_id

    def _identify_track(self, tx: Transaction, track: Track, beside_keys: set[int]) -> LeadTrack | None:
        """Return the prediction for `track`, with `track_id` 0 if it is not stored. None if it is erased or hidden."""
        if track_id := self._store.find_track_id(track):
            if not tracks.filter_visible(tx, [track_id]):
                return None
            self._predictor.update_predictions(tx)
            stored = tracks.get_predictions(tx, [track_id])[track_id]
            name = people.find_name(tx, stored.person_id)
            return LeadTrack(track_id, stored.group_id, stored.person_id, name, stored.confidence)
        match = self._predictor.match_face(tx, track.samples)
        beside_group_ids = {visit.lead.group_id for visit in self._visits.values() if visit.track.key in beside_keys}
        if match.group_id == NO_GROUP or match.group_id in beside_group_ids:
            return LeadTrack(0, None, None, None, 0.0)
        person_id = None if match.person_id == NO_PERSON else int(match.person_id)
        return LeadTrack(0, int(match.group_id), person_id, people.find_name(tx, person_id), float(match.confidence))

    def _find_continued_visit(
        self, tx: Transaction, track: Track, faces: Faces, person_id: int | None, beside_keys: set[int]
    ) -> int | None:
        """Return the visit of the same person that is not in view beside `track`, or None."""
        for visit_id, visit in self._visits.items():
            if visit.track.key in beside_keys:
                continue
            if person_id is not None and visit.lead.person_id is not None:
                if person_id == visit.lead.person_id:
                    return visit_id
            elif _is_continuation(visit.track, track) or self._verifier.matches_visit(tx, faces, visit_id):
                return visit_id
        return None

    def _start_presence(self, tx: Transaction, visit_id: int, lead: LeadTrack, track: Track, time_s: float) -> Presence:
        start_seq = event_log.get_latest_seq(tx) + 1
        presence = OpenPresence(
            start_seq,
            self._store.source_id,
            visit_id,
            lead.person_id,
            lead.confidence,
            float(track.end_s),
            _get_last_box(track),
        )
        event = build_presence_event(tx, presence, lead.name, lead, time_s)
        self._events.publish(tx, "presence.started", event)
        presences.store_presence(tx, presence)
        self._visits[visit_id] = _OpenVisit(presence, lead, track)
        return event

    def _extend_visit(self, tx: Transaction, visit_id: int, track: Track) -> None:
        previous, lead, _ = self._visits[visit_id]
        presence = previous._replace(
            last_seen_s=max(previous.last_seen_s, float(track.end_s)), box=_get_last_box(track)
        )
        self._visits[visit_id] = _OpenVisit(presence, lead, track)
        if presence.last_seen_s // STORE_INTERVAL_S > previous.last_seen_s // STORE_INTERVAL_S:
            presences.store_presence(tx, presence)  # For the event that ends it after a crash.
            visits.extend_visit(tx, visit_id, presence.last_seen_s, presence.last_seen_s)

    def _end_visit(self, tx: Transaction, visit_id: int) -> None:
        visit = self._visits.pop(visit_id)
        end_presence(tx, self._events, visit.presence, visit.lead.name)

    def _record_visit(self, frame_time_s: float | None = None) -> None:
        self._counters.visit_count += 1
        if frame_time_s is not None:
            self._counters.record_timing("presence_latency", max(0.0, time.time() - frame_time_s))

    def _restore_on_rollback(self, tx: Transaction) -> None:
        tx.on_rollback(partial(setattr, self, "_visits", dict(self._visits)))
        tx.on_rollback(partial(setattr, self, "_verified_answer_id", self._verified_answer_id))
