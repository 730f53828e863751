"""Synthetic images that encode their frame number or known colors, and real encoders to write them as video."""

import os
from fractions import Fraction
from typing import NamedTuple

import av
import numpy as np

from streamer.media.chunks import plan_chunks
from streamer.media.decoder import ChunkReader
from streamer.media.types import FULL_FRAME_BOX

FRAME_RATE = 25
FRAME_NUMBER_BITS = 10
# BGR of the chart's quadrants, clockwise from the top left: skin, foliage, sky and gray.
CHART_COLORS = np.array([[120, 150, 200], [60, 140, 70], [200, 130, 80], [90, 90, 90]])
FAST_ENCODER_OPTIONS = {
    "libx264": {"preset": "veryfast"},
    "libx265": {"preset": "ultrafast", "x265-params": "log-level=none:pools=none"},
    "libvpx": {"deadline": "realtime", "cpu-used": "8"},
    "libvpx-vp9": {"deadline": "realtime", "cpu-used": "8"},
    "libsvtav1": {"preset": "12", "svtav1-params": "lp=1"},
}


class DecodedVideo(NamedTuple):
    """The result of `decode_video`."""

    times_s: np.ndarray
    values: list  # One for each frame.
    corruptions: list[str]  # One for each corrupt chunk.


def generate_numbered_images(count, size_px=(160, 96), start=0):
    """Yield BGR images whose top quarter is a bar code of the frame number, counted from `start`."""
    width_px, height_px = size_px
    for frame_number in range(start, start + count):
        image = np.full((height_px, width_px, 3), 128, np.uint8)
        bits = (frame_number >> (np.arange(width_px) * FRAME_NUMBER_BITS // width_px)) & 1
        image[: height_px // 4] = (64 + 128 * bits)[:, None]
        yield image


def generate_noisy_images(count, size_px=(160, 96), start=0):
    """Yield numbered images with a band of noise, so that frame data instead of headers dominates the file size."""
    rng = np.random.default_rng(start)
    for image in generate_numbered_images(count, size_px, start):
        image[-32:] = rng.integers(96, 160, (32, size_px[0], 1))
        yield image


def read_frame_number(frame):
    """Decode the bar code of a `Frame` made from a numbered image."""
    bits = frame.render_region((0, 0.05, 1, 0.1), (FRAME_NUMBER_BITS * 3, 1))[0, 1::3, 1] > 128
    return int(bits @ (1 << np.arange(FRAME_NUMBER_BITS)))


def create_color_chart(size_px=(160, 96)):
    """Return a BGR image with four quadrants in `CHART_COLORS`."""
    width_px, height_px = size_px
    quadrants = CHART_COLORS[[[0, 1], [3, 2]]].astype(np.uint8)
    return quadrants[np.arange(height_px) * 2 // height_px][:, np.arange(width_px) * 2 // width_px]


def read_chart_colors(frame):
    """Return the (4, 3) BGR of the quadrants of a `Frame`, in the order of `CHART_COLORS`."""
    return frame.render_region(FULL_FRAME_BOX, (16, 16))[[3, 3, 12, 12], [3, 12, 12, 3]].astype(int)


def write_video(
    path,
    images,
    codec="libx264",
    *,
    pix_fmt="yuv420p",
    rate=FRAME_RATE,
    times_s=None,
    options=(),
    muxer=None,
    muxer_options=(),
    tags=(),
    display_rotation=None,
    audio_duration_s=0,
    **encoder_attributes,
):
    """Encode `images`, which are BGR arrays or `av.VideoFrame`s, and return `path`.

    `display_rotation` is (degrees,) or (degrees, horizontal flip). `audio_duration_s` adds a silent audio stream.
    """
    with av.open(str(path), "w", format=muxer, options=dict(muxer_options)) as container:
        container.metadata.update(tags)
        stream = container.add_stream(
            codec, rate=rate, options={**FAST_ENCODER_OPTIONS.get(codec, {}), **dict(options)}
        )
        audio_stream = container.add_stream("aac", rate=8000, layout="mono") if audio_duration_s else None
        context = stream.codec_context
        context.pix_fmt, context.thread_count = pix_fmt, 1
        context.time_base = time_base = 1 / Fraction(rate) if times_s is None else Fraction(1, 1000)
        for name, value in encoder_attributes.items():
            setattr(context, name, value)
        if display_rotation:
            stream.set_display_rotation(*display_rotation)
        for index, image in enumerate(images):
            frame = image if isinstance(image, av.VideoFrame) else to_av_frame(image, pix_fmt)
            if index == 0:
                context.width, context.height = frame.width, frame.height
            frame.time_base, frame.pts = time_base, index if times_s is None else round(times_s[index] * 1000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
        if codec == "libsvtav1":  # As root, it gives this thread a real-time policy, which starves the other tests.
            os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))
        if audio_stream:
            write_silence(container, audio_stream, audio_duration_s)
    return path


def write_silence(container, stream, duration_s):
    """Encode silence into the mono audio `stream`, and flush it."""
    frame = av.AudioFrame.from_ndarray(np.zeros((1, int(duration_s * stream.cctx.rate)), np.float32), "fltp", "mono")
    frame.rate, frame.pts = stream.cctx.rate, 0
    container.mux(stream.encode(frame) + stream.encode())


def decode_video(path, get_value=read_frame_number, **reader_options):
    """Decode every chunk of the video, and apply `get_value` to each frame."""
    times_s, values, corruptions = [], [], []
    for chunk in plan_chunks(path):
        reader = ChunkReader(path, chunk, **reader_options)
        for frame in reader:
            times_s.append(frame.time_s)
            values.append(get_value(frame))
        if reader.corruption:
            corruptions.append(reader.corruption)
    return DecodedVideo(np.array(times_s), values, corruptions)


def to_av_frame(bgr, pix_fmt, matrix=None, color_range=None):
    """Convert a BGR image. `matrix` and `color_range` default to what a player assumes for untagged video."""
    frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(bgr), format="bgr24")
    matrix = matrix or ("ITU709" if frame.height > 576 else "ITU601")
    color_range = color_range or ("JPEG" if pix_fmt.startswith(("yuvj", "gray", "rgb", "bgr")) else "MPEG")
    return frame.reformat(format=pix_fmt, dst_colorspace=matrix, dst_color_range=color_range, threads=1)


def to_hdr_frame(bgr, transfer):
    """Map an SDR image into a PQ (16) or HLG (18) signal with white at 203 nits, as in ITU-R BT.2408."""
    to_bt2020 = np.array([[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]], np.float32)
    luma_weights = np.array([0.2627, 0.6780, 0.0593], np.float32)
    nits = 203 * (bgr[..., ::-1] / np.float32(255)) ** 2.4 @ to_bt2020.T + 1e-6
    if transfer == 16:
        power = (nits / 10_000) ** (2610 / 16384)
        signal = ((3424 / 4096 + 2413 / 128 * power) / (1 + 2392 / 128 * power)) ** (2523 / 32)
    else:
        scene = nits / 1000 * (nits @ luma_weights / 1000)[..., None] ** (-0.2 / 1.2)
        log_segment = 0.17883277 * np.log(np.maximum(12 * scene - 0.28466892, 1e-6)) + 0.55991073
        signal = np.where(scene <= 1 / 12, np.sqrt(3 * scene), log_segment)
    y = signal @ luma_weights
    u, v = (signal[..., 2] - y) / 1.8814, (signal[..., 0] - y) / 1.4746
    return to_10_bit_frame(np.stack([64 + 876 * y, 512 + 896 * u, 512 + 896 * v]))


def to_10_bit_frame(planes):
    """Convert (3, height, width) 10-bit YUV code values to a yuv420p10le frame."""
    samples = np.moveaxis(planes * 64, 0, -1).astype(np.uint16)
    frame = av.VideoFrame.from_ndarray(samples, "yuv444p16le", channel_last=True)
    return frame.reformat(format="yuv420p10le", threads=1)


def write_multi_stream_video(path, images_by_stream, default_index):
    """Write one H.264 stream per iterable of BGR images. Only the stream `default_index` has the default flag."""
    images_by_stream = [list(images) for images in images_by_stream]
    with av.open(path, "w") as container:
        for index, images in enumerate(images_by_stream):
            stream = container.add_stream("libx264", FRAME_RATE, {"preset": "ultrafast"})
            stream.cctx.height, stream.cctx.width = images[0].shape[:2]
            stream.disposition = av.stream.Disposition(index == default_index)
        for stream, images in zip(container.streams.video, images_by_stream, strict=True):
            for image in images:
                container.mux(stream.encode(av.VideoFrame.from_ndarray(image, "bgr24")))
            container.mux(stream.encode())
    return path
