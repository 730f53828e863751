"""Runs and measures `castlist scan`."""

import subprocess
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import psutil

from benchmarks.common.measurement import Timing, list_process_tree, read_cpu_time_s
from benchmarks.common.paths import MODELS_DIRECTORY
from streamer.protocol.replies import ExportedSource
from tests.support.daemon import Castlist

POLL_INTERVAL_S = 0.2


class ScanResult(NamedTuple):
    """The cost of a scan, summed over all of its processes, and its JSON export."""

    timing: Timing
    peak_memory_mb: float  # Resident size.
    sources: list[ExportedSource]


def run_scan(path: Path) -> ScanResult:
    """Index `path` into a new library, with the installed command and the default settings."""
    with TemporaryDirectory() as library:
        castlist = Castlist(library, models=MODELS_DIRECTORY)
        cpu_s_by_pid: dict[int, float] = {}
        start_s, peak_bytes = time.perf_counter(), 0
        process = subprocess.Popen(
            castlist.build_command("scan", path), env=castlist.build_environment(), stdout=subprocess.DEVNULL
        )
        while process.poll() is None:
            with suppress(psutil.Error):
                tree = list_process_tree(process.pid)
                cpu_s_by_pid |= {member.pid: read_cpu_time_s(member) for member in tree}
                peak_bytes = max(peak_bytes, sum(member.memory_info().rss for member in tree))
            with suppress(subprocess.TimeoutExpired):
                process.wait(POLL_INTERVAL_S)
        timing = Timing(time.perf_counter() - start_s, sum(cpu_s_by_pid.values()))
        if process.returncode:
            raise SystemExit(f"castlist scan {path} exited with code {process.returncode}")
        return ScanResult(timing, peak_bytes / 1e6, castlist.export_sources())
