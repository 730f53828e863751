"""Builds the events about a presence, and ends presences."""

from streamer.events.bus import EventBus
from streamer.library import people, presences, sources, visits
from streamer.library.database import Transaction
from streamer.library.presences import OpenPresence
from streamer.library.visits import LeadTrack
from streamer.protocol.events import Presence


def end_interrupted_presences(tx: Transaction, events: EventBus) -> None:
    """End the presences and visits that a crash left open. Call this before any stream is started."""
    for presence in presences.list_presences(tx):
        end_presence(tx, events, presence, people.find_name(tx, presence.person_id))


def end_presence(tx: Transaction, events: EventBus, presence: OpenPresence, name: str | None) -> None:
    """End `presence`, which started under `name`. The event omits a name that has been erased since."""
    presences.delete_presence(tx, presence.start_seq)
    visits.extend_visit(tx, presence.visit_id, presence.last_seen_s, presence.last_seen_s)
    name = name if people.find_name(tx, presence.person_id) else None
    lead = visits.find_lead_track(tx, presence.visit_id)
    events.publish(tx, "presence.ended", build_presence_event(tx, presence, name, lead, presence.last_seen_s))


def build_presence_event(
    tx: Transaction, presence: OpenPresence, name: str | None, lead: LeadTrack | None, time_s: float
) -> Presence:
    """Return the body of an event about `presence` at the epoch time `time_s`."""
    source = sources.find_source(tx, presence.source_id)
    return Presence(
        source=presence.source_id,
        path=source.path if source else "",
        stream=source.name if source else None,
        presence=presence.start_seq,
        visit=presence.visit_id,
        track=lead.track_id if lead else None,
        group=lead.group_id if lead else None,
        person=name,
        confidence=round(presence.confidence, 4),
        time_s=round(float(time_s), 3),
        box=presence.box,
    )
