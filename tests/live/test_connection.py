"""HLS, TLS and RTSP transports, against real servers on loopback."""

import itertools
import re
import socket
import subprocess
import sys
import threading
import time
from contextlib import ExitStack

import av
import psutil
import pytest

from streamer.errors import UnreadableError
from streamer.media.streams import connection, hls
from streamer.media.streams.pacing import Pacer
from tests.live.web_server import serve_directory
from tests.support.camera import PASSWORD, USER, Camera, remux_clip, run_media_server
from tests.support.certificates import create_certificate
from tests.support.daemon import wait_until
from tests.support.network import find_free_port

pytestmark = pytest.mark.filterwarnings("error::av.UnusedOptionWarning", "error::DeprecationWarning")

HLS_LAYOUTS = {
    "mpegts": {},
    "fmp4": {"hls_segment_type": "fmp4"},
    "mpegts byte ranges": {"hls_flags": "single_file"},
    "fmp4 byte ranges": {"hls_segment_type": "fmp4", "hls_flags": "single_file"},
    "encrypted": {"hls_key_info_file": "key_info"},
    "no extension": {"hls_segment_filename": "segment%d"},
    "fmp4 with no extension": {
        "hls_segment_type": "fmp4",
        "hls_segment_filename": "segment%d",
        "hls_fmp4_init_filename": "init",
    },
    "image extension": {"hls_segment_filename": "segment%d.jpg"},
}


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    names = {"trusted": "IP:127.0.0.1", "untrusted": "IP:127.0.0.1", "wrong host": "DNS:camera.invalid"}
    return {label: create_certificate(tmp_path_factory.mktemp("certificate"), name) for label, name in names.items()}


@pytest.fixture(autouse=True)
def configure_client(certificates, tmp_path, monkeypatch):
    bundle = tmp_path / "authorities.pem"
    bundle.write_text(certificates["trusted"][0].read_text() + certificates["wrong host"][0].read_text())
    monkeypatch.setenv("SSL_CERT_FILE", str(bundle))
    monkeypatch.setattr(Pacer, "schedule_packet", lambda *_: 0)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def start_server(certificates, tmp_path):
    with ExitStack() as stack:
        yield lambda label="trusted": stack.enter_context(serve_directory(tmp_path, label and certificates[label]))


@pytest.fixture
def write_hls(clip, tmp_path):
    """A function that writes master.m3u8, index.m3u8 and three segments."""

    def write_layout(layout="mpegts"):
        (tmp_path / "key").write_bytes(bytes(range(16)))
        (tmp_path / "key_info").write_text("key\nkey\n")
        remux_clip(clip, tmp_path / "index.m3u8", hls_time="1", hls_playlist_type="vod", **HLS_LAYOUTS[layout])
        (tmp_path / "master.m3u8").write_text("#EXTM3U\n#EXT-X-STREAM-INF:BANDWIDTH=100000\nindex.m3u8\n")

    return write_layout


@pytest.fixture(scope="module")
def expected_frames(clip):
    with av.open(clip) as source:
        return [hash_frame(frame) for frame in source.decode(video=0)]


def hash_frame(frame):
    return hash(frame.to_ndarray().tobytes())


def read_frames(url, packet_count=None):
    with connection.open_connection(url, threading.Event()) as stream:
        packets = [received.packet for received in itertools.islice(stream.read_packets(), packet_count)]
        packets = itertools.dropwhile(lambda packet: not packet.is_keyframe, packets)
        return [hash_frame(frame) for packet in [*packets, None] for frame in stream.video_stream.cctx.decode(packet)]


def replace_text(path, pattern, replacement):
    text, match_count = re.subn(pattern, replacement, path.read_text())
    assert match_count
    path.write_text(text)


def add_credentials(url, password=PASSWORD):
    return url.replace("://", f"://{USER}:{password}@")


@pytest.mark.parametrize("certificate", ["trusted", None])
@pytest.mark.parametrize("layout", HLS_LAYOUTS)
def test_hls_delivers_every_frame(start_server, write_hls, expected_frames, layout, certificate):
    write_hls(layout)
    assert read_frames(f"{start_server(certificate).url}/master.m3u8") == expected_frames


