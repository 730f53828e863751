"""Visits to live streams, and their snapshots.

A visit stores no name: it has that of its lead track, so every answer, undo and merge applies to it. The trigger
`erase_visits_of_track` deletes a visit with its last track, and a snapshot with any track that it may show.
"""

import os
from collections.abc import Iterable
from typing import NamedTuple

from models.learning.interface import NamedBy
from streamer.library.database import ID_LIST, Transaction, Where, encode_ids
from streamer.library.queries import Page
from streamer.protocol.replies import Visit

# A person is in the frame for longer than their face is tracked. The trigger has the same value.
SNAPSHOT_MARGIN_S = 5
# `sort_key` is the start in milliseconds times this, plus the low bits of the id. It fits in a JavaScript number.
_SORT_KEY_SCALE = 1024
_MAX_COMPARED_TRACKS = 20

_OPEN_VISIT_IDS = "(SELECT visit_id FROM open_presences WHERE visit_id NOT NULL)"
_LEAD_TRACK_ID = f"""(SELECT id FROM tracks WHERE visit_id = visits.id AND +visible
    ORDER BY named_by = {NamedBy.ANSWER:d} DESC, person_id IS NULL, quality DESC, id LIMIT 1)"""
_VISITS_WITH_LEAD = f"""visits CROSS JOIN tracks lead ON lead.id = {_LEAD_TRACK_ID}
    LEFT JOIN people ON people.id = lead.person_id"""


class LeadTrack(NamedTuple):
    """The best face of a visit: its best answered track, or else its best named one, or else its best one."""

    track_id: int
    group_id: int | None
    person_id: int | None
    name: str | None
    confidence: float

    def remove_name(self) -> LeadTrack:
        """Return this track as a stranger's."""
        return self._replace(person_id=None, name=None, confidence=0.0)


class VisitFilter(NamedTuple):
    """The conditions of `list_visits`. A visit must overlap the half-open epoch time range from `since_s`."""

    since_s: float | None = None
    until_s: float | None = None
    source_id: int | None = None
    person_id: int | None = None
    group_id: int | None = None
    track_id: int | None = None
    visit_id: int | None = None
    is_in_view: bool | None = None


def create_visit(tx: Transaction, source_id: int, start_s: float, end_s: float) -> int:
    """Insert a visit, and return its id. The caller must add a track to it."""
    sql = "INSERT INTO visits (source_id, start_s, end_s) VALUES (?, ?, ?)"
    visit_id = tx.insert(sql, source_id, float(start_s), float(end_s))
    extend_visit(tx, visit_id, start_s, end_s)
    return visit_id


def add_track(tx: Transaction, visit_id: int, track_id: int) -> None:
    """Make `track_id` a track of `visit_id`."""
    tx.execute("UPDATE tracks SET visit_id = ? WHERE id = ?", visit_id, track_id)


def has_visit(tx: Transaction, track_id: int) -> bool:
    """Return True if `track_id` belongs to a visit."""
    return tx.has_rows("SELECT 1 FROM tracks WHERE id = ? AND visit_id NOT NULL", track_id)


def inherit_visit(tx: Transaction, track_id: int, part_ids: list[int]) -> None:
    """Add the `part_ids` that `track_id` was split into to its visit, if it has one."""
    sql = f"UPDATE tracks SET visit_id = (SELECT visit_id FROM tracks WHERE id = ?) WHERE id IN {ID_LIST}"
    tx.execute(sql, track_id, encode_ids(part_ids))


def extend_visit(tx: Transaction, visit_id: int | None, start_s: float, end_s: float) -> None:
    """Extend `visit_id` so that it includes the epoch times `start_s` and `end_s`."""
    tx.execute(
        f"""UPDATE visits SET start_s = min(start_s, ?1), end_s = max(end_s, ?2),
        sort_key = CAST(min(start_s, ?1) * 1000 AS INT) * {_SORT_KEY_SCALE} + id % {_SORT_KEY_SCALE} WHERE id = ?3""",
        *(float(start_s), float(end_s), visit_id),
    )


