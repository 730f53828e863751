"""Priors from a track's scene: who appears near it in time, and how similar their clothing is.

A scene is a short time range of one scope: a video, a stream or a directory of photos. Clothing identifies nobody
outside it, so it is no part of a cluster. It only raises the prior of the clusters in the scene, by a bounded amount
that a mismatching face outweighs. It never lowers a prior below the library's, so a costume change costs nothing.
"""

from typing import NamedTuple

import numpy as np

from models.arrays import Bools, Floats, Ints, Pixels, expand_ranges, sort_unique
from models.jit import jit
from models.learning.interface import CLOTHING_REGION_COUNT, NO_CLUSTER, NO_SCOPE
from models.learning.store import ObservationStore
from models.openset.clusters import ClusterSet
from models.openset.config import SceneConfig

# A sort key is the scope id followed by the start time in seconds. The offset admits dates before 1970.
_TIME_BITS = 35
_TIME_OFFSET_S = 1 << 33
_MIN_CLOTHING_DISTANCE = 0.02  # About the distance between two frames of one track.


class LocalPriors(NamedTuple):
    """Sparse priors from the source or the scene of some query rows. Each field has shape (entries,)."""

    query_indices: Ints
    slots: Ints
    log_priors: Floats  # Log odds against a new cluster.

    def select_entries(self, selection: Ints | Bools) -> LocalPriors:
        """Return the entries that the index array or mask `selection` selects."""
        return LocalPriors(self.query_indices[selection], self.slots[selection], self.log_priors[selection])

    def concatenate(self, other: LocalPriors) -> LocalPriors:
        """Return the entries of both."""
        return LocalPriors(
            np.append(self.query_indices, other.query_indices),
            np.append(self.slots, other.slots),
            np.append(self.log_priors, other.log_priors),
        )

    def reduce_duplicates(self) -> LocalPriors:
        """Return the entry with the highest prior for each pair of query row and cluster."""
        ordered = self.select_entries(np.lexsort((-self.log_priors, self.slots, self.query_indices)))
        is_first = (np.diff(ordered.query_indices, prepend=-1) != 0) | (np.diff(ordered.slots, prepend=-1) != 0)
        return ordered.select_entries(is_first)


class ScenePrior:
    """Indexes the rows of `store` by scope and time, and computes priors from each row's temporal neighbors."""

    def __init__(self, store: ObservationStore, clusters: ClusterSet, config: SceneConfig) -> None:
        self._store = store
        self._clusters = clusters
        self._config = config
        self._sorted_keys = np.zeros(0, np.int64)
        self._sorted_rows = np.zeros(0, np.int64)

    def update_index(self, added_rows: Ints, removed_rows: Ints) -> Ints:
        """Drop `removed_rows` and index `added_rows`. Return the clustered rows that lost a neighbor."""
        neighbor_rows = self.find_neighbor_rows(removed_rows)
        if len(removed_rows):
            is_kept = ~np.isin(self._sorted_rows, removed_rows)
            self._sorted_keys, self._sorted_rows = self._sorted_keys[is_kept], self._sorted_rows[is_kept]
        rows = added_rows[self._store.scope_ids[added_rows] != NO_SCOPE]
        if len(rows):
            rows = rows[np.lexsort((self._store.noise[rows], self._compute_keys(rows)))]
            keys = self._compute_keys(rows)
            positions = np.searchsorted(self._sorted_keys, keys)
            self._sorted_keys = np.insert(self._sorted_keys, positions, keys)
            self._sorted_rows = np.insert(self._sorted_rows, positions, rows)
        return neighbor_rows

    def find_neighbor_rows(self, rows: Ints) -> Ints:
        """Return the sorted, clustered rows that share a scene with one of `rows`."""
        return sort_unique(self._find_neighbors(rows)[1])

    def compute_priors(self, rows: Ints) -> LocalPriors:
        """Return a prior for each of `rows` and each cluster that another row of its scene represents."""
        store, clusters = self._store, self._clusters
        query_indices, neighbor_rows = self._find_neighbors(rows)
        query_rows, slots = rows[query_indices], clusters.row_slots[neighbor_rows]
        if not len(slots):
            return LocalPriors(query_indices, slots, np.zeros(0, np.float32))
        is_concurrent = store.source_ids[query_rows] == store.source_ids[neighbor_rows]
        is_concurrent &= self._compute_gaps_s(query_rows, neighbor_rows) <= 0
        is_core = store.is_recognizable[neighbor_rows]
        llrs = self._compute_clothing_llrs(query_rows, neighbor_rows)
        identities = np.where(is_concurrent, NO_CLUSTER, slots)
        llrs = _discount_shared_clothing(llrs, query_indices, identities, is_identified=is_core | is_concurrent)
        # An attached row does not represent its cluster, or two of them would keep each other attached.
        is_representative = (is_core | (clusters.sizes[slots] == 1)) & ~is_concurrent
        priors = LocalPriors(query_indices, slots, llrs).select_entries(is_representative).reduce_duplicates()
        cluster_counts = np.bincount(priors.query_indices)[priors.query_indices]
        log_priors = priors.log_priors + self._config.log_prior - np.log(cluster_counts)
        is_recognizable = store.is_recognizable[rows[priors.query_indices]]
        log_priors[is_recognizable] = np.minimum(log_priors[is_recognizable], self._config.max_recognizable_log_prior)
        return priors._replace(log_priors=log_priors.astype(np.float32))

    def _compute_keys(self, rows: Ints) -> Ints:
        times_s = self._store.start_s[rows].astype(np.int64) + _TIME_OFFSET_S
        return (self._store.scope_ids[rows] << _TIME_BITS) + np.clip(times_s, 0, (1 << _TIME_BITS) - 1)

    def _compute_gaps_s(self, first_rows: Ints, second_rows: Ints) -> Floats:
        """Return the time between the two tracks of each pair. It is at most 0 if they overlap."""
        start_s, end_s = self._store.start_s, self._store.end_s
        return np.asarray(
            np.maximum(start_s[first_rows] - end_s[second_rows], start_s[second_rows] - end_s[first_rows])
        )

    def _find_neighbors(self, rows: Ints) -> tuple[Ints, Ints]:
        """Return pairs of an index into `rows` and one of the nearest clustered rows in that row's scene."""
        if not len(self._sorted_keys) or not len(rows):
            return rows[:0], rows[:0]
        keys, radius = self._compute_keys(rows), self._config.neighbor_radius
        scope_keys = keys >> _TIME_BITS << _TIME_BITS
        starts = np.maximum(self._sorted_keys.searchsorted(keys) - radius, self._sorted_keys.searchsorted(scope_keys))
        ends = np.minimum(
            self._sorted_keys.searchsorted(keys + 1) + radius,
            self._sorted_keys.searchsorted(scope_keys + (1 << _TIME_BITS)),
        )
        # Bounds the work if very many tracks start in one second, as in a crowd or with a camera's unset clock.
        query_indices, positions = expand_ranges(starts, np.minimum(ends, starts + 4 * radius))
        query_rows, neighbor_rows = rows[query_indices], self._sorted_rows[positions]
        is_neighbor = (neighbor_rows != query_rows) & (self._clusters.row_slots[neighbor_rows] != NO_CLUSTER)
        is_neighbor &= self._compute_gaps_s(query_rows, neighbor_rows) <= self._config.max_gap_s
        return query_indices[is_neighbor], neighbor_rows[is_neighbor]

    def _compute_clothing_llrs(self, first_rows: Ints, second_rows: Ints) -> Floats:
        """Return the LLR that each pair is one person, from clothing alone. It is 0 if either has no histogram."""
        features, is_present = compute_clothing_features(self._store.clothing, first_rows, second_rows)
        config = self._config
        llrs = config.clothing_intercept + features @ np.array(config.clothing_weights, np.float32)
        return np.where(is_present, np.clip(llrs, -config.max_clothing_llr, config.max_clothing_llr), np.float32(0))


