"""A calibrated embedding space: projection, noise model and log-likelihood ratio (LLR) table.

A person is modeled as a latent unit vector. A sample of that person is a unit vector whose cosine with the latent
vector is its signal ratio, 1 / sqrt(1 + noise). The expected cosine of a genuine pair (two samples of one person) is
therefore the product of their signal ratios. An impostor pair shows two different people.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from models.arrays import Doubles, Floats, Ints, normalize_l2
from models.embedding.quality import QUALITY_FEATURE_COUNT, compute_quality_features

EXPECTED_COSINE_BINS = 128  # Rows of the LLR table.
COSINE_BINS = 1024  # Columns of the LLR table.
MIN_NOISE, MAX_NOISE = 0.05, 50
# The samples of a track share lighting, pose and lens, so this fraction of their noise does not average out.
CORRELATED_NOISE_FRACTION = 0.6
CENTROID_CORRELATED_NOISE_FRACTION = 0.12  # The same for the tracks of a cluster, which share blur, pose and age.
LOOK_ALIKE_STD_RATIO = 1.6  # Standard deviation of look-alike cosines, relative to other impostors.
# Mixture component for genuine pairs that match much worse than their quality predicts.
OUTLIER_FRACTION, OUTLIER_STD_RATIO = 0.1, 1.8
GENUINE_STD_DECAY = 0.7  # The genuine standard deviation falls by this fraction as the expected cosine reaches 1.
MAX_BIASED_COSINE = 0.3  # The shared bias falls linearly, and is 0 from this expected cosine on.


def compute_signal_ratio(noise: Floats | float) -> Floats:
    """Return the expected cosine between a sample with `noise` and its person's latent vector."""
    return np.asarray(1 / np.sqrt(1 + np.asarray(noise)), np.float32)


def compute_centroid_signal_ratio(
    precision_sum: Any, track_count: Any, correlated_noise_fraction: float = CENTROID_CORRELATED_NOISE_FRACTION
) -> Any:
    """Return the signal ratio of a centroid. Accepts scalars or arrays.

    Args:
        precision_sum: The sum of 1 / noise over its tracks.
        track_count: The number of those tracks.
        correlated_noise_fraction: The fraction of their noise that does not average out.
    """
    return (1 + (1 + correlated_noise_fraction * (track_count - 1)) / precision_sum) ** -0.5


def compute_bias_fraction(expected_cosines: Doubles) -> Doubles:
    """Return the fraction of the shared bias in pairs of faces with `expected_cosines`."""
    return np.asarray(np.maximum(1 - expected_cosines / MAX_BIASED_COSINE, 0))


def compute_genuine_std_scale(expected_cosines: Doubles) -> Doubles:
    """Return the standard deviation of genuine pairs with `expected_cosines`, relative to `genuine_std`."""
    return np.asarray(1 - GENUINE_STD_DECAY * expected_cosines**2)


class FeatureStatistics(NamedTuple):
    """Statistics of the quality features in the calibration set. Each has shape (QUALITY_FEATURE_COUNT,)."""

    mean: Floats
    std: Floats
    minimum: Floats
    maximum: Floats

    def build_design_matrix(self, embeddings: Floats, quality: Floats) -> Floats:
        """Return (faces, 1 + f): an intercept and the standardized quality features, clipped to their range."""
        features = np.clip(compute_quality_features(embeddings, quality), self.minimum, self.maximum)
        return np.column_stack([np.ones(len(features)), (features - self.mean) / self.std]).astype(np.float32)


class CosineDistribution(NamedTuple):
    """Parameters of the impostor and genuine cosine distributions. They are stored and used as float32."""

    impostor_mean: float
    impostor_std: float
    impostor_std_slope: float  # Relative growth of `impostor_std` with the expected cosine.
    look_alike_fraction: float
    genuine_std: float
    # Low-quality faces share a bias. It adds these to every mean and standard deviation at an expected cosine of 0.
    shared_bias_mean: float = 0.0
    shared_bias_std: float = 0.0


