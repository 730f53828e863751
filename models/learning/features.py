"""Prepares arbitrary feature vectors, which have no face quality measures, for the learners."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from models.arrays import Floats, Ints
from models.embedding.calibration import MAX_PAIRS, fit_space
from models.embedding.quality import FaceQuality
from models.embedding.space import EmbeddingSpace
from models.learning.interface import NO_CLUSTER, NO_PERSON, Observations

MAX_SAMPLE_ROWS = 4000  # The cost of the fit is quadratic in this.
# In fewer dimensions, unrelated rows often have a high cosine, so that no match would be significant.
MIN_COSINE_DIMENSIONS = 32
FOURIER_FREQUENCY_COUNT = 256
GENUINE_KERNEL_VALUE = 0.7  # The RBF kernel at the median distance between two rows of one person.


@dataclass(frozen=True, eq=False)
class _FourierSpace(EmbeddingSpace):
    """A space of random Fourier features, whose cosine approximates an RBF kernel on the raw features."""

    frequencies: Floats = field(kw_only=True)  # (D, FOURIER_FREQUENCY_COUNT)


def fit_feature_space(features: ArrayLike, labels: ArrayLike) -> EmbeddingSpace:
    """Fit a space in which `features` are compared by cosine or, if D < MIN_COSINE_DIMENSIONS, by distance.

    Args:
        features: (n, D), for any D.
        labels: (n,) non-negative integer person ids, or NO_PERSON (-1) for an unlabeled row.

    Raises:
        ValueError: A shape or value is invalid, fewer than two people are labeled, or a comparison by distance lacks
            two distinct rows of one person.
    """
    matrix, person_ids = _validate_features(features), np.asarray(labels)
    if person_ids.shape != (len(matrix),) or person_ids.dtype.kind not in "iu" or (person_ids < NO_PERSON).any():
        raise ValueError(
            f"labels must be {len(matrix)} integers of at least -1, one per row of features; "
            f"got shape={person_ids.shape}, dtype={person_ids.dtype}"
        )
    rng = np.random.default_rng(0)
    rows = np.lexsort((rng.random(len(matrix)), person_ids == NO_PERSON))[:MAX_SAMPLE_ROWS]  # Labeled rows first.
    matrix, person_ids = matrix[rows], person_ids[rows].astype(np.int64)
    labeled_count = int((person_ids != NO_PERSON).sum())
    if (person_count := len(np.unique(person_ids[:labeled_count]))) < 2:
        raise ValueError(f"labels must contain at least 2 people; got {person_count}")
    pairs = np.column_stack(np.nonzero(np.triu(person_ids[:labeled_count, None] != person_ids[:labeled_count])))
    impostor_pairs = pairs[rng.choice(len(pairs), min(len(pairs), MAX_PAIRS), replace=False)]
    person_ids[labeled_count:] = person_ids.max() + 1 + np.arange(len(matrix) - labeled_count)
    quality = _create_constant_quality(len(matrix))
    if matrix.shape[1] >= MIN_COSINE_DIMENSIONS:
        return fit_space(matrix, quality, person_ids, impostor_pairs)
    frequencies = _sample_frequencies(matrix, person_ids, rng)
    space = fit_space(_compute_fourier_features(matrix, frequencies), quality, person_ids, impostor_pairs)
    return _FourierSpace(**vars(space), frequencies=frequencies)


def create_observations(space: EmbeddingSpace, features: ArrayLike, first_track_id: int = 0) -> Observations:
    """Project `features` (n, D) into `space`. Row i becomes the track `first_track_id + i`, in a source of its own.

    Raises:
        ValueError: A value is invalid, or D differs from that of the features that `space` was fitted to.
    """
    matrix = _validate_features(features)
    column_count = len(space.frequencies if isinstance(space, _FourierSpace) else space.projection)
    if matrix.shape[1] != column_count:
        raise ValueError(f"features has {matrix.shape[1]} columns, but space was fitted to {column_count}")
    if isinstance(space, _FourierSpace):
        matrix = _compute_fourier_features(matrix, space.frequencies)
    indices = np.arange(len(matrix))
    vectors, noise = space.pool_embeddings(matrix, _create_constant_quality(len(matrix)), indices)
    track_ids = first_track_id + indices
    return Observations(track_ids, vectors, noise, track_ids, np.full(len(matrix), NO_CLUSTER))


def _sample_frequencies(matrix: Floats, person_ids: Ints, rng: np.random.Generator) -> Floats:
    """Sample the spectrum of the RBF kernel whose bandwidth gives GENUINE_KERNEL_VALUE."""
    order = np.argsort(person_ids, kind="stable")
    squared_distances = (np.diff(matrix[order], axis=0) ** 2).sum(axis=1)[np.diff(person_ids[order]) == 0]
    if not squared_distances.any():
        raise ValueError(f"with {matrix.shape[1]} columns, labels must contain 2 distinct rows of one person")
    scale = np.sqrt(-2 * np.log(GENUINE_KERNEL_VALUE) / np.median(squared_distances[squared_distances > 0]))
    return np.asarray(scale * rng.standard_normal((matrix.shape[1], FOURIER_FREQUENCY_COUNT)), np.float32)


def _compute_fourier_features(matrix: Floats, frequencies: Floats) -> Floats:
    phases = matrix @ frequencies
    return np.hstack([np.cos(phases), np.sin(phases)])


def _validate_features(features: ArrayLike) -> Floats:
    matrix = np.asarray(features, np.float32)
    if matrix.ndim != 2 or not matrix.size:
        raise ValueError(f"features must be a non-empty matrix (rows, dimensions); got shape={matrix.shape}")
    if len(invalid_rows := np.flatnonzero(~np.isfinite(matrix).all(axis=1))):
        raise ValueError(f"row {invalid_rows[0]} of features contains NaN or infinity")
    return matrix


def _create_constant_quality(row_count: int) -> Floats:
    return np.ones((row_count, len(FaceQuality._fields)), np.float32)
