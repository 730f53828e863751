"""The clothing of tracks from videos, streams and photos."""

import cv2
import numpy as np
import pytest

from streamer.demo_clip import EILEEN, GRACE
from streamer.vision.extractor import extract_photo_tracks
from tests.support.extraction import extract_chunk, extract_stream
from tests.support.frame_factory import create_frame, create_frames, create_static_role, render_image

RED, BLUE = (40, 40, 180), (180, 70, 30)

EXTRACTORS = {
    "video": lambda image, pack: extract_chunk(create_frames([image] * 8), pack).tracks,
    "stream": lambda image, pack: extract_stream(create_frames([image] * 8), pack).tracks,
    "photo": lambda image, pack: extract_photo_tracks(create_frame(image), pack),
}


def render_person(person, shirt_bgr):
    image = render_image(create_static_role(person, height=0.2))
    image[200:, 220:420] = shirt_bgr
    return image


def compute_torso_similarity(first_track, second_track):
    return (first_track.clothing[:150] / 255) @ (second_track.clothing[:150] / 255)


@pytest.mark.parametrize("source_type", EXTRACTORS)
def test_torso_histogram_depends_on_shirt_and_not_on_person(pack, source_type):
    (reference,) = EXTRACTORS["photo"](render_person(GRACE, RED), pack)
    (same_shirt,) = EXTRACTORS[source_type](render_person(EILEEN, RED), pack)
    (other_shirt,) = EXTRACTORS[source_type](render_person(GRACE, BLUE), pack)
    assert compute_torso_similarity(reference, same_shirt) > 0.9
    assert compute_torso_similarity(reference, other_shirt) < 0.3


def test_exposure_is_not_normalized(sface):
    (bright,), (dark,) = (EXTRACTORS["photo"](render_person(GRACE, RED) // divisor, sface) for divisor in (1, 4))
    assert dark.clothing.any()
    assert compute_torso_similarity(bright, dark) < 0.5


@pytest.mark.parametrize("source_type", EXTRACTORS)
def test_grayscale_source_has_unknown_clothing(sface, source_type):
    gray = cv2.cvtColor(render_person(GRACE, RED), cv2.COLOR_BGR2GRAY)
    (track,) = EXTRACTORS[source_type](np.dstack([gray] * 3), sface)
    assert not track.clothing.any()


def test_torso_below_frame_gives_unknown_clothing(sface):
    (track,) = EXTRACTORS["photo"](render_person(GRACE, RED)[:204], sface)
    assert not track.clothing.any()
