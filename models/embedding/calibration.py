"""Fits an `EmbeddingSpace` to genuine and impostor pairs of faces."""

from dataclasses import replace

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from models.arrays import Bools, Doubles, Floats, Ints, normalize_l2
from models.decomposition import estimate_principal_subspace, subtract_class_means
from models.embedding.quality import compute_quality_features
from models.embedding.space import (
    CosineDistribution,
    EmbeddingSpace,
    FeatureStatistics,
    compute_signal_ratio,
)

MAX_DIMENSIONS = 128
MAX_PAIRS = 100_000
MIN_HELD_OUT_PAIRS, MIN_PEOPLE_FOR_HOLDOUT = 200, 31
# Conservative priors for small samples. A `_PAIRS` value is the weight of its prior, in pseudo-observations.
PRIOR_IMPOSTOR_STD, PRIOR_IMPOSTOR_PAIRS = 0.3, 3
PRIOR_GENUINE_STD, PRIOR_GENUINE_PAIRS = 0.15, 20
PRIOR_NOISE = 0.5
# These describe the tail of the impostor distribution, which a library has too few pairs to estimate.
IMPOSTOR_STD_SLOPE, LOOK_ALIKE_FRACTION = 0.1, 0.006
# The nearest neighbors of a face count as the same person above this impostor z-score.
MERGE_Z_SCORE, MERGE_NEIGHBOR_COUNT = 4.5, 4
MAX_SCATTER_SAMPLES_PER_PERSON = 8
# A face is unrecognizable above this noise, or for a weak embedder, above this multiple of the median noise.
MAX_RECOGNIZABLE_NOISE, MAX_RECOGNIZABLE_NOISE_RATIO = 4.0, 2.5
_BLOCK_SIZE = 512  # Rows of the cosine matrix in memory at once.

_PRIOR_DISTRIBUTION = CosineDistribution(
    0, PRIOR_IMPOSTOR_STD, IMPOSTOR_STD_SLOPE, LOOK_ALIKE_FRACTION, PRIOR_GENUINE_STD
)


