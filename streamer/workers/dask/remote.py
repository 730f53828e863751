"""The worker side of a Dask cluster: model transfer, path mapping, provisioning and task execution.

A Dask worker passes each job to a `WorkerProcess`, as the local pool does. The job therefore has the same timeout,
and a crash affects neither the Dask worker nor other jobs.
"""

import asyncio
import hashlib
import io
import os
import pickle
import time
from dataclasses import dataclass, replace
from pathlib import Path, PurePath, PurePosixPath
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple, Self

from platformdirs import user_cache_path

from streamer.errors import CastlistError, PackError, SettingsError, UnreadableError
from streamer.files import write_atomically
from streamer.packs.interface import PackSpec
from streamer.workers.jobs import warm_up_pack
from streamer.workers.pool import WARM_UP_TIMEOUT_S, JobCall, WorkerProcess

# A task starts no further job after this duration.
TARGET_TASK_DURATION_S = 1.0

_idle_processes: SimpleQueue[WorkerProcess] = SimpleQueue()


class SerializedJob(NamedTuple):
    """A job whose paths and pack refer to a worker's file system."""

    message: bytes  # The argument of `WorkerProcess.run_job`.
    timeout_s: float
    input_paths: list[str]


class TaskResult(NamedTuple):
    """The result of one Dask task, which runs a prefix of its batch of jobs."""

    outcomes: list[bytes]  # One for each job that ran; never empty.
    duration_s: float


@dataclass(frozen=True)
class ModelManifest:
    """A machine-independent description of a pack's model files.

    Attributes:
        pack: The pack, with file names in place of paths.
        digests: SHA-256 of each of `pack.files`, in hexadecimal.
    """

    pack: PackSpec
    digests: tuple[str, ...]

    @classmethod
    def from_pack(cls, pack: PackSpec) -> Self:
        """Read and hash the files of `pack`."""
        portable_pack = replace(pack, files=tuple(Path(path.name) for path in pack.files), cache_directory=Path())
        return cls(portable_pack, tuple(compute_sha256(path.read_bytes()) for path in pack.files))

    def to_local_pack(self) -> PackSpec:
        """Return the pack with its files in this machine's cache directory."""
        directory = _get_cache_directory() / "cluster" / compute_sha256("".join(self.digests).encode())[:16]
        files = tuple(directory / name for name in self.pack.files)
        return replace(self.pack, files=files, cache_directory=directory / "prepared")


class JobSerializer:
    """Pickles jobs, on the daemon's machine, for workers that have the sources and models at other paths.

    Args:
        pack: The only pack that jobs may use.
        path_map: The workers' directory for each of the daemon's, as in the `cluster_paths` setting.
    """

    def __init__(self, pack: PackSpec, path_map: dict[str, str]) -> None:
        self.pack = pack
        self.manifest = ModelManifest.from_pack(pack)
        # The library stores the real paths of its sources.
        resolved_map = {str(Path(local).expanduser().resolve()): remote for local, remote in path_map.items()}
        self.path_map = resolved_map | path_map
        self._pickled_manifest = pickle.dumps(self.manifest)

    def serialize_job(self, call: JobCall, timeout_s: float) -> SerializedJob:
        """Pickle `call`, replacing each Path and PackSpec at any depth of its arguments with the worker's.

        Raises:
            PackError: An argument is a different pack from `self.pack`.
        """
        input_paths: list[str] = []

        def reduce_value(value: object) -> Any:
            if isinstance(value, Path):
                input_paths.append(map_path(value, self.path_map))
                return Path, (input_paths[-1],)
            if isinstance(value, PackSpec):
                if value != self.pack:
                    raise PackError(f"the cluster was provisioned for the pack {self.pack.name}, not {value.name}")
                return _unpickle_local_pack, (self._pickled_manifest,)
            return NotImplemented

        class MappingPickler(pickle.Pickler):
            reducer_override = staticmethod(reduce_value)

        buffer = io.BytesIO()
        MappingPickler(buffer).dump((*call, timeout_s))
        return SerializedJob(buffer.getvalue(), timeout_s, input_paths)


def compute_sha256(content: bytes) -> str:
    """Return the hexadecimal SHA-256 digest of `content`."""
    return hashlib.sha256(content).hexdigest()


def map_path(path: PurePath, path_map: dict[str, str]) -> str:
    """Replace the longest directory prefix of `path` that is a key of `path_map`, if any, with its value."""
    prefixes = [directory for directory in path_map if path.is_relative_to(directory)]
    if not prefixes:
        return str(path)
    prefix = max(prefixes, key=lambda directory: len(PurePath(directory).parts))
    return str(PurePosixPath(path_map[prefix], *path.relative_to(prefix).parts))


