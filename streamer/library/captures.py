"""The date candidates, content identifier and sidecar orientation of each indexed file."""

import json
from typing import NamedTuple

from streamer.library.database import Transaction
from streamer.library.sources import IS_WITHIN, SourceRow, get_path_bounds, select_sources
from streamer.media.dates import DateCandidate, DateOrigin
from streamer.media.types import CaptureTags, Orientation


class CaptureRow(NamedTuple):
    """The columns of the `captures` table that are read from disk. `schema.py` documents them."""

    tags: CaptureTags
    external_dates: list[DateCandidate]
    sidecar_orientation: Orientation
    outdated: bool


def _decode_dates(text: str) -> list[DateCandidate]:
    return [DateCandidate(DateOrigin(origin), date) for origin, date in json.loads(text)]


def find_capture(tx: Transaction, source_id: int) -> CaptureRow | None:
    """Return the row of `source_id`, or None if the file has not been probed."""
    rows = tx.fetch_all(
        """SELECT embedded_dates, content_identifier, exposure_key, external_dates, sidecar_orientation, outdated
        FROM captures WHERE source_id = ?""",
        source_id,
    )
    if not rows:
        return None
    [(embedded_dates, identifier, exposure_key, external_dates, orientation, outdated)] = rows
    tags = CaptureTags(_decode_dates(embedded_dates), identifier, exposure_key)
    return CaptureRow(tags, _decode_dates(external_dates), Orientation(*json.loads(orientation)), bool(outdated))


def set_capture(tx: Transaction, source_id: int, row: CaptureRow) -> None:
    """Insert or update the row of `source_id`."""
    columns = "embedded_dates, content_identifier, exposure_key, external_dates, sidecar_orientation, outdated"
    tx.execute(
        f"""INSERT INTO captures (source_id, {columns}) VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7)
        ON CONFLICT DO UPDATE SET ({columns}) = (?2, ?3, ?4, ?5, ?6, ?7)""",
        *(source_id, json.dumps(row.tags.dates), row.tags.content_identifier, row.tags.exposure_key),
        *(json.dumps(row.external_dates), json.dumps(row.sidecar_orientation), row.outdated),
    )


def list_outdated_files(tx: Transaction, within: str, after_id: int, limit: int) -> list[SourceRow]:
    """Return up to `limit` indexed files at or below `within` whose tags must be read again, by id."""
    outdated_ids = f"""SELECT source_id FROM captures CROSS JOIN sources ON id = source_id
        WHERE outdated AND source_id > ? AND state = 'done' AND {IS_WITHIN} ORDER BY source_id LIMIT ?"""
    return select_sources(tx, f"id IN ({outdated_ids}) ORDER BY id", after_id, *get_path_bounds(within), limit)
