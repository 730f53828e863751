import shutil
import signal
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

import numpy as np
import psutil
import pytest
from PIL import Image

from streamer.client import Client
from streamer.demo_clip import SHOTS, write_demo_clip
from streamer.errors import StorageError
from tests.support.crash_injector import CrashInjector, summarize_extraction
from tests.support.daemon import DEFAULT_TIMEOUT_S, wait_until
from tests.support.processes import has_exited
from tests.support.programs import require_program


@pytest.fixture(scope="module")
def long_video_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("long")
    write_demo_clip(directory / "long.mp4", SHOTS * 6)
    return directory


@pytest.fixture(scope="module")
def expected_extraction(make_castlist, tmp_path_factory, long_video_directory):
    """The result of an uninterrupted scan."""
    castlist = make_castlist(tmp_path_factory.mktemp("clean") / "library")
    castlist.run("scan", long_video_directory)
    return summarize_extraction(castlist.export_sources())


def test_sigkill_loses_no_answer_and_duplicates_no_track(castlist, long_video_directory, expected_extraction):
    injector = CrashInjector(castlist, long_video_directory, np.random.default_rng(0))
    # The uptime grows with each attempt, so that a slow machine also makes progress.
    for max_uptime_s in (0.5 * 1.6**attempt for attempt in count()):
        injector.run_until_killed(max_uptime_s)
        if injector.answer_count >= 30:
            break
    with castlist.start_daemon() as daemon:
        daemon.wait_until_idle()
        injector.count_lost_answers(daemon)
    assert injector.lost_answer_count == 0
    assert summarize_extraction(castlist.export_sources()) == expected_extraction


def test_interrupted_scan_resumes_from_checkpoint(castlist, long_video_directory, expected_extraction):
    with castlist.start_daemon(workers=1) as daemon:
        events = daemon.client.events("source.progress")
        daemon.client.add(long_video_directory)
        checkpoint_progress = next(event["source"]["progress"] for event in events if event["source"]["progress"] > 0.2)
        daemon.process.kill()
    with castlist.start_daemon() as daemon:
        assert 0 < daemon.wait_until_idle()["indexed_s"] <= (1 - checkpoint_progress) * 72 + 0.5
    assert summarize_extraction(castlist.export_sources()) == expected_extraction


def test_file_is_not_blamed_for_workers_that_cannot_start(castlist, demo_video):
    with castlist.start_daemon(workers=1) as daemon:

        def crash_workers():
            for worker in psutil.Process(daemon.process.pid).children():
                if not has_exited(worker.pid):
                    worker.kill()
            return any("no worker process can start" in notice for notice in daemon.call("status")["notices"])

        crash_workers()
        daemon.client.add(demo_video[0])
        wait_until(crash_workers)
        assert daemon.wait_until_idle()["sources"] == {"done": 1}


def test_client_events_resume_after_restart_without_gap_or_repeat(castlist, tmp_path):
    paths = [tmp_path / f"{index}.jpg" for index in range(3)]
    for index, path in enumerate(paths):
        Image.new("RGB", (64 + index, 64)).save(path)
    with Client(castlist.library) as client, ThreadPoolExecutor(1) as executor:
        with castlist.start_daemon(workers=1) as daemon:
            events = client.events("source.done")
            daemon.client.add(paths[0])
            assert next(events)["source"]["path"] == str(paths[0])
            later_paths = executor.submit(lambda: [next(events)["source"]["path"] for _ in paths[1:]])
        with castlist.start_daemon(*paths[1:], workers=1, zmq_host="127.0.0.1"):  # The endpoints change.
            assert sorted(later_paths.result(DEFAULT_TIMEOUT_S)) == list(map(str, paths[1:]))
        events.close()


