"""The tracks and portraits against which a person's name is verified."""

from models.learning.interface import NamedBy
from streamer.library import annotations, people
from streamer.library.database import ID_LIST, Transaction, encode_ids

MAX_REFERENCE_COUNT = 200
MAX_PREDICTED_COUNT = 50


def list_reference_ids(tx: Transaction, person_id: int) -> list[int]:
    """Return the latest tracks that are labeled `person_id` or, if there is none, some that a hint names so."""
    annotated_ids = tx.fetch_column(
        f"""SELECT track_id FROM annotations WHERE person_id IN {ID_LIST} AND +type = ?
        ORDER BY rowid DESC LIMIT {MAX_REFERENCE_COUNT}""",
        *(encode_ids(person_ids := people.list_with_merged(tx, person_id)), annotations.AnnotationType.LABEL),
    )
    labels = annotations.get_labels(tx, annotated_ids)
    return [track_id for track_id, label in labels.items() if label.person_id in person_ids] or tx.fetch_column(
        f"SELECT id FROM tracks WHERE visible = 1 AND person_id = ? AND named_by = ? LIMIT {MAX_REFERENCE_COUNT}",
        *(person_id, NamedBy.HINT),
    )


def list_best_predicted_ids(tx: Transaction, person_id: int) -> list[int]:
    """Return the highest-quality tracks that are predicted as `person_id`."""
    sql = f"SELECT id FROM tracks WHERE visible = 1 AND person_id = ? ORDER BY quality DESC LIMIT {MAX_PREDICTED_COUNT}"
    return tx.fetch_column(sql, person_id)
