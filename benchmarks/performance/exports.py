"""The cost of collecting hints per file, and the cost of exports by library size."""

import argparse
import subprocess
import time
import tracemalloc
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from benchmarks.common.libraries import create_temporary_library, open_service
from benchmarks.common.measurement import measure_time
from benchmarks.common.media import write_looped_video
from benchmarks.common.paths import DATA_DIRECTORY, SITCOM_PATH
from benchmarks.common.reporting import Row, print_table
from streamer.export.registry import Selection, export_selection
from streamer.hints.jobs import read_face_regions
from streamer.hints.name_matching import NameMatcher
from streamer.hints.texts import collect_texts
from streamer.media.video import probe_video

DEFAULT_TRACK_COUNTS = (10_000, 100_000)
NAME_COUNT = 5000
MP4_REPEAT_COUNTS = (1, 10)
# This search reads every source, and has a result in each.
SEARCH = Selection(people=["Person 0"], mode="none")
EXPORTS = {
    "json": ("json", Selection()),
    "csv": ("csv", Selection()),
    "csv of a search": ("csv", SEARCH),
    "edl of a search": ("edl", SEARCH),
    "otio of a search": ("otio", SEARCH),
}


def measure_mean_cpu_s[Input](function: Callable[[Input], object], inputs: Sequence[Input]) -> float:
    """Return the mean CPU time of `function` over `inputs`, after one call that completes its imports."""
    function(inputs[0])
    start_s = time.process_time()
    for value in inputs:
        function(value)
    return (time.process_time() - start_s) / len(inputs)


def measure_hint_steps() -> dict[str, float]:
    """Return the CPU time in seconds of each step of hint extraction, by description."""
    root = DATA_DIRECTORY / "lfw"
    photo_paths = sorted(root.glob("*/0001.jpg"))
    name_parts = [path.parent.name.split("_") for path in photo_paths]
    names = []
    for index in range(NAME_COUNT):
        shift, first_index = divmod(index, len(name_parts))
        names.append(f"{name_parts[first_index][0]} {name_parts[(index + shift) % len(name_parts)][-1]}")
    person_id_by_name = {name: person_id for person_id, name in enumerate(names)}
    matcher, titles = NameMatcher(person_id_by_name), [f"Show - {name} (part 2)" for name in names]
    return {
        "Collect a file's texts": measure_mean_cpu_s(partial(collect_texts, root=root, title=None), photo_paths),
        "Read a JPEG that has no face regions": measure_mean_cpu_s(read_face_regions, photo_paths),
        f"Match a title against {NAME_COUNT:,} names": measure_mean_cpu_s(matcher.find_mentions, titles),
        f"Build a matcher of {NAME_COUNT:,} names": measure_mean_cpu_s(NameMatcher, [person_id_by_name]),
    }


def measure_exports(track_count: int) -> Iterator[Row]:
    """Yield a row for each of EXPORTS on a synthetic library. Time and memory are those of this process only."""
    with create_temporary_library(track_count) as castlist, open_service(castlist.library) as service:
        output_path = castlist.library.with_name("output")
        for name, (format_name, selection) in EXPORTS.items():
            export = partial(export_selection, service.call, format_name, selection=selection)
            cpu_s = measure_mean_cpu_s(export, [output_path])
            tracemalloc.start()
            item_count = export(output_path).count
            peak_mb = tracemalloc.get_traced_memory()[1] / 1e6
            tracemalloc.stop()
            file_mb = output_path.stat().st_size / 1e6
            yield name, f"{track_count:,}", f"{item_count:,}", f"{cpu_s:.2f}", f"{file_mb:.1f}", f"{peak_mb:.0f}"


def measure_mp4_export(repeat_count: int) -> Row:
    """Export one person of the sitcom, looped `repeat_count` times, and encode the same duration with ffmpeg."""
    with create_temporary_library() as castlist:
        video_path = write_looped_video(SITCOM_PATH, castlist.library.with_name("input.mp4"), repeat_count)
        output_path = castlist.library.with_name("output.mp4")
        castlist.run("scan", video_path)
        longest_track = max(castlist.export_sources()[0]["tracks"], key=lambda track: track["end_s"] - track["start_s"])
        castlist.run("tag", longest_track["id"], "A")
        time_s = measure_time(
            castlist.run, "export", "--format", "mp4", "--person", "A", "--output", output_path
        ).wall_s
        duration_s = probe_video(output_path).duration_s
        command = ["ffmpeg", "-y", "-i", video_path, "-t", str(duration_s), "-preset", "veryfast", "-crf", "20"]
        baseline_s = measure_time(subprocess.run, [*command, output_path], check=True, capture_output=True).wall_s
        durations = f"{probe_video(video_path).duration_s:.0f} s", f"{duration_s:.0f} s"
        return [*durations, f"{time_s:.1f}", f"{baseline_s:.1f}", f"{time_s / baseline_s:.2f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("track_counts", nargs="*", type=int, default=DEFAULT_TRACK_COUNTS)
    track_counts = parser.parse_args().track_counts
    print_table(["Step", "CPU ms"], ([name, f"{1000 * cpu_s:.2f}"] for name, cpu_s in measure_hint_steps().items()))
    print()
    rows = (row for track_count in track_counts for row in measure_exports(track_count))
    print_table(["Format", "Tracks", "Sources, rows or clips", "CPU s", "File MB", "Peak Python heap MB"], rows)
    print()
    print_table(["Input", "Output", "castlist, s", "ffmpeg, s", "Ratio"], map(measure_mp4_export, MP4_REPEAT_COUNTS))


if __name__ == "__main__":
    main()
