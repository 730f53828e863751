"""The background thread that loads the learner and keeps predictions and questions current during indexing."""

import logging
import threading
import time
from collections.abc import Callable

from streamer.errors import CastlistError
from streamer.indexing.queue import FileQueue
from streamer.indexing.scheduler import Scheduler
from streamer.library.database import Database, Transaction
from streamer.recognition.calibration import ActivePack
from streamer.recognition.learner_sync import warm_up_learner
from streamer.recognition.predictor import Predictor
from streamer.settings import Settings

log = logging.getLogger(__name__)

MIN_UPDATE_INTERVAL_S = 0.25
# Applies while files are queued or a command waits for them. An update costs about as much for few tracks as for many.
MIN_BUSY_UPDATE_INTERVAL_S = 2.0
MAX_UPDATE_INTERVAL_S = 10.0
# The interval grows so that updates take at most about this fraction of the time.
MAX_DUTY_CYCLE = 0.1
FIRST_JOB_POLL_INTERVAL_S = 0.02


class PredictionUpdater:
    """Updates stale predictions at a limited rate.

    Args:
        settings: Selects the learner.
        database: The library.
        pack: Supplies the embedding space for the learner's warm-up.
        predictor: Performs the updates.
        file_queue: Slows the updates while it is not empty.
        scheduler: Outside a daemon, nothing is loaded until it submits a job, and its jobs also slow the updates.
        advance_reclustering: Called before each update, in its transaction.
        is_daemon: Whether to load the learner immediately.

    Attributes:
        learner_ready: Set once the learner's kernels are compiled and, in a daemon, its tracks are loaded.
    """

    def __init__(
        self,
        settings: Settings,
        database: Database,
        pack: ActivePack,
        predictor: Predictor,
        file_queue: FileQueue,
        scheduler: Scheduler,
        advance_reclustering: Callable[[Transaction], object],
        *,
        is_daemon: bool,
    ) -> None:
        self.learner_ready = threading.Event()
        self._settings = settings
        self._database = database
        self._pack = pack
        self._predictor = predictor
        self._file_queue = file_queue
        self._scheduler = scheduler
        self._advance_reclustering = advance_reclustering
        self._is_daemon = is_daemon

    def run(self, stop_event: threading.Event) -> None:
        """Load the learner, then update predictions until `stop_event` is set."""
        while not self._is_daemon and not self._scheduler.jobs_in_flight:
            if stop_event.wait(FIRST_JOB_POLL_INTERVAL_S):
                return
        interval_s, is_error_logged = 0.0, False
        while not stop_event.wait(interval_s):
            start_s = time.monotonic()
            try:
                if self.learner_ready.is_set():
                    self._update_predictions()
                else:
                    self._load_learner()
                is_error_logged = False
            except Exception as error:
                if not is_error_logged and not stop_event.is_set():
                    log.error("cannot update predictions: %s", error, exc_info=not isinstance(error, CastlistError))
                is_error_logged = True
            # The first iteration loads the learner, so its duration does not predict that of an update.
            interval_s = self._compute_interval(time.monotonic() - start_s) if interval_s else MIN_UPDATE_INTERVAL_S

    def _compute_interval(self, update_duration_s: float) -> float:
        is_busy = len(self._file_queue) or (not self._is_daemon and self._scheduler.jobs_in_flight)
        min_interval_s = MIN_BUSY_UPDATE_INTERVAL_S if is_busy else MIN_UPDATE_INTERVAL_S
        return min(max(min_interval_s, update_duration_s / MAX_DUTY_CYCLE), MAX_UPDATE_INTERVAL_S)

    def _update_predictions(self) -> None:
        with self._database.transaction() as tx:
            self._advance_reclustering(tx)
            self._predictor.update_predictions(tx)

    def _load_learner(self) -> None:
        with self._database.transaction() as tx:
            space = self._pack.get_calibration(tx).space
        warm_up_learner(self._settings, space)
        if self._is_daemon:
            with self._database.transaction() as tx:
                self._predictor.load_learner(tx)
        self.learner_ready.set()
