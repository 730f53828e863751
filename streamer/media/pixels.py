"""Decodes an open Pillow image to 8-bit RGB within the memory budget."""

import math
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, Jpeg2KImagePlugin, TiffImagePlugin

from models.arrays import Pixels
from streamer.media.memory import check_memory_budget, fits_memory_budget
from streamer.media.photo_color import find_icc_transform
from streamer.media.types import Size

_STRIP_PIXELS = 1 << 20
_PILLOW_BYTES_PER_PIXEL = 4
# Cameras write 4:2:2 HEIF up to this size, which is therefore accepted although it exceeds the usual overhead.
_MAX_CAMERA_HEIF_PIXELS = 64_000_000
_AV1_CONFIGURATION_PATTERN = re.compile(rb"av1C\x81.(.)", re.DOTALL)
# More than 8 bits per sample, in the JP2 image header or in the SIZ marker of a codestream.
_DEEP_JPEG_2000_PATTERN = re.compile(rb"(?:ihdr.{10}|\A\xff\x4f\xff\x51.{38})[\x08-\x0f]", re.DOTALL)
_SAMPLES_PER_PIXEL_BY_CHROMA = {420: 1.5, 422: 2}


def decode_rgb(image: Image.Image, path: Path, header: bytes) -> Pixels:
    """Return the current page of `image` as (height, width, 3) RGB, with transparency over white.

    A large JPEG 2000 is decoded at half size. `header` is the start of the file `path`.

    Raises:
        LimitError: The decoder of this variant of the format would exceed the memory budget.
    """
    if image.format == "WEBP" and not getattr(image, "is_animated", False):
        return _decode_webp(image, path, header)
    if isinstance(image, Jpeg2KImagePlugin.Jpeg2KImageFile):
        # OpenJPEG keeps 32 bits per sample, and a copy of the tile.
        reduction = 0 if fits_memory_budget(image.size, 6 * len(image.getbands()) + _PILLOW_BYTES_PER_PIXEL) else 1
        if image.mode in ("RGB", "RGBA") and _DEEP_JPEG_2000_PATTERN.search(header):
            return _decode_deep_jpeg_2000(path, image.mode, reduction)
        image.reduce = reduction
    elif isinstance(image, TiffImagePlugin.TiffImageFile):
        check_memory_budget(image.size, _estimate_tiff_bytes_per_pixel(image), "a compressed TIFF in a single strip")
    elif image.format == "AVIF":
        check_memory_budget(image.size, _estimate_avif_bytes_per_pixel(image, header), "this type of AVIF")
    elif image.format == "HEIF" and (image.has_transparency_data or math.prod(image.size) > _MAX_CAMERA_HEIF_PIXELS):
        check_memory_budget(image.size, _estimate_heif_bytes_per_pixel(image), "this type of HEIF")
    image.load()
    transform = find_icc_transform(image, image.mode) if image.mode in ("CMYK", "L") else None

    def read_strip(top: int, bottom: int) -> Image.Image:
        strip = image.crop((0, top, image.width, bottom))
        return transform.apply(strip) if transform else strip

    return _convert_in_strips(image.size, read_strip)


def convert_array_to_rgb(samples: NDArray[Any]) -> Pixels:
    """Convert (height, width, channels) gray or RGB `samples`, with or without alpha, to 8-bit RGB."""
    height, width, channel_count = samples.shape
    if channel_count == 3 and samples.dtype == np.uint8:
        return samples
    samples = samples[..., 0] if channel_count == 1 else samples
    return _convert_in_strips((width, height), lambda top, bottom: Image.fromarray(samples[top:bottom]))


