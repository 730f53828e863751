"""Moments: sets of files from one capture, such as a Live Photo, a RAW and JPEG pair, or a photo and its edited copy.

`recognition/moments.py` decides which files and tracks belong together, for the moments that are marked as stale.
"""

import hashlib
import os
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from models.learning.interface import NamedBy
from streamer.library import state
from streamer.library.annotations import IS_ANNOTATED
from streamer.library.database import ID_LIST, Transaction, encode_ids
from streamer.library.tracks import StoredPrediction

# A key with more files than this is a naming scheme, and groups nothing.
MAX_FILES_PER_KEY = 16

# Selects the files that share a key or a moment with any of the source ids ?1, other than through themselves.
_SELECT_RELATED_IDS = f"""
SELECT other.source_id FROM moment_keys own JOIN moment_keys other USING (key)
WHERE own.source_id IN (SELECT value FROM json_each(?1)) AND other.source_id != own.source_id
    AND NOT EXISTS (SELECT 1 FROM moment_keys WHERE key = own.key LIMIT 1 OFFSET {MAX_FILES_PER_KEY})
UNION SELECT other.source_id FROM captures own JOIN captures other USING (moment_id)
WHERE own.source_id IN (SELECT value FROM json_each(?1)) AND own.moment_id NOT NULL"""


# In `MomentTrack.label`: the track has annotations other than labels of one person.
OTHER_ANNOTATIONS = -1
# A name that a track takes from its original was not given for that track, so it is not certain.
_MAX_INHERITED_CONFIDENCE = 0.99


class MomentTrack(NamedTuple):
    """A visible track. `label` is None without annotations, a person id if all label that person."""

    id: int
    source_id: int
    start_s: float
    end_s: float
    label: int | None


def hash_key(key: str) -> bytes:
    """Return the digest under which `key` is stored."""
    return hashlib.blake2b(os.fsencode(key), digest_size=12).digest()


def set_keys(tx: Transaction, source_id: int, keys: Iterable[str], *, keep_existing: bool) -> None:
    """Store digests of the `keys` of `source_id`, and mark the affected moments as stale."""
    if not keep_existing:
        tx.execute("DELETE FROM moment_keys WHERE source_id = ?", source_id)
    tx.execute_many(
        "INSERT OR IGNORE INTO moment_keys (key, source_id) VALUES (?, ?)",
        ((hash_key(key), source_id) for key in keys),
    )
    mark_sources_stale(tx, [source_id])


def list_related_ids(tx: Transaction, source_ids: Iterable[int]) -> list[int]:
    """Return the files that share a key or a moment with any of `source_ids`."""
    return tx.fetch_column(_SELECT_RELATED_IDS, encode_ids(source_ids))


def mark_sources_stale(tx: Transaction, source_ids: Iterable[int]) -> None:
    """Have the next update of the predictions regroup the files that are related to `source_ids`."""
    if related_ids := list_related_ids(tx, source_ids):
        tx.execute(f"UPDATE captures SET moment_stale = 1 WHERE source_id IN {ID_LIST}", encode_ids(related_ids))
        state.PREDICTIONS_STALE.set(tx, True)


def mark_tracks_stale(tx: Transaction, track_ids: Iterable[int]) -> None:
    """Call `mark_sources_stale` for the files of `track_ids`."""
    sql = f"SELECT DISTINCT source_id FROM tracks WHERE id IN {ID_LIST}"
    mark_sources_stale(tx, tx.fetch_column(sql, encode_ids(track_ids)))


def take_stale_ids(tx: Transaction) -> list[int]:
    """Return the files whose moments are stale, and clear that mark."""
    return tx.fetch_column("UPDATE captures SET moment_stale = 0 WHERE moment_stale RETURNING source_id")


def get_keys(tx: Transaction, source_id: int) -> set[bytes]:
    """Return the key digests of `source_id`."""
    return set(tx.fetch_column("SELECT key FROM moment_keys WHERE source_id = ?", source_id))


def set_moment(tx: Transaction, ranked_ids: list[int]) -> None:
    """Store that the files `ranked_ids`, the preferred one first, are one moment. A single file has no moment id."""
    moment_id = min(ranked_ids) if len(ranked_ids) > 1 else None
    tx.execute_many(
        "UPDATE captures SET moment_id = ?, moment_rank = ? WHERE source_id = ?",
        ((moment_id, rank, source_id) for rank, source_id in enumerate(ranked_ids)),
    )


def list_tracks(tx: Transaction, source_ids: Iterable[int]) -> list[MomentTrack]:
    """Return the visible tracks of `source_ids`, by id."""
    rows = tx.execute(
        f"""SELECT id, source_id, start_s, end_s, (
            SELECT iif(min(type = 'label') AND min(person_id) = max(person_id), min(person_id), {OTHER_ANNOTATIONS})
            FROM active_annotations WHERE track_id = tracks.id GROUP BY track_id)
        FROM tracks WHERE source_id IN {ID_LIST} AND +visible ORDER BY id""",
        encode_ids(source_ids),
    )
    return [MomentTrack(*row) for row in rows]


def replace_duplicates(tx: Transaction, source_ids: Iterable[int], original_ids: Mapping[int, int]) -> set[int]:
    """Make the keys of `original_ids` the only duplicate tracks of `source_ids`. Return the previous ones."""
    previous_ids = tx.fetch_column(
        f"""DELETE FROM duplicate_tracks WHERE track_id IN (SELECT id FROM tracks WHERE source_id IN {ID_LIST})
        RETURNING track_id""",
        encode_ids(source_ids),
    )
    tx.execute_many("INSERT INTO duplicate_tracks (track_id, original_id) VALUES (?, ?)", original_ids.items())
    return set(previous_ids)


def get_inherited_predictions(tx: Transaction, original_ids: Iterable[int]) -> dict[int, StoredPrediction]:
    """Return the predictions that the visible duplicates of `original_ids` take from them, where they differ."""
    is_inherited = f"original.named_by = {NamedBy.ANSWER:d} AND NOT {IS_ANNOTATED}"
    rows = tx.execute(
        f"""SELECT tracks.id, original.person_id,
            iif({is_inherited}, {NamedBy.MODEL:d}, original.named_by) AS new_named_by, original.group_id, NULL,
            min(original.confidence, iif({is_inherited}, {_MAX_INHERITED_CONFIDENCE}, 1)) AS new_confidence
        FROM duplicate_tracks CROSS JOIN tracks ON tracks.id = track_id
        CROSS JOIN tracks original ON original.id = original_id
        WHERE original_id IN {ID_LIST} AND tracks.visible
            AND (tracks.person_id, tracks.named_by, tracks.group_id, tracks.cluster_id, tracks.confidence)
            IS NOT (original.person_id, new_named_by, original.group_id, NULL, new_confidence)""",
        encode_ids(original_ids),
    )
    return {track_id: StoredPrediction(*prediction) for track_id, *prediction in rows}
