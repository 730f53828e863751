"""Per-track label probabilities: cluster log odds, combined over cannot-links by belief propagation."""

from functools import cache
from typing import NamedTuple

import numpy as np

from models.arrays import Bools, Doubles, Floats, Ints, sort_unique, to_sorted_array
from models.learning.belief_propagation import has_common_label, propagate_beliefs
from models.learning.constraints import COOCCURRENCE_LOG_POTENTIAL, Edges
from models.learning.interface import NO_CLUSTER, NO_GROUP, NO_PERSON, group_to_person_id, person_to_group_id
from models.learning.store import ObservationStore
from models.openset.clusters import ClusterSet
from models.openset.config import LabelingConfig
from models.openset.labeling import ClusterLabeler
from models.openset.scoring import AssignmentScores
from models.weak_labels.model import HintModel

_FIXED_LABEL_LOG_ODDS = 1000.0  # Outweighs any number of cannot-links.


class CandidateGroups(NamedTuple):
    """The unary terms of n rows, each of shape (n, k).

    Column 0 is the row's own cluster, and the others are its candidates. Clusters of one group are summed into the
    first of their columns.
    """

    slots: Ints  # Or NO_CLUSTER.
    group_ids: Ints  # Or NO_GROUP.
    log_odds: Floats  # Against a new cluster; -inf for NO_GROUP.
    label_confidence: Floats  # The confidence of the cluster's label.
    is_hinted: Bools  # The cluster's label comes from hints only.


class GroupPosteriors(NamedTuple):
    """The posteriors of n rows, with the columns of `CandidateGroups`."""

    rows: Ints  # (n,) sorted.
    slots: Ints  # (n, k)
    group_ids: Ints  # (n, k)
    probabilities: Doubles  # (n, k) that the row is in the group.
    confidence: Floats  # (n, k) that the row is the group's person; 0 for an unlabeled group.
    is_hinted: Bools  # (n, k)


