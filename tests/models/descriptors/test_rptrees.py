import numpy as np
import pytest
from scipy import ndimage
from sklearn.feature_extraction.text import TfidfTransformer

from models.descriptors import rptrees
from models.descriptors.preprocessing import compute_oriented_gradients, standardize_rows


@pytest.fixture(scope="module")
def patches():
    noise = np.random.default_rng(0).random((12, 64, 64), np.float32)
    return ndimage.gaussian_filter(noise, (0, 2, 2)).reshape(12, -1)


@pytest.fixture(scope="module")
def forest(patches):
    return rptrees.fit_forest(patches, np.random.default_rng(0))


@pytest.mark.parametrize(("row", "column"), [(0, 0), (3, 17), (28, 28)])
def test_window_features_match_reference(patches, row, column):
    patch = standardize_rows(patches)[0]
    gradients = compute_oriented_gradients(patch.reshape(64, 64))[2 * row :, 2 * column :][:8, :8]
    cells = gradients.reshape(2, 4, 2, 4, 8).sum(axis=(1, 3)).ravel()
    expected = [*np.sqrt(cells / (1 + cells.sum())), *(rptrees.POSITION_WEIGHT * np.array([row, column]) / 29)]
    assert np.allclose(rptrees.compute_window_features(patch)[29 * row + column], expected, atol=1e-5)


def test_leaf_counts_match_reference_traversal(patches, forest):
    expected = np.zeros(forest.thresholds.shape)
    for window in rptrees.compute_window_features(standardize_rows(patches)[0]):
        for tree, directions in enumerate(forest.directions):
            node = 1
            for direction in directions:
                node = 2 * node + int(window @ direction > forest.thresholds[tree, node])
            expected[tree, node - 2**rptrees.TREE_DEPTH] += 1
    # A window that is itself a node's median may round to either side.
    assert np.abs(forest.count_leaves(patches[:1])[0] - expected.ravel()).sum() < 0.05 * expected.sum()


def test_leaves_are_balanced_on_training_windows(patches, forest):
    totals = forest.count_leaves(patches).sum(axis=0)
    assert np.abs(totals - totals.mean()).max() <= 4


def test_weights_match_scikit_learn_idf(patches, forest):
    expected = TfidfTransformer(smooth_idf=False).fit(forest.count_leaves(patches)).idf_ - 1
    assert np.allclose(forest.weights - np.log(13 / 12), expected, atol=1e-5)


def test_nearest_neighbor_of_shifted_patch_is_its_original(patches, forest):
    shifted = np.roll(patches.reshape(-1, 64, 64)[3], 2, axis=1).reshape(1, -1)
    assert np.abs(forest.transform(patches) - forest.transform(shifted)).sum(axis=1).argmin() == 3
