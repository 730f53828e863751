"""Builds questions and their suggestions, for all learners."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice
from typing import NamedTuple

from models.arrays import Ints, to_sorted_array
from models.learning.interface import NO_CLUSTER, NO_PERSON, LabelQuery, PersonSuggestion, person_to_group_id
from models.learning.store import EMPTY_LABEL, ObservationStore
from models.openset.clusters import ClusterSet
from models.openset.config import QueryConfig
from models.openset.conflicts import ConflictDetector
from models.openset.labeling import ClusterLabeler
from models.weak_labels.model import HintModel


class CandidateQuestion(NamedTuple):
    """A question and the groups that its answer may label."""

    query: LabelQuery
    group_ids: set[int]


class QuestionBuilder:
    """Turns the rows that a query strategy selects into a batch of questions."""

    def __init__(
        self,
        store: ObservationStore,
        clusters: ClusterSet,
        conflicts: ConflictDetector,
        labeler: ClusterLabeler,
        hints: HintModel,
        config: QueryConfig,
    ) -> None:
        self._store = store
        self._clusters = clusters
        self._conflicts = conflicts
        self._labeler = labeler
        self._hints = hints
        self._config = config

    def build_question(
        self,
        row: int,
        gain: float,
        probability_by_person: Mapping[int, float],
        group_ids: set[int],
        min_confirm_confidence: float = 0.0,
    ) -> CandidateQuestion:
        """Build a "who" or "confirm" question, with suggestions from the model and from hints.

        Args:
            row: The row to ask about.
            gain: The expected number of tracks that the answer labels.
            probability_by_person: The model's label probabilities for `row`. NO_PERSON is ignored.
            group_ids: The groups that `row` may belong to.
            min_confirm_confidence: The model probability that "confirm" needs, unless a hint supports it.
        """
        config, slot = self._config, int(self._clusters.row_slots[row])
        probabilities = dict(probability_by_person)
        can_confirm = max(probabilities.values(), default=0) >= min_confirm_confidence
        if self._labeler.get_person_id(slot) == NO_PERSON:
            for person_id, probability in self._hints.get_suggestions(row):
                probabilities[person_id] = max(probabilities.get(person_id, 0), probability)
                can_confirm |= probability >= config.confirm_probability
        rejected_ids = self._store.label_by_row.get(row, EMPTY_LABEL).rejected_person_ids
        rejected_ids |= self._labeler.get_rejected_person_ids(slot)
        suggestions = [
            PersonSuggestion(person_id, probabilities[person_id])
            for person_id in probabilities.keys() - rejected_ids - {NO_PERSON}
            if probabilities[person_id] >= config.min_suggestion_probability
        ]
        suggestions.sort(key=lambda suggestion: (-suggestion.probability, suggestion.person_id))
        is_confirm = can_confirm and bool(suggestions) and suggestions[0].probability >= config.confirm_probability
        if is_confirm:
            group_ids = group_ids | {person_to_group_id(suggestions[0].person_id)}
        query = LabelQuery(
            track_id=int(self._store.track_ids[row]),
            kind="confirm" if is_confirm else "who",
            gain=gain,
            suggestions=tuple(suggestions[: config.max_suggestions]),
        )
        return CandidateQuestion(query, group_ids)

    def select_batch(
        self, ranked_questions: Iterable[CandidateQuestion], limit: int, source_ids: Ints | None
    ) -> list[LabelQuery]:
        """Return up to `limit` questions, no two about one group. `ranked_questions` is consumed lazily.

        The rechecks in `source_ids` come first, because a wrong label causes more errors the longer it remains.
        """
        return list(islice(_skip_repeated_groups(chain(self._build_rechecks(source_ids), ranked_questions)), limit))

    def _build_rechecks(self, source_ids: Ints | None) -> Iterator[CandidateQuestion]:
        rows = to_sorted_array(set(chain.from_iterable(self._labeler.recheck_rows_by_slot.values())))
        for row in rows[self._store.match_sources(rows, source_ids)].tolist():
            if self._store.is_skipped[row]:
                continue
            person_ids = [int(self._store.person_ids[row])]
            if (conflicting_slot := self._conflicts.find_conflicting_cluster(row)) != NO_CLUSTER:
                person_ids.insert(0, self._labeler.get_person_id(conflicting_slot))
            query = LabelQuery(
                track_id=int(self._store.track_ids[row]),
                kind="recheck",
                gain=float(self._clusters.sizes[self._clusters.row_slots[row]]),
                suggestions=tuple(PersonSuggestion(person_id, 0.5) for person_id in person_ids),
            )
            yield CandidateQuestion(query, {person_to_group_id(person_id) for person_id in person_ids})


def _skip_repeated_groups(questions: Iterable[CandidateQuestion]) -> Iterator[LabelQuery]:
    covered_group_ids: set[int] = set()
    for query, group_ids in questions:
        if covered_group_ids.isdisjoint(group_ids):
            covered_group_ids |= group_ids
            yield query
