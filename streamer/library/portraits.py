"""Enrolled portraits.

A portrait is an archived track that an `enroll` answer labels. It is therefore training data, is re-embedded after a
pack switch and is erased with its person, but it is never visible. All portraits belong to one placeholder source.
"""

import os
from collections.abc import Iterable
from typing import NamedTuple

from streamer.library import people, track_states
from streamer.library.database import ID_LIST, Transaction, Where, encode_ids
from streamer.library.sources import PORTRAIT_SOURCE_ID
from streamer.protocol.replies import Portrait
from streamer.vision.types import Track


class PortraitFile(NamedTuple):
    """The photo that a portrait was extracted from. `file_name` is None for an upload."""

    file_name: str | None
    sha256: bytes


def create_portrait(tx: Transaction, track: Track, file: PortraitFile) -> int:
    """Store the face `track` of `file`, and return its track id. The caller must label it."""
    tx.execute(
        "INSERT OR IGNORE INTO sources (id, path, kind, state) VALUES (?, x'', 'folder', 'removed')", PORTRAIT_SOURCE_ID
    )
    track_id = track_states.create_archived_track(tx, PORTRAIT_SOURCE_ID, track)
    tx.execute(
        "INSERT INTO portraits (track_id, file_name, sha256) VALUES (?, ?, ?)",
        *(track_id, file.file_name and os.fsencode(file.file_name), file.sha256),
    )
    return track_id


def list_portraits(
    tx: Transaction,
    *,
    after: int = 0,
    limit: int = -1,
    person_id: int | None = None,
    portrait_ids: Iterable[int] | None = None,
    sha256: bytes | None = None,
) -> list[Portrait]:
    """Return the portraits that match every given filter, by ascending id from `after`."""
    where = Where("track_id > ?", after)
    where.add_optional("sha256 = ?", sha256)
    where.add_optional(f"track_id IN {ID_LIST}", None if portrait_ids is None else encode_ids(portrait_ids))
    if person_id is not None:
        where.add(f"label.person_id IN {ID_LIST}", encode_ids(people.list_with_merged(tx, person_id)))
    rows = tx.fetch_all(
        f"""SELECT track_id, label.person_id, file_name, answer_id, client, round(created_at_s, 3)
        FROM portraits CROSS JOIN annotations label USING (track_id) CROSS JOIN answers ON answers.id = answer_id
        WHERE +type = 'label' AND {where.sql} ORDER BY track_id LIMIT {limit}""",
        *where.parameters,
    )
    merges = people.get_merges(tx)
    names_by_id = people.get_names(tx, {merges.get(row[1], row[1]) for row in rows})
    return [
        Portrait(
            portrait=track_id,
            name=names_by_id[merges.get(row_id, row_id)],
            file_name=file_name and os.fsdecode(file_name),
            answer=answer_id,
            client=client,
            time_s=time_s,
        )
        for track_id, row_id, file_name, answer_id, client, time_s in rows
    ]
