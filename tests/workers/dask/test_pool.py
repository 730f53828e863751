import asyncio
import signal
import threading
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import psutil
import pytest

from streamer.errors import PackError, SettingsError, UnavailableError, UnreadableError, WorkerLostError
from streamer.packs.interface import PackSpec
from streamer.workers.dask.pool import DaskWorkerPool, validate_address
from streamer.workers.dask.remote import ModelManifest, find_missing_files, map_path, store_model_file
from tests.support.certificates import create_cluster_certificate
from tests.support.daemon import wait_until
from tests.support.dask_cluster import run_cluster
from tests.support.processes import has_exited
from tests.workers import jobs


@pytest.mark.parametrize(
    ("address", "tls_files", "expected_message"),
    [
        ("tcp://192.0.2.1:8786", None, "beyond loopback"),
        ("scheduler.example:8786", None, "beyond loopback"),
        ("tls://127.0.0.1:8786", None, "set together"),
        ("tcp://127.0.0.1:8786", ("a", "b", "c"), "set together"),
        ("tls://127.0.0.1:8786", ("no-ca.pem", "b", "c"), "no-ca.pem does not exist"),
        ("127.0.0.1", None, "must look like"),
        ("ws://127.0.0.1:1", None, "must look like"),
    ],
)
def test_validate_address_rejects_insecure_or_malformed_address(address, tls_files, expected_message):
    with pytest.raises(SettingsError, match=expected_message):
        validate_address(address, tls_files)


@pytest.mark.parametrize("address", ["localhost:8786", "127.0.0.1:8786", "[::1]:8786"])
def test_validate_address_accepts_loopback_without_tls(address):
    assert validate_address(address, None) == f"tcp://{address}"


@pytest.mark.parametrize(
    ("path", "expected"),
    [("/tv/a.mp4", "/mnt/a.mp4"), ("/tv/old/a.mp4", "/tape/a.mp4"), ("/tv2/a.mp4", "/tv2/a.mp4")],
)
def test_map_path_replaces_longest_directory_prefix(path, expected):
    assert map_path(Path(path), {"/tv/": "/mnt", "/tv/old": "/tape"}) == expected


def test_model_files_are_verified_when_received_and_when_cached(tmp_path, monkeypatch):
    monkeypatch.setenv("CASTLIST_CACHE", str(tmp_path))
    (tmp_path / "net.onnx").write_bytes(b"weights")
    manifest = ModelManifest.from_pack(PackSpec("custom", "custom-1", (tmp_path / "net.onnx",), tmp_path))
    with pytest.raises(PackError):
        store_model_file(manifest, 0, b"other weights")
    assert find_missing_files(manifest) == [0]
    store_model_file(manifest, 0, b"weights")
    assert find_missing_files(manifest) == []
    manifest.to_local_pack().files[0].write_bytes(b"weigh")
    assert find_missing_files(manifest) == [0]


@pytest.fixture(scope="module")
def tls_files(tmp_path_factory):
    certificate, key = create_cluster_certificate(tmp_path_factory.mktemp("tls"))
    return certificate, certificate, key


class TestOneWorkerOverTls:
    @pytest.fixture(scope="class")
    @staticmethod
    def cluster(tmp_path_factory, tls_files):
        with run_cluster(tmp_path_factory.mktemp("cluster"), 1, tls_files) as cluster:
            (cluster.directory / "remote").mkdir()
            yield cluster

    @pytest.fixture(scope="class")
    @staticmethod
    def pool(cluster, pack_spec, tls_files):
        with closing(
            DaskWorkerPool(cluster.address, pack_spec, {"/local": str(cluster.directory / "remote")}, tls_files)
        ) as pool:
            wait_until(lambda: pool.capacity)
            yield pool

    def test_job_receives_mapped_path_and_cached_model_files(self, cluster, pool, pack_spec):
        (cluster.directory / "remote" / "a.mp4").write_bytes(b"video")
        path, content, files = pool.submit(jobs.read_inputs, Path("/local/a.mp4"), pack_spec, timeout_s=60).result()
        assert (path, content) == (cluster.directory / "remote" / "a.mp4", b"video")
        assert files == [(model_path.name, model_path.read_bytes()) for model_path in pack_spec.files]
        assert (
            pool.submit(getattr, pack_spec, "cache_directory", timeout_s=60).result().is_relative_to(cluster.directory)
        )

    def test_inaccessible_source_error_names_mapped_path(self, pool, pack_spec):
        with pytest.raises(UnreadableError, match=r"remote/missing\.mp4.*cluster_paths"):
            pool.submit(jobs.read_inputs, Path("/local/missing.mp4"), pack_spec, timeout_s=60).result()

    @pytest.mark.parametrize(
        ("job", "timeout_s", "expected_error"),
        [
            (jobs.raise_error, 60, UnreadableError),
            (jobs.crash_process, 60, WorkerLostError),
            (jobs.hang_with_gil, 0.2, WorkerLostError),
        ],
    )
    def test_failing_job_does_not_affect_other_jobs(self, pool, job, timeout_s, expected_error):
        failing, succeeding = pool.submit(job, timeout_s=timeout_s), pool.submit(abs, -1, timeout_s=60)
        assert isinstance(failing.exception(), expected_error)
        assert succeeding.result() == 1

    def test_worker_without_mapped_directory_is_rejected(self, cluster, pack_spec, tls_files):
        with closing(DaskWorkerPool(cluster.address, pack_spec, {"/local": "/not/mounted"}, tls_files)) as pool:
            wait_until(lambda: "/not/mounted in cluster_paths does not exist" in pool.error)
            assert pool.capacity == 0

    def test_worker_that_cannot_load_pack_is_rejected(self, cluster, pack_spec, tls_files):
        with closing(
            DaskWorkerPool(cluster.address, replace(pack_spec, name="other", files=()), {}, tls_files)
        ) as pool:
            wait_until(lambda: "cannot load the pack other" in pool.error)

    def test_client_without_certificate_cannot_connect(self, cluster, pack_spec):
        with closing(DaskWorkerPool(f"127.0.0.1:{cluster.port}", pack_spec)) as pool:
            wait_until(lambda: "cannot be reached" in pool.error)
            assert isinstance(pool.submit(abs, -1, timeout_s=60).exception(), UnavailableError)


