"""Generates videos and photos from the evaluation data."""

import itertools
from collections.abc import Iterable, Iterator
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import av
import cv2
import numpy as np

from benchmarks.common.paths import CACHE_DIRECTORY, DATA_DIRECTORY, SITCOM_PATH
from models.arrays import Pixels
from streamer.files import write_atomically


class ClipSize(NamedTuple):
    """The resolution and length of a transcoded clip."""

    width_px: int
    height_px: int
    frame_count: int


CLIP_FRAME_RATE = 24
CLIP_SIZES = {"288p": ClipSize(512, 288, 240), "1080p": ClipSize(1920, 1080, 72), "4K": ClipSize(3840, 2160, 24)}
ENCODERS = {
    "H.264": ("libx264", {"preset": "veryfast"}),
    "HEVC": ("libx265", {"preset": "superfast", "x265-params": "log-level=none"}),
    "VP9": ("libvpx-vp9", {"deadline": "realtime", "cpu-used": "8", "crf": "34", "b": "0"}),
}


def read_image(path: Path) -> Pixels:
    """Return the image at `path` as (height, width, 3) BGR."""
    return np.asarray(cv2.imread(path), np.uint8)


def decode_without_conversion(path: Path, *, multithreaded: bool) -> int:
    """Decode every frame of the video at `path`, as a baseline, and return the frame count."""
    with av.open(path) as container:
        if multithreaded:
            container.streams.video[0].thread_type = "AUTO"
        else:
            container.streams.video[0].thread_count = 1
        return sum(1 for _ in container.decode(video=0))


def ensure_video(path: Path, images: Iterable[Pixels], frame_rate: Fraction | int = 25) -> Path:
    """Encode BGR `images` as H.264, unless `path` exists, in which case they are not read. Return `path`."""
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with write_atomically(path) as temporary_path, av.open(temporary_path, "w", format="mp4") as output:
            stream = output.add_stream("libx264", frame_rate, {"preset": "veryfast"})
            for index, image in enumerate(images):
                if index == 0:
                    stream.height, stream.width = image.shape[:2]
                output.mux(stream.encode(av.VideoFrame.from_ndarray(image, "bgr24")))
            output.mux(stream.encode())
    return path


def ensure_transcoded_clip(codec: str, resolution: str) -> Path:
    """Return the path of the start of the sitcom in `codec` (a key of ENCODERS) at `resolution` (of CLIP_SIZES)."""
    path = CACHE_DIRECTORY / "transcoded" / f"{codec}-{resolution}.mp4"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        size, (encoder_name, options) = CLIP_SIZES[resolution], ENCODERS[codec]
        with (
            av.open(SITCOM_PATH) as source,
            write_atomically(path) as temporary_path,
            av.open(temporary_path, "w", format="mp4") as output,
        ):
            stream = output.add_stream(encoder_name, CLIP_FRAME_RATE, options)
            assert isinstance(stream, av.VideoStream)
            stream.width, stream.height = size.width_px, size.height_px
            for frame in itertools.islice(source.decode(video=0), size.frame_count):
                frame.pict_type = av.video.frame.PictureType.NONE
                output.mux(stream.encode(frame))
            output.mux(stream.encode())
    return path


def ensure_underexposed_video(source_path: Path, gain: float) -> Path:
    """Return the path of a copy of `source_path` whose pixel values are multiplied by `gain`, with sensor noise."""

    def generate_images(container: av.container.InputContainer) -> Iterator[Pixels]:
        rng = np.random.default_rng(0)
        for frame in container.decode(video=0):
            noise = rng.normal(0, 1.5, (frame.height, frame.width, 1))
            yield (frame.to_ndarray(format="bgr24") * gain + noise).round().clip(0, 255).astype(np.uint8)

    with av.open(source_path) as container:
        frame_rate = container.streams.video[0].average_rate
        assert frame_rate
        path = CACHE_DIRECTORY / "underexposed" / f"{source_path.stem}-{gain}.mp4"
        return ensure_video(path, generate_images(container), Fraction(frame_rate.numerator, frame_rate.denominator))


def write_looped_video(source_path: Path, output_path: Path, repeat_count: int) -> Path:
    """Remux the video of `source_path` `repeat_count` times, and return `output_path`.

    The file name is stored as the title, so that two outputs never have the same content hash.
    """
    with av.open(source_path) as source, av.open(output_path, "w") as output:
        output.metadata["title"] = output_path.stem
        video = source.streams.video[0]
        stream = output.add_stream_from_template(video)
        source_packets = [packet for packet in source.demux(video) if packet.size]
        assert video.duration and video.time_base
        for offset in range(0, repeat_count * video.duration, video.duration):
            for source_packet in source_packets:
                packet = av.Packet(bytes(source_packet))
                packet.pts, packet.dts = (source_packet.pts or 0) + offset, (source_packet.dts or 0) + offset
                packet.stream, packet.time_base, packet.is_keyframe = stream, video.time_base, source_packet.is_keyframe
                output.mux(packet)
    return output_path


def encode_large_photos() -> list[bytes]:
    """Return each group photo as a 12-megapixel JPEG, with enough noise to reach the file size of a phone's."""
    noise = np.random.default_rng(0).integers(0, 12, (3000, 4000, 1), np.uint8).repeat(3, axis=2)
    jpegs = []
    for image in map(read_image, sorted((DATA_DIRECTORY / "photos").glob("*.jpg"))):
        width_px = min(image.shape[1], image.shape[0] * 4 // 3)
        crop = image[: width_px * 3 // 4, (image.shape[1] - width_px) // 2 :][:, :width_px]
        upscaled = cv2.add(cv2.resize(crop, (4000, 3000), interpolation=cv2.INTER_CUBIC), noise)
        jpegs.append(cv2.imencode(".jpg", upscaled, [cv2.IMWRITE_JPEG_QUALITY, 92])[1].tobytes())
    return jpegs


def write_unique_jpeg(jpeg: bytes, output_path: Path) -> Path:
    """Write `jpeg` with the file name in a comment segment, for a unique content hash. Return `output_path`."""
    comment = output_path.stem.encode()
    output_path.write_bytes(jpeg[:2] + b"\xff\xfe" + (2 + len(comment)).to_bytes(2) + comment + jpeg[2:])
    return output_path
