"""Collects the text fields that describe a media file and may contain names."""

import logging
import os
import re
from collections.abc import Callable, Iterable, Iterator
from enum import IntEnum
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from models.learning.interface import TimeRange
from streamer.errors import CastlistError
from streamer.hints.name_matching import fold_text
from streamer.hints.person_tags import read_sidecar_person_tags
from streamer.hints.sidecars import (
    MOVIE_STEM,
    SHOW_STEM,
    SidecarCandidate,
    SidecarMetadata,
    find_sidecar,
    read_info_json,
    read_nfo,
)
from streamer.hints.vocabulary import GENERIC_DIRECTORY_WORDS, MONTHS
from streamer.protocol.limits import MAX_NAME_CHARS
from streamer.protocol.names import normalize_name

log = logging.getLogger(__name__)

MAX_TEXT_CHARS = 20_000
MAX_NAME_WORDS = 5
_YT_DLP_ID = re.compile(r" \[[\w-]{11}\]$")
_UNPRINTABLE = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
# Bracketed text, words with digits, and underscores or periods that separate words.
_NON_NAME_TEXT = re.compile(r"\([^)]*\)|\[[^]]*\]|[^\s_-]*\d[^\s_-]*|_|(?<=\w\w)\.(?=\w)")
_CONNECTIVE = re.compile(r"[&+]| (and|und|et|with|to|in|at) ", re.IGNORECASE)
# Stripped from both ends of a directory name. GENERIC_DIRECTORY_WORDS are not: Best, Roll and Party are surnames too.
_MEDIA_WORDS = ("of", "photos", "pictures", "pics", "videos", "clips", "fotos")
_SIDECAR_READERS: dict[str, Callable[[Path], SidecarMetadata]] = {".info.json": read_info_json, ".nfo": read_nfo}


class TextType(IntEnum):
    """Where a text comes from. Libraries store these values."""

    FILE_NAME = 0
    DIRECTORY_NAME = 1
    TITLE = 2
    SIDECAR_TITLE = 3
    SIDECAR_DESCRIPTION = 4
    SIDECAR_CAST = 5
    GIVEN = 6
    PERSON_DIRECTORY = 7
    GIVEN_RANGE = 8
    CHAPTER = 9
    SPEAKER = 10
    UNCERTAIN_SPEAKER = 11
    PERSON_TAG = 12  # One name, which is resolved like a speaker label.
    KEYWORDS = 13
    CAPTION = 14


class HintText(NamedTuple):
    """A text in which names are searched."""

    text_type: TextType
    origin_path: str  # the file or directory that the text describes
    text: str  # valid Unicode, with one field per line
    time_ranges: tuple[TimeRange, ...] = ()  # empty if the text describes all of the source


def collect_texts(path: Path, root: Path | None, title: str | None) -> list[HintText]:
    """Return the texts of a media file, without subtitles. An unreadable sidecar is logged and skipped.

    Args:
        path: The media file. Its sidecars are read from disk.
        root: The directory that the user added, or None if the file was added alone.
        title: The file's title tag.
    """
    directories = _list_directories(path.parent, root)
    stem = str(path.with_suffix(""))
    texts = [
        _build_text(TextType.FILE_NAME, path, [_YT_DLP_ID.sub("", path.stem)]),
        *(_build_text(TextType.DIRECTORY_NAME, directory, [directory.name]) for directory in directories),
        _build_text(TextType.TITLE, path, [title or ""]),
        *_read_sidecar_texts(path, [SidecarCandidate(stem, suffix) for suffix in _SIDECAR_READERS]),
        *build_tag_texts(path, *read_sidecar_person_tags(path)),
    ]
    for directory in directories[-2:]:
        names = [MOVIE_STEM, SHOW_STEM] if directory == path.parent else [SHOW_STEM]
        texts += _read_sidecar_texts(
            directory, [SidecarCandidate(f"{directory}{os.sep}{name}", ".nfo") for name in names]
        )
    return [text for text in texts if text.text]


