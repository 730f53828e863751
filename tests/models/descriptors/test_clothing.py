"""Clothing histograms against a per-pixel reference that uses OpenCV's Lab."""

import itertools
import math

import cv2
import numpy as np
import pytest

from models.descriptors.clothing import compute_clothing_histograms, compute_patch_region, convert_bgr_to_lab
from models.learning.interface import CLOTHING_SIZE

INSIDE = (0.1, 0.1, 0.6, 0.8)
SEPIA_MATRIX = np.array([[0.131, 0.534, 0.272], [0.168, 0.686, 0.349], [0.189, 0.769, 0.393]])


def create_patch(seed):
    return cv2.resize(np.random.default_rng(seed).integers(0, 256, (8, 6, 3), np.uint8), (48, 64))


def compute_reference_histograms(lab_patch, region):
    left, top, width, height = region
    histograms = np.zeros((2, 6, 5, 5))
    for row, column in np.ndindex(64, 48):
        if not (0 < left + (column + 0.5) / 48 * width < 1 and 0 < top + (row + 0.5) / 64 * height < 1):
            continue
        x, y = (column + 0.5) / 16 - 1.5, (row + 0.5) / 16 - 0.5
        torso_weight = math.exp(-0.75 * (x / 0.75) ** 2) if 1.15 < y < 2.6 and abs(x) < 1.1 else 0
        head_weight = (x / 0.55) ** 2 + ((y - 0.45) / 0.7) ** 2 < 1 and -0.2 < y < 1
        lightness, *chroma = lab_patch[row, column].tolist()
        position = [math.sqrt(lightness / 255) * 5, *((math.tanh((value - 128) / 20) + 1) * 2 for value in chroma)]
        for corner in itertools.product(*({math.floor(value), math.ceil(value)} for value in position)):
            weight = math.prod(1 - abs(value - index) for value, index in zip(position, corner, strict=True))
            histograms[:, *corner] += [weight * torso_weight, weight * head_weight]
    return np.concatenate([255 * np.sqrt(histogram.ravel() / histogram.sum()) for histogram in histograms])


@pytest.mark.parametrize("region", [INSIDE, (-0.3, -0.15, 0.6, 0.8), (0.6, 0.6, 0.6, 0.8)])
def test_histograms_match_reference(region):
    patch = create_patch(0)
    histograms = compute_clothing_histograms(patch, region)
    assert (histograms.shape, histograms.dtype) == ((CLOTHING_SIZE,), np.uint8)
    expected = compute_reference_histograms(cv2.cvtColor(patch, cv2.COLOR_BGR2Lab), region)
    assert histograms == pytest.approx(expected, abs=0.55)


def test_lab_conversion_matches_opencv():
    pixels = np.array(list(itertools.product(range(0, 256, 5), repeat=3)), np.uint8)
    errors = np.abs(convert_bgr_to_lab(pixels).astype(int) - cv2.cvtColor(pixels[None], cv2.COLOR_BGR2Lab)[0])
    assert errors.max() <= 1 and errors.mean() < 0.001


def test_patch_is_three_face_heights_wide_and_four_high():
    assert compute_patch_region(np.array([100, 50, 30, 40], np.float32)).tolist() == [55, 30, 120, 160]


@pytest.mark.parametrize(
    ("region", "is_known"),
    [
        ((0, 0.5, 1, 1), True),  # 6 of the 24 rows of the torso are visible.
        ((0, 0.55, 1, 1), False),  # 3 of them.
        ((0, -0.35, 1, 1), False),  # The torso, and only the chin.
        ((2, 2, 1, 1), False),
    ],
)
def test_mostly_invisible_region_makes_clothing_unknown(region, is_known):
    assert compute_clothing_histograms(create_patch(0), region).any() == is_known


@pytest.mark.parametrize("region", [INSIDE, (-0.27, 0.1, 0.6, 0.8)])
@pytest.mark.parametrize(
    "color_matrix",
    [np.full((3, 3), 1 / 3), SEPIA_MATRIX, np.outer([0.2, 1, 0.2], [0.1, 0.6, 0.3]), np.zeros((3, 3))],
    ids=["grayscale", "sepia", "night_vision", "black"],
)
def test_monochrome_patch_has_unknown_clothing(color_matrix, region):
    patch = create_patch(1)
    noise = np.random.default_rng(0).normal(0, 4, patch.shape)
    monochrome_patch = np.clip(patch @ color_matrix.T + noise, 0, 255).astype(np.uint8)
    assert compute_clothing_histograms(patch, region).any()
    assert not compute_clothing_histograms(monochrome_patch, region).any()


def test_colors_outside_frame_do_not_hide_monochrome():
    patch = create_patch(2)
    patch[:, 12:] = patch[:, 12:, :1]
    assert compute_clothing_histograms(patch, (0, 0, 1, 1)).any()
    assert not compute_clothing_histograms(patch, (-0.25, 0, 1, 1)).any()
