"""The messages that the broker should retain. They derive from the library's current state, never from past events.

Topics contain ids only, so a rename keeps its topic and its entity, and no name needs escaping.
"""

import time
from collections import defaultdict

from streamer.library import history, people, sources, visits
from streamer.library.database import Transaction
from streamer.library.presences import OpenPresence
from streamer.library.sources import SourceRow
from streamer.outputs.home_assistant import Discovery
from streamer.outputs.mqtt_connection import Message
from streamer.protocol.replies import Json, Visit
from streamer.protocol.serialization import encode_json
from streamer.recognition.verification import FaceVerifier
from streamer.settings import Settings

# A message that says "online" or "present" is repeated, and expires otherwise. A broker that crashes together with the
# daemon publishes no will, and restores its retained messages.
HEARTBEAT_INTERVAL_S = 30
EXPIRY_S = 3 * HEARTBEAT_INTERVAL_S
_MAX_PEOPLE_DUTY_CYCLE = 0.02  # The share of the time for which listing all people may hold the library lock.
_RECENT_VISIT_COUNT = 3  # Searched for a snapshot, which the latest visit gets only after a moment.
_LAST_VISIT_FIELDS = ("id", "person", "group", "track", "start_s")


def _build_message(topic: str, payload: Json) -> Message:
    return Message(topic, encode_json(payload).encode(), True, EXPIRY_S if payload.get("present") else None)


