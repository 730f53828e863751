"""Erases the faces from live streams that have no name."""

import time

from streamer.library import annotations, erased_appearances, erasure, purge, tracks
from streamer.library.database import Database
from streamer.recognition.predictor import Predictor

MAX_EXPIRED_TRACKS_PER_TRANSACTION = 2000


def expire_stream_tracks(database: Database, predictor: Predictor, expiry_hours: float) -> None:
    """Erase the unlabeled stream tracks that are older than `expiry_hours`, and complete any deferred purge.

    Zero disables expiry.
    """
    cutoff_s = time.time() - expiry_hours * 3600
    while expiry_hours:
        with database.transaction() as tx:
            if not tracks.list_expired_ids(tx, cutoff_s, limit=1):
                break
            predictor.update_predictions(tx)  # A pending update may label some of them.
            track_ids = tracks.list_expired_ids(tx, cutoff_s, MAX_EXPIRED_TRACKS_PER_TRANSACTION)
            erased_appearances.record_tracks(tx, tracks.filter_beside_labeled(tx, track_ids))
            track_ids = sorted({*track_ids, *annotations.list_split_ancestors(tx, track_ids)})
            annotations.erase_answers(tx, erasure.list_emptied_answer_ids(tx, track_ids, []))
            predictor.delete_tracks(tx, track_ids)
            purge.schedule_purge(tx, database, vacuum_now=False)
    purge.purge_if_due(database)
