"""Runs a task beside an indexer: that of a running daemon, or else one in this process."""

import logging
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple

from streamer.connection import open_library
from streamer.daemon import serve_library
from streamer.errors import DaemonGoneError
from streamer.indexing.mode import IndexingMode
from streamer.packs.download import ProgressCallback
from streamer.protocol.replies import Call, Progress
from streamer.service.dispatcher import Service
from streamer.settings import Settings

log = logging.getLogger(__name__)

_MIN_POLL_INTERVAL_S = 0.03
_MAX_POLL_INTERVAL_S = 1.0


def wait_until_indexed(
    call: Call, paths: list[str] | None = None, on_progress: Callable[[Progress], object] | None = None
) -> Progress:
    """Poll until the sources at `paths` (default: all) are indexed, and return the last `progress` reply.

    `on_progress` receives each earlier reply.
    """
    start_s = time.monotonic()
    while True:
        poll_start_s = time.monotonic()
        progress: Progress = call("progress", sources=paths)
        if progress["idle"]:
            return progress
        if on_progress:
            on_progress(progress)
        # Polling takes CPU time from the workers, so it is frequent only when it is cheap and the end is near.
        now_s = time.monotonic()
        done_fraction = progress["done_bytes"] / max(progress["size_bytes"], 1)
        remaining_s = (now_s - start_s) * (1 - done_fraction) / max(done_fraction, 0.2)
        poll_duration_s = now_s - poll_start_s
        time.sleep(min(_MIN_POLL_INTERVAL_S + remaining_s / 20 + 10 * poll_duration_s, _MAX_POLL_INTERVAL_S))


class ProgressReporter(NamedTuple):
    """How `run_with_indexer` reports its progress."""

    notify: Callable[[str], object]  # Receives a message if the lock file is unavailable for long.
    show_download: Callable[[], AbstractContextManager[ProgressCallback]]
    wait_until_indexed: Callable[[Call], object]


_SILENT_REPORTER = ProgressReporter(log.warning, lambda: nullcontext(lambda *_: None), wait_until_indexed)


def run_with_indexer[Result](
    settings: Settings,
    task: Callable[[Call], Result],
    enqueue_files: Callable[[Call], object] | None = None,
    reporter: ProgressReporter = _SILENT_REPORTER,
) -> Result:
    """Run `task` while an indexer is running, in the process that serves the library or else in this one.

    If that process exits, this one takes over and starts again, so both callbacks must be idempotent.

    Args:
        settings: Selects the library.
        task: Its result is returned.
        enqueue_files: Called before `task`. If it is given, an indexer in this process handles every queued file, and
            not only the sources that `task` adds.
        reporter: Shows the progress of everything but `task`.
    """
    mode = IndexingMode.ALL_QUEUED if enqueue_files else IndexingMode.NEW_SOURCES
    while True:
        try:
            with open_library(settings, create=True, notify=reporter.notify) as connection:
                if enqueue_files:
                    enqueue_files(connection.call)
                if isinstance(connection, Service):
                    return _run_with_local_indexer(connection, mode, task, reporter)
                return task(connection.call)
        except DaemonGoneError:
            time.sleep(_MAX_POLL_INTERVAL_S)


def _run_with_local_indexer[Result](
    service: Service, mode: IndexingMode, task: Callable[[Call], Result], reporter: ProgressReporter
) -> Result:
    # A switch from the fallback pack queues every file of the library, and the command waits for those too.
    with serve_library(service, mode, reporter.show_download()) as upgrade:
        with reporter.show_download() as progress:
            upgrade.wait_for_download(progress)
        if upgrade.has_switched:
            reporter.wait_until_indexed(service.call)
        result = task(service.call)
        upgrade.close()
        if upgrade.has_switched:
            reporter.wait_until_indexed(service.call)
        return result
