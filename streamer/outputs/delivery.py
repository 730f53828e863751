"""What all outputs share: a queue in the outbox, the delivery thread, and retries with exponential back-off."""

import logging
import ssl
import threading
from abc import ABC, abstractmethod
from contextlib import suppress
from pathlib import Path

from streamer.errors import CastlistError, StorageError, UnavailableError
from streamer.library import outbox, presences
from streamer.library.database import Database, Transaction
from streamer.library.presences import OpenPresence
from streamer.protocol.replies import Json
from streamer.service.dispatcher import Service

log = logging.getLogger(__name__)

MIN_RETRY_DELAY_S = 0.5


class DeliveryError(UnavailableError):
    """A receiver is unreachable or refuses a message. The message contains no secret."""


def create_tls_context(ca_file: Path | None = None) -> ssl.SSLContext:
    """Return a context that verifies servers against `ca_file`, or against the system's authorities."""
    context = ssl.create_default_context(cafile=ca_file)
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # A CA made with plain `openssl req` has no keyUsage extension.
    return context


def list_current_presences(tx: Transaction, database: Database) -> list[OpenPresence]:
    """Return the open presences, or none while `database` cannot be written, since their ends are not stored then."""
    return [] if database.storage_error else presences.list_presences(tx)


class Output(ABC):
    """Delivers the events of one queue in order and at least once, on a thread of its own.

    Args:
        service: The open library.
        key: Identifies the queue across restarts.
        label: Identifies the output in logs, notices and metrics, so it contains no secret.
        topics: The event topics to deliver.
        max_retry_delay_s: The limit of the back-off.
    """

    def __init__(self, service: Service, key: str, label: str, topics: list[str], max_retry_delay_s: float) -> None:
        self._service = service
        self._database = service.context.database
        self._key, self._label, self._topics = key, label, topics
        self._max_retry_delay_s = max_retry_delay_s
        self._retry_delay_s = MIN_RETRY_DELAY_S
        self._error: str | None = None
        self._output_id = 0
        self._delivered_seq = 0  # Ahead of the outbox while the disk is full.
        self._wake_event = threading.Event()
        self._stop_event = threading.Event()
        self._thread = threading.Thread(target=self._deliver_with_retries, name=f"output-{label}", daemon=True)

    def register_queue(self, tx: Transaction) -> int:
        """Create or resume this output's queue, and return its id."""
        self._output_id = outbox.register_output(tx, self._key, self._label, self._topics)
        return self._output_id

    def start(self) -> None:
        """Start the thread, after `register_queue`."""
        self._thread.start()

    def notify_event(self, event: Json) -> None:
        """Wake the thread if it delivers `event`. This is a subscriber of the event bus, and never blocks."""
        if event["topic"] in self._topics:
            self._wake_event.set()

    def request_stop(self) -> None:
        """Make the thread exit as soon as the queue is empty or a delivery fails."""
        self._stop_event.set()
        self._wake_event.set()

    def join(self, timeout_s: float) -> None:
        """Wait up to `timeout_s` for the thread to exit."""
        if self._thread.is_alive():
            self._thread.join(timeout_s)

    @abstractmethod
    def _deliver_events(self) -> None:
        """Deliver events until a stop is requested and the queue is empty.

        Raises:
            DeliveryError: The call is repeated after the back-off.
        """

    def _deliver_with_retries(self) -> None:
        while True:
            is_final_attempt = self._stop_event.is_set()
            try:
                self._deliver_events()
                return
            except Exception as error:
                if is_final_attempt or self._stop_event.is_set():
                    return
                # The text of any other exception may quote a URL or a header.
                self._set_error(str(error) if isinstance(error, CastlistError) else type(error).__name__)
            self._stop_event.wait(self._retry_delay_s)
            self._retry_delay_s = min(2 * self._retry_delay_s, self._max_retry_delay_s)

    def _set_error(self, error: str | None) -> None:
        """Log and store a change of the error. None records a success, and resets the back-off."""
        if error is None:
            self._retry_delay_s = MIN_RETRY_DELAY_S
        if error == self._error:
            return
        self._error = error
        if error:
            log.warning("output %s fails, and will retry: %s", self._label, error)
        else:
            log.info("output %s has recovered", self._label)
        with suppress(StorageError), self._database.transaction(durable=False) as tx:
            outbox.set_error(tx, self._output_id, error)

    def _read_events(self, limit: int) -> list[Json]:
        """Return the next events. Read them again for each attempt, since `stale` and erasures change them."""
        with self._database.transaction() as tx:
            events = outbox.list_events(tx, self._output_id, self._delivered_seq, limit)
            open_seqs = {presence.start_seq for presence in list_current_presences(tx, self._database)}
        for event in events:
            if "presence" in event:
                event["stale"] = event["topic"] != "presence.ended" and event["presence"] not in open_seqs
        return events

    def _acknowledge_events(self, seq: int) -> None:
        self._delivered_seq = seq
        with suppress(StorageError), self._database.transaction(durable=False) as tx:
            outbox.acknowledge_events(tx, self._output_id, seq)

    def _count_oversized_event(self, event: Json) -> None:
        log.error("output %s drops event seq=%d: it exceeds the receiver's size limit", self._label, event["seq"])
        with suppress(StorageError), self._database.transaction(durable=False) as tx:
            outbox.count_dropped_event(tx, self._output_id)
