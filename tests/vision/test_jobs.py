"""The extraction jobs on encoded files, called in this process."""

import json
import pickle
import subprocess
import sys
from fractions import Fraction

import cv2
import numpy as np
import pytest

from streamer.counters import STAGES
from streamer.demo_clip import EILEEN, GRACE, Shot, write_demo_clip
from streamer.vision.stitcher import Stitcher
from streamer.workers import jobs
from tests.support.frame_factory import GRAY, create_moving_role, create_static_role, merge_extractions, render_image
from tests.support.media_factory import write_video
from tests.support.scoring import compute_cut_f1, score_tracks


def extract_file(path, spec):
    probe, stitcher = jobs.probe_source(path, spec), Stitcher()
    results = [probe.result] if probe.result else [jobs.extract_chunk(path, spec, chunk) for chunk in probe.chunks]
    extractions = [stitcher.add_chunk(pickle.loads(pickle.dumps(result))) for result in results]
    return merge_extractions([*extractions, stitcher.flush()])


def get_rounded_intervals(extraction):
    return [(round(track.start_s), round(track.end_s)) for track in extraction.tracks]


def assert_same_person(first_embedding, second_embedding, embedder):
    similarity = embedder.normalize_embedding(first_embedding) @ embedder.normalize_embedding(second_embedding)
    assert similarity > embedder.config.min_link_similarity


def list_imported_modules(code):
    script = f"import sys\n{code}\nprint(*sys.modules)"
    return set(subprocess.check_output([sys.executable, "-c", script], text=True).split())


@pytest.fixture(scope="module")
def demo_extraction(demo_video, spec):
    return extract_file(demo_video[0], spec)


def test_demo_clip_cuts_match_ground_truth(demo_extraction, demo_video):
    assert demo_extraction.cuts_s == pytest.approx(demo_video[1].cuts_s, abs=0.05)


def test_demo_clip_has_one_track_per_appearance(demo_extraction, demo_video):
    truth = demo_video[1]
    actual = [
        (round(track.start_s), round(track.end_s), *{truth.find_person(*row) for row in track.boxes})
        for track in demo_extraction.tracks
    ]
    expected = [(round(start_s), round(end_s), person) for person, start_s, end_s, _ in truth.appearances]
    assert sorted(actual) == sorted(expected)


def test_reembed_crops_reproduces_embeddings(demo_extraction, spec, pack):
    samples = [track.samples[0] for track in demo_extraction.tracks]
    results = jobs.reembed_crops([sample.crop_jpeg for sample in samples], spec)
    for sample, (embedding, _) in zip(samples, results, strict=True):
        assert_same_person(embedding, sample.embedding, pack.embedder)


def test_reembed_crops_returns_none_without_face(spec):
    blank_jpeg = cv2.imencode(".jpg", np.zeros((100, 100, 3), np.uint8))[1].tobytes()
    assert jobs.reembed_crops([blank_jpeg, b"", b"not an image"], spec) == [None] * 3


def test_extract_face_sample_accepts_loose_box(demo_extraction, demo_video, spec, pack):
    sample = jobs.extract_face_sample(demo_video[0], spec, 1.0, (0.33, 0.2, 0.24, 0.5))
    assert_same_person(sample.embedding, demo_extraction.tracks[0].samples[0].embedding, pack.embedder)


@pytest.mark.parametrize("box", [(0.85, 0.1, 0.1, 0.2), (0.5, 0.5, 0.0, 0.0)])
def test_extract_face_sample_returns_none_without_face(demo_video, spec, box):
    assert jobs.extract_face_sample(demo_video[0], spec, 1.0, box) is None


def test_photo_is_extracted_in_one_job(spec, tmp_path):
    image = render_image(create_static_role(GRACE, 0.25), create_static_role(EILEEN, 0.75))
    cv2.imwrite(str(path := tmp_path / "two.png"), image)
    tracks = extract_file(path, spec).tracks
    assert [(track.start_s, track.end_s, len(track.boxes)) for track in tracks] == [(0, 0, 1)] * 2


