"""Reads the answers, portraits and texts that a name rests on."""

import os
from collections.abc import Iterable
from typing import NamedTuple

from models.learning.interface import NamedBy
from streamer.hints.texts import TextType
from streamer.library import annotations, people
from streamer.library.database import ID_LIST, Transaction, encode_ids


class LabelOrigin(NamedTuple):
    """The answer that gave a track its label. `path` is that of the track's source, or a portrait's file name."""

    answer_id: int
    op: str
    imported: bool
    client: str | None
    created_at_s: float
    path: str | None
    start_s: float
    end_s: float


class TextOrigin(NamedTuple):
    """A stored text. `text` is None if it has no wording or is erased; `path` is the file or directory that has it."""

    text_type: TextType
    text: str | None
    path: str | None


def get_original_id(tx: Transaction, track_id: int) -> int:
    """Return the track whose prediction `track_id` inherits as a duplicate, or else `track_id`."""
    return tx.fetch_int("SELECT original_id FROM duplicate_tracks WHERE track_id = ?", track_id) or track_id


def list_labeled_ids(tx: Transaction, person_id: int) -> list[int]:
    """Return the unhidden tracks and the portraits whose label is `person_id`."""
    candidate_ids = tx.fetch_column(
        f"""SELECT DISTINCT id FROM annotations CROSS JOIN tracks ON id = track_id
        WHERE annotations.person_id IN {ID_LIST} AND NOT hidden AND state != 'superseded'""",
        encode_ids(people.list_with_merged(tx, person_id)),
    )
    labels = annotations.get_labels(tx, candidate_ids)
    return [track_id for track_id, label in labels.items() if label.person_id == person_id]


def list_hinted_ids(tx: Transaction, person_id: int) -> list[int]:
    """Return the best track of each cluster that a hint names as `person_id`."""
    sql = "SELECT id, max(quality) FROM tracks WHERE visible = 1 AND person_id = ? AND named_by = ? GROUP BY cluster_id"
    return [track_id for track_id, _ in tx.execute(sql, person_id, NamedBy.HINT)]


def get_label_origins(tx: Transaction, track_ids: Iterable[int]) -> dict[int, LabelOrigin]:
    """Return the latest active answer that labels each of `track_ids`, by track id."""
    rows = tx.execute(
        f"""SELECT label.track_id, max(answer_id), op, imported, client, round(created_at_s, 3),
            coalesce(file_name, path), round(start_s, 3), round(end_s, 3)
        FROM active_annotations label JOIN answers ON answers.id = answer_id JOIN tracks ON tracks.id = label.track_id
        JOIN sources ON sources.id = source_id LEFT JOIN portraits ON portraits.track_id = tracks.id
        WHERE label.track_id IN {ID_LIST} AND +type = 'label' GROUP BY label.track_id""",
        encode_ids(track_ids),
    )
    return {row[0]: LabelOrigin._make((*row[1:6], os.fsdecode(row[6]) or None, *row[7:])) for row in rows}


def get_text_origin(tx: Transaction, text_id: int) -> TextOrigin:
    """Return the stored text `text_id`. The origin of an embedded text or a track's text is the source's path."""
    [(text_type, text, is_readable, origin, source_path)] = tx.fetch_all(
        """SELECT type, text, folded != x'', origin, (SELECT path FROM sources WHERE sources.id = coalesce(
            (SELECT source_id FROM tracks WHERE tracks.id = track_id),
            (SELECT source_id FROM source_texts WHERE text_id = texts.id AND instr(origin, CAST('source:' AS BLOB)) = 1)
        )) FROM texts WHERE id = ?""",
        text_id,
    )
    path = os.fsdecode(source_path) if source_path else origin.decode(errors="surrogatepass")
    return TextOrigin(TextType(text_type), text.decode(errors="replace") if is_readable else None, path)