def list_track_ids(tx: Transaction, visit_id: int, person_id: int | None = None) -> list[int]:
    """Return some visible tracks of `visit_id`, answered ones first; with `person_id`, only theirs."""
    return tx.fetch_column(
        f"""SELECT id FROM tracks WHERE visit_id = ?1 AND +visible AND (?2 IS NULL OR +person_id = ?2)
        ORDER BY named_by = {NamedBy.ANSWER:d} DESC, quality DESC LIMIT {_MAX_COMPARED_TRACKS}""",
        *(visit_id, person_id),
    )


def link_stranger_visits(tx: Transaction, track_ids: list[int]) -> None:
    """Link each of `track_ids` that is a stranger in a stream to the visits of its group. Call this before labeling."""
    labeled_id_by_group = tx.fetch_all(
        f"""SELECT group_id, min(tracks.id) FROM tracks CROSS JOIN sources ON sources.id = source_id
        WHERE tracks.id IN {ID_LIST} AND kind = 'stream' AND +person_id IS NULL GROUP BY group_id""",
        encode_ids(track_ids),
    )
    tx.execute_many(
        """UPDATE visits SET labeled_track_id = ?2 WHERE id IN (
            SELECT visit_id FROM tracks WHERE visible = 1 AND person_id IS NULL AND group_id = ?1)""",
        labeled_id_by_group,
    )


def list_linked_track_ids(tx: Transaction, visit_id: int, person_id: int) -> list[int]:
    """Return the track that `link_stranger_visits` linked to `visit_id`, if it is visible and has `person_id`."""
    return tx.fetch_column(
        """SELECT tracks.id FROM visits CROSS JOIN tracks ON tracks.id = labeled_track_id
        WHERE visits.id = ? AND +visible AND +person_id = ?""",
        *(visit_id, person_id),
    )


def list_unnamed_track_ids(tx: Transaction, track_ids: Iterable[int]) -> list[int]:
    """Return the tracks without a name in the visits of `track_ids`."""
    visit_ids = f"SELECT visit_id FROM tracks WHERE id IN {ID_LIST}"
    sql = f"SELECT id FROM tracks WHERE visit_id IN ({visit_ids}) AND +visible AND +person_id IS NULL"
    return tx.fetch_column(sql, encode_ids(track_ids))


def list_nearby_ids(tx: Transaction, source_id: int, start_s: float, end_s: float) -> list[int]:
    """Return the visits to `source_id` that have a track between the epoch times `start_s` and `end_s`."""
    sql = "SELECT DISTINCT visit_id FROM tracks WHERE source_id = ? AND end_s >= ? AND start_s <= ? AND +visit_id"
    return tx.fetch_column(sql, source_id, float(start_s), float(end_s))


def find_lead_track(tx: Transaction, visit_id: int | None) -> LeadTrack | None:
    """Return the lead track of `visit_id`, or None if all its tracks are erased or hidden."""
    sql = f"SELECT lead.id, group_id, person_id, name, confidence FROM {_VISITS_WITH_LEAD} WHERE visits.id = ?"
    return next(map(LeadTrack._make, tx.fetch_all(sql, visit_id)), None)


