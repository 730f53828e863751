"""A `WorkerPool` on a Dask cluster. Dask is optional and takes a second to import, so a background thread imports it.

Each worker that joins is provisioned: it is validated, receives the model files, and then gets a Dask resource that
every task requires. Tasks therefore run only on provisioned workers, including those that join later.

Provisioning uses `Client.run`. The scheduler would send a `WorkerPlugin` to every worker unchecked, even after the
daemon has exited, and a worker without this version of castlist would fail to unpickle it while starting.
"""

import asyncio
import contextlib
import importlib.metadata
import importlib.util
import ipaddress
import logging
import pickle
import threading
import warnings
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path
from typing import Any, cast
from urllib.parse import urlsplit
from weakref import WeakValueDictionary

from streamer.errors import ConflictError, SettingsError, UnavailableError, WorkerLostError
from streamer.packs.interface import PackSpec
from streamer.workers.dask import remote
from streamer.workers.dask.batching import JobBatcher
from streamer.workers.dask.remote import JobSerializer, SerializedJob, TaskResult
from streamer.workers.pool import POOL_CLOSED_MESSAGE, unpack_outcome

POLL_INTERVAL_S = 0.5
CONNECT_TIMEOUT_S = 3.0
POLL_TIMEOUT_S = 15.0
DISCONNECT_TIMEOUT_S = 1.0
PROVISION_RETRY_DELAY_S = 30.0

# The CA certificate, the client certificate and the client key.
type TlsFiles = tuple[Path | str, Path | str, Path | str]

logger = logging.getLogger(__name__)


def is_secure_address(address: str) -> bool:
    """Return True if `address` uses TLS or loopback, so that no third party can read traffic or submit code."""
    parts = urlsplit(address)
    with contextlib.suppress(ValueError):
        return (
            parts.scheme == "tls"
            or parts.hostname == "localhost"
            or ipaddress.ip_address(parts.hostname or "").is_loopback
        )
    return False


def validate_address(address: str, tls_files: TlsFiles | None) -> str:
    """Return the scheduler `address` with its scheme, which defaults to tls if `tls_files` is given, and else to tcp.

    Raises:
        SettingsError: `address` is malformed, insecure or inconsistent with `tls_files`, or a TLS file is missing.
    """
    scheme = "tls" if tls_files else "tcp"
    address = address if "://" in address else f"{scheme}://{address}"
    try:
        parts = urlsplit(address)
        is_well_formed = bool(parts.hostname and parts.port) and parts.scheme in ("tcp", "tls")
    except ValueError:
        is_well_formed = False
    if not is_well_formed:
        raise SettingsError(f"cluster must look like tls://host:8786 or tcp://127.0.0.1:8786, not {address}")
    if parts.scheme != scheme:
        raise SettingsError("a tls:// cluster address and cluster_tls_ca, _cert and _key must be set together")
    if not is_secure_address(address):
        raise SettingsError("a cluster beyond loopback needs a tls:// address and cluster_tls_ca, _cert and _key")
    for path in tls_files or ():
        if not Path(path).is_file():
            raise SettingsError(f"the cluster's TLS file {path} does not exist")
    return parts.geturl()


