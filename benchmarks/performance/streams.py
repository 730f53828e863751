"""Live streams through the installed daemon: latency of `presence.started`, dropped frames and CPU time.

Cameras publish to an RTSP server on loopback, and share the machine with the daemon. Latency runs from the time that
a camera sends the first frame with a face to the time that a subscriber receives the event, over ZeroMQ or
from a Mosquitto broker.
"""

import argparse
import bisect
import json
import shutil
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil

from benchmarks.common.cameras import (
    FRAME_RATE,
    VISIT_FRAME_COUNT,
    VISIT_PERIOD_FRAMES,
    VISITORS,
    Scene,
    ensure_camera_clip,
)
from benchmarks.common.libraries import create_temporary_library
from benchmarks.common.measurement import read_cpu_time_s
from benchmarks.common.media import decode_without_conversion
from benchmarks.common.paths import SITCOM_PATH
from benchmarks.common.reporting import Row, print_table
from streamer.client import Client
from streamer.errors import CastlistError
from tests.support.broker import Subscriber, run_broker
from tests.support.camera import Camera, MediaServer, run_media_server
from tests.support.daemon import Daemon, wait_until

WARM_UP_S = 3.0
MEASUREMENT_S = 18.0
EVENT_GRACE_PERIOD_S = 1.0  # For the events of the last visits.
CAMERA_STAGGER_S = 0.17  # Keeps the cameras out of phase.
QUEUED_FILE_COUNT = 12


class StreamCase(NamedTuple):
    """One row of the table."""

    name: str
    scene: Scene
    stream_count: int
    has_queued_files: bool = False


CASES = [
    StreamCase("12 empty scenes", "empty", 12),
    StreamCase("12 doors", "door", 12),
    StreamCase("12 sitcoms", "sitcom", 12),
    StreamCase("4 doors", "door", 4),
    StreamCase("4 doors and a queue of files", "door", 4, has_queued_files=True),
]


class PresenceEvent(NamedTuple):
    """A received `presence.started` event."""

    source_id: int
    person_name: str
    received_s: float  # Epoch time.


class CounterSnapshot(NamedTuple):
    """Cumulative counters of the daemon, or the difference of two snapshots."""

    time_s: float
    frame_count: float
    dropped_frame_count: float
    indexed_s: float
    daemon_cpu_s: float
    stream_cpu_s: float


def measure_decoding_ms(path: Path) -> float:
    """Return the CPU time to decode one frame of `path`. Other threads, such as the cameras', do not count."""
    start_s = time.thread_time()
    frame_count = decode_without_conversion(path, multithreaded=False)
    return 1000 * (time.thread_time() - start_s) / frame_count


def label_visitors(daemon: Daemon) -> None:
    """Index the door clip as a file, and label its tracks."""
    daemon.client.add(ensure_camera_clip("door"))
    daemon.wait_until_idle()
    for track in daemon.call("tracks")["tracks"]:
        daemon.client.tag(track["id"], VISITORS[round(track["start_s"] * FRAME_RATE / VISIT_PERIOD_FRAMES)])


def queue_files(daemon: Daemon, directory: Path) -> None:
    """Write QUEUED_FILE_COUNT copies of the sitcom to `directory`, and add them."""
    for index in range(QUEUED_FILE_COUNT):
        path = Path(shutil.copy(SITCOM_PATH, directory / f"{index}.mp4"))
        with path.open("ab") as file:
            file.write(bytes(8 + index))  # Makes the content hash unique.
        daemon.client.add(path)


def record_presence_events(library: Path, events: list[PresenceEvent]) -> None:
    """Append each `presence.started` event of `library` to `events`, until the daemon exits."""
    with suppress(CastlistError), Client(library) as client:
        for event in client.events("presence.started"):
            events.append(PresenceEvent(event["source"], event["person"], time.time()))


def list_mqtt_presence_events(subscriber: Subscriber) -> list[PresenceEvent]:
    """Return the current `presence.started` events that `subscriber` has received."""
    messages = [message for message in subscriber.messages if message.topic == "castlist/events/presence.started"]
    bodies = [json.loads(message.payload) for message in messages]
    return [
        PresenceEvent(body["source"], body["person"], message.received_s)
        for message, body in zip(messages, bodies, strict=True)
    ]


