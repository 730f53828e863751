"""Exports read media files only in a worker process, whose crash does not affect the caller."""

import contextlib
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx2
import psutil
import pytest
from PIL import Image

from streamer.errors import WorkerLostError
from streamer.export.registry import FORMATS, Selection, export_selection
from tests.support.daemon import wait_until
from tests.support.media_factory import generate_numbered_images, write_video
from tests.support.synthetic import LibraryBuilder


def find_child_with_open_file(parent, path):
    for child in parent.children():
        with contextlib.suppress(OSError):
            if any(link.readlink() == path for link in Path(f"/proc/{child.pid}/fd").iterdir()):
                return child
    return None


def run_and_kill_reader(function, path, parent_pid):
    """Return `function()`, after killing the child of `parent_pid` that opens `path`.

    `path` is replaced by a FIFO meanwhile, so that the child blocks in its first read.
    """
    saved_path = path.rename(path.with_suffix(".saved"))
    os.mkfifo(path)
    try:
        with ThreadPoolExecutor(1) as executor, path.open("r+b", buffering=0):
            future = executor.submit(function)
            parent = psutil.Process(parent_pid)
            reader = wait_until(lambda: future.done() or find_child_with_open_file(parent, path))
            if not future.done():
                reader.kill()
        return future.result()
    finally:
        saved_path.replace(path)


def add_tagged_source(builder, path, duration_s):
    [track_id] = builder.add_source(path, [builder.create_track(builder.create_identity(), 0, duration_s)], duration_s)
    builder.call("tag", track=track_id, name="Ada")


@pytest.mark.parametrize(
    ("format_name", "message"), [("mp4", "cannot encode the mp4"), ("edl", r"cannot probe .*a\.mp4"), ("otio", "probe")]
)
def test_killed_worker_raises_worker_lost_and_preserves_output(format_name, message, service, tmp_path):
    path = write_video(tmp_path / "a.mp4", generate_numbered_images(25))
    add_tagged_source(LibraryBuilder(service), path, 1)
    output_path = tmp_path / "exports" / "output"
    output_path.parent.mkdir()
    output_path.write_text("old")

    def run_export():
        return export_selection(service.call, format_name, output_path, Selection(people=["Ada"]), overwrite=True)

    with pytest.raises(WorkerLostError, match=f"{message}.*: the worker process crashed"):
        run_and_kill_reader(run_export, path, os.getpid())
    assert [entry.read_text() for entry in output_path.parent.iterdir()] == ["old"]
    assert run_export().count == 1


def test_xmp_export_reports_photo_that_killed_worker_and_continues(service, tmp_path):
    builder, paths = LibraryBuilder(service), [tmp_path / "a.jpg", tmp_path / "b.jpg"]
    for path in paths:
        Image.new("RGB", (640, 360)).save(path)
        add_tagged_source(builder, path, 0)
    result = run_and_kill_reader(lambda: export_selection(service.call, "xmp", None), paths[0], os.getpid())
    assert result.problems == [f"cannot write the sidecar of {paths[0]}: the worker process crashed (Killed)"]
    assert (result.count, list(tmp_path.glob("*.xmp"))) == (1, [tmp_path / "b.jpg.xmp"])


def test_daemon_survives_killed_export_worker(castlist, tmp_path):
    path = write_video(tmp_path / "a.mp4", generate_numbered_images(25))
    with castlist.start_daemon(path, workers=1) as daemon:
        daemon.wait_until_idle()
        daemon.call("add_appearance", source=str(path), name="Ada", start_s=0, end_s=0.8)

        def download_mp4():
            url, headers = f"{daemon.endpoints['http']}/api/exports/mp4", {"authorization": f"Bearer {daemon.token}"}
            return httpx2.post(url, json={"people": ["Ada"]}, headers=headers, timeout=None, trust_env=False)

        error = run_and_kill_reader(download_mp4, path, daemon.process.pid).json()["error"]
        assert error["code"] == "worker_lost"
        assert error["message"] == "cannot encode the mp4 export: the worker process crashed (Killed)"
        assert download_mp4().content[4:8] == b"ftyp"


def test_writers_import_no_decoder():
    module_names = {f"streamer.export.{export_format.writer.split(':')[0]}" for export_format in FORMATS.values()}
    script = f"import sys, {', '.join(module_names)}; print(*{{'av', 'PIL', 'cv2'}} & sys.modules.keys())"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout.split() == []
