"""Files from real phones and cameras."""

import av
import cv2
import numpy as np
import pytest

from streamer.media.photo import open_photo
from streamer.media.types import FULL_FRAME_BOX
from streamer.media.video import probe_video, read_frame
from tests.support.media_factory import decode_video

DISPLAY_SIZE_BY_FILE_NAME = {
    "delayed_start.mp4": (480, 320),
    "dolbyVision-hdr.MOV": (720, 1280),
    "goldeneye-vfr-drop3.mp4": (1280, 544),
    "hdr10-av1.mp4": (720, 1280),
    "hlg10-color-test.mp4": (1920, 1080),
    "issue-195-aspect-ratio.mp4": (1024, 576),
    "sample_android_slow_motion.mp4": (1280, 720),
    "sample_rotate_and_reflect.mp4": (720, 1080),
    "sideways movie.mov": (480, 640),
}


@pytest.mark.parametrize("name", DISPLAY_SIZE_BY_FILE_NAME)
def test_chunks_yield_every_frame_at_display_size(name, data_directory):
    path = data_directory / "devices" / name
    with av.open(path) as container:
        packets = [packet for packet in container.demux(video=0) if packet.size and not packet.is_discard]
        expected_times_s = sorted(
            float(packet.pts * packet.time_base) - container.start_time / av.time_base for packet in packets
        )
    times_s, sizes_px, corruptions = decode_video(path, lambda frame: frame.size_px, every_frame=True)
    info = probe_video(path)
    assert times_s == pytest.approx(expected_times_s, abs=1e-3)
    assert {*sizes_px, (info.width_px, info.height_px)} == {DISPLAY_SIZE_BY_FILE_NAME[name]}
    assert not corruptions


def test_tiled_heic_is_decoded_completely(data_directory):
    info, frame = open_photo(data_directory / "devices" / "IMG_2682.heic")
    assert (frame.size_px, info.captured_at) == ((4032, 3024), "2019-03-21T11:04:22")
    assert frame.render_region((0.8, 0.8, 0.2, 0.2), (64, 48)).std() > 10


def test_photo_with_exif_rotation_matches_upright_copy(data_directory):
    names = ("portrait.jpg", "portrait-orientation-6.jpg")
    upright, rotated = (
        open_photo(data_directory / "devices" / name)[1].render_region(FULL_FRAME_BOX, (84, 70)) for name in names
    )
    assert np.median(cv2.absdiff(upright, rotated)) < 3


def test_hlg_gray_steps_remain_distinct(data_directory):
    frame = read_frame(data_directory / "devices" / "hlg10-color-test.mp4", 0)
    row = frame.render_region((0.08, 0.77, 0.81, 0.06), (18, 1))[0, 1::3, 1]
    assert (np.diff(row.astype(int)) < 0).all()
    assert row[0] > 230 and row[-1] < 90
