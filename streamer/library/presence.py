"""The one computation of who is on screen when, from which searches, screen time and shared time are derived."""

from collections.abc import Iterable
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from models.arrays import Ints, sort_unique
from models.intervals import (
    Intervals,
    LabeledIntervals,
    TimeAxis,
    find_overlaps,
    get_source_indices,
    merge_intervals,
    merge_labeled_intervals,
    subtract_intervals,
)
from models.presence import TrackTimes, compute_possible_intervals, compute_shown_intervals
from streamer.library.database import ID_LIST, Transaction, Where, encode_ids
from streamer.library.moment_filter import MomentFilter
from streamer.protocol.limits import MAX_RANGE_GAP_MS

_DEFAULT_FRAME_DURATION_MS = 40
# Format 2 stored no bounds for a cut. It dated a cut by the first decoded frame, which is at most this late.
_MAX_CUT_DELAY_S = 0.15
# SQLite converts the text "30000/1001" to its numerator.
_FRAME_DURATION_MS = f"""ifnull(CAST(1000.0 * substr(frame_rate, instr(frame_rate, '/') + 1) / frame_rate AS INT),
    {_DEFAULT_FRAME_DURATION_MS})"""
# A manual track's times are exact, except one that it inherited from the extracted track that it was split from.
_IS_INHERITED = """EXISTS (SELECT 1 FROM tracks parent WHERE parent.source_id = tracks.source_id
    AND parent.hidden AND NOT parent.manual AND {})"""
_INHERITS_START = _IS_INHERITED.format("parent.end_s >= tracks.end_s AND parent.start_s = tracks.start_s")
_INHERITS_END = _IS_INHERITED.format("parent.end_s = tracks.end_s")
_EXACT_START, _EXACT_END = 1, 2
_EXACT_FLAGS = f"iif(manual, {_EXACT_START} * (NOT {_INHERITS_START}) + {_EXACT_END} * (NOT {_INHERITS_END}), 0)"

type LabelColumn = Literal["person_id", "group_id"]


class TrackTable(NamedTuple):
    """Columns of n tracks. `times_ms` (n, 2) holds `start_s` and `end_s`; a track without a label has label 0."""

    labels: Ints
    source_ids: Ints
    exact_flags: Ints
    times_ms: Ints


class PersonPair(NamedTuple):
    """Two people who are on screen together for `overlap_s` seconds in `source_count` sources."""

    first_id: int
    second_id: int
    overlap_s: float
    source_count: int


def to_milliseconds(expression: str) -> str:
    """Return SQL that rounds the non-negative seconds of the SQL `expression` to integer milliseconds."""
    return f"CAST(({expression}) * 1000 + 0.5 AS INT)"


def fetch_integers(tx: Transaction, columns: Iterable[str], table: str, where: Where) -> Ints:
    """Return the integer SQL expressions `columns`, which are never NULL, as a (rows, columns) array.

    One string per column is several times faster to transfer than one tuple per row.
    """
    aggregates = ", ".join(f"group_concat({column})" for column in columns)
    [texts] = tx.fetch_all(f"SELECT {aggregates} FROM {table} WHERE {where.sql}", *where.parameters)
    return np.column_stack([np.fromstring(text or "", np.int64, sep=",") for text in texts])


def fetch_track_table(tx: Transaction, where: Where, label_column: LabelColumn = "person_id") -> TrackTable:
    """Return the tracks that satisfy `where`."""
    columns = [f"ifnull({label_column}, 0)", "source_id", _EXACT_FLAGS, *map(to_milliseconds, ("start_s", "end_s"))]
    rows = fetch_integers(tx, columns, "tracks", where)
    return TrackTable(rows[:, 0], rows[:, 1], rows[:, 2], rows[:, 3:])


