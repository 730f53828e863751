"""Coverage and wrong labels on real footage. Each production is scored in a space that was trained without it."""

import argparse
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression

from benchmarks.common.degradations import load_degraded_faces
from benchmarks.common.density_baseline import cluster_by_density
from benchmarks.common.footage import SHOW_NAMES, UNKNOWN_PERSON, Production, load_show
from benchmarks.common.interview import (
    MODES,
    Interview,
    InterviewResult,
    Task,
    compute_coverage,
    generate_tasks,
    load_learner,
    run_interview,
)
from benchmarks.common.packs import load_sface_space
from benchmarks.common.reporting import Row, print_table
from benchmarks.common.simulation import create_observations
from benchmarks.training.sface_space import fit_portrait_space, train_held_out_space
from models.arrays import Bools, Floats, normalize_l2
from models.embedding.space import MAX_NOISE, EmbeddingSpace
from models.learning.interface import NO_CLUSTER, NO_PERSON
from models.learning.registry import create_learner
from models.openset.config import SceneConfig
from models.openset.scene import compute_clothing_features
from streamer.library.references import MAX_PREDICTED_COUNT
from streamer.recognition.verification import create_references, matches_references
from streamer.vision.types import Track, create_unknown_clothing

BASELINE_THRESHOLDS = (0.42, 0.46, 0.48, 0.5, 0.55)
DISABLED_SCENE_CONFIG = SceneConfig(max_gap_s=-np.inf)
# A library of one degradation: its size and the answers.
DEGRADED_FACE_COUNT, DEGRADED_ANSWER_BUDGET = 200, 30
CALIBRATION_HEADER = ("Inferred labels", "Wrong", "Expected from confidence")

type Method = Callable[[Task], InterviewResult]


def evaluate_learner(
    task: Task,
    transform_space: Callable[[EmbeddingSpace], EmbeddingSpace] = lambda space: space,
    transform_track: Callable[[Track], Track] = lambda track: track,
    **options: Any,
) -> InterviewResult:
    """Perform `task` after transforming the held-out space and each track. `options` are those of `load_learner`."""
    production = load_show(task.show_name)
    production = replace(production, tracks=list(map(transform_track, production.tracks)))
    space = transform_space(train_held_out_space(task.show_name))
    return run_interview(task, production, load_learner(production, space, **options))


def evaluate_baseline(task: Task, threshold: float) -> InterviewResult:
    """Cluster the mean raw embeddings by density, and answer the largest clusters first, each with its majority.

    An unclustered track is a cluster of one. The track that is answered counts as no inferred label.
    """
    production = load_show(task.show_name)
    embeddings = [sum(normalize_l2(sample.embedding) for sample in track.samples) for track in production.tracks]
    cluster_ids = cluster_by_density(np.array(embeddings), threshold)
    cluster_ids = np.where(cluster_ids == NO_CLUSTER, np.arange(len(cluster_ids)), cluster_ids)
    true_ids, predicted_ids = production.person_ids, np.full(len(cluster_ids), NO_PERSON)
    has_truth = true_ids != UNKNOWN_PERSON
    is_inferred, sizes = np.zeros_like(has_truth), np.bincount(cluster_ids)
    ranked_ids = sorted(set(cluster_ids[has_truth]), key=lambda cluster_id: (-sizes[cluster_id], cluster_id))
    for cluster_id in ranked_ids[: task.answer_budget]:
        member_ids = np.flatnonzero((cluster_ids == cluster_id) & has_truth)
        person_ids, first_indices, counts = np.unique(true_ids[member_ids], return_index=True, return_counts=True)
        if (person_id := person_ids[counts.argmax()]) in task.target_ids:
            predicted_ids[cluster_ids == cluster_id] = person_id
            is_inferred[np.delete(member_ids, first_indices[counts.argmax()])] = True
    is_correct = (predicted_ids == true_ids)[is_inferred]
    coverage = compute_coverage(production, predicted_ids, task.target_ids)
    return InterviewResult(coverage, int((~is_correct).sum()), np.ones(len(is_correct), np.float32), is_correct)


def remove_shared_bias(space: EmbeddingSpace) -> EmbeddingSpace:
    """Return `space` without the bias that low-quality faces share."""
    distribution = space.cosine_distribution._replace(shared_bias_mean=0, shared_bias_std=0)
    return replace(space, cosine_distribution=distribution)


def remove_recognizability_limit(space: EmbeddingSpace) -> EmbeddingSpace:
    """Return a copy of `space` in which every track is recognizable."""
    return replace(space, max_recognizable_noise=MAX_NOISE)


