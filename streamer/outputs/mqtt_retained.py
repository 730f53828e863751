"""Keeps the broker's retained messages equal to the library's state, and clears those about erased data."""

import logging
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial

from streamer.errors import CastlistError, StorageError
from streamer.library import event_log, history, outbox
from streamer.outputs.delivery import list_current_presences
from streamer.outputs.mqtt_connection import Message, MqttConnection, load_tls_context
from streamer.outputs.mqtt_state import RetainedState
from streamer.recognition.verification import FaceVerifier
from streamer.service.dispatcher import Service

log = logging.getLogger(__name__)


class RetainedTopics:
    """Makes the retained messages on one connection's broker equal those of a `RetainedState`.

    Attributes:
        obsolete_topics: Topics on which the broker may retain a message that this connection has not published.
        synchronized_seq: The retained messages reflect the events up to this one.
    """

    def __init__(self, service: Service, state: RetainedState, connection: MqttConnection) -> None:
        self._database = service.context.database
        self._state = state
        self._connection = connection
        self._published: dict[str, Message] = {}
        self._library_version: tuple[int, str | None] | None = None
        self._erasure_id: int | None = None
        self.synchronized_seq = 0
        with self._database.transaction() as tx:
            self.obsolete_topics = set(outbox.list_retained_topics(tx))

    def synchronize(self, *, force_refresh: bool = False) -> None:
        """Clear the obsolete topics, and publish the changed messages. `force_refresh` is for `build_messages`."""
        is_current = self._library_version == self._get_library_version() and not self._state.is_outdated
        if is_current and not (self.obsolete_topics or force_refresh):
            return
        with self._database.transaction(durable=False, is_commit_optional=True) as tx:
            self._library_version = self._get_library_version()
            erasure_id = history.get_latest_erasure_id(tx)
            self.synchronized_seq = event_log.get_latest_seq(tx)
            presences = list_current_presences(tx, self._database)
            messages = self._state.build_messages(tx, presences, force_refresh=force_refresh)
            outbox.add_retained_topics(tx, messages.keys() - self._published.keys())
        changed = [message for topic, message in messages.items() if self._published.get(topic) != message]
        cleared_topics = sorted((self._published.keys() | self.obsolete_topics) - messages.keys())
        # An oversized snapshot must not leave its predecessor retained.
        oversized_topics = [message.topic for message in changed if self._connection.is_oversized(message)]
        for topic in oversized_topics:
            log.warning("the message on %s exceeds the broker's maximum packet size", topic)
        # Another prefix that the broker no longer permits must not block the current one.
        refusals = self._connection.publish(Message(topic, b"", True) for topic in cleared_topics + oversized_topics)
        for topic, reason in refusals.items():
            log.warning("cannot clear the retained message on %s: %s", topic, reason)
        self._connection.publish_or_fail([message for message in changed if message.topic not in oversized_topics])
        self._published, self.obsolete_topics = messages, set()
        if cleared_topics or erasure_id != self._erasure_id:  # Otherwise waiting for the lock would only delay events.
            with suppress(StorageError), self._database.transaction(durable=False) as tx:
                outbox.delete_retained_topics(tx, cleared_topics)
                outbox.CLEARED_ERASURE_ID.set(tx, erasure_id)
                tx.on_commit(partial(setattr, self, "_erasure_id", erasure_id))

    def _get_library_version(self) -> tuple[int, str | None]:
        return self._database.change_count, self._database.storage_error

    def publish_heartbeat(self) -> None:
        """Repeat the messages that expire."""
        expiring = [message for message in self._published.values() if message.expiry_s]
        self._connection.publish_or_fail([*expiring, self._state.online])


@contextmanager
def clear_erased_topics_on_exit(service: Service) -> Iterator[None]:
    """If the block erases something that no `MqttOutput` has cleared from the broker, connect once and clear it."""
    database, settings = service.context.database, service.settings
    with database.transaction() as tx:
        erasure_id = history.get_latest_erasure_id(tx)
    yield
    with database.transaction() as tx:
        if history.get_latest_erasure_id(tx) == erasure_id or not outbox.has_uncleared_erasure(tx):
            return
    state = RetainedState(settings, FaceVerifier(service.context.pack))
    try:
        with closing(MqttConnection(settings, load_tls_context(settings), state.offline)) as connection:
            connection.connect()
            RetainedTopics(service, state, connection).synchronize(force_refresh=True)
            connection.disconnect()
    except CastlistError as error:
        log.warning("the MQTT broker retains erased data until `castlist run` connects to it: %s", error)
