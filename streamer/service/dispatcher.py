"""The entry point for all requests to an open library."""

import logging
import threading
from contextlib import ExitStack, nullcontext, suppress
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

from streamer.context import open_context
from streamer.errors import CastlistError, StorageError, find_resource_error
from streamer.library import history, request_log
from streamer.packs.download import ProgressCallback
from streamer.protocol.operations import OPERATIONS, parse_request
from streamer.protocol.requests import Request
from streamer.service.handlers import create_handlers
from streamer.service.maintenance import PackSwitcher
from streamer.service.pack_upgrade import PackUpgrade
from streamer.service.playback import PlaybackHandlers
from streamer.service.status import collect_notices
from streamer.service.supervisor import IndexerSupervisor
from streamer.settings import Settings
from streamer.workers.job_runner import JobRunner

if TYPE_CHECKING:
    from streamer.indexing.indexer import Indexer
    from streamer.indexing.mode import IndexingMode

log = logging.getLogger(__name__)


class Service:
    """Opens a library and dispatches requests to their handlers. Thread-safe.

    Args:
        settings: The settings. The caller must hold the lock file of the directory `settings.library`.

    Attributes:
        context: The components of the open library.
        supervisor: Starts and stops the indexer.
    """

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.context = context = open_context(settings)
        self.supervisor = IndexerSupervisor(context)
        self._job_runner = JobRunner()
        self._playback = PlaybackHandlers(context.database)
        self._request_locks = WeakValueDictionary[bytes, threading.Lock]()  # A concurrent repeat waits for the first.
        self._pack_switcher = PackSwitcher(context.database, context.pack, context.predictor, self.supervisor)
        self._handlers = create_handlers(
            context, self.supervisor, self._job_runner, self._pack_switcher, self._playback
        )

    def call(self, op: str, /, **fields: Any) -> Any:
        """Execute the operation `op` with the request `fields`, and return a reply of type `OPERATIONS[op].reply`.

        Raises:
            CastlistError: If the request is invalid or fails. Any other exception is logged and converted.
        """
        request = parse_request(op, fields)
        try:
            with self.context.counters.measure(f"request:{op}"):
                if OPERATIONS[op].needs_predictions:
                    self.update_predictions()
                if request.request_id is not None and OPERATIONS[op].writes:
                    return self._execute_once(op, request)
                result = self._handlers[op](request)
                if not callable(result):
                    return result
                with self.context.database.transaction() as tx:
                    return result(tx)
        except CastlistError:
            raise
        except Exception as error:
            if resource_error := find_resource_error(error):
                raise resource_error from None
            log.exception("%s failed", op)
            raise CastlistError(f"{op} failed: {type(error).__name__}; the log has the details") from error

    def _execute_once(self, op: str, request: Request) -> Any:
        """Return the stored reply for the `request_id` of `request`, or else execute it and store its reply."""
        database, identity = self.context.database, request_log.identify_request(op, request)
        with database.lock:
            request_lock = self._request_locks.setdefault(identity.key, threading.Lock())
        with request_lock:
            with database.transaction() as tx:
                if (reply := request_log.find_reply(tx, identity)) is not None:
                    return reply
                erasure_id = history.get_latest_erasure_id(tx)
            result = self._handlers[op](request)
            # Any other result is already committed, so a full disk must not make the request fail.
            with nullcontext() if callable(result) else suppress(StorageError), database.transaction() as tx:
                has_erased = history.get_latest_erasure_id(tx) != erasure_id
                reply = result(tx) if callable(result) else result
                request_log.store_reply(tx, identity, reply, redacted=has_erased)
            return reply or result

    def update_predictions(self) -> None:
        """Update stale predictions. On a full disk they stay stale, so that read operations still work."""
        with suppress(StorageError), self.context.database.transaction() as tx:
            self.context.predictor.update_predictions(tx)

    def list_notices(self) -> list[str]:
        """Return the `notices` of the `status` operation."""
        database = self.context.database
        with database.transaction() as tx:
            return collect_notices(tx, self.settings, self.indexer, database.storage_error)

    @property
    def indexer(self) -> Indexer | None:
        """The running indexer, or None."""
        return self.supervisor.indexer

    def start_indexing(self, mode: IndexingMode, progress: ProgressCallback | None = None) -> None:
        """Start the indexer in `mode`. `progress` receives the progress of any model download."""
        self.supervisor.start_indexer(mode, progress)

    def stop_indexing(self) -> None:
        """Stop the indexer, if it is running. Call this outside a transaction."""
        self.supervisor.stop_indexer()

    def create_pack_upgrade(self) -> PackUpgrade:
        """Create the background download of the default pack. The caller must close it before this service."""
        context = self.context
        return PackUpgrade(context.database, context.pack, self._pack_switcher, self.supervisor, self.settings.pack)

    def close(self) -> None:
        """Stop the indexer and the interactive workers, then close the library."""
        with ExitStack() as stack:
            stack.callback(self.context.close)
            stack.callback(self._job_runner.close)
            stack.callback(self._playback.close)
            with self.supervisor.restart_lock:
                self.supervisor.stop_indexer()
