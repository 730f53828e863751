"""Decides which clusters a name labels, and which it only suggests, given the clusters that other names own."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from models.learning.interface import Hint
from models.weak_labels.association import ClusterEvidence, NameAssociation
from models.weak_labels.config import HintConfig

_BACKGROUND_WEIGHT = 0.1  # Weight of the hypothesis that the named person is in none of the clusters.


class NameCandidate(NamedTuple):
    """The hypothesis that a cluster is the person of a hinted name."""

    probability: float  # Conditional on the hints being correct.
    hints: tuple[Hint, ...]  # Per text type, the hint with the most bags.
    is_weak: bool  # It can suggest, but not label.
    is_borderline: bool  # A few bags more or fewer would flip `is_weak`.


def is_significant(evidence: ClusterEvidence, bag_count: int, config: HintConfig, scale: float = 1) -> bool:
    """Return whether independent hints put a cluster in a name's `bag_count` bags more often than chance allows.

    Unlike specificity, this holds for a regular who is also on screen while others speak. `scale` multiplies the
    evidence before each threshold is applied.
    """
    count, background_rate = evidence.shared_count, evidence.background_rate
    return (
        evidence.independent_count >= config.min_independent_count
        and _discount_log_bayes_factor(evidence) * scale >= math.log(config.min_bayes_factor)
        and (count / bag_count - background_rate) * scale >= config.min_attributable_rate * (1 - background_rate)
        and count * scale >= config.min_specificity * (count + evidence.foreign_solo_count)
    )


def _discount_log_bayes_factor(evidence: ClusterEvidence) -> float:
    return evidence.log_bayes_factor * evidence.independent_count / evidence.distinct_count


def build_candidates(
    person_id: int, association: NameAssociation, owner_by_slot: Mapping[int, int], config: HintConfig
) -> dict[int, NameCandidate]:
    """Return the candidates of `person_id` by slot. A cluster that another name owns is none, and competes with none.

    Args:
        person_id: The named person.
        association: The evidence in that person's bags.
        owner_by_slot: The result of `assign_names`.
        config: The thresholds.
    """
    evidence_by_slot = {
        slot: evidence
        for slot, evidence in association.evidence.items()
        if owner_by_slot.get(slot, person_id) == person_id
    }
    ranked_slots = sorted(
        (slot for slot, evidence in evidence_by_slot.items() if evidence.weight or slot in owner_by_slot),
        key=lambda slot: (slot not in owner_by_slot, -evidence_by_slot[slot].weight),
    )
    candidates = {}
    for slot in ranked_slots[: config.max_candidates]:
        evidence = evidence_by_slot[slot]
        # Clusters that may be the same person do not compete: if one has the name, so does the other.
        competitors = {
            other_slot: other
            for other_slot, other in evidence_by_slot.items()
            if other_slot != slot and other_slot not in evidence.similar_slots
        }
        # An additional cluster for a labeled person always needs confirmation.
        force_weak = association.is_known or ranked_slots[0] in competitors
        # Any regular without a name could fit by chance. Each one with a name shows that the hints describe this cast.
        unnamed_count = len(association.regular_slots & competitors.keys())
        named_count = len(association.regular_slots - evidence_by_slot.keys())
        prior_factor = (1 + named_count) / (1 + config.unnamed_regular_weight * unnamed_count)
        scorer = _CandidateScorer(evidence, list(competitors.values()), association.bag_count, prior_factor, config)
        candidates[slot] = scorer.build_candidate(is_owned=slot in owner_by_slot, force_weak=force_weak)
    return candidates


class _CandidateScorer(NamedTuple):
    """A cluster can label if it is specific to the name, or if the name owns it in the joint assignment."""

    evidence: ClusterEvidence
    competitors: list[ClusterEvidence]
    bag_count: int
    prior_factor: float
    config: HintConfig

    def build_candidate(self, *, is_owned: bool, force_weak: bool) -> NameCandidate:
        config, evidence = self.config, self.evidence

        def is_weak(scale: float) -> bool:
            return force_weak or not (self._is_specific(scale) or (is_owned and self._is_decisive(scale)))

        opposing_weight = _BACKGROUND_WEIGHT + sum(
            other.weight
            * (config.single_bag_weight if other.distinct_count == 1 and evidence.distinct_count > 2 else 1)
            for other in self.competitors
        )
        probability = evidence.weight / (evidence.weight + opposing_weight)
        if is_owned and self._is_decisive(1):
            opposing_odds = config.prior_odds_against * math.exp(-self._compute_log_odds())
            probability = max(probability, 1 / (1 + opposing_odds))
        return NameCandidate(
            probability=probability,
            hints=evidence.hints,
            is_weak=is_weak(1),
            is_borderline=is_weak(1 - config.borderline_margin) != is_weak(1 + config.borderline_margin),
        )

    def _has_competitor(self, weight: float) -> bool:
        """Return whether a recurring cluster weighs enough against `weight` to be the person, as a baby may be."""
        min_count = min(self.evidence.distinct_count, 3)
        min_weight = self.config.max_competitor_weight_ratio * weight
        return any(other.distinct_count >= min_count and other.weight >= min_weight for other in self.competitors)

    def _is_specific(self, scale: float) -> bool:
        config, evidence = self.config, self.evidence
        return (
            evidence.unambiguous_count >= config.min_bag_count
            and not self._has_competitor(evidence.weight * scale**2)
            and math.sqrt(evidence.weight) * (evidence.distinct_count / evidence.shared_count) * scale
            >= config.min_coverage * self.bag_count
            and evidence.shared_count * scale >= config.min_specificity * evidence.hinted_count
        )

    def _is_decisive(self, scale: float) -> bool:
        config, evidence = self.config, self.evidence
        excess_count = evidence.shared_count - self.bag_count * evidence.background_rate
        return (
            is_significant(evidence, self.bag_count, config, scale)
            and self._compute_log_odds() * scale >= math.log(config.min_adjusted_bayes_factor)
            and not self._has_competitor((excess_count * scale) ** 2)
        )

    def _compute_log_odds(self) -> float:
        return _discount_log_bayes_factor(self.evidence) + math.log(self.prior_factor)
