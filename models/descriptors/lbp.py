"""Local binary patterns (Ojala et al.) and their three-patch and four-patch variants (Wolf, Hassner and Taigman).

Images are grayscale, (height, width), in [0, 1]. A code is computed only where all of its pixels are inside the image.
"""

import numpy as np

from models.arrays import Floats, Ints, Pixels
from models.jit import jit

NEIGHBOR_COUNT = 8
LBP_RADIUS_PX = 3
THREE_PATCH_RADIUS_PX = 2
THREE_PATCH_STEP = 5
FOUR_PATCH_RADII_PX = (4, 5)
FOUR_PATCH_STEP = 1
# Two patch distances must differ by this much to set a bit, which keeps the codes of flat regions stable.
MIN_DISTANCE_DIFFERENCE = 0.01
# Rows and columns of histogram cells.
LBP_GRID = (8, 8)
THREE_PATCH_GRID = (4, 4)
FOUR_PATCH_GRID = (8, 8)


def _build_uniform_bins() -> Pixels:
    """Map each of the 58 codes with at most two bit transitions to its own bin, and all other codes to one more."""
    codes = np.arange(256, dtype=np.uint8)
    is_uniform = np.bitwise_count(codes ^ (codes >> 1 | codes << 7)) <= 2
    return np.asarray(np.where(is_uniform, np.cumsum(is_uniform) - 1, is_uniform.sum()), np.uint8)


UNIFORM_BINS = _build_uniform_bins()


def compute_lbp_descriptor(image: Floats) -> Floats:
    """Return the concatenated LBP, three-patch and four-patch histograms of `image` as a unit vector.

    Each cell is pooled with its mirror image, which halves the length and cancels much of the effect of yaw and side
    lighting. Square roots make the Euclidean distance of descriptors the Hellinger distance of histograms.
    """
    histograms = _compute_left_histograms(image) + _compute_left_histograms(np.ascontiguousarray(image[:, ::-1]))
    descriptor: Floats = np.sqrt(histograms / histograms.sum())
    return descriptor


def compute_lbp_codes(image: Floats) -> Pixels:
    """Return codes in which bit i is set if neighbor i is at least as bright as the center."""
    codes = np.zeros(_get_interior_shape(image, LBP_RADIUS_PX), np.uint8)
    _compare_pixels(image, _compute_ring_offsets(LBP_RADIUS_PX), LBP_RADIUS_PX, codes)
    return codes


def compute_three_patch_codes(image: Floats) -> Pixels:
    """Return codes in which bit i is set if patch i is farther from the central patch than patch i + 5 is."""
    ring = _compute_integer_ring_offsets(THREE_PATCH_RADIUS_PX)
    center = np.zeros_like(ring)
    return _compute_patch_codes(image, [ring, center, np.roll(ring, -THREE_PATCH_STEP, axis=0), center])


def compute_four_patch_codes(image: Floats) -> Pixels:
    """Return 4-bit codes whose bit i is set if inner patch i and outer patch i + 1 differ more than their opposites."""
    inner_ring, outer_ring = map(_compute_integer_ring_offsets, FOUR_PATCH_RADII_PX)
    outer_ring = np.roll(outer_ring, -FOUR_PATCH_STEP, axis=0)
    half = NEIGHBOR_COUNT // 2
    return _compute_patch_codes(image, [inner_ring[:half], outer_ring[:half], inner_ring[half:], outer_ring[half:]])


def compute_histograms(codes: Pixels, grid: tuple[int, int], bin_count: int) -> Floats:
    """Return the normalized histograms (rows, columns, bin_count) of `codes` in a `grid` of (rows, columns) cells."""
    counts = np.zeros((*grid, bin_count), np.float32)
    _count_codes(codes, counts)
    histograms: Floats = counts / counts.sum(axis=2, keepdims=True)
    return histograms


