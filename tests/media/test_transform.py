from fractions import Fraction

import av
import cv2
import numpy as np
import pytest

from streamer.media.frame import DecodedFrame, DisplayProperties
from streamer.media.transform import apply_orientation, resample_region
from streamer.media.types import FULL_FRAME_BOX, Orientation
from streamer.media.video import probe_video, read_frame
from tests.support.media_factory import (
    CHART_COLORS,
    create_color_chart,
    decode_video,
    generate_numbered_images,
    read_chart_colors,
    to_av_frame,
    write_video,
)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
@pytest.mark.parametrize("mirror", [False, True])
@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
def test_rotation_and_mirror_flags_are_applied(degrees, mirror, name, tmp_path):
    stored = np.rot90(create_color_chart()[:, ::-1] if mirror else create_color_chart(), -degrees // 90)
    path = write_video(tmp_path / name, [stored], display_rotation=(degrees, mirror))
    frame, info = read_frame(path, 0), probe_video(path)
    assert frame.size_px == (info.width_px, info.height_px) == (160, 96)
    assert read_chart_colors(frame) == pytest.approx(CHART_COLORS, abs=5)
    upright = read_frame(write_video(tmp_path / "upright.mp4", [create_color_chart()]), 0)
    assert np.abs(frame.render_thumbnail().astype(int) - upright.render_thumbnail()).mean() < 2


@pytest.mark.parametrize(("display_rotation", "size_px"), [(None, (320, 96)), ((90,), (96, 320))])
def test_anamorphic_video_is_displayed_with_square_pixels(display_rotation, size_px, tmp_path):
    path = write_video(
        tmp_path / "a.mp4", [create_color_chart()], sample_aspect_ratio=Fraction(2), display_rotation=display_rotation
    )
    assert read_frame(path, 0).size_px == size_px


def test_size_and_pixel_aspect_ratio_can_change_mid_stream(tmp_path):
    first_path = write_video(tmp_path / "1.ts", generate_numbered_images(10))
    second_path = write_video(
        tmp_path / "2.ts", generate_numbered_images(10, (320, 240), 10), sample_aspect_ratio=Fraction(3, 2)
    )
    spliced_path = tmp_path / "spliced.ts"
    spliced_path.write_bytes(first_path.read_bytes() + second_path.read_bytes())
    assert decode_video(spliced_path, every_frame=True).values == list(range(20))
    assert (
        decode_video(spliced_path, lambda frame: frame.size_px, every_frame=True).values
        == [(160, 96)] * 10 + [(480, 240)] * 10
    )


@pytest.mark.parametrize("size_px", [(161, 97), (33, 301), (3840, 2160)])
def test_odd_and_large_sizes_are_decoded(size_px, tmp_path):
    frame = read_frame(write_video(tmp_path / "a.webm", [create_color_chart(size_px)], "libvpx-vp9", bit_rate=10**7), 0)
    assert frame.size_px == size_px
    assert read_chart_colors(frame) == pytest.approx(CHART_COLORS, abs=5)


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [("a.dv", "dvvideo", {"flags": "+ildct"}), ("a.mts", "libx264", {"x264-params": "tff=1"})],
)
def test_interlaced_motion_has_no_combing(name, codec, options, tmp_path):
    interlaced_image = np.full((576, 720, 3), 40, np.uint8)
    interlaced_image[::2, 100:300] = interlaced_image[1::2, 200:400] = 220
    frame = read_frame(write_video(tmp_path / name, [interlaced_image] * 3, codec, options=options), 0)
    row = frame.render_region(FULL_FRAME_BOX, (720, 576))[100:110, :, 1].astype(int)
    assert np.ptp(row, axis=0).max() < 20
    assert (row[0] > 200).sum() == pytest.approx(200, abs=4)


def create_smooth_image(size_px):
    return cv2.resize(np.random.default_rng(0).integers(40, 215, (9, 16, 3), np.uint8), size_px, interpolation=2)


@pytest.mark.parametrize("exif_value", range(1, 9))
@pytest.mark.parametrize("seed", range(6))
def test_region_matches_affine_warp_of_upright_image(seed, exif_value):
    rng, orientation = np.random.default_rng([seed, exif_value]), Orientation.from_exif(exif_value)
    stored = create_smooth_image((642, 362))
    upright = apply_orientation(stored, orientation)
    box, size_px = (*rng.uniform(-0.2, 0.6, 2), *rng.uniform(0.3, 0.9, 2)), tuple(rng.integers(60, 300, 2))
    step = np.array(box[2:]) * upright.shape[1::-1] / size_px
    origin = np.array(box[:2]) * upright.shape[1::-1] + (step - 1) / 2
    matrix = np.column_stack([np.diag(step), origin])
    expected = cv2.warpAffine(upright, matrix, size_px, flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
    region = DecodedFrame(to_av_frame(stored, "yuv420p"), 0, DisplayProperties(orientation)).render_region(box, size_px)
    assert region.flags.c_contiguous
    assert np.percentile(cv2.absdiff(region, expected), 95) <= 5


@pytest.mark.parametrize("factor", [2, 3, 4, 5.5, 8, 13, 20])
def test_downscaling_does_not_alias(factor):
    noise = np.random.default_rng(0).integers(0, 256, (1200, 1200), np.uint8)
    size_px = (int(1200 / factor),) * 2
    expected_std = cv2.resize(noise, size_px, interpolation=cv2.INTER_AREA).std()
    assert resample_region(noise, FULL_FRAME_BOX, size_px).std() < max(1.4 * expected_std, noise.std() / 7)


def test_region_outside_frame_is_black():
    frame = DecodedFrame(to_av_frame(create_color_chart(), "yuv420p"), 0, DisplayProperties())
    assert np.array_equal(frame.render_region((1.5, 0, 1, 1), (8, 6)), np.zeros((6, 8, 3)))


def test_single_pixel_frame_can_be_upscaled():
    frame = DecodedFrame(av.VideoFrame.from_ndarray(create_color_chart((1, 1)), format="bgr24"), 0, DisplayProperties())
    assert frame.render_region(FULL_FRAME_BOX, (4, 4))[2, 2] == pytest.approx(CHART_COLORS[0], abs=3)
