"""Queries for who is on screen when."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import date
from functools import reduce
from typing import NamedTuple, Self

import numpy as np

from models.arrays import expand_ranges, sort_unique
from models.intervals import (
    Intervals,
    LabeledIntervals,
    TimeAxis,
    intersect_intervals,
    merge_intervals,
    subtract_intervals,
)
from models.learning.interface import NamedBy
from streamer.library import erased_appearances
from streamer.library.database import ID_LIST, Transaction, Where, encode_ids
from streamer.library.moment_filter import MomentFilter
from streamer.library.presence import (
    PersonPair,
    PresenceIndex,
    TrackTable,
    compute_person_pairs,
    compute_presence,
    fetch_integers,
    fetch_track_table,
    to_milliseconds,
)
from streamer.library.sources import IS_FILE, IS_ORIGINAL_WITHIN, get_path_bounds
from streamer.protocol.limits import MIN_EPOCH_TIME_S

# A cover track ends at most this long after its range. Without a bound, each range would scan the rest of its source.
_MAX_COVER_OVERHANG_S = 600
# A file without a date of its own, such as an edited copy, has that of its moment.
_MOMENT_DATE = """(SELECT min(member.captured_at) FROM captures own JOIN captures other USING (moment_id)
    JOIN sources member ON member.id = other.source_id WHERE own.source_id = sources.id)"""
_SOURCE_DATE = f"""substr(coalesce(captured_at, {_MOMENT_DATE}, date(modified_ns / 1e9, 'unixepoch', 'localtime')),
    1, 10)"""
# A shorter remainder between two excluded faces is probably a missed detection, and is dropped.
_MIN_REMAINDER_MS = 150


class FoundRanges(NamedTuple):
    """The merged `ranges` of a search on `axis`, and the `presence` of the requested people, labeled by person id."""

    axis: TimeAxis
    ranges: Intervals
    presence: LabeledIntervals


@dataclass(frozen=True)
class SearchScope:
    """The sources and dates that a search covers. A field that is None does not restrict it.

    Attributes:
        within: A library path. Copies at or below it resolve to their originals.
        since: The first local date, inclusive.
        until: The last local date, inclusive.
        answers_only: Only tracks that an answer names count as a person's appearances. Predictions still exclude.
    """

    within: str | None = None
    since: date | None = None
    until: date | None = None
    answers_only: bool = False


@dataclass(frozen=True)
class CoverFilter:
    """Selects the tracks that may illustrate a time range. Create it with one of the class methods."""

    sql: str
    parameter: int | str

    @classmethod
    def from_people(cls, person_ids: Iterable[int], *, exclude: bool = False) -> Self:
        """Select the tracks of `person_ids` or, with `exclude`, all other tracks."""
        return cls(f"coalesce(person_id, 0) {'NOT IN' if exclude else 'IN'} {ID_LIST}", encode_ids(person_ids))

    @classmethod
    def from_group(cls, group_id: int) -> Self:
        """Select the tracks of `group_id`."""
        return cls("group_id = ?", group_id)


def _list_date_bounds(scope: SearchScope) -> list[tuple[str, str]]:
    """Return the SQL comparison operator and the ISO date of each date limit of `scope`."""
    return [(operator, day.isoformat()) for operator, day in ((">=", scope.since), ("<=", scope.until)) if day]


def _match_sources(scope: SearchScope) -> Where:
    where = Where()
    if scope.within is not None:
        where.add(IS_ORIGINAL_WITHIN, *get_path_bounds(scope.within))
    for operator, day in _list_date_bounds(scope):
        where.add(f"(kind = 'stream' OR {_SOURCE_DATE} {operator} ?)", day)
    return where


def _restrict_tracks(scope: SearchScope, where: Where) -> Where:
    sources_where = _match_sources(scope)
    if sources_where.parameters:
        where.add(f"+source_id IN (SELECT id FROM sources WHERE {sources_where.sql})", *sources_where.parameters)
    for operator, day in _list_date_bounds(scope):
        # Only a stream's track times are epoch times. A file's are offsets, and its source has the date.
        where.add(f"(start_s < {MIN_EPOCH_TIME_S} OR date(start_s, 'unixepoch', 'localtime') {operator} ?)", day)
    if scope.answers_only:
        where.add(f"named_by = {NamedBy.ANSWER:d}")
    return where


def _match_people(scope: SearchScope, person_ids: Iterable[int]) -> Where:
    return _restrict_tracks(scope, Where(f"visible = 1 AND person_id IN {ID_LIST}", encode_ids(person_ids)))


def find_people_ranges(tx: Transaction, scope: SearchScope, person_ids: list[int], mode: str) -> FoundRanges:
    """Return the ranges in `scope` that match the distinct `person_ids` under `mode`: "all", "any", "only" or "none".

    "only" and "none" omit every frame in which an excluded face may be on screen, even outside its track. The files of
    one moment give one result, unless each adds a person.
    """
    if mode == "none":
        return _find_ranges_without(tx, replace(scope, answers_only=False), person_ids)
    table = fetch_track_table(tx, _match_people(scope, person_ids))
    index = PresenceIndex(tx, table.source_ids)
    presence = index.compute_presence(table)
    if mode == "any":
        ranges = merge_intervals(presence.intervals)
        redundant_ids = MomentFilter(tx).list_redundant_sources(table.source_ids, table.labels)
        return FoundRanges(index.axis, ranges[~np.isin(index.axis.get_source_ids(ranges), redundant_ids)], presence)
    ranges = reduce(lambda a, b: intersect_intervals(a, b)[1], map(presence.select_label, person_ids))
    if mode == "only":
        source_ids = sort_unique(index.axis.get_source_ids(ranges)).tolist()
        others = f"source_id IN {ID_LIST} AND +visible AND coalesce(person_id, 0) NOT IN {ID_LIST}"
        other_table = fetch_track_table(tx, Where(others, encode_ids(source_ids), encode_ids(person_ids)))
        columns = zip(other_table, erased_appearances.fetch_table(tx, source_ids), strict=True)
        other_table = TrackTable._make(map(np.concatenate, columns))
        ranges = _exclude_tracks(tx, index, ranges, other_table)
    ranges = ranges[MomentFilter(tx).compute_counted_mask(index.axis.get_source_ids(ranges))]
    return FoundRanges(index.axis, ranges, presence)


def _find_ranges_without(tx: Transaction, scope: SearchScope, person_ids: list[int]) -> FoundRanges:
    where = _match_sources(scope)
    where.add(f"+{IS_FILE} AND progress >= 1 AND +state IN ('done', 'missing')")
    files = fetch_integers(tx, ["id", "page_count", f"max(1, {to_milliseconds('duration_s')})"], "sources", where)
    files = files[np.argsort(files[:, 0])]
    file_indices, pages = expand_ranges(np.zeros(len(files), np.int64), files[:, 1])  # Page n is at n seconds.
    files = np.column_stack([files[file_indices, 0], 1000 * pages, 1000 * pages + files[file_indices, 2]])
    table = fetch_track_table(tx, _match_people(scope, person_ids))
    moment_filter = MomentFilter(tx)
    files = files[~np.isin(files[:, 0], moment_filter.get_photo_moment_sources(table.source_ids))]
    files = files[moment_filter.compute_counted_mask(files[:, 0])]
    index = PresenceIndex(tx, np.concatenate([files[:, 0], table.source_ids]))
    _, ranges = subtract_intervals(index.axis.encode_times(files[:, 0], files[:, 1:]), index.unread)
    return FoundRanges(index.axis, _exclude_tracks(tx, index, ranges, table), index.compute_presence(table))


def _exclude_tracks(tx: Transaction, index: PresenceIndex, ranges: Intervals, table: TrackTable) -> Intervals:
    """Return the parts of `ranges` that cannot show a face of `table`. The unread rows of a photo may show anyone."""
    partial_photo_ids = tx.fetch_column("SELECT id FROM sources WHERE partial AND +kind = 'photo'")
    ranges = ranges[~np.isin(index.axis.get_source_ids(ranges), partial_photo_ids)]
    indices, parts = subtract_intervals(ranges, index.compute_possible_presence(table))
    is_whole = (parts == ranges[indices]).all(axis=1)
    return np.asarray(parts[is_whole | (parts[:, 1] - parts[:, 0] >= _MIN_REMAINDER_MS)])


def find_group_ranges(tx: Transaction, scope: SearchScope, group_id: int) -> FoundRanges:
    """Return the ranges in `scope` in which the tracks of `group_id` are on screen."""
    where = _restrict_tracks(scope, Where("visible = 1 AND group_id = ?", group_id))
    axis, presence = compute_presence(tx, where)
    return FoundRanges(axis, presence.intervals, presence)


def compute_appearances(tx: Transaction, scope: SearchScope) -> tuple[TimeAxis, LabeledIntervals]:
    """Return the intervals in `scope` of every named person, labeled by person id, with their axis."""
    if scope.within is None:
        return compute_presence(tx, _restrict_tracks(scope, Where("visible = 1 AND person_id > 0")))
    in_sources = f"source_id IN (SELECT id FROM sources WHERE {IS_ORIGINAL_WITHIN}) AND +visible AND +person_id > 0"
    return compute_presence(tx, _restrict_tracks(scope, Where(in_sources, *get_path_bounds(scope.within))))


def find_cover_track_id(
    tx: Transaction, source_id: int, start_s: float, end_s: float, cover_filter: CoverFilter
) -> int | None:
    """Return a visible track with a face that overlaps the last three quarters of a time range, or None."""
    track_id = tx.fetch_int(
        f"""SELECT id FROM tracks INDEXED BY tracks_by_source WHERE source_id = ? AND end_s BETWEEN ? AND ?
        AND start_s <= ? AND visible AND quality AND {cover_filter.sql} LIMIT 1""",
        source_id,
        start_s + (end_s - start_s) / 4,
        end_s + _MAX_COVER_OVERHANG_S,
        max(start_s, end_s - 0.001) + 0.0005,
        cover_filter.parameter,
    )
    return track_id or None


def list_person_pairs(tx: Transaction, limit: int, person_id: int | None = None) -> list[PersonPair]:
    """Return the `limit` pairs of people who co-occur longest, optionally only those that include `person_id`."""
    where = Where("visible = 1 AND person_id > 0")
    if person_id is not None:
        source_ids = "SELECT source_id FROM tracks WHERE visible = 1 AND person_id = ?"
        where = Where(f"source_id IN ({source_ids}) AND +visible AND +person_id > 0", person_id)
    return compute_person_pairs(tx, _restrict_tracks(SearchScope(), where), limit, person_id)
