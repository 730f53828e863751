"""Simulates active learning on an album, with an oracle that answers from the ground truth."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from benchmarks.common.albums import BACKGROUND_PERSON, Album
from models.arrays import Floats, Ints
from models.embedding.space import EmbeddingSpace
from models.learning.interface import NO_CLUSTER, NO_PERSON, Hint, Learner, NamedBy, Observations, TrackLabel
from models.learning.registry import create_learner
from streamer.packs.calibration import CalibrationSample, Calibrator
from streamer.recognition.calibration import REFIT_GROWTH_FACTOR

PHOTOS_PER_BATCH = 8
REFIT_ANSWER_MARGIN = 4  # As in streamer.recognition.calibration.
ANSWERS_PER_FREE_BACKGROUND_QUESTION = 10


def create_observations(track_ids: Ints, vectors: Floats, noise: Floats, source_ids: Ints) -> Observations:
    """Return the observations of tracks that have no stored cluster."""
    return Observations(track_ids, vectors, noise, source_ids, np.full(len(track_ids), NO_CLUSTER))


class LabelingSession:
    """A learner on an album, and its latest predictions by track id. Subclasses create the learner."""

    learner: Learner

    def __init__(self, album: Album) -> None:
        self.album = album
        self.track_ids = np.arange(len(album.person_ids))
        self.predicted_ids = np.full(len(self.track_ids), NO_PERSON)
        self.named_by = np.zeros(len(self.track_ids), np.int64)
        self.confidence = np.zeros(len(self.track_ids), np.float32)

    def update_predictions(self) -> None:
        """Update the learner, and store the predictions that changed."""
        changes = self.learner.update_predictions()
        self.predicted_ids[changes.track_ids] = changes.person_ids
        self.named_by[changes.track_ids] = changes.named_by
        self.confidence[changes.track_ids] = changes.confidence

    def answer_question(self, track_id: int) -> None:
        """Give `track_id` its true label, and update the predictions. A second answer confirms the first."""
        confirmed = bool(self.named_by[track_id] == NamedBy.ANSWER)
        self.learner.set_label(track_id, self._get_true_label(track_id, confirmed))
        self.update_predictions()

    def _get_true_label(self, track_id: int, confirmed: bool = False) -> TrackLabel:
        person_id = int(self.album.person_ids[track_id])
        if person_id == BACKGROUND_PERSON:
            return TrackLabel(ignored=True)
        return TrackLabel(person_id, confirmed=confirmed)


class FixedSpaceSession(LabelingSession):
    """A session in a pretrained `space`. The photos are added in batches, as in a scan.

    Args:
        album: The faces to add.
        space: The embedding space.
        hints: The hints by photo id.
        learner_name: A key of `LEARNERS`.
        **options: Passed to `create_learner`.
    """

    def __init__(
        self,
        album: Album,
        space: EmbeddingSpace,
        hints: Mapping[int, list[Hint]] | None = None,
        learner_name: str = "openset",
        **options: Any,
    ) -> None:
        super().__init__(album)
        self.learner = create_learner(learner_name, space, **options)
        vectors, noise = space.pool_embeddings(album.embeddings, album.quality, self.track_ids)
        cooccurrences = album.find_cooccurrences()
        for photo_id, photo_hints in (hints or {}).items():
            self.learner.set_hints(photo_id, photo_hints)
        for batch in np.split(self.track_ids, np.flatnonzero(np.diff(album.photo_ids // PHOTOS_PER_BATCH)) + 1):
            self.learner.add_tracks(create_observations(batch, vectors[batch], noise[batch], album.photo_ids[batch]))
            self.learner.add_cooccurrences(cooccurrences[np.isin(cooccurrences[:, 0], batch)])
            self.update_predictions()


class AdaptiveSpaceSession(LabelingSession):
    """A session whose space `calibrator` fits to the album, and refits on the daemon's schedule."""

    def __init__(self, album: Album, calibrator: Calibrator) -> None:
        super().__init__(album)
        self._calibrator = calibrator
        self._is_answered = np.zeros(len(self.track_ids), bool)
        # The worst case: a scan that ends just before a refit is due.
        self._refit_space(math.ceil(len(self.track_ids) / REFIT_GROWTH_FACTOR))

    def answer_question(self, track_id: int) -> None:
        self._is_answered[track_id] = True
        super().answer_question(track_id)
        if self._is_answered.sum() > REFIT_GROWTH_FACTOR * self._fitted_answer_count + REFIT_ANSWER_MARGIN:
            self._refit_space(len(self.track_ids))

    def _refit_space(self, sample_count: int) -> None:
        """Fit the space to the first `sample_count` tracks, and load all tracks and answers into a new learner."""
        album, cooccurrences = self.album, self.album.find_cooccurrences()
        labels = np.where(self._is_answered & (album.person_ids != BACKGROUND_PERSON), album.person_ids, NO_PERSON)
        sample = CalibrationSample(
            embeddings=album.embeddings[:sample_count],
            quality=album.quality[:sample_count],
            track_indices=self.track_ids[:sample_count],
            person_ids=labels[:sample_count],
            cannot_link_pairs=cooccurrences[cooccurrences[:, 1] < sample_count],
        )
        calibration = self._calibrator.fit(sample)
        vectors, noise = calibration.pool_embeddings(album.embeddings, album.quality, self.track_ids)
        self.learner = create_learner("openset", calibration.space)
        self.learner.add_tracks(create_observations(self.track_ids, vectors, noise, album.photo_ids))
        self.learner.add_cooccurrences(cooccurrences)
        for track_id in np.flatnonzero(self._is_answered).tolist():
            self.learner.set_label(track_id, self._get_true_label(track_id))
        self._fitted_answer_count = int(self._is_answered.sum())
        self.update_predictions()


