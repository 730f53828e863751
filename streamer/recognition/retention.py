"""Keeps the names of the remaining tracks when sources are removed. Nothing of the removed faces is kept for that."""

import itertools
from collections.abc import Iterable

from streamer.library import annotations, erasure, retained_labels, tracks
from streamer.library.database import Transaction
from streamer.library.tracks import StoredPrediction
from streamer.recognition.predictor import Predictor

# Up to this many updates label one track per cluster. Later ones label every track that still lacks its name.
_MAX_SPARSE_ROUNDS = 4


def _select_one_per_cluster(predictions: dict[int, StoredPrediction]) -> dict[int, StoredPrediction]:
    """Return the first of `predictions` for each person and cluster."""
    first_ids: dict[tuple[int | None, int | None], int] = {}
    for track_id, prediction in predictions.items():
        first_ids.setdefault((prediction.person_id, prediction.cluster_id), track_id)
    return {track_id: predictions[track_id] for track_id in first_ids.values()}


def update_and_retain_names(
    tx: Transaction, predictor: Predictor, person_ids: Iterable[int], annotated_ids: Iterable[int]
) -> None:
    """Update the predictions, and add as few retained labels as keep the stored names of the tracks of `person_ids`.

    Args:
        tx: The transaction that deleted the sources, and has not updated the predictions since.
        predictor: Performs the updates.
        person_ids: The people that the deleted sources were evidence for.
        annotated_ids: The people who had an annotation in them.
    """
    previous = retained_labels.get_inferred_predictions(tx, erasure.list_with_all_merged(tx, person_ids))
    unlabeled_ids = erasure.list_with_all_merged(tx, annotated_ids)
    labels = annotations.get_labels(tx, annotations.list_annotated_track_ids(tx, unlabeled_ids))
    unlabeled_ids -= {label.person_id for label in labels.values()}
    # A person with no label left gets one before the first update, which would publish the loss of the name.
    lost = {track_id: prediction for track_id, prediction in previous.items() if prediction.person_id in unlabeled_ids}
    for round_index in itertools.count():
        retained = _select_one_per_cluster(lost) if round_index < _MAX_SPARSE_ROUNDS else lost
        for track_id, prediction in retained.items():
            retained_labels.add_label(tx, track_id, prediction)
            del previous[track_id]
        if retained:
            predictor.sync_labels(tx, list(retained))
        predictor.update_predictions(tx)
        current = tracks.get_predictions(tx, previous)
        lost = {key: old for key, old in previous.items() if current[key].person_id != old.person_id}
        if not lost:
            return
