"""Reading tracks, and storing their predictions. `track_states` contains the changes to a track's lifecycle."""

import time
from collections.abc import Iterable
from typing import Literal, NamedTuple

import numpy as np

from models.arrays import Ints
from models.learning.interface import NO_CLUSTER, NO_GROUP, NO_PERSON, NamedBy, Predictions
from streamer.errors import NotFoundError
from streamer.library.annotations import IS_ANNOTATED, IS_SPLIT
from streamer.library.database import ID_LIST, Transaction, encode_ids
from streamer.library.sources import IS_UNFINISHED, SourceRow
from streamer.protocol.replies import Track

_NAMED_BY_VALUES: dict[int, Literal["answer", "model", "hint"]] = {
    NamedBy.ANSWER: "answer",
    NamedBy.MODEL: "model",
    NamedBy.HINT: "hint",
}
# SQL condition on the `tracks` table: a scan in progress did not extract this track, so it may replace it.
_IS_PREDECESSOR = "(state != 'current' OR manual)"


class StoredPrediction(NamedTuple):
    """The prediction columns of a track. The defaults mean that there is no prediction."""

    person_id: int | None = None
    named_by: int = 0  # a `NamedBy` value
    group_id: int | None = None
    cluster_id: int | None = None
    confidence: float = 0.0


def select_tracks(tx: Transaction, where: str, *parameters: object) -> list[Track]:
    """Return the tracks that satisfy the SQL condition `where`, in protocol shape. For `streamer.library` only."""
    rows = tx.execute(
        f"""SELECT tracks.id, source_id, round(start_s, 3), round(end_s, 3), group_id, name, named_by,
        round(confidence, 4) FROM tracks LEFT JOIN people ON people.id = person_id WHERE {where}""",
        *parameters,
    )
    return [
        {
            "id": track_id,
            "source": source_id,
            "start_s": start_s,
            "end_s": end_s,
            "group": group_id,
            "person": name,
            "named_by": _NAMED_BY_VALUES.get(named_by),
            "confidence": confidence,
        }
        for track_id, source_id, start_s, end_s, group_id, name, named_by, confidence in rows
    ]


def select_track_ids(tx: Transaction, where: str, *parameters: object) -> list[int]:
    """Return the ids of the tracks that satisfy the SQL condition `where`. For `streamer.library` only."""
    return tx.fetch_column(f"SELECT id FROM tracks WHERE {where}", *parameters)


def filter_track_ids(tx: Transaction, track_ids: Iterable[int], condition: str) -> list[int]:
    """Return the `track_ids` that satisfy the SQL `condition`. For `streamer.library` only."""
    return select_track_ids(tx, f"id IN {ID_LIST} AND {condition}", encode_ids(track_ids))


def get_visible_tracks(tx: Transaction, track_ids: Iterable[int]) -> list[Track]:
    """Return the visible tracks among `track_ids`, in protocol shape."""
    return select_tracks(tx, f"tracks.id IN {ID_LIST} AND +visible", encode_ids(track_ids))


def require_visible_tracks(tx: Transaction, track_ids: list[int]) -> list[Track]:
    """Return `track_ids` in protocol shape, or raise NotFoundError if any of them is not visible."""
    visible_tracks = get_visible_tracks(tx, track_ids)
    if missing_ids := set(track_ids) - {track["id"] for track in visible_tracks}:
        raise NotFoundError(f"there is no track {min(missing_ids)}")
    return visible_tracks


def count_tracks(tx: Transaction) -> int:
    """Return the number of tracks in any state."""
    return tx.fetch_int("SELECT count(*) FROM tracks")


def has_tracks(tx: Transaction, source_id: int | None = None) -> bool:
    """Return True if `source_id`, or by default the library, has a track in any state."""
    if source_id is None:
        return tx.has_rows("SELECT 1 FROM tracks")
    return tx.has_rows("SELECT 1 FROM tracks WHERE source_id = ?", source_id)