def find_missing_files(manifest: ModelManifest) -> list[int]:
    """Return the indices of the files of `manifest` that are missing from this machine's cache, or corrupt."""
    return [
        index
        for index, (path, digest) in enumerate(zip(manifest.to_local_pack().files, manifest.digests, strict=True))
        if not path.is_file() or compute_sha256(path.read_bytes()) != digest
    ]


def store_model_file(manifest: ModelManifest, index: int, content: bytes) -> None:
    """Cache `content` as file `index` of `manifest`. Raise PackError if its digest differs."""
    path = manifest.to_local_pack().files[index]
    if compute_sha256(content) != manifest.digests[index]:
        raise PackError(f"{path.name} changed after the daemon started")
    path.parent.mkdir(parents=True, exist_ok=True)
    with write_atomically(path) as temporary_path:  # Other workers on this machine may be writing the same file.
        temporary_path.write_bytes(content)


async def provision_worker(
    manifest: ModelManifest, directories: list[str], resource_name: str, thread_count: int, dask_worker: Any
) -> None:
    """Load the pack in one process for each thread, then give this worker the resource that tasks require.

    Args:
        manifest: The pack, whose files are already in the cache.
        directories: The values of `cluster_paths`, which must exist here.
        resource_name: The Dask resource, of which the worker gets `thread_count` units.
        thread_count: Number of threads of this worker.
        dask_worker: The `distributed.Worker`, which `Client.run` supplies. It evaluates the annotations to find this.

    Raises:
        PackError: CASTLIST_PACK names a different pack, or the pack cannot be loaded.
        SettingsError: One of `directories` does not exist.
    """
    pack_name, pinned_name = manifest.pack.name, os.environ.get("CASTLIST_PACK", "").strip()
    # The name of a custom pack is its directory, whose parent may differ between machines.
    if pinned_name and Path(pinned_name).name.lower() != Path(pack_name).name.lower():
        raise PackError(f"it has CASTLIST_PACK={pinned_name}, but the library uses the pack {pack_name}")
    for directory in directories:
        if not Path(directory).is_dir():
            raise SettingsError(f"the directory {directory} in cluster_paths does not exist there")
    # Worker processes inherit this. By default, numba writes into the installation or into ~/.cache/numba.
    os.environ.setdefault("NUMBA_CACHE_DIR", str(_get_cache_directory() / "numba"))
    job = SerializedJob(pickle.dumps((_warm_up_local_pack, (manifest,), WARM_UP_TIMEOUT_S)), WARM_UP_TIMEOUT_S, [])
    outcomes = await asyncio.gather(*(asyncio.to_thread(_run_job, job) for _ in range(thread_count)))
    for _, error in map(pickle.loads, outcomes):
        if error:
            raise PackError(f"it cannot load the pack {pack_name}: {error}")
    await dask_worker.set_resources(**{resource_name: thread_count})


def run_task(pickled_jobs: bytes) -> TaskResult:
    """Run a pickled list of `SerializedJob` in order, until TARGET_TASK_DURATION_S has elapsed.

    The list is pickled because Dask would otherwise search each of its items for futures.
    """
    start_s, outcomes = time.monotonic(), []
    for job in pickle.loads(pickled_jobs):
        outcomes.append(_run_job(job))
        if time.monotonic() - start_s > TARGET_TASK_DURATION_S:
            break
    return TaskResult(outcomes, time.monotonic() - start_s)


def _run_job(job: SerializedJob) -> bytes:
    try:
        process = _idle_processes.get_nowait()
    except Empty:
        process = WorkerProcess()
    try:
        for path in job.input_paths:
            if not Path(path).exists():
                raise UnreadableError(f"a cluster worker cannot access {path}: check its mounts and cluster_paths")
        return process.run_job(job.message, job.timeout_s)
    except CastlistError as error:
        return pickle.dumps((None, error))
    finally:
        _idle_processes.put(process)


def _get_cache_directory() -> Path:
    """Return the cache directory of a Dask worker, which reads no configuration file."""
    return Path(os.environ.get("CASTLIST_CACHE") or user_cache_path("castlist", appauthor=False)).expanduser()


def _unpickle_local_pack(pickled_manifest: bytes) -> PackSpec:
    manifest: ModelManifest = pickle.loads(pickled_manifest)
    return manifest.to_local_pack()


def _warm_up_local_pack(manifest: ModelManifest) -> None:
    pack = manifest.to_local_pack()
    pack.cache_directory.mkdir(parents=True, exist_ok=True)
    warm_up_pack(pack)
