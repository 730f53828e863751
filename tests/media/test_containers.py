"""Every container and codec yields each frame once, with its timestamp, across chunk boundaries."""

import itertools
import json

import numpy as np
import pytest

from streamer.media.chunks import plan_chunks
from streamer.media.decoder import ChunkReader
from streamer.media.file_types import get_kind_by_extension
from streamer.media.types import FULL_FRAME_BOX, Chunk
from streamer.media.video import probe_video, read_frame
from tests.support.media_factory import (
    FRAME_RATE,
    decode_video,
    generate_noisy_images,
    generate_numbered_images,
    read_frame_number,
    write_video,
)

FRAME_COUNT = 12 * FRAME_RATE
CLOSED_GOP = {"options": {"x264-params": "keyint=30:scenecut=0:b-adapt=0:bframes=3"}}
OPEN_GOP = {"options": {"x264-params": "keyint=30:scenecut=0:b-adapt=0:bframes=3:open-gop=1"}}
HEVC = {"codec": "libx265", "options": {"x265-params": "log-level=none:pools=none:keyint=30:open-gop=1"}}
MPEG2 = {"codec": "mpeg2video", "max_b_frames": 2, "gop_size": 15, "options": {"sc_threshold": "1000000000"}}
MPEG4 = {**MPEG2, "codec": "mpeg4"}
OPTIONS_BY_FILE_NAME = {
    "closed.mp4": CLOSED_GOP,
    "open.mp4": OPEN_GOP,
    "fragmented.mp4": {**CLOSED_GOP, "muxer_options": {"movflags": "frag_keyframe+delay_moov"}},
    "longer-audio.mp4": {**CLOSED_GOP, "audio_duration_s": 15},
    "hevc.mp4": HEVC,
    "av1.mp4": {"codec": "libsvtav1", "gop_size": 30},
    "prores.mov": {"codec": "prores", "pix_fmt": "yuv422p10le"},
    "open.mkv": OPEN_GOP,
    "longer-audio.mkv": {**CLOSED_GOP, "audio_duration_s": 15},
    "hevc.mkv": HEVC,
    "vp9.webm": {"codec": "libvpx-vp9", "gop_size": 30},
    "recorded-live.webm": {"codec": "libvpx", "gop_size": 30, "muxer_options": {"live": "1"}},
    "mjpeg.avi": {"codec": "mjpeg", "pix_fmt": "yuvj422p"},
    "b-frames.avi": MPEG4,
    "h264.avi": CLOSED_GOP,
    "open.ts": OPEN_GOP,
    "hevc.ts": HEVC,
    "mpeg2.ts": MPEG2,
    "avchd.MTS": {"options": {"x264-params": "keyint=25:tff=1"}, "muxer_options": {"mpegts_m2ts_mode": "1"}},
    "mpeg1.mpg": {"codec": "mpeg1video", "bit_rate": 2_000_000},
    "dvd.vob": MPEG2,
    "camcorder.MOD": {**MPEG2, "muxer": "vob"},
    "windows.wmv": {"codec": "wmv2"},
    "broadcast.mxf": MPEG2,
    "h264.flv": CLOSED_GOP,
    "sorenson.flv": {"codec": "flv"},
    "phone.3gp": {"codec": "h263", "size_px": (176, 144)},
    "elementary.h264": CLOSED_GOP,
    "elementary.hevc": HEVC,
    "elementary.m2v": MPEG2,
    "tape.dv": {"codec": "dvvideo", "size_px": (720, 576)},
}


@pytest.fixture(scope="module", params=OPTIONS_BY_FILE_NAME)
def video_path(request, tmp_path_factory):
    options = dict(OPTIONS_BY_FILE_NAME[request.param])
    generate_images = generate_noisy_images if "mpeg" in options.get("codec", "") else generate_numbered_images
    images = generate_images(FRAME_COUNT, options.pop("size_px", (160, 96)))
    return write_video(tmp_path_factory.mktemp("video") / request.param, images, **options)


def test_each_frame_is_decoded_once_with_its_timestamp(video_path):
    times_s, frame_numbers, corruptions = decode_video(video_path, every_frame=True)
    assert frame_numbers == list(range(FRAME_COUNT))
    assert times_s == pytest.approx(np.arange(FRAME_COUNT) / FRAME_RATE, abs=0.002)
    assert not corruptions


def test_frame_skipping_preserves_timestamps_and_bounds_gaps(video_path):
    times_s, frame_numbers, corruptions = decode_video(video_path)
    assert times_s == pytest.approx(np.array(frame_numbers) / FRAME_RATE, abs=0.002)
    assert set(np.diff([-1, *frame_numbers, FRAME_COUNT])) <= {1, 2, 3}
    assert not corruptions


def test_chunks_cover_video_and_round_trip_through_json(video_path):
    chunks = plan_chunks(video_path)
    assert len(chunks) > 1
    assert chunks[0].start_s == 0
    assert chunks[-1].end_s == pytest.approx(
        probe_video(video_path).duration_s, abs=0.2 if "audio" not in video_path.name else 4
    )
    assert all(first.end_s == second.start_s for first, second in itertools.pairwise(chunks))
    assert [Chunk.from_dict(json.loads(json.dumps(chunk.to_dict()))) for chunk in chunks] == chunks


