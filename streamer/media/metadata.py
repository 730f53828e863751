"""Reads the capture date, title and timecode of videos and photos."""

import contextlib
import re
import struct
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import BinaryIO

from av.container import InputContainer
from PIL import ExifTags, Image

from streamer.errors import UnreadableError
from streamer.files import replace_surrogates
from streamer.media.dates import DateCandidate, DateOrigin, apply_utc_offset, parse_dates, select_capture_date
from streamer.media.demuxer import Demuxer, open_video
from streamer.media.image_io import PILLOW_ERRORS, open_image, read_exif_tag
from streamer.media.types import CaptureTags

# In order of priority. Apple's tag keeps the local time, and survives an export that resets `creation_time`.
_DATE_TAGS = ("com.apple.quicktime.creationdate", "date_recorded", "creation_time", "date")
_UTC_OFFSET_TAG = "com.samsung.android.utc_offset"
_CONTENT_IDENTIFIER_TAG = "com.apple.quicktime.content.identifier"
# Apple's maker note is a big-endian IFD after this header. Tag 0x11, of type ASCII, is the content identifier.
_APPLE_MAKER_NOTE_PATTERN = re.compile(rb"Apple iOS\0..MM..(?:.{12}){0,99}?\0\x11\0\x02(.{8})", re.DOTALL)
_XMP_BOX_UUID = bytes.fromhex("be7acfcb97a942e89c71999491e3afac")
_MAX_XMP_BYTES = 16 << 20
_MAX_SIBLING_BOXES = 100

_MAX_SEARCHED_PACKET_BYTES = 4096
# DV has 5-byte packs in its three VAUX blocks. Date: zone, day, month, year. Time: frame, second, minute, hour.
_DV_PACK_OFFSETS = [block * 80 + 3 + pack * 5 for block in (3, 4, 5) for pack in range(15)]
_DV_DATE_PACK_ID, _DV_TIME_PACK_ID = 0x62, 0x63
# AVCHD has 5-byte entries in an SEI message. 0x18: zone, century, year, month. 0x19: day, hour, minute, second.
_AVCHD_DATE_PATTERN = re.compile(rb"MDPM.(?:.{5}){0,20}?\x18.(.)(.)(.)\x19(.)(.)(.)(.)", re.DOTALL)


def read_video_tags(container: InputContainer) -> dict[str, str]:
    """Return the tags of all streams, overridden by those of the container, keyed by lowercase name."""
    stream_tags = {
        name.lower(): value
        for stream in reversed(list(container.streams))
        for name, value in stream.metadata.items()
        if name.lower() != "title"  # A stream's title is a label such as "Stereo" or "English".
    }
    return stream_tags | {name.lower(): value for name, value in container.metadata.items()}


def _list_video_dates(tags: Mapping[str, str], camcorder_date: str) -> list[DateCandidate]:
    """`camcorder_date` has priority, because the tags of a digitized tape give the date of the transfer."""
    # FFmpeg joins the values of a repeated tag with semicolons.
    dates = parse_dates(DateOrigin.CONTAINER, (text for name in _DATE_TAGS for text in tags.get(name, "").split(";")))
    dates += parse_dates(DateOrigin.MODIFICATION, [tags.get("modification_date", "")])
    return parse_dates(DateOrigin.EXIF, [camcorder_date]) + [
        apply_utc_offset(date, tags.get(_UTC_OFFSET_TAG, "")) for date in dates
    ]


def select_video_date(tags: Mapping[str, str], camcorder_date: str) -> str | None:
    """Return the capture date that `camcorder_date` and the date `tags` give, in ISO 8601."""
    return select_capture_date(_list_video_dates(tags, camcorder_date))


