import numpy as np
import pytest

from streamer.demo_clip import EILEEN, GRACE
from streamer.vision.config import TrackerConfig
from streamer.vision.extractor import MAX_STREAM_TRACK_DURATION_S, ChunkExtractor, StreamExtractor
from tests.support.extraction import extract_chunk, extract_stream
from tests.support.frame_factory import (
    create_frame,
    create_frames,
    create_moving_role,
    create_static_role,
    render_dissolve,
    render_image,
    render_shot,
)
from tests.support.packs import record_batches

EPOCH_S = 1_800_000_000.0


def get_intervals(extraction):
    return [(track.start_s, track.end_s) for track in extraction.tracks]


def extract_intervals(images, pack, **timing):
    return get_intervals(extract_chunk(create_frames(images, **timing), pack))


def test_jump_cut_to_another_person_splits_track(pack):
    images = render_shot(2, create_static_role(EILEEN)) + render_shot(2, create_static_role(GRACE))
    (_, first_end_s), (second_start_s, _) = extract_intervals(images, pack)
    assert first_end_s < 2 <= second_start_s


@pytest.mark.parametrize("duration_s", [0.5, 3.0])
def test_dissolve_to_another_person_splits_track(pack, duration_s):
    before, after = render_shot(2, create_static_role(EILEEN)), render_shot(2, create_static_role(GRACE))
    intervals = extract_intervals(before + render_dissolve(before[-1], after[0], duration_s) + after, pack)
    assert intervals[0][0] == 0 and intervals[-1][1] > 3.5 + duration_s
    assert not any(start_s < 2 and end_s > 2 + duration_s for start_s, end_s in intervals)


def test_crossing_faces_do_not_swap_identities(pack):
    images = render_shot(4, create_moving_role(EILEEN, 0.2, 0.8), create_moving_role(GRACE, 0.8, 0.2))
    tracks = extract_chunk(create_frames(images), pack).tracks
    for track in tracks:
        times_s, centers = track.boxes[:, 0], track.boxes[:, 1] + track.boxes[:, 3] / 2
        eileen_centers = 0.2 + 0.6 * times_s / 3.92
        assert min(np.abs(centers - eileen_centers).max(), np.abs(centers - (1 - eileen_centers)).max()) < 0.06
    assert sum(track.end_s - track.start_s for track in tracks) > 5


def test_flash_splits_neither_shot_nor_track(pack):
    images = render_shot(4, create_static_role(GRACE))
    images[25] = np.full_like(images[25], 250)
    extraction = extract_chunk(create_frames(images), pack)
    assert (extraction.cuts_s, get_intervals(extraction)) == ([], [(0, 3.92)])


def test_short_occlusion_does_not_split_track(pack):
    images = render_shot(4, create_static_role(GRACE))
    for image in images[20:29]:
        image[100:225, 270:370] = (90, 110, 150)
    assert extract_intervals(images, pack) == [(0, 3.92)]


def test_new_face_is_tracked_backward_to_its_entry(sface):
    ((start_s, _),) = extract_intervals(render_shot(1) + render_shot(3, create_moving_role(GRACE, -0.2, 0.7)), sface)
    assert start_s < 2.0


def test_fast_face_yields_one_track(sface):
    ((start_s, end_s),) = extract_intervals(render_shot(1, create_moving_role(EILEEN, 0.1, 0.9)), sface)
    assert end_s - start_s > 0.7


@pytest.mark.parametrize("height", [0.07, 0.9])
def test_small_faces_and_close_ups_are_tracked(sface, height):
    assert extract_intervals(render_shot(1, create_static_role(GRACE, height=height)), sface) == [(0, 0.88)]


def test_track_in_slide_show_spans_its_slide(pack):
    slides = [render_image(*roles) for roles in ([], [create_static_role(GRACE)], [], [])]
    ((start_s, end_s),) = extract_intervals(slides, pack, frame_rate=0.5)
    assert start_s == 2 and 3.5 < end_s < 4


