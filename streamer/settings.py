"""The settings. In order of precedence: the command line, the environment, the configuration file, the defaults."""

import json
import os
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import platformdirs
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, SecretStr, ValidationError

from streamer.endpoints import get_default_library
from streamer.errors import SettingsError, format_validation_error
from streamer.output_settings import DEFAULT_TOPICS, Broker, EventTopics, TopicPrefix, Webhooks
from streamer.yaml_file import read_yaml_mapping

ENVIRONMENT_PREFIX = "CASTLIST_"
# In a configuration file, a relative value of these settings is relative to the file's directory.
PATH_SETTINGS = (
    "library",
    "cache",
    "models",
    "ocr_models",
    "cast_file",
    "hints_file",
    "cluster_tls_ca",
    "cluster_tls_cert",
    "cluster_tls_key",
    "mqtt_tls_ca",
    "mqtt_tls_cert",
    "mqtt_tls_key",
)


def _split_at_commas(value: object) -> object:
    return [item.strip() for item in value.split(",") if item.strip()] if isinstance(value, str) else value


def _normalize_case(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


def _parse_json_mapping(value: object) -> object:
    try:
        return json.loads(value) if isinstance(value, str) else value
    except ValueError as error:
        raise ValueError(f"must be a mapping, or a JSON object: {error}") from None


def _validate_text_encoding(name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        raise ValueError(f"{name!r} is not a text encoding; examples are utf-8, utf-16 and cp1252") from None
    return name


AbsolutePath = Annotated[Path, AfterValidator(lambda path: Path(os.path.expanduser(path)).absolute())]
StringList = Annotated[list[str], BeforeValidator(_split_at_commas)]
CaseInsensitive = BeforeValidator(_normalize_case)
Port = Annotated[int, Field(ge=0, le=65535)]


class Settings(BaseModel):
    """All settings, validated and immutable. config.yaml documents each field."""

    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True, validate_default=True)

    library: AbsolutePath = Field(default_factory=get_default_library)
    cache: AbsolutePath = Field(default_factory=lambda: platformdirs.user_cache_path("castlist", appauthor=False))

    models: AbsolutePath | None = None
    ocr_models: AbsolutePath | None = None
    pack: str | None = None
    descriptor: Annotated[str | None, CaseInsensitive] = None
    providers: StringList = Field(["CPUExecutionProvider"], min_length=1)

    learner: Annotated[Literal["openset", "gp", "nullcat"], CaseInsensitive] = "openset"
    gp_criterion: Annotated[Literal["uncertainty", "information"], CaseInsensitive] = "uncertainty"
    nullcat_kernel: Annotated[Literal["linear", "gaussian"], CaseInsensitive] = "gaussian"
    constraints: bool = True
    open_questions: int = Field(5, ge=1, le=50)
    client: str | None = None

    hints: bool = True
    folders_are_people: bool | None = None  # None keeps the people that directories declared earlier.
    captions: bool = True
    cast_file: AbsolutePath | None = None
    hints_file: AbsolutePath | None = None
    text_encoding: Annotated[str, AfterValidator(_validate_text_encoding)] = "utf-8-sig"
    import_regions: bool = True

    workers: int = Field(0, ge=0, le=512)
    exclude: StringList = []
    quiet_s: float = Field(2.0, ge=0, le=3600)
    rescan_s: float = Field(600.0, ge=1, allow_inf_nan=False)
    job_timeout_s: float = Field(600.0, ge=1, le=86400)
    streams: Annotated[dict[str, str], BeforeValidator(_parse_json_mapping)] = Field({}, repr=False)
    stream_expiry_hours: float = Field(72.0, ge=0, allow_inf_nan=False)
    snapshot_limit_mb: int = Field(250, ge=0, le=100_000)

    http_host: str = "127.0.0.1"
    http_port: Port = 8750
    http_allowed_hosts: StringList = []
    zmq_host: str | None = None
    zmq_requests_port: Port = 0
    zmq_events_port: Port = 0
    zmq_curve: bool = True

    cluster: str | None = None
    cluster_paths: Annotated[dict[str, str], BeforeValidator(_parse_json_mapping)] = {}
    cluster_tls_ca: AbsolutePath | None = None
    cluster_tls_cert: AbsolutePath | None = None
    cluster_tls_key: AbsolutePath | None = None

    mqtt_url: Broker | None = None
    mqtt_username: str | None = None
    mqtt_password: SecretStr | None = None
    mqtt_tls_ca: AbsolutePath | None = None
    mqtt_tls_cert: AbsolutePath | None = None
    mqtt_tls_key: AbsolutePath | None = None
    mqtt_prefix: TopicPrefix = "castlist"
    mqtt_topics: EventTopics = DEFAULT_TOPICS
    mqtt_images: bool = False
    mqtt_answers: bool = False
    mqtt_discovery: bool = True
    mqtt_discovery_prefix: TopicPrefix = "homeassistant"
    webhooks: Webhooks = []

    log_format: Annotated[Literal["text", "json"], CaseInsensitive] = "text"
    log_level: Annotated[Literal["debug", "info", "warning", "error"], CaseInsensitive] = "info"


class _RawValue(NamedTuple):
    value: Any
    origin: str  # The file and line, the environment variable or the option, for error messages.


def load_settings(config_path: Path | None = None, **options: Any) -> Settings:
    """Merge and validate the settings from all sources.

    Args:
        config_path: The configuration file. Defaults to `config.yaml` in the user's configuration directory, if that
            file exists.
        **options: Settings from the command line. None means that the option was not given.

    Raises:
        SettingsError: A key or value is invalid. The message names its file and line, or its environment variable.
    """
    default_path = platformdirs.user_config_path("castlist", appauthor=False) / "config.yaml"
    if config_path is None and os.path.isfile(default_path):  # noqa: PTH113 (Path.is_file may raise)
        config_path = default_path
    # pydantic-settings cannot report the origin of a value.
    raw_values = _read_config_file(config_path) if config_path else {}
    raw_values |= _read_environment()
    raw_values |= {key: _RawValue(value, key) for key, value in options.items() if value is not None}
    try:
        return Settings(**{key: raw_value.value for key, raw_value in raw_values.items()})
    except ValidationError as error:
        details = error.errors()[0]
        raise SettingsError(format_validation_error(details, raw_values[str(details["loc"][0])].origin)) from None


def _read_config_file(path: Path) -> dict[str, _RawValue]:
    raw_values = {}
    for key, (value, line_number) in read_yaml_mapping(path, Settings.model_fields).items():
        resolved = path.parent / os.path.expanduser(value) if key in PATH_SETTINGS and isinstance(value, str) else value
        raw_values[key] = _RawValue(resolved, f"{path}, line {line_number}: {key}")
    return raw_values


def _read_environment() -> dict[str, _RawValue]:
    variables = {key: ENVIRONMENT_PREFIX + key.upper() for key in Settings.model_fields}
    return {key: _RawValue(os.environ[name], name) for key, name in variables.items() if os.environ.get(name)}
