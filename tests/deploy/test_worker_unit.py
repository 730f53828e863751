"""The worker unit's command, in a namespace whose host name maps to 127.0.1.1, as on Debian and Ubuntu."""

import os
import re
import shlex
import socket
import subprocess
import sys
from contextlib import ExitStack
from urllib.parse import urlsplit

import distributed

from tests.support.certificates import create_cluster_certificate
from tests.support.daemon import wait_until
from tests.support.network import require_network_namespace
from tests.support.paths import PROJECT_ROOT
from tests.support.programs import require_program

HEAD_IP, WORKER_IP, WORKER_HOSTNAME = "10.0.0.1", "10.0.0.2", "worker"
SCHEDULER = f"tls://{HEAD_IP}:8786"


def read_unit_command(config_directory):
    """Return the arguments of ExecStart, expanded as systemd would expand them."""
    unit = (PROJECT_ROOT / "deploy/systemd/castlist-worker.service").read_text().replace("\\\n", "")
    command = re.search(r"^ExecStart=(.*)", unit, re.M)[1].replace("${SCHEDULER}", SCHEDULER)
    command = command.replace("/opt/castlist", sys.prefix).replace("/etc/castlist", str(config_directory))
    return shlex.split(command.replace("%H", WORKER_HOSTNAME))


def test_scheduler_reaches_worker_whose_host_name_maps_to_loopback(tmp_path):
    for program in ("ip", "unshare", "nsenter", "mount", "hostname"):
        require_program(program)
    certificate, key = map(str, create_cluster_certificate(tmp_path))
    (tmp_path / "ca.pem").symlink_to(certificate)
    (tmp_path / "hosts").write_text(f"127.0.0.1 localhost\n127.0.1.1 {WORKER_HOSTNAME}\n")
    scheduler_command = [f"{sys.prefix}/bin/dask", "scheduler", "--protocol", "tls", "--host", HEAD_IP]
    scheduler_command += ["--tls-ca-file", certificate, "--tls-cert", certificate, "--tls-key", key]
    scheduler_command += ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    security = distributed.Security(
        require_encryption=True, tls_ca_file=certificate, tls_client_cert=certificate, tls_client_key=key
    )
    with require_network_namespace() as head_namespace, ExitStack() as stack:
        head_setup = f"""ip link add head0 type veth peer name worker0
            ip address add {HEAD_IP}/24 dev head0
            ip link set head0 up"""
        worker_setup = f"""nsenter --net={head_namespace} ip link set worker0 netns $$
            ip address add {WORKER_IP}/24 dev worker0
            ip link set worker0 up
            ip link set lo up
            hostname {WORKER_HOSTNAME}
            mount --bind hosts /etc/hosts
            exec {shlex.join(read_unit_command(tmp_path))}"""
        subprocess.run(["sh", "-ec", head_setup], check=True)
        for command in (scheduler_command, ["unshare", "--net", "--uts", "--mount", "sh", "-ec", worker_setup]):
            process = subprocess.Popen(command, cwd=tmp_path, env=os.environ | {"TMPDIR": str(tmp_path)})
            stack.enter_context(process)
            stack.callback(process.kill)
        client = stack.enter_context(distributed.Client(SCHEDULER, security=security, timeout=60, set_as_default=False))
        (address,) = wait_until(client.nthreads, "the worker to register")
        assert (urlsplit(address).scheme, urlsplit(address).hostname) == ("tls", WORKER_IP)
        assert client.run(socket.gethostname) == {address: WORKER_HOSTNAME}
        assert client.run(socket.gethostbyname, WORKER_HOSTNAME) == {address: "127.0.1.1"}
