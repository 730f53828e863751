import cv2
import numpy as np
import pytest

from streamer.vision.config import ShotConfig
from streamer.vision.motion import (
    CutCandidateDetector,
    compute_pair_distance,
    compute_signature,
    find_motion_region,
    stretch_contrast,
)
from streamer.vision.shots import ShotDetector, find_transitions
from streamer.vision.signature import compute_distance

FRAME_RATE = 25
BLACK = np.full((36, 64, 3), (16, 128, 128), float)


def create_thumbnail(seed):
    """Return a smooth YUV image whose mean color depends on `seed`."""
    rng = np.random.default_rng(seed)
    texture = cv2.resize(rng.normal(0, 1, (9, 16, 3)), (64, 36), interpolation=cv2.INTER_CUBIC)
    return texture * (28, 5, 5) + (rng.uniform(80, 150), 128 + 22 * np.cos(2.4 * seed), 128 + 22 * np.sin(2.4 * seed))


A, B, C = map(create_thumbnail, range(3))


def repeat_image(image, duration_s=3.0):
    return [image] * round(duration_s * FRAME_RATE)


def blend_images(first, last, duration_s):
    return [first + (last - first) * weight for weight in np.linspace(0, 1, round(duration_s * FRAME_RATE))]


def render_pan(step_px):
    panorama = np.hstack([A, B, C])
    return [panorama[:, left : left + 64] for left in range(0, 128, step_px)]


def compute_signatures(images):
    """Return the times and signatures of `images`, with sensor noise added."""
    noisy = np.array(images) + np.random.default_rng(0).normal(0, 1.5, np.shape(images))
    return np.arange(len(images)) / FRAME_RATE, np.array([*map(compute_signature, noisy.clip(0, 255).astype(np.uint8))])


def detect_cuts(images, **config):
    return [transition.cut_s for transition in find_transitions(*compute_signatures(images), ShotConfig(**config))]


def detect_cut_candidates(times_s, signatures):
    return list(map(CutCandidateDetector(ShotConfig()).process_frame, times_s, signatures, strict=True))


def test_cut_time_is_frame_accurate():
    assert detect_cuts(repeat_image(A) + repeat_image(B) + repeat_image(C)) == [3.0, 6.0]


def test_cut_between_similar_histograms_is_detected():
    assert detect_cuts(repeat_image(A) + repeat_image(A[::-1, ::-1] * (0.85, 1, 1))) == [3.0]


def test_cut_inside_letterbox_is_detected():
    before, after = BLACK.copy(), BLACK.copy()
    before[:, 22:42], after[:, 22:42] = A[:, :20], (A[:, :20] + A[::-1, 40:60]) / 2
    assert detect_cuts(repeat_image(before) + repeat_image(after)) == [3.0]


@pytest.mark.parametrize("background", [BLACK, BLACK + np.array([90, 0, 0])], ids=["dark", "flat"])
@pytest.mark.parametrize("has_highlight", [False, True])
def test_cut_between_low_contrast_images_is_detected(background, has_highlight):
    before, after = (background + (image - BLACK) * 0.15 for image in (A, A[::-1, ::-1] * (0.85, 1, 1)))
    if has_highlight:
        before[:8, :8, 0] = after[:8, :8, 0] = 235
    assert detect_cuts(repeat_image(before) + repeat_image(after)) == [3.0]


def test_stretch_contrast_does_not_amplify_pure_noise():
    noise = np.random.default_rng(0).normal(BLACK + np.array([8, 0, 0]), 3).astype(np.uint8)
    assert np.array_equal(stretch_contrast(noise), noise)


@pytest.mark.parametrize("duration_s", [0.2, 1.0, 2.0])
def test_dissolve_is_one_transition(duration_s):
    (cut_s,) = detect_cuts(repeat_image(A) + blend_images(A, B, duration_s) + repeat_image(B))
    assert 3 <= cut_s <= 3 + duration_s


def test_fade_through_black_is_one_transition():
    fade = blend_images(A, BLACK, 0.6) + repeat_image(BLACK, 0.4) + blend_images(BLACK, B, 0.6)
    (cut_s,) = detect_cuts(repeat_image(A) + fade + repeat_image(B))
    assert 3 <= cut_s <= 4.6


def test_wipe_is_one_transition():
    wipe = [np.hstack([B[:, :column], A[:, column:]]) for column in range(2, 64, 3)]
    (cut_s,) = detect_cuts(repeat_image(A) + wipe + repeat_image(B))
    assert 3 <= cut_s <= 3.9


@pytest.mark.parametrize("frame_count", [1, 3, 6])
@pytest.mark.parametrize("luma_offset", [60, 250])
def test_flash_is_not_a_transition(frame_count, luma_offset):
    assert detect_cuts(repeat_image(A) + [A + np.array([luma_offset, 0, 0])] * frame_count + repeat_image(A)) == []


def test_max_flash_duration_is_configurable():
    images = repeat_image(A) + repeat_image(B, 0.6) + repeat_image(A)
    assert detect_cuts(images) == [3.0, 3.6]
    assert detect_cuts(images, max_flash_s=1.0) == []


def test_lighting_change_is_not_a_transition():
    assert detect_cuts(repeat_image(A) + repeat_image(A * (0.5, 1, 1))) == []


def test_pan_to_different_colors_is_not_a_transition():
    assert detect_cuts(repeat_image(A) + render_pan(3) + repeat_image(C)) == []


@pytest.mark.parametrize("seed", range(4))
def test_streaming_result_is_independent_of_batch_boundaries(seed):
    images = repeat_image(A) + repeat_image(B, 1) + blend_images(B, C, 1) + repeat_image(C, 5) + [C + 90]
    times_s, signatures = compute_signatures(images + repeat_image(C) + repeat_image(A))
    boundaries = np.sort(np.random.default_rng(seed).integers(0, len(times_s), 1 + 40 * seed))
    detector, transitions = ShotDetector(), []
    for batch in zip(np.split(times_s, boundaries), np.split(signatures, boundaries), strict=True):
        transitions += detector.add_frames(*batch)
    transitions += detector.flush()
    assert transitions == find_transitions(times_s, signatures)
    assert len(transitions) == 3


def test_cut_candidate_is_reported_without_delay():
    assert detect_cut_candidates(*compute_signatures([A, A, A, B, B])) == [True, False, False, True, False]


def test_chunk_starting_during_pan_has_one_cut_candidate():
    assert sum(detect_cut_candidates(*compute_signatures(render_pan(2)))) == 1


def test_pan_with_repeated_frames_has_no_cuts():
    times_s, signatures = compute_signatures(np.repeat(render_pan(4), 5, axis=0))
    times_s *= FRAME_RATE / 60
    assert find_transitions(times_s, signatures) == []
    assert not any(detect_cut_candidates(times_s, signatures)[15:])


def test_pair_distance_matches_numpy_reference():
    first, second = compute_signatures([A, B])[1]
    assert compute_pair_distance(first, second) == pytest.approx(compute_distance(first, second), rel=1e-4)


def test_motion_region_is_in_frame_pixels():
    before = A.astype(np.uint8)
    after = before.copy()
    after[9:18, 16:48, 0] ^= 128
    assert find_motion_region(before, before + 3, (640, 360)) is None
    assert find_motion_region(before, after, (640, 360)).tolist() == [160, 90, 320, 90]
