"""Byte streams that FFmpeg's demuxers read through a pipe: a named pipe, standard input, or the SRT relay."""

import math
import os
import select
import shutil
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, cast

from streamer.errors import UnavailableError

STOP_POLL_INTERVAL_S = 0.2


class PipeReader:
    """A file object for PyAV on `fd`. A read returns end of file when `stop_event` is set, or after `timeout_s`."""

    def __init__(self, fd: int, stop_event: threading.Event, timeout_s: float = math.inf) -> None:
        self._fd = fd
        self._stop_event = stop_event
        self._timeout_s = timeout_s

    def wait_until_readable(self) -> bool:
        """Return True as soon as a read would not block, or False on a stop or timeout."""
        deadline_s = time.monotonic() + self._timeout_s
        while not self._stop_event.is_set() and time.monotonic() < deadline_s:
            if select.select([self._fd], [], [], STOP_POLL_INTERVAL_S)[0]:
                return True
        return False

    def read(self, size: int) -> bytes:
        """Return at most `size` bytes."""
        return os.read(self._fd, size) if self.wait_until_readable() else b""


class NamedPipeReader(PipeReader):
    """Reads one writer's data, and closes at its end. The next writer then blocks in `open` instead of losing data."""

    def __init__(self, path: str, stop_event: threading.Event) -> None:
        # A blocking open would wait for a writer and ignore `stop_event`.
        super().__init__(os.open(path, os.O_RDONLY | os.O_NONBLOCK), stop_event)
        self._is_open = True

    def read(self, size: int) -> bytes:
        """Return at most `size` bytes, and close the pipe at end of file."""
        if self._is_open and (data := super().read(size)):
            return data
        self.close()
        return b""

    def close(self) -> None:
        """Close the pipe if it is open."""
        if self._is_open:
            self._is_open = False
            os.close(self._fd)


@contextmanager
def run_srt_relay(url: str, timeout_s: float) -> Iterator[int]:
    """Remux the video at `url` to MPEG-TS with the system's ffmpeg, and yield the file descriptor of its output.

    PyAV's FFmpeg is built without SRT. The URL is passed as a concat script on standard input, because other users
    can read a command line.

    Raises:
        UnavailableError: ffmpeg is not on PATH.
    """
    program = shutil.which("ffmpeg")
    if program is None:
        raise UnavailableError("SRT needs the ffmpeg program on PATH")
    escaped_url = url.replace("'", r"'\''")
    timeout_us = round(timeout_s * 1e6)
    # If the parent is killed, the timeouts end an idle relay, and the broken pipe ends an active one.
    options = {"analyzeduration": 500_000, "fpsprobesize": 0, "timeout": timeout_us, "listen_timeout": timeout_us}
    script = f"file '{escaped_url}'\n" + "".join(f"option {name} {value}\n" for name, value in options.items())
    arguments = (
        "-nostdin -loglevel quiet -protocol_whitelist pipe,fd,srt -format_whitelist concat,mpegts -analyzeduration 1"
        " -f concat -safe 0 -auto_convert 0 -i pipe:0 -map 0:v:0 -c copy -flush_packets 1 -f mpegts pipe:1"
    )
    with subprocess.Popen([program, *arguments.split()], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as relay:
        try:
            with cast(IO[bytes], relay.stdin) as stdin:
                stdin.write(script.encode())
            yield cast(IO[bytes], relay.stdout).fileno()
        finally:
            relay.kill()
