"""Synthetic people whose faces follow the embedding model exactly, and a harness that drives a learner with them."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from models.arrays import normalize_l2
from models.embedding.space import create_identity_space
from models.learning.interface import (
    CLOTHING_REGION_COUNT,
    CLOTHING_SIZE,
    NO_CLUSTER,
    NO_PERSON,
    NO_SCOPE,
    NamedBy,
    Observations,
    SceneContext,
    TrackLabel,
)
from models.learning.registry import LEARNERS, create_learner
from models.openset.config import ClusteringConfig
from models.weak_labels.config import HintConfig

DIMENSIONS = 128
SPACE = replace(create_identity_space(DIMENSIONS), max_recognizable_noise=4.0)
# Makes a small library take the incremental code paths of a large one.
INCREMENTAL_OPTIONS = {
    "clustering_config": ClusteringConfig(max_exact_rows=0),
    "hint_config": HintConfig(max_exact_names=0),
}
LEARNER_VARIANTS = {name: {"learner_name": name} for name in LEARNERS} | {"openset-incremental": INCREMENTAL_OPTIONS}


class Appearance(NamedTuple):
    """One track's entry in a `SceneContext`."""

    scope_id: int = NO_SCOPE
    start_s: float = 0.0
    end_s: float = 0.0
    clothing: np.ndarray = np.zeros(CLOTHING_SIZE, np.uint8)


class SyntheticTrack(NamedTuple):
    vector: np.ndarray
    noise: float
    source_id: int
    appearance: Appearance


