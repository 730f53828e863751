"""Indexes the texts that describe sources, and the hints that the user gives.

Indexing has two steps, so that a slow drive never blocks the library: `read_file_texts` reads the sidecars outside a
transaction, and `HintIndexer` stores the result inside one.
"""

import os
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from models.learning.interface import WHOLE_SOURCE, TimeRange
from streamer.files import normalize_path
from streamer.hints.name_matching import fold_text
from streamer.hints.sidecars import read_sidecar_fingerprint
from streamer.hints.texts import HintText, TextType, collect_texts, find_person_directory
from streamer.library import forgotten, hints, sources
from streamer.library.database import Database, Transaction
from streamer.recognition.mentions import MentionIndex
from streamer.recognition.people import PersonRegistry
from streamer.recognition.predictor import Predictor
from streamer.recognition.speakers import resolve_speakers

_SPEAKER_TYPES = (TextType.SPEAKER, TextType.UNCERTAIN_SPEAKER, TextType.PERSON_TAG)

type _TextLinks = defaultdict[int, list[TimeRange]]


class FileTexts(NamedTuple):
    """What was read from disk about one media file.

    Attributes:
        path: The file.
        sidecar_fingerprint: The sizes and modification times of its sidecars, taken before they were read.
        texts: Its name, directory names, title and sidecar texts.
        person_directory: The enclosing directory whose name may be a person's, if any.
        embedded_texts: The chapters and speaker labels inside it. None if they were not read: the stored ones stay.
    """

    path: str
    sidecar_fingerprint: str
    texts: list[HintText]
    person_directory: HintText | None
    embedded_texts: list[HintText] | None = None


class UserHint(NamedTuple):
    """A hint that the user gave for `location`, a library path or a path suffix."""

    location: str
    name: str
    time_range: TimeRange = WHOLE_SOURCE


class _HintTarget(NamedTuple):
    """A key under which a user hint applies to a file, and the file or directory that the hint then describes."""

    hint_key: str
    origin: str


def read_file_texts(database: Database, paths: list[str], title: str | None) -> list[FileTexts]:
    """Read the texts of media files. The library lock is not held while the disk is accessed.

    Args:
        database: The library, which knows the added directory that contains each path.
        paths: Files with the same content: an original and its copies.
        title: The title in that content's metadata.

    Raises:
        RuntimeError: If the calling thread has an open transaction.
    """
    if database.in_transaction:
        raise RuntimeError(f"read_file_texts(paths={paths}) accesses the disk; call it outside a transaction")
    with database.transaction() as tx:
        roots = {path: sources.find_root(tx, path) for path in paths}
    # The fingerprint precedes the read, so that a sidecar written in between counts as changed later.
    return [
        FileTexts(
            path,
            read_sidecar_fingerprint(path),
            collect_texts(Path(path), root, title),
            find_person_directory(Path(path), root),
        )
        for path, root in roots.items()
    ]


def is_absolute_location(location: str) -> bool:
    """Return True if a user hint's `location` is an absolute path or a URL, rather than a path suffix."""
    return Path(location).is_absolute() or "://" in location


def _to_hint_key(location: str) -> str:
    """An absolute location matches exactly. A path suffix matches in any letter case."""
    return location if is_absolute_location(location) else normalize_path(location).removeprefix("./").strip("/")


def _list_path_keys(path: str) -> list[str]:
    """Return `path` and each of its normalized suffixes."""
    parts = normalize_path(path).split("/")
    return [path, *("/".join(parts[start:]) for start in range(1, len(parts)))]


@lru_cache(maxsize=1024)
def _list_directory_targets(directory: str) -> tuple[_HintTarget, ...]:
    origins = [str(ancestor) for ancestor in (Path(directory), *Path(directory).parents) if ancestor.name]
    return tuple(_HintTarget(hint_key, origin) for origin in origins for hint_key in _list_path_keys(origin))


def _list_hint_targets(path: str) -> list[_HintTarget]:
    """Return every key that matches the source at `path`: its path, suffixes and stem, and those of its ancestors."""
    directory, file_name = os.path.split(path)
    hint_keys = [*_list_path_keys(path), normalize_path(file_name.rpartition(".")[0] or file_name)]
    return [*(_HintTarget(hint_key, path) for hint_key in hint_keys), *_list_directory_targets(directory)]


