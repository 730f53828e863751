"""Labels that keep a predicted name after the answers or hints that it rested on were removed with their source.

The learner treats such a label as an answer. It is reported with the origin and confidence of the prediction that it
keeps, since the user never confirmed it.
"""

from collections.abc import Iterable

import numpy as np

from models.learning.interface import NO_PERSON, NamedBy, Predictions
from streamer.library import annotations
from streamer.library.annotations import Annotation, AnnotationType
from streamer.library.database import ID_LIST, Transaction, encode_ids
from streamer.library.tracks import StoredPrediction


def list_dependent_person_ids(tx: Transaction, source_ids: Iterable[int]) -> list[int]:
    """Return the people that `source_ids` are evidence for: those predicted, annotated or mentioned in them."""
    return tx.fetch_column(
        f"""WITH removed AS {ID_LIST} SELECT person_id FROM (
            SELECT person_id FROM tracks WHERE source_id IN removed
            UNION SELECT annotations.person_id FROM tracks JOIN annotations ON track_id = id WHERE source_id IN removed
            UNION SELECT person_id FROM source_texts JOIN mentions USING (text_id) WHERE source_id IN removed
        ) WHERE person_id NOT NULL""",
        encode_ids(source_ids),
    )


def get_inferred_predictions(tx: Transaction, person_ids: Iterable[int]) -> dict[int, StoredPrediction]:
    """Return the predictions that name visible tracks as `person_ids` without an answer, most reliable first.

    A duplicate is omitted, since it takes the name of its original.
    """
    rows = tx.execute(
        f"""SELECT id, {", ".join(StoredPrediction._fields)} FROM tracks
        WHERE visible = 1 AND person_id IN {ID_LIST} AND named_by != ?
        AND NOT EXISTS (SELECT 1 FROM duplicate_tracks WHERE track_id = tracks.id)
        ORDER BY round(confidence, 2) DESC, quality DESC, id""",
        *(encode_ids(person_ids), NamedBy.ANSWER),
    )
    return {row[0]: StoredPrediction(*row[1:]) for row in rows}


def add_label(tx: Transaction, track_id: int, prediction: StoredPrediction) -> None:
    """Label `track_id` with the person of its `prediction`."""
    label = Annotation(track_id, AnnotationType.LABEL, prediction.person_id)
    answer_id = annotations.append_answer(tx, "retain", [label], prediction.person_id, imported=True)
    tx.execute(
        "INSERT INTO retained_labels (answer_id, named_by, confidence) VALUES (?, ?, ?)",
        *(answer_id, prediction.named_by, prediction.confidence),
    )


def _get_origins(tx: Transaction) -> dict[int, tuple[int, float]]:
    """Return `named_by` and `confidence` for each track with a retained label: an answer's, once the user gave one."""
    rows = tx.execute(
        """SELECT track_id, named_by, confidence, EXISTS (
            SELECT 1 FROM active_annotations WHERE track_id = a.track_id AND answer_id > a.answer_id AND +type = 'label'
        ) FROM retained_labels CROSS JOIN active_annotations a USING (answer_id) ORDER BY answer_id"""
    )
    return {
        track_id: (NamedBy.ANSWER, 1.0) if is_confirmed else (named_by, confidence)
        for track_id, named_by, confidence, is_confirmed in rows
    }


def refresh_origins(tx: Transaction, track_ids: list[int]) -> list[int]:
    """Store the origins of the labeled `track_ids` that have a retained label, and return those tracks.

    The learner reports no change when an answer confirms a retained label, or that answer is undone.
    """
    origins = _get_origins(tx)
    labels = annotations.get_labels(tx, [track_id for track_id in track_ids if track_id in origins]) if origins else {}
    labeled_ids = [track_id for track_id, label in labels.items() if label.person_id != NO_PERSON]
    tx.execute_many(
        "UPDATE tracks SET named_by = ?, confidence = ? WHERE id = ? AND person_id NOT NULL",
        ((*origins[track_id], track_id) for track_id in labeled_ids),
    )
    return labeled_ids


def restore_origins(tx: Transaction, predictions: Predictions) -> Predictions:
    """Return `predictions` with the original `named_by` and `confidence` of the tracks whose last label is retained."""
    origins = _get_origins(tx)
    if not origins:
        return predictions
    named_by, confidence = predictions.named_by.copy(), predictions.confidence.copy()
    for index in np.flatnonzero(np.isin(predictions.track_ids, list(origins)) & (named_by == NamedBy.ANSWER)):
        named_by[index], confidence[index] = origins[int(predictions.track_ids[index])]
    return predictions._replace(named_by=named_by, confidence=confidence)
