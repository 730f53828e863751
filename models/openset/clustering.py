"""Incremental constrained clustering by greedy merges, splits and reassignments.

Annotations forbid some moves but force none. A label without a conflict therefore leaves the clusters unchanged, and
removing it restores every prediction. Merges and splits depend on cores only. An unrecognizable row joins or leaves a
cluster by reassignment.
"""

import heapq
import math
from collections import Counter
from typing import NamedTuple

import numpy as np

from models.arrays import Floats, Ints, sort_unique, to_sorted_array
from models.learning.constraints import CANNOT_LINK_LOG_POTENTIAL
from models.learning.interface import NO_CLUSTER, NO_PERSON
from models.learning.store import ObservationStore, StoreChanges
from models.openset.clusters import ClusterSet
from models.openset.config import ClusteringConfig
from models.openset.conflicts import ConflictDetector
from models.openset.scene import ScenePrior
from models.openset.scoring import AssignmentScores

_MIN_SPLIT_SIZE = 2  # Rows on each side of a split.
_REQUEUE_MARGIN = 0.5  # A merge whose log odds fell this far below the next one in the heap is requeued.
_TWO_MEANS_ITERATIONS = 5


class ClusterChanges(NamedTuple):
    """The result of `IncrementalClusterer.apply_changes`."""

    move_counts: Counter[int]  # By slot: the number of rows that the cluster gained or lost.
    rescored_rows: Ints  # Sorted rows whose cluster or log odds changed.


