"""Uncertainty sampling. A cluster takes the role of the papers' track: one answer labels all of it."""

from typing import NamedTuple

import numpy as np

from models.arrays import Bools, Doubles, Ints
from models.learning.interface import LabelQuery
from models.learning.store import ObservationStore
from models.openset.clusters import ClusterSet
from models.openset.labeling import ClusterLabeler
from models.openset.query_strategy import is_in_ignored_group
from models.openset.questions import CandidateQuestion, QuestionBuilder
from models.openset.scoring import AssignmentScores
from models.supervised.posterior import CandidateClasses, compute_entropies

UNKNOWN_ENTROPY = 2.0  # Nats that remain about the identity of an unknown person.
MAX_QUERY_NODES = 2000


class InferenceState(NamedTuple):
    """The result of the last update. Arrays are indexed by node, an index into `rows`."""

    rows: Ints
    candidates: CandidateClasses
    posteriors: Doubles
    group_ids: Ints
    is_resolved: Bools  # The node has a predicted person that does not depend on hints alone.


class QueryNode(NamedTuple):
    """A node to ask about."""

    node: int
    gain: float  # In tracks.


class UncertaintyStrategy:
    """Selects one node per cluster, and ranks it by the total entropy of the nodes that its answer labels."""

    def __init__(
        self,
        store: ObservationStore,
        clusters: ClusterSet,
        scores: AssignmentScores,
        labeler: ClusterLabeler,
        builder: QuestionBuilder,
    ) -> None:
        self._store = store
        self._clusters = clusters
        self._scores = scores
        self._labeler = labeler
        self._builder = builder

    def rank_nodes(self, state: InferenceState, source_ids: Ints | None = None) -> list[QueryNode]:
        """Return one node for each cluster that needs an answer in `source_ids`, by descending total entropy."""
        rows, noise = state.rows, self._store.noise
        slots, is_ignored = self._clusters.row_slots[rows], self._store.is_ignored[rows]
        is_open = self._labeler.is_open(slots)
        is_dismissing = self._store.dismisses_group(rows)
        is_in_ignored_cluster = np.isin(slots, slots[is_dismissing])
        is_dismissed = is_in_ignored_cluster | is_in_ignored_group(state.group_ids, state.group_ids[is_dismissing])
        needs_label = ~state.is_resolved & ~state.candidates.is_labeled & ~is_ignored & ~(is_open & is_dismissed)
        needs_label &= self._store.match_sources(rows, source_ids)
        entropies = compute_entropies(state.posteriors, UNKNOWN_ENTROPY) * needs_label
        nodes = np.flatnonzero(needs_label & ~self._store.is_skipped[rows])
        # Select the most representative node of an open cluster, and the most uncertain node of a labeled one.
        representativeness = self._scores.get_membership_probabilities(rows[nodes]) - 0.01 * noise[rows[nodes]]
        nodes = nodes[np.lexsort((-np.where(is_open[nodes], representativeness, entropies[nodes]), slots[nodes]))]
        nodes = nodes[np.unique(slots[nodes], return_index=True)[1]]
        total_entropies = np.where(is_open[nodes], np.bincount(slots, entropies)[slots[nodes]], entropies[nodes])
        gains = np.where(is_open[nodes], np.bincount(slots, needs_label)[slots[nodes]], 1)
        order = np.lexsort((noise[rows[nodes]], -total_entropies))[:MAX_QUERY_NODES]
        return list(map(QueryNode, nodes[order].tolist(), gains[order].tolist(), strict=True))

    def build_questions(
        self, state: InferenceState, ranked_nodes: list[QueryNode], limit: int, source_ids: Ints | None = None
    ) -> list[LabelQuery]:
        """Return up to `limit` questions: the rechecks in `source_ids`, and then `ranked_nodes` in order."""
        ranked_questions = (self._build_question(state, *item) for item in ranked_nodes)
        return self._builder.select_batch(ranked_questions, limit, source_ids)

    def _build_question(self, state: InferenceState, node: int, gain: float) -> CandidateQuestion:
        person_ids, probabilities = state.candidates.class_ids[node].tolist(), state.posteriors[node, :-1].tolist()
        probability_by_person = dict(zip(person_ids, probabilities, strict=True))
        group_ids = {int(state.group_ids[node])}
        return self._builder.build_question(int(state.rows[node]), gain, probability_by_person, group_ids)