def fit_space(
    embeddings: Floats, quality: Floats, person_ids: Ints, impostor_pairs: Ints | None = None
) -> EmbeddingSpace:
    """Fit the projection, the noise model and the cosine distributions.

    With enough people, the distributions are measured on a third of them, held out from the projection.

    Args:
        embeddings: (faces, D) raw embeddings, at least one.
        quality: (faces, 4), with the columns of `FaceQuality`.
        person_ids: (faces,) equal for faces known to be one person, such as those of one track or one label.
        impostor_pairs: (m, 2) indices of faces known to be different people. If None, all faces with different
            `person_ids` are.
    """
    rng = np.random.default_rng(0)
    person_ids = np.unique(person_ids, return_inverse=True)[1]
    face_count = len(person_ids)
    if impostor_pairs is None:
        pairs = rng.integers(face_count, size=(min(MAX_PAIRS, face_count**2 // 2), 2))
        impostor_pairs = pairs[person_ids[pairs[:, 0]] != person_ids[pairs[:, 1]]]
    else:
        person_ids = _merge_nearest_neighbors(normalize_l2(embeddings), person_ids, impostor_pairs)
    genuine_pairs = _sample_genuine_pairs(person_ids, rng)

    space = validation_space = _fit_projection(embeddings, quality, person_ids)
    is_held_out = person_ids % 3 == 0
    held_out_pairs = _select_pairs(genuine_pairs, is_held_out), _select_pairs(impostor_pairs, is_held_out)
    if min(map(len, held_out_pairs)) >= MIN_HELD_OUT_PAIRS and person_ids.max() + 1 >= MIN_PEOPLE_FOR_HOLDOUT:
        validation_space = _fit_projection(embeddings[~is_held_out], quality[~is_held_out], person_ids[~is_held_out])
        genuine_pairs, impostor_pairs = held_out_pairs

    vectors, _ = validation_space.pool_embeddings(embeddings, quality, np.arange(face_count))
    design = space.feature_statistics.build_design_matrix(embeddings, quality)
    genuine_cosines = compute_pair_cosines(vectors, genuine_pairs)
    noise_weights = _fit_noise_weights(design, genuine_pairs, genuine_cosines)
    noise = np.exp(design @ noise_weights).astype(np.float32)
    signal_ratios = compute_signal_ratio(noise)
    # Low-quality impostors have higher cosines and cause the uncertain decisions, so measure on the worst quarter.
    worst_indices = np.argsort(signal_ratios[impostor_pairs].max(axis=1))[: max(len(impostor_pairs) // 4, 500)]
    distribution = _fit_cosine_distribution(
        impostor_cosines=compute_pair_cosines(vectors, impostor_pairs[worst_indices]),
        genuine_residuals=genuine_cosines - signal_ratios[genuine_pairs].prod(axis=1),
    )
    return replace(
        space,
        noise_weights=noise_weights.astype(np.float32),
        cosine_distribution=distribution,
        max_recognizable_noise=max(MAX_RECOGNIZABLE_NOISE, MAX_RECOGNIZABLE_NOISE_RATIO * float(np.median(noise))),
    )


def _select_pairs(pairs: Ints, face_mask: Bools) -> Ints:
    return np.asarray(pairs[face_mask[pairs].all(axis=1)])


def compute_pair_cosines(vectors: Floats, pairs: Ints) -> Doubles:
    """Return the cosine (m,) of each of `pairs` (m, 2) of the unit `vectors` (n, d)."""
    return np.asarray(np.einsum("ij,ij->i", vectors[pairs[:, 0]], vectors[pairs[:, 1]]), np.float64)


def _merge_nearest_neighbors(vectors: Floats, person_ids: Ints, impostor_pairs: Ints) -> Ints:
    """Return `person_ids` with the ids of faces merged whose cosine is far above the impostor distribution.

    Unlabeled photos provide no genuine pairs, and the most frequent person would bias the center.
    """
    mean, std = _estimate_impostor_moments(compute_pair_cosines(vectors, impostor_pairs))
    min_cosine = mean + MERGE_Z_SCORE * std
    edges = [np.zeros((0, 2), np.int64)]
    for start in range(0, len(vectors), _BLOCK_SIZE):
        cosines = vectors[start : start + _BLOCK_SIZE] @ vectors.T
        cosines[person_ids[start : start + _BLOCK_SIZE, None] == person_ids] = -1
        partitioned = np.argpartition(-cosines, min(MERGE_NEIGHBOR_COUNT, len(person_ids) - 1), axis=1)
        neighbors = partitioned[:, :MERGE_NEIGHBOR_COUNT]
        rows, ranks = np.nonzero(np.take_along_axis(cosines, neighbors, axis=1) > min_cosine)
        edges.append(person_ids[np.column_stack([start + rows, neighbors[rows, ranks]])])
    endpoints = np.vstack(edges).T
    graph = coo_array((np.ones(endpoints.shape[1]), tuple(endpoints)), shape=(person_ids.max() + 1,) * 2)
    return np.asarray(connected_components(graph, directed=False)[1][person_ids], np.int64)


def _sample_genuine_pairs(person_ids: Ints, rng: np.random.Generator) -> Ints:
    """Pair each face with a few others of its person, so that a frequent person does not dominate the sample."""
    pairs = []
    for _ in range(4):
        order = np.lexsort((rng.random(len(person_ids)), person_ids))
        adjacent_pairs = np.column_stack([order[:-1], order[1:]])
        pairs.append(adjacent_pairs[person_ids[order[:-1]] == person_ids[order[1:]]])
    return rng.permutation(np.unique(np.sort(np.vstack(pairs), axis=1), axis=0))[:MAX_PAIRS]


def _fit_projection(embeddings: Floats, quality: Floats, person_ids: Ints) -> EmbeddingSpace:
    """Fit the center and the projection only. With few people they shrink toward zero and the identity."""
    features = compute_quality_features(embeddings, quality)
    minimum, maximum = np.quantile(features, [0.002, 0.998], axis=0)
    statistics = FeatureStatistics(
        *np.array([features.mean(axis=0), features.std(axis=0) + 1e-3, minimum, maximum], np.float32)
    )
    design = statistics.build_design_matrix(embeddings, quality)
    _, person_indices, face_counts = np.unique(person_ids, return_inverse=True, return_counts=True)
    weighted_design = design * (1 / np.maximum(face_counts, 4))[person_indices, None].astype(np.float32)
    ridge = np.diag([1.0] + [20.0] * features.shape[1])
    vectors = normalize_l2(embeddings)
    center = np.linalg.solve(design.T @ weighted_design + ridge, weighted_design.T @ vectors).astype(np.float32)
    vectors -= design @ center
    basis = estimate_principal_subspace(vectors, MAX_DIMENSIONS)
    projection = (basis @ _fit_within_person_whitening(vectors @ basis, person_indices, face_counts)).astype(np.float32)
    return EmbeddingSpace(statistics, center, projection, np.zeros(design.shape[1], np.float32), _PRIOR_DISTRIBUTION)


def _fit_within_person_whitening(vectors: Floats, person_indices: Ints, face_counts: Ints) -> Doubles:
    """Return the matrix (d, d) that whitens the shrunk within-person covariance, such as that of pose and lighting."""
    dimensions = vectors.shape[1]
    scales = np.sqrt(np.minimum(1, MAX_SCATTER_SAMPLES_PER_PERSON / face_counts))[person_indices, None]
    residuals = subtract_class_means(vectors, person_indices, np.float64) * scales
    scatter = residuals.T @ residuals
    degrees_of_freedom = np.minimum(face_counts - 1, MAX_SCATTER_SAMPLES_PER_PERSON).sum()
    weight = 0.9 * degrees_of_freedom / (degrees_of_freedom + 4 * dimensions)
    return compute_whitening(scatter, weight)


def compute_whitening(scatter: Doubles, weight: float) -> Doubles:
    """Return the matrix (d, d) that whitens `weight` parts of the normalized `scatter` and 1 - `weight` of identity."""
    dimensions = len(scatter)
    covariance = weight * scatter * dimensions / (np.trace(scatter) + 1e-12) + (1 - weight) * np.eye(dimensions)
    variances, axes = np.linalg.eigh(covariance)
    return np.asarray(axes / np.sqrt(variances) @ axes.T)


def _fit_noise_weights(design: Floats, genuine_pairs: Ints, cosines: Doubles) -> Doubles:
    """Regress the `cosines` of `genuine_pairs` on the product of their signal ratios, by Gauss-Newton steps."""
    prior_weights = np.zeros(design.shape[1])
    prior_weights[0] = np.log(PRIOR_NOISE)
    weights = prior_weights.copy()
    ridge = np.diag([0.05] + [1.0] * (len(weights) - 1))
    first, second = design[genuine_pairs[:, 0]], design[genuine_pairs[:, 1]]
    for _ in range(25):
        first_power, second_power = 1 / (1 + np.exp(first @ weights)), 1 / (1 + np.exp(second @ weights))
        expected = np.sqrt(first_power * second_power)
        jacobian = (
            -0.5 * expected[:, None] * ((1 - first_power)[:, None] * first + (1 - second_power)[:, None] * second)
        )
        gradient = jacobian.T @ (cosines - expected) - ridge @ (weights - prior_weights)
        weights += np.clip(np.linalg.solve(jacobian.T @ jacobian + ridge, gradient), -0.5, 0.5)
    return weights


def _estimate_impostor_moments(cosines: Doubles) -> tuple[float, float]:
    """Return the mean of `cosines`, clipped to be non-negative, and their standard deviation about it."""
    mean = max(cosines.sum() / (len(cosines) + 1), 0)
    return mean, _estimate_std(cosines - mean, PRIOR_IMPOSTOR_STD, PRIOR_IMPOSTOR_PAIRS)


def _estimate_std(residuals: Doubles, prior_std: float, prior_count: int) -> float:
    return float(np.sqrt(((residuals**2).sum() + prior_count * prior_std**2) / (len(residuals) + prior_count)))


def _fit_cosine_distribution(impostor_cosines: Doubles, genuine_residuals: Doubles) -> CosineDistribution:
    impostor_mean, impostor_std = _estimate_impostor_moments(impostor_cosines)
    genuine_std = _estimate_std(genuine_residuals, PRIOR_GENUINE_STD, PRIOR_GENUINE_PAIRS)
    return CosineDistribution(impostor_mean, impostor_std, IMPOSTOR_STD_SLOPE, LOOK_ALIKE_FRACTION, genuine_std)