@dataclass(frozen=True, eq=False)
class EmbeddingSpace:
    """Maps raw embeddings of dimension D to unit vectors of dimension d, and their cosines to LLRs."""

    feature_statistics: FeatureStatistics
    center: Floats  # (1 + f, D) mean unit embedding, as a linear function of the design matrix.
    projection: Floats  # (D, d)
    noise_weights: Floats  # (1 + f,) log noise, as a linear function of the design matrix.
    cosine_distribution: CosineDistribution
    # A track with more noise is unrecognizable: it can attach to a cluster, but not create or move one.
    max_recognizable_noise: float = MAX_NOISE

    @property
    def dimensions(self) -> int:
        """The dimension d of the projected vectors."""
        return int(self.projection.shape[1])

    def compute_impostor_cosine(self, z_score: float) -> float:
        """Return the cosine that is `z_score` standard deviations above the impostor mean."""
        distribution = self.cosine_distribution
        return float(np.float32(distribution.impostor_mean) + z_score * np.float32(distribution.impostor_std))

    def pool_embeddings(self, embeddings: Floats, quality: Floats, track_indices: Ints) -> tuple[Floats, Floats]:
        """Project face embeddings and average them per track, weighted by their precision.

        Args:
            embeddings: (faces, D) raw embeddings.
            quality: (faces, 4), with the columns of `FaceQuality`.
            track_indices: (faces,) the track of each face. Every index from 0 to the maximum must occur.

        Returns:
            The unit vector (tracks, d) and the noise (tracks,) of each track.
        """
        design = self.feature_statistics.build_design_matrix(embeddings, quality)
        vectors = normalize_l2((normalize_l2(embeddings) - design @ self.center) @ self.projection)
        noise = np.clip(np.exp(design @ self.noise_weights), MIN_NOISE, MAX_NOISE).astype(np.float32)
        order = np.argsort(track_indices, kind="stable")
        starts = np.flatnonzero(np.diff(track_indices[order], prepend=-1))
        if len(starts) == len(track_indices):
            return vectors[order], noise[order]
        vectors *= (1 / (noise * compute_signal_ratio(noise)))[:, None]
        min_noise = np.minimum.reduceat(noise[order], starts)
        independent_noise = 1 / np.add.reduceat(1 / noise[order], starts)
        track_noise = CORRELATED_NOISE_FRACTION * min_noise + (1 - CORRELATED_NOISE_FRACTION) * independent_noise
        return normalize_l2(np.add.reduceat(vectors[order], starts)), np.asarray(track_noise, np.float32)

    def compute_llr(self, query_vector: Floats, query_noise: float, vectors: Floats, noise: Floats) -> Floats:
        """Return the genuine-to-impostor LLR (n,) between a query and each of `vectors` (n, d) with `noise` (n,).

        Add a log prior, such as -log(person count), to obtain log odds.
        """
        return self.lookup_llr(vectors @ query_vector, compute_signal_ratio(query_noise) * compute_signal_ratio(noise))

    def lookup_llr(self, cosines: Floats, expected_cosines: Floats) -> Floats:
        """Return the LLR of `cosines`, given `expected_cosines`, the product of the two signal ratios of each pair."""
        rows = np.minimum((expected_cosines * EXPECTED_COSINE_BINS).astype(np.int64), EXPECTED_COSINE_BINS - 1)
        columns = np.minimum(np.maximum(((cosines + 1) * (COSINE_BINS / 2)).astype(np.int64), 0), COSINE_BINS - 1)
        return np.asarray(self.llr_table[rows, columns])

    @cached_property
    def llr_table(self) -> Floats:
        """The LLR by expected cosine (rows, 0 to 1) and observed cosine (columns, -1 to 1)."""
        expected = ((np.arange(EXPECTED_COSINE_BINS) + 0.5) / EXPECTED_COSINE_BINS)[:, None]
        cosines = ((np.arange(COSINE_BINS) + 0.5) / (COSINE_BINS / 2) - 1)[None]
        distribution = CosineDistribution(*np.array(self.cosine_distribution, np.float32).tolist())
        bias_mean = distribution.shared_bias_mean * compute_bias_fraction(expected)
        bias_std = distribution.shared_bias_std * compute_bias_fraction(expected)
        impostor_mean = distribution.impostor_mean + bias_mean
        impostor_std = distribution.impostor_std * (1 + distribution.impostor_std_slope * expected) + bias_std
        genuine_std = distribution.genuine_std * compute_genuine_std_scale(expected) + bias_std
        impostor_log_density = _compute_mixture_log_density(
            cosines, impostor_mean, impostor_std, distribution.look_alike_fraction, LOOK_ALIKE_STD_RATIO
        )
        genuine_log_density = _compute_mixture_log_density(
            cosines, expected + bias_mean, genuine_std, OUTLIER_FRACTION, OUTLIER_STD_RATIO
        )
        llr = genuine_log_density - impostor_log_density
        # Far from both means the heavier tail dominates, so force the LLR to be monotonic in the cosine.
        mean_column = int((distribution.impostor_mean + 1) * COSINE_BINS / 2)
        llr[:, mean_column:] = np.maximum.accumulate(llr[:, mean_column:], axis=1)
        llr[:, mean_column::-1] = np.minimum.accumulate(llr[:, mean_column::-1], axis=1)
        return np.asarray(llr, np.float32)

    def to_arrays(self) -> dict[str, Floats]:
        """Return the parameters as named arrays. The keys are part of the library format."""
        return {
            "feature_range": np.array(self.feature_statistics),
            "centre": self.center,
            "projection": self.projection,
            "clarity_weights": self.noise_weights,
            "odds_shape": np.array(self.cosine_distribution, np.float32),
            "max_recognizable_noise": np.array(self.max_recognizable_noise, np.float32),
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]]) -> Self:
        """Create a space from the output of `to_arrays`. Other keys in `arrays` are ignored."""
        return cls(
            feature_statistics=FeatureStatistics(*np.asarray(arrays["feature_range"], np.float32)),
            center=np.asarray(arrays["centre"], np.float32),
            projection=np.asarray(arrays["projection"], np.float32),
            noise_weights=np.asarray(arrays["clarity_weights"], np.float32),
            cosine_distribution=CosineDistribution(*arrays["odds_shape"].tolist()),
            max_recognizable_noise=float(arrays.get("max_recognizable_noise", MAX_NOISE)),
        )


