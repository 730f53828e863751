import itertools

import numpy as np
import pytest
from skimage.feature import local_binary_pattern

from models.descriptors import lbp


@pytest.fixture
def image():
    return np.random.default_rng(0).random((24, 21), np.float32)


def get_ring_position(center, radius, index):
    angle = 2 * np.pi * index / 8
    return center[0] - round(radius * np.sin(angle)), center[1] + round(radius * np.cos(angle))


def compute_patch_distance(image, first, second):
    a, b = (image[y - 1 : y + 2, x - 1 : x + 2].astype(float) for y, x in (first, second))
    return ((a - b) ** 2).sum()


def compute_reference_codes(image, border_px, bit_count, compute_difference):
    rows, columns = (range(border_px, side - border_px) for side in image.shape)
    return [
        [sum((compute_difference((y, x), i) >= 0.01) << i for i in range(bit_count)) for x in columns] for y in rows
    ]


@pytest.mark.filterwarnings("ignore:Applying `local_binary_pattern`")
def test_lbp_matches_scikit_image(image):
    assert np.array_equal(lbp.compute_lbp_codes(image), local_binary_pattern(image, 8, 3)[3:-3, 3:-3])


@pytest.mark.filterwarnings("ignore:Applying `local_binary_pattern`")
def test_uniform_bins_match_scikit_image():
    image = np.random.default_rng(0).random((120, 120), np.float32)
    expected_bins = local_binary_pattern(image, 8, 3, "nri_uniform")[3:-3, 3:-3].ravel()
    bins = lbp.UNIFORM_BINS[lbp.compute_lbp_codes(image)].ravel()
    assert len(set(zip(bins, expected_bins, strict=True))) == len(set(bins)) == len(set(expected_bins)) == 59


def test_three_patch_codes_match_reference(image):
    def compute_difference(center, i):
        return compute_patch_distance(image, get_ring_position(center, 2, i), center) - compute_patch_distance(
            image, get_ring_position(center, 2, i + 5), center
        )

    assert np.array_equal(
        lbp.compute_three_patch_codes(image), compute_reference_codes(image, 3, 8, compute_difference)
    )


def test_four_patch_codes_match_reference(image):
    def compute_difference(center, i):
        pair, opposite_pair = (
            compute_patch_distance(image, get_ring_position(center, 4, k), get_ring_position(center, 5, k + 1))
            for k in (i, i + 4)
        )
        return pair - opposite_pair

    assert np.array_equal(lbp.compute_four_patch_codes(image), compute_reference_codes(image, 6, 4, compute_difference))


def test_histograms_match_reference():
    codes = np.random.default_rng(0).integers(5, size=(17, 23), dtype=np.uint8)
    counts = np.zeros((3, 4, 5))
    for y, x in itertools.product(range(17), range(23)):
        counts[y * 3 // 17, x * 4 // 23, codes[y, x]] += 1
    assert np.allclose(lbp.compute_histograms(codes, (3, 4), 5), counts / counts.sum(axis=2, keepdims=True))


def test_descriptor_is_invariant_to_horizontal_flip_only():
    crop = np.random.default_rng(0).random((115, 110), np.float32)
    descriptor = lbp.compute_lbp_descriptor(crop)
    assert np.linalg.norm(descriptor) == pytest.approx(1)
    assert np.allclose(descriptor, lbp.compute_lbp_descriptor(crop[:, ::-1].copy()))
    assert not np.allclose(descriptor, lbp.compute_lbp_descriptor(crop[::-1].copy()), atol=1e-3)
