"""From files to captions, with the real OCR models."""

import hashlib
import shutil
from contextlib import closing, contextmanager

import cv2
import pytest
from huggingface_hub import constants

from streamer.demo_clip import EILEEN, GRACE
from streamer.indexing.mode import IndexingMode
from streamer.packs import ocr_models
from streamer.packs.download import ModelsUnavailableError
from streamer.service.dispatcher import Service
from streamer.settings import Settings
from tests.support.captions import draw_frame, require_ocr_models, write_segments
from tests.support.daemon import wait_until
from tests.support.dask_cluster import run_cluster
from tests.support.hub import serve_hub
from tests.support.paths import CACHE_DIRECTORY, PACK_SETTINGS

GRACE_FACE, EILEEN_FACE = [(GRACE, 480, 200, 180)], [(EILEEN, 400, 220, 150)]
STRAP = [("GRACE HOPPER", 96, 420, 30), ("Rear Admiral", 96, 466, 20)]


@contextmanager
def start_indexing(directory, *paths, **settings):
    (directory / "library").mkdir(exist_ok=True)
    settings = {"library": directory / "library", "cache": CACHE_DIRECTORY, "workers": 1} | PACK_SETTINGS | settings
    with closing(Service(Settings(**settings))) as service:
        service.start_indexing(IndexingMode.DAEMON)
        for path in paths:
            service.call("add", source=str(path))
        wait_until(lambda: service.call("status")["idle"])
        yield service


def list_captions(service):
    """Return the suggested name, the caption's text and the start of its track, from left to right."""
    starts_s = {track["id"]: track["start_s"] for track in service.call("tracks")["tracks"]}
    questions = sorted(service.call("questions", limit=20)["questions"], key=lambda question: question["box"])
    return [
        (question["suggestions"][0]["name"], question["caption"]["text"], starts_s[question["caption"]["track"]])
        for question in questions
        if "caption" in question
    ]


def list_caption_notices(service):
    return [notice for notice in service.call("status")["notices"] if "captions" in notice]


@pytest.fixture
def photo(tmp_path):
    cv2.imwrite(path := tmp_path / "still.png", draw_frame(GRACE_FACE, STRAP))
    return path


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """A hub on which the three files have small contents, and distinct names because it ignores repositories."""
    files = {f"{index}.bin": bytes([index]) * 100 for index in range(3)}
    for (path, model), (name, content) in zip(list(ocr_models.OCR_FILES.items()), files.items(), strict=True):
        digest = hashlib.sha256(content).hexdigest()
        monkeypatch.setitem(ocr_models.OCR_FILES, path, model._replace(name=name, size_bytes=100, sha256=digest))
    with serve_hub(files) as hub:
        monkeypatch.setattr(
            constants, "HUGGINGFACE_CO_URL_TEMPLATE", hub.url + "/{repo_id}/resolve/{revision}/{filename}"
        )
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_TOKEN_PATH", str(tmp_path / "token"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        yield hub


def test_late_caption_that_outlasts_a_cut_names_only_the_first_face(tmp_path):
    segments = [
        (draw_frame(GRACE_FACE), 3),
        (draw_frame(GRACE_FACE, STRAP), 1.6),
        (draw_frame(EILEEN_FACE, STRAP, (170, 140, 60)), 3),
    ]
    with start_indexing(
        tmp_path, write_segments(tmp_path / "1.mp4", segments), ocr_models=require_ocr_models()
    ) as service:
        assert list_captions(service) == [(GRACE, "GRACE HOPPER", 0)]


def test_meeting_tiles_are_read_once_the_models_arrive_without_a_new_scan(tmp_path):
    faces = [(EILEEN, 240, 240, 110), (GRACE, 720, 240, 110)]
    frame = draw_frame(faces, [(EILEEN, 12, 385, 13), (GRACE, 492, 385, 13)])
    with start_indexing(
        tmp_path, write_segments(tmp_path / "1.mp4", [(frame, 3)]), ocr_models=tmp_path / "ocr"
    ) as service:
        [notice] = list_caption_notices(service)
        assert f"{tmp_path}/ocr/det/inference.onnx is missing" in notice
        status = service.call("status")
        assert status["tracks"] == 2
        shutil.copytree(require_ocr_models(), tmp_path / "ocr")
        wait_until(lambda: not list_caption_notices(service))
        assert list_captions(service) == [(EILEEN, EILEEN, 0), (GRACE, GRACE, 0)]
        assert service.call("status")["indexed_frames"] == status["indexed_frames"]


