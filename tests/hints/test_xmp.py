import struct
import subprocess
import sys

import pytest

from streamer.hints.jobs import read_face_regions, read_sidecar_orientation
from streamer.hints.xmp import FaceRegion
from tests.support.exiftool import PATCH_BOX, format_microsoft_argument, format_mwg_argument, run_exiftool, write_photo

OTHER_BOX = (0.6, 0.5, 0.2, 0.3)


def approximate_box(box):
    return pytest.approx(box, abs=1e-3)


def read_named_boxes(photo_path):
    return [(region.name, region.box) for region in read_face_regions(photo_path).regions]


@pytest.fixture
def photo_path(tmp_path):
    write_photo(tmp_path / "a.jpg")
    return tmp_path / "a.jpg"


@pytest.mark.parametrize(
    ("suffix", "orientation"),
    [*(("jpg", exif_value) for exif_value in range(1, 9)), ("png", 6), ("webp", 8), ("tif", 6)],
)
def test_mwg_region_is_converted_to_upright_coordinates(tmp_path, suffix, orientation):
    photo_path = tmp_path / f"a.{suffix}"
    upright = write_photo(photo_path, orientation)
    run_exiftool(format_mwg_argument(("Zoë", PATCH_BOX)), photo_path)
    assert read_named_boxes(photo_path) == [("Zoë", approximate_box(upright))]


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_mwg_region_with_upright_dimensions_refers_to_stored_image(photo_path, orientation):
    upright = write_photo(photo_path, orientation)
    run_exiftool(format_mwg_argument(("Ada", PATCH_BOX), size_px=(100, 200)), photo_path)
    assert read_face_regions(photo_path).regions == [FaceRegion("Ada", approximate_box(upright))]


@pytest.mark.parametrize(
    ("extra_tag", "is_applied"),
    [("-Rating=1", True), ("-SidecarForExtension=NEF", False), ("-XMP-tiff:ImageHeight=300", False)],
)
def test_sidecar_orientation_applies_unless_sidecar_describes_another_file(photo_path, extra_tag, is_applied):
    upright = write_photo(photo_path.with_name("rotated.jpg"), 6)
    tags = "-XMP-tiff:Orientation#=6", "-XMP-tiff:ImageWidth=200", extra_tag
    run_exiftool(format_mwg_argument(("Ada", PATCH_BOX)), *tags, photo_path.with_suffix(".xmp"))
    # The region is in the coordinates of the file that the sidecar describes, whose upright image is the same.
    assert read_named_boxes(photo_path) == [("Ada", approximate_box(upright))]
    assert read_sidecar_orientation(photo_path).transpose == is_applied


def test_microsoft_regions_are_added_to_mwg_regions(photo_path):
    run_exiftool(format_mwg_argument(("Ada", PATCH_BOX)), format_microsoft_argument("Bob", OTHER_BOX), photo_path)
    assert read_named_boxes(photo_path) == [("Ada", approximate_box(PATCH_BOX)), ("Bob", approximate_box(OTHER_BOX))]


@pytest.mark.parametrize("name", ["a.jpg.xmp", "a.xmp", "a.XMP"])
def test_sidecar_overrides_embedded_regions(photo_path, name):
    run_exiftool(format_mwg_argument(("Ada", PATCH_BOX)), photo_path)
    run_exiftool(format_mwg_argument(("Bob", PATCH_BOX)), photo_path.with_name(name))
    assert read_named_boxes(photo_path) == [("Bob", approximate_box(PATCH_BOX))]


def test_sidecar_in_shorthand_and_utf16_is_parsed(photo_path):
    sidecar = photo_path.with_suffix(".xmp")
    run_exiftool(format_mwg_argument(("Zoë", PATCH_BOX)), "-api", "Compact=Shorthand", sidecar)
    sidecar.write_text(sidecar.read_text("utf-8"), "utf-16")
    assert read_named_boxes(photo_path) == [("Zoë", approximate_box(PATCH_BOX))]


def test_pets_unnamed_and_out_of_bounds_regions_are_excluded(photo_path):
    faces = ("Rex", OTHER_BOX), ("", OTHER_BOX), ("Unknown", OTHER_BOX), ("Out", (2, 2, 1, 1)), ("Ada", PATCH_BOX)
    run_exiftool(format_mwg_argument(*faces).replace("Type=Face", "Type=Pet", 1), photo_path)
    assert read_named_boxes(photo_path) == [("Ada", approximate_box(PATCH_BOX))]


def test_malformed_sidecar_is_logged_and_embedded_regions_are_used(photo_path, caplog):
    run_exiftool(format_mwg_argument(("Ada", PATCH_BOX)), photo_path)
    photo_path.with_suffix(".xmp").write_text("<x:xmpmeta")
    assert read_named_boxes(photo_path) == [("Ada", approximate_box(PATCH_BOX))]
    read_face_regions(photo_path).log_errors()
    assert "a.xmp is not valid XML" in caplog.text


def test_regions_are_read_from_200_megapixel_photo(photo_path):
    """Runs in a new process, because other tests disable Pillow's size limit in this one."""
    run_exiftool(format_mwg_argument(("Ada", PATCH_BOX)), photo_path)
    small_header, large_header = (struct.pack(">BHH", 8, *size_px) for size_px in ((100, 200), (12_240, 16_320)))
    photo_path.write_bytes(photo_path.read_bytes().replace(small_header, large_header, 1))
    code = "import sys, pathlib, streamer.hints.jobs as jobs; print(jobs.read_face_regions(pathlib.Path(sys.argv[1])))"
    assert "Ada" in subprocess.check_output([sys.executable, "-c", code, photo_path], text=True)


def test_unreadable_photo_gives_error_and_no_regions(photo_path):
    photo_path.write_bytes(b"not a photo")
    regions, [error] = read_face_regions(photo_path)
    assert regions == []
    assert f"cannot read {photo_path}" in error


def test_job_in_worker_does_not_load_pillow_in_caller(photo_path):
    run_exiftool(format_mwg_argument(("Ada", PATCH_BOX)), photo_path)
    code = """
import sys
from contextlib import closing
from pathlib import Path
from streamer.hints import jobs, sidecars, tables, texts, xmp
from streamer.workers.pool import LocalWorkerPool

with closing(LocalWorkerPool(1)) as pool:
    [region] = pool.submit(jobs.read_face_regions, Path(sys.argv[1]), timeout_s=60).result().regions
print(region.name, sorted({"PIL", "pillow_heif", "cv2", "av"} & sys.modules.keys()))
"""
    assert subprocess.check_output([sys.executable, "-c", code, photo_path], text=True).strip() == "Ada []"


def test_third_party_rotated_copy_has_same_regions(data_directory):
    upright = read_named_boxes(data_directory / "devices/portrait.jpg")
    assert len(upright) == 2
    assert read_named_boxes(data_directory / "devices/portrait-orientation-6.jpg") == [
        (name, approximate_box(box)) for name, box in upright
    ]
