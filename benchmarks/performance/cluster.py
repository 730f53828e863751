"""The overhead of Dask: two daemons index the same files, with two local workers and with two Dask workers.

The daemons alternate, so that drift in the machine's speed affects both. The scheduler runs on the same cores.
Time runs from adding the files until the daemon is idle.
"""

import tempfile
import time
from contextlib import suppress
from pathlib import Path
from statistics import median
from typing import NamedTuple

import psutil

from benchmarks.common.libraries import create_temporary_library
from benchmarks.common.measurement import list_process_tree, read_cpu_time_s
from benchmarks.common.paths import DATA_DIRECTORY
from benchmarks.common.reporting import Row, print_table
from tests.support.daemon import Daemon, wait_until
from tests.support.dask_cluster import run_cluster

WORKER_COUNT = 2
ROUND_COUNT = 3
WORKLOADS = {
    "Videos": [DATA_DIRECTORY / "video"],
    "Short clips": [DATA_DIRECTORY / "signers"],
    "Small photos": sorted((DATA_DIRECTORY / "cfp").glob("*"))[:25],
}


class Deployment(NamedTuple):
    """A daemon, and the root processes whose CPU time counts toward it."""

    daemon: Daemon
    pids: list[int]

    def sum_cpu_time_s(self) -> float:
        """Return the CPU time of the root processes and their descendants."""
        total_s = 0.0
        for process in (process for pid in self.pids for process in list_process_tree(pid)):
            with suppress(psutil.NoSuchProcess):
                total_s += read_cpu_time_s(process)
        return total_s


class IndexingResult(NamedTuple):
    """The cost and the output of indexing one workload."""

    wall_s: float
    cpu_s: float
    track_count: int


def measure_indexing(deployment: Deployment, directories: list[Path]) -> IndexingResult:
    """Index `directories`, then remove them from the library."""
    daemon = deployment.daemon
    start_s, start_cpu_s = time.perf_counter(), deployment.sum_cpu_time_s()
    for directory in directories:
        daemon.client.add(directory)
    track_count = daemon.wait_until_idle()["tracks"]
    result = IndexingResult(time.perf_counter() - start_s, deployment.sum_cpu_time_s() - start_cpu_s, track_count)
    for directory in directories:
        daemon.call("remove", source=str(directory))
    daemon.wait_until_idle()
    return result


def compare_deployments(workload: str, deployments: list[Deployment]) -> Row:
    """Return the median results of the local and the Dask deployment, in that order, on `workload`."""
    rounds = [[measure_indexing(target, WORKLOADS[workload]) for target in deployments] for _ in range(ROUND_COUNT)]
    local, dask = (
        IndexingResult._make(map(median, zip(*results, strict=True))) for results in zip(*rounds, strict=True)
    )
    overheads = f"{dask.wall_s / local.wall_s - 1:+.0%}", f"{dask.cpu_s / local.cpu_s - 1:+.0%}"
    track_counts = f"{local.track_count} and {dask.track_count}"
    return [workload, f"{local.wall_s:.1f}", f"{dask.wall_s:.1f}", *overheads, track_counts]


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as directory,
        run_cluster(Path(directory), WORKER_COUNT) as cluster,
        create_temporary_library(workers=WORKER_COUNT) as local_castlist,
        create_temporary_library(workers=WORKER_COUNT, cluster=cluster.address) as dask_castlist,
        local_castlist.start_daemon() as local_daemon,
        dask_castlist.start_daemon() as dask_daemon,
    ):
        wait_until(lambda: cluster.count_provisioned_workers() == WORKER_COUNT)
        deployments = [
            Deployment(local_daemon, [local_daemon.process.pid]),
            Deployment(dask_daemon, [process.pid for process in [dask_daemon.process, *cluster.processes]]),
        ]
        for deployment in deployments:
            measure_indexing(deployment, [DATA_DIRECTORY / "photos"])  # Warm-up.
        header = ["Files", "Local, s", "Dask, s", "Wall time overhead", "CPU time overhead", "Tracks"]
        print_table(header, (compare_deployments(workload, deployments) for workload in WORKLOADS))


if __name__ == "__main__":
    main()
