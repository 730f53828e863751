"""The jobs of the playback worker. It keeps its latest videos open, so that the next segment needs no seek."""

from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from streamer.media.types import Size

if TYPE_CHECKING:
    from streamer.media.transcoding import SegmentTranscoder

_MAX_OPEN_VIDEOS = 3


class VideoVersion(NamedTuple):
    """Identifies the content of an indexed video."""

    path: Path
    size_bytes: int
    modified_ns: int
    size_px: Size
    duration_s: float


_transcoders: dict[VideoVersion, SegmentTranscoder] = {}  # Least recently used first.


def probe_native_type(path: Path) -> str | None:
    """Job: run `find_native_media_type`."""
    from streamer.media.transcoding import find_native_media_type

    return find_native_media_type(path)


def transcode_segment(video: VideoVersion, index: int) -> bytes:
    """Job: run `SegmentTranscoder.transcode_segment`. A transcoder that fails is discarded."""
    from streamer.media.transcoding import SegmentTranscoder

    transcoder = _transcoders.pop(video, None) or SegmentTranscoder(video.path, video.size_px, video.duration_s)
    try:
        segment = transcoder.transcode_segment(index)
    except Exception:
        transcoder.close()
        raise
    _transcoders[video] = transcoder
    if len(_transcoders) > _MAX_OPEN_VIDEOS:
        _transcoders.pop(next(iter(_transcoders))).close()
    return segment
