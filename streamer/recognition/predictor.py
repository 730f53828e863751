"""Derives predictions from tracks and annotations with the learner, stores them, and publishes the changes."""

from collections.abc import Iterable
from itertools import batched
from typing import NamedTuple

import numpy as np

from models.arrays import Ints
from models.learning.interface import NO_MATCH, NO_PERSON, FaceMatch, LabelQuery, Learner, NamedBy, Predictions
from streamer.counters import Counters
from streamer.events.bus import EventBus
from streamer.library import annotations, constraints, features, moments, retained_labels, state, track_states, tracks
from streamer.library.database import Transaction
from streamer.library.tracks import StoredPrediction
from streamer.protocol.events import PredictionChanged
from streamer.recognition.calibration import ActivePack, is_calibration_outdated, is_fit_incomplete
from streamer.recognition.group_ids import GroupIdMap
from streamer.recognition.learner_sync import LearnerSync, create_configured_learner
from streamer.recognition.moments import update_moments
from streamer.recognition.questions import update_open_questions
from streamer.settings import Settings
from streamer.vision.types import FaceSample

MAX_TRACKS_PER_EVENT = 5000
# A smaller change of confidence is neither stored nor published.
MIN_CONFIDENCE_CHANGE = 0.005


class LabelChanges(NamedTuple):
    """The tracks that gained or changed a predicted person in one update, and those that lost theirs."""

    labeled_ids: set[int]
    unlabeled_ids: set[int]


