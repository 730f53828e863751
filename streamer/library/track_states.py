"""The lifecycle of a track: creation, every state transition, and deletion.

    current         Extracted from the file's present content, or created manually.
    pending_rescan  Extracted by an earlier scan or pack. It stays visible until the next scan replaces it.
    archived        Extracted from earlier content of the file, and kept because it has annotations. Or a portrait.
    superseded      Its annotations were copied to new tracks. It is deleted when the scan ends.

    current <-> pending_rescan                a scan starts or the pack changes; the scan or re-embedding ends
    current | pending_rescan -> archived      the file's content changes
    archived -> current                       the content returns, or the track outranks its successor
    pending_rescan | archived -> superseded   a new track shows the same face

A track is `hidden` while it has an active HIDE annotation. It is `visible` if it is current or pending_rescan, and not
hidden. That column is stored because indexes need it, and only `_refresh_visibility` updates it.
"""

import time
from collections.abc import Iterable
from typing import Literal

from streamer.library import features
from streamer.library.annotations import HAS_HIDE_ANNOTATION, list_split_ancestors
from streamer.library.database import ID_LIST, Transaction, encode_ids
from streamer.library.sources import SourceRow
from streamer.library.tracks import filter_archived, filter_track_ids, select_track_ids
from streamer.vision.types import Track

type TrackState = Literal["current", "pending_rescan", "archived", "superseded"]

_IS_VISIBLE = "(state IN ('current', 'pending_rescan') AND NOT hidden)"


def _refresh_visibility(tx: Transaction, track_ids: list[int]) -> None:
    tx.execute(
        f"UPDATE tracks SET visible = {_IS_VISIBLE} WHERE id IN {ID_LIST} AND visible != {_IS_VISIBLE}",
        encode_ids(track_ids),
    )


def _set_state(tx: Transaction, track_ids: list[int], state: TrackState, **columns: int | str | None) -> None:
    if not track_ids:
        return
    assignments = ", ".join(f"{column} = ?" for column in ("state", *columns))
    tx.execute(
        f"UPDATE tracks SET {assignments} WHERE id IN {ID_LIST}", state, *columns.values(), encode_ids(track_ids)
    )
    _refresh_visibility(tx, track_ids)


def create_track(tx: Transaction, source_id: int, track: Track, *, manual: bool = False) -> int:
    """Insert a current track with its boxes, crops, face embeddings and clothing, and return its id."""
    track_id = tx.insert(
        "INSERT INTO tracks (source_id, start_s, end_s, manual) VALUES (?, ?, ?, ?)",
        *(source_id, float(track.start_s), float(track.end_s), manual),
    )
    features.add_boxes(tx, track_id, track.boxes)
    features.add_face_samples(tx, track_id, track.samples)
    features.add_clothing(tx, track_id, track.clothing)
    return track_id


def create_archived_track(tx: Transaction, source_id: int, track: Track) -> int:
    """Like `create_track`, for a track that is only training data. It has no content hash, so nothing restores it."""
    track_id = create_track(tx, source_id, track)
    _set_state(tx, [track_id], "archived")
    return track_id


def set_extent(tx: Transaction, track_id: int, track: Track) -> None:
    """Replace the times and boxes of `track_id` with those of `track`."""
    sql = "UPDATE tracks SET start_s = ?, end_s = ? WHERE id = ?"
    tx.execute(sql, float(track.start_s), float(track.end_s), track_id)
    features.add_boxes(tx, track_id, track.boxes)


def replace_track(tx: Transaction, track_id: int, track: Track) -> None:
    """Replace all that was extracted for `track_id` with `track`, a later version of it. Its annotations stay."""
    for table in ("crops", "face_embeddings", "features"):
        tx.execute(f"DELETE FROM {table} WHERE track_id = ?", track_id)
    tx.execute("DELETE FROM cooccurrences WHERE first_id = ?1 OR second_id = ?1", track_id)
    set_extent(tx, track_id, track)
    features.add_face_samples(tx, track_id, track.samples)
    features.add_clothing(tx, track_id, track.clothing)


