"""The stitcher on synthetic tracklets, with no images and no models."""

import io
import tracemalloc

import numpy as np
import pytest

from models.learning.interface import CLOTHING_SIZE
from streamer.vision.config import StitcherConfig
from streamer.vision.signature import SIGNATURE_SIZE
from streamer.vision.stitcher import STATE_VERSION, StateVersionError, Stitcher
from streamer.vision.types import ChunkResult, FaceSample, ScoredFaceSample, TrackerOutput, Tracklet
from tests.support.frame_factory import merge_extractions

ADA, BEN = np.eye(2, dtype=np.float32)


def create_tracklet(start_s, end_s, unit_embedding=ADA, left=0.1, is_face=True, quality_score=0.9, yaw=0.0):
    boxes = np.array([[time_s, left, 0.2, 0.1, 0.2] for time_s in np.linspace(start_s, end_s, 9)])
    sample = ScoredFaceSample(
        time_s=float(start_s),
        crop_jpeg=f"crop at {start_s}".encode(),
        embedding=unit_embedding * 10,
        quality=np.array([0.9, 80, 1, yaw], np.float32),
        unit_embedding=unit_embedding,
        quality_score=quality_score,
        is_face=is_face,
    )
    return Tracklet(0, boxes, [sample])


def create_chunk(start_s, end_s, *tracklets, cut_s=np.inf):
    times_s = np.arange(round(start_s * 10), round(end_s * 10)) / 10
    shot_signatures = np.random.default_rng(0).integers(0, 255, (2, SIGNATURE_SIZE), np.uint8)
    tracklets = [Tracklet(index, tracklet.boxes, tracklet.samples) for index, tracklet in enumerate(tracklets)]
    output = TrackerOutput(times_s, shot_signatures[(times_s >= cut_s).astype(int)], tracklets)
    return ChunkResult(output, min_link_similarity=0.5, frame_count=len(times_s), stage_seconds={})


def create_long_shot(chunk_count):
    quality_scores = np.random.default_rng(0).uniform(0.85, 0.95, chunk_count)
    return [
        create_chunk(10 * index, 10 * index + 10, create_tracklet(10 * index, 10 * index + 9.9, quality_score=score))
        for index, score in enumerate(quality_scores)
    ]


def stitch_chunks(*chunks, restart=False, **config):
    stitcher, extractions = Stitcher(config=StitcherConfig(**config)), []
    for chunk in chunks:
        extractions.append(stitcher.add_chunk(chunk))
        if restart:
            stitcher = Stitcher(stitcher.serialize_state(), StitcherConfig(**config))
    return merge_extractions([*extractions, stitcher.flush()])


def stitch_intervals(*chunks, **config):
    return [(round(track.start_s, 2), round(track.end_s, 2)) for track in stitch_chunks(*chunks, **config).tracks]


def save_arrays(**arrays):
    np.savez(buffer := io.BytesIO(), **arrays)
    return buffer.getvalue()


def test_track_continues_across_chunk_boundary():
    chunks = create_chunk(0, 10, create_tracklet(2, 9.9)), create_chunk(10, 20, create_tracklet(10, 14))
    assert stitch_intervals(*chunks) == [(2, 14)]


def test_different_embedding_at_same_position_starts_new_track():
    chunks = create_chunk(0, 10, create_tracklet(2, 9.9)), create_chunk(10, 20, create_tracklet(10, 14, BEN))
    assert stitch_intervals(*chunks) == [(2, 9.9), (10, 14)]


def test_cut_at_chunk_boundary_is_detected_and_splits_track():
    chunks = create_chunk(0, 10, create_tracklet(2, 9.9)), create_chunk(10, 20, create_tracklet(10, 14), cut_s=10)
    assert stitch_chunks(*chunks).cuts_s == [10]
    assert stitch_intervals(*chunks) == [(2, 9.9), (10, 14)]


def test_cut_confirmed_in_later_chunk_splits_track():
    first_chunk = create_chunk(0, 10, create_tracklet(2, 8.9), create_tracklet(9, 9.9), cut_s=9)
    assert stitch_intervals(first_chunk, create_chunk(10, 20, create_tracklet(10, 14), cut_s=9)) == [(2, 8.9), (9, 14)]