def compute_latencies_s(
    cameras: dict[int, Camera], events: list[PresenceEvent], start_s: float, end_s: float
) -> list[float]:
    """Return the latency of each visit that began between `start_s` and `end_s` on `cameras`, keyed by source id.

    It is infinite if no event with the correct name arrived during the visit.
    """
    latencies_s = []
    for source_id, camera in cameras.items():
        for sent_s, frame_index in camera.sent_frames:
            if frame_index % VISIT_PERIOD_FRAMES == 0 and start_s <= sent_s < end_s:
                key = source_id, VISITORS[frame_index // VISIT_PERIOD_FRAMES]
                times_s = [event.received_s for event in events if (event.source_id, event.person_name) == key]
                latency_s = [*times_s, np.inf][bisect.bisect(times_s, sent_s)] - sent_s
                latencies_s.append(latency_s if latency_s < VISIT_FRAME_COUNT / FRAME_RATE else np.inf)
    return latencies_s


def read_counters(daemon: Daemon, stream_processes: list[psutil.Process]) -> CounterSnapshot:
    """Return the current counters of `daemon` and its `stream_processes`."""
    status = daemon.client.status()
    return CounterSnapshot(
        time_s=time.time(),
        frame_count=sum(stream["frames"] for stream in status["streams"]),
        dropped_frame_count=sum(stream["dropped_frames"] for stream in status["streams"]),
        indexed_s=status["indexed_s"],
        daemon_cpu_s=read_cpu_time_s(psutil.Process(daemon.process.pid)),
        stream_cpu_s=sum(map(read_cpu_time_s, stream_processes)),
    )


def start_cameras(daemon: Daemon, server: MediaServer, case: StreamCase, stack: ExitStack) -> dict[int, Camera]:
    """Start and add the cameras of `case`, and return them by source id once all are live. `stack` removes them."""
    cameras = {}
    for index in range(case.stream_count):
        url = server.get_rtsp_url(f"open-{time.monotonic_ns()}")
        camera = stack.enter_context(Camera(ensure_camera_clip(case.scene), url, start_index=2 * FRAME_RATE * index))
        source_id = daemon.call("add", source=url)["source"]["id"]
        stack.callback(daemon.call, "remove", source=source_id)
        cameras[source_id] = camera
        time.sleep(CAMERA_STAGGER_S)
    wait_until(lambda: all(stream["state"] == "live" for stream in daemon.client.status()["streams"]))
    return cameras


def measure_case(
    daemon: Daemon, server: MediaServer, case: StreamCase, list_events: Callable[[], list[PresenceEvent]]
) -> Row:
    """Run `case` for MEASUREMENT_S. `list_events` returns the events that were received so far."""
    with ExitStack() as stack:
        cameras = start_cameras(daemon, server, case, stack)
        if case.has_queued_files:
            queue_files(daemon, server.directory)
        time.sleep(WARM_UP_S)
        children = psutil.Process(daemon.process.pid).children()
        stream_processes = [child for child in children if "streamer.live.main" in child.cmdline()]
        before = read_counters(daemon, stream_processes)
        time.sleep(MEASUREMENT_S)
        after = read_counters(daemon, stream_processes)
        memory_mb = sum(process.memory_info().rss for process in stream_processes) / 1e6
        time.sleep(EVENT_GRACE_PERIOD_S)
    delta = CounterSnapshot._make(np.subtract(after, before))
    received_count = delta.frame_count + delta.dropped_frame_count
    latency_cells = ["", "", ""]
    if case.scene == "door":
        latencies_ms = 1000 * np.array(compute_latencies_s(cameras, list_events(), before.time_s, after.time_s))
        median_ms, p95_ms = np.quantile(latencies_ms, [0.5, 0.95], method="inverted_cdf")
        latency_cells = [
            f"{np.isfinite(latencies_ms).sum()} of {len(latencies_ms)}",
            f"{median_ms:.0f}",
            f"{p95_ms:.0f}",
        ]
    return [
        case.name + (f" ({delta.indexed_s / delta.time_s:.0f}x real time)" if case.has_queued_files else ""),
        f"{delta.frame_count / delta.time_s / case.stream_count:.1f}",
        f"{delta.dropped_frame_count / received_count:.1%}",
        *latency_cells,
        f"{(delta.daemon_cpu_s + delta.stream_cpu_s) / delta.time_s:.2f}",
        f"{1000 * delta.stream_cpu_s / received_count:.1f}",
        f"{measure_decoding_ms(ensure_camera_clip(case.scene)):.1f}",
        f"{memory_mb:.0f}",
    ]


def measure_zeromq_cases() -> Iterator[Row]:
    """Yield a row for each of CASES."""
    for case in CASES:
        ensure_camera_clip(case.scene)
    with (
        create_temporary_library(quiet_s=0) as castlist,
        run_media_server(castlist.library.parent) as server,
        castlist.start_daemon() as daemon,
    ):
        label_visitors(daemon)
        events: list[PresenceEvent] = []
        threading.Thread(target=record_presence_events, args=(castlist.library, events), daemon=True).start()
        for case in CASES:
            yield measure_case(daemon, server, case, events.copy)


def measure_mqtt_case(stream_count: int) -> Iterator[Row]:
    """Yield the row for `stream_count` doors, with MQTT, discovery and snapshots on."""
    with (
        create_temporary_library(quiet_s=0) as castlist,
        run_media_server(castlist.library.parent) as server,
        run_broker(castlist.library.parent) as broker,
        broker.open_subscriber() as subscriber,
        castlist.start_daemon(mqtt_url=broker.url, mqtt_images=True) as daemon,
    ):
        label_visitors(daemon)
        case = StreamCase(f"{stream_count} doors, over MQTT", "door", stream_count)
        yield measure_case(daemon, server, case, partial(list_mqtt_presence_events, subscriber))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mqtt", type=int, metavar="STREAM_COUNT", help="run only the MQTT case")
    stream_count = parser.parse_args().mqtt
    rows = measure_mqtt_case(stream_count) if stream_count else chain(measure_zeromq_cases(), measure_mqtt_case(12))
    header = ["Streams", "Frames/s each", "Dropped", "Visits recognized", "Latency p50, ms", "Latency p95, ms"]
    header += ["Cores", "CPU ms per frame", "Decoding alone", "Stream processes, MB"]
    print_table(header, rows)


if __name__ == "__main__":
    main()
