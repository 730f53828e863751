"""Finds the subtitle files of a video: `film.srt`, `film.en.srt`, `film.pt-BR.sdh.vtt`, `film.mkv.ass`."""

import contextlib
import os
import re
import time
from collections import defaultdict
from functools import lru_cache
from pathlib import Path

from streamer.files import normalize_path
from streamer.media.file_types import get_kind_by_extension

_SUBTITLE_SUFFIXES = (".srt", ".vtt", ".ass", ".ssa")
# A language or a flag. With a digit in it, as in `film.part2.srt`, it belongs to the name of another video.
# After any separator but a period only a common language code counts: `film_en.srt`, but not `film_bts.srt`.
_TRAILING_TAG = re.compile(
    r"(\.[^\d.]{1,30}(-419)?|[_ -](en|eng|english|de|deu|ger|es|spa|fr|fra|fre|it|ita|nl|pt|por|ru|rus|ja|zh|sdh))$",
    re.IGNORECASE,
)
# A directory that changed more recently may change again within the resolution of its modification time.
_MIN_CACHED_AGE_NS = 3 * 10**9

type SubtitleIndex = dict[str, list[str]]  # From a video's normalized name or stem to the names of its subtitles.


def build_subtitle_index(file_names: list[str]) -> SubtitleIndex:
    """Assign each subtitle among the `file_names` of one directory to the video whose name it shares most of."""
    subtitle_names = sorted(name for name in file_names if name.lower().endswith(_SUBTITLE_SUFFIXES))
    if not subtitle_names:
        return {}
    video_keys = {key for name in file_names if get_kind_by_extension(name) == "video" for key in _list_keys(name)}
    index = defaultdict(list)
    for name in subtitle_names:
        _, key = _list_keys(name)
        index[_strip_tags(key, video_keys)].append(name)
    return dict(index)


def find_subtitle_files(path: str, index: SubtitleIndex | None = None) -> list[Path]:
    """Return the subtitle files of the media file `path`. `index` is that of its directory, if the caller has it."""
    directory, _, file_name = path.rpartition(os.sep)
    if index == {} or get_kind_by_extension(file_name) != "video":
        return []
    index = index or _read_index(directory + os.sep)
    return [Path(directory + os.sep, name) for key in _list_keys(file_name) for name in index.get(key, ())]


def read_subtitle_fingerprint(path: str, index: SubtitleIndex | None = None) -> str:
    """Return one line for each result of `find_subtitle_files`, which changes when that file does."""
    fingerprint = ""
    for subtitle_path in find_subtitle_files(path, index):
        with contextlib.suppress(OSError):
            file_stat = subtitle_path.stat()
            fingerprint += f"{subtitle_path.suffix.lower()} {file_stat.st_size} {file_stat.st_mtime_ns}\n"
    return fingerprint


def get_subtitle_media_prefix(path: Path) -> str | None:
    """Return a path prefix of the videos that the subtitle file `path` may belong to, or None if it is none."""
    is_subtitle = path.name.lower().endswith(_SUBTITLE_SUFFIXES)
    return f"{path.parent}{os.sep}{_strip_tags(path.name.partition('.')[0], set())}" if is_subtitle else None


def _strip_tags(stem: str, video_keys: set[str]) -> str:
    """Remove trailing tags from `stem` until it is one of `video_keys` or has none."""
    while stem not in video_keys and (tag := _TRAILING_TAG.search(stem)):
        stem = stem[: tag.start()]
    return stem


def _list_keys(file_name: str) -> tuple[str, str]:
    name = normalize_path(file_name)
    return name, name.rpartition(".")[0]


def _read_index(directory: str) -> SubtitleIndex:
    """Return the index of `directory`. It is cached, since a scan asks once for each of its videos."""
    try:
        modified_ns = Path(directory).stat().st_mtime_ns
        is_settled = abs(time.time_ns() - modified_ns) > _MIN_CACHED_AGE_NS
        return (_list_directory if is_settled else _list_directory.__wrapped__)(directory, modified_ns)
    except OSError:
        return {}


@lru_cache(maxsize=16)
def _list_directory(directory: str, _modified_ns: int) -> SubtitleIndex:
    return build_subtitle_index(os.listdir(directory))  # noqa: PTH208
