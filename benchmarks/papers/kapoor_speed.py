"""The time to infer 250 labels from 250, and the latency of an answer with the papers' learners by library size."""

from collections.abc import Callable
from functools import partial
from statistics import median

import numpy as np

from benchmarks.common.measurement import Timing, measure_time, run_timed
from benchmarks.common.reporting import Row, print_table
from benchmarks.papers.kapoor_datasets import CollectionSplit, SplitFeatures, compute_split_features, sample_split
from benchmarks.papers.kapoor_methods import METHODS
from models.arrays import normalize_l2
from models.embedding.space import create_identity_space
from models.learning.interface import NO_PERSON, Observations, TrackLabel
from models.learning.registry import create_learner

PAPER_INFERENCE_S = 0.45
INFERENCE_REPEAT_COUNT = 15
ANSWER_REPEAT_COUNT = 3
LIBRARY_SIZES = ((1000, 50), (10_000, 500), (100_000, 2000))  # Tracks and labeled people.
DIMENSIONS = 128
NOISE = 0.8


def measure_median_time(function: Callable[[], object], repeat_count: int) -> Timing:
    """Return the median timing of `repeat_count` calls, after one call that loads the numba kernels."""
    function()
    timings = [measure_time(function) for _ in range(repeat_count)]
    return Timing(median(timing.wall_s for timing in timings), median(timing.cpu_s for timing in timings))


def infer_held_out_labels(split: CollectionSplit, features: SplitFeatures) -> float:
    """Return the held-out accuracy with the whole pool labeled. This includes both matrix inversions."""
    held_out = split.held_out_indices
    predicted_ids, _ = METHODS["Constraints"](split, features).predict_and_query(split.pool_indices, held_out)
    return float(np.mean(predicted_ids[held_out] == split.person_ids[held_out]))


def measure_inference(collection: str, descriptor: str) -> Row:
    """Time `infer_held_out_labels` on one split of `collection`."""
    split = sample_split(collection, seed=0)
    infer = partial(infer_held_out_labels, split, compute_split_features(split, descriptor))
    timing = measure_median_time(infer, INFERENCE_REPEAT_COUNT)
    times = f"{1000 * timing.wall_s:.1f}", f"{1000 * timing.cpu_s:.1f}", f"{PAPER_INFERENCE_S / timing.wall_s:.0f}x"
    return [collection, descriptor, len(split.edges.pairs), f"{infer():.1%}", *times]


def measure_answer_latency(learner_name: str, track_count: int, labeled_count: int) -> Row:
    """Time answers on synthetic tracks. A fifth of the people are unlabeled, and each answer labels one of them."""
    rng, track_ids, person_count = np.random.default_rng(0), np.arange(track_count), labeled_count * 5 // 4
    person_ids = track_ids % person_count
    identities = normalize_l2(rng.standard_normal((person_count, DIMENSIONS)))[person_ids]
    errors = np.sqrt(NOISE) * normalize_l2(rng.standard_normal(identities.shape, np.float32))
    vectors, noise = normalize_l2(identities + errors), np.full(track_count, NOISE, np.float32)
    learner = create_learner(learner_name, create_identity_space(DIMENSIONS))
    learner.add_tracks(Observations(track_ids, vectors, noise, source_ids=track_ids, cluster_ids=person_ids.copy()))
    for track_id in range(labeled_count):
        learner.set_label(track_id, TrackLabel(person_id=track_id))
    predictions, restart_timing = run_timed(learner.update_predictions)
    expected_ids = np.where(person_ids < labeled_count, person_ids, NO_PERSON)
    accuracy = np.mean(predictions.person_ids == expected_ids[predictions.track_ids])

    def answer_question() -> None:
        track_id = learner.get_questions(1)[0].track_id
        learner.set_label(track_id, TrackLabel(int(person_ids[track_id])))
        learner.update_predictions()

    answer_ms = 1000 * measure_median_time(answer_question, ANSWER_REPEAT_COUNT).cpu_s
    times = f"{restart_timing.cpu_s:.1f}", f"{answer_ms:.0f}"
    return [learner_name, f"{track_count:,}", f"{labeled_count:,}", f"{accuracy:.1%}", *times]


def main() -> None:
    print_table(
        ["Collection", "Descriptor", "Constraints", "Accuracy", "ms", "CPU ms", "Speedup over the paper"],
        (measure_inference(name, descriptor) for name in ("HomeDV", "Sitcom") for descriptor in ("RP trees", "SFace")),
    )
    print()
    print_table(
        ["Learner", "Tracks", "Labeled people", "Accuracy", "Restart, CPU s", "Answer and next question, CPU ms"],
        (measure_answer_latency(name, *size) for name in ("gp", "nullcat") for size in LIBRARY_SIZES),
    )


if __name__ == "__main__":
    main()
