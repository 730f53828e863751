"""Detects video streams that show something other than the indexed one, such as the second lens of a camera."""

import contextlib
import itertools
from pathlib import Path

import av
import cv2
from av.container import InputContainer

from models.arrays import Pixels
from streamer.media.decoder import create_decoder
from streamer.media.demuxer import open_video
from streamer.media.frame import DecodedFrame, DisplayProperties
from streamer.media.video_streams import list_other_streams

_MAX_SEARCHED_PACKETS = 500
_COMPARED_GRID_SIZE = (16, 9)
_MAX_PROXY_DIFFERENCE = 10  # In levels of Y, U or V, in any cell of the grid.
_MIN_PROXY_CONTRAST = 32  # Two lenses may both start with a black frame, which then proves nothing.


def describe_unread_streams(path: str | Path) -> str | None:
    """Return the message that names the streams which are not indexed, or None. A proxy does not count."""
    with open_video(path) as (container, selected):
        streams = list_other_streams(container, selected)
        thumbnails = _decode_first_thumbnails(container, [selected, *streams]) if streams else {}
        labels = [
            f"{stream.index} ({stream.cctx.width}x{stream.cctx.height})"
            for stream in streams
            if stream.cctx.width == selected.cctx.width
            or not _is_same_picture(thumbnails.get(selected.index), thumbnails.get(stream.index))
        ]
        if not labels:
            return None
        return (
            f"only video stream {selected.index} is searched, not stream {', '.join(labels)}; "
            "to search a second lens or angle, copy its stream into a file of its own"
        )


def _decode_first_thumbnails(container: InputContainer, streams: list[av.VideoStream]) -> dict[int, Pixels]:
    """Return the YUV thumbnail of the first frame of each of `streams` that has a decodable one, by stream index."""
    decoders = {stream.index: create_decoder(stream) for stream in streams}
    thumbnails: dict[int, Pixels] = {}
    with contextlib.suppress(av.FFmpegError, IndexError):
        for packet in itertools.islice(container.demux(tuple(streams)), _MAX_SEARCHED_PACKETS):
            index = packet.stream_index
            if index not in thumbnails and (frames := decoders[index].decode(packet)):
                thumbnails[index] = DecodedFrame(frames[0], 0.0, DisplayProperties()).render_thumbnail()
            if len(thumbnails) == len(streams):
                break
    return thumbnails


def _is_same_picture(first: Pixels | None, second: Pixels | None) -> bool:
    if first is None or second is None or int(first[..., 0].max()) - int(first[..., 0].min()) < _MIN_PROXY_CONTRAST:
        return False
    grids = (cv2.resize(thumbnail, _COMPARED_GRID_SIZE, interpolation=cv2.INTER_AREA) for thumbnail in (first, second))
    return bool(cv2.absdiff(next(grids), next(grids)).max() <= _MAX_PROXY_DIFFERENCE)
