"""Synchronous execution of short jobs in a dedicated worker process."""

import threading
from collections.abc import Callable
from concurrent.futures import CancelledError

from streamer.errors import UnavailableError, WorkerLostError
from streamer.workers.pool import LocalWorkerPool

JOB_TIMEOUT_S = 60


class JobRunner:
    """Runs jobs in one local worker, so that they neither queue behind indexing nor can crash the daemon.

    The worker starts with the first job. Thread-safe.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._pool: LocalWorkerPool | None = None
        self._is_closed = False

    def run_job[*Args, Result](
        self, job: Callable[[*Args], Result], *args: *Args, timeout_s: float = JOB_TIMEOUT_S, description: str = ""
    ) -> Result:
        """Run `job(*args)` in the worker and return its result. Call this outside a transaction.

        Raises:
            WorkerLostError: If the worker crashes, or the job exceeds `timeout_s`. With a `description`, the message
                starts with "cannot <description>". The next job gets a new worker.
            UnavailableError: If the runner is closed before the job ends.
        """
        with self._lock:
            if self._is_closed:
                raise UnavailableError("the job runner is closed")
            self._pool = self._pool or LocalWorkerPool(1)
            future = self._pool.submit(job, *args, timeout_s=timeout_s)
        try:
            return future.result()
        except WorkerLostError as error:
            if not description:
                raise
            raise WorkerLostError(f"cannot {description}: {error}") from None
        except CancelledError:
            raise UnavailableError("the job runner is closed") from None

    def close(self) -> None:
        """Stop the worker, if it was started, and reject further jobs."""
        with self._lock:
            self._is_closed = True
        if self._pool:
            self._pool.close()
