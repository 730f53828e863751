"""Name captions, and the text regions that wait for OCR. The name of a caption is a text of its track."""

import json
from collections.abc import Iterable
from typing import NamedTuple

from streamer.hints.name_matching import fold_text
from streamer.hints.texts import TextType
from streamer.library import forgotten, hints, people
from streamer.library.database import ID_LIST, Transaction, encode_ids
from streamer.vision.types import TextRegion

_COLUMNS = "name, is_plausible, is_certain, line, jpeg, time_s, end_s, is_bare, is_credit, is_repeated"
_TABLES = "captions JOIN texts ON texts.id = text_id"


class Caption(NamedTuple):
    """A name on screen.

    Attributes:
        track_id: The face that it belongs to.
        name: See `CaptionName`, as for `is_plausible`.
        is_certain: False if it may be a credit, or belong to another face.
        line: The whole line, as OCR read it.
        jpeg: A crop of that line.
        time_s: The time of the frame that was read.
        end_s: The last time at which the line was seen.
        is_bare: See `CaptionMatch`.
        is_credit: Whether it is one of several names in turn over its face. It then names nobody.
        is_repeated: Whether its track had it before, with a pause in between.
    """

    track_id: int
    name: str
    is_plausible: bool
    is_certain: bool
    line: str
    jpeg: bytes
    time_s: float
    end_s: float
    is_bare: bool = False
    is_credit: bool = False
    is_repeated: bool = False


def add_regions(tx: Transaction, source_id: int, regions: Iterable[TextRegion]) -> None:
    """Queue `regions` of `source_id` for OCR."""
    tx.execute_many(
        "INSERT INTO text_regions (source_id, start_s, end_s, box) VALUES (?, ?, ?, ?)",
        ((source_id, start_s, end_s, json.dumps(box)) for start_s, end_s, box in regions),
    )


def clear_regions(tx: Transaction, source_id: int) -> None:
    """Delete all regions of `source_id`."""
    tx.execute("DELETE FROM text_regions WHERE source_id = ?", source_id)


def delete_regions(tx: Transaction, region_ids: Iterable[int]) -> bool:
    """Delete `region_ids`, and return True if any of them existed."""
    return bool(tx.fetch_column(f"DELETE FROM text_regions WHERE id IN {ID_LIST} RETURNING id", encode_ids(region_ids)))


def find_waiting_source(tx: Transaction, excluded_ids: Iterable[int]) -> int | None:
    """Return an indexed file that has regions and is not among `excluded_ids`, or None."""
    sql = f"""SELECT source_id FROM text_regions CROSS JOIN sources ON sources.id = source_id
        WHERE state = 'done' AND source_id NOT IN {ID_LIST} LIMIT 1"""
    return tx.fetch_int(sql, encode_ids(excluded_ids)) or None


def count_waiting_sources(tx: Transaction) -> int:
    """Return the number of indexed files that have regions."""
    return tx.fetch_int(
        "SELECT count(*) FROM sources WHERE id IN (SELECT source_id FROM text_regions) AND +state = 'done'"
    )


def get_earliest_regions(tx: Transaction, source_id: int, start_count: int) -> dict[int, TextRegion]:
    """Return, by id, the regions of `source_id` that have one of its first `start_count` start times."""
    rows = tx.execute(
        """SELECT id, start_s, end_s, box FROM text_regions WHERE source_id = ?1 AND start_s IN (
            SELECT DISTINCT start_s FROM text_regions WHERE source_id = ?1 ORDER BY start_s LIMIT ?2)""",
        *(source_id, start_count),
    )
    return {row_id: TextRegion(start_s, end_s, tuple(json.loads(box))) for row_id, start_s, end_s, box in rows}


def find_next_cut(tx: Transaction, source_id: int, time_s: float) -> float:
    """Return the time of the first cut of `source_id` after `time_s`, or infinity."""
    sql = "SELECT coalesce(min(time_s), 9e999) FROM cuts WHERE source_id = ? AND time_s > ?"
    return float(tx.fetch_value(sql, source_id, time_s))


def get_track_starts(tx: Transaction, source_id: int, start_s: float, end_s: float) -> dict[int, float]:
    """Return the start times, by id, of the visible tracks of `source_id` that overlap `start_s` to `end_s`."""
    sql = """SELECT id, start_s FROM tracks INDEXED BY tracks_by_source
        WHERE source_id = ? AND end_s >= ? AND start_s <= ? AND visible"""
    return dict(tx.fetch_all(sql, source_id, start_s, end_s))


