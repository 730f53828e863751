"""A shortage of the daemon's own resources delays a file and never fails it. A file that crashes workers does fail."""

import errno
import os
import pickle

import pytest
from PIL import Image

from streamer.counters import Counters
from streamer.errors import OutOfMemoryError, ResourceError, UnreadableError
from streamer.indexing import retry
from streamer.indexing.jobs import Job
from streamer.workers.main import execute_job
from tests.support.daemon import wait_until
from tests.workers.jobs import crash_process


def create_os_error(code):
    return OSError(code, os.strerror(code))


def raise_wrapped_error(cause):
    raise UnreadableError("the file cannot be opened") from cause


def test_shortage_at_each_stage_is_retried(watched, monkeypatch):
    pending_errors = []

    def inject_error(target, function, error):
        def fail_once(*args, **kwargs):
            if error in pending_errors:
                pending_errors.remove(error)
                raise error
            return function(*args, **kwargs)

        pending_errors.append(error)
        monkeypatch.setattr(target, fail_once)

    from streamer.indexing import file_scan, reconciler
    from streamer.workers.pool import WorkerProcess

    for module in ("scheduler", "watcher"):
        monkeypatch.setattr(f"streamer.indexing.{module}.STORAGE_RETRY_DELAY_S", 0.01)
    for target, function, error in [
        ("reconciler.record_file", reconciler.record_file, create_os_error(errno.ENFILE)),
        ("file_scan.read_file_stat", file_scan.read_file_stat, create_os_error(errno.EMFILE)),
        ("file_scan.FileScan._store_probe", file_scan.FileScan._store_probe, MemoryError()),
    ]:
        inject_error(f"streamer.indexing.{target}", function, error)
    inject_error("streamer.workers.pool.WorkerProcess.run_job", WorkerProcess.run_job, create_os_error(errno.EAGAIN))
    Image.new("RGB", (64, 64)).save(watched.directory / "a.jpg")
    watched.wait_for_states({"a.jpg": "done"})
    assert pending_errors == []
    assert watched.service.context.counters.file_outcomes["failed"] == 0


def test_file_is_quarantined_after_repeated_worker_crashes(watched, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("streamer.indexing.file_scan.Job", lambda *_: Job(crash_process, ()))
        Image.new("RGB", (64, 64)).save(watched.directory / "a.jpg")
        [failed_source] = wait_until(lambda: watched.call("sources", state="failed")["sources"])
    assert "quarantined after 3 attempts" in failed_source["error"]
    watched.call("add", source=failed_source["path"])
    watched.wait_for_states({"a.jpg": "done"})


@pytest.mark.parametrize(
    ("cause", "expected_type"),
    [
        (create_os_error(errno.EMFILE), ResourceError),
        (create_os_error(errno.ENOSPC), ResourceError),
        (MemoryError(), OutOfMemoryError),
        (create_os_error(errno.EACCES), UnreadableError),
    ],
)
def test_worker_reports_the_cause_of_a_wrapped_error(cause, expected_type):
    _, error = pickle.loads(execute_job(pickle.dumps((raise_wrapped_error, (cause,), 600))))
    assert type(error) is expected_type


def test_only_a_job_that_never_fits_in_memory_is_given_up():
    policy, attempt_count = retry.RetryPolicy(Counters()), retry.MAX_OUT_OF_MEMORY_ATTEMPTS
    assert all(policy.record_failure(ResourceError(), 0) for _ in range(2 * attempt_count))
    assert sum(policy.record_failure(OutOfMemoryError(), 0) for _ in range(2 * attempt_count)) == attempt_count - 1
