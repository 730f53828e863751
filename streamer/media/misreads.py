"""The worker job that tells from a file's header whether release 0.2.0 misread it. Importing it loads no decoder."""

from pathlib import Path
from typing import NamedTuple

from streamer.errors import CastlistError, is_resource_error
from streamer.media.types import MediaKind


class Misread(NamedTuple):
    """How a file was misread. All fields are false if it was not.

    Attributes:
        is_incomplete: Pages, frames or resolution were missed.
        is_other_stream: A video stream was indexed that is no longer the selected one.
        unread_streams: The result of `describe_unread_streams`.
    """

    is_incomplete: bool = False
    is_other_stream: bool = False
    unread_streams: str | None = None


def detect_misread(path: Path, indexed_kind: MediaKind) -> Misread:
    """Compare how the file at `path`, which was indexed as `indexed_kind`, is read now with how it was read then."""
    from av.stream import Disposition

    from streamer.media.demuxer import open_video
    from streamer.media.dvd import is_split_title
    from streamer.media.image_io import PILLOW_ERRORS, list_pages, open_image
    from streamer.media.lenses import describe_unread_streams
    from streamer.media.photo import detect_media_kind

    try:
        if detect_media_kind(path) != indexed_kind or is_split_title(path):
            return Misread(is_incomplete=True)
        if indexed_kind == "photo":
            with open_image(path) as image:
                return Misread(is_incomplete=image.format == "RAW" or list_pages(image) != [image.tell()])
        with open_video(path) as (container, selected):
            excluded = Disposition.attached_pic | Disposition.timed_thumbnails
            streams = [
                item for item in container.streams.video if item.codec_context and not item.disposition & excluded
            ]
            if max(streams, key=lambda stream: stream.cctx.width * stream.cctx.height).index != selected.index:
                return Misread(is_other_stream=True)
        return Misread(unread_streams=describe_unread_streams(path) if len(streams) > 1 else None)
    except (CastlistError, *PILLOW_ERRORS) as error:
        if is_resource_error(error):
            raise
        return Misread()  # A scan would fail, whereas the existing tracks are of use.