def test_each_part_of_split_tracklet_has_sample_within_its_interval():
    tracks = stitch_chunks(create_chunk(0, 10, create_tracklet(1, 9), cut_s=4.5)).tracks
    assert [(track.start_s, track.end_s, track.samples[0].time_s) for track in tracks] == [(1, 4, 1), (5, 9, 5)]


@pytest.mark.parametrize(("gap_s", "config", "expected_count"), [(1, {}, 1), (2, {}, 2), (2, {"max_gap_s": 2.5}, 1)])
def test_tracklets_are_linked_only_within_max_gap(gap_s, config, expected_count):
    chunk = create_chunk(0, 10, create_tracklet(1, 3), create_tracklet(3 + gap_s, 8))
    assert len(stitch_intervals(chunk, **config)) == expected_count


@pytest.mark.parametrize(("yaw", "gap_s", "expected_count"), [(0.4, 0.2, 1), (0.0, 0.2, 2), (0.4, 1.0, 2)])
def test_link_threshold_is_lower_only_for_contiguous_profile(yaw, gap_s, expected_count):
    dissimilar_embedding = np.array([0.4, 0.84**0.5], np.float32)
    chunk = create_chunk(0, 10, create_tracklet(1, 3), create_tracklet(3 + gap_s, 8, dissimilar_embedding, yaw=yaw))
    assert len(stitch_intervals(chunk)) == expected_count


def test_same_embedding_outside_gating_radius_starts_new_track():
    assert len(stitch_intervals(create_chunk(0, 10, create_tracklet(1, 3), create_tracklet(3.2, 8, left=0.8)))) == 2


def test_link_does_not_cross_another_face():
    chunk = create_chunk(0, 10, create_tracklet(1, 3), create_tracklet(3.2, 3.8, BEN), create_tracklet(4, 8))
    assert stitch_intervals(chunk) == [(1, 3), (3.2, 3.8), (4, 8)]


def test_track_with_only_false_positives_is_discarded():
    assert stitch_intervals(create_chunk(0, 10, create_tracklet(1, 8, is_face=False))) == []


def test_probable_false_positive_extends_track_but_adds_no_sample():
    chunk = create_chunk(0, 10, create_tracklet(1, 3, is_face=False, quality_score=1.0), create_tracklet(3.2, 8))
    (track,) = stitch_chunks(chunk).tracks
    assert (track.start_s, [sample.time_s for sample in track.samples]) == (1, [3.2])


def test_track_below_min_duration_is_discarded():
    assert stitch_intervals(create_chunk(0, 10, create_tracklet(1, 1.1))) == []


def test_track_keeps_three_best_samples():
    chunks = create_long_shot(12)
    samples = sorted((chunk.output.tracklets[0].samples[0] for chunk in chunks), key=lambda item: -item.quality_score)
    (track,) = stitch_chunks(*chunks).tracks
    assert [sample.time_s for sample in track.samples] == [sample.time_s for sample in samples[:3]]


def test_restart_after_every_chunk_gives_same_result():
    chunks = [
        create_chunk(0, 10, create_tracklet(2, 9.9), create_tracklet(8, 9.9, BEN, 0.6)),
        create_chunk(10, 11),
        create_chunk(11, 20, create_tracklet(11, 14), cut_s=19),
    ]
    uninterrupted, resumed = stitch_chunks(*chunks), stitch_chunks(*chunks, restart=True)
    assert len(uninterrupted.tracks) == 2
    assert uninterrupted.cuts_s == resumed.cuts_s == [19]
    assert repr(uninterrupted.tracks) == repr(resumed.tracks)


