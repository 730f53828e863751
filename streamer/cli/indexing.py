"""Runs the indexer for a command, or uses that of a running daemon, and shows its progress."""

import sys
import time
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from typing import NoReturn

from streamer import scanning
from streamer.cli.connection import open_library
from streamer.cli.output import format_count, print_notice, print_output
from streamer.cli.progress import ProgressBar, show_download_progress
from streamer.daemon import run_daemon
from streamer.errors import CastlistError, ConflictError
from streamer.protocol.replies import Call, Progress, Status
from streamer.service.dispatcher import Service
from streamer.settings import Settings

_STATUS_POLL_INTERVAL_S = 1.0


def run_until_interrupted(settings: Settings, add_sources: Callable[[Call], object]) -> None:
    """Run the daemon until SIGINT or SIGTERM. `add_sources` is called before clients can connect.

    Raises:
        ConflictError: Another process serves the library.
    """
    with open_library(settings, create=True) as service:
        if not isinstance(service, Service):
            raise ConflictError(
                f"another castlist already has {settings.library} open; `castlist add` gives it sources"
            )
        with (
            suppress(KeyboardInterrupt),
            run_daemon(service, show_download_progress(), partial(add_sources, service.call)) as page_url,
        ):
            print_output(f"castlist is running. Open {page_url}")
            _show_daemon_progress(service)


def run_with_indexer[Result](
    settings: Settings, task: Callable[[Call], Result], enqueue_files: Callable[[Call], object] | None = None
) -> Result:
    """Call `scanning.run_with_indexer`, with progress bars."""
    reporter = scanning.ProgressReporter(print_notice, show_download_progress, wait_until_indexed)
    return scanning.run_with_indexer(settings, task, enqueue_files, reporter)


def index_queued_files(settings: Settings, enqueue_files: Callable[[Call], object]) -> None:
    """Call `enqueue_files`, wait until no file of the library is queued, and print a summary."""

    def wait_and_summarize(call: Call) -> None:
        failed_count = wait_until_indexed(call)["failed_files"]
        status = call("status")
        track_summary = f"{format_count(status['tracks'], 'track')}, {status['named_tracks']:,} named"
        print_output(f"The library uses {status['pack']}: {track_summary}.")
        if failed_count:
            print_notice(f"{format_count(failed_count, 'source')} could not be read: castlist sources --state failed")

    run_with_indexer(settings, wait_and_summarize, enqueue_files)


def wait_until_indexed(call: Call, paths: list[str] | None = None) -> Progress:
    """Show a progress bar until the sources at `paths` (default: all) are indexed. Return the last `progress` reply."""
    with closing(ProgressBar()) as bar:

        def update_bar(progress: Progress) -> None:
            label = f"Indexing: {progress['done_files']:,} of {progress['files']:,} files"
            bar.update(label, progress["done_bytes"], progress["size_bytes"])

        return scanning.wait_until_indexed(call, paths, update_bar)


def _show_daemon_progress(service: Service) -> NoReturn:
    """Show a bar for the files that were added since the indexer was last idle."""
    with closing(ProgressBar()) as bar:
        baseline: Status | None = None
        while True:
            time.sleep(_STATUS_POLL_INTERVAL_S)
            if not sys.stderr.isatty() or service.settings.log_format != "text":
                continue
            with suppress(CastlistError):
                status: Status = service.call("status")
                baseline = baseline or status
                if pending_count := status["sources"].get("queued", 0) + status["sources"].get("indexing", 0):
                    done_bytes = status["indexed_bytes"] - baseline["indexed_bytes"]
                    label = f"Indexing: {format_count(pending_count, 'file')} to go"
                    bar.update(label, done_bytes, done_bytes + status["queued_bytes"])
                else:
                    bar.close()
                    baseline = status
