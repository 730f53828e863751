import cv2
import numpy as np
import pytest

from models.embedding.quality import FaceQuality
from streamer.demo_clip import EILEEN, GRACE
from streamer.media.photo import open_photo
from streamer.vision.extractor import extract_photo_tracks
from tests.support.frame_factory import create_frame, create_static_role, render_image


def extract_centers(image, pack):
    return [track.boxes[0, 1] + track.boxes[0, 3] / 2 for track in extract_photo_tracks(create_frame(image), pack)]


def extract_sample(image, pack):
    (sample,) = extract_photo_tracks(create_frame(image), pack)[0].samples
    return sample


@pytest.mark.parametrize("batch_size", [1, 32])
def test_faces_are_ordered_left_to_right(pack, monkeypatch, batch_size):
    monkeypatch.setattr("streamer.vision.extractor.MAX_EMBEDDING_BATCH_SIZE", batch_size)
    image = render_image(create_static_role(GRACE, 0.75), create_static_role(EILEEN, 0.25))
    assert extract_centers(image, pack) == pytest.approx([0.25, 0.75], abs=0.02)


def test_dark_face_is_detected_and_its_crop_is_brightened(sface):
    image = render_image(create_static_role(GRACE, height=0.2))
    bright_sample, dark_sample = extract_sample(image, sface), extract_sample(image // 12, sface)
    normalize = sface.embedder.normalize_embedding
    assert normalize(bright_sample.embedding) @ normalize(dark_sample.embedding) > 0.8
    assert cv2.imdecode(np.frombuffer(dark_sample.crop_jpeg, np.uint8), cv2.IMREAD_COLOR).max() > 100


def test_empty_image_has_no_faces(pack):
    assert extract_centers(render_image(), pack) == []


@pytest.mark.parametrize("size_px", [(1, 1), (3000, 2), (2, 3000)])
def test_degenerate_image_has_no_faces(pack, size_px):
    assert extract_centers(cv2.resize(render_image(), size_px), pack) == []


def test_close_up_filling_large_photo_is_one_face(sface):
    close_up = cv2.resize(render_image(create_static_role(GRACE, height=0.85))[:, 160:480], (1600, 1800))
    assert extract_centers(close_up, sface) == pytest.approx([0.5], abs=0.05)


def test_small_faces_trigger_detection_at_higher_resolution(sface):
    image = np.full((2400, 3200, 3), 110, np.uint8)
    for index, height in enumerate([0.22, 0.13, 0.13, 0.13, 0.13]):
        image[1000:1360, 640 * index : 640 * (index + 1)] = render_image(create_static_role(EILEEN, height=height))
    assert extract_centers(image, sface) == pytest.approx([0.1, 0.3, 0.5, 0.7, 0.9], abs=0.01)


def test_quality_reflects_size_and_sharpness(sface):
    large_image = render_image(create_static_role(GRACE, height=0.4))
    small_image = cv2.GaussianBlur(render_image(create_static_role(GRACE, height=0.1)), (0, 0), 1)
    large, small = (FaceQuality(*extract_sample(image, sface).quality) for image in (large_image, small_image))
    assert small.width_px < large.width_px / 3
    assert small.sharpness < large.sharpness * 0.7


def test_profiles_are_detected(sface, data_directory):
    paths = sorted((data_directory / "cfp").glob("*/profile-01.jpg"))[::3]
    assert np.mean([bool(extract_photo_tracks(open_photo(path)[1], sface)) for path in paths]) >= 0.9


@pytest.mark.parametrize("is_mirrored", [False, True])
def test_bowed_full_profile_is_detected(sface, data_directory, is_mirrored):
    image = cv2.imread(data_directory / "devices/portrait.jpg", cv2.IMREAD_COLOR | cv2.IMREAD_IGNORE_ORIENTATION)
    centers = np.array(extract_centers(image[:, ::-1] if is_mirrored else image, sface))
    assert (1 - centers[::-1] if is_mirrored else centers) == pytest.approx([0.37, 0.71], abs=0.03)


@pytest.mark.parametrize("file_name", ["IMG_5910.jpg", "IMG_2682.heic"])
def test_textured_photo_without_people_has_no_faces(sface, data_directory, file_name):
    assert extract_photo_tracks(open_photo(data_directory / "devices" / file_name)[1], sface) == []
