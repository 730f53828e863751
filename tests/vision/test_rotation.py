"""Rotated views, and faces that are sideways, upside down or tilted."""

import cv2
import numpy as np
import pytest

from models.boxes import compute_iou
from streamer.demo_clip import EILEEN, GRACE
from streamer.packs.interface import Detection
from streamer.vision.extractor import ChunkExtractor, StreamExtractor, extract_photo_tracks, extract_sample_in_box
from streamer.vision.rotation import normalize_view, render_view, rotate_detection
from streamer.vision.stitcher import Stitcher
from streamer.workers.jobs import reembed_crops
from tests.support.frame_factory import (
    GRAY,
    create_frame,
    create_frames,
    create_moving_role,
    create_static_role,
    merge_extractions,
    render_image,
    render_shot,
)

TURN_COUNTS = [1, 2, 3]  # Counterclockwise, as for `np.rot90`.


def compute_cosine(first, second):
    return first @ second / np.linalg.norm(first) / np.linalg.norm(second)


def turn_box(box, turn_count):
    """Return the normalized `box` after `np.rot90` of its image."""
    for _ in range(turn_count):
        left, top, width, height = box
        box = top, 1 - left - width, height, width
    return np.array(box)


def tilt_image(image, angle_degrees):
    height, width = image.shape[:2]
    matrix = cv2.getRotationMatrix2D((width / 2, height * 0.45), angle_degrees, 1)
    return cv2.warpAffine(image, matrix, (width, height), borderValue=GRAY)


def decode_crop(sample):
    return cv2.resize(cv2.imdecode(np.frombuffer(sample.crop_jpeg, np.uint8), cv2.IMREAD_GRAYSCALE), (16, 16))


def assert_same_upright_face(sample, expected):
    assert compute_cosine(sample.embedding, expected.embedding) > 0.8
    crop, expected_crop = decode_crop(sample), decode_crop(expected)
    correlations = [np.corrcoef(np.rot90(crop, count).ravel(), expected_crop.ravel())[0, 1] for count in range(4)]
    assert correlations[0] > max(correlations[1:]) + 0.3


def extract_file_tracks(images, pack):
    extractor = ChunkExtractor(pack)
    extractor.process_frames(create_frames(images))
    return Stitcher.stitch_output(extractor.finish(), pack.embedder.config.min_link_similarity)


def extract_stream_tracks(images, pack):
    extractor = StreamExtractor(pack)
    return merge_extractions([*map(extractor.process_frame, create_frames(images)), extractor.flush()]).tracks


@pytest.mark.parametrize("roll_degrees", [0, 35, 90, 180, 240, 270])
def test_point_in_view_maps_to_its_position_in_frame(roll_degrees):
    image = np.zeros((200, 300, 3), np.uint8)
    image[78:82, 168:172] = 255
    region = np.array([90, 50, 120, 100], np.float32)
    rows, columns = np.nonzero(render_view(create_frame(image), region, (120, 100), roll_degrees)[..., 0] > 128)
    point = np.float32([columns.mean(), rows.mean()]) + 0.5 + region[:2]
    in_view = Detection(np.float32([*(point - (5, 10)), 10, 20]), np.tile(point, (5, 1)), 0.9)
    in_frame = rotate_detection(in_view, region, roll_degrees)
    assert in_frame.landmarks[0] == pytest.approx([170, 80], abs=0.6)
    expected_box = [160, 75, 20, 10] if roll_degrees in (90, 240, 270) else [165, 70, 10, 20]
    assert in_frame.box == pytest.approx(expected_box, abs=0.6)
    assert rotate_detection(in_frame, region, -roll_degrees).box == pytest.approx(in_view.box, abs=1e-3)


def test_normalized_view_is_relative_to_rotated_frame():
    top_right_corner = np.array([260, 0, 40, 40], np.float32)
    assert normalize_view(top_right_corner, (300, 200), 90) == pytest.approx((0, 0, 40 / 200, 40 / 300), abs=1e-5)


