"""ONNX Runtime sessions with no silent fallback to the CPU, and the disk cache of optimized models."""

import contextlib
import io
import os
import re
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import onnxruntime as ort
from filelock import FileLock

from streamer.errors import PackError
from streamer.files import write_atomically
from streamer.packs.interface import CPU_PROVIDER

_LOG_SEVERITY_ERROR = 3
_STDERR_DESCRIPTOR = 2
# Color codes, rows of asterisks, the prefix of a log record, and the source location before a status.
_LOG_DECORATION = re.compile(r"\x1b\[[\d;]*m|\*{3,}|\S+ \S+ \[\w:onnxruntime:.*?\](?:.*\[ONNXRuntimeError\] : \d+ :)?")


def create_session(model_path: Path, providers: Sequence[str]) -> ort.InferenceSession:
    """Open a single-threaded session on `model_path`; parallelism comes from the worker processes.

    Raises:
        PackError: One of `providers` is unavailable, or the first is not the CPU and the CPU would run the whole model.
    """
    if missing_providers := set(providers) - set(ort.get_available_providers()):
        available = ", ".join(ort.get_available_providers())
        raise PackError(f"ONNX Runtime has no provider {min(missing_providers)}; it has {available}")
    options = ort.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = _LOG_SEVERITY_ERROR
    if providers[0] == CPU_PROVIDER:
        session = ort.InferenceSession(str(model_path), options, providers=list(providers))
    else:
        session = _create_accelerated_session(model_path, options, providers)
    session.disable_fallback()  # Otherwise a provider error in `run` moves the session to the CPU.
    return session


def cache_model(path: Path, build_model: Callable[[], bytes]) -> Path:
    """Write the result of `build_model` to `path` unless it exists, and return `path`. Safe across processes."""
    if path.exists():
        return path
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_suffix(".lock")):
            if not path.exists():
                with write_atomically(path) as temporary_path:
                    temporary_path.write_bytes(build_model())
    except OSError as error:
        raise PackError(f"cannot write the optimized model {path}: {error.strerror}") from error
    return path


def _create_accelerated_session(
    model_path: Path, options: ort.SessionOptions, providers: Sequence[str]
) -> ort.InferenceSession:
    options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    # ONNX Runtime does not raise when a provider fails to start: the cause is only in its output.
    with _capture_output() as output:
        session = ort.InferenceSession(str(model_path), options, providers=list(providers))
    if any(subgraph.ep_name != CPU_PROVIDER for subgraph in session.get_provider_graph_assignment_info()):
        sys.stderr.write(output.getvalue())
        return session
    if providers[0] in session.get_providers():
        cause = f"it supports no operator of {model_path.name}"
    else:
        cause = " ".join(_LOG_DECORATION.sub("", output.getvalue()).split()).rstrip(".") or "it did not start"
    raise PackError(
        f"{providers[0]} would fall back to the CPU: {cause}. To run on the CPU, set providers to {CPU_PROVIDER}"
    )


@contextlib.contextmanager
def _capture_output() -> Iterator[io.StringIO]:
    """Yield a buffer that, after the block, holds what native code wrote to stderr and then what Python printed."""
    output, printed = io.StringIO(), io.StringIO()
    with tempfile.TemporaryFile() as native_log, contextlib.redirect_stdout(printed):
        original_descriptor = os.dup(_STDERR_DESCRIPTOR)
        os.dup2(native_log.fileno(), _STDERR_DESCRIPTOR)
        try:
            yield output
        finally:
            os.dup2(original_descriptor, _STDERR_DESCRIPTOR)
            os.close(original_descriptor)
        native_log.seek(0)
        output.write(native_log.read().decode(errors="replace") + printed.getvalue())
