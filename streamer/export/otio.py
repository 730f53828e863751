"""OpenTimelineIO export of search results or markers, written as the JSON of the OTIO file format specification."""

import json
from fractions import Fraction
from typing import TextIO

from streamer.export.jobs import probe_media
from streamer.export.markers import Marker, build_markers, fetch_whole_video
from streamer.export.output import ExportResult, fetch_provenance
from streamer.export.selection import Selection
from streamer.export.timeline import START_TIMECODE, Clip, MediaReference, build_clip_list
from streamer.protocol.replies import Call

type OtioObject = dict[str, object]
_MEDIA_REFERENCE_KEY = "DEFAULT_MEDIA"
_MARKER_COLORS = ("BLUE", "GREEN", "YELLOW", "RED", "PURPLE", "CYAN", "PINK", "ORANGE", "MAGENTA")


def write_otio(call: Call, selection: Selection, output: TextIO) -> ExportResult:
    """Write a timeline with one clip for each video result of a search, or with one whole video and its markers."""
    clip_list, appearances = (
        (build_clip_list(call, selection), []) if selection.is_search else fetch_whole_video(call, selection)
    )
    clip_list = probe_media(clip_list)
    timebase, result = clip_list.select_timebase(), clip_list.build_result()
    video_items = [_build_clip(clip) for clip in clip_list.clips]
    if not selection.is_search:
        [clip] = clip_list.clips
        markers = build_markers(clip, appearances, clip.media.timebase.frame_rate, _MARKER_COLORS)
        video_items[0]["markers"] = [_build_marker(marker, clip.media) for marker in markers]
        result.count, result.unit = len(markers), "marker"
    audio_items = [_build_clip(clip) if clip.media.has_audio else _build_gap(clip) for clip in clip_list.clips]
    tracks = [
        _build_item("Track.1", "V1", children=video_items, kind="Video"),
        _build_item("Track.1", "A1", children=audio_items, kind="Audio"),
    ]
    timeline = {
        "OTIO_SCHEMA": "Timeline.1",
        "metadata": {"castlist": fetch_provenance(call)._asdict()},
        "name": clip_list.title,
        "global_start_time": _build_rational_time(timebase.parse_timecode(START_TIMECODE), timebase.frame_rate),
        "tracks": _build_item("Stack.1", "tracks", children=tracks),
    }
    output.write(json.dumps(timeline, indent=4, ensure_ascii=False) + "\n")
    return result


def _build_clip(clip: Clip) -> OtioObject:
    media, frame_rate = clip.media, clip.media.timebase.frame_rate
    media_reference = {
        "OTIO_SCHEMA": "ExternalReference.1",
        "metadata": {},
        "name": "",
        "available_range": _build_time_range(media.start_frame, media.frame_count, frame_rate),
        "available_image_bounds": None,
        "target_url": media.path.as_uri(),
    }
    return _build_item(
        "Clip.2",
        media.name,
        metadata={"castlist": {"people": clip.people, "missing": not media.path.exists()}},
        source_range=_build_time_range(media.start_frame + clip.frames.start, len(clip.frames), frame_rate),
        media_references={_MEDIA_REFERENCE_KEY: media_reference},
        active_media_reference_key=_MEDIA_REFERENCE_KEY,
    )


def _build_marker(marker: Marker, media: MediaReference) -> OtioObject:
    start_frame, frame_rate = media.start_frame + marker.frames.start, media.timebase.frame_rate
    return {
        "OTIO_SCHEMA": "Marker.2",
        "metadata": {},
        "name": marker.person,
        "color": marker.color,
        "marked_range": _build_time_range(start_frame, len(marker.frames), frame_rate),
        "comment": "",
    }


def _build_gap(clip: Clip) -> OtioObject:
    return _build_item("Gap.1", "", source_range=_build_time_range(0, len(clip.frames), clip.media.timebase.frame_rate))


def _build_item(schema: str, name: str, **fields: object) -> OtioObject:
    """Return an object whose `schema` derives from Item. `fields` extend and override the defaults of Item."""
    return {
        "OTIO_SCHEMA": schema,
        "metadata": {},
        "name": name,
        "source_range": None,
        "effects": [],
        "markers": [],
        "enabled": True,
        "color": None,
        **fields,
    }


def _build_time_range(start_frame: int, frame_count: int, frame_rate: Fraction) -> OtioObject:
    return {
        "OTIO_SCHEMA": "TimeRange.1",
        "duration": _build_rational_time(frame_count, frame_rate),
        "start_time": _build_rational_time(start_frame, frame_rate),
    }


def _build_rational_time(frame_count: int, frame_rate: Fraction) -> OtioObject:
    return {"OTIO_SCHEMA": "RationalTime.1", "rate": float(frame_rate), "value": float(frame_count)}
