import pytest

from streamer.errors import BadRequestError
from streamer.media.streams.url import get_stream_type, is_stream_url


@pytest.mark.parametrize(
    ("location", "expected_type"),
    [
        ("RTSP://cam/1", "network"),
        ("/dev/video2", "webcam"),
        ("-", "stdin"),
        ("cam:1.mp4", None),
        (__file__, None),
        pytest.param("x" * 5000, None, id="name too long"),
    ],
)
def test_get_stream_type_distinguishes_streams_from_files(location, expected_type):
    assert get_stream_type(location) == expected_type


@pytest.mark.parametrize("location", ["file:///videos/a.mp4", "concat://a|b", "srt://cam:9\nfile other"])
def test_get_stream_type_rejects_urls_that_could_open_files(location):
    with pytest.raises(BadRequestError):
        get_stream_type(location)


@pytest.mark.parametrize("location", ["rtsp://cam/1", "ftp://server/a.mp4", "-", "webcam:0"])
def test_is_stream_url_accepts_locations_that_are_not_paths(location):
    assert is_stream_url(location)


@pytest.mark.parametrize("location", ["cam:1.mp4", "-clip.mp4", "/dev/video0"])
def test_is_stream_url_rejects_paths(location):
    assert not is_stream_url(location)
