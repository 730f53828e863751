"""Supervised child processes, for worker pools and live streams.

A child exchanges messages with its parent over pipes, is killed if a message is overdue, and exits with its parent.
`multiprocessing` would import the parent's main module again, start a resource tracker, and offer no way to set the
environment that BLAS reads at import. A plain interpreter also starts faster.
"""

import contextlib
import math
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from queue import SimpleQueue
from typing import IO, cast

from streamer.errors import WorkerKilledError, WorkerLostError

# Parallelism comes from the number of processes.
SINGLE_THREAD_ENVIRONMENT = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS", "OPENCV_FOR_THREADS_NUM"),
    "1",
)
WATCHDOG_INTERVAL_S = 0.25
# Time for a child to exit after it has closed its pipe.
EXIT_TIMEOUT_S = 1.0


class _MessageChannel:
    """Frames byte strings on a pair of pipes. Callers unpickle them, so a failure there leaves the pipe in sync."""

    def __init__(self, reader: IO[bytes], writer: IO[bytes]) -> None:
        self._reader = reader
        self._writer = writer
        self._write_lock = threading.Lock()

    def send_message(self, message: bytes) -> None:
        """Send `message`. If the peer has exited, discard it: the next read detects the exit."""
        with self._write_lock, contextlib.suppress(OSError, ValueError):
            pickle.dump(message, self._writer)
            self._writer.flush()

    def _read_message(self) -> bytes | None:
        """Return the next message, or None if the peer has exited."""
        try:
            return cast(bytes, pickle.load(self._reader))
        except EOFError, OSError, pickle.UnpicklingError:
            return None


class ChildProcess(_MessageChannel):
    """The parent's handle on `python -m module`, whose main function creates a `ParentChannel`.

    Args:
        module: Name of the child's main module.
        description: Subject of error messages, such as "worker process".
        pass_fds: File descriptors that the child inherits.
        default_environment: Variables that apply unless this process's environment has them.
    """

    def __init__(
        self,
        module: str,
        description: str,
        pass_fds: Sequence[int] = (),
        default_environment: Mapping[str, str] | None = None,
    ) -> None:
        environment = {**(default_environment or {}), **os.environ, **SINGLE_THREAD_ENVIRONMENT}
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", module],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            pass_fds=pass_fds,
            env={**environment, "PYTHONPATH": os.pathsep.join(sys.path)},
            process_group=0,  # The terminal's SIGINT must reach only the parent.
        )
        super().__init__(cast(IO[bytes], self._process.stdout), cast(IO[bytes], self._process.stdin))
        self._description = description
        self._has_timed_out = False
        self._deadline_s = math.inf
        threading.Thread(target=self._run_watchdog, name="castlist-watchdog", daemon=True).start()

    @property
    def is_alive(self) -> bool:
        """True until the child has exited."""
        return self._process.poll() is None

    def receive_message(self, timeout_s: float, request: bytes | None = None) -> bytes:
        """Return the child's next message. Only one thread at a time may call this.

        Args:
            timeout_s: Time after which the child is killed.
            request: A message to send first. The timeout covers it, since a write to a hung child can block.

        Raises:
            WorkerLostError: The child exited or timed out. It has been closed. WorkerKilledError if it got SIGKILL.
        """
        self._deadline_s = time.monotonic() + timeout_s
        try:
            if request is not None:
                self.send_message(request)
            message = self._read_message()
        finally:
            self._deadline_s = math.inf
        if message is not None:
            return message
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(EXIT_TIMEOUT_S)
        error_class = WorkerKilledError if self._process.returncode == -signal.SIGKILL else WorkerLostError
        self.close()
        if self._has_timed_out:
            raise WorkerLostError(f"the {self._description} hung and was killed after {timeout_s:g} s")
        raise error_class(f"the {self._description} crashed ({_format_exit_status(self._process.returncode)})")

    def kill(self) -> None:
        """Kill the child, from any thread. A pending `receive_message` raises WorkerLostError."""
        self._process.kill()

    def close(self) -> None:
        """Kill the child, wait for its exit and close its pipes."""
        self.kill()
        self._process.wait()
        self._reader.close()
        with self._write_lock, contextlib.suppress(OSError):
            self._writer.close()

    def _run_watchdog(self) -> None:
        while self._process.returncode is None:
            if time.monotonic() > self._deadline_s:
                self._has_timed_out = True
                self.kill()
            time.sleep(WATCHDOG_INTERVAL_S)


class ParentChannel(_MessageChannel):
    """The child's end of the pipes. The process exits as soon as the parent's end closes, even after SIGKILL."""

    def __init__(self) -> None:
        super().__init__(os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb"))
        os.dup2(2, 1)  # Output that a library prints must not corrupt the message stream.
        self._messages: SimpleQueue[bytes] = SimpleQueue()
        threading.Thread(target=self._read_until_closed, daemon=True).start()

    def receive_message(self) -> bytes:
        """Block until the parent sends a message, and return it."""
        return self._messages.get()

    def _read_until_closed(self) -> None:
        while (message := self._read_message()) is not None:
            self._messages.put(message)
        os._exit(0)


def _format_exit_status(return_code: int) -> str:
    if return_code >= 0:
        return f"exit status {return_code}"
    return signal.strsignal(-return_code) or f"signal {-return_code}"