def read_video_capture_tags(path: Path) -> tuple[CaptureTags, bytes]:
    """Return the capture tags and the XMP packet of a video. Raises the errors of `open_video`."""
    with open_video(path) as (container, stream):
        tags, camcorder_date = read_video_tags(container), ""
        if first_packet := next(Demuxer(container, stream).read_packets(), None):
            camcorder_date = parse_camcorder_date(stream.codec_context.name, memoryview(first_packet.packet))
        is_mp4 = "mp4" in container.format.name
    dates, xmp_packet = _list_video_dates(tags, camcorder_date), _read_mp4_xmp(path) if is_mp4 else b""
    with contextlib.suppress(UnreadableError):  # FFmpeg omits the EXIF and XMP of an animated image.
        image_tags, xmp_packet = read_photo_capture_tags(path)
        dates = image_tags.dates + dates
    return CaptureTags(dates, normalize_tag_text(tags.get(_CONTENT_IDENTIFIER_TAG))), xmp_packet


def _read_mp4_xmp(path: Path) -> bytes:
    """Return the XMP packet of an MP4 or QuickTime file, or b"". FFmpeg omits it from the tags."""
    try:
        with path.open("rb") as file:
            return next(_iterate_xmp_packets(file, 0, path.stat().st_size, (b"moov", b"udta")), b"")
    except OSError, struct.error:
        return b""


def _iterate_xmp_packets(file: BinaryIO, offset: int, end: int, parent_types: tuple[bytes, ...]) -> Iterator[bytes]:
    """Yield the XMP of the boxes between `offset` and `end`, and of those nested along the path `parent_types`."""
    for _ in range(_MAX_SIBLING_BOXES):
        if offset + 8 > end:
            return
        file.seek(offset)
        size_bytes, box_type = struct.unpack(">I4s", file.read(8))
        if size_bytes == 1:
            [size_bytes] = struct.unpack(">Q", file.read(8))
        if size_bytes < 8:
            return
        offset += size_bytes
        if box_type in parent_types[:1]:
            yield from _iterate_xmp_packets(file, file.tell(), min(offset, end), parent_types[1:])
        elif box_type == b"XMP_" or (box_type == b"uuid" and file.read(16) == _XMP_BOX_UUID):
            yield file.read(min(max(offset - file.tell(), 0), _MAX_XMP_BYTES))


def get_video_timecode(tags: Mapping[str, str]) -> str | None:
    """Return the `timecode` tag if it is a well-formed SMPTE timecode."""
    timecode = tags.get("timecode", "")
    return timecode if re.fullmatch(r"\d\d:\d\d:\d\d[:;]\d{2,3}", timecode) else None


def parse_camcorder_date(codec_name: str, packet: memoryview) -> str:
    """Return the recording date in a DV or AVCHD packet, unvalidated, as "2003-04-05T06:07:08"; or "" if absent."""
    data = bytes(packet[:_MAX_SEARCHED_PACKET_BYTES])
    if codec_name == "dvvideo":
        packs = {pack[0]: pack[1:] for offset in _DV_PACK_OFFSETS if len(pack := data[offset : offset + 5]) == 5}
        if _DV_DATE_PACK_ID in packs and _DV_TIME_PACK_ID in packs:
            (_, day, month, year), (_, second, minute, hour) = packs[_DV_DATE_PACK_ID], packs[_DV_TIME_PACK_ID]
            century = 0x19 if year >= 0x70 else 0x20
            return _format_bcd_date(century, year, month & 0x1F, day & 0x3F, hour & 0x3F, minute & 0x7F, second & 0x7F)
    elif codec_name == "h264" and (match := _AVCHD_DATE_PATTERN.search(data.replace(b"\0\0\3", b"\0\0"))):
        return _format_bcd_date(*b"".join(match.groups()))
    return ""