def add_caption(tx: Transaction, caption: Caption) -> int:
    """Store `caption`, or extend the one with that name that its track has. Return the id of its text."""
    text_id, _ = hints.add_track_text(tx, caption.track_id, TextType.CAPTION, caption.name, fold_text(caption.name))
    tx.execute(
        f"""INSERT INTO captions (text_id, {_COLUMNS}) VALUES ({", ".join("?" * len(caption))})
        ON CONFLICT DO UPDATE SET time_s = excluded.time_s, end_s = excluded.end_s, line = excluded.line,
            jpeg = excluded.jpeg, is_plausible = is_plausible OR excluded.is_plausible,
            is_repeated = is_repeated OR excluded.is_repeated""",
        *(text_id, *caption[1:]),
    )
    return text_id


def extend_caption(tx: Transaction, text_id: int, end_s: float) -> None:
    """Record that the caption `text_id` stays on screen until `end_s`."""
    tx.execute("UPDATE captions SET end_s = max(end_s, ?) WHERE text_id = ?", end_s, text_id)


def mark_uncertain(tx: Transaction, text_ids: Iterable[int]) -> None:
    """Clear `is_certain` of the captions `text_ids`."""
    tx.execute(f"UPDATE captions SET is_certain = 0 WHERE text_id IN {ID_LIST}", encode_ids(text_ids))


def mark_credits(tx: Transaction, text_ids: Iterable[int]) -> None:
    """Set `is_credit` of the captions `text_ids`."""
    tx.execute(f"UPDATE captions SET is_credit = 1 WHERE text_id IN {ID_LIST}", encode_ids(text_ids))


def _select_captions(tx: Transaction, condition: str, *parameters: object) -> dict[int, Caption]:
    rows = tx.execute(
        f"SELECT text_id, track_id, {_COLUMNS} FROM {_TABLES} WHERE {condition} ORDER BY text_id", *parameters
    )
    return {text_id: Caption(*fields) for text_id, *fields in rows}


def get_captions(tx: Transaction, text_ids: Iterable[int]) -> dict[int, Caption]:
    """Return the captions among `text_ids`, by text id."""
    return _select_captions(tx, f"text_id IN {ID_LIST}", encode_ids(text_ids))


def get_recent_captions(tx: Transaction, source_id: int, min_end_s: float, track_id: int) -> dict[int, Caption]:
    """Return, by text id, the captions of `track_id`, and those of `source_id` that end after `min_end_s`."""
    condition = """track_id IN (SELECT id FROM tracks INDEXED BY tracks_by_source WHERE source_id = ? AND visible)
        AND (end_s >= ? OR track_id = ?)"""
    return _select_captions(tx, condition, source_id, min_end_s, track_id)


def find_evidence(tx: Transaction, track_id: int, person_id: int) -> tuple[int, Caption] | None:
    """Return the source and the caption that name `person_id` on `track_id`, or else in its group. Or return None."""
    row = tx.fetch_all(
        f"""SELECT text_id, source_id FROM mentions JOIN captions USING (text_id) JOIN texts ON texts.id = text_id
        JOIN tracks ON tracks.id = track_id WHERE mentions.person_id IN {ID_LIST} AND visible
        AND (track_id = ?2 OR group_id = (SELECT group_id FROM tracks WHERE id = ?2))
        ORDER BY track_id != ?2, text_id LIMIT 1""",
        *(encode_ids(people.list_descendants(tx, person_id)), track_id),
    )
    return next(((source_id, get_captions(tx, [text_id])[text_id]) for text_id, source_id in row), None)


def list_name_keys(name: str) -> list[str]:
    """Return the folded forms under which captions match `name`: whole, and without its middle names."""
    words = name.split()
    return [fold_text(name), fold_text(f"{words[0]} {words[-1]}")] if len(words) > 2 else [fold_text(name)]


def is_caption_forgotten(tx: Transaction, name: str) -> bool:
    """Return True if `forget` erased `name`, with any accents or middle names, and the user has not given it again."""
    return any(forgotten.is_name_forgotten(tx, spelling) for spelling in (name, *list_name_keys(name)))


def erase_captions(tx: Transaction, person_ids: list[int], names: list[str]) -> list[int]:
    """Delete the captions that mean `person_ids` or show one of their full `names`. Return the affected sources."""
    keys = {key for name in names for key in list_name_keys(name)}
    full_name_keys = {key for name in names if " " in name for key in list_name_keys(name)}
    meant = get_captions(tx, hints.list_mentioning_text_ids(tx, person_ids))
    forgotten.add_names(tx, keys.union(fold_text(caption.name) for caption in meant.values()))
    text_ids = [
        text_id
        for text_id, name, line in tx.fetch_all("SELECT text_id, name, line FROM captions")
        if text_id in meant
        or not keys.isdisjoint(list_name_keys(name))
        or any(map(fold_text(line).__contains__, full_name_keys))
    ]
    source_ids = hints.list_source_ids(tx, text_ids)
    tx.execute(f"DELETE FROM texts WHERE id IN {ID_LIST}", encode_ids(text_ids))
    return source_ids
