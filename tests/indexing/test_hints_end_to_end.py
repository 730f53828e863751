"""Hints, from the files on disk to names in the library. The tests share a daemon, and each uses a different person."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from streamer.endpoints import DATABASE_FILE_NAME
from streamer.export.registry import Selection, export_selection
from streamer.hints.texts import TextType
from tests.support.daemon import wait_until
from tests.support.exiftool import format_mwg_argument, read_xmp_tags, run_exiftool

PHOTO_COUNT = 4
PHOTO_SIZE_PX = (160, 160)
FACE_BOX = (0.25, 0.2, 0.5, 0.6)


@pytest.fixture(scope="module")
def portraits(data_directory, model_directory):
    """An iterator of lists of PHOTO_COUNT photos, each list of a different person."""
    albums = (sorted(directory.glob("*.jpg")) for directory in sorted((data_directory / "lfw").iterdir()))
    return (album[:PHOTO_COUNT] for album in albums if len(album) >= PHOTO_COUNT)


@pytest.fixture(scope="module")
def shared_castlist(make_castlist, tmp_path_factory, portraits):
    return make_castlist(tmp_path_factory.mktemp("hints") / "library", workers=1)


@pytest.fixture(scope="module")
def daemon(shared_castlist):
    with shared_castlist.start_daemon() as running_daemon:
        yield running_daemon


def copy_photos(paths, directory, stem=""):
    directory.mkdir(parents=True, exist_ok=True)
    return [Path(shutil.copyfile(path, directory / f"{stem}{index}.jpg")) for index, path in enumerate(paths)]


def write_region(photo_path, name):
    run_exiftool(format_mwg_argument((name, FACE_BOX), size_px=PHOTO_SIZE_PX), f"{photo_path}.xmp")


def index_directory(daemon, directory, **fields):
    daemon.call("add", source=str(directory), **fields)
    daemon.wait_until_idle()


def list_tracks(daemon, directory):
    sources = [source for source in daemon.call("export")["sources"] if Path(source["path"]).is_relative_to(directory)]
    return [track for source in sources for track in source["tracks"]]


def get_labels(daemon, directory):
    """Return the distinct (person, named_by) pairs of the labeled tracks in `directory`."""
    tracks = list_tracks(daemon, directory)
    assert tracks
    return {(track["person"], track["named_by"]) for track in tracks if track["person"]}


def test_directory_name_labels_tracks(daemon, portraits, tmp_path):
    daemon.call("add_people", names=["Ada Lovelace"])
    copy_photos(next(portraits), tmp_path / "best_of_ada_lovelace")
    index_directory(daemon, tmp_path)
    assert get_labels(daemon, tmp_path) == {("Ada Lovelace", "hint")}


def test_person_added_after_scan_matches_file_names(daemon, portraits, tmp_path):
    copy_photos(next(portraits), tmp_path, "EmilieDuChatelet")
    index_directory(daemon, tmp_path)
    assert get_labels(daemon, tmp_path) == set()
    daemon.call("add_people", names=["Émilie du Châtelet"])
    assert get_labels(daemon, tmp_path) == {("Émilie du Châtelet", "hint")}


def test_parent_of_added_directory_is_not_a_hint(daemon, portraits, tmp_path):
    daemon.call("add_people", names=["Alan Turing"])
    copy_photos(next(portraits), tmp_path / "Alan Turing/photos")
    index_directory(daemon, tmp_path / "Alan Turing/photos")
    assert get_labels(daemon, tmp_path) == set()


def test_sidecars_written_after_scan_label_tracks(daemon, portraits, tmp_path):
    daemon.call("add_people", names=["Emmy Noether"])
    photo_paths = copy_photos(next(portraits), tmp_path)
    index_directory(daemon, tmp_path)
    for path in photo_paths[:2]:
        path.with_suffix(".info.json").write_text(json.dumps({"title": "A talk by Emmy Noether"}))
    for path in photo_paths[2:]:
        path.with_suffix(".nfo").write_text("<movie><title>Noether, Emmy</title></movie>", "utf-16")
    assert wait_until(lambda: get_labels(daemon, tmp_path), timeout_s=30) == {("Emmy Noether", "hint")}


def test_malformed_sidecar_does_not_fail_source(daemon, portraits, tmp_path):
    [photo_path] = copy_photos(next(portraits)[:1], tmp_path)
    photo_path.with_suffix(".info.json").write_text("{")
    index_directory(daemon, tmp_path)
    assert list_tracks(daemon, tmp_path)
    assert "0.info.json is not valid JSON" in daemon.log


@pytest.mark.parametrize(
    ("name", "directory_name", "photo_count"), [("May", "May 2012", PHOTO_COUNT), ("Lise Meitner", "Lise Meitner", 1)]
)
def test_weak_evidence_suggests_without_labeling(daemon, portraits, tmp_path, name, directory_name, photo_count):
    daemon.call("add_people", names=[name])
    copy_photos(next(portraits)[:photo_count], tmp_path / directory_name)
    index_directory(daemon, tmp_path)
    questions = daemon.call("questions", limit=100)["questions"]
    question = next(question for question in questions if directory_name in question["path"])
    assert get_labels(daemon, tmp_path) == set()
    assert (question["kind"], question["suggestions"][0]["name"]) == ("confirm", name)


def test_answer_overrides_hint(daemon, portraits, tmp_path):
    copy_photos(next(portraits), tmp_path)
    index_directory(daemon, tmp_path, hints=["Mary Anning"])
    assert get_labels(daemon, tmp_path) == {("Mary Anning", "hint")}
    daemon.call("tag", track=list_tracks(daemon, tmp_path)[0]["id"], name="Rosalind Franklin")
    assert {name for name, _ in get_labels(daemon, tmp_path)} == {"Rosalind Franklin"}
    daemon.call("undo")  # A contradicted hint would lower the estimated reliability of hints in the other tests.
    assert get_labels(daemon, tmp_path) == {("Mary Anning", "hint")}


def test_hints_table_applies_to_source_added_later(shared_castlist, daemon, portraits, tmp_path):
    (tmp_path / "hints.csv").write_text("Folder;Name\r\nsummer school;Irène Curie\r\n", "utf-16")
    shared_castlist.run("hints", tmp_path / "hints.csv", text_encoding="utf-16")
    copy_photos(next(portraits), tmp_path / "Summer School")
    index_directory(daemon, tmp_path)
    assert get_labels(daemon, tmp_path) == {("Irène Curie", "hint")}


def test_folders_are_people_declares_and_labels_person(castlist, portraits, tmp_path):
    for relative_path in ("grace_hopper/2019", "Misc"):
        copy_photos(next(portraits), tmp_path / "photos" / relative_path)
    castlist.run("scan", tmp_path / "photos", folders_are_people=True, workers=1)
    labels = {
        (Path(source["path"]).parent.name, track["person"])
        for source in castlist.export_sources()
        for track in source["tracks"]
        if track["person"]
    }
    assert labels == {("2019", "Grace Hopper")}


def test_regions_of_rotated_photo_become_answers(daemon, data_directory, tmp_path):
    copy_photos([data_directory / "devices/portrait-orientation-6.jpg"], tmp_path)
    index_directory(daemon, tmp_path)
    tracks_left_to_right = sorted(list_tracks(daemon, tmp_path), key=lambda track: track["boxes"][0][1])
    assert [(track["person"], track["named_by"]) for track in tracks_left_to_right] == [
        ("Marie Curie", "answer"),
        ("Pierre Curie", "answer"),
    ]
    assert tracks_left_to_right[0]["group"] is not None, "the region was not matched to the detected face"


def test_externally_corrected_region_name_is_reimported(daemon, portraits, tmp_path):
    [photo_path] = copy_photos(next(portraits)[:1], tmp_path)
    write_region(photo_path, "Hedy Lamar")
    index_directory(daemon, tmp_path)
    run_exiftool("-overwrite_original", "-RegionName=Hedy Lamarr", f"{photo_path}.xmp")
    wait_until(lambda: get_labels(daemon, tmp_path) == {("Hedy Lamarr", "answer")}, "the new name", timeout_s=30)


def test_exported_predictions_are_not_imported_as_answers(daemon, castlist, portraits, tmp_path):
    photo_paths = copy_photos(next(portraits), tmp_path / "photos")
    write_region(photo_paths[0], "Sophie Germain")
    index_directory(daemon, tmp_path / "photos")
    assert export_selection(daemon.call, "xmp", None, Selection(str(tmp_path))).count == PHOTO_COUNT
    assert read_xmp_tags(f"{photo_paths[0]}.xmp")["PersonInImage"] == ["Sophie Germain"]
    assert read_xmp_tags(f"{photo_paths[-1]}.xmp")["RegionInfo"]["RegionList"][0]["Name"] == "Sophie Germain"
    castlist.run("scan", tmp_path / "photos", workers=1)
    tracks = [track for source in castlist.export_sources() for track in source["tracks"] if track["person"]]
    assert sorted(track["named_by"] for track in tracks) == ["answer"] + ["model"] * (PHOTO_COUNT - 1)


def test_directory_names_outlast_omitted_setting_until_it_is_false(castlist, portraits, tmp_path):
    def scan_and_get_names(**settings):
        castlist.run("scan", tmp_path / "photos", workers=1, **settings)
        return {track["person"] for source in castlist.export_sources() for track in source["tracks"]} - {None}

    copy_photos(next(portraits), tmp_path / "photos" / "grace_hopper")
    assert scan_and_get_names(folders_are_people=True) == {"Grace Hopper"}
    copy_photos(next(portraits), tmp_path / "photos" / "Lisbon")
    assert scan_and_get_names() == {"Grace Hopper"}
    with closing(sqlite3.connect(castlist.library / DATABASE_FILE_NAME)) as connection:
        count_sql = f"SELECT count(*) FROM texts WHERE type = {TextType.PERSON_DIRECTORY:d}"
        assert connection.execute(count_sql).fetchone() == (1,)
        scan_and_get_names(folders_are_people=False)
        assert connection.execute(count_sql).fetchone() == (0,)
