"""Detects conflicts between clusters and the user's labels and constraints."""

from collections.abc import Container
from typing import NamedTuple

import numpy as np

from models.arrays import Ints
from models.learning.interface import NO_CLUSTER, NO_PERSON
from models.learning.store import ObservationStore
from models.openset.clusters import ClusterSet
from models.openset.config import ClusteringConfig
from models.openset.scoring import AssignmentScores


class ClusterAnnotations(NamedTuple):
    """The labels and rejections on a set of rows."""

    person_by_row: dict[int, int]
    rejections_by_row: dict[int, frozenset[int]]  # Only rows without a label.

    @property
    def person_ids(self) -> set[int]:
        """The people that any row is labeled as."""
        return set(self.person_by_row.values())

    @property
    def rejected_person_ids(self) -> set[int]:
        """The people that any row rejects."""
        return set().union(*self.rejections_by_row.values())


def collect_core_rejections(store: ObservationStore, annotations: ClusterAnnotations) -> set[int]:
    """Return the people that a recognizable row rejects. An attached row's rejection applies to that row only."""
    return set().union(*(ids for row, ids in annotations.rejections_by_row.items() if store.is_recognizable[row]))


def collect_annotations(store: ObservationStore, rows: set[int]) -> ClusterAnnotations:
    """Return the annotations of `rows` in `store`."""
    annotations = ClusterAnnotations({}, {})
    for row in sorted(store.label_by_row.keys() & rows):
        label = store.label_by_row[row]
        if label.person_id != NO_PERSON:
            annotations.person_by_row[row] = label.person_id
        elif label.rejected_person_ids:
            annotations.rejections_by_row[row] = label.rejected_person_ids
    return annotations


class ConflictDetector:
    """Answers conflict queries. It caches annotations by cluster, so it must be notified of membership changes."""

    def __init__(
        self, store: ObservationStore, clusters: ClusterSet, scores: AssignmentScores, config: ClusteringConfig
    ) -> None:
        self._store = store
        self._clusters = clusters
        self._scores = scores
        self._config = config
        self._annotations_by_slot: dict[int, ClusterAnnotations] = {}

    def get_annotations(self, slot: int) -> ClusterAnnotations:
        """Return the annotations of a cluster. The result is read-only, and valid until the next move."""
        if slot not in self._annotations_by_slot:
            self._annotations_by_slot[slot] = collect_annotations(self._store, self._clusters.members[slot])
        return self._annotations_by_slot[slot]

    def clear_cache(self) -> None:
        """Discard the cached annotations of all clusters."""
        self._annotations_by_slot = {}

    def invalidate_slots(self, slots: Container[int]) -> None:
        """Discard the cached annotations of `slots`."""
        self._annotations_by_slot = {
            slot: item for slot, item in self._annotations_by_slot.items() if slot not in slots
        }

    def record_move(self, rows: Ints, origin_slot: int, target_slot: int) -> None:
        """Update the cached annotations after `rows` moved from `origin_slot` to `target_slot`."""
        origin, target = self._annotations_by_slot.get(origin_slot), self._annotations_by_slot.get(target_slot)
        if origin is None and target is None:
            return
        moved = collect_annotations(self._store, set(rows.tolist()))
        if origin is not None:
            for row in moved.person_by_row:
                del origin.person_by_row[row]
            for row in moved.rejections_by_row:
                del origin.rejections_by_row[row]
        if target is not None:
            target.person_by_row.update(moved.person_by_row)
            target.rejections_by_row.update(moved.rejections_by_row)

    def has_cannot_link(self, rows: Ints, slot: int) -> bool:
        """Return whether a cannot-link or co-occurrence connects one of `rows` to the cluster `slot`."""
        pairs, log_potentials = self._store.graph.get_incident_edges(rows)
        return len(pairs) > 0 and slot in self._clusters.row_slots[pairs[log_potentials < 0, 1]]

    def find_conflicting_cluster(self, row: int) -> int:
        """Return the cluster of another person that the labeled `row` clearly matches, or NO_CLUSTER."""
        candidate_slots = self._scores.candidate_slots[row]
        if candidate_slots[1:].max() == NO_CLUSTER or not self._store.is_recognizable[row]:
            return NO_CLUSTER
        log_odds = self._scores.get_log_odds(np.array([row]))[0]
        best_column = 1 + int(log_odds[1:].argmax())
        slot = int(candidate_slots[best_column])
        if log_odds[best_column] < max(log_odds[0], 0) + self._config.conflict_margin:
            return NO_CLUSTER
        if self.has_cannot_link(np.array([row]), slot):
            return NO_CLUSTER
        has_other_label = self.get_annotations(slot).person_ids - {self._store.label_by_row[row].person_id}
        return slot if has_other_label else NO_CLUSTER

    def is_suspected_label_error(self, slot: int) -> bool:
        """Return whether the cluster is one core row with a probably wrong label. Such a cluster accepts no rows."""
        if self._clusters.core_sizes[slot] != 1:
            return False
        row = self._clusters.get_core_rows(slot).item()
        candidate_slots = self._scores.candidate_slots
        if self._store.person_ids[row] == NO_PERSON or row >= len(candidate_slots) or candidate_slots[row, 0] != slot:
            return False
        other_slot = self.find_conflicting_cluster(row)
        if other_slot == NO_CLUSTER or self.are_both_confirmed(row, other_slot):
            return False
        return bool(self._clusters.core_sizes[other_slot] > 1)

    def are_both_confirmed(self, row: int, slot: int) -> bool:
        """Return whether the label of `row` is confirmed, and that of the cluster `slot` confirmed or repeated."""
        labels, labeled_rows = self._store.label_by_row, self.get_annotations(slot).person_by_row
        is_cluster_confirmed = len(labeled_rows) > 1 or any(labels[other_row].confirmed for other_row in labeled_rows)
        return labels[row].confirmed and is_cluster_confirmed

    def can_move_rows(self, rows: Ints, target_slot: int) -> bool:
        """Return whether `rows`, all of one cluster, can join `target_slot` without violating an annotation.

        A core is not blocked by a cannot-link to an unlabeled, attached row, nor by such a row's rejection. The caller
        must then evict that row.
        """
        store = self._store
        pairs, log_potentials = store.graph.get_incident_edges(rows)
        if len(pairs):
            pairs = pairs[(log_potentials < 0) & (self._clusters.row_slots[pairs[:, 1]] == target_slot)]
            if store.is_recognizable[rows].any():
                pairs = pairs[(store.is_recognizable[pairs] | (store.person_ids[pairs] != NO_PERSON)).all(axis=1)]
        if len(pairs) or self.is_suspected_label_error(target_slot):
            return False
        moving = collect_annotations(self._store, set(rows.tolist()))
        if not moving.person_by_row and not moving.rejections_by_row:
            return True
        target = self.get_annotations(target_slot)
        person_ids = moving.person_ids | target.person_ids
        if store.is_recognizable[rows].any():
            rejected_ids = collect_core_rejections(store, moving) | collect_core_rejections(store, target)
        else:
            rejected_ids = moving.rejected_person_ids | target.rejected_person_ids
        origin_slot = int(self._clusters.row_slots[rows[0]])
        spreads_label_error = self.is_suspected_label_error(origin_slot) and not target.person_by_row
        return len(person_ids) <= 1 and person_ids.isdisjoint(rejected_ids) and not spreads_label_error
