"""Cluster membership and centroids. A cluster holds the tracks of one person with one appearance."""

import math
from collections.abc import Iterable
from itertools import chain
from typing import Any

import numpy as np

from models.arrays import Bools, Doubles, Floats, Ints, ensure_capacity, normalize_l2, sort_unique, to_sorted_array
from models.embedding.space import EmbeddingSpace, compute_centroid_signal_ratio, compute_signal_ratio
from models.jit import jit
from models.learning.interface import NO_CLUSTER, NO_PERSON
from models.learning.store import ObservationStore
from models.openset.config import ClusteringConfig
from models.openset.lsh import CODE_WORDS, HashedVectors, SignBitLsh

CANDIDATE_COUNT = 4  # Other clusters that a search returns for a row or a cluster.
POWER_ITERATIONS = 8
NO_SOURCE = -1
MIN_EXEMPLAR_Z_SCORE = 3.0  # A row with a lower impostor z-score gains nothing from a labeled, unrecognizable row.


class ClusterSet:
    """A partition of the rows of `store`, with running sums for each cluster.

    A cluster is addressed by its slot, an index into the arrays below. The slot of an empty cluster is reused.

    The recognizable rows of a cluster are its core, and alone determine its centroid. The others are only attached:
    they share a bias that no number of them averages out. A cluster without a core is one unrecognizable row. If
    that row has a label, it is an exemplar: a candidate for other rows, which still cannot join it.

    Attributes:
        row_slots: By row: the slot of its cluster, or NO_CLUSTER.
        members: By slot: the set of rows.
        ids: By slot: the public cluster id, which survives a restart.
        sizes: By slot: the number of rows.
        core_sizes: By slot: the number of recognizable rows.
        centroids: By slot: the normalized, weighted mean vector.
        signal_ratios: By slot: the signal ratio of the centroid.
        log_weights: By slot: the log prior weight, -inf for an empty slot, and for one without core or label.
        singleton_count: The number of clusters with one row.
    """

    def __init__(self, store: ObservationStore, space: EmbeddingSpace, config: ClusteringConfig) -> None:
        self.row_slots = np.zeros(0, np.int64)
        self.members: list[set[int]] = []
        self.ids = np.zeros(0, np.int64)
        self.sizes = np.zeros(0, np.int64)
        self.core_sizes = np.zeros(0, np.int64)
        self.centroids = np.zeros((0, space.dimensions), np.float32)
        self.signal_ratios = np.zeros(0, np.float32)
        self.log_weights = np.zeros(0, np.float32)
        self.singleton_count = 0
        self._store = store
        self._space = space
        self._config = config
        self._vector_sums = np.zeros((0, space.dimensions))
        self._sum_norms = np.zeros(0)
        self._sole_source_ids = np.zeros(0, np.int64)  # By slot: the one source of a small cluster, or NO_SOURCE.
        self._precision_sums = np.zeros(0)
        self._lsh = SignBitLsh(space)
        self._codes = np.zeros((CODE_WORDS, 0), np.uint64)
        self._stale_code_slots: set[int] = set()
        self._free_slots: list[int] = []
        self._next_id = 0

    @property
    def slot_count(self) -> int:
        """The number of allocated slots, including empty ones."""
        return len(self.members)

    def get_rows(self, slots: Iterable[int]) -> Ints:
        """Return the sorted rows of the clusters in `slots`."""
        return to_sorted_array(chain.from_iterable(self.members[slot] for slot in slots))

    def get_core_rows(self, slot: int) -> Ints:
        """Return the sorted, recognizable rows of the cluster `slot`."""
        rows = self.get_rows([slot])
        return rows[self._store.is_recognizable[rows]]

    def get_cluster_ids(self, rows: Ints) -> Ints:
        """Return the public cluster id of each of `rows`."""
        return self.ids[self.row_slots[rows]]

    def get_unused_ids(self, count: int) -> Ints:
        """Return `count` ids that no cluster has had."""
        return self._next_id + np.arange(count)

    def is_seed(self, rows: Ints) -> Bools:
        """Return whether each of `rows` defines its cluster alone: no other member is recognizable."""
        return np.asarray(self.core_sizes[self.row_slots[rows]] == self._store.is_recognizable[rows])

    def reserve_rows(self) -> None:
        """Extend `row_slots` to all rows of the store. New rows are unassigned."""
        self.row_slots = ensure_capacity(self.row_slots, self._store.row_count, NO_CLUSTER)

    def create_clusters(self, rows: Ints, cluster_ids: Ints | None = None) -> dict[int, int]:
        """Assign unassigned `rows` to new clusters: one per unique value of `cluster_ids`, or else one per row.

        Returns:
            By slot, the number of rows added.
        """
        if cluster_ids is None:
            cluster_ids = self.get_unused_ids(len(rows))
        unique_ids, inverse = np.unique(cluster_ids, return_inverse=True)
        slots = np.array([self._allocate_slot(cluster_id) for cluster_id in unique_ids.tolist()], np.int64)
        self.row_slots[rows] = slots[inverse]
        for row, slot in zip(rows.tolist(), self.row_slots[rows].tolist(), strict=True):
            self.members[slot].add(row)
        weights, precisions = self._compute_row_weights(rows)
        _accumulate_rows(self._store.vectors, np.ascontiguousarray(rows), weights, slots[inverse], self._vector_sums)
        self._precision_sums[slots] = np.bincount(inverse, precisions)
        self.core_sizes[slots] = np.bincount(inverse, self._store.is_recognizable[rows])
        for slot in slots.tolist():
            self._update_statistics(slot)
        return {slot: len(self.members[slot]) for slot in slots.tolist()}

    def move_rows(self, rows: Ints, target_slot: int = NO_CLUSTER) -> int:
        """Move `rows`, all of one cluster, to `target_slot` or by default to a new cluster. Return the target slot."""
        origin_slot, row_list = int(self.row_slots[rows[0]]), rows.tolist()
        if target_slot == NO_CLUSTER:
            target_slot = self._allocate_slot(self._next_id)
        vector_sum, precision_sum = self._sum_rows(rows)
        core_size = np.count_nonzero(self._store.is_recognizable[rows])
        self.members[origin_slot].difference_update(row_list)
        self.members[target_slot].update(row_list)
        self.row_slots[rows] = target_slot
        for slot, sign in ((origin_slot, -1), (target_slot, 1)):
            self._vector_sums[slot] += sign * vector_sum
            self._precision_sums[slot] += sign * precision_sum
            self.core_sizes[slot] += sign * core_size
            self._update_statistics(slot)
        return target_slot

    def remove_rows(self, rows: Ints) -> dict[int, int]:
        """Unassign `rows`. The store has erased their vectors, so the sums are recomputed from the remaining rows.

        Returns:
            By slot, the number of rows removed.
        """
        slots = self.row_slots[rows]
        self.row_slots[rows] = NO_CLUSTER
        for row, slot in zip(rows.tolist(), slots.tolist(), strict=True):
            self.members[slot].discard(row)
        removed_counts = {}
        for slot in sort_unique(slots).tolist():
            removed_counts[slot] = int(self.sizes[slot]) - len(self.members[slot])
            core_rows = self.get_core_rows(slot)
            self._vector_sums[slot], self._precision_sums[slot] = self._sum_rows(core_rows)
            self.core_sizes[slot] = len(core_rows)
            self._update_statistics(slot)
        return removed_counts

    def update_exemplar(self, row: int) -> Ints:
        """Update the cluster of the unrecognizable singleton `row` after its label changed. Return the similar rows."""
        self._update_statistics(int(self.row_slots[row]))
        cosines = self._store.vectors[: self._store.row_count] @ self._store.vectors[row]
        return np.flatnonzero(cosines > self._space.compute_impostor_cosine(MIN_EXEMPLAR_Z_SCORE))

    def compute_row_llrs(self, rows: Ints, slots: Ints) -> Floats:
        """Return the LLR (n,) between each of `rows` (n,) and its entry in `slots` (n,), which must not contain it."""
        expected_cosines = compute_signal_ratio(self._store.noise[rows]) * self.signal_ratios[slots]
        offsets = self._get_source_offsets(self._store.source_ids[rows], slots)
        return self._space.lookup_llr(self._compute_cosines(rows, slots) - offsets, expected_cosines)

    def compute_leave_one_out(self, rows: Ints) -> tuple[Floats, Floats]:
        """Return the LLR (n,) between each of `rows` and the rest of its cluster, and that rest's log weight (n,).

        The LLR of a seed is -inf.
        """
        slots = self.row_slots[rows]
        weights, precisions = self._compute_row_weights(rows)
        norms = self._sum_norms[slots]
        dot_products = self._compute_cosines(rows, slots) * norms
        rest_norms = np.sqrt(np.maximum(norms**2 - 2 * weights * dot_products + weights**2, 1e-9))
        cosines = ((dot_products - weights) / rest_norms).astype(np.float32)
        cosines -= self._get_source_offsets(self._store.source_ids[rows], slots)
        rest_sizes = np.maximum(self.sizes[slots] - 1, 1)
        rest_core_sizes = self.core_sizes[slots] - self._store.is_recognizable[rows]
        rest_precisions = np.maximum(self._precision_sums[slots] - precisions, 1e-9)
        rest_ratios = self._pool_signal_ratio(rest_precisions, np.maximum(rest_core_sizes, 1))
        llrs = self._space.lookup_llr(cosines, compute_signal_ratio(self._store.noise[rows]) * rest_ratios)
        llrs[rest_core_sizes == 0] = -np.inf
        return llrs, np.log(rest_sizes - self._config.discount).astype(np.float32)

    def compute_cosine_ratio(self, first_slot: int, second_slot: int) -> float:
        """Return the cosine of two centroids, as a fraction of that expected if they are the same person."""
        cosine = self.centroids[first_slot] @ self.centroids[second_slot]
        return float(cosine / (self.signal_ratios[first_slot] * self.signal_ratios[second_slot]))

    def compute_cluster_llr(self, first_slot: int, second_slot: int) -> float:
        """Return the LLR that two clusters are the same person."""
        cosine = self.centroids[first_slot] @ self.centroids[second_slot]
        cosine -= self._get_source_offsets(self._sole_source_ids[first_slot], second_slot)
        return float(self._space.lookup_llr(cosine, self.signal_ratios[first_slot] * self.signal_ratios[second_slot]))

    def compute_centroid(self, rows: Ints) -> tuple[Floats, float]:
        """Return the centroid (d,) and signal ratio that a cluster of `rows` would have.

        If none of `rows` is recognizable, they are those of the last.
        """
        core_size = np.count_nonzero(self._store.is_recognizable[rows])
        if not core_size:
            return self._store.vectors[rows[-1]], float(compute_signal_ratio(self._store.noise[rows[-1]]))
        vector_sum, precision_sum = self._sum_rows(rows)
        return normalize_l2(vector_sum), float(self._pool_signal_ratio(precision_sum, core_size))

    def compute_split_llrs(self, slot: int) -> tuple[Ints, Floats]:
        """Score the splits of a core of n rows along its first principal axis.

        Returns:
            The rows (n,) in order along the axis, and for the split after each row but the last, the LLR (n - 1,)
            that the two sides are the same person.
        """
        rows = self.get_core_rows(slot)
        weights, precisions = self._compute_row_weights(rows)
        vectors, centroid = self._store.vectors[rows], self.centroids[slot]
        cosines = vectors @ centroid
        residuals = (vectors - np.outer(cosines, centroid)) * np.sqrt(weights)[:, None]
        projections = residuals @ residuals[cosines.argmin()]
        for _ in range(POWER_ITERATIONS):
            projections = residuals @ (projections @ residuals)
            projections /= np.abs(projections).max() + np.float32(1e-12)
        order = np.argsort(projections, kind="stable")
        vector_sums = np.cumsum(weights[order, None] * vectors[order], axis=0)
        precision_sums = np.cumsum(precisions[order], dtype=float)
        left_centroids, right_centroids = (
            normalize_l2(vector_sums[:-1]),
            normalize_l2(vector_sums[-1] - vector_sums[:-1]),
        )
        left_sizes = np.arange(1, len(rows))
        left_ratios = self._pool_signal_ratio(precision_sums[:-1], left_sizes)
        right_ratios = self._pool_signal_ratio(precision_sums[-1] - precision_sums[:-1], left_sizes[::-1])
        split_cosines = np.einsum("ij,ij->i", left_centroids, right_centroids)
        split_cosines -= self._get_source_offsets(self._sole_source_ids[slot], slot)
        return rows[order], self._space.lookup_llr(split_cosines, left_ratios * right_ratios)

    def search_clusters(self, vectors: Floats, signal_ratios: Floats, excluded_slots: Ints) -> tuple[Ints, Floats]:
        """Return the best slots and their LLRs, both (n, CANDIDATE_COUNT), for `vectors` (n, d).

        See `SignBitLsh.search_top_k` for `excluded_slots` and the padding.
        """
        if self._stale_code_slots:
            stale_slots, self._stale_code_slots = to_sorted_array(self._stale_code_slots), set()
            self._codes[:, stale_slots] = self._lsh.compute_codes(self.centroids[stale_slots])
        queries = HashedVectors(vectors, signal_ratios, self._lsh.compute_codes(vectors))
        centroids = HashedVectors(self.centroids, self.signal_ratios, self._codes)
        log_weights = self.log_weights[: self.slot_count]
        return self._lsh.search_top_k(queries, centroids, log_weights, excluded_slots, CANDIDATE_COUNT)

    def search_rows(self, rows: Ints) -> tuple[Ints, Floats]:
        """Return the best other slots and their LLRs, both (n, CANDIDATE_COUNT), for the assigned `rows` (n,)."""
        signal_ratios = compute_signal_ratio(self._store.noise[rows])
        slots, llrs = self.search_clusters(self._store.vectors[rows], signal_ratios, self.row_slots[rows])
        has_offset = (slots != NO_CLUSTER) & (self._sole_source_ids[slots] == self._store.source_ids[rows, None])
        indices, columns = np.nonzero(has_offset)
        llrs[indices, columns] = self.compute_row_llrs(rows[indices], slots[indices, columns])
        return slots, llrs

    def search_neighbors(self, slots: Ints) -> tuple[Ints, Floats]:
        """Return the best other slots and their LLRs, both (n, CANDIDATE_COUNT), for the clusters in `slots` (n,)."""
        return self.search_clusters(self.centroids[slots], self.signal_ratios[slots], slots)

    def _get_source_offsets(self, source_ids: Any, slots: Any) -> Any:
        """Return the part of a cosine to each of `slots` that the source in `source_ids` explains. Accepts scalars."""
        is_same_source = (self._sole_source_ids[slots] == source_ids) & (source_ids != NO_SOURCE)
        return is_same_source * np.float32(self._config.same_source_cosine_offset)

    def _compute_cosines(self, rows: Ints, slots: Ints) -> Floats:
        cosines = np.empty(len(rows), np.float32)
        _compute_dot_products(self._store.vectors, np.ascontiguousarray(rows), self.centroids, slots.copy(), cosines)
        return cosines

    def _compute_row_weights(self, rows: Ints) -> tuple[Floats, Floats]:
        """Return the weight of each of `rows` in a centroid, and its precision. Both are 0 if it is unrecognizable."""
        noise = self._store.noise[rows]
        precisions = np.reciprocal(noise) * self._store.is_recognizable[rows].astype(np.float32)
        return np.sqrt(1 + noise, dtype=np.float32) * precisions, precisions

    def _sum_rows(self, rows: Ints) -> tuple[Floats, np.float32]:
        weights, precisions = self._compute_row_weights(rows)
        return weights @ self._store.vectors[rows], precisions.sum()

    def _pool_signal_ratio(self, precision_sum: Any, size: Any) -> Any:
        """Return the signal ratio of a centroid of `size` >= 1 rows. Accepts scalars or arrays."""
        return compute_centroid_signal_ratio(precision_sum, size, self._config.correlated_noise_fraction)

    def _allocate_slot(self, cluster_id: int) -> int:
        slot = self._free_slots.pop() if self._free_slots else len(self.members)
        if slot == len(self.members):
            self.members.append(set())
        if slot == len(self.sizes):
            self._reserve_slots(slot + 16)
        self.ids[slot] = cluster_id
        self._next_id = max(self._next_id, cluster_id + 1)
        return slot

    def _reserve_slots(self, slot_count: int) -> None:
        self.ids = ensure_capacity(self.ids, slot_count)
        self.sizes = ensure_capacity(self.sizes, slot_count)
        self.core_sizes = ensure_capacity(self.core_sizes, slot_count)
        self.centroids = ensure_capacity(self.centroids, slot_count)
        self.signal_ratios = ensure_capacity(self.signal_ratios, slot_count)
        self.log_weights = ensure_capacity(self.log_weights, slot_count)
        self._vector_sums = ensure_capacity(self._vector_sums, slot_count)
        self._sole_source_ids = ensure_capacity(self._sole_source_ids, slot_count)
        self._sum_norms = ensure_capacity(self._sum_norms, slot_count)
        self._precision_sums = ensure_capacity(self._precision_sums, slot_count)
        self._codes = np.pad(self._codes, ((0, 0), (0, len(self.sizes) - self._codes.shape[1])))

    def _update_statistics(self, slot: int) -> None:
        """Derive the cluster's public statistics from its members and sums, and free the slot if it is empty."""
        size = len(self.members[slot])
        self.singleton_count += (size == 1) - int(self.sizes[slot] == 1)
        self.sizes[slot] = size
        self._stale_code_slots.add(slot)
        if not size:
            self._vector_sums[slot] = self.centroids[slot] = self._precision_sums[slot] = 0
            self.log_weights[slot] = -np.inf
            self._free_slots.append(slot)
            return
        self.log_weights[slot] = math.log(size - self._config.discount)
        is_small = size <= self._config.max_same_source_rows
        source_ids = set(map(self._store.source_ids.item, self.members[slot])) if is_small else set()
        self._sole_source_ids[slot] = source_ids.pop() if len(source_ids) == 1 else NO_SOURCE
        if not self.core_sizes[slot]:
            self._vector_sums[slot] = self._precision_sums[slot] = self._sum_norms[slot] = 0
            row = next(iter(self.members[slot]))
            self.centroids[slot], self.signal_ratios[slot] = self.compute_centroid(np.array([row]))
            if self._store.person_ids[row] == NO_PERSON:
                self.log_weights[slot] = -np.inf
            return
        vector_sum = self._vector_sums[slot]
        self._sum_norms[slot] = norm = math.sqrt(vector_sum @ vector_sum)
        self.centroids[slot] = vector_sum / max(norm, 1e-9)
        self.signal_ratios[slot] = self._pool_signal_ratio(
            float(self._precision_sums[slot]), self.core_sizes.item(slot)
        )


@jit
def _accumulate_rows(vectors: Floats, rows: Ints, weights: Floats, slots: Ints, vector_sums: Doubles) -> None:
    for index in range(len(rows)):
        vector, vector_sum = vectors[rows[index]], vector_sums[slots[index]]
        for axis in range(len(vector)):
            vector_sum[axis] += weights[index] * vector[axis]


@jit
def _compute_dot_products(vectors: Floats, rows: Ints, centroids: Floats, slots: Ints, out: Floats) -> None:
    for index in range(len(rows)):
        vector, centroid, total = vectors[rows[index]], centroids[slots[index]], np.float32(0)
        for axis in range(len(vector)):
            total += vector[axis] * centroid[axis]
        out[index] = total
