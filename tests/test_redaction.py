import random
import string

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamer.redaction import redact, redact_url


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("rtsp://ada:pw@cam/1", "rtsp://cam/1"),
        ("RTSP://ada:p@ss/w:r%40d#?@cam:554/1", "RTSP://cam:554/1"),
        ("rtsp://ada:123/456@cam/1", "rtsp://cam/1"),
        ("rtsp://ada:two words@cam/1", "rtsp://cam/1"),
        ("rtsp://ada@home.example:pw@cam/1", "rtsp://cam/1"),
        ("https://t0ken@cam/1", "https://cam/1"),
        ("401: 'rtsp://a:b@one/1' and rtsp://c:d@two/2.", "401: 'rtsp://one/1' and rtsp://two/2."),
        ("srt://cam:9?passphrase=abc&latency=20", "srt://cam:9?passphrase=***&latency=20"),
        ("srt://cam:9?streamid=read:door:ada:pw", "srt://cam:9?streamid=***"),
        ("'http://cam/v?usr=a&PWD=b'", "'http://cam/v?usr=***&PWD=***'"),
        ("http://cam/v?api_key=a&access-token=b", "http://cam/v?api_key=***&access-token=***"),
        ("rtsp://cam/user=a_password=b/c_channel=1", "rtsp://cam/user=***_channel=1"),
        ("rtsp://cam/user=a&password=b&c&channel=1", "rtsp://cam/user=***&password=***&***&channel=1"),
        ("rtmp://server/live/main: connecting", "rtmp://server/live/***: connecting"),
        ("(rtmps://server/door)", "(rtmps://server/***)"),
        ("rtmp://10.0.0.1:1935/live/a@b", "rtmp://10.0.0.1:1935/live/***"),
        ("rtsps://nvr:7441/5nPr7RCmueGTKMP7?enableSrtp#insecure", "rtsps://nvr:7441/***?enableSrtp#insecure"),
        ("http://server/hls/sesame.m3u8", "http://server/hls/***"),
        ("http://server/ada/sesame/12.ts", "http://server/ada/***"),
        ("http://server/c2VzYW1lIG9wZW4=/index.m3u8", "http://server/***"),
        ("http://cam/video?p=1234&channel=2", "http://cam/video?***&channel=2"),
        ("https://huggingface.co/a/b.mp4?token=c", "https://huggingface.co/a/***?token=***"),
        ("door_rtsp://cam/1?token=a", "door_rtsp://cam/1?token=***"),
        ("http://cam/v?password=a@b", "http://cam/v?password=***"),
        ("http://cam:80/v?password=a@b", "http://cam:80/v?password=***"),
    ],
)
def test_redact_removes_secrets_and_is_idempotent(text, expected):
    assert redact(text) == expected
    assert redact(expected) == expected


@pytest.mark.parametrize(
    "text",
    [
        "rtsp://cam:554/h264?channel=1&subtype=0",
        "http://[::1]:8080/video",
        "rtsp://cam/Streaming/Channels/1601",
        "rtsp://cam/h264Preview_01_main",
        "rtsp://cam/axis-media/media.amp?resolution=1280x720",
        "rtsp://server:8554/BackYard2",
        "http://server/küche/index.m3u8",
        "http://server/api/stream.mp4?src=front_door",
        "udp://239.0.0.1:1234?localaddr=10.0.0.2",
        "get it from https://huggingface.co/opencv/face_detection_yunet",
        "cannot listen on ipc:///tmp/castlist-x7k2p9qa/requests: Permission denied",
        "cannot reach tls://scheduler.example:8786: timed out",
        "/videos/ada@home key=1.mp4",
        "rtsp://cam:554/1 was added by ada@home.example",
    ],
)
def test_redact_keeps_text_without_secrets(text):
    assert redact(text) == text


@settings(derandomize=True, deadline=None)
@given(st.text("ab1@/:%#?&=!$'\"", max_size=10), st.text("ab1@/:%#?&=!$'\"", max_size=10))
def test_redact_removes_any_password(before, after):
    assert "SECRET" not in redact(f"cannot open 'rtsp://ada:{before}SECRET{after}@cam:554/1': refused")


@settings(derandomize=True, deadline=None)
@given(
    st.sampled_from(["rtmp://127.0.0.1/live/", "http://cam/hls/", "rtsp://cam/user=a_password=", "http://cam/v?x="]),
    st.text("ab1@/:%#?&=_ '", max_size=10),
    st.text("ab1/:%#?&=_ '", max_size=10),
)
def test_redact_url_masks_any_secret_after_host(prefix, before, after):
    redacted = redact_url(f"{prefix}{before}SESAME{after}")
    assert "SESAME" not in redacted
    assert redact_url(redacted) == redacted


def test_redact_url_removes_user_name_with_space():
    assert redact_url("rtsp://Ada L:12 34@cam/1") == "rtsp://cam/1"


@pytest.mark.parametrize("alphabet", [string.ascii_letters + string.digits, "0123456789abcdef", string.ascii_lowercase])
def test_redact_url_masks_random_tokens(alphabet):
    rng = random.Random(0)
    redacted = {redact_url(f"rtsp://nvr/{''.join(rng.choices(alphabet, k=12))}") for _ in range(1000)}
    assert redacted == {"rtsp://nvr/***"}
