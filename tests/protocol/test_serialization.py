"""Encoding of replies, and decoding and validation of requests."""

import json
import os

import pytest

from streamer.errors import BadRequestError, CastlistError, NotFoundError, create_error
from streamer.protocol.operations import parse_request
from streamer.protocol.serialization import decode_request, encode_json


def test_encode_json_preserves_non_utf8_file_names():
    reply = {"paths": ["/v/Zoë 🙂.mp4", os.fsdecode(b"/v/Zo\xeb.mp4")], "next": None}
    text = encode_json(reply)
    assert text == r'{"paths":["/v/Zo\u00eb \ud83d\ude42.mp4","/v/Zo\udceb.mp4"],"next":null}'
    assert json.loads(text) == reply


@pytest.mark.parametrize("body", [b"", b"{", b"\xff", b"[]", b"[" * 200_000], ids=range(5))
def test_decode_request_rejects_body_that_is_no_json_object(body):
    with pytest.raises(BadRequestError, match="JSON"):
        decode_request(body)


@pytest.mark.parametrize(
    ("op", "fields", "expected"),
    [
        ("tag", {"track": 1, "name": " "}, "name: a name must not be empty"),
        ("tag", {"name": "Ada"}, "tag: give either track or tracks, but not both"),
        ("find", {"people": ["Ada"], "since": "May"}, "since: must be a date as YYYY-MM-DD"),
        ("add", {"source": "rtsp://ada:hunter2@camera\0"}, "source: must be a string of 1 to 4096 characters"),
        ("status", {"x" * 1000: 1}, "x" * 60 + ": Extra inputs are not permitted"),
    ],
)
def test_validation_error_names_field_and_omits_value(op, fields, expected):
    with pytest.raises(BadRequestError) as raised:
        parse_request(op, fields)
    assert str(raised.value) == expected


@pytest.mark.parametrize(("code", "error_class"), [("not_found", NotFoundError), ("future_code", CastlistError)])
def test_create_error_keeps_code_and_message(code, error_class):
    error = create_error(code, "message")
    assert (type(error), error.code, str(error)) == (error_class, code, "message")
