"""The time of commands from start to exit, by library size."""

import shutil
import subprocess
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from statistics import median

from benchmarks.common.libraries import create_temporary_library, warm_up_daemon
from benchmarks.common.measurement import measure_time
from benchmarks.common.paths import DATA_DIRECTORY
from benchmarks.common.reporting import Row, print_table
from streamer.hints.sidecars import read_sidecar_fingerprint
from streamer.library import hints, source_states
from streamer.library.database import Database
from streamer.media.discovery import walk_media_files
from tests.support.daemon import EXECUTABLE, Castlist
from tests.support.paths import PROJECT_ROOT

TRACK_COUNTS = (10_000, 100_000)
ROUND_COUNT = 3
UNCHANGED_FILE_COUNT = 50_000
PACK_SWITCH_PHOTO_COUNTS = (100, 1000)
COMMANDS = (
    ["status"],
    ["people"],
    ["find", "Person 0"],
    ["find", "Person 0", "--mode", "none"],
    ["people", "together"],
    ["tag", "1", "Ada"],
    ["export", "--format", "json"],
)


def measure_command_s(castlist: Castlist, *arguments: str | Path, round_count: int = ROUND_COUNT) -> float:
    """Return the median time of the command with `arguments`."""
    return median(measure_time(castlist.run, *arguments).wall_s for _ in range(round_count))


def measure_library_commands() -> Iterator[Row]:
    """Yield a row for each of COMMANDS: its time at each of TRACK_COUNTS, without and with a daemon."""
    columns = []
    for track_count in TRACK_COUNTS:
        with create_temporary_library(track_count) as castlist:
            columns.append([measure_command_s(castlist, *arguments) for arguments in COMMANDS])
            with castlist.start_daemon() as daemon:
                warm_up_daemon(daemon)
                columns.append([measure_command_s(castlist, *arguments) for arguments in COMMANDS])
    for arguments, times_s in zip(COMMANDS, zip(*columns, strict=True), strict=True):
        yield [f"`{' '.join(arguments)}`", *(f"{time_s:.2f}" for time_s in times_s)]


def mark_files_indexed(library: Path, directory: Path) -> None:
    """Insert the source rows that a scan of `directory` would produce. The scan itself would take an hour."""
    files = [(file_stat, read_sidecar_fingerprint(file_stat.path)) for file_stat in walk_media_files(directory)]
    with closing(Database(library)) as database, database.transaction() as tx:
        for (path, size_bytes, modified_ns), sidecar_fingerprint in files:
            source_id = source_states.create_source(tx, path, "photo", "indexing", size_bytes, modified_ns)
            hints.set_sidecar_fingerprint(tx, source_id, path, sidecar_fingerprint)
            source_states.set_content_hash(tx, source_id, str(source_id))
            source_states.mark_file_done(tx, source_id)


def measure_unchanged_scan_s() -> float:
    """Return the median time to scan a directory of UNCHANGED_FILE_COUNT indexed files."""
    with create_temporary_library() as castlist:
        directory = castlist.library.with_name("photos")
        for index in range(UNCHANGED_FILE_COUNT):
            (subdirectory := directory / str(index // 100)).mkdir(parents=True, exist_ok=True)
            (subdirectory / f"IMG_{index}.jpg").write_text(str(index))
        castlist.run("status")  # Creates the library.
        mark_files_indexed(castlist.library, directory)
        return measure_command_s(castlist, "scan", directory)


def measure_daemon_start_s() -> float:
    """Return the median time from `run` to the first question, on a library of one video."""
    with create_temporary_library() as castlist:
        castlist.run("scan", DATA_DIRECTORY / "video" / "talk.mp4")
        times_s = []
        for _ in range(ROUND_COUNT):
            start_s = time.perf_counter()
            with castlist.start_daemon() as daemon:
                daemon.client.questions()
                times_s.append(time.perf_counter() - start_s)
        return median(times_s)


def measure_pack_switch_s(photo_count: int) -> float:
    """Return the time to switch a library of `photo_count` LFW photos from the classic pack to sface."""
    with create_temporary_library() as castlist:
        (directory := castlist.library.with_name("photos")).mkdir()
        for path in sorted((DATA_DIRECTORY / "lfw").glob("*/*.jpg"))[:photo_count]:
            shutil.copy(path, directory / f"{path.parent.name}-{path.name}")
        castlist.run("scan", directory, pack="classic")
        return measure_command_s(castlist, "packs", "switch", "sface", round_count=1)


def measure_other_commands() -> Iterator[tuple[str, float]]:
    """Yield the description and the time in seconds of each remaining command."""
    timings = [measure_time(subprocess.run, [EXECUTABLE, "--help"], capture_output=True, check=True) for _ in range(5)]
    yield "`--help`", median(timing.wall_s for timing in timings)
    with create_temporary_library(TRACK_COUNTS[0]) as castlist:
        time_s = measure_command_s(castlist, "status", "--config", PROJECT_ROOT / "config.yaml")
        yield f"`status --config config.yaml`, {TRACK_COUNTS[0]:,} tracks, no daemon", time_s
    yield "`run` on a small library, to the first question", measure_daemon_start_s()
    yield f"`scan` of an unchanged directory of {UNCHANGED_FILE_COUNT:,} files", measure_unchanged_scan_s()
    for photo_count in PACK_SWITCH_PHOTO_COUNTS:
        yield f"`packs switch sface`, {photo_count:,} photos", measure_pack_switch_s(photo_count)


def main() -> None:
    columns = [f"{track_count:,} tracks, {mode}" for track_count in TRACK_COUNTS for mode in ("no daemon", "daemon")]
    print_table(["Seconds", *columns], measure_library_commands())
    print()
    print_table(["Command", "Seconds"], ([name, f"{time_s:.2f}"] for name, time_s in measure_other_commands()))


if __name__ == "__main__":
    main()