def _convert_in_strips(size_px: Size, read_strip: Callable[[int, int], Image.Image]) -> Pixels:
    """Convert a few rows at a time, because each step of the conversion copies its input."""
    width, height = size_px
    rgb, row_count = np.empty((height, width, 3), np.uint8), max(1, _STRIP_PIXELS // width)
    for top in range(0, height, row_count):
        rgb[top : top + row_count] = _convert_strip(read_strip(top, min(top + row_count, height)))
    return rgb


def _convert_strip(strip: Image.Image) -> Pixels:
    if strip.mode[0] in "IF":
        # Pillow would clip 16-bit and floating-point grayscale instead of scaling it.
        white_level = 1 if strip.mode == "F" else 65535
        strip = Image.fromarray(cv2.convertScaleAbs(np.asarray(strip, np.float32), alpha=255 / white_level))
    if strip.has_transparency_data:
        # A viewer does not show the color of transparent pixels, so no face may be detected in them.
        strip = Image.alpha_composite(Image.new("RGBA", strip.size, "white"), strip.convert("RGBA"))
    return np.asarray(strip if strip.mode == "RGB" else strip.convert("RGB"))


def _decode_webp(image: Image.Image, path: Path, header: bytes) -> Pixels:
    """Decode with OpenCV, directly into the result. Pillow's decoder holds three copies."""
    channel_count = len(image.getbands())
    plane_bytes = 4 if b"VP8L" in header or channel_count == 4 else 1
    file_bytes = 2 * path.stat().st_size / math.prod(image.size)
    check_memory_budget(image.size, channel_count + plane_bytes + file_bytes + 1, "this type of WebP")
    pixels = np.empty((image.height, image.width, channel_count), np.uint8)
    flags = cv2.IMREAD_UNCHANGED if channel_count == 4 else cv2.IMREAD_COLOR | cv2.IMREAD_IGNORE_ORIENTATION
    try:
        with path.open("rb") as file:  # OpenCV crashes on a name that is not UTF-8.
            result = cv2.imread(f"/dev/fd/{file.fileno()}", pixels, flags)
    except cv2.error:
        result = None
    if result is not pixels:
        # Pillow decodes what OpenCV does not, or else raises the error.
        check_memory_budget(image.size, 4 * _PILLOW_BYTES_PER_PIXEL, "this type of WebP")
        return _convert_in_strips(image.size, lambda top, bottom: image.crop((0, top, image.width, bottom)))
    cv2.cvtColor(pixels, cv2.COLOR_BGRA2RGBA if channel_count == 4 else cv2.COLOR_BGR2RGB, dst=pixels)
    return convert_array_to_rgb(pixels)


def _decode_deep_jpeg_2000(path: Path, mode: str, reduction: int) -> Pixels:
    """Decode with FFmpeg. Pillow's rounding to 8 bits overflows, which turns white into black."""
    decoder = av.CodecContext.create("jpeg2000", "r")
    decoder.thread_count, decoder.options = 1, {"lowres": str(reduction)}
    try:
        [frame] = [*decoder.decode(av.Packet(path.read_bytes())), *decoder.decode()]
    except (av.FFmpegError, ValueError) as error:
        raise OSError("the JPEG 2000 data is truncated or corrupt") from error
    assert isinstance(frame, av.VideoFrame)
    return convert_array_to_rgb(frame.to_ndarray(format="rgb24" if mode == "RGB" else "rgba"))


def _estimate_tiff_bytes_per_pixel(image: TiffImagePlugin.TiffImageFile) -> float:
    """libtiff holds one strip or tile, both compressed and decompressed."""
    if not image.use_load_libtiff:
        return _PILLOW_BYTES_PER_PIXEL
    tags = image.tag_v2
    row_count = tags.get(ExifTags.Base.TileLength) or min(tags.get(ExifTags.Base.RowsPerStrip, 1 << 32), image.height)
    block_pixels = row_count * tags.get(ExifTags.Base.TileWidth, image.width)
    pixel_bytes = max(tags.get(ExifTags.Base.BitsPerSample, (1,))) * tags.get(ExifTags.Base.SamplesPerPixel, 1) / 8
    compressed_bytes = max(tags.get(ExifTags.Base.TileByteCounts) or tags.get(ExifTags.Base.StripByteCounts, (0,)))
    return float(_PILLOW_BYTES_PER_PIXEL + (block_pixels * pixel_bytes + compressed_bytes) / math.prod(image.size))


def _estimate_avif_bytes_per_pixel(image: Image.Image, header: bytes) -> float:
    """libavif holds the YUV planes, the RGB image and a copy of it."""
    flags = match[1][0] if (match := _AV1_CONFIGURATION_PATTERN.search(header)) else 0x40
    channel_count = len(image.getbands())
    sample_count = {0x0C: 1.5, 0x08: 2}.get(flags & 0x0C, 3) + (channel_count == 4)
    return sample_count * (2 if flags & 0x40 else 1) + 2 * channel_count + 1.25


def _estimate_heif_bytes_per_pixel(image: Image.Image) -> float:
    """libheif converts the common 4:2:0 directly, and anything else through planar RGB."""
    channel_count, sample_bytes = len(image.getbands()), 1 if image.info.get("bit_depth", 8) <= 8 else 2
    sample_count = _SAMPLES_PER_PIXEL_BY_CHROMA.get(image.info.get("chroma", 444), 3) + (channel_count == 4)
    if sample_count == 1.5:
        return 7.5
    return (sample_count + channel_count) * sample_bytes + channel_count + 1
