"""Camera RAW, JPEG XL, JPEG 2000, pages, animations, color spaces and corrupt tags."""

import io
import os
import struct

import cv2
import numpy as np
import pillow_jxl  # noqa: F401  Registers the encoder.
import pytest
import tifffile
from PIL import ExifTags, Image, ImageCms, ImageOps, TiffTags

from streamer.errors import LimitError, UnreadableError
from streamer.media import memory
from streamer.media.image_io import configure_pillow, read_photo_header
from streamer.media.photo import detect_media_kind, open_photo
from streamer.media.types import Orientation
from streamer.media.video import probe_video, read_frame
from tests.support.media_factory import (
    CHART_COLORS,
    create_color_chart,
    decode_video,
    generate_numbered_images,
    read_chart_colors,
    read_frame_number,
)
from tests.support.raw_factory import write_dng

Tag = ExifTags.Base
CHART = np.ascontiguousarray(create_color_chart((640, 400))[..., ::-1])
DATE = "2019-07-04T18:30:00"


def create_exif(orientation=1):
    exif = Image.Exif()
    exif.update({Tag.Orientation: orientation, Tag.DateTime: "2019:07:04 18:30:00"})
    return exif


def get_upright_colors(orientation):
    """Return the (4, 3) BGR quadrants of `CHART` after Pillow has applied the EXIF `orientation`."""
    image = Image.fromarray(CHART)
    image.getexif()[Tag.Orientation] = orientation
    pixels = np.asarray(ImageOps.exif_transpose(image))[..., ::-1]
    return pixels[[0, 0, -1, -1], [0, -1, -1, 0]].astype(int)


def find_nearest_chart_colors(colors):
    """Return the index in `CHART_COLORS` of each of the (n, 3) `colors`, by direction, so at any exposure."""
    unit_chart = CHART_COLORS / np.linalg.norm(CHART_COLORS, axis=1, keepdims=True)
    return (colors @ unit_chart.T).argmax(axis=1).tolist()


@pytest.mark.parametrize("orientation", [1, 3, 6, 8])
@pytest.mark.parametrize("name", ["a.DNG", "upload", os.fsdecode(b"caf\xe9.dng")])
def test_raw_is_read_upright_from_full_size_preview(name, orientation, tmp_path):
    path = write_dng(tmp_path / name, np.full_like(CHART, 128), preview=CHART, orientation=orientation)
    info, frame = open_photo(path)
    assert (detect_media_kind(path), info.captured_at, info.corruption) == ("photo", DATE, None)
    assert frame.size_px == ((400, 640) if orientation > 4 else (640, 400))
    assert read_chart_colors(frame) == pytest.approx(get_upright_colors(orientation), abs=4)
    assert read_photo_header(path)[:2] == ((640, 400), Orientation.from_exif(orientation))


def test_upright_raw_preview_is_not_rotated_again(tmp_path):
    frame = open_photo(write_dng(tmp_path / "a.dng", CHART, preview=np.rot90(CHART, -1), orientation=6))[1]
    assert frame.size_px == (400, 640)
    assert read_chart_colors(frame) == pytest.approx(get_upright_colors(6), abs=4)


@pytest.mark.parametrize("preview", [None, np.full((100, 160, 3), 128, np.uint8)], ids=["none", "small"])
@pytest.mark.parametrize("orientation", [1, 6])
def test_raw_without_full_size_preview_is_developed(preview, orientation, tmp_path):
    info, frame = open_photo(write_dng(tmp_path / "a.dng", CHART, preview=preview, orientation=orientation))
    assert (max(frame.size_px), info.corruption) == (640, None)
    expected_indices = find_nearest_chart_colors(get_upright_colors(orientation))
    assert find_nearest_chart_colors(read_chart_colors(frame)) == expected_indices


def test_raw_with_truncated_sensor_data_is_partial_from_its_preview(tmp_path):
    path = write_dng(tmp_path / "a.dng", CHART, preview=CHART[::2, ::2])
    path.write_bytes(path.read_bytes()[:-300_000])
    info, frame = open_photo(path)
    assert "only the preview of 320x200" in info.corruption
    assert read_chart_colors(frame) == pytest.approx(CHART_COLORS, abs=4)