def test_chunk_is_read_from_checkpoint_keys_of_library_format():
    stored = {"start_s": 5.0, "end_s": 10.0, "place": 1, "start_key": 2, "end_key": 3}
    chunk = Chunk(5.0, 10.0, seek_offset=1, start_keyframe_id=2, end_keyframe_id=3)
    assert (Chunk.from_dict(stored), chunk.to_dict()) == (chunk, stored)


def test_read_frame_returns_displayed_frame(video_path):
    expected = [0, 29, 30, 148, 150, FRAME_COUNT - 1]
    assert [read_frame_number(read_frame(video_path, (number + 0.5) / FRAME_RATE)) for number in expected] == expected


def test_probe_reports_kind_frame_rate_and_duration(video_path):
    info = probe_video(video_path)
    assert (get_kind_by_extension(video_path.name), info.kind, info.frame_rate) == ("video", "video", "25/1")
    assert info.duration_s == pytest.approx(
        OPTIONS_BY_FILE_NAME[video_path.name].get("audio_duration_s", FRAME_COUNT / FRAME_RATE), abs=0.2
    )


@pytest.mark.parametrize("name", ["closed.mp4", "open.ts", "hevc.mkv", "dvd.vob", "prores.mov", "avchd.MTS"])
def test_non_reference_frames_are_skipped(name, tmp_path):
    video_path = write_video(tmp_path / name, generate_numbered_images(100), **OPTIONS_BY_FILE_NAME[name])
    reader = ChunkReader(video_path, *plan_chunks(video_path))
    assert len(list(reader)) == reader.frame_count < 80
    assert probe_video(video_path, reader.size_px, plan_chunks(video_path)[-1].end_s) == probe_video(video_path)


def test_long_b_frame_run_is_only_partly_skipped(tmp_path):
    options = {"x264-params": "b-adapt=0:bframes=16:b-pyramid=none:scenecut=0"}
    _, frame_numbers, _ = decode_video(write_video(tmp_path / "a.mp4", generate_numbered_images(100), options=options))
    assert np.diff(frame_numbers).max() == 3


@pytest.mark.parametrize(
    ("size_px", "bit_rate", "is_filter_skipped"),
    [((1280, 720), 3_000_000, True), ((1280, 720), 200_000, False), ((512, 288), 1_000_000, False)],
)
def test_loop_filter_is_skipped_only_at_high_resolution_and_bit_rate(size_px, bit_rate, is_filter_skipped, tmp_path):
    video_path = write_video(tmp_path / "a.mp4", generate_noisy_images(10, size_px), bit_rate=bit_rate)
    filtered, unfiltered = (
        decode_video(video_path, lambda frame: frame.render_region(FULL_FRAME_BOX, size_px), loop_filter=loop_filter)
        .values[-1]
        .astype(int)
        for loop_filter in (True, False)
    )
    assert (filtered != unfiltered).any() == is_filter_skipped
    assert np.abs(filtered - unfiltered).mean() < 1


def test_chunk_duration_decreases_toward_end(tmp_path):
    video_path = write_video(tmp_path / "a.mp4", generate_numbered_images(300), rate=1, gop_size=1)
    durations_s = [chunk.end_s - chunk.start_s for chunk in plan_chunks(video_path)]
    assert durations_s[0] == max(durations_s) == 30
    assert durations_s[-1] < 8


@pytest.mark.parametrize("name", ["a.mp4", "a.ts"])
def test_intra_refresh_recovery_point_is_not_a_chunk_boundary(name, tmp_path):
    video_path = write_video(
        tmp_path / name,
        generate_numbered_images(FRAME_COUNT),
        options={"x264-params": "keyint=30:intra-refresh=1:scenecut=0"},
    )
    assert decode_video(video_path, every_frame=True).values == list(range(FRAME_COUNT))


def test_sparse_h264_timestamps_in_program_stream_are_interpolated(tmp_path):
    video_path = write_video(tmp_path / "recorder.mpg", generate_numbered_images(FRAME_COUNT), **CLOSED_GOP)
    times_s, frame_numbers, _ = decode_video(video_path, every_frame=True)
    assert frame_numbers == list(range(FRAME_COUNT))
    assert times_s == pytest.approx(np.arange(FRAME_COUNT) / FRAME_RATE, abs=0.1)


def test_recording_that_starts_between_keyframes_is_not_corrupt(tmp_path):
    video_path = write_video(tmp_path / "a.ts", generate_numbered_images(FRAME_COUNT), **CLOSED_GOP)
    video_path.write_bytes(video_path.read_bytes()[188 * 12 :])
    _, frame_numbers, corruptions = decode_video(video_path, every_frame=True)
    assert (frame_numbers, corruptions) == (list(range(30, FRAME_COUNT)), [])
