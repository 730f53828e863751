"""Measures the time from a seek to the first frame in Chromium, in one-hour videos that need transcoding."""

import os
import subprocess
from contextlib import closing
from pathlib import Path

import numpy as np
from playwright.sync_api import Page

from benchmarks.common.libraries import create_temporary_library, open_service
from benchmarks.common.measurement import list_process_tree, read_cpu_time_s
from benchmarks.common.paths import CACHE_DIRECTORY, SITCOM_PATH
from benchmarks.common.reporting import Row, print_table
from streamer.library import source_states
from streamer.media.chunks import plan_chunks
from streamer.media.video import probe_video
from tests.support.browser import launch_chromium, open_view
from tests.support.site import Site

DURATION_S = 3600
LOOP_S = 10
SEEK_COUNT = 6
# By description: the suffix, and the arguments of ffmpeg.
FORMATS = {
    "DVD: MPEG-2 576i, AC-3": (".vob", "-s 720x576 -r 25 -aspect 16:9 -c:v mpeg2video -flags +ilme+ildct -c:a ac3"),
    "AVCHD: H.264 1080i, AC-3": (
        ".mts",
        "-s 1920x1080 -r 25 -c:v libx264 -preset ultrafast -flags +ildct -g 12 -b:v 3M -c:a ac3",
    ),
    "HEVC 1080p, a keyframe every 10 s": (
        ".mkv",
        "-s 1920x1080 -c:v libx265 -preset ultrafast -x265-params scenecut=0:log-level=none -c:a aac",
    ),
}
SEEK_SCRIPT = """(video, timeS) => new Promise((resolve) => {
    const startMs = performance.now();
    video.addEventListener("seeked", () => resolve((performance.now() - startMs) / 1000), { once: true });
    video.currentTime = timeS;
})"""


def ensure_long_video(suffix: str, arguments: str) -> Path:
    """Return a cached video that repeats LOOP_S seconds of the sitcom clip, with a tone."""
    path, loop_path = (CACHE_DIRECTORY / "playback" / f"{stem}{suffix}" for stem in ("long", "loop"))
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        inputs = ["-i", str(SITCOM_PATH), "-f", "lavfi", "-i", "sine=r=48000", "-t", str(LOOP_S)]
        subprocess.run(["ffmpeg", "-v", "fatal", "-y", *inputs, *arguments.split(), loop_path], check=True)
        loop = ["-stream_loop", "-1", "-i", str(loop_path), "-t", str(DURATION_S), "-c", "copy"]
        subprocess.run(["ffmpeg", "-v", "fatal", *loop, path], check=True)
    return path


def register_video(library: Path, path: Path) -> int:
    """Store `path` as an indexed video without faces, because playback does not depend on them."""
    info = probe_video(path, end_s=plan_chunks(path)[-1].end_s)
    with open_service(library) as service, service.context.database.transaction() as tx:
        source_id = source_states.create_source(tx, str(path), "video", "done")
        sql = "UPDATE sources SET width_px = ?, height_px = ?, duration_s = ?, size_bytes = ?, modified_ns = ?"
        tx.execute(sql, info.width_px, info.height_px, info.duration_s, path.stat().st_size, path.stat().st_mtime_ns)
    return source_id


def measure_seeks(page: Page, description: str, path: Path) -> Row:
    """Return the median and the maximum of each seek's wall time, and of the CPU time of all processes in it."""
    with create_temporary_library() as castlist:
        source_id = register_video(castlist.library, path)
        with closing(Site(castlist)) as site:
            open_view(page, site, "video", id=source_id)
            video, timings_s = page.locator("video"), []
            for time_s in np.random.default_rng(0).uniform(0, DURATION_S - LOOP_S, SEEK_COUNT).tolist():
                wait_until_buffered(page)
                start_cpu_s = measure_total_cpu_s()
                timings_s.append((video.evaluate(SEEK_SCRIPT, time_s), measure_total_cpu_s() - start_cpu_s))
            page.goto("about:blank")
    return description, *(f"{np.median(column):.2f} / {max(column):.2f}" for column in np.transpose(timings_s))


def wait_until_buffered(page: Page) -> None:
    """Wait until the paused player has stopped loading."""
    script = """video => video.readyState > 1 && Array.from({ length: video.buffered.length }).some((_, index) =>
        video.buffered.start(index) <= video.currentTime && video.buffered.end(index) >= video.currentTime + 3)"""
    while not page.locator("video").evaluate(script):
        page.wait_for_timeout(200)


def measure_total_cpu_s() -> float:
    """Return the CPU time of the daemon, its workers and the browser."""
    return sum(map(read_cpu_time_s, list_process_tree(os.getpid())[1:]))


def main() -> None:
    with launch_chromium() as browser:
        page = browser.new_page()
        page.set_default_timeout(120_000)
        rows = (measure_seeks(page, name, ensure_long_video(*options)) for name, options in FORMATS.items())
        print_table(("Video", "Seek, median / maximum (s)", "CPU time (s)"), rows)


if __name__ == "__main__":
    main()
