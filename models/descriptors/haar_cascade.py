"""Evaluates a Viola-Jones cascade of Haar features on every window of an image at one scale.

The usual loop order is reversed: each feature is evaluated on a block of windows before the next feature is. While most
windows of a block are active, that vectorizes; afterwards it is a branch-free loop over the active windows.
"""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from models.arrays import Floats, Ints, Pixels
from models.jit import jit

type _Integral = NDArray[np.int32]
type _Offsets = NDArray[np.uint32]

BLOCK_SIZE = 1024  # windows
MIN_DENSE_FRACTION = 0.15  # With a smaller fraction of a block active, only the active windows are evaluated.
MIN_WINDOW_STD = 5.0  # Gray levels. A window with less contrast is rejected before the first stage.


class HaarCascade(NamedTuple):
    """A boosted cascade of decision stumps on upright Haar features, for square windows of `side_px`."""

    side_px: int
    rectangles: Ints  # (stumps, 3, 4) left, top, right, bottom
    weights: Floats  # (stumps, 3); the third is 0 for a feature of two rectangles
    stumps: Floats  # (stumps, 3) threshold, vote below the threshold, vote otherwise
    stage_ends: Ints  # (stages,) exclusive end index of each stage's stumps
    stage_thresholds: Floats  # (stages,)

    def flip_horizontally(self) -> Self:
        """Return the cascade that detects the mirror image of this one's target."""
        rectangles = self.rectangles.copy()
        rectangles[..., [0, 2]] = self.side_px - self.rectangles[..., [2, 0]]
        return self._replace(rectangles=rectangles)


class WindowGrid(NamedTuple):
    """The sliding windows of an image, prepared for any cascade of one window size.

    The integral image is deinterleaved into stride x stride planes, so that adjacent windows read adjacent values.
    """

    integral: _Integral  # (stride, stride, rows, columns)
    contrasts: Floats  # (window rows, columns) area times standard deviation; 0 for a window that is not evaluated