def group_by_source(tx: Transaction, track_ids: Iterable[int]) -> dict[int, list[int]]:
    """Return `track_ids` by source id, in ascending order of source."""
    ids_by_source: dict[int, list[int]] = {}
    sql = f"SELECT source_id, id FROM tracks WHERE id IN {ID_LIST} ORDER BY source_id"
    for source_id, track_id in tx.execute(sql, encode_ids(track_ids)):
        ids_by_source.setdefault(source_id, []).append(track_id)
    return ids_by_source


def get_unhidden_source_ids(tx: Transaction, track_ids: Iterable[int]) -> dict[int, int]:
    """Return the source id of each of `track_ids` that is not hidden, by track id."""
    sql = f"SELECT id, source_id FROM tracks WHERE id IN {ID_LIST} AND NOT hidden"
    return dict(tx.fetch_all(sql, encode_ids(track_ids)))


def filter_visible(tx: Transaction, track_ids: Iterable[int]) -> list[int]:
    """Return the `track_ids` that are visible."""
    return filter_track_ids(tx, track_ids, "+visible")


def filter_unlabeled(tx: Transaction, track_ids: Iterable[int]) -> list[int]:
    """Return the `track_ids` that are visible and have no predicted person."""
    return filter_track_ids(tx, track_ids, "+visible AND +person_id IS NULL")


def filter_annotated(tx: Transaction, track_ids: Iterable[int]) -> list[int]:
    """Return the `track_ids` that have an active annotation."""
    return filter_track_ids(tx, track_ids, IS_ANNOTATED)


def filter_manual(tx: Transaction, track_ids: Iterable[int]) -> list[int]:
    """Return the `track_ids` that the user or an imported face region created."""
    return filter_track_ids(tx, track_ids, "manual")


def filter_split(tx: Transaction, track_ids: Iterable[int]) -> list[int]:
    """Return the `track_ids` that `split_track` replaced with their parts."""
    return filter_track_ids(tx, track_ids, IS_SPLIT)


def get_extent(tx: Transaction, track_id: int) -> tuple[int, float, float]:
    """Return the source id, start and end of `track_id`, in any state."""
    [(source_id, start_s, end_s)] = tx.fetch_all("SELECT source_id, start_s, end_s FROM tracks WHERE id = ?", track_id)
    return source_id, start_s, end_s


def filter_archived(tx: Transaction, track_ids: Iterable[int]) -> list[int]:
    """Return the `track_ids` that are archived."""
    return filter_track_ids(tx, track_ids, "state = 'archived'")


def filter_needing_embedding(tx: Transaction, track_ids: Iterable[int]) -> list[int]:
    """Return the `track_ids` whose crops the active pack has not embedded."""
    return filter_track_ids(tx, track_ids, "needs_embedding")


def filter_nonzero_duration(tx: Transaction, track_ids: Iterable[int]) -> list[int]:
    """Return the `track_ids` that span more than one frame."""
    return filter_track_ids(tx, track_ids, "end_s > start_s")


def list_ids_by_sources(tx: Transaction, source_ids: Iterable[int]) -> list[int]:
    """Return the tracks of `source_ids`, in any state."""
    return select_track_ids(tx, f"source_id IN {ID_LIST}", encode_ids(source_ids))


def list_ids_by_people(tx: Transaction, person_ids: Iterable[int], *, visible_only: bool) -> list[int]:
    """Return the tracks whose predicted person is among `person_ids`."""
    where = f"visible = 1 AND person_id IN {ID_LIST}" if visible_only else f"person_id IN {ID_LIST}"
    return select_track_ids(tx, where, encode_ids(person_ids))


def list_present_ids(tx: Transaction, source_id: int) -> list[int]:
    """Return the tracks in the present content of `source_id`, including hidden ones."""
    return select_track_ids(tx, "source_id = ? AND state IN ('current', 'pending_rescan')", source_id)


