"""Names without a face region, written and read back by ExifTool."""

import json

import pytest

from streamer.export.xmp_sidecar import update_sidecar
from streamer.hints.capture import read_capture_tags
from streamer.hints.person_tags import read_sidecar_person_tags
from streamer.hints.xmp import FaceRegion
from tests.support.exiftool import PATCH_BOX, SIZE_PX, format_mwg_argument, read_xmp_tags, run_exiftool, write_photo


@pytest.fixture
def photo_path(tmp_path):
    write_photo(tmp_path / "a.jpg")
    return tmp_path / "a.jpg"


def write_tags(path, *arguments):
    run_exiftool("-overwrite_original", *arguments, path)


def test_each_schema_gives_its_people_and_no_groups_or_places(photo_path):
    write_tags(
        photo_path,
        *("-PersonInImage=Irène Curie; Ben", "-PersonInImage=Unknown", "-PersonInImageWDetails={PersonName=Cleo}"),
        *("-HierarchicalSubject=People|Smiths", "-HierarchicalSubject=People|Smiths|Dan"),
        *("-HierarchicalSubject=People|Friends", "-HierarchicalSubject=Places|Paris", "-HierarchicalSubject=People"),
        *("-TagsList=Personen/Eve", "-LastKeywordXMP=People/Fay", "-XMP-mediapro:People=Gus"),
        *(
            "-XMP:Subject=Dan",
            "-XMP:Subject=Paris",
            "-TagsList=People/Boxed",
            format_mwg_argument(("Boxed", PATCH_BOX)),
        ),
    )
    tags = read_capture_tags(photo_path, "photo")
    assert sorted(tags.person_names) == ["Ben", "Cleo", "Dan", "Eve", "Fay", "Gus", "Irène Curie"]
    assert tags.keywords == ["Paris"]


def test_takeout_people_survive_invalid_items_and_invalid_xmp(photo_path):
    people = [{"name": "Ada\u0000\ud800"}, {"name": 7}, "Ben", {"name": " "}, {"name": "Cleo"}]
    photo_path.with_name("a.jpg.supplemental-metadata.json").write_text(json.dumps({"people": people}))
    photo_path.with_name("a.xmp").write_text("<broken")
    assert read_sidecar_person_tags(photo_path).names == ["Ada", "Cleo"]


def test_export_keeps_other_programs_names_and_never_returns_as_evidence(photo_path):
    sidecar_path = photo_path.with_name("a.jpg.xmp")
    write_tags(sidecar_path, "-PersonInImage=Ada", "-TagsList=People/Ben", "-Rating=4")
    regions, names = [FaceRegion("Ada", PATCH_BOX, "hint")], ["Ada", "Ben", "Cleo"]
    assert update_sidecar(photo_path, regions, SIZE_PX, names=names, provenance="castlist")
    assert not update_sidecar(photo_path, regions, SIZE_PX, names=names)
    tags = read_xmp_tags(sidecar_path)
    assert (tags["PersonInImage"], tags["Rating"]) == (names, 4)

    write_tags(sidecar_path, "-TagsList+=People/Cleo", "-XMP:Subject+=Cleo", "-PersonInImage+=Dan")
    assert read_sidecar_person_tags(photo_path) == (["Ada", "Dan", "Ben"], [])
    assert update_sidecar(photo_path, [], SIZE_PX)
    assert read_xmp_tags(sidecar_path)["PersonInImage"] == ["Ada", "Dan"]


def test_video_sidecar_includes_embedded_names(demo_video, tmp_path):
    video_path = demo_video[0].copy(tmp_path / "clip.mp4")
    assert not update_sidecar(video_path, [], None)
    write_tags(video_path, "-XMP:PersonInImage=Ada")
    assert update_sidecar(video_path, [], None, names=["Ben"])
    assert read_xmp_tags(tmp_path / "clip.mp4.xmp")["PersonInImage"] == ["Ada", "Ben"]
    assert read_sidecar_person_tags(video_path).names == ["Ada"]
