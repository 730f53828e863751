"""Encodes a clip list as one H.264 and AAC video. Imported only in the export's worker process."""

import itertools
from contextlib import closing
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from av.container import OutputContainer

from streamer.errors import StorageError, UnreadableError
from streamer.export.output import ExportResult
from streamer.export.timeline import Clip, ClipList
from streamer.media.encoding import Mp4Encoder, fit_size
from streamer.media.playback import SAMPLE_RATE, MediaPlayer
from streamer.media.provenance import mark_exported_media
from streamer.media.types import Size

MAX_SIDE_PX = 1920
FADE_SAMPLES = SAMPLE_RATE // 200  # Without a fade, each cut causes a click.
_RANGE_ROUNDING_S = 0.00075  # The times of a range are rounded to milliseconds.


def encode_clip_list(clip_list: ClipList, output_path: Path, comment: str = "") -> ExportResult:
    """Write the clips to `output_path` as MP4, with the tag `comment`. An unreadable source is skipped and reported.

    Raises:
        UnreadableError: No source is readable.
        StorageError: The output cannot be written.
    """
    try:
        with av.open(f"file:{output_path}", "w", "mp4", {"movflags": "+faststart"}) as container:
            container.metadata["comment"] = comment
            result = _encode_clips(clip_list, container)
        mark_exported_media(output_path)
    except OSError as error:
        raise StorageError(f"cannot write the mp4 export in {output_path.parent}: {error.strerror}") from None
    return result


def _encode_clips(clip_list: ClipList, container: OutputContainer) -> ExportResult:
    result = clip_list.build_result()
    result.count = 0
    container.metadata["title"] = clip_list.title
    size_px = fit_size(clip_list.find_dominant_value(lambda media: media.size_px), MAX_SIDE_PX)
    encoder = _ClipEncoder(container, size_px, clip_list.select_timebase().frame_rate)
    for media, clips in itertools.groupby(clip_list.clips, key=lambda clip: clip.media):
        try:
            with closing(MediaPlayer(media.path)) as player:
                for clip in clips:
                    encoder.encode_clip(player, clip)
                    result.count += 1
        except UnreadableError as error:
            result.problems.append(f"{media.path}: {error}")
    if not result.count:
        raise UnreadableError(result.problems[0])
    encoder.flush()
    return result


class _ClipEncoder:
    """Appends clips to `container`. One frame counter gives both streams their timestamps, so audio cannot drift."""

    def __init__(self, container: OutputContainer, size_px: Size, frame_rate: Fraction) -> None:
        self._container, self._frame_rate = container, frame_rate
        self._frame_count = 0
        self._encoder = Mp4Encoder(container, size_px, frame_rate, {"preset": "veryfast", "crf": "20"}, 1 / frame_rate)

    def encode_clip(self, player: MediaPlayer, clip: Clip) -> None:
        frame_count = clip.count_frames(self._frame_rate)
        sample_indices = [self._to_sample_index(self._frame_count + index) for index in range(frame_count + 1)]
        # The half-frame offset keeps a rounded timestamp from selecting the last frame of the previous shot.
        first_time_s = clip.start_s + 1 / (2 * max(self._frame_rate, clip.media.timebase.frame_rate))
        # Whatever the frame rates and offsets, no frame outside the range is read: it may show an excluded person.
        min_time_s, max_time_s = clip.range_s[0] + _RANGE_ROUNDING_S, clip.range_s[1] - _RANGE_ROUNDING_S
        with closing(player.read_audio(float(clip.start_s), np.diff(sample_indices).tolist())) as audio_blocks:
            for index, samples in enumerate(audio_blocks):
                time_s = float(first_time_s + index / self._frame_rate)
                frame = player.read_frame(max(min_time_s, min(time_s, max_time_s)))
                if index == 0:
                    samples[:, :FADE_SAMPLES] *= np.linspace(0, 1, FADE_SAMPLES)
                if index == frame_count - 1:
                    samples[:, -FADE_SAMPLES:] *= np.linspace(1, 0, FADE_SAMPLES)
                self._container.mux(self._encoder.encode_frame(frame, self._frame_count))
                self._container.mux(self._encoder.encode_audio(samples, sample_indices[index]))
                self._frame_count += 1

    def flush(self) -> None:
        self._container.mux(self._encoder.flush())

    def _to_sample_index(self, frame_index: int) -> int:
        return round(frame_index * SAMPLE_RATE / self._frame_rate)
