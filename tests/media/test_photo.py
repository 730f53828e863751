import struct
import zlib

import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps

from streamer.errors import LimitError, UnreadableError
from streamer.media.photo import detect_media_kind, open_photo
from streamer.media.types import FULL_FRAME_BOX
from streamer.media.video import probe_video
from tests.support.media_factory import CHART_COLORS, create_color_chart, read_chart_colors


def create_chart_image(size_px=(160, 96)):
    return Image.fromarray(create_color_chart(size_px)[..., ::-1])


@pytest.mark.parametrize(
    ("name", "mode"),
    [
        *[(f"a.{suffix}", "RGB") for suffix in ("jpg", "png", "webp", "avif", "tif", "bmp", "gif")],
        *[("a.jpg", "CMYK"), ("a.tif", "CMYK"), ("a.png", "RGBA"), ("a.webp", "RGBA"), ("a.png", "P")],
    ],
)
def test_formats_give_equal_colors(name, mode, tmp_path):
    create_chart_image().convert(mode, palette=Image.Palette.ADAPTIVE).save(tmp_path / name)
    info, frame = open_photo(tmp_path / name)
    assert (detect_media_kind(tmp_path / name), info.width_px, info.height_px, info.corruption) == (
        "photo",
        160,
        96,
        None,
    )
    assert read_chart_colors(frame) == pytest.approx(CHART_COLORS, abs=4)
    assert frame.render_thumbnail().shape == (36, 64, 3)


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_16_bit_color_is_scaled(name, tmp_path):
    cv2.imwrite(tmp_path / name, create_color_chart().astype(np.uint16) * 257)
    assert read_chart_colors(open_photo(tmp_path / name)[1]) == pytest.approx(CHART_COLORS, abs=1)


@pytest.mark.parametrize(
    ("name", "white_level"),
    [("a.jpg", np.uint8(255)), ("a.png", np.uint16(65535)), ("a.tif", np.uint16(65535)), ("a.tif", np.float32(1))],
)
def test_grayscale_of_any_bit_depth_is_scaled(name, white_level, tmp_path):
    Image.fromarray((create_color_chart()[..., 0] / 255 * white_level).astype(white_level.dtype)).save(tmp_path / name)
    assert read_chart_colors(open_photo(tmp_path / name)[1]) == pytest.approx(
        np.repeat(CHART_COLORS[:, :1], 3, axis=1), abs=2
    )


@pytest.mark.parametrize(
    "save_options", [{"progressive": True}, {"subsampling": 0}, {"subsampling": 1}, {"keep_rgb": True}]
)
def test_jpeg_variants_give_equal_colors(save_options, tmp_path):
    create_chart_image((1601, 961)).save(tmp_path / "a.jpg", **save_options)
    assert read_chart_colors(open_photo(tmp_path / "a.jpg")[1]) == pytest.approx(CHART_COLORS, abs=4)


def test_mpo_frames_and_trailing_data_are_ignored(tmp_path):
    create_chart_image().save(tmp_path / "a.jpg", "MPO", save_all=True, append_images=[Image.new("RGB", (80, 48))])
    with (tmp_path / "a.jpg").open("ab") as file:
        file.write(np.random.default_rng(0).bytes(300_000))
    info, frame = open_photo(tmp_path / "a.jpg")
    assert (frame.size_px, info.corruption) == ((160, 96), None)
    assert read_chart_colors(frame) == pytest.approx(CHART_COLORS, abs=4)


def test_transparent_pixels_are_white(tmp_path):
    image = create_chart_image()
    image.putalpha(0)
    image.save(tmp_path / "a.png")
    assert (read_chart_colors(open_photo(tmp_path / "a.png")[1]) == 255).all()


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.webp", "a.tif", "a.avif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation_is_applied_once(orientation, name, tmp_path):
    image = create_chart_image()
    exif = image.getexif()
    exif[ExifTags.Base.Orientation] = orientation
    image.save(tmp_path / name, exif=exif.tobytes())
    expected = np.asarray(ImageOps.exif_transpose(image))[..., ::-1]
    _, frame = open_photo(tmp_path / name)
    assert frame.size_px == expected.shape[1::-1]
    assert cv2.absdiff(frame.render_region(FULL_FRAME_BOX, frame.size_px), expected).mean() < 3


@pytest.mark.parametrize("mode", ["RGB", "L"])
def test_large_jpeg_is_decoded_again_for_small_region(mode, tmp_path):
    stripes = np.tile(np.array([60, 190], np.uint8), (1000, 4000))
    Image.fromarray(stripes).convert(mode).save(tmp_path / "a.jpg", quality=95)
    _, frame = open_photo(tmp_path / "a.jpg")
    assert frame.render_region(FULL_FRAME_BOX, (400, 50)).std() < 2
    detail = frame.render_region((0.5, 0.5, 0.005, 0.03), (40, 30))
    assert detail[..., 0].astype(int) == pytest.approx(stripes[:30, :40], abs=6)


