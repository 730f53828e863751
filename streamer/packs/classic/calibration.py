"""Calibrates the classic pack on a library.

Its descriptors are too weak to estimate the genuine cosine distribution from a few labels. So only the standard
deviation of impostor cosines is estimated, and the other parameters are fixed multiples of it.
"""

from dataclasses import dataclass

import numpy as np

from models.arrays import Floats, Ints, normalize_l2
from models.decomposition import compute_principal_axes, subtract_class_means
from models.descriptors.pca import PRIOR_FACE_COUNT, fit_reduction
from models.embedding.space import CosineDistribution, EmbeddingSpace, create_constant_noise_space
from models.learning.interface import NO_PERSON
from streamer.packs.calibration import Calibration, CalibrationSample, read_arrays, select_impostor_pairs
from streamer.packs.classic.features import ClassicFeatureTransform, compute_features, load_whitening

MAX_SAMPLE_TRACKS, MAX_TRAINING_TRACKS, MIN_HELD_OUT_TRACKS = 900, 600, 100
MIN_PATCH_MODEL_TRACKS = 100
MAX_WITHIN_PERSON_TRACKS = 256
WITHIN_PERSON_REGULARIZATION = 0.03  # An axis with much less within-person scatter than this is not shrunk.
# Prior for the impostor standard deviation, and its weight in tracks.
PRIOR_IMPOSTOR_STD, PRIOR_TRACK_COUNT = 0.065, 10
# A larger standard deviation of LBP cosines means that most pairs are genuine.
MIN_IMPOSTOR_STD, MAX_LBP_IMPOSTOR_STD = 0.025, 0.075
# Impostor cosine of faces from one camera and one room, until the library's mean descriptor is known.
UNCENTERED_IMPOSTOR_MEAN = 0.15
# Mean and standard deviation of genuine cosines, in impostor standard deviations.
GENUINE_MEAN_RATIO, GENUINE_STD_RATIO = 1.3, 2.0
# Added in a new library, whose large impostor standard deviation would otherwise separate even near duplicates.
INITIAL_GENUINE_STD_RATIO = 3.0
# Safety factor on the estimated impostor standard deviation. A weaker descriptor needs a larger one.
IMPOSTOR_STD_INFLATION = {"lbp": 1.62, "rptrees": 1.7, "eigenfaces": 1.75}
IMPOSTOR_STD_SLOPE, LOOK_ALIKE_FRACTION = 0.5, 0.1


@dataclass(frozen=True)
class ClassicCalibrator:
    """The `Calibrator` of the classic pack with `descriptor`."""

    descriptor: str
    is_adaptive = True

    def create_initial(self) -> Calibration:
        """Return the calibration of an empty library, which uses whitened LBP for every descriptor."""
        no_features = np.zeros((0, len(load_whitening()["mean"])), np.float32)
        no_quality, no_person_ids = np.zeros((0, 4), np.float32), np.zeros(0, np.int64)
        reduction = fit_reduction(no_features, no_quality, no_person_ids, np.random.default_rng(0))
        projection = np.eye(reduction.dimensions, dtype=np.float32)
        space = _create_space(projection, 0, PRIOR_IMPOSTOR_STD, IMPOSTOR_STD_INFLATION["lbp"])
        return Calibration(space, ClassicFeatureTransform(self.descriptor, None, reduction))

    def fit(self, sample: CalibrationSample) -> Calibration:
        """Fit the patch model if there are enough tracks, then the reduction and the embedding space."""
        rng = np.random.default_rng(0)
        sample = _subsample_tracks(sample, MAX_SAMPLE_TRACKS, rng)
        track_count = len(sample.person_ids)
        first_face_indices = np.unique(sample.track_indices, return_index=True)[1]
        patch_model = None
        if self.descriptor != "lbp" and track_count >= MIN_PATCH_MODEL_TRACKS:
            from streamer.packs.classic.patches import fit_patch_model  # Imports OpenCV and numba.

            patch_model = fit_patch_model(self.descriptor, sample.embeddings[first_face_indices], rng)
        features = compute_features(self.descriptor, patch_model, sample.embeddings)

        training_indices, held_out_indices = np.split(rng.permutation(track_count), [MAX_TRAINING_TRACKS])
        face_indices = first_face_indices[training_indices]
        reduction = fit_reduction(
            features[face_indices], sample.quality[face_indices], sample.person_ids[training_indices], rng
        )
        vectors = np.zeros((track_count, reduction.dimensions), np.float32)
        np.add.at(vectors, sample.track_indices, normalize_l2(reduction.transform(features, sample.quality)))
        vectors = normalize_l2(vectors)

        # Most faces of a large library are outside the reduction's training set, and their cosines vary more.
        typical_vectors = vectors[held_out_indices] if len(held_out_indices) >= MIN_HELD_OUT_TRACKS else vectors
        impostor_std = max(
            _estimate_std_from_all_pairs(typical_vectors, 1 if patch_model else MAX_LBP_IMPOSTOR_STD),
            _estimate_std_from_impostor_pairs(vectors, select_impostor_pairs(sample)),
        )
        projection = _fit_within_person_projection(vectors, sample.person_ids)
        inflation = IMPOSTOR_STD_INFLATION[self.descriptor if patch_model else "lbp"]
        space = _create_space(projection, track_count, impostor_std, inflation)
        return Calibration(space, ClassicFeatureTransform(self.descriptor, patch_model, reduction))

    def load(self, data: bytes) -> Calibration:
        """Deserialize the result of `Calibration.to_bytes`."""
        arrays = read_arrays(data)
        return Calibration(
            EmbeddingSpace.from_arrays(arrays), ClassicFeatureTransform.from_arrays(self.descriptor, arrays)
        )


