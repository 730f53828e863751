"""The Compose file and the systemd units."""

import json
import os
import re
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from streamer.settings import Settings
from tests.support.paths import PROJECT_ROOT
from tests.support.programs import require_conda_program, require_program

DEPLOY_DIRECTORY = PROJECT_ROOT / "deploy"


def run_compose_config(**variables):
    command = [
        require_conda_program("docker-compose"),
        "-f",
        DEPLOY_DIRECTORY / "compose.yaml",
        "config",
        "--format",
        "json",
    ]
    return subprocess.run(command, env={"PATH": os.environ["PATH"], **variables}, capture_output=True, text=True)


@pytest.fixture(scope="module")
def services():
    result = run_compose_config(MEDIA_FOLDER=str(DEPLOY_DIRECTORY), GRAFANA_PASSWORD="chosen")
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)["services"].values()


def test_compose_publishes_ports_on_loopback_only(services):
    assert {port["host_ip"] for service in services for port in service["ports"]} == {"127.0.0.1"}


def test_compose_bind_mounts_exist_and_are_read_only(services):
    mounts = [volume for service in services for volume in service["volumes"] if volume["type"] == "bind"]
    assert mounts
    assert all(mount["read_only"] and Path(mount["source"]).is_dir() for mount in mounts)


def test_compose_has_no_default_password():
    result = run_compose_config(MEDIA_FOLDER=str(DEPLOY_DIRECTORY))
    assert result.returncode != 0
    assert "GRAFANA_PASSWORD" in result.stderr


def test_deployment_files_use_only_existing_settings():
    texts = [path.read_text() for path in DEPLOY_DIRECTORY.rglob("*") if path.is_file()]
    setting_names = {name.lower() for text in texts for name in re.findall(r"CASTLIST_(\w+)", text)}
    assert setting_names
    assert setting_names <= Settings.model_fields.keys()


@pytest.mark.parametrize("name", ["castlist.service", "castlist-worker.service"])
def test_systemd_unit_is_valid_and_hardened(name, tmp_path):
    unit = tmp_path / name
    unit.write_text((DEPLOY_DIRECTORY / "systemd" / name).read_text().replace("/opt/castlist", sys.prefix))
    analyze = require_program("systemd-analyze")
    result = subprocess.run([analyze, "verify", unit], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    subprocess.run([analyze, "security", "--offline=true", "--threshold=25", unit], check=True, capture_output=True)


def test_daemon_notifies_systemd_when_ready_and_stopping(castlist, monkeypatch):
    address = f"castlist-test-{os.getpid()}"
    monkeypatch.setenv("NOTIFY_SOCKET", f"@{address}")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notify_socket:
        notify_socket.bind(f"\0{address}")
        notify_socket.settimeout(60)
        with castlist.start_daemon() as daemon:
            assert b"READY=1" in notify_socket.recv(1024)
            assert daemon.call("status")["daemon"]
        assert b"STOPPING=1" in notify_socket.recv(1024)
        assert daemon.process.returncode == 0
