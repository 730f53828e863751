"""Extra embeddings for tracks whose best sample is of low quality."""

import math
from dataclasses import replace

import cv2
import numpy as np
import pytest

from streamer.demo_clip import EILEEN, GRACE
from streamer.packs.registry import create_calibrator, load_pack, resolve_pack
from streamer.vision.config import ExtraSampleConfig, TrackerConfig
from streamer.vision.extractor import ChunkExtractor, StreamExtractor
from tests.support.extraction import extract_chunk, extract_stream
from tests.support.frame_factory import create_frames, create_static_role, render_shot
from tests.support.packs import record_batches
from tests.support.paths import CACHE_DIRECTORY

CONFIG = ExtraSampleConfig()


def override_threshold(pack, low_quality_norm):
    recording_pack = record_batches(pack)
    recording_pack.embedder.config = replace(pack.embedder.config, low_quality_norm=low_quality_norm)
    return recording_pack


def count_embeddings(recording_pack):
    return sum(recording_pack.embedder.batch_sizes)


def render_small_faces(duration_s, *people):
    roles = [create_static_role(person, 0.3 + 0.4 * index, height=0.1) for index, person in enumerate(people)]
    return render_shot(duration_s, *roles)


def degrade_images(images):
    rng = np.random.default_rng(0)
    noisy_images = (cv2.GaussianBlur(image, (0, 0), 1.6) + rng.normal(0, 4, image.shape) for image in images)
    return [np.clip(image, 0, 255).astype(np.uint8) for image in noisy_images]


def pool_samples(track, spec):
    embeddings, quality = zip(*((sample.embedding, sample.quality) for sample in track.samples), strict=True)
    calibration = create_calibrator(spec).create_initial()
    vectors, noise = calibration.pool_embeddings(np.array(embeddings), np.array(quality), np.zeros(len(quality), int))
    return vectors[0], noise[0]


@pytest.fixture(scope="module")
def blurred_frames():
    return create_frames(degrade_images(render_small_faces(3, GRACE)))


@pytest.mark.parametrize("extract", [extract_chunk, extract_stream])
def test_blurred_face_gets_flip_and_two_samples_of_other_frames(sface, sface_spec, blurred_frames, extract):
    baseline_pack, recording_pack = override_threshold(sface, 0), record_batches(sface)
    (baseline,), (track,) = (
        extract(blurred_frames, baseline_pack).tracks,
        extract(blurred_frames, recording_pack).tracks,
    )
    assert count_embeddings(recording_pack) == count_embeddings(baseline_pack) + 3
    assert np.array_equal(track.boxes, baseline.boxes)
    best_sample, extra_samples = track.samples[0], track.samples[len(baseline.samples) :]
    assert len(extra_samples) == CONFIG.max_samples
    assert all(abs(sample.time_s - best_sample.time_s) >= CONFIG.min_interval_s for sample in extra_samples)
    assert len({sample.time_s for sample in track.samples}) == len(track.samples)
    assert best_sample.crop_jpeg == baseline.samples[0].crop_jpeg
    assert np.array_equal(best_sample.unit_embedding, baseline.samples[0].unit_embedding)
    assert pool_samples(track, sface_spec)[1] < 0.9 * pool_samples(baseline, sface_spec)[1]


def test_flip_is_averaged_into_best_sample_and_keeps_its_norm(sface):
    frames = create_frames(render_small_faces(0.3, GRACE))
    [original], [augmented] = (
        extract_chunk(frames, override_threshold(sface, norm)).tracks[0].samples for norm in (0, math.inf)
    )
    [mirrored] = (
        extract_chunk(
            create_frames([image[:, ::-1] for image in render_small_faces(0.3, GRACE)]), override_threshold(sface, 0)
        )
        .tracks[0]
        .samples
    )
    normalize = sface.embedder.normalize_embedding
    assert normalize(augmented.embedding) @ mirrored.unit_embedding > original.unit_embedding @ mirrored.unit_embedding
    assert normalize(augmented.embedding) @ original.unit_embedding > 0.9
    norms = [np.linalg.norm(sample.embedding) for sample in (original, mirrored)]
    assert np.linalg.norm(augmented.embedding) == pytest.approx(np.mean(norms), rel=0.03)