def prepare_windows(image: Pixels, side_px: int, stride_px: int) -> WindowGrid:
    """Prepare all windows of a grayscale `image` (height, width) of at least `side_px`. `stride_px` is 1 or 2."""
    height, width = image.shape
    column_count = width // stride_px + 1
    # The extra row is read, and ignored, for the positions at the right edge where no window fits.
    integral = np.zeros((stride_px, stride_px, height // stride_px + 2, column_count), np.int32)
    contrasts = np.zeros(((height - side_px) // stride_px + 1, column_count), np.float32)
    _integrate_image(np.ascontiguousarray(image), side_px, integral, contrasts)
    return WindowGrid(integral, contrasts)


def count_passed_stages(cascade: HaarCascade, windows: WindowGrid) -> Pixels:
    """Return the number of stages that each window passes, in the shape of `windows.contrasts`. A face passes all."""
    depths = np.zeros(windows.contrasts.shape, np.uint8)
    _evaluate_cascade(windows.integral, windows.contrasts.ravel(), *cascade[1:], depths.ravel())
    return depths


@jit
def _integrate_image(image: Pixels, side_px: int, integral: _Integral, contrasts: Floats) -> None:
    height, width = image.shape
    stride = len(integral)
    # Both overflow on a large image, but the differences that give a window's sum stay exact modulo 2**32.
    sums, squares = np.zeros((height + 1, width + 1), np.int32), np.zeros((height + 1, width + 1), np.int32)
    for y in range(height):
        row_sum, row_squares = np.int64(0), np.int64(0)
        for x in range(width):
            value = np.int64(image[y, x])
            row_sum += value
            row_squares += value * value
            sums[y + 1, x + 1] = sums[y, x + 1] + row_sum
            squares[y + 1, x + 1] = squares[y, x + 1] + row_squares
    for y in range(height + 1):
        for phase in range(stride):
            source, target = sums[y, phase:], integral[y % stride, phase, y // stride]
            for column in range((width - phase) // stride + 1):
                target[column] = source[np.uint32(column * stride)]
    inner_px = side_px - 2
    for row in range(len(contrasts)):
        top, bottom = row * stride + 1, row * stride + 1 + inner_px
        for column in range((width - side_px) // stride + 1):
            left, right = np.uint32(column * stride + 1), np.uint32(column * stride + 1 + inner_px)
            total = np.int32(sums[top, left] - sums[top, right] - sums[bottom, left] + sums[bottom, right])
            energy = np.int32(squares[top, left] - squares[top, right] - squares[bottom, left] + squares[bottom, right])
            contrast = np.sqrt(np.float32(inner_px * inner_px * energy - total * total))
            contrasts[row, column] = contrast if contrast > MIN_WINDOW_STD * inner_px * inner_px else 0


@jit
def _compute_corner_offsets(rectangles: Ints, shape: tuple[int, ...], corners: _Offsets) -> None:
    """Write the corners of `rectangles` (stumps, 3, 4) as offsets from a window's origin in the flat integral image."""
    stride, _, row_count, column_count = shape
    shift = stride - 1  # For a stride of 1 or 2, this is also the mask for the remainder.
    for stump in range(len(rectangles)):
        for rectangle in range(3):
            for corner in range(4):
                x, y = rectangles[stump, rectangle, corner % 2 * 2], rectangles[stump, rectangle, 1 + corner // 2 * 2]
                plane = (y & shift) * stride + (x & shift)
                corners[stump, rectangle, corner] = (plane * row_count + (y >> shift)) * column_count + (x >> shift)


@jit
def _add_votes_dense(
    sums: _Integral,
    contrasts: Floats,
    corners: _Offsets,
    weights: Floats,
    stumps: Floats,
    values: Floats,
    votes: Floats,
) -> None:
    """Add one stage's votes for consecutive windows. `values` is a scratch buffer, zero on entry and on exit."""
    for stump in range(len(stumps)):
        for rectangle in range(3 if weights[stump, 2] else 2):
            weight = weights[stump, rectangle]
            a, b = np.uint64(corners[stump, rectangle, 0]), np.uint64(corners[stump, rectangle, 1])
            c, d = np.uint64(corners[stump, rectangle, 2]), np.uint64(corners[stump, rectangle, 3])
            for i in range(len(contrasts)):
                j = np.uint64(i)
                values[i] += weight * np.float32(np.int32(sums[a + j] - sums[b + j] - sums[c + j] + sums[d + j]))
        threshold, vote_below, vote_above = stumps[stump, 0], stumps[stump, 1], stumps[stump, 2]
        for i in range(len(contrasts)):
            votes[i] += vote_below if values[i] < threshold * contrasts[i] else vote_above
            values[i] = 0


@jit
def _add_votes_sparse(
    sums: _Integral,
    contrasts: Floats,
    corners: _Offsets,
    weights: Floats,
    stumps: Floats,
    active: _Offsets,
    votes: Floats,
) -> None:
    """Add one stage's votes for the windows at the indices `active`."""
    for stump in range(len(stumps)):
        a, b, c, d = corners[stump, 0, 0], corners[stump, 0, 1], corners[stump, 0, 2], corners[stump, 0, 3]
        e, f, g, h = corners[stump, 1, 0], corners[stump, 1, 1], corners[stump, 1, 2], corners[stump, 1, 3]
        p, q, r, s = corners[stump, 2, 0], corners[stump, 2, 1], corners[stump, 2, 2], corners[stump, 2, 3]
        weight_0, weight_1, weight_2 = weights[stump, 0], weights[stump, 1], weights[stump, 2]
        threshold, vote_below, vote_step = stumps[stump, 0], stumps[stump, 1], stumps[stump, 2] - stumps[stump, 1]
        for i in range(len(active)):
            j = active[i]
            value = weight_0 * np.float32(np.int32(sums[a + j] - sums[b + j] - sums[c + j] + sums[d + j]))
            value += weight_1 * np.float32(np.int32(sums[e + j] - sums[f + j] - sums[g + j] + sums[h + j]))
            if weight_2:
                value += weight_2 * np.float32(np.int32(sums[p + j] - sums[q + j] - sums[r + j] + sums[s + j]))
            # A branch here would often be mispredicted.
            votes[j] += vote_below + vote_step * np.float32(value >= threshold * contrasts[j])


@jit
def _evaluate_cascade(
    integral: _Integral,
    contrasts: Floats,
    rectangles: Ints,
    weights: Floats,
    stumps: Floats,
    stage_ends: Ints,
    stage_thresholds: Floats,
    depths: Pixels,
) -> None:
    corners, prepared_stage_count = np.empty(rectangles.shape, np.uint32), 0
    active = np.empty(BLOCK_SIZE, np.uint32)
    values, votes = np.zeros(BLOCK_SIZE, np.float32), np.empty(BLOCK_SIZE, np.float32)
    for start in range(0, len(contrasts), BLOCK_SIZE):
        sums, block, active_count = integral.reshape(-1)[start:], contrasts[start : start + BLOCK_SIZE], 0
        for i in range(len(block)):
            active[active_count] = i
            active_count += block[i] > 0
        for stage in range(len(stage_ends)):
            if active_count == 0:
                break
            rows = slice(stage_ends[stage - 1] if stage else 0, stage_ends[stage])
            if stage == prepared_stage_count:
                _compute_corner_offsets(rectangles[rows], integral.shape, corners[rows])
                prepared_stage_count += 1
            for i in range(active_count):
                votes[active[i]] = 0
            if active_count > MIN_DENSE_FRACTION * len(block):
                _add_votes_dense(sums, block, corners[rows], weights[rows], stumps[rows], values, votes)
            else:
                _add_votes_sparse(sums, block, corners[rows], weights[rows], stumps[rows], active[:active_count], votes)
            evaluated_count, active_count = active_count, 0
            for i in range(evaluated_count):
                passed = votes[active[i]] >= stage_thresholds[stage]
                depths[start + active[i]] += passed
                active[active_count] = active[i]
                active_count += passed