@dataclass
class LabelingResult:
    """The cost and the errors of labeling one or more albums. Results can be added."""

    extra_answer_count: int = 0  # Above the lower bound. Each face that must be labeled manually counts as one.
    prediction_count: int = 0  # Inferred labels, summed over all rounds.
    error_count: int = 0  # Wrong labels, summed over all rounds.
    final_error_rates: list[float] = field(default_factory=list)  # Per album, after its last round.

    @property
    def error_rate(self) -> float:
        """The fraction of the inferred labels that are wrong, over all rounds."""
        return self.error_count / max(self.prediction_count, 1)

    def __add__(self, other: LabelingResult) -> LabelingResult:
        return LabelingResult(
            self.extra_answer_count + other.extra_answer_count,
            self.prediction_count + other.prediction_count,
            self.error_count + other.error_count,
            self.final_error_rates + other.final_error_rates,
        )


def simulate_labeling(session: LabelingSession) -> LabelingResult:
    """Answer the top question until the album's `target_count` labels are correct, or no question is left."""
    album, result = session.album, LabelingResult()
    is_subject = album.person_ids != BACKGROUND_PERSON
    subject_answer_count = background_answer_count = correct_count = error_count = 0
    while correct_count < album.target_count and (questions := session.learner.get_questions(1)):
        track_id = questions[0].track_id
        session.answer_question(track_id)
        if is_subject[track_id]:
            subject_answer_count += 1
        else:
            background_answer_count += 1
        is_labeled = (session.predicted_ids != NO_PERSON) & is_subject
        correct_count = int((session.predicted_ids == album.person_ids)[is_labeled].sum())
        error_count = int(is_labeled.sum()) - correct_count
        result.prediction_count += int((is_labeled & (session.named_by != NamedBy.ANSWER)).sum())
        result.error_count += error_count
    manual_count = max(album.target_count - correct_count, 0)
    free_count = subject_answer_count // ANSWERS_PER_FREE_BACKGROUND_QUESTION
    answer_count = subject_answer_count + manual_count + max(background_answer_count - free_count, 0)
    result.extra_answer_count = answer_count - album.min_answer_count
    result.final_error_rates = [error_count / max(correct_count + error_count, 1)]
    return result
