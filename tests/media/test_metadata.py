import struct
from fractions import Fraction

import pytest
from PIL import ExifTags, Image, TiffTags

from streamer.media.image_io import read_photo_header
from streamer.media.photo import open_photo
from streamer.media.video import probe_video
from tests.support.media_factory import (
    CHART_COLORS,
    create_color_chart,
    generate_numbered_images,
    read_chart_colors,
    write_video,
)

Tag = ExifTags.Base


@pytest.mark.parametrize("name", ["a.mp4", "a.mov", "a.mkv"])
def test_probe_reads_date_title_frame_rate_and_timecode(name, tmp_path):
    tags = {"creation_time": "2019-07-04T18:30:00Z", "title": "Zoë's 生日", "timecode": "01:00:00;02"}
    info = probe_video(
        write_video(tmp_path / name, generate_numbered_images(60), rate=Fraction(30000, 1001), tags=tags)
    )
    assert (info.captured_at, info.title) == ("2019-07-04T18:30:00+00:00", "Zoë's 生日")
    assert (info.frame_rate, info.timecode) == ("30000/1001", "01:00:00;02")


def test_apple_creation_date_has_priority_over_creation_time(tmp_path):
    tags = {"creation_time": "2024-01-01T00:00:00Z", "com.apple.quicktime.creationdate": "2019-07-04T20:30:00+0200"}
    path = write_video(
        tmp_path / "a.mov", generate_numbered_images(1), tags=tags, muxer_options={"movflags": "use_metadata_tags"}
    )
    assert probe_video(path).captured_at == "2019-07-04T20:30:00+02:00"


@pytest.mark.parametrize("tags", [{"creation_time": "1970-01-01T00:00:05Z"}, {"date": "last summer"}, {}])
def test_epoch_or_invalid_date_is_none(tags, tmp_path):
    assert probe_video(write_video(tmp_path / "a.mkv", generate_numbered_images(1), tags=tags)).captured_at is None


def test_non_utf8_tag_bytes_are_replaced(tmp_path):
    path = write_video(tmp_path / "a.avi", generate_numbered_images(1), "mpeg4", tags={"title": "cafe party"})
    path.write_bytes(path.read_bytes().replace(b"cafe", b"caf\xe9"))
    assert probe_video(path).title == "caf\ufffd party"


def test_video_with_non_utf8_title_is_indexed(castlist, tmp_path):
    path = write_video(tmp_path / "a.avi", generate_numbered_images(5), "mpeg4", tags={"title": "cafe party"})
    path.write_bytes(path.read_bytes().replace(b"cafe", b"caf\xe9"))
    castlist.run("scan", path, workers=1)
    [source] = castlist.export_sources()
    assert (source["state"], source["error"]) == ("done", None)


@pytest.mark.parametrize(
    ("creation_time", "expected_date"), [("1998-12-24T19:07:08Z", "1998-12-24T19:07:08"), (None, None)]
)
def test_dv_recording_date_is_read(creation_time, expected_date, tmp_path):
    path = write_video(
        tmp_path / "a.dv",
        generate_numbered_images(2, (720, 576)),
        "dvvideo",
        tags={"creation_time": creation_time} if creation_time else {},
    )
    assert probe_video(path).captured_at == expected_date


def test_avchd_recording_date_is_read(tmp_path):
    entries = bytes.fromhex("03 13ffffffff 1802201108 192100000302")
    message = bytes.fromhex("17ee8c60f84d11d98cd60800200c9a66") + b"MDPM" + entries
    sei_nal_unit = b"\0\0\1\x06\x05" + bytes([len(message) - 1]) + message + b"\x80"
    path = write_video(tmp_path / "a.h264", generate_numbered_images(2))
    path.write_bytes(path.read_bytes().replace(b"\0\0\1\x65", sei_nal_unit + b"\0\0\1\x65"))
    assert probe_video(path).captured_at == "2011-08-21T00:00:02"


def write_and_probe_photo(path, ifd0_tags, exif_tags):
    exif = Image.Exif()
    exif.update(ifd0_tags)
    exif.get_ifd(ExifTags.IFD.Exif).update(exif_tags)
    Image.fromarray(create_color_chart()).save(path, exif=exif)
    return open_photo(path)[0]


@pytest.mark.parametrize(
    ("exif_tags", "expected_date"),
    [
        ({Tag.DateTimeOriginal: "2019:07:04 18:30:00"}, "2019-07-04T18:30:00"),
        (
            {Tag.DateTimeOriginal: "2019:07:04 18:30:00", Tag.OffsetTimeOriginal: "-05:00"},
            "2019-07-04T18:30:00-05:00",
        ),
        ({Tag.DateTimeOriginal: "2019:07:04 18:30:00", Tag.OffsetTimeOriginal: "   :  "}, "2019-07-04T18:30:00"),
        ({Tag.DateTimeOriginal: "0000:00:00 00:00:00"}, "2024-01-01T09:00:00"),
    ],
)
def test_photo_date_is_read_from_exif(exif_tags, expected_date, tmp_path):
    info = write_and_probe_photo(tmp_path / "a.jpg", {Tag.DateTime: "2024:01:01 09:00:00"}, exif_tags)
    assert info.captured_at == expected_date


@pytest.mark.parametrize(
    "ifd0_tags", [{Tag.XPTitle: "Zoë\0".encode("utf-16-le")}, {Tag.ImageDescription: "Zoë ".encode()}]
)
def test_photo_title_is_read_from_exif(ifd0_tags, tmp_path):
    assert write_and_probe_photo(tmp_path / "a.jpg", ifd0_tags, {}).title == "Zoë"


@pytest.mark.parametrize("name", ["a.jpg", "a.webp", "a.heic"])
@pytest.mark.parametrize(
    "corrupt_tag", [Tag.XResolution, Tag.ResolutionUnit, Tag.Orientation, Tag.ExifOffset, Tag.ExposureTime]
)
def test_exif_tag_with_out_of_range_offset_is_ignored(corrupt_tag, name, tmp_path):
    path = tmp_path / name
    ifd0_tags = {Tag.XResolution: 72.0, Tag.ResolutionUnit: 2, Tag.Orientation: 1}
    write_and_probe_photo(path, ifd0_tags | {Tag.DateTime: "2024:01:01 09:00:00"}, {Tag.ExposureTime: 0.5})
    content = bytearray(path.read_bytes())
    entry_offset = content.index(struct.pack(">HB", corrupt_tag, 0), content.index(b"MM\0*") + 10)
    struct.pack_into(">HII", content, entry_offset + 2, TiffTags.RATIONAL, 1, 60_000)
    path.write_bytes(content)
    info, frame = open_photo(path)
    assert (info.captured_at, info.corruption) == ("2024-01-01T09:00:00", None)
    assert read_chart_colors(frame) == pytest.approx(CHART_COLORS[:, ::-1], abs=4)  # The BGR chart was saved as RGB.
    assert read_photo_header(path).stored_size_px == (160, 96)
