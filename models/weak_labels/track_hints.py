"""Hints about one track, such as a name caption. They need no co-occurrence statistics."""

from collections import defaultdict
from collections.abc import Iterable

from models.learning.interface import NO_PERSON, NO_TRACK, Hint
from models.learning.store import ObservationStore
from models.weak_labels.association import ClusterLabels, ClusterMembership
from models.weak_labels.candidates import NameCandidate
from models.weak_labels.config import HintConfig


class TrackHintIndex:
    """Turns the track hints in `store` into candidates for the clusters of their tracks.

    A hint labels if it is unambiguous, or if it recurs on `config.min_bag_count` tracks of the cluster. Only
    recognizable tracks count toward that: the others may be in the wrong cluster.

    Attributes:
        hints_by_row: The hints of each row that has any.
        candidates_by_slot: By slot and person id.
        outcomes_by_slot: The hints that the labels show to be correct or incorrect.
    """

    def __init__(self, store: ObservationStore, clusters: ClusterMembership, config: HintConfig) -> None:
        self.hints_by_row: dict[int, list[Hint]] = {}
        self.candidates_by_slot: dict[int, dict[int, NameCandidate]] = {}
        self.outcomes_by_slot: dict[int, dict[Hint, bool]] = {}
        self._store = store
        self._clusters = clusters
        self._config = config
        self._rows_by_source_id: dict[int, list[int]] = {}
        self._slots_by_person: defaultdict[int, set[int]] = defaultdict(set)

    def apply_changes(
        self, slots: Iterable[int], person_ids: set[int], source_ids: set[int], labels: ClusterLabels
    ) -> set[int]:
        """Update the candidates after changes to `slots`, `person_ids` and `source_ids`. Return the updated slots."""
        stale_slots = self._index_sources(source_ids)
        if not (self.hints_by_row or self.candidates_by_slot or self.outcomes_by_slot):
            return set()
        stale_slots = stale_slots.union(slots, *(self._slots_by_person.get(person_id, ()) for person_id in person_ids))
        return {slot for slot in stale_slots if self._update_slot(slot, labels)}

    def _index_sources(self, source_ids: set[int]) -> set[int]:
        """Reload the hints of `source_ids`. Return the clusters of the active rows that have or had one."""
        # Rows are reused, so all previous rows are dropped before any is added.
        changed_rows = [row for source_id in source_ids for row in self._rows_by_source_id.pop(source_id, ())]
        for row in changed_rows:
            self.hints_by_row.pop(row, None)
        for source_id in source_ids:
            for hint in self._store.hints_by_source_id.get(source_id, ()):
                if hint.track_id != NO_TRACK and hint.track_id in self._store.row_by_track_id:
                    row = self._store.row_by_track_id[hint.track_id]
                    self.hints_by_row.setdefault(row, []).append(hint)
                    self._rows_by_source_id.setdefault(source_id, []).append(row)
                    changed_rows.append(row)
        return {self._clusters.row_slots.item(row) for row in changed_rows if self._store.is_active[row]}

    def _update_slot(self, slot: int, labels: ClusterLabels) -> bool:
        """Recompute the candidates and outcomes of `slot`. Return True if it has or had any."""
        previous_candidates = self.candidates_by_slot.pop(slot, {})
        previous_outcomes = self.outcomes_by_slot.pop(slot, {})
        for person_id in previous_candidates:
            self._slots_by_person[person_id].discard(slot)
        rows_by_hint = {
            hint: row
            for row in sorted(self.hints_by_row.keys() & self._clusters.members[slot])
            for hint in self.hints_by_row[row]
        }
        label, rejected_ids = labels.get_person_id(slot), labels.get_rejected_person_ids(slot)
        hints_by_person = defaultdict(list)
        for hint in rows_by_hint:
            if label == NO_PERSON and hint.person_id not in rejected_ids:
                hints_by_person[hint.person_id].append(hint)
            elif not hint.ambiguous:
                self.outcomes_by_slot.setdefault(slot, {})[hint] = hint.person_id == label
        for person_id, hints in hints_by_person.items():
            clear_hints = [hint for hint in hints if self._store.is_recognizable[rows_by_hint[hint]]]
            is_recurring = len({hint.track_id for hint in clear_hints}) >= self._config.min_bag_count
            is_strong = is_recurring or not all(hint.ambiguous for hint in clear_hints)
            self.candidates_by_slot.setdefault(slot, {})[person_id] = NameCandidate(
                probability=len(hints) / sum(map(len, hints_by_person.values())),
                hints=tuple(hints),
                # An additional cluster for a labeled person always needs confirmation.
                is_weak=not is_strong or labels.has_cluster(person_id),
                is_borderline=False,
            )
            self._slots_by_person[person_id].add(slot)
        return bool(rows_by_hint or previous_candidates or previous_outcomes)