@pytest.mark.parametrize("name", ["a.jpg", "a.png"])
def test_truncated_photo_keeps_top_rows_and_reports_corruption(name, tmp_path):
    noise = np.random.default_rng(0).integers(0, 3, (960, 800, 3), np.uint8)
    cv2.imwrite(tmp_path / name, create_color_chart((800, 960)) + noise)
    (tmp_path / name).write_bytes((data := (tmp_path / name).read_bytes())[: len(data) * 6 // 10])
    info, frame = open_photo(tmp_path / name)
    assert "truncated" in info.corruption
    assert read_chart_colors(frame)[:2] == pytest.approx(CHART_COLORS[:2], abs=4)
    assert frame.render_region((0.1, 0.1, 0.01, 0.01), (50, 50))[9, 9].astype(int) == pytest.approx(
        CHART_COLORS[0], abs=5
    )


def write_truncated_photo(path, **save_options):
    noise = np.random.default_rng(0).integers(0, 256, (96, 160, 3), np.uint8)
    Image.fromarray(noise).save(path, **save_options)
    content = path.read_bytes()
    path.write_bytes(content[: len(content) * 6 // 10])
    return path


@pytest.mark.parametrize("name", ["a.jpg", "a.png"])
def test_truncated_photo_keeps_its_exif(name, tmp_path):
    exif = Image.Exif()
    exif.update({ExifTags.Base.Orientation: 6, ExifTags.Base.DateTime: "2024:01:01 09:00:00"})
    info, frame = open_photo(write_truncated_photo(tmp_path / name, exif=exif))
    assert (frame.size_px, info.captured_at) == ((96, 160), "2024-01-01T09:00:00")
    assert info.corruption == "the photo is truncated or corrupt"


@pytest.mark.parametrize("name", ["a.webp", "a.tif", "a.avif", "a.heic", "a.gif", "a.bmp"])
def test_other_truncated_formats_fail_even_after_a_truncated_jpeg(name, tmp_path):
    assert open_photo(write_truncated_photo(tmp_path / "previous.jpg"))[0].corruption
    with pytest.raises(UnreadableError):
        open_photo(write_truncated_photo(tmp_path / name))


@pytest.mark.parametrize(
    ("name", "min_decoded_count"),
    [("a.jpg", 20), ("a.png", 10), ("a.webp", 2), ("a.tif", 15), ("a.avif", 2), ("a.gif", 1), ("a.bmp", 25)],
)
def test_random_corruption_yields_frame_or_single_line_error(name, min_decoded_count, tmp_path):
    exif = Image.Exif()
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = "2019:07:04 18:30:00"
    create_chart_image().save(path := tmp_path / name, exif=exif.tobytes())
    rng, original_data = np.random.default_rng(0), np.frombuffer(path.read_bytes(), np.uint8)
    decoded_count = 0
    for _ in range(40):
        data = original_data.copy()
        data[rng.integers(0, min(len(data), 300), 2)] = rng.integers(0, 256, 2)
        path.write_bytes(data)
        kind = detect_media_kind(path)
        try:
            _, frame = open_photo(path)
        except (UnreadableError, LimitError) as error:
            assert "\n" not in str(error)
            assert kind == "video" or "known format" not in str(error)
        else:
            assert (kind, frame.render_thumbnail().shape) == ("photo", (36, 64, 3))
            decoded_count += 1
    assert min_decoded_count <= decoded_count < 40


def test_oversized_photo_is_rejected_from_header(tmp_path):
    create_chart_image().save(tmp_path / "a.png")
    data = bytearray((tmp_path / "a.png").read_bytes())
    data[16:24] = struct.pack(">II", 50_000, 50_000)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    (tmp_path / "a.png").write_bytes(data)
    with pytest.raises(LimitError, match="50000x50000 exceeds the limit of 250 megapixels"):
        open_photo(tmp_path / "a.png")


def test_photo_with_video_extension_is_detected_as_photo(tmp_path):
    create_chart_image().save(tmp_path / "a.mp4", "JPEG")
    assert detect_media_kind(tmp_path / "a.mp4") == "photo"


def test_animated_gif_is_detected_as_video(tmp_path):
    create_chart_image().save(
        tmp_path / "a.gif", save_all=True, append_images=[create_chart_image().rotate(180)], duration=500
    )
    assert detect_media_kind(tmp_path / "a.gif") == "video"
    assert probe_video(tmp_path / "a.gif").duration_s == 1