class DaskWorkerPool:
    """A `WorkerPool` that connects, and reconnects, to a Dask scheduler in the background.

    Args:
        address: The scheduler's address, as in the `cluster` setting.
        pack: The pack with which workers are provisioned.
        path_map: The workers' directory for each of the daemon's, as in the `cluster_paths` setting.
        tls_files: Required unless `address` is on loopback.

    Raises:
        SettingsError: Dask is not installed, or `validate_address` rejects the arguments.
    """

    def __init__(
        self, address: str, pack: PackSpec, path_map: dict[str, str] | None = None, tls_files: TlsFiles | None = None
    ) -> None:
        if importlib.util.find_spec("distributed") is None:
            raise SettingsError("a cluster needs Dask: pip install 'castlist[cluster]'")
        self._address = validate_address(address, tls_files)
        self._tls_files = tls_files
        self._serializer = JobSerializer(pack, path_map or {})
        self.error: str | None = f"connecting to the cluster's scheduler at {self._address}"
        self._session: _SchedulerSession | None = None
        self._loop = asyncio.new_event_loop()
        self._close_lock = threading.Lock()
        self._is_closed = False
        self._connection_task = self._loop.create_task(self._maintain_connection())
        self._thread = threading.Thread(target=self._run_event_loop, name="castlist-cluster", daemon=True)
        self._thread.start()

    @property
    def worker_count(self) -> int:
        """Number of threads on all provisioned workers."""
        session = self._session
        return session.batcher.thread_count if session else 0

    @property
    def capacity(self) -> int:
        """See `WorkerPool.capacity`."""
        session = self._session
        return session.batcher.capacity if session else 0

    def submit[Result](self, job: Callable[..., Result], *args: Any, timeout_s: float) -> Future[Result]:
        """See `WorkerPool.submit`."""
        serialized_job = self._serializer.serialize_job((job, args), timeout_s)
        with self._close_lock:
            if not self._is_closed:
                return asyncio.run_coroutine_threadsafe(self._run_job(serialized_job), self._loop)
        future: Future[Result] = Future()
        future.set_exception(UnavailableError(POOL_CLOSED_MESSAGE))
        return future

    def close(self) -> None:
        """See `WorkerPool.close`."""
        with self._close_lock:
            if not self._is_closed:
                self._loop.call_soon_threadsafe(self._connection_task.cancel)
            self._is_closed = True
        self._thread.join(CONNECT_TIMEOUT_S)

    def _run_event_loop(self) -> None:
        # Closing the runner cancels every pending job.
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(asyncio.wait([self._connection_task]))

    async def _run_job(self, job: SerializedJob) -> Any:
        if self._session is None:
            raise UnavailableError(self.error)
        return unpack_outcome(await self._session.batcher.submit_job(job))

    async def _maintain_connection(self) -> None:
        import distributed

        logging.getLogger("distributed").setLevel(logging.CRITICAL)  # `error` reports failures in one line.
        warnings.filterwarnings("ignore", "Sending large graph")  # One job per worker carries the OCR models.
        # Dask can swallow the cancellation from `close`, or convert it to an error, so both loops also test the flag.
        while not self._is_closed:
            try:
                await self._run_session(distributed)
            except Exception as error:
                if self._is_closed:
                    return
                cause = _format_root_cause(error)
                self._set_error(f"the cluster's scheduler at {self._address} cannot be reached ({cause})")
            await asyncio.sleep(POLL_INTERVAL_S)

    async def _run_session(self, distributed: Any) -> None:
        """Connect, and poll the scheduler until that raises."""
        ca_file, cert_file, key_file = map(str, self._tls_files) if self._tls_files else (None, None, None)
        security = distributed.Security(
            require_encryption=bool(self._tls_files),
            tls_ca_file=ca_file,
            tls_client_cert=cert_file,
            tls_client_key=key_file,
        )
        client = distributed.Client(
            self._address,
            asynchronous=True,
            timeout=CONNECT_TIMEOUT_S,
            security=security,
            set_as_default=False,
            direct_to_workers=False,
        )
        session = _SchedulerSession(client, self._serializer)
        try:
            await client
            self._session = session
            while not self._is_closed:
                self._set_error(await asyncio.wait_for(session.poll_workers(), POLL_TIMEOUT_S))
                await asyncio.sleep(POLL_INTERVAL_S)
        finally:
            self._session = None
            self.error = self.error or f"the connection to the cluster's scheduler at {self._address} was lost"
            await session.close()

    def _set_error(self, error: str | None) -> None:
        if error != self.error:
            logger.log(logging.WARNING if error else logging.INFO, error or "the cluster is ready")
        self.error = error


