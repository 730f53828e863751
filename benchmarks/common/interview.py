"""Simulates a truthful user who labels a production, and scores the labels against its ground truth."""

from collections.abc import Iterator, Set
from typing import Any, NamedTuple

import numpy as np

from benchmarks.common.footage import NOT_A_FACE, SHOW_NAMES, UNKNOWN_PERSON, Production, load_show
from models.arrays import Bools, Floats, Ints
from models.embedding.space import EmbeddingSpace
from models.learning.interface import NO_PERSON, Learner, NamedBy, TrackLabel
from models.learning.registry import create_learner

MODES = ("cast", "everyone")
ANSWERS_PER_CAST_MEMBER = 2


class Task(NamedTuple):
    """The people whom the user labels in one production. Everyone else is ignored."""

    show_name: str
    mode: str
    target_ids: frozenset[int]
    answer_budget: int


class InterviewResult(NamedTuple):
    """The labels after the last answer. The arrays cover the n inferred labels of tracks that have ground truth."""

    coverage: float
    peak_error_count: int  # The most wrong labels after any answer.
    confidence: Floats  # (n,)
    is_correct: Bools  # (n,)


def generate_tasks() -> Iterator[Task]:
    """Yield the tasks of each mode: two answers per member of the cast, then one answer per person."""
    for name in SHOW_NAMES:
        if cast_ids := load_show(name).cast_ids:
            yield Task(name, "cast", cast_ids, ANSWERS_PER_CAST_MEMBER * len(cast_ids))
    for name in SHOW_NAMES:
        person_ids = frozenset(appearance.person_id for appearance in load_show(name).appearances)
        yield Task(name, "everyone", person_ids, len(person_ids))


def compute_coverage(production: Production, predicted_ids: Ints, target_ids: Set[int]) -> float:
    """Return the fraction of the appearances of `target_ids` that have the correct label in half of their boxes."""
    is_recalled = [
        is_covered[predicted_ids[track_ids] == person_id].any(axis=0).mean() >= 0.5
        for person_id, track_ids, is_covered in production.appearances
        if person_id in target_ids
    ]
    return float(np.mean(is_recalled))


def load_learner(production: Production, space: EmbeddingSpace, name: str = "openset", **options: Any) -> Learner:
    """Return the learner `name`, created with `options`, with the tracks and co-occurrences of `production`."""
    learner = create_learner(name, space, **options)
    learner.add_tracks(production.create_observations(space))
    learner.add_cooccurrences(production.find_cooccurrences())
    return learner


class Interview:
    """Answers the questions of `learner` from `true_ids` (n,), the true person id of each track id."""

    def __init__(self, learner: Learner, true_ids: Ints) -> None:
        self._learner = learner
        self._true_ids = true_ids
        self.predicted_ids = np.full(len(true_ids), NO_PERSON)
        self.confidence = np.zeros(len(true_ids), np.float32)
        self.is_inferred = np.zeros(len(true_ids), bool)  # False for a track without ground truth.
        self.peak_error_count = 0
        self._update_predictions()

    def answer_questions(self, target_ids: Set[int], answer_budget: int) -> None:
        """Give up to `answer_budget` answers. Skipping a track without ground truth does not count as one."""
        while answer_budget and (questions := self._learner.get_questions(1)):
            track_id = questions[0].track_id
            person_id = int(self._true_ids[track_id])
            if person_id == NOT_A_FACE:
                self._learner.remove_tracks(np.array([track_id]))
                self.predicted_ids[track_id], self.is_inferred[track_id] = NO_PERSON, False
            elif person_id == UNKNOWN_PERSON:
                self._learner.set_label(track_id, TrackLabel(skipped=True))
            elif person_id in target_ids:
                self._learner.set_label(track_id, TrackLabel(person_id, confirmed=questions[0].kind == "recheck"))
            else:
                self._learner.set_label(track_id, TrackLabel(ignored=True))
            answer_budget -= person_id != UNKNOWN_PERSON
            self._update_predictions()

    def _update_predictions(self) -> None:
        changes = self._learner.update_predictions()
        self.predicted_ids[changes.track_ids] = changes.person_ids
        self.confidence[changes.track_ids] = changes.confidence
        has_truth = self._true_ids[changes.track_ids] != UNKNOWN_PERSON
        self.is_inferred[changes.track_ids] = (changes.named_by == NamedBy.MODEL) & has_truth
        error_count = int((self.predicted_ids != self._true_ids)[self.is_inferred].sum())
        self.peak_error_count = max(self.peak_error_count, error_count)


def run_interview(task: Task, production: Production, learner: Learner) -> InterviewResult:
    """Perform `task` on `learner`, which has the tracks of `production`."""
    interview = Interview(learner, production.person_ids)
    interview.answer_questions(task.target_ids, task.answer_budget)
    return InterviewResult(
        compute_coverage(production, interview.predicted_ids, task.target_ids),
        interview.peak_error_count,
        interview.confidence[interview.is_inferred],
        (interview.predicted_ids == production.person_ids)[interview.is_inferred],
    )
