"""The loader of `config.yaml` and `pack.yaml`. It keeps the line number of each key, for error messages."""

import difflib
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import NamedTuple

import yaml

from streamer.errors import SettingsError
from streamer.files import read_bytes

# Appended to every syntax error, because the parser's messages do not say what to change.
_SYNTAX_HELP = (
    "write each setting as `name: value`, with a space after the colon; indent with spaces; "
    "put a value that has * or \\ in single quotes"
)

type YamlValue = str | list[YamlValue] | dict[str, YamlValue] | None


class YamlEntry(NamedTuple):
    """The value of a top-level key, and the number of its line, from 1."""

    value: YamlValue
    line_number: int


def read_yaml_mapping(
    path: Path, known_keys: Collection[str], aliases: Mapping[str, str] | None = None
) -> dict[str, YamlEntry]:
    """Read a file of `key: value` lines, in UTF-8 or in UTF-16 with a byte-order mark.

    Scalars stay strings, for the caller's schema to convert: YAML itself reads 0750 as octal and `no` as false.

    Args:
        path: The file.
        known_keys: The valid keys. The file may write them in any case, with dashes or spaces for underscores.
        aliases: Maps an alternative spelling to one of `known_keys`.

    Returns:
        The entries by key, without those whose value is null or empty.

    Raises:
        SettingsError: The file is not a YAML mapping, or has an unknown or duplicate key.
        UnreadableError: The file cannot be read.
        LimitError: The file is too large.
    """
    entries: dict[str, YamlEntry] = {}
    for key_node, value_node in _parse_mapping(path):
        line_number = key_node.start_mark.line + 1
        location = f"{path}, line {line_number}"
        key = "_".join(str(key_node.value).lower().replace("-", " ").split())
        key = (aliases or {}).get(key, key)
        if key not in known_keys:
            hint = "".join(f"; did you mean {match}?" for match in difflib.get_close_matches(key, known_keys, 1))
            raise SettingsError(f"{location}: there is no setting {key_node.value}{hint}")
        if key in entries:
            raise SettingsError(f"{location}: {key} is already set on line {entries[key].line_number}")
        try:
            entries[key] = YamlEntry(_convert_node(value_node), line_number)
        except RecursionError:
            raise SettingsError(f"{location}: {key} is nested too deeply") from None
    return {key: entry for key, entry in entries.items() if entry.value not in (None, "")}


def _parse_mapping(path: Path) -> list[tuple[yaml.Node, yaml.Node]]:
    try:
        # Unlike the pure-Python loader, libyaml accepts a tab after a colon, as the YAML specification requires.
        root = yaml.compose(read_bytes(path), yaml.CSafeLoader)
    except yaml.MarkedYAMLError as error:
        mark = error.context_mark or error.problem_mark
        reason = " ".join(filter(None, [error.problem, error.context]))
        raise SettingsError(f"{path}, line {mark.line + 1 if mark else 1}: {reason} ({_SYNTAX_HELP})") from None
    except yaml.reader.ReaderError as error:
        raise SettingsError(
            f"cannot decode {path}: {error.reason} at byte offset {error.position}; save the file as UTF-8"
        ) from None
    if root is None or root.tag.endswith(":null"):
        return []
    if not isinstance(root, yaml.MappingNode):
        raise SettingsError(f"{path}, line {root.start_mark.line + 1}: {_SYNTAX_HELP}")
    return list(root.value)


def _convert_node(node: yaml.Node) -> YamlValue:
    if isinstance(node, yaml.SequenceNode):
        return [_convert_node(item) for item in node.value]
    if isinstance(node, yaml.MappingNode):
        return {str(_convert_node(key)): _convert_node(value) for key, value in node.value}
    return None if node.tag.endswith(":null") else str(node.value)
