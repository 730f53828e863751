"""The `WorkerPool` interface, and its implementation on local processes.

`ProcessPoolExecutor` cannot kill a hung job, and one crash fails all of its pending jobs. Here each process has a
thread that sends it one job at a time, so a crash or timeout is attributed to exactly one job.
"""

import contextlib
import pickle
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from queue import SimpleQueue
from typing import Any, NamedTuple, Protocol

from streamer.errors import ResourceError, UnavailableError, WorkerLostError, find_resource_error
from streamer.workers.process import ChildProcess

# A module-level function and its arguments.
type JobCall = tuple[Callable[..., Any], tuple[Any, ...]]

# With transparent huge pages for the heap, the large tensors of the models cause fewer TLB misses and page faults.
WORKER_ENVIRONMENT = {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"}
# One job running and one queued, so that no worker is idle while a result is stored.
JOBS_PER_WORKER = 2
# Short jobs are queued for this long, so that workers stay busy while the daemon syncs to disk or updates predictions.
PREFETCH_WINDOW_S = 0.125
MAX_PREFETCH_JOBS = 8
WARM_UP_TIMEOUT_S = 600.0
ACKNOWLEDGE_TIMEOUT_S = 30.0
MAX_START_ATTEMPTS = 3
POOL_CLOSED_MESSAGE = "the worker pool is closed"

_DURATION_SMOOTHING = 0.3


class WorkerPool(Protocol):
    """Runs pure, picklable jobs in other processes."""

    def submit[Result](self, job: Callable[..., Result], *args: Any, timeout_s: float) -> Future[Result]:
        """Schedule `job(*args)`. `timeout_s` counts from the start of the job, not from its submission.

        Returns:
            A future that fails with the job's exception; with WorkerLostError if the job crashed its process or
            timed out; or with UnavailableError if the pool became unavailable, which says nothing about the job.
        """

    @property
    def worker_count(self) -> int:
        """Number of jobs that run concurrently."""

    @property
    def capacity(self) -> int:
        """Number of jobs to keep in flight for full utilization. Zero while there is no worker."""

    @property
    def error(self) -> str | None:
        """A one-line reason why some or all workers are unavailable, or None."""

    def close(self) -> None:
        """Stop immediately. Unfinished futures are canceled, or fail with UnavailableError."""


class JobDurationEstimator:
    """Estimates, from recent job durations, how many jobs finish within `window_s` seconds."""

    def __init__(self, window_s: float, max_job_count: int) -> None:
        self._window_s = window_s
        self._min_duration_s = window_s / max_job_count
        self._duration_s = window_s

    def record_duration(self, duration_s: float) -> None:
        """Update the estimate with the duration of one job."""
        # The estimate rises at once and decays slowly: jobs queued behind a long one idle a worker or delay a user.
        average_s = (1 - _DURATION_SMOOTHING) * self._duration_s + _DURATION_SMOOTHING * duration_s
        self._duration_s = max(duration_s, average_s)

    @property
    def job_count(self) -> int:
        """The estimate, in [1, max_job_count]. Initially 1."""
        return max(1, int(self._window_s / max(self._duration_s, self._min_duration_s)))


class WorkerProcess:
    """One worker process, which is restarted after a crash or timeout. Each new process first runs `warm_up`."""

    def __init__(self, warm_up: JobCall | None = None) -> None:
        self._warm_up_message = pickle.dumps((*(warm_up or (int, ())), WARM_UP_TIMEOUT_S))
        self._restart_lock = threading.Lock()
        self._is_stopped = False
        self._is_ready = False
        self._start_child()

    def run_job(self, message: bytes, timeout_s: float) -> bytes:
        """Run a pickled `(job, args, timeout_s)` and return its pickled outcome. One thread at a time may call this.

        Raises:
            WorkerLostError: The process crashed or exceeded `timeout_s` in the job.
            ResourceError: No process can start.
            UnavailableError: `stop` was called.
        """
        while True:
            self.wait_until_ready()
            # A process that is lost before it acknowledges the job is replaced, and the job is sent again.
            with contextlib.suppress(WorkerLostError):
                self._receive_message(ACKNOWLEDGE_TIMEOUT_S, request=message)
                break
        return self._receive_message(timeout_s)

    def wait_until_ready(self) -> None:
        """Block until a process has finished its warm-up. Raise ResourceError after MAX_START_ATTEMPTS failures."""
        failure_count = 0
        while not self._is_ready:
            if not self._child.is_alive:
                self._restart_child()
            try:
                self._receive_message(WARM_UP_TIMEOUT_S)  # The acknowledgment.
                # The outcome is ignored: if the warm-up raised, a job raises the same error to its caller.
                self._receive_message(WARM_UP_TIMEOUT_S)
                self._is_ready = True
            except WorkerLostError as error:
                failure_count += 1
                if failure_count == MAX_START_ATTEMPTS:
                    raise ResourceError(f"no worker process can start: {error}") from None

    def stop(self) -> None:
        """Kill the process and prevent restarts. Thread-safe."""
        with self._restart_lock:
            self._is_stopped = True
            self._child.kill()

    def close(self) -> None:
        """Stop the process and release its pipes."""
        self.stop()
        self._child.close()

    def _start_child(self) -> None:
        self._child = ChildProcess("streamer.workers.main", "worker process", default_environment=WORKER_ENVIRONMENT)
        self._child.send_message(self._warm_up_message)

    def _restart_child(self) -> None:
        with self._restart_lock:
            self._raise_if_stopped()
            self._child.close()
            self._start_child()

    def _receive_message(self, timeout_s: float, request: bytes | None = None) -> bytes:
        try:
            return self._child.receive_message(timeout_s, request)
        except WorkerLostError:
            self._is_ready = False
            self._raise_if_stopped()
            raise

    def _raise_if_stopped(self) -> None:
        if self._is_stopped:
            raise UnavailableError(POOL_CLOSED_MESSAGE) from None


def unpack_outcome(outcome: bytes) -> Any:
    """Return the result, or raise the error, in an outcome from `WorkerProcess.run_job`."""
    result, error = pickle.loads(outcome)
    if error:
        raise error
    return result


class _QueuedJob(NamedTuple):
    future: Future[Any]
    message: bytes
    timeout_s: float


class LocalWorkerPool:
    """A `WorkerPool` of `worker_count` local processes, which start and run `warm_up` in the background."""

    error: str | None = None

    def __init__(self, worker_count: int, warm_up: JobCall | None = None) -> None:
        self.worker_count = worker_count
        self._estimator = JobDurationEstimator(PREFETCH_WINDOW_S, MAX_PREFETCH_JOBS)
        self._queue: SimpleQueue[_QueuedJob | None] = SimpleQueue()
        self._close_lock = threading.Lock()
        self._is_closed = False
        self._processes = [WorkerProcess(warm_up) for _ in range(worker_count)]
        self._threads = [
            threading.Thread(target=self._dispatch_jobs, args=(process,), name="castlist-worker", daemon=True)
            for process in self._processes
        ]
        for thread in self._threads:
            thread.start()

    @property
    def capacity(self) -> int:
        """See `WorkerPool.capacity`."""
        return self.worker_count * JOBS_PER_WORKER * self._estimator.job_count

    def submit[Result](self, job: Callable[..., Result], *args: Any, timeout_s: float) -> Future[Result]:
        """See `WorkerPool.submit`."""
        future: Future[Result] = Future()
        with self._close_lock:
            if self._is_closed:
                future.set_exception(UnavailableError(POOL_CLOSED_MESSAGE))
            else:
                self._queue.put(_QueuedJob(future, pickle.dumps((job, args, timeout_s)), timeout_s))
        return future

    def close(self) -> None:
        """See `WorkerPool.close`."""
        with self._close_lock:
            self._is_closed = True
        for process in self._processes:
            process.stop()
            self._queue.put(None)
        for thread in self._threads:
            thread.join()

    def _dispatch_jobs(self, process: WorkerProcess) -> None:
        # Take no job before the process is ready, since another process may be ready sooner.
        with contextlib.suppress(UnavailableError, OSError, RuntimeError):
            process.wait_until_ready()
        while job := self._queue.get():
            if self._is_closed:
                job.future.cancel()
            if job.future.set_running_or_notify_cancel():
                try:
                    start_s = time.monotonic()
                    outcome = process.run_job(job.message, job.timeout_s)
                    self._estimator.record_duration(time.monotonic() - start_s)
                    job.future.set_result(unpack_outcome(outcome))
                except Exception as error:
                    job.future.set_exception(find_resource_error(error) or error)
        process.close()
