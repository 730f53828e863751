"""Test jobs, in a module that worker processes can import."""

import ctypes
import os
import sys
import time
from pathlib import Path

from streamer.errors import UnreadableError


class NoAudioError(UnreadableError):
    """A subclass that is defined outside `streamer.errors`."""


def crash_process():
    os._exit(7)


def raise_error(error_class=UnreadableError):
    raise error_class("not a video")


def write_pid_and_sleep(path):
    Path(f"{path}.part").write_text(str(os.getpid()))
    Path(f"{path}.part").rename(path)
    time.sleep(600)


def hang_with_gil():
    ctypes.PyDLL(None).sleep(600)


def print_to_stdout():
    print("output", flush=True)
    return "result"


def list_imported_modules():
    return set(sys.modules)


def read_inputs(path, pack_spec):
    return path, path.read_bytes(), [(model_path.name, model_path.read_bytes()) for model_path in pack_spec.files]
