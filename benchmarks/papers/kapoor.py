"""The active learning experiment of Kapoor et al., compared with their Table 1. Writes docs/images/kapoor.png.

Half of a collection is held out. The other half, the pool, is labeled one face at a time, starting with a random one.
"""

import argparse
import math
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from benchmarks.common.albums import compute_min_answer_count
from benchmarks.common.paths import IMAGES_DIRECTORY
from benchmarks.common.reporting import compute_mean_and_standard_error, format_mean_and_standard_error, print_table
from benchmarks.papers.kapoor_datasets import (
    COLLECTIONS,
    DESCRIPTORS,
    CollectionSplit,
    compute_split_features,
    sample_split,
)
from benchmarks.papers.kapoor_methods import INFORMATION_GAIN_METHOD, METHODS, ActiveLearningMethod
from models.arrays import Doubles

TARGET_ACCURACY = 0.75
CURVE_LENGTH = 20  # The number of answers for which held-out accuracy is recorded.
PLOTTED_DESCRIPTORS = ["RP trees", "SFace"]  # The paper also reports eigenfaces only in a supplement.
MAX_INFORMATION_GAIN_SPLITS = 15  # That method is slower than all the others together.
PAPER_ANSWER_COUNTS = {
    "HomeDV": ["29.3 ± 1.2", "33.2 ± 1.1", "40.4 ± 1.9", "55.5 ± 2.1"],
    "Sitcom": ["71.4 ± 1.5", "76.8 ± 1.8", "87.5 ± 2.2", "94.8 ± 1.8"],
    "London Trip": ["24.8 ± 0.4", "27.5 ± 0.5", "30.7 ± 0.6", "36.0 ± 0.6"],
    "Birthday Party": ["30.9 ± 0.5", "34.6 ± 0.7", "48.2 ± 1.5", "73.9 ± 1.5"],
}


class TrialResult(NamedTuple):
    """The result of one method on one split."""

    answer_count: int  # To reach TARGET_ACCURACY on the pool.
    learning_curve: Doubles  # (CURVE_LENGTH,) held-out accuracy after each answer.


type TrialsByMethod = dict[str, list[TrialResult]]
type Results = dict[tuple[str, str], TrialsByMethod]  # By collection and descriptor.


def run_trial(method: ActiveLearningMethod, split: CollectionSplit) -> TrialResult:
    """Answer the queries of `method` until the pool reaches TARGET_ACCURACY, and at least CURVE_LENGTH times."""
    pool, held_out = split.pool_indices, split.held_out_indices
    labeled, answer_count = pool[:1], 0
    curve: list[float] = []
    while not answer_count or len(curve) < CURVE_LENGTH:
        predicted_ids, query_index = method.predict_and_query(labeled, pool[~np.isin(pool, labeled)])
        is_correct = predicted_ids == split.person_ids
        is_correct[labeled] = True
        curve.append(is_correct[held_out].mean())
        if not answer_count and is_correct[pool].mean() >= TARGET_ACCURACY:
            answer_count = len(labeled)
        labeled = np.append(labeled, query_index)
    return TrialResult(answer_count, np.array(curve[:CURVE_LENGTH]))


def evaluate_methods(splits: list[CollectionSplit], descriptor: str) -> TrialsByMethod:
    """Run every method on `splits` with `descriptor`."""
    trials: TrialsByMethod = {name: [] for name in METHODS}
    for index, split in enumerate(splits):
        features = compute_split_features(split, descriptor)
        for name, create_method in METHODS.items():
            if index < MAX_INFORMATION_GAIN_SPLITS or name != INFORMATION_GAIN_METHOD:
                trials[name].append(run_trial(create_method(split, features), split))
    return trials


def compute_lower_bound(split: CollectionSplit) -> int:
    """Return the fewest answers that could reach TARGET_ACCURACY on the pool of `split`."""
    face_counts = np.bincount(split.person_ids[split.pool_indices]).tolist()
    return compute_min_answer_count(face_counts, math.ceil(TARGET_ACCURACY * len(split.pool_indices)))


def print_results(splits_by_collection: dict[str, list[CollectionSplit]], results: Results) -> None:
    """Print the tables of answer counts and of held-out accuracy."""
    answer_rows, accuracy_rows = [], []
    for collection, splits in splits_by_collection.items():
        if collection in PAPER_ANSWER_COUNTS:
            answer_rows.append([collection, "the paper's", *PAPER_ANSWER_COUNTS[collection], "", "", ""])
        lower_bound = np.mean([compute_lower_bound(split) for split in splits])
        for descriptor in [descriptor for name, descriptor in results if name == collection]:
            answer_cells, accuracy_cells = [], []
            for trials in results[collection, descriptor].values():
                accuracies = [100 * trial.learning_curve[-1] for trial in trials]
                answer_cells.append(format_mean_and_standard_error([trial.answer_count for trial in trials], 1))
                accuracy_cells.append(format_mean_and_standard_error(accuracies, 1))
            answer_rows.append([collection, descriptor, *answer_cells, f"{lower_bound:.1f}"])
            accuracy_rows.append([collection, descriptor, *accuracy_cells])
    print(f"Answers to reach {TARGET_ACCURACY:.0%} accuracy on the pool:\n")
    print_table(["Collection", "Descriptor", *METHODS, "Lower bound"], answer_rows)
    print(f"\nHeld-out accuracy after {CURVE_LENGTH} answers, in percent:\n")
    print_table(["Collection", "Descriptor", *METHODS], accuracy_rows)


def plot_learning_curves(results: Results) -> None:
    """Save the held-out accuracy by number of answers, for each collection and each of PLOTTED_DESCRIPTORS."""
    figure = Figure((2.4 * len(COLLECTIONS), 0.8 + 2.1 * len(PLOTTED_DESCRIPTORS)), layout="constrained")
    grid = figure.subplots(len(PLOTTED_DESCRIPTORS), len(COLLECTIONS), sharex=True, sharey=True, squeeze=False)
    answer_counts = np.arange(1, CURVE_LENGTH + 1)
    for (collection, descriptor), trials_by_method in results.items():
        axes = grid[PLOTTED_DESCRIPTORS.index(descriptor), COLLECTIONS.index(collection)]
        for name, trials in trials_by_method.items():
            mean, standard_error = compute_mean_and_standard_error([trial.learning_curve for trial in trials])
            axes.plot(answer_counts, mean, label=name)
            axes.fill_between(answer_counts, mean - standard_error, mean + standard_error, alpha=0.25)
        axes.set(title=f"{collection}\n{descriptor}", xticks=[1, *answer_counts[4::5]])
        axes.title.set_size(10)
    figure.supxlabel("answers", size=10)
    figure.supylabel("held-out accuracy", size=10)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=len(METHODS), frameon=False)
    figure.savefig(IMAGES_DIRECTORY / "kapoor.png", dpi=75)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--splits", type=int, default=50)
    parser.add_argument("--descriptors", nargs="+", choices=DESCRIPTORS, default=PLOTTED_DESCRIPTORS)
    options = parser.parse_args()
    splits_by_collection = {name: [sample_split(name, seed) for seed in range(options.splits)] for name in COLLECTIONS}
    results = {
        (collection, descriptor): evaluate_methods(splits, descriptor)
        for descriptor in options.descriptors
        for collection, splits in splits_by_collection.items()
    }
    print_results(splits_by_collection, results)
    if options.descriptors == PLOTTED_DESCRIPTORS:
        plot_learning_curves(results)


if __name__ == "__main__":
    main()
