"""Small faces in large frames."""

import cv2
import numpy as np
import pytest

from streamer.demo_clip import EILEEN, GRACE
from streamer.media.photo_frame import PhotoFrame
from streamer.packs.interface import Pack
from streamer.vision.extractor import ChunkExtractor, extract_photo_tracks
from streamer.vision.frame_search import MAX_TILE_PX, search_photo
from tests.support.frame_factory import create_frames, create_static_role, render_image


class InputRecorder:
    """Wraps a detector, and records the height and width of each input in `shapes`."""

    def __init__(self, detector):
        self.config = detector.config
        self.shapes = []
        self._detector = detector

    def detect(self, images, **options):
        self.shapes += [image.shape[:2] for image in images]
        return self._detector.detect(images, **options)


def render_scene(size_px, faces):
    """Return a textured BGR image with `faces`: each a person, the x and y of the center, and the height in pixels."""
    noise = np.random.default_rng(0).integers(60, 170, (size_px[1] // 24, size_px[0] // 24, 3), np.uint8)
    image = cv2.resize(noise, size_px)
    for person, x, y, height_px in faces:
        portrait = render_image(create_static_role(person, height=0.4))[18:306, 176:464]
        side_px = 2 * height_px
        tile = cv2.resize(portrait, (side_px, side_px), interpolation=cv2.INTER_AREA)
        image[y - height_px : y + height_px, x - height_px : x + height_px] = tile
    return image


def extract_centers_px(image, pack):
    tracks = extract_photo_tracks(PhotoFrame.from_rgb(cv2.cvtColor(image, cv2.COLOR_BGR2RGB)), pack)
    return [(track.boxes[0, 1] + track.boxes[0, 3] / 2) * image.shape[1] for track in tracks]


def test_small_face_behind_large_face(sface):
    image = render_scene((4000, 3000), [(GRACE, 1000, 1500, 700), (EILEEN, 3300, 600, 56)])
    assert extract_centers_px(image, sface) == pytest.approx([1000, 3300], abs=40)


def test_panorama_is_tiled_and_faces_on_tile_borders_count_once(sface):
    # The two tiles overlap from x = 4244 to x = 4756.
    faces = [(GRACE, 300, 200, 60), (EILEEN, 4244, 100, 60), (GRACE, 4500, 100, 60), (EILEEN, 4756, 1100, 680)]
    recorder = InputRecorder(sface.detector)
    centers_px = extract_centers_px(render_scene((9000, 1800), faces), Pack(recorder, sface.embedder))
    assert centers_px == pytest.approx([300, 4244, 4500, 4756], abs=40)
    assert max(width_px for _, width_px in recorder.shapes) <= MAX_TILE_PX


def test_photo_without_small_faces_is_searched_at_reduced_scale(sface):
    recorder = InputRecorder(sface.detector)
    image = render_scene((4000, 3000), [(GRACE, 2000, 1500, 600)])
    assert len(extract_centers_px(image, Pack(recorder, sface.embedder))) == 1
    assert np.prod(recorder.shapes, axis=1).sum() < 0.1 * 4000 * 3000


def test_small_face_in_4k_video(sface):
    extractor = ChunkExtractor(sface)
    extractor.process_frames(create_frames([render_scene((3840, 2160), [(EILEEN, 2900, 700, 60)])] * 2, frame_rate=4))
    (tracklet,) = extractor.finish().tracklets
    assert tracklet.samples[0].is_face
    assert (tracklet.boxes[0, 1] + tracklet.boxes[0, 3] / 2) * 3840 == pytest.approx(2900, abs=15)


@pytest.mark.parametrize("turn_count", [1, 2, 3])
def test_small_faces_in_large_rotated_scan(sface, turn_count):
    image = render_scene((3600, 2400), [(GRACE, 900, 700, 56), (EILEEN, 2900, 1500, 56)])
    frame = PhotoFrame.from_rgb(cv2.cvtColor(np.rot90(image, -turn_count), cv2.COLOR_BGR2RGB))
    rolls_degrees = [face.roll_degrees for face in search_photo(frame, sface.detector).faces]
    assert rolls_degrees == pytest.approx([90 * turn_count] * 2, abs=30)


def test_camera_photo_without_faces_is_searched_once_at_full_scale(sface):
    recorder = InputRecorder(sface.detector)
    search_photo(PhotoFrame.from_rgb(render_scene((3600, 2400), [])), recorder, is_camera_photo=True)
    assert [shape for shape in recorder.shapes if min(shape) >= 600] == [(600, 900)]