def create_constant_noise_space(
    projection: Floats, genuine_cosine: float, cosine_distribution: CosineDistribution
) -> EmbeddingSpace:
    """Create a space with `projection` (D, d) that ignores quality: every genuine pair expects `genuine_cosine`."""
    zeros = np.zeros(QUALITY_FEATURE_COUNT, np.float32)
    statistics = FeatureStatistics(mean=zeros, std=np.ones_like(zeros), minimum=zeros, maximum=zeros)
    center = np.zeros((1 + QUALITY_FEATURE_COUNT, len(projection)), np.float32)
    noise_weights = np.zeros(1 + QUALITY_FEATURE_COUNT, np.float32)
    noise_weights[0] = np.log(1 / genuine_cosine - 1)
    return EmbeddingSpace(statistics, center, projection, noise_weights, cosine_distribution)


def create_identity_space(dimensions: int) -> EmbeddingSpace:
    """Create a space with an identity projection and the cosine distributions of a typical recognition network."""
    distribution = CosineDistribution(
        impostor_mean=0,
        impostor_std=1.05 / np.sqrt(dimensions),
        impostor_std_slope=0.1,
        look_alike_fraction=0.01,
        genuine_std=0.1,
    )
    return create_constant_noise_space(np.eye(dimensions, dtype=np.float32), 0.6225, distribution)


def _compute_mixture_log_density(
    values: Doubles, mean: Doubles | float, std: Doubles, tail_fraction: float, tail_std_ratio: float
) -> Doubles:
    """Return the log density, up to a constant, of a mixture of two normal distributions with the same mean."""
    core, tail = (-0.5 * ((values - mean) / scale) ** 2 - np.log(scale) for scale in (std, std * tail_std_ratio))
    return np.asarray(np.logaddexp(np.log1p(-tail_fraction) + core, np.log(tail_fraction) + tail))