def _subsample_tracks(sample: CalibrationSample, max_track_count: int, rng: np.random.Generator) -> CalibrationSample:
    """Return a random subset of at most `max_track_count` tracks, preferring labeled ones."""
    order = np.lexsort((rng.random(len(sample.person_ids)), sample.person_ids == NO_PERSON))
    selected_indices = np.sort(order[:max_track_count])
    face_mask = np.isin(sample.track_indices, selected_indices)
    pairs = sample.cannot_link_pairs[np.isin(sample.cannot_link_pairs, selected_indices).all(axis=1)]
    return CalibrationSample(
        embeddings=sample.embeddings[face_mask],
        quality=sample.quality[face_mask],
        track_indices=np.searchsorted(selected_indices, sample.track_indices[face_mask]),
        person_ids=sample.person_ids[selected_indices],
        cannot_link_pairs=np.searchsorted(selected_indices, pairs),
    )


def _estimate_std_from_all_pairs(vectors: Floats, max_std: float) -> float:
    """Estimate the impostor standard deviation from the lower half of all cosines, which has few genuine pairs."""
    cosines = (vectors @ vectors.T)[np.triu_indices(len(vectors), 1)]
    one_std_below, median = np.quantile(cosines, [0.1587, 0.5]) if len(cosines) else (0, 0)
    std = min(max(float(median - one_std_below), MIN_IMPOSTOR_STD), max_std)
    return (len(vectors) * std + PRIOR_TRACK_COUNT * PRIOR_IMPOSTOR_STD) / (len(vectors) + PRIOR_TRACK_COUNT)


def _estimate_std_from_impostor_pairs(vectors: Floats, pairs: Ints) -> float:
    """Estimate it from the positive cosines of known impostor `pairs` (m, 2), which a shared pose or room raises."""
    cosines = np.maximum((vectors @ vectors.T)[pairs[:, 0], pairs[:, 1]], 0)
    return float(np.sqrt(2 * (cosines @ cosines) / (len(pairs) + 1)))


def _fit_within_person_projection(vectors: Floats, person_ids: Ints) -> Floats:
    """Return a projection (d, d) that shrinks the within-person scatter of the labeled `vectors` (n, d).

    A person's labeled tracks then nearly coincide, so the learner compares faces with their mean, which has less noise.
    """
    labeled_ids, label_counts = np.unique(person_ids[person_ids != NO_PERSON], return_counts=True)
    rows = np.flatnonzero(np.isin(person_ids, labeled_ids[label_counts > 1]))[:MAX_WITHIN_PERSON_TRACKS]
    variances, axes = compute_principal_axes(subtract_class_means(vectors[rows], person_ids[rows]))
    shrinkage = 1 - np.sqrt(WITHIN_PERSON_REGULARIZATION / (WITHIN_PERSON_REGULARIZATION + len(rows) * variances))
    return np.asarray(np.eye(len(axes)) - (axes * shrinkage) @ axes.T, np.float32)


def _create_space(projection: Floats, track_count: int, impostor_std: float, inflation: float) -> EmbeddingSpace:
    prior_weight = (PRIOR_FACE_COUNT / (PRIOR_FACE_COUNT + track_count)) ** 2
    distribution = CosineDistribution(
        impostor_mean=UNCENTERED_IMPOSTOR_MEAN * prior_weight,
        impostor_std=inflation * impostor_std,
        impostor_std_slope=IMPOSTOR_STD_SLOPE,
        look_alike_fraction=LOOK_ALIKE_FRACTION,
        genuine_std=(GENUINE_STD_RATIO + INITIAL_GENUINE_STD_RATIO * prior_weight) * impostor_std,
    )
    return create_constant_noise_space(projection, min(GENUINE_MEAN_RATIO * impostor_std, 0.9), distribution)
