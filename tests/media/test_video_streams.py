"""The choice among several video streams, and DVD titles that are split over several files."""

import itertools

import av
import numpy as np
import pytest

from streamer.media.types import NoVideoStreamError
from streamer.media.video import probe_video, read_frame
from tests.support.media_factory import (
    FRAME_RATE,
    decode_video,
    generate_noisy_images,
    generate_numbered_images,
    read_frame_number,
    write_multi_stream_video,
    write_video,
)

SMALL, LARGE = (160, 96), (320, 192)
SECTOR_BYTES = 2048


@pytest.mark.parametrize("suffix", ["mkv", "mp4"])
@pytest.mark.parametrize(
    ("streams", "default_index", "expected_index", "is_reported"),
    [
        pytest.param([(25, LARGE, 0), (25, SMALL, 85)], 1, 1, True, id="default beats larger"),
        pytest.param([(25, SMALL, 0), (25, SMALL, 85)], 0, 0, True, id="second lens"),
        pytest.param([(25, LARGE, 0), (25, SMALL, 85)], 0, 0, True, id="smaller rear lens"),
        pytest.param([(25, LARGE, 85), (25, SMALL, 85)], 0, 0, False, id="proxy"),
        pytest.param([(1, LARGE, 0), (25, SMALL, 85)], 0, 1, False, id="still image"),
    ],
)
def test_stream_is_selected_as_by_a_player(streams, default_index, expected_index, is_reported, suffix, tmp_path):
    path = tmp_path / f"a.{suffix}"
    write_multi_stream_video(path, [generate_numbered_images(*stream) for stream in streams], default_index)
    info, (_, size_px, first_number) = probe_video(path), streams[expected_index]
    assert (info.width_px, read_frame_number(read_frame(path, 0))) == (size_px[0], first_number)
    assert (f"not stream {1 - expected_index} " in (info.corruption or "")) == is_reported


@pytest.mark.parametrize("muxer", ["dvd", "vob"])
@pytest.mark.parametrize("name", ["VTS_01_{}.VOB", "vts_12_{}.vob"])
def test_split_dvd_title_has_every_frame_once(name, muxer, tmp_path):
    with av.open(title_path := tmp_path / "title", "w", format=muxer) as container:
        stream = container.add_stream("mpeg2video", FRAME_RATE, {"g": "15", "b": "2M"})
        stream.cctx.width, stream.cctx.height = LARGE
        for image in generate_noisy_images(300, LARGE):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, "bgr24")))
        container.mux(stream.encode())
    content = title_path.read_bytes()
    offsets = [int(fraction * len(content) / SECTOR_BYTES) * SECTOR_BYTES for fraction in (0, 0.33, 0.68)]
    paths = [tmp_path / name.format(number) for number in (1, 2, 3)]
    for path, (start, end) in zip(paths, itertools.pairwise([*offsets, None]), strict=True):
        path.write_bytes(content[start:end])
    (tmp_path / name.format(0)).write_bytes(content[: offsets[1]])  # The menu is not a part of the title.

    parts = [decode_video(path, every_frame=True) for path in paths]
    assert [number for part in parts for number in part.values] == list(range(300))
    assert [part.corruptions for part in parts] == [[], [], []]
    assert sum(
        probe_video(path).duration_s - part.times_s[0] for path, part in zip(paths, parts, strict=True)
    ) == pytest.approx(12, abs=0.1)
    assert np.diff(parts[1].times_s) == pytest.approx(1 / FRAME_RATE, abs=1e-3)


@pytest.mark.parametrize(("name", "muxer", "codec"), [("a.264", "h264", "libx264"), ("a.mjpg", "mpjpeg", "mjpeg")])
def test_security_camera_recording_is_whole(name, muxer, codec, tmp_path):
    with av.open(tmp_path / name, "w", format=muxer) as container:
        stream = container.add_stream(codec, FRAME_RATE)
        stream.cctx.width, stream.cctx.height, stream.cctx.pix_fmt = *SMALL, "yuvj420p"
        for image in generate_numbered_images(20):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, "bgr24")))
        container.mux(stream.encode())
    assert decode_video(tmp_path / name, every_frame=True)[1:] == (list(range(20)), [])


def test_last_vob_without_keyframe_belongs_to_previous_one(tmp_path):
    content = write_video(
        tmp_path / "title.vob", generate_noisy_images(50, LARGE), "mpeg2video", gop_size=50
    ).read_bytes()
    (tmp_path / "VTS_01_1.VOB").write_bytes(content[: -2 * SECTOR_BYTES])
    (tmp_path / "VTS_01_2.VOB").write_bytes(content[-2 * SECTOR_BYTES :])
    assert decode_video(tmp_path / "VTS_01_1.VOB", every_frame=True)[1:] == (list(range(50)), [])
    with pytest.raises(NoVideoStreamError, match=r"end of VTS_01_1\.VOB"):
        probe_video(tmp_path / "VTS_01_2.VOB")
