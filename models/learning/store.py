"""Column store of a learner's inputs, and the filter that turns its outputs into changes."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from models.arrays import Bools, Floats, Ints, ensure_capacity, sort_unique, to_sorted_array
from models.learning.constraints import ConstraintGraph
from models.learning.interface import (
    CLOTHING_SIZE,
    NO_PERSON,
    NO_SCOPE,
    Hint,
    NamedBy,
    Observations,
    Predictions,
    TrackLabel,
    cluster_to_group_id,
    group_to_person_id,
)

EMPTY_LABEL = TrackLabel()
MIN_CONFIDENCE_CHANGE = 0.02  # A smaller change does not justify an event and a database write.


class StoreChanges(NamedTuple):
    """The changes to an `ObservationStore` between two updates. Rows are sorted and unique."""

    added_rows: Ints
    removed_rows: Ints  # Only rows that an earlier update saw. They are reused for new tracks after this update.
    relabeled_rows: Ints  # Active rows whose label changed.
    constrained_rows: Ints  # Active rows that gained or lost an edge.
    hinted_source_ids: set[int]  # Sources whose hints changed.


@dataclass
class _ChangeLog:
    added_rows: list[int] = field(default_factory=list)
    removed_rows: list[int] = field(default_factory=list)
    relabeled_rows: list[int] = field(default_factory=list)
    constrained_rows: list[int] = field(default_factory=list)
    hinted_source_ids: set[int] = field(default_factory=set)


class ObservationStore:
    """Holds one row per track. Its mutators implement those of `Learner`, which documents them.

    The arrays are indexed by row. Rows at or above `row_count`, and rows that are not `is_active`, are unused.

    Args:
        dimensions: The dimension of the vectors.
        max_recognizable_noise: A row with more noise is not `is_recognizable`.
        use_constraints: If False, co-occurrences are discarded. User constraints always apply.
    """

    def __init__(
        self, dimensions: int, max_recognizable_noise: float = np.inf, *, use_constraints: bool = True
    ) -> None:
        self.graph = ConstraintGraph()
        self.row_count = 0
        self.row_by_track_id: dict[int, int] = {}
        self.rows_by_source_id: dict[int, list[int]] = {}
        self.label_by_row: dict[int, TrackLabel] = {}  # Never holds EMPTY_LABEL.
        self.hints_by_source_id: dict[int, tuple[Hint, ...]] = {}  # Never holds an empty tuple.
        self.is_active = np.zeros(0, np.bool_)
        self.track_ids = np.zeros(0, np.int64)
        self.vectors = np.zeros((0, dimensions), np.float32)
        self.noise = np.zeros(0, np.float32)
        self.source_ids = np.zeros(0, np.int64)
        self.stored_cluster_ids = np.zeros(0, np.int64)
        self.is_recognizable = np.zeros(0, np.bool_)
        # The fields of `SceneContext`.
        self.scope_ids = np.zeros(0, np.int64)
        self.start_s = np.zeros(0)
        self.end_s = np.zeros(0)
        self.clothing = np.zeros((0, CLOTHING_SIZE), np.uint8)
        # The fields of `label_by_row`, as columns.
        self.person_ids = np.zeros(0, np.int64)
        self.is_ignored = np.zeros(0, np.bool_)
        self.is_skipped = np.zeros(0, np.bool_)
        self.is_muted = np.zeros(0, np.bool_)
        self.has_rejections = np.zeros(0, np.bool_)
        self._max_recognizable_noise = max_recognizable_noise
        self._use_constraints = use_constraints
        self._free_rows: list[int] = []
        self._change_log = _ChangeLog()

    @property
    def track_count(self) -> int:
        """The number of active rows."""
        return len(self.row_by_track_id)

    def get_active_rows(self) -> Ints:
        """Return the sorted rows that hold a track."""
        return np.flatnonzero(self.is_active[: self.row_count])

    def dismisses_group(self, rows: Ints) -> Bools:
        """Return whether each of `rows` excludes its unlabeled group from questions.

        An unrecognizable row may be attached to the cluster of somebody else, so it counts only if the user linked it.
        """
        is_dismissing = self.is_ignored[rows] | self.is_muted[rows]
        for index in np.flatnonzero(is_dismissing & ~self.is_recognizable[rows]).tolist():
            is_dismissing[index] = any(self.graph.user_constraints.get(int(rows[index]), {}).values())
        return is_dismissing

    def match_sources(self, rows: Ints, source_ids: Ints | None) -> Bools:
        """Return whether each of `rows` belongs to one of `source_ids`. None matches every row."""
        return np.ones(len(rows), np.bool_) if source_ids is None else np.isin(self.source_ids[rows], source_ids)

    def reserve_capacity(self, row_count: int) -> None:
        """Grow all columns to at least `row_count` rows."""
        self.graph.reserve_capacity(row_count)
        self.is_active = ensure_capacity(self.is_active, row_count)
        self.track_ids = ensure_capacity(self.track_ids, row_count)
        self.vectors = ensure_capacity(self.vectors, row_count)
        self.noise = ensure_capacity(self.noise, row_count)
        self.source_ids = ensure_capacity(self.source_ids, row_count)
        self.stored_cluster_ids = ensure_capacity(self.stored_cluster_ids, row_count)
        self.is_recognizable = ensure_capacity(self.is_recognizable, row_count)
        self.scope_ids = ensure_capacity(self.scope_ids, row_count)
        self.start_s = ensure_capacity(self.start_s, row_count)
        self.end_s = ensure_capacity(self.end_s, row_count)
        self.clothing = ensure_capacity(self.clothing, row_count)
        self.person_ids = ensure_capacity(self.person_ids, row_count, NO_PERSON)
        self.is_ignored = ensure_capacity(self.is_ignored, row_count)
        self.is_skipped = ensure_capacity(self.is_skipped, row_count)
        self.is_muted = ensure_capacity(self.is_muted, row_count)
        self.has_rejections = ensure_capacity(self.has_rejections, row_count)

    def add_tracks(self, observations: Observations) -> None:
        """Store `observations` in free rows, replacing tracks with the same ids."""
        self.remove_tracks(observations.track_ids)
        row_list = self._allocate_rows(len(observations.track_ids))
        self.row_by_track_id.update(zip(observations.track_ids.tolist(), row_list, strict=True))
        for row, source_id in zip(row_list, observations.source_ids.tolist(), strict=True):
            self.rows_by_source_id.setdefault(source_id, []).append(row)
        rows = np.array(row_list, np.int64)
        self.is_active[rows] = True
        self.track_ids[rows] = observations.track_ids
        self.vectors[rows] = observations.vectors
        self.noise[rows] = observations.noise
        self.source_ids[rows] = observations.source_ids
        self.stored_cluster_ids[rows] = observations.cluster_ids
        self.is_recognizable[rows] = observations.noise <= self._max_recognizable_noise
        context = observations.context or (NO_SCOPE, 0, 0, 0)
        self.scope_ids[rows], self.start_s[rows], self.end_s[rows], self.clothing[rows] = context
        self._change_log.added_rows += row_list

    def remove_tracks(self, track_ids: Ints) -> None:
        """Deactivate the rows of `track_ids`, and erase their vectors, labels and edges."""
        row_by_track_id = self.row_by_track_id
        row_list = [row_by_track_id.pop(track_id) for track_id in track_ids.tolist() if track_id in row_by_track_id]
        if not row_list:
            return
        rows = np.array(row_list, np.int64)
        self._change_log.constrained_rows += self.graph.get_incident_edges(rows).pairs[:, 1].tolist()
        self._change_log.removed_rows += row_list
        self.graph.remove_rows(rows)
        self.is_active[rows] = self.is_ignored[rows] = self.is_skipped[rows] = self.has_rejections[rows] = False
        self.is_muted[rows] = False
        self.vectors[rows] = self.clothing[rows] = 0
        self.person_ids[rows] = NO_PERSON
        for row in row_list:
            self.label_by_row.pop(row, None)
        for source_id in sort_unique(self.source_ids[rows]).tolist():
            if remaining_rows := [row for row in self.rows_by_source_id[source_id] if self.is_active[row]]:
                self.rows_by_source_id[source_id] = remaining_rows
            else:
                del self.rows_by_source_id[source_id]

    def add_cooccurrences(self, track_id_pairs: Ints) -> None:
        """Add an edge for each of `track_id_pairs` (m, 2), unless `use_constraints` is False."""
        if self._use_constraints and len(track_id_pairs):
            rows = [self.row_by_track_id[track_id] for track_id in track_id_pairs.ravel().tolist()]
            self.graph.add_cooccurrences(np.array(rows, np.int64).reshape(-1, 2))
            self._change_log.constrained_rows += rows

    def set_label(self, track_id: int, label: TrackLabel) -> None:
        """Replace the label of `track_id`."""
        row = self.row_by_track_id[track_id]
        if label == self.label_by_row.get(row, EMPTY_LABEL):
            return
        if label == EMPTY_LABEL:
            del self.label_by_row[row]
        else:
            self.label_by_row[row] = label
        self.person_ids[row] = label.person_id
        self.is_ignored[row] = label.ignored
        self.is_skipped[row] = label.skipped
        self.is_muted[row] = label.muted
        self.has_rejections[row] = bool(label.rejected_person_ids)
        self._change_log.relabeled_rows.append(row)

    def set_constraint(self, first_track_id: int, second_track_id: int, must_link: bool | None) -> None:
        """Set a must-link (True) or cannot-link (False) constraint between two tracks, or remove it (None)."""
        rows = self.row_by_track_id[first_track_id], self.row_by_track_id[second_track_id]
        self.graph.set_constraint(*rows, must_link)
        self._change_log.constrained_rows += rows

    def set_hints(self, source_id: int, hints: Sequence[Hint]) -> None:
        """Replace the hints of `source_id`."""
        sorted_hints = tuple(sorted(set(hints)))
        if sorted_hints == self.hints_by_source_id.get(source_id, ()):
            return
        if sorted_hints:
            self.hints_by_source_id[source_id] = sorted_hints
        else:
            del self.hints_by_source_id[source_id]
        self._change_log.hinted_source_ids.add(source_id)

    def pop_changes(self) -> StoreChanges:
        """Return the changes since the previous call, and release the removed rows for reuse."""
        log, self._change_log = self._change_log, _ChangeLog()
        self._free_rows += log.removed_rows
        return StoreChanges(
            added_rows=self._select_active_rows(log.added_rows),
            removed_rows=to_sorted_array(set(log.removed_rows).difference(log.added_rows) if log.removed_rows else ()),
            relabeled_rows=self._select_active_rows(log.relabeled_rows),
            constrained_rows=self._select_active_rows(log.constrained_rows),
            hinted_source_ids=log.hinted_source_ids,
        )

    def _allocate_rows(self, count: int) -> list[int]:
        reused_rows = [self._free_rows.pop() for _ in range(min(count, len(self._free_rows)))]
        new_rows = range(self.row_count, self.row_count + count - len(reused_rows))
        self.row_count = new_rows.stop
        self.reserve_capacity(self.row_count)
        return [*reused_rows, *new_rows]

    def _select_active_rows(self, row_list: list[int]) -> Ints:
        rows = sort_unique(np.array(row_list, np.int64))
        return rows[self.is_active[rows]]


_NO_IDS = np.zeros(0, np.int64)
NO_PREDICTIONS = Predictions(_NO_IDS, _NO_IDS, np.zeros(0, np.float32), _NO_IDS, _NO_IDS, _NO_IDS)


class PredictionPublisher:
    """Keeps the last published prediction of each row of `store`, so that only changes are returned."""

    def __init__(self, store: ObservationStore) -> None:
        self._store = store
        self._published = NO_PREDICTIONS  # By row.
        self._is_published = np.zeros(0, np.bool_)

    def reset_rows(self, rows: Ints) -> None:
        """Mark `rows`, which hold new tracks, as unpublished."""
        row_count = self._store.row_count
        self._published = Predictions._make(ensure_capacity(column, row_count) for column in self._published)
        self._is_published = ensure_capacity(self._is_published, row_count)
        self._is_published[rows] = False

    def get_unlabeled_rows(self) -> Ints:
        """Return the sorted, active rows that were last published without a person."""
        row_count = min(self._store.row_count, len(self._is_published))
        is_current = self._store.is_active[:row_count] & self._is_published[:row_count]
        return np.flatnonzero(is_current & (self._published.person_ids[:row_count] == NO_PERSON))

    def publish_changes(
        self, rows: Ints, *, person_ids: Ints, confidence: Floats, named_by: Ints, group_ids: Ints, cluster_ids: Ints
    ) -> Predictions:
        """Return the predictions for the unique, active `rows` (n,) that differ from those last published.

        The other arguments are the columns (n,) of `Predictions`. A user's label overrides them. A row without a person
        never has the group of a person: the unlabeled rows of a labeled cluster form a group of their own.
        """
        store, published = self._store, self._published
        is_labeled = store.person_ids[rows] != NO_PERSON
        person_ids = np.where(store.is_ignored[rows], NO_PERSON, person_ids)
        person_ids = np.where(is_labeled, store.person_ids[rows], person_ids)
        named_by = np.where(is_labeled, NamedBy.ANSWER, np.where(person_ids == NO_PERSON, NamedBy.NOTHING, named_by))
        confidence = np.where(is_labeled, 1, np.where(person_ids == NO_PERSON, 0, confidence)).astype(np.float32)
        is_misgrouped = (person_ids == NO_PERSON) & (group_to_person_id(group_ids) != NO_PERSON)
        group_ids = np.where(is_misgrouped, cluster_to_group_id(cluster_ids), group_ids)
        is_changed = (
            ~self._is_published[rows]
            | (person_ids != published.person_ids[rows])
            | (named_by != published.named_by[rows])
            | (group_ids != published.group_ids[rows])
            | (cluster_ids != published.cluster_ids[rows])
            | (np.abs(confidence - published.confidence[rows]) >= MIN_CONFIDENCE_CHANGE)
        )
        current = Predictions(store.track_ids[rows], person_ids, confidence, named_by, group_ids, cluster_ids)
        changed_rows, changes = rows[is_changed], Predictions._make(column[is_changed] for column in current)
        published.person_ids[changed_rows] = changes.person_ids
        published.confidence[changed_rows] = changes.confidence
        published.named_by[changed_rows] = changes.named_by
        published.group_ids[changed_rows] = changes.group_ids
        published.cluster_ids[changed_rows] = changes.cluster_ids
        self._is_published[changed_rows] = True
        return changes
