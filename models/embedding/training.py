"""Fits the `EmbeddingSpace` that ships with a pack, to labeled faces from stills, degraded stills and video.

`fit_space` needs only pairs, which is all that a library offers. With labels, each face can instead be compared with
the centroid of its person's other recordings, which is the comparison that a learner makes.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from models.arrays import Bools, Doubles, Floats, Ints, normalize_l2
from models.embedding.calibration import MAX_RECOGNIZABLE_NOISE, compute_pair_cosines, compute_whitening, fit_space
from models.embedding.quality import compute_quality_features
from models.embedding.space import (
    EmbeddingSpace,
    FeatureStatistics,
    compute_bias_fraction,
    compute_centroid_signal_ratio,
    compute_genuine_std_scale,
    compute_signal_ratio,
)

# Caps on the total weight of a person within a condition, and of a condition, in faces.
MAX_PERSON_WEIGHT, MAX_CONDITION_WEIGHT = 40, 2500
MAX_REFERENCE_NOISE = 2.0
WHITENING_WEIGHT = 0.8
IMPOSTOR_PAIRS_PER_FACE, MAX_IMPOSTOR_PAIRS_PER_CONDITION = 20, 5000


class LabeledFaces(NamedTuple):
    """The n faces to train on."""

    embeddings: Floats  # (n, D) raw embeddings.
    quality: Floats  # (n, 4), with the columns of `FaceQuality`.
    person_ids: Ints  # (n,)
    recording_ids: Ints  # (n,) equal for a photo and its degraded copies, and for the faces of one clip.
    condition_ids: Ints  # (n,) equal for one production, one collection of stills or one type of degradation.
    is_original: Bools  # (n,) False for a degraded copy, which is never part of a reference.
    is_video: Bools  # (n,)


class _ReferenceScores(NamedTuple):
    """The comparison of each face with its reference: the centroid of its person's other recordings."""

    cosines: Doubles
    signal_ratios: Doubles  # Of the reference.
    has_reference: Bools  # It has at least two recordings.


def train_space(faces: LabeledFaces) -> EmbeddingSpace:
    """Fit the projection, the noise model and the cosine distributions. At least two people must appear in video."""
    weights = _compute_sample_weights(faces)
    features = compute_quality_features(faces.embeddings, faces.quality)
    statistics = FeatureStatistics(
        *np.array(
            [np.average(features, 0, weights), features.std(axis=0) + 1e-3, *np.quantile(features, [0.001, 0.999], 0)],
            np.float32,
        )
    )
    design = statistics.build_design_matrix(faces.embeddings, faces.quality).astype(np.float64)
    space = fit_space(faces.embeddings, faces.quality, faces.person_ids)
    scores = _score_against_references(space, faces)
    noise_weights = _regress_noise(design, scores, weights)
    center, projection = _fit_geometry(faces, design, np.exp(design @ noise_weights), weights, scores.has_reference)
    space = EmbeddingSpace(
        statistics, center, projection, noise_weights, space.cosine_distribution, MAX_RECOGNIZABLE_NOISE
    )
    scores = _score_against_references(space, faces)
    space = replace(space, noise_weights=_regress_noise(design, scores, weights))
    return _fit_distribution(space, faces, scores)


def _compute_sample_weights(faces: LabeledFaces) -> Doubles:
    """Return a weight for each face, so that neither a frequent person nor a large condition dominates."""
    face_counts = _sum_by_key(np.ones(len(faces.person_ids)), faces.person_ids, faces.condition_ids)
    weights = np.minimum(1, MAX_PERSON_WEIGHT / face_counts)
    return np.asarray(weights * np.minimum(1, MAX_CONDITION_WEIGHT / _sum_by_key(weights, faces.condition_ids)))


def _sum_by_key(values: NDArray[Any], *keys: Ints) -> Doubles:
    """Return, for each row of `values`, the sum of all rows that equal it in every one of `keys`."""
    inverse = np.unique(np.column_stack(keys), axis=0, return_inverse=True)[1]
    sums = np.zeros((inverse.max() + 1, *values.shape[1:]))
    np.add.at(sums, inverse, values)
    return np.asarray(sums[inverse])


def _project_faces(space: EmbeddingSpace, faces: LabeledFaces) -> tuple[Floats, Floats]:
    return space.pool_embeddings(faces.embeddings, faces.quality, np.arange(len(faces.embeddings)))


