import numpy as np
import pytest
from scipy import ndimage, signal
from skimage import exposure

from models.descriptors.preprocessing import (
    apply_wiener_filter,
    compute_oriented_gradients,
    standardize_rows,
    stretch_contrast,
)


@pytest.fixture
def noisy_ramp():
    rng = np.random.default_rng(0)
    return (np.linspace(0, 1, 40) + 0.5 * (np.arange(30) > 14)[:, None] + rng.normal(0, 0.05, (30, 40))).astype("f4")


def test_wiener_filter_matches_scipy(noisy_ramp):
    padded = np.pad(noisy_ramp.astype(float), 1, mode="reflect")
    noise_variance = np.lib.stride_tricks.sliding_window_view(padded, (3, 3)).var(axis=(2, 3)).mean()
    assert np.allclose(apply_wiener_filter(noisy_ramp), signal.wiener(padded, 3, noise_variance)[1:-1, 1:-1], atol=1e-4)


def test_contrast_stretch_matches_scikit_image(noisy_ramp):
    limits = tuple(np.percentile(noisy_ramp, [1, 99]))
    assert np.allclose(stretch_contrast(noisy_ramp), exposure.rescale_intensity(noisy_ramp, limits, (0, 1)), atol=0.005)


def test_contrast_stretch_saturates_one_percent_at_each_end(noisy_ramp):
    stretched = stretch_contrast(noisy_ramp)
    assert [np.mean(stretched == 0), np.mean(stretched == 1)] == pytest.approx([0.01, 0.01], abs=0.001)


@pytest.mark.parametrize("preprocess", [apply_wiener_filter, stretch_contrast, standardize_rows])
def test_constant_image_gives_finite_output(preprocess):
    assert np.isfinite(preprocess(np.full((8, 8), 0.5, np.float32))).all()


def test_oriented_gradients_sum_to_gradient():
    image = ndimage.gaussian_filter(np.random.default_rng(0).random((64, 64), np.float32), 2)
    magnitudes = compute_oriented_gradients(image)
    dy, dx = np.gradient(image)
    reconstructed = magnitudes @ np.exp(2j * np.pi * np.arange(8) / 8)
    assert np.allclose(reconstructed[1:-1, 1:-1], 2 * (dx + 1j * dy)[1:-1, 1:-1], atol=1e-6)
    assert magnitudes.min() >= 0
    assert np.count_nonzero(magnitudes, axis=2).max() == 2
