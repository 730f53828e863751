"""The worker jobs that read a video's speaker labels and chapters. Importing this module does not load FFmpeg."""

import itertools
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from streamer.errors import CastlistError
from streamer.hints.speakers import find_speakers, find_undecodable_label
from streamer.hints.subtitle_files import find_subtitle_files
from streamer.hints.texts import HintText, TextType, build_chapter_texts
from streamer.media.provenance import is_own_export

if TYPE_CHECKING:
    from streamer.media.subtitles import Cue

log = logging.getLogger(__name__)


class TimedTexts(NamedTuple):
    """Texts with time ranges, and one message for each file or label that could not be read."""

    texts: list[HintText]
    errors: list[str]

    def log_errors(self) -> None:
        """Log `errors` in the calling process. A worker's log may be on another machine."""
        for message in self.errors:
            log.warning("skipping subtitles: %s", message)


def read_sidecar_speakers(video_path: Path) -> TimedTexts:
    """Read the speaker labels in the subtitle files of a video. castlist's own exports hold only its predictions."""
    from streamer.media.subtitles import read_subtitle_file

    result = TimedTexts([], [])
    for path in itertools.filterfalse(is_own_export, find_subtitle_files(str(video_path))):
        try:
            _add_speakers(result, path, read_subtitle_file(path))
        except CastlistError as error:
            result.errors.append(str(error))
    return result


def read_embedded_texts(video_path: Path) -> TimedTexts:
    """Read the chapter titles of a video, and the speaker labels in its subtitle streams.

    Raises:
        CastlistError: The video cannot be opened.
    """
    from streamer.media.subtitles import read_video_cues

    subtitle_streams, chapters = read_video_cues(video_path)
    result = TimedTexts(build_chapter_texts(video_path, [(cue.text, (cue.start_s, cue.end_s)) for cue in chapters]), [])
    for cues in subtitle_streams:
        _add_speakers(result, video_path, cues)
    return result


def _add_speakers(result: TimedTexts, path: Path, cues: Sequence[Cue]) -> None:
    for name, time_ranges, is_uncertain in find_speakers(cues):
        text_type = TextType.UNCERTAIN_SPEAKER if is_uncertain else TextType.SPEAKER
        result.texts.append(HintText(text_type, str(path), name, time_ranges))
    if label := find_undecodable_label(cues):
        result.errors.append(f"{path}: the label {label!r} and others like it are not UTF-8; save the file as UTF-8")
