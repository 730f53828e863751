"""A Dask scheduler and workers, started with the commands in docs/cluster.md."""

import itertools
import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import distributed

from tests.support.daemon import wait_until
from tests.support.network import find_free_port, is_listening, isolate_network
from tests.support.paths import PROJECT_ROOT

# Without a host, Dask determines its address by opening a socket to a public one.
LOOPBACK_OPTIONS = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


class DaskCluster:
    """The processes of one cluster. `tls_files` is (CA certificate, certificate, key)."""

    def __init__(self, directory, tls_files=None):
        self.directory = directory
        self.port = find_free_port()
        self.protocol = "tls" if tls_files else "tcp"
        self.address = f"{self.protocol}://127.0.0.1:{self.port}"
        self.tls_options = []
        if tls_files:
            self.tls_options = ["--tls-ca-file", tls_files[0], "--tls-cert", tls_files[1], "--tls-key", tls_files[2]]
        self.processes = []
        self.workers = {}  # By name.
        self._names = map("worker-{}".format, itertools.count())

    def start_scheduler(self):
        self.scheduler = self._start_process("scheduler", "--port", str(self.port), "--protocol", self.protocol)

    def wait_for_scheduler(self):
        wait_until(lambda: is_listening(self.port))

    def start_worker(self, **environment):
        name = next(self._names)
        options = ["--name", name, "--nthreads", "1", "--no-nanny", "--local-directory", self.directory]
        self.workers[name] = self._start_process("worker", self.address, *options, **environment)
        return self.workers[name]

    def count_provisioned_workers(self):
        with distributed.Client(self.address, set_as_default=False) as client:
            return sum(bool(worker["resources"]) for worker in client.scheduler_info()["workers"].values())

    def list_busy_workers(self):
        """Return the names of the workers that have a task."""
        with distributed.Client(self.address, set_as_default=False) as client:
            workers = client.scheduler_info()["workers"]
            return [workers[address]["name"] for address, keys in client.processing().items() if keys]

    def kill_all(self):
        self.workers.clear()
        while self.processes:
            process = self.processes.pop(0)
            process.kill()
            process.wait()

    def _start_process(self, *arguments, **environment):
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("CASTLIST_")}
        defaults = {"PYTHONPATH": str(PROJECT_ROOT), "CASTLIST_CACHE": str(self.directory / "cache")}
        defaults["DASK_CONFIG"] = str(PROJECT_ROOT / "deploy" / "dask.yaml")
        with (self.directory / "dask.log").open("ab") as log:
            command = [Path(sys.executable).with_name("dask"), *arguments, *LOOPBACK_OPTIONS, *self.tls_options]
            self.processes.append(subprocess.Popen(command, stderr=log, env=inherited | defaults | environment))
        return self.processes[-1]


@contextmanager
def run_cluster(directory, worker_count, tls_files=None):
    """Yield a running `DaskCluster` in an isolated network, and kill its processes afterward."""
    with isolate_network():
        cluster = DaskCluster(directory, tls_files)
        try:
            cluster.start_scheduler()
            for _ in range(worker_count):
                cluster.start_worker()
            cluster.wait_for_scheduler()
            yield cluster
        finally:
            cluster.kill_all()
