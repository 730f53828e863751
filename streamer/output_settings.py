"""The types of the MQTT and webhook settings. No error message contains a URL, since it may contain a secret."""

import hashlib
import json
import re
from fnmatch import fnmatchcase
from typing import Annotated, Any
from urllib.parse import unquote, urlsplit

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, SecretStr, ValidationError

from streamer.errors import format_validation_error
from streamer.protocol.events import TOPICS

DEFAULT_TOPICS = ["presence.*", "visit.*"]
MAX_WEBHOOK_COUNT = 32
_MQTT_PORTS = {"mqtt": 1883, "mqtts": 8883}
# The password extends to the last @, so it needs no escaping.
_BROKER_PATTERN = re.compile(
    r"(?:(?P<scheme>[a-z]+)://)?(?:(?P<username>[^:]*)(?::(?P<password>.*))?@)?"
    r"(?P<host>[\w-]{1,63}(?:\.[\w-]{1,63})*\.?|\[[\da-f:.]+\])(?::(?P<port>\d{1,5}))?/?",
    re.IGNORECASE,
)


def _expand_topics(value: Any) -> Any:
    """Return the keys of `TOPICS` that match a list of patterns, or a string of them. `presence` means `presence.*`."""
    patterns = value.split(",") if isinstance(value, str) else value
    if not isinstance(patterns, list):
        return value
    topics = set()
    for pattern in filter(None, (str(pattern).strip().lower().rstrip(".") for pattern in patterns)):
        matches = {topic for topic in TOPICS if fnmatchcase(topic, pattern) or topic.startswith(f"{pattern}.")}
        if not matches:
            raise ValueError(f"{pattern!r} matches no event topic; the topics are {', '.join(TOPICS)}")
        topics |= matches
    return sorted(topics)


def _validate_topic_prefix(value: str) -> str:
    prefix = value.strip().strip("/")
    if not re.fullmatch(r"[\w-]+(/[\w-]+)*", prefix, re.ASCII):
        raise ValueError("must consist of ASCII letters, digits, _ and -, with / between levels")
    return prefix


def _validate_webhook_url(value: SecretStr) -> SecretStr:
    url = value.get_secret_value().strip()
    try:
        parts = urlsplit(url)
        is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and url.isprintable()
    except ValueError:
        is_valid = False
    if not is_valid:
        raise ValueError("must be an http:// or https:// URL; percent-encode any / ? or # in its password")
    return SecretStr(url)


EventTopics = Annotated[list[str], BeforeValidator(_expand_topics)]
TopicPrefix = Annotated[str, AfterValidator(_validate_topic_prefix)]


class BrokerAddress(BaseModel, frozen=True):
    """The parts of the setting `mqtt_url`."""

    host: str
    port: int
    uses_tls: bool
    username: str | None
    password: SecretStr | None


class Webhook(BaseModel):
    """One item of the setting `webhooks`."""

    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True, validate_default=True)

    url: Annotated[SecretStr, AfterValidator(_validate_webhook_url)]
    secret: SecretStr | None = None
    topics: EventTopics = DEFAULT_TOPICS
    images: bool = False
    timeout_s: float = Field(10.0, ge=0.1, le=300)

    def compute_key(self) -> str:
        """Return a hash of `url` that identifies its queue. It omits the credentials, so those can be corrected."""
        parts = urlsplit(self.url.get_secret_value())
        return hashlib.sha256(parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl().encode()).hexdigest()


def _parse_broker_url(value: object) -> object:
    if not isinstance(value, str):
        return value
    match = _BROKER_PATTERN.fullmatch(value.strip())
    scheme = (match["scheme"] or "mqtt").lower() if match else ""
    if not match or scheme not in _MQTT_PORTS or not 0 < (port := int(match["port"] or _MQTT_PORTS[scheme])) < 2**16:
        raise ValueError("must be mqtt://host, or mqtts://host for TLS, with an optional port from 1 to 65535")
    return BrokerAddress(
        host=match["host"].strip("[]"),
        port=port,
        uses_tls=scheme == "mqtts",
        username=unquote(match["username"]) if match["username"] else None,
        password=SecretStr(unquote(match["password"])) if match["password"] else None,
    )


def _parse_webhook(item: object, number: int) -> Webhook:
    if isinstance(item, str):
        item = {"url": item}
    elif isinstance(item, dict):
        item = {str(key).lower().replace("-", "_"): value for key, value in item.items() if value not in (None, "")}
        if not item.keys() <= Webhook.model_fields.keys():  # A mistyped line may make a secret part of a key.
            raise ValueError(f"item {number} has an unknown key; the keys are {', '.join(Webhook.model_fields)}")
    try:
        return Webhook.model_validate(item)
    except ValidationError as error:
        raise ValueError(f"item {number}: {format_validation_error(error.errors()[0])}") from None


def _parse_webhooks(value: object) -> list[Webhook]:
    """Parse a list of items, one item, JSON of either, or URLs that are separated by commas."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        try:
            value = json.loads(value)
        except ValueError as error:
            raise ValueError(f"must be URLs, or valid JSON: {error}") from None
    elif isinstance(value, str):
        value = re.split(r",\s*(?=https?://)", value, flags=re.IGNORECASE)
    items = value if isinstance(value, list) else [value]
    webhooks = [_parse_webhook(item, number) for number, item in enumerate(items, 1)]
    if len({webhook.compute_key() for webhook in webhooks}) < len(webhooks):
        raise ValueError("two items have the same url; use one item with the topics of both")
    return webhooks


Broker = Annotated[BrokerAddress, BeforeValidator(_parse_broker_url)]
Webhooks = Annotated[list[Webhook], Field(max_length=MAX_WEBHOOK_COUNT), BeforeValidator(_parse_webhooks)]
