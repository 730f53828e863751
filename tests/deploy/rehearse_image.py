"""Execute the Dockerfile's instructions without Docker: `python -m tests.deploy.rehearse_image`, as root on Linux.

It installs with the image's command. Then, as the image's user and with the image's environment, on a file system
that is read-only but for the volume and /tmp, it starts the daemon, runs the health check, and indexes a clip. The
daemon's network namespace has only loopback, so this also tests a first start where no model can be downloaded.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from streamer.demo_clip import write_demo_clip
from tests.support.daemon import wait_until
from tests.support.paths import PROJECT_ROOT

DOCKERFILE_LINES = (PROJECT_ROOT / "deploy" / "Dockerfile").read_text().replace("\\\n", "").splitlines()


def get_instructions(keyword):
    return [line.removeprefix(f"{keyword} ") for line in DOCKERFILE_LINES if line.startswith(f"{keyword} ")]


def install_package(root):
    """Run the build stage in `root`. The interpreter is copied, since the image's user may lack access to this one."""
    shutil.copytree(sys.base_prefix, root / "python", symlinks=True, ignore=shutil.ignore_patterns("site-packages"))
    (root / "src").mkdir()
    for *names, target in (line.split() for line in get_instructions("COPY") if not line.startswith("--from")):
        for name in names:
            copy = shutil.copytree if (PROJECT_ROOT / name).is_dir() else shutil.copy
            copy(PROJECT_ROOT / name, root / "src" / target)
    path = f"{root}/python/bin:{os.environ['PATH']}"
    command = get_instructions("RUN")[0].replace("/opt/castlist", f"{root}/castlist")
    subprocess.run(command, shell=True, cwd=root / "src", env=os.environ | {"PATH": path}, check=True)


def build_environment(root):
    pairs = (line.replace("$PATH", os.defpath).split("=", 1) for line in get_instructions("ENV"))
    relocated = {name: value.replace("/opt", str(root)).replace("/data", f"{root}/data") for name, value in pairs}
    return relocated | {"LD_LIBRARY_PATH": f"{root}/python/lib", "HF_HUB_OFFLINE": "1"}


def run_image(root):
    (user,) = get_instructions("USER")
    (root / "data").mkdir(mode=0o700)
    os.chown(root / "data", int(user), int(user))
    write_demo_clip(root / "clip.mp4")
    setpriv_command = ["setpriv", "--reuid", user, "--regid", user, "--clear-groups", "--no-new-privs"]
    sandbox_script = (
        f"ip link set lo up && mount --bind {root}/data {root}/data && mount -t tmpfs tmpfs /tmp"
        ' && mount -o remount,bind,ro / && exec "$@"'
    )
    start_command = json.loads(get_instructions("ENTRYPOINT")[0]) + json.loads(get_instructions("CMD")[0])
    launch_command = [
        shutil.which("unshare"),
        "--mount",
        "--net",
        "sh",
        "-c",
        sandbox_script,
        "sh",
        *setpriv_command,
        *start_command,
    ]
    variables = build_environment(root) | {"PATH": build_environment(root)["PATH"] + ":/usr/sbin"}
    with subprocess.Popen(launch_command, env=variables, cwd="/") as daemon:

        def run_in_container(*arguments):
            command = ["nsenter", "--target", str(daemon.pid), "--mount", "--net", *setpriv_command, *arguments]
            return subprocess.run(command, env=variables, capture_output=True, text=True)

        try:
            wait_until(lambda: (root / "data/library/endpoints.json").exists() or daemon.poll() is not None)
            assert "Read-only" in run_in_container("touch", f"{root}/castlist/x").stderr
            health_check = json.loads(re.search(r"CMD (.*)", get_instructions("HEALTHCHECK")[0])[1])
            wait_until(lambda: run_in_container(*health_check).returncode == 0, "the health check")
            assert run_in_container("castlist", "scan", f"{root}/clip.mp4").returncode == 0
            status = json.loads(run_in_container("castlist", "status", "--json").stdout)
            assert status["daemon"] and status["tracks"] > 0, status
        finally:
            daemon.terminate()
    assert daemon.returncode == 0
    print(f"healthy as user {user}; the pack {status['pack']} found {status['tracks']} tracks; stopped cleanly")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(dir="/var/tmp") as directory:
        Path(directory).chmod(0o755)
        install_package(Path(directory))
        run_image(Path(directory))
