"""The CPU time to read videos and photos and to walk a directory, compared with plain library calls."""

import os
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

import cv2
import numpy as np
from PIL import Image

from benchmarks.common.measurement import measure_time
from benchmarks.common.media import CLIP_SIZES, ENCODERS, decode_without_conversion, ensure_transcoded_clip, read_image
from benchmarks.common.paths import DATA_DIRECTORY, SITCOM_PATH
from benchmarks.common.reporting import Row, print_table
from streamer.media.chunks import plan_chunks
from streamer.media.decoder import ChunkReader
from streamer.media.discovery import walk_media_files
from streamer.media.image_io import configure_pillow
from streamer.media.photo import open_photo
from streamer.media.types import FULL_FRAME_BOX, Frame

ROUND_COUNT = 3
DETECTION_INTERVAL_S = 0.2
VIDEO_DETECTION_WIDTH_PX = 320
PHOTO_DETECTION_WIDTH_PX = 924
FACE_CROP_SIZE_PX = (208, 208)
FILE_COUNT = 50_000
EXCLUDE_PATTERNS = ("*.mov", "raw", "2019/drafts")


def measure_interleaved_cpu_ms(*functions: Callable[[], object]) -> list[float]:
    """Return the median CPU time of each of `functions`. They alternate, so that system load affects all equally."""
    rounds = [[measure_time(function).cpu_s for function in functions] for _ in range(ROUND_COUNT)]
    return [1000 * median(times_s) for times_s in zip(*rounds, strict=True)]


def render_detection_inputs(frame: Frame, width_px: int) -> None:
    """Render what face extraction needs: the full `frame` at `width_px`, and one face crop."""
    frame.render_region(FULL_FRAME_BOX, (width_px, width_px * frame.size_px[1] // frame.size_px[0]))
    frame.render_region((0.4, 0.2, 0.1, 0.1 * frame.size_px[0] / frame.size_px[1]), FACE_CROP_SIZE_PX)


def read_video(path: Path) -> None:
    """Decode and convert the video at `path` as a scan does, without running the models."""
    next_detection_s = 0.0
    for chunk in plan_chunks(path):
        for frame in ChunkReader(path, chunk, loop_filter=False):
            frame.render_thumbnail()
            if frame.time_s >= next_detection_s:
                render_detection_inputs(frame, VIDEO_DETECTION_WIDTH_PX)
                next_detection_s += DETECTION_INTERVAL_S


def measure_video(name: str, path: Path) -> Row:
    """Compare `read_video` with decoding every frame on one thread."""
    decode = partial(decode_without_conversion, path, multithreaded=False)
    baseline_ms, castlist_ms = measure_interleaved_cpu_ms(decode, partial(read_video, path))
    return [name, f"{baseline_ms:.0f}", f"{castlist_ms:.0f}", f"{castlist_ms / baseline_ms:.2f}"]


def measure_photo(name: str, path: Path) -> Row:
    """Compare `open_photo` and its conversions with a full decode and a resize."""

    def read_and_resize() -> None:
        image = read_image(path) if path.suffix == ".jpg" else np.asarray(Image.open(path))
        scale = PHOTO_DETECTION_WIDTH_PX / image.shape[1]
        cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)

    def read_photo() -> None:
        render_detection_inputs(open_photo(path)[1], PHOTO_DETECTION_WIDTH_PX)

    baseline_ms, castlist_ms = measure_interleaved_cpu_ms(read_and_resize, read_photo)
    file_mb = path.stat().st_size / 1e6
    return [name, f"{file_mb:.1f}", f"{baseline_ms:.0f}", f"{castlist_ms:.0f}", f"{castlist_ms / baseline_ms:.2f}"]


def measure_photos(directory: Path) -> list[Row]:
    """Measure a HEIC photo, and two JPEG copies of it that are written to `directory`."""
    heic_path = DATA_DIRECTORY / "devices" / "IMG_2682.heic"
    with Image.open(heic_path) as image:
        image.save(directory / "12.jpg", quality=95)
        image.resize((8064, 6048)).save(directory / "48.jpg", quality=95)
    paths = {"12 MP JPEG": directory / "12.jpg", "48 MP JPEG": directory / "48.jpg", "12 MP HEIC": heic_path}
    return [measure_photo(name, path) for name, path in paths.items()]


def measure_directory_walk(root: Path) -> Row:
    """Create FILE_COUNT empty files under `root`, and compare `walk_media_files` with `os.walk`."""
    for index in range(FILE_COUNT):
        (directory := root / str(index // 5000) / str(index // 100)).mkdir(parents=True, exist_ok=True)
        (directory / f"IMG_{index}.jpg").touch()
    times_ms = measure_interleaved_cpu_ms(
        lambda: [os.stat(f"{parent}/{name}") for parent, _, names in os.walk(root) for name in names],  # noqa: PTH116
        lambda: list(walk_media_files(root)),
        lambda: list(walk_media_files(root, EXCLUDE_PATTERNS)),
    )
    return [f"{time_ms:.0f}" for time_ms in times_ms]


def main() -> None:
    cv2.setNumThreads(1)
    configure_pillow()  # Registers the HEIC decoder for the baseline.
    paths = {f"{codec} {size}": ensure_transcoded_clip(codec, size) for codec in ENCODERS for size in CLIP_SIZES}
    paths["H.264 720p, 63 s, original"] = SITCOM_PATH
    header = ["Video", "Decoding (ms)", "castlist (ms)", "Ratio"]
    print_table(header, (measure_video(name, path) for name, path in paths.items()))
    with tempfile.TemporaryDirectory() as directory:
        print()
        print_table(["Photo", "MB", "Read and resize (ms)", "castlist (ms)", "Ratio"], measure_photos(Path(directory)))
    with tempfile.TemporaryDirectory() as directory:
        print()
        header = ["os.walk and stat (ms)", "castlist (ms)", f"With {len(EXCLUDE_PATTERNS)} exclusions (ms)"]
        print_table(header, [measure_directory_walk(Path(directory))])


if __name__ == "__main__":
    main()
