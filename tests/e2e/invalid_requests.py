"""Generates requests with exactly one defect, by mutating valid requests."""

import json

VALID_FIELDS = {
    "add": {"source": "/no/such/file.mp4"},
    "questions": {"limit": 1},
    "tag": {"track": 1, "name": "Ada"},
    "ignore": {"track": 1},
    "same": {"tracks": [1, 2]},
    "rename": {"name": "Ada", "to": "Grace"},
    "split_track": {"track": 1, "time_s": 1.0},
    "tracks": {"limit": 5},
    "find": {"people": ["Ada"]},
    "find_photo": {"photo": ""},
    "frame": {"source": 1},
    "replay": {"after": 0},
    "remove": {"source": 10**9},
    "forget": {"name": "Nobody"},
}
# Each of these is invalid in every field.
INVALID_VALUES = [{}, {"a": 1}, [[]], [None], True, -1, -0.5, 2**80, float("nan"), float("inf"), "\0" * 5000 + "="]
NON_OBJECT_BODIES = [b"null", b"7", b'"tag"', b"[" * 100_000, b"[]", b"1" * 5000]
UNKNOWN_FIELDS = ["self", "extra", "\ud800", "a" * 3000]


def generate_invalid_request(rng):
    """Return the ZeroMQ frames of one invalid request."""

    def choose_item(items):
        return items[rng.integers(len(items))]

    op = choose_item(list(VALID_FIELDS))
    request = {"op": op, **VALID_FIELDS[op]}
    valid_body = json.dumps(request).encode()
    match rng.integers(8):
        case 0:
            return [rng.bytes(rng.integers(0, 200))]
        case 1:
            return [valid_body[: rng.integers(len(valid_body))]]
        case 2:
            return [valid_body, valid_body]
        case 3:
            return [choose_item(NON_OBJECT_BODIES)]
        case 4:
            request["op"] = choose_item([*INVALID_VALUES, None, op.upper(), "__init__"])
        case 5:
            request[choose_item(UNKNOWN_FIELDS)] = 1
        case _:
            field = choose_item(list(VALID_FIELDS[op]))
            request[field] = choose_item(INVALID_VALUES)
    return [json.dumps(request).encode()]