@pytest.mark.parametrize("height", [0.3, 0.1])
@pytest.mark.parametrize("turn_count", TURN_COUNTS)
def test_rotated_photo_gives_upright_samples_and_displayed_boxes(sface, turn_count, height):
    image = render_image(create_static_role(GRACE, 0.25, height), create_static_role(EILEEN, 0.7, height))
    upright_tracks = extract_photo_tracks(create_frame(image), sface)
    tracks = extract_photo_tracks(create_frame(np.rot90(image, turn_count)), sface)
    assert len(tracks) == len(upright_tracks) == 2
    for expected in upright_tracks:
        expected_box = turn_box(expected.boxes[0, 1:], turn_count)
        (track,) = (track for track in tracks if compute_iou(track.boxes[0, 1:], expected_box) > 0.7)
        assert_same_upright_face(track.samples[0], expected.samples[0])
        assert track.clothing == pytest.approx(expected.clothing, abs=40)


@pytest.mark.parametrize("angle_degrees", [-90, -45, 35, 60, 135])
def test_lying_person_next_to_upright_person(sface, angle_degrees):
    image = render_image(create_static_role(GRACE))
    (expected,) = extract_photo_tracks(create_frame(image), sface)
    photo = np.hstack([render_image(create_static_role(EILEEN)), tilt_image(image, angle_degrees)])
    _, track = extract_photo_tracks(create_frame(photo), sface)
    assert compute_cosine(track.samples[0].embedding, expected.samples[0].embedding) > 0.8


@pytest.mark.parametrize("turn_count", TURN_COUNTS)
def test_manual_box_on_rotated_face_gives_upright_sample(sface, turn_count):
    image = render_image(create_static_role(GRACE, 0.3))
    (expected,) = extract_photo_tracks(create_frame(image), sface)
    box = tuple(turn_box(expected.boxes[0, 1:], turn_count))
    sample = extract_sample_in_box(create_frame(np.rot90(image, turn_count)), box, sface)
    assert_same_upright_face(sample, expected.samples[0])


def test_crop_of_rotated_face_is_reembedded_by_every_pack(sface, spec):
    image = render_image(create_static_role(GRACE))
    tracks = [extract_photo_tracks(create_frame(np.rot90(image, turn_count)), sface)[0] for turn_count in (0, 1)]
    (expected, _), (embedding, _) = reembed_crops([track.samples[0].crop_jpeg for track in tracks], spec)
    assert compute_cosine(embedding, expected) > 0.9


@pytest.mark.parametrize("extract_tracks", [extract_file_tracks, extract_stream_tracks])
@pytest.mark.parametrize("turn_count", TURN_COUNTS)
def test_rotated_video_gives_one_upright_track(sface, extract_tracks, turn_count):
    images = render_shot(1.2, create_moving_role(GRACE, 0.3, 0.5))
    (expected,) = extract_tracks(images, sface)
    (track,) = extract_tracks([np.rot90(image, turn_count) for image in images], sface)
    assert (track.start_s, track.end_s) == pytest.approx((expected.start_s, expected.end_s), abs=0.1)
    assert compute_iou(track.boxes[-1, 1:], turn_box(expected.boxes[-1, 1:], turn_count)) > 0.7
    assert_same_upright_face(track.samples[0], expected.samples[0])


def test_upright_shot_after_sideways_shot_is_searched(sface):
    sideways_images = [tilt_image(image, 90) for image in render_shot(0.8, create_static_role(GRACE))]
    upright_images = render_shot(0.8, create_static_role(EILEEN, 0.2, height=0.12), backdrop=(40, 90, 160))
    tracks = extract_file_tracks(sideways_images + upright_images, sface)
    assert sorted(track.start_s for track in tracks) == pytest.approx([0, 0.8], abs=0.1)
