import numpy as np
import pytest

from streamer.demo_clip import GRACE
from streamer.media.chunks import plan_chunks
from streamer.media.decoder import ChunkReader
from streamer.vision.text_gate import TextGate
from streamer.vision.types import Tracklet
from tests.support.captions import draw_frame, write_segments

FACES = [(GRACE, 480, 200, 180)]


def find_regions(tmp_path, segments, face_top=0.2):
    path, gate = write_segments(tmp_path / "clip.mp4", segments), TextGate()
    for chunk in plan_chunks(path):
        list(gate.observe_frames(ChunkReader(path, chunk)))
    return gate.list_regions([Tracklet(0, np.array([[time_s, 0.4, face_top, 0.2, 0.3] for time_s in (0, 60)]), [])])


@pytest.mark.parametrize("size_px", [12, 40])
def test_static_line_gives_one_region_with_its_time_range(tmp_path, size_px):
    captioned = draw_frame(FACES, [("Grace Hopper", 96, 432, size_px)])
    [region] = find_regions(tmp_path, [(draw_frame(FACES), 1), (captioned, 3), (draw_frame(FACES), 1)])
    assert (region.start_s, region.end_s) == pytest.approx((1, 3), abs=0.5)
    assert region.box[:2] == pytest.approx((0.1, 0.81), abs=0.02)


def test_ticker_gives_no_region(tmp_path):
    segments = [(draw_frame(FACES, [("Grace Hopper", 600 - 97 * index, 480, 24)]), 1) for index in range(3)]
    assert find_regions(tmp_path, segments) == []


def test_stripes_and_noise_give_no_region(tmp_path):
    frame = draw_frame(FACES)
    frame[400:425, 100:400:6] = 255
    frame[380:520, 600:900] = np.random.default_rng(0).integers(0, 256, (140, 300, 1))
    assert find_regions(tmp_path, [(frame, 2)]) == []


def test_line_above_every_face_gives_no_region(tmp_path):
    assert find_regions(tmp_path, [(draw_frame(FACES, [("Grace Hopper", 96, 20, 24)]), 2)]) == []
