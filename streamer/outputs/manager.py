"""Starts and stops the outputs that the settings configure."""

import logging
import time
from contextlib import ExitStack

from streamer.errors import StorageError
from streamer.library import outbox
from streamer.outputs.delivery import Output
from streamer.outputs.mqtt import MqttOutput
from streamer.outputs.webhook import WebhookOutput
from streamer.service.dispatcher import Service

log = logging.getLogger(__name__)

DRAIN_TIMEOUT_S = 3.0


class OutputManager:
    """Registers the outputs of `service.settings`, which queues events for them, and deletes all other outputs.

    Raises:
        SettingsError: If the TLS settings of MQTT are inconsistent, or a file of theirs is invalid.
    """

    def __init__(self, service: Service) -> None:
        self._events = service.context.events
        self._subscriptions = ExitStack()
        self._outputs: list[Output] = [MqttOutput(service)] if service.settings.mqtt_url else []
        for number, webhook in enumerate(service.settings.webhooks, 1):
            self._outputs.append(WebhookOutput(service, webhook, number))
        try:
            with service.context.database.transaction() as tx:
                outbox.delete_other_outputs(tx, [output.register_queue(tx) for output in self._outputs])
        except StorageError as error:
            log.error("MQTT and webhooks are off until the next start: %s", error)
            self._outputs = []

    def start(self) -> None:
        """Start delivering. Call this after the indexer has ended the presences that a crash left open."""
        for output in self._outputs:
            self._subscriptions.callback(self._events.subscribe(output.notify_event))
            output.start()

    def close(self) -> None:
        """Deliver the queued events for up to `DRAIN_TIMEOUT_S`. The rest stay queued for the next start."""
        self._subscriptions.close()
        for output in self._outputs:
            output.request_stop()
        deadline_s = time.monotonic() + DRAIN_TIMEOUT_S
        for output in self._outputs:
            output.join(max(0.0, deadline_s - time.monotonic()))
