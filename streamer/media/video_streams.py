"""Selects the video stream of a container as a player does, and finds the streams that show other pictures."""

import re

import av
from av.container import InputContainer
from av.stream import Disposition

from streamer.errors import UnreadableError
from streamer.media.types import MAX_VIDEO_PIXELS, NoVideoStreamError, check_image_size

_STILL_IMAGE_DISPOSITIONS = Disposition.attached_pic | Disposition.timed_thumbnails
_IMAGE_CODECS = ("mjpeg", "png", "bmp", "tiff")
# A stream that is shorter than this fraction of the longest one is a cover, a logo or a preview.
_MIN_DURATION_FRACTION = 0.1
_MAX_SLIDE_RATE = 0.5  # Frames per second. A stream of images at a lower rate holds chapter thumbnails.


def select_video_stream(container: InputContainer) -> av.VideoStream:
    """Return the default one of the moving streams, or else the largest; the first of equals.

    Raises:
        NoVideoStreamError: The file has only audio.
        UnreadableError: The file has no decodable video stream.
        LimitError: The frame size exceeds `MAX_VIDEO_PIXELS`.
    """
    streams = _list_moving_streams(container)
    if not streams:
        if container.streams.audio:
            raise NoVideoStreamError("the file has audio but no video stream")
        raise UnreadableError("the file has no video stream")
    decodable_streams = [stream for stream in streams if stream.codec_context is not None]
    if not decodable_streams:
        raise UnreadableError("there is no decoder for the file's video codec")
    stream = max(decodable_streams, key=_rank_stream)
    check_image_size(stream.cctx.width, stream.cctx.height, MAX_VIDEO_PIXELS)
    return stream


def list_other_streams(container: InputContainer, selected: av.VideoStream) -> list[av.VideoStream]:
    """Return the moving streams other than `selected`, except for alpha and depth channels, which are grayscale."""
    return [
        stream
        for stream in _list_moving_streams(container)
        if stream.index != selected.index
        and stream.codec_context is not None
        and stream.cctx.width
        and not (stream.cctx.pix_fmt or "").startswith("gray")
    ]


def _rank_stream(stream: av.VideoStream) -> tuple[bool, bool, int]:
    pixel_count = stream.cctx.width * stream.cctx.height
    return pixel_count > 0, bool(stream.disposition & Disposition.default), pixel_count


def _list_moving_streams(container: InputContainer) -> list[av.VideoStream]:
    """Return the video streams without cover art, and without still images unless there is nothing else."""
    streams = [stream for stream in container.streams.video if not stream.disposition & _STILL_IMAGE_DISPOSITIONS]
    streams = [stream for stream in streams if not _is_slide_stream(stream)] or streams
    min_duration_s = _MIN_DURATION_FRACTION * max((_get_duration_s(stream) or 0 for stream in streams), default=0)
    return [stream for stream in streams if (_get_duration_s(stream) or min_duration_s) >= min_duration_s]


def _is_slide_stream(stream: av.VideoStream) -> bool:
    is_image_codec = stream.codec_context is not None and stream.codec_context.name in _IMAGE_CODECS
    return stream.frames == 1 or (is_image_codec and float(stream.average_rate or 0) < _MAX_SLIDE_RATE)


def _get_duration_s(stream: av.VideoStream) -> float | None:
    # Matroska has only a tag. FFmpeg may give such a stream the duration of the container.
    if match := re.fullmatch(r"(\d+):(\d\d):(\d\d(?:\.\d+)?)", stream.metadata.get("DURATION", "")):
        return 3600 * int(match[1]) + 60 * int(match[2]) + float(match[3])
    return float(stream.duration * stream.time_base) if stream.duration and stream.time_base else None
