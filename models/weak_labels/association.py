"""Counts how often each cluster occurs in the bags of one name and elsewhere. Other names play no part here."""

import math
from collections import Counter, defaultdict
from typing import NamedTuple, Protocol

from models.arrays import Ints
from models.learning.interface import NO_CLUSTER, NO_PERSON, Hint
from models.weak_labels.bags import BagIndex, is_timed_bag
from models.weak_labels.config import HintConfig

# Beta priors on the rate at which a cluster occurs: in the bags of its own name, and in any other bags.
_OWN_RATE_PRIOR = (2.0, 1.0)
_BACKGROUND_RATE_PRIOR = (0.5, 0.5)


class ClusterMembership(Protocol):
    """A partition of the rows of an `ObservationStore`. A cluster is addressed by its slot, an array index."""

    row_slots: Ints  # By row.
    ids: Ints  # By slot.
    members: list[set[int]]  # By slot: rows.


class ClusterLabels(Protocol):
    """The labels that clusters have from the user, without hints."""

    def get_person_id(self, slot: int) -> int:
        """Return the label of the cluster, or NO_PERSON."""

    def get_rejected_person_ids(self, slot: int) -> set[int]:
        """Return the negative labels of the cluster."""

    def has_cluster(self, person_id: int) -> bool:
        """Return whether any cluster contains a row labeled `person_id`."""

    def may_be_same_person(self, first_slot: int, second_slot: int) -> bool:
        """Return whether two clusters are similar and have no cannot-link between them."""


class LibraryCounts(NamedTuple):
    """Numbers of bags in the library."""

    total: int
    hinted: int  # Those with at least one hint.


class ClusterCounts(NamedTuple):
    """Numbers of bags that contain a cluster."""

    total: int
    hinted: int
    solo: int  # Hinted bags that contain no other cluster.
    # Bags, with or without the cluster, that have the same names as one with it. Unrelated footage does not raise it.
    exposure: int


class ClusterEvidence(NamedTuple):
    """What the bags of a name say about one cluster that the user's labels do not rule out."""

    shared_count: int  # The name's bags that contain the cluster.
    distinct_count: int  # The same, but at most the cluster's tracks in them: one long track may be in several.
    unambiguous_count: int
    independent_count: int  # Of the unambiguous ones. The files of a directory, or the bags of a track, count once.
    hinted_count: int  # All hinted bags that contain the cluster.
    foreign_solo_count: int  # Bags of other names that contain only this cluster.
    weight: float  # See `_compute_weight`. 0 if it is not among the name's highest.
    background_rate: float  # Of the cluster, in comparable bags without the name.
    log_bayes_factor: float  # For the cluster being the name's person, against its occurring at `background_rate`.
    hints: tuple[Hint, ...]  # Per text type, the hint with the most bags.
    similar_slots: frozenset[int]  # The name's other clusters that may be the same person.


class NameAssociation(NamedTuple):
    """The result of counting one name."""

    bag_count: int
    is_known: bool  # The person has a labeled cluster.
    evidence: dict[int, ClusterEvidence]  # By slot.
    regular_slots: frozenset[int]  # The clusters that are in many of the bags, even those that the labels rule out.
    dependency_slots: set[int]  # The clusters that the result depends on.
    outcomes: dict[Hint, bool]  # The hints that the labels show to be correct or incorrect.
    labeled_support: float  # The support of the person's labeled clusters. See `compute_support`.


NO_ASSOCIATION = NameAssociation(0, False, {}, frozenset(), set(), {}, 0.0)


def compute_log_bayes_factor(count: int, bag_count: int, background_count: float, background_bag_count: float) -> float:
    """Compare two beta-binomial models of a cluster that is in `count` of a name's `bag_count` bags.

    In the first it is the name's person. In the second it has the rate at which it is in `background_count` of
    `background_bag_count` other bags. The result is at most 0 unless the cluster is more frequent under the name.
    """

    def compute_log_likelihood(alpha: float, beta: float) -> float:
        return _compute_log_beta(alpha + count, beta + bag_count - count) - _compute_log_beta(alpha, beta)

    alpha, beta = _BACKGROUND_RATE_PRIOR
    log_factor = compute_log_likelihood(*_OWN_RATE_PRIOR) - compute_log_likelihood(
        alpha + background_count, beta + background_bag_count - background_count
    )
    return log_factor if count * background_bag_count > background_count * bag_count else min(log_factor, 0.0)