def create_methods() -> dict[str, Method]:
    """Return the default learner, its ablations and its alternatives by name."""
    portrait_space, shipped_space = fit_portrait_space(), load_sface_space()
    options_by_name: dict[str, dict[str, Any]] = {
        "`openset`": {},
        "No recognizability limit": {"transform_space": remove_recognizability_limit},
        "No shared bias": {"transform_space": remove_shared_bias},
        "No scene prior, and so no clothing": {"scene_config": DISABLED_SCENE_CONFIG},
        "No clothing": {"transform_track": lambda track: replace(track, clothing=create_unknown_clothing())},
        "First sample only": {"transform_track": lambda track: replace(track, samples=track.samples[:1])},
        "No co-occurrences": {"use_constraints": False},
        "Space fitted to portraits only": {"transform_space": lambda _: portrait_space},
        "Shipped space (not held out)": {"transform_space": lambda _: shipped_space},
        "`gp`": {"name": "gp"},
        "`nullcat`": {"name": "nullcat"},
    }
    methods: dict[str, Method] = {
        name: partial(evaluate_learner, **options) for name, options in options_by_name.items()
    }
    for threshold in BASELINE_THRESHOLDS:
        methods[f"Immich's rule at {threshold}"] = partial(evaluate_baseline, threshold=threshold)
    return methods


def format_calibration(confidence: Floats, is_correct: Bools) -> list[object]:
    """Return the cells of CALIBRATION_HEADER for labels with `confidence` (n,) and `is_correct` (n,)."""
    return [len(is_correct), int((~is_correct).sum()), f"{(1 - confidence).sum():.1f}"]


def format_summary(results: Sequence[InterviewResult]) -> list[str]:
    """Return the mean coverage of `results`, and their peak error count with its fraction of the inferred labels."""
    error_count = sum(result.peak_error_count for result in results)
    error_rate = error_count / max(sum(len(result.is_correct) for result in results), 1)
    return [f"{np.mean([result.coverage for result in results]):.1%}", f"{error_count} ({error_rate:.1%})"]


def report_productions() -> None:
    """Print the results of the default learner on each task, and of each mode."""
    rows = []
    for mode in MODES:
        tasks = [task for task in generate_tasks() if task.mode == mode]
        results = {task: evaluate_learner(task) for task in tasks}
        for name, group in [*((task.show_name, [task]) for task in tasks), ("all", tasks)]:
            confidence = np.concatenate([results[task].confidence for task in group])
            is_correct = np.concatenate([results[task].is_correct for task in group])
            summary = format_summary([results[task] for task in group])
            answer_count = sum(task.answer_budget for task in group)
            rows.append([mode, name, answer_count, *summary, *format_calibration(confidence, is_correct)])
    print_table(["Mode", "Production", "Answers", "Coverage", "Peak wrong", *CALIBRATION_HEADER], rows)


def report_methods() -> None:
    """Print the summary of each mode for each of `create_methods`."""

    def generate_cells(method: Method) -> Iterator[str]:
        for mode in MODES:
            yield from format_summary([method(task) for task in generate_tasks() if task.mode == mode])

    header = [f"{mode.capitalize()}: {column}" for mode in MODES for column in ("coverage", "peak wrong")]
    print_table(["Method", *header], ([name, *generate_cells(method)] for name, method in create_methods().items()))


