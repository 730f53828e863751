"""The latency of the same tasks through each interface of one daemon: command line, ZeroMQ, HTTP, Python client."""

import itertools
import os
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import httpx2
import zmq

from benchmarks.common.ground_truth import list_signer_clips
from benchmarks.common.libraries import create_temporary_library, warm_up_daemon
from benchmarks.common.measurement import measure_time
from benchmarks.common.media import encode_large_photos, write_looped_video, write_unique_jpeg
from benchmarks.common.paths import SITCOM_PATH
from benchmarks.common.reporting import Row, print_table
from streamer.protocol.replies import Call
from streamer.protocol.serialization import iterate_pages
from tests.support.daemon import Castlist, Daemon

TRACK_COUNTS = (1000, 100_000)
ROUND_COUNT = 3
PHOTO_COUNT = 20
POLL_INTERVAL_S = 0.02


class Task(NamedTuple):
    """One task, as a command and as requests. Each run gets a new input, since a repeated one would be a no-op."""

    name: str
    build_arguments: Callable[[Any], list[object]]
    send_requests: Callable[[Call, Any], object]
    create_input: Callable[[int], object] = int  # From a unique run id.


def index_source(call: Call, path: Path) -> None:
    """Add `path`, and poll until it is indexed."""
    call("add", source=str(path), watch=False)
    while not call("progress", sources=[str(path)])["idle"]:
        time.sleep(POLL_INTERVAL_S)


def generate_tasks(directory: Path) -> Iterator[Task]:
    """Yield the tasks. They write their input files to `directory`."""
    jpegs = encode_large_photos()

    def write_photos(run_id: int) -> Path:
        (photo_directory := directory / f"photos-{run_id}").mkdir()
        for index in range(PHOTO_COUNT):
            path = write_unique_jpeg(jpegs[index % len(jpegs)], photo_directory / f"{run_id}-{index}.jpg")
            os.utime(path, (0, 0))  # A recently modified file in a directory would be debounced.
        return photo_directory

    def write_video(source_path: Path, run_id: int) -> Path:
        return write_looped_video(source_path, directory / f"{source_path.stem}-{run_id}.mp4", 1)

    yield Task("Status", lambda _: ["status"], lambda call, _: call("status"))
    yield Task("Next question", lambda _: ["ask", "--json"], lambda call, _: call("questions"))
    yield Task(
        "Answer",
        lambda track_id: ["tag", track_id, f"New {track_id}"],
        lambda call, track_id: call("tag", track=track_id, name=f"New {track_id}"),
    )
    yield Task(
        "Find a person",
        lambda _: ["find", "Person 0"],
        lambda call, _: list(iterate_pages(call, "find", "ranges", people=["Person 0"])),
    )
    yield Task(
        "Export the library",
        lambda _: ["export", "--format", "json"],
        lambda call, _: sum(1 for _ in iterate_pages(call, "export", "sources")),
    )
    indexing_inputs: dict[str, Callable[[int], Path]] = {
        "Index a studio clip": partial(write_video, list_signer_clips()[0]),
        "Index 63 s of 720p": partial(write_video, SITCOM_PATH),
        f"Index {PHOTO_COUNT} photos of 12 MP": write_photos,
    }
    for name, create_input in indexing_inputs.items():
        yield Task(name, lambda path: ["scan", path], index_source, create_input)


def call_over_zeromq(socket: zmq.Socket[bytes], op: str, /, **fields: Any) -> Any:
    """Execute `op` on a plain REQ `socket`, and return the reply."""
    socket.send_json({"op": op, **fields})
    reply: Any = socket.recv_json()
    assert reply["ok"], reply
    return reply


def call_over_http(http: httpx2.Client, op: str, /, **fields: Any) -> Any:
    """Execute `op` through `POST /api/<op>`, and return the reply."""
    return http.post(f"/api/{op}", json=fields).raise_for_status().json()


def run_command(castlist: Castlist, task: Task, task_input: object) -> None:
    """Run `task` as a command."""
    castlist.run(*task.build_arguments(task_input))


def measure_tasks(castlist: Castlist, daemon: Daemon) -> Iterator[Row]:
    """Yield the median time of each task in milliseconds, through each interface of `daemon`."""
    headers, run_ids = {"authorization": f"Bearer {daemon.token}"}, itertools.count(1)
    with (
        zmq.Context() as context,
        context.socket(zmq.REQ) as socket,
        httpx2.Client(base_url=daemon.endpoints["http"], headers=headers, timeout=60, trust_env=False) as http,
    ):
        socket.connect(daemon.endpoints["requests"])
        calls: list[Call] = [partial(call_over_zeromq, socket), partial(call_over_http, http), daemon.call]
        for task in generate_tasks(castlist.library.parent):
            runners: list[Callable[[Any], object]] = [partial(run_command, castlist, task)]
            runners += [partial(task.send_requests, call) for call in calls]
            rounds = [
                [measure_time(runner, task.create_input(next(run_ids))).wall_s for runner in runners]
                for _ in range(ROUND_COUNT)
            ]
            yield [task.name, *(f"{1000 * median(times_s):,.0f}" for times_s in zip(*rounds, strict=True))]


def measure_libraries() -> Iterator[Row]:
    """Yield the rows of `measure_tasks` for each of TRACK_COUNTS."""
    for track_count in TRACK_COUNTS:
        with create_temporary_library(track_count) as castlist, castlist.start_daemon() as daemon:
            warm_up_daemon(daemon)
            yield from ([f"{track_count:,}", *row] for row in measure_tasks(castlist, daemon))


def main() -> None:
    print_table(["Tracks", "Milliseconds", "Command", "ZeroMQ", "HTTP", "Python client"], measure_libraries())


if __name__ == "__main__":
    main()
