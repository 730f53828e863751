"""Landmark multidimensional scaling (MDS).

Kapoor et al. compare both of their descriptors by L1 distance, whereas the learners need Euclidean vectors.
"""

from typing import NamedTuple

import numpy as np

from models.arrays import Floats
from models.decomposition import compute_leading_eigenvectors
from models.jit import jit


class LandmarkMds(NamedTuple):
    """A map under which the squared Euclidean distance of two landmarks equals the L1 distance of their features."""

    landmarks: Floats  # (m, d)
    mean_distances: Floats  # (m,)
    projection: Floats  # (m, k)

    def transform(self, features: Floats) -> Floats:
        """Map `features` (n, d) to vectors (n, k), with the centroid of the landmarks at the origin."""
        return (self.mean_distances - compute_l1_distances(features, self.landmarks)) @ self.projection


def fit_landmark_mds(landmarks: Floats) -> LandmarkMds:
    """Fit classical MDS to the L1 distances between `landmarks` (m, d)."""
    distances = compute_l1_distances(landmarks, landmarks)
    means = distances.mean(axis=0)
    gram = (means + means[:, None] - distances - means.mean()) / np.float32(2)
    eigenvalues, eigenvectors = compute_leading_eigenvectors(gram)
    return LandmarkMds(landmarks, means, (eigenvectors - eigenvectors.mean(axis=0)) / (2 * np.sqrt(eigenvalues)))


def compute_l1_distances(first: Floats, second: Floats) -> Floats:
    """Return the L1 distances (n, m) between the rows of `first` (n, d) and `second` (m, d)."""
    distances = np.empty((len(first), len(second)), np.float32)
    _sum_absolute_differences(np.ascontiguousarray(first), np.ascontiguousarray(second), distances)
    return distances


@jit
def _sum_absolute_differences(first: Floats, second: Floats, distances: Floats) -> None:
    for i in range(len(first)):
        for j in range(len(second)):
            total = np.float32(0)
            for k in range(first.shape[1]):
                total += abs(first[i, k] - second[j, k])
            distances[i, j] = total