def _compute_left_histograms(image: Floats) -> Floats:
    histogram_grids = [
        compute_histograms(UNIFORM_BINS[compute_lbp_codes(image)], LBP_GRID, int(UNIFORM_BINS.max()) + 1),
        compute_histograms(compute_three_patch_codes(image), THREE_PATCH_GRID, 2**NEIGHBOR_COUNT),
        compute_histograms(compute_four_patch_codes(image), FOUR_PATCH_GRID, 2 ** (NEIGHBOR_COUNT // 2)),
    ]
    return np.concatenate([grid[:, : grid.shape[1] // 2].ravel() for grid in histogram_grids])


def _compute_ring_offsets(radius_px: float) -> Floats:
    """Return the row and column offsets (8, 2) of the neighbors, counterclockwise from the right."""
    angles = 2 * np.pi * np.arange(NEIGHBOR_COUNT) / NEIGHBOR_COUNT
    return np.asarray(np.round(radius_px * np.stack([-np.sin(angles), np.cos(angles)], axis=1), 5), np.float32)


def _compute_integer_ring_offsets(radius_px: int) -> Ints:
    return np.rint(_compute_ring_offsets(radius_px)).astype(np.int64)


def _get_interior_shape(image: Floats, border_px: int) -> tuple[int, int]:
    return image.shape[0] - 2 * border_px, image.shape[1] - 2 * border_px


def _compute_patch_codes(image: Floats, patch_centers: list[Ints]) -> Pixels:
    offsets = np.stack(patch_centers, axis=1)
    radius_px = int(np.abs(offsets).max())
    codes = np.zeros(_get_interior_shape(image, radius_px + 1), np.uint8)
    _compare_patches(image, offsets + radius_px, np.empty(_get_interior_shape(image, radius_px), np.float32), codes)
    return codes


@jit
def _compare_pixels(image: Floats, offsets: Floats, border_px: int, codes: Pixels) -> None:
    for bit in range(len(offsets)):
        row, column = offsets[bit, 0] + border_px, offsets[bit, 1] + border_px
        top, left, bottom, right = int(row), int(column), int(np.ceil(row)), int(np.ceil(column))
        dy, dx = np.float32(row - top), np.float32(column - left)
        for y in range(codes.shape[0]):
            a, b = image[y + top, left:], image[y + top, right:]
            c, d = image[y + bottom, left:], image[y + bottom, right:]
            center = image[y + border_px, border_px:]
            for x in range(codes.shape[1]):
                upper, lower = a[x] + dx * (b[x] - a[x]), c[x] + dx * (d[x] - c[x])
                codes[y, x] |= (upper + dy * (lower - upper) >= center[x]) << bit


@jit
def _compare_patches(image: Floats, corners: Ints, differences: Floats, codes: Pixels) -> None:
    """Set bit i if the 3x3 patches 0 and 1 of `corners[i]` (4, 2) are farther apart than patches 2 and 3."""
    for bit in range(len(corners)):
        origins = corners[bit]
        for y in range(differences.shape[0]):
            a, b = image[y + origins[0, 0], origins[0, 1] :], image[y + origins[1, 0], origins[1, 1] :]
            c, d = image[y + origins[2, 0], origins[2, 1] :], image[y + origins[3, 0], origins[3, 1] :]
            for x in range(differences.shape[1]):
                differences[y, x] = (a[x] - b[x]) * (a[x] - b[x]) - (c[x] - d[x]) * (c[x] - d[x])
        for y in range(codes.shape[0]):
            for x in range(codes.shape[1]):
                total = np.float32(0)
                for dy in range(3):
                    total += differences[y + dy, x] + differences[y + dy, x + 1] + differences[y + dy, x + 2]
                codes[y, x] |= (total >= MIN_DISTANCE_DIFFERENCE) << bit


@jit
def _count_codes(codes: Pixels, counts: Floats) -> None:
    row_count, column_count = counts.shape[:2]
    height, width = codes.shape
    for y in range(height):
        row = y * row_count // height
        for column in range(column_count):
            for x in range(-(-column * width // column_count), -(-(column + 1) * width // column_count)):
                counts[row, column, codes[y, x]] += 1
