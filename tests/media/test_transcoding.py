"""Segments show each frame and beep at the time that indexing gives it, whatever the format and the order of access."""

import io
import math
from contextlib import closing

import av
import numpy as np
import pytest

from streamer.media import keyframes
from streamer.media.chunks import plan_chunks
from streamer.media.decoder import ChunkReader
from streamer.media.frame import DecodedFrame, DisplayProperties
from streamer.media.playback import SAMPLE_RATE
from streamer.media.transcoding import SegmentTranscoder, find_native_media_type
from streamer.media.types import SEGMENT_S
from streamer.media.video import probe_video
from tests.support import media_factory
from tests.support.media_factory import decode_video, generate_numbered_images, read_frame_number, write_video
from tests.support.video_factory import find_beep_times_s, write_beep_video


def open_transcoder(path):
    info = probe_video(path, end_s=plan_chunks(path)[-1].end_s)
    return closing(SegmentTranscoder(path, (info.width_px, info.height_px), info.duration_s))


def decode_frames(segment):
    with av.open(io.BytesIO(segment)) as container:
        return [DecodedFrame(frame, frame.time, DisplayProperties()) for frame in container.decode(video=0)]


def decode_audio(segments):
    """Return the left channel of consecutive `segments`, through one decoder as in a browser."""
    containers = [av.open(io.BytesIO(segment)) for segment in segments]
    decoder = containers[0].streams.audio[0].codec_context
    packets = [packet for container in containers for packet in container.demux(audio=0) if packet.size]
    return np.concatenate([frame.to_ndarray()[0] for packet in packets for frame in decoder.decode(packet)])


def assert_frames_match_source(path, transcoder, indices):
    source = decode_video(path, every_frame=True)
    for index in indices:
        frames = decode_frames(transcoder.transcode_segment(index))
        times_s = index * SEGMENT_S + np.array([frame.time_s for frame in frames])
        source_indices = np.maximum(np.searchsorted(source.times_s, times_s + 1e-4) - 1, 0)
        assert list(map(read_frame_number, frames)) == [source.values[item] for item in source_indices]
        assert set(np.flatnonzero(source.times_s // SEGMENT_S == index)) <= set(source_indices)
        assert times_s[0] == index * SEGMENT_S
        assert np.diff(times_s).max() < 0.31


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("camcorder.mts", {"codecs": ("libx264", "ac3"), "rate": 30}),
        ("disc.mpg", {"codecs": ("mpeg2video", "mp2"), "rate": 30}),
        ("old.avi", {"codecs": ("mpeg4", "pcm_s16le")}),
        ("phone.mov", {"codecs": ("libx265", "aac"), "rotation_degrees": 90}),
    ],
)
def test_segments_keep_frame_and_audio_times_after_seeks(tmp_path, name, options):
    path = write_beep_video(tmp_path / name, 7, sample_rate=48_000, **options)
    first_frame_s = decode_video(path, every_frame=True).times_s[0]
    with open_transcoder(path) as transcoder:
        assert_frames_match_source(path, transcoder, [5, 1, 2, 6, 0])
        samples = decode_audio([transcoder.transcode_segment(index) for index in (4, 5)])
    assert len(samples) == round(2 * SEGMENT_S * SAMPLE_RATE)
    beep_times_s = np.add(find_beep_times_s(samples, SAMPLE_RATE), 4 * SEGMENT_S - first_frame_s)
    assert beep_times_s[beep_times_s > 4.5] == pytest.approx([5, 6], abs=0.02)


def test_audio_has_no_click_between_segments(tmp_path):
    with open_transcoder(write_beep_video(tmp_path / "clip.mkv", 3, sample_rate=48_000)) as transcoder:
        samples = decode_audio([transcoder.transcode_segment(index) for index in range(2)])
    boundary = round(SEGMENT_S * SAMPLE_RATE)  # Inside a beep of 1 kHz, whose period is 48 samples.
    tone = samples[boundary - 500 : boundary + 500]
    assert tone.max() > 0.3
    assert np.abs(tone[48:] - tone[:-48]).max() < 0.05


def test_seek_in_continuous_transport_stream_does_not_scan_it(tmp_path, monkeypatch):
    path = write_beep_video(tmp_path / "clip.ts", 8)
    monkeypatch.setattr(keyframes, "scan_keyframes", None)
    with closing(keyframes.KeyframeFinder(path, plan_chunks(path)[-1].end_s)) as finder:
        keyframe = finder.find_keyframe(6.5)
    assert read_frame_number(next(iter(ChunkReader(path, keyframe.to_open_ended_chunk())))) == 150


def test_spliced_transport_stream_has_continuous_times(tmp_path):
    parts = [write_beep_video(tmp_path / f"{start}.ts", 4, start=start).read_bytes() for start in (0, 100)]
    (path := tmp_path / "spliced.ts").write_bytes(b"".join(parts))
    with open_transcoder(path) as transcoder:
        assert_frames_match_source(path, transcoder, [6, 2, 3, 4])


def test_long_frames_are_repeated(tmp_path):
    path = write_video(tmp_path / "slides.mkv", generate_numbered_images(4), times_s=[0, 0.5, 4, 4.04])
    with open_transcoder(path) as transcoder:
        assert_frames_match_source(path, transcoder, [2, 0, 3])


def test_anamorphic_interlaced_dv_gets_square_pixels(tmp_path):
    images = generate_numbered_images(5, (720, 576))
    path = write_video(tmp_path / "tape.dv", images, "dvvideo")
    with open_transcoder(path) as transcoder:
        frames = decode_frames(transcoder.transcode_segment(0))
    assert frames[0].size_px == (768, 576)
    assert list(map(read_frame_number, frames)) == list(range(5))


def test_hdr_is_tone_mapped(tmp_path):
    images = [media_factory.to_hdr_frame(media_factory.create_color_chart(), 18) for _ in range(3)]
    tags = {"color_trc": 18, "colorspace": 9, "color_primaries": 9}
    path = write_video(tmp_path / "hdr.mkv", images, "libx265", pix_fmt="yuv420p10le", **tags)
    with open_transcoder(path) as transcoder:
        colors = media_factory.read_chart_colors(decode_frames(transcoder.transcode_segment(0))[0])
    assert math.isclose(np.abs(colors - media_factory.CHART_COLORS).max(), 0, abs_tol=16)


def test_only_files_that_browsers_time_correctly_are_native(tmp_path):
    assert (
        find_native_media_type(write_beep_video(tmp_path / "a.mp4", 1)) == 'video/mp4; codecs="avc1.640028, mp4a.40.2"'
    )
    assert find_native_media_type(write_beep_video(tmp_path / "b.mp4", 1, codecs=("libx264", "ac3"))) is None
    assert find_native_media_type(write_beep_video(tmp_path / "c.ts", 1)) is None
    assert find_native_media_type(write_video(tmp_path / "d.mp4", generate_numbered_images(2), times_s=[7, 8])) is None
