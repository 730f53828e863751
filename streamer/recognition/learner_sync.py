"""Loads the library into a learner, and forwards later changes to it."""

from dataclasses import replace

import numpy as np

from models.arrays import normalize_l2
from models.embedding.space import EmbeddingSpace
from models.learning.interface import CLOTHING_SIZE, NO_CLUSTER, Learner, Observations, SceneContext, TrackLabel
from models.learning.registry import create_learner
from streamer.library import annotations, constraints, hints, tracks
from streamer.library.database import Transaction
from streamer.library.observations import get_observations, iterate_observations
from streamer.settings import Settings

# Small enough for a batch to stay in the CPU cache between SQLite and the learner.
_LOAD_BATCH_SIZE = 2000


def create_configured_learner(settings: Settings, space: EmbeddingSpace) -> Learner:
    """Create an empty learner of the type and with the options that `settings` selects."""
    options_by_learner: dict[str, dict[str, str]] = {
        "gp": {"criterion": settings.gp_criterion},
        "nullcat": {"kernel": settings.nullcat_kernel},
    }
    options = options_by_learner.get(settings.learner, {})
    return create_learner(settings.learner, space, use_constraints=settings.constraints, **options)


def warm_up_learner(settings: Settings, space: EmbeddingSpace) -> None:
    """Load or compile the learner's numba kernels by running it on synthetic tracks, so that no request waits."""
    track_count, person_count, noise = 12, 3, 0.5
    track_ids, times_s = np.arange(track_count), np.arange(track_count, dtype=np.float64)
    centroids = normalize_l2(np.random.default_rng(0).normal(size=(person_count, space.dimensions)))
    vectors = centroids[track_ids % person_count].astype(np.float32)
    learner = create_configured_learner(settings, space)
    learner.add_tracks(
        Observations(
            track_ids=track_ids,
            vectors=vectors,
            noise=np.full(track_count, noise, np.float32),
            source_ids=track_ids // 2,
            cluster_ids=np.full(track_count, NO_CLUSTER),
            context=SceneContext(
                scope_ids=np.zeros(track_count, np.int64),
                start_s=times_s,
                end_s=times_s,
                clothing=np.ones((track_count, CLOTHING_SIZE), np.uint8),
            ),
        )
    )
    learner.add_cooccurrences(track_ids.reshape(-1, 2))
    learner.update_predictions()
    learner.set_label(0, TrackLabel(person_id=1))
    learner.update_predictions()
    learner.get_questions(2)
    learner.match_face(vectors[0], noise)


class LearnerSync:
    """Keeps a learner's inputs equal to the library's contents.

    Args:
        tx: The transaction from which all tracks, annotations, constraints and hints are loaded.
        learner: An empty learner.
        use_hints: Whether the learner receives hints.
        restore_clusters: If False, the learner does not receive the stored clusters, and clusters from scratch.
    """

    def __init__(self, tx: Transaction, learner: Learner, *, use_hints: bool, restore_clusters: bool = True) -> None:
        self.learner = learner
        self._use_hints = use_hints
        self._loaded_ids: set[int] = set()
        self._user_constraints: annotations.UserConstraints = {}
        learner.reserve_capacity(tracks.count_tracks(tx))
        for observations in iterate_observations(tx, _LOAD_BATCH_SIZE):
            if not restore_clusters:
                observations.cluster_ids[:] = NO_CLUSTER
            self._add_observations(observations)
        learner.add_cooccurrences(constraints.get_pairs_among(tx, np.fromiter(self._loaded_ids, np.int64)))
        self.sync_labels(tx, None)
        self.sync_constraints(tx)
        self.sync_hints(tx, None)

    def _add_observations(self, observations: Observations) -> list[int]:
        track_ids: list[int] = observations.track_ids.tolist()
        if track_ids:
            self.learner.add_tracks(observations)
            self._loaded_ids.update(track_ids)
        return track_ids

    def add_tracks(self, tx: Transaction, track_ids: list[int]) -> None:
        """Load or reload `track_ids`, with their co-occurrences, labels and constraints."""
        self.remove_tracks(track_ids)
        added_ids = self._add_observations(get_observations(tx, track_ids))
        self.learner.add_cooccurrences(constraints.get_learnable_pairs(tx, added_ids))
        if annotated_ids := tracks.filter_annotated(tx, added_ids):
            self.sync_labels(tx, annotated_ids)
            self.sync_constraints(tx)

    def remove_tracks(self, track_ids: list[int]) -> None:
        """Unload those `track_ids` that the learner has."""
        if removed_ids := self._loaded_ids.intersection(track_ids):
            self.learner.remove_tracks(np.array(sorted(removed_ids), np.int64))
            self._loaded_ids -= removed_ids
            self._user_constraints = {
                pair: must_link for pair, must_link in self._user_constraints.items() if removed_ids.isdisjoint(pair)
            }

    def sync_labels(self, tx: Transaction, track_ids: list[int] | None) -> None:
        """Reload the labels of `track_ids`, or of all annotated tracks if it is None."""
        labels = annotations.get_labels(tx, track_ids)
        # An archived track remains training data, but no file shows it, so it must not be asked about.
        archived_ids = set(tracks.filter_archived(tx, labels))
        for track_id, label in labels.items():
            if track_id in self._loaded_ids:
                self.learner.set_label(track_id, replace(label, skipped=True) if track_id in archived_ids else label)

    def sync_constraints(self, tx: Transaction) -> None:
        """Reload the user's must-link and cannot-link constraints, and pass on those that changed."""
        current = {
            pair: must_link
            for pair, must_link in annotations.get_user_constraints(tx).items()
            if self._loaded_ids.issuperset(pair)
        }
        for pair in self._user_constraints.keys() | current.keys():
            if self._user_constraints.get(pair) != current.get(pair):
                self.learner.set_constraint(*pair, current.get(pair))
        self._user_constraints = current

    def sync_hints(self, tx: Transaction, source_ids: list[int] | None) -> None:
        """Reload the hints of `source_ids`, or of all sources if it is None."""
        if self._use_hints:
            for source_id, source_hints in hints.get_hints(tx, source_ids).items():
                self.learner.set_hints(source_id, source_hints)
