"""The directory of a custom pack: one ONNX embedder, and a `pack.yaml` that describes its preprocessing."""

import hashlib
import re
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from streamer.errors import CastlistError, PackError, format_validation_error
from streamer.packs.download import YUNET
from streamer.yaml_file import read_yaml_mapping

CONFIG_FILE_NAME = "pack.yaml"
# Notepad appends .txt, and Windows then hides that extension.
CONFIG_FILE_PATTERN = re.compile(r"pack\.ya?ml(\.txt)?", re.IGNORECASE)
MAX_CONFIG_BYTES = 20_000
REQUIRED_KEYS = "size, channels, mean and std"
UNKNOWN_LICENCE = "not stated"


def _parse_square_size(value: object) -> object:
    sides = value if isinstance(value, list) else re.split(r"\s*[x×,]\s*", str(value).lower())
    if len(sides) > 2 or len(set(map(str, sides))) != 1:
        raise ValueError("the input must be square, such as 112")
    return sides[0]


def _parse_channel_values(value: object) -> object:
    values = value if isinstance(value, list) else str(value).split(",")
    if len(values) not in (1, 3):
        raise ValueError("give one number, such as 127.5, or one for each of the three channels")
    return values * (3 // len(values))


type _Mean = Annotated[float, Field(allow_inf_nan=False)]
type _Std = Annotated[float, Field(allow_inf_nan=False, gt=0)]


class PreprocessingConfig(BaseModel):
    """The content of `pack.yaml`. The model receives (pixel - mean) / std, for pixel values from 0 to 255.

    The first four fields have no defaults, because a model with wrong preprocessing still runs, but embeds poorly.
    """

    model_config = ConfigDict(extra="forbid", frozen=True)

    size: Annotated[int, BeforeValidator(_parse_square_size), Field(ge=16, le=1024)]
    channels: Annotated[Literal["rgb", "bgr"], BeforeValidator(lambda value: str(value).lower())]
    mean: Annotated[tuple[_Mean, _Mean, _Mean], BeforeValidator(_parse_channel_values)]
    std: Annotated[tuple[_Std, _Std, _Std], BeforeValidator(_parse_channel_values)]
    model: str | None = None  # File name of the embedder; required if the directory has several ONNX files.
    licence: str = UNKNOWN_LICENCE


class CustomPackFiles(NamedTuple):
    """The two files of a custom pack, and the parsed content of the first."""

    config_path: Path
    config: PreprocessingConfig
    model_path: Path

    def compute_identity(self) -> str:
        """Hash the weights and the preprocessing, so that moving or renaming the directory keeps the identity."""
        try:
            with self.model_path.open("rb") as file:
                digest = hashlib.file_digest(file, "sha256")
        except OSError as error:
            raise PackError(f"cannot read {self.model_path}: {error.strerror}") from None
        # Libraries store the identity, so neither the hashed text nor the prefix may change.
        digest.update(repr((self.config.size, self.config.channels, self.config.mean, self.config.std)).encode())
        return f"own-{digest.hexdigest()[:12]}"


def read_pack_directory(directory: Path) -> CustomPackFiles:
    """Locate the `pack.yaml` and the embedder in `directory`. Raise PackError if either is missing or ambiguous."""
    try:
        file_names = sorted(path.name for path in directory.iterdir() if not path.name.startswith("."))
    except OSError as error:
        raise PackError(f"cannot read {directory}: {error.strerror}") from None
    config_names = [name for name in file_names if CONFIG_FILE_PATTERN.fullmatch(name)]
    if not config_names:
        raise PackError(f"{directory} has no {CONFIG_FILE_NAME}, which must give the embedder's {REQUIRED_KEYS}")
    if len(config_names) > 1:
        raise PackError(f"{directory} has both {config_names[0]} and {config_names[1]}; keep one")
    config_path = directory / config_names[0]
    config = read_config(config_path)
    return CustomPackFiles(config_path, config, directory / _select_model_name(file_names, config, config_path))


def read_config(path: Path) -> PreprocessingConfig:
    """Parse the `pack.yaml` at `path`. Raise PackError, with the key and line if there is one, if it is invalid."""
    if path.is_file() and path.stat().st_size > MAX_CONFIG_BYTES:
        raise PackError(f"{path} is over {MAX_CONFIG_BYTES} bytes; it needs only {REQUIRED_KEYS}")
    try:
        entries = read_yaml_mapping(path, PreprocessingConfig.model_fields, aliases={"license": "licence"})
    except CastlistError as error:
        raise PackError(str(error)) from None
    try:
        return PreprocessingConfig.model_validate({key: entry.value for key, entry in entries.items()})
    except ValidationError as error:
        details = error.errors()[0]
    key = str(details["loc"][0])
    if key not in entries:
        raise PackError(f"{path} does not give {key}; it needs {REQUIRED_KEYS}")
    raise PackError(format_validation_error(details, f"{path}, line {entries[key].line_number}: {key}"))


def _select_model_name(file_names: list[str], config: PreprocessingConfig, config_path: Path) -> str:
    if config.model in file_names:
        return config.model
    if config.model:
        names = [name for name in file_names if name.lower() == config.model.lower()]
    else:
        names = [name for name in file_names if name.lower().endswith(".onnx") and name != YUNET.name]
    if not names:
        raise PackError(f"{config_path.parent} has no {config.model or '.onnx file'}")
    if len(names) > 1:
        raise PackError(f"{config_path} must say which of {', '.join(names)} is the embedder, as 'model: {names[-1]}'")
    return names[0]
