import pytest

from streamer.errors import ConflictError, UnreadableError
from streamer.export.xmp_sidecar import update_sidecar
from streamer.hints.jobs import read_face_regions
from streamer.hints.xmp import FaceRegion
from tests.support.exiftool import (
    PATCH_BOX,
    SIZE_PX,
    format_microsoft_argument,
    format_mwg_argument,
    read_xmp_tags,
    run_exiftool,
    write_photo,
)

OTHER_BOX = (0.6, 0.5, 0.2, 0.3)
ADA_REGION = FaceRegion("Ada", PATCH_BOX, "answer")


@pytest.fixture
def photo_path(tmp_path):
    write_photo(tmp_path / "a.jpg")
    return tmp_path / "a.jpg"


@pytest.fixture
def sidecar_path(photo_path):
    return photo_path.with_name("a.jpg.xmp")


def read_region_names(sidecar_path):
    return [region.get("Name") for region in read_xmp_tags(sidecar_path)["RegionInfo"]["RegionList"]]


@pytest.mark.parametrize(("suffix", "orientation"), [*(("jpg", value) for value in range(1, 9)), ("tif", 6)])
def test_region_coordinates_refer_to_stored_image(tmp_path, suffix, orientation):
    photo_path, name = tmp_path / f"a.{suffix}", 'Zoë <b>&"王'
    upright_box = write_photo(photo_path, orientation)
    original_bytes = photo_path.read_bytes()
    assert update_sidecar(
        photo_path, [FaceRegion(name, upright_box, "answer")], SIZE_PX[:: -1 if orientation > 4 else 1]
    )
    tags = read_xmp_tags(f"{photo_path}.xmp")
    [region] = tags["RegionInfo"]["RegionList"]
    assert "Warning" not in tags
    assert tags["RegionInfo"]["AppliedToDimensions"] == {"W": 200, "H": 100, "Unit": "pixel"}
    assert (region["Name"], region["Type"], region["Area"]["Unit"]) == (name, "Face", "normalized")
    assert [region["Area"][key] for key in "XYWH"] == pytest.approx([0.2, 0.35, 0.2, 0.3])
    assert read_face_regions(photo_path).regions == [FaceRegion(name, pytest.approx(upright_box), "answer")]
    assert photo_path.read_bytes() == original_bytes


@pytest.mark.parametrize("style", ["Compact=", "Compact=Shorthand"])
def test_other_tags_are_preserved_and_named_regions_come_first(photo_path, sidecar_path, style):
    tag_arguments = "-Rating=4", "-Subject=sea", "-Description=one\ntwo", "-XMP:Label=two\nlines"
    run_exiftool(
        "-api", style, *tag_arguments, format_mwg_argument(("", OTHER_BOX), ("Bob", (0.7, 0, 0.1, 0.1))), sidecar_path
    )
    sidecar_path.write_text(sidecar_path.read_text().replace("two\nlines", "two&#xA;lines"))  # as Adobe writes it
    before = read_xmp_tags(sidecar_path)
    update_sidecar(photo_path, [ADA_REGION], SIZE_PX)
    after = read_xmp_tags(sidecar_path)
    assert after["RegionInfo"]["RegionList"].pop(0)["Name"] == "Ada"
    assert after == before


def test_real_sidecar_keeps_every_tag(tmp_path, data_directory):
    for name in ("IMG_5910.jpg", "IMG_5910.jpg.xmp"):
        (tmp_path / name).write_bytes((data_directory / "devices" / name).read_bytes())
    before = read_xmp_tags(tmp_path / name)
    update_sidecar(tmp_path / "IMG_5910.jpg", [ADA_REGION], (1394, 930))
    after = read_xmp_tags(tmp_path / name)
    assert after["RegionInfo"]["RegionList"].pop(0)["Name"] == "Ada"
    assert after == before