def delete_tracks(tx: Transaction, track_ids: Iterable[int]) -> None:
    """Delete tracks, with their features and annotations. Use `Predictor.delete_tracks` if the learner has them."""
    tx.execute(f"DELETE FROM tracks WHERE id IN {ID_LIST}", encode_ids(track_ids))


def start_rescan(tx: Transaction, source_id: int) -> None:
    """Mark the extracted tracks of `source_id` as pending_rescan. Manual tracks stay current."""
    track_ids = select_track_ids(tx, "source_id = ? AND state = 'current' AND NOT manual", source_id)
    _set_state(tx, track_ids, "pending_rescan")


def finish_rescan(tx: Transaction, source_id: int) -> None:
    """Make the remaining pending_rescan tracks of `source_id` current, unless they await re-embedding."""
    track_ids = select_track_ids(tx, "source_id = ? AND state = 'pending_rescan' AND NOT needs_embedding", source_id)
    _set_state(tx, track_ids, "current")


def archive_tracks(tx: Transaction, source: SourceRow) -> list[int]:
    """Archive all tracks of `source` under its stored content hash, and return those that were not archived before."""
    track_ids = select_track_ids(tx, "source_id = ? AND state != 'archived'", source.id)
    _set_state(tx, track_ids, "archived", content_hash=source.content_hash)
    return track_ids


def restore_tracks(tx: Transaction, track_ids: list[int], source_id: int) -> list[int]:
    """Make the archived tracks among `track_ids` and their split ancestors current in `source_id`, and return them."""
    archived_ids = filter_archived(tx, track_ids + list_split_ancestors(tx, track_ids))
    _set_state(tx, archived_ids, "current", source_id=source_id, content_hash=None)
    return archived_ids


def supersede_tracks(tx: Transaction, track_ids: list[int], source_id: int) -> None:
    """Mark `track_ids` as superseded and move them to `source_id`, whose scan deletes them when it ends."""
    _set_state(tx, track_ids, "superseded", source_id=source_id)


def invalidate_face_embeddings(tx: Transaction) -> None:
    """Prepare a pack switch: delete all face embeddings and features, and mark every track for re-embedding.

    Predicted names stay. Everything happens in `tx`, so embeddings of two packs are never stored together.
    """
    delete_tracks(tx, select_track_ids(tx, "state = 'superseded'"))
    features.delete_face_embeddings(tx)
    features.delete_features(tx, features.FACE)
    tx.execute("UPDATE tracks SET needs_embedding = 1, group_id = NULL")
    _set_state(tx, select_track_ids(tx, "state = 'current'"), "pending_rescan")


def mark_unembedded(tx: Transaction, track_id: int) -> None:
    """Record that the active pack has yet to process the crops of the new track `track_id`."""
    tx.execute("UPDATE tracks SET needs_embedding = 1 WHERE id = ?", track_id)


def mark_embedded(tx: Transaction, track_ids: list[int]) -> None:
    """Record that the active pack has processed the crops of `track_ids`. Those pending a rescan become current."""
    tx.execute(f"UPDATE tracks SET needs_embedding = 0 WHERE id IN {ID_LIST}", encode_ids(track_ids))
    _set_state(tx, filter_track_ids(tx, track_ids, "state = 'pending_rescan'"), "current")


def refresh_hidden(tx: Transaction, track_ids: Iterable[int]) -> list[int]:
    """Update `hidden` from the annotations of `track_ids`. Return those that changed, which lose their predictions."""
    changed_ids = filter_track_ids(tx, track_ids, f"hidden != {HAS_HIDE_ANNOTATION}")
    if changed_ids:
        tx.execute(
            f"""UPDATE tracks SET hidden = NOT hidden, unlabeled_at_s = iif(person_id IS NULL, unlabeled_at_s, ?),
            group_id = NULL, cluster_id = NULL, person_id = NULL, named_by = 0, confidence = 0 WHERE id IN {ID_LIST}""",
            *(time.time(), encode_ids(changed_ids)),
        )
        _refresh_visibility(tx, changed_ids)
    return changed_ids
