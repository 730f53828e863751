"""Randomized projection trees over spatial-appearance patches (Wright and Hua), as Kapoor et al. use them.

Each small window of a face, with its position appended, is quantized by every tree, and the face is described by the
histogram of leaves. Bins are weighted by inverse document frequency, so the L1 distance of features is the paper's.
"""

from typing import NamedTuple

import numpy as np

from models.arrays import Floats, Ints
from models.descriptors.eigenfaces import PATCH_PX
from models.descriptors.preprocessing import ORIENTATION_COUNT, compute_oriented_gradients, standardize_rows
from models.jit import jit

TREE_COUNT = 8
TREE_DEPTH = 9
CELL_PX = 4  # A window is 2x2 cells.
STRIDE_PX = 2
WINDOWS_PER_SIDE = (PATCH_PX - 2 * CELL_PX) // STRIDE_PX + 1
WINDOW_DIMENSIONS = 4 * ORIENTATION_COUNT + 2
# Length of the patch's side in feature space, where the appearance of a window is a unit vector.
POSITION_WEIGHT = 4.0
MAX_TRAINING_PATCHES = 64  # for the split thresholds


class ProjectionForest(NamedTuple):
    """Random projection trees in which all nodes of one level share a direction."""

    directions: Floats  # (trees, depth, WINDOW_DIMENSIONS)
    thresholds: Floats  # (trees, 2**depth); the root is node 1, and the children of node i are 2i and 2i + 1
    weights: Floats  # (trees * 2**depth,) inverse document frequency of each leaf

    def count_leaves(self, patches: Floats) -> Floats:
        """Return the number of windows in each leaf (n, leaves) for flattened grayscale `patches` (n, pixels)."""
        counts = np.zeros((len(patches), self.thresholds.size), np.float32)
        directions = np.ascontiguousarray(self.directions.reshape(-1, WINDOW_DIMENSIONS).T)
        for patch, patch_counts in zip(standardize_rows(patches), counts, strict=True):
            projections = compute_window_features(patch) @ directions
            _traverse_trees(projections.reshape(-1, *self.directions.shape[:2]), self.thresholds, patch_counts)
        return counts

    def transform(self, patches: Floats) -> Floats:
        """Return the weighted, normalized leaf histograms (n, leaves) of flattened grayscale `patches` (n, pixels)."""
        weighted_counts = self.count_leaves(patches) * self.weights
        histograms: Floats = weighted_counts / weighted_counts.sum(axis=1, keepdims=True)
        return histograms


def fit_forest(patches: Floats, rng: np.random.Generator) -> ProjectionForest:
    """Fit the split thresholds and leaf weights to flattened grayscale `patches` (n, pixels)."""
    training_patches = standardize_rows(patches[rng.permutation(len(patches))[:MAX_TRAINING_PATCHES]])
    windows = np.concatenate([compute_window_features(patch) for patch in training_patches])
    directions = rng.standard_normal((TREE_COUNT, TREE_DEPTH, WINDOW_DIMENSIONS), np.float32)
    thresholds = np.stack([_fit_thresholds(tree_directions @ windows.T) for tree_directions in directions])
    forest = ProjectionForest(directions, thresholds, np.ones(thresholds.size, np.float32))
    document_frequencies = np.count_nonzero(forest.count_leaves(patches), axis=0)
    # Adding one keeps every weight positive, even for a leaf that all patches reach.
    return forest._replace(weights=np.log((len(patches) + 1) / np.maximum(document_frequencies, 1)).astype(np.float32))


def compute_window_features(patch: Floats) -> Floats:
    """Return (windows, 34) for a flattened, standardized `patch`: gradient histograms of four cells, row and column."""
    cells_per_side = (PATCH_PX - CELL_PX) // STRIDE_PX + 1
    windows = np.empty((WINDOWS_PER_SIDE**2, WINDOW_DIMENSIONS), np.float32)
    cells = np.zeros((cells_per_side, cells_per_side, ORIENTATION_COUNT), np.float32)
    _pool_gradients(compute_oriented_gradients(patch.reshape(PATCH_PX, PATCH_PX)), cells, windows)
    return windows


def _fit_thresholds(projections: Floats) -> Floats:
    """Return the thresholds (2**depth,) that split every node at its median, for `projections` (depth, windows)."""
    thresholds = [np.zeros(1, np.float32)]
    node_indices = np.zeros(projections.shape[1], np.int64)
    for level, values in enumerate(projections):
        thresholds.append(_compute_node_medians(values, node_indices, 2**level))
        node_indices = 2 * node_indices + (values > thresholds[-1][node_indices])
    return np.concatenate(thresholds)


def _compute_node_medians(values: Floats, node_indices: Ints, node_count: int) -> Floats:
    """Return the lower median of `values` in each node. An empty node takes a value from an adjacent node."""
    order = np.argsort(values)
    sorted_values = values[order[np.argsort(node_indices[order].astype(np.uint16), kind="stable")]]
    sizes = np.bincount(node_indices, minlength=node_count)
    medians: Floats = sorted_values[np.cumsum(sizes) - sizes // 2 - 1]
    return medians


@jit
def _pool_gradients(gradients: Floats, cells: Floats, windows: Floats) -> None:
    for row in range(len(cells)):
        for column in range(len(cells)):
            for y in range(CELL_PX):
                for x in range(CELL_PX):
                    for k in range(ORIENTATION_COUNT):
                        cells[row, column, k] += gradients[row * STRIDE_PX + y, column * STRIDE_PX + x, k]
    step = CELL_PX // STRIDE_PX
    for index in range(len(windows)):
        row, column = divmod(index, WINDOWS_PER_SIDE)
        total = 1.0  # Keeps normalization from amplifying the noise of a flat window.
        for k in range(4 * ORIENTATION_COUNT):
            cell = k // ORIENTATION_COUNT
            windows[index, k] = cells[row + cell // 2 * step, column + cell % 2 * step, k % ORIENTATION_COUNT]
            total += windows[index, k]
        for k in range(4 * ORIENTATION_COUNT):
            windows[index, k] = np.sqrt(windows[index, k] / np.float32(total))
        windows[index, -2] = POSITION_WEIGHT * row / WINDOWS_PER_SIDE
        windows[index, -1] = POSITION_WEIGHT * column / WINDOWS_PER_SIDE


@jit
def _traverse_trees(projections: Floats, thresholds: Floats, counts: Floats) -> None:
    leaf_count = thresholds.shape[1]
    for window in range(len(projections)):
        for tree in range(len(thresholds)):
            node = 1
            for level in range(projections.shape[2]):
                node = 2 * node + (projections[window, tree, level] > thresholds[tree, node])
            counts[tree * leaf_count + node - leaf_count] += 1
