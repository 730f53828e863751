"""Streams whose URLs differ only in their redacted parts. No indexer runs, so nothing connects to them."""

import pytest

from streamer.errors import BadRequestError, NotFoundError

BASE_URL = "rtmp://127.0.0.1:9/live"


def add_stream(service, url):
    return service.call("add", source=url)["source"]


def list_paths(service):
    return [source["path"] for source in service.call("sources")["sources"]]


def test_stream_can_be_removed_by_url_path_or_id(service):
    streams = [add_stream(service, f"{BASE_URL}/sesame {index}") for index in range(4)]
    assert list_paths(service) == [f"{BASE_URL}/***", *(f"{BASE_URL}/*** ({number})" for number in (2, 3, 4))]
    for source in (f"{BASE_URL}/sesame 3", streams[0]["path"], streams[2]["id"]):
        assert service.call("remove", source=source)["sources"] == 1
    assert service.call("sources")["sources"] == [streams[1]]


def test_urls_that_differ_in_redacted_query_are_distinct_sources(service):
    front, back, front_again = (
        add_stream(service, f"srt://127.0.0.1:9?streamid={stream_id}") for stream_id in ("front", "back", "front")
    )
    assert front == front_again and back["id"] != front["id"] and "back" not in back["path"]
    assert service.call("remove", source="srt://127.0.0.1:9?streamid=back")["sources"] == 1
    assert service.call("sources")["sources"] == [front]


def test_remove_with_wrong_stream_key_removes_nothing(service):
    add_stream(service, f"{BASE_URL}/sesame")
    with pytest.raises(NotFoundError) as raised:
        service.call("remove", source=f"{BASE_URL}/sesamo")
    assert "sesam" not in str(raised.value)
    assert len(list_paths(service)) == 1


def test_urls_that_differ_in_password_are_one_source(service):
    old, new = (add_stream(service, f"rtsp://ada:{password}@127.0.0.1:9/live/sesame") for password in ("old", "new"))
    assert old == new


@pytest.mark.parametrize("url", [" rtsp://ada:hunter2@cam/1", "rtsp:/ada:hunter2@cam/1", "rtsp//ada:hunter2@cam"])
def test_error_for_malformed_url_omits_password(service, url):
    with pytest.raises(BadRequestError) as raised:
        add_stream(service, url)
    assert "hunter2" not in str(raised.value)