def test_long_shot_yields_one_track_across_chunks(sface_spec, tmp_path):
    shots = [Shot(GRAY, (create_moving_role(GRACE, *positions),)) for positions in ((0.4, 0.6), (0.6, 0.4))]
    write_demo_clip(path := tmp_path / "long.mp4", shots * 3)
    assert len(jobs.probe_source(path, sface_spec).chunks) > 1
    assert get_rounded_intervals(extract_file(path, sface_spec)) == [(0, 12)]


@pytest.mark.parametrize("gop_size", [1, 100])
def test_each_slide_is_a_shot_with_one_track(gop_size, sface_spec, tmp_path):
    slides = [
        render_image(create_static_role(GRACE), backdrop=(40, 60, 160)),
        render_image(create_static_role(EILEEN, 0.3), backdrop=(200, 190, 150)),
    ]
    path = write_video(tmp_path / "slides.mp4", slides * 2, rate=Fraction(1, 10), gop_size=gop_size)
    extraction = extract_file(path, sface_spec)
    assert extraction.cuts_s == [10, 20, 30]
    assert get_rounded_intervals(extraction) == [(0, 10), (10, 20), (20, 30), (30, 40)]


def test_probe_does_not_extract_long_single_chunk(sface_spec, tmp_path):
    images = [render_image(create_static_role(GRACE))] * 8
    path = write_video(tmp_path / "long.mp4", images, rate=Fraction(1, 10), gop_size=100)
    probe = jobs.probe_source(path, sface_spec)
    assert (len(probe.chunks), probe.result) == (1, None)
    assert get_rounded_intervals(extract_file(path, sface_spec)) == [(0, 80)]


def test_truncated_file_yields_partial_result_and_reports_corruption(sface_spec, tmp_path):
    write_demo_clip(path := tmp_path / "truncated.mkv", (Shot(GRAY, (create_moving_role(GRACE, 0.3, 0.7),)),) * 2)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    result = jobs.probe_source(path, sface_spec).result
    assert result.corruption and result.output.tracklets and result.frame_count
    assert all(result.stage_seconds[stage] > 0 for stage in STAGES)


def test_jobs_and_stitcher_import_no_decoder_or_model():
    modules = list_imported_modules("import streamer.workers.jobs, streamer.vision.stitcher")
    assert not modules & {"av", "cv2", "numba", "onnx", "onnxruntime", "scipy"}


@pytest.mark.usefixtures("sface")  # Caches the optimized models.
def test_warm_up_imports_neither_onnx_nor_numba(sface_spec):
    code = (
        f"import pickle, streamer.workers.jobs as jobs; jobs.warm_up_pack(pickle.loads({pickle.dumps(sface_spec)!r}))"
    )
    assert list_imported_modules(code) & {"numba", "onnx", "onnxruntime"} == {"onnxruntime"}


def test_opencv_thread_count_is_set_by_jobs_and_not_by_imports(sface_spec):
    code = f"""
import pickle, cv2
cv2.setNumThreads(3)
import streamer.vision.extractor, streamer.workers.jobs as jobs
print(cv2.getNumThreads())
jobs.warm_up_pack(pickle.loads({pickle.dumps(sface_spec)!r}))
print(cv2.getNumThreads())
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["3", "1"]


def test_tracking_accuracy_on_sitcom(sface_spec, data_directory):
    ground_truth = json.loads((data_directory / "video" / "sitcom.truth.json").read_text())["tracks"]
    tracks = extract_file(data_directory / "video" / "sitcom.mp4", sface_spec).tracks
    score = score_tracks([track.boxes for track in tracks], ground_truth)
    assert score.appearance_recall >= 0.95 and score.time_recall >= 0.93
    assert score.mixed_count == 0 and score.false_positive_count <= 1 and score.track_count <= len(ground_truth)


def test_shot_detection_accuracy_on_broadcast(sface_spec, data_directory):
    transitions = json.loads((data_directory / "shots" / "climate.truth.json").read_text())["transitions"]
    assert compute_cut_f1(extract_file(data_directory / "shots" / "climate.mp4", sface_spec).cuts_s, transitions) >= 0.9
