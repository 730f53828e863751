"""Finds and reads the JSON sidecars of Google Takeout.

Takeout names the sidecar of `a.jpg` either `a.jpg.json` or `a.jpg.supplemental-metadata.json`, truncates that to 46
characters before `.json`, and then appends the counter of `a(1).jpg`. An edited copy and the movie of a Live Photo
have no sidecar of their own.
"""

import json
import os
import re
import time
import unicodedata
from functools import lru_cache
from pathlib import Path

from streamer.errors import UnreadableError
from streamer.files import read_bytes
from streamer.media.dates import DateCandidate, DateOrigin, parse_epoch_time
from streamer.media.file_names import EDITED_SUFFIX_PATTERN

_MAX_STEM_LENGTH = 46
_SUPPLEMENTAL_SUFFIX = ".supplemental-metadata"
_COUNTER_PATTERN = re.compile(r"\(\d+\)$")
_MOVIE_EXTENSIONS, _STILL_EXTENSIONS = (".mov", ".mp4", ".mp"), (".heic", ".jpg", ".jpeg", ".mp.jpg")
# A directory's modification time has a resolution of up to 2 s, so a newer listing may change without it.
_MIN_CACHED_AGE_NS = 2_000_000_000

# The names of a directory's JSON files, by the normalized media name and the counter in each.
type TakeoutIndex = dict[tuple[str, str], str]


def _normalize_name(name: str) -> str:
    return unicodedata.normalize("NFC", name).lower()


def _split_counter(stem: str) -> tuple[str, str]:
    match = _COUNTER_PATTERN.search(stem)
    return (stem[: match.start()], match[0]) if match else (stem, "")


def build_takeout_index(file_names: list[str]) -> TakeoutIndex:
    """Index the JSON files among the `file_names` of one directory."""
    index: TakeoutIndex = {}
    for file_name in sorted(name for name in file_names if name[-5:].lower() == ".json"):
        stem, counter = _split_counter(_normalize_name(file_name[:-5]))
        media_name, dot, suffix = stem.rpartition(".")
        index[media_name if dot and _SUPPLEMENTAL_SUFFIX.startswith(dot + suffix) else stem, counter] = file_name
    return index


@lru_cache(maxsize=16)
def _read_index(directory: str, modified_ns: int) -> TakeoutIndex:
    return build_takeout_index(os.listdir(directory))  # noqa: PTH208


def _get_index(directory: str) -> TakeoutIndex:
    try:
        modified_ns = Path(directory).stat().st_mtime_ns
        is_cacheable = abs(time.time_ns() - modified_ns) > _MIN_CACHED_AGE_NS
        return (_read_index if is_cacheable else _read_index.__wrapped__)(directory, modified_ns)
    except OSError:
        return {}


def find_takeout_sidecar(media_path: str, index: TakeoutIndex | None = None) -> Path | None:
    """Return the Takeout sidecar of `media_path`, or None. `index` is that of its directory, if the caller has it."""
    directory, file_name = os.path.split(media_path)
    if not (index := _get_index(directory) if index is None else index):
        return None
    full_stem, extension = os.path.splitext(_normalize_name(file_name))  # noqa: PTH122
    extensions = [extension, *(_STILL_EXTENSIONS if extension in _MOVIE_EXTENSIONS else ()), ""]
    unedited_stem = EDITED_SUFFIX_PATTERN.sub("", full_stem)
    stem, counter = _split_counter(full_stem)
    # The counter may also be part of the name under which the file was uploaded.
    variants = [(full_stem, ""), (stem, counter), (unedited_stem, ""), _split_counter(unedited_stem)]
    for stem, counter in dict.fromkeys(variants):
        for name in (stem + extension for extension in extensions):
            truncated_bytes = os.fsencode(name)[:_MAX_STEM_LENGTH].decode(errors="ignore")
            for media_name in name, name[:_MAX_STEM_LENGTH].removesuffix("."), truncated_bytes:
                if sidecar_name := index.get((media_name, counter)):
                    return Path(directory, sidecar_name)
    return None


def get_takeout_media_prefix(sidecar_path: Path) -> str | None:
    """Return a path prefix of every media file that `sidecar_path` may describe, or None if it is no JSON file."""
    if sidecar_path.suffix.lower() != ".json":
        return None
    # Only ASCII characters are certain to have the same Unicode normalization in both names.
    return os.path.join(sidecar_path.parent, re.split(r"[.(]|.?[^ -~]", sidecar_path.name)[0])  # noqa: PTH118


def _read_json(path: Path) -> object:
    try:
        return json.loads(read_bytes(path))
    except (ValueError, RecursionError) as error:
        raise UnreadableError(f"{path} is not valid JSON: {error}") from None


def read_takeout_people(path: Path) -> list[str]:
    """Return the names in the `people` of `path`. Raise UnreadableError if it cannot be read, or is not JSON."""
    match _read_json(path):
        case {"people": list(people)}:
            return [item["name"] for item in people if isinstance(item, dict) and isinstance(item.get("name"), str)]
    return []


def read_takeout_dates(path: Path) -> list[DateCandidate]:
    """Return the `photoTakenTime` in `path`, or an empty list. `creationTime` is the time of the upload.

    Raises:
        UnreadableError: The file cannot be read, or is not JSON.
    """
    match _read_json(path):
        case {"photoTakenTime": {"timestamp": timestamp}}:
            return parse_epoch_time(DateOrigin.TAKEOUT, timestamp)
    return []