@pytest.mark.parametrize("height", [0.07, 0.3])
def test_face_appearing_just_before_static_frame_spans_it(sface, height):
    face_image = render_image(create_static_role(GRACE, height=height))
    frames = [create_frame(render_image(), 0), *(create_frame(face_image, time_s) for time_s in (0.04, 20, 20.3))]
    assert get_intervals(extract_chunk(frames, sface)) == [(0.04, 20.3)]


def test_uninterrupted_face_is_embedded_once(sface):
    recording_pack = record_batches(sface)
    assert len(extract_intervals(render_shot(5, create_moving_role(GRACE, 0.4, 0.6)), recording_pack)) == 1
    assert recording_pack.embedder.batch_sizes == [1]


def test_embedding_batches_are_bounded_and_do_not_change_results(sface, monkeypatch):
    roles = [create_static_role(person, x, 0.2) for person, x in [(GRACE, 0.2), (EILEEN, 0.5), (GRACE, 0.8)]]
    frames = create_frames(render_shot(3, *roles))

    def extract_samples(pack):
        extractor = ChunkExtractor(pack, TrackerConfig(max_tracklet_s=1.0))
        extractor.process_frames(frames)
        early_count = sum(pack.embedder.batch_sizes)
        return early_count, [sample for tracklet in extractor.finish().tracklets for sample in tracklet.samples]

    _, expected_samples = extract_samples(unbounded_pack := record_batches(sface))
    monkeypatch.setattr("streamer.vision.extractor.MAX_EMBEDDING_BATCH_SIZE", 2)
    early_count, samples = extract_samples(bounded_pack := record_batches(sface))
    assert unbounded_pack.embedder.batch_sizes == [len(samples)]
    assert max(bounded_pack.embedder.batch_sizes) == 2
    assert early_count == len(samples) - len(roles) > 0
    for sample, expected in zip(samples, expected_samples, strict=True):
        assert np.array_equal(sample.embedding, expected.embedding)


@pytest.mark.parametrize("is_busy", [False, True])
def test_stream_face_is_visible_within_a_third_of_a_second_and_keeps_its_key(pack, is_busy):
    extractor, visible_keys, final_tracks = StreamExtractor(pack), {}, []
    images = render_shot(1.1) + render_shot(2, create_static_role(GRACE)) + render_shot(5)
    for frame in create_frames(images, start_s=EPOCH_S):
        final_tracks += extractor.process_frame(frame, is_busy).tracks
        visible_keys[frame.time_s - EPOCH_S] = [track.key for track in extractor.get_visible_tracks() if track.samples]
    (track,) = final_tracks
    assert all(keys == [track.key] for time_s, keys in visible_keys.items() if 1.45 < time_s < 3)
    assert not any(keys for time_s, keys in visible_keys.items() if time_s > 3.7)


def test_detection_runs_only_on_first_frame_of_static_empty_scene(pack):
    empty_image, rng = render_image(), np.random.default_rng(0)
    noisy_images = [empty_image + rng.integers(0, 8, empty_image.shape, np.uint8) for _ in range(3)]
    first_frame_pack, all_frames_pack = record_batches(pack), record_batches(pack)
    extract_stream(create_frames(noisy_images[:1]), first_frame_pack)
    assert not extract_stream(create_frames(noisy_images * 20, frame_rate=5), all_frames_pack).tracks
    assert all_frames_pack.detector.batch_sizes == first_frame_pack.detector.batch_sizes


def test_stream_track_is_finalized_at_max_duration(sface):
    extractor = StreamExtractor(sface)
    frames = create_frames([render_image(create_static_role(GRACE))] * 90, frame_rate=2)
    (track,) = [track for frame in frames for track in extractor.process_frame(frame).tracks]
    max_duration_s = MAX_STREAM_TRACK_DURATION_S + TrackerConfig().max_tracklet_s + 1
    assert MAX_STREAM_TRACK_DURATION_S - 1 < track.end_s - track.start_s <= max_duration_s
    (successor,) = extractor.get_visible_tracks()
    assert successor.key != track.key