class RetainedState:
    """Builds the retained messages for `settings`. `verifier` checks the name of each stream's last visit.

    Attributes:
        online: The availability message of a running daemon.
        offline: The will, and the availability message at a shutdown.
        topic_filters: Match every topic that `build_messages` may return.
        is_outdated: The last `build_messages` used a cached list of people, so it must be called again.
    """

    def __init__(self, settings: Settings, verifier: FaceVerifier) -> None:
        self._settings = settings
        self._verifier = verifier
        self._prefix = prefix = settings.mqtt_prefix
        self.online = Message(f"{prefix}/availability", b"online", True, EXPIRY_S)
        self.offline = Message(self.online.topic, b"offline", True)
        self._discovery = Discovery(settings.mqtt_discovery_prefix, prefix, self.online.topic, EXPIRY_S)
        self.topic_filters = [f"{prefix}/people/+", f"{prefix}/streams/+", f"{prefix}/streams/+/snapshot"]
        if settings.mqtt_discovery:
            self.topic_filters.append(self._discovery.topic_filter)
        self.is_outdated = False
        self._names: dict[int, str] = {}  # By person id.
        self._people_messages: list[Message] = []
        self._next_refresh_s = 0.0
        self._erasure_id = 0
        self._snapshots: dict[int, Message] = {}  # By visit id.
        self._verified_names: dict[int, tuple[object, str | None]] = {}  # (cache key, name) by source id.

    def build_messages(
        self, tx: Transaction, presences: list[OpenPresence], *, force_refresh: bool
    ) -> dict[str, Message]:
        """Return the messages by topic.

        Args:
            tx: The open transaction.
            presences: The current presences.
            force_refresh: Ignore the rate limit on listing the people.
        """
        person_ids = defaultdict[int, dict[int | None, int | None]](dict)  # By source id, then by visit id.
        for presence in presences:
            person_id = presence.person_id and people.resolve_merges(tx, presence.person_id)
            person_ids[presence.source_id][presence.visit_id] = person_id
        present_ids = {person_id for by_visit in person_ids.values() for person_id in by_visit.values() if person_id}
        names = people.get_names(tx, present_ids)
        has_erased = history.get_latest_erasure_id(tx) != self._erasure_id
        is_urgent = force_refresh or has_erased or not names.items() <= self._names.items()
        self.is_outdated = not is_urgent and time.monotonic() < self._next_refresh_s
        if not self.is_outdated:
            self._refresh_people(tx)
        messages = list(self._people_messages)
        streams = sources.list_streams(tx)
        for person_id in names.keys() & self._names.keys():
            person_streams = [stream for stream in streams if person_id in person_ids[stream.id].values()]
            messages.append(self._build_person(person_id, person_streams))
        previous_snapshots, self._snapshots = self._snapshots, {}
        for stream in streams:
            in_view = {visit_id: names.get(person_id or 0) for visit_id, person_id in person_ids[stream.id].items()}
            messages += self._build_stream(tx, stream, in_view, previous_snapshots)
        return {message.topic: message for message in messages}

    def _refresh_people(self, tx: Transaction) -> None:
        start_s = time.monotonic()
        self._erasure_id = history.get_latest_erasure_id(tx)
        names = people.get_established_names(tx)
        self._next_refresh_s = start_s + (time.monotonic() - start_s) / _MAX_PEOPLE_DUTY_CYCLE
        if names == self._names:
            return
        self._names, self._people_messages = names, []
        for person_id, name in names.items():
            state = self._build_person(person_id, [])
            entities = self._discovery.build_person_entities(person_id, name, state.topic)
            self._people_messages += [state, *self._build_discovery_messages(entities)]

    def _build_person(self, person_id: int, streams: list[SourceRow]) -> Message:
        payload = {
            "person": self._names[person_id],
            "present": bool(streams),
            "sources": [stream.id for stream in streams],
            "streams": [stream.name or stream.path for stream in streams],
        }
        return _build_message(f"{self._prefix}/people/{person_id}", payload)

    def _build_stream(
        self,
        tx: Transaction,
        stream: SourceRow,
        in_view: dict[int | None, str | None],
        previous_snapshots: dict[int, Message],
    ) -> list[Message]:
        """Return the messages of `stream`. `in_view` has the announced name of each visit in progress, by id."""
        topic = f"{self._prefix}/streams/{stream.id}"
        snapshot_topic = f"{topic}/snapshot" if self._settings.mqtt_images else None
        limit = _RECENT_VISIT_COUNT if snapshot_topic else 1
        recent_visits, _ = visits.list_visits(tx, visits.VisitFilter(source_id=stream.id), after=0, limit=limit)
        last_visit: Json | None = None
        if recent_visits:
            visit = recent_visits[0]
            name = in_view[visit["id"]] if visit["id"] in in_view else self._find_verified_name(tx, visit)
            last_visit = {**visit, "person": name}
        payload = {
            "source": stream.id,
            "stream": stream.name,
            "path": stream.path,
            "state": stream.state,
            "present": bool(in_view),
            "in_view": list(in_view.values()),
            "last_visit": last_visit and {key: last_visit[key] for key in _LAST_VISIT_FIELDS},
        }
        messages = [_build_message(topic, payload)]
        if snapshot_topic and (visit_id := next((visit["id"] for visit in recent_visits if visit["snapshot"]), None)):
            self._snapshots[visit_id] = previous_snapshots.get(visit_id) or Message(
                snapshot_topic, visits.find_snapshot(tx, visit_id) or b"", True
            )
            messages.append(self._snapshots[visit_id])
        entities = self._discovery.build_stream_entities(stream.id, stream.name, topic, snapshot_topic)
        return messages + self._build_discovery_messages(entities)

    def _find_verified_name(self, tx: Transaction, visit: Visit) -> str | None:
        cache_key = visit["person"], visit["tracks"], history.get_latest_answer_id(tx)
        cached_key, name = self._verified_names.get(visit["source"], (None, None))
        if cached_key != cache_key:
            self._verifier.demote_unverified_names(tx, [visit])
            name = visit["person"]
            self._verified_names[visit["source"]] = cache_key, name
        return name

    def _build_discovery_messages(self, entities: dict[str, Json]) -> list[Message]:
        return [_build_message(*entity) for entity in entities.items()] if self._settings.mqtt_discovery else []