class IncrementalClusterer:
    """Keeps `clusters`, `scores`, `scene_prior` and `conflicts` consistent with `store`. It is their only writer."""

    def __init__(
        self,
        store: ObservationStore,
        clusters: ClusterSet,
        scores: AssignmentScores,
        scene_prior: ScenePrior,
        conflicts: ConflictDetector,
        config: ClusteringConfig,
    ) -> None:
        self._store = store
        self._clusters = clusters
        self._scores = scores
        self._scene_prior = scene_prior
        self._conflicts = conflicts
        self._config = config
        # Since the last rescoring.
        self._pending_move_counts: Counter[int] = Counter()
        self._pending_moved_rows: list[Ints] = []
        # During one `apply_changes`.
        self._total_move_counts: Counter[int] = Counter()
        self._rescored_rows: list[Ints] = []
        self._moves_since_split_test: Counter[int] = Counter()  # By slot.
        self._annotated_rows: set[int] = set()  # Rows whose label or user constraint may have blocked a merge.

    def apply_changes(self, changes: StoreChanges) -> ClusterChanges:
        """Cluster the added rows, drop the removed ones, and enforce the changed annotations."""
        self._total_move_counts, self._rescored_rows = Counter(), [np.zeros(0, np.int64)]
        self._clusters.reserve_rows()
        self._conflicts.clear_cache()
        # Stored cluster ids restore clusters only in the first update after a restart.
        stored_ids = self._store.stored_cluster_ids[changes.added_rows]
        is_restored = (stored_ids != NO_CLUSTER) & (self._clusters.slot_count == 0)
        vacated_ids = self._remove_rows(changes.removed_rows)
        self._pending_moved_rows.append(self._scene_prior.update_index(changes.added_rows, changes.removed_rows))
        if is_restored.any():
            self._restore_clusters(changes.added_rows[is_restored], stored_ids[is_restored])
        self._cluster_new_rows(changes.added_rows[~is_restored], vacated_ids)
        self._update_exemplars(np.setdiff1d(changes.relabeled_rows, changes.added_rows, assume_unique=True))
        self._optimize_clusters(self._enforce_constraints(changes, is_restart=bool(is_restored.any())))
        if self._scores.commit_new_cluster_prior():
            return ClusterChanges(self._total_move_counts, self._store.get_active_rows())
        return ClusterChanges(self._total_move_counts, sort_unique(*self._rescored_rows))

    def _remove_rows(self, rows: Ints) -> set[int]:
        """Remove `rows` from their clusters, and return the ids of the clusters that became empty."""
        if not len(rows):
            return set()
        slots = self._clusters.row_slots[rows]
        slots = slots[slots != NO_CLUSTER]
        cluster_ids = self._clusters.ids[slots]
        self._pending_move_counts.update(self._clusters.remove_rows(rows))
        return set(cluster_ids[self._clusters.sizes[slots] == 0].tolist())

    def _restore_clusters(self, rows: Ints, cluster_ids: Ints) -> None:
        self._pending_move_counts.update(self._clusters.create_clusters(rows, cluster_ids))
        self._scores.update_new_cluster_prior()
        self._rescore_pending_moves()

    def _cluster_new_rows(self, rows: Ints, vacated_ids: set[int]) -> None:
        """Add `rows` as singletons in batches, lowest noise first, so that high-quality faces seed the clusters.

        A reloaded row gets its stored cluster id back if that is among `vacated_ids`, so that its group id is stable.
        """
        rows = rows[np.argsort(self._store.noise[rows], kind="stable")]
        for start in range(0, len(rows), self._config.batch_size):
            batch = rows[start : start + self._config.batch_size]
            cluster_ids = self._clusters.get_unused_ids(len(batch))
            for index, stored_id in enumerate(self._store.stored_cluster_ids[batch].tolist() if vacated_ids else []):
                if stored_id in vacated_ids:
                    vacated_ids.remove(stored_id)
                    cluster_ids[index] = stored_id
            self._pending_move_counts.update(self._clusters.create_clusters(batch, cluster_ids))
            self._pending_moved_rows.append(batch)
            self._conflicts.invalidate_slots(self._pending_move_counts)
            self._optimize_clusters(set())

    def _update_exemplars(self, relabeled_rows: Ints) -> None:
        """Queue the rows for rescoring that resemble an unrecognizable singleton among `relabeled_rows`."""
        slots = self._clusters.row_slots[relabeled_rows]
        for row in relabeled_rows[self._clusters.core_sizes[slots] == 0].tolist():
            self._pending_moved_rows.append(self._clusters.update_exemplar(row))
            self._pending_move_counts[int(self._clusters.row_slots[row])] += 1

    def _move_rows(self, rows: Ints, target_slot: int = NO_CLUSTER) -> int:
        origin_slot = int(self._clusters.row_slots[rows[0]])
        target_slot = self._clusters.move_rows(rows, target_slot)
        self._conflicts.record_move(rows, origin_slot, target_slot)
        self._pending_moved_rows.append(rows)
        self._pending_move_counts[origin_slot] += len(rows)
        self._pending_move_counts[target_slot] += len(rows)
        return target_slot

    def _dissolve_coreless_clusters(self) -> None:
        """Make a singleton of each row that is attached to a changed cluster whose core has left."""
        slots = to_sorted_array(self._pending_move_counts)
        for slot in slots[(self._clusters.core_sizes[slots] == 0) & (self._clusters.sizes[slots] > 1)].tolist():
            for single_row in self._clusters.get_rows([slot])[1:, None]:
                self._move_rows(single_row)

    def _rescore_pending_moves(self) -> Ints:
        """Rescore and clear the pending moves. Return the rescored rows."""
        self._dissolve_coreless_clusters()
        move_counts, self._pending_move_counts = self._pending_move_counts, Counter()
        moved_rows, self._pending_moved_rows = np.concatenate([np.zeros(0, np.int64), *self._pending_moved_rows]), []
        rows = self._scores.rescore_changes(move_counts, moved_rows)
        self._total_move_counts.update(move_counts)
        self._rescored_rows.append(rows)
        return rows

    def _optimize_clusters(self, unblocked_slots: set[int]) -> None:
        """Merge, split and reassign until nothing moves, starting from the pending moves and `unblocked_slots`."""
        for _ in range(self._config.max_iterations):
            if not self._pending_move_counts and not unblocked_slots:
                return
            self._scores.update_new_cluster_prior()
            self._merge_clusters(unblocked_slots.union(self._pending_move_counts))
            unblocked_slots = set()
            self._scores.update_new_cluster_prior()
            self._split_clusters()
            self._reassign_rows(self._rescore_pending_moves())
        if self._pending_move_counts:
            self._rescore_pending_moves()

    def _compute_merge_log_odds(self, small_slot: int, large_slot: int) -> float:
        clusters, size = self._clusters, int(self._clusters.core_sizes[small_slot])
        penalty = math.log(self._config.wrong_label_cost * size) if size > 1 else 0
        penalized_llr = clusters.compute_cluster_llr(small_slot, large_slot) - penalty
        log_odds = float(self._scores.compute_log_odds(np.asarray(penalized_llr), clusters.log_weights[large_slot]))
        if log_odds <= 0 < penalized_llr and size > 1:
            return penalized_llr + self._scores.estimate_source_prior(clusters.get_rows([small_slot]), large_slot)
        return log_odds

    def _find_merge_candidates(self, slots: Ints) -> list[tuple[float, int, int]]:
        """Return a heap of (-log odds, slot, neighbor slot) for the neighbors with which `slots` may merge."""
        log_weights, sizes = self._clusters.log_weights, self._clusters.core_sizes
        neighbors, llrs = self._clusters.search_neighbors(slots)
        log_odds = self._scores.compute_log_odds(llrs, np.maximum(log_weights[neighbors], log_weights[slots, None]))
        # Two clusters of several rows can still merge on the per-source prior, which is not in `log_odds`.
        has_no_singleton = np.minimum(sizes[neighbors], sizes[slots, None]) > 1
        is_candidate = (log_odds > 0) | has_no_singleton & (llrs > math.log(2 * self._config.wrong_label_cost))
        indices, columns = np.nonzero(is_candidate & (sizes[neighbors] > 0))
        fields = -log_odds[indices, columns], slots[indices], neighbors[indices, columns]
        return sorted(zip(*(values.tolist() for values in fields), strict=True))

    def _merge_clusters(self, changed_slots: set[int]) -> None:
        """Merge best first, until no changed cluster has a neighbor with positive log odds."""
        clusters = self._clusters
        while len(slots := to_sorted_array(slot for slot in changed_slots if clusters.core_sizes[slot])):
            heap = self._find_merge_candidates(slots)
            changed_slots, merged_into = set(), dict[int, int]()
            while heap:
                _, *pair = heapq.heappop(heap)
                for end in (0, 1):
                    while pair[end] in merged_into:
                        pair[end] = merged_into[pair[end]]
                small_slot, large_slot = sorted(pair, key=lambda slot: (clusters.core_sizes[slot], -clusters.ids[slot]))
                if small_slot == large_slot or (log_odds := self._compute_merge_log_odds(small_slot, large_slot)) <= 0:
                    continue
                if heap and log_odds < -heap[0][0] - _REQUEUE_MARGIN:
                    heapq.heappush(heap, (-log_odds, small_slot, large_slot))
                elif self._conflicts.can_move_rows(rows := clusters.get_rows([small_slot]), large_slot):
                    merged_into[small_slot] = self._move_rows(rows, large_slot)
                    self._evict_after_move(rows)
                    changed_slots.add(large_slot)

    def _split_clusters(self) -> None:
        """Bisect each changed cluster whose two sides would not merge now.

        Rows that arrived one at a time, while both centroids were noisy, can have joined two look-alikes.
        """
        clusters, config = self._clusters, self._config
        self._moves_since_split_test.update(self._pending_move_counts)
        for slot in list(self._pending_move_counts):
            size = int(clusters.core_sizes[slot])
            if size < 2 * _MIN_SPLIT_SIZE or self._moves_since_split_test[slot] < config.split_test_fraction * size:
                continue
            del self._moves_since_split_test[slot]
            rows, llrs = clusters.compute_split_llrs(slot)
            left_sizes = np.arange(_MIN_SPLIT_SIZE, size - _MIN_SPLIT_SIZE + 1)
            smaller_sizes = np.minimum(left_sizes, size - left_sizes)
            penalized_llrs = llrs[left_sizes - 1] - np.log(config.wrong_label_cost * smaller_sizes)
            log_odds = self._scores.compute_log_odds(penalized_llrs, np.log(size - smaller_sizes - config.discount))
            best = log_odds.argmin()
            if log_odds[best] < -config.move_margin:
                new_slot = self._move_rows(np.sort(min(np.split(rows, [left_sizes[best]]), key=len)))
                # Revert the split if the per-source prior supports the merge.
                if penalized_llrs[best] > 0 and self._compute_merge_log_odds(new_slot, slot) > 0:
                    self._move_rows(clusters.get_rows([new_slot]), slot)

    def _get_min_log_odds(self, rows: Ints) -> Floats:
        """Return the log odds (n,) that each of `rows` needs to be a member of a cluster."""
        return np.asarray(self._config.attach_log_odds * ~self._store.is_recognizable[rows], np.float32)

    def _reassign_rows(self, rows: Ints) -> None:
        """Reassign those of `rows` whose cached log odds favor another or a new cluster, largest gain first."""
        log_odds = self._scores.get_log_odds(rows)
        log_odds[:, 1:][self._clusters.core_sizes[self._scores.candidate_slots[rows, 1:]] == 0] = -np.inf
        min_log_odds = self._get_min_log_odds(rows)
        current_log_odds = np.where(self._clusters.is_seed(rows), min_log_odds, log_odds[:, 0])
        gains = np.maximum(log_odds[:, 1:].max(axis=1), min_log_odds) - current_log_odds
        indices = np.flatnonzero(gains > self._config.move_margin)
        for row in rows[indices[np.argsort(-gains[indices], kind="stable")]].tolist():
            self._reassign_row(row)

    def _reassign_row(self, row: int) -> None:
        """Move `row` if that improves its log odds. They are recomputed, since earlier moves changed the centroids."""
        clusters, scores, margin = self._clusters, self._scores, self._config.move_margin
        rows, current_slot = np.array([row]), int(clusters.row_slots[row])
        slots, log_priors = scores.candidate_slots[row].astype(np.int64), scores.local_log_priors[row]
        is_candidate = (slots != NO_CLUSTER) & (slots != current_slot) & (clusters.core_sizes[slots] > 0)
        slots = slots[is_candidate]
        llrs = clusters.compute_row_llrs(rows.repeat(len(slots)), slots)
        log_odds = scores.compute_log_odds(llrs, clusters.log_weights[slots], log_priors[is_candidate])
        # `compute_log_odds` omits the quality prior, so it is subtracted from the minimum instead.
        quality_log_priors = scores.get_quality_log_priors(self._store.is_recognizable[rows])
        current_log_odds = min_log_odds = (self._get_min_log_odds(rows) - quality_log_priors).item()
        if not clusters.is_seed(rows).item():
            current_log_odds = float(scores.compute_log_odds(*clusters.compute_leave_one_out(rows), log_priors[0])[0])
        threshold = max(current_log_odds, min_log_odds) + margin
        better_slots = [int(slots[index]) for index in np.argsort(-log_odds) if log_odds[index] > threshold]
        target_slot = next((slot for slot in better_slots if self._conflicts.can_move_rows(rows, slot)), NO_CLUSTER)
        if target_slot != NO_CLUSTER or current_log_odds < min_log_odds - margin:
            self._move_rows(rows, target_slot)
            self._evict_after_move(rows)

    def _evict_after_move(self, rows: Ints) -> None:
        """Evict the attached rows whose cannot-links or rejections did not block the move of `rows`."""
        self._separate_cannot_links(rows)
        slot, has_annotations = self._clusters.row_slots.item(rows[0]), self._store.label_by_row.keys() & rows.tolist()
        if has_annotations and self._conflicts.get_annotations(slot).rejections_by_row:
            self._evict_contradicting_rows(slot, set())

    def _enforce_constraints(self, changes: StoreChanges, is_restart: bool) -> set[int]:
        """Split clusters that violate a label or cannot-link in `changes`. Return the slots that may merge again."""
        relabeled_rows = set(changes.relabeled_rows.tolist())
        for slot in sort_unique(self._clusters.row_slots[changes.relabeled_rows]).tolist():
            self._evict_contradicting_rows(slot, relabeled_rows)
        self._separate_cannot_links(changes.constrained_rows)
        if self._pending_move_counts:
            # Score the evicted rows now, so that a label error is detected before other rows join it. The moves stay
            # pending for the merge step.
            move_counts = self._pending_move_counts
            self._rescore_pending_moves()
            self._pending_move_counts = move_counts
        if not is_restart:
            self._split_confirmed_conflicts(changes.relabeled_rows)
        changed_rows = relabeled_rows.union(changes.constrained_rows.tolist())
        unblocked_rows = self._annotated_rows & changed_rows
        self._annotated_rows -= unblocked_rows.union(changes.removed_rows.tolist())
        self._annotated_rows.update(
            self._store.label_by_row.keys() & changed_rows, self._store.graph.user_constraints.keys() & changed_rows
        )
        return set(map(self._clusters.row_slots.item, unblocked_rows))

    def _evict_contradicting_rows(self, slot: int, relabeled_rows: set[int]) -> None:
        """Evict the rows that contradict the cluster's majority label.

        A label in the core beats one on an attached row. On a tie, the older label wins.
        """
        person_by_row, rejections_by_row = self._conflicts.get_annotations(slot)
        if not person_by_row or len(person_by_row) + len(rejections_by_row) == 1:
            return
        voter_rows = [row for row in person_by_row if self._store.is_recognizable[row]] or list(person_by_row)
        votes = Counter(person_by_row[row] for row in voter_rows)
        anchor_row = min(voter_rows, key=lambda row: (-votes[person_by_row[row]], row in relabeled_rows, row))
        majority_id = person_by_row[anchor_row]
        evicted_rows = sorted(row for row, person_id in person_by_row.items() if person_id != majority_id)
        evicted_rows += sorted(row for row, rejected_ids in rejections_by_row.items() if majority_id in rejected_ids)
        for row in evicted_rows[: self._config.max_split_seeds]:
            self._separate_rows(anchor_row, row)
        for row in evicted_rows[self._config.max_split_seeds :]:
            self._move_rows(np.array([row]))

    def _separate_cannot_links(self, rows: Ints) -> None:
        """For each cannot-link at `rows` inside one cluster, evict an attached endpoint, or else the worse match."""
        row_slots = self._clusters.row_slots
        pairs, log_potentials = self._store.graph.get_incident_edges(rows)
        is_violated = (log_potentials < 0) & (row_slots[pairs[:, 0]] == row_slots[pairs[:, 1]])
        for pair, log_potential in zip(pairs[is_violated], log_potentials[is_violated], strict=True):
            if row_slots[pair[0]] == row_slots[pair[1]]:
                llrs, _ = self._clusters.compute_leave_one_out(pair)
                anchor_row, evicted_row = pair[np.lexsort((-llrs, ~self._store.is_recognizable[pair]))].tolist()
                self._separate_rows(anchor_row, evicted_row, force_split=log_potential == CANNOT_LINK_LOG_POTENTIAL)

    def _split_confirmed_conflicts(self, relabeled_rows: Ints) -> None:
        """Divide a cluster between two conflicting labels that are both confirmed, however similar the faces are."""
        person_ids, labels = self._store.person_ids, self._store.label_by_row
        labeled_rows = relabeled_rows[person_ids[relabeled_rows] != NO_PERSON].tolist()
        confirmed_rows = [row for row in labeled_rows if labels[row].confirmed]
        similar_rows = self._scores.find_rows_with_candidates(set(map(self._clusters.row_slots.item, confirmed_rows)))
        for row in dict.fromkeys(confirmed_rows + similar_rows[person_ids[similar_rows] != NO_PERSON].tolist()):
            slot = self._conflicts.find_conflicting_cluster(row)
            if slot != NO_CLUSTER and self._conflicts.are_both_confirmed(row, slot):
                self._separate_rows(min(self._conflicts.get_annotations(slot).person_by_row), row, force_split=True)

    def _separate_rows(self, anchor_row: int, evicted_row: int, force_split: bool = False) -> None:
        """Move `evicted_row` out of the cluster of `anchor_row`, and run 2-means from these two seeds.

        The unannotated rows on the side of `evicted_row` move with it if the two sides are different people, or if
        `force_split` is True. No row follows an unrecognizable one.
        """
        clusters, vectors = self._clusters, self._store.vectors
        slot, target_slot = int(clusters.row_slots[anchor_row]), int(clusters.row_slots[evicted_row])
        if target_slot == slot:
            target_slot = self._move_rows(np.array([evicted_row]))
        if not self._store.is_recognizable[evicted_row]:
            return
        person_by_row, rejections_by_row = self._conflicts.get_annotations(slot)
        rows = to_sorted_array(clusters.members[slot] - person_by_row.keys() - rejections_by_row.keys() - {anchor_row})
        anchor_centroid, evicted_centroid = vectors[anchor_row], vectors[evicted_row]
        for _ in range(_TWO_MEANS_ITERATIONS):
            is_evicted = vectors[rows] @ (evicted_centroid - anchor_centroid) > 0
            anchor_centroid, anchor_ratio = clusters.compute_centroid(np.append(rows[~is_evicted], anchor_row))
            evicted_centroid, evicted_ratio = clusters.compute_centroid(np.append(rows[is_evicted], evicted_row))
        min_cosine = self._config.split_cosine_ratio * (anchor_ratio * evicted_ratio)
        if force_split or (
            anchor_centroid @ evicted_centroid < min_cosine
            and np.count_nonzero(self._store.is_recognizable[rows[is_evicted]]) > 1
        ):
            for single_row in rows[is_evicted, None]:
                if not self._conflicts.has_cannot_link(single_row, target_slot):
                    self._move_rows(single_row, target_slot)
