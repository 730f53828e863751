"""Face redaction: the masks and the schedule on arrays, and whole exports audited by OpenCV's models."""

import base64
import io
import itertools
import shutil
from contextlib import closing

import av
import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image

from streamer.demo_clip import EILEEN, GRACE, SHOTS, render_image
from streamer.errors import BadRequestError, ConflictError, NotFoundError
from streamer.export.face_redaction import jobs, scan
from streamer.export.face_redaction.export import export_redaction
from streamer.export.face_redaction.masking import cover_regions
from streamer.export.face_redaction.regions import CoverSchedule, find_verified_faces
from streamer.export.face_redaction.scan import CONFIRMED, CONTRADICTED, FACE_DTYPE, INCONCLUSIVE, NO_TRACK, FaceScan
from streamer.media.provenance import is_own_export
from streamer.service.dispatcher import Service
from streamer.settings import Settings
from streamer.vision.frame_search import SearchResult
from tests.support.media_factory import write_video
from tests.support.paths import CACHE_DIRECTORY
from tests.support.redaction_audit import audit_redaction

GROUP_IMAGE = render_image(SHOTS[2], 0)  # Eileen on the left, Grace on the right.
FACE_CENTERS = {role.person: role.start_center for role in SHOTS[2].roles}
VIDEO_TIMES_S = [0, 0.04, 0.08, 0.2, 0.24, 0.28, 0.4, 0.44, 0.6, 0.64, 0.68, 0.72]
BOX = (0.4, 0.4, 0.1, 0.1)


def find_person(_time_s, left, _top, width, _height):
    return EILEEN if left + width / 2 < 0.5 else GRACE


def list_visible_people(image):
    """Return the people whose face in `image` has the pixels of GROUP_IMAGE."""
    difference = cv2.absdiff(image, GROUP_IMAGE)
    patches = {
        name: cv2.getRectSubPix(difference, (40, 40), (640 * x, 360 * y)) for name, (x, y) in FACE_CENTERS.items()
    }
    return [name for name, patch in patches.items() if patch.mean() < 5]


@pytest.fixture(scope="module")
def media_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("redaction")
    exif = Image.Exif()
    exif[ExifTags.Base.Artist], exif[ExifTags.Base.Orientation] = "Secret", 6
    Image.fromarray(np.rot90(GROUP_IMAGE[..., ::-1])).save(directory / "group.jpg", exif=exif, quality=95)
    images = [render_image(SHOTS[2], time_s / 4) for time_s in VIDEO_TIMES_S]
    write_video(directory / "group.mp4", images, times_s=VIDEO_TIMES_S, tags={"title": "Secret"}, audio_duration_s=1)
    return directory


@pytest.fixture(scope="module")
def castlist(make_castlist, media_directory, model_directory, tmp_path_factory):
    castlist = make_castlist(tmp_path_factory.mktemp("library"), models=model_directory)
    castlist.run("scan", media_directory)
    return castlist


@pytest.fixture
def service(castlist, model_directory):
    """A service in which both people are named by answers."""
    with closing(Service(Settings(library=castlist.library, cache=CACHE_DIRECTORY, models=model_directory))) as service:
        for track in service.call("tracks", boxes=True)["tracks"]:
            service.call("tag", track=track["id"], name=find_person(*track["boxes"][0]))
        yield service


@pytest.fixture
def redact_photo(service, media_directory, tmp_path):
    """Runs the job in this process, and returns the output as BGR."""

    def redact(update_plan=lambda plan: None, **fields):
        plan = service.call("redaction_plan", source=str(media_directory / "group.jpg"), **fields)
        update_plan(plan)
        jobs.redact_photo(plan, tmp_path / "out.jpg", ".jpg")
        return cv2.imread(str(tmp_path / "out.jpg"))

    return redact