def test_reindex_reads_a_missed_caption_and_does_not_count_it_twice(tmp_path):
    path = write_segments(tmp_path / "1.mp4", [(draw_frame(GRACE_FACE, STRAP), 3)])
    with start_indexing(tmp_path, path, captions=False) as service:
        assert list_captions(service) == []
    with start_indexing(tmp_path, ocr_models=require_ocr_models()) as service:
        for _ in range(2):
            service.call("reindex")
            wait_until(lambda: service.call("status")["idle"])
            assert list_captions(service) == [(GRACE, "GRACE HOPPER", 0)]
            assert [track["person"] for track in service.call("tracks")["tracks"]] == [None]


def test_invalid_models_are_reported_and_the_next_command_reads_the_caption(castlist, tmp_path, photo):
    for name in ocr_models.OCR_FILES:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("not a model")
    assert "name captions are not read yet" in castlist.run("scan", photo, ocr_models=tmp_path, workers=1).stderr
    assert any("the OCR models cannot be loaded" in notice for notice in castlist.run_json("status")["notices"])
    castlist.run("scan", photo, ocr_models=require_ocr_models(), workers=1)
    assert "Grace Hopper (caption: GRACE HOPPER)" in castlist.run("ask", "--limit", 1).stdout


def test_cluster_worker_without_the_files_receives_them(tmp_path, photo, monkeypatch):
    models = ocr_models.resolve_ocr_models(require_ocr_models(), tmp_path, None)
    # These relative paths exist for the daemon only.
    relative_models = ocr_models.OcrModels(tuple(ocr_models.OCR_FILES), models.digests)
    monkeypatch.setattr("streamer.indexing.captions.resolve_ocr_models", lambda *_: relative_models)
    with run_cluster(tmp_path, 1) as cluster:
        monkeypatch.chdir(require_ocr_models())
        with start_indexing(tmp_path, photo, cluster=cluster.address) as service:
            assert list_captions(service) == [(GRACE, "GRACE HOPPER", 0)]
    assert len(list((tmp_path / "cache").rglob("ocr-*"))) == 3


def test_download_starts_only_once_text_is_seen(tmp_path, photo, hub, monkeypatch):
    hub.status = 403
    cv2.imwrite(plain_photo := tmp_path / "plain.png", draw_frame(GRACE_FACE))
    monkeypatch.setattr("streamer.indexing.captions._get_offline_reason", lambda _: None)
    with start_indexing(tmp_path, plain_photo) as service:
        assert (hub.requests, list_caption_notices(service)) == ([], [])
        service.call("add", source=str(photo))
        [notice] = wait_until(lambda: list_caption_notices(service))
        assert "the hub answered 403" in notice
        assert service.call("status")["tracks"] == 2


@pytest.mark.parametrize(("settings", "notice_count"), [({}, 1), ({"captions": False}, 0)])
def test_offline_settings_prevent_the_download(tmp_path, photo, hub, settings, notice_count):
    with start_indexing(tmp_path, photo, **settings) as service:
        assert (hub.requests, len(list_caption_notices(service))) == ([], notice_count)


def test_download_is_pinned_verified_and_cached(tmp_path, hub):
    hub.files["2.bin"], content = b"x" * 100, hub.files["2.bin"]
    with pytest.raises(ModelsUnavailableError, match="wrong SHA-256"):
        ocr_models.resolve_ocr_models(None, tmp_path, None)
    hub.files["2.bin"] = content
    models = ocr_models.resolve_ocr_models(None, tmp_path, None)
    expected_paths = {
        f"/{model.repository}/resolve/{model.revision}/{model.name}" for model in ocr_models.OCR_FILES.values()
    }
    assert {request.path for request in hub.requests if request.method == "HEAD"} == expected_paths
    assert ocr_models.resolve_ocr_models(None, tmp_path, "offline") == models
