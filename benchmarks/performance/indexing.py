"""The time of `castlist scan`, compared with OpenCV's face pipeline and with decoding alone."""

import argparse
import itertools
import tempfile
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

import av
import numpy as np

from benchmarks.common.measurement import Timing, measure_time
from benchmarks.common.media import (
    CLIP_FRAME_RATE,
    CLIP_SIZES,
    decode_without_conversion,
    encode_large_photos,
    ensure_transcoded_clip,
    ensure_video,
    read_image,
    write_looped_video,
    write_unique_jpeg,
)
from benchmarks.common.paths import CACHE_DIRECTORY, DATA_DIRECTORY, SITCOM_PATH
from benchmarks.common.reporting import Row, print_table
from benchmarks.common.scan import run_scan
from benchmarks.performance.opencv_baseline import OpenCvBaseline
from models.arrays import Pixels

VIDEO_CACHE_DIRECTORY = CACHE_DIRECTORY / "indexing"
FILE_COUNT = 1000
# The baselines cost the same for each file of a directory and each repetition of a loop, so they run on a subset.
BASELINE_FILE_COUNT = 100
FORMATS = [  # Codec, resolution and duration in seconds.
    ("H.264", "288p", 120),
    ("H.264", "1080p", 60),
    ("HEVC", "1080p", 60),
    ("VP9", "1080p", 60),
    ("H.264", "4K", 30),
]


def compare_scan(name: str, scan_path: Path, baseline_paths: list[Path], baseline_scale: float) -> Row:
    """Scan `scan_path`, and run the baselines on `baseline_paths`, which are 1 / `baseline_scale` of its work.

    The baselines run before and after the scan, and are averaged, because the machine's speed drifts.
    """
    opencv, is_video = OpenCvBaseline(), baseline_paths[0].suffix == ".mp4"
    baselines: list[Callable[[Path], object]] = [opencv.process_photo]
    if is_video:
        baselines = [opencv.process_video, partial(decode_without_conversion, multithreaded=True)]

    def measure_baselines() -> list[Timing]:
        return [sum((measure_time(run, path) for path in baseline_paths), Timing(0, 0)) for run in baselines]

    before, scan, after = measure_baselines(), run_scan(scan_path), measure_baselines()
    timings = [(first + second) * (baseline_scale / 2) for first, second in zip(before, after, strict=True)]
    opencv_timing, decode_timing = timings[0], timings[1] if is_video else None
    return [
        name,
        scan.timing,
        opencv_timing,
        decode_timing or "",
        f"{opencv_timing.wall_s / scan.timing.wall_s:.1f}x",
        f"{scan.timing.wall_s / decode_timing.wall_s:.2f}x" if decode_timing else "",
        f"{scan.peak_memory_mb:.0f} MB",
        sum(len(source["tracks"]) for source in scan.sources),
    ]


def compare_looped_video(name: str, path: Path, repeat_count: int, baseline_repeat_count: int, directory: Path) -> Row:
    """Run `compare_scan` on loops of the video at `path`, which are written to `directory`."""
    baseline_path = write_looped_video(path, directory / "baseline.mp4", baseline_repeat_count)
    scan_path = write_looped_video(path, directory / "loop.mp4", repeat_count)
    return compare_scan(name, scan_path, [baseline_path], repeat_count / baseline_repeat_count)


def _measure_sitcom(directory: Path) -> Iterator[Row]:
    yield compare_looped_video("Sitcom, 720p, 317 s", SITCOM_PATH, 5, 1, directory)


