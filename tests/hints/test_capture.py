import json
import struct

import pytest
from PIL import ExifTags, Image, PngImagePlugin

from streamer.hints.capture import read_capture_tags, read_external_dates
from streamer.hints.sidecars import create_fingerprint_reader, get_media_path_prefix, read_sidecar_fingerprint
from streamer.hints.takeout import find_takeout_sidecar
from streamer.media.dates import select_capture_date
from tests.support.exiftool import run_exiftool, write_photo
from tests.support.media_factory import generate_numbered_images, write_video

LONG_STEM = "Screenshot_of_a_very_long_application_name_and_more"


def read_capture_date(path, kind="photo"):
    return select_capture_date(read_capture_tags(path, kind).dates + read_external_dates(str(path)))


@pytest.mark.parametrize(
    ("media_name", "sidecar_name"),
    [
        ("a.jpg", "a.jpg.json"),
        ("a.jpg", "a.json"),
        ("a.JPG", "a.jpg.JSON"),
        ("a.jpg", "a.jpg.supplemental-metadata.json"),
        ("a.jpg", "a.jpg.supplemental-me.json"),
        ("a.jpg", "a.jpg..json"),
        ("a(1).jpg", "a.jpg(1).json"),
        ("a(1).jpg", "a(1).jpg.json"),
        ("a(2).jpg", "a.jpg.suppl(2).json"),
        ("a-edited.jpg", "a.jpg.json"),
        ("a-bearbeitet(1).jpg", "a.jpg.supplemental-metadata(1).json"),
        ("a-modifie\u0301.jpg", "a.jpg.json"),
        ("a.MP4", "a.HEIC.supplemental-metadata.json"),
        ("a.MP", "a.MP.jpg.json"),
        (f"{LONG_STEM[:47]}.jpg", f"{LONG_STEM[:46]}.json"),
        (f"{LONG_STEM[:47]}(1).jpg", f"{LONG_STEM[:46]}(1).json"),
        (f"{LONG_STEM[:44]}.jpg", f"{LONG_STEM[:44]}.j.json"),
        (f"{LONG_STEM[:45]}.jpg", f"{LONG_STEM[:45]}..json"),
    ],
)
def test_takeout_sidecar_is_found_and_fingerprinted(tmp_path, media_name, sidecar_name):
    media_path, sidecar_path = str(tmp_path / media_name), tmp_path / sidecar_name
    for name in "metadata.json", "a.jpg(9).json", "a.png.json", "ab.jpg.json":
        (tmp_path / name).write_text("{}")
    assert (find_takeout_sidecar(media_path), read_sidecar_fingerprint(media_path)) == (None, "")
    sidecar_path.write_text("{}")
    assert find_takeout_sidecar(media_path) == sidecar_path
    assert create_fingerprint_reader()(media_path) == read_sidecar_fingerprint(media_path) != ""
    assert media_path.startswith(get_media_path_prefix(sidecar_path))


def test_each_date_origin_overrides_those_of_lower_precedence(tmp_path):
    path = tmp_path / "a.jpg"
    write_photo(path)
    assert read_capture_date(path) is None
    run_exiftool("-EXIF:ModifyDate=2020:01:01 10:00:00", path)
    years = [read_capture_date(path)[:4]]
    path = path.rename(tmp_path / "2015-05-05.jpg")
    years.append(read_capture_date(path)[:4])
    takeout = {"photoTakenTime": {"timestamp": "1400000000"}, "creationTime": {"timestamp": "1700000000"}}
    path.with_suffix(".jpg.json").write_text(json.dumps(takeout), "utf-8-sig")
    years.append(read_capture_date(path)[:4])
    for argument, target in [
        ("-XMP-xmp:CreateDate=2013:01:01 10:00:00", path),
        ("-XMP-photoshop:DateCreated=1962", path.with_suffix(".xmp")),
        ("-EXIF:DateTimeOriginal=2011:01:01 10:00:00", path),
    ]:
        run_exiftool(argument, target)
        years.append(read_capture_date(path)[:4])
    assert years == ["2020", "2015", "2014", "2013", "1962", "2011"]


@pytest.mark.parametrize(
    "content", ["{", "[]", '{"photoTakenTime": {"timestamp": "0"}}', '{"photoTakenTime": {"timestamp": 1e99}}']
)
def test_invalid_takeout_sidecar_gives_no_date(tmp_path, content):
    (tmp_path / "a.jpg.json").write_text(content)
    assert read_external_dates(str(tmp_path / "a.jpg")) == []


