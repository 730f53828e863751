"""The commands that the Makefile would run in a new clone."""

import os
import shutil
import subprocess

import pytest

from tests.support.paths import PROJECT_ROOT
from tests.support.programs import require_program


@pytest.fixture
def clone_directory(tmp_path):
    for name in ("Makefile", ".python-version", "pyproject.toml", "constraints.txt"):
        shutil.copy(PROJECT_ROOT / name, tmp_path)
    return tmp_path


def list_commands(clone_directory, target, **variables):
    command = [require_program("make"), "--dry-run", "--no-print-directory", target]
    environment = {"PATH": os.environ["PATH"], **variables}
    return subprocess.check_output(command, cwd=clone_directory, env=environment, text=True).splitlines()


def test_venv_environment_variable_does_not_select_the_cleared_directory(clone_directory):
    commands = list_commands(clone_directory, "run", VENV="/home/user/other-project")
    assert [command.split()[-1] for command in commands if "uv venv" in command] == [".venv"]


def test_latest_target_upgrades_its_own_environment_and_pins_the_shared_one(clone_directory):
    commands = [command for command in list_commands(clone_directory, "test-latest") if "uv pip install" in command]
    latest_commands = [command for command in commands if "--python .tools/latest" in command]
    assert {"--upgrade" in command for command in latest_commands} == {True}
    assert "--constraints constraints.txt" in next(command for command in commands if "--python .tools/otio" in command)
