"""Full runs under strace, with a new home directory, in a network namespace that has only loopback."""

import ipaddress
import itertools
import json
import os
import subprocess
import sys
import urllib.request
from contextlib import ExitStack
from pathlib import Path

import pytest
from PIL import Image

from streamer.demo_clip import SHOTS, render_image
from tests.privacy.tracing import build_strace_command, read_addresses, read_written_paths
from tests.support.camera import Camera, run_media_server, write_camera_clip
from tests.support.daemon import EXECUTABLE, Castlist, wait_until
from tests.support.dask_cluster import LOOPBACK_OPTIONS
from tests.support.network import find_free_port, require_network_namespace
from tests.support.onnx_models import write_embedder
from tests.support.paths import PACK_SETTINGS
from tests.support.programs import require_conda_program, require_program

DNS_PORT = 53


class TracedCastlist(Castlist):
    """Runs castlist with its default directories, and traces every process."""

    def __init__(self, directory):
        self.home, self.temporary_directory, self.output_directory, self.trace_directory = subdirectories = [
            directory / name for name in ("home", "tmp", "output", "traces")
        ]
        for subdirectory in subdirectories:
            subdirectory.mkdir()
        super().__init__(self.home / ".local/share/castlist")
        self.cache = self.home / ".cache/castlist"
        self._trace_names = map(str, itertools.count())

    def build_environment(self, **settings):
        """Inherit only PATH: ONNX Runtime also disables its telemetry if it finds the variables of a CI system."""
        variables = {f"CASTLIST_{key.upper()}": str(value) for key, value in (self.settings | settings).items()}
        directories = {"HOME": str(self.home), "TMPDIR": str(self.temporary_directory)}
        return {"PATH": os.environ["PATH"]} | directories | variables

    def build_command(self, *arguments, program=EXECUTABLE):
        return [*build_strace_command(self.trace_directory, next(self._trace_names)), program, *map(str, arguments)]

    def find_remote_addresses(self):
        """Return the non-loopback addresses, and DNS resolvers on loopback, which would forward a query."""
        addresses = read_addresses(self.trace_directory)
        return {
            (host, port) for host, port in addresses if port == DNS_PORT or not ipaddress.ip_address(host).is_loopback
        }

    def find_undocumented_paths(self):
        """Return the written paths that docs/privacy.md does not list."""
        directories = [self.library, self.cache, self.temporary_directory, self.output_directory]
        return {
            path
            for path in read_written_paths(self.trace_directory)
            if not any(path.is_relative_to(directory) or directory.is_relative_to(path) for directory in directories)
            and not str(path).startswith("/tmp/castlist-")  # the sockets, if TMPDIR is too long for them
            and not (path.name == "__pycache__" or (path.parent.name == "__pycache__" and ".pyc" in path.suffixes))
            and path != Path(os.devnull)
        }


@pytest.fixture
def traced_castlist(tmp_path):
    require_program("strace")
    require_conda_program("mediamtx")  # installed now, while the network is reachable
    with require_network_namespace():
        yield TracedCastlist(tmp_path)


@pytest.fixture(params=["sface", "classic"])
def pack_settings(request):
    return {"models": request.getfixturevalue("model_directory")} if request.param == "sface" else {"pack": "classic"}


@pytest.fixture
def photo(tmp_path):
    Image.fromarray(render_image(SHOTS[0], 0.5)[..., ::-1]).save(tmp_path / "photo.jpg")
    return tmp_path / "photo.jpg"


