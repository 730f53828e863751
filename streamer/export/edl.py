"""CMX 3600 edit decision list export of search results, or of markers for DaVinci Resolve."""

from collections import defaultdict
from pathlib import Path
from typing import TextIO

from streamer.export.jobs import probe_media
from streamer.export.markers import build_markers, fetch_whole_video
from streamer.export.output import ExportResult, fetch_provenance
from streamer.export.selection import Selection
from streamer.export.timeline import START_TIMECODE, Clip, ClipList, Timebase, build_clip_list
from streamer.files import replace_surrogates
from streamer.protocol.replies import Call

MAX_STANDARD_EVENTS = 999
MAX_TITLE_CHARS = 70
_RESOLVE_COLORS = (
    "Blue", "Green", "Yellow", "Red", "Purple", "Cyan", "Pink", "Fuchsia",
    "Rose", "Lavender", "Sky", "Mint", "Lemon", "Sand", "Cocoa", "Cream",
)  # fmt: skip


def write_edl(call: Call, selection: Selection, output: TextIO) -> ExportResult:
    """Write the cut of a search, or the markers of one whole video."""
    return (_write_cut if selection.is_search else _write_markers)(call, selection, output)


def _write_markers(call: Call, selection: Selection, output: TextIO) -> ExportResult:
    """Write timeline markers for a timeline that starts with the video at `START_TIMECODE`."""
    clip_list, appearances = fetch_whole_video(call, selection)
    [clip], timebase = probe_media(clip_list).clips, clip_list.select_timebase()
    # Resolve copies comment lines into the notes of a marker, so the provenance is part of the title.
    _write_lines(output, f"TITLE: {clip_list.title} - {fetch_provenance(call)}", _format_frame_code_mode(timebase), "")
    origin, start = timebase.parse_timecode(START_TIMECODE), -1
    for event_number, marker in enumerate(build_markers(clip, appearances, timebase.frame_rate, _RESOLVE_COLORS), 1):
        start = max(start + 1, marker.frames.start)  # Resolve keeps only one marker per frame.
        timecodes = f"{timebase.format_timecode(origin + start)} {timebase.format_timecode(origin + start + 1)}"
        name, frame_count = marker.person.replace("|", "¦"), max(1, marker.frames.stop - start)
        event = f"{event_number:03}  001      V     C        {timecodes} {timecodes}  "
        _write_lines(output, event, f" |C:ResolveColor{marker.color} |M:{name} |D:{frame_count}", "")
    return ExportResult(len(appearances), "marker", notes=clip_list.build_result().notes)


def _assign_reels(clip_list: ClipList) -> dict[Path, str]:
    """Return the reel of each file. AX makes an editor match it by name, so files that share a name get their own."""
    paths_by_name: dict[str, list[Path]] = defaultdict(list)
    for path in dict.fromkeys(clip.media.path for clip in clip_list.clips):
        paths_by_name[path.name.casefold()].append(path)
    ambiguous_paths = (path for paths in paths_by_name.values() if len(paths) > 1 for path in paths)
    return defaultdict(lambda: "AX", {path: f"R{number:03}" for number, path in enumerate(ambiguous_paths, 1)})


def _write_cut(call: Call, selection: Selection, output: TextIO) -> ExportResult:
    """Write one event for each video result of the search, with no gaps between events."""
    clip_list = probe_media(build_clip_list(call, selection))
    reel_by_path = _assign_reels(clip_list)
    timebase = clip_list.select_timebase()
    frame_code_mode = _format_frame_code_mode(timebase)
    _write_lines(output, f"TITLE: {clip_list.title[:MAX_TITLE_CHARS]}", frame_code_mode, "")
    record_out = timebase.parse_timecode(START_TIMECODE)
    for event_number, clip in enumerate(clip_list.clips, 1):
        if (clip_mode := _format_frame_code_mode(clip.media.timebase)) != frame_code_mode:
            frame_code_mode = clip_mode
            _write_lines(output, frame_code_mode)
        record_in, record_out = record_out, record_out + clip.count_frames(timebase.frame_rate)
        record_timecodes = f"{timebase.format_timecode(record_in)} {timebase.format_timecode(record_out)}"
        _write_event(output, event_number, clip, reel_by_path[clip.media.path], record_timecodes)
    _write_lines(output, f"* {fetch_provenance(call)}")

    result = clip_list.build_result()
    if result.count > MAX_STANDARD_EVENTS:
        result.notes.append(f"some programs read only {MAX_STANDARD_EVENTS} events of an EDL; otio has no limit")
    if any(clip.media.timebase.frame_rate != timebase.frame_rate for clip in clip_list.clips):
        result.notes.append(f"an EDL states no frame rate: import this one at {float(timebase.frame_rate):.5g} fps")
    return result


def _format_frame_code_mode(timebase: Timebase) -> str:
    return "FCM: DROP FRAME" if timebase.is_drop_frame else "FCM: NON-DROP FRAME"


def _write_event(output: TextIO, event_number: int, clip: Clip, reel: str, record_timecodes: str) -> None:
    media = clip.media
    source_in = media.timebase.format_timecode(media.start_frame + clip.frames.start)
    source_out = media.timebase.format_timecode(media.start_frame + clip.frames.stop)
    channels = "AA/V" if media.has_audio else "V"
    event = f"{event_number:03}  {reel:<8} {channels:<5} C        {source_in} {source_out} {record_timecodes}"
    comments = [f"* COMMENT: {', '.join(clip.people)}"] if clip.people else []
    comments += [] if media.path.exists() else ["* MISSING FILE"]
    _write_lines(output, event, f"* FROM CLIP NAME: {media.name}", f"* FROM CLIP: {media.path}", *comments, "")


def _write_lines(output: TextIO, *lines: str) -> None:
    """Write `lines` with CRLF endings. Line breaks inside them become spaces, so a file name cannot start an event."""
    output.writelines(" ".join(replace_surrogates(line).splitlines()) + "\r\n" for line in lines)
