"""Measures the time and memory of functions and processes."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import psutil


@dataclass(frozen=True)
class Timing:
    """Wall-clock time and CPU time."""

    wall_s: float
    cpu_s: float

    def __str__(self) -> str:
        return f"{self.wall_s:.1f} s ({self.cpu_s:.1f})"

    def __add__(self, other: Timing) -> Timing:
        return Timing(self.wall_s + other.wall_s, self.cpu_s + other.cpu_s)

    def __mul__(self, factor: float) -> Timing:
        return Timing(self.wall_s * factor, self.cpu_s * factor)


def run_timed[Result](function: Callable[..., Result], *args: object, **kwargs: object) -> tuple[Result, Timing]:
    """Return `function(*args, **kwargs)` and its timing. CPU time covers all threads of this process."""
    start_s, start_cpu_s = time.perf_counter(), time.process_time()
    result = function(*args, **kwargs)
    return result, Timing(time.perf_counter() - start_s, time.process_time() - start_cpu_s)


def measure_time(function: Callable[..., object], *args: object, **kwargs: object) -> Timing:
    """Return the timing of `function(*args, **kwargs)`."""
    return run_timed(function, *args, **kwargs)[1]


def list_process_tree(pid: int) -> list[psutil.Process]:
    """Return the process `pid`, followed by its descendants."""
    root = psutil.Process(pid)
    return [root, *root.children(recursive=True)]


def read_cpu_time_s(process: psutil.Process) -> float:
    """Return the user and system time of `process`, without its children."""
    times = process.cpu_times()
    return times.user + times.system


def read_peak_memory_mb(pid: int) -> int:
    """Return the peak resident size of the process `pid` in MiB. Requires Linux."""
    status = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    return int(status["VmHWM"].split()[0]) // 1024
