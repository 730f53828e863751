"""A decoded photo that renders regions at any scale, and decodes a JPEG again where one needs more resolution."""

from typing import NamedTuple, Self

import cv2
import numpy as np
import simplejpeg

from models.arrays import Pixels
from streamer.media.color import bgr_to_yuv
from streamer.media.photo_color import ColorConversion
from streamer.media.transform import Plane, render_upright_region, resample_region
from streamer.media.types import (
    FULL_FRAME_BOX,
    THUMBNAIL_SIZE_PX,
    Box,
    Orientation,
    Size,
)

_MAX_UPSCALE_FACTOR = 1.5  # Of a downscaled decode. A camera's optical resolution is below its pixel count.
_FULL_FRAME_TOLERANCE = 1e-6


class Jpeg(NamedTuple):
    """JPEG data that can be decoded at half size and, if the memory budget allows it, at full size."""

    data: bytes
    width_px: int
    is_half_size_only: bool

    def select_width_px(self, min_width_px: float) -> int:
        """Return half the width if that is at least `min_width_px` or the memory requires it, else the full width."""
        return -(-self.width_px // 2) if self.is_half_size_only or self.width_px / 2 >= min_width_px else self.width_px

    def decode(self, width_px: int) -> Pixels:
        """Return (height, `width_px`, 3) RGB. Raises `ValueError` if the data has any defect."""
        rgb: Pixels = simplejpeg.decode_jpeg(self.data, "RGB", fastupsample=True, min_width=width_px)
        return rgb


class StoredImage(NamedTuple):
    """(height, width, 3) RGB pixels before the orientation, and the JPEG to decode again if they are downscaled."""

    rgb: Pixels
    jpeg: Jpeg | None = None


class PhotoFrame:
    """Implements `Frame` for an RGB array.

    Args:
        image: The pixels as stored, possibly downscaled.
        stored_size_px: Full resolution, before `orientation` is applied.
        orientation: The transform to the upright image.
        convert_color: Converts a rendered region to sRGB, if the photo has another color space.

    Attributes:
        time_s: The index of the page.
    """

    def __init__(
        self,
        image: StoredImage,
        stored_size_px: Size,
        orientation: Orientation,
        convert_color: ColorConversion | None = None,
    ) -> None:
        self.time_s = 0.0
        self.size_px = orientation.transform_size(stored_size_px)
        self._rgb, self._jpeg = image
        self._orientation = orientation
        self._convert_color = convert_color
        self._halved_rgb: Pixels | None = None  # Shared by all regions that are rendered at half its scale or less.

    @classmethod
    def from_rgb(cls, rgb: Pixels) -> Self:
        """Wrap an upright (height, width, 3) RGB image."""
        return cls(StoredImage(rgb), (rgb.shape[1], rgb.shape[0]), Orientation())

    def set_orientation(self, orientation: Orientation) -> None:
        """Replace the transform from the stored image to the upright image."""
        self.size_px = orientation.transform_size(self._orientation.transform_size(self.size_px))
        self._orientation = orientation

    def render_thumbnail(self) -> Pixels:
        """Return the full photo as (36, 64, 3) YUV."""
        return bgr_to_yuv(self.render_region(FULL_FRAME_BOX, THUMBNAIL_SIZE_PX))

    def render_region(self, box: Box, size_px: Size) -> Pixels:
        """Return `box` scaled to `size_px`, as (height, width, 3) BGR. The area outside the photo is black."""
        return render_upright_region(box, size_px, self._orientation, self._render_stored_region)

    def _render_stored_region(self, box: Box, size_px: Size) -> Pixels:
        if self._jpeg:
            width_px = self._jpeg.select_width_px(size_px[0] / box[2] / _MAX_UPSCALE_FACTOR)
            if width_px > self._rgb.shape[1]:
                self._rgb, self._halved_rgb = self._jpeg.decode(width_px), None
        bgr: Plane = cv2.cvtColor(resample_region(*self._select_level(box, size_px), size_px), cv2.COLOR_RGB2BGR)
        return self._convert_color(bgr) if self._convert_color else bgr

    def _select_level(self, box: Box, size_px: Size) -> tuple[Pixels, Box]:
        """Return the smallest pyramid level that has `size_px` pixels in `box`, and `box` in fractions of it."""
        width_px, height_px = get_array_size(self._rgb)
        # The tolerance of one pixel allows for the rounding of `size_px`.
        if min(width_px * box[2] / 2 - size_px[0], height_px * box[3] / 2 - size_px[1]) < -1 or min(size_px) <= 2:
            return self._rgb, box
        if self._halved_rgb is None:
            even_rgb = self._rgb[: height_px // 2 * 2, : width_px // 2 * 2]
            self._halved_rgb = np.asarray(cv2.resize(even_rgb, (width_px // 2, height_px // 2)), np.uint8)
        if min(box[2:]) > 1 - _FULL_FRAME_TOLERANCE:  # A plain resize is faster than correcting half a pixel.
            return self._halved_rgb, box
        scale_x, scale_y = width_px / (width_px // 2 * 2), height_px / (height_px // 2 * 2)
        return self._halved_rgb, (box[0] * scale_x, box[1] * scale_y, box[2] * scale_x, box[3] * scale_y)


def get_array_size(pixels: Plane) -> Size:
    """Return the width and height of `pixels`."""
    return pixels.shape[1], pixels.shape[0]
