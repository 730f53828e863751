"""The two classifiers that Rim et al. compare, both trained one-vs-rest on the same kernel."""

from typing import NamedTuple, Self

import numpy as np
from sklearn import config_context
from sklearn.svm import SVC

from benchmarks.papers.rim_datasets import CLASS_COUNT, FaceDataset, WeakLabelSplit
from models.arrays import Floats, Ints
from models.nullcat.training import (
    KernelName,
    TrainingConfig,
    compute_weak_support,
    cosines_to_kernel,
    fit_classifiers,
)
from models.supervised.sampling import sample_stratified

MAX_BASIS_SIZE = 3000
# The hyperparameters were tuned on the splits of seeds 100 to 102, which no table reports.
SVM_COST = 10.0
PHOTO_CONFIG = TrainingConfig(gamma=0.03, null_fraction=0.5)
# The Gaussian kernel varies less between faces, so it needs larger weights and a weaker prior.
VIDEO_CONFIGS: dict[KernelName, TrainingConfig] = {
    "linear": TrainingConfig(gamma=0.03, null_fraction=0.25),
    "gaussian": TrainingConfig(gamma=0.003, null_fraction=0.25),
}


class GramMatrix(NamedTuple):
    """The cosines between all faces of a dataset, computed once for all splits."""

    class_ids: Ints
    cosines: Floats
    kernel_name: KernelName = "linear"

    @classmethod
    def from_dataset(cls, dataset: FaceDataset) -> Self:
        """Return the matrix of `dataset` with the linear kernel."""
        return cls(dataset.class_ids, dataset.vectors @ dataset.vectors.T)

    def compute_kernel(self, rows: Ints, columns: Ints) -> Floats:
        """Return the kernel values (len(rows), len(columns))."""
        return cosines_to_kernel(self.kernel_name, self.cosines[rows].take(columns, axis=1))


def build_support_matrix(class_ids: Ints, split: WeakLabelSplit, accuracy_as_support: bool = False) -> Floats:
    """Return the label support (CLASS_COUNT, faces) of `split.training_rows`.

    With `accuracy_as_support`, the support μ of a weak label is its accuracy, as the paper prints it, with no
    correction for the base rate of its class.
    """
    classes = np.arange(CLASS_COUNT)[:, None]
    has_weak_label = split.weak_labels == classes
    base_rates = has_weak_label.sum(axis=1, keepdims=True) / len(split.training_rows)
    accuracy = np.asarray(split.weak_label_accuracy, np.float32)
    weak_support = accuracy if accuracy_as_support else compute_weak_support(accuracy, base_rates)
    blocks = [
        class_ids[split.labeled_rows] == classes,
        np.where(has_weak_label, weak_support, split.crossover_rate),
        np.zeros((CLASS_COUNT, len(split.negative_rows))),
    ]
    return np.hstack(blocks, dtype=np.float32)


def select_basis_rows(class_ids: Ints, split: WeakLabelSplit) -> Ints:
    """Return up to MAX_BASIS_SIZE labeled and weakly labeled rows, stratified by label."""
    labels = np.append(class_ids[split.labeled_rows], split.weak_labels)
    return np.append(split.labeled_rows, split.weak_rows)[sample_stratified(labels, MAX_BASIS_SIZE)]


def evaluate_null_category(
    gram: GramMatrix, split: WeakLabelSplit, config: TrainingConfig, accuracy_as_support: bool = False
) -> list[float]:
    """Train the null-category model, and return its accuracy on each test set."""
    basis_rows = select_basis_rows(gram.class_ids, split)
    support = build_support_matrix(gram.class_ids, split, accuracy_as_support)
    classifiers = fit_classifiers(gram.compute_kernel(basis_rows, split.training_rows), support, config)
    return [
        compute_accuracy(classifiers.compute_scores(gram.compute_kernel(basis_rows, rows)), gram.class_ids[rows])
        for rows in split.test_sets
    ]


def evaluate_svm(gram: GramMatrix, split: WeakLabelSplit, use_weak_labels: bool = False) -> list[float]:
    """Train SVMs, and return their accuracy on each test set. With `use_weak_labels`, those count as true labels."""
    rows = np.append(split.labeled_rows, split.negative_rows)
    labels = gram.class_ids[rows]
    if use_weak_labels:
        rows, labels = np.append(rows, split.weak_rows), np.append(labels, split.weak_labels)
    kernel, accuracies = gram.compute_kernel(rows, rows).astype(np.float64), []
    with config_context(assume_finite=True):
        classifiers = [
            SVC(C=SVM_COST, kernel="precomputed").fit(kernel, labels == class_id) for class_id in range(CLASS_COUNT)
        ]
        for test_rows in split.test_sets:
            test_kernel = gram.compute_kernel(test_rows, rows).astype(np.float64)
            scores = np.array([classifier.decision_function(test_kernel) for classifier in classifiers])
            accuracies.append(compute_accuracy(scores, gram.class_ids[test_rows]))
    return accuracies


def compute_accuracy(scores: Floats, class_ids: Ints) -> float:
    """Return the fraction of the faces whose highest score in `scores` (classes, faces) is that of `class_ids`."""
    return float(np.mean(scores.argmax(axis=0) == class_ids))
