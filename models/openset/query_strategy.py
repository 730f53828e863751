"""Active learning: ranks clusters by the expected number of tracks that one answer labels."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from models.arrays import Bools, Floats, Ints, ensure_capacity, sort_unique
from models.learning.interface import NO_CLUSTER, NO_PERSON, LabelQuery, group_to_person_id
from models.learning.store import ObservationStore
from models.openset.clusters import CANDIDATE_COUNT, ClusterSet
from models.openset.config import QueryConfig
from models.openset.conflicts import ConflictDetector
from models.openset.labeling import ClusterLabeler
from models.openset.posterior import GroupPosteriors, PosteriorModel
from models.openset.questions import CandidateQuestion, QuestionBuilder
from models.openset.scoring import AssignmentScores
from models.weak_labels.model import HintModel

_GAIN_SCALE = 1 << 14  # Gains are fixed-point, so that adding and subtracting them accumulates no rounding error.
_MAX_MARGIN = 12  # In log odds. Rows with a larger margin over their best candidate are equally representative.


class _ClusterTotals(NamedTuple):
    """Sums over a set of rows, by slot."""

    gains: Ints
    askable_counts: Ints
    unlabeled_counts: Ints


class ExpectedGainStrategy:
    """Maintains the expected gain of each cluster as a running sum over the rows that may belong to it."""

    def __init__(
        self,
        store: ObservationStore,
        clusters: ClusterSet,
        scores: AssignmentScores,
        conflicts: ConflictDetector,
        labeler: ClusterLabeler,
        hints: HintModel,
        posterior: PosteriorModel,
        builder: QuestionBuilder,
        config: QueryConfig,
    ) -> None:
        self._store = store
        self._clusters = clusters
        self._scores = scores
        self._conflicts = conflicts
        self._labeler = labeler
        self._hints = hints
        self._posterior = posterior
        self._builder = builder
        self._config = config
        # By row: its contributions to the totals.
        self._row_slots = np.zeros((0, 1 + CANDIDATE_COUNT), np.int32)
        self._row_gains = np.zeros((0, 1 + CANDIDATE_COUNT), np.int16)
        self._uncertainty = np.zeros(0, np.float32)
        self._is_askable = np.zeros(0, np.bool_)
        self._is_ignored = np.zeros(0, np.bool_)
        self._is_unlabeled = np.zeros(0, np.bool_)  # Askable, and without a predicted person.
        # By slot.
        self._totals = _ClusterTotals(*np.zeros((3, 0), np.int64))
        self._ignored_counts = np.zeros(0, np.int64)
        self._priorities = np.zeros(0, np.float32)

    def remove_rows(self, rows: Ints) -> None:
        """Subtract the contributions of `rows`."""
        if len(rows):
            self._accumulate_totals(rows, -1)
            self._row_gains[rows] = 0
            self._is_askable[rows] = self._is_ignored[rows] = self._is_unlabeled[rows] = False

    def update_rows(
        self, posteriors: GroupPosteriors, confidence: Floats, is_hinted: Bools, changed_slots: Ints
    ) -> None:
        """Replace the contributions of n rows, and rerank the affected clusters.

        Args:
            posteriors: The new posteriors of the rows.
            confidence: (n,) the confidence of each row's predicted person, 0 if it has none.
            is_hinted: (n,) whether that prediction comes from hints only.
            changed_slots: Further clusters whose membership or label changed.
        """
        store, config, rows = self._store, self._config, posteriors.rows
        self._reserve_capacity()
        uncertainty = np.where(is_hinted, np.minimum(config.hint_risk_factor * (1 - confidence), 1), 1 - confidence)
        is_resolved = (confidence >= config.resolved_confidence) & ~is_hinted
        uncertainty[is_resolved | (store.person_ids[rows] != NO_PERSON) | store.is_ignored[rows]] = 0
        is_open = self._labeler.is_open(posteriors.slots)
        probabilities = np.where(is_open, posteriors.probabilities, 0)
        probabilities[~is_open[:, 0] | self._clusters.is_seed(rows), 0] = 1

        previous_slots = self._row_slots[rows].ravel()
        self._accumulate_totals(rows, -1)
        self._row_slots[rows] = np.maximum(posteriors.slots, 0)
        self._row_gains[rows] = _GAIN_SCALE * uncertainty[:, None] * probabilities
        self._uncertainty[rows] = uncertainty
        self._is_askable[rows] = is_askable = (uncertainty > 0) & ~store.is_skipped[rows]
        self._is_ignored[rows] = store.dismisses_group(rows)
        self._is_unlabeled[rows] = is_askable & (confidence == 0)
        self._accumulate_totals(rows, 1)
        slots = sort_unique(previous_slots, self._row_slots[rows].ravel(), changed_slots)
        self._priorities[slots] = self._compute_priorities(slots, self._totals)

    def get_questions(self, limit: int, source_ids: Ints | None = None) -> list[LabelQuery]:
        """See `Learner.get_questions`."""
        return self._builder.select_batch(self._iterate_questions(limit + 2, source_ids), limit, source_ids)

    def _reserve_capacity(self) -> None:
        row_count, slot_count = self._store.row_count, self._clusters.slot_count
        self._row_slots = ensure_capacity(self._row_slots, row_count)
        self._row_gains = ensure_capacity(self._row_gains, row_count)
        self._uncertainty = ensure_capacity(self._uncertainty, row_count)
        self._is_askable = ensure_capacity(self._is_askable, row_count)
        self._is_ignored = ensure_capacity(self._is_ignored, row_count)
        self._is_unlabeled = ensure_capacity(self._is_unlabeled, row_count)
        self._totals = _ClusterTotals._make(ensure_capacity(column, slot_count) for column in self._totals)
        self._ignored_counts = ensure_capacity(self._ignored_counts, slot_count)
        self._priorities = ensure_capacity(self._priorities, slot_count)

    def _accumulate_totals(self, rows: Ints, sign: int) -> None:
        self._add_rows(self._totals, rows, sign)
        np.add.at(self._ignored_counts, self._row_slots[rows, 0], sign * self._is_ignored[rows])

    def _add_rows(self, totals: _ClusterTotals, rows: Ints, sign: int) -> None:
        slots = self._row_slots[rows].astype(np.int64)
        np.add.at(totals.gains, slots.ravel(), sign * self._row_gains[rows].ravel().astype(np.int64))
        np.add.at(totals.askable_counts, slots[:, 0], sign * self._is_askable[rows])
        np.add.at(totals.unlabeled_counts, slots[:, 0], sign * self._is_unlabeled[rows])

    def _compute_priorities(self, slots: Ints, totals: _ClusterTotals) -> Floats:
        config, is_open = self._config, self._labeler.is_open(slots)
        total_gains = totals.gains[slots] / _GAIN_SCALE
        # In a labeled cluster, an answer resolves only one row.
        max_labeled_gain = 1 - self._labeler.min_confidence
        single_row_gains = np.where(totals.unlabeled_counts[slots], 1, np.minimum(total_gains, max_labeled_gain))
        gains = np.where(is_open, total_gains, single_row_gains)
        if not self._hints.is_validated:
            gains = np.maximum(gains, config.unvalidated_hint_gain * self._labeler.is_hinted[slots])
        signal_ratios = np.where(is_open, self._clusters.signal_ratios[slots], config.labeled_signal_ratio)
        bonus = config.signal_ratio_bonus * np.minimum(gains, 1) * signal_ratios
        is_eligible = (totals.askable_counts[slots] > 0) & ~(is_open & (self._ignored_counts[slots] > 0))
        return np.where(is_eligible, gains + bonus + 1e-6, 0).astype(np.float32)

    def _iterate_questions(self, page_size: int, source_ids: Ints | None) -> Iterator[CandidateQuestion]:
        """Yield one question per cluster by descending priority, computing `page_size` posteriors at a time."""
        slot_count = self._clusters.slot_count
        if source_ids is None:
            totals, priorities = self._totals, self._priorities[:slot_count].copy()
        else:
            totals, rows = _ClusterTotals._make(map(np.zeros_like, self._totals)), self._store.get_active_rows()
            self._add_rows(totals, rows[self._store.match_sources(rows, source_ids)], 1)
            priorities, slots = np.zeros(slot_count, np.float32), np.flatnonzero(totals.askable_counts)
            priorities[slots] = self._compute_priorities(slots, totals)
        # An unlabeled cluster with a must-link to an ignored cluster is ignored too.
        if self._store.graph.user_constraints and len(
            ignored_slots := np.flatnonzero(self._ignored_counts[:slot_count])
        ):
            group_ids = self._labeler.group_ids[:slot_count]
            priorities[is_in_ignored_group(group_ids, group_ids[ignored_slots])] = 0
        while len(slots := np.flatnonzero(priorities)):
            if len(slots) > page_size:
                slots = slots[priorities[slots] >= np.partition(priorities[slots], -page_size)[-page_size]]
            slots = slots[np.lexsort((self._clusters.ids[slots], -priorities[slots]))][:page_size]
            priorities[slots] = 0
            rows = np.array([self._select_row(slot, source_ids) for slot in slots.tolist()])
            posteriors = self._posterior.compute_posteriors(np.sort(rows))
            for slot, index in zip(slots.tolist(), np.searchsorted(posteriors.rows, rows).tolist(), strict=True):
                yield self._build_question(slot, posteriors, index, totals)

    def _select_row(self, slot: int, source_ids: Ints | None) -> int:
        """Select the most representative row of an open cluster, or the most uncertain row of a labeled one.

        A representative is recognizable if any row is. Near ties go to the lowest noise.
        """
        rows = self._clusters.get_rows([slot])
        rows = rows[self._is_askable[rows] & self._store.match_sources(rows, source_ids)]
        utilities = self._uncertainty[rows]
        if self._labeler.is_open(np.array(slot)):
            log_odds = self._scores.get_log_odds(rows)
            margins = log_odds[:, 0] - np.maximum(log_odds[:, 1:].max(axis=1), 0)
            utilities = np.asarray(
                np.minimum(margins, _MAX_MARGIN) / 100 + self._store.is_recognizable[rows], np.float32
            )
        rows = rows[utilities >= utilities.max() - 0.01]
        # Track ids depend on the order in which workers finish, so source ids break ties first.
        sort_keys = self._store.track_ids[rows], self._store.source_ids[rows], self._store.noise[rows]
        return int(rows[np.lexsort(sort_keys)[0]])

    def _find_similar_people(self, slot: int) -> Iterator[tuple[int, float]]:
        """Yield the people whom the cluster `slot` may show in another recording, each with its probability."""
        clusters, slots = self._clusters, np.array([slot])
        if clusters.core_sizes[slot] < 2:
            return
        signal_ratios = clusters.signal_ratios[slots] * np.float32(self._config.cross_recording_signal)
        (neighbor_slots,), (llrs,) = clusters.search_clusters(clusters.centroids[slots], signal_ratios, slots)
        log_odds = self._scores.compute_log_odds(llrs, clusters.log_weights[neighbor_slots])
        for neighbor_slot, odds in zip(neighbor_slots.tolist(), np.exp(log_odds).tolist(), strict=True):
            if neighbor_slot == NO_CLUSTER or (person_id := self._labeler.get_person_id(neighbor_slot)) == NO_PERSON:
                continue
            if not self._conflicts.has_cannot_link(clusters.get_core_rows(slot), neighbor_slot):
                # The clusters did not merge, so the probability is below that at which a name is given.
                yield person_id, self._labeler.min_confidence * odds / (1 + odds)

    def _build_question(
        self, slot: int, posteriors: GroupPosteriors, index: int, totals: _ClusterTotals
    ) -> CandidateQuestion:
        row, group_ids = int(posteriors.rows[index]), posteriors.group_ids[index].tolist()
        confidence_by_person = {
            group_to_person_id(group_id): confidence
            for group_id, confidence in zip(group_ids, posteriors.confidence[index].tolist(), strict=True)
            if confidence
        }
        related_group_ids = {group_ids[0]} | {
            group_id
            for group_id, probability in zip(group_ids, posteriors.probabilities[index].tolist(), strict=True)
            if probability > self._config.related_group_probability
        }
        gain = float(self._uncertainty[row])
        if self._labeler.is_open(np.array(slot)):
            gain += float(totals.gains[slot] - self._row_gains[row, 0]) / _GAIN_SCALE
            for person_id, probability in self._find_similar_people(slot):
                confidence_by_person[person_id] = max(confidence_by_person.get(person_id, 0), probability)
        return self._builder.build_question(
            row, gain, confidence_by_person, related_group_ids, self._config.confirm_confidence
        )


def is_in_ignored_group(group_ids: Ints, ignored_group_ids: Ints) -> Bools:
    """Return whether each of `group_ids` is in `ignored_group_ids` and unlabeled. A person is never ignored."""
    return np.isin(group_ids, ignored_group_ids[group_to_person_id(ignored_group_ids) == NO_PERSON])