def test_sidecar_shared_with_raw_file_is_copied_not_modified(photo_path, sidecar_path):
    shared_path = photo_path.with_suffix(".xmp")
    run_exiftool("-Rating=4", shared_path)
    before = shared_path.read_bytes()
    update_sidecar(photo_path, [ADA_REGION], SIZE_PX)
    assert (read_xmp_tags(sidecar_path)["Rating"], read_region_names(sidecar_path)) == (4, ["Ada"])
    assert shared_path.read_bytes() == before


def test_embedded_regions_are_copied_to_sidecar(photo_path, sidecar_path):
    run_exiftool(format_mwg_argument(("Bob", OTHER_BOX)), photo_path)
    update_sidecar(photo_path, [ADA_REGION], SIZE_PX)
    assert read_region_names(sidecar_path) == ["Ada", "Bob"]


@pytest.mark.parametrize(("named_by", "expected"), [("answer", "Ada"), ("model", "Bob")])
def test_only_an_answer_replaces_third_party_name(photo_path, sidecar_path, named_by, expected):
    run_exiftool(format_mwg_argument(("Bob", PATCH_BOX)), format_microsoft_argument("Bob", PATCH_BOX), sidecar_path)
    update_sidecar(photo_path, [FaceRegion("Ada", (0.12, 0.22, 0.15, 0.25), named_by)], SIZE_PX)
    assert read_region_names(sidecar_path) == [expected]
    assert ("Bob" in sidecar_path.read_text()) == (expected == "Bob")


def test_repeated_export_writes_nothing(photo_path, sidecar_path):
    regions = [ADA_REGION, FaceRegion("Bob", OTHER_BOX, "model")]
    assert [update_sidecar(photo_path, regions, SIZE_PX) for _ in range(2)] == [True, False]


def test_region_is_removed_when_its_name_is_undone(photo_path, sidecar_path):
    update_sidecar(photo_path, [ADA_REGION], SIZE_PX)
    update_sidecar(photo_path, [], SIZE_PX)
    assert "Ada" not in sidecar_path.read_text()


def test_photo_without_names_gets_no_sidecar(photo_path):
    assert not update_sidecar(photo_path, [], SIZE_PX)
    assert list(photo_path.parent.iterdir()) == [photo_path]


def test_exported_prediction_is_not_imported(photo_path, sidecar_path):
    update_sidecar(photo_path, [FaceRegion("Ada", PATCH_BOX, "model")], SIZE_PX)
    assert (read_region_names(sidecar_path), read_face_regions(photo_path).regions) == (["Ada"], [])


def test_externally_renamed_prediction_is_imported(photo_path, sidecar_path):
    update_sidecar(photo_path, [FaceRegion("Ada", PATCH_BOX, "model")], SIZE_PX)
    run_exiftool("-RegionName=Bob", sidecar_path)
    assert read_face_regions(photo_path).regions == [FaceRegion("Bob", pytest.approx(PATCH_BOX))]


@pytest.mark.parametrize("content", ["<x:xmpmeta", "<notes>mine</notes>"])
def test_unreadable_sidecar_is_not_modified(photo_path, sidecar_path, content):
    sidecar_path.write_text(content)
    with pytest.raises(UnreadableError, match=r"a\.jpg\.xmp"):
        update_sidecar(photo_path, [ADA_REGION], SIZE_PX)
    assert sidecar_path.read_text() == content


def test_photo_rotated_after_indexing_raises_conflict(photo_path):
    write_photo(photo_path, 6)
    with pytest.raises(ConflictError, match="has changed"):
        update_sidecar(photo_path, [ADA_REGION], SIZE_PX)


def read_region_areas(sidecar_path):
    regions = read_xmp_tags(sidecar_path)["RegionInfo"]["RegionList"]
    return {region["Name"]: pytest.approx([region["Area"][key] for key in "XYWH"]) for region in regions}


