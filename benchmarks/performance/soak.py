"""Memory, file descriptors and threads over 30 minutes of streams, added and removed files, and answers."""

import argparse
import itertools
import shutil
import time
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import psutil

from benchmarks.common.cameras import ensure_camera_clip
from benchmarks.common.ground_truth import list_signer_clips
from benchmarks.common.libraries import create_temporary_library
from benchmarks.common.measurement import list_process_tree
from benchmarks.common.reporting import Row, print_table
from tests.support.camera import Camera, run_media_server
from tests.support.daemon import Daemon

ROUND_DURATION_S = 10
ROUNDS_PER_CAMERA_RESTART = 9
REPORT_COUNT = 6
MAX_FILE_COUNT = 12
PERSON_COUNT = 15


def run_round(daemon: Daemon, directory: Path, round_number: int, clip_path: Path) -> None:
    """Add `clip_path` to the watched `directory`, remove the oldest file, and answer a question."""
    shutil.copy(clip_path, directory / f"{round_number}.mp4")
    if (oldest_path := directory / f"{round_number - MAX_FILE_COUNT}.mp4").exists():
        daemon.call("remove", source=str(oldest_path))
        oldest_path.unlink()
    for question in daemon.client.questions():
        daemon.client.tag(question["track"], f"Person {round_number % PERSON_COUNT}")
        daemon.call("people")
        if round_number % 3 == 0:
            daemon.client.undo()
    daemon.get_metrics()


def read_resource_usage(daemon: Daemon) -> list[int]:
    """Return the resident MiB of `daemon` and of its descendants, and the file descriptors and threads of all."""
    root, *children = list_process_tree(daemon.process.pid)
    children_mb, descriptor_count, thread_count = 0, root.num_fds(), root.num_threads()
    for child in children:
        with suppress(psutil.NoSuchProcess):
            children_mb += child.memory_info().rss // 2**20
            descriptor_count += child.num_fds()
            thread_count += child.num_threads()
    return [root.memory_info().rss // 2**20, children_mb, descriptor_count, thread_count]


def run_soak(daemon: Daemon, directory: Path, duration_s: float, camera_restarts: Iterator[None]) -> Iterator[Row]:
    """Run rounds for `duration_s`, and yield REPORT_COUNT rows of resource usage and library counts."""
    clip_paths, start_s = itertools.cycle(list_signer_clips()), time.monotonic()
    round_count = int(duration_s / ROUND_DURATION_S)
    for round_number in range(1, round_count + 1):
        run_round(daemon, directory, round_number, next(clip_paths))
        if round_number % ROUNDS_PER_CAMERA_RESTART == 0:
            next(camera_restarts)
        time.sleep(max(0, start_s + round_number * ROUND_DURATION_S - time.monotonic()))
        if round_number % max(round_count // REPORT_COUNT, 1) == 0:
            status = daemon.client.status()
            frame_counts = [stream["frames"] for stream in status["streams"]]
            if not all(frame_counts):
                raise SystemExit(f"a stream has delivered no frames: {status['streams']}")
            counts = [f"{count:,}" for count in (sum(frame_counts), status["tracks"], status["answers"], status["seq"])]
            yield [round(round_number * ROUND_DURATION_S / 60), *read_resource_usage(daemon), *counts]


def generate_camera_restarts(clip_path: Path, url: str) -> Generator[None]:
    """At each step, stop the previous camera and start a new one that publishes `clip_path` to `url`."""
    while True:
        with Camera(clip_path, url):
            yield


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=30)
    duration_s = 60 * parser.parse_args().minutes
    with create_temporary_library(stream_expiry_hours=0.05) as castlist, ExitStack() as stack:
        (directory := castlist.library.with_name("videos")).mkdir()
        server = stack.enter_context(run_media_server(castlist.library.parent))
        stable_url, unstable_url = server.get_rtsp_url("open-stable"), server.get_rtsp_url("open-unstable")
        stack.enter_context(Camera(ensure_camera_clip("sitcom"), stable_url))
        restarts = stack.enter_context(closing(generate_camera_restarts(ensure_camera_clip("door"), unstable_url)))
        next(restarts)
        daemon = stack.enter_context(castlist.start_daemon(directory, stable_url, unstable_url))
        header = ["Minute", "Daemon, MB", "Child processes, MB", "Open files", "Threads", "Stream frames"]
        print_table([*header, "Tracks", "Answers", "Events"], run_soak(daemon, directory, duration_s, restarts))


if __name__ == "__main__":
    main()
