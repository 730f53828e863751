"""The time and memory to train 50 classes on 25,000 weakly labeled faces.

No real dataset here is that large, so the faces are synthetic: one unit vector per person, plus the noise level of
SFace on video. 53% of the weak labels are correct, and the others are on negatives.
"""

import os

import numpy as np

from benchmarks.common.measurement import read_peak_memory_mb, run_timed
from benchmarks.common.reporting import print_table
from benchmarks.common.simulation import create_observations
from benchmarks.papers.rim_datasets import CLASS_COUNT, MAX_NEGATIVE_COUNT, NEGATIVE_CLASS, FaceDataset, WeakLabelSplit
from benchmarks.papers.rim_methods import VIDEO_CONFIGS, build_support_matrix, compute_accuracy, select_basis_rows
from models.arrays import normalize_l2
from models.embedding.space import create_identity_space
from models.learning.interface import NO_PERSON, Hint, TrackLabel
from models.learning.registry import create_learner
from models.nullcat.training import KernelName, compute_kernel_matrix, fit_classifiers
from streamer.hints.texts import TextType

WEAK_LABEL_COUNT = 25_000
WEAK_LABEL_ACCURACY = 0.53
TEST_FACE_COUNT = 2000
FACES_PER_VIDEO = 20
DIMENSIONS = 128
NOISE = 1.5  # Gives genuine pairs a cosine of 0.4.


def generate_dataset(weak_label_count: int) -> tuple[FaceDataset, WeakLabelSplit]:
    """Return a synthetic dataset with one labeled face per class, and its split. Each video has one weak label."""
    rng = np.random.default_rng(0)
    weak_labels = np.arange(weak_label_count) // FACES_PER_VIDEO % CLASS_COUNT
    weak_class_ids = np.where(rng.random(weak_label_count) < WEAK_LABEL_ACCURACY, weak_labels, NEGATIVE_CLASS)
    negative_ids, test_ids = np.full(MAX_NEGATIVE_COUNT, NEGATIVE_CLASS), np.arange(TEST_FACE_COUNT) % CLASS_COUNT
    class_ids = np.concatenate([np.arange(CLASS_COUNT), weak_class_ids, negative_ids, test_ids])
    rows = np.arange(len(class_ids))
    identities = normalize_l2(rng.standard_normal((CLASS_COUNT + len(rows), DIMENSIONS)))
    identities = identities[np.where(class_ids == NEGATIVE_CLASS, CLASS_COUNT + rows, class_ids)]
    vectors = normalize_l2(identities + np.sqrt(NOISE) * normalize_l2(rng.standard_normal(identities.shape)))
    boundaries = np.cumsum([CLASS_COUNT, weak_label_count, MAX_NEGATIVE_COUNT])
    labeled_rows, weak_rows, negative_rows, test_rows = np.split(rows, boundaries)
    split = WeakLabelSplit(labeled_rows, negative_rows, weak_rows, weak_labels, WEAK_LABEL_ACCURACY, (test_rows,))
    return FaceDataset(vectors, class_ids), split


def train_full_model(dataset: FaceDataset, split: WeakLabelSplit, kernel_name: KernelName) -> str:
    """Train every class on every face, as in the paper, and return a summary of accuracy and sparsity."""
    basis, (test_rows,) = dataset.vectors[select_basis_rows(dataset.class_ids, split)], split.test_sets
    design = compute_kernel_matrix(kernel_name, basis, dataset.vectors[split.training_rows])
    classifiers = fit_classifiers(design, build_support_matrix(dataset.class_ids, split), VIDEO_CONFIGS[kernel_name])
    scores = classifiers.compute_scores(compute_kernel_matrix(kernel_name, basis, dataset.vectors[test_rows]))
    accuracy = compute_accuracy(scores, dataset.class_ids[test_rows])
    nonzero_count = np.count_nonzero(classifiers.weights) / CLASS_COUNT
    return f"test accuracy {accuracy:.1%}; {nonzero_count:.0f} of {len(basis)} weights per class are nonzero"


def train_learner(dataset: FaceDataset, split: WeakLabelSplit, kernel_name: KernelName) -> str:
    """Run a new `nullcat` learner to its first predictions, including clustering, and return a summary of them."""
    learner = create_learner("nullcat", create_identity_space(DIMENSIONS), kernel=kernel_name)
    track_ids = np.append(split.labeled_rows, split.weak_rows)
    source_ids = np.append(split.labeled_rows, CLASS_COUNT + np.arange(len(split.weak_rows)) // FACES_PER_VIDEO)
    noise = np.full(len(track_ids), NOISE, np.float32)
    learner.add_tracks(create_observations(track_ids, dataset.vectors[track_ids], noise, source_ids))
    for track_id in split.labeled_rows.tolist():
        learner.set_label(track_id, TrackLabel(int(dataset.class_ids[track_id])))
    for video_index, person_id in enumerate(split.weak_labels[::FACES_PER_VIDEO].tolist()):
        learner.set_hints(CLASS_COUNT + video_index, [Hint(person_id, TextType.FILE_NAME, video_index, False)])
    predictions = learner.update_predictions()
    true_ids = dataset.class_ids[predictions.track_ids]
    is_correct = predictions.person_ids == true_ids
    recall = is_correct[true_ids != NEGATIVE_CLASS].mean()
    error_rate = (~is_correct)[predictions.person_ids != NO_PERSON].mean()
    return f"recall {recall:.1%}; error rate {error_rate:.1%}"


def main() -> None:
    warm_up_data, data, rows = generate_dataset(CLASS_COUNT * FACES_PER_VIDEO), generate_dataset(WEAK_LABEL_COUNT), []
    for name, train in (("Learner", train_learner), ("Full model", train_full_model)):
        train(*warm_up_data, "linear")  # Loads the numba kernels.
        for kernel_name in VIDEO_CONFIGS:
            summary, timing = run_timed(train, *data, kernel_name)
            times = f"{timing.wall_s:.1f}", f"{timing.cpu_s:.1f}"
            rows.append([name, kernel_name, *times, read_peak_memory_mb(os.getpid()), summary])
    print_table(["Training", "Kernel", "Seconds", "CPU seconds", "Peak MB so far", "Result"], rows)


if __name__ == "__main__":
    main()
