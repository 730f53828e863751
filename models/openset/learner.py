"""The open-set learner, and the base class that all learners share. docs/openset.md explains the model."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from models.arrays import Bools, Floats, Ints, sort_unique, to_sorted_array
from models.embedding.space import EmbeddingSpace, compute_signal_ratio
from models.learning.interface import (
    NO_CLUSTER,
    NO_GROUP,
    NO_MATCH,
    NO_PERSON,
    FaceMatch,
    Hint,
    LabelQuery,
    NamedBy,
    Observations,
    Predictions,
    TrackLabel,
    group_to_person_id,
)
from models.learning.store import NO_PREDICTIONS, ObservationStore, PredictionPublisher, StoreChanges
from models.openset.clustering import ClusterChanges, IncrementalClusterer
from models.openset.clusters import ClusterSet
from models.openset.config import DEFAULT_MIN_CONFIDENCE, ClusteringConfig, LabelingConfig, QueryConfig, SceneConfig
from models.openset.conflicts import ConflictDetector
from models.openset.labeling import ClusterLabelChanges, ClusterLabeler
from models.openset.posterior import PosteriorModel, combine_confidence
from models.openset.query_strategy import ExpectedGainStrategy
from models.openset.questions import QuestionBuilder
from models.openset.scene import ScenePrior
from models.openset.scoring import AssignmentScores
from models.weak_labels.config import HintConfig
from models.weak_labels.model import HintModel

_MIN_MATCH_PROBABILITY = 0.5


class ModelChanges(NamedTuple):
    """The change sets of one update, by stage."""

    store: StoreChanges
    clusters: ClusterChanges
    labels: ClusterLabelChanges


class ClusterBasedLearner(ABC):
    """Builds the components that cluster and label tracks, and forwards the mutators of `Learner` to the store.

    Args:
        space: The space of the vectors.
        use_constraints: If False, co-occurrences are ignored. User constraints always apply.
        min_confidence: The probability from which a person is predicted. A higher value gives more questions and
            fewer wrong labels.
        clustering_config: Defaults to `ClusteringConfig()`.
        labeling_config: Defaults to `LabelingConfig()`.
        scene_config: Defaults to `SceneConfig()`.
        hint_config: Defaults to `HintConfig()`.
        query_config: Defaults to `QueryConfig()`.
    """

    def __init__(
        self,
        space: EmbeddingSpace,
        *,
        use_constraints: bool = True,
        min_confidence: float = DEFAULT_MIN_CONFIDENCE,
        clustering_config: ClusteringConfig | None = None,
        labeling_config: LabelingConfig | None = None,
        scene_config: SceneConfig | None = None,
        hint_config: HintConfig | None = None,
        query_config: QueryConfig | None = None,
    ) -> None:
        clustering_config = clustering_config or ClusteringConfig()
        labeling_config = labeling_config or LabelingConfig()
        self.space = space
        self.min_confidence = min_confidence
        self.store = store = ObservationStore(
            space.dimensions, space.max_recognizable_noise, use_constraints=use_constraints
        )
        self.clusters = clusters = ClusterSet(store, space, clustering_config)
        scene_prior = ScenePrior(store, clusters, scene_config or SceneConfig())
        self.scores = scores = AssignmentScores(store, clusters, scene_prior, clustering_config)
        self.conflicts = conflicts = ConflictDetector(store, clusters, scores, clustering_config)
        self._query_config = query_config or QueryConfig()
        self._clusterer = IncrementalClusterer(store, clusters, scores, scene_prior, conflicts, clustering_config)
        self._hints = hints = HintModel(store, clusters, hint_config or HintConfig())
        self._labeler = ClusterLabeler(store, clusters, scores, conflicts, hints, labeling_config, min_confidence)
        self._posterior = PosteriorModel(store, clusters, scores, self._labeler, hints, labeling_config)
        self._question_builder = QuestionBuilder(store, clusters, conflicts, self._labeler, hints, self._query_config)
        self._publisher = PredictionPublisher(store)

    def reserve_capacity(self, track_count: int) -> None:
        """See `Learner.reserve_capacity`."""
        self.store.reserve_capacity(track_count)

    def add_tracks(self, observations: Observations) -> None:
        """See `Learner.add_tracks`."""
        self.store.add_tracks(observations)

    def remove_tracks(self, track_ids: Ints) -> None:
        """See `Learner.remove_tracks`."""
        self.store.remove_tracks(track_ids)

    def add_cooccurrences(self, track_id_pairs: Ints) -> None:
        """See `Learner.add_cooccurrences`."""
        self.store.add_cooccurrences(track_id_pairs)

    def set_label(self, track_id: int, label: TrackLabel) -> None:
        """See `Learner.set_label`."""
        self.store.set_label(track_id, label)

    def set_constraint(self, first_track_id: int, second_track_id: int, must_link: bool | None) -> None:
        """See `Learner.set_constraint`."""
        self.store.set_constraint(first_track_id, second_track_id, must_link)

    def set_hints(self, source_id: int, hints: Sequence[Hint]) -> None:
        """See `Learner.set_hints`."""
        self.store.set_hints(source_id, hints)

    def update_predictions(self) -> Predictions:
        """See `Learner.update_predictions`."""
        store_changes = self.store.pop_changes()
        if not self.store.row_count:
            return NO_PREDICTIONS
        self._publisher.reset_rows(store_changes.added_rows)
        cluster_changes = self._clusterer.apply_changes(store_changes)
        label_changes = self._labeler.apply_changes(store_changes, cluster_changes)
        return self._predict_changes(ModelChanges(store_changes, cluster_changes, label_changes))

    def list_hints(self, track_id: int, person_id: int) -> list[Hint]:
        """See `Learner.list_hints`."""
        row = self.store.row_by_track_id.get(track_id)
        return [] if row is None else self._hints.list_hints(row, person_id)

    def count_unlabeled_people(self, source_ids: Ints | None = None) -> int:
        """See `Learner.count_unlabeled_people`."""
        store, rows = self.store, self._publisher.get_unlabeled_rows()
        slots = self.clusters.row_slots[rows]
        is_askable = store.is_recognizable[rows] & ~store.is_skipped[rows] & store.match_sources(rows, source_ids)
        open_slots = np.flatnonzero(np.bincount(slots[is_askable]))
        group_ids = self._labeler.group_ids[open_slots[self._labeler.is_open(open_slots)]]
        return len(np.setdiff1d(group_ids, self._labeler.group_ids[slots[store.dismisses_group(rows)]]))

    @abstractmethod
    def _predict_changes(self, changes: ModelChanges) -> Predictions:
        """Return the predictions that are new or changed. Clusters and their labels are already up to date."""

    def _search_face(self, vector: Floats, noise: float) -> tuple[Ints, Floats]:
        """Return the best slots for a face that is not in the store, and their log odds against a new cluster."""
        (slots,), (llrs,) = self.clusters.search_clusters(
            np.asarray(vector, np.float32)[None],
            compute_signal_ratio(np.array([noise], np.float32)),
            np.array([NO_CLUSTER]),
        )
        slots, llrs = slots[slots != NO_CLUSTER], llrs[slots != NO_CLUSTER]
        is_candidate = self._labeler.is_candidate(slots)
        slots, llrs = slots[is_candidate], llrs[is_candidate]
        log_odds = self.scores.compute_log_odds(llrs, self.clusters.log_weights[slots])
        return slots, log_odds + self.scores.get_quality_log_priors(
            np.asarray(noise <= self.space.max_recognizable_noise)
        )


class OpenSetLearner(ClusterBasedLearner):
    """The default `Learner`: predicts from cluster posteriors. It takes the options of `ClusterBasedLearner`."""

    def __init__(self, space: EmbeddingSpace, **options: Any) -> None:
        super().__init__(space, **options)
        self._strategy = ExpectedGainStrategy(
            self.store,
            self.clusters,
            self.scores,
            self.conflicts,
            self._labeler,
            self._hints,
            self._posterior,
            self._question_builder,
            self._query_config,
        )

    def get_questions(self, limit: int, source_ids: Ints | None = None) -> list[LabelQuery]:
        """See `Learner.get_questions`."""
        return self._strategy.get_questions(limit, source_ids)

    def match_face(self, vector: Floats, noise: float) -> FaceMatch:
        """See `Learner.match_face`."""
        slots, log_odds = self._search_face(vector, noise)
        group_ids = self._labeler.group_ids[slots]
        odds = np.where(group_ids == NO_GROUP, 0, np.exp(log_odds.astype(np.float64)))
        probabilities = (group_ids == group_ids[:, None]) @ odds / (1 + odds.sum())
        if probabilities.max(initial=0) < _MIN_MATCH_PROBABILITY:
            return NO_MATCH
        best = probabilities.argmax()
        slot, group_id = slots[best], int(group_ids[best])
        is_hinted = self._labeler.is_hinted[slot]
        confidence = float(combine_confidence(probabilities[best], float(self._labeler.confidence[slot]), is_hinted))
        if confidence < self.min_confidence:
            return FaceMatch(NO_PERSON, 0.0, group_id)
        return FaceMatch(group_to_person_id(group_id), float(calibrate_confidence(confidence, is_hinted)), group_id)

    def _predict_changes(self, changes: ModelChanges) -> Predictions:
        posteriors = self._posterior.compute_posteriors(self._find_stale_rows(changes), include_neighbors=True)
        best = np.arange(len(posteriors.rows)), posteriors.confidence.argmax(axis=1)
        is_confident = posteriors.confidence[best] >= self.min_confidence
        confidence = posteriors.confidence[best] * is_confident
        is_hinted = posteriors.is_hinted[best] & is_confident
        group_ids = np.where(is_confident, posteriors.group_ids[best], posteriors.group_ids[:, 0])
        changed_slots = to_sorted_array(changes.labels.slots.union(changes.clusters.move_counts))
        self._strategy.remove_rows(changes.store.removed_rows)
        self._strategy.update_rows(posteriors, confidence, is_hinted, changed_slots)
        return self._publisher.publish_changes(
            posteriors.rows,
            person_ids=np.where(is_confident, group_to_person_id(group_ids), NO_PERSON),
            confidence=calibrate_confidence(confidence, is_hinted),
            named_by=np.where(is_hinted, NamedBy.HINT, NamedBy.MODEL),
            group_ids=group_ids,
            cluster_ids=self.clusters.get_cluster_ids(posteriors.rows),
        )

    def _find_stale_rows(self, changes: ModelChanges) -> Ints:
        """Return the sorted, active rows whose unary terms or edges changed."""
        row_arrays = [
            changes.clusters.rescored_rows,
            changes.store.relabeled_rows,
            changes.store.constrained_rows,
            to_sorted_array(changes.labels.linked_rows),
        ]
        if len(changes.clusters.rescored_rows) < self.store.track_count:
            row_arrays.append(self.clusters.get_rows(changes.labels.slots))
            row_arrays.append(self.scores.find_rows_with_candidates(changes.labels.slots))
            annotated_rows = np.append(changes.store.relabeled_rows, changes.store.constrained_rows)
            row_arrays.append(self._posterior.find_repetition_dependents(annotated_rows))
            row_arrays.append(to_sorted_array(changes.labels.hinted_rows))
        rows = sort_unique(*row_arrays)
        return rows[self.store.is_active[rows]]


def calibrate_confidence(confidence: Floats | float, is_hinted: Bools | bool) -> Floats:
    """Return the confidence to publish for a model `confidence`. Hinted labels are unchanged.

    Near 1, the observed error rate is twice the predicted one, mostly from unknown people seen once. Squaring the
    position between DEFAULT_MIN_CONFIDENCE and 1 corrects that, and changes no label.
    """
    excess = np.where(is_hinted, 0, np.maximum(confidence - DEFAULT_MIN_CONFIDENCE, 0))
    return np.asarray(confidence - excess + excess**2 / (1 - DEFAULT_MIN_CONFIDENCE), np.float32)
