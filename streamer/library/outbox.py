"""The outbox: for each MQTT or webhook output, the events that it has not delivered yet.

An event is queued in the transaction of its cause, also while no daemon runs, and deleted once it is acknowledged, so
the first row of an output is its stored offset. The event log cannot serve as this queue: a scan pushes presence events
out of it, and the erasure of one name empties it.
"""

import json
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from streamer.library import history
from streamer.library.database import ID_LIST, Transaction, encode_ids
from streamer.library.state import MetadataKey
from streamer.protocol.replies import Json
from streamer.protocol.serialization import encode_json

MAX_QUEUE_BYTES = 64 * 2**20  # For each output.
_MAX_BATCH_BYTES = 2**20

# The `history.get_latest_erasure_id` that the broker's retained messages reflect.
CLEARED_ERASURE_ID = MetadataKey[int]("mqtt_cleared_erasure_id", 0)


class Output(NamedTuple):
    """A registered output, and the state of its queue."""

    id: int
    label: str
    event_count: int
    dropped_count: int
    error: str | None
    oldest_published_s: float | None


def register_output(tx: Transaction, key: str, label: str, topics: list[str]) -> int:
    """Queue the events with `topics` for the output `key` from now on, and return its id.

    A registered output keeps its queued events with `topics`, and its `dropped_count` while it has any.
    """
    output_id = tx.fetch_int(
        """INSERT INTO outputs (key, label, topics) VALUES (?, ?, ?) ON CONFLICT (key) DO UPDATE
        SET label = excluded.label, topics = excluded.topics, error = NULL,
            dropped_count = iif(event_count, dropped_count, 0) RETURNING id""",
        *(key, label, encode_ids(topics)),
    )
    _delete_events(tx, output_id, f"topic NOT IN {ID_LIST}", encode_ids(topics))
    return output_id


def delete_other_outputs(tx: Transaction, output_ids: Iterable[int]) -> None:
    """Delete every output except `output_ids`, with its queue."""
    tx.execute(f"DELETE FROM outputs WHERE id NOT IN {ID_LIST}", encode_ids(output_ids))


def list_outputs(tx: Transaction) -> list[Output]:
    """Return the registered outputs, by label."""
    rows = tx.execute(
        """SELECT id, label, event_count, dropped_count, error,
            (SELECT published_s FROM outbox WHERE output_id = outputs.id ORDER BY seq LIMIT 1)
        FROM outputs ORDER BY label"""
    )
    return [Output._make(row) for row in rows]


def set_error(tx: Transaction, output_id: int, error: str | None) -> None:
    """Store why `output_id` cannot deliver, or None if it can."""
    tx.execute("UPDATE outputs SET error = ? WHERE id = ?", error, output_id)


def enqueue_event(tx: Transaction, seq: int, topic: str, body: str) -> None:
    """Queue an event, whose `body` is JSON, for each output with `topic`.

    A queue above `MAX_QUEUE_BYTES` drops its oldest events, and presence and visit events only if it has no others.
    """
    output_ids = tx.fetch_column("SELECT outputs.id FROM outputs, json_each(topics) WHERE value = ?", topic)
    first_to_drop = "seq = (SELECT seq FROM outbox WHERE output_id = ? ORDER BY is_presence, seq LIMIT 1)"
    for output_id in output_ids:
        tx.execute(
            "INSERT INTO outbox (output_id, seq, topic, is_presence, published_s, body) VALUES (?, ?, ?, ?, ?, ?)",
            *(output_id, seq, topic, topic.startswith(("presence.", "visit.")), round(time.time(), 3), body),
        )
        size_bytes = _update_totals(tx, output_id, 1, len(body))
        while size_bytes > MAX_QUEUE_BYTES:
            size_bytes = _delete_events(tx, output_id, first_to_drop, output_id)
            count_dropped_event(tx, output_id)


def count_dropped_event(tx: Transaction, output_id: int) -> None:
    """Record that `output_id` will never deliver one of its events."""
    tx.execute("UPDATE outputs SET dropped_count = dropped_count + 1 WHERE id = ?", output_id)


def list_events(tx: Transaction, output_id: int, after: int, limit: int) -> list[Json]:
    """Return up to `limit` queued events of `output_id` whose `seq` exceeds `after`. Large events shorten the batch."""
    events, batch_bytes = [], 0
    sql = "SELECT seq, topic, published_s, body FROM outbox WHERE output_id = ? AND seq > ? ORDER BY seq LIMIT ?"
    for seq, topic, published_s, body in tx.execute(sql, output_id, after, limit):
        events.append({"topic": topic, "seq": seq, **json.loads(body), "published_s": published_s})
        batch_bytes += len(body)
        if batch_bytes > _MAX_BATCH_BYTES:
            break
    return events