@pytest.mark.parametrize("layout", ["encrypted", "fmp4 byte ranges"])
@pytest.mark.parametrize("entry_path", ["/a/b/live.m3u8", "/a/b/live"])
def test_hls_resolves_uris_against_redirect_target(
    start_server, write_hls, expected_frames, tmp_path, layout, entry_path
):
    write_hls(layout)
    entry, origin = start_server(None), start_server()
    entry.redirects[entry_path] = f"{origin.url}/master.m3u8"
    origin.redirects["/c/variant"] = "/index.m3u8"
    replace_text(tmp_path / "master.m3u8", "index.m3u8", "c/variant")
    assert read_frames(entry.url + entry_path) == expected_frames
    assert origin.requests[-1][1]["Cookie"] == "session=1"


def test_format_is_detected_from_content(start_server, write_hls, expected_frames, tmp_path, clip):
    write_hls()
    (tmp_path / "index.m3u8").rename(tmp_path / "playlist")
    remux_clip(clip, tmp_path / "clip.ts").rename(tmp_path / "video.m3u8")
    server = start_server()
    assert read_frames(f"{server.url}/playlist") == read_frames(f"{server.url}/video.m3u8") == expected_frames


@pytest.mark.parametrize("type_tag", ["", "#EXT-X-PLAYLIST-TYPE:EVENT"])
def test_live_playlist_starts_at_newest_segment_and_is_reloaded(start_server, write_hls, tmp_path, type_tag):
    write_hls()
    playlist = tmp_path / "index.m3u8"
    complete_text = playlist.read_text().replace("#EXT-X-PLAYLIST-TYPE:VOD", type_tag)
    playlist.write_text(complete_text[: complete_text.index("index1.ts")] + "index1.ts\n")
    with connection.open_connection(f"{start_server().url}/index.m3u8", threading.Event()) as stream:
        playlist.write_text(complete_text)
        assert not stream.is_recording
        assert len(list(stream.read_packets())) == 20


@pytest.mark.parametrize("auth_scheme", ["Basic", "Digest"])
def test_hls_sends_credentials_only_to_their_origin(start_server, write_hls, expected_frames, tmp_path, auth_scheme):
    write_hls("encrypted")
    origin, cdn = start_server(), start_server()
    origin.auth_scheme = auth_scheme
    origin.redirects["/index1.ts"] = f"{cdn.url}/index1.ts"
    replace_text(tmp_path / "index.m3u8", "index2.ts", f"{cdn.url}/index2.ts")
    assert read_frames(add_credentials(f"{origin.url}/master.m3u8")) == expected_frames
    assert [headers["Authorization"] for _, headers in cdn.requests] == [None, None]
    with pytest.raises(UnreadableError, match=r"^Server returned 401 Unauthorized$"):
        read_frames(add_credentials(f"{origin.url}/master.m3u8", "incorrect"))


@pytest.mark.parametrize("certificate", ["untrusted", "wrong host"])
@pytest.mark.parametrize(
    ("layout", "pattern"),
    [
        ("mpegts", r"master\.m3u8"),
        ("mpegts", r"index\.m3u8"),
        ("mpegts", r"index\d\.ts"),
        ("mpegts", r"index2\.ts"),
        ("encrypted", "key"),
        ("fmp4", r"init\.mp4"),
    ],
)
def test_hls_verifies_certificate_of_every_request(
    start_server, write_hls, expected_frames, tmp_path, layout, pattern, certificate
):
    write_hls(layout)
    origin, other = start_server(), start_server(certificate)
    names = [path.name for path in tmp_path.iterdir() if re.fullmatch(pattern, path.name)]
    origin.redirects = {f"/{name}": f"{other.url}/{name}" for name in names}
    with pytest.raises(UnreadableError, match=r"certificate verification failed.*#insecure"):
        read_frames(f"{origin.url}/master.m3u8")
    assert not other.requests
    assert read_frames(f"{origin.url}/master.m3u8#insecure") == expected_frames


