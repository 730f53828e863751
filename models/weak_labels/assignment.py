"""Assigns names to clusters one to one, so that a cluster that has its name is explained away for the others."""

from collections import defaultdict
from collections.abc import Mapping

from models.learning.interface import NO_CLUSTER, NO_PERSON
from models.weak_labels.association import NameAssociation
from models.weak_labels.candidates import build_candidates, is_significant
from models.weak_labels.config import HintConfig


def get_edges(association: NameAssociation) -> dict[int, float]:
    """Return, by slot, the positive log Bayes factors of a name. A person with a labeled cluster needs no other."""
    if association.is_known:
        return {}
    return {slot: item.log_bayes_factor for slot, item in association.evidence.items() if item.log_bayes_factor > 0}


def assign_names(associations: Mapping[int, NameAssociation], config: HintConfig) -> dict[int, int]:
    """Return, by slot, the person who owns each cluster that has an owner.

    Pairs are matched greedily by Bayes factor. A pair stands if its own evidence suffices, and every exchange of its
    name or its cluster lowers the joint log likelihood by `config.min_assignment_margin`.

    Args:
        associations: By person id. With a name, it must contain all names that have an edge to the same cluster.
        config: The thresholds.
    """
    edges = {person_id: get_edges(association) for person_id, association in associations.items()}
    slot_by_person: dict[int, int] = {}
    person_by_slot: dict[int, int] = {}
    people_by_slot = defaultdict(list)
    for _, person_id, slot in sorted(
        (-score, person_id, slot) for person_id, scores in edges.items() for slot, score in scores.items()
    ):
        people_by_slot[slot].append(person_id)
        if person_id not in slot_by_person and slot not in person_by_slot:
            slot_by_person[person_id], person_by_slot[slot] = slot, person_id

    def get_score(person_id: int, slot: int) -> float:
        return edges.get(person_id, {}).get(slot, 0.0)

    def has_margin(person_id: int, slot: int) -> bool:
        similar_slots = associations[person_id].evidence[slot].similar_slots
        other_pairs = [(other_id, slot_by_person.get(other_id, NO_CLUSTER)) for other_id in people_by_slot[slot]]
        other_pairs += [
            (person_by_slot.get(other, NO_PERSON), other) for other in edges[person_id].keys() - similar_slots
        ]
        return all(
            get_score(person_id, slot) + get_score(other_id, other_slot) - config.min_assignment_margin
            >= get_score(person_id, other_slot) + get_score(other_id, slot)
            for other_id, other_slot in other_pairs
            if other_id != person_id and other_slot != slot
        )

    owner_by_slot = {}
    for person_id, slot in slot_by_person.items():
        association = associations[person_id]
        candidates = build_candidates(person_id, association, {}, config)
        # One person in two recordings may form two clusters. The second counts only if the first does.
        for owned_slot in (
            slot,
            *(association.evidence[slot].similar_slots & edges[person_id].keys() - person_by_slot.keys()),
        ):
            is_specific = owned_slot in candidates and not candidates[owned_slot].is_weak
            is_plausible = is_specific or is_significant(
                association.evidence[owned_slot], association.bag_count, config
            )
            if is_plausible and (owned_slot == slot or slot in owner_by_slot) and has_margin(person_id, owned_slot):
                owner_by_slot[owned_slot] = person_id
    return owner_by_slot