@pytest.mark.skipif(not hasattr(psutil.Process, "rlimit"), reason="needs to limit the file size of another process")
def test_daemon_recovers_from_full_disk(castlist, demo_video, long_video_directory, expected_extraction):
    with castlist.start_daemon(demo_video[0]) as daemon:
        daemon.wait_until_idle()
        daemon.client.tag(1, "Ada")
        daemon.client.add(long_video_directory)
        process, unlimited = psutil.Process(daemon.process.pid), psutil.RLIM_INFINITY
        process.rlimit(psutil.RLIMIT_FSIZE, (4096, unlimited))
        with pytest.raises(StorageError):
            daemon.client.tag(1, "Grace")
        wait_until(lambda: any("Indexing waits" in notice for notice in daemon.call("status")["notices"]))
        assert daemon.call("tracks", track=1)["tracks"][0]["person"] == "Ada"
        process.rlimit(psutil.RLIMIT_FSIZE, (unlimited, unlimited))
        daemon.client.tag(2, "Grace")
        daemon.wait_until_idle()
        assert daemon.call("check")["problems"] == []
    assert summarize_extraction(castlist.export_sources()).items() >= expected_extraction.items()


def test_reads_and_restart_work_on_full_disk(castlist, demo_video, tmp_path):
    prlimit = require_program("prlimit")
    castlist.run("scan", demo_video[0])
    castlist.run("tag", 1, "Ada")
    Image.new("RGB", (64, 64)).save(tmp_path / "queued.jpg")
    castlist.run("add", tmp_path / "queued.jpg")
    build_command = castlist.build_command
    castlist.build_command = lambda *arguments: [prlimit, "--fsize=4096:unlimited", *build_command(*arguments)]
    assert [person["name"] for person in castlist.run_json("people")["people"]] == ["Ada"]
    with castlist.start_daemon(workers=1) as daemon:
        assert daemon.call("tracks", track=1)["tracks"][0]["person"] == "Ada"
        assert daemon.call("check")["problems"] == []
        with pytest.raises(StorageError):
            daemon.client.tag(1, "Grace")
        psutil.Process(daemon.process.pid).rlimit(psutil.RLIMIT_FSIZE, (psutil.RLIM_INFINITY,) * 2)
        assert daemon.wait_until_idle()["sources"] == {"done": 2}


def test_daemon_hides_stream_password_from_process_list(castlist):
    with socket.create_server(("127.0.0.1", 0)) as camera:
        url = f"rtsp://ada:hunter2@127.0.0.1:{camera.getsockname()[1]}/main"
        with castlist.start_daemon(url, workers=1) as daemon:
            command_line = " ".join(psutil.Process(daemon.process.pid).cmdline())
    assert "run rtsp://127.0.0.1" in command_line and "hunter2" not in command_line


@pytest.mark.parametrize("stop_signal", [signal.SIGINT, signal.SIGTERM])
def test_signal_stops_daemon_cleanly_during_indexing(castlist, long_video_directory, stop_signal):
    with castlist.start_daemon(long_video_directory) as daemon:
        wait_until(lambda: daemon.call("status")["jobs_in_flight"])
        workers = psutil.Process(daemon.process.pid).children()
        daemon.process.send_signal(stop_signal)
        assert daemon.process.wait(60) == 0
        assert "Traceback" not in daemon.log and daemon.endpoints is None
        assert workers and all(has_exited(worker.pid) for worker in workers)


def test_scan_takes_over_when_daemon_stops(castlist, long_video_directory, expected_extraction):
    with castlist.start_daemon(workers=1) as daemon:
        scan = subprocess.Popen(castlist.build_command("scan", long_video_directory), env=castlist.build_environment())
        wait_until(lambda: daemon.call("status")["jobs_in_flight"])
    assert scan.wait(180) == 0
    assert summarize_extraction(castlist.export_sources()) == expected_extraction


def test_library_copy_gets_separate_sockets(castlist, make_castlist, tmp_path):
    with castlist.start_daemon() as original_daemon:
        shutil.copytree(castlist.library, tmp_path / "copy")
        with make_castlist(tmp_path / "copy").start_daemon() as copy_daemon:
            copy_daemon.call("add_people", names=["Ada"])
            assert original_daemon.call("names")["names"] == []
        assert Path(original_daemon.endpoints["requests"].removeprefix("ipc://")).exists()