def _measure_formats(directory: Path) -> Iterator[Row]:
    for codec, resolution, duration_s in FORMATS:
        name, path = f"{codec}, {resolution}, {duration_s} s", ensure_transcoded_clip(codec, resolution)
        repeat_count = duration_s * CLIP_FRAME_RATE // CLIP_SIZES[resolution].frame_count
        yield compare_looped_video(name, path, repeat_count, repeat_count // 5, directory)


def _measure_scenes(directory: Path) -> Iterator[Row]:
    yield compare_looped_video("Landscapes, 360p, 356 s", DATA_DIRECTORY / "shots" / "climate.mp4", 5, 1, directory)
    crowd_path = ensure_video(VIDEO_CACHE_DIRECTORY / "crowd.mp4", _render_crowd())
    yield compare_looped_video("Crowd of 40, 1080p, 60 s", crowd_path, 15, 1, directory)


def _measure_long_video(directory: Path) -> Iterator[Row]:
    """Compared with the 60 s file in FORMATS, this shows whether memory grows with duration."""
    yield compare_looped_video("H.264, 1080p, 600 s", ensure_transcoded_clip("H.264", "1080p"), 200, 4, directory)


def _measure_clips(directory: Path) -> Iterator[Row]:
    clips = [
        ensure_video(VIDEO_CACHE_DIRECTORY / f"clip{index}.mp4", _read_sitcom_excerpt(3 * index), CLIP_FRAME_RATE)
        for index in range(20)
    ]
    paths = [
        write_looped_video(clips[index % len(clips)], directory / f"{index}.mp4", 1) for index in range(FILE_COUNT)
    ]
    name = f"{FILE_COUNT:,} clips of 2 s, 360p"
    yield compare_scan(name, directory, paths[:BASELINE_FILE_COUNT], FILE_COUNT / BASELINE_FILE_COUNT)


def _measure_photos(directory: Path) -> Iterator[Row]:
    jpegs = encode_large_photos()
    paths = [write_unique_jpeg(jpegs[index % len(jpegs)], directory / f"{index}.jpg") for index in range(FILE_COUNT)]
    name = f"{FILE_COUNT:,} group photos of 12 MP"
    yield compare_scan(name, directory, paths[:BASELINE_FILE_COUNT], FILE_COUNT / BASELINE_FILE_COUNT)


def _read_sitcom_excerpt(start_s: int) -> Iterator[Pixels]:
    """Yield two seconds of the sitcom at 360p, from the keyframe at or before `start_s`."""
    with av.open(SITCOM_PATH) as container:
        container.seek(start_s * av.time_base)
        for frame in itertools.islice(container.decode(video=0), 2 * CLIP_FRAME_RATE):
            yield np.asarray(frame.to_ndarray(width=640, height=360, format="bgr24"), np.uint8)


def _render_crowd() -> Iterator[Pixels]:
    """Yield four seconds of a 1080p grid of 40 portraits, each of which oscillates horizontally."""
    directories = sorted((DATA_DIRECTORY / "lfw").iterdir())[:40]
    portraits = [read_image(min(directory.glob("*.jpg"))) for directory in directories]
    for phase in np.linspace(0, 2 * np.pi, 100, endpoint=False):
        image = np.full((1080, 1920, 3), 90, np.uint8)
        for index, portrait in enumerate(portraits):
            left, top = 40 + index % 8 * 240 + round(30 * np.sin(phase + index)), 28 + index // 8 * 216
            image[top : top + 160, left : left + 160] = portrait
        yield image


CASES = {
    "sitcom": _measure_sitcom,
    "formats": _measure_formats,
    "scenes": _measure_scenes,
    "memory": _measure_long_video,
    "clips": _measure_clips,
    "photos": _measure_photos,
}


def run_cases(names: Iterable[str]) -> Iterator[Row]:
    """Yield the rows of the CASES with `names`, each run in a temporary directory."""
    run_scan(DATA_DIRECTORY / "photos")  # Caches the optimized models and the numba kernels.
    for name in names:
        with tempfile.TemporaryDirectory() as directory:
            yield from CASES[name](Path(directory))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", choices=CASES, help="default: all")
    names = parser.parse_args().cases or CASES
    header = ["Input", "castlist (CPU s)", "OpenCV (CPU s)", "Decoding (CPU s)", "Speedup over OpenCV"]
    print_table([*header, "Relative to decoding", "Memory", "Tracks"], run_cases(names))


if __name__ == "__main__":
    main()