@pytest.mark.parametrize("name", ["a.mp4", "a.mov"])
def test_video_uses_its_utc_offset_tag_and_then_its_xmp(tmp_path, name):
    tags = {"creation_time": "2020-01-01T20:30:00Z", "com.samsung.android.utc_offset": "+0900"}
    options = {"movflags": "use_metadata_tags"}
    path = write_video(tmp_path / name, generate_numbered_images(1), tags=tags, muxer_options=options)
    assert read_capture_date(path, "video") == "2020-01-02T05:30:00+09:00"
    run_exiftool("-XMP-exif:DateTimeOriginal=1991:02:03 04:05:06", path)
    assert read_capture_date(path, "video") == "1991-02-03T04:05:06"


def test_content_identifier_is_read_from_apple_maker_note(tmp_path):
    entries = struct.pack(">HHIIHHII", 1, 9, 1, 10, 0x11, 2, 8, 44)
    exif = Image.Exif()
    exif[ExifTags.Base.Make] = "Apple"
    maker_note = b"Apple iOS\0\0\1MM\0\2" + entries + bytes(4) + b"AB-1234\0"
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.MakerNote] = maker_note
    Image.new("RGB", (8, 8)).save(path := tmp_path / "a.jpg", exif=exif)
    assert read_capture_tags(path, "photo").content_identifier == "AB-1234"
    assert run_exiftool("-s3", "-ContentIdentifier", "-MediaGroupUUID", path).split()[0] == "AB-1234"


@pytest.mark.parametrize("suffix", ["webp", "png", "avif"])
def test_animation_has_its_exif_date(tmp_path, suffix):
    exif, path = Image.Exif(), tmp_path / f"a.{suffix}"
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = "2012:02:03 04:05:06"
    first, second = (Image.new("RGB", (64, 64), color) for color in ("red", "blue"))
    first.save(path, save_all=True, append_images=[second], duration=1000, exif=exif.tobytes())
    assert read_capture_date(path, "video") == "2012-02-03T04:05:06"


@pytest.mark.parametrize(
    ("suffix", "tag"),
    [
        ("tif", "IFD0:DateTimeOriginal"),
        ("psd", "EXIF:DateTimeOriginal"),
        ("psd", "XMP:CreateDate"),
        ("jp2", "XMP:CreateDate"),
    ],
)
def test_capture_date_in_less_common_location(tmp_path, suffix, tag):
    path = tmp_path / f"a.{suffix}"
    if suffix == "psd":
        path.write_bytes(b"8BPS" + struct.pack(">H6xHIIHH14x", 1, 3, 8, 8, 8, 3) + bytes(3 * 8 * 8))
    else:
        Image.new("RGB", (64, 64)).save(path)
    run_exiftool(f"-{tag}=1999:01:02 03:04:05", "-EXIF:ModifyDate=2020:01:01 00:00:00", path)
    assert read_capture_date(path) == "1999-01-02T03:04:05"


def test_png_creation_time_in_rfc_1123_format(tmp_path):
    (chunks := PngImagePlugin.PngInfo()).add_text("Creation Time", "Sat, 15 Jun 2019 12:00:00 +0200")
    Image.new("RGB", (8, 8)).save(tmp_path / "a.png", pnginfo=chunks)
    assert read_capture_date(tmp_path / "a.png") == "2019-06-15T12:00:00+02:00"


def test_exposure_key_needs_model_and_distinguishes_fractions_of_a_second(tmp_path):
    keys = []
    for model, fraction in ("", "5"), ("A", "5"), ("A", "50"), ("A", "7"), ("B", "5"):
        exif = Image.Exif()
        exif[ExifTags.Base.Model] = model
        exif.get_ifd(ExifTags.IFD.Exif).update(
            {ExifTags.Base.DateTimeOriginal: "2012:02:03 04:05:06", ExifTags.Base.SubsecTimeOriginal: fraction}
        )
        Image.new("RGB", (8, 8)).save(tmp_path / "a.jpg", exif=exif)
        keys.append(read_capture_tags(tmp_path / "a.jpg", "photo").exposure_key)
    assert (keys[0], keys[1], len(set(keys))) == (None, keys[2], 4)
