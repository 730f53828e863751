"""Process-wide counters and stage timers, reported by `status` and the metrics."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

STAGES = ("decode", "shots", "detect", "embed")


@dataclass
class Counters:
    """Totals since the process started.

    Attributes:
        file_frame_count: Frames decoded from files.
        media_s: Duration of the indexed video, in seconds.
        media_bytes: Size of the indexed media.
        track_count: Tracks extracted from files and streams.
        lost_worker_count: Workers that crashed or exceeded a job's timeout.
        stage_seconds: Worker time by extraction stage (see `STAGES`).
        file_outcomes: Finished files by outcome: "done", "failed" or "skipped".
        stream_frame_count: Frames processed from live streams.
        visit_count: Visits that started in live streams.
        reconnect_count: Times that a live stream was lost.
        dropped_report_count: Stream reports that were discarded without being stored.
        on_timing: Receives the name and the duration in seconds of each block timed by `measure`.
    """

    file_frame_count: int = 0
    media_s: float = 0.0
    media_bytes: int = 0
    track_count: int = 0
    lost_worker_count: int = 0
    stage_seconds: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    file_outcomes: Counter[str] = field(default_factory=Counter)
    stream_frame_count: int = 0
    visit_count: int = 0
    reconnect_count: int = 0
    dropped_report_count: int = 0
    on_timing: Callable[[str, float], None] | None = None

    @contextmanager
    def measure(self, name: str) -> Iterator[None]:
        """Time the enclosed block and report its duration to `on_timing` under `name`."""
        start_s = time.perf_counter()
        try:
            yield
        finally:
            self.record_timing(name, time.perf_counter() - start_s)

    def record_timing(self, name: str, duration_s: float) -> None:
        """Report `duration_s` to `on_timing` under `name`."""
        if self.on_timing:
            self.on_timing(name, duration_s)


class StageTimer:
    """Accumulates the time spent in each extraction stage. Nested time counts only toward the innermost stage.

    Attributes:
        seconds: Elapsed seconds for each of `STAGES`.
    """

    def __init__(self) -> None:
        self.seconds = dict.fromkeys(STAGES, 0.0)
        self._stack: list[str] = []

    @contextmanager
    def measure(self, stage: str) -> Iterator[None]:
        """Add the duration of the enclosed block to `seconds[stage]`."""
        self._stack.append(stage)
        start_s = time.perf_counter()
        try:
            yield
        finally:
            elapsed_s = time.perf_counter() - start_s
            self.seconds[self._stack.pop()] += elapsed_s
            if self._stack:
                self.seconds[self._stack[-1]] -= elapsed_s
