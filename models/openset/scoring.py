"""Incremental cache of track-to-cluster log odds, with priors from each track's source and scene.

A person who appears in a video is likely to appear in it again. Without that per-source prior, a low-quality face
would need a far higher LLR in a library of many thousand tracks than in its video alone.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import chain

import numpy as np

from models.arrays import Bools, Floats, Ints, ensure_capacity, expand_ranges, sort_unique, to_sorted_array
from models.learning.interface import NO_CLUSTER, NO_PERSON
from models.learning.store import ObservationStore
from models.openset.clusters import CANDIDATE_COUNT, ClusterSet
from models.openset.config import ClusteringConfig
from models.openset.scene import LocalPriors, ScenePrior


class AssignmentScores:
    """Scores each row against its own cluster and its best candidate clusters. Log odds are against a new cluster.

    In the arrays (rows, 1 + CANDIDATE_COUNT), column 0 is the row's own cluster, scored leave-one-out. The other
    columns are its candidates.

    Attributes:
        candidate_slots: By row and column: the slot, or NO_CLUSTER.
        local_log_priors: By row and column: the larger of the source and scene priors, or -inf.
        new_cluster_log_weight: The log prior weight of a new cluster.
    """

    def __init__(
        self, store: ObservationStore, clusters: ClusterSet, scene_prior: ScenePrior, config: ClusteringConfig
    ) -> None:
        self.candidate_slots = np.zeros((0, 1 + CANDIDATE_COUNT), np.int32)
        self.local_log_priors = np.zeros((0, 1 + CANDIDATE_COUNT), np.float32)
        self.new_cluster_log_weight = 0.0
        self._store = store
        self._clusters = clusters
        self._scene_prior = scene_prior
        self._config = config
        self._committed_log_weight = 0.0
        self._llrs = np.zeros((0, 1 + CANDIDATE_COUNT), np.float32)
        self._log_weights = np.zeros((0, 1 + CANDIDATE_COUNT), np.float32)
        self._neighbor_slots = np.zeros((0, CANDIDATE_COUNT), np.int64)  # By slot.
        self._unscored_move_counts: dict[int, int] = {}  # By slot, since its rows were last scored.
        # By slot: a superset of the rows that have it as a candidate.
        self._reverse_index: defaultdict[int, set[int]] = defaultdict(set)

    @property
    def is_exact(self) -> bool:
        """Whether the library is small enough to recompute all scores after each change."""
        return self._store.track_count <= self._config.max_exact_rows

    def update_new_cluster_prior(self) -> None:
        """Recompute `new_cluster_log_weight` from the current numbers of rows and singletons."""
        config = self._config
        self.new_cluster_log_weight = math.log(
            config.new_cluster_weight
            + config.new_cluster_weight_per_row * self._store.track_count
            + config.new_cluster_weight_per_singleton * self._clusters.singleton_count
        )

    def commit_new_cluster_prior(self) -> bool:
        """Fix `new_cluster_log_weight` at the end of an update. A change within the tolerance is reverted.

        Returns:
            True if it changed since the previous commit, which changes the log odds of every row.
        """
        self.update_new_cluster_prior()
        tolerance = 0 if self.is_exact else self._config.prior_tolerance
        is_changed = abs(self.new_cluster_log_weight - self._committed_log_weight) > tolerance
        if is_changed:
            self._committed_log_weight = self.new_cluster_log_weight
        self.new_cluster_log_weight = self._committed_log_weight
        return is_changed

    def compute_log_odds(self, llrs: Floats, log_weights: Floats, local_log_priors: Floats | float = -np.inf) -> Floats:
        """Return `llrs` plus the larger of two priors: the library's, from `log_weights`, and the local one."""
        library_log_priors = np.minimum(log_weights - self.new_cluster_log_weight, self._config.max_log_prior)
        return np.asarray(llrs + np.maximum(library_log_priors, local_log_priors), np.float32)

    def get_quality_log_priors(self, is_recognizable: Bools) -> Floats:
        """Return the term that face quality adds to the log odds of every cluster, for each of `is_recognizable`."""
        return np.asarray(self._config.unrecognizable_log_prior * ~is_recognizable, np.float32)

    def get_log_odds(self, rows: Ints) -> Floats:
        """Return the cached log odds (n, 1 + CANDIDATE_COUNT). A seed is a new cluster, so its column 0 is 0."""
        log_odds = self.compute_log_odds(self._llrs[rows], self._log_weights[rows], self.local_log_priors[rows])
        log_odds += self.get_quality_log_priors(self._store.is_recognizable[rows, None])
        log_odds[self._clusters.is_seed(rows), 0] = 0
        return log_odds

    def get_membership_probabilities(self, rows: Ints) -> Floats:
        """Return the probability (n,) that each of `rows` belongs to its cluster rather than to a new one."""
        probabilities = 1 / (1 + np.exp(-np.maximum(self.get_log_odds(rows)[:, 0], -30)))
        return np.where(self._clusters.is_seed(rows), 1, probabilities).astype(np.float32)

    def find_rows_with_candidates(self, slots: Iterable[int]) -> Ints:
        """Return the rows that have one of `slots` as a candidate, unsorted and possibly repeated."""
        row_arrays = [np.zeros(0, np.int64)]
        for slot in self._reverse_index.keys() & slots:
            rows = to_sorted_array(self._reverse_index.pop(slot))
            rows = rows[(self.candidate_slots[rows, 1:] == slot).any(axis=1) & self._store.is_active[rows]]
            if len(rows):
                self._reverse_index[slot] = set(rows.tolist())
                row_arrays.append(rows)
        return np.concatenate(row_arrays)

    def rescore_changes(self, move_counts: Mapping[int, int], moved_rows: Ints) -> Ints:
        """Rescore the rows affected by membership changes, and return them, sorted.

        Args:
            move_counts: By slot, the number of rows that the cluster gained or lost.
            moved_rows: The rows that were added or changed cluster.
        """
        self._reserve_capacity()
        if self.is_exact:
            rows = np.flatnonzero(self._clusters.row_slots != NO_CLUSTER)
        else:
            rows = self._find_stale_rows(move_counts, moved_rows)
        self._score_rows(rows)
        return rows

    def compute_source_priors(self, rows: Ints) -> LocalPriors:
        """Return the per-source priors of `rows`, from each cluster's frequency among the source's other rows."""
        config, row_slots, source_ids = self._config, self._clusters.row_slots, self._store.source_ids
        source_rows, slot_count = self._get_rows_in_same_sources(rows), self._clusters.slot_count
        if not len(source_rows):
            return LocalPriors(source_rows, source_rows, np.zeros(0, np.float32))
        # Count the rows of each (source, cluster) pair, sorted by source.
        unique_ids, inverse, source_sizes = np.unique(source_ids[source_rows], return_inverse=True, return_counts=True)
        keys, counts = np.unique(inverse * slot_count + row_slots[source_rows], return_counts=True)
        source_indices, slots = np.divmod(keys, slot_count)
        new_weights = config.source_new_weight + config.source_new_weight_per_row * source_sizes[source_indices]
        is_frequent = counts - config.discount >= np.exp(config.min_source_log_prior) * new_weights
        pair_source_ids = unique_ids[source_indices[is_frequent]]
        slots, counts, new_weights = slots[is_frequent], counts[is_frequent], new_weights[is_frequent]
        # Join each query row with the pairs of its source.
        starts, ends = (np.searchsorted(pair_source_ids, source_ids[rows], side) for side in ("left", "right"))
        query_indices, pair_indices = expand_ranges(starts, ends)
        other_counts = counts[pair_indices] - (slots[pair_indices] == row_slots[rows][query_indices])
        has_others = other_counts > 0
        query_indices, pair_indices = query_indices[has_others], pair_indices[has_others]
        log_priors = np.log((other_counts[has_others] - config.discount) / new_weights[pair_indices])
        log_priors = np.minimum(log_priors, config.max_source_log_prior).astype(np.float32)
        return LocalPriors(query_indices, slots[pair_indices], log_priors)

    def estimate_source_prior(self, rows: Ints, slot: int) -> float:
        """Return the highest per-source prior of the cluster `slot` among up to 8 evenly spaced `rows`."""
        priors = self.compute_source_priors(rows[:: len(rows) // 8 + 1])
        return float(priors.log_priors[priors.slots == slot].max(initial=-np.inf))

    def _get_rows_in_same_sources(self, rows: Ints) -> Ints:
        """Return all assigned rows in those sources of `rows` that give a prior."""
        store, min_rows, max_rows = self._store, self._config.min_source_rows, self._config.max_source_rows
        row_lists = (store.rows_by_source_id.get(source_id, ()) for source_id in set(store.source_ids[rows].tolist()))
        eligible_lists = (row_list for row_list in row_lists if min_rows <= len(row_list) <= max_rows)
        source_rows = np.fromiter(chain.from_iterable(eligible_lists), np.int64)
        return source_rows[self._clusters.row_slots[source_rows] >= 0]

    def _find_stale_rows(self, move_counts: Mapping[int, int], moved_rows: Ints) -> Ints:
        clusters, config = self._clusters, self._config
        stale_slots = []
        for slot, count in move_counts.items():
            self._unscored_move_counts[slot] = self._unscored_move_counts.get(slot, 0) + count
            if self._unscored_move_counts[slot] > config.stale_fraction * clusters.core_sizes[slot]:
                del self._unscored_move_counts[slot]
                stale_slots.append(slot)
        sorted_slots = to_sorted_array(stale_slots)
        neighbor_slots = self._update_neighbors(sorted_slots[clusters.sizes[sorted_slots] > 1])
        source_rows = sort_unique(
            self._get_rows_in_same_sources(moved_rows), self._scene_prior.find_neighbor_rows(moved_rows)
        )
        current_log_odds = self.compute_log_odds(self._llrs[source_rows, 0], self._log_weights[source_rows, 0])
        return sort_unique(
            moved_rows,
            source_rows[current_log_odds < config.confident_log_odds],
            clusters.get_rows(neighbor_slots.union(stale_slots)),
            self.find_rows_with_candidates(stale_slots),
        )

    def _score_rows(self, rows: Ints) -> None:
        clusters, config = self._clusters, self._config
        current_slots = clusters.row_slots[rows]
        slots = np.column_stack([current_slots, self._neighbor_slots[current_slots]])
        llrs, local_log_priors = np.full((2, *slots.shape), -np.inf, np.float32)
        llrs[:, 0], current_log_weights = clusters.compute_leave_one_out(rows)
        baseline = np.maximum(self.compute_log_odds(llrs[:, 0], current_log_weights), 0)

        # A confident row is compared only with the neighbors of its cluster. The others need a full search.
        is_label_in_small_cluster = (self._store.person_ids[rows] != NO_PERSON) & (
            clusters.core_sizes[current_slots] < 3
        )
        needs_search = (baseline < config.confident_log_odds) | is_label_in_small_cluster | self.is_exact
        indices, columns = np.nonzero(
            (slots != NO_CLUSTER) & (slots != current_slots[:, None]) & ~needs_search[:, None]
        )
        llrs[indices, columns] = clusters.compute_row_llrs(rows[indices], slots[indices, columns])
        if needs_search.any():
            results = self._search_candidates(rows[needs_search])
            slots[needs_search, 1:], llrs[needs_search, 1:], local_log_priors[needs_search] = results
        log_weights = np.column_stack([current_log_weights, clusters.log_weights[slots[:, 1:]]])

        # A cannot-link may exclude the row's own cluster, so a candidate that beats a new cluster is never pruned.
        prune_thresholds = np.minimum(baseline - config.prune_margin, 0)[:, None]
        is_pruned = self.compute_log_odds(llrs, log_weights, local_log_priors) < prune_thresholds
        is_pruned[:, 0] = False
        slots[is_pruned], llrs[is_pruned] = NO_CLUSTER, -np.inf

        self.candidate_slots[rows] = slots
        self.local_log_priors[rows] = local_log_priors
        self._llrs[rows] = llrs
        self._log_weights[rows] = log_weights
        indices, columns = np.nonzero(~is_pruned[:, 1:])
        for row, slot in zip(rows[indices].tolist(), slots[indices, 1 + columns].tolist(), strict=True):
            self._reverse_index[slot].add(row)

    def _search_candidates(self, rows: Ints) -> tuple[Ints, Floats, Floats]:
        """Search the library and each row's source and scene.

        Returns:
            The candidate slots and their LLRs, both (n, CANDIDATE_COUNT), and the local priors
            (n, 1 + CANDIDATE_COUNT), with that of the row's own cluster in column 0.
        """
        clusters, current_slots = self._clusters, self._clusters.row_slots[rows]
        slots, llrs = clusters.search_rows(rows)
        log_priors = np.full((len(rows), 1 + CANDIDATE_COUNT), -np.inf, np.float32)
        priors = self.compute_source_priors(rows).concatenate(self._scene_prior.compute_priors(rows))
        if not len(priors.slots):
            return slots, llrs, log_priors
        priors = priors.reduce_duplicates()
        entries, columns = np.nonzero(
            np.column_stack([current_slots, slots])[priors.query_indices] == priors.slots[:, None]
        )
        log_priors[priors.query_indices[entries], columns] = priors.log_priors[entries]

        # For each row, the best local cluster that the search missed replaces the worst search result.
        missed = LocalPriors._make(np.delete(column, entries) for column in priors)
        missed_llrs = clusters.compute_row_llrs(rows[missed.query_indices], missed.slots)
        missed_log_odds = self.compute_log_odds(missed_llrs, clusters.log_weights[missed.slots], missed.log_priors)
        best = np.flatnonzero(missed_log_odds > -self._config.prune_margin)
        best = best[np.lexsort((clusters.ids[missed.slots[best]], -missed_log_odds[best], missed.query_indices[best]))]
        best = best[np.diff(missed.query_indices[best], prepend=-1) > 0]
        indices = missed.query_indices[best]
        log_odds = self.compute_log_odds(llrs[indices], clusters.log_weights[slots[indices]], log_priors[indices, 1:])
        columns = log_odds.argmin(axis=1)
        slots[indices, columns], llrs[indices, columns] = missed.slots[best], missed_llrs[best]
        log_priors[indices, 1 + columns] = missed.log_priors[best]
        return slots, llrs, log_priors

    def _update_neighbors(self, slots: Ints) -> set[int]:
        """Recompute the neighbors of the changed `slots`. Return those whose rows may now prefer one of `slots`."""
        sizes = self._clusters.sizes
        neighbors, llrs = self._clusters.search_neighbors(slots)
        is_similar = llrs > 0
        self._neighbor_slots[slots] = np.where(is_similar, neighbors, NO_CLUSTER)
        is_affected = is_similar & (self._config.stale_fraction * sizes[neighbors] < sizes[slots, None])
        indices, columns = np.nonzero(is_affected & (sizes[neighbors] > 1))
        for slot, neighbor in zip(slots[indices].tolist(), neighbors[indices, columns].tolist(), strict=True):
            if slot not in self._neighbor_slots[neighbor]:
                self._neighbor_slots[neighbor, -1] = slot
                self._neighbor_slots[neighbor] = np.roll(self._neighbor_slots[neighbor], 1)
        return set(neighbors[is_affected].tolist())

    def _reserve_capacity(self) -> None:
        row_count = self._store.row_count
        self.candidate_slots = ensure_capacity(self.candidate_slots, row_count, NO_CLUSTER)
        self.local_log_priors = ensure_capacity(self.local_log_priors, row_count)
        self._llrs = ensure_capacity(self._llrs, row_count)
        self._log_weights = ensure_capacity(self._log_weights, row_count)
        self._neighbor_slots = ensure_capacity(self._neighbor_slots, self._clusters.slot_count, NO_CLUSTER)
