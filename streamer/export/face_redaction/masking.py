"""Covers regions of an image with a blur of their surroundings. No covered pixel affects the result."""

import cv2
import numpy as np

from models.arrays import Doubles, Pixels
from streamer.media.transform import Plane

_GRID_SIDE = 64  # Cells along the longer side of the image.
_FALLBACK_GRAY = 128


def cover_regions(image: Pixels, regions: Doubles) -> Pixels:
    """Return the BGR `image` with the ellipses in the (n, 4) `regions`, in fractions of the image, filled in."""
    if not len(regions):
        return image
    image, (height_px, width_px) = image.copy(), image.shape[:2]
    mask = np.zeros((height_px, width_px), np.uint8)
    for left, top, width, height in (regions * [width_px, height_px, width_px, height_px]).tolist():
        cv2.ellipse(mask, ((left + width / 2, top + height / 2), (width + 2, height + 2), 0), (255,), cv2.FILLED)
    cv2.subtract(image, image, image, mask)  # Erases the covered pixels before anything is derived from the image.
    cell_px = max(1, max(width_px, height_px) // _GRID_SIDE)
    grid_size = max(1, width_px // cell_px), max(1, height_px // cell_px)
    colors = cv2.resize(image, grid_size, interpolation=cv2.INTER_AREA).astype(np.float32)
    weights = 1 - cv2.resize(mask, grid_size, interpolation=cv2.INTER_AREA).astype(np.float32) / 255
    fill = cv2.convertScaleAbs(cv2.GaussianBlur(_interpolate_holes(colors, weights), (0, 0), 1))
    cv2.copyTo(cv2.resize(fill, (width_px, height_px)), mask, image)
    return image


def _interpolate_holes(colors: Plane, weights: Plane) -> Plane:
    """Run pull-push interpolation on (height, width, 3) `colors`, premultiplied by (height, width) `weights`."""
    coarse: Plane = np.full_like(colors, _FALLBACK_GRAY)
    if weights.size > 1:
        coarse_weights = cv2.pyrDown(weights)
        gain = 1 / np.maximum(coarse_weights, 0.25)  # A cell that is a quarter known counts as known.
        coarse = _interpolate_holes(cv2.pyrDown(colors) * gain[..., None], coarse_weights * gain)
        coarse = cv2.resize(coarse, weights.shape[::-1])
    result: Plane = colors + (1 - weights[..., None]) * coarse
    return result
