"""Markers for the people in one whole video, from which the OTIO and EDL marker exports are written."""

from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

from streamer.export.selection import Selection
from streamer.export.timeline import Clip, ClipList, build_media_reference, to_frame_range
from streamer.protocol.replies import Appearance, Call


class Marker(NamedTuple):
    """One appearance of `person`. All markers of a person have the same `color`."""

    person: str
    frames: range
    color: str


def fetch_whole_video(call: Call, selection: Selection) -> tuple[ClipList, list[Appearance]]:
    """Return the video that `selection` names as a list of one clip, and its appearances in order of time."""
    source = selection.get_single_video(call)
    media, appearances = build_media_reference(source), selection.list_appearances(call, source["id"])
    people = sorted({appearance["person"] for appearance in appearances})
    return ClipList(media.name, [Clip(media, range(media.frame_count), people)], 0), appearances


def build_markers(
    clip: Clip, appearances: list[Appearance], frame_rate: Fraction, colors: Sequence[str]
) -> list[Marker]:
    """Return a marker for each of `appearances` in the whole video `clip`, with frames counted at `frame_rate`."""
    color_by_person = {person: colors[index % len(colors)] for index, person in enumerate(clip.people)}
    frame_count, origin_s = clip.count_frames(frame_rate), clip.media.first_frame_s
    return [
        Marker(
            row["person"],
            to_frame_range(row["start_s"] - origin_s, row["end_s"] - origin_s, frame_rate, frame_count),
            color_by_person[row["person"]],
        )
        for row in appearances
    ]
