"""Finds the sidecars of a media file, detects changes to them, and parses those of yt-dlp and Kodi."""

import contextlib
import html
import json
import logging
import math
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from lxml import etree

from models.learning.interface import TimeRange
from streamer.errors import UnreadableError
from streamer.files import read_bytes
from streamer.hints.subtitle_files import (
    SubtitleIndex,
    build_subtitle_index,
    get_subtitle_media_prefix,
    read_subtitle_fingerprint,
)
from streamer.hints.takeout import TakeoutIndex, build_takeout_index, find_takeout_sidecar, get_takeout_media_prefix

log = logging.getLogger(__name__)

# `movie.nfo` and `tvshow.nfo` describe their directory. `tvshow.nfo` may also be in the parent of a season's directory.
MOVIE_STEM, SHOW_STEM = "movie", "tvshow"
_SIDECAR_SUFFIX = re.compile(r"\.(info\.json|nfo|xmp)$", re.IGNORECASE)
# Cameras and Windows programs write suffixes in uppercase.
_SUFFIX_VARIANTS = {
    ".info.json": (".info.json", ".info.JSON", ".INFO.JSON"),
    ".nfo": (".nfo", ".NFO"),
    ".xmp": (".xmp", ".XMP"),
}
_XMP_FINGERPRINT_LINE = re.compile(r"^\.xmp .*", re.MULTILINE)
_MAX_TIME_S = 1e11
_EPISODE_START_TAG = b"<episodedetails"
# Errors that lose no name: a URL after the XML or instead of it, which Kodi allows, and HTML's named entities.
_HARMLESS_XML_ERRORS = ("ERR_DOCUMENT_END", "ERR_DOCUMENT_EMPTY", "ERR_UNDECLARED_ENTITY")


class SidecarCandidate(NamedTuple):
    """A path at which a sidecar may exist."""

    stem: str  # the whole path without `suffix`
    suffix: str  # in lowercase


class SidecarMetadata(NamedTuple):
    """The text fields of a sidecar that may contain names."""

    titles: list[str]
    descriptions: list[str]
    cast: list[str]
    chapters: Sequence[tuple[str, TimeRange]] = ()  # titles and time ranges


def find_sidecar(stem: str, suffix: str) -> Path | None:
    """Return the file `stem + suffix`, with the suffix in lowercase or uppercase, or None if there is none."""
    paths = (stem + variant for variant in _SUFFIX_VARIANTS[suffix])
    # os.path.isfile returns False for a name that the suffix makes too long.
    return next(map(Path, filter(os.path.isfile, paths)), None)


def find_xmp_sidecar(photo_path: Path) -> Path | None:
    """Return `photo.jpg.xmp`, or else `photo.xmp`, or None. This is Immich's order of precedence."""
    return find_sidecar(str(photo_path), ".xmp") or find_sidecar(str(photo_path.with_suffix("")), ".xmp")


def get_media_path_prefix(path: Path) -> str | None:
    """Return the path prefix of the media files that the sidecar `path` describes, or None if it is no sidecar."""
    suffix_match = _SIDECAR_SUFFIX.search(path.name)
    if suffix_match is None:
        return get_subtitle_media_prefix(path) or get_takeout_media_prefix(path)
    stem = path.name[: suffix_match.start()]
    describes_directory = suffix_match[1].lower() == "nfo" and stem in (MOVIE_STEM, SHOW_STEM)
    return f"{path.parent}{os.sep}{'' if describes_directory else stem}"


def read_sidecar_fingerprint(path: str) -> str:
    """Return a string that changes when a sidecar of the media file `path` is added, modified or deleted."""
    directory = path.rpartition(os.sep)[0]
    candidates = [*_list_file_candidates(path), *_list_directory_candidates(directory)]
    return read_subtitle_fingerprint(path) + _read_takeout_fingerprint(path) + _read_fingerprint(candidates)


