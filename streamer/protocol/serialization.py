"""JSON encoding and decoding of messages, and pagination."""

import json
from collections.abc import Iterator
from typing import Any

from streamer.errors import BadRequestError
from streamer.protocol.limits import check_request_size
from streamer.protocol.replies import Call, Json


def encode_json(value: object) -> str:
    r"""Encode `value` as compact ASCII JSON. Surrogate escapes in file names are written as `\udc80` to `\udcff`."""
    return json.dumps(value, separators=(",", ":"))


def decode_request(body: bytes) -> Json:
    """Decode a request body into its fields.

    Raises:
        LimitError: If `body` exceeds `MAX_REQUEST_BYTES`.
        BadRequestError: If `body` is not a JSON object.
    """
    check_request_size(len(body))
    try:
        fields = json.loads(body)
    except ValueError, RecursionError:
        raise BadRequestError("the request is not valid JSON") from None
    if not isinstance(fields, dict):
        raise BadRequestError("the request must be a JSON object")
    return fields


def build_error_reply(code: str, message: str) -> Json:
    """Build the reply to a failed request."""
    return {"ok": False, "error": {"code": code, "message": message}}


def iterate_pages(call: Call, op: str, key: str, /, **fields: Any) -> Iterator[Any]:
    """Yield the rows of every page of a paginated operation.

    Args:
        call: Executes an operation.
        op: The operation, such as `"find"`.
        key: The reply field that contains the rows, such as `"ranges"`.
        **fields: The request fields.
    """
    while True:
        page = call(op, **fields)
        yield from page[key]
        if page["next"] is None:
            return
        fields["after"] = page["next"]
