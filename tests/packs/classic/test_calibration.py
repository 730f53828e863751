import numpy as np
import pytest

from models.descriptors.lbp import compute_lbp_descriptor
from models.learning.interface import NO_PERSON
from streamer.packs.calibration import CalibrationSample, read_arrays
from streamer.packs.classic import DESCRIPTORS
from streamer.packs.classic.alignment import SYNTHETIC_EYES, crop_face, draw_synthetic_face, extract_patch
from streamer.packs.classic.calibration import MIN_PATCH_MODEL_TRACKS, ClassicCalibrator

# The array names in libraries written by version 0.2.0.
REDUCTION_ARRAY_NAMES = {"reduction_centre", "reduction_axes", "reduction_gains", "reduction_signs"}
MDS_ARRAY_NAMES = {"patch_landmarks", "patch_mean_distances", "patch_projection"}
PATCH_MODEL_ARRAY_NAMES = {
    "eigenfaces": {"patch_mean", "patch_axes", *MDS_ARRAY_NAMES},
    "rptrees": {"patch_directions", "patch_thresholds", "patch_weights", *MDS_ARRAY_NAMES},
}


@pytest.fixture(scope="module")
def crops():
    rng = np.random.default_rng(0)
    return [crop_face(draw_synthetic_face(rng), SYNTHETIC_EYES) for _ in range(MIN_PATCH_MODEL_TRACKS)]


def build_sample(descriptor, crops, person_ids=None):
    """Return a sample with one track for each of `crops`."""
    embeddings = np.stack([(compute_lbp_descriptor if descriptor == "lbp" else extract_patch)(crop) for crop in crops])
    quality = np.tile(np.float32([0.97, 90, 0.7, 0]), (len(crops), 1))
    person_ids = np.full(len(crops), NO_PERSON) if person_ids is None else person_ids
    return CalibrationSample(embeddings, quality, np.arange(len(crops)), person_ids, np.zeros((0, 2), np.int64))


def fit_and_pool(descriptor, sample):
    calibration = ClassicCalibrator(descriptor).fit(sample)
    return calibration.pool_embeddings(sample.embeddings, sample.quality, sample.track_indices)[0]


@pytest.mark.parametrize("track_count", [0, 1, MIN_PATCH_MODEL_TRACKS])
@pytest.mark.parametrize("descriptor", DESCRIPTORS)
def test_calibration_round_trips_with_stable_array_names(crops, descriptor, track_count):
    calibrator = ClassicCalibrator(descriptor)
    if track_count:
        calibration = calibrator.fit(build_sample(descriptor, crops[:track_count], np.arange(track_count) % 7 - 1))
    else:
        calibration = calibrator.create_initial()
    query = build_sample(descriptor, crops[:5])
    faces = query.embeddings, query.quality, np.array([0, 1, 1, 2, 0])
    expected_vectors, expected_noise = calibration.pool_embeddings(*faces)

    vectors, noise = calibrator.load(calibration.to_bytes()).pool_embeddings(*faces)

    assert vectors.shape == (3, calibration.space.dimensions)
    assert np.allclose(np.linalg.norm(vectors, axis=1), 1)
    assert np.array_equal(vectors, expected_vectors)
    assert np.array_equal(noise, expected_noise)
    has_patch_model = descriptor != "lbp" and track_count == MIN_PATCH_MODEL_TRACKS
    expected_names = REDUCTION_ARRAY_NAMES | (PATCH_MODEL_ARRAY_NAMES[descriptor] if has_patch_model else set())
    assert read_arrays(calibration.to_bytes()).keys() - calibration.space.to_arrays().keys() == expected_names


@pytest.mark.parametrize("descriptor", DESCRIPTORS)
def test_fit_on_identical_faces_gives_finite_vectors(crops, descriptor):
    assert np.isfinite(fit_and_pool(descriptor, build_sample(descriptor, crops[:1] * MIN_PATCH_MODEL_TRACKS))).all()


def test_labels_increase_similarity_within_person(crops):
    unlabeled = fit_and_pool("lbp", build_sample("lbp", crops[:40]))
    labeled = fit_and_pool("lbp", build_sample("lbp", crops[:40], np.where(np.arange(40) < 3, 5, NO_PERSON)))
    assert unlabeled[0] @ unlabeled[1] < 0.5 < 0.8 < labeled[0] @ labeled[1]
