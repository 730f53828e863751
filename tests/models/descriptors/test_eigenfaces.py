import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.decomposition import PCA
from sklearn.preprocessing import scale

from models.descriptors.eigenfaces import fit_eigenfaces
from models.descriptors.mds import compute_l1_distances


@pytest.mark.parametrize("face_count", [30, 200])
def test_eigenfaces_match_scikit_learn(face_count):
    rng = np.random.default_rng(0)
    patches = (rng.normal(size=(face_count, 25)) * 0.85 ** np.arange(25)) @ rng.normal(size=(25, 64))
    expected = PCA(0.95, svd_solver="full").fit_transform(scale(patches, axis=1))
    features = fit_eigenfaces(patches.astype("f4")).transform(patches.astype("f4"))
    assert features.shape == expected.shape
    assert np.allclose(compute_l1_distances(features, features), cdist(expected, expected, "cityblock"), atol=0.01)


def test_single_patch_gives_no_components():
    patch = np.random.default_rng(0).random((1, 64), np.float32)
    assert fit_eigenfaces(patch).transform(patch).shape == (1, 0)
