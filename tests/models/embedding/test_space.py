import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from models.arrays import normalize_l2
from models.embedding.calibration import MAX_DIMENSIONS, fit_space
from models.embedding.quality import FaceQuality
from models.embedding.space import MAX_NOISE, EmbeddingSpace, compute_signal_ratio
from models.embedding.training import LabeledFaces, train_space
from models.learning.interface import NO_CLUSTER, NO_PERSON, Observations, TrackLabel
from models.learning.registry import create_learner

NO_PAIRS = np.zeros((0, 2), np.int64)


class SyntheticEmbedder:
    """Generates raw embeddings with a common offset, and with noise that grows as the detector score falls."""

    def __init__(self, dimensions=64, noise=1.0, seed=0):
        self.rng = np.random.default_rng(seed)
        self.dimensions = dimensions
        self.noise = noise
        self.offset = 0.6 * self.rng.standard_normal(dimensions)

    def sample_faces(self, face_counts):
        """Return the embeddings, quality and person ids of new people with `face_counts` faces each."""
        person_ids = np.arange(len(face_counts)).repeat(face_counts)
        scores = self.rng.uniform(0.6, 1, len(person_ids))
        errors = self.rng.standard_normal((len(scores), self.dimensions)) * (self.noise * (3.2 - 2.8 * scores))[:, None]
        embeddings = self.offset + self.rng.standard_normal((len(face_counts), self.dimensions))[person_ids] + errors
        quality = np.array([FaceQuality(score, width_px=80, sharpness=0.5, yaw=0.1) for score in scores], np.float32)
        return embeddings.astype(np.float32), quality, person_ids


def compute_pair_llrs(space, embeddings, quality, person_ids):
    """Return the LLRs of all genuine pairs and of all impostor pairs."""
    vectors, noise = space.pool_embeddings(embeddings, quality, np.arange(len(person_ids)))
    llrs = np.array([space.compute_llr(*query, vectors, noise) for query in zip(vectors, noise, strict=True)])
    is_genuine, is_upper = person_ids[:, None] == person_ids, np.triu(np.ones(llrs.shape, bool), 1)
    return llrs[is_genuine & is_upper], llrs[~is_genuine & is_upper]


@pytest.fixture(scope="module")
def embedder():
    return SyntheticEmbedder()


@pytest.fixture(scope="module")
def space(embedder):
    return fit_space(*embedder.sample_faces([4] * 300))


def test_llr_is_calibrated_on_unseen_people(embedder, space):
    genuine_llrs, impostor_llrs = compute_pair_llrs(space, *embedder.sample_faces([4] * 100))
    assert (genuine_llrs > 3).mean() > 0.6
    for threshold in (1, 3, 5):  # A true likelihood ratio exceeds r for at most 1 in r impostor pairs.
        assert (impostor_llrs > threshold).mean() <= np.exp(-threshold)


def test_noise_decreases_with_detector_score(embedder, space):
    embeddings, quality, person_ids = embedder.sample_faces([1] * 200)
    _, noise = space.pool_embeddings(embeddings, quality, person_ids)
    assert np.corrcoef(noise, FaceQuality(*quality.T).score)[0, 1] < -0.9


def test_pooling_reduces_noise_for_any_face_order(embedder, space):
    embeddings, quality, track_indices = embedder.sample_faces([3, 1, 2])
    face_vectors, face_noise = space.pool_embeddings(embeddings, quality, np.arange(6))
    order = np.random.default_rng(0).permutation(6)
    vectors, noise = space.pool_embeddings(embeddings[order], quality[order], track_indices[order])
    assert np.linalg.norm(vectors, axis=1) == pytest.approx(1, abs=1e-5)
    assert (vectors[1], noise[1]) == (pytest.approx(face_vectors[3], abs=1e-5), pytest.approx(face_noise[3]))
    assert noise[0] < face_noise[:3].min()
    assert vectors[0] @ normalize_l2(face_vectors[:3].sum(axis=0)) > 0.9


def test_llr_is_monotonic_in_the_cosine(space):
    assert (np.diff(space.llr_table, axis=1) >= 0).all()


def test_space_round_trips_through_its_stored_array_names(embedder, space, tmp_path):
    np.savez(tmp_path / "space.npz", **space.to_arrays())
    with np.load(tmp_path / "space.npz") as arrays:
        assert set(arrays) == {
            "feature_range",
            "centre",
            "projection",
            "clarity_weights",
            "odds_shape",
            "max_recognizable_noise",
        }
        loaded_space = EmbeddingSpace.from_arrays(arrays)
    faces = embedder.sample_faces([2] * 5)
    assert compute_pair_llrs(loaded_space, *faces)[0].tolist() == compute_pair_llrs(space, *faces)[0].tolist()


def test_space_stored_without_recognizability_or_bias_loads_with_neither(space):
    arrays = space.to_arrays()
    del arrays["max_recognizable_noise"]
    loaded_space = EmbeddingSpace.from_arrays(arrays | {"odds_shape": arrays["odds_shape"][:5]})
    assert loaded_space.max_recognizable_noise == MAX_NOISE
    assert np.array_equal(loaded_space.llr_table, space.llr_table)


