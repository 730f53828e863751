"""Videos for audio-video sync tests: numbered frames, and a beep at the start of each second."""

from fractions import Fraction

import av
import numpy as np

from tests.support.media_factory import FAST_ENCODER_OPTIONS, generate_numbered_images, to_av_frame

BEEP_DURATION_S = 0.1


def write_beep_video(
    path,
    duration_s,
    *,
    rate=25,
    size_px=(160, 96),
    start=0,
    codecs=("libx264", "aac"),
    sample_rate=44_100,
    layout="mono",
    audio_start_s=0,
    timecode=None,
    rotation_degrees=0,
    images=None,
    muxer_options=(),
):
    """Write the video and return `path`.

    `start` is the number of the first frame. `codecs` names the video codec and, optionally, the audio codec.
    `rotation_degrees` is 0 or 90, and `size_px` is the size after that rotation. `images` replace the numbered frames.
    """
    rate = Fraction(rate)
    with av.open(str(path), "w", options=dict(muxer_options)) as container:
        if timecode:
            container.metadata["timecode"] = timecode
        video_stream = container.add_stream(codecs[0], rate, {**FAST_ENCODER_OPTIONS.get(codecs[0], {}), "g": "25"})
        video_stream.cctx.width, video_stream.cctx.height = size_px[::-1] if rotation_degrees else size_px
        video_stream.codec_context.thread_count = 1
        if rotation_degrees:
            video_stream.set_display_rotation(rotation_degrees)
        audio_stream = container.add_stream(codecs[1], sample_rate, layout=layout) if codecs[1:] else None
        for index, image in enumerate(images or generate_numbered_images(round(duration_s * rate), size_px, start)):
            frame = to_av_frame(np.rot90(image, -rotation_degrees // 90), "yuv420p")
            frame.pts, frame.time_base = index, 1 / rate
            container.mux(video_stream.encode(frame))
            if audio_stream and index / rate >= audio_start_s:
                start_sample, stop_sample = round(index * sample_rate / rate), round((index + 1) * sample_rate / rate)
                container.mux(audio_stream.encode(_create_audio_frame(start_sample, stop_sample, sample_rate)))
        container.mux(video_stream.encode() + (audio_stream.encode() if audio_stream else []))
    return path


def find_beep_times_s(samples, sample_rate):
    """Return the onset time of each beep in the (n,) `samples`."""
    loud_times_s = np.flatnonzero(np.abs(samples) > 0.1) / sample_rate
    return loud_times_s[np.diff(loud_times_s, prepend=-1) > BEEP_DURATION_S].tolist()


def _create_audio_frame(start_sample, stop_sample, sample_rate):
    times_s = np.arange(start_sample, stop_sample) / sample_rate
    samples = 0.5 * np.sin(2 * np.pi * 1000 * times_s) * (times_s % 1 < BEEP_DURATION_S)
    frame = av.AudioFrame.from_ndarray(samples[None].astype(np.float32), "fltp", "mono")
    frame.sample_rate, frame.pts, frame.time_base = sample_rate, start_sample, Fraction(1, sample_rate)
    return frame