@pytest.mark.parametrize("redirected", [False, True])
def test_https_verifies_certificate(start_server, clip, expected_frames, tmp_path, redirected):
    remux_clip(clip, tmp_path / "clip.mp4")
    entry = start_server(None)
    urls = {label: f"{start_server(label).url}/clip.mp4" for label in ("trusted", "untrusted", "wrong host")}
    if redirected:
        entry.redirects = {f"/{index}": url for index, url in enumerate(urls.values())}
        urls = {label: f"{entry.url}/{index}" for index, label in enumerate(urls)}
    assert read_frames(urls.pop("trusted")) == expected_frames
    for url in urls.values():
        with pytest.raises(UnreadableError, match="certificate"):
            read_frames(url)
        assert read_frames(f"{url}#insecure") == expected_frames


@pytest.mark.parametrize("redirected", [False, True])
@pytest.mark.parametrize(("layout", "name"), [("mpegts", "index0.ts"), ("encrypted", "key"), ("fmp4", "init.mp4")])
def test_hls_opens_no_local_file(start_server, write_hls, tmp_path, layout, name, redirected):
    write_hls(layout)
    server = start_server()
    if redirected:
        server.redirects[f"/{name}"] = (tmp_path / name).as_uri()
    else:
        replace_text(tmp_path / "index.m3u8", name, (tmp_path / name).as_uri())
    # The demuxer itself rejects a local file that has no media extension.
    expected_error = "no video" if name == "key" and not redirected else "not http or https"
    with pytest.raises(UnreadableError, match=expected_error):
        read_frames(f"{server.url}/index.m3u8")


def test_hls_rejects_concat_script_as_segment(start_server, write_hls, tmp_path, clip):
    write_hls("no extension")
    remux_clip(clip, tmp_path / "local.ts")
    for segment in tmp_path.glob("segment*"):
        segment.write_text("ffconcat version 1.0\nfile local.ts\n")
    with pytest.raises(UnreadableError, match="no video"):
        read_frames(f"{start_server().url}/index.m3u8")


def test_missing_segment_is_skipped_and_reported(start_server, write_hls, tmp_path):
    write_hls()
    (tmp_path / "index1.ts").unlink()
    packets = []
    url = f"{start_server().url}/index.m3u8"
    with connection.open_connection(url, threading.Event()) as stream, pytest.raises(UnreadableError, match="404"):
        packets.extend(stream.read_packets())
    assert len(packets) == 20


def test_unreachable_variant_is_skipped(start_server, write_hls, expected_frames, tmp_path):
    write_hls()
    with (tmp_path / "master.m3u8").open("a") as master:
        master.write(f"#EXT-X-STREAM-INF:BANDWIDTH=100000\nhttps://127.0.0.1:{find_free_port()}/index.m3u8\n")
    assert read_frames(f"{start_server().url}/master.m3u8", len(expected_frames)) == expected_frames


@pytest.mark.parametrize("path", ["/master.m3u8", "/index.m3u8", "/index0.ts", "/index1.ts"])
def test_stalled_request_times_out(start_server, write_hls, monkeypatch, path):
    write_hls()
    monkeypatch.setattr(connection, "SEGMENT_TIMEOUT_S", 1.0)
    server = start_server()
    server.stalled_paths.add(path)
    with pytest.raises(UnreadableError, match="stalled"):
        read_frames(f"{server.url}/master.m3u8")
    assert "/index2.ts" not in [path for path, _ in server.requests]


def test_endless_response_body_times_out(monkeypatch):
    def send_endless_playlist():
        with listener.accept()[0] as client, pytest.raises(OSError):
            client.sendall(b"HTTP/1.0 200 OK\r\n\r\n#EXTM3U")
            while True:
                client.sendall(b"\n")
                time.sleep(0.05)

    monkeypatch.setattr(connection, "SEGMENT_TIMEOUT_S", 0.5)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=send_endless_playlist, daemon=True).start()
        with pytest.raises(UnreadableError, match="stalled"):
            read_frames(f"http://127.0.0.1:{listener.getsockname()[1]}/index.m3u8")