def test_full_run_uses_only_loopback_and_documented_paths(traced_castlist, demo_video, photo, tmp_path):
    traced_castlist.settings = PACK_SETTINGS
    traced_castlist.run("scan", demo_video[0], photo)
    scanned_track_count = traced_castlist.run_json("status")["tracks"]
    clip = write_camera_clip(
        tmp_path / "camera.mp4", [render_image(shot, 0.5) for shot in SHOTS[:2] for _ in range(10)], 5
    )
    with (
        run_media_server(tmp_path) as server,
        Camera(clip, server.get_rtsp_url("open")),
        traced_castlist.start_daemon(server.get_rtsp_url("open")) as daemon,
    ):
        wait_until(lambda: daemon.call("status")["tracks"] > scanned_track_count, "a track from the stream")
        question = wait_until(lambda: daemon.call("questions")["questions"])[0]
        traced_castlist.run("tag", question["track"], "Ada")
        with urllib.request.urlopen(f"{daemon.endpoints['http']}/readyz") as response:
            assert response.status == 200
        traced_castlist.run("export", "--output", traced_castlist.output_directory / "library.json")
    traced_castlist.run("export", "--source", demo_video[0], "--output", traced_castlist.output_directory / "clip.vtt")
    traced_castlist.run("doctor")
    sources = json.loads((traced_castlist.output_directory / "library.json").read_text())["sources"]
    assert [bool(source["tracks"]) for source in sources] == [True] * 3
    # The trace includes the worker processes and FFmpeg's native sockets.
    assert ("127.0.0.1", server.ports["rtsp"]) in read_addresses(traced_castlist.trace_directory)
    assert traced_castlist.library / "library.sqlite" in read_written_paths(traced_castlist.trace_directory)
    assert (traced_castlist.find_remote_addresses(), traced_castlist.find_undocumented_paths()) == (set(), set())
    assert not list(traced_castlist.temporary_directory.iterdir())


def test_cluster_run_uses_only_loopback_and_documented_paths(traced_castlist, pack_settings, demo_video, photo):
    port = find_free_port()
    address, dask = f"tcp://127.0.0.1:{port}", Path(sys.executable).with_name("dask")
    with ExitStack() as stack:
        for arguments in (["scheduler", "--port", port], ["worker", address, "--no-nanny", "--nthreads", 1]):
            command = traced_castlist.build_command(*arguments, *LOOPBACK_OPTIONS, program=dask)
            stack.callback(stack.enter_context(subprocess.Popen(command, env=traced_castlist.build_environment())).kill)
        traced_castlist.run("scan", demo_video[0], photo, cluster=address, **pack_settings)
    assert [bool(source["tracks"]) for source in traced_castlist.export_sources()] == [True] * 2
    assert ("127.0.0.1", port) in read_addresses(traced_castlist.trace_directory)
    assert traced_castlist.cache / "cluster" in read_written_paths(traced_castlist.trace_directory)
    assert (traced_castlist.find_remote_addresses(), traced_castlist.find_undocumented_paths()) == (set(), set())


@pytest.mark.parametrize("variables", [{}, {"ORT_DISABLE_TELEMETRY": "0"}], ids=str)
def test_importing_client_disables_onnx_runtime_telemetry(traced_castlist, tmp_path, variables):
    write_embedder(tmp_path / "tiny.onnx")
    code = "import sys, streamer.client, onnxruntime; onnxruntime.InferenceSession(sys.argv[1])"
    command = traced_castlist.build_command("-c", code, tmp_path / "tiny.onnx", program=sys.executable)
    subprocess.run(command, env=traced_castlist.build_environment() | variables, check=True, capture_output=True)
    assert not list(traced_castlist.home.iterdir())
    assert (traced_castlist.find_remote_addresses(), traced_castlist.find_undocumented_paths()) == (set(), set())


def test_trace_detects_undocumented_write_and_dns_query(traced_castlist):
    code = (
        "import pathlib, socket; (pathlib.Path.home() / 'stray').touch();"
        f"socket.socket(type=socket.SOCK_DGRAM).sendto(b'query', ('127.0.0.1', {DNS_PORT}))"
    )
    command = traced_castlist.build_command("-c", code, program=sys.executable)
    subprocess.run(command, env=traced_castlist.build_environment(), check=True, capture_output=True)
    assert traced_castlist.find_remote_addresses() == {("127.0.0.1", DNS_PORT)}
    assert traced_castlist.find_undocumented_paths() == {traced_castlist.home / "stray"}
