import gc
import os
import signal
import subprocess
import sys
import threading
import time

import pytest

from streamer.errors import ResourceError, UnavailableError, UnreadableError, WorkerLostError
from streamer.workers.pool import JobDurationEstimator, LocalWorkerPool
from tests.support.daemon import wait_until
from tests.support.paths import PROJECT_ROOT
from tests.support.processes import has_exited
from tests.workers import jobs


@pytest.fixture
def create_pool():
    pools = []

    def create_pool(*args):
        pools.append(LocalWorkerPool(*args))
        return pools[-1]

    yield create_pool
    for pool in pools:
        pool.close()


def run_job(pool, job, *args):
    return pool.submit(job, *args, timeout_s=60).result()


def wait_for_pid(path):
    wait_until(path.exists)
    return int(path.read_text())


def test_each_future_gets_result_of_its_job(create_pool):
    pool = create_pool(2)
    futures = [pool.submit(pow, number, 2, timeout_s=60) for number in range(50)]
    assert [future.result() for future in futures] == [number**2 for number in range(50)]


def test_job_count_estimate_grows_for_short_jobs_and_resets_after_long_job():
    estimator = JobDurationEstimator(window_s=1, max_job_count=8)
    counts = [estimator.job_count]
    for duration_s in [0.001] * 20 + [2]:
        estimator.record_duration(duration_s)
        counts.append(estimator.job_count)
    assert (counts[0], max(counts), counts[-1]) == (1, 8, 1)


def test_job_starts_no_thread_and_runs_with_gc_enabled(create_pool, monkeypatch):
    pool = create_pool(1)
    monkeypatch.delattr(threading.Thread, "start")
    assert run_job(pool, gc.isenabled)


def test_worker_uses_huge_pages_unless_tunables_are_set(create_pool, monkeypatch):
    monkeypatch.delenv("GLIBC_TUNABLES", raising=False)
    assert run_job(create_pool(1), os.getenv, "GLIBC_TUNABLES") == "glibc.malloc.hugetlb=1"
    monkeypatch.setenv("GLIBC_TUNABLES", "glibc.malloc.hugetlb=0")
    assert run_job(create_pool(1), os.getenv, "GLIBC_TUNABLES") == "glibc.malloc.hugetlb=0"


def test_job_output_does_not_corrupt_messages(create_pool):
    assert run_job(create_pool(1), jobs.print_to_stdout) == "result"


@pytest.mark.parametrize("error_class", [UnreadableError, jobs.NoAudioError])
def test_castlist_error_keeps_its_class_and_message(create_pool, error_class):
    with pytest.raises(error_class, match=r"^not a video$"):
        run_job(create_pool(1), jobs.raise_error, error_class)


def test_other_exception_becomes_runtime_error_with_its_type_name(create_pool):
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        run_job(create_pool(1), divmod, 1, 0)


def test_crash_fails_only_its_job(create_pool):
    pool = create_pool(2)
    before, crashed, *after = (
        pool.submit(*call, timeout_s=60) for call in [(time.sleep, 0.3), (jobs.crash_process,), (abs, -1), (abs, -2)]
    )
    assert isinstance(crashed.exception(), WorkerLostError)
    assert "exit status 7" in str(crashed.exception())
    assert [future.result() for future in (before, *after)] == [None, 1, 2]


@pytest.mark.parametrize(("signal_number", "expected"), [(signal.SIGKILL, True), (signal.SIGTERM, False)])
def test_only_sigkill_counts_as_lack_of_memory(create_pool, signal_number, expected):
    error = create_pool(1).submit(signal.raise_signal, signal_number, timeout_s=60).exception()
    assert isinstance(error, WorkerLostError)
    assert isinstance(error, ResourceError) == expected


def test_hung_worker_is_replaced(create_pool):
    pool = create_pool(1)
    first_pid = run_job(pool, os.getpid)
    with pytest.raises(WorkerLostError, match=r"hung and was killed after 0\.2 s") as error_info:
        pool.submit(jobs.hang_with_gil, timeout_s=0.2).result()
    assert not isinstance(error_info.value, ResourceError)
    assert run_job(pool, os.getpid) != first_pid
    assert has_exited(first_pid)


def test_worker_killed_while_idle_fails_no_job(create_pool):
    pool = create_pool(1)
    first_pid = run_job(pool, os.getpid)
    os.kill(first_pid, signal.SIGKILL)
    wait_until(lambda: has_exited(first_pid))
    assert run_job(pool, os.getpid) != first_pid


def test_worker_suspended_while_idle_fails_no_job(create_pool, monkeypatch):
    monkeypatch.setattr("streamer.workers.pool.ACKNOWLEDGE_TIMEOUT_S", 0.5)
    pool = create_pool(1)
    first_pid = run_job(pool, os.getpid)
    os.kill(first_pid, signal.SIGSTOP)
    assert run_job(pool, os.getpid) != first_pid


def test_timeout_excludes_warm_up(create_pool):
    assert create_pool(1, (time.sleep, (1.2,))).submit(abs, -1, timeout_s=1).result() == 1


def test_repeated_warm_up_crash_raises_worker_lost(create_pool):
    with pytest.raises(ResourceError, match="no worker process can start"):
        run_job(create_pool(1, (jobs.crash_process, ())), abs, -1)


def test_worker_has_light_imports_one_thread_low_priority_and_separate_process_group(create_pool):
    pool = create_pool(1)
    assert not {"numpy", "pytest", "multiprocessing"} & run_job(pool, jobs.list_imported_modules)
    assert run_job(pool, os.getenv, "OPENBLAS_NUM_THREADS") == "1"
    assert run_job(pool, os.nice, 0) >= min(os.nice(0) + 1, 19)
    assert run_job(pool, os.getpgrp) != os.getpgrp()


def test_close_kills_running_job_and_cancels_queued_job(create_pool, tmp_path):
    pool = create_pool(1)
    running = pool.submit(jobs.write_pid_and_sleep, tmp_path / "pid", timeout_s=600)
    queued = pool.submit(abs, -1, timeout_s=600)
    pid = wait_for_pid(tmp_path / "pid")
    pool.close()
    assert has_exited(pid)
    assert isinstance(running.exception(), UnavailableError)
    assert queued.cancelled()


def test_busy_worker_exits_when_parent_is_killed(tmp_path):
    script = (
        "import sys; from streamer.workers.pool import LocalWorkerPool; from tests.workers import jobs;"
        "LocalWorkerPool(1).submit(jobs.write_pid_and_sleep, sys.argv[1], timeout_s=600).result()"
    )
    with subprocess.Popen([sys.executable, "-c", script, tmp_path / "pid"], cwd=PROJECT_ROOT) as parent:
        pid = wait_for_pid(tmp_path / "pid")
        parent.kill()
    assert wait_until(lambda: has_exited(pid))
