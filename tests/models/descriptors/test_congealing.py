import numpy as np
import pytest
from scipy import ndimage

from models.descriptors import congealing

POINTS = np.mgrid[-12:13:2, -12:13:2].reshape(2, -1).T.astype(np.float32)
PATTERN = ndimage.gaussian_filter(np.random.default_rng(0).random((48, 48), np.float32), 3)
ITERATION_COUNT = 5


def compute_shifted_labels(dx, dy):
    return congealing.compute_soft_labels(ndimage.shift(PATTERN, (dy, dx), mode="nearest"))


@pytest.fixture(scope="module")
def congealed():
    shifts = np.random.default_rng(1).uniform(-3, 3, (12, 2))
    shifts -= shifts.mean(axis=0)
    return shifts, *congealing.congeal_images(
        np.stack([compute_shifted_labels(*shift) for shift in shifts]), POINTS, ITERATION_COUNT
    )


def test_sample_labels_matches_scipy():
    labels, pose = compute_shifted_labels(0, 0), np.array([9.5, -2.25, 0.4, 0.3])
    positions = (POINTS @ [1, 1j]) * np.exp(0.3 + 0.4j) + (9.5 - 2.25j) + 23.5 * (1 + 1j)
    expected = [
        ndimage.map_coordinates(plane, [positions.imag, positions.real], order=1, mode="nearest")
        for plane in labels.transpose(2, 0, 1)
    ]
    assert np.allclose(congealing.sample_labels(labels, POINTS, pose), np.transpose(expected), atol=1e-3)


def test_funnel_matches_reference_coordinate_ascent(congealed):
    labels, field = compute_shifted_labels(2.2, -1.4), congealed[1][0]

    def score_pose(pose):
        return (congealing.sample_labels(labels, POINTS, pose) * field).sum()

    pose = np.zeros(4)
    for step in np.diag(congealing.POSE_STEPS):
        direction = step if score_pose(pose + step) > score_pose(pose) else -step
        while score_pose(pose + direction) > score_pose(pose):
            pose = pose + direction
    assert pose.any()
    assert np.allclose(congealing.funnel_image(labels, POINTS, field[None]), pose)


def test_congealing_recovers_translations(congealed):
    shifts, _, poses = congealed
    assert np.abs(poses[:, :2] - shifts).max() < 0.6


def test_funnel_recovers_pose_of_new_image(congealed):
    rotated_labels = congealing.compute_soft_labels(
        ndimage.shift(ndimage.rotate(PATTERN, -10, reshape=False, mode="nearest"), (1, -2))
    )
    pose = congealing.funnel_image(rotated_labels, POINTS, congealed[1])
    assert pose[:2] == pytest.approx([-2, 1], abs=0.6)
    assert np.degrees(pose[2]) == pytest.approx(10, abs=3)


def test_funnel_returns_zero_pose_for_blank_image(congealed):
    assert not congealing.funnel_image(
        congealing.compute_soft_labels(np.zeros((48, 48), np.float32)), POINTS, congealed[1]
    ).any()
