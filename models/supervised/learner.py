"""Adapts a closed-set classifier to the `Learner` protocol.

Neither paper has a class for unknown people. The open-set model therefore clusters all tracks, and gives each a
shortlist of the known people that it resembles, with the log odds of each against an unknown person. The classifier
selects from that shortlist.
"""

from abc import abstractmethod
from typing import Any, ClassVar

import numpy as np
from scipy.special import expit, logit

from models.arrays import Bools, Doubles, Floats, Ints
from models.embedding.space import EmbeddingSpace
from models.learning.belief_propagation import has_common_label
from models.learning.constraints import NO_EDGES, Edges
from models.learning.interface import (
    NO_GROUP,
    NO_MATCH,
    NO_PERSON,
    FaceMatch,
    LabelQuery,
    NamedBy,
    Predictions,
    group_to_person_id,
    person_to_group_id,
)
from models.learning.store import NO_PREDICTIONS
from models.openset.learner import ClusterBasedLearner, ModelChanges
from models.openset.posterior import CandidateGroups, combine_confidence
from models.supervised.posterior import MAX_LOG_ODDS, CandidateClasses, PosteriorSolver
from models.supervised.query_strategy import InferenceState, QueryNode, UncertaintyStrategy

MIN_SHORTLIST_PROBABILITY = 0.01