def list_ids_needing_embedding(tx: Transaction, excluded_ids: Iterable[int], limit: int) -> list[int]:
    """Return up to `limit` tracks to re-embed, except `excluded_ids` and tracks that a pending scan will replace."""
    return tx.fetch_column(
        f"""SELECT id FROM tracks INDEXED BY tracks_needing_embedding WHERE needs_embedding AND id NOT IN {ID_LIST}
        AND NOT EXISTS (SELECT 1 FROM sources WHERE sources.id = source_id AND {IS_UNFINISHED}) LIMIT ?""",
        *(encode_ids(excluded_ids), limit),
    )


def list_expired_ids(tx: Transaction, cutoff_s: float, limit: int) -> list[int]:
    """Return up to `limit` unlabeled stream tracks that ended before the epoch time `cutoff_s`, answered or not.

    A track that lost its label after `cutoff_s`, through an answer, an undo or a pack switch, has not expired. A track
    that was split is not listed: it expires with its first part.
    """
    where = f"""source_id IN (SELECT id FROM sources WHERE kind = 'stream') AND end_s < ?1 AND unlabeled_at_s < ?1
        AND +person_id IS NULL AND NOT (hidden AND {IS_SPLIT}) LIMIT ?2"""
    return select_track_ids(tx, where, cutoff_s, limit)


def filter_beside_labeled(tx: Transaction, track_ids: Iterable[int]) -> list[int]:
    """Return the `track_ids` that are on screen together with a track that has a predicted person."""
    has_labeled_partner = """EXISTS (SELECT 1 FROM cooccurrences CROSS JOIN tracks AS other ON other.id = {}
        WHERE {} = tracks.id AND other.person_id NOT NULL)""".format
    condition = f"({has_labeled_partner('first_id', 'second_id')} OR {has_labeled_partner('second_id', 'first_id')})"
    return filter_track_ids(tx, track_ids, condition)


def has_predecessors(tx: Transaction, source: SourceRow) -> bool:
    """Return True if `source`, or its content under another path, has manual tracks or tracks of an earlier scan."""
    return tx.has_rows(
        f"SELECT 1 FROM tracks WHERE (source_id = ? AND {_IS_PREDECESSOR}) OR content_hash = ?",
        *(source.id, source.content_hash),
    )


def get_predecessor_candidates(
    tx: Transaction, source: SourceRow, start_s: float, end_s: float
) -> dict[int, str | None]:
    """Return the unsplit tracks that a new track of `source` from `start_s` to `end_s` may replace.

    Returns:
        By track id, the content hash that the track was archived with, or None if it was never archived.
    """
    rows = tx.fetch_all(
        f"""SELECT id, content_hash FROM tracks WHERE (source_id = ? OR content_hash = ?)
        AND end_s >= ? AND start_s <= ? AND {_IS_PREDECESSOR} AND NOT {IS_SPLIT}""",
        *(source.id, source.content_hash, start_s, end_s),
    )
    return dict(rows)


def list_manual_ids_by_content(tx: Transaction, content_hash: str | None) -> list[int]:
    """Return the manual tracks that were archived with `content_hash`."""
    return select_track_ids(tx, "content_hash = ? AND manual", content_hash)


def list_manual_ids_without_crops(tx: Transaction, source_id: int) -> list[int]:
    """Return the manual tracks of `source_id` that have no face to compare."""
    where = "source_id = ? AND manual AND NOT EXISTS (SELECT 1 FROM crops WHERE track_id = tracks.id)"
    return select_track_ids(tx, where, source_id)


def list_obsolete_after_rescan(tx: Transaction, source_id: int) -> list[int]:
    """Return the tracks to delete when a scan of `source_id` ends: superseded, or old and without user input."""
    where = f"""source_id = ?
        AND (state = 'superseded' OR (state = 'pending_rescan' AND NOT manual AND NOT {IS_ANNOTATED}))"""
    return select_track_ids(tx, where, source_id)


