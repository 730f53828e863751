import numpy as np
import pytest

from streamer.media.frame import DecodedFrame, DisplayProperties
from streamer.media.video import read_frame
from tests.support.media_factory import (
    CHART_COLORS,
    create_color_chart,
    read_chart_colors,
    to_10_bit_frame,
    to_av_frame,
    to_hdr_frame,
    write_video,
)

PIXEL_FORMATS = (
    "yuv420p yuv422p yuv444p yuv411p yuvj420p yuva420p yuv420p10le yuv444p12le yuv420p10be nv12 yuyv422 rgb24 gbrp"
)


@pytest.mark.parametrize("pixel_format", PIXEL_FORMATS.split())
def test_pixel_formats_give_equal_colors_and_thumbnails(pixel_format):
    frame, reference_frame = (
        DecodedFrame(to_av_frame(create_color_chart(), name), 0, DisplayProperties())
        for name in (pixel_format, "yuv420p")
    )
    assert read_chart_colors(frame) == pytest.approx(CHART_COLORS, abs=4)
    assert frame.render_thumbnail().shape == (36, 64, 3)
    assert frame.render_thumbnail()[5, 5].astype(int) == pytest.approx(reference_frame.render_thumbnail()[5, 5], abs=4)


@pytest.mark.parametrize(("color_range", "range_code"), [("MPEG", 1), ("JPEG", 2)])
@pytest.mark.parametrize(("matrix", "matrix_code"), [("ITU601", 6), ("ITU709", 1), ("BT2020", 9)])
def test_tagged_matrix_and_range_are_used(matrix, matrix_code, color_range, range_code, tmp_path):
    av_frame = to_av_frame(create_color_chart(), "yuv420p", matrix, color_range)
    path = write_video(tmp_path / "a.mp4", [av_frame], colorspace=matrix_code, color_range=range_code)
    assert read_chart_colors(read_frame(path, 0)) == pytest.approx(CHART_COLORS, abs=4)


@pytest.mark.parametrize("pixel_format", ["gray", "gray16le"])
def test_grayscale_video_is_converted_to_bgr(pixel_format, tmp_path):
    gray_image = np.repeat(create_color_chart()[..., :1], 3, axis=2)
    path = write_video(tmp_path / "a.mkv", [gray_image], "ffv1", pix_fmt=pixel_format)
    assert read_chart_colors(read_frame(path, 0)) == pytest.approx(np.repeat(CHART_COLORS[:, :1], 3, axis=1), abs=3)


@pytest.mark.parametrize("transfer", [16, 18], ids=["PQ", "HLG"])
def test_tone_mapped_hdr_matches_sdr_original(transfer, tmp_path):
    options = {"pix_fmt": "yuv420p10le", "color_trc": transfer, "color_primaries": 9, "colorspace": 9}
    frame = read_frame(
        write_video(tmp_path / "a.mp4", [to_hdr_frame(create_color_chart(), transfer)] * 5, "libx265", **options), 0
    )
    assert read_chart_colors(frame)[[0, 3]] == pytest.approx(CHART_COLORS[[0, 3]], abs=9)
    assert np.abs(read_chart_colors(frame) - CHART_COLORS).mean() < 7
    reference_frame = DecodedFrame(to_av_frame(create_color_chart(), "yuv420p", "ITU709"), 0, DisplayProperties())
    assert frame.render_thumbnail()[5, 5].astype(int) == pytest.approx(reference_frame.render_thumbnail()[5, 5], abs=6)


def test_hdr_highlights_are_compressed_not_clipped():
    def render_pq_gray(code):
        av_frame = to_10_bit_frame(np.full((3, 8, 8), [[[code]], [[512]], [[512]]]))
        av_frame.color_trc = 16
        return read_chart_colors(DecodedFrame(av_frame, 0, DisplayProperties()))[0, 1]

    # About 200, 400 and 1,000 nits.
    assert 220 < render_pq_gray(572) < render_pq_gray(636) < render_pq_gray(723) < 255