def create_fingerprint_reader() -> Callable[[str], str]:
    """Return an equivalent of `read_sidecar_fingerprint` for one directory walk.

    It caches a listing of each directory, which saves the `stat` calls for sidecars that do not exist.
    """

    @lru_cache(maxsize=16)
    def scan_directory(directory: str) -> tuple[set[str], str, TakeoutIndex, SubtitleIndex]:
        try:
            names = os.listdir(directory + os.sep)  # noqa: PTH208
        except OSError:
            names = []
        sidecar_paths = {f"{directory}{os.sep}{name}".lower() for name in names if _SIDECAR_SUFFIX.search(name)}
        directory_fingerprint = _read_fingerprint(_list_directory_candidates(directory))
        return sidecar_paths, directory_fingerprint, build_takeout_index(names), build_subtitle_index(names)

    def read_fingerprint(path: str) -> str:
        sidecar_paths, directory_fingerprint, takeout_index, subtitle_index = scan_directory(path.rpartition(os.sep)[0])
        prefix = read_subtitle_fingerprint(path, subtitle_index) + _read_takeout_fingerprint(path, takeout_index)
        if not sidecar_paths:
            return prefix + directory_fingerprint
        candidates = (entry for entry in _list_file_candidates(path) if "".join(entry).lower() in sidecar_paths)
        return prefix + _read_fingerprint(candidates) + directory_fingerprint

    return read_fingerprint


def _list_file_candidates(path: str) -> list[SidecarCandidate]:
    stem = os.path.splitext(path)[0]  # noqa: PTH122
    return [*(SidecarCandidate(stem, suffix) for suffix in _SUFFIX_VARIANTS), SidecarCandidate(path, ".xmp")]


def _list_directory_candidates(directory: str) -> list[SidecarCandidate]:
    parent_directory = directory.rpartition(os.sep)[0]
    locations = ((directory, MOVIE_STEM), (directory, SHOW_STEM), (parent_directory, SHOW_STEM))
    return [SidecarCandidate(os.sep.join(location), ".nfo") for location in locations]  # noqa: PTH118


def _read_fingerprint(candidates: Iterable[SidecarCandidate]) -> str:
    """Return one line per existing sidecar. Libraries store the result, so its format must not change."""
    fingerprint = ""
    for stem, suffix in candidates:
        for variant in _SUFFIX_VARIANTS[suffix]:
            try:
                file_stat = os.stat(stem + variant)  # noqa: PTH116
            except OSError:
                continue
            fingerprint += f"{suffix} {file_stat.st_size} {file_stat.st_mtime_ns}\n"
            break
    return fingerprint


def _read_takeout_fingerprint(path: str, index: TakeoutIndex | None = None) -> str:
    with contextlib.suppress(OSError):
        if sidecar_path := find_takeout_sidecar(path, index):
            file_stat = sidecar_path.stat()
            return f".json {file_stat.st_size} {file_stat.st_mtime_ns}\n"
    return ""


def has_same_xmp_sidecars(first_fingerprint: str, second_fingerprint: str) -> bool:
    """Return True if two sidecar fingerprints differ at most in sidecars other than XMP."""
    return _XMP_FINGERPRINT_LINE.findall(first_fingerprint) == _XMP_FINGERPRINT_LINE.findall(second_fingerprint)


def read_info_json(path: Path) -> SidecarMetadata:
    """Parse a yt-dlp `.info.json` file.

    Raises:
        UnreadableError: The file cannot be read, or is not a JSON object.
    """
    try:
        info = json.loads(read_bytes(path))
    except (ValueError, RecursionError) as error:
        raise UnreadableError(f"{path} is not valid JSON: {error}") from None
    if not isinstance(info, dict):
        raise UnreadableError(f"{path} must contain a JSON object, not {type(info).__name__}")

    def get_fields(*keys: str) -> list[str]:
        return [text for key in keys for text in _iterate_strings(info.get(key))]

    chapters = info.get("chapters")
    timed_chapters = list(filter(None, map(_parse_chapter, chapters))) if isinstance(chapters, list) else []
    if timed_chapters:
        del info["chapters"]
    return SidecarMetadata(
        titles=get_fields("title", "fulltitle", "alt_title"),
        descriptions=get_fields("description", "tags", "chapters", "uploader", "channel"),
        cast=get_fields("cast", "artist", "artists"),
        chapters=timed_chapters,
    )