class Predictor:
    """Maintains the stored predictions.

    Code that changes tracks, annotations or hints reports that here, in the same transaction. This only marks the
    predictions as stale; `update_predictions` runs the inference. The learner is loaded when it is first needed, and
    discarded if a transaction that changed it rolls back.
    """

    def __init__(self, settings: Settings, pack: ActivePack, events: EventBus, counters: Counters) -> None:
        self._settings = settings
        self._pack = pack
        self._events = events
        self._counters = counters
        self._sync: LearnerSync | None = None
        self._group_id_map: GroupIdMap | None = None  # Of the learner in `_sync`, from its first update on.
        self._unpublished_ids: set[int] = set()

    def unload_learner(self) -> None:
        """Discard the learner. The next update loads a new one from the library."""
        self._sync = self._group_id_map = None

    def _mark_stale(self, tx: Transaction) -> None:
        state.PREDICTIONS_STALE.set(tx, True)
        tx.on_rollback(self.unload_learner)

    def reset_clusters(self, tx: Transaction) -> None:
        """Discard the stored clusters and the learner, because the features or the learner's settings changed."""
        self._mark_stale(tx)
        tracks.clear_clusters(tx)
        self.unload_learner()

    def replace_clusters(self, tx: Transaction, track_ids: Ints, cluster_ids: Ints) -> None:
        """Make the next update start from `cluster_ids` (n,) for `track_ids` (n,), and cluster other tracks as new."""
        self.reset_clusters(tx)
        tracks.set_clusters(tx, track_ids, cluster_ids)

    def refit_to_all_tracks(self, tx: Transaction) -> None:
        """Refit an adaptive calibration that was last fitted during a scan, on the tracks that were stored by then."""
        if self._pack.refit_calibration(tx, force=is_fit_incomplete(tx)):
            self.reset_clusters(tx)

    def create_unclustered_learner(self, tx: Transaction) -> Learner:
        """Return a separate learner that has the library's contents but not its clusters, before its first update."""
        return self._create_sync(tx, restore_clusters=False).learner

    def _create_sync(self, tx: Transaction, *, restore_clusters: bool) -> LearnerSync:
        learner = create_configured_learner(self._settings, self._pack.get_calibration(tx).space)
        return LearnerSync(tx, learner, use_hints=self._settings.hints, restore_clusters=restore_clusters)

    def check_learner_settings(self, tx: Transaction) -> None:
        """Reset the clusters if the stored predictions were computed with other settings."""
        settings = self._settings
        fingerprint = f"{settings.learner} {settings.nullcat_kernel} {settings.constraints} {settings.hints}"
        if state.LEARNER_FINGERPRINT.get(tx) != fingerprint:
            state.LEARNER_FINGERPRINT.set(tx, fingerprint)
            self.reset_clusters(tx)

    def add_tracks(self, tx: Transaction, source_id: int, track_ids: list[int]) -> None:
        """Report tracks of `source_id` that are new, restored or re-embedded, and store their co-occurrences."""
        if not track_ids:
            return
        constraints.add_cooccurrences(tx, source_id, track_ids)
        self._label_featureless_tracks(tx, track_ids)
        self.reload_tracks(tx, track_ids)

    def reload_tracks(self, tx: Transaction, track_ids: list[int]) -> None:
        """Report that the scope or the time of `track_ids` changed: they were archived, or their photo moved."""
        if not track_ids:
            return
        self._mark_stale(tx)
        moments.mark_tracks_stale(tx, track_ids)
        if self._sync:
            self._sync.add_tracks(tx, track_ids)

    def remove_tracks(self, tx: Transaction, track_ids: list[int]) -> None:
        """Report tracks that are hidden, superseded or about to be deleted."""
        if not track_ids:
            return
        self.mark_changed(tx, track_ids)
        self._mark_stale(tx)
        moments.mark_tracks_stale(tx, track_ids)
        if self._sync:
            self._sync.remove_tracks(track_ids)

    def delete_tracks(self, tx: Transaction, track_ids: list[int]) -> None:
        """Remove `track_ids` from the learner and delete them from the library."""
        self.remove_tracks(tx, track_ids)
        track_states.delete_tracks(tx, track_ids)

    def mark_changed(self, tx: Transaction, track_ids: Iterable[int]) -> None:
        """Publish `track_ids` with the next update, whether or not it changes their predictions."""
        state.PREDICTIONS_STALE.set(tx, True)
        self._unpublished_ids.update(track_ids)

    def sync_labels(self, tx: Transaction, track_ids: list[int], *, include_constraints: bool = False) -> None:
        """Report that the annotations of `track_ids` changed, and hide or show those tracks accordingly.

        Set `include_constraints` if any changed annotation's type `affects_constraints`.
        """
        toggled_ids = track_states.refresh_hidden(tx, track_ids)
        self.remove_tracks(tx, toggled_ids)
        for track_id, source_id in tracks.get_unhidden_source_ids(tx, toggled_ids).items():
            self.add_tracks(tx, source_id, [track_id])
        self._label_featureless_tracks(tx, track_ids)
        self.mark_changed(tx, retained_labels.refresh_origins(tx, track_ids))
        self._mark_stale(tx)
        moments.mark_tracks_stale(tx, track_ids)
        if self._sync:
            self._sync.sync_labels(tx, track_ids)
            if include_constraints:
                self._sync.sync_constraints(tx)

    def sync_hints(self, tx: Transaction, source_ids: list[int]) -> None:
        """Report that the hints of `source_ids` changed."""
        if not source_ids:
            return
        self._mark_stale(tx)
        if self._sync:
            self._sync.sync_hints(tx, source_ids)

    def _label_featureless_tracks(self, tx: Transaction, track_ids: list[int]) -> None:
        """Predict from annotations alone for those `track_ids` that have no face features, which the learner lacks."""
        featureless_ids = features.filter_without_face_features(tx, track_ids)
        if not featureless_ids:
            return
        predictions = tracks.get_predictions(tx, featureless_ids)
        for track_id, label in annotations.get_labels(tx, featureless_ids).items():
            previous = predictions[track_id]
            if label.person_id != NO_PERSON:
                predictions[track_id] = StoredPrediction(label.person_id, NamedBy.ANSWER, confidence=1.0)
            elif (
                previous.named_by == NamedBy.ANSWER or label.ignored or previous.person_id in label.rejected_person_ids
            ):
                predictions[track_id] = StoredPrediction()
        tracks.set_predictions(tx, predictions)
        self.mark_changed(tx, featureless_ids)

    def load_learner(self, tx: Transaction) -> Learner | None:
        """Load the learner if necessary, update the predictions, and return it. None if the library has no faces."""
        if self._needs_learner(tx):
            self._mark_stale(tx)
        self.update_predictions(tx)
        return self._sync.learner if self._sync else None

    def _needs_learner(self, tx: Transaction) -> bool:
        return self._sync is None and features.has_features(tx, features.FACE)

    def update_predictions(self, tx: Transaction) -> LabelChanges:
        """If the predictions are stale, recompute and store them and the open questions, and publish the changes.

        An outdated calibration is replaced first, and the library is regrouped.
        """
        changes = LabelChanges(set(), set())
        self.check_learner_settings(tx)
        if not (state.PREDICTIONS_STALE.get(tx) or is_calibration_outdated(tx)):
            return changes
        tx.on_rollback(self.unload_learner)
        if self._pack.refit_calibration(tx):
            self.reset_clusters(tx)
        moment_changes = update_moments(tx, self._pack)
        if self._sync and moment_changes.toggled_ids:
            self._sync.add_tracks(tx, moment_changes.toggled_ids)
        if self._needs_learner(tx):
            self._sync = self._create_sync(tx, restore_clusters=True)
        queries: list[LabelQuery] = []
        if self._sync:
            with self._counters.measure("learner_update"):
                predictions = self._sync.learner.update_predictions()
                queries = self._sync.learner.get_questions(2 * self._settings.open_questions)
            changes = self._store_predictions(tx, predictions)
        state.UNLABELED_PERSON_COUNT.set(tx, self._sync.learner.count_unlabeled_people() if self._sync else 0)
        inherited = moments.get_inherited_predictions(tx, self._unpublished_ids | moment_changes.original_ids)
        tracks.set_predictions(tx, inherited)
        self._unpublished_ids.update(inherited)
        self._publish_predictions(tx)
        update_open_questions(tx, self._events, queries, self._settings.open_questions)
        state.PREDICTIONS_STALE.set(tx, False)
        return changes

    def _store_predictions(self, tx: Transaction, predictions: Predictions) -> LabelChanges:
        """Write only the rows that differ. After a restart `predictions` has every track, and nearly all are equal."""
        predictions = retained_labels.restore_origins(tx, predictions)
        stored = tracks.get_prediction_arrays(tx, predictions.track_ids)
        self._group_id_map = self._group_id_map or GroupIdMap(predictions.group_ids, stored.group_ids)
        predictions = predictions._replace(group_ids=self._group_id_map.translate_ids(predictions.group_ids))
        is_relabeled = predictions.person_ids != stored.person_ids
        needs_event = (
            is_relabeled
            | (predictions.named_by != stored.named_by)
            | (predictions.group_ids != stored.group_ids)
            | (np.abs(predictions.confidence - stored.confidence) > MIN_CONFIDENCE_CHANGE)
        )
        self._unpublished_ids.update(predictions.track_ids[needs_event].tolist())
        needs_write = needs_event | (predictions.cluster_ids != stored.cluster_ids)
        rows = zip(*(column[needs_write].tolist() for column in predictions), strict=True)
        changed_predictions = {
            track_id: StoredPrediction(
                None if person_id == NO_PERSON else person_id, named_by, group_id, cluster_id, confidence
            )
            for track_id, person_id, confidence, named_by, group_id, cluster_id in rows
        }
        tracks.set_predictions(tx, changed_predictions)
        has_person = predictions.person_ids != NO_PERSON
        return LabelChanges(
            labeled_ids=set(predictions.track_ids[is_relabeled & has_person].tolist()),
            unlabeled_ids=set(predictions.track_ids[is_relabeled & ~has_person].tolist()),
        )

    def _publish_predictions(self, tx: Transaction) -> None:
        track_ids = sorted(self._unpublished_ids)
        for batch in batched(track_ids, MAX_TRACKS_PER_EVENT, strict=False):
            visible_tracks = tracks.get_visible_tracks(tx, batch)
            removed_ids = sorted(set(batch) - {track["id"] for track in visible_tracks})
            self._events.publish(
                tx, "prediction.changed", PredictionChanged(tracks=visible_tracks, removed=removed_ids)
            )
        tx.on_commit(lambda: self._unpublished_ids.difference_update(track_ids))

    def match_face(self, tx: Transaction, samples: list[FaceSample]) -> FaceMatch:
        """Return the person and group that a track with these `samples` would be assigned to, without adding it."""
        learner = self.load_learner(tx)
        if learner is None or self._group_id_map is None:
            return NO_MATCH
        vectors, noise = self._pack.pool_samples(tx, samples)
        match = learner.match_face(vectors[0], float(noise[0]))
        return match._replace(group_id=self._group_id_map.translate_id(match.group_id))
