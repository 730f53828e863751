"""The datasets and splits of the experiments of Rim et al., built from LFW."""

from collections.abc import Iterable
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from benchmarks.common.classic_faces import load_crops
from benchmarks.common.faces import degrade_image, load_faces
from models.arrays import Floats, Ints, normalize_l2

CLASS_COUNT = 50
NEGATIVE_CLASS = CLASS_COUNT  # All other people.
TEST_FACES_PER_CLASS = 2
MAX_NEGATIVE_COUNT = 4000
VIDEO_FRACTION = 0.75  # Of a person's portraits, which are degraded to simulate video frames.
VIDEO_LABELED_FRACTION = 4473 / 20765  # As in the paper.


class FaceDataset(NamedTuple):
    """If it includes degraded faces, the second half of the rows has the same portraits as the first."""

    vectors: Floats  # (faces, d) unit vectors.
    class_ids: Ints  # (faces,) People by descending portrait count, and NEGATIVE_CLASS after the first CLASS_COUNT.


class WeakLabelSplit(NamedTuple):
    """The training and test rows of a `FaceDataset`."""

    labeled_rows: Ints
    negative_rows: Ints
    weak_rows: Ints
    weak_labels: Ints  # The class id of each of `weak_rows`, which may be wrong.
    weak_label_accuracy: float
    test_sets: tuple[Ints, ...]
    crossover_rate: float = 0.02  # The fraction of a class's weakly labeled faces that have another class's label.

    @property
    def training_rows(self) -> Ints:
        """The labeled, weakly labeled and negative rows, in that order."""
        return np.concatenate([self.labeled_rows, self.weak_rows, self.negative_rows])


def load_lbp_dataset(include_degraded: bool) -> FaceDataset:
    """Return LBP descriptors. Degradation is applied to the aligned crops, so that no detection is lost."""
    table, rng = load_crops(), np.random.default_rng(0)
    tables = [table]
    if include_degraded:
        size_px = table.crops.shape[:0:-1]
        crops = [cv2.resize(degrade_image(crop, rng)[..., 0], size_px) for crop in table.crops]
        tables.append(table._replace(crops=np.array(crops)))
    return _build_dataset((table.compute_lbp_descriptors() for table in tables), table.person_ids)


def load_sface_dataset(include_degraded: bool) -> FaceDataset:
    """Return SFace embeddings without the shipped calibration, which was fitted to some of the classes."""
    tables = [load_faces("lfw", degraded) for degraded in (False, True)[: 1 + include_degraded]]
    tables = [table.select_rows(~table.is_background) for table in tables]
    is_detected = np.all([table.is_detected for table in tables], axis=0)
    embeddings = (normalize_l2(table.embeddings[is_detected]) for table in tables)
    return _build_dataset(embeddings, tables[0].person_names[is_detected])


DATASET_LOADERS = {"LBP": load_lbp_dataset, "SFace": load_sface_dataset}


def sample_photo_split(
    class_ids: Ints, seed: int, held_out_fraction: float, weak_label_accuracy: float = 0.75
) -> WeakLabelSplit:
    """Sample a split for Table 1. Held-out faces get weak labels, and wrong ones are swapped between the classes."""
    rng, rows_by_class = np.random.default_rng(seed), []
    for class_id in range(CLASS_COUNT):
        rows = _shuffle_class_rows(class_ids, class_id, rng)
        training_count = len(rows) - TEST_FACES_PER_CLASS
        labeled_count = max(1, round((1 - held_out_fraction) * training_count))
        mislabeled_count = round((1 - weak_label_accuracy) * (training_count - labeled_count))
        rows_by_class.append(np.split(rows, np.cumsum([TEST_FACES_PER_CLASS, labeled_count, mislabeled_count])))
    shuffled = [rows_by_class[class_id] for class_id in rng.permutation(CLASS_COUNT)]
    test_rows, labeled_rows, mislabeled_rows, correct_rows = map(np.concatenate, zip(*shuffled, strict=True))
    # The rows of a class are contiguous, so a rotation by the longest run changes every label.
    wrong_labels = np.roll(class_ids[mislabeled_rows], np.bincount(class_ids[mislabeled_rows]).max())
    return WeakLabelSplit(
        labeled_rows=labeled_rows,
        negative_rows=_shuffle_class_rows(class_ids, NEGATIVE_CLASS, rng)[:MAX_NEGATIVE_COUNT],
        weak_rows=np.append(correct_rows, mislabeled_rows),
        weak_labels=np.append(class_ids[correct_rows], wrong_labels),
        weak_label_accuracy=weak_label_accuracy,
        test_sets=(test_rows,),
        crossover_rate=1 - weak_label_accuracy,
    )