def list_obsolete_after_edit(tx: Transaction, source_id: int) -> list[int]:
    """Return the tracks to delete when the content of `source_id` changes: superseded, or without annotations."""
    where = f"source_id = ? AND state != 'archived' AND (state = 'superseded' OR NOT {IS_ANNOTATED})"
    return select_track_ids(tx, where, source_id)


def list_unembedded_inferred_ids(tx: Transaction, person_id: int) -> list[int]:
    """Return the tracks that await re-embedding and are predicted as `person_id` without an answer."""
    return select_track_ids(tx, "needs_embedding AND person_id = ? AND named_by != ?", person_id, NamedBy.ANSWER)


def get_predictions(tx: Transaction, track_ids: Iterable[int]) -> dict[int, StoredPrediction]:
    """Return the stored predictions of `track_ids`, by track id."""
    sql = f"SELECT id, {', '.join(StoredPrediction._fields)} FROM tracks WHERE id IN {ID_LIST}"
    return {row[0]: StoredPrediction(*row[1:]) for row in tx.execute(sql, encode_ids(track_ids))}


def get_prediction_arrays(tx: Transaction, track_ids: Ints) -> Predictions:
    """Return the stored predictions of `track_ids`, shape (n,), in the learner's format and in the same order."""
    rows = tx.execute(
        f"""SELECT id, ifnull(person_id, {NO_PERSON}), confidence, named_by, ifnull(group_id, {NO_GROUP}),
        ifnull(cluster_id, {NO_CLUSTER}) FROM tracks WHERE id IN {ID_LIST} ORDER BY id""",
        encode_ids(track_ids.tolist()),
    )
    dtype = np.dtype({"names": Predictions._fields, "formats": ["i8", "i8", "f4", "i8", "i8", "i8"]})
    table = np.fromiter(rows, dtype, len(track_ids))
    row_indices = np.searchsorted(table["track_ids"], track_ids)
    return Predictions._make(table[field][row_indices] for field in Predictions._fields)


def set_predictions(tx: Transaction, predictions: dict[int, StoredPrediction]) -> None:
    """Store `predictions`, given by track id, and record the time at which a track loses its person."""
    now_s = time.time()
    tx.execute_many(
        """UPDATE tracks SET person_id = ?1, named_by = ?2, group_id = ?3, cluster_id = ?4, confidence = ?5,
        unlabeled_at_s = iif(person_id NOT NULL AND ?1 IS NULL, ?6, unlabeled_at_s) WHERE id = ?7""",
        ((*prediction, now_s, track_id) for track_id, prediction in predictions.items()),
    )


def clear_predictions(tx: Transaction, track_ids: Iterable[int]) -> None:
    """Remove the predictions of `track_ids`."""
    set_predictions(tx, dict.fromkeys(track_ids, StoredPrediction()))


def clear_clusters(tx: Transaction) -> None:
    """Remove every stored cluster id, so that the learner clusters from scratch."""
    tx.execute("UPDATE tracks SET cluster_id = NULL WHERE cluster_id NOT NULL")


def set_clusters(tx: Transaction, track_ids: Ints, cluster_ids: Ints) -> None:
    """Store `cluster_ids` (n,) for those of `track_ids` (n,) that exist and are not hidden."""
    tx.execute_many(
        "UPDATE tracks SET cluster_id = ?2 WHERE id = ?1 AND NOT hidden",
        sorted(zip(track_ids.tolist(), cluster_ids.tolist(), strict=True)),
    )


def reassign_unembedded(tx: Transaction, person_id: int, target_id: int) -> None:
    """Apply a merge of `person_id` into `target_id` to tracks that await re-embedding, which the learner lacks."""
    tx.execute("UPDATE tracks SET person_id = ? WHERE needs_embedding AND person_id = ?", target_id, person_id)