class _SchedulerSession:
    """One connection to a scheduler, through an asynchronous `distributed.Client`."""

    def __init__(self, client: Any, serializer: JobSerializer) -> None:
        self._client = client
        self._serializer = serializer
        self._version = importlib.metadata.version("castlist")
        # Daemons with different requirements can share a cluster, because each provisions workers for its resource.
        requirements = pickle.dumps((self._version, repr(serializer.manifest), sorted(serializer.path_map.values())))
        self._resource_name = f"castlist-{remote.compute_sha256(requirements)[:12]}"
        self._provision_tasks: dict[str, asyncio.Task[None]] = {}  # By worker address.
        self._rejections: dict[str, str] = {}  # Reason by worker address.
        self._futures: WeakValueDictionary[str, Any] = WeakValueDictionary()  # By Dask key.
        self.batcher = JobBatcher(self._run_task)

    async def poll_workers(self) -> str | None:
        """Update the thread count and start provisioning new workers. Return the value of `WorkerPool.error`."""
        if self._client.status != "running":
            raise ConnectionError("the connection was lost")
        # On the event loop's thread, `scheduler_info` returns a cached value that lists no workers.
        workers = (await asyncio.to_thread(self._client.scheduler_info)).get("workers", {})
        unit_counts = {address: int(info["resources"].get(self._resource_name, 0)) for address, info in workers.items()}
        unprovisioned = {address for address, unit_count in unit_counts.items() if not unit_count}
        self._rejections = {address: text for address, text in self._rejections.items() if address in unprovisioned}
        self._provision_tasks = {address: task for address, task in self._provision_tasks.items() if not task.done()}
        for address in unprovisioned - self._provision_tasks.keys():
            provisioning = self._provision_or_reject(address, workers[address]["nthreads"])
            self._provision_tasks[address] = asyncio.create_task(provisioning)
        self.batcher.set_thread_count(sum(unit_counts.values()))
        if self._rejections:
            address, reason = min(self._rejections.items())
            return f"{len(self._rejections)} of {len(workers)} cluster workers rejected; {address}: {reason}"
        return None if self.batcher.capacity else "the cluster has no worker that is ready"

    async def close(self) -> None:
        """Fail all jobs with UnavailableError, and disconnect."""
        self.batcher.fail_all_jobs(UnavailableError("the connection to the cluster's scheduler was lost"))
        for task in self._provision_tasks.values():
            task.cancel()
        with contextlib.suppress(Exception):
            await asyncio.wait_for(self._client.close(), DISCONNECT_TIMEOUT_S)

    async def _run_task(self, jobs: list[SerializedJob]) -> TaskResult:
        from distributed import KilledWorker

        resources = {self._resource_name: 1}
        try:
            future = self._client.submit(remote.run_task, pickle.dumps(jobs), pure=False, resources=resources)
            self._futures[future.key] = future
            return cast(TaskResult, await future)
        except KilledWorker:
            raise WorkerLostError("every cluster worker that ran the job died") from None
        except Exception as error:
            raise UnavailableError(f"the cluster lost the job ({_format_root_cause(error)})") from None

    async def _provision_or_reject(self, address: str, thread_count: int) -> None:
        try:
            await self._provision_worker(address, thread_count)
        except Exception as error:
            self._rejections[address] = _format_root_cause(error)
            await asyncio.sleep(PROVISION_RETRY_DELAY_S)

    async def _provision_worker(self, address: str, thread_count: int) -> None:
        async def run_on_worker(function: Callable[..., Any], *args: Any) -> Any:
            return (await self._client.run(function, *args, workers=[address]))[address]

        if not is_secure_address(address):
            raise SettingsError("it is beyond loopback and does not use TLS")
        try:
            # A standard library function, since the worker may be unable to import this package.
            version = await run_on_worker(importlib.metadata.version, "castlist")
        except importlib.metadata.PackageNotFoundError:
            raise ConflictError("castlist is not installed there") from None
        if version != self._version:
            raise ConflictError(f"it has castlist {version}, but the daemon has {self._version}")
        manifest, directories = self._serializer.manifest, list(self._serializer.path_map.values())
        for index in await run_on_worker(remote.find_missing_files, manifest):
            content = self._serializer.pack.files[index].read_bytes()
            await run_on_worker(remote.store_model_file, manifest, index, content)
        await run_on_worker(remote.provision_worker, manifest, directories, self._resource_name, thread_count)
        await self._cancel_unassigned_tasks()

    async def _cancel_unassigned_tasks(self) -> None:
        """Cancel the tasks that no worker has, so that their jobs are submitted again.

        Dask schedules such a task when a worker joins, but not when a worker gains the resource afterward.
        """
        futures = dict(self._futures)
        assigned_keys = {key for keys in (await self._client.processing()).values() for key in keys}
        await self._client.cancel(
            [future for key, future in futures.items() if key not in assigned_keys and not future.done()]
        )


def _format_root_cause(error: BaseException) -> str:
    """Return the first line of the innermost exception's message, which is the informative one in Dask's errors."""
    while error.__cause__:
        error = error.__cause__
    return str(error).partition("\n")[0] or type(error).__name__