class SupervisedLearner(ClusterBasedLearner):
    """Base class of the classifier learners. It takes the options of `ClusterBasedLearner`."""

    predicts_from_hints: ClassVar[bool]  # If False, hints only add suggestions to questions.

    def __init__(self, space: EmbeddingSpace, **options: Any) -> None:
        super().__init__(space, **options)
        self._strategy = UncertaintyStrategy(
            self.store, self.clusters, self.scores, self._labeler, self._question_builder
        )
        self._state: InferenceState | None = None

    @abstractmethod
    def _fit_predict(self, rows: Ints, candidates: CandidateClasses, removed_rows: Ints) -> Doubles:
        """Update the classifier, and return the posteriors (n, k + 1) of all active `rows`. Classes are person ids."""

    @abstractmethod
    def _compute_scores(self, vectors: Floats, person_ids: Ints) -> Doubles:
        """Return the log odds (n, k) of `vectors` (n, d) for `person_ids` (n, k), which may contain NO_PERSON."""

    def _rerank_nodes(self, state: InferenceState, ranked_nodes: list[QueryNode]) -> list[QueryNode]:
        """Return the query order, given `ranked_nodes` by descending uncertainty."""
        return ranked_nodes

    def get_questions(self, limit: int, source_ids: Ints | None = None) -> list[LabelQuery]:
        """See `Learner.get_questions`."""
        if self._state is None:
            return []
        ranked_nodes = self._rerank_nodes(self._state, self._strategy.rank_nodes(self._state, source_ids))
        return self._strategy.build_questions(self._state, ranked_nodes, limit, source_ids)

    def match_face(self, vector: Floats, noise: float) -> FaceMatch:
        """Predict the person and group of a unit `vector` (d,) with `noise`, without adding it."""
        slots, log_odds = self._search_face(vector, noise)
        if not len(slots):
            return NO_MATCH
        group_ids = self._labeler.group_ids[slots]
        is_duplicate = np.triu(group_ids == group_ids[:, None], 1).any(axis=0)
        label_confidence = self._labeler.confidence[slots] * ~is_duplicate
        columns = slots, group_ids, log_odds, label_confidence, self._labeler.is_hinted[slots]
        person_ids, person_log_odds = self._shortlist_people(CandidateGroups._make(column[None] for column in columns))
        solver = PosteriorSolver(CandidateClasses(person_ids, person_log_odds, np.array([False]), NO_EDGES))
        scores = self._compute_scores(np.asarray(vector, np.float32)[None], person_ids)
        probabilities = solver.compute_posteriors(scores)[0, :-1]
        best = probabilities.argmax()
        if probabilities[best] >= self.min_confidence:
            return FaceMatch(int(person_ids[0, best]), float(probabilities[best]), int(group_ids[best]))
        return FaceMatch(NO_PERSON, 0.0, int(group_ids[log_odds.argmax()]) if log_odds.max() > 0 else NO_GROUP)

    def _predict_changes(self, changes: ModelChanges) -> Predictions:
        rows, removed_rows = self.store.get_active_rows(), changes.store.removed_rows
        if not len(rows):
            self._state = None
            no_candidates = CandidateClasses(
                np.zeros((0, 1), np.int64), np.zeros((0, 1)), np.zeros(0, np.bool_), NO_EDGES
            )
            self._fit_predict(rows, no_candidates, removed_rows)  # Drops the removed rows from the classifier.
            return NO_PREDICTIONS
        groups = self._posterior.compute_candidates(rows)
        candidates = self._build_candidate_classes(rows, groups)
        posteriors = self._fit_predict(rows, candidates, removed_rows)
        best = np.arange(len(rows)), posteriors[:, :-1].argmax(axis=1)
        is_confident = posteriors[best] >= self.min_confidence
        is_hinted = is_confident & groups.is_hinted[best]
        person_ids = np.where(is_confident, candidates.class_ids[best], NO_PERSON)
        group_ids = np.where(is_confident, person_to_group_id(person_ids), groups.group_ids[:, 0])
        confidence = np.where(candidates.is_labeled, expit(candidates.log_odds[:, 0]), posteriors[best])
        self._state = InferenceState(rows, candidates, posteriors, group_ids, is_confident & ~is_hinted)
        return self._publisher.publish_changes(
            rows,
            person_ids=person_ids,
            confidence=confidence.astype(np.float32),
            named_by=np.where(is_hinted, NamedBy.HINT, NamedBy.MODEL),
            group_ids=group_ids,
            cluster_ids=self.clusters.get_cluster_ids(rows),
        )

    def _build_candidate_classes(self, rows: Ints, groups: CandidateGroups) -> CandidateClasses:
        """Return the classifier's input for all active `rows`. Modifies `groups.log_odds`."""
        is_linked = np.isin(rows, list(self._labeler.linked_label_by_row))
        # A seed, or a row with a must-link to a labeled row, has its cluster's person by definition.
        is_certain = is_linked | self.clusters.is_seed(rows)
        groups.log_odds[is_certain & (group_to_person_id(groups.group_ids[:, 0]) != NO_PERSON), 0] = MAX_LOG_ODDS
        person_ids, log_odds = self._shortlist_people(groups)
        # A must-link to a labeled row is user input, so the classifier trains on it instead of predicting it.
        is_linked &= (person_ids[:, 0] != NO_PERSON) & (groups.label_confidence[:, 0] >= self.min_confidence)
        is_labeled = is_linked | (self.store.person_ids[rows] != NO_PERSON)
        row_pairs, log_potentials = self.store.graph.get_all_edges()
        pairs = np.searchsorted(rows, row_pairs)
        is_relevant = has_common_label(person_ids, pairs)
        return CandidateClasses(
            person_ids, log_odds, is_labeled, Edges(pairs[is_relevant], log_potentials[is_relevant])
        )

    def _shortlist_people(self, groups: CandidateGroups) -> tuple[Ints, Doubles]:
        """Return the person ids (n, k) of `groups`, and their log odds against any unlabeled or new cluster."""
        person_ids = group_to_person_id(groups.group_ids)
        has_person: Bools = person_ids != NO_PERSON
        unlabeled_log_odds = np.where(has_person | (groups.group_ids == NO_GROUP), 0, groups.log_odds)
        unknown_log_odds = unlabeled_log_odds.max(axis=1, keepdims=True, initial=0)
        membership = expit(groups.log_odds.astype(np.float64) - unknown_log_odds)
        probabilities = combine_confidence(membership, groups.label_confidence, groups.is_hinted)
        is_listed = (
            has_person & (probabilities > MIN_SHORTLIST_PROBABILITY) & (self.predicts_from_hints | ~groups.is_hinted)
        )
        return np.where(is_listed, person_ids, NO_PERSON), np.clip(logit(probabilities), -MAX_LOG_ODDS, MAX_LOG_ODDS)
