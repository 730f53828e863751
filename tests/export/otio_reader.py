"""Calls OpenTimelineIO, the independent reader of timelines, in the interpreter that `make test` installs it in."""

import json
import subprocess
from pathlib import Path

import pytest

from tests.support.paths import PROJECT_ROOT

OTIO_ENVIRONMENT = PROJECT_ROOT / ".tools/otio"
SCRIPT_PATH = Path(__file__).with_name("otio_script.py")


def call_otio(function_name, **arguments):
    """Call a function of otio_script.py. `arguments` and the result are passed as JSON."""
    if not (OTIO_ENVIRONMENT / "installed").exists():
        pytest.skip(f"needs OpenTimelineIO in {OTIO_ENVIRONMENT}: run `make .tools/otio/installed`")
    command = [OTIO_ENVIRONMENT / "bin/python", "-I", SCRIPT_PATH, function_name]
    return json.loads(
        subprocess.run(command, input=json.dumps(arguments).encode(), stdout=subprocess.PIPE, check=True).stdout
    )
