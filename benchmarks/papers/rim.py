"""The weak label experiments of Rim et al. on LFW, compared with their tables, and one on real weak labels."""

import argparse
from collections.abc import Iterable
from dataclasses import replace
from functools import partial

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from benchmarks.common.paths import IMAGES_DIRECTORY
from benchmarks.common.reporting import compute_mean_and_standard_error, format_mean_and_standard_error, print_table
from benchmarks.papers.rim_datasets import DATASET_LOADERS, sample_photo_split, sample_video_split
from benchmarks.papers.rim_methods import PHOTO_CONFIG, VIDEO_CONFIGS, GramMatrix, evaluate_null_category, evaluate_svm
from benchmarks.papers.rim_speakers import run_speaker_experiment

NULL_FRACTIONS = (0.0, 0.25, 0.5, 0.75, 0.9)
METHOD_COLUMNS = [f"{name}: {method}" for name in ("Paper", *DATASET_LOADERS) for method in ("SVM", "null category")]

# The accuracy of the SVM and of the null-category model, by held-out fraction and by kernel.
PAPER_TABLE_1 = {1.0: (0.236, 0.603), 0.9: (0.449, 0.610), 0.75: (0.604, 0.651), 0.5: (0.709, 0.754)}
PAPER_KERNEL_TABLES = {
    "2: video, tested on video": {"linear": (0.816, 0.770), "gaussian": (0.780, 0.858)},
    "3: video and photos, tested on photos": {"linear": (0.781, 0.646), "gaussian": (0.763, 0.818)},
    "4: video and photos, tested on video": {"linear": (0.823, 0.710), "gaussian": (0.775, 0.861)},
}


def _format_paper_accuracies(accuracies: Iterable[float]) -> list[str]:
    return [f"{accuracy:.3f}" for accuracy in accuracies]


def _format_mean_accuracy(accuracies: ArrayLike) -> str:
    return format_mean_and_standard_error(accuracies, decimals=3)


def run_held_out_experiment(seeds: range) -> None:
    """Print Table 1: accuracy by the fraction of the photos that have only weak labels."""
    rows = {
        fraction: ["all but 1" if fraction == 1 else str(fraction), *_format_paper_accuracies(accuracies)]
        for fraction, accuracies in PAPER_TABLE_1.items()
    }
    for load_dataset in DATASET_LOADERS.values():
        gram = GramMatrix.from_dataset(load_dataset(include_degraded=False))
        for fraction, row in rows.items():
            splits = [sample_photo_split(gram.class_ids, seed, fraction) for seed in seeds]
            row.append(_format_mean_accuracy([evaluate_svm(gram, split) for split in splits]))
            row.append(_format_mean_accuracy([evaluate_null_category(gram, split, PHOTO_CONFIG) for split in splits]))
    print_table(["Held out", *METHOD_COLUMNS], rows.values())


def run_null_fraction_sweep(seeds: range) -> None:
    """Print and plot the "all but 1" row by null fraction, with SVMs that use or ignore the weak labels."""
    figure, rows = Figure((8, 3.2), layout="constrained"), []
    configs = [replace(PHOTO_CONFIG, null_fraction=fraction) for fraction in NULL_FRACTIONS]
    all_axes = figure.subplots(1, len(DATASET_LOADERS))
    for axes, (name, load_dataset) in zip(all_axes, DATASET_LOADERS.items(), strict=True):
        gram = GramMatrix.from_dataset(load_dataset(include_degraded=False))
        splits = [sample_photo_split(gram.class_ids, seed, 1.0) for seed in seeds]
        sweep = np.array([[evaluate_null_category(gram, split, config)[0] for config in configs] for split in splits])
        rows.append([name, "null category", *map(_format_mean_accuracy, sweep.T)])
        means, standard_errors = compute_mean_and_standard_error(sweep)
        axes.errorbar(NULL_FRACTIONS, means, standard_errors, marker="o", capsize=3, label="null category")

        accuracies = [evaluate_null_category(gram, split, PHOTO_CONFIG, accuracy_as_support=True) for split in splits]
        cells = [_format_mean_accuracy(accuracies) if config == PHOTO_CONFIG else "" for config in configs]
        rows.append([name, "null category, μ = accuracy, as printed", *cells])

        for use_weak_labels, label, line_style in (
            (True, "SVM, weak labels as true labels", "--"),
            (False, "SVM, labeled faces only", ":"),
        ):
            accuracies = [evaluate_svm(gram, split, use_weak_labels) for split in splits]
            rows.append([name, label, _format_mean_accuracy(accuracies), *[""] * (len(NULL_FRACTIONS) - 1)])
            axes.axhline(np.mean(accuracies), color="gray", linestyle=line_style, label=label)
        axes.set(title=name, xlabel="null fraction", ylabel="accuracy")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
    figure.savefig(IMAGES_DIRECTORY / "rim-null-share.png", dpi=90)
    print_table(["Descriptor", "Method", *(f"Null fraction {fraction}" for fraction in NULL_FRACTIONS)], rows)


def run_kernel_experiment(seeds: range) -> None:
    """Print Tables 2 to 4: the linear and the Gaussian kernel on simulated video."""
    rows = {
        (table, kernel_name): [table, kernel_name, *_format_paper_accuracies(accuracies)]
        for table, accuracies_by_kernel in PAPER_KERNEL_TABLES.items()
        for kernel_name, accuracies in accuracies_by_kernel.items()
    }
    for load_dataset in DATASET_LOADERS.values():
        linear_gram = GramMatrix.from_dataset(load_dataset(include_degraded=True))
        video_splits = [sample_video_split(linear_gram.class_ids, seed, include_photos=False) for seed in seeds]
        mixed_splits = [sample_video_split(linear_gram.class_ids, seed, include_photos=True) for seed in seeds]
        for kernel_name, config in VIDEO_CONFIGS.items():
            gram = linear_gram._replace(kernel_name=kernel_name)
            for evaluate in (partial(evaluate_svm, gram), partial(evaluate_null_category, gram, config=config)):
                video_on_video, _ = np.transpose([evaluate(split) for split in video_splits])
                mixed_on_video, mixed_on_photos = np.transpose([evaluate(split) for split in mixed_splits])
                columns = video_on_video, mixed_on_photos, mixed_on_video
                for table, accuracies in zip(PAPER_KERNEL_TABLES, columns, strict=True):
                    rows[table, kernel_name].append(_format_mean_accuracy(accuracies))
    print_table(["Table", "Kernel", *METHOD_COLUMNS], rows.values())


EXPERIMENTS = {
    "table1": run_held_out_experiment,
    "sweep": run_null_fraction_sweep,
    "kernels": run_kernel_experiment,
    "speakers": run_speaker_experiment,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=EXPERIMENTS, default=list(EXPERIMENTS))
    parser.add_argument("--splits", type=int, default=10)
    options = parser.parse_args()
    for name in options.only:
        EXPERIMENTS[name](range(options.splits))
        print()


if __name__ == "__main__":
    main()