@pytest.mark.parametrize("extract", [extract_chunk, extract_stream])
def test_clear_face_gets_no_extra_embedding(sface, extract):
    recording_pack = record_batches(sface)
    (track,) = extract(create_frames(render_shot(2, create_static_role(GRACE))), recording_pack).tracks
    assert count_embeddings(recording_pack) == len(track.samples) == 1


def test_classic_pack_embeds_only_tracklet_samples():
    recording_pack = record_batches(load_pack(resolve_pack("classic", None, CACHE_DIRECTORY)))
    extractor = ChunkExtractor(recording_pack)
    extractor.process_frames(create_frames(degrade_images(render_shot(2, create_static_role(GRACE)))))
    assert (
        sum(len(tracklet.samples) for tracklet in extractor.finish().tracklets) == count_embeddings(recording_pack) > 0
    )


def test_extra_embeddings_are_spent_per_track(sface):
    forced_pack = override_threshold(sface, math.inf)
    extractor = ChunkExtractor(forced_pack, TrackerConfig(max_tracklet_s=1.0))
    extractor.process_frames(create_frames(render_small_faces(4, GRACE, EILEEN)))
    samples = [sample for tracklet in extractor.finish().tracklets for sample in tracklet.samples]
    assert len(samples) > 4 and count_embeddings(forced_pack) == len(samples) + 2 * 3
    owners = [sample for sample in samples if sample.extra_samples]
    assert [len(owner.extra_samples) for owner in owners] == [2, 2]
    for owner in owners:
        embeddings = [sface.embedder.normalize_embedding(extra.embedding) for extra in owner.extra_samples]
        assert (np.array(embeddings) @ owner.unit_embedding).min() > 0.7


def test_low_quality_tracklet_of_clear_track_gets_no_extra_embedding(sface):
    images = render_small_faces(4, GRACE)
    recording_pack = record_batches(sface)
    extractor = ChunkExtractor(recording_pack, TrackerConfig(max_tracklet_s=1.0))
    extractor.process_frames(create_frames(images[:15] + degrade_images(images[15:])))
    norms = [np.linalg.norm(tracklet.samples[0].embedding) for tracklet in extractor.finish().tracklets]
    assert min(norms) < sface.embedder.config.low_quality_norm < max(norms)
    assert count_embeddings(recording_pack) == len(norms)


def test_false_positive_gets_no_extra_embedding(sface, blurred_frames):
    baseline_pack, rejecting_pack = override_threshold(sface, 0), override_threshold(sface, math.inf)
    rejecting_pack.embedder.is_face = lambda score, embedding: False
    extract_chunk(blurred_frames, baseline_pack)
    assert not extract_chunk(blurred_frames, rejecting_pack).tracks
    assert count_embeddings(rejecting_pack) == count_embeddings(baseline_pack)


@pytest.mark.parametrize(("is_busy", "expected_counts"), [(False, [1, 3]), (True, [1, 1])])
def test_stream_limits_extra_embeddings_per_frame(sface, monkeypatch, is_busy, expected_counts):
    monkeypatch.setattr("streamer.vision.extractor.MAX_STREAM_AUGMENTED_TRACKS_PER_FRAME", 1)
    extractor = StreamExtractor(override_threshold(sface, math.inf))
    frames = create_frames(render_small_faces(2, GRACE, EILEEN) + render_shot(5, backdrop=(40, 90, 160)))
    tracks = [track for frame in frames for track in extractor.process_frame(frame, is_busy).tracks]
    assert sorted(len(track.samples) for track in tracks) == expected_counts


def test_stream_track_whose_crops_were_evicted_keeps_its_sample(sface, monkeypatch):
    monkeypatch.setattr("streamer.vision.extractor.MAX_STREAM_CANDIDATE_CROPS", 0)
    forced_pack = override_threshold(sface, math.inf)
    (track,) = extract_stream(create_frames(render_small_faces(2, GRACE)), forced_pack).tracks
    assert count_embeddings(forced_pack) == len(track.samples) == 1
