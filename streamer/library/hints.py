"""Texts that describe sources, the people that they mention, hints given by the user, and sidecar fingerprints."""

import os
from collections.abc import Iterable, Mapping

from models.learning.interface import NO_TRACK, WHOLE_SOURCE, Hint, TimeRange
from streamer.hints.texts import TextType
from streamer.library import forgotten, people
from streamer.library.database import ID_LIST, Transaction, Where, encode_ids

# With more search keys than this, returning every text is faster than testing each key in SQL.
_MAX_SEARCH_KEYS = 200
_IS_ORPHAN = "track_id IS NULL AND NOT EXISTS (SELECT 1 FROM source_texts WHERE text_id = texts.id)"
_IS_SPEAKER = f"type IN ({TextType.SPEAKER:d}, {TextType.UNCERTAIN_SPEAKER:d}, {TextType.PERSON_TAG:d})"

type TextLinks = Mapping[int, Iterable[TimeRange]]  # From a text id to its time ranges: none for all of the source.


def _encode_text(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def _decode_text(blob: bytes) -> str:
    return blob.decode(errors="surrogatepass")


def add_text(tx: Transaction, text_type: int, origin: str, text: str, folded: str) -> tuple[int, bool]:
    """Store a text unless it is stored already, and return its id and whether it is new.

    Of a text that `erase_texts` has erased, or that contains a forgotten name, only the digest is stored.

    Args:
        tx: The open transaction.
        text_type: A `TextType` value.
        origin: The path of the file or directory that the text describes.
        text: The text.
        folded: The form that `search_texts` searches. An empty string excludes the text from searches.
    """
    if folded and forgotten.is_text_forgotten(tx, "text", text):
        text, folded = forgotten.compute_digest("text", text), ""
    key = _encode_text(origin), text_type, _encode_text(text)
    if text_id := tx.fetch_int("SELECT id FROM texts WHERE origin = ? AND type = ? AND text = ?", *key):
        return text_id, False
    return tx.insert(
        "INSERT INTO texts (origin, type, text, folded) VALUES (?, ?, ?, ?)", *key, _encode_text(folded)
    ), True


def has_person_directory(tx: Transaction, name: str | None = None) -> bool:
    """Return True if `folders_are_people` has assigned a directory to the person `name`, or by default to anybody."""
    where = Where("type = ?", TextType.PERSON_DIRECTORY)
    if name is not None:
        if (person_id := people.find_by_external_name(tx, name)) is None:
            return False
        where.add(f"person_id IN {ID_LIST}", encode_ids(people.list_descendants(tx, person_id)))
    return tx.has_rows(f"SELECT 1 FROM mentions CROSS JOIN texts ON id = text_id WHERE {where.sql}", *where.parameters)


def get_embedded_origin(source_id: int) -> str:
    """Return the origin of the chapters and speaker labels inside `source_id`. It does not change with the path."""
    return f"source:{source_id}"


def add_track_text(tx: Transaction, track_id: int, text_type: int, text: str, folded: str) -> tuple[int, bool]:
    """Like `add_text`, for a text that describes only `track_id` and is deleted with it."""
    text_id, is_new = add_text(tx, text_type, f"track:{track_id}", text, folded)
    tx.execute("UPDATE texts SET track_id = ? WHERE id = ?", track_id, text_id)
    return text_id, is_new


def link_texts(tx: Transaction, source_id: int, links: TextLinks) -> None:
    """Add `links` to the texts of `source_id`."""
    tx.execute_many(
        "INSERT OR IGNORE INTO source_texts (source_id, text_id) VALUES (?, ?)",
        ((source_id, text_id) for text_id in links),
    )
    tx.execute_many(
        "INSERT OR IGNORE INTO text_ranges (source_id, text_id, start_s, end_s) VALUES (?, ?, ?, ?)",
        ((source_id, text_id, *time_range) for text_id, time_ranges in links.items() for time_range in time_ranges),
    )


def replace_texts(tx: Transaction, source_id: int, links: TextLinks, *, keep_embedded: bool = False) -> None:
    """Make `links` the only texts of `source_id`, and delete its previous texts that no source uses.

    With `keep_embedded`, the texts with its `get_embedded_origin` stay too.
    """
    previous_ids = tx.fetch_column(
        """DELETE FROM source_texts WHERE source_id = ?
        AND text_id NOT IN (SELECT id FROM texts WHERE ? AND origin = ?) RETURNING text_id""",
        *(source_id, keep_embedded, _encode_text(get_embedded_origin(source_id))),
    )
    link_texts(tx, source_id, links)
    tx.execute(f"DELETE FROM texts WHERE id IN {ID_LIST} AND {_IS_ORPHAN}", encode_ids(previous_ids))


def delete_path_texts(tx: Transaction, paths: list[str]) -> list[int]:
    """Delete the texts, user hints and sidecar fingerprints of the removed `paths`, and every text that no source uses.

    Returns:
        The remaining sources that lose a text, because one of `paths` was their copy.
    """
    sql = "SELECT id FROM texts WHERE origin = ?"
    text_ids = [text_id for path in paths for text_id in tx.fetch_column(sql, _encode_text(path))]
    source_ids = list_source_ids(tx, text_ids)
    tx.execute(f"DELETE FROM texts WHERE id IN {ID_LIST} OR {_IS_ORPHAN}", encode_ids(text_ids))
    tx.execute_many("DELETE FROM user_hints WHERE hint_key = ?", ([os.fsencode(path)] for path in paths))
    tx.execute_many("DELETE FROM sidecar_fingerprints WHERE path = ?", ([_encode_text(path)] for path in paths))
    return source_ids


def erase_texts(tx: Transaction, text_ids: Iterable[int]) -> None:
    """Replace `text_ids` with their digests, and erase the titles of their sources. Their mentions stay."""
    encoded_ids = encode_ids(text_ids)
    rows = tx.execute(f"SELECT id, text FROM texts WHERE id IN {ID_LIST} AND folded != x''", encoded_ids)
    texts = {text_id: _decode_text(text) for text_id, text in rows}
    forgotten.add_texts(tx, "text", texts.values())
    tx.execute_many(
        "UPDATE texts SET text = ?, folded = x'' WHERE id = ?",
        ((_encode_text(forgotten.compute_digest("text", text)), text_id) for text_id, text in texts.items()),
    )
    has_title = f"title NOT NULL AND id IN (SELECT source_id FROM source_texts WHERE text_id IN {ID_LIST})"
    forgotten.add_texts(tx, "title", tx.fetch_column(f"SELECT title FROM sources WHERE {has_title}", encoded_ids))
    tx.execute(f"UPDATE sources SET title = NULL WHERE {has_title}", encoded_ids)


def search_texts(tx: Transaction, keys: list[str]) -> dict[int, str]:
    """Return, by id, at least the texts whose folded form contains any of `keys`, except speaker labels."""
    if len(keys) > _MAX_SEARCH_KEYS:
        condition, keys = "folded != x''", []
    else:
        condition = " OR ".join(["instr(folded, ?)"] * len(keys)) or "0"
    rows = tx.execute(
        f"SELECT id, text FROM texts WHERE NOT {_IS_SPEAKER} "
        f"AND id IN (SELECT id FROM texts INDEXED BY texts_by_folded WHERE {condition})",
        *map(_encode_text, keys),
    )
    return {text_id: _decode_text(text) for text_id, text in rows}


def list_speaker_texts(tx: Transaction, origin: str) -> list[tuple[int, int, str, int]]:
    """Return the id, type, text and number of time ranges of each speaker label of `origin` that is not erased."""
    rows = tx.execute(
        f"""SELECT id, type, text,
            (SELECT count(*) FROM source_texts JOIN text_ranges USING (source_id, text_id) WHERE text_id = id)
        FROM texts WHERE origin = ? AND {_IS_SPEAKER} AND folded != x'' ORDER BY id""",
        _encode_text(origin),
    )
    return [(text_id, text_type, _decode_text(text), range_count) for text_id, text_type, text, range_count in rows]


def list_speaker_origins(tx: Transaction, keys: Iterable[str]) -> list[str]:
    """Return the origins that have a speaker label whose folded form is one of `keys`."""
    sql = f"SELECT origin FROM texts WHERE folded = ? AND {_IS_SPEAKER}"
    return sorted({_decode_text(origin) for key in keys for origin in tx.fetch_column(sql, _encode_text(key))})


def set_mentions(tx: Transaction, text_id: int, mentions: dict[int, bool], *, introduces: bool = False) -> bool:
    """Replace the `mentions` of a text (person id to whether it is ambiguous), and return True if they changed.

    With `introduces`, the people are known for as long as the text mentions them.
    """
    rows = {(person_id, ambiguous, introduces) for person_id, ambiguous in mentions.items()}
    if rows == set(tx.fetch_all("SELECT person_id, ambiguous, introduces FROM mentions WHERE text_id = ?", text_id)):
        return False
    tx.execute("DELETE FROM mentions WHERE text_id = ?", text_id)
    tx.execute_many(
        "INSERT INTO mentions (text_id, person_id, ambiguous, introduces) VALUES (?, ?, ?, ?)",
        ((text_id, *row) for row in rows),
    )
    return True


def list_source_ids(tx: Transaction, text_ids: Iterable[int]) -> list[int]:
    """Return the sources that have any of `text_ids`, or a track with one."""
    sql = f"""SELECT source_id FROM source_texts WHERE text_id IN {ID_LIST}
        UNION SELECT source_id FROM texts JOIN tracks ON tracks.id = track_id WHERE texts.id IN {ID_LIST}"""
    return tx.fetch_column(sql, *[encode_ids(text_ids)] * 2)


def list_mentioning_text_ids(tx: Transaction, person_ids: Iterable[int]) -> list[int]:
    """Return the texts that mention any of `person_ids`."""
    sql = f"SELECT DISTINCT text_id FROM mentions WHERE person_id IN {ID_LIST}"
    return tx.fetch_column(sql, encode_ids(person_ids))


def get_hints(tx: Transaction, source_ids: list[int] | None = None) -> dict[int, list[Hint]]:
    """Return the learner's hints for each of `source_ids`, or for every source that has any."""
    merges = people.get_merges(tx)
    where = Where() if source_ids is None else Where(f"source_id IN {ID_LIST}", encode_ids(source_ids))
    hints: dict[int, list[Hint]] = {source_id: [] for source_id in source_ids or []}
    rows = tx.execute(
        f"""SELECT source_id, person_id, type, id, ambiguous, start_s, end_s, {NO_TRACK}
        FROM mentions JOIN source_texts USING (text_id) JOIN texts ON id = mentions.text_id
        LEFT JOIN text_ranges USING (source_id, text_id) WHERE {where.sql}
        UNION ALL SELECT source_id, mentions.person_id, type, text_id, ambiguous, NULL, NULL, track_id
        FROM tracks JOIN texts ON track_id = tracks.id JOIN mentions ON text_id = texts.id WHERE {where.sql}""",
        *where.parameters,
        *where.parameters,
    )
    for source_id, person_id, text_type, text_id, ambiguous, start_s, end_s, track_id in rows:
        time_range = WHOLE_SOURCE if start_s is None else (start_s, end_s)
        hint = Hint(merges.get(person_id, person_id), text_type, text_id, bool(ambiguous), time_range, track_id)
        hints.setdefault(source_id, []).append(hint)
    return hints


def add_user_hint(tx: Transaction, hint_key: str, person_id: int, time_range: TimeRange = WHOLE_SOURCE) -> None:
    """Record that `person_id` probably appears during `time_range` of the files that match `hint_key`."""
    tx.execute(
        "INSERT OR IGNORE INTO user_hints (hint_key, person_id, start_s, end_s) VALUES (?, ?, ?, ?)",
        *(os.fsencode(hint_key), person_id, *time_range),
    )


def has_user_hints(tx: Transaction) -> bool:
    """Return True if the user has given any hint."""
    return tx.has_rows("SELECT 1 FROM user_hints")


def list_user_hints(tx: Transaction, hint_key: str) -> list[tuple[int, TimeRange]]:
    """Return the person and the time range of each hint that the user gave for `hint_key`."""
    rows = tx.execute("SELECT person_id, start_s, end_s FROM user_hints WHERE hint_key = ?", os.fsencode(hint_key))
    return [(person_id, (start_s, end_s)) for person_id, start_s, end_s in rows]


def set_sidecar_fingerprint(tx: Transaction, source_id: int, path: str, fingerprint: str) -> None:
    """Record the `fingerprint` of the sidecars of `path`, which is the file of `source_id` or a copy of it."""
    tx.execute(
        "INSERT OR REPLACE INTO sidecar_fingerprints (path, source_id, fingerprint) VALUES (?, ?, ?)",
        _encode_text(path),
        source_id,
        fingerprint,
    )


def delete_sidecar_fingerprints(tx: Transaction, source_id: int) -> None:
    """Delete the sidecar fingerprints of all paths of `source_id`."""
    tx.execute("DELETE FROM sidecar_fingerprints WHERE source_id = ?", source_id)


def find_sidecar_fingerprint(tx: Transaction, path: str) -> str | None:
    """Return the recorded sidecar fingerprint of the file at `path`, or None."""
    fingerprint: str | None = tx.fetch_value(
        "SELECT fingerprint FROM sidecar_fingerprints WHERE path = ?", _encode_text(path)
    )
    return fingerprint


def get_sidecar_fingerprints(tx: Transaction, prefix: str) -> dict[str, str]:
    """Return the recorded sidecar fingerprints of the files whose paths start with `prefix`, by path."""
    start = _encode_text(prefix)
    rows = tx.execute(
        "SELECT path, fingerprint FROM sidecar_fingerprints WHERE path >= ? AND path < ?", start, start + b"\xff"
    )
    return {_decode_text(path): fingerprint for path, fingerprint in rows}