def acknowledge_events(tx: Transaction, output_id: int, seq: int) -> None:
    """Delete the events of `output_id` up to and including `seq`."""
    _delete_events(tx, output_id, "seq <= ?", seq)


def _delete_events(tx: Transaction, output_id: int, condition: str, parameter: object) -> int:
    """Delete the events of `output_id` that satisfy the SQL `condition`, and return the new size of its queue."""
    sql = f"DELETE FROM outbox WHERE output_id = ? AND {condition} RETURNING length(body)"
    sizes = tx.fetch_column(sql, output_id, parameter)
    return _update_totals(tx, output_id, -len(sizes), -sum(sizes))


def _update_totals(tx: Transaction, output_id: int, count_change: int, size_change_bytes: int) -> int:
    return tx.fetch_int(
        """UPDATE outputs SET event_count = event_count + ?, size_bytes = size_bytes + ? WHERE id = ?
        RETURNING size_bytes""",
        *(count_change, size_change_bytes, output_id),
    )


def erase_unknown_names(tx: Transaction) -> None:
    """Erase from the queued events every name that the library no longer has, including earlier spellings."""
    known_names = {None, *tx.fetch_column("SELECT name FROM people")}

    def is_erased(item: Any) -> bool:
        # A suggestion has `name` and `probability`. Other shapes use `name` for a stream.
        return isinstance(item, dict) and item.get("name" if "probability" in item else "person") not in known_names

    _erase_items(tx, is_erased)


def erase_sources(tx: Transaction, source_ids: list[int], paths: list[str]) -> None:
    """Erase from the queued events what they say about `source_ids` and `paths`."""
    keys = {*source_ids, *paths}

    def is_erased(item: Any) -> bool:
        if not isinstance(item, dict):
            return isinstance(item, str) and item in keys
        if isinstance(source := item.get("source"), dict):
            return source["id"] in keys or source["path"] in keys
        return source in keys or item.get("path") in keys

    _erase_items(tx, is_erased)


def _erase_items(tx: Transaction, is_erased: Callable[[Any], bool]) -> None:
    """Delete the events, and the items of lists in the other events, for which `is_erased` is true.

    A `presence.ended` whose start is delivered or still queued is anonymized instead, so the receiver can end it.
    """
    deleted_seqs = defaultdict[int, set[int]](set)
    for output_id, seq, topic, text in tx.fetch_all("SELECT output_id, seq, topic, body FROM outbox ORDER BY 1, 2"):
        body = json.loads(text)
        if not is_erased(body):
            redacted = _filter_lists(body, is_erased)
        elif topic == "presence.ended" and body["presence"] not in deleted_seqs[output_id]:
            redacted = dict.fromkeys(body) | {key: body[key] for key in ("source", "presence", "time_s")}
            redacted |= {"path": "", "confidence": 0.0, "box": [0.0] * 4}
        else:
            deleted_seqs[output_id].add(seq)
            continue
        if redacted != body:
            redacted_text = encode_json(redacted)
            tx.execute("UPDATE outbox SET body = ? WHERE output_id = ? AND seq = ?", redacted_text, output_id, seq)
            _update_totals(tx, output_id, 0, len(redacted_text) - len(text))
    for output_id, seqs in deleted_seqs.items():
        _delete_events(tx, output_id, f"seq IN {ID_LIST}", encode_ids(seqs))


def _filter_lists(value: Any, is_erased: Callable[[Any], bool]) -> Any:
    if isinstance(value, dict):
        return {key: _filter_lists(item, is_erased) for key, item in value.items()}
    return [item for item in value if not is_erased(item)] if isinstance(value, list) else value


def list_retained_topics(tx: Transaction) -> list[str]:
    """Return the MQTT topics on which the broker may retain a message. They contain ids, and no names."""
    return tx.fetch_column("SELECT topic FROM retained_topics")


def add_retained_topics(tx: Transaction, topics: Iterable[str]) -> None:
    """Record `topics`, before a retained message is published on them."""
    tx.execute_many("INSERT OR IGNORE INTO retained_topics (topic) VALUES (?)", ((topic,) for topic in topics))


def delete_retained_topics(tx: Transaction, topics: Iterable[str]) -> None:
    """Record that the broker has cleared `topics`."""
    tx.execute(f"DELETE FROM retained_topics WHERE topic IN {ID_LIST}", encode_ids(topics))


def has_uncleared_erasure(tx: Transaction) -> bool:
    """Return True if the broker may retain a message that predates the latest erasure."""
    has_topics = tx.has_rows("SELECT 1 FROM retained_topics")
    return has_topics and history.get_latest_erasure_id(tx) != CLEARED_ERASURE_ID.get(tx)