def test_unversioned_state_of_release_0_2_0_resumes():
    first_chunk = create_chunk(0, 10)
    state = save_arrays(
        times_s=first_chunk.output.times_s[48:],
        signatures=first_chunk.output.signatures[48:],
        decided_s=7.4,
        keys_used=5,
        chains=[(5, 9, 1)],
        boxes=create_tracklet(2, 9.9).boxes,
        portraits=[(2.0, 4, 0.95, True)],
        crops=np.frombuffer(b"jpeg", np.uint8),
        descriptors=[ADA * 10],
        qualities=[np.array([0.9, 80, 1, 0], np.float32)],
        looks=[ADA],
    )
    stitcher = Stitcher(state)
    (track,) = stitcher.add_chunk(create_chunk(10, 20, create_tracklet(10, 14))).tracks
    assert (track.key, track.start_s, track.end_s) == (5, 2, 14)
    assert [sample.crop_jpeg for sample in track.samples] == [b"jpeg", b"crop at 10"]
    assert track.clothing.tolist() == [0] * CLOTHING_SIZE


def test_state_of_newer_version_is_rejected():
    arrays = dict(np.load(io.BytesIO(Stitcher().serialize_state())))
    assert arrays["version"] == STATE_VERSION
    with pytest.raises(StateVersionError, match=f"version={STATE_VERSION + 1}; expected version={STATE_VERSION}"):
        Stitcher(save_arrays(**arrays | {"version": STATE_VERSION + 1}))


def test_peak_memory_is_independent_of_chunk_duration():
    def measure_peak_bytes(duration_s):
        tracklets = [create_tracklet(start_s, start_s + 6.9) for start_s in range(0, duration_s, 7)]
        chunk = create_chunk(0, duration_s, *tracklets, cut_s=119)
        tracemalloc.start()
        intervals = stitch_intervals(chunk)
        peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert intervals == [(0, 118.9), (119, duration_s - 0.1)]
        return peak_bytes

    assert measure_peak_bytes(560) < 1.5 * measure_peak_bytes(140)


def test_state_size_is_independent_of_file_duration():
    stitcher, state_sizes = Stitcher(), []
    for chunk in create_long_shot(200):
        stitcher.add_chunk(chunk)
        state_sizes.append(len(stitcher.serialize_state()))
    assert max(state_sizes[100:]) <= max(state_sizes[:100]) + 500


def create_augmented_tracklet(start_s, end_s, extra_times_s, **properties):
    tracklet = create_tracklet(start_s, end_s, **properties)
    (sample,) = tracklet.samples
    sample.clothing = np.full(CLOTHING_SIZE, start_s, np.uint8)
    sample.extra_samples = [
        FaceSample(time_s, f"extra at {time_s}".encode(), BEN * time_s, sample.quality) for time_s in extra_times_s
    ]
    return tracklet


@pytest.mark.parametrize("restart", [False, True])
def test_track_has_clothing_and_extra_samples_of_its_best_sample(restart):
    chunks = (
        create_chunk(0, 10, create_augmented_tracklet(2, 9.9, [3.0], quality_score=0.8)),
        create_chunk(10, 20, create_augmented_tracklet(10, 19.9, [12.0, 15.5])),
        create_chunk(20, 30, create_tracklet(20, 24, quality_score=0.85)),
    )
    (track,) = stitch_chunks(*chunks, restart=restart).tracks
    assert track.clothing.dtype == np.uint8 and track.clothing.tolist() == [10] * CLOTHING_SIZE
    assert [sample.time_s for sample in track.samples] == [10, 20, 2, 12, 15.5]
    assert [sample.crop_jpeg for sample in track.samples[3:]] == [b"extra at 12.0", b"extra at 15.5"]
    assert [sample.embedding.tolist() for sample in track.samples[3:]] == [[0, 12], [0, 15.5]]


def test_extra_samples_do_not_link_tracklets():
    chunk = create_chunk(0, 10, create_augmented_tracklet(1, 3, [2.0, 3.0]), create_tracklet(3.2, 8, BEN))
    assert stitch_intervals(chunk) == [(1, 3), (3.2, 8)]


def test_extra_samples_stay_on_their_side_of_a_cut():
    tracks = stitch_chunks(create_chunk(0, 10, create_augmented_tracklet(1, 9, [3.0, 7.0]), cut_s=4.5)).tracks
    assert [[sample.time_s for sample in track.samples] for track in tracks] == [[1, 3], [5, 7]]