@pytest.mark.parametrize("seed", range(4))
def test_covered_pixels_do_not_affect_output(seed):
    rng = np.random.default_rng(seed)
    height_px, width_px = rng.integers(40, 400, 2)
    regions = np.hstack([rng.uniform(-0.2, 0.6, (3, 2)), rng.uniform(0.3, 0.4 + seed, (3, 2))])
    y, x = (np.indices((height_px, width_px)) + 0.5) / [[[height_px]], [[width_px]]]
    radii = np.min([np.hypot((x - left) / w - 0.5, (y - top) / h - 0.5) for left, top, w, h in regions], axis=0)
    first, noise = rng.integers(0, 256, (2, height_px, width_px, 3), np.uint8)
    second = np.where((radii < 0.48)[..., None], noise, first)
    assert (first != second).any()
    np.testing.assert_array_equal(cover_regions(first, regions), cover_regions(second, regions))
    np.testing.assert_array_equal(cover_regions(first, regions)[radii > 0.75], first[radii > 0.75])


def test_face_is_visible_only_near_and_between_confirmations():
    verdicts = {2: CONFIRMED, 4: CONFIRMED, 6: CONTRADICTED, 8: CONFIRMED}
    rows = [(index / 4, BOX, 0.9, 7, verdicts.get(index, INCONCLUSIVE)) for index in range(15)]
    rows += [(4, BOX, 0.9, 8, INCONCLUSIVE), (4, BOX, 0.9, NO_TRACK, INCONCLUSIVE)]
    is_verified = find_verified_faces(np.array(rows, FACE_DTYPE))
    assert np.flatnonzero(is_verified).tolist() == [0, 1, 2, 3, 4, 8, 9, 10, 11, 12]


def test_schedule_pads_detections_and_covers_undetected_tracks():
    track = {"start_s": 3.0, "end_s": 3.2, "boxes": [[3.0, *BOX]]}
    plan = {"source": {"width_px": 100, "height_px": 100}, "cuts_s": [1.25], "covered": [track], "erased_boxes": []}
    times_s = np.arange(32) / 8
    schedule = CoverSchedule(plan, [FaceScan(times_s, np.array([(1, BOX, 0.9, NO_TRACK, 0)], FACE_DTYPE))])
    covered_indices = [index for index, time_s in enumerate(times_s) if len(schedule.get_regions(time_s))]
    assert covered_indices == [*range(5, 10), *range(21, 29)]
    np.testing.assert_allclose(schedule.get_regions(1.0), [[0.37, 0.37, 0.16, 0.16]], atol=1e-6)
    with pytest.raises(ConflictError, match="source changed"):
        schedule.get_regions(0.01)


@pytest.mark.parametrize(
    "fields",
    [{"covered": [{"start_s": 2.5, "end_s": 2.5, "boxes": [[2.5, *BOX]]}]}, {"erased_boxes": [[[2.0, *BOX]]]}],
    ids=["manual", "erased"],
)
def test_schedule_covers_single_frame_track_at_low_frame_rate(fields):
    plan = {"source": {"width_px": 100, "height_px": 100}, "cuts_s": [], "covered": [], "erased_boxes": []} | fields
    schedule = CoverSchedule(plan, [FaceScan(np.arange(5.0), np.zeros(0, FACE_DTYPE))])
    assert [len(schedule.get_regions(time_s)) for time_s in range(5)] == [0, 0, 1, 0, 0]


def test_video_keeps_times_and_sound_and_hides_covered_person(service, media_directory, model_directory, tmp_path):
    source_path, output_path = media_directory / "group.mp4", tmp_path / "out.mp4"
    export_redaction(service.call, service.call("redaction_plan", source=str(source_path), keep=[GRACE]), output_path)
    with av.open(output_path) as container:
        assert container.streams.audio[0].duration / 48_000 == pytest.approx(1, abs=0.15)
        assert [frame.time for frame in container.decode(video=0)] == pytest.approx(VIDEO_TIMES_S, abs=1e-4)
    assert b"Secret" not in output_path.read_bytes()
    assert is_own_export(output_path)
    audit = audit_redaction(source_path, output_path, model_directory, find_person, [GRACE])
    assert (audit.leaks, audit.blank_match_count, audit.visible_rate) == ([], 0, 1)
    assert audit.probe_count >= len(VIDEO_TIMES_S)