def list_visits(tx: Transaction, conditions: VisitFilter, *, after: int, limit: int) -> Page[Visit]:
    """Return a page of the visits that satisfy `conditions`, latest start first. Their names are not verified."""
    where = Where()
    where.add_optional("sort_key < ?", after or None)
    where.add_optional("visits.end_s >= ?", conditions.since_s)
    where.add_optional("visits.start_s < ?", conditions.until_s)
    where.add_optional("visits.source_id = ?", conditions.source_id)
    where.add_optional("visits.id = ?", conditions.visit_id)
    where.add_optional("visits.id = (SELECT visit_id FROM tracks WHERE id = ?)", conditions.track_id)
    where.add_optional("lead.person_id = ?", conditions.person_id)
    # Implied by the previous condition, but it avoids finding the lead track of every visit.
    where.add_optional(
        "visits.id IN (SELECT visit_id FROM tracks WHERE visible = 1 AND person_id = ?)", conditions.person_id
    )
    where.add_optional("lead.group_id = ?", conditions.group_id)
    if conditions.is_in_view is not None:
        where.add(f"visits.id {'' if conditions.is_in_view else 'NOT '}IN {_OPEN_VISIT_IDS}")
    rows = tx.fetch_all(
        f"""SELECT visits.id, sources.id, path, sources.name, people.name, lead.group_id, lead.confidence, lead.id,
            (SELECT group_concat(id) FROM tracks WHERE visit_id = visits.id AND +visible),
            visits.start_s, visits.end_s, visits.id IN {_OPEN_VISIT_IDS},
            EXISTS (SELECT 1 FROM snapshots WHERE visit_id = visits.id), sort_key
        FROM {_VISITS_WITH_LEAD} CROSS JOIN sources ON sources.id = visits.source_id
        WHERE {where.sql} ORDER BY sort_key DESC LIMIT ?""",
        *(*where.parameters, limit + 1),
    )
    visits = [
        Visit(
            id=row[0],
            source=row[1],
            path=os.fsdecode(row[2]),
            stream=row[3],
            person=row[4],
            guess=None,
            group=row[5],
            confidence=round(row[6], 4),
            track=row[7],
            tracks=sorted(map(int, row[8].split(","))),
            start_s=round(row[9], 3),
            end_s=round(row[10], 3),
            in_view=bool(row[11]),
            snapshot=bool(row[12]),
        )
        for row in rows[:limit]
    ]
    return Page(visits, rows[limit - 1][-1] if len(rows) > limit else None)


def store_snapshot(tx: Transaction, visit_id: int, time_s: float, jpeg: bytes) -> None:
    """Store `jpeg`, the frame at the epoch time `time_s`, as the snapshot of `visit_id`."""
    tx.execute(
        """INSERT INTO snapshots (visit_id, source_id, time_s, size_bytes, jpeg)
        SELECT id, source_id, ?, ?, ? FROM visits WHERE id = ?""",
        *(time_s, len(jpeg), jpeg, visit_id),
    )


def find_snapshot(tx: Transaction, visit_id: int) -> bytes | None:
    """Return the JPEG of the snapshot of `visit_id`, or None."""
    jpeg: bytes | None = tx.fetch_value("SELECT jpeg FROM snapshots WHERE visit_id = ?", visit_id)
    return jpeg


def get_snapshot_bytes(tx: Transaction) -> int:
    """Return the total size of the snapshots."""
    return tx.fetch_int("SELECT sum(size_bytes) FROM snapshots")


def prune_snapshots(tx: Transaction, max_bytes: int) -> None:
    """Delete the oldest snapshots until the others take at most `max_bytes`."""
    excess_bytes = get_snapshot_bytes(tx) - max_bytes
    while excess_bytes > 0:
        excess_bytes -= tx.fetch_column(
            "DELETE FROM snapshots WHERE visit_id = (SELECT min(visit_id) FROM snapshots) RETURNING size_bytes"
        )[0]


def count_erased_with(tx: Transaction, track_ids: Iterable[int]) -> tuple[int, int]:
    """Return the numbers of visits and of snapshots that deleting `track_ids` deletes."""
    [(visit_count, snapshot_count)] = tx.fetch_all(
        f"""WITH erased AS MATERIALIZED (SELECT * FROM tracks WHERE id IN {ID_LIST}),
        emptied AS (SELECT DISTINCT visit_id FROM erased WHERE visit_id NOT NULL AND NOT EXISTS (
            SELECT 1 FROM tracks WHERE visit_id = erased.visit_id AND +id NOT IN (SELECT id FROM erased)))
        SELECT (SELECT count(*) FROM emptied), count(*) FROM (
            SELECT visit_id FROM snapshots WHERE visit_id IN emptied
            UNION SELECT snapshots.visit_id FROM erased CROSS JOIN snapshots USING (source_id)
            WHERE time_s BETWEEN start_s - {SNAPSHOT_MARGIN_S} AND end_s + {SNAPSHOT_MARGIN_S})""",
        encode_ids(track_ids),
    )
    return visit_count, snapshot_count
