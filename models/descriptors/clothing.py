"""Soft Lab color histograms of the torso and the head of a person, from a small patch around the face.

The weights of the learner's scene prior are fitted to these exact regions and bins. NumPy only.
"""

import numpy as np

from models.arrays import Bools, Floats, Pixels
from models.learning.interface import CLOTHING_SIZE

PATCH_SIZE_PX = (48, 64)  # Width and height.
FACE_HEIGHT_PX = 16  # In the patch.
FACE_TOP_PX = 8
MIN_VISIBLE_FRACTION = 0.15  # Of the weight of each region.
LIGHTNESS_BINS, CHROMA_BINS = 6, 5
CHROMA_SCALE = 20  # The a and b axes are compressed by tanh(value / CHROMA_SCALE), because most clothing is dull.
MIN_CHROMA_SPREAD = 2.0  # In 8-bit levels. A patch with less is monochrome.
CHROMA_BLOCK_PX = 8  # Averaging over blocks removes chroma noise, and the color fringes of chroma subsampling.

# Pixel centers in face heights, from the top center of the face box: (1, width) and (height, 1).
_X = (np.arange(PATCH_SIZE_PX[0])[None] + 0.5 - PATCH_SIZE_PX[0] / 2) / FACE_HEIGHT_PX
_Y = (np.arange(PATCH_SIZE_PX[1])[:, None] + 0.5 - FACE_TOP_PX) / FACE_HEIGHT_PX
_TORSO_WEIGHTS = np.exp(-0.75 * (_X / 0.75) ** 2) * (_Y > 1.15) * (_Y < 2.6) * (np.abs(_X) < 1.1)
_HEAD_WEIGHTS = ((_X / 0.55) ** 2 + ((_Y - 0.45) / 0.7) ** 2 < 1) * (_Y > -0.2) * (_Y < 1)
_PIXEL_INDICES = np.flatnonzero(_TORSO_WEIGHTS + _HEAD_WEIGHTS)  # Of the pixels that are in either region.
_PIXEL_ROWS, _PIXEL_COLUMNS = np.divmod(_PIXEL_INDICES, PATCH_SIZE_PX[0])
_REGION_WEIGHTS = np.array([_TORSO_WEIGHTS.take(_PIXEL_INDICES), _HEAD_WEIGHTS.take(_PIXEL_INDICES)], np.float32)
_MIN_TOTAL_WEIGHTS = MIN_VISIBLE_FRACTION * _REGION_WEIGHTS.sum(axis=1)
_BLOCK_MEMBERSHIP = np.eye(max(PATCH_SIZE_PX) // CHROMA_BLOCK_PX, dtype=np.bool_).repeat(CHROMA_BLOCK_PX, axis=1)

_LEVELS = np.arange(256) / 255
# OpenCV's fixed-point Lab: linear light has 2040 levels, the XYZ matrix 12 fractional bits, and the cube root 15.
_LINEAR_BY_SRGB = np.rint(2040 * np.where(_LEVELS > 0.04045, ((_LEVELS + 0.055) / 1.055) ** 2.4, _LEVELS / 12.92))
_BGR_TO_XYZ = np.array([[778, 1541, 1777], [296, 2929, 871], [3575, 448, 73]]) / 4096  # Relative to the D65 white.
_XYZ_LEVELS = np.arange(2041) / 2040
_CUBE_ROOTS = np.rint(32768 * np.where(_XYZ_LEVELS > 0.008856, np.cbrt(_XYZ_LEVELS), 7.787 * _XYZ_LEVELS + 16 / 116))
_BGR_TO_YCBCR = np.array([[0.114, 0.587, 0.299], [0.5, -0.331, -0.169], [-0.081, -0.419, 0.5]])


def _create_bin_weights(positions: Floats, bin_count: int) -> Floats:
    """Return the (bin_count, 256) linear interpolation weights of each level, from its (256,) position in [0, 1]."""
    distances = np.abs(positions * (bin_count - 1) - np.arange(bin_count)[:, None])
    return np.asarray(np.maximum(1 - distances, 0), np.float32)


_LIGHTNESS_BIN_WEIGHTS = _create_bin_weights(np.sqrt(_LEVELS), LIGHTNESS_BINS)
_CHROMA_BIN_WEIGHTS = _create_bin_weights((np.tanh((np.arange(256) - 128) / CHROMA_SCALE) + 1) / 2, CHROMA_BINS)


def compute_patch_region(face_box: Floats) -> Floats:
    """Return the (4,) region that the patch of `face_box` shows. Both are left, top, width and height, in pixels."""
    left, top, width, height = face_box.tolist()
    scale = height / FACE_HEIGHT_PX
    region_width, region_height = PATCH_SIZE_PX[0] * scale, PATCH_SIZE_PX[1] * scale
    region_left, region_top = left + (width - region_width) / 2, top - FACE_TOP_PX * scale
    return np.array([region_left, region_top, region_width, region_height], np.float32)


def compute_clothing_histograms(patch: Pixels, region: tuple[float, float, float, float]) -> Pixels:
    """Describe the colors of the torso and of the head.

    Args:
        patch: (64, 48, 3) BGR image of the region from `compute_patch_region`, without exposure normalization.
        region: That region in fractions of the frame. Pixels outside the frame are ignored.

    Returns:
        (CLOTHING_SIZE,) 255 times the square root of the normalized histogram of the torso, then of the head. Zeros if
        either is mostly outside the frame, or if `patch` is monochrome: lightness alone would match strangers.
    """
    left, top, width, height = region
    is_row_visible = _find_visible_pixels(top, height, PATCH_SIZE_PX[1])
    is_column_visible = _find_visible_pixels(left, width, PATCH_SIZE_PX[0])
    weights = _REGION_WEIGHTS * (is_row_visible.take(_PIXEL_ROWS) & is_column_visible.take(_PIXEL_COLUMNS))
    total_weights = weights.sum(axis=1)
    is_cropped = (total_weights < _MIN_TOTAL_WEIGHTS).any()
    if is_cropped or _measure_chroma_spread(patch, is_row_visible, is_column_visible) < MIN_CHROMA_SPREAD:
        return np.zeros(CLOTHING_SIZE, np.uint8)
    lightness, a, b = convert_bgr_to_lab(patch.reshape(-1, 3).take(_PIXEL_INDICES, axis=0)).T
    chroma_weights = _CHROMA_BIN_WEIGHTS.take(a, axis=1)[:, None] * _CHROMA_BIN_WEIGHTS.take(b, axis=1)
    lightness_weights = weights[:, None] * _LIGHTNESS_BIN_WEIGHTS.take(lightness, axis=1)
    histograms = lightness_weights.reshape(-1, len(a)) @ chroma_weights.reshape(-1, len(a)).T
    normalized = histograms.reshape(len(weights), -1) / total_weights[:, None]
    return np.asarray(np.rint(255 * np.sqrt(normalized)).ravel(), np.uint8)


def convert_bgr_to_lab(pixels: Pixels) -> Pixels:
    """Convert (n, 3) sRGB `pixels` in BGR order to OpenCV's 8-bit Lab: L * 2.55, a + 128 and b + 128.

    The first such conversion by OpenCV builds lookup tables, which would cost each worker about 60 ms. Its
    rounding is reproduced, because the lightness axis magnifies one level in a dark color. Each offset includes 0.5.
    """
    xyz = _BGR_TO_XYZ @ _LINEAR_BY_SRGB.take(pixels.T)
    x, y, z = _CUBE_ROOTS.take((xyz + 0.5).astype(np.intp)) / 32768
    return np.array([296 * y - 40.3, 500 * (x - y) + 128.5, 200 * (y - z) + 128.5]).astype(np.uint8).T


def _find_visible_pixels(start: float, length: float, pixel_count: int) -> Bools:
    """Return whether the center of each of `pixel_count` pixels that span `length` from `start` lies in (0, 1)."""
    centers = start + np.arange(0.5, pixel_count) * (length / pixel_count)
    return (centers > 0) & (centers < 1)


def _create_pooling_matrix(is_visible: Bools) -> Floats:
    """Return (blocks, n) weights that average the visible ones of n pixels, for each block that has any."""
    weights = _BLOCK_MEMBERSHIP[:, : len(is_visible)] & is_visible
    weights = weights[weights.any(axis=1)].astype(np.float32)
    return np.asarray(weights / weights.sum(axis=1, keepdims=True))


def _measure_chroma_spread(patch: Pixels, is_row_visible: Bools, is_column_visible: Bools) -> float:
    """Return the RMS chroma of the visible blocks of `patch` that a quadratic function of luma does not explain.

    In a grayscale, infrared or sepia image, chroma is a smooth function of luma.
    """
    rows = _create_pooling_matrix(is_row_visible) @ patch.reshape(len(patch), -1).astype(np.float32)
    blocks = _create_pooling_matrix(is_column_visible) @ rows.reshape(len(rows), -1, 3)
    colors = blocks.reshape(-1, 3) @ _BGR_TO_YCBCR.T
    design, chroma = np.vander(colors[:, 0] / 255, 3), colors[:, 1:]
    residuals = chroma - design @ np.linalg.lstsq(design, chroma)[0]
    return float(np.linalg.norm(residuals) / np.sqrt(len(residuals)))
