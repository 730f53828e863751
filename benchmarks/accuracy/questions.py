"""The number of answers that label 90% of an album of held-out people, compared with density-based clustering."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from enum import StrEnum

import numpy as np

from benchmarks.common.albums import ALBUM_SPECS, BACKGROUND_PERSON, Album, compute_min_answer_count, generate_albums
from benchmarks.common.density_baseline import cluster_by_density
from benchmarks.common.packs import load_sface_space
from benchmarks.common.reporting import print_table
from benchmarks.common.simulation import FixedSpaceSession, LabelingResult, simulate_labeling
from models.learning.interface import NO_CLUSTER, NO_PERSON, Hint
from streamer.hints.texts import TextType

SEEDS = range(10)
BASELINE_THRESHOLDS = (0.36, 0.39, 0.42, 0.46, 0.5)
MAX_BASELINE_ERROR_RATE = 0.01
ABSENT_PERSON_ID = 10_000  # Not in any album.


class FalseHintPattern(StrEnum):
    """A way to give an album hints that are all false."""

    DIRECTORY = "one directory, named after an absent person"
    RANDOM = "each file, after a random absent person"
    SHIFTED = "each person's files, after the next person"


def create_false_hints(album: Album, pattern: FalseHintPattern, rng: np.random.Generator) -> dict[int, list[Hint]]:
    """Return hints by photo id, each of which names a person who is not in the photo."""
    person_count, hints = len(album.portrait_counts), {}
    for photo_id in np.unique(album.photo_ids).tolist():
        present_ids = album.person_ids[album.photo_ids == photo_id].tolist()
        absent_ids = [person_id for person_id in range(person_count) if person_id not in present_ids]
        if pattern is FalseHintPattern.DIRECTORY:
            hints[photo_id] = [Hint(ABSENT_PERSON_ID, TextType.DIRECTORY_NAME, 0, False)]
        elif pattern is FalseHintPattern.RANDOM:
            hints[photo_id] = [Hint(absent_ids[rng.integers(len(absent_ids))], TextType.FILE_NAME, photo_id, False)]
        elif max(present_ids) >= 0 and (next_id := (max(present_ids) + 1) % person_count) in absent_ids:
            hints[photo_id] = [Hint(next_id, TextType.FILE_NAME, photo_id, False)]
    return hints


def simulate_baseline(album: Album, threshold: float) -> LabelingResult:
    """Cluster by density at `threshold`, and label the largest clusters first."""
    is_subject = album.person_ids != BACKGROUND_PERSON
    cluster_ids, person_ids = cluster_by_density(album.embeddings[is_subject], threshold), album.person_ids[is_subject]
    clusters = [person_ids[cluster_ids == cluster_id] for cluster_id in set(cluster_ids) - {NO_CLUSTER}]
    majority_sizes = [int(np.bincount(members).max()) for members in clusters]
    # After the clusters, each remaining face takes one answer.
    answer_count = compute_min_answer_count(majority_sizes + [1] * album.target_count, album.target_count)
    clustered_count = sum(map(len, clusters))
    error_count = clustered_count - sum(majority_sizes)
    extra_answer_count = answer_count - album.min_answer_count
    return LabelingResult(extra_answer_count, clustered_count, error_count, [error_count / clustered_count])


def select_baseline_threshold(results: Mapping[float, LabelingResult]) -> float:
    """Return the threshold with the fewest answers within MAX_BASELINE_ERROR_RATE, or else the fewest errors."""
    max_error_rate = max(MAX_BASELINE_ERROR_RATE, min(result.error_rate for result in results.values()))
    thresholds = [threshold for threshold, result in results.items() if result.error_rate <= max_error_rate]
    return min(thresholds, key=lambda threshold: results[threshold].extra_answer_count)


def format_result(result: LabelingResult) -> list[str]:
    """Return the extra answers per seed, the error rate, and the highest final error rate of an album."""
    extra_answer_count = result.extra_answer_count / len(SEEDS)
    return [f"{extra_answer_count:.1f}", f"{result.error_rate:.2%}", f"{max(result.final_error_rates):.1%}"]


def main() -> None:
    space, rng = load_sface_space(), np.random.default_rng(0)
    results = defaultdict[str, LabelingResult](LabelingResult)  # By album name.
    baselines = {threshold: defaultdict[str, LabelingResult](LabelingResult) for threshold in BASELINE_THRESHOLDS}
    hinted_results = {pattern: LabelingResult() for pattern in FalseHintPattern}
    false_label_counts, min_answer_counts = Counter[FalseHintPattern](), {}
    for seed in SEEDS:
        for name, album in generate_albums(seed):
            min_answer_counts[name] = album.min_answer_count
            results[name] += simulate_labeling(FixedSpaceSession(album, space))
            for threshold, baseline in baselines.items():
                baseline[name] += simulate_baseline(album, threshold)
            for pattern in FalseHintPattern:
                session = FixedSpaceSession(album, space, create_false_hints(album, pattern, rng))
                false_label_counts[pattern] += int((session.predicted_ids != NO_PERSON).sum())
                hinted_results[pattern] += simulate_labeling(session)
    min_answer_counts["all"] = sum(min_answer_counts.values())
    for results_by_album in (results, *baselines.values()):
        results_by_album["all"] = sum(results_by_album.values(), LabelingResult())
    threshold = select_baseline_threshold({threshold: baseline["all"] for threshold, baseline in baselines.items()})
    baseline = baselines[threshold]

    result_header = ["Extra answers", "Error rate", "Worst album"]
    print_table(
        ["Album", "Lower bound", *result_header, f"Baseline at {threshold}: extra answers", "Error rate"],
        [
            [name, min_answer_counts[name], *format_result(results[name]), *format_result(baseline[name])[:2]]
            for name in [*ALBUM_SPECS, "all"]
        ],
    )
    ratio = results["all"].extra_answer_count / baseline["all"].extra_answer_count
    print(f"\n{ratio:.2f} times the baseline's extra answers\n")
    rows = [["none", 0, *format_result(results["all"])]]
    for pattern, result in hinted_results.items():
        rows.append([pattern, false_label_counts[pattern] / len(SEEDS), *format_result(result)])
    print_table(["False hints", "Labeled before any answer", *result_header], rows)


if __name__ == "__main__":
    main()
