"""WebVTT and SRT exports of the names of the people who are visible in one video, or in the cut of a search."""

import html
import itertools
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple, TextIO

import numpy as np

from streamer.export.output import ExportResult, MissingFiles, fetch_provenance
from streamer.export.selection import Selection
from streamer.export.timeline import ClipList, build_clip_list
from streamer.protocol.replies import Call

# SRT has no escape syntax, and players parse these characters as markup.
_SRT_SUBSTITUTIONS = str.maketrans("<>{}\\", "‹›｛｝＼")


class Cue(NamedTuple):
    """One subtitle."""

    start_ms: int
    end_ms: int
    text: str


def write_vtt(call: Call, selection: Selection, output: TextIO) -> ExportResult:
    """Write WebVTT for the video or the search that `selection` names."""
    cues, notes = _fetch_cues(call, selection)
    output.write(f"WEBVTT\n\nNOTE {html.escape(str(fetch_provenance(call)))}\n\n")
    for cue in cues:
        output.write(f"{_format_timing(cue, '.')}\n{html.escape(cue.text, quote=False)}\n\n")
    return ExportResult(len(cues), "cue", notes=notes)


def write_srt(call: Call, selection: Selection, output: TextIO) -> ExportResult:
    """Write SRT for the video or the search that `selection` names."""
    cues, notes = _fetch_cues(call, selection)
    for cue_number, cue in enumerate(cues, 1):
        output.write(f"{cue_number}\n{_format_timing(cue, ',')}\n{cue.text.translate(_SRT_SUBSTITUTIONS)}\n\n")
    return ExportResult(len(cues), "cue", notes=notes)


def build_cues(spans: Iterable[Cue]) -> list[Cue]:
    """Convert `spans`, each with one name, to sorted, disjoint cues: one while the same people are visible."""
    changes = sorted(change for start_ms, end_ms, name in spans for change in ((start_ms, name, 1), (end_ms, name, -1)))
    span_counts = Counter[str]()
    cues: list[Cue] = []
    for (start_ms, name, step), (end_ms, _, _) in itertools.pairwise(changes):
        span_counts[name] += step
        if end_ms > start_ms and (text := ", ".join(sorted(+span_counts))):
            is_continuation = bool(cues) and cues[-1][1:] == (start_ms, text)
            cues.append(Cue(cues.pop().start_ms if is_continuation else start_ms, end_ms, text))
    return cues


def _fetch_cues(call: Call, selection: Selection) -> tuple[list[Cue], list[str]]:
    """Return the cues, and the notes for the user."""
    if selection.is_search:
        clip_list = build_clip_list(call, selection)
        return build_cues(_iterate_cut_spans(call, selection, clip_list)), clip_list.build_result().notes
    source, missing_files = selection.get_single_video(call), MissingFiles()
    missing_files.check_path(source["path"], source["kind"])
    return build_cues(_list_source_spans(call, selection, source["id"])), missing_files.build_notes()


def _list_source_spans(call: Call, selection: Selection, source_id: int) -> list[Cue]:
    return [
        Cue(round(row["start_s"] * 1000), round(row["end_s"] * 1000), row["person"])
        for row in selection.list_appearances(call, source_id)
    ]


def _iterate_cut_spans(call: Call, selection: Selection, clip_list: ClipList) -> Iterator[Cue]:
    """Yield the appearances inside each clip, at their times in the MP4 export, which omits missing files."""
    frame_rate, frame_count = clip_list.select_timebase().frame_rate, 0
    for media, clips in itertools.groupby(clip_list.clips, key=lambda clip: clip.media):
        if not media.path.exists():
            continue
        spans = _list_source_spans(call, selection, media.source_id)
        times_ms = np.array([span[:2] for span in spans]).reshape(-1, 2)
        for clip in clips:
            range_ms = np.round(np.multiply(clip.range_s, 1000))
            record_frames = frame_count, frame_count + clip.count_frames(frame_rate)
            record_ms = [float(frame * 1000 / frame_rate) for frame in record_frames]
            for index in np.flatnonzero((times_ms[:, 0] < range_ms[1]) & (times_ms[:, 1] > range_ms[0])):
                start_ms, end_ms = np.interp(times_ms[index], range_ms, record_ms).tolist()
                yield Cue(round(start_ms), round(end_ms), spans[index].text)
            frame_count = record_frames[1]


def _format_timing(cue: Cue, decimal_separator: str) -> str:
    return " --> ".join(
        f"{ms // 3_600_000:02}:{ms // 60_000 % 60:02}:{ms // 1000 % 60:02}{decimal_separator}{ms % 1000:03}"
        for ms in (cue.start_ms, cue.end_ms)
    )
