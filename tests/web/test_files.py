import io
import socket
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from streamer.api.http.uploads import MAX_UPLOAD_BYTES, sanitize_upload_name
from tests.support.daemon import wait_until


def encode_png(color):
    buffer = io.BytesIO()
    Image.new("RGB", (64, 48), color).save(buffer, "PNG")
    return buffer.getvalue()


@pytest.fixture
def upload_file(site):
    source_ids = []

    def send_upload(name, content, **params):
        response = site.http.post("/api/upload", params={"name": name, **params}, content=content)
        source_ids.append(response.json()["source"]["id"])
        site.wait_until_idle()
        return response.json()["source"]

    yield send_upload
    for source_id in source_ids:
        site.http.post("/api/remove", json={"source": source_id})


def begin_upload(site, size_bytes):
    """Send the headers and first bytes of an upload of `size_bytes`, and return the open socket."""
    connection = socket.create_connection((site.http.base_url.host, site.http.base_url.port), timeout=30)
    request_head = (
        f"POST /api/upload?name=a.mp4&token={site.token} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {size_bytes}"
    )
    connection.sendall(f"{request_head}\r\n\r\nthe first bytes".encode())
    return connection


def test_indexed_video_supports_range_requests(site, clip):
    response = site.http.get(f"/api/media/{site.clip_id}", headers={"range": "bytes=100-199"})
    assert (response.status_code, response.content) == (206, clip.path.read_bytes()[100:200])
    assert response.headers["content-type"] == "video/mp4"


def test_faces_and_frames_are_jpegs(site):
    track_id = site.call("tracks")["tracks"][0]["id"]
    face = Image.open(io.BytesIO(site.http.get(f"/api/faces/{track_id}").content))
    frame = Image.open(io.BytesIO(site.http.get(f"/api/frames/{site.clip_id}?time_s=3&width_px=320").content))
    assert (face.format, frame.format, frame.size) == ("JPEG", "JPEG", (320, 180))


@pytest.mark.parametrize("source_id", ["999", "-1", "notes.txt", "%2e%2e%2flibrary.db"])
def test_media_route_rejects_invalid_source_id(site, source_id):
    assert site.http.get(f"/api/media/{source_id}").json()["ok"] is False


def test_media_route_rejects_non_media_source(site, tmp_path):
    (tmp_path / "diary.mp4").write_text("private words")
    source_id = site.call("add", source=str(tmp_path / "diary.mp4"))["source"]["id"]
    response_before_scan = site.http.get(f"/api/media/{source_id}")
    site.wait_until_idle()
    response_after_scan = site.http.get(f"/api/media/{source_id}")
    site.call("remove", source=source_id)
    assert (response_before_scan.status_code, response_after_scan.status_code) == (404, 404)


def test_media_route_rejects_removed_source(site, upload_file):
    source_id = upload_file("gray.png", encode_png("gray"))["id"]
    assert site.http.get(f"/api/media/{source_id}").content == encode_png("gray")
    site.call("remove", source=source_id)
    assert site.http.get(f"/api/media/{source_id}").status_code == 404


def test_uploads_with_equal_names_are_both_kept(upload_file):
    paths = [Path(upload_file("same.png", encode_png(color))["path"]) for color in ("red", "blue")]
    assert [path.name for path in paths] == ["same.png", "same (2).png"]
    assert [path.read_bytes() for path in paths] == [encode_png("red"), encode_png("blue")]


def test_upload_is_confined_to_library_and_keeps_mtime(site, upload_file):
    path = Path(upload_file("../../out.png", encode_png("green"), modified_s=1e9)["path"])
    assert (path, path.stat().st_mtime) == (site.library / "uploads" / "out.png", 1e9)


def test_empty_upload_is_rejected(site):
    assert site.http.post("/api/upload?name=a.mp4").json()["error"]["message"] == "the file is empty"


def test_oversized_upload_is_rejected_before_its_body(site):
    with begin_upload(site, MAX_UPLOAD_BYTES + 1) as connection:
        assert connection.recv(100).startswith(b"HTTP/1.1 413")


def test_aborted_upload_leaves_no_file(site):
    def list_uploads():
        return set((site.library / "uploads").glob("*"))

    initial_uploads = list_uploads()
    with begin_upload(site, 1000):
        wait_until(lambda: list_uploads() > initial_uploads)
    wait_until(lambda: list_uploads() == initial_uploads)
    assert not site.call("sources", contains="a.mp4")["sources"]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("C:\\clips\\Zoë 1.MOV", "Zoë 1.MOV"),
        ("..", "upload"),
        (".a.mp4", "a.mp4"),
        ("NUL.mp4", "NUL_.mp4"),
        ("a:b?.mp4", "a_b_.mp4"),
    ],
)
def test_sanitized_name_resembles_original(name, expected):
    assert sanitize_upload_name(name) == expected


@settings(derandomize=True, database=None, deadline=None)
@given(st.text() | st.text("./\\ é\0名", min_size=100))
def test_sanitized_name_is_one_visible_path_component(name):
    sanitized_name = sanitize_upload_name(name)
    assert Path(sanitized_name).name == sanitized_name
    assert not sanitized_name.startswith(".") and "\0" not in sanitized_name
    assert 0 < len(sanitized_name.encode()) < 240
