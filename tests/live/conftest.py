import pytest

from streamer.demo_clip import SHOTS, render_image
from tests.support.camera import write_camera_clip
from tests.support.packs import pack_spec  # noqa: F401

FRAME_RATE = 10


@pytest.fixture(scope="session")
def clip(tmp_path_factory):
    """The path of a video with two seconds of one person, then one second of an empty scene."""
    images = [render_image(SHOTS[0], index / (2 * FRAME_RATE)) for index in range(2 * FRAME_RATE)]
    images += [render_image(SHOTS[3], 0)] * FRAME_RATE
    return write_camera_clip(tmp_path_factory.mktemp("clip") / "clip.mp4", images, FRAME_RATE)