class PresenceIndex:
    """Converts tracks of `source_ids` (n,) to intervals. It is valid during the transaction `tx`.

    Attributes:
        axis: The axis of all intervals that this object returns.
        unread: The intervals of files that could not be decoded.
    """

    def __init__(self, tx: Transaction, source_ids: Ints) -> None:
        self._tx = tx
        id_bounds = (int(source_ids.min()), int(source_ids.max())) if len(source_ids) else (0, 0)
        timed_sources = fetch_integers(
            tx,
            ["id", f"max(1, {_FRAME_DURATION_MS})", to_milliseconds("duration_s")],
            "sources INDEXED BY sources_by_kind",
            Where("kind IN ('video', 'stream') AND id BETWEEN ? AND ?", *id_bounds),
        )
        timed_ids, frame_durations_ms, durations_ms = timed_sources[np.isin(timed_sources[:, 0], source_ids)].T
        self.axis = axis = TimeAxis(source_ids, timed_ids)
        self._frame_durations_ms = np.ones(len(axis.source_ids), np.int64)
        self._frame_durations_ms[np.searchsorted(axis.source_ids, timed_ids)] = frame_durations_ms
        self._in_timed_sources = Where(f"source_id IN {ID_LIST}", encode_ids(timed_ids.tolist()))
        self.unread = self.fetch_times("unread_ranges", ["start_s", "end_s"], self._in_timed_sources)
        self._boundaries = sort_unique(
            self.fetch_times("cuts", ["time_s"], self._in_timed_sources).ravel(),
            axis.encode_times(timed_ids, np.column_stack([np.zeros_like(durations_ms), durations_ms])).ravel(),
            self.unread.ravel(),
            np.array([-(2**62), np.iinfo(np.int64).max]),
        )

    def fetch_times(self, table: str, columns: list[str], where: Where) -> Ints:
        """Return the axis positions of the times `columns` in the rows of `table` that satisfy `where`."""
        rows = fetch_integers(self._tx, ["source_id", *map(to_milliseconds, columns)], table, where)
        return self.axis.encode_times(rows[:, 0], rows[:, 1:])

    def compute_presence(self, table: TrackTable) -> LabeledIntervals:
        """Return the merged intervals in which each label of `table` is on screen.

        A short gap is closed, unless it contains a whole shot.
        """
        shown = compute_shown_intervals(self._get_track_times(table), self._boundaries)
        merged = merge_labeled_intervals(LabeledIntervals(table.labels, shown), MAX_RANGE_GAP_MS, self._boundaries)
        indices, intervals = subtract_intervals(merged.intervals, self.unread)
        return LabeledIntervals(merged.labels[indices], intervals)

    def compute_possible_presence(self, table: TrackTable) -> Intervals:
        """Return the merged intervals outside which no face of `table` is on screen. They contain its presence."""
        possible = compute_possible_intervals(self._get_track_times(table), self._boundaries, self._transitions)
        return merge_intervals(np.concatenate([possible, self.compute_presence(table).intervals]))

    def _get_track_times(self, table: TrackTable) -> TrackTimes:
        box_times = self.axis.encode_times(table.source_ids, table.times_ms)
        source_indices = get_source_indices(box_times[:, 0])
        photo_mask = self.axis.photo_mask[source_indices]
        box_times[photo_mask, 1] = box_times[photo_mask, 0]
        exact_mask = photo_mask[:, None] | (table.exact_flags[:, None] & [_EXACT_START, _EXACT_END] > 0)
        return TrackTimes(box_times, exact_mask, self._frame_durations_ms[source_indices])

    @cached_property
    def _transitions(self) -> Intervals:
        """The interval around each boundary in which either shot may be visible."""
        columns = ["time_s", f"ifnull(before_s, time_s - {_MAX_CUT_DELAY_S})", "ifnull(after_s, time_s)"]
        cuts, before, after = self.fetch_times("cuts", columns, self._in_timed_sources).T
        frame_durations_ms = self._frame_durations_ms[get_source_indices(cuts)]
        starts = np.where(cuts - before < 1.5 * frame_durations_ms, cuts, before + frame_durations_ms)
        transitions = np.column_stack([self._boundaries, self._boundaries])
        transitions[np.searchsorted(self._boundaries, cuts)] = np.column_stack([starts, after])
        return transitions


def compute_presence(
    tx: Transaction, where: Where, label_column: LabelColumn = "person_id"
) -> tuple[TimeAxis, LabeledIntervals]:
    """Return `PresenceIndex.compute_presence` for the tracks that satisfy `where`, with its axis.

    Of the files of one moment, only the preferred one that has a label counts for it.
    """
    table = fetch_track_table(tx, where, label_column)
    counted_mask = MomentFilter(tx).compute_counted_mask(table.source_ids, table.labels)
    table = TrackTable._make(column[counted_mask] for column in table)
    index = PresenceIndex(tx, table.source_ids)
    return index.axis, index.compute_presence(table)


def compute_screen_times(tx: Transaction, where: Where, label_column: LabelColumn) -> dict[int, float]:
    """Return the seconds on screen of each label among the tracks that satisfy `where`."""
    axis, presence = compute_presence(tx, where, label_column)
    labels, first_indices = np.unique(presence.labels, return_index=True)
    totals_ms = np.add.reduceat(axis.get_durations_ms(presence.intervals), first_indices)
    return dict(zip(labels.tolist(), (totals_ms / 1000).tolist(), strict=True))


def compute_person_pairs(tx: Transaction, where: Where, limit: int, person_id: int | None) -> list[PersonPair]:
    """Return the `limit` pairs of people who are on screen together longest in the tracks that satisfy `where`.

    With `person_id`, only the pairs that include that person are returned.
    """
    table = fetch_track_table(tx, where)
    presence_index = PresenceIndex(tx, table.source_ids)
    axis, presence = presence_index.axis, presence_index.compute_presence(table)
    index_pairs, overlaps = find_overlaps(presence.intervals)
    id_pairs = np.sort(presence.labels[index_pairs], axis=1)
    overlap_keys = id_pairs[:, 0] << 32 | id_pairs[:, 1]
    counted_mask = MomentFilter(tx).compute_counted_mask(axis.get_source_ids(overlaps), overlap_keys)
    if person_id is not None:
        counted_mask &= (id_pairs == person_id).any(axis=1)
    overlaps = overlaps[counted_mask]
    pair_keys, pair_indices = np.unique(overlap_keys[counted_mask], return_inverse=True)
    totals_s = np.bincount(pair_indices, axis.get_durations_ms(overlaps)) / 1000
    source_counts = np.bincount(sort_unique(pair_indices << 32 | get_source_indices(overlaps[:, 0])) >> 32)
    return [
        PersonPair(*divmod(int(pair_keys[index]), 1 << 32), float(totals_s[index]), int(source_counts[index]))
        for index in np.lexsort((-source_counts, -totals_s))[:limit]
    ]
