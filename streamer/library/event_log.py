"""The bounded log of recent events, from which clients replay what they missed."""

import json
from collections.abc import Mapping

from streamer.errors import NotFoundError
from streamer.library import outbox, state
from streamer.library.database import ID_LIST, Transaction, encode_ids
from streamer.protocol.replies import Json
from streamer.protocol.serialization import encode_json

MAX_EVENT_COUNT = 50_000
MAX_LOG_BYTES = 64 * 2**20
_PRUNE_INTERVAL = 256  # events
_MAX_PAGE_BYTES = 8 * 2**20


def append_event(tx: Transaction, topic: str, body: Mapping[str, object]) -> int:
    """Store an event, prune the log to `MAX_EVENT_COUNT` and `MAX_LOG_BYTES`, and return the event's `seq`."""
    text = encode_json(dict(body))
    seq = tx.insert("INSERT INTO events (topic, size_bytes, body) VALUES (?, ?, ?)", topic, len(text), text)
    outbox.enqueue_event(tx, seq, topic, text)
    # The running total avoids summing the table.
    log_bytes = state.EVENT_LOG_BYTES.get(tx) + len(text)
    if seq % _PRUNE_INTERVAL == 0 or log_bytes > MAX_LOG_BYTES:
        log_bytes -= _delete_through(tx, seq - MAX_EVENT_COUNT)
        while log_bytes > MAX_LOG_BYTES and (oldest_seq := _get_oldest_seq(tx)) < seq:
            log_bytes -= _delete_through(tx, oldest_seq)
    state.EVENT_LOG_BYTES.set(tx, log_bytes)
    return seq


def _delete_through(tx: Transaction, seq: int) -> int:
    """Delete the events up to and including `seq`, and return their total size in bytes."""
    return sum(tx.fetch_column("DELETE FROM events WHERE seq <= ? RETURNING size_bytes", seq))


def _get_oldest_seq(tx: Transaction) -> int:
    return tx.fetch_int("SELECT min(seq) FROM events")


def clear_events(tx: Transaction) -> None:
    """Delete every event. Sequence numbers continue from the last one."""
    tx.execute("DELETE FROM events")
    state.EVENT_LOG_BYTES.set(tx, 0)


def redact_events(tx: Transaction, source_ids: list[int], paths: list[str]) -> None:
    """Delete from the stored events what they say about the deleted `source_ids`, and about the removed `paths`.

    An event that is only about those becomes an empty `prediction.changed`, so that replay has no gap.
    """
    outbox.erase_sources(tx, source_ids, paths)
    encoded_ids, encoded_paths = encode_ids(source_ids), encode_ids(paths)
    tx.execute(
        f"""UPDATE events SET topic = 'prediction.changed', body = '{{"tracks":[],"removed":[]}}'
        WHERE topic != 'prediction.changed' AND (coalesce(body ->> '$.source.id', body ->> '$.source') IN {ID_LIST}
            OR coalesce(body ->> '$.source.path', body ->> '$.path') IN {ID_LIST})""",
        *(encoded_ids, encoded_paths),
    )
    for array, key, encoded_keys in [
        ("'$.tracks'", "value ->> 'source'", encoded_ids),
        ("'$.source.copies'", "value", encoded_paths),
    ]:
        tx.execute(
            f"""WITH removed AS {ID_LIST} UPDATE events SET body = json_set(body, {array}, json((
                SELECT json_group_array(value) FROM json_each(body, {array}) WHERE {key} NOT IN removed
            )))
            WHERE (topic = 'prediction.changed' OR topic GLOB 'source.*')
                AND EXISTS (SELECT 1 FROM json_each(body, {array}) WHERE {key} IN removed)""",
            encoded_keys,
        )


def get_latest_seq(tx: Transaction) -> int:
    """Return the `seq` of the last event appended, or 0 if there has been none."""
    return tx.fetch_int("SELECT seq FROM sqlite_sequence WHERE name = 'events'")


def list_events(tx: Transaction, after: int, limit: int) -> list[Json]:
    """Return up to `limit` events whose `seq` exceeds `after`, oldest first. Large events shorten the page.

    Raises:
        NotFoundError: If events that follow `after` were pruned, or `after` exceeds the latest `seq`.
    """
    latest_seq = get_latest_seq(tx)
    oldest_seq = _get_oldest_seq(tx) or latest_seq + 1
    if not oldest_seq - 1 <= after <= latest_seq:
        raise NotFoundError(
            f"events after {after} are not kept; replay can start from {oldest_seq - 1} to {latest_seq}"
        )
    events, page_bytes = [], 0
    rows = tx.execute("SELECT seq, topic, body FROM events WHERE seq > ? ORDER BY seq LIMIT ?", after, limit)
    for seq, topic, body in rows:
        events.append({"topic": topic, "seq": seq, **json.loads(body)})
        page_bytes += len(body)
        if page_bytes > _MAX_PAGE_BYTES:
            break
    return events
