from contextlib import closing

import numpy as np
import pytest

from streamer.media.playback import SAMPLE_RATE, MediaPlayer
from tests.support.media_factory import read_frame_number
from tests.support.video_factory import find_beep_times_s, write_beep_video

FRAME_DURATION_S = 1 / 25


def read_beep_times_s(player, start_s, duration_s):
    samples = np.hstack(list(player.read_audio(start_s, [SAMPLE_RATE // 10] * round(duration_s * 10))))
    assert samples.shape == (2, round(duration_s * SAMPLE_RATE))
    return [start_s + time_s for time_s in find_beep_times_s(samples[0], SAMPLE_RATE)]


@pytest.mark.parametrize(
    ("name", "codecs", "layout"),
    [
        ("a.mp4", ("libx264", "aac"), "mono"),
        ("a.mkv", ("libx264", "ac3"), "5.1"),
        ("a.mts", ("libx264", "ac3"), "stereo"),
        ("a.mpg", ("mpeg2video", "mp2"), "stereo"),
        ("a.avi", ("mpeg4", "pcm_s16le"), "stereo"),
    ],
)
def test_audio_and_video_are_in_sync_after_seek(tmp_path, name, codecs, layout):
    with closing(MediaPlayer(write_beep_video(tmp_path / name, 24, codecs=codecs, layout=layout))) as player:
        beep_onsets_s = read_beep_times_s(player, 20.5, 2)
        frames = [player.read_frame(time_s + FRAME_DURATION_S / 2) for time_s in beep_onsets_s]
        assert list(map(read_frame_number, frames)) == [525, 550]


def test_audio_stays_in_sync_in_spliced_recording(tmp_path):
    parts = [write_beep_video(tmp_path / f"{start}.ts", 12, start=start).read_bytes() for start in (0, 500)]
    (tmp_path / "spliced.ts").write_bytes(b"".join(parts))
    with closing(MediaPlayer(tmp_path / "spliced.ts")) as player:
        frame_numbers = [
            read_frame_number(player.read_frame(time_s + FRAME_DURATION_S / 2))
            for time_s in read_beep_times_s(player, 12.6, 10)
        ]
    assert frame_numbers == pytest.approx(range(525, 775, 25), abs=1)


def test_audio_start_delay_is_preserved(tmp_path):
    with closing(MediaPlayer(write_beep_video(tmp_path / "a.mkv", 4, audio_start_s=1.5))) as player:
        assert read_beep_times_s(player, 0, 5) == pytest.approx([2, 3], abs=0.03)


@pytest.mark.parametrize(("name", "codec"), [("a.mkv", "libx264"), ("a.mts", "libx264"), ("a.avi", "mpeg4")])
def test_random_seeks_return_exact_frames(tmp_path, name, codec):
    frame_numbers = np.cumsum(np.random.default_rng(0).integers(-40, 90, 40)) % 600
    with closing(MediaPlayer(write_beep_video(tmp_path / name, 24, codecs=[codec]))) as player:
        frames = [player.read_frame((frame_number + 0.5) * FRAME_DURATION_S) for frame_number in frame_numbers]
        assert list(map(read_frame_number, frames)) == frame_numbers.tolist()


def test_frames_can_be_read_in_any_order(tmp_path):
    with closing(MediaPlayer(write_beep_video(tmp_path / "a.mp4", 24, codecs=["libx264"]))) as player:
        frames = [player.read_frame(time_s) for time_s in (1.01, 22.01, 3.01, 99)]
        assert list(map(read_frame_number, frames)) == [25, 550, 75, 599]
        assert read_beep_times_s(player, 0, 2) == []
