"""Adds images to events. They are read at delivery, so the outbox holds none, and an erased one is never sent."""

import base64

from streamer.library import features, visits
from streamer.library.database import Database
from streamer.protocol.replies import Json


def attach_images(database: Database, event: Json) -> Json:
    """Return `event` with the face of its track as `jpeg` and the frame of its visit as `snapshot_jpeg`, if stored."""
    track_id = None if event["topic"] == "question.closed" else event.get("track")
    with database.transaction() as tx:
        images = {
            "jpeg": features.find_crop(tx, track_id, 0) if track_id else None,
            "snapshot_jpeg": visits.find_snapshot(tx, event["visit"]) if event.get("visit") else None,
        }
    return event | {key: base64.b64encode(jpeg).decode() for key, jpeg in images.items() if jpeg}
