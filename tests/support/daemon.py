"""Runs the installed `castlist` command, as a single command or as a daemon."""

import json
import os
import shutil
import subprocess
import sys
import time
import urllib.request
from contextlib import contextmanager
from pathlib import Path

from streamer.client import Client
from streamer.endpoints import read_endpoints

EXECUTABLE = shutil.which("castlist", path=Path(sys.executable).parent) or "castlist"
DEFAULT_TIMEOUT_S = 180
STOP_TIMEOUT_S = 60
POLL_INTERVAL_S = 0.05


def wait_until(condition, description="the condition", timeout_s=DEFAULT_TIMEOUT_S):
    """Poll `condition()` and return its first truthy value. `timeout_s` only keeps a broken test from hanging."""
    deadline_s = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline_s, f"timed out after {timeout_s} s waiting for {description}"
        time.sleep(POLL_INTERVAL_S)
    return value


class Daemon:
    """A `castlist run` process, and a client of it."""

    def __init__(self, process, library, log_path):
        self.process, self.library, self._log_path = process, library, log_path
        self.client = Client(library)
        self.call = self.client.call

    @property
    def endpoints(self):
        return read_endpoints(self.library)

    @property
    def token(self):
        return (self.library / "token").read_text().strip()

    @property
    def log(self):
        """Standard output and standard error so far."""
        return self._log_path.read_text(errors="replace")

    def get_metrics(self):
        """Return the text of `/metrics`."""
        with urllib.request.urlopen(f"{self.endpoints['http']}/metrics") as response:
            return response.read().decode()

    def wait_until_idle(self):
        """Return the first `status` reply whose `idle` is true."""
        return wait_until(lambda: (status := self.call("status"))["idle"] and status, "the daemon to be idle")

    def stop(self):
        """Send SIGTERM and return the exit code."""
        self.client.close()
        self.process.terminate()
        try:
            return self.process.wait(STOP_TIMEOUT_S)
        finally:
            self.process.kill()


class Castlist:
    """Runs commands on one library. Keyword arguments are settings, passed in the environment; None unsets one."""

    def __init__(self, library, **settings):
        self.library, self.settings = Path(library), settings

    def build_environment(self, **settings):
        variables = {f"CASTLIST_{key.upper()}": value for key, value in (self.settings | settings).items()}
        return {name: str(value) for name, value in (os.environ | variables).items() if value is not None}

    def build_command(self, *arguments):
        return [EXECUTABLE, *map(str, arguments), "--library", str(self.library)]

    def run(self, *arguments, check=True, stdin="", **settings):
        """Run a command and return its `CompletedProcess`. With `check`, assert that it exits with 0."""
        result = subprocess.run(
            self.build_command(*arguments),
            env=self.build_environment(**settings),
            input=stdin,
            capture_output=True,
            encoding="utf-8",
        )
        assert not check or result.returncode == 0, result.stderr
        return result

    def run_json(self, *arguments, **settings):
        """Run a command with `--json` and return its parsed output."""
        return json.loads(self.run(*arguments, "--json", **settings).stdout)

    def export_sources(self):
        """Return the `sources` of the JSON export."""
        return json.loads(self.run("export", "--format", "json").stdout)["sources"]

    @contextmanager
    def start_daemon(self, *arguments, **settings):
        """Start `castlist run`, yield its `Daemon` once it accepts requests, and stop it on exit."""
        log_path = self.library.with_name(f"{self.library.name}.log")
        (self.library / "endpoints.json").unlink(missing_ok=True)
        with log_path.open("ab") as log_file:
            process = subprocess.Popen(
                self.build_command("run", *arguments),
                env=self.build_environment(**{"http_port": 0} | settings),
                stdin=subprocess.DEVNULL,
                stdout=log_file,
                stderr=log_file,
            )
        daemon = Daemon(process, self.library, log_path)
        try:
            wait_until(lambda: daemon.endpoints or process.poll() is not None, "the daemon to start")
            assert process.poll() is None, daemon.log
            yield daemon
        finally:
            daemon.stop()
