"""SMPTE timecode, and the list of clips from which the EDL, OTIO and MP4 exports are written."""

import functools
import math
import re
from collections import defaultdict
from collections.abc import Callable, Hashable
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple, Self

from streamer.errors import NotFoundError
from streamer.export.output import ExportResult, MissingFiles
from streamer.export.selection import Selection, fetch_source
from streamer.files import replace_surrogates
from streamer.protocol.replies import Call, Source, TimeRange

START_TIMECODE = "01:00:00:00"  # The conventional start of a timeline in video editors.
_DEFAULT_FRAME_RATE = Fraction(25)
_STANDARD_FRAME_RATES = [Fraction(rate) for rate in (24, 25, 30, 50, 60, "24000/1001", "30000/1001", "60000/1001")]
_TITLE_TEMPLATE_BY_MODE = {"all": "{}", "any": "Any of {}", "only": "Only {}", "none": "Without {}"}


class Timebase(NamedTuple):
    """Converts between frame numbers and SMPTE timecode."""

    frame_rate: Fraction
    is_drop_frame: bool = False

    @classmethod
    def from_source(cls, frame_rate: Fraction, start_timecode: str | None) -> Self:
        """Return a drop-frame timebase if `start_timecode` has a semicolon and `frame_rate` supports it."""
        return cls(frame_rate, ";" in (start_timecode or "") and round(frame_rate) % 30 == 0)

    @property
    def _nominal_rate(self) -> int:
        return max(1, round(self.frame_rate))

    @property
    def _drop_count(self) -> int:
        """Timecodes skipped at the start of each minute except every tenth: 2 at 29.97 fps, 4 at 59.94 fps."""
        return self._nominal_rate // 15 if self.is_drop_frame else 0

    def parse_timecode(self, timecode: str) -> int:
        """Return the number of frames from 00:00:00:00 to `timecode`."""
        hours, minutes, seconds, frames = map(int, re.split("[:;]", timecode))
        minutes += 60 * hours
        return (60 * minutes + seconds) * self._nominal_rate + frames - self._drop_count * (minutes - minutes // 10)

    def format_timecode(self, frame_number: int) -> str:
        """The inverse of `parse_timecode`. Wraps at 24 hours."""
        frames_per_drop_minute = 60 * self._nominal_rate - self._drop_count
        ten_minute_count, remainder = divmod(frame_number, 10 * frames_per_drop_minute + self._drop_count)
        drop_minute_count = 9 * ten_minute_count + max(0, remainder - self._drop_count) // frames_per_drop_minute
        seconds, frames = divmod(frame_number + self._drop_count * drop_minute_count, self._nominal_rate)
        separator = ";" if self.is_drop_frame else ":"
        return f"{seconds // 3600 % 24:02}:{seconds // 60 % 60:02}:{seconds % 60:02}{separator}{frames:02}"


class MediaReference(NamedTuple):
    """The video file that a clip is cut from."""

    path: Path
    size_px: tuple[int, int]
    timebase: Timebase
    start_frame: int  # The file's start timecode, as a frame number.
    frame_count: int
    source_id: int = 0
    # These two are valid after `jobs.probe_media`.
    has_audio: bool = True
    first_frame_s: float = 0.0  # Positive if the audio starts first. An editor counts frames from here.

    @property
    def name(self) -> str:
        """The file name, encodable as UTF-8."""
        return replace_surrogates(self.path.name)


class Clip(NamedTuple):
    """One search result."""

    media: MediaReference
    frames: range  # From the start of the file, at the file's frame rate.
    people: list[str]
    range_s: tuple[float, float] = (0.0, math.inf)  # The half-open time range that `frames` was rounded from.

    @property
    def start_s(self) -> Fraction:
        """Exact time from the start of the file."""
        return self.frames.start / self.media.timebase.frame_rate

    @property
    def duration_s(self) -> Fraction:
        """Exact duration."""
        return len(self.frames) / self.media.timebase.frame_rate

    def replace_media(self, media: MediaReference) -> Clip:
        """Return this clip with the probed `media`, and its frames counted from `media.first_frame_s`."""
        start_s, end_s = (time_s - media.first_frame_s for time_s in self.range_s)
        frames = to_frame_range(start_s, end_s, media.timebase.frame_rate, media.frame_count)
        return self._replace(media=media, frames=frames)

    def count_frames(self, frame_rate: Fraction) -> int:
        """Return the length of the clip on a timeline with `frame_rate`, which is at least 1."""
        return max(1, round(self.duration_s * frame_rate))


class ClipList(NamedTuple):
    """The video results of a search, in order."""

    title: str
    clips: list[Clip]
    omitted_count: int  # Results in photos and streams.

    def find_dominant_value[Value: Hashable](self, get_value: Callable[[MediaReference], Value]) -> Value:
        """Return the result of `get_value` with the greatest total clip duration."""
        duration_by_value: dict[Value, Fraction] = defaultdict(Fraction)
        for clip in self.clips:
            duration_by_value[get_value(clip.media)] += clip.duration_s
        return max(duration_by_value, key=duration_by_value.__getitem__)

    def select_timebase(self) -> Timebase:
        """Return the dominant timebase of the clips, rounded to the nearest standard frame rate."""
        dominant = self.find_dominant_value(lambda media: media.timebase)
        frame_rate = min(_STANDARD_FRAME_RATES, key=lambda rate: abs(rate - dominant.frame_rate))
        return Timebase(frame_rate, dominant.is_drop_frame and frame_rate.denominator > 1)

    def build_result(self) -> ExportResult:
        """Return the summary of exporting every clip."""
        missing_files = MissingFiles()
        for clip in self.clips:
            missing_files.check_path(str(clip.media.path), "video")
        result = ExportResult(len(self.clips), "clip", notes=missing_files.build_notes())
        if self.omitted_count:
            result.notes.append(f"results left out because they are in photos or streams: {self.omitted_count}")
        return result


def build_clip_list(call: Call, selection: Selection) -> ClipList:
    """Run the search of `selection`. Opens no media file. Raises `NotFoundError` if no result is in a video."""
    get_media = functools.cache(lambda source_id: build_media_reference(fetch_source(call, source_id)))
    clips, omitted_count = [], 0
    for time_range in selection.find_ranges(call):
        if time_range["kind"] == "video":
            clips.append(_build_clip(get_media(time_range["source"]), time_range))
        else:
            omitted_count += 1
    if not clips:
        raise NotFoundError("the search has no results in any video, so there are no clips to export")
    title = _TITLE_TEMPLATE_BY_MODE[selection.mode].format(", ".join(selection.people or clips[0].people))
    return ClipList(title or "Search by photo", clips, omitted_count)


def build_media_reference(source: Source) -> MediaReference:
    """Describe the video `source`, without opening it."""
    timecode = source["timecode"]
    timebase = Timebase.from_source(Fraction(source["frame_rate"] or _DEFAULT_FRAME_RATE), timecode)
    return MediaReference(
        path=Path(source["path"]),
        size_px=(source["width_px"] or 0, source["height_px"] or 0),
        timebase=timebase,
        start_frame=timebase.parse_timecode(timecode) if timecode else 0,
        frame_count=max(1, round(source["duration_s"] * timebase.frame_rate)),
        source_id=source["id"],
    )


def to_frame_range(start_s: float, end_s: float, frame_rate: Fraction, frame_count: int) -> range:
    """Return the frames of a half-open time range: at least one, and all below `frame_count`."""
    start = min(max(0, round(start_s * frame_rate)), frame_count - 1)
    return range(start, max(start + 1, round(min(end_s * frame_rate, frame_count))))


def _build_clip(media: MediaReference, time_range: TimeRange) -> Clip:
    range_s = time_range["start_s"], time_range["end_s"]
    frames = to_frame_range(*range_s, media.timebase.frame_rate, media.frame_count)
    return Clip(media, frames, time_range["people"], range_s)
