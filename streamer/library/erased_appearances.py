"""Anonymous records of where an erased face was: no name, no image, and nothing that links two records.

They keep a later scan from storing the face again, and `find` from reporting that nobody else was in view.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from models.arrays import Doubles
from streamer.library.annotations import IS_SPLIT
from streamer.library.database import ID_LIST, Transaction, Where, encode_ids
from streamer.library.presence import TrackTable, fetch_integers, to_milliseconds
from streamer.library.sources import SourceRow


class ErasedAppearance(NamedTuple):
    """The (n, 5) `boxes` of an erased track, and the hash of the file content that it was extracted from."""

    content_hash: str | None
    boxes: Doubles


def record_tracks(tx: Transaction, track_ids: Iterable[int]) -> None:
    """Record `track_ids` before they are deleted. A stream's are recorded without boxes.

    A file's hidden track is recorded too, since a rescan would show it again, but a split track only through its parts.
    """
    tx.execute(
        f"""INSERT INTO erased_appearances (source_id, start_s, end_s, content_hash, boxes)
        SELECT source_id, start_s, end_s, coalesce(tracks.content_hash, sources.content_hash),
            iif(kind = 'stream', x'', boxes)
        FROM tracks CROSS JOIN sources ON sources.id = source_id CROSS JOIN boxes ON track_id = tracks.id
        WHERE tracks.id IN {ID_LIST} AND tracks.state != 'superseded' AND kind != 'folder'
        AND (NOT hidden OR kind != 'stream' AND NOT {IS_SPLIT})""",
        encode_ids(track_ids),
    )


def list_appearances(tx: Transaction, source: SourceRow, start_s: float, end_s: float) -> list[ErasedAppearance]:
    """Return the records with boxes that overlap `start_s` to `end_s`, in any content of `source` or under its hash."""
    rows = tx.execute(
        """SELECT content_hash, boxes FROM erased_appearances
        WHERE (source_id = ? OR content_hash = ?) AND end_s >= ? AND start_s <= ? AND boxes != x''""",
        *(source.id, source.content_hash, float(start_s), float(end_s)),
    )
    return [ErasedAppearance(content_hash, np.frombuffer(blob, "<f8").reshape(-1, 5)) for content_hash, blob in rows]


def fetch_table(tx: Transaction, source_ids: Iterable[int]) -> TrackTable:
    """Return the records in the present content of `source_ids`, as unlabeled tracks whose ends are not exact."""
    rows = fetch_integers(
        tx,
        ["0", "source_id", "0", *map(to_milliseconds, ("start_s", "end_s"))],
        "erased_appearances AS erased CROSS JOIN sources ON id = source_id",
        Where(f"source_id IN {ID_LIST} AND +erased.content_hash IS sources.content_hash", encode_ids(source_ids)),
    )
    return TrackTable(rows[:, 0], rows[:, 1], rows[:, 2], rows[:, 3:])
