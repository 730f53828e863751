"""One MQTT 5 connection, driven by the thread that uses it.

Each connection has a new client and a clean session. A client that reconnected by itself would resend its
unacknowledged messages unchanged, so a presence that ended during the outage would arrive as current.
"""

import select
import socket
import ssl
import time
from collections import deque
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from paho.mqtt.client import Client, MQTTMessage, MQTTv5
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode
from paho.mqtt.subscribeoptions import SubscribeOptions

from streamer.errors import SettingsError
from streamer.outputs.delivery import DeliveryError, create_tls_context
from streamer.settings import Settings

KEEPALIVE_S = 15
RESPONSE_TIMEOUT_S = 10.0
_MAX_IN_FLIGHT_COUNT = 20
_PACKET_OVERHEAD_BYTES = 16  # The fixed header, topic length, packet id and properties of a PUBLISH packet.
_MAX_RECEIVED_COUNT = 10_000
_MAX_PACKETS_PER_POLL = 100


class Message(NamedTuple):
    """A message to publish with QoS 1. The broker deletes it after `expiry_s`, unless that is None."""

    topic: str
    payload: bytes
    retain: bool = False
    expiry_s: int | None = None


def load_tls_context(settings: Settings) -> ssl.SSLContext | None:
    """Return the TLS context for `settings.mqtt_url`, or None for a plain connection.

    Raises:
        SettingsError: If a TLS file is invalid, or would be ignored.
    """
    assert settings.mqtt_url
    if not settings.mqtt_url.uses_tls:
        if settings.mqtt_tls_ca or settings.mqtt_tls_cert or settings.mqtt_tls_key:
            raise SettingsError("an mqtt_tls_* setting is given, so mqtt_url must start with mqtts://")
        return None
    if settings.mqtt_tls_key and not settings.mqtt_tls_cert:
        raise SettingsError("mqtt_tls_key needs mqtt_tls_cert")
    setting_names = "mqtt_tls_ca"
    try:
        context = create_tls_context(settings.mqtt_tls_ca)
        setting_names = "mqtt_tls_cert and mqtt_tls_key"
        if settings.mqtt_tls_cert:
            # The empty password keeps OpenSSL from prompting for that of an encrypted key.
            context.load_cert_chain(settings.mqtt_tls_cert, settings.mqtt_tls_key, password="")
    except OSError as error:
        raise SettingsError(f"cannot load {setting_names} as unencrypted PEM: {error.strerror}") from None
    return context


