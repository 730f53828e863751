"""Assigns a person to each cluster: from the labels of its rows, from must-links, and otherwise from hints."""

import heapq
from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from models.arrays import Bools, Ints, ensure_capacity, to_sorted_array
from models.learning.interface import NO_CLUSTER, NO_GROUP, NO_PERSON, cluster_to_group_id, person_to_group_id
from models.learning.store import ObservationStore, StoreChanges
from models.openset.clustering import ClusterChanges
from models.openset.clusters import ClusterSet
from models.openset.config import LabelingConfig
from models.openset.conflicts import ConflictDetector, collect_core_rejections
from models.openset.scoring import AssignmentScores
from models.weak_labels.model import HintModel

_USER_LABEL_CONFIDENCE = 2.0  # Above 1, so that a row's own label outranks every inferred label.


class ScoredLabel(NamedTuple):
    """A person and the probability that a cluster or row is that person."""

    person_id: int
    confidence: float


UNLABELED = ScoredLabel(NO_PERSON, 0.0)


class ClusterLabelChanges(NamedTuple):
    """The result of `ClusterLabeler.apply_changes`."""

    slots: set[int]  # Clusters whose group, confidence or label origin changed.
    linked_rows: set[int]  # Rows whose label from must-links changed.
    hinted_rows: set[int]  # Rows whose hint support changed.


class _LinkedCluster(NamedTuple):
    label: ScoredLabel
    root_slot: int  # The cluster with the lowest id in its must-link component. It gives the group id.


