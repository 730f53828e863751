"""Incremental cache of name-to-cluster associations. The cost of an update is proportional to the change."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from models.learning.interface import Hint, PersonSuggestion
from models.learning.store import ObservationStore
from models.weak_labels.assignment import assign_names, get_edges
from models.weak_labels.association import (
    NO_ASSOCIATION,
    ClusterCounts,
    ClusterLabels,
    ClusterMembership,
    CooccurrenceCounts,
    LibraryCounts,
    NameAssociation,
    compute_support,
)
from models.weak_labels.bags import BagIndex
from models.weak_labels.candidates import NameCandidate, build_candidates
from models.weak_labels.config import HintConfig
from models.weak_labels.reliability import ReliabilityEstimator
from models.weak_labels.track_hints import TrackHintIndex

_NO_PEOPLE = frozenset[int]()


class HintChanges(NamedTuple):
    """The result of `HintModel.apply_changes`."""

    slots: set[int]  # Clusters whose top suggestion changed.
    rows: set[int]  # Rows for which `get_support` changed.


class HintModel:
    """Suggests a person for each of `clusters` from the hints in `store`.

    An update counts each stale name (`association`), assigns names to clusters jointly (`assignment`), and scores the
    candidates that the assignment leaves (`candidates`).
    """

    def __init__(self, store: ObservationStore, clusters: ClusterMembership, config: HintConfig) -> None:
        self._store = store
        self._clusters = clusters
        self._config = config
        self._bags = BagIndex(store)
        self._track_hints = TrackHintIndex(store, clusters, config)
        self._reliability = ReliabilityEstimator(config)
        self._people_by_bag: dict[int, frozenset[int]] = {}  # Only bags with hints.
        self._bag_count_by_people: Counter[frozenset[int]] = Counter()
        self._bags_by_person: defaultdict[int, set[int]] = defaultdict(set)
        self._association_by_person: dict[int, NameAssociation] = {}
        self._owner_by_slot: dict[int, int] = {}
        self._candidates_by_person: dict[int, dict[int, NameCandidate]] = {}
        self._support_by_person: dict[int, float] = {}
        # Reverse indexes, from a slot to person ids: of dependencies, of edges and of candidates.
        self._dependent_people: defaultdict[int, set[int]] = defaultdict(set)
        self._edge_people: defaultdict[int, set[int]] = defaultdict(set)
        self._candidate_people: defaultdict[int, set[int]] = defaultdict(set)
        self._suggestions_by_slot: dict[int, list[PersonSuggestion]] = {}  # By descending probability.
        self._counts_by_slot: dict[int, ClusterCounts] = {}
        # Changes since a cluster was last counted, and since a name was last scored.
        self._change_count_by_slot: Counter[int] = Counter()
        self._change_count_by_person: Counter[int] = Counter()
        self._last_library_counts = LibraryCounts(0, 0)  # When all names were last scored.
        self._changed_bag_ids: set[int] = set()  # During one `apply_changes`.
        self._had_hints = False  # At the previous `apply_changes`.

    @property
    def is_validated(self) -> bool:
        """Whether the user's labels have shown hints to be more reliable than the prior."""
        return self._reliability.is_validated

    def apply_changes(
        self,
        move_counts: Counter[int],
        relabeled_slots: set[int],
        person_ids: set[int],
        source_ids: set[int],
        labels: ClusterLabels,
    ) -> HintChanges:
        """Rescore the names that the changes affect.

        Args:
            move_counts: By slot, the number of rows that the cluster gained or lost.
            relabeled_slots: Clusters whose user labels changed.
            person_ids: People who gained or lost a labeled cluster.
            source_ids: Sources whose hints or rows changed.
            labels: The current user labels of the clusters.
        """
        had_hints, self._had_hints = self._had_hints, bool(self._store.hints_by_source_id)
        if not (had_hints or self._had_hints):
            return HintChanges(set(), set())
        self._changed_bag_ids = set()
        previous_rates = self._reliability.get_shared_rates()
        stale_ids = self._find_stale_people(move_counts, relabeled_slots, source_ids)
        stale_ids |= person_ids & self._bags_by_person.keys()
        edge_slots = self._list_edge_slots(stale_ids)
        slots = set[int]().union(*(self._recount_name(person_id, labels) for person_id in stale_ids))
        for person_id in stale_ids | self._reassign_names(edge_slots | self._list_edge_slots(stale_ids)):
            slots |= self._update_candidates(person_id)

        for slot in self._track_hints.apply_changes([*move_counts, *relabeled_slots], person_ids, source_ids, labels):
            slots.add(slot)
            if self._reliability.set_outcomes(("slot", slot), self._track_hints.outcomes_by_slot.get(slot, {})):
                slots.update(self._suggestions_by_slot)
        if previous_rates != self._reliability.get_shared_rates():
            slots.update(self._suggestions_by_slot)
        rows = {row for bag_id in self._changed_bag_ids for row in self._bags.get_rows(bag_id)}
        return HintChanges({slot for slot in slots if self._update_suggestions(slot)}, rows)

    def get_strong_suggestion(self, slot: int) -> PersonSuggestion | None:
        """Return the cluster's top suggestion, unless it has none or the evidence is weak."""
        suggestions = self._suggestions_by_slot.get(slot)
        return (
            suggestions[0] if suggestions and suggestions[0].probability > self._config.max_weak_probability else None
        )

    def get_suggestions(self, row: int) -> list[PersonSuggestion]:
        """Return the suggestions for the cluster of `row`, followed by each name in its bags at a low probability."""
        mentions = [
            PersonSuggestion(hint.person_id, self._config.mention_probability * self.estimate_reliability(hint))
            for bag_id in self._bags.get_bag_ids(row)
            for hint in self._bags.hints_by_bag_id.get(bag_id, ())
        ]
        return self._suggestions_by_slot.get(self._clusters.row_slots.item(row), []) + mentions

    def get_support(self, row: int, person_id: int) -> float:
        """Return the strength, in [0, 1], of the hints' evidence that `person_id` appears in a bag of `row`."""
        is_hinted = any(person_id in self._people_by_bag.get(bag_id, ()) for bag_id in self._bags.get_bag_ids(row))
        return self._support_by_person.get(person_id, 0.0) if is_hinted else 0.0

    def estimate_reliability(self, hint: Hint) -> float:
        """Return the probability that `hint` is correct."""
        return self._reliability.estimate_reliability(hint)

    def iterate_hinted_rows(self) -> Iterator[tuple[Sequence[int], Sequence[Hint]]]:
        """Yield the rows and the hints of each hinted bag, and of each row that has track hints."""
        yield from ((self._bags.get_rows(bag_id), hints) for bag_id, hints in self._bags.hints_by_bag_id.items())
        yield from (([row], hints) for row, hints in self._track_hints.hints_by_row.items())

    def list_hints(self, row: int, person_id: int) -> list[Hint]:
        """Return the hints that name `person_id` and cover `row`, followed by those that cover its cluster."""
        hints = []
        for rows in ([row], sorted(self._clusters.members[self._clusters.row_slots.item(row)])):
            track_hints = (hint for member in rows for hint in self._track_hints.hints_by_row.get(member, ()))
            hints += [hint for hint in track_hints if hint.person_id == person_id]
            hints += self._bags.find_covering_hints(rows, person_id)
        return list(dict.fromkeys(hints))

    def _find_stale_people(
        self, move_counts: Counter[int], relabeled_slots: set[int], source_ids: set[int]
    ) -> set[int]:
        """Index the changed sources, invalidate cached counts, and return the people whose names need recounting."""
        if not (move_counts or relabeled_slots or source_ids):
            return set()
        change_counts, affected_ids = Counter(move_counts), set[int]()
        for source_id in source_ids:
            for bag_id in self._bags.update_source(source_id):
                affected_ids |= self._index_bag(bag_id)
        for bag_id in self._changed_bag_ids:
            change_counts.update(map(self._clusters.row_slots.item, self._bags.get_rows(bag_id)))
        if self._needs_full_rescore():
            self._last_library_counts = self._count_library_bags()
            self._counts_by_slot, self._change_count_by_slot = {}, Counter()
            return set(self._bags_by_person)
        self._change_count_by_slot.update(change_counts)
        for slot in change_counts:
            if self._change_count_by_slot[slot] * self._config.max_exact_count >= len(self._clusters.members[slot]):
                del self._change_count_by_slot[slot]
                self._counts_by_slot.pop(slot, None)
                related_ids = self._dependent_people[slot].union(self._find_frequent_people(slot))
                affected_ids |= related_ids
                self._change_count_by_person.update(related_ids)
            else:
                affected_ids |= self._candidate_people[slot]
        stale_ids = {person_id for person_id in affected_ids if self._needs_rescore(person_id)}
        # The candidates of an invalidated cluster cannot be deferred: its slot may now hold another cluster.
        invalidated = (
            self._candidate_people[slot] | self._edge_people[slot]
            for slot in change_counts
            if slot not in self._counts_by_slot
        )
        return stale_ids.union(*invalidated, *(self._dependent_people[slot] for slot in relabeled_slots))

    def _needs_full_rescore(self) -> bool:
        config = self._config
        is_small = (
            len(self._bags_by_person) <= config.max_exact_names and len(self._people_by_bag) <= config.max_exact_bags
        )
        return is_small or any(
            abs(count - last_count) > config.library_change_fraction * last_count
            for count, last_count in zip(self._count_library_bags(), self._last_library_counts, strict=True)
        )

    def _needs_rescore(self, person_id: int) -> bool:
        change_count = self._change_count_by_person[person_id]
        if change_count * self._config.max_exact_count >= len(self._bags_by_person[person_id]):
            return True
        return any(candidate.is_borderline for candidate in self._candidates_by_person.get(person_id, {}).values())

    def _index_bag(self, bag_id: int) -> frozenset[int]:
        """Reload the hints of `bag_id`. Return the people that it names now or named before."""
        previous_ids = self._people_by_bag.pop(bag_id, _NO_PEOPLE)
        current_ids = frozenset(hint.person_id for hint in self._bags.hints_by_bag_id.get(bag_id, ()))
        if current_ids:
            self._people_by_bag[bag_id] = current_ids
        if previous_ids != current_ids:
            self._changed_bag_ids.add(bag_id)
            self._bag_count_by_people[previous_ids] -= 1
            self._bag_count_by_people[current_ids] += 1
        for person_id in previous_ids | current_ids:
            self._change_count_by_person[person_id] += 1
            if person_id in current_ids:
                self._bags_by_person[person_id].add(bag_id)
            else:
                self._bags_by_person[person_id].discard(bag_id)
        return previous_ids | current_ids

    def _find_frequent_people(self, slot: int) -> list[int]:
        """Return the people with at least 5% of the hints in the cluster's bags, for whom it may be a candidate."""
        counts = Counter(
            person_id
            for bag_id in self._bags.count_rows_by_bag(self._clusters.members[slot])
            for person_id in self._people_by_bag.get(bag_id, ())
        )
        min_count = max(counts.total() / 20, min(2, counts.total()))
        return [person_id for person_id, count in counts.items() if count >= min_count]

    def _count_library_bags(self) -> LibraryCounts:
        return LibraryCounts(self._bags.bag_count, len(self._people_by_bag))

    def _count_cluster_bags(self, slot: int) -> ClusterCounts:
        if slot not in self._counts_by_slot:
            row_counts = self._bags.count_rows_by_bag(self._clusters.members[slot])
            hinted_ids = self._people_by_bag.keys() & row_counts.keys()
            name_sets = set(map(self._people_by_bag.__getitem__, hinted_ids))
            self._counts_by_slot[slot] = ClusterCounts(
                total=len(row_counts),
                hinted=len(hinted_ids),
                solo=sum(row_counts[bag_id] == len(self._bags.get_rows(bag_id)) for bag_id in hinted_ids),
                exposure=sum(map(self._bag_count_by_people.__getitem__, name_sets)),
            )
        return self._counts_by_slot[slot]

    def _recount_name(self, person_id: int, labels: ClusterLabels) -> set[int]:
        """Recompute the association of `person_id`. Return the clusters whose hints changed in reliability."""
        del self._change_count_by_person[person_id]
        previous = self._association_by_person.pop(person_id, NO_ASSOCIATION)
        for slot, candidate in self._candidates_by_person.get(person_id, {}).items():
            if candidate.is_borderline:
                self._counts_by_slot.pop(slot, None)
        bag_ids = self._bags_by_person[person_id]
        cooccurrences = CooccurrenceCounts(person_id, bag_ids, self._bags, self._clusters, self._config)
        counts_by_slot = {slot: self._count_cluster_bags(slot) for slot in cooccurrences.find_frequent_slots()}
        current = cooccurrences.compute_association(counts_by_slot, self._count_library_bags(), labels)
        if bag_ids:
            self._association_by_person[person_id] = current
        else:
            del self._bags_by_person[person_id]
        _update_reverse_index(self._dependent_people, person_id, previous.dependency_slots, current.dependency_slots)
        _update_reverse_index(self._edge_people, person_id, get_edges(previous), get_edges(current))
        if not self._reliability.set_outcomes(person_id, current.outcomes):
            return set()
        # Other people named in the same text share the trials of its origin.
        person_ids = _NO_PEOPLE.union(*(self._people_by_bag[bag_id] for bag_id in bag_ids))
        return {slot for other_id in person_ids for slot in self._candidates_by_person.get(other_id, ())}

    def _list_edge_slots(self, person_ids: Iterable[int]) -> set[int]:
        associations = (self._association_by_person.get(person_id, NO_ASSOCIATION) for person_id in person_ids)
        return {slot for association in associations for slot in get_edges(association)}

    def _reassign_names(self, slots: set[int]) -> set[int]:
        """Solve the connected components of `slots`. Return the people who depend on a cluster with a new owner."""
        person_ids, frontier = set[int](), slots
        while frontier:
            new_ids = set[int]().union(*(self._edge_people[slot] for slot in frontier)) - person_ids
            frontier = self._list_edge_slots(new_ids) - slots
            person_ids, slots = person_ids | new_ids, slots | frontier
        associations = {person_id: self._association_by_person[person_id] for person_id in person_ids}
        previous = {slot: self._owner_by_slot.pop(slot) for slot in slots if slot in self._owner_by_slot}
        current = assign_names(associations, self._config)
        self._owner_by_slot |= current
        return set[int]().union(*(self._dependent_people[slot] for slot, _ in previous.items() ^ current.items()))

    def _update_candidates(self, person_id: int) -> set[int]:
        """Recompute the candidates and the support of `person_id`. Return the clusters whose candidate changed."""
        association = self._association_by_person.get(person_id, NO_ASSOCIATION)
        previous = self._candidates_by_person.pop(person_id, {})
        if current := build_candidates(person_id, association, self._owner_by_slot, self._config):
            self._candidates_by_person[person_id] = current
        _update_reverse_index(self._candidate_people, person_id, previous, current)
        support = association.labeled_support
        if strong := [association.evidence[slot] for slot, candidate in current.items() if not candidate.is_weak]:
            count = min(sum(evidence.shared_count for evidence in strong), association.bag_count)
            rate_elsewhere = sum(evidence.background_rate for evidence in strong)
            support = compute_support(count, association.bag_count, rate_elsewhere, self._config)
        if support != self._support_by_person.get(person_id, 0.0):
            self._support_by_person[person_id] = support
            self._changed_bag_ids.update(self._bags_by_person.get(person_id, ()))
        return {slot for slot, _ in previous.items() ^ current.items()}

    def _update_suggestions(self, slot: int) -> bool:
        """Recompute the cluster's suggestions. Return True if the top one changed."""
        weak_limit = self._config.max_weak_probability
        candidates = [
            (person_id, self._candidates_by_person[person_id][slot]) for person_id in self._candidate_people[slot]
        ]
        candidates += self._track_hints.candidates_by_slot.get(slot, {}).items()
        probabilities: dict[int, float] = {}
        for person_id, candidate in sorted(candidates):
            probability = candidate.probability * max(map(self.estimate_reliability, candidate.hints))
            probability = min(probability, weak_limit if candidate.is_weak else 1)
            probabilities[person_id] = max(probability, probabilities.get(person_id, 0))
        # Two strong names for one cluster contradict each other, so both become weak.
        if sum(probability > weak_limit for probability in probabilities.values()) > 1:
            probabilities = {
                person_id: min(probability, weak_limit) for person_id, probability in probabilities.items()
            }
        previous = self._suggestions_by_slot.pop(slot, [])
        current = sorted(map(PersonSuggestion._make, probabilities.items()), key=lambda item: -item.probability)
        if current:
            self._suggestions_by_slot[slot] = current
        return current[:1] != previous[:1]


def _update_reverse_index(
    people_by_slot: defaultdict[int, set[int]], person_id: int, previous_slots: Iterable[int], slots: Iterable[int]
) -> None:
    for slot in previous_slots:
        people_by_slot[slot].discard(person_id)
    for slot in slots:
        people_by_slot[slot].add(person_id)