class PosteriorModel:
    """Computes posteriors from the current state of its collaborators. It has no state of its own."""

    def __init__(
        self,
        store: ObservationStore,
        clusters: ClusterSet,
        scores: AssignmentScores,
        labeler: ClusterLabeler,
        hints: HintModel,
        config: LabelingConfig,
    ) -> None:
        self._store = store
        self._clusters = clusters
        self._scores = scores
        self._labeler = labeler
        self._hints = hints
        self._config = config

    def compute_posteriors(self, rows: Ints, include_neighbors: bool = False) -> GroupPosteriors:
        """Return the posteriors of the sorted `rows`.

        With `include_neighbors`, the result also covers their neighbors in the constraint graph, whose posteriors
        depend on theirs.
        """
        edges = self._store.graph.get_incident_edges(rows)
        if include_neighbors and len(edges.pairs) and len(rows) < self._store.track_count:
            rows = sort_unique(rows, edges.pairs[:, 1])
            edges = self._store.graph.get_incident_edges(rows)
        node_rows = sort_unique(rows, edges.pairs[:, 1]) if len(edges.pairs) else rows
        nodes = np.searchsorted(node_rows, rows)
        candidates = self.compute_candidates(node_rows)
        # The last state is a new cluster. For a seed, column 0 already is that state.
        labels = np.column_stack([candidates.group_ids, np.full(len(node_rows), NO_GROUP)])
        log_scores = np.column_stack([candidates.log_odds, np.where(self._clusters.is_seed(node_rows), -np.inf, 0)])
        node_edges = Edges(np.searchsorted(node_rows, edges.pairs), edges.log_potentials)
        if (repeated_slots := self._apply_repeated_faces(candidates)) is not None:
            log_scores[:, :-1] = candidates.log_odds
            node_edges = _drop_repeated_face_edges(node_edges, repeated_slots)
        cannot_links = _select_cannot_links(node_edges, candidates.group_ids, nodes)
        probabilities = propagate_beliefs(labels, log_scores, *cannot_links)[nodes, :-1]
        is_hinted = candidates.is_hinted[nodes]
        confidence = combine_confidence(probabilities, candidates.label_confidence[nodes], is_hinted).astype(np.float32)
        return GroupPosteriors(
            rows, candidates.slots[nodes], candidates.group_ids[nodes], probabilities, confidence, is_hinted
        )

    def compute_candidates(self, rows: Ints) -> CandidateGroups:
        """Return the unary terms of the sorted `rows`: cluster log odds, adjusted for hints and annotations."""
        slots, log_odds = self._scores.candidate_slots[rows].astype(np.int64), self._scores.get_log_odds(rows)
        group_ids = np.where(slots == NO_CLUSTER, NO_GROUP, self._labeler.group_ids[slots])
        group_ids[:, 1:][~self._labeler.is_candidate(slots[:, 1:])] = NO_GROUP
        log_odds[:, 1:] = np.minimum(log_odds[:, 1:], np.maximum(log_odds[:, :1], 0) + self._config.max_candidate_lead)
        candidates = CandidateGroups(
            slots, group_ids, log_odds, self._labeler.confidence[slots], self._labeler.is_hinted[slots]
        )
        if self._store.hints_by_source_id:
            self._add_hint_bonus(rows, candidates)
        self._apply_rejections(rows, candidates)
        self._apply_fixed_labels(rows, candidates)
        _merge_duplicate_groups(candidates)
        log_odds[group_ids == NO_GROUP] = -np.inf
        return candidates

    def find_repetition_dependents(self, rows: Ints) -> Ints:
        """Return the rows for which a label or an edge at `rows` can start or end a repetition, possibly repeated."""
        slots = sort_unique(self._scores.candidate_slots[rows].ravel().astype(np.int64))
        slots = slots[slots != NO_CLUSTER]
        core_sizes = self._clusters.core_sizes[slots]
        small_slots = slots[(core_sizes > 0) & (core_sizes <= self._config.max_repeated_face_core_size)]
        labeled_slots = small_slots[self._labeler.confidence[small_slots] > 0].tolist()
        return np.append(
            self._clusters.get_rows(small_slots.tolist()), self._scores.find_rows_with_candidates(labeled_slots)
        )

    def _apply_repeated_faces(self, candidates: CandidateGroups) -> Ints | None:
        """Give each row whose unlabeled cluster repeats a labeled candidate the odds of its own cluster for that one.

        Returns:
            For each row, that labeled cluster or else its own. None if no cluster repeats another.
        """
        slots, log_odds = candidates.slots, candidates.log_odds
        is_labeled = candidates.label_confidence > 0
        is_repetition = cache(self._is_repetition)
        repeated_slots = None
        for index, column in np.argwhere(is_labeled & ~is_labeled[:, :1] & (log_odds > 0)).tolist():
            if is_repetition(slots.item(index, 0), slots.item(index, column)):
                repeated_slots = slots[:, 0].copy() if repeated_slots is None else repeated_slots
                repeated_slots[index] = slots[index, column]
                log_odds[index, column] = max(log_odds[index, column], log_odds[index, 0])
                # The other unlabeled candidates are further copies of the face.
                log_odds[index, ~is_labeled[index]] = np.minimum(log_odds[index, ~is_labeled[index]], 0)
        return repeated_slots

    def _is_repetition(self, slot: int, labeled_slot: int) -> bool:
        """Return whether two clusters are one person whom a single co-occurrence, as in a collage, keeps apart.

        Look-alikes match less well, are seen together repeatedly, or both have an established cluster.
        """
        clusters, config, labeler = self._clusters, self._config, self._labeler
        if group_to_person_id(labeler.group_ids.item(labeled_slot)) in labeler.get_rejected_person_ids(slot):
            return False
        small_slot, large_slot = sorted((slot, labeled_slot), key=clusters.core_sizes.item)
        if not 0 < clusters.core_sizes[small_slot] <= config.max_repeated_face_core_size:
            return False
        if clusters.compute_cosine_ratio(slot, labeled_slot) < config.repeated_face_cosine_ratio:
            return False
        if clusters.compute_cluster_llr(slot, labeled_slot) < config.repeated_face_llr:
            return False
        pairs, log_potentials = self._store.graph.get_incident_edges(clusters.get_rows([small_slot]))
        is_between = clusters.row_slots[pairs[:, 1]] == large_slot
        return bool(log_potentials[is_between].tolist() == [COOCCURRENCE_LOG_POTENTIAL])

    def _add_hint_bonus(self, rows: Ints, candidates: CandidateGroups) -> None:
        """Raise the log odds of the people whom a row's hints name, in proportion to the hints' support."""
        person_ids = group_to_person_id(candidates.group_ids)
        is_eligible = (person_ids != NO_PERSON) & (np.abs(candidates.log_odds) < self._config.max_hint_log_odds)
        is_eligible[self._clusters.is_seed(rows), 0] = False
        for index, column in np.argwhere(is_eligible).tolist():
            support = self._hints.get_support(rows.item(index), person_ids.item(index, column))
            candidates.log_odds[index, column] += self._config.hint_bonus * support

    def _apply_rejections(self, rows: Ints, candidates: CandidateGroups) -> None:
        for index in np.flatnonzero(self._store.has_rejections[rows]).tolist():
            rejected_ids = to_sorted_array(self._store.label_by_row[int(rows[index])].rejected_person_ids)
            is_rejected = np.isin(candidates.group_ids[index], person_to_group_id(rejected_ids))
            candidates.group_ids[index, 1:][is_rejected[1:]] = NO_GROUP
            if is_rejected[0]:
                candidates.label_confidence[index, 0] = 0

    def _apply_fixed_labels(self, rows: Ints, candidates: CandidateGroups) -> None:
        """Restrict each row that has a user label, directly or through a must-link, to that person."""
        store, linked_labels = self._store, self._labeler.linked_label_by_row
        person_ids, confidence = store.person_ids[rows], np.ones(len(rows), np.float32)
        for row in linked_labels.keys() & rows.tolist() if linked_labels else ():
            index, label = int(np.searchsorted(rows, row)), linked_labels[row]
            is_rejected = store.has_rejections[row] and label.person_id in store.label_by_row[row].rejected_person_ids
            if person_ids[index] == NO_PERSON and not is_rejected:
                person_ids[index], confidence[index] = label.person_id, min(label.confidence, 1)
        fixed = np.flatnonzero(person_ids != NO_PERSON)
        candidates.group_ids[fixed, 0] = person_to_group_id(person_ids[fixed])
        candidates.group_ids[fixed, 1:] = NO_GROUP
        candidates.log_odds[fixed, 0] = _FIXED_LABEL_LOG_ODDS
        candidates.label_confidence[fixed, 0] = confidence[fixed]
        candidates.is_hinted[fixed] = False


