import numpy as np
import pytest

from models.decomposition import compute_principal_axes, estimate_principal_subspace, subtract_class_means


@pytest.mark.parametrize("shape", [(40, 6), (6, 40)])
def test_principal_axes_match_svd(shape):
    samples = np.random.default_rng(0).standard_normal(shape, np.float32)
    _, singular_values, expected_axes = np.linalg.svd(samples, full_matrices=False)
    variances, axes = compute_principal_axes(samples)
    assert variances == pytest.approx(singular_values**2 / len(samples), rel=1e-4)
    assert np.abs(expected_axes @ axes) == pytest.approx(np.eye(6), abs=1e-3)


def test_principal_subspace_has_full_rank_and_contains_a_small_sample():
    samples = np.random.default_rng(1).standard_normal((3, 40), np.float32)
    basis = estimate_principal_subspace(samples, 8)
    assert basis.T @ basis == pytest.approx(np.eye(8), abs=1e-5)
    assert samples @ basis @ basis.T == pytest.approx(samples, abs=1e-3)


def test_subtract_class_means_centers_each_class():
    samples = np.array([[1], [10], [3]], np.float32)
    assert subtract_class_means(samples, np.array([7, 2, 7])).tolist() == [[-1], [0], [1]]