def test_real_excerpt_has_no_recognizable_face(make_castlist, data_directory, model_directory, tmp_path):
    with av.open(data_directory / "shows" / "portal" / "P2E_S5_C1.mp4") as container:
        frames = itertools.islice(container.decode(video=0), 236, 247)
        source_path = write_video(tmp_path / "in.mp4", [frame.to_ndarray(format="bgr24") for frame in frames])
    castlist = make_castlist(tmp_path / "library", models=model_directory)
    castlist.run("scan", source_path)
    assert "every face is covered" in castlist.run("redact", source_path, "-o", tmp_path / "out.mp4").stderr
    original, redacted = [
        audit_redaction(source_path, path, model_directory, lambda *_: "anyone", [])
        for path in (source_path, tmp_path / "out.mp4")
    ]
    assert len(original.leaks) > 10
    assert (redacted.leaks, redacted.blank_match_count) == ([], 0)


@pytest.mark.parametrize(
    ("fields", "expected"), [({"keep": ["grace hopper"]}, [GRACE]), ({"cover": [GRACE]}, [EILEEN]), ({}, [])]
)
def test_photo_is_upright_and_has_no_metadata(redact_photo, tmp_path, fields, expected):
    assert list_visible_people(redact_photo(**fields)) == expected
    assert not Image.open(tmp_path / "out.jpg").getexif()
    assert is_own_export(tmp_path / "out.jpg")


def test_unidentified_face_is_covered_with_chosen_people(service, redact_photo):
    service.call("ignore", tracks=[track["id"] for track in service.call("tracks", person=EILEEN)["tracks"]])
    assert list_visible_people(redact_photo(cover=[GRACE])) == []


def test_wrong_prediction_is_covered(redact_photo):
    def mislabel_covered_track(plan):
        plan["visible"].append(plan["covered"].pop() | {"person": GRACE, "named_by": "model"})
        plan["references"] = [row | {"person": GRACE} for row in plan["references"] if not row["covered"]]

    assert list_visible_people(redact_photo(mislabel_covered_track, keep=[GRACE])) == [GRACE]


@pytest.mark.parametrize("quarter_turns", [1, 2])
def test_rotated_faces_that_indexing_missed_are_covered(service, media_directory, tmp_path, quarter_turns):
    plan = service.call("redaction_plan", source=str(media_directory / "group.jpg")) | {"covered": []}
    cv2.imwrite(str(tmp_path / "in.png"), image := np.rot90(GROUP_IMAGE, quarter_turns))
    plan["source"] |= {"path": str(tmp_path / "in.png"), "width_px": image.shape[1], "height_px": image.shape[0]}
    jobs.redact_photo(plan, tmp_path / "out.png", ".png")
    assert list_visible_people(np.rot90(cv2.imread(str(tmp_path / "out.png")), -quarter_turns).copy()) == []


def test_every_rotated_view_is_searched_at_low_frame_rate(service, media_directory, tmp_path, monkeypatch):
    plan = service.call("redaction_plan", source=str(media_directory / "group.mp4"))
    plan["source"]["path"] = str(write_video(tmp_path / "in.mp4", [np.rot90(GROUP_IMAGE, 2).copy()] * 3, rate=1))
    monkeypatch.setattr(scan, "search_frame", lambda *_: SearchResult([], []))  # The upright view misses the faces.
    [chunk] = jobs.list_chunks(plan["source"]["path"])
    assert set(jobs.scan_chunk(plan, chunk).faces["time_s"]) == {0, 1, 2}