class ClusterLabeler:
    """Maintains the label of each cluster, and the list of labels to recheck.

    Attributes:
        min_confidence: The probability from which a label is predicted.
        group_ids: By slot. NO_GROUP for a suspected label error, which is no candidate for other rows.
        confidence: By slot: the probability that the cluster's label is correct, 0 without a label.
        is_hinted: By slot: whether the label comes from hints only.
        linked_label_by_row: The labels that must-links give to rows.
        recheck_rows_by_slot: The labeled rows in a conflict, the most probable error first.
    """

    def __init__(
        self,
        store: ObservationStore,
        clusters: ClusterSet,
        scores: AssignmentScores,
        conflicts: ConflictDetector,
        hints: HintModel,
        config: LabelingConfig,
        min_confidence: float,
    ) -> None:
        self.min_confidence = min_confidence
        self.group_ids = np.zeros(0, np.int64)
        self.confidence = np.zeros(0, np.float32)
        self.is_hinted = np.zeros(0, np.bool_)
        self.linked_label_by_row: dict[int, ScoredLabel] = {}
        self.recheck_rows_by_slot: dict[int, list[int]] = {}
        self._store = store
        self._clusters = clusters
        self._scores = scores
        self._conflicts = conflicts
        self._hints = hints
        self._config = config
        self._user_label_by_slot: dict[int, ScoredLabel] = {}
        self._rejections_by_slot: dict[int, set[int]] = {}
        self._slots_by_person: dict[int, set[int]] = {}
        self._linked_by_slot: dict[int, _LinkedCluster] = {}
        self._disputed_slots: dict[int, int] = {}  # From a slot with a recheck to the slot whose label depends on it.

    def apply_changes(self, store_changes: StoreChanges, cluster_changes: ClusterChanges) -> ClusterLabelChanges:
        """Relabel the clusters that the changes affect, and all that depend on them."""
        self.group_ids = ensure_capacity(self.group_ids, self._clusters.slot_count, NO_GROUP)
        self.confidence = ensure_capacity(self.confidence, self._clusters.slot_count)
        self.is_hinted = ensure_capacity(self.is_hinted, self._clusters.slot_count)

        slots = self._find_affected_slots(store_changes, cluster_changes)
        previous_states = {slot: self._get_annotation_state(slot) for slot in slots}
        slots = (
            slots | self._disputed_slots.keys() | set(self._disputed_slots.values()) | self.recheck_rows_by_slot.keys()
        )
        self._queue_rechecks(self._load_user_labels(slots), slots)
        relabeled_slots = {slot for slot, state in previous_states.items() if state != self._get_annotation_state(slot)}
        person_ids = {previous_states[slot][0] for slot in relabeled_slots}
        person_ids |= {self._get_user_label(slot).person_id for slot in relabeled_slots}

        previous_rows, previous_slots = self.linked_label_by_row, self._linked_by_slot
        self.linked_label_by_row, self._linked_by_slot = self._propagate_must_links()
        relinked_rows = {row for row, _ in previous_rows.items() ^ self.linked_label_by_row.items()}
        relinked_slots = {slot for slot, _ in previous_slots.items() ^ self._linked_by_slot.items()}

        added_or_removed_rows = np.append(store_changes.added_rows, store_changes.removed_rows)
        source_ids = store_changes.hinted_source_ids.union(self._store.source_ids[added_or_removed_rows].tolist())
        hint_changes = self._hints.apply_changes(
            cluster_changes.move_counts, relabeled_slots | relinked_slots, person_ids, source_ids, self
        )
        slots = slots.union(relinked_slots, hint_changes.slots, self._disputed_slots.values())
        return ClusterLabelChanges(
            {slot for slot in slots if self._update_label(slot)}, relinked_rows, hint_changes.rows
        )

    def get_person_id(self, slot: int) -> int:
        """Return the cluster's person from user labels and must-links, ignoring hints, or NO_PERSON."""
        linked = self._linked_by_slot.get(slot)
        return (linked.label if linked else self._get_user_label(slot)).person_id

    def get_rejected_person_ids(self, slot: int) -> set[int]:
        """Return the people that an unlabeled row of the cluster rejects, other than an attached row."""
        return self._rejections_by_slot.get(slot, set())

    def has_cluster(self, person_id: int) -> bool:
        """Return whether any cluster contains a row labeled `person_id`."""
        return person_id in self._slots_by_person

    def may_be_same_person(self, first_slot: int, second_slot: int) -> bool:
        """Return whether two unmerged clusters are similar and have no cannot-link between them."""
        small_slot, large_slot = sorted((first_slot, second_slot), key=self._clusters.sizes.item)
        is_similar = self._clusters.compute_cluster_llr(first_slot, second_slot) >= self._config.same_person_llr
        return is_similar and not self._conflicts.has_cannot_link(self._clusters.get_rows([small_slot]), large_slot)

    def is_open(self, slots: Ints) -> Bools:
        """Return whether each of `slots` lacks a confident user label, so that one answer labels the whole cluster."""
        is_uncertain = (self.confidence[slots] < self.min_confidence) | self.is_hinted[slots]
        return np.asarray((slots != NO_CLUSTER) & is_uncertain)

    def is_candidate(self, slots: Ints) -> Bools:
        """Return whether each of `slots` can lend its group to other rows: it has a core, or else a label."""
        return np.asarray((self._clusters.core_sizes[slots] > 0) | (self.confidence[slots] > 0))

    def _get_user_label(self, slot: int) -> ScoredLabel:
        return self._user_label_by_slot.get(slot, UNLABELED)

    def _get_annotation_state(self, slot: int) -> tuple[int, set[int] | None]:
        return self._get_user_label(slot).person_id, self._rejections_by_slot.get(slot)

    def _find_affected_slots(self, store_changes: StoreChanges, cluster_changes: ClusterChanges) -> set[int]:
        row_slots = self._clusters.row_slots
        relabeled_slots = set(row_slots[store_changes.relabeled_rows].tolist())
        # A labeled row that has a relabeled cluster as a candidate may now conflict with it.
        rows = np.concatenate([cluster_changes.rescored_rows, self._scores.find_rows_with_candidates(relabeled_slots)])
        rows = np.concatenate([rows[self._store.person_ids[rows] != NO_PERSON], store_changes.constrained_rows])
        return relabeled_slots.union(cluster_changes.move_counts, row_slots[rows].tolist())

    def _load_user_labels(self, slots: set[int]) -> Ints:
        """Reload the labels and rejections of `slots`. Return their labeled rows."""
        previous_person_ids, person_by_row = set(), {}
        for slot in slots:
            self._rejections_by_slot.pop(slot, None)
            if previous := self._user_label_by_slot.pop(slot, None):
                previous_person_ids.add(previous.person_id)
                self._slots_by_person[previous.person_id].discard(slot)
            annotations = self._conflicts.get_annotations(slot)
            rejected_ids = annotations.rejected_person_ids
            if rejected_ids and self._clusters.core_sizes[slot]:
                rejected_ids = collect_core_rejections(self._store, annotations)
            if rejected_ids:
                self._rejections_by_slot[slot] = rejected_ids
            person_by_row.update(annotations.person_by_row)
        rows = to_sorted_array(person_by_row)
        memberships = self._scores.get_membership_probabilities(rows).tolist() if person_by_row else []
        for row, slot, membership in zip(
            rows.tolist(), self._clusters.row_slots[rows].tolist(), memberships, strict=True
        ):
            confidence = max(membership, self._get_user_label(slot).confidence)
            self._user_label_by_slot[slot] = ScoredLabel(person_by_row[row], confidence)
            self._slots_by_person.setdefault(person_by_row[row], set()).add(slot)
        for person_id in previous_person_ids:
            if not self._slots_by_person[person_id]:
                del self._slots_by_person[person_id]
        return rows

    def _queue_rechecks(self, labeled_rows: Ints, slots: set[int]) -> None:
        """Recompute the rechecks of `slots`, which include every slot that had one, and contain `labeled_rows`."""
        self.recheck_rows_by_slot, self._disputed_slots = {}, {}
        has_candidate = self._scores.candidate_slots[labeled_rows, 1:].max(axis=1, initial=NO_CLUSTER) != NO_CLUSTER
        for row in labeled_rows[has_candidate].tolist():
            self._flag_conflicting_label(row)
        for slot in slots & self._user_label_by_slot.keys():
            if self._clusters.sizes[slot] > 1:
                self._flag_cooccurring_labels(slot)

    def _get_unconfirmed_rows(self, slot: int) -> list[int]:
        """Return the cluster's labeled row if it has only one and that is unconfirmed, else an empty list."""
        rows = list(self._conflicts.get_annotations(slot).person_by_row)
        return rows if len(rows) == 1 and not self._store.label_by_row[rows[0]].confirmed else []

    def _flag_conflicting_label(self, row: int) -> None:
        """Queue a recheck if `row` matches another person's cluster: of `row`, or once confirmed, of that cluster."""
        conflicting_slot, slot = self._conflicts.find_conflicting_cluster(row), int(self._clusters.row_slots[row])
        if conflicting_slot == NO_CLUSTER:
            return
        if not self._store.label_by_row[row].confirmed:
            self.recheck_rows_by_slot[slot] = [row]
        elif unconfirmed_rows := self._get_unconfirmed_rows(conflicting_slot):
            self.recheck_rows_by_slot[slot] = unconfirmed_rows
            self._disputed_slots[slot] = conflicting_slot

    def _flag_cooccurring_labels(self, slot: int) -> None:
        """Queue a recheck if `slot` shares its label with a co-occurring cluster whose LLR to it is at most 0."""
        clusters = self._clusters
        for other_slot in self._slots_by_person[self._user_label_by_slot[slot].person_id] - {slot}:
            pair = sorted((slot, other_slot), key=lambda member: (clusters.sizes[member], clusters.ids[member]))
            small_slot, large_slot = pair
            if clusters.core_sizes[small_slot] < 2 or clusters.compute_cluster_llr(small_slot, large_slot) > 0:
                continue
            if self._conflicts.has_cannot_link(clusters.get_core_rows(small_slot), large_slot):
                disputed_slot = next(filter(self._get_unconfirmed_rows, pair), NO_CLUSTER)
                if disputed_slot != NO_CLUSTER:
                    self.recheck_rows_by_slot[small_slot] = self._get_unconfirmed_rows(disputed_slot)
                    self._disputed_slots[small_slot] = disputed_slot

    def _propagate_must_links(self) -> tuple[dict[int, ScoredLabel], dict[int, _LinkedCluster]]:
        """Spread the most confident label through each must-link component, and on to the clusters of its rows.

        Returns:
            The label of each linked row that receives one, and the label and root of each cluster with a linked row.
        """
        neighbors_by_row = {
            row: [other_row for other_row, must_link in constraints.items() if must_link]
            for row, constraints in self._store.graph.user_constraints.items()
        }
        rows = to_sorted_array(row for row, neighbors in neighbors_by_row.items() if neighbors)
        if not len(rows):
            return {}, {}
        slot_by_row, membership_by_row, person_by_row, track_by_row = (
            dict(zip(rows.tolist(), column.tolist(), strict=True))
            for column in (
                self._clusters.row_slots[rows],
                self._scores.get_membership_probabilities(rows),
                self._store.person_ids[rows],
                self._store.track_ids[rows],
            )
        )
        rows_by_slot = defaultdict(list)
        for row, slot in slot_by_row.items():
            rows_by_slot[slot].append(row)
        label_by_slot = {slot: self._get_user_label(slot) for slot in rows_by_slot}
        received_by_row: dict[int, ScoredLabel] = {}

        def get_row_label(row: int) -> ScoredLabel:
            if person_by_row[row] != NO_PERSON:
                return ScoredLabel(person_by_row[row], _USER_LABEL_CONFIDENCE)
            cluster_label, received = label_by_slot[slot_by_row[row]], received_by_row.get(row, UNLABELED)
            confidence = min(cluster_label.confidence, membership_by_row[row])
            return received if received.confidence > confidence else ScoredLabel(cluster_label.person_id, confidence)

        # Highest confidence first, so that no label is propagated twice. Ties are broken by track id, because rows
        # change at a restart.
        heap = sorted(
            (-confidence, track_by_row[row], row)
            for row in slot_by_row
            if (confidence := get_row_label(row).confidence)
        )
        while heap:
            _, _, row = heapq.heappop(heap)
            label = get_row_label(row)
            for neighbor in sorted(neighbors_by_row[row], key=membership_by_row.__getitem__, reverse=True):
                if label.confidence <= received_by_row.get(neighbor, UNLABELED).confidence:
                    continue
                received_by_row[neighbor] = label
                slot, changed_rows = slot_by_row[neighbor], [neighbor]
                if label_by_slot[slot] == UNLABELED and label.person_id not in self.get_rejected_person_ids(slot):
                    label_by_slot[slot] = ScoredLabel(
                        label.person_id, min(label.confidence, membership_by_row[neighbor])
                    )
                    changed_rows = rows_by_slot[slot]
                for changed_row in changed_rows:
                    heapq.heappush(
                        heap, (-get_row_label(changed_row).confidence, track_by_row[changed_row], changed_row)
                    )

        adjacent_slots = {
            slot: {slot_by_row[neighbor] for row in linked_rows for neighbor in neighbors_by_row[row]}
            for slot, linked_rows in rows_by_slot.items()
        }
        root_slots = _find_component_roots(sorted(label_by_slot, key=self._clusters.ids.item), adjacent_slots)
        return (
            {row: get_row_label(row) for row in received_by_row},
            {slot: _LinkedCluster(label, root_slots[slot]) for slot, label in label_by_slot.items()},
        )

    def _update_label(self, slot: int) -> bool:
        """Recompute the cluster's entries in the public arrays. Return True if they changed."""
        (person_id, confidence), root_slot = self._linked_by_slot.get(slot) or (self._get_user_label(slot), slot)
        if self._disputed_slots and slot in self._disputed_slots.values():
            confidence = min(confidence, self._config.disputed_confidence)
        suggestion = self._hints.get_strong_suggestion(slot) if person_id == NO_PERSON else None
        is_hinted = False
        if suggestion is not None and suggestion.probability >= self.min_confidence:
            (person_id, confidence), is_hinted = suggestion, True
        if slot in self.recheck_rows_by_slot and self._conflicts.is_suspected_label_error(slot):
            group_id = NO_GROUP
        elif person_id == NO_PERSON:
            group_id = cluster_to_group_id(self._clusters.ids.item(root_slot))
        else:
            group_id = person_to_group_id(person_id)
        if group_id == self.group_ids.item(slot) and is_hinted == self.is_hinted.item(slot):
            tolerance = 0 if self._scores.is_exact else self._config.confidence_tolerance
            if abs(confidence - self.confidence[slot]) <= tolerance:
                return False
        self.group_ids[slot], self.confidence[slot], self.is_hinted[slot] = group_id, confidence, is_hinted
        return True


def _find_component_roots(nodes: list[int], adjacency: Mapping[int, set[int]]) -> dict[int, int]:
    """Map each node to the first of `nodes` in its connected component."""
    roots: dict[int, int] = {}
    for root in nodes:
        stack = [root]
        while stack:
            if (node := stack.pop()) not in roots:
                roots[node] = root
                stack += adjacency[node]
    return roots