def sample_video_split(
    class_ids: Ints, seed: int, include_photos: bool, weak_label_accuracy: float = 0.53
) -> WeakLabelSplit:
    """Sample a split for Tables 2 to 4, from a dataset that includes degraded faces.

    Wrong labels go to negatives. The test sets are degraded, then clean. No portrait is used twice.
    """
    rng, degraded_offset, rows_by_class = np.random.default_rng(seed), len(class_ids) // 2, []
    clean_ids = class_ids[:degraded_offset]
    for class_id in range(CLASS_COUNT):
        rows = _shuffle_class_rows(clean_ids, class_id, rng)
        video_count = round(VIDEO_FRACTION * (len(rows) - 2 * TEST_FACES_PER_CLASS))
        labeled_count = round(VIDEO_LABELED_FRACTION * video_count)
        sizes = [TEST_FACES_PER_CLASS, TEST_FACES_PER_CLASS, labeled_count, video_count - labeled_count]
        rows_by_class.append(np.split(rows, np.cumsum(sizes)))
    video_test_rows, photo_test_rows, labeled_rows, correct_rows, photo_rows = map(
        np.concatenate, zip(*rows_by_class, strict=True)
    )
    wrong_counts = np.rint(np.bincount(class_ids[correct_rows]) * (1 / weak_label_accuracy - 1)).astype(int)
    wrong_labels = np.repeat(np.arange(CLASS_COUNT), wrong_counts)
    mislabeled_rows, negative_rows = np.split(_shuffle_class_rows(clean_ids, NEGATIVE_CLASS, rng), [len(wrong_labels)])
    labeled_rows, negative_rows = labeled_rows + degraded_offset, negative_rows + degraded_offset
    if include_photos:
        labeled_rows = np.append(labeled_rows, photo_rows)
        negative_rows[::2] -= degraded_offset
    return WeakLabelSplit(
        labeled_rows=labeled_rows,
        negative_rows=negative_rows,
        weak_rows=np.append(correct_rows, mislabeled_rows) + degraded_offset,
        weak_labels=np.append(class_ids[correct_rows], wrong_labels),
        weak_label_accuracy=weak_label_accuracy,
        test_sets=(video_test_rows + degraded_offset, photo_test_rows),
    )


def _build_dataset(variants: Iterable[Floats], people: Ints | NDArray[np.str_]) -> FaceDataset:
    """Stack `variants` (n, d) of the faces of `people` (n,), each centered on the mean of its negatives."""
    _, person_indices, counts = np.unique(people, return_inverse=True, return_counts=True)
    class_ids = np.minimum(np.argsort(np.argsort(-counts, kind="stable"))[person_indices], NEGATIVE_CLASS)
    vectors = [normalize_l2(variant - variant[class_ids == NEGATIVE_CLASS].mean(axis=0)) for variant in variants]
    return FaceDataset(np.vstack(vectors), np.tile(class_ids, len(vectors)))


def _shuffle_class_rows(class_ids: Ints, class_id: int, rng: np.random.Generator) -> Ints:
    return rng.permutation(np.flatnonzero(class_ids == class_id))