@pytest.mark.parametrize("is_embedded", [False, True])
def test_regions_under_upright_dimensions_keep_stored_coordinates(photo_path, sidecar_path, is_embedded):
    upright_box = write_photo(photo_path, 6)
    run_exiftool(
        format_mwg_argument(("Bob", OTHER_BOX), size_px=(100, 200)), photo_path if is_embedded else sidecar_path
    )
    regions = [FaceRegion("Ada", upright_box, "answer")]
    assert [update_sidecar(photo_path, regions, (100, 200)) for _ in range(2)] == [True, False]
    assert read_region_areas(sidecar_path) == {"Ada": [0.2, 0.35, 0.2, 0.3], "Bob": [0.7, 0.65, 0.2, 0.3]}


def test_own_region_in_upright_coordinates_from_version_0_2_is_repaired(photo_path, sidecar_path):
    update_sidecar(photo_path, [FaceRegion("Ada", (0.5, 0.1, 0.3, 0.2), "answer")], SIZE_PX)
    content = sidecar_path.read_text().replace(' castlist:Version="2"', "")
    sidecar_path.write_text(content.replace('w="200" stDim:h="100"', 'w="100" stDim:h="200"'))
    regions = [FaceRegion("Ada", write_photo(photo_path, 6), "answer")]
    assert read_face_regions(photo_path).regions[0].box == pytest.approx(regions[0].box)
    assert update_sidecar(photo_path, regions, (100, 200))
    assert read_region_areas(sidecar_path) == {"Ada": [0.2, 0.35, 0.2, 0.3]}


def test_misplaced_copy_of_embedded_region_from_version_0_2_is_repaired(photo_path, sidecar_path):
    upright_box = write_photo(photo_path, 6)
    run_exiftool(format_mwg_argument(("Bob", PATCH_BOX), size_px=(100, 200)), photo_path)
    run_exiftool(format_mwg_argument(("Bob", (0.2, 0.7, 0.3, 0.2))), sidecar_path)
    assert read_face_regions(photo_path).regions[0].box == pytest.approx(upright_box)
    assert update_sidecar(photo_path, [], (100, 200))
    assert read_region_areas(sidecar_path) == {"Bob": [0.2, 0.35, 0.2, 0.3]}


@pytest.mark.parametrize("is_copied_already", [False, True])
def test_embedded_regions_from_before_crop_are_not_copied(photo_path, sidecar_path, is_copied_already):
    if is_copied_already:
        run_exiftool(format_mwg_argument(("Bob", OTHER_BOX)), sidecar_path)
    run_exiftool(format_mwg_argument(("Bob", OTHER_BOX), size_px=(600, 100)), photo_path)
    update_sidecar(photo_path, [ADA_REGION], SIZE_PX)
    assert read_region_names(sidecar_path) == ["Ada"]


@pytest.mark.parametrize("applied_size_px", [SIZE_PX, SIZE_PX[::-1]])
def test_regions_of_rotated_raw_file_are_converted_for_its_upright_jpeg(photo_path, sidecar_path, applied_size_px):
    tags = "-XMP-tiff:Orientation#=6", "-SidecarForExtension=NEF"
    regions_argument = format_mwg_argument(("Ben", (0.1, 0.1, 0.2, 0.1)), size_px=applied_size_px)
    run_exiftool(regions_argument, *tags, photo_path.with_suffix(".xmp"))
    expected = FaceRegion("Ben", pytest.approx((0.8, 0.1, 0.1, 0.2)))
    assert read_face_regions(photo_path).regions == [expected]
    assert update_sidecar(photo_path, [ADA_REGION], SIZE_PX)
    assert "Orientation" not in read_xmp_tags(sidecar_path)
    assert read_face_regions(photo_path).regions == [ADA_REGION._replace(box=pytest.approx(ADA_REGION.box)), expected]
    assert not update_sidecar(photo_path, [ADA_REGION], SIZE_PX)