def _score_against_references(space: EmbeddingSpace, faces: LabeledFaces) -> _ReferenceScores:
    def sum_other_recordings(values: NDArray[Any]) -> Doubles:
        return _sum_by_key(values, faces.person_ids) - _sum_by_key(values, faces.person_ids, faces.recording_ids)

    vectors, noise = _project_faces(space, faces)
    is_reference = faces.is_original & (noise < MAX_REFERENCE_NOISE)
    # Each recording counts once, however many of its frames were sampled.
    fractions = is_reference / np.maximum(_sum_by_key(is_reference, faces.person_ids, faces.recording_ids), 1)
    precisions = fractions / noise
    centroids = normalize_l2(sum_other_recordings(vectors * (precisions * np.sqrt(1 + noise))[:, None]))
    recording_counts = sum_other_recordings(fractions)
    signal_ratios = compute_centroid_signal_ratio(np.maximum(sum_other_recordings(precisions), 1e-9), recording_counts)
    cosines = np.einsum("ij,ij->i", vectors, centroids, dtype=np.float64)
    return _ReferenceScores(cosines, signal_ratios, recording_counts > 1.5)


def _regress_noise(design: Doubles, scores: _ReferenceScores, weights: Doubles) -> Floats:
    """Fit log noise as a linear function of `design`, so that signal ratios predict the reference cosines."""
    coefficients, ridge = np.zeros(design.shape[1]), 0.3
    for _ in range(25):
        noise = np.exp(np.clip(design @ coefficients, -3, 5))
        expected = scores.signal_ratios / np.sqrt(1 + noise)
        jacobian = (-0.5 * expected * noise / (1 + noise))[:, None] * design
        weighted = jacobian.T * (weights * scores.has_reference)
        gradient = weighted @ (scores.cosines - expected) - ridge * coefficients
        step = np.linalg.solve(weighted @ jacobian + ridge * np.eye(len(coefficients)), gradient)
        coefficients += np.clip(step, -0.5, 0.5)
    return coefficients.astype(np.float32)


def _fit_geometry(
    faces: LabeledFaces, design: Doubles, noise: Doubles, weights: Doubles, has_reference: Bools
) -> tuple[Floats, Floats]:
    """Return the center and the projection. The projection shrinks the directions in which one person's faces vary."""
    vectors, weighted_design = normalize_l2(faces.embeddings), design.T * weights
    center = np.linalg.solve(weighted_design @ design + 20 * np.eye(design.shape[1]), weighted_design @ vectors)
    centered = vectors - design @ center
    directions = normalize_l2(_sum_by_key(centered * (faces.is_original / noise)[:, None], faces.person_ids))
    residuals = centered - directions * (centered * directions).sum(axis=1, keepdims=True)
    scatter = (residuals.T * (weights * has_reference)) @ residuals
    return center.astype(np.float32), compute_whitening(scatter, WHITENING_WEIGHT).astype(np.float32)


def _sample_impostor_pairs(faces: LabeledFaces) -> Ints:
    """Return pairs (m, 2) of different people under one condition. They are more similar than those of two."""
    rng, samples = np.random.default_rng(0), []
    for condition_id in np.unique(faces.condition_ids):
        indices = np.flatnonzero(faces.condition_ids == condition_id)
        pair_count = min(IMPOSTOR_PAIRS_PER_FACE * len(indices), MAX_IMPOSTOR_PAIRS_PER_CONDITION)
        samples.append(rng.choice(indices, (pair_count, 2)))
    pairs = np.vstack(samples)
    return np.asarray(pairs[faces.person_ids[pairs[:, 0]] != faces.person_ids[pairs[:, 1]]])


def _fit_distribution(space: EmbeddingSpace, faces: LabeledFaces, scores: _ReferenceScores) -> EmbeddingSpace:
    """Fit the impostor distribution with its shared bias, and the genuine one on video, where it is widest."""
    vectors, noise = _project_faces(space, faces)
    signal_ratios = compute_signal_ratio(noise).astype(np.float64)
    pairs = _sample_impostor_pairs(faces)
    cosines = compute_pair_cosines(vectors, pairs)
    design = np.column_stack([np.ones(len(pairs)), compute_bias_fraction(signal_ratios[pairs].prod(axis=1))])
    means = np.linalg.lstsq(design, cosines)[0]
    # The standard deviation of a normal distribution is sqrt(pi / 2) times its mean absolute deviation.
    stds = np.linalg.lstsq(design, np.abs(cosines - design @ means) * np.sqrt(np.pi / 2))[0]
    expected = signal_ratios * scores.signal_ratios
    residuals = ((scores.cosines - expected) / compute_genuine_std_scale(expected))[
        faces.is_video & scores.has_reference
    ]
    distribution = space.cosine_distribution._replace(
        impostor_mean=float(means[0]),
        impostor_std=float(stds[0]),
        genuine_std=float(np.sqrt(np.mean(residuals**2))),
        shared_bias_mean=max(float(means[1]), 0),
        shared_bias_std=max(float(stds[1]), 0),
    )
    return replace(space, cosine_distribution=distribution)