class HintIndexer:
    """Stores texts and user hints, and reports the resulting changes of hints to the predictor.

    Args:
        mentions: Finds the known names in new texts.
        people: Resolves the names of user hints and of person directories.
        predictor: Receives the changes.
        folders_are_people: Whether a directory's name declares a person. The setting of the same name. If it is None
            (not set), only the directories of people whom it declared earlier count.
    """

    def __init__(
        self, mentions: MentionIndex, people: PersonRegistry, predictor: Predictor, *, folders_are_people: bool | None
    ) -> None:
        self._mentions = mentions
        self._people = people
        self._predictor = predictor
        self._folders_are_people = folders_are_people

    def replace_texts(self, tx: Transaction, source_id: int, files: Iterable[FileTexts]) -> None:
        """Replace the texts and sidecar fingerprints of `source_id` with those of `files`: it and all its copies."""
        hints.delete_sidecar_fingerprints(tx, source_id)
        self._store_files(tx, source_id, list(files), replace=True)

    def add_texts(self, tx: Transaction, source_id: int, files: Iterable[FileTexts]) -> None:
        """Add the texts and sidecar fingerprints of `files`, which are new copies of `source_id`."""
        self._store_files(tx, source_id, list(files), replace=False)

    def _store_files(self, tx: Transaction, source_id: int, files: list[FileTexts], *, replace: bool) -> None:
        previous_hints = hints.get_hints(tx, [source_id])
        links: _TextLinks = defaultdict(list)
        texts = []
        for file in files:
            hints.set_sidecar_fingerprint(tx, source_id, file.path, file.sidecar_fingerprint)
            embedded_origin = hints.get_embedded_origin(source_id)
            texts += file.texts + [text._replace(origin_path=embedded_origin) for text in file.embedded_texts or ()]
            _store_user_hint_texts(tx, file.path, links)
            directory = file.person_directory
            if (
                directory
                and self._is_person_directory(tx, directory)
                and not forgotten.is_name_forgotten(tx, directory.text)
            ):
                [person_id] = self._people.declare_people(tx, [directory.text])
                links[_store_person_text(tx, directory.text_type, directory.origin_path, person_id)] = []
        for text in texts:
            if text.text_type not in _SPEAKER_TYPES or not forgotten.is_name_forgotten(tx, text.text):
                links[self._store_text(tx, text)] += text.time_ranges
        if replace:
            hints.replace_texts(tx, source_id, links, keep_embedded=all(file.embedded_texts is None for file in files))
        else:
            hints.link_texts(tx, source_id, links)
        # Two videos with the same stem share a subtitle file, and so its texts.
        origins = sorted({text.origin_path for text in texts if text.text_type in _SPEAKER_TYPES})
        changed_ids = set(hints.list_source_ids(tx, resolve_speakers(tx, origins, {}))) if origins else set()
        if hints.get_hints(tx, [source_id]) != previous_hints:
            changed_ids.add(source_id)
        self._predictor.sync_hints(tx, sorted(changed_ids))

    def _is_person_directory(self, tx: Transaction, directory: HintText) -> bool:
        if self._folders_are_people is None:
            return hints.has_person_directory(tx, directory.text)
        return self._folders_are_people

    def _store_text(self, tx: Transaction, text: HintText) -> int:
        text_id, is_new = hints.add_text(tx, text.text_type, text.origin_path, text.text, fold_text(text.text))
        if is_new and text.text_type not in _SPEAKER_TYPES:
            self._mentions.index_text(tx, text_id, text.text)
        return text_id

    def add_user_hints(self, tx: Transaction, user_hints: list[UserHint]) -> list[str]:
        """Store hints, and apply them to the sources that the library has now or gets later.

        Args:
            tx: The open transaction.
            user_hints: The hints.

        Returns:
            The locations that match no source yet.
        """
        person_ids = self._people.declare_people(tx, [hint.name for hint in user_hints])
        locations_by_key = {}
        for (location, _, time_range), person_id in zip(user_hints, person_ids, strict=True):
            hint_key = _to_hint_key(location)
            locations_by_key[hint_key] = location
            hints.add_user_hint(tx, hint_key, person_id, time_range)
        # A single absolute path, as `add` gives, can use the index on paths.
        hint_keys = list(locations_by_key)
        within = hint_keys[0] if len(hint_keys) == 1 and Path(hint_keys[0]).is_absolute() else None
        matched_keys: set[str] = set()
        hinted_source_ids = []
        for source_id, path in sources.list_media_paths(tx, within):
            if source_keys := locations_by_key.keys() & {target.hint_key for target in _list_hint_targets(path)}:
                matched_keys |= source_keys
                links: _TextLinks = defaultdict(list)
                _store_user_hint_texts(tx, path, links)
                hints.link_texts(tx, source_id, links)
                hinted_source_ids.append(source_id)
        self._predictor.sync_hints(tx, hinted_source_ids)
        return [location for hint_key, location in locations_by_key.items() if hint_key not in matched_keys]


def _store_user_hint_texts(tx: Transaction, path: str, links: _TextLinks) -> None:
    """Store the user hints that match `path` as texts, and add those to `links`."""
    for hint_key, origin in set(_list_hint_targets(path)) if hints.has_user_hints(tx) else ():
        time_ranges_by_person = defaultdict(list)
        for person_id, time_range in hints.list_user_hints(tx, hint_key):
            if time_range == WHOLE_SOURCE:
                links[_store_person_text(tx, TextType.GIVEN, origin, person_id)] = []
            else:
                time_ranges_by_person[person_id].append(time_range)
        for person_id, time_ranges in time_ranges_by_person.items():
            links[_store_person_text(tx, TextType.GIVEN_RANGE, origin, person_id)] += time_ranges


def _store_person_text(tx: Transaction, text_type: TextType, origin: str, person_id: int) -> int:
    """Store a text that only mentions `person_id` and is never searched, and return its id."""
    text_id, _ = hints.add_text(tx, text_type, origin, str(person_id), folded="")
    hints.set_mentions(tx, text_id, {person_id: False})
    return text_id