def _list_photo_dates(image: Image.Image) -> list[DateCandidate]:
    def read_text(tag: ExifTags.Base, ifd: ExifTags.IFD | None = ExifTags.IFD.Exif) -> str:
        return normalize_tag_text(read_exif_tag(image, tag, ifd)) or ""

    utc_offset, dates = read_text(ExifTags.Base.OffsetTimeOriginal), []
    for origin, text in (
        (DateOrigin.EXIF, read_text(ExifTags.Base.DateTimeOriginal)),
        (DateOrigin.EXIF, read_text(ExifTags.Base.DateTimeOriginal, None)),  # TIFF/EP has it in IFD0.
        (DateOrigin.EXIF, read_text(ExifTags.Base.DateTimeDigitized)),
        (DateOrigin.CONTAINER, normalize_tag_text(image.info.get("Creation Time")) or ""),  # Of a PNG.
        (DateOrigin.MODIFICATION, read_text(ExifTags.Base.DateTime, None)),
    ):
        dates += parse_dates(origin, [text + utc_offset, text])[:1]
    return dates


def read_photo_date(image: Image.Image) -> str | None:
    """Return the capture date that the tags of `image` give, in ISO 8601, with its UTC offset if there is one."""
    return select_capture_date(_list_photo_dates(image))


def read_photo_capture_tags(path: Path) -> tuple[CaptureTags, bytes]:
    """Return the capture tags and the XMP packet of a photo. Raises `UnreadableError`."""
    try:
        with open_image(path) as image:
            tags = CaptureTags(_list_photo_dates(image), _read_content_identifier(image), _read_exposure_key(image))
            return tags, image.info.get("xmp") or b""
    except PILLOW_ERRORS as error:
        raise UnreadableError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from None


def _read_exposure_key(image: Image.Image) -> str | None:
    model = normalize_tag_text(read_exif_tag(image, ExifTags.Base.Model))
    time_tags = ExifTags.Base.DateTimeOriginal, ExifTags.Base.SubsecTimeOriginal
    date, fraction = (normalize_tag_text(read_exif_tag(image, tag, ExifTags.IFD.Exif)) or "" for tag in time_tags)
    return f"{model} {date}.{fraction.rstrip('0')}" if model and date else None


def _read_content_identifier(image: Image.Image) -> str | None:
    maker_note = read_exif_tag(image, ExifTags.Base.MakerNote, ExifTags.IFD.Exif)
    if not isinstance(maker_note, bytes) or not (match := _APPLE_MAKER_NOTE_PATTERN.match(maker_note)):
        return None
    length, offset = struct.unpack(">II", match[1])
    return normalize_tag_text(maker_note[offset : offset + length].decode(errors="replace"))


def is_camera_photo(image: Image.Image) -> bool:
    """Return whether `image` has an exposure time and an orientation, which scans and stripped copies lack."""
    exposure_time = read_exif_tag(image, ExifTags.Base.ExposureTime, ExifTags.IFD.Exif)
    return exposure_time is not None and read_exif_tag(image, ExifTags.Base.Orientation) is not None


def read_photo_title(image: Image.Image) -> str | None:
    """Return the EXIF XPTitle, or else the ImageDescription."""
    xp_title = read_exif_tag(image, ExifTags.Base.XPTitle)
    if isinstance(xp_title, bytes) and (title := normalize_tag_text(xp_title.decode("utf-16-le", "replace"))):
        return title
    description = read_exif_tag(image, ExifTags.Base.ImageDescription)
    if not isinstance(description, str):
        return None
    # Pillow decodes this tag as Latin-1, but applications write it as UTF-8.
    return normalize_tag_text(description.encode("latin-1").decode(errors="replace"))


def normalize_tag_text(value: object) -> str | None:
    """Return `value` as a single line that is encodable as UTF-8, or None if it is blank or not a string."""
    if not isinstance(value, str):
        return None
    return " ".join(replace_surrogates(value).replace("\0", " ").split()) or None


def _format_bcd_date(*bcd_bytes: int) -> str:
    """Format century, year, month, day, hour, minute and second, each one byte of binary-coded decimal."""
    return "{:02x}{:02x}-{:02x}-{:02x}T{:02x}:{:02x}:{:02x}".format(*bcd_bytes)
