"""Distances between frame signatures. NumPy only.

A signature is SIGNATURE_SIZE bytes: a luma grid, followed by the square roots of a YUV histogram. Every function
takes (..., SIGNATURE_SIZE) arrays and broadcasts over their leading axes, unless it says otherwise.
"""

import math

import numpy as np

from models.arrays import Bools, Doubles, Floats, Pixels

GRID_SHAPE = (18, 32)  # Rows and columns of luma.
GRID_SIZE = math.prod(GRID_SHAPE)
HISTOGRAM_BINS = (8, 8, 8)  # Y, U and V.
SIGNATURE_SIZE = GRID_SIZE + math.prod(HISTOGRAM_BINS)

MAX_BLANK_LUMA_RANGE = 16
MAX_UNCHANGED_LUMA_DIFFERENCE = 4
MAX_LETTERBOX_LUMA = 19  # Black is 16.
MIN_CONTENT_FRACTION = 0.3  # That of a portrait phone video in a wide frame.


def get_luma(signatures: Pixels) -> Floats:
    """Return the flattened (..., GRID_SIZE) luma grids."""
    return signatures[..., :GRID_SIZE].astype(np.float32)


def get_histograms(signatures: Pixels) -> Floats:
    """Return the (..., bins) square roots of the normalized histograms, which are unit vectors."""
    return signatures[..., GRID_SIZE:] * np.float32(1 / 255)


def compute_color_distance(first: Pixels, second: Pixels) -> Floats:
    """Return the Hellinger distance of the histograms: 0 if they are equal, 1 if they are disjoint."""
    difference = get_histograms(first) - get_histograms(second)
    distance: Floats = np.sqrt(np.einsum("...i,...i", difference, difference) / 2)
    return distance


def compute_luma_distance(first: Pixels, second: Pixels) -> Floats:
    """Return the mean absolute difference of the luma grids, in [0, 1]."""
    return np.asarray(np.abs(get_luma(first) - get_luma(second)).mean(-1) / 255)


def compute_distance(first: Pixels, second: Pixels) -> Floats:
    """Return the geometric mean of the color and luma distances.

    It is large only if both are: motion changes mainly the luma grid, and lighting mainly the histogram.
    """
    return np.asarray(np.sqrt(compute_color_distance(first, second) * compute_luma_distance(first, second)))


def measure_content_fraction(signatures: Pixels) -> Doubles:
    """Return the fraction of each frame inside its letterbox bars, which never change and so reduce every distance."""
    is_lit = signatures[..., :GRID_SIZE].reshape(*signatures.shape[:-1], *GRID_SHAPE) > MAX_LETTERBOX_LUMA
    fraction: Doubles = np.maximum(is_lit.any(-1).mean(-1) * is_lit.any(-2).mean(-1), MIN_CONTENT_FRACTION)
    return fraction


def is_blank(signatures: Pixels) -> Bools:
    """Return True for each frame of nearly uniform luma."""
    blank_mask: Bools = np.ptp(signatures[..., :GRID_SIZE], axis=-1) < MAX_BLANK_LUMA_RANGE
    return blank_mask


def compute_edge_change(first: Pixels, second: Pixels) -> Floats:
    """Return 1 minus the correlation of the luma gradients: near 0 for a lighting change, near 1 for another image.

    Unchanged cells are excluded, because a logo or a caption would make any two frames correlate.
    """
    before, after = (get_luma(signature).reshape(*signature.shape[:-1], *GRID_SHAPE) for signature in (first, second))
    is_changed = np.abs(after - before) > MAX_UNCHANGED_LUMA_DIFFERENCE
    mask = is_changed[..., 1:, 1:] & is_changed[..., :-1, 1:] & is_changed[..., 1:, :-1]
    edges_before, edges_after = (
        np.stack([grid[..., 1:, 1:] - grid[..., :-1, 1:], grid[..., 1:, 1:] - grid[..., 1:, :-1]]) * mask
        for grid in (before, after)
    )
    axes = (0, -2, -1)
    norms = np.sqrt((edges_before**2).sum(axes) * (edges_after**2).sum(axes))
    change: Floats = 1 - (edges_before * edges_after).sum(axes) / (norms + 1)
    return change


def measure_blend(first: Pixels, middle: Pixels, last: Pixels) -> tuple[Floats, Floats]:
    """Measure how well `middle` is explained as a blend of `first` and `last`.

    Returns:
        The progress of its luma cells from `first` to `last`, and the residual by which they lie outside that range,
        both as fractions of the total change. A dissolve, a fade and a wipe leave no residual; motion does.
    """
    before, between, after = get_luma(first), get_luma(middle), get_luma(last)
    clipped = np.clip(between, np.minimum(before, after), np.maximum(before, after))
    total_change = np.abs(after - before).sum(-1) + 1
    return np.abs(clipped - before).sum(-1) / total_change, np.abs(between - clipped).sum(-1) / total_change
