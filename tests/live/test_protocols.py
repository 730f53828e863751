"""Every stream type. The streams play in real time, so they all start together and run concurrently."""

import errno
import functools
import http.server
import os
import socket
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

import av
import psutil
import pytest

from streamer.media.streams.pipes import NamedPipeReader
from tests.live.recorder import ReportRecorder, has_ended, has_visible_track, is_live, is_reconnecting
from tests.support.camera import PASSWORD, USER, Camera, remux_clip, run_media_server
from tests.support.certificates import create_certificate
from tests.support.network import find_free_port
from tests.support.programs import require_program


class CameraRequestHandler(http.server.SimpleHTTPRequestHandler):
    """Serves a directory, and a Motion JPEG camera at /mjpeg."""

    def do_GET(self):
        with suppress(ConnectionError):
            self.send_frames() if self.path == "/mjpeg" else super().do_GET()

    def send_frames(self):
        self.send_response(200)
        self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
        self.end_headers()
        jpeg = Path(self.directory, "face.jpg").read_bytes()
        while True:
            self.wfile.write(b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n" % len(jpeg))
            self.wfile.write(jpeg + b"\r\n")
            time.sleep(0.2)

    def log_message(self, *_):
        pass


@contextmanager
def run_web_server(directory, clip):
    remux_clip(clip, directory / "clip.mp4", movflags="faststart")
    remux_clip(clip, directory / "recording.m3u8", hls_playlist_type="vod")
    recording = (directory / "recording.m3u8").read_text()
    (directory / "broadcast.m3u8").write_text(recording.replace("VOD", "EVENT").replace("#EXT-X-ENDLIST\n", ""))
    local = remux_clip(clip, directory / "local.ts")
    playlist = f"#EXTM3U\n#EXT-X-TARGETDURATION:3\n#EXTINF:3,\nfile://{local}\n#EXT-X-ENDLIST\n"
    (directory / "local_reference.m3u8").write_text(playlist)
    (directory / "local_reference.mp4").write_text("ffconcat version 1.0\nfile local.ts\n")
    with av.open(clip) as container:
        next(container.decode(video=0)).to_image().save(directory / "face.jpg")
    with http.server.ThreadingHTTPServer(
        ("127.0.0.1", 0), functools.partial(CameraRequestHandler, directory=directory)
    ) as site:
        threading.Thread(target=site.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{site.server_port}"
        site.shutdown()


class LazyReportRecorder(ReportRecorder):
    """Starts a stream when its reports are first requested. Source ids are the keys of `urls`."""

    def __init__(self, pack_spec, urls):
        super().__init__(pack_spec)
        self.started_s, self._pending_urls = time.time(), dict(urls)

    def ensure_started(self, source_id):
        if url := self._pending_urls.pop(source_id, None):
            self.supervisor.start_stream(source_id, url)

    def get_reports(self, source_id):
        self.ensure_started(source_id)
        return super().get_reports(source_id)


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return tmp_path_factory.mktemp("streams")


@pytest.fixture(scope="module")
def recorder(directory, clip, pack_spec):
    with ExitStack() as stack:
        server = stack.enter_context(run_media_server(directory, create_certificate(directory)))
        site = stack.enter_context(run_web_server(directory, clip))
        udp_url = f"udp://127.0.0.1:{find_free_port(socket.SOCK_DGRAM)}?localaddr=127.0.0.1"
        for path in ("open", "open-srt", "private"):
            stack.enter_context(Camera(clip, server.get_rtsp_url(path)))
        stack.enter_context(Camera(clip, udp_url, "mpegts"))
        os.mkfifo(directory / "pipe")
        srt = f"srt://127.0.0.1:{server.ports['srt']}?streamid=read:open-srt&passphrase="
        urls = {
            "rtsp": server.get_rtsp_url("open").replace("rtsp", "RTSP"),
            "rtsp with a password": server.get_rtsp_url("private", f"{USER}:{PASSWORD}@"),
            "rtsps": f"rtsps://127.0.0.1:{server.ports['rtsps']}/open#insecure",
            "unknown certificate": f"rtsps://127.0.0.1:{server.ports['rtsps']}/open",
            "rtmp": f"rtmp://127.0.0.1:{server.ports['rtmp']}/open",
            "hls": f"http://127.0.0.1:{server.ports['hls']}/open/index.m3u8",
            "srt": srt + PASSWORD.replace("#", "'"),
            "udp": udp_url,
            "mjpeg": f"{site}/mjpeg",
            "pipe": str(directory / "pipe"),
            "file": f"{site}/clip.mp4",
            "broadcast": f"{site}/broadcast.m3u8",
            "recorded playlist": f"{site}/recording.m3u8",
            "playlist of local files": f"{site}/local_reference.m3u8",
            "concat script": f"{site}/local_reference.mp4",
            "wrong password": server.get_rtsp_url("private", f"{USER}:{PASSWORD}x@"),
            "nothing published": server.get_rtsp_url("open-nothing"),
            "no webcam": "webcam:/dev/no-such-camera",
        }
        recorder = stack.enter_context(LazyReportRecorder(pack_spec, urls))
        # The classic pack is too slow for this many concurrent streams.
        for name in urls if pack_spec.name == "sface" else ["pipe"]:
            if name != "broadcast":  # Its playlist is static, and would time out before its test starts.
                recorder.ensure_started(name)
        yield recorder


@pytest.mark.parametrize("source_id", ["rtsp", "rtsp with a password", "rtsps", "rtmp", "hls", "srt", "udp", "mjpeg"])
def test_visible_track_has_epoch_times_and_crop(recorder, source_id):
    if source_id == "srt":
        require_program("ffmpeg")
    (track,) = recorder.wait_for_report(source_id, has_visible_track).visible_tracks
    assert recorder.started_s < track.start_s <= track.end_s < time.time()
    assert track.samples[0].crop_jpeg.startswith(b"\xff\xd8")
    if source_id != "rtsp":
        recorder.supervisor.stop_stream(source_id)


def test_finished_track_was_visible_earlier(recorder):
    # Dropped frames can look like a cut, which splits a track and gives the later part a new key, so compare times.
    report = recorder.wait_for_report("rtsp", lambda report: report.finished_tracks and is_live(report))
    finished = report.finished_tracks[0]
    visible_tracks = [track for other in recorder.get_reports("rtsp") for track in other.visible_tracks]
    assert any(track.start_s <= finished.end_s and finished.start_s <= track.end_s for track in visible_tracks)
    assert finished.key not in [track.key for track in report.visible_tracks]
    recorder.supervisor.stop_stream("rtsp")


@pytest.mark.parametrize("source_id", ["file", "recorded playlist"])
def test_recording_plays_once_without_dropped_frames(recorder, source_id):
    last_report = recorder.wait_for_report(source_id, has_ended)
    reports = recorder.get_reports(source_id)
    assert last_report is reports[-1]
    assert last_report.error is None
    assert sum(report.frame_count for report in reports) == 30
    assert any(report.finished_tracks for report in reports)


def test_finished_broadcast_is_not_replayed(recorder, directory):
    recorder.wait_for_report("broadcast", is_live)
    (directory / "finished.m3u8").write_text((directory / "recording.m3u8").read_text())
    (directory / "finished.m3u8").replace(directory / "broadcast.m3u8")
    last_report = recorder.wait_for_report("broadcast", has_ended)
    reports = recorder.get_reports("broadcast")
    assert last_report.error is None
    disconnect_index = [report.state for report in reports].index("reconnecting")
    assert not any(report.frame_count for report in reports[disconnect_index + 1 :])


def test_named_pipe_accepts_successive_writers(recorder, directory):
    end_report = None
    for _ in range(2):
        (directory / "pipe").write_bytes((directory / "local.ts").read_bytes())
        end_report = recorder.wait_for_report(
            "pipe", is_reconnecting, recorder.wait_for_report("pipe", is_live, end_report)
        )
    assert sum(report.frame_count + report.dropped_frame_count for report in recorder.get_reports("pipe")) == 60


def test_named_pipe_closes_at_end_of_file(tmp_path):
    os.mkfifo(path := tmp_path / "pipe")
    with closing(NamedPipeReader(str(path), threading.Event())) as pipe:
        path.write_bytes(b"first")
        assert [pipe.read(100) for _ in range(3)] == [b"first", b"", b""]
        with pytest.raises(OSError, match=os.strerror(errno.ENXIO)):  # No reader, so a blocking open would wait.
            os.open(path, os.O_WRONLY | os.O_NONBLOCK)


@pytest.mark.parametrize(
    ("source_id", "expected_cause"),
    [
        ("wrong password", "401"),
        ("nothing published", "404"),
        ("unknown certificate", "certificate"),
        ("no webcam", "No such file"),
        ("playlist of local files", "not http or https"),
        ("concat script", "no video"),
    ],
)
def test_connection_error_names_its_cause(recorder, source_id, expected_cause):
    assert expected_cause in recorder.wait_for_report(source_id, is_reconnecting).error
    assert not any(report.frame_count for report in recorder.get_reports(source_id))


def test_password_is_absent_from_command_lines_environments_and_reports(recorder):
    recorder.wait_for_report("wrong password", is_reconnecting)
    texts = [str(report.error) for report in recorder.reports]
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            texts += [*child.cmdline(), *child.environ().values()]
    assert any("streamer.live.main" in text for text in texts)
    assert not [text for text in texts if "Sesame" in text]


def test_standard_input_is_read_to_its_end(recorder, directory, pack_spec):
    script = f"""
from pathlib import PosixPath
from streamer.packs.interface import PackSpec
from tests.live.recorder import ReportRecorder, has_ended

with ReportRecorder({pack_spec!r}) as recorder:
    recorder.supervisor.start_stream(1, "-")
    print(recorder.wait_for_report(1, has_ended).error)
    print(sum(report.frame_count + report.dropped_frame_count for report in recorder.reports))
"""
    video = (directory / "local.ts").read_bytes()
    assert subprocess.check_output([sys.executable, "-c", script], input=video).split() == [b"None", b"30"]