def _compute_log_beta(alpha: float, beta: float) -> float:
    return math.lgamma(alpha) + math.lgamma(beta) - math.lgamma(alpha + beta)


def compute_support(count: int, bag_count: int, rate_elsewhere: float, config: HintConfig) -> float:
    """Return, in [0, 1], the rate of a person who is in `count` of their `bag_count` bags, minus `rate_elsewhere`."""
    return round(max(count / (bag_count + 1) - rate_elsewhere, 0), 1) if count >= config.min_bag_count else 0.0


class CooccurrenceCounts:
    """The occurrences of clusters in `bag_ids`, the bags whose hints name `person_id`."""

    def __init__(
        self, person_id: int, bag_ids: set[int], bags: BagIndex, clusters: ClusterMembership, config: HintConfig
    ) -> None:
        self._person_id = person_id
        self._bags = bags
        self._clusters = clusters
        self._config = config
        self._bag_ids = bag_ids
        self._bag_count = len(bag_ids)
        self._local_backgrounds: dict[int, tuple[int, int]] = {}  # By slot.
        self._bags_by_slot: defaultdict[int, set[int]] = defaultdict(set)
        self._bags_by_hint: defaultdict[Hint, set[int]] = defaultdict(set)
        self._rows_by_slot: defaultdict[int, set[int]] = defaultdict(set)
        self._solo_counts: Counter[int] = Counter()  # By slot.
        # Per bag with an unambiguous hint, the statement that it rests on: a time range, or the text's origin.
        self._statement_by_bag: dict[int, int] = {}
        get_slot = clusters.row_slots.item
        for bag_id in bag_ids:
            slots = set()
            for row in bags.get_rows(bag_id):
                slots.add(slot := get_slot(row))
                self._bags_by_slot[slot].add(bag_id)
                self._rows_by_slot[slot].add(row)
            if len(slots) == 1:
                self._solo_counts[slots.pop()] += 1
            for hint in bags.hints_by_bag_id[bag_id]:
                if hint.person_id == person_id:
                    self._bags_by_hint[hint].add(bag_id)
        for hint, hinted_ids in sorted(self._bags_by_hint.items(), key=lambda item: (len(item[1]), item[0])):
            for bag_id in () if hint.ambiguous else hinted_ids:
                self._statement_by_bag[bag_id] = bag_id if is_timed_bag(bag_id) else hint.origin_id

    def find_frequent_slots(self) -> list[int]:
        """Return the clusters that occur in most of the name's bags, by descending count."""
        bags_by_slot, get_cluster_id = self._bags_by_slot, self._clusters.ids.item
        min_count = max(map(len, bags_by_slot.values()), default=0) * self._config.min_relative_count
        slots = [slot for slot, bag_ids in bags_by_slot.items() if len(bag_ids) >= min_count]
        slots.sort(key=lambda slot: (-len(bags_by_slot[slot]), get_cluster_id(slot)))
        return slots[: 2 * self._config.max_scored_clusters]

    def compute_association(
        self, counts_by_slot: dict[int, ClusterCounts], library_counts: LibraryCounts, labels: ClusterLabels
    ) -> NameAssociation:
        """Collect the evidence for each cluster being the name's person.

        Args:
            counts_by_slot: Library-wide counts for the clusters of `find_frequent_slots`, in that order.
            library_counts: Counts of all bags.
            labels: The user's labels, which exclude clusters and validate hints.
        """
        person_id, bags_by_slot, config = self._person_id, self._bags_by_slot, self._config
        weights = {slot: self._compute_weight(slot, counts, library_counts) for slot, counts in counts_by_slot.items()}
        top_slots = sorted(weights, key=lambda slot: -weights[slot])[: config.max_scored_clusters]
        top_slots = [slot for slot in top_slots if weights[slot] > config.min_relative_weight * weights[top_slots[0]]]
        min_regular_count = max(config.min_regular_rate * self._bag_count, config.min_bag_count)
        regular_slots = [slot for slot in counts_by_slot if len(bags_by_slot[slot]) >= min_regular_count]
        scored_slots = list(dict.fromkeys(top_slots + regular_slots))

        is_known = labels.has_cluster(person_id)
        labeled_slots = [slot for slot in bags_by_slot if labels.get_person_id(slot) == person_id] if is_known else []
        explained_ids = set[int]().union(*(bags_by_slot[slot] for slot in labeled_slots))
        refuted_slots = {
            slot
            for slot in scored_slots
            if labels.get_person_id(slot) not in (NO_PERSON, person_id)
            or person_id in labels.get_rejected_person_ids(slot)
        }
        residual_weights = {
            slot: (slot in top_slots) * weights[slot] * (len(residual_ids) / len(bags_by_slot[slot])) ** 2
            for slot in scored_slots
            if slot not in refuted_slots and (residual_ids := bags_by_slot[slot] - explained_ids)
        }
        similar_slots = self._find_similar_slots(residual_weights, labels)
        evidence = {
            slot: self._build_evidence(slot, weight, counts_by_slot[slot], library_counts, similar_slots[slot])
            for slot, weight in residual_weights.items()
        }

        count_elsewhere = sum(
            counts_by_slot[slot].total - len(bags_by_slot[slot]) for slot in labeled_slots if slot in counts_by_slot
        )
        rate_elsewhere = count_elsewhere / max(library_counts.total - self._bag_count, 1)
        outcomes = {}
        if refuted_slots or labeled_slots:
            outcomes = self._evaluate_hints(top_slots, refuted_slots, explained_ids, rate_elsewhere)
        return NameAssociation(
            bag_count=self._bag_count,
            is_known=is_known,
            evidence=evidence,
            regular_slots=frozenset(regular_slots),
            dependency_slots={*scored_slots, *labeled_slots, *list(counts_by_slot)[:1]},
            outcomes=outcomes,
            labeled_support=compute_support(len(explained_ids), self._bag_count, rate_elsewhere, config),
        )

    def _compute_weight(self, slot: int, cluster_counts: ClusterCounts, library_counts: LibraryCounts) -> float:
        """Return the squared product of the cluster's excess count and its specificity.

        A talk show host scores near 0: they occur as often elsewhere, and mostly under other names.
        """
        count = len(self._bags_by_slot[slot])
        rate_elsewhere = (cluster_counts.total - count) / max(library_counts.total - self._bag_count, 1)
        rate_under_other_names = (cluster_counts.hinted - count) / max(library_counts.hinted - self._bag_count, 1)
        local_count, local_bag_count = self._count_local_background(slot)
        background_rate = max(rate_elsewhere, rate_under_other_names, local_count / max(local_bag_count, 1))
        excess = max(count - self._bag_count * background_rate, 0)
        return (excess * count / max(cluster_counts.hinted, count)) ** 2

    def _count_local_background(self, slot: int) -> tuple[int, int]:
        """Return how many of a source's bags without the name contain the cluster, and how many such bags it has.

        Both are 0 unless the cluster recurs under the name only in time ranges of that source. A guest who is on screen
        throughout an interview is rare in the library, but is no more frequent while the interviewer speaks.
        """
        if slot not in self._local_backgrounds:
            bag_ids, members = self._bags_by_slot[slot], self._clusters.members[slot]
            is_timed = len(bag_ids) > 1 and all(map(is_timed_bag, bag_ids))
            other_ids = set(self._bags.list_timed_bag_ids(self._rows_by_slot[slot]) if is_timed else ()) - self._bag_ids
            count = sum(not members.isdisjoint(self._bags.get_rows(bag_id)) for bag_id in other_ids)
            self._local_backgrounds[slot] = count, len(other_ids)
        return self._local_backgrounds[slot]

    def _find_similar_slots(self, weights: dict[int, float], labels: ClusterLabels) -> defaultdict[int, set[int]]:
        """Compare the clusters with the highest `weights` with the others, unless those weigh too little to compete."""
        similar_slots = defaultdict(set)
        slots = sorted(weights, key=lambda slot: -weights[slot])
        for index, slot in enumerate(slots[: self._config.max_candidates]):
            for other_slot in slots[index + 1 :]:
                if weights[other_slot] > weights[slot] / 100 and labels.may_be_same_person(slot, other_slot):
                    similar_slots[slot].add(other_slot)
                    similar_slots[other_slot].add(slot)
        return similar_slots

    def _build_evidence(
        self, slot: int, weight: float, counts: ClusterCounts, library_counts: LibraryCounts, similar_slots: set[int]
    ) -> ClusterEvidence:
        bag_ids, bag_count = self._bags_by_slot[slot], self._bag_count
        count = len(bag_ids)
        distinct_count = min(count, len(self._rows_by_slot[slot]))
        statements = [self._statement_by_bag[bag_id] for bag_id in bag_ids if bag_id in self._statement_by_bag]
        # The background is where the cluster is most frequent: the library, the other names that it has, or its source.
        backgrounds = [
            (max(found - count, 0), max(total - bag_count, found - count, 0))
            for found, total in ((counts.total, library_counts.total), (counts.hinted, counts.exposure))
        ]
        background_count, background_bag_count = max(
            *backgrounds, self._count_local_background(slot), key=lambda pair: pair[0] / (pair[1] + 1)
        )
        hints = [hint for hint, hinted_ids in self._bags_by_hint.items() if not bag_ids.isdisjoint(hinted_ids)]
        hints.sort(key=lambda hint: (len(self._bags_by_hint[hint]), hint))
        log_bayes_factor = compute_log_bayes_factor(count, bag_count, background_count, background_bag_count)
        return ClusterEvidence(
            shared_count=count,
            distinct_count=distinct_count,
            unambiguous_count=min(len(statements), distinct_count),
            independent_count=min(len(set(statements)), distinct_count),
            hinted_count=counts.hinted,
            foreign_solo_count=max(counts.solo - self._solo_counts[slot], 0),
            weight=weight,
            background_rate=background_count / max(background_bag_count, 1),
            log_bayes_factor=log_bayes_factor * distinct_count / count,
            hints=tuple({hint.text_type: hint for hint in hints}.values()),
            similar_slots=frozenset(similar_slots),
        )

    def _evaluate_hints(
        self, top_slots: list[int], refuted_slots: set[int], explained_ids: set[int], rate_elsewhere: float
    ) -> dict[Hint, bool]:
        """Mark a hint correct if its person is in enough of its bags, or incorrect if its top cluster is refuted.

        Args:
            top_slots: The clusters with the highest weights, in descending order.
            refuted_slots: The clusters that are not the person.
            explained_ids: The bags that contain the person.
            rate_elsewhere: The rate of the person in other bags. A regular is in the bags of a false hint by chance.
        """
        min_coverage = self._config.min_coverage
        is_supported = len(explained_ids) > self._bag_count * (rate_elsewhere + min_coverage * (1 - rate_elsewhere))
        is_chance = not is_supported and bool(top_slots) and top_slots[0] in refuted_slots
        outcomes = {}
        for hint, bag_ids in self._bags_by_hint.items():
            slots = (slot for slot in top_slots if not self._bags_by_slot[slot].isdisjoint(bag_ids))
            if not is_chance and len(explained_ids & bag_ids) >= min_coverage * len(bag_ids):
                outcomes[hint] = True
            # One bag refutes nothing while the name's best cluster stands: speakers are sometimes off screen.
            elif next(slots, NO_CLUSTER) in refuted_slots and (is_chance or len(bag_ids) > 1):
                outcomes[hint] = False
        return outcomes
