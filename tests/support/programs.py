"""Locates external programs. A test that needs a missing program is skipped."""

import shutil
import subprocess

import pytest
from filelock import FileLock

from tests.support.paths import PROJECT_ROOT

TOOLS_DIRECTORY = PROJECT_ROOT / ".tools"


def require_program(name):
    """Return the path of the program `name` on PATH."""
    return shutil.which(name) or pytest.skip(f"needs {name} on PATH")


def require_conda_program(name):
    """Return the path of the program `name`. If it is not on PATH, install it from conda-forge on first use."""
    prefix = TOOLS_DIRECTORY / name
    path = prefix / "bin" / name
    with FileLock(TOOLS_DIRECTORY / f"{name}.lock"):
        if not (shutil.which(name) or path.exists()) and shutil.which("micromamba"):
            subprocess.run(["micromamba", "create", "-qy", "--prefix", prefix, "-c", "conda-forge", name])
    return shutil.which(name) or shutil.which(path) or pytest.skip(f"needs {name}, or micromamba to install it")
