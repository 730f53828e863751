"""A Mosquitto broker on loopback, and a subscriber of it."""

import json
import os
import pwd
import subprocess
import time
import uuid
from contextlib import closing, contextmanager
from typing import NamedTuple

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from tests.support.daemon import wait_until
from tests.support.network import find_free_port, is_listening
from tests.support.programs import require_program


class ReceivedMessage(NamedTuple):
    topic: str
    payload: bytes
    is_retained: bool
    received_s: float  # Epoch time.


class Subscriber:
    """Records every message. Its session is persistent, so it misses none across a restart of the broker."""

    def __init__(self, port):
        self.messages = []
        self._client = client = Client(CallbackAPIVersion.VERSION2, uuid.uuid4().hex, clean_session=False)
        client.on_message = lambda _client, _data, message: self.messages.append(
            ReceivedMessage(message.topic, message.payload, message.retain, time.time())
        )
        client.reconnect_delay_set(0.1, 0.1)
        client.connect("127.0.0.1", port)
        client.subscribe("#", qos=1)
        client.loop_start()
        marker_topic = f"marker/{uuid.uuid4().hex}"  # It follows the retained messages.
        self.publish(marker_topic, b"")
        wait_until(lambda: self.list_payloads(marker_topic), "the subscription")

    def publish(self, topic, payload, retain=False):
        self._client.publish(topic, payload, qos=1, retain=retain).wait_for_publish()

    def list_payloads(self, topic):
        return [message.payload for message in self.messages if message.topic == topic]

    def list_events(self):
        """Return the first delivery of each event, with its MQTT topic as `mqtt_topic`."""
        events = {}
        for message in self.messages:
            if "/events/" in message.topic:
                event = json.loads(message.payload)
                events.setdefault(event["seq"], event | {"mqtt_topic": message.topic})
        return list(events.values())

    def close(self):
        self._client.disconnect()
        self._client.loop_stop()


class Broker:
    """A broker that keeps its retained messages and sessions across `stop` and `start`.

    Args:
        directory: For its files.
        options: Further lines of the configuration for the listener at `port`. Subscribers use another listener.
    """

    def __init__(self, directory, options=("allow_anonymous true",)):
        self.program, self.directory = require_program("mosquitto"), directory
        self.port, self._subscriber_port = find_free_port(), find_free_port()
        self.url = f"mqtt://127.0.0.1:{self.port}"
        lines = [
            *("per_listener_settings true", f"user {pwd.getpwuid(os.getuid()).pw_name}", "max_queued_messages 100000"),
            *("persistence true", f"persistence_location {directory}/", f"log_dest file {directory}/mosquitto.log"),
            *(f"listener {self._subscriber_port} 127.0.0.1", "allow_anonymous true"),
            *(f"listener {self.port} 127.0.0.1", *options),
        ]
        (directory / "mosquitto.conf").write_text("\n".join(lines) + "\n")

    def start(self):
        self.process = subprocess.Popen([self.program, "-c", self.directory / "mosquitto.conf"])
        wait_until(lambda: is_listening(self.port) or self.process.poll() is not None, "the broker to start")
        assert self.process.poll() is None

    def stop(self):
        self.process.terminate()
        self.process.wait()

    def open_subscriber(self):
        """Return a context manager of a `Subscriber`."""
        return closing(Subscriber(self._subscriber_port))

    def read_retained(self):
        """Return the retained payloads by topic, as a new subscriber receives them."""
        with self.open_subscriber() as subscriber:
            return {message.topic: message.payload for message in subscriber.messages if message.is_retained}


@contextmanager
def run_broker(directory, *arguments):
    broker = Broker(directory, *arguments)
    broker.start()
    try:
        yield broker
    finally:
        broker.stop()
