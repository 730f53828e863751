"""The baseline for the learners: Immich's density rule on raw cosines."""

import numpy as np

from models.arrays import Floats, Ints, normalize_l2
from models.learning.interface import NO_CLUSTER


def cluster_by_density(embeddings: Floats, threshold: float) -> Ints:
    """Return the cluster id (n,) of each of the raw `embeddings` (n, D), or NO_CLUSTER.

    A face joins the cluster of its nearest clustered neighbor with a cosine of at least `threshold`. If it has none,
    it starts a cluster, provided that it is a core point: one with at least two neighbors.
    """
    vectors = normalize_l2(embeddings)
    cosines = vectors @ vectors.T
    cosines[cosines < threshold] = 0
    is_core, cluster_ids = np.count_nonzero(cosines, axis=1) > 2, np.full(len(vectors), NO_CLUSTER)
    for row in np.concatenate([np.flatnonzero(is_core), np.tile(np.flatnonzero(~is_core), 2)]).tolist():
        neighbor_cosines = cosines[row] * (cluster_ids != NO_CLUSTER)
        if cluster_ids[row] == NO_CLUSTER and (neighbor_cosines.any() or is_core[row]):
            cluster_ids[row] = cluster_ids[neighbor_cosines.argmax()] if neighbor_cosines.any() else row
    return cluster_ids
