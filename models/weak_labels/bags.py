"""Splits sources into bags, the units of evidence: sets of rows of which a hint says that one is its person."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence

import numpy as np

from models.learning.interface import NO_SCOPE, NO_TRACK, WHOLE_SOURCE, Hint
from models.learning.store import ObservationStore

# A track is in a time range if they share this duration, or half of the shorter one. Cues often outlast a cut.
MIN_OVERLAP_S = 0.5


def is_timed_bag(bag_id: int) -> bool:
    """Return whether `bag_id` is part of a source. The bag of a whole source has the id of that source."""
    return bag_id < 0


class BagIndex:
    """The bags of the sources in `store`. Hints about one track are in no bag.

    A source without timed hints is one bag. Otherwise it has one bag for each distinct set of rows that a time range
    covers, so cues within one shot, and their translations, count once. Each row that no range covers is a bag without
    hints. The whole source is then a bag only if it has untimed hints too.

    Attributes:
        hints_by_bag_id: The hints, without their time ranges, of each bag that has both rows and hints.
    """

    def __init__(self, store: ObservationStore) -> None:
        self.hints_by_bag_id: dict[int, tuple[Hint, ...]] = {}
        self._store = store
        self._last_timed_bag_id = 0
        # Only for sources with timed hints.
        self._rows_by_bag_id: dict[int, Sequence[int]] = {}
        self._bag_ids_by_source_id: dict[int, list[int]] = {}
        self._bag_ids_by_row_by_source_id: dict[int, dict[int, list[int]]] = {}

    @property
    def bag_count(self) -> int:
        """The number of bags, with and without hints."""
        return len(self._store.rows_by_source_id) - len(self._bag_ids_by_source_id) + len(self._rows_by_bag_id)

    def get_rows(self, bag_id: int) -> Sequence[int]:
        """Return the rows of `bag_id`: none if it no longer exists."""
        return self._rows_by_bag_id.get(bag_id) or self._store.rows_by_source_id.get(bag_id, ())

    def get_bag_ids(self, row: int) -> Sequence[int]:
        """Return the bags that contain the active `row`."""
        source_id = self._store.source_ids.item(row)
        bag_ids_by_row = self._bag_ids_by_row_by_source_id.get(source_id)
        return bag_ids_by_row[row] if bag_ids_by_row else (source_id,)

    def list_timed_bag_ids(self, rows: Iterable[int]) -> list[int]:
        """Return the timed bags of the source of `rows`, or none if `rows` are from several sources."""
        source_ids = set(map(self._store.source_ids.item, rows))
        bag_ids = self._bag_ids_by_source_id.get(source_ids.pop(), ()) if len(source_ids) == 1 else ()
        return list(filter(is_timed_bag, bag_ids))

    def count_rows_by_bag(self, rows: Collection[int]) -> Counter[int]:
        """Return, by bag id, how many of the active `rows` each bag contains."""
        if not self._bag_ids_by_source_id:
            return Counter(map(self._store.source_ids.item, rows))
        return Counter(itertools.chain.from_iterable(map(self.get_bag_ids, rows)))

    def update_source(self, source_id: int) -> set[int]:
        """Rebuild the bags of `source_id` from the store. Return the ids of its previous and its current bags."""
        previous_ids = self._bag_ids_by_source_id.pop(source_id, [source_id])
        self._bag_ids_by_row_by_source_id.pop(source_id, None)
        for bag_id in previous_ids:
            self._rows_by_bag_id.pop(bag_id, None)
            self.hints_by_bag_id.pop(bag_id, None)
        rows = self._store.rows_by_source_id.get(source_id, [])
        hints = [hint for hint in self._store.hints_by_source_id.get(source_id, ()) if hint.track_id == NO_TRACK]
        if rows and (untimed_hints := tuple(hint for hint in hints if hint.time_range == WHOLE_SOURCE)):
            self.hints_by_bag_id[source_id] = untimed_hints
        if rows and (timed_hints := [hint for hint in hints if hint.time_range != WHOLE_SOURCE]):
            self._split_source(source_id, rows, timed_hints)
        return {source_id, *previous_ids, *self._bag_ids_by_source_id.get(source_id, ())}

    def find_covering_hints(self, rows: Iterable[int], person_id: int) -> list[Hint]:
        """Return the hints of the store that name `person_id` and cover any of `rows`, with their time ranges."""
        rows_by_source_id = defaultdict(list)
        for row in rows:
            rows_by_source_id[self._store.source_ids.item(row)].append(row)
        covering_hints = []
        for source_id, source_rows in sorted(rows_by_source_id.items()):
            hints = self._store.hints_by_source_id.get(source_id, ())
            hints = tuple(hint for hint in hints if hint.person_id == person_id and hint.track_id == NO_TRACK)
            covered_rows = self._find_covered_rows(source_rows, hints) if hints else ()
            for hint, hint_rows in zip(hints, covered_rows, strict=True):
                if hint_rows or hint.time_range == WHOLE_SOURCE:
                    covering_hints.append(hint)
        return list(dict.fromkeys(covering_hints))

    def _split_source(self, source_id: int, rows: list[int], timed_hints: list[Hint]) -> None:
        hints_by_rows: defaultdict[tuple[int, ...], set[Hint]] = defaultdict(set)
        for hint, covered_rows in zip(timed_hints, self._find_covered_rows(rows, timed_hints), strict=True):
            if covered_rows:
                hints_by_rows[covered_rows].add(hint._replace(time_range=WHOLE_SOURCE))
        hints_by_rows.update({(row,): set() for row in set(rows).difference(*hints_by_rows)})
        rows_by_bag_id: dict[int, Sequence[int]] = {source_id: rows} if source_id in self.hints_by_bag_id else {}
        for bag_rows, hints in hints_by_rows.items():
            self._last_timed_bag_id = bag_id = self._last_timed_bag_id - 1
            rows_by_bag_id[bag_id] = bag_rows
            if hints:
                self.hints_by_bag_id[bag_id] = tuple(sorted(hints))
        bag_ids_by_row = defaultdict(list)
        for bag_id, rows_of_bag in rows_by_bag_id.items():
            for row in rows_of_bag:
                bag_ids_by_row[row].append(bag_id)
        self._rows_by_bag_id |= rows_by_bag_id
        self._bag_ids_by_source_id[source_id] = list(rows_by_bag_id)
        self._bag_ids_by_row_by_source_id[source_id] = bag_ids_by_row

    def _find_covered_rows(self, row_list: list[int], hints: Sequence[Hint]) -> Iterator[tuple[int, ...]]:
        """Yield, for each of `hints`, the rows of `row_list` in its time range. A row without a scope is in none."""
        store, rows = self._store, np.array(row_list)
        rows = rows[store.scope_ids[rows] != NO_SCOPE]
        rows = rows[np.argsort(store.start_s[rows], kind="stable")]
        starts_s, ends_s = store.start_s[rows], store.end_s[rows]
        ranges = np.array([hint.time_range for hint in hints])
        first_indices = np.searchsorted(np.maximum.accumulate(ends_s), ranges[:, 0])
        stop_indices = np.searchsorted(starts_s, ranges[:, 1], side="right")
        windows = map(slice, first_indices, stop_indices, strict=True)
        for (start_s, end_s), window in zip(ranges.tolist(), windows, strict=True):
            overlaps_s = np.minimum(ends_s[window], end_s) - np.maximum(starts_s[window], start_s)
            shorter_s = np.minimum(ends_s[window] - starts_s[window], end_s - start_s)
            yield tuple(rows[window][overlaps_s >= np.minimum(shorter_s / 2, MIN_OVERLAP_S)].tolist())
