"""The replies to the latest writes that had a `request_id`, so that a repeated request is not executed again."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from streamer.errors import ConflictError
from streamer.library.database import Transaction
from streamer.protocol.names import compute_name_key
from streamer.protocol.requests import Request
from streamer.protocol.serialization import encode_json

MAX_LOG_BYTES = 4 * 2**20
_ROW_OVERHEAD_BYTES = 128
# Reply fields whose values are enumerations, and so reveal nothing that was erased.
_ENUMERATED_FIELDS = ("undone", "redone", "kind", "state")


class RequestIdentity(NamedTuple):
    """The `op` of a request, the hash `key` of its client and `request_id`, and the hash of its other fields."""

    key: bytes
    op: str
    fields_hash: bytes


def identify_request(op: str, request: Request) -> RequestIdentity:
    """Return the identity of a `request` that has a `request_id`."""
    key = encode_json([compute_name_key(request.client or ""), request.request_id])
    fields = ascii([(name, value) for name, value in request if name not in Request.model_fields])
    return RequestIdentity(hashlib.sha256(key.encode()).digest(), op, hashlib.sha256(fields.encode()).digest())


def find_reply(tx: Transaction, identity: RequestIdentity) -> Any:
    """Return the stored reply to `identity`, or None. Raise ConflictError if its key was used for another request."""
    rows = tx.fetch_all("SELECT op, fields_hash, reply FROM request_log WHERE key = ?", identity.key)
    if not rows:
        return None
    [(op, fields_hash, reply)] = rows
    if op != identity.op or fields_hash not in (None, identity.fields_hash):
        raise ConflictError(f"request_id was already used for a different {op} request; use a new id for each write")
    return json.loads(reply)


def store_reply(tx: Transaction, identity: RequestIdentity, reply: Mapping[str, object], *, redacted: bool) -> None:
    """Store `reply`, without its text if `redacted`, and delete the oldest replies beyond `MAX_LOG_BYTES`."""
    body = encode_json(_redact_text(dict(reply)) if redacted else reply)
    end_offset = tx.fetch_int("SELECT max(end_offset) FROM request_log") + len(body) + _ROW_OVERHEAD_BYTES
    tx.execute(
        "INSERT INTO request_log (end_offset, key, op, fields_hash, reply) VALUES (?, ?, ?, ?, ?)",
        *(end_offset, identity.key, identity.op, None if redacted else identity.fields_hash, body),
    )
    tx.execute("DELETE FROM request_log WHERE end_offset <= ?", end_offset - MAX_LOG_BYTES)


def redact_replies(tx: Transaction) -> None:
    """Erase all names and paths from the stored replies, and the hashes from which they could be guessed.

    The keys stay, so that a repeated `tag` cannot bring a forgotten name back.
    """
    rows = tx.fetch_all("SELECT reply, end_offset FROM request_log WHERE fields_hash NOT NULL")
    tx.execute_many(
        "UPDATE request_log SET fields_hash = NULL, reply = ? WHERE end_offset = ?",
        ((encode_json(_redact_text(json.loads(reply))), end_offset) for reply, end_offset in rows),
    )


def _redact_text(value: object) -> object:
    match value:
        case str():
            return ""
        case list():
            return [item for item in value if isinstance(item, int | float)]
        case dict():
            return {key: item if key in _ENUMERATED_FIELDS else _redact_text(item) for key, item in value.items()}
    return value
