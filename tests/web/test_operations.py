import csv
import io
import json

import jsonschema
import pytest

from streamer.client import Client
from streamer.errors import CastlistError
from streamer.protocol.limits import MAX_REQUEST_BYTES
from streamer.protocol.operations import OPERATIONS


@pytest.fixture
def openapi_document(site):
    return site.http.get("/openapi.json").json()


def test_replies_match_zeromq(site):
    assert site.http.post("/api/tracks", json={}).json() == {"ok": True, **Client(site.library).call("tracks")}


@pytest.mark.parametrize(
    ("fields", "expected_status"),
    [({"track": 1}, 400), ({"track": 1, "name": "Ada", "self": 1}, 400), ({"track": 10**9, "name": "Ada"}, 404)],
)
def test_errors_match_zeromq(site, fields, expected_status):
    with pytest.raises(CastlistError) as error_info:
        Client(site.library).call("tag", **fields)
    response = site.http.post("/api/tag", json=fields)
    assert response.status_code == expected_status
    assert response.json() == {"ok": False, "error": {"code": error_info.value.code, "message": str(error_info.value)}}


@pytest.mark.parametrize("body", [b"{", b"[]", b"\xff", b"[" * 100_000], ids=["truncated", "list", "binary", "deep"])
def test_non_object_body_is_rejected(site, body):
    assert site.http.post("/api/status", content=body).json()["error"]["code"] == "bad_request"


def test_oversized_chunked_body_is_rejected(site):
    chunks = (b" " * 2**20 for _ in range(MAX_REQUEST_BYTES // 2**20 + 1))
    assert site.http.post("/api/status", content=chunks).status_code == 413


def test_unknown_operation_is_not_found(site):
    assert site.http.post("/api/dance").json()["error"]["code"] == "not_found"


def test_openapi_lists_every_operation(openapi_document):
    assert {f"/api/{op}" for op in OPERATIONS} <= set(openapi_document["paths"])


@pytest.mark.parametrize(
    ("op", "fields", "expected_status", "populated_field"),
    [
        ("status", {}, 200, "tracks"),
        ("sources", {"order": "newest"}, 200, "sources"),
        ("questions", {"limit": 3}, 200, "questions"),
        ("tracks", {"boxes": True}, 200, "tracks"),
        ("export", {}, 200, "sources"),
        ("people", {"unnamed": True}, 200, "people"),
        ("tag", {"track": 10**9, "name": "Ada"}, 404, "error"),
    ],
)
def test_requests_and_replies_match_openapi_schemas(
    site, openapi_document, op, fields, expected_status, populated_field
):
    def validate_body(value, body_spec):
        jsonschema.validate(
            value, body_spec["content"]["application/json"]["schema"] | {"components": openapi_document["components"]}
        )

    route = openapi_document["paths"][f"/api/{op}"]["post"]
    response = site.http.post(f"/api/{op}", json=fields)
    assert response.status_code == expected_status
    assert response.json()[populated_field]  # An empty list would match any item schema.
    validate_body(fields, route["requestBody"])
    validate_body(response.json(), route["responses"]["200" if response.is_success else "default"])


def test_export_downloads_as_attachment(labeled_site):
    response = labeled_site.http.post("/api/exports/csv", json={"people": ["Grace Hopper"], "since": "2000-01-01"})
    rows = list(csv.DictReader(io.StringIO(response.text)))
    assert response.headers["content-disposition"] == 'attachment; filename="castlist.csv"'
    assert len(rows) == labeled_site.call("find", people=["Grace Hopper"])["total"] > 0
    assert json.loads(response.headers["castlist-export"])["count"] == len(rows)


def test_subtitles_of_search_by_photo_download(labeled_site):
    [person] = labeled_site.call("people", name="Grace Hopper")["people"]
    photo = labeled_site.call("face", track=person["cover"])["jpeg"]
    by_photo = labeled_site.http.post("/api/exports/srt", json={"photo": photo})
    assert "Grace Hopper" in by_photo.text
    assert by_photo.text == labeled_site.http.post("/api/exports/srt", json={"people": ["Grace Hopper"]}).text


@pytest.mark.parametrize(
    ("export_format", "fields"),
    [("xmp", {}), ("edl", {}), ("csv", {"out": "a.csv"}), ("csv", {"people": "Ada"}), ("csv", {"photo": 1})],
)
def test_invalid_export_is_rejected(site, export_format, fields):
    assert site.http.post(f"/api/exports/{export_format}", json=fields).json()["error"]["code"] == "bad_request"
