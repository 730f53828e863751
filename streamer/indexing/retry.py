"""When indexing retries a failed job or a failed write."""

from collections import Counter
from collections.abc import Hashable

from streamer.counters import Counters
from streamer.errors import OutOfMemoryError, StorageError, UnavailableError, WorkerLostError, is_resource_error

MAX_JOB_ATTEMPTS = 3
MAX_OUT_OF_MEMORY_ATTEMPTS = 30
# Delay before retrying after a transient error, such as a full disk.
STORAGE_RETRY_DELAY_S = 2.0


class RetryPolicy:
    """The retry policy of all indexing jobs.

    A job that crashes its worker or times out gets MAX_JOB_ATTEMPTS attempts. An unavailable pool or a shortage of a
    system resource does not count as an attempt. Only a job that keeps running out of memory is given up, since it may
    need more than the machine has. Any other exception of the job is deterministic, and is not retried.
    """

    def __init__(self, counters: Counters) -> None:
        self._counters = counters
        self._crash_counts: Counter[Hashable] = Counter()
        self._out_of_memory_counts: Counter[Hashable] = Counter()

    def record_failure(self, error: BaseException, *input_keys: Hashable) -> bool:
        """Record that a job failed with `error`, and return True if it should be retried.

        Args:
            error: The exception of the job's future.
            input_keys: Identify the job's inputs, such as a chunk or several tracks. Attempts are counted per key.
        """
        self._counters.lost_worker_count += isinstance(error, WorkerLostError)
        if isinstance(error, OutOfMemoryError):
            self._out_of_memory_counts.update(input_keys)
            return all(self._out_of_memory_counts[key] < MAX_OUT_OF_MEMORY_ATTEMPTS for key in input_keys)
        if not isinstance(error, WorkerLostError):
            return is_transient(error)
        self._crash_counts.update(input_keys)
        return all(self._crash_counts[key] < MAX_JOB_ATTEMPTS for key in input_keys)


def is_transient(error: BaseException) -> bool:
    """Return True if `error` is a condition of this machine, which may pass, and not of the file being processed."""
    return isinstance(error, StorageError | UnavailableError) or is_resource_error(error)


def is_crash(error: BaseException) -> bool:
    """Return True if `error` means that a job crashed its worker or timed out, and not that memory ran out."""
    return isinstance(error, WorkerLostError) and not isinstance(error, OutOfMemoryError)


def format_job_error(error: BaseException) -> str:
    """Return the message for a job whose final attempt failed with `error`."""
    if is_crash(error):
        return f"quarantined after {MAX_JOB_ATTEMPTS} attempts: {error}"
    if isinstance(error, OutOfMemoryError):
        return f"{error} in {MAX_OUT_OF_MEMORY_ATTEMPTS} attempts; free memory, or lower `workers`, and add it again"
    return str(error)
