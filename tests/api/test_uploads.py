import pytest

from streamer.api.http.uploads import sanitize_upload_name


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("clip\u202e4pm.exe", "clip_4pm.exe"),
        ("é" * 300 + ".mp4", "é" * 90 + ".mp4"),
        ("con.part1.mp4", "con_.part1.mp4"),
        ("a\tb\0.mp4", "a_b_.mp4"),
    ],
    ids=["bidi", "long", "device", "control"],
)
def test_sanitize_upload_name_keeps_extension(name, expected):
    assert sanitize_upload_name(name) == expected
