"""Encodes frames and audio samples as H.264 and AAC."""

from fractions import Fraction
from typing import Any

import av
import numpy as np
from av.container import OutputContainer
from av.video.frame import PictureType
from av.video.reformatter import ColorRange, Colorspace, Interpolation, VideoReformatter

from models.arrays import Pixels
from streamer.media.frame import DecodedFrame
from streamer.media.playback import SAMPLE_RATE, AudioSamples
from streamer.media.types import Size

AAC_FRAME_SAMPLES = 1024
VIDEO_TIME_BASE = Fraction(1, 90_000)
_BT709 = 1  # In ITU-T H.273, for the matrix, the primaries and the transfer function.

type Packets = list[av.Packet[Any]]


def fit_size(size_px: Size, max_side_px: int) -> Size:
    """Return `size_px`, limited to `max_side_px` and rounded to even numbers."""
    scale = min(1.0, max_side_px / max(size_px))
    return max(2, round(size_px[0] * scale / 2) * 2), max(2, round(size_px[1] * scale / 2) * 2)


class Mp4Encoder:
    """Adds a BT.709 video stream and a stereo audio stream to `container`. The caller muxes the returned packets.

    Args:
        container: The output.
        size_px: Even width and height of the video.
        frame_rate: The nominal frame rate.
        options: Options of libx264.
        time_base: The unit of the video timestamps.
        has_audio: If False, there is no audio stream.
    """

    def __init__(
        self,
        container: OutputContainer,
        size_px: Size,
        frame_rate: Fraction,
        options: dict[str, str],
        time_base: Fraction,
        *,
        has_audio: bool = True,
    ) -> None:
        self._size_px, self._time_base = size_px, time_base
        self._reformatter = VideoReformatter()
        self._video_stream = container.add_stream("libx264", frame_rate, options)
        context = self._video_stream.codec_context
        context.width, context.height = size_px
        context.pix_fmt, context.time_base = "yuv420p", time_base
        context.colorspace = context.color_primaries = context.color_trc = _BT709
        context.thread_type = "AUTO"
        self._audio_stream = (
            container.add_stream("aac", SAMPLE_RATE, layout="stereo", bit_rate=160_000) if has_audio else None
        )

    def encode_frame(self, frame: DecodedFrame, pts: int) -> Packets:
        """Encode `frame` upright and in SDR, letterboxed if its aspect ratio differs by more than rounding."""
        width_px, height_px = self._size_px
        relative_aspect = width_px * frame.size_px[1] / (height_px * frame.size_px[0])
        if abs(relative_aspect - 1) * min(self._size_px) < 2 and (av_frame := frame.get_passthrough_frame()):
            scaled = self._reformatter.reformat(
                av_frame, width_px, height_px, "yuv420p", interpolation=Interpolation.AREA
            )
            return self._encode_video(scaled, pts)
        width, height = max(1.0, relative_aspect), max(1.0, 1 / relative_aspect)
        box = ((1 - width) / 2, (1 - height) / 2, width, height)
        return self.encode_image(frame.render_region(box, self._size_px), pts)

    def encode_image(self, bgr: Pixels, pts: int) -> Packets:
        """Encode a (height, width, 3) image of the output size."""
        av_frame = self._reformatter.reformat(
            av.VideoFrame.from_numpy_buffer(bgr, "bgr24"),
            format="yuv420p",
            dst_colorspace=Colorspace.ITU709,
            dst_color_range=ColorRange.MPEG,
        )
        return self._encode_video(av_frame, pts)

    def encode_audio(self, samples: AudioSamples, sample_index: int) -> Packets:
        """Encode `samples`, which start at `sample_index`."""
        assert self._audio_stream is not None
        av_frame = av.AudioFrame.from_ndarray(np.clip(samples, -1, 1), "fltp", "stereo")
        av_frame.sample_rate, av_frame.time_base, av_frame.pts = SAMPLE_RATE, Fraction(1, SAMPLE_RATE), sample_index
        return self._audio_stream.encode(av_frame)

    def flush(self) -> Packets:
        """Return the packets that the encoders have delayed."""
        return [*self._video_stream.encode(None), *(self._audio_stream.encode(None) if self._audio_stream else [])]

    def _encode_video(self, av_frame: av.VideoFrame, pts: int) -> Packets:
        av_frame.pts, av_frame.time_base = pts, self._time_base
        av_frame.pict_type = PictureType.NONE  # Otherwise the encoder reuses the source's frame type.
        return self._video_stream.encode(av_frame)