def _parse_chapter(chapter: object) -> tuple[str, TimeRange] | None:
    """Return the title and time range of a yt-dlp chapter, or None if it lacks a title or a start."""
    match chapter:
        case {"title": str(title), "start_time": int(start_s) | float(start_s), **rest} if 0 <= start_s < _MAX_TIME_S:
            end_s = rest.get("end_time")
            return title, (start_s, end_s if isinstance(end_s, int | float) and 0 <= end_s < _MAX_TIME_S else math.inf)
    return None


def _iterate_strings(value: object) -> Iterator[str]:
    """Yield the text of a JSON value that is a string, a list of strings or a list of chapters."""
    for item in value if isinstance(value, list) else [value]:
        text = item.get("title") if isinstance(item, dict) else item
        if isinstance(text, str):
            yield text


def read_nfo(path: Path) -> SidecarMetadata:
    """Parse a Kodi `.nfo` file. Malformed XML is logged, and read as far as lxml can recover it.

    Raises:
        UnreadableError: The file cannot be read, is not in the encoding that it declares, or cannot be recovered.
    """
    data = read_bytes(path).lstrip()
    # Kodi allows one root element per episode. Each is parsed with the file's prolog, which declares the encoding.
    prolog, *episodes = data.split(_EPISODE_START_TAG)
    documents = [prolog + _EPISODE_START_TAG + episode for episode in episodes] or [data]
    roots = [root for document in documents if document and (root := _recover_xml(document, path)) is not None]
    for root in roots:
        for element in root.iter(etree.Element):
            element.tag = str(element.tag).rpartition("}")[2].rpartition(":")[2].lower()

    def get_fields(*element_paths: str) -> list[str]:
        elements = (element for query in element_paths for root in roots for element in root.iterfind(query))
        return [_extract_text(element) for element in elements]

    return SidecarMetadata(
        titles=get_fields("title", "originaltitle"),
        descriptions=get_fields("plot", "outline", "tagline", "tag"),
        cast=get_fields("actor/name", "artist"),
    )


def _recover_xml(document: bytes, path: Path) -> etree._Element | None:
    """Return the root element of `document`, or None if it has no markup. `path` is used in messages."""
    parser = etree.XMLParser(recover=True, resolve_entities=False, remove_comments=True, remove_pis=True)
    try:
        root: etree._Element | None = etree.fromstring(document, parser)
    except etree.XMLSyntaxError as error:
        raise UnreadableError(f"{path} is not valid XML: {error.msg}") from None
    errors = [entry for entry in parser.error_log.filter_from_errors() if entry.type_name not in _HARMLESS_XML_ERRORS]
    if any(entry.type_name == "ERR_INVALID_ENCODING" for entry in errors):
        raise UnreadableError(
            f"{path} is not valid XML: save it as UTF-8, or state its encoding in the XML declaration"
        )
    if errors:
        message = f"{path} is not valid XML: {errors[0].message.strip()}"
        if root is None:
            raise UnreadableError(message)
        log.warning("%s; reading the part that can be recovered", message)
    return root


def _extract_text(element: etree._Element) -> str:
    """Return all text in `element`, with HTML's entities resolved and a space in place of each tag."""
    parts = [element.text or ""]
    for child in element:
        if child.tag is etree.Entity:  # type: ignore[comparison-overlap]
            parts.append(html.unescape(child.text or ""))
        else:
            parts.append(f" {text} " if (text := _extract_text(child)) else " ")
        parts.append(child.tail or "")
    return "".join(parts)
