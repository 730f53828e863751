"""PCA-based transforms of long descriptors: dimensionality reduction, and within-person whitening of LBP."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from models.arrays import Floats, Ints, normalize_l2
from models.decomposition import compute_principal_axes, subtract_class_means
from models.embedding.quality import FaceQuality, compute_size_feature
from models.learning.interface import NO_PERSON

MAX_DIMENSIONS = 768
MAX_PRINCIPAL_AXES = MAX_DIMENSIONS // 2
PRIOR_FACE_COUNT = 20  # Ridge penalty that shrinks the mean and its quality coefficients toward zero.
# The leading axes of a library are mostly pose and lighting. Their variance is reduced to that of the next axis.
MAX_SHRUNK_AXES, FACES_PER_SHRUNK_AXIS = 6, 16
# A frequent person would dominate the mean or the first axis, and be removed with it. So faces that resemble a person
# with this many labels are downweighted. An unlabeled cluster may be only a pose, and keeps its weight.
MIN_DOWNWEIGHT_LABELS, IMPOSTOR_QUANTILE, DOWNWEIGHT_EXPONENT = 10, 0.95, 0.7

# (cells, bins) of each block of an LBP descriptor. The keys prefix the array names of a stored whitening.
LBP_BLOCK_SHAPES = {"lbp": (32, 59), "three_patch": (8, 256), "four_patch": (32, 16)}
BIN_AXIS_COUNT, GLOBAL_AXIS_COUNT = 16, 16
# Added to every variance, as a multiple of the mean variance: rare bins are mostly noise, and must not be amplified.
BIN_REGULARIZATION, CELL_REGULARIZATION = 1.0, 0.05


class DimensionalityReduction(NamedTuple):
    """Shortens descriptors while approximately preserving their cosines, also for faces outside the training set."""

    center: Floats  # (5, D) mean unit descriptor, as a linear function of quality
    axes: Floats  # (D, k) orthonormal
    gains: Floats  # (k,)
    signs: Floats  # (D,) random -1 or 1

    @property
    def dimensions(self) -> int:
        """The output dimension."""
        return min(MAX_DIMENSIONS, len(self.signs) + len(self.gains))

    def transform(self, descriptors: Floats, quality: Floats) -> Floats:
        """Map `descriptors` (n, D) with `quality` (n, 4) to (n, dimensions).

        The output is the principal components, followed by a count sketch of the residual. Without the residual, faces
        outside the training set would appear more similar than they are.
        """
        centered = normalize_l2(descriptors) - _build_design_matrix(quality) @ self.center
        components = centered @ self.axes
        sketch_size = self.dimensions - len(self.gains)
        padding = -len(self.signs) % sketch_size
        residuals = np.pad((centered - components @ self.axes.T) * self.signs, ((0, 0), (0, padding)))
        return np.hstack([components * self.gains, residuals.reshape(len(residuals), -1, sketch_size).sum(axis=1)])


def fit_reduction(
    descriptors: Floats, quality: Floats, person_ids: Ints, rng: np.random.Generator
) -> DimensionalityReduction:
    """Fit a dimensionality reduction.

    Args:
        descriptors: (n, D), where n may be 0.
        quality: (n, 4), with the columns of `FaceQuality`.
        person_ids: (n,) label of each face, or NO_PERSON.
        rng: Source of the random signs.
    """
    design, vectors = _build_design_matrix(quality), normalize_l2(descriptors)
    ridge = PRIOR_FACE_COUNT * np.eye(design.shape[1], dtype=np.float32)
    center = np.linalg.solve(design.T @ design + ridge, design.T @ vectors).astype(np.float32)
    centered = vectors - design @ center
    weights = _compute_sample_weights(normalize_l2(centered + center[0]), person_ids)
    center[0] += (weights - 1) @ centered / (len(weights) + PRIOR_FACE_COUNT)
    variances, axes = compute_principal_axes((vectors - design @ center) * np.sqrt(weights)[:, None])
    variances, axes = variances[:MAX_PRINCIPAL_AXES], np.ascontiguousarray(axes[:, :MAX_PRINCIPAL_AXES])
    shrunk_count = min(MAX_SHRUNK_AXES, len(variances) // FACES_PER_SHRUNK_AXIS)
    gains = np.sqrt(np.minimum(1, variances[shrunk_count : shrunk_count + 1] / variances))
    signs = np.asarray(rng.choice(np.array([-1, 1], np.float32), descriptors.shape[1]))
    return DimensionalityReduction(center, axes, gains, signs)


def _build_design_matrix(quality: Floats) -> Floats:
    """Return (n, 5): an intercept, then size, sharpness, yaw and score, standardized with fixed typical values."""
    columns = FaceQuality(*quality.T)
    features = (
        (compute_size_feature(columns.width_px) - 0.14) / 0.04,
        np.log(np.clip(columns.sharpness, 0.1, 3) / 0.7) / 0.4,
        columns.yaw / 0.2,
        (columns.score - 0.97) / 0.04,
    )
    return np.column_stack([np.ones(len(quality)), *np.clip(features, -3, 3)]).astype(np.float32)


def _compute_sample_weights(vectors: Floats, person_ids: Ints) -> Floats:
    """Return weights (n,) with mean 1 that are lower for the unit `vectors` (n, D) of frequent people."""
    cluster_sizes = np.ones(len(person_ids))
    is_labeled = person_ids != NO_PERSON
    labeled_ids, label_counts = np.unique(person_ids[is_labeled], return_counts=True)
    is_frequent = (label_counts >= MIN_DOWNWEIGHT_LABELS) & (label_counts.sum() - label_counts >= MIN_DOWNWEIGHT_LABELS)
    for person_id in labeled_ids[is_frequent]:
        is_impostor = is_labeled & (person_ids != person_id)
        similarities = vectors @ vectors[person_ids == person_id].sum(axis=0)
        is_member = (similarities > np.quantile(similarities[is_impostor], IMPOSTOR_QUANTILE)) & ~is_impostor
        cluster_sizes[is_member] = np.maximum(cluster_sizes[is_member], is_member.sum())
    weights = cluster_sizes**-DOWNWEIGHT_EXPONENT
    return np.asarray(weights * len(weights) / max(weights.sum(), 1e-9), np.float32)


def fit_whitening(descriptors: Floats, person_ids: Ints) -> dict[str, Floats]:
    """Fit a transform that shrinks within-person variation, such as blur, lighting and pose.

    It is factored to need few parameters: per block, one transform of bins for all cells and one of cells for all bins;
    then a few axes of the whole descriptor.

    Args:
        descriptors: (n, D) LBP descriptors of many people.
        person_ids: (n,) label of each descriptor.

    Returns:
        The parameters for `apply_whitening`. Their names are the format of the classic pack's whitening file.
    """
    parameters = {"mean": descriptors.mean(axis=0)}
    for name, block in _split_blocks(subtract_class_means(descriptors, person_ids)):
        parameters[f"{name}_bins"] = _fit_shrinkage(
            block.reshape(-1, block.shape[2]), BIN_REGULARIZATION, BIN_AXIS_COUNT
        )
        block = _apply_shrinkage(block, parameters[f"{name}_bins"]).transpose(0, 2, 1)
        shrinkage = _fit_shrinkage(block.reshape(-1, block.shape[2]), CELL_REGULARIZATION, block.shape[2])
        cell_transform = _apply_shrinkage(np.eye(len(shrinkage), dtype=np.float32), shrinkage)
        parameters[f"{name}_cells"] = cell_transform / (block @ cell_transform).std()
    residuals = subtract_class_means(_whiten_blocks(descriptors, parameters), person_ids)
    return parameters | {"whole": _fit_shrinkage(residuals, 0, GLOBAL_AXIS_COUNT)}


def apply_whitening(descriptors: Floats, parameters: Mapping[str, Floats]) -> Floats:
    """Center and whiten LBP `descriptors` (n, D) with the `parameters` from `fit_whitening`."""
    return _apply_shrinkage(_whiten_blocks(descriptors, parameters), parameters["whole"])


def _whiten_blocks(descriptors: Floats, parameters: Mapping[str, Floats]) -> Floats:
    blocks = [
        (parameters[f"{name}_cells"] @ _apply_shrinkage(block, parameters[f"{name}_bins"])).reshape(len(block), -1)
        for name, block in _split_blocks(descriptors - parameters["mean"])
    ]
    return np.hstack(blocks)


def _split_blocks(descriptors: Floats) -> Iterator[tuple[str, Floats]]:
    """Yield the name and the histograms (n, cells, bins) of each block of `descriptors` (n, D)."""
    start = 0
    for name, (cell_count, bin_count) in LBP_BLOCK_SHAPES.items():
        yield name, descriptors[:, start : start + cell_count * bin_count].reshape(-1, cell_count, bin_count)
        start += cell_count * bin_count


def _fit_shrinkage(samples: Floats, regularization: float, axis_count: int) -> Floats:
    """Return A (d, axis_count) such that x - x @ A @ A.T reduces the leading variances of `samples` to the next one."""
    variances, axes = compute_principal_axes(samples)
    variances = variances + regularization * variances.sum() / samples.shape[1]
    axis_count = min(axis_count, len(variances) - 1)
    scales = np.sqrt(1 - np.sqrt(variances[axis_count] / variances[:axis_count]))
    return np.asarray(axes[:, :axis_count] * scales, np.float32)


def _apply_shrinkage(samples: Floats, shrinkage: Floats) -> Floats:
    return samples - samples @ shrinkage @ shrinkage.T