@pytest.mark.parametrize("name", [GRACE, EILEEN])
def test_appearance_without_box_is_reported_if_covered(service, redact_photo, media_directory, tmp_path, name):
    source = str(media_directory / "group.jpg")
    answer_id = service.call("add_appearance", source=source, name=name)["answer"]
    visible_people = list_visible_people(redact_photo(keep=[GRACE]))
    plan = service.call("redaction_plan", source=source, keep=[GRACE])
    service.call("undo", answer=answer_id)
    notes = export_redaction(service.call, plan, tmp_path / "new.jpg", dry_run=True).notes
    assert visible_people == [GRACE]
    assert any("has no box" in note for note in notes) == (name == EILEEN)


def test_changed_source_is_refused(service, media_directory, tmp_path):
    path = media_directory / "group.jpg"
    content, plan = path.read_bytes(), service.call("redaction_plan", source=str(path))

    def modify_source_and_call(op, **fields):
        path.write_bytes(content + b"edited")
        return service.call(op, **fields)

    (tmp_path / "out.jpg").touch()  # Checking an existing output makes a request, after the source's stat is read.
    try:
        with pytest.raises(ConflictError, match="changed during the redaction"):
            export_redaction(modify_source_and_call, plan, tmp_path / "out.jpg")
        with pytest.raises(ConflictError, match="changed since it was indexed"):
            service.call("redaction_plan", source=str(path))
    finally:
        path.write_bytes(content)
    assert (tmp_path / "out.jpg").read_bytes() == b""


def test_enrolled_portrait_is_reference(service, media_directory):
    jpeg = io.BytesIO()
    Image.fromarray(render_image(SHOTS[1], 0)[..., ::-1]).save(jpeg, "JPEG")
    service.call("enroll", name=GRACE, photos=[base64.b64encode(jpeg.getvalue()).decode()])
    [portrait] = service.call("portraits")["portraits"]
    plan = service.call("redaction_plan", source=str(media_directory / "group.jpg"), keep=[GRACE])
    assert portrait["portrait"] in [row["track"] for row in plan["references"]]


def test_invalid_requests_and_dry_run_write_nothing(service, media_directory, tmp_path):
    source = str(media_directory / "group.jpg")
    plan = service.call("redaction_plan", source=source, keep=[GRACE])
    (tmp_path / "other.jpg").write_text("another program's file")
    assert GRACE in export_redaction(service.call, plan, tmp_path / "out.jpg", dry_run=True).notes[0]
    with pytest.raises(BadRequestError, match=r"must end in \.jpg"):
        export_redaction(service.call, plan, tmp_path / "out.mp4")
    with pytest.raises(ConflictError, match="--overwrite"):
        export_redaction(service.call, plan, tmp_path / "other.jpg")
    with pytest.raises(ConflictError, match="library's sources"):
        export_redaction(service.call, plan, media_directory / "group.jpg", overwrite=True)
    with pytest.raises(NotFoundError, match="nobody is named Grase"):
        service.call("redaction_plan", source=source, cover=["Grase"])
    with pytest.raises(BadRequestError, match="not both"):
        service.call("redaction_plan", source=source, keep=[GRACE], cover=[EILEEN])
    assert [path.name for path in tmp_path.iterdir()] == ["other.jpg"]


def test_forgotten_tracks_are_covered(castlist, model_directory, media_directory, tmp_path):
    source = str(media_directory / "group.jpg")
    library = shutil.copytree(castlist.library, tmp_path / "library")
    with closing(Service(Settings(library=library, cache=CACHE_DIRECTORY, models=model_directory))) as service:
        track = service.call("tracks", source=source, boxes=True)["tracks"][0]
        service.call("tag", track=track["id"], name="Ada")
        service.call("forget", name="Ada")
        [boxes] = service.call("redaction_plan", source=source)["erased_boxes"]
    np.testing.assert_allclose(boxes, track["boxes"], atol=1e-4)
