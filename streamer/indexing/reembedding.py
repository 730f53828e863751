"""After a pack switch, embeds the stored crops of the tracks that no scan replaces, such as those of streams."""

import logging
from typing import NamedTuple

from models.arrays import Floats
from streamer.counters import Counters
from streamer.errors import CastlistError, UnavailableError
from streamer.indexing.retry import RetryPolicy, format_job_error
from streamer.library import features, track_states, tracks
from streamer.library.database import Database, Transaction
from streamer.library.features import Crop
from streamer.recognition.calibration import ActivePack
from streamer.recognition.predictor import Predictor

log = logging.getLogger(__name__)

MAX_TRACKS_PER_BATCH = 32
# This many failed tracks indicate a fault of the pack or the workers rather than of the crops, so re-embedding stops.
MAX_FAILED_TRACKS = 100

# For each crop, its (D,) embedding and (4,) quality, or None if the pack detects no face in it.
type CropEmbeddings = list[tuple[Floats, Floats] | None]


class ReembeddingBatch(NamedTuple):
    """The input of one job: some tracks and all their crops."""

    track_ids: list[int]
    crops: list[Crop]


class Reembedder:
    """Selects batches of tracks to re-embed, and stores the results.

    The tracks of a failed batch are retried one per job, which isolates a crop that causes the failure. A track whose
    last attempt fails keeps its name and its `needs_embedding` flag, so the next indexer tries it again.
    """

    def __init__(self, database: Database, pack: ActivePack, predictor: Predictor, counters: Counters) -> None:
        self._database = database
        self._pack = pack
        self._predictor = predictor
        self._retry_policy = RetryPolicy(counters)
        self._in_flight_ids: set[int] = set()
        self._isolated_ids: set[int] = set()
        self._failed_ids: frozenset[int] = frozenset()  # Replaced rather than mutated, since requests read it.
        self._last_error = ""

    def has_pending_tracks(self, tx: Transaction) -> bool:
        """Return True if a track is being re-embedded or will be. Failed tracks do not count."""
        return bool(self._list_pending_ids(tx, set(), limit=1))

    def reserve_batch(self, tx: Transaction) -> ReembeddingBatch | None:
        """Reserve and return the next batch, or None. Pass it to `store_result` when its job ends."""
        track_ids = self._list_pending_ids(tx, self._in_flight_ids, MAX_TRACKS_PER_BATCH)
        if not track_ids:
            return None
        if isolated_ids := self._isolated_ids.intersection(track_ids):
            track_ids = [min(isolated_ids)]
        batch = ReembeddingBatch(track_ids, features.list_crops(tx, track_ids))
        self._in_flight_ids.update(track_ids)
        return batch

    def store_result(self, batch: ReembeddingBatch, result: CropEmbeddings | BaseException) -> None:
        """Store the `result` of the job for `batch`, or apply the retry policy if it is an exception."""
        self._in_flight_ids.difference_update(batch.track_ids)
        if isinstance(result, BaseException):
            self._handle_failure(batch.track_ids, result)
        else:
            with self._database.transaction() as tx:
                self._store_embeddings(tx, batch, result)

    def get_notice(self, tx: Transaction) -> str | None:
        """Return a status notice about the failed tracks, or None if there is none."""
        failed_count = len(tracks.filter_needing_embedding(tx, self._failed_ids))
        if not failed_count:
            return None
        return (
            f"The new pack could not process {failed_count} of the stored tracks ({self._last_error}). "
            "They keep their names, and the next `castlist run` tries them again."
        )

    def _list_pending_ids(self, tx: Transaction, excluded_ids: set[int], limit: int) -> list[int]:
        if len(self._failed_ids) >= MAX_FAILED_TRACKS:
            return []
        return tracks.list_ids_needing_embedding(tx, self._failed_ids | excluded_ids, limit)

    def _handle_failure(self, track_ids: list[int], error: BaseException) -> None:
        should_retry = self._retry_policy.record_failure(error, *track_ids)
        if not isinstance(error, UnavailableError):
            self._isolated_ids.update(track_ids)
        if should_retry or len(track_ids) > 1:
            return
        self._last_error = format_job_error(error)
        self._failed_ids = self._failed_ids.union(track_ids)
        exc_info = None if isinstance(error, CastlistError) else error
        log.warning("cannot re-embed track %d: %s", track_ids[0], self._last_error, exc_info=exc_info)

    def _store_embeddings(self, tx: Transaction, batch: ReembeddingBatch, embeddings: CropEmbeddings) -> None:
        """A track in whose crops the pack detects no face keeps its annotations, and loses only an inferred name."""
        track_ids = tracks.filter_needing_embedding(tx, batch.track_ids)
        for crop, embedding_and_quality in zip(batch.crops, embeddings, strict=True):
            if embedding_and_quality and crop.track_id in track_ids:
                features.set_face_embedding(tx, crop.track_id, crop.sample_index, *embedding_and_quality)
        track_states.mark_embedded(tx, track_ids)
        tracks.clear_predictions(tx, track_ids)
        self._predictor.mark_changed(tx, track_ids)
        self._pack.project_tracks(tx, track_ids)
        for source_id, source_track_ids in tracks.group_by_source(tx, track_ids).items():
            self._predictor.add_tracks(tx, source_id, source_track_ids)
