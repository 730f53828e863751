"""Probes a video file, and reads single frames from it."""

import contextlib
import math
from pathlib import Path

from streamer.media import metadata
from streamer.media.chunks import FILE_START, Keyframe, find_start_keyframe
from streamer.media.decoder import TIME_TOLERANCE_S, ChunkReader
from streamer.media.demuxer import Demuxer, open_video
from streamer.media.lenses import describe_unread_streams
from streamer.media.types import Frame, MediaInfo, Size


def probe_video(path: str | Path, size_px: Size | None = None, end_s: float | None = None) -> MediaInfo:
    """Return the metadata of a video. Raises the errors of `open_video`.

    Args:
        path: The video file.
        size_px: `ChunkReader.size_px`, if known. It avoids decoding a frame.
        end_s: `end_s` of the last chunk, if known. It avoids demuxing all of a file that has no index.
    """
    with open_video(path) as (container, stream):
        demuxer = Demuxer(container, stream)
        has_several_streams = len(container.streams.video) > 1
        tags = metadata.read_video_tags(container)
        packets = demuxer.read_packets()
        camcorder_date = ""
        if first_packet := next(packets, None):
            camcorder_date = metadata.parse_camcorder_date(stream.codec_context.name, memoryview(first_packet.packet))
        duration_s = demuxer.container_duration_s or end_s
        if not duration_s:
            duration_s = max((demuxer.demuxed_duration_s for _ in packets), default=demuxer.demuxed_duration_s)
    frame_rate = demuxer.frame_rate
    return MediaInfo(
        "video",
        *(size_px or _decode_frame(path, FILE_START, -math.inf).size_px),
        duration_s=round(duration_s, 6),
        frame_rate=f"{frame_rate.numerator}/{frame_rate.denominator}" if frame_rate else None,
        timecode=metadata.get_video_timecode(tags),
        captured_at=metadata.select_video_date(tags, camcorder_date),
        title=metadata.normalize_tag_text(tags.get("title")),
        corruption=describe_unread_streams(path) if has_several_streams else None,
    )


def read_frame(path: str | Path, time_s: float) -> Frame:
    """Return the frame that is displayed at `time_s`. A time outside the video gives its first or last frame."""
    with open_video(path) as (container, stream):
        keyframe = find_start_keyframe(Demuxer(container, stream), time_s)
    return _decode_frame(path, keyframe, time_s)


def _decode_frame(path: str | Path, keyframe: Keyframe, time_s: float) -> Frame:
    """Decode from `keyframe` up to `time_s`, or from the start of the file if `keyframe` yields no frame."""
    reader = ChunkReader(path, keyframe.to_open_ended_chunk(), every_frame=True)
    with contextlib.closing(iter(reader)) as frames:
        displayed_frame = next(frames, None)
        if displayed_frame is None:
            return _decode_frame(path, FILE_START, time_s)
        if displayed_frame.time_s < time_s:
            for frame in frames:
                if frame.time_s > time_s + TIME_TOLERANCE_S:
                    break
                displayed_frame = frame
    return displayed_frame
