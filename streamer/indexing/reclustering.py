"""Clusters the library from scratch after a scan, so that the result is independent of the order of the workers.

The learner is greedy, so its clusters depend on the order in which tracks arrive. For one batch it is deterministic.
"""

import logging
from concurrent.futures import Future
from typing import NamedTuple

from models.learning.interface import Learner, Predictions
from streamer.library import state, tracks
from streamer.library.database import Transaction
from streamer.recognition.predictor import Predictor
from streamer.workers.pool import LocalWorkerPool

log = logging.getLogger(__name__)

# A library of up to this many tracks is reclustered after every scan, while the library lock is held.
MAX_SMALL_LIBRARY_TRACKS = 2000
# A larger one is reclustered in a worker, once this fraction of its tracks was scanned since the last time.
MIN_SCANNED_FRACTION = 0.1
JOB_TIMEOUT_S = 3600.0


def cluster_tracks(learner: Learner) -> Predictions:
    """Worker job: return the first predictions of `learner`."""
    return learner.update_predictions()


def _get_space_key(tx: Transaction) -> tuple[str | None, bytes]:
    """Return a value that changes with the pack or its calibration, either of which invalidates all clusters."""
    return state.PACK_IDENTITY.get(tx), state.EMBEDDING_SPACE.get(tx)


class _Job(NamedTuple):
    pool: LocalWorkerPool
    future: Future[Predictions]
    scanned_track_count: int  # The value of `state.SCANNED_TRACK_COUNT` that the job covers.
    space_key: tuple[str | None, bytes]  # The result of `_get_space_key` when the job started.


class Reclusterer:
    """Decides when to recluster, and runs that. The library lock guards its state."""

    def __init__(self, predictor: Predictor) -> None:
        self._predictor = predictor
        self._job: _Job | None = None
        self._is_stopped = False

    def advance_reclustering(self, tx: Transaction) -> bool:
        """Start a reclustering if one is due, or store its result. Call this while no file is being indexed.

        The caller must update the predictions afterwards.

        Returns:
            True while a worker is clustering.
        """
        if self._job and self._job.future.done():
            self._finish_job(tx, self._job)
        if self._job or self._is_stopped or not (scanned_track_count := state.SCANNED_TRACK_COUNT.get(tx)):
            return self._job is not None
        track_count = tracks.count_tracks(tx)
        if track_count <= MAX_SMALL_LIBRARY_TRACKS:
            self._predictor.refit_to_all_tracks(tx)
            self._predictor.reset_clusters(tx)
            state.SCANNED_TRACK_COUNT.set(tx, 0)
        elif scanned_track_count >= MIN_SCANNED_FRACTION * track_count:
            self._predictor.refit_to_all_tracks(tx)
            learner, pool = self._predictor.create_unclustered_learner(tx), LocalWorkerPool(1)
            future = pool.submit(cluster_tracks, learner, timeout_s=JOB_TIMEOUT_S)
            self._job = _Job(pool, future, scanned_track_count, _get_space_key(tx))
        return self._job is not None

    def _finish_job(self, tx: Transaction, job: _Job) -> None:
        self._job = None
        job.pool.close()
        if error := job.future.exception():
            log.warning("cannot recluster the library; its groups stay as they are: %s", error)
            self._is_stopped = True
            return
        if job.space_key != _get_space_key(tx):
            return
        predictions = job.future.result()
        self._predictor.replace_clusters(tx, predictions.track_ids, predictions.cluster_ids)
        state.SCANNED_TRACK_COUNT.set(tx, state.SCANNED_TRACK_COUNT.get(tx) - job.scanned_track_count)

    def close(self) -> None:
        """Stop the worker, if any, and start no other. The next indexer repeats an unfinished reclustering."""
        job, self._job, self._is_stopped = self._job, None, True
        if job:
            job.pool.close()
