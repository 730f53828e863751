"""In-process publication of events, after the transaction that caused them has committed."""

import logging
from collections.abc import Callable, Mapping
from functools import partial

from streamer.library import event_log
from streamer.library.database import Database, Transaction
from streamer.protocol.replies import Json

log = logging.getLogger(__name__)

type Subscriber = Callable[[Json], object]


class EventBus:
    """Appends events to the event log and delivers them to subscribers, in `seq` order."""

    def __init__(self, database: Database) -> None:
        self._lock = database.lock
        self._subscribers: list[Subscriber] = []

    def publish(
        self,
        tx: Transaction,
        topic: str,
        body: Mapping[str, object],
        transient_fields: Mapping[str, object] | None = None,
    ) -> int:
        """Append an event to the log, deliver it if `tx` commits, and return its `seq`.

        Args:
            tx: The transaction that contains the event's cause.
            topic: A key of `streamer.protocol.events.TOPICS`.
            body: The event's fields.
            transient_fields: Further fields, which subscribers receive but the log does not store.
        """
        seq = event_log.append_event(tx, topic, body)
        tx.on_commit(partial(self._deliver_event, {"topic": topic, "seq": seq, **body, **(transient_fields or {})}))
        return seq

    def subscribe(self, subscriber: Subscriber) -> Callable[[], None]:
        """Call `subscriber` with each committed event. It runs under the library lock, so it must not block.

        Returns:
            A function that unsubscribes. After it returns, `subscriber` is neither running nor called again.
        """
        self._subscribers.append(subscriber)
        return partial(self._remove_subscriber, subscriber)

    def _remove_subscriber(self, subscriber: Subscriber) -> None:
        with self._lock:
            self._subscribers.remove(subscriber)

    def _deliver_event(self, event: Json) -> None:
        for subscriber in list(self._subscribers):
            try:
                subscriber(event)
            except Exception:
                log.exception("subscriber %r failed on event topic=%s seq=%d", subscriber, event["topic"], event["seq"])