def test_shared_bias_lowers_the_llr_of_two_poor_faces_only(space):
    distribution = space.cosine_distribution._replace(shared_bias_mean=0.05, shared_bias_std=0.03)
    cosines, expected_cosines = np.array([[0.5, 0.5], [0.1, 0.5]], np.float32)
    poor_llr, clear_llr = replace(space, cosine_distribution=distribution).lookup_llr(cosines, expected_cosines)
    unbiased_poor_llr, unbiased_clear_llr = space.lookup_llr(cosines, expected_cosines)
    assert poor_llr < unbiased_poor_llr - 0.3
    assert clear_llr == unbiased_clear_llr


def test_trained_space_predicts_cosines_of_new_people_and_finds_a_shared_bias():
    embedder = SyntheticEmbedder()
    embeddings, quality, person_ids = embedder.sample_faces([8] * 150)
    is_degraded = np.arange(len(person_ids)) % 4 == 0
    # A degraded face retains little of its person, and has the bias of one of 30 conditions.
    biases = embedder.rng.standard_normal((30, embedder.dimensions))[np.arange(is_degraded.sum()) % 30]
    embeddings[is_degraded] += 2 * biases + 4 * embedder.rng.standard_normal(biases.shape)
    quality[is_degraded, 0] = 0.3
    recording_ids = np.arange(len(person_ids))
    condition_ids = np.where(is_degraded, recording_ids // 4 % 30, -1)
    faces = LabeledFaces(embeddings, quality, person_ids, recording_ids, condition_ids, ~is_degraded, ~is_degraded)
    space = train_space(faces)
    _, noise = space.pool_embeddings(embeddings, quality, recording_ids)
    assert noise[is_degraded].min() > space.max_recognizable_noise > np.median(noise[~is_degraded])
    assert space.cosine_distribution.shared_bias_mean > 0.01

    embeddings, quality, person_ids = embedder.sample_faces([2] * 300)
    vectors, noise = space.pool_embeddings(embeddings, quality, np.arange(len(person_ids)))
    cosines = (vectors[::2] * vectors[1::2]).sum(axis=1)
    assert cosines.mean() == pytest.approx(compute_signal_ratio(noise).reshape(-1, 2).prod(axis=1).mean(), abs=0.07)


def test_high_dimensional_embeddings_are_reduced():
    assert fit_space(*SyntheticEmbedder(dimensions=600).sample_faces([3] * 20)).dimensions == MAX_DIMENSIONS


def test_space_fitted_to_one_face_gives_low_impostor_llrs():
    embedder = SyntheticEmbedder()
    space = fit_space(*embedder.sample_faces([1]), NO_PAIRS)
    _, impostor_llrs = compute_pair_llrs(space, *embedder.sample_faces([1] * 50))
    assert impostor_llrs.max() < 2


def evaluate_self_calibration(embedder):
    """Calibrate on co-occurrences only, label 10 people once each, and count the correct and wrong predictions."""
    embeddings, quality, person_ids = embedder.sample_faces([120] + [10] * 9 + [1] * 60)
    track_ids = np.arange(len(person_ids))
    pairs = embedder.rng.permutation(track_ids).reshape(-1, 2)
    pairs = pairs[person_ids[pairs[:, 0]] != person_ids[pairs[:, 1]]]
    space = fit_space(embeddings, quality, track_ids, pairs)
    vectors, noise = space.pool_embeddings(embeddings, quality, track_ids)
    learner = create_learner("openset", space)
    learner.add_tracks(Observations(track_ids, vectors, noise, track_ids, np.full(len(track_ids), NO_CLUSTER)))
    learner.add_cooccurrences(pairs)
    scores = FaceQuality(*quality.T).score
    for person_id in range(10):
        learner.set_label(int(np.argmax(scores * (person_ids == person_id))), TrackLabel(person_id))
    predicted_ids = learner.update_predictions().person_ids
    return (predicted_ids == person_ids).sum(), ((predicted_ids != person_ids) & (predicted_ids != NO_PERSON)).sum()


def test_self_calibration_with_one_dominant_person():
    correct_count, wrong_count = evaluate_self_calibration(SyntheticEmbedder(dimensions=128, noise=0.8))
    assert correct_count >= 200
    assert wrong_count <= 2


@pytest.mark.parametrize(("dimensions", "noise"), [(128, 2.0), (128, 5.0), (32, 1.0), (8, 0.5)])
def test_weaker_embedder_does_not_increase_wrong_labels(dimensions, noise):
    _, wrong_count = evaluate_self_calibration(SyntheticEmbedder(dimensions, noise))
    assert wrong_count <= 2


def test_space_and_registry_import_neither_numba_nor_scipy():
    code = (
        "import sys, models.embedding.space, models.learning.registry;"
        "sys.exit('numba' in sys.modules or 'scipy' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