class MqttConnection:
    """A connection to `settings.mqtt_url`. Every method but `close` raises DeliveryError once it has failed.

    Attributes:
        received: The messages on the subscribed topics, for the caller to remove.
    """

    def __init__(self, settings: Settings, tls_context: ssl.SSLContext | None, will: Message) -> None:
        assert settings.mqtt_url
        self.received: deque[MQTTMessage] = deque(maxlen=_MAX_RECEIVED_COUNT)
        self._broker = settings.mqtt_url
        self._failure: str | None = None
        self._reason_codes: dict[int, ReasonCode] = {}  # By packet id.
        self._max_packet_bytes = 2**28 - 1
        self._max_in_flight_count = _MAX_IN_FLIGHT_COUNT
        # With a constant id, the broker closes a half-open predecessor at once, and cannot publish its will later.
        client_id = f"castlist-{settings.mqtt_prefix.replace('/', '-')}"
        self._client = client = Client(
            CallbackAPIVersion.VERSION2, client_id, protocol=MQTTv5, reconnect_on_failure=False
        )
        client.on_connect, client.on_disconnect = self._handle_connect, self._handle_disconnect
        client.on_publish, client.on_message = self._handle_acknowledgement, self._handle_message
        password = settings.mqtt_password or self._broker.password
        if username := settings.mqtt_username or self._broker.username:
            client.username_pw_set(username, password.get_secret_value() if password else None)
        if tls_context:
            client.tls_set_context(tls_context)
        client.will_set(will.topic, will.payload, qos=1, retain=will.retain)

    def connect(self) -> None:
        """Open the connection, and wait until the broker accepts it."""
        try:
            self._client.connect(self._broker.host, self._broker.port, KEEPALIVE_S, clean_start=True)
            self._get_socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        except OSError as error:
            address = f"{self._broker.host}:{self._broker.port}"
            raise DeliveryError(f"cannot connect to {address}: {error.strerror or error}") from None
        self._wait_until(self._client.is_connected)

    def subscribe(self, topic_filters: list[str]) -> None:
        """Receive the messages of other clients on `topic_filters`, each with the retain flag that it was sent with."""
        options = SubscribeOptions(qos=1, noLocal=True, retainAsPublished=True)
        self._client.subscribe([(topic_filter, options) for topic_filter in topic_filters])

    def is_oversized(self, message: Message) -> bool:
        """Return True if `message` exceeds the packet size that the broker accepts."""
        return len(message.topic) + len(message.payload) + _PACKET_OVERHEAD_BYTES > self._max_packet_bytes

    def publish(self, messages: Iterable[Message]) -> dict[str, str]:
        """Publish `messages` in order, and wait until the broker has acknowledged all.

        Returns:
            The reason for each refused message, by topic.
        """
        topics: dict[int, str] = {}  # By packet id.
        refusals = {}

        def count_in_flight() -> int:
            while self._reason_codes:
                packet_id, reason_code = self._reason_codes.popitem()
                topic = topics.pop(packet_id)
                if reason_code.is_failure:
                    refusals[topic] = str(reason_code)
            return len(topics)

        for message in messages:
            self._wait_until(lambda: count_in_flight() < self._max_in_flight_count)
            properties = Properties(PacketTypes.PUBLISH)  # type: ignore[no-untyped-call]
            if message.expiry_s:
                properties.MessageExpiryInterval = message.expiry_s
            info = self._client.publish(message.topic, message.payload, 1, message.retain, properties)
            topics[info.mid] = message.topic
        self._wait_until(lambda: count_in_flight() == 0)
        return refusals

    def publish_or_fail(self, messages: Iterable[Message]) -> None:
        """Like `publish`, but raise DeliveryError if the broker refuses one of `messages`."""
        for topic, reason in self.publish(messages).items():
            raise DeliveryError(f"the broker refused a message on {topic}: {reason}")

    def poll(self, timeout_s: float = 0.0) -> None:
        """Send and receive what is possible, after waiting up to `timeout_s` for the socket."""
        for _ in range(_MAX_PACKETS_PER_POLL):
            # `Client.loop` uses select(), which fails for a file descriptor above 1023.
            connection, poller = self._get_socket(), select.poll()
            poller.register(connection, select.POLLIN | (select.POLLOUT if self._client.want_write() else 0))
            is_buffered = isinstance(connection, ssl.SSLSocket) and connection.pending()
            if not (is_buffered or poller.poll(1000 * timeout_s)):
                break
            self._client.loop_read()
            self._client.loop_write()
            timeout_s = 0.0
        self._client.loop_misc()
        self._get_socket()

    def disconnect(self) -> None:
        """End the connection in order, which discards the will."""
        self._client.disconnect()

    def close(self) -> None:
        """Close the socket. Without a preceding `disconnect`, the broker publishes the will."""
        if connection := self._client.socket():
            connection.close()

    def _get_socket(self) -> socket.socket:
        connection = self._client.socket()
        if self._failure or not isinstance(connection, socket.socket):
            raise DeliveryError(self._failure or "the connection to the broker is closed")
        return connection

    def _wait_until(self, condition: Callable[[], bool]) -> None:
        deadline_s = time.monotonic() + RESPONSE_TIMEOUT_S
        while not condition():
            if time.monotonic() > deadline_s:
                raise DeliveryError(f"the broker did not respond within {RESPONSE_TIMEOUT_S:g} s")
            self.poll(1.0)

    def _handle_connect(self, _client: Client, _data: Any, _flags: Any, reason: ReasonCode, properties: Any) -> None:
        if reason.is_failure:
            self._failure = f"the broker refused the MQTT 5 connection: {reason}"
        self._max_packet_bytes = getattr(properties, "MaximumPacketSize", self._max_packet_bytes)
        self._max_in_flight_count = min(_MAX_IN_FLIGHT_COUNT, getattr(properties, "ReceiveMaximum", 2**16))

    def _handle_disconnect(self, _client: Client, _data: Any, _flags: Any, reason: ReasonCode, _: Any) -> None:
        self._failure = self._failure or f"the connection to the broker was closed: {reason}"

    def _handle_acknowledgement(self, _client: Client, _data: Any, packet_id: int, reason: ReasonCode, _: Any) -> None:
        self._reason_codes[packet_id] = reason

    def _handle_message(self, _client: Client, _data: Any, message: MQTTMessage) -> None:
        self.received.append(message)
