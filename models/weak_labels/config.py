"""Thresholds of the hint model."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True, slots=True)
class HintConfig:
    """Thresholds that decide when a name in the metadata labels a cluster, and when it is only suggested."""

    # A cluster is specific to a name if it passes these four tests. `bags` defines a bag.
    min_bag_count: int = 2
    # Fraction of the name's bags that contain the cluster, in excess of chance.
    min_coverage: float = 0.3
    # Fraction of the cluster's hinted bags that have this name.
    min_specificity: float = 0.5
    # Weight of a competing cluster relative to the candidate's. 1 / 16 is a cluster seen a quarter as often.
    max_competitor_weight_ratio: float = 1 / 16

    # A regular, who is in the bags of many names, passes these tests instead. Any other candidate is weak evidence.
    min_independent_count: int = 3
    min_bayes_factor: float = 20.0
    # After it is multiplied by (1 + other regulars with a name) / (1 + unnamed_regular_weight * those without).
    min_adjusted_bayes_factor: float = 50.0
    unnamed_regular_weight: float = 5.0
    # Fraction of the name's bags that contain the cluster, among those in which chance would not put it.
    min_attributable_rate: float = 0.4
    # Log likelihood by which the assignment must beat every exchange of the name or the cluster.
    min_assignment_margin: float = 3.0
    # A cluster in this fraction of a name's bags is a regular.
    min_regular_rate: float = 0.25
    # Prior odds against a cluster being the named person, before that adjustment.
    prior_odds_against: float = 4.0

    # A candidate within this relative margin of one of those thresholds is borderline.
    borderline_margin: float = 0.1
    # Cap on the probability of weak evidence: enough for a confirm question, not for a label.
    max_weak_probability: float = 0.6
    # Probability that an arbitrary face in a bag is the person whom the bag names.
    mention_probability: float = 0.1

    # Weight factor of a competitor seen in one bag, against a recurring cluster.
    single_bag_weight: float = 0.2
    # Clusters below these fractions of the highest bag count and of the highest weight are not scored.
    min_relative_count: float = 0.05
    min_relative_weight: float = 0.002
    # Clusters that are scored, and that are kept as candidates, for each name.
    max_scored_clusters: int = 6
    max_candidates: int = 3

    # Up to both limits, every name is rescored after each change.
    max_exact_names: int = 40
    max_exact_bags: int = 1000
    # A cluster or name of up to this many rows or bags is recounted after each change. A larger one is recounted
    # once 1 / max_exact_count of it has changed, or at once if it has a borderline candidate.
    max_exact_count: int = 50
    # Every name is rescored once the library's bag count has changed by this fraction.
    library_change_fraction: float = 0.1

    # Reliability before any outcome is known, and the weight of that prior in trials.
    prior_reliability: float = 0.96
    prior_trials: float = 3.0
    # Weight, in trials, of the global mean in the estimate for each name, text type and origin.
    shrinkage_trials: float = 2.0
    # Estimates are rounded to this step, so that few answers invalidate every hint in the library.
    reliability_step: float = 0.02
