"""Crops, resamples and orients a region of a stored image."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import cv2
import numpy as np
from numpy.typing import NDArray

from models.arrays import Pixels
from streamer.media.types import Box, Orientation, Size

Plane = NDArray[Any]  # (height, width) or (height, width, channels), of 8 or 16 bits.

_ALIGNMENT_TOLERANCE_PX = 0.01


def apply_orientation(image: Plane, orientation: Orientation) -> Plane:
    """Return the stored `image` upright."""
    if orientation.transpose:
        image = cv2.transpose(image)
    if orientation.flip_x or orientation.flip_y:
        image = cv2.flip(image, -1 if orientation.flip_x and orientation.flip_y else int(orientation.flip_x))
    return image


def render_upright_region(
    box: Box, size_px: Size, orientation: Orientation, render_stored_region: Callable[[Box, Size], Pixels]
) -> Pixels:
    """Return a region of the upright image as (height, width, 3), padded with black outside the image.

    Args:
        box: The region, in fractions of the upright image. It may extend beyond the image.
        size_px: Output width and height.
        orientation: The transform from the stored image to the upright image.
        render_stored_region: Renders a box inside the stored image at a given size.
    """
    left, top, width, height = box
    columns, rows = _get_visible_range(left, width, size_px[0]), _get_visible_range(top, height, size_px[1])
    if not columns or not rows:
        return np.zeros((size_px[1], size_px[0], 3), np.uint8)
    step_x, step_y = width / size_px[0], height / size_px[1]
    visible_box = (left + columns.start * step_x, top + rows.start * step_y, len(columns) * step_x, len(rows) * step_y)
    visible_size_px = (len(columns), len(rows))
    stored_region = render_stored_region(
        orientation.to_stored_box(visible_box), orientation.transform_size(visible_size_px)
    )
    image = apply_orientation(stored_region, orientation)
    if visible_size_px == tuple(size_px):
        return image
    margins_px = (rows.start, size_px[1] - rows.stop, columns.start, size_px[0] - columns.stop)
    padded_image: Plane = cv2.copyMakeBorder(image, *margins_px, cv2.BORDER_CONSTANT)
    return padded_image


def resample_region(plane: Plane, box: Box, size_px: Size) -> Plane:
    """Return `box` of `plane`, scaled to `size_px` with subpixel accuracy.

    The region is halved until it is less than twice `size_px`, which approximates a box filter at a fraction of its
    cost, and then interpolated bilinearly.
    """
    x = _AxisSampling.from_interval(box[0], box[2], plane.shape[1], size_px[0])
    y = _AxisSampling.from_interval(box[1], box[3], plane.shape[0], size_px[1])
    region = plane[y.start : y.stop, x.start : x.stop]
    width_px, height_px = region.shape[1] // x.downscale_factor, region.shape[0] // y.downscale_factor
    while region.shape[:2] != (height_px, width_px):
        next_size_px = (_halve_length(region.shape[1], width_px), _halve_length(region.shape[0], height_px))
        region = cv2.resize(region, next_size_px, interpolation=cv2.INTER_LINEAR)
    if x.covers_region(width_px, size_px[0]) and y.covers_region(height_px, size_px[1]):
        if (width_px, height_px) == size_px:
            return region
        return cv2.resize(region, size_px, interpolation=cv2.INTER_LINEAR)
    matrix = np.array([[x.step, 0, x.offset + (x.step - 1) / 2], [0, y.step, y.offset + (y.step - 1) / 2]])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(region, matrix, size_px, flags=flags, borderMode=cv2.BORDER_REPLICATE)


class _AxisSampling(NamedTuple):
    """The crop, downscale and interpolation parameters of one axis."""

    start: int  # The crop, in input pixels.
    stop: int
    downscale_factor: int  # A power of two that divides `stop - start`.
    offset: float  # From `start` to the requested interval, in downscaled pixels.
    step: float  # Downscaled pixels per output pixel.

    @classmethod
    def from_interval(cls, start_fraction: float, length_fraction: float, input_px: int, output_px: int) -> Self:
        start_px, length_px = start_fraction * input_px, length_fraction * input_px
        factor = 1 << max(0, int(min(length_px / output_px + 1e-6, input_px)).bit_length() - 1)
        start = max(0, min(math.floor(start_px) - factor, input_px - factor))
        block_count = min(math.ceil((start_px + length_px - start) / factor) + 1, (input_px - start) // factor)
        stop = start + max(1, block_count) * factor
        return cls(start, stop, factor, (start_px - start) / factor, length_px / output_px / factor)

    def covers_region(self, downscaled_px: int, output_px: int) -> bool:
        """Return whether the requested interval is the entire crop, so that a resize suffices."""
        return (
            abs(self.offset) < _ALIGNMENT_TOLERANCE_PX
            and abs(self.step * output_px - downscaled_px) < _ALIGNMENT_TOLERANCE_PX
        )


def _halve_length(length_px: int, target_px: int) -> int:
    # Above a ratio of 8, 4x4 samples per output pixel suffice, which makes the cost independent of the input size.
    return max(target_px, min(length_px // 2, target_px * 4))


def _get_visible_range(start_fraction: float, length_fraction: float, output_px: int) -> range:
    """Return the indices of the output pixels whose centers lie inside the image."""
    if length_fraction <= 0:
        return range(0)
    scale = output_px / length_fraction
    return range(max(0, round(-start_fraction * scale)), min(output_px, round((1 - start_fraction) * scale)))