def test_raw_that_libraw_cannot_open_is_partial_from_its_largest_jpeg(tmp_path):
    exif, content = Image.Exif(), io.BytesIO()
    exif[Tag.Orientation], exif[Tag.DateTime] = 6, "2019:07:04 18:30:00"
    content.write(exif.tobytes().removeprefix(b"Exif\0\0"))
    for step in 4, 1, 2:
        Image.fromarray(CHART[::step, ::step]).save(content, "JPEG", quality=95)
    (tmp_path / "a.nef").write_bytes(content.getvalue())
    info, frame = open_photo(tmp_path / "a.nef")
    assert (frame.size_px, info.captured_at) == ((400, 640), DATE)
    assert "only the preview of 640x400" in info.corruption
    assert read_chart_colors(frame) == pytest.approx(get_upright_colors(6), abs=4)


def test_truncated_jpeg_xl_error_names_cause(tmp_path):
    Image.fromarray(CHART).save(path := tmp_path / "a.jxl")
    os.truncate(path, path.stat().st_size // 2)
    with pytest.raises(UnreadableError, match="JPEG XL data is truncated or corrupt"):
        open_photo(path)


def test_unknown_raw_error_names_cause(tmp_path):
    (tmp_path / "a.nef").write_bytes(bytes(range(256)) * 20)
    assert detect_media_kind(tmp_path / "a.nef") == "photo"
    with pytest.raises(UnreadableError, match="does not support this camera"):
        open_photo(tmp_path / "a.nef")


@pytest.mark.parametrize(
    ("name", "mode"),
    [("a.jxl", "RGB"), ("a.jxl", "RGBA"), ("a.jp2", "RGB"), ("a.j2k", "RGBA"), ("a.ppm", "RGB"), ("a.pcx", "RGB")],
)
def test_further_formats_give_equal_colors(name, mode, tmp_path):
    Image.fromarray(CHART).convert(mode).save(tmp_path / name)
    assert detect_media_kind(tmp_path / name) == "photo"
    assert read_chart_colors(open_photo(tmp_path / name)[1]) == pytest.approx(CHART_COLORS, abs=4)


@pytest.mark.parametrize("is_compressed", [False, True])
def test_jpeg_xl_date_is_read(is_compressed, tmp_path):
    Image.fromarray(CHART).save(tmp_path / "a.jxl", exif=create_exif().tobytes(), compress_metadata=is_compressed)
    assert open_photo(tmp_path / "a.jxl")[0].captured_at == DATE


def test_jpeg_xl_converted_from_jpeg_is_upright(tmp_path):
    Image.fromarray(CHART).save(tmp_path / "a.jpg", exif=create_exif(6))
    Image.open(tmp_path / "a.jpg").save(tmp_path / "a.jxl", lossless_jpeg=True)
    info, frame = open_photo(tmp_path / "a.jxl")
    assert (frame.size_px, info.captured_at) == ((400, 640), DATE)
    assert read_chart_colors(frame) == pytest.approx(get_upright_colors(6), abs=4)
    assert read_photo_header(tmp_path / "a.jxl")[:2] == ((640, 400), Orientation.from_exif(6))


def test_oversized_jpeg_xl_is_rejected_from_header(tmp_path):
    # Not small; a 30-bit height of 60,000; the aspect ratio 1:1; default metadata.
    (tmp_path / "a.jxl").write_bytes(b"\xff\x0a" + (0b110 | 59_999 << 3 | 1 << 33 | 1 << 36).to_bytes(40, "little"))
    with pytest.raises(LimitError, match="60000x60000"):
        open_photo(tmp_path / "a.jxl")


def create_numbered_pages(count):
    return [Image.fromarray(image) for image in generate_numbered_images(count)]


@pytest.mark.parametrize("name", ["a.tif", "a.heic"])
def test_each_page_is_read(name, tmp_path):
    configure_pillow()
    pages = create_numbered_pages(3)
    pages[1] = pages[1].resize((320, 200)).convert("L")
    pages[0].save(tmp_path / name, save_all=True, append_images=pages[1:])
    results = [open_photo(tmp_path / name, page_index) for page_index in range(4)]
    assert detect_media_kind(tmp_path / name) == "photo"
    assert [(info.page_count, frame.time_s, read_frame_number(frame)) for info, frame in results] == [
        (3, index, index) for index in (0, 1, 2, 2)
    ]
    assert results[1][1].size_px == (320, 200)


@pytest.mark.parametrize("name", ["a.webp", "a.png", "a.avif", "a.gif"])
def test_frames_of_brief_animation_are_pages(name, tmp_path):
    first, *others = create_numbered_pages(3)
    first.save(tmp_path / name, save_all=True, append_images=others, duration=100)
    assert detect_media_kind(tmp_path / name) == "photo"
    assert [read_frame_number(open_photo(tmp_path / name, index)[1]) for index in range(3)] == [0, 1, 2]


@pytest.mark.parametrize("overhead_bytes", [0, memory.OVERHEAD_BYTES], ids=["half size", "full size"])
def test_16_bit_jpeg_2000_keeps_white(overhead_bytes, tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "OVERHEAD_BYTES", overhead_bytes)
    bgr = CHART[..., ::-1].astype(np.uint16) * 257
    bgr[:200, :320] = 65535
    cv2.imwrite(tmp_path / "a.jp2", bgr, [cv2.IMWRITE_JPEG2000_COMPRESSION_X1000, 1000])
    expected_colors = np.vstack([[255] * 3, CHART_COLORS[1:]])
    assert read_chart_colors(open_photo(tmp_path / "a.jp2")[1]) == pytest.approx(expected_colors, abs=2)


def test_tiff_thumbnails_are_not_pages(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif", bigtiff=True) as file:
        for pixels, subfile_type in (CHART[::8, ::8], 1), (CHART, 0), (CHART[::4, ::4], 1):
            file.write(pixels, subfiletype=subfile_type)
    info = open_photo(tmp_path / "a.tif")[0]
    assert (info.page_count, info.width_px) == (1, 640)
    assert read_photo_header(tmp_path / "a.tif").stored_size_px == (640, 400)


@pytest.mark.parametrize("mode", ["RGB", "RGBA"])
@pytest.mark.parametrize("name", ["a.webp", "a.png", "a.avif"])
def test_animation_is_a_video(name, mode, tmp_path):
    first, *others = (page.convert(mode) for page in create_numbered_pages(12))
    if mode == "RGBA":
        first.putpixel((0, 95), (0, 0, 0, 0))
    first.save(path := tmp_path / name, save_all=True, append_images=others, duration=1000)
    info = probe_video(path)
    assert (detect_media_kind(path), info.duration_s, info.corruption) == ("video", 12, None)
    times_s, frame_numbers, corruptions = decode_video(path, every_frame=True)
    assert (list(times_s), frame_numbers, corruptions) == (list(range(12)), list(range(12)), [])
    assert read_frame_number(read_frame(path, 7.5)) == 7


@pytest.mark.parametrize(
    "options", [{"format": "TIFF"}, {"format": "TIFF", "compression": "tiff_lzw"}, {"format": "AVIF"}]
)
@pytest.mark.parametrize("tag", [Tag.XResolution, Tag.ResolutionUnit, Tag.Orientation, Tag.DateTime, Tag.XMLPacket])
@pytest.mark.parametrize(
    ("field_type", "count", "value"), [(TiffTags.RATIONAL, 1, 60_000_000), (TiffTags.ASCII, 3, 0x41414141)]
)
def test_corrupt_tag_does_not_reject_photo(options, tag, field_type, count, value, tmp_path):
    exif = create_exif()
    exif.update({Tag.XResolution: 72.0, Tag.YResolution: 72.0, Tag.ResolutionUnit: 2, Tag.XMLPacket: b"<a></a>"})
    exif[Tag.Make] = "Test"
    Image.fromarray(CHART[::4, ::4]).save(buffer := io.BytesIO(), exif=exif, **options)
    content = bytearray(buffer.getvalue())
    endian, header_offset = ("<", 0) if content.startswith(b"II") else (">", content.index(b"MM\0*"))
    ifd_offset = header_offset + struct.unpack_from(f"{endian}I", content, header_offset + 4)[0]
    entry_offsets = range(
        ifd_offset + 2, ifd_offset + 12 * struct.unpack_from(f"{endian}H", content, ifd_offset)[0], 12
    )
    offsets_by_tag = {struct.unpack_from(f"{endian}H", content, offset)[0]: offset for offset in entry_offsets}
    # The AVIF encoder removes the orientation tag, so another entry takes its place.
    struct.pack_into(f"{endian}HHII", content, offsets_by_tag.get(tag, entry_offsets[0]), tag, field_type, count, value)
    (path := tmp_path / "photo").write_bytes(content)
    assert detect_media_kind(path) == "photo"
    assert read_chart_colors(open_photo(path)[1]) == pytest.approx(CHART_COLORS, abs=4)
    assert read_photo_header(path).stored_size_px == (160, 100)


def test_avif_with_unparsable_exif_keeps_its_orientation(tmp_path):
    Image.fromarray(CHART).save(path := tmp_path / "a.avif", exif=create_exif(6), speed=10)
    path.write_bytes(path.read_bytes().replace(b"MM\0*", b"????"))
    assert read_chart_colors(open_photo(path)[1]) == pytest.approx(get_upright_colors(6), abs=4)


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tif"])
def test_icc_profile_is_applied(name, tmp_path):
    srgb_profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped_profile = srgb_profile.replace(b"rXYZ", b"?XYZ").replace(b"bXYZ", b"rXYZ").replace(b"?XYZ", b"bXYZ")
    Image.fromarray(CHART[..., ::-1]).save(tmp_path / name, icc_profile=swapped_profile)
    assert read_chart_colors(open_photo(tmp_path / name)[1]) == pytest.approx(CHART_COLORS, abs=4)


def test_invalid_icc_profile_is_ignored(tmp_path):
    Image.fromarray(CHART).save(tmp_path / "a.jpg", icc_profile=b"not a profile")
    assert read_chart_colors(open_photo(tmp_path / "a.jpg")[1]) == pytest.approx(CHART_COLORS, abs=4)


@pytest.mark.parametrize("name", ["a.heic", "a.avif"])
def test_pq_photo_is_tone_mapped(name, tmp_path):
    configure_pillow()
    # The PQ signal 0.43 is 45 nits, which is 53% gray at a reference white of 203 nits and a gamma of 2.4.
    Image.new("RGB", (160, 96), (110, 110, 110)).save(path := tmp_path / name, save_nclx_profile=True)
    content = bytearray(path.read_bytes())
    struct.pack_into(">HH", content, content.index(b"colrnclx") + 8, 9, 16)
    path.write_bytes(content)
    assert read_chart_colors(open_photo(path)[1]) == pytest.approx(np.full((4, 3), 137), abs=3)


def test_default_orientation_applies_only_without_own_orientation(tmp_path):
    for orientation, expected_orientation in (1, 6), (3, 3):
        Image.fromarray(CHART).save(tmp_path / "a.jpg", exif=create_exif(orientation))
        frame = open_photo(tmp_path / "a.jpg", default_orientation=Orientation.from_exif(6))[1]
        assert read_chart_colors(frame) == pytest.approx(get_upright_colors(expected_orientation), abs=4)


def test_side_above_limit_is_rejected(tmp_path):
    Image.new("L", (70_000, 2)).save(tmp_path / "a.png")
    with pytest.raises(LimitError, match="65,535 pixels a side"):
        open_photo(tmp_path / "a.png")


@pytest.mark.parametrize(("has_exposure", "has_orientation"), [(True, True), (True, False), (False, True)])
def test_camera_photo_has_exposure_time_and_orientation(has_exposure, has_orientation, tmp_path):
    exif = Image.Exif()
    exif.update({Tag.Orientation: 1} if has_orientation else {})
    exif.get_ifd(ExifTags.IFD.Exif).update({Tag.ExposureTime: 0.01} if has_exposure else {})
    Image.fromarray(CHART).save(tmp_path / "a.jpg", exif=exif)
    assert open_photo(tmp_path / "a.jpg")[0].is_camera_photo == (has_exposure and has_orientation)
