import numpy as np
from scipy.spatial.distance import cdist

from models.descriptors.mds import compute_l1_distances, fit_landmark_mds


def test_l1_distances_match_scipy():
    first, second = np.split(np.random.default_rng(0).random((12, 37), np.float32), [5])
    assert np.allclose(compute_l1_distances(first, second), cdist(first, second, "cityblock"))


def test_mds_preserves_l1_distances_of_landmarks():
    features = np.random.default_rng(0).random((20, 50), np.float32)
    vectors = fit_landmark_mds(features).transform(features)
    assert np.allclose(cdist(vectors, vectors, "sqeuclidean"), cdist(features, features, "cityblock"), atol=1e-3)
    assert np.allclose(vectors.mean(axis=0), 0, atol=1e-3)