def evaluate_live_matching(task: Task) -> Row:
    """Label every second recording, and pass the other tracks to `match_face`. Repeat with the halves swapped."""
    production, space = load_show(task.show_name), train_held_out_space(task.show_name)
    observations, true_ids = production.create_observations(space), production.person_ids
    predicted_ids, confidence = np.full(len(true_ids), NO_PERSON), np.zeros(len(true_ids), np.float32)
    is_labeled_person = np.zeros(len(true_ids), bool)
    for parity in range(2):
        is_held_out = production.recording_ids % 2 == parity
        learner = load_learner(production, space)
        learner.remove_tracks(np.flatnonzero(is_held_out))
        interview = Interview(learner, true_ids)
        target_ids = task.target_ids & set(true_ids[~is_held_out].tolist())
        interview.answer_questions(target_ids, task.answer_budget * len(target_ids) // len(task.target_ids))
        for track_id in np.flatnonzero(is_held_out & (true_ids != UNKNOWN_PERSON)):
            match = learner.match_face(observations.vectors[track_id], float(observations.noise[track_id]))
            predicted_ids[track_id], confidence[track_id] = match.person_id, match.confidence
            is_labeled_person[track_id] = true_ids[track_id] in interview.predicted_ids
    is_matched, is_correct = predicted_ids != NO_PERSON, predicted_ids == true_ids
    return [
        task.mode,
        task.show_name,
        f"{is_correct.sum()} of {is_labeled_person.sum()}",
        int((~is_labeled_person & (true_ids != UNKNOWN_PERSON)).sum()),
        *format_calibration(confidence[is_matched], is_correct[is_matched])[1:],
    ]


def report_live_matching() -> None:
    """Print `evaluate_live_matching` for each task."""
    header = ["Mode", "Production", "Tracks of labeled people recognized", "Other tracks", *CALIBRATION_HEADER[1:]]
    print_table(header, map(evaluate_live_matching, generate_tasks()))


def evaluate_verification(show_name: str, reference_count: int) -> Row:
    """Verify each track as each person, with `reference_count` answered tracks from other recordings."""
    production, space, rng = load_show(show_name), load_sface_space(), np.random.default_rng(0)
    vectors, noise = space.pool_embeddings(*production.stack_samples())
    true_ids, recording_ids = production.person_ids, production.recording_ids
    results: tuple[list[bool], list[bool]] = [], []  # Of the impostor and of the genuine comparisons.
    for track_id in np.flatnonzero(true_ids >= 0):
        is_usable = (
            (true_ids >= 0) & (recording_ids != recording_ids[track_id]) & (noise <= space.max_recognizable_noise)
        )
        for person_id in np.unique(true_ids[is_usable]):
            rows = rng.permutation(np.flatnonzero(is_usable & (true_ids == person_id)))
            answered, best = rows[:reference_count], rows[np.argsort(noise[rows])[:MAX_PREDICTED_COUNT]]
            references = create_references(space, (vectors[answered], noise[answered]), (vectors[best], noise[best]))
            is_verified = matches_references(space, (vectors[[track_id]], noise[[track_id]]), references)
            results[int(person_id == true_ids[track_id])].append(is_verified)
    return [show_name, reference_count, *(f"{sum(accepted):,} of {len(accepted):,}" for accepted in results[::-1])]


def report_verification() -> None:
    """Print `evaluate_verification` for the productions that have several recordings."""
    rows = [evaluate_verification(name, count) for name in ("cafe", "flatmates") for count in (1, 5)]
    print_table(["Production", "Answered faces", "Right name verified", "Wrong name verified"], rows)


def report_degradations() -> None:
    """Print the labels in a library of each degradation, with its most frequent people and the shipped space."""
    space, rows = load_sface_space(), []
    for name, faces in load_degraded_faces().items():
        _, person_ids, counts = np.unique(faces.person_names, return_inverse=True, return_counts=True)
        indices = np.argsort(-counts[person_ids], kind="stable")[:DEGRADED_FACE_COUNT]
        track_ids, person_ids = np.arange(len(indices)), person_ids[indices]
        vectors, noise = space.pool_embeddings(faces.embeddings[indices], faces.quality[indices], track_ids)
        for layout, source_ids in {"one camera": np.zeros_like(track_ids), "separate photos": track_ids}.items():
            learner = create_learner("openset", space)
            learner.add_tracks(create_observations(track_ids, vectors, noise, source_ids))
            interview = Interview(learner, person_ids)
            interview.answer_questions(set(person_ids.tolist()), DEGRADED_ANSWER_BUDGET)
            is_correct = (interview.predicted_ids == person_ids)[interview.is_inferred]
            calibration = format_calibration(interview.confidence[interview.is_inferred], is_correct)
            rows.append([name, layout, len(indices), len(set(person_ids)), interview.peak_error_count, *calibration])
    print_table(["Degradation", "Sources", "Faces", "People", "Peak wrong", *CALIBRATION_HEADER], rows)


def fit_clothing_llr(production: Production) -> Row:
    """Return the counts of genuine and impostor pairs in one clip, and the intercept and weights of their LLR."""
    person_ids, source_ids = production.person_ids, production.source_ids
    is_pair = (source_ids[:, None] == source_ids) & (person_ids[:, None] >= 0) & (person_ids >= 0)
    first_ids, second_ids = np.nonzero(np.triu(is_pair, 1))
    clothing = np.array([track.clothing for track in production.tracks])
    features, is_present = compute_clothing_features(clothing, first_ids, second_ids)
    is_genuine = (person_ids[first_ids] == person_ids[second_ids])[is_present]
    # With balanced classes, the log odds are the LLR.
    model = LogisticRegression(class_weight="balanced").fit(features[is_present], is_genuine)
    return [is_genuine.sum(), (~is_genuine).sum(), *(f"{value:.1f}" for value in (*model.intercept_, *model.coef_[0]))]


def report_clothing() -> None:
    """Print the clothing LLR that fits each production, and the configured one."""
    config = SceneConfig()
    rows = [[name, *fit_clothing_llr(load_show(name))] for name in SHOW_NAMES]
    rows.append(["`SceneConfig`", "", "", config.clothing_intercept, *config.clothing_weights])
    print_table(["Production", "Genuine pairs", "Impostor pairs", "Intercept", "Torso", "Head"], rows)


REPORTS = {
    "productions": report_productions,
    "methods": report_methods,
    "live": report_live_matching,
    "verification": report_verification,
    "degradations": report_degradations,
    "clothing": report_clothing,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reports", nargs="*", choices=REPORTS, metavar="REPORT", help=", ".join(REPORTS))
    for name in parser.parse_args().reports or REPORTS:
        REPORTS[name]()
        print()


if __name__ == "__main__":
    main()
