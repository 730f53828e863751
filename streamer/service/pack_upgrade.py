"""Downloads the default pack in the background, and switches a library that is in fallback to it."""

import logging
import math
import threading
import time
from concurrent.futures import Future, wait

from streamer.errors import CastlistError, PackError
from streamer.indexing.mode import IndexingMode
from streamer.library.database import Database
from streamer.media.streams.url import STANDARD_INPUT
from streamer.packs.download import ProgressCallback
from streamer.packs.interface import PackSpec
from streamer.recognition.calibration import ActivePack, get_fallback_reason, is_pack_selectable, set_fallback_reason
from streamer.service.maintenance import PackSwitcher, verify_pack
from streamer.service.supervisor import IndexerSupervisor

log = logging.getLogger(__name__)

# How long start-up waits for the download before indexing with classic.
_NEW_LIBRARY_TIMEOUT_S = 10.0
_FALLBACK_TIMEOUT_S = 2.0
# A command that exits after its work waits for the download until no byte has arrived for this long.
_STALL_TIMEOUT_S = 10.0
_MIN_RETRY_DELAY_S = 5.0
_MAX_RETRY_DELAY_S = 600.0
_POLL_INTERVAL_S = 0.1


class _DownloadAttempt:
    """Resolves sface in a daemon thread, which never accesses the library and so can be abandoned at exit."""

    def __init__(self, pack: ActivePack) -> None:
        self.future: Future[PackSpec] = Future()
        self._last_report: tuple[str, int, int] | None = None
        self._last_report_s = time.monotonic()
        threading.Thread(target=self._resolve_pack, args=(pack,), name="download", daemon=True).start()

    def _resolve_pack(self, pack: ActivePack) -> None:
        try:
            self.future.set_result(pack.resolve_spec("sface", None, self._record_progress))
        except Exception as error:
            self.future.set_exception(error)

    def _record_progress(self, name: str, received_bytes: int, total_bytes: int) -> None:
        self._last_report, self._last_report_s = (name, received_bytes, total_bytes), time.monotonic()

    def wait_for_result(self, progress: ProgressCallback, timeout_s: float = math.inf) -> bool:
        """Return True once `future` is done, or False after `timeout_s` or a stall. Calls `progress` in this thread."""
        deadline_s = time.monotonic() + timeout_s
        while not self.future.done() and time.monotonic() < min(deadline_s, self._last_report_s + _STALL_TIMEOUT_S):
            if self._last_report:
                progress(*self._last_report)
            wait([self.future], _POLL_INTERVAL_S)
        return self.future.done()


class PackUpgrade:
    """Downloads sface, with retries, for a new library or for one that has fallen back to classic.

    Call `select_pack` before starting the indexer, `start_retries` after, and `close` before closing the library.
    `configured_pack` is the `pack` setting.

    Attributes:
        has_switched: Whether the library was switched to sface, which queues every file for a rescan.
    """

    def __init__(
        self,
        database: Database,
        pack: ActivePack,
        pack_switcher: PackSwitcher,
        supervisor: IndexerSupervisor,
        configured_pack: str | None,
    ) -> None:
        self._database = database
        self._pack = pack
        self._pack_switcher = pack_switcher
        self._supervisor = supervisor
        self._configured_pack = (configured_pack or "").strip().lower()
        self._first_attempt: _DownloadAttempt | None = None
        self._first_attempt_applied = threading.Event()
        self._closing = threading.Event()
        self.has_switched = False

    def select_pack(self, progress: ProgressCallback) -> None:
        """Start the download if it is needed, wait a bounded time for it, and use sface if it completes."""
        with self._database.transaction() as tx:
            if self._configured_pack == "classic":
                set_fallback_reason(tx, None)
            is_fallback, is_selectable = self._is_fallback(), is_pack_selectable(tx)
        needs_default_pack = not self._configured_pack if is_selectable else is_fallback
        if not needs_default_pack:
            return
        attempt = self._first_attempt = _DownloadAttempt(self._pack)
        is_done = attempt.wait_for_result(progress, _FALLBACK_TIMEOUT_S if is_fallback else _NEW_LIBRARY_TIMEOUT_S)
        self._pack.get_spec()
        if is_done:
            self._apply_attempt(attempt)
            self._first_attempt_applied.set()

    def start_retries(self) -> None:
        """Apply the first download's result in a background thread, and retry failures with exponential backoff."""
        if self._first_attempt:
            threading.Thread(target=self._run_retries, args=(self._first_attempt,), name="upgrade", daemon=True).start()

    def wait_for_download(self, progress: ProgressCallback) -> None:
        """Wait for the first download and its pack switch, unless the download stalls. Requires `start_retries`."""
        if self._first_attempt and self._first_attempt.wait_for_result(progress):
            self._first_attempt_applied.wait()

    def _is_fallback(self) -> bool:
        with self._database.lock:
            if self._closing.is_set():  # The database may be closed.
                return False
            with self._database.transaction() as tx:
                return get_fallback_reason(tx) is not None

    def _run_retries(self, first_attempt: _DownloadAttempt) -> None:
        if not self._first_attempt_applied.is_set():
            self._apply_attempt(first_attempt)
            self._first_attempt_applied.set()
        delay_s = _MIN_RETRY_DELAY_S
        while not self._closing.wait(delay_s) and self._is_fallback():
            self._apply_attempt(_DownloadAttempt(self._pack))
            delay_s = min(2 * delay_s, _MAX_RETRY_DELAY_S)

    def _apply_attempt(self, attempt: _DownloadAttempt) -> None:
        """Switch to the pack of `attempt`, or store why that failed. Never raises, so classic stays in use."""
        try:
            try:
                self._switch_pack(attempt.future.result())
            except PackError as error:
                log.debug("still on the classic pack: %s", error)
                with self._database.lock:
                    if self._is_fallback():
                        with self._database.transaction() as tx:
                            set_fallback_reason(tx, str(error))
        except Exception as error:
            log.error("cannot switch to the sface pack: %s", error, exc_info=not isinstance(error, CastlistError))

    def _switch_pack(self, spec: PackSpec) -> None:
        if not self._is_fallback():
            return
        self._check_streams()
        verify_pack(spec)
        with self._supervisor.restart_lock:
            if not self._is_fallback():  # A `switch_pack` request or a shutdown came first.
                return
            self._check_streams()
            queued_count = self._pack_switcher.replace_pack(spec, pin=False)
            self.has_switched = True
        log.info("Switched to the sface pack, keeping every answer. Files to scan again: %d", queued_count)

    def _check_streams(self) -> None:
        """Raise PackError if an indexer restart would end a stream. Only a daemon reconnects, and never to stdin."""
        with self._database.transaction() as tx:
            indexer = self._supervisor.indexer
            for stream in indexer.streams.serialize_streams(tx) if indexer else []:
                if stream["path"] == STANDARD_INPUT or (indexer and indexer.mode is not IndexingMode.DAEMON):
                    raise PackError(f"the models are present, but a switch would end the stream {stream['path']}")

    def close(self) -> None:
        """Stop the retries. This waits for a pack switch in progress, but not for a download."""
        with self._supervisor.restart_lock, self._database.lock:
            self._closing.set()
