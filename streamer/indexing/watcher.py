"""Walks directories, subscribes to their file system notifications, and detects when a drive is mounted or removed."""

import logging
import queue
import threading
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import watchfiles

from streamer.errors import CastlistError
from streamer.hints.sidecars import get_media_path_prefix
from streamer.indexing.ingest import Ingestor
from streamer.indexing.misreads import MisreadChecker
from streamer.indexing.reconciler import Reconciler
from streamer.indexing.retry import STORAGE_RETRY_DELAY_S, is_transient
from streamer.library import source_states, sources
from streamer.library.database import Database

log = logging.getLogger(__name__)

POLL_INTERVAL_S = 1.0
NOTIFICATION_DEBOUNCE_MS = 500
# The first timeout of the notification loop signals that it is listening.
NOTIFICATION_TIMEOUT_MS = 100

type _Task = Callable[[], object]


def _read_directory_id(directory: str) -> tuple[int, int] | None:
    """Return the device and inode of `directory`, or None. A deletion, a mount or an unmount changes the result."""
    try:
        stat_result = Path(directory).stat()
    except OSError:
        return None
    return stat_result.st_dev, stat_result.st_ino


class _Subscription:
    """File system notifications for one directory tree.

    The constructor returns once it is listening, so a walk that starts afterwards misses no change.

    Args:
        directory: The root of the tree.
        on_changes: Called on a background thread with each set of changed paths.
        rescan_s: The setting of the same name, for the warning that notifications are unavailable.
    """

    def __init__(self, directory: str, on_changes: Callable[[set[str]], None], rescan_s: float) -> None:
        self._directory = directory
        self._on_changes = on_changes
        self._rescan_s = rescan_s
        self._directory_id = _read_directory_id(directory)
        self._stop_event = threading.Event()
        self._started_event = threading.Event()
        self._has_failed = False
        threading.Thread(target=self._receive_notifications, name="notifications", daemon=True).start()
        self._started_event.wait()

    @property
    def is_stale(self) -> bool:
        """Whether the subscription failed after it started, or its directory has been replaced."""
        return self._has_failed or _read_directory_id(self._directory) != self._directory_id

    def close(self) -> None:
        """Stop listening, without waiting for the thread."""
        self._stop_event.set()

    def _receive_notifications(self) -> None:
        try:
            for changes in watchfiles.watch(
                self._directory,
                watch_filter=None,
                debounce=NOTIFICATION_DEBOUNCE_MS,
                rust_timeout=NOTIFICATION_TIMEOUT_MS,
                yield_on_timeout=True,
                stop_event=self._stop_event,
                ignore_permission_denied=True,
            ):
                self._started_event.set()
                if changes:
                    self._on_changes({path for _, path in changes})
        except (OSError, RuntimeError, ValueError) as error:
            # A file name that is not valid Unicode ends a running subscription. A new one and a walk recover from that.
            self._has_failed = self._started_event.is_set()
            if not self._has_failed and self._directory_id:
                log.warning(
                    "cannot watch directory %s: %s; rescanning every rescan_s=%g seconds",
                    *(self._directory, error, self._rescan_s),
                )
        finally:
            self._started_event.set()