def combine_confidence(membership: Doubles | float, label_confidence: Floats | float, is_hinted: Bools) -> Doubles:
    """Return the probability that a face is a cluster's person, from its `membership` and the `label_confidence`.

    A hint's error is independent of membership, so the two multiply. The uncertainty of a user label is that of the
    labeled row's membership, which is strongly correlated with that of the other rows, so the minimum applies.
    """
    return np.where(is_hinted, membership * label_confidence, np.minimum(membership, label_confidence))


def _drop_repeated_face_edges(edges: Edges, slots: Ints) -> Edges:
    """Return `edges` without the co-occurrences between two nodes that have the same entry in `slots`."""
    pairs, log_potentials = edges
    is_kept = (slots[pairs[:, 0]] != slots[pairs[:, 1]]) | (log_potentials != COOCCURRENCE_LOG_POTENTIAL)
    return Edges(pairs[is_kept], log_potentials[is_kept])


def _select_cannot_links(edges: Edges, group_ids: Ints, query_nodes: Ints) -> Edges:
    """Return each cannot-link among the `edges` incident to `query_nodes` once, if its nodes share a candidate."""
    is_query = np.zeros(len(group_ids), np.bool_)
    is_query[query_nodes] = True
    pairs, log_potentials = edges
    is_selected = (log_potentials < 0) & ((pairs[:, 0] < pairs[:, 1]) | ~is_query[pairs[:, 1]])
    pairs, log_potentials = pairs[is_selected], log_potentials[is_selected]
    is_relevant = has_common_label(group_ids, pairs)
    return Edges(pairs[is_relevant], log_potentials[is_relevant])


def _merge_duplicate_groups(candidates: CandidateGroups) -> None:
    """Sum the odds of columns with the same group into the first, in place, and average their label confidence."""
    group_ids, log_odds, confidence = candidates.group_ids, candidates.log_odds, candidates.label_confidence
    for column in range(1, group_ids.shape[1]):
        indices = np.flatnonzero(group_ids[:, column] != NO_GROUP)
        is_same_group = group_ids[indices, :column] == group_ids[indices, column, None]
        if is_same_group.any():
            is_duplicate = is_same_group.any(axis=1)
            indices, first_columns = indices[is_duplicate], is_same_group.argmax(axis=1)[is_duplicate]
            total = np.logaddexp(log_odds[indices, first_columns], log_odds[indices, column])
            weights = np.exp(log_odds[indices, column] - total)
            difference = confidence[indices, column] - confidence[indices, first_columns]
            confidence[indices, first_columns] += weights * difference
            log_odds[indices, first_columns] = total
            group_ids[indices, column] = NO_GROUP
