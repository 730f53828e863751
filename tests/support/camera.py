"""A MediaMTX server on loopback, and simulated cameras that publish to it."""

import itertools
import json
import socket
import subprocess
import threading
import time
from contextlib import contextmanager, suppress

import av

from tests.support.daemon import wait_until
from tests.support.network import find_free_port, is_listening
from tests.support.programs import require_conda_program

USER, PASSWORD = "porter", "Sesame#4@door"


class MediaServer:
    """Publishing needs no credentials. Reading needs USER and PASSWORD, unless the path starts with `open`."""

    def __init__(self, directory, tls_files=None, rtsp_transports=("tcp",)):
        self.program, self.directory = require_conda_program("mediamtx"), directory
        self.ports = {name: find_free_port() for name in ("rtsp", "rtmp", "hls", "srt", "rtsps", "rtmps")}
        settings = {f"{name}Address": f"127.0.0.1:{port}" for name, port in self.ports.items()} | {
            "rtspTransports": rtsp_transports,
            "webrtc": False,
            "hlsVariant": "mpegts",
            "hlsSegmentDuration": "500ms",
            "authInternalUsers": [
                {"user": "any", "permissions": [{"action": "publish"}, {"action": "read", "path": "~^open"}]},
                {"user": USER, "pass": PASSWORD, "permissions": [{"action": "read"}]},
            ],
            "paths": {"open-srt": {"srtReadPassphrase": PASSWORD.replace("#", "'")}, "all_others": {}},
        }
        if "udp" in rtsp_transports:
            rtp_port = find_free_port(socket.SOCK_DGRAM) & ~1  # RTP needs an even port, and RTCP the next one
            settings |= {"rtpAddress": f"127.0.0.1:{rtp_port}", "rtcpAddress": f"127.0.0.1:{rtp_port + 1}"}
        if tls_files:
            settings |= {
                "rtspEncryption": "optional",
                "rtspServerCert": str(tls_files[0]),
                "rtspServerKey": str(tls_files[1]),
            }
            settings |= {
                "rtmpEncryption": "optional",
                "rtmpServerCert": str(tls_files[0]),
                "rtmpServerKey": str(tls_files[1]),
            }
        (directory / "mediamtx.yml").write_text(json.dumps(settings))

    def start(self):
        with (self.directory / "mediamtx.log").open("ab") as log:
            self.process = subprocess.Popen([self.program, "mediamtx.yml"], cwd=self.directory, stdout=log)
        wait_until(lambda: is_listening(self.ports["rtsp"]) and is_listening(self.ports["hls"]))

    def kill(self):
        self.process.kill()
        self.process.wait()

    def get_rtsp_url(self, path, credentials=""):
        return f"rtsp://{credentials}127.0.0.1:{self.ports['rtsp']}/{path}"


@contextmanager
def run_media_server(directory, tls_files=None, rtsp_transports=("tcp",)):
    server = MediaServer(directory, tls_files, rtsp_transports)
    server.start()
    try:
        yield server
    finally:
        server.kill()


def write_camera_clip(path, images, frame_rate, crf=26):
    """Encode BGR `images` as a camera does: H.264 with no B-frames and one keyframe a second. Return `path`."""
    with av.open(path, "w") as output:
        options = {"preset": "veryfast", "bf": "0", "g": str(frame_rate), "sc_threshold": "0", "crf": str(crf)}
        video = output.add_stream("libx264", frame_rate, options)
        for index, image in enumerate(images):
            if index == 0:
                video.cctx.height, video.cctx.width = image.shape[:2]
            output.mux(video.encode(av.VideoFrame.from_ndarray(image, "bgr24")))
        output.mux(video.encode(None))
    return path


def remux_clip(clip, path, **options):
    """Copy the video packets of `clip` into the container at `path`, with the muxer `options`. Return `path`."""
    with av.open(clip) as source, av.open(str(path), "w", container_options=options) as output:
        video = output.add_stream_from_template(source.streams.video[0])
        for packet in source.demux(video=0):
            if packet.size:
                packet.stream = video
                output.mux(packet)
    return path


class Camera:
    """A context manager that publishes `clip` to `url` in a loop, in real time, and reconnects after an error."""

    def __init__(self, clip, url, container_format="rtsp", start_index=0, rtsp_transport="tcp"):
        self._rtsp_transport = rtsp_transport
        self.sent_frames = []  # (epoch time, frame index in the clip)
        self._stop_event = threading.Event()
        self._thread = threading.Thread(
            target=self._publish_clip, args=(clip, url, container_format, start_index), daemon=True
        )
        self._thread.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._stop_event.set()
        self._thread.join()

    def _publish_clip(self, clip, url, container_format, start_index):
        options = {"flush_packets": "1"}
        if container_format == "rtsp":
            options["rtsp_transport"] = self._rtsp_transport
        while not self._stop_event.is_set():
            with (
                suppress(av.error.FFmpegError),
                av.open(clip) as source,
                av.open(url, "w", container_format, container_options=options) as output,
            ):
                self._send_packets(source, output, start_index)
            self._stop_event.wait(0.2)

    def _send_packets(self, source, output, start_index):
        video = output.add_stream_from_template(source.streams.video[0])
        period_s = 1 / source.streams.video[0].average_rate
        packets = [(bytes(packet), packet.is_keyframe) for packet in source.demux(video=0) if packet.size]
        start_s = time.monotonic()
        for count in itertools.count():
            if self._stop_event.wait(start_s + count * period_s - time.monotonic()):
                return
            frame_index = (start_index + count) % len(packets)
            data, is_keyframe = packets[frame_index]
            packet = av.Packet(data)
            packet.stream, packet.time_base, packet.is_keyframe = video, period_s, is_keyframe
            packet.pts = packet.dts = count
            self.sent_frames.append((time.time(), frame_index))
            output.mux(packet)