class LearnerHarness:
    """Records a learner's inputs and predictions, as a library would, so that the learner can be restarted."""

    def __init__(self, seed=0, learner_name="openset", **options):
        self.rng = np.random.default_rng(seed)
        self._create_learner = lambda: create_learner(learner_name, SPACE, **options)
        self.learner = self._create_learner()
        self.tracks = {}
        self.predictions = {}
        self.labels = {}
        self.hints = {}
        self.constraints = {}
        self.cooccurrences = []
        self._next_track_id = 1

    def sample_person(self, similar_to=None, cosine=0.0):
        """Return a random latent vector, at about `cosine` to `similar_to` if that is given."""
        vector = normalize_l2(self.rng.standard_normal(DIMENSIONS))
        return vector if similar_to is None else normalize_l2(cosine * similar_to + np.sqrt(1 - cosine**2) * vector)

    def sample_clothing(self):
        """Return random color histograms, which overlap those of another call about as strangers' do."""
        histograms = self.rng.dirichlet(np.full(CLOTHING_SIZE // CLOTHING_REGION_COUNT, 0.2), CLOTHING_REGION_COUNT)
        return np.round(255 * np.sqrt(histograms)).astype(np.uint8).ravel()

    def add_track_at_cosine(self, person, cosine, noise, source_id=None, appearance=None):
        """Add a track whose cosine with `person` is exactly `cosine`, and return its id."""
        random_vector = self.sample_person()
        orthogonal = normalize_l2(random_vector - (random_vector @ person) * person)
        (track_id,) = self.add_tracks(person, noise=noise, source_id=source_id, appearance=appearance)
        self.replace_vector(track_id, normalize_l2(cosine * person + np.sqrt(1 - cosine**2) * orthogonal))
        return track_id

    def add_tracks(self, person, count=1, noise=0.6, source_id=None, appearance=None):
        """Add `count` tracks of the latent vector `person`, each in a new source by default. Return their ids."""
        vectors = normalize_l2(person + np.sqrt(noise) * normalize_l2(self.rng.standard_normal((count, DIMENSIONS))))
        track_ids = list(range(self._next_track_id, self._next_track_id + count))
        self._next_track_id += count
        for track_id, vector in zip(track_ids, vectors, strict=True):
            track_source_id = 10**6 + track_id if source_id is None else source_id
            self.tracks[track_id] = SyntheticTrack(vector, noise, track_source_id, appearance or Appearance())
        self._load_tracks(track_ids, [NO_CLUSTER] * count)
        return track_ids

    def replace_vector(self, track_id, vector):
        self.tracks[track_id] = self.tracks[track_id]._replace(vector=vector)
        self._load_tracks([track_id], [NO_CLUSTER])

    def remove_tracks(self, track_ids):
        self.learner.remove_tracks(np.array(track_ids))
        for track_id in track_ids:
            for table in (self.tracks, self.predictions, self.labels):
                table.pop(track_id, None)
        self.cooccurrences = [pair for pair in self.cooccurrences if self.tracks.keys() >= set(pair)]
        self.constraints = {pair: value for pair, value in self.constraints.items() if self.tracks.keys() >= set(pair)}

    def add_cooccurrence(self, first_id, second_id):
        self.cooccurrences.append((first_id, second_id))
        self.learner.add_cooccurrences(np.array([[first_id, second_id]]))

    def set_hints(self, source_id, *hints):
        self.hints[source_id] = hints
        self.learner.set_hints(source_id, hints)

    def apply_label(self, track_id, person_id=NO_PERSON, **fields):
        """Set a label, run an update, and return the changed predictions."""
        self.labels[track_id] = TrackLabel(person_id, **fields)
        self.learner.set_label(track_id, self.labels[track_id])
        return self.update_predictions()

    def apply_constraint(self, first_id, second_id, must_link):
        """Set a user constraint, run an update, and return the changed predictions."""
        self.constraints[first_id, second_id] = must_link
        self.learner.set_constraint(first_id, second_id, must_link)
        return self.update_predictions()

    def update_predictions(self):
        changes = self.learner.update_predictions()
        for track_id, *values in zip(*(column.tolist() for column in changes), strict=True):
            self.predictions[track_id] = dict(zip(changes._fields[1:], values, strict=True))
        return changes

    def restart_learner(self):
        """Replace the learner with a new one, loaded from the recorded inputs and cluster ids."""
        self.learner = self._create_learner()
        self._load_tracks(list(self.tracks), self.get_column("cluster_ids"))
        self.learner.add_cooccurrences(np.array(self.cooccurrences, np.int64).reshape(-1, 2))
        for track_id, label in self.labels.items():
            self.learner.set_label(track_id, label)
        for pair, must_link in self.constraints.items():
            self.learner.set_constraint(*pair, must_link)
        for source_id, hints in self.hints.items():
            self.learner.set_hints(source_id, hints)
        self.predictions = {}
        self.update_predictions()

    def get_column(self, field_name, track_ids=None):
        """Return one field of `Predictions` for `track_ids`, by default for all tracks."""
        return [
            self.predictions[track_id][field_name] for track_id in (self.tracks if track_ids is None else track_ids)
        ]

    def get_people(self, track_ids=None):
        """Return the set of predicted person ids."""
        return set(self.get_column("person_ids", track_ids))

    def get_named_by(self, track_ids):
        return set(map(NamedBy, self.get_column("named_by", track_ids)))

    def get_queried_ids(self, limit=100):
        """Return the track ids of the learner's questions, best first."""
        return [question.track_id for question in self.learner.get_questions(limit)]

    def assert_annotations_respected(self, question_limit):
        """Assert that the predictions cover all tracks, and that they and the questions agree with the labels."""
        assert self.predictions.keys() == self.tracks.keys()
        assert min(self.get_column("group_ids"), default=0) >= 0
        for track_id, label in self.labels.items():
            person_id = self.predictions[track_id]["person_ids"]
            assert person_id not in label.rejected_person_ids
            assert person_id == label.person_id or (label.person_id == NO_PERSON and not label.ignored)
        questions = self.learner.get_questions(question_limit)
        assert len({question.track_id for question in questions} & self.tracks.keys()) == len(questions)
        for question in questions:
            label = self.labels.get(question.track_id, TrackLabel())
            assert not (label.skipped or label.ignored)
            assert (label.person_id != NO_PERSON) == (question.kind == "recheck")

    def _load_tracks(self, track_ids, cluster_ids):
        vectors, noise, source_ids, appearances = zip(*(self.tracks[track_id] for track_id in track_ids), strict=True)
        self.learner.add_tracks(
            Observations(
                np.array(track_ids),
                np.array(vectors),
                np.array(noise, np.float32),
                np.array(source_ids),
                np.array(cluster_ids),
                SceneContext._make(map(np.array, zip(*appearances, strict=True))),
            )
        )
