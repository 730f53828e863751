import cv2
import numpy as np
import pytest
from skimage.data import astronaut

from models.descriptors.haar_cascade import MIN_WINDOW_STD, count_passed_stages, prepare_windows
from streamer.packs.classic.cascades import get_cascade_path, read_cascade


@pytest.fixture(scope="module")
def frontal_cascade():
    return read_cascade("frontalface_alt")


def load_portrait(side_px):
    gray = cv2.cvtColor(astronaut()[:300, 70:370], cv2.COLOR_RGB2GRAY)
    return cv2.resize(gray, (side_px, side_px), interpolation=cv2.INTER_AREA)


def compute_reference_depth(cascade, window):
    window = window.astype(float)
    inner = window[1:-1, 1:-1]
    if inner.std() <= MIN_WINDOW_STD:
        return 0
    for stage, stumps in enumerate(np.split(np.arange(len(cascade.stumps)), cascade.stage_ends[:-1])):
        votes = 0
        for stump in stumps:
            areas = [window[top:bottom, left:right].sum() for left, top, right, bottom in cascade.rectangles[stump]]
            threshold, vote_below, vote_above = cascade.stumps[stump]
            votes += vote_below if cascade.weights[stump] @ areas < threshold * inner.size * inner.std() else vote_above
        if votes < cascade.stage_thresholds[stage]:
            return stage
    return len(cascade.stage_ends)


@pytest.mark.parametrize(("stride", "rows"), [(1, slice(8, 37)), (2, slice(None))])
def test_depths_match_reference(frontal_cascade, stride, rows):
    image = load_portrait(61)[rows, 3:]
    windows = np.lib.stride_tricks.sliding_window_view(image, (20, 20))[::stride, ::stride]
    expected = np.array([[compute_reference_depth(frontal_cascade, window) for window in row] for row in windows])
    depths = count_passed_stages(frontal_cascade, prepare_windows(image, 20, stride))
    assert expected.max() == len(frontal_cascade.stage_ends)
    assert np.array_equal(depths[:, : expected.shape[1]], expected)
    assert not depths[:, expected.shape[1] :].any()


def test_accepted_windows_match_opencv(frontal_cascade):
    opencv_cascade = cv2.CascadeClassifier(str(get_cascade_path("frontalface_alt")))
    accepted, opencv_accepted = set(), set()
    for side_px in range(50, 76):
        image = load_portrait(side_px)
        opencv_accepted |= {
            (side_px, y, x) for x, y, _, _ in opencv_cascade.detectMultiScale(image, 1.2, 0, maxSize=(20, 20))
        }
        is_face = count_passed_stages(frontal_cascade, prepare_windows(image, 20, 2)) == len(frontal_cascade.stage_ends)
        accepted |= {(side_px, 2 * row, 2 * column) for row, column in np.argwhere(is_face)}
    assert len(opencv_accepted) > 10
    # OpenCV skips the window after one that fails the first stage.
    assert opencv_accepted <= accepted
    assert len(accepted) <= 1.25 * len(opencv_accepted)


def test_flipped_cascade_matches_flipped_image():
    profile, image = read_cascade("profileface"), load_portrait(60)
    expected = count_passed_stages(profile, prepare_windows(image, 20, 1))[:, :41]
    assert np.array_equal(
        count_passed_stages(profile.flip_horizontally(), prepare_windows(image[:, ::-1], 20, 1))[:, 40::-1], expected
    )


def test_integral_overflow_does_not_change_depths(frontal_cascade):
    large_image = np.full((3000, 3000), 255, np.uint8)
    large_image[-60:, -60:] = load_portrait(60)
    expected = count_passed_stages(frontal_cascade, prepare_windows(load_portrait(60), 20, 2))
    assert np.array_equal(
        count_passed_stages(frontal_cascade, prepare_windows(large_image, 20, 2))[1470:, 1470:], expected
    )