def compute_clothing_features(clothing: Pixels, first_rows: Ints, second_rows: Ints) -> tuple[Floats, Bools]:
    """Compare the histograms `clothing` (rows, CLOTHING_SIZE) of n pairs of rows.

    Returns:
        The log of the squared Hellinger distance of each region (n, CLOTHING_REGION_COUNT), and whether both rows of
        the pair have a histogram (n,).
    """
    coefficients = np.empty((len(first_rows), CLOTHING_REGION_COUNT), np.float32)
    _compute_bhattacharyya_coefficients(clothing, first_rows, second_rows, coefficients)
    # Two heads always share some color, so only a missing histogram gives zeros for both regions.
    return np.log(np.maximum(1 - coefficients, np.float32(_MIN_CLOTHING_DISTANCE))), coefficients.any(axis=1)


def _discount_shared_clothing(llrs: Floats, query_indices: Ints, identities: Ints, is_identified: Bools) -> Floats:
    """Subtract from each positive LLR the best LLR of a different person in the scene, so that uniforms cancel.

    Args:
        llrs: (pairs,) the clothing LLR between a query row and one neighbor.
        query_indices: (pairs,) the query row.
        identities: (pairs,) the neighbor's slot, or NO_CLUSTER for a neighbor that is on screen with the query row.
        is_identified: (pairs,) whether the neighbor is known to differ from the people of all other identities.
    """
    best_llrs, second_llrs = np.zeros((2, query_indices.max() + 1), np.float32)
    np.maximum.at(best_llrs, query_indices[is_identified], llrs[is_identified])
    best_identities = np.full(len(best_llrs), NO_CLUSTER)
    is_best = is_identified & (llrs == best_llrs[query_indices])
    best_identities[query_indices[is_best]] = identities[is_best]
    has_best_identity = identities == best_identities[query_indices]
    is_runner_up = is_identified & ~has_best_identity
    np.maximum.at(second_llrs, query_indices[is_runner_up], llrs[is_runner_up])
    rival_llrs = np.where(has_best_identity, second_llrs[query_indices], best_llrs[query_indices])
    return np.asarray(llrs - np.clip(llrs, 0, rival_llrs))


@jit
def _compute_bhattacharyya_coefficients(clothing: Pixels, first_rows: Ints, second_rows: Ints, out: Floats) -> None:
    bin_count = clothing.shape[1] // out.shape[1]
    for index in range(len(first_rows)):
        for region in range(out.shape[1]):
            first = clothing[first_rows[index], region * bin_count : (region + 1) * bin_count]
            second = clothing[second_rows[index], region * bin_count : (region + 1) * bin_count]
            total = np.float32(0)
            for bin_index in range(bin_count):
                total += np.float32(first[bin_index]) * np.float32(second[bin_index])
            out[index, region] = total / 255**2