def test_hls_errors_name_their_cause(start_server, write_hls, tmp_path):
    write_hls("mpegts byte ranges")
    server = start_server()
    server.supports_ranges = False
    server.redirects["/loop.m3u8"] = "/loop.m3u8"
    (tmp_path / "large.m3u8").write_bytes(b"#EXTM3U" + b"\n" * hls.MAX_PLAYLIST_BYTES)
    expected_errors = {
        f"{server.url}/index.m3u8": "Range header",
        f"{server.url}/loop.m3u8": "redirected more than 8 times",
        f"{server.url}/large.m3u8": "larger than 16 MiB",
        f"{server.url}/absent.m3u8": "404",
        f"https://127.0.0.1:{find_free_port()}/index.m3u8": "refused",
        f"{start_server(None).url.replace('http', 'https')}/index.m3u8": "TLS failed",
    }
    for url, expected_error in expected_errors.items():
        with pytest.raises(UnreadableError, match=expected_error):
            read_frames(url)


def test_hls_reuses_and_closes_its_socket(start_server, write_hls):
    def count_client_sockets():
        return sum(
            bool(info.raddr) and info.raddr.port == server.server_port for info in psutil.Process().net_connections()
        )

    write_hls()
    server = start_server()
    with connection.open_connection(f"{server.url}/master.m3u8", threading.Event()) as stream:
        list(stream.read_packets())
        assert count_client_sockets() == 1
        assert len(server.client_addresses) == 1
    assert count_client_sockets() == 0


def test_invalid_utf8_tag_is_ignored(start_server, clip, expected_frames, tmp_path):
    with av.open(clip) as source:
        encoder = source.metadata["encoder"].encode()
    (tmp_path / "clip.mp4").write_bytes(clip.read_bytes().replace(encoder, b"\xff" * len(encoder)))
    assert read_frames(f"{start_server().url}/clip.mp4") == expected_frames


def test_plain_http_opens_without_warning(start_server, clip, tmp_path):
    remux_clip(clip, tmp_path / "clip.ts")
    script = f"""
import threading
from streamer.media.streams.connection import open_connection
with open_connection("{start_server(None).url}/clip.ts", threading.Event()) as stream:
    print(stream.video_stream.cctx.name)
"""
    assert subprocess.check_output([sys.executable, "-c", script], stderr=subprocess.STDOUT, text=True) == "h264\n"


def wait_until_published(tmp_path):
    wait_until(lambda: "is publishing" in (tmp_path / "mediamtx.log").read_text())


@pytest.mark.parametrize(("transports", "expected_transport"), [(["udp"], "UDP"), (["udp", "tcp"], "TCP")])
def test_rtsp_prefers_tcp_and_accepts_udp(clip, expected_frames, tmp_path, transports, expected_transport):
    with (
        run_media_server(tmp_path, rtsp_transports=transports) as server,
        Camera(clip, server.get_rtsp_url("open"), rtsp_transport="udp"),
    ):
        wait_until_published(tmp_path)
        frames = read_frames(server.get_rtsp_url("open"), 12)
    assert frames
    assert set(frames) <= set(expected_frames)
    log = (tmp_path / "mediamtx.log").read_text()
    assert re.findall(r"is reading from path 'open', with (\w+)", log) == [expected_transport]


@pytest.mark.parametrize("certificate", ["trusted", "untrusted", "wrong host"])
def test_rtsps_and_rtmps_verify_certificate(clip, expected_frames, certificates, tmp_path, certificate):
    with run_media_server(tmp_path, certificates[certificate]) as server, Camera(clip, server.get_rtsp_url("open")):
        wait_until_published(tmp_path)
        for scheme in ("rtsps", "rtmps"):
            url = f"{scheme}://127.0.0.1:{server.ports[scheme]}/open"
            if certificate != "trusted":
                with pytest.raises(UnreadableError, match="certificate"):
                    read_frames(url, 12)
                url += "#insecure"
            assert set(read_frames(url, 12)) & set(expected_frames)