class DirectoryWatcher:
    """Runs the reconciler's tasks on one thread: on request, on a notification, and periodically.

    Args:
        database: The library.
        reconciler: Executes the tasks.
        ingestor: Records the failure of an unreadable directory.
        misread_checker: Checks the files of an upgraded library, at the start and when a walk finds them again.
        stop_event: Ends `run`.
        rescan_s: Interval between walks of a watched directory, in seconds.
        watch: If False, a directory is walked only on request.
    """

    def __init__(
        self,
        database: Database,
        reconciler: Reconciler,
        ingestor: Ingestor,
        misread_checker: MisreadChecker,
        stop_event: threading.Event,
        *,
        rescan_s: float,
        watch: bool,
    ) -> None:
        self._database = database
        self._reconciler = reconciler
        self._ingestor = ingestor
        self._misread_checker = misread_checker
        self._stop_event = stop_event
        self._rescan_s = rescan_s
        self._watch = watch
        self._tasks: queue.Queue[_Task] = queue.Queue()
        self._subscriptions: dict[str, _Subscription] = {}
        self._last_walk_times_s: dict[str, float] = {}
        self._tasks.put(partial(misread_checker.check_files, "/"))

    @property
    def is_idle(self) -> bool:
        """Whether no task is queued or running."""
        return not self._tasks.unfinished_tasks

    def request_walk(self, directory: str, *, retry: bool = False) -> None:
        """Schedule a walk of the added `directory`. With `retry`, its failed files are queued again."""
        self._last_walk_times_s[directory] = time.monotonic()
        self._tasks.put(partial(self._walk_directory, directory, retry))

    def request_text_refresh(self, prefix: str) -> None:
        """Schedule a refresh of the texts and face regions of the indexed files whose paths start with `prefix`."""
        self._tasks.put(partial(self._reconciler.refresh_metadata, prefix))

    def request_outdated_refresh(self) -> None:
        """Schedule a refresh of the dates and face regions of the files that an earlier library format stored."""
        self._tasks.put(partial(self._reconciler.refresh_outdated_files, "/"))

    def wake(self) -> None:
        """Make `run` check `stop_event` immediately."""
        self._tasks.put(lambda: None)

    def run(self) -> None:
        """Execute tasks until `stop_event` is set."""
        last_poll_s = time.monotonic()
        while not self._stop_event.is_set():
            if self._watch and time.monotonic() - last_poll_s >= POLL_INTERVAL_S:
                self._run_task(self._poll_directories)
                last_poll_s = time.monotonic()
            try:
                task = self._tasks.get(timeout=POLL_INTERVAL_S)
            except queue.Empty:
                continue
            # A task stays unfinished while the disk is full, so that the library does not report that it is idle.
            while not self._run_task(task) and not self._stop_event.wait(STORAGE_RETRY_DELAY_S):
                pass
            self._tasks.task_done()
        for subscription in self._subscriptions.values():
            subscription.close()

    def _run_task(self, task: _Task) -> bool:
        """Run `task`. Return False if it raised a transient error and should be retried."""
        try:
            task()
        except Exception as error:
            if is_transient(error):
                return False
            # Stopping the indexer aborts a job that reads face regions.
            if not self._stop_event.is_set():
                log.error("cannot list files: %s", error, exc_info=not isinstance(error, CastlistError))
        return True

    def _list_watched_directories(self) -> set[str]:
        with self._database.transaction() as tx:
            return {directory.path for directory in sources.list_directories(tx) if directory.is_watched}

    def _poll_directories(self) -> None:
        """Close obsolete subscriptions. When idle, walk each directory that has none or is due for a rescan."""
        directories = self._list_watched_directories()
        for directory in self._subscriptions.keys() - directories:
            self._subscriptions.pop(directory).close()
        if not self.is_idle:
            return
        for directory in directories:
            if directory in self._subscriptions and self._subscriptions[directory].is_stale:
                self._subscriptions.pop(directory).close()
            next_walk_s = self._last_walk_times_s.get(directory, 0) + self._rescan_s
            if directory not in self._subscriptions or time.monotonic() > next_walk_s:
                self.request_walk(directory)

    def _walk_directory(self, directory: str, retry: bool) -> None:
        with self._database.transaction() as tx:
            source = sources.find_source(tx, directory)
        if source is None:
            return
        if self._watch and source.is_watched and directory not in self._subscriptions:
            on_changes = partial(self._request_sync, directory)
            self._subscriptions[directory] = _Subscription(directory, on_changes, self._rescan_s)
        error = self._reconciler.sync_path(directory, directory, retry=retry)
        self._misread_checker.check_files(directory)
        self._last_walk_times_s[directory] = time.monotonic()
        is_available = _read_directory_id(directory) is not None
        with self._database.transaction() as tx:
            if self._stop_event.is_set() or (source := sources.find_source(tx, directory)) is None:
                return
            if source.is_watched:
                source_states.set_watch_result(tx, source.id, is_available=is_available, error=error)
            elif error:
                self._ingestor.fail_source(tx, source.id, f"cannot be read: {error}")
            else:
                source_states.mark_ended(tx, source.id)

    def _request_sync(self, directory: str, changed_paths: set[str]) -> None:
        self._tasks.put(partial(self._sync_changed_paths, directory, changed_paths))

    def _sync_changed_paths(self, directory: str, changed_paths: set[str]) -> None:
        if directory not in self._list_watched_directories():
            return
        for path in sorted(changed_paths):
            if media_prefix := get_media_path_prefix(Path(path)):
                self._reconciler.sync_sidecars(media_prefix)
            elif not any(str(parent) in changed_paths for parent in Path(path).parents):
                self._reconciler.sync_path(path, directory)
