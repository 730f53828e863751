"""The second pass of a redaction: covers and encodes every frame at its own timestamp, with the audio."""

import itertools
from contextlib import closing
from fractions import Fraction
from pathlib import Path

import av

from streamer.errors import StorageError
from streamer.export.face_redaction.masking import cover_regions
from streamer.export.face_redaction.regions import CoverSchedule
from streamer.media.decoder import ChunkReader
from streamer.media.demuxer import open_video
from streamer.media.encoding import AAC_FRAME_SAMPLES, VIDEO_TIME_BASE, Mp4Encoder, fit_size
from streamer.media.playback import SAMPLE_RATE, MediaPlayer
from streamer.media.types import FULL_FRAME_BOX, Chunk
from streamer.protocol.replies import Source

_MAX_SIDE_PX = 8192
_ENCODER_OPTIONS = {"preset": "veryfast", "crf": "18"}


def encode_redacted_video(
    source: Source, chunks: list[Chunk], schedule: CoverSchedule, output_path: Path, comment: str
) -> None:
    """Write `chunks` of `source` to `output_path` as MP4, with the tag `comment` and none of the source's metadata.

    Raises:
        StorageError: The output cannot be written.
    """
    path, frame_rate = Path(source["path"]), Fraction(source["frame_rate"] or 25)
    size_px = fit_size((source["width_px"] or 2, source["height_px"] or 2), _MAX_SIDE_PX)
    with open_video(path) as (input_container, _):
        has_audio = bool(input_container.streams.audio)
    try:
        with (
            av.open(f"file:{output_path}", "w", "mp4", {"movflags": "+faststart"}) as container,
            closing(MediaPlayer(path)) as player,
            closing(player.read_audio(0.0, itertools.repeat(AAC_FRAME_SAMPLES))) as audio_blocks,
        ):
            container.metadata["comment"] = comment
            encoder = Mp4Encoder(container, size_px, frame_rate, _ENCODER_OPTIONS, VIDEO_TIME_BASE, has_audio=has_audio)
            sample_count, last_pts = 0, -1

            def encode_audio_until(time_s: float) -> None:
                nonlocal sample_count
                while has_audio and sample_count < (end_sample := round(time_s * SAMPLE_RATE)):
                    samples = next(audio_blocks)[:, : None if time_s < end_s else end_sample - sample_count]
                    container.mux(encoder.encode_audio(samples, sample_count))
                    sample_count += samples.shape[1]

            end_s = source["duration_s"]
            for frame in itertools.chain.from_iterable(ChunkReader(path, chunk, every_frame=True) for chunk in chunks):
                image = cover_regions(frame.render_region(FULL_FRAME_BOX, size_px), schedule.get_regions(frame.time_s))
                last_pts = max(last_pts + 1, round(frame.time_s / VIDEO_TIME_BASE))
                container.mux(encoder.encode_image(image, last_pts))
                encode_audio_until(min(frame.time_s, end_s))
            encode_audio_until(end_s)
            container.mux(encoder.flush())
    except OSError as error:
        raise StorageError(f"cannot write the redacted video in {output_path.parent}: {error.strerror}") from None
