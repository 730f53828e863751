"""Cuts are dated to the frame although frames are skipped, and the undecodable parts of a file are located."""

import math
import os

import numpy as np
import pytest

from streamer.media.chunks import plan_chunks
from streamer.media.decoder import ChunkReader
from streamer.media.types import Chunk
from streamer.media.unread import find_unread_ranges
from streamer.vision.cut_refinement import CutRefiner
from streamer.vision.motion import AnalyzedFrame
from streamer.vision.shots import find_transitions
from tests.support.media_factory import generate_noisy_images, write_video

SHOT_FRAME_COUNTS = [21, 22, 23, 24, 25, 20]


def generate_shots():
    """Yield shots of random color blocks with equal noise, so that packet sizes reveal little."""
    rng = np.random.default_rng(0)
    for frame_count in SHOT_FRAME_COUNTS:
        image = rng.integers(20, 200, (3, 5, 3), np.uint8).repeat(32, 0).repeat(32, 1)
        yield from (image + rng.integers(0, 40, (96, 160, 1), np.uint8) for _ in range(frame_count))


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        ("a.mp4", "libx264", {"options": {"x264-params": "scenecut=0:b-adapt=0:keyint=40"}}),
        ("a.ts", "mpeg2video", {"options": {"bf": "2", "g": "15", "sc_threshold": "1000000000"}}),
        ("a.mov", "mjpeg", {"pix_fmt": "yuvj420p"}),
    ],
)
def test_cuts_are_exact_to_the_frame(tmp_path, name, codec, options):
    path = write_video(tmp_path / name, generate_shots(), codec, **options)
    chunk = Chunk(0.0, plan_chunks(path)[-1].end_s)
    refiner = CutRefiner(path, chunk)
    reader = ChunkReader(path, chunk, on_skipped_frame=refiner.add_skipped_frame)
    frames = [AnalyzedFrame.from_frame(frame) for frame in reader]
    assert len(frames) < sum(SHOT_FRAME_COUNTS)
    signatures = np.array([frame.signature for frame in frames])
    times_s = refiner.refine_times(np.array([frame.time_s for frame in frames]), signatures)
    bounds = [
        np.multiply(transition.bounds_s, 25).round().tolist() for transition in find_transitions(times_s, signatures)
    ]
    assert bounds == [[index - 1, index] for index in np.cumsum(SHOT_FRAME_COUNTS)[:-1]]


def test_frames_decoded_for_a_cut_do_not_change_the_frames_that_are_tracked(tmp_path):
    path = write_video(
        tmp_path / "a.mp4", generate_shots(), "libx264", options={"x264-params": "b-adapt=0", "crf": "35"}
    )
    chunk, skipped_frames = Chunk(0.0, plan_chunks(path)[-1].end_s), []
    times_s = [frame.time_s for frame in ChunkReader(path, chunk, on_skipped_frame=skipped_frames.append)]
    assert times_s == [frame.time_s for frame in ChunkReader(path, chunk)]
    assert skipped_frames
    assert {frame.time_s for frame in skipped_frames}.isdisjoint(times_s)


def test_truncated_file_is_unread_from_its_last_frame(tmp_path):
    path = write_video(tmp_path / "a.mkv", generate_noisy_images(100), options={"bf": "0"})
    os.truncate(path, path.stat().st_size // 2)
    [chunk] = plan_chunks(path)
    times_s = np.array([frame.time_s for frame in ChunkReader(path, chunk)])
    assert find_unread_ranges(path, chunk, times_s, None) == [(pytest.approx(times_s[-1] + 0.04), math.inf)]


@pytest.mark.parametrize(
    ("name", "end_s", "is_unread"), [("a.mp4", None, True), ("a.mp4", 5, False), ("a.ts", 5, True)]
)
def test_gap_between_frames_is_unread_unless_it_can_be_a_still_image(tmp_path, name, end_s, is_unread):
    path = write_video(tmp_path / name, generate_noisy_images(10))
    ranges_s = find_unread_ranges(path, Chunk(1.0, 5.0, 1, 1, 2), np.array([1, 1.125, 3]), end_s)
    assert ranges_s == ([(1.25, 3), (3.125, 5)] if is_unread else [])