def build_tag_texts(path: Path, names: Iterable[str], keywords: Iterable[str]) -> list[HintText]:
    """Return one text for each of the `names` that `path` is tagged with, and one for all its `keywords`."""
    texts = [HintText(TextType.PERSON_TAG, str(path), name) for name in names]
    return [text for text in (*texts, _build_text(TextType.KEYWORDS, path, keywords)) if text.text]


def build_chapter_texts(path: Path, chapters: Iterable[tuple[str, TimeRange]]) -> list[HintText]:
    """Return one text for each of the `chapters` of the video `path`, which are pairs of a title and a time range."""
    texts = (_build_text(TextType.CHAPTER, path, [title])._replace(time_ranges=(times,)) for title, times in chapters)
    return [text for text in texts if text.text]


def find_person_directory(path: Path, root: Path | None) -> HintText | None:
    """Return the outermost directory of `path` below `root` whose name could be a person's, or else `root` itself."""
    return _find_person_directory(path.parent, root)


@lru_cache(maxsize=1024)
def _find_person_directory(parent: Path, root: Path | None) -> HintText | None:
    for directory in sorted(_list_directories(parent, root), key=lambda directory: directory == root):
        if name := _parse_person_name(directory):
            return HintText(TextType.PERSON_DIRECTORY, str(directory), name)
    return None


def _parse_person_name(directory: Path) -> str | None:
    """Return the person's name in the name of `directory`, or None if it is a date, generic, or about several."""
    if directory.name.startswith((".", "@", "$")) or _UNPRINTABLE.search(directory.name):
        return None
    words = [word.strip("-") for word in _NON_NAME_TEXT.sub(" ", directory.name).split() if fold_text(word)]
    for end_index in (0, -1):
        while words and fold_text(words[end_index]) in _MEDIA_WORDS:
            words.pop(end_index)
    name = normalize_name(" ".join(words))
    has_date = any(character.isdigit() for character in directory.name) or directory.parent.name.isdigit()
    if all(word in GENERIC_DIRECTORY_WORDS or (has_date and word in MONTHS) for word in map(fold_text, words)):
        return None
    if len(words) > MAX_NAME_WORDS or len(name) > MAX_NAME_CHARS or _CONNECTIVE.search(directory.name):
        return None
    return name.title() if name.islower() else name


@lru_cache(maxsize=1024)
def _list_directories(parent: Path, root: Path | None) -> tuple[Path, ...]:
    """Return the directories from `root` down to `parent`.

    The home directory and its ancestors are excluded even if the user added them: they name the owner of the files.
    """
    top = root if root is not None and parent.is_relative_to(root) else parent
    directories = [directory for directory in (*reversed(parent.parents), parent) if directory.is_relative_to(top)]
    return tuple(directory for directory in directories if directory.name and not Path.home().is_relative_to(directory))


def _build_text(text_type: TextType, origin_path: Path, fields: Iterable[str]) -> HintText:
    text = "\n".join(dict.fromkeys(field.strip() for field in fields)).strip()
    return HintText(text_type, str(origin_path), _UNPRINTABLE.sub(" ", text[:MAX_TEXT_CHARS]))


def _read_sidecar_texts(origin_path: Path, candidates: list[SidecarCandidate]) -> Iterator[HintText]:
    titles, descriptions, cast = [], [], []
    for stem, suffix in candidates:
        if sidecar_path := find_sidecar(stem, suffix):
            try:
                metadata = _SIDECAR_READERS[suffix](sidecar_path)
            except CastlistError as error:
                log.warning("skipping sidecar: %s", error)
                continue
            titles += metadata.titles
            descriptions += metadata.descriptions
            cast += metadata.cast
            yield from build_chapter_texts(origin_path, metadata.chapters)
    if titles or descriptions or cast:
        yield _build_text(TextType.SIDECAR_TITLE, origin_path, titles)
        yield _build_text(TextType.SIDECAR_DESCRIPTION, origin_path, descriptions)
        yield _build_text(TextType.SIDECAR_CAST, origin_path, cast)
