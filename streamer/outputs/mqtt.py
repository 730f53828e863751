"""The output that publishes events and retained state to an MQTT broker, and may accept answers from it."""

import time
from contextlib import closing

from paho.mqtt.client import MQTTMessage

from streamer.errors import BadRequestError, CastlistError
from streamer.outputs.delivery import Output
from streamer.outputs.images import attach_images
from streamer.outputs.mqtt_connection import Message, MqttConnection, load_tls_context
from streamer.outputs.mqtt_retained import RetainedTopics
from streamer.outputs.mqtt_state import HEARTBEAT_INTERVAL_S, RetainedState
from streamer.protocol.replies import Json
from streamer.protocol.serialization import build_error_reply, decode_request, encode_json
from streamer.recognition.verification import FaceVerifier
from streamer.service.dispatcher import Service

ANSWER_OPERATIONS = ("tag", "ignore", "skip", "reject", "not_a_face")
MAX_RETRY_DELAY_S = 10.0
POLL_INTERVAL_S = 0.1
STATE_INTERVAL_S = 0.5  # How often a change that has no event, such as a new name, is looked for.
_BATCH_EVENT_COUNT = 100
_STATE_TOPICS = ("presence.", "visit.")


class MqttOutput(Output):
    """Publishes to the broker in `service.settings`.

    Raises:
        SettingsError: If the TLS settings are invalid.
    """

    def __init__(self, service: Service) -> None:
        self._settings = settings = service.settings
        question_topics = ["question.closed", "question.opened"] if settings.mqtt_answers else []
        super().__init__(service, "mqtt", "mqtt", sorted({*settings.mqtt_topics, *question_topics}), MAX_RETRY_DELAY_S)
        self._tls_context = load_tls_context(settings)
        self._state = RetainedState(settings, FaceVerifier(service.context.pack))
        self._answer_topic = f"{settings.mqtt_prefix}/answer"

    def notify_event(self, event: Json) -> None:
        """Wake the thread also for a change of presence that `mqtt_topics` omits, since the retained state has it."""
        if event["topic"].startswith(_STATE_TOPICS):
            self._wake_event.set()
        super().notify_event(event)

    def _deliver_events(self) -> None:
        with closing(MqttConnection(self._settings, self._tls_context, self._state.offline)) as connection:
            connection.connect()
            # The subscription finds the retained messages that the library has no record of, as after a restore.
            connection.subscribe(self._state.topic_filters + [self._answer_topic] * self._settings.mqtt_answers)
            retained_topics = RetainedTopics(self._service, self._state, connection)
            next_heartbeat_s = 0.0
            while True:
                self._wake_event.clear()
                is_stopping = self._stop_event.is_set()
                # The state precedes "online", so a sensor that a crash left on is never shown as available. It also
                # precedes its events, so that none is marked as current and then written to a stalled connection.
                retained_topics.synchronize(force_refresh=is_stopping or not next_heartbeat_s)
                if time.monotonic() >= next_heartbeat_s:
                    next_heartbeat_s = time.monotonic() + HEARTBEAT_INTERVAL_S
                    retained_topics.publish_heartbeat()
                has_published = self._publish_events(connection, retained_topics.synchronized_seq)
                self._set_error(None)
                if is_stopping and not has_published:
                    break
                if not has_published:
                    self._wait_for_change(connection)
                self._handle_messages(connection, retained_topics)
            connection.publish_or_fail([self._state.offline])
            connection.disconnect()

    def _wait_for_change(self, connection: MqttConnection) -> None:
        """Serve the connection until an event or a message arrives, or for `STATE_INTERVAL_S`."""
        deadline_s = time.monotonic() + STATE_INTERVAL_S
        while not (connection.received or time.monotonic() > deadline_s or self._wake_event.wait(POLL_INTERVAL_S)):
            connection.poll()

    def _publish_events(self, connection: MqttConnection, latest_seq: int) -> bool:
        """Publish the next batch of the events up to `latest_seq`. Return False if there is none."""
        events = [event for event in self._read_events(_BATCH_EVENT_COUNT) if event["seq"] <= latest_seq]
        messages, oversized_events = [], []
        for event in events:
            # A subscriber of `events/presence.started` gets current presences only. `events/#` has all.
            topic = f"{self._settings.mqtt_prefix}/events/{event['topic']}{'/stale' if event.get('stale') else ''}"
            has_image = self._settings.mqtt_images and event["topic"] == "question.opened"
            message = Message(topic, encode_json(attach_images(self._database, event) if has_image else event).encode())
            if connection.is_oversized(message):
                oversized_events.append(event)
            else:
                messages.append(message)
        connection.publish_or_fail(messages)
        for event in oversized_events:
            self._count_oversized_event(event)
        if events:
            self._acknowledge_events(events[-1]["seq"])
        return bool(events)

    def _handle_messages(self, connection: MqttConnection, retained_topics: RetainedTopics) -> None:
        messages = list(connection.received)
        connection.received.clear()
        for message in messages:
            if message.topic != self._answer_topic:
                if message.retain and message.payload:
                    retained_topics.obsolete_topics.add(message.topic)
            elif message.payload:  # An empty one clears a retained message.
                reply = encode_json(self._execute_answer(message)).encode()
                connection.publish([Message(f"{self._answer_topic}/reply", reply)])

    def _execute_answer(self, message: MQTTMessage) -> Json:
        echoed_fields = {}
        try:
            fields = decode_request(bytes(message.payload))
            if isinstance(fields.get("id"), int | str):
                echoed_fields["id"] = fields.pop("id")
            if message.retain:
                raise BadRequestError("a retained message is not executed; publish the answer without the retain flag")
            if (op := fields.pop("op", None)) not in ANSWER_OPERATIONS:
                raise BadRequestError(f"op must be one of: {', '.join(ANSWER_OPERATIONS)}")
            result = self._service.call(op, **{"client": "mqtt"} | fields)
            reply = {"ok": True} | {key: result[key] for key in ("answer", "named", "unnamed", "tracks")}
        except CastlistError as error:
            reply = build_error_reply(error.code, str(error))
        return reply | echoed_fields
