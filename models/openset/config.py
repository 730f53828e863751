"""Thresholds of the open-set model. docs/openset.md explains them."""

from dataclasses import dataclass

from models.embedding.space import CENTROID_CORRELATED_NOISE_FRACTION

DEFAULT_MIN_CONFIDENCE = 0.8


@dataclass(frozen=True, kw_only=True, slots=True)
class ClusteringConfig:
    """Thresholds of cluster statistics, assignment scores and clustering. Log odds are against a new cluster."""

    # Pitman-Yor discount: a cluster of n rows has the prior weight n - discount.
    discount: float = 0.5
    # Fraction of a cluster's noise that more rows do not average out, such as that of blur, pose and age.
    correlated_noise_fraction: float = CENTROID_CORRELATED_NOISE_FRACTION
    # Prior weight of a new cluster: a constant, plus terms per row and per singleton cluster.
    new_cluster_weight: float = 2.0
    new_cluster_weight_per_row: float = 0.05
    new_cluster_weight_per_singleton: float = 1.0
    # Cap on the prior log odds, so that size alone never assigns a row to a cluster.
    max_log_prior: float = 0.7

    # Faces of one source share its lens and lighting. This is subtracted from the cosine to a cluster that comes from
    # the same source alone, if it has at most this many rows. A larger cluster spans many poses and shots.
    same_source_cosine_offset: float = 0.09
    max_same_source_rows: int = 16
    # Added to the prior of every cluster for an unrecognizable row, which is more often an unknown bystander.
    unrecognizable_log_prior: float = -0.3
    # Log odds from which an unrecognizable row attaches to a cluster, and is shown in its group.
    attach_log_odds: float = 1.0

    # Only sources in this size range give a prior. Smaller ones are mostly photos, and larger ones are no more
    # informative than the library.
    min_source_rows: int = 5
    max_source_rows: int = 3000
    # Prior weight of a person who is new to the source: a constant, plus a term per row.
    source_new_weight: float = 2.0
    source_new_weight_per_row: float = 0.3
    # Range of the per-source prior log odds. The cap is low because impostors in one video share lighting and lens,
    # and are more similar than the LLR assumes.
    min_source_log_prior: float = -4.5
    max_source_log_prior: float = -1.5

    # Up to this many rows, all scores are recomputed after each change.
    max_exact_rows: int = 1000
    # Above it, a cluster's rows are rescored once this fraction of them has been added or removed,
    stale_fraction: float = 0.05
    # and all rows are relabeled once the log weight of a new cluster has changed by this much.
    prior_tolerance: float = 0.1
    # From these log odds on, a row's candidates are only the neighbors of its cluster.
    confident_log_odds: float = 7.0
    # A candidate that is this far below the row's own cluster, in log odds, is pruned.
    prune_margin: float = 7.0

    # New rows that are clustered at once.
    batch_size: int = 512
    # Iterations of merging, splitting and reassignment per batch.
    max_iterations: int = 6
    # Cost of a wrong label, in questions. A missed merge costs one question. A wrong merge is not detected later,
    # because the merged rows support each other, so clusters merge only if its expected cost is lower.
    wrong_label_cost: float = 10.0
    # A cluster is tested for a split once this fraction of its rows has been added or removed.
    split_test_fraction: float = 0.2
    # Gain in log odds that a reassignment or split needs.
    move_margin: float = 0.05
    # A label conflicts if another person's cluster leads its own by these log odds.
    conflict_margin: float = 4.0
    # Two parts of a cluster are different people if their cosine is below this fraction of the expected cosine.
    split_cosine_ratio: float = 0.75
    # Of the rows evicted from a cluster at once, this many take their similar rows along.
    max_split_seeds: int = 8


@dataclass(frozen=True, kw_only=True, slots=True)
class SceneConfig:
    """Thresholds of the scene prior."""

    # A row's scene is the rows of its scope within this time, and at most about this many on each side.
    max_gap_s: float = 60.0
    neighbor_radius: int = 16
    # Log odds that a row shows one of the people in its scene rather than someone new. They share it equally.
    log_prior: float = 0.5
    # The clothing LLR is linear in the log distances of the torso and head histograms.
    clothing_intercept: float = -6.0
    clothing_weights: tuple[float, float] = (-2.5, -0.7)
    # Bound on its magnitude, for people who dress alike by chance.
    max_clothing_llr: float = 4.0
    # Bound on the whole prior of a recognizable row, so that its face outweighs a stranger's matching clothes.
    max_recognizable_log_prior: float = 2.5


@dataclass(frozen=True, kw_only=True, slots=True)
class LabelingConfig:
    """Thresholds of cluster labels and of the per-track posterior."""

    # From this LLR on, two clusters under one hinted name are treated as one person.
    same_person_llr: float = 2.5
    # Confidence of a cluster label while its recheck is unanswered.
    disputed_confidence: float = 0.5
    # In a large library, a smaller change of a cluster's confidence is not propagated to its rows.
    confidence_tolerance: float = 0.005
    # Cap on the lead of a candidate over the row's own cluster, in log odds. A larger lead means that a constraint
    # keeps the row out, as for a twin.
    max_candidate_lead: float = 5.0
    # Two clusters with one co-occurrence are still one person, as in a collage or a mirror, from this LLR and this
    # fraction of the expected cosine on, unless both have more recognizable rows than this.
    repeated_face_llr: float = 7.0
    repeated_face_cosine_ratio: float = 0.85
    max_repeated_face_core_size: int = 3
    # Log odds added for a person whom a reliable hint places in the row's source,
    hint_bonus: float = 1.5
    # if the absolute log odds are below this.
    max_hint_log_odds: float = 8.0


@dataclass(frozen=True, kw_only=True, slots=True)
class QueryConfig:
    """Thresholds of question selection."""

    min_suggestion_probability: float = 0.02
    max_suggestions: int = 5
    # From this probability of the top suggestion on, a question can have the kind "confirm".
    confirm_probability: float = 0.25

    # The remaining fields apply to the open-set learner only.
    # A "confirm" question without a supporting hint needs this confidence.
    confirm_confidence: float = 0.5
    # A cluster is compared with labeled clusters at this fraction of its signal ratio, because one person in two
    # recordings of different quality differs by more than the size of either cluster explains. A match only suggests.
    cross_recording_signal: float = 0.6
    # A track with this confidence gets no question.
    resolved_confidence: float = 0.95
    # A question concerns each group with a higher posterior than this. A batch has one question per group.
    related_group_probability: float = 0.3
    # Multiplies the uncertainty of a hinted label: it can be wrong for a whole cluster, which is worse than no label.
    hint_risk_factor: float = 8.0
    # Minimum gain of a hinted cluster until hints are validated, so that it ranks above singletons.
    unvalidated_hint_gain: float = 1.25
    # Breaks ties in favor of high-quality faces: low-quality ones are more often bystanders.
    signal_ratio_bonus: float = 0.2
    # Signal ratio assumed for a face that resembles a labeled person, who is no bystander.
    labeled_signal_ratio: float = 0.75
