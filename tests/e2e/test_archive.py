"""Sidecars and missing files, through the installed command."""

from tests.support.exiftool import PATCH_BOX, format_mwg_argument, run_exiftool, write_photo


def test_scan_applies_sidecars_and_find_marks_missing_file(castlist, tmp_path):
    (media_directory := tmp_path / "media").mkdir()
    photo_path = media_directory / "a.jpg"
    write_photo(photo_path)
    run_exiftool("-XMP-tiff:Orientation#=6", format_mwg_argument(("Ada", PATCH_BOX)), f"{photo_path}.xmp")
    photo_path.with_name("a.jpg.suppl.json").write_text('{"photoTakenTime": {"timestamp": "1400032800"}}')
    castlist.run("scan", media_directory, workers=1)
    [source] = castlist.export_sources()
    assert (source["width_px"], source["height_px"], source["captured_at"][:7]) == (100, 200, "2014-05")
    assert source["tracks"][0]["boxes"] == [[0, 0.5, 0.1, 0.3, 0.2]]
    photo_path.unlink()
    castlist.run("scan", media_directory, workers=1)
    assert f"{photo_path} (missing)" in castlist.run("find", "Ada").stdout
