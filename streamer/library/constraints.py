"""Cannot-link constraints between tracks that co-occur on screen."""

import numpy as np

from models.arrays import Ints
from models.boxes import find_cooccurring_pairs
from streamer.library.database import ID_LIST, Transaction, encode_ids
from streamer.library.features import IS_LEARNABLE, TRACKS_WITH_FACE_FEATURES, get_boxes
from streamer.library.tracks import select_track_ids

_SELECT_PAIRS = "SELECT first_id, second_id FROM cooccurrences"
_INVOLVES_TRACKS = f"(first_id IN {ID_LIST} OR second_id IN {ID_LIST})"


def add_cooccurrences(tx: Transaction, source_id: int, track_ids: list[int]) -> None:
    """Compute and store the co-occurrences between `track_ids` and all current tracks of their source."""
    [(start_s, end_s)] = tx.fetch_all(
        f"SELECT min(start_s), max(end_s) FROM tracks WHERE id IN {ID_LIST}", encode_ids(track_ids)
    )
    overlapping_ids = select_track_ids(
        tx,
        "source_id = ? AND end_s >= ? AND start_s <= ? AND state = 'current' AND NOT hidden",
        source_id,
        start_s,
        end_s,
    )
    if len(overlapping_ids) > 1:
        tx.execute_many(
            "INSERT OR IGNORE INTO cooccurrences (first_id, second_id, overlap_s) VALUES (?, ?, ?)",
            find_cooccurring_pairs(get_boxes(tx, overlapping_ids), set(track_ids)),
        )


def list_pairs_involving(tx: Transaction, track_ids: list[int]) -> list[tuple[int, int]]:
    """Return the co-occurring pairs that have at least one track in `track_ids`."""
    encoded_ids = encode_ids(track_ids)
    return tx.fetch_all(f"{_SELECT_PAIRS} WHERE {_INVOLVES_TRACKS}", encoded_ids, encoded_ids)


def get_learnable_pairs(tx: Transaction, track_ids: list[int]) -> Ints:
    """Return the pairs, shape (m, 2), that involve `track_ids` and whose two tracks the learner has."""
    encoded_ids = encode_ids(track_ids)
    is_learnable = f"(SELECT {IS_LEARNABLE} FROM {TRACKS_WITH_FACE_FEATURES} WHERE id = {{}})"
    rows = tx.fetch_all(
        f"""{_SELECT_PAIRS} WHERE {_INVOLVES_TRACKS}
        AND {is_learnable.format("first_id")} AND {is_learnable.format("second_id")}""",
        *(encoded_ids, encoded_ids),
    )
    return np.array(rows, np.int64).reshape(-1, 2)


def get_pairs_among(tx: Transaction, track_ids: Ints) -> Ints:
    """Return the pairs, shape (m, 2), with both tracks in `track_ids`. It reads the whole table."""
    pairs = np.array(tx.fetch_all(_SELECT_PAIRS), np.int64).reshape(-1, 2)
    return pairs[np.isin(pairs, track_ids).all(axis=1)]
