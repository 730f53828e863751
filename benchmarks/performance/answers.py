"""The latency from an answer to its published predictions, restart time and memory, over ZeroMQ in large libraries."""

import time

from benchmarks.common.libraries import create_temporary_library
from benchmarks.common.measurement import measure_time, read_peak_memory_mb
from benchmarks.common.reporting import Row, format_median_and_p95_ms, print_table
from streamer.client import Client

TRACK_COUNTS = (10_000, 100_000)
ANSWER_COUNT = 80
UNDO_COUNT = 20


def measure_answers(client: Client) -> tuple[list[float], list[float]]:
    """Return the times to fetch each question, and from each answer to its event, in seconds.

    Every answer has a new name. That is the slowest case, since the name is also matched against all hint texts.
    """
    question_times_s, answer_times_s = [], []
    events = client.events("prediction.changed")
    for index in range(ANSWER_COUNT):
        start_s = time.perf_counter()
        [question] = client.questions()
        answer_start_s = time.perf_counter()
        client.tag(question["track"], f"New person {index}")
        next(event for event in events if any(track["id"] == question["track"] for track in event["tracks"]))
        question_times_s.append(answer_start_s - start_s)
        answer_times_s.append(time.perf_counter() - answer_start_s)
    return question_times_s, answer_times_s


def measure_library(track_count: int) -> Row:
    """Measure the second start of a daemon on a synthetic library of `track_count` tracks."""
    with create_temporary_library(track_count) as castlist:
        with castlist.start_daemon() as daemon:
            daemon.client.questions()
        start_s = time.perf_counter()
        with castlist.start_daemon() as daemon:
            daemon.client.questions()
            startup_s = time.perf_counter() - start_s
            daemon.get_metrics()  # Waits for the HTTP server to load.
            question_times_s, answer_times_s = measure_answers(daemon.client)
            undo_times_s = [measure_time(daemon.client.undo).wall_s for _ in range(UNDO_COUNT)]
            latencies = map(format_median_and_p95_ms, (answer_times_s, question_times_s, undo_times_s))
            return [f"{track_count:,}", *latencies, f"{startup_s:.1f}", read_peak_memory_mb(daemon.process.pid)]


def main() -> None:
    header = ["Tracks", "Answer to event, ms", "Next question, ms", "Undo, ms", "Start to first question, s", "Peak MB"]
    print_table(header, map(measure_library, TRACK_COUNTS))


if __name__ == "__main__":
    main()
