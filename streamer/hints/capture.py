"""Reads what identifies the capture of a file: its dates, and the identifier of a Live Photo."""

import contextlib
import logging
import re
from pathlib import Path

from streamer.errors import CastlistError
from streamer.hints import xmp
from streamer.hints.person_tags import extract_person_tags
from streamer.hints.takeout import find_takeout_sidecar, read_takeout_dates
from streamer.hints.xmp import Element
from streamer.media.dates import DateCandidate, DateOrigin, parse_dates, parse_file_name_date
from streamer.media.types import CaptureTags

log = logging.getLogger(__name__)

_XMP_CAPTURE_PROPERTIES = ("exif:DateTimeOriginal", "photoshop:DateCreated", "xmp:CreateDate", "exif:DateTimeDigitized")


def _list_xmp_dates(root: Element, origin: DateOrigin) -> list[DateCandidate]:
    texts = [xmp.get_property_text(root, name) for name in _XMP_CAPTURE_PROPERTIES]
    # XMP allows a year or a month alone, which is common for scans.
    texts = [f"{text}-01-01"[:10] if re.fullmatch(r"\d{4}(-\d\d)?", text) else text for text in texts]
    modified_text = xmp.get_property_text(root, "xmp:ModifyDate")
    return parse_dates(origin, texts) + parse_dates(DateOrigin.MODIFICATION, [modified_text])


def read_capture_tags(path: Path, kind: str) -> CaptureTags:
    """Read the tags inside the photo or video `path`, without decoding it. Run this in a worker.

    Raises:
        CastlistError: The file cannot be opened.
    """
    from streamer.media.metadata import read_photo_capture_tags, read_video_capture_tags

    tags, xmp_packet = read_photo_capture_tags(path) if kind == "photo" else read_video_capture_tags(path)
    if xmp_packet := xmp_packet.strip(xmp.PACKET_PADDING):
        with contextlib.suppress(CastlistError):
            root = xmp.parse_xmp(xmp_packet, path)
            names, keywords = extract_person_tags(root)
            dates = tags.dates + _list_xmp_dates(root, DateOrigin.XMP)
            return tags._replace(dates=dates, person_names=names, keywords=keywords)
    return tags


def read_external_dates(path: str) -> list[DateCandidate]:
    """Return the dates in the sidecars and in the name of the media file `path`. Unreadable sidecars are logged."""
    dates = parse_file_name_date(Path(path).name)
    try:
        if (root := xmp.read_xmp_sidecar(Path(path))) is not None and xmp.is_sidecar_of(root, Path(path)):
            dates += _list_xmp_dates(root, DateOrigin.XMP_SIDECAR)
    except CastlistError as error:
        log.warning("skipping the dates of a sidecar: %s", error)
    try:
        if takeout_path := find_takeout_sidecar(path):
            dates += read_takeout_dates(takeout_path)
    except CastlistError as error:
        log.warning("skipping the dates of a sidecar: %s", error)
    return dates