def test_worker_with_different_version_or_pack_is_rejected(tmp_path, pack_spec):
    dist_info = tmp_path / "old" / "castlist-0.0.1.dist-info"
    dist_info.mkdir(parents=True)
    (dist_info / "METADATA").write_text("Name: castlist\nVersion: 0.0.1\n")
    with run_cluster(tmp_path, 0) as cluster, closing(DaskWorkerPool(cluster.address, pack_spec)) as pool:
        old_worker = cluster.start_worker(PYTHONPATH=str(dist_info.parent))
        wait_until(lambda: "it has castlist 0.0.1" in pool.error)
        old_worker.kill()
        cluster.start_worker(CASTLIST_PACK="other")
        wait_until(lambda: "it has CASTLIST_PACK=other" in pool.error)
        assert pool.capacity == 0


def test_job_of_last_worker_fails_as_unavailable_when_replacement_joins(tmp_path, pack_spec):
    with run_cluster(tmp_path, 1) as cluster, closing(DaskWorkerPool(cluster.address, pack_spec)) as pool:
        wait_until(lambda: pool.capacity == 2)
        future = pool.submit(jobs.write_pid_and_sleep, str(tmp_path / "pid"), timeout_s=600)
        wait_until((tmp_path / "pid").exists)
        (child,) = psutil.Process(cluster.workers["worker-0"].pid).children()
        cluster.workers["worker-0"].kill()
        wait_until(lambda: pool.capacity == 0 and has_exited(child.pid))
        cluster.start_worker()
        assert isinstance(future.exception(), UnavailableError)
        assert pool.submit(abs, -1, timeout_s=60).result() == 1


def test_jobs_fail_as_unavailable_when_scheduler_exits(tmp_path, pack_spec):
    with run_cluster(tmp_path, 1) as cluster, closing(DaskWorkerPool(cluster.address, pack_spec)) as pool:
        wait_until(lambda: pool.capacity)
        future = pool.submit(jobs.write_pid_and_sleep, str(tmp_path / "pid"), timeout_s=600)
        wait_until((tmp_path / "pid").exists)
        cluster.scheduler.kill()
        assert isinstance(future.exception(), UnavailableError)
        wait_until(lambda: pool.capacity == 0 and "scheduler" in pool.error)


def test_unresponsive_scheduler_is_reported_and_leaks_no_thread(tmp_path, pack_spec, monkeypatch):
    monkeypatch.setattr("streamer.workers.dask.pool.POLL_TIMEOUT_S", 2.0)
    original_threads = set(threading.enumerate())
    with run_cluster(tmp_path, 0) as cluster:
        with closing(DaskWorkerPool(cluster.address, pack_spec)) as pool:
            wait_until(lambda: "no worker" in pool.error)
            cluster.scheduler.send_signal(signal.SIGSTOP)
            wait_until(lambda: "cannot be reached" in pool.error)
        # The interpreter joins asyncio's executor threads, so a blocked one would prevent the daemon from exiting.
        assert wait_until(
            lambda: not [thread for thread in set(threading.enumerate()) - original_threads if "asyncio" in thread.name]
        )


def test_close_ends_the_thread_if_cancellation_becomes_an_error(pack_spec, monkeypatch):
    has_started = threading.Event()

    async def run_session(*_):
        has_started.set()
        try:
            await asyncio.Event().wait()
        except asyncio.CancelledError as error:
            raise OSError("connection closed") from error

    monkeypatch.setattr(DaskWorkerPool, "_run_session", run_session)
    original_threads = set(threading.enumerate())
    with closing(DaskWorkerPool("tcp://127.0.0.1:1", pack_spec)):
        [pool_thread] = [
            thread for thread in set(threading.enumerate()) - original_threads if "castlist" in thread.name
        ]
        wait_until(has_started.is_set)
    assert not pool_thread.is_alive()
