from fractions import Fraction

import numpy as np
import pytest

from streamer.media.chunks import plan_chunks
from streamer.media.decoder import ChunkReader
from streamer.media.video import probe_video, read_frame
from tests.support.media_factory import (
    FRAME_RATE,
    decode_video,
    generate_noisy_images,
    generate_numbered_images,
    read_frame_number,
    write_video,
)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts"])
def test_variable_frame_rate_preserves_timestamps(name, tmp_path):
    expected_times_s = np.cumsum([0, *np.random.default_rng(0).choice([0.02, 0.04, 0.1, 0.5], 99)])
    path = write_video(tmp_path / name, generate_numbered_images(100), times_s=expected_times_s, gop_size=10)
    times_s, frame_numbers, corruptions = decode_video(path, every_frame=True)
    assert (frame_numbers, corruptions) == (list(range(100)), [])
    assert times_s == pytest.approx(expected_times_s, abs=0.002)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts", "a.flv"])
def test_nonzero_start_time_is_subtracted(name, tmp_path):
    path = write_video(
        tmp_path / name, generate_numbered_images(300), times_s=3600 + np.arange(300) / FRAME_RATE, gop_size=25
    )
    times_s, _, corruptions = decode_video(path, every_frame=True)
    assert times_s == pytest.approx(np.arange(300) / FRAME_RATE, abs=0.002)
    assert probe_video(path).duration_s == pytest.approx(12, abs=0.1)
    assert not corruptions


def test_video_delay_relative_to_audio_is_preserved(tmp_path):
    path = write_video(
        tmp_path / "a.mp4", generate_numbered_images(25), times_s=2 + np.arange(25) / FRAME_RATE, audio_duration_s=3
    )
    assert decode_video(path).times_s[0] == pytest.approx(2, abs=0.002)
    assert read_frame_number(read_frame(path, 0)) == 0


@pytest.mark.parametrize("second_start_s", [0, 5, 5000])
@pytest.mark.parametrize(("suffix", "codec"), [(".ts", "libx264"), (".vob", "mpeg2video")])
def test_time_is_continuous_across_spliced_recordings(suffix, codec, second_start_s, tmp_path):
    part_paths = [
        write_video(
            tmp_path / f"{first_frame_number}{suffix}",
            generate_noisy_images(200, start=first_frame_number),
            codec,
            gop_size=12,
            max_b_frames=2,
            muxer_options={"output_ts_offset": str(start_s)},
        )
        for first_frame_number, start_s in [(0, 0), (200, second_start_s)]
    ]
    spliced_path = tmp_path / f"spliced{suffix}"
    spliced_path.write_bytes(b"".join(part_path.read_bytes() for part_path in part_paths))
    times_s, frame_numbers, corruptions = decode_video(spliced_path, every_frame=True)
    assert (frame_numbers, corruptions) == (list(range(400)), [])
    assert times_s == pytest.approx(np.arange(400) / FRAME_RATE, abs=1 / FRAME_RATE)
    assert probe_video(spliced_path).duration_s == pytest.approx(16, abs=0.05)


def test_mpegts_timestamp_wraparound_is_handled(tmp_path):
    muxer_options = {"output_ts_offset": str(2**33 // 90_000 - 6)}
    path = write_video(tmp_path / "a.ts", generate_numbered_images(400), gop_size=25, muxer_options=muxer_options)
    assert decode_video(path, every_frame=True).times_s == pytest.approx(np.arange(400) / FRAME_RATE, abs=0.002)


def test_long_still_is_not_a_discontinuity(tmp_path):
    path = write_video(tmp_path / "a.mkv", generate_numbered_images(4), times_s=[0, 1, 61, 62], gop_size=1)
    assert list(decode_video(path).times_s) == [0, 1, 61, 62]
    assert read_frame_number(read_frame(path, 40)) == 1


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_last_slide_of_slide_show_lasts_until_end(name, tmp_path):
    path = write_video(
        tmp_path / name, generate_numbered_images(5), rate=Fraction(1, 10), options={"x264-params": "scenecut=0"}
    )
    reader = ChunkReader(path, plan_chunks(path)[-1])
    assert ([frame.time_s for frame in reader][-1], reader.end_s, reader.corruption) == (40, 50, None)


def test_still_frame_is_never_skipped(tmp_path):
    times_s = [0, 0.04, 0.08, 5, 5.04, 5.08, 5.12]
    options = {"x264-params": "bframes=2:b-adapt=0:b-pyramid=none:scenecut=0"}
    _, frame_numbers, _ = decode_video(
        write_video(tmp_path / "a.mp4", generate_numbered_images(7), times_s=times_s, options=options)
    )
    assert 2 in frame_numbers and 4 not in frame_numbers


def test_mp4_edit_list_hides_leading_frames(tmp_path):
    path = write_video(tmp_path / "a.mp4", generate_numbered_images(50), times_s=np.arange(-10, 40) / FRAME_RATE)
    times_s, frame_numbers, corruptions = decode_video(path, every_frame=True)
    assert (times_s[0], frame_numbers, corruptions) == (0, list(range(10, 50)), [])


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi", "a.h264"])
def test_single_frame_video_is_decoded(name, tmp_path):
    path = write_video(tmp_path / name, generate_numbered_images(1, start=7))
    times_s, frame_numbers, corruptions = decode_video(path)
    assert (list(times_s), frame_numbers, corruptions) == ([0], [7], [])
    assert read_frame_number(read_frame(path, 99)) == 7
    assert probe_video(path).duration_s == pytest.approx(1 / FRAME_RATE)


def test_misplaced_timestamp_loses_at_most_two_frames(tmp_path):
    # FFmpeg writes such timestamps when a packet of a program stream ends inside the headers of a keyframe.
    path = write_video(tmp_path / "a.mpg", generate_noisy_images(300), "mpeg1video", max_b_frames=2, gop_size=15)
    times_s, frame_numbers, corruptions = decode_video(path, every_frame=True)
    assert times_s == pytest.approx(np.array(frame_numbers) / FRAME_RATE, abs=2.1 / FRAME_RATE)
    assert set(np.diff(frame_numbers)) <= {1, 2, 3}
    assert not corruptions
