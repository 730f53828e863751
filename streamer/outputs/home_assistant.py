"""Home Assistant's MQTT discovery payloads. A name is only ever a JSON value, never part of a topic or a template."""

from streamer import __version__
from streamer.protocol.replies import Json

# `value` is empty when a state topic is cleared, and `value_json` is then undefined.
_PRESENT_TEMPLATE = "{{ 'ON' if value and value_json.present else 'OFF' }}"
_CONNECTED_TEMPLATE = "{{ 'ON' if value and value_json.state == 'live' else 'OFF' }}"
_LAST_PERSON_TEMPLATE = (
    "{{ (value_json.last_visit.person or 'Stranger') if value and value_json.last_visit else None }}"
)
_ATTRIBUTES_TEMPLATE = "{{ value or '{}' }}"


class Discovery:
    """Builds the entities of people and streams, each as a payload by configuration topic.

    Args:
        discovery_prefix: The setting `mqtt_discovery_prefix`.
        prefix: The setting `mqtt_prefix`.
        availability_topic: The topic that retains `online` or `offline`.
        off_delay_s: A presence sensor turns off if its state is not repeated for this long.
    """

    def __init__(self, discovery_prefix: str, prefix: str, availability_topic: str, off_delay_s: int) -> None:
        self._discovery_prefix = discovery_prefix
        self._node_id = prefix.replace("/", "_")
        self._availability_topic = availability_topic
        self._off_delay_s = off_delay_s
        self._root_device = {"identifiers": [self._node_id], "name": prefix, "sw_version": __version__}
        self.topic_filter = f"{discovery_prefix}/+/{self._node_id}/+/config"

    def build_person_entities(self, person_id: int, name: str, state_topic: str) -> dict[str, Json]:
        """Return the presence sensor of a person."""
        fields = {"name": name, **self._build_occupancy(state_topic)}
        return self._build_entity("binary_sensor", f"person_{person_id}", self._root_device, fields)

    def build_stream_entities(
        self, source_id: int, name: str | None, state_topic: str, snapshot_topic: str | None
    ) -> dict[str, Json]:
        """Return the sensors of a stream, and its image if it has a `snapshot_topic`."""
        object_id = f"stream_{source_id}"
        device = {"identifiers": [f"{self._node_id}_{object_id}"], "name": name or f"Camera {source_id}"}
        state = {"state_topic": state_topic}
        connectivity = {"device_class": "connectivity", "entity_category": "diagnostic"}
        entities: list[tuple[str, str, Json]] = [
            ("binary_sensor", "occupancy", {"name": "Occupancy", **self._build_occupancy(state_topic)}),
            ("binary_sensor", "connected", {"value_template": _CONNECTED_TEMPLATE, **state, **connectivity}),
            ("sensor", "last_person", {"name": "Last person", "value_template": _LAST_PERSON_TEMPLATE, **state}),
        ]
        if snapshot_topic:
            image = {"name": "Snapshot", "image_topic": snapshot_topic, "content_type": "image/jpeg"}
            entities.append(("image", "snapshot", image))
        payloads: dict[str, Json] = {}
        for component, suffix, fields in entities:
            payloads |= self._build_entity(component, f"{object_id}_{suffix}", device, fields)
        return payloads

    def _build_occupancy(self, state_topic: str) -> Json:
        return {
            "device_class": "occupancy",
            "state_topic": state_topic,
            "value_template": _PRESENT_TEMPLATE,
            "json_attributes_topic": state_topic,
            "json_attributes_template": _ATTRIBUTES_TEMPLATE,
            "off_delay": self._off_delay_s,
        }

    def _build_entity(self, component: str, object_id: str, device: Json, fields: Json) -> dict[str, Json]:
        payload = {
            **fields,
            "unique_id": f"{self._node_id}_{object_id}",
            "availability_topic": self._availability_topic,
            "device": device,
            "origin": {"name": "castlist", "sw_version": __version__},
        }
        return {f"{self._discovery_prefix}/{component}/{self._node_id}/{object_id}/config": payload}
