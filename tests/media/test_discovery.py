import os
import re
import unicodedata
import uuid
from pathlib import Path

import numpy as np
import pytest

from streamer.media.discovery import compute_fingerprint, is_included, walk_media_files
from streamer.media.file_types import get_kind_by_extension
from tests.support.media_factory import generate_numbered_images, write_video
from tests.support.paths import PROJECT_ROOT


def create_files(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(b"1234")


def list_relative_paths(root, exclude=()):
    return sorted(Path(file_stat.path).relative_to(root).as_posix() for file_stat in walk_media_files(root, exclude))


def test_walk_finds_media_at_any_depth_with_any_name(tmp_path):
    names = ["A.MP4", "b/c/d.Jpg", "生日/día.heic", "line\nbreak.mts", os.fsdecode(b"caf\xe9.mov")]
    create_files(tmp_path, *names, "notes.txt", "mp4", "song.mp3")
    assert list_relative_paths(tmp_path) == sorted(names)
    assert all(is_included(tmp_path / name, tmp_path) for name in names)


def test_file_stat_has_size_and_modification_time(tmp_path):
    create_files(tmp_path, "a.mp4")
    os.utime(tmp_path / "a.mp4", ns=(0, 5 * 10**9))
    assert list(walk_media_files(tmp_path)) == [(str(tmp_path / "a.mp4"), 4, 5 * 10**9)]


@pytest.mark.parametrize(
    "name",
    [
        *["._a.mp4", ".thumbnails/a.png", "x/@eaDir/a.mp4/SYNOPHOTO_THUMB_M.jpg", ".Trash-1000/files/a.mp4"],
        *["$RECYCLE.BIN/a.jpg", "#recycle/a.jpg", "__MACOSX/a.jpg", "GH01.THM", "GL01.LRV", "M4ROOT/THMBNL/a.JPG"],
        *["a.mp4.part", ".a.mp4.Xy12", "AlbumArtSmall.jpg", "Catalog Previews.lrdata/a.jpg"],
        *["P.photoslibrary/resources/derivatives/A/a.jpeg", "P.photoslibrary/scopes/syndication/resources/a.jpeg"],
        *["iPhoto Library/Thumbnails/a.jpg", "iPhoto Library.photolibrary/Data/a.jpg", "A.aplibrary/Previews/a.jpg"],
        *[f"immich/{name}/{uuid.UUID(int=1)}/a.jpg" for name in ("thumbs", "encoded-video")],
        *["storage/cache/thumbnails/a/a.jpg", "storage/sidecar/2020/a.dng.jpg", "appdata_x/preview/1/a.jpg"],
        *["CaptureOne/Cache/a.jpg", "a.fcpbundle/Event/Transcoded Media/a.mov", ".dtrash/files/a.jpg"],
    ],
)
def test_system_files_are_skipped(name, tmp_path):
    create_files(tmp_path, name)
    assert list_relative_paths(tmp_path) == []
    assert not is_included(tmp_path / name, tmp_path)


def test_originals_in_libraries_and_directories_with_common_names_are_found(tmp_path):
    names = ["P.photoslibrary/originals/A/a.heic", "iPhoto Library/Masters/a.jpg", f"upload/{uuid.UUID(int=1)}/a.jpg"]
    names += ["resources/a.jpg", "Previews/a.mp4", "thumbs/a.jpg", "Data/a.jpg", "storage/cache/a.jpg"]
    create_files(tmp_path, *names)
    assert list_relative_paths(tmp_path) == sorted(names)
    assert all(is_included(tmp_path / name, tmp_path) for name in names)


def test_previews_are_skipped_in_a_library_that_is_the_root(tmp_path):
    create_files(root := tmp_path / "P.photoslibrary", "originals/a.jpg", "resources/renders/a.jpg")
    assert list_relative_paths(root) == ["originals/a.jpg"]
    assert list_relative_paths(root / "resources") == ["renders/a.jpg"]


def test_unknown_extension_is_found_by_signature(tmp_path):
    content = write_video(tmp_path / "a.mp4", generate_numbered_images(2)).read_bytes()
    for name in "FILE0001.CHK", "no extension", "a.lrv", "a.mp4.part", "a.mp4_original", "library.sqlite-wal":
        (tmp_path / name).write_bytes(content)
    (tmp_path / "notes.xyz").write_text("Good morning.\n" * 100)
    assert list_relative_paths(tmp_path) == ["FILE0001.CHK", "a.mp4", "no extension"]


def test_hidden_root_directory_is_walked(tmp_path):
    create_files(tmp_path, ".private/a.mp4")
    assert list_relative_paths(tmp_path / ".private") == ["a.mp4"]
    assert is_included(tmp_path / ".private/a.mp4", tmp_path / ".private")


@pytest.mark.parametrize(
    ("pattern", "excluded_names"),
    [
        ("*.MOV", ["2019/raw/b.mov"]),
        ("raw", ["2019/raw/b.mov", "raw/c.mp4"]),
        ("RAW/", ["2019/raw/b.mov", "raw/c.mp4"]),
        ("**/raw/**", ["2019/raw/b.mov", "raw/c.mp4"]),
        ("2019\\raw", ["2019/raw/b.mov"]),
        ("2019/*", ["2019/draw.mp4", "2019/raw/b.mov"]),
        ("{root}/raw", ["raw/c.mp4"]),
        ("*/raw/c.mp4", ["raw/c.mp4"]),
        ("[old] été", [unicodedata.normalize("NFD", "[old] été/d.jpg")]),
        ("videos", []),
        ("", []),
    ],
)
def test_exclusion_patterns_match_expected_paths(pattern, excluded_names, tmp_path):
    root = tmp_path / "videos"
    names = ["2019/draw.mp4", "2019/raw/b.mov", unicodedata.normalize("NFD", "[old] été/d.jpg"), "raw/c.mp4"]
    create_files(root, *names)
    exclude, expected_names = [pattern.format(root=root)], [name for name in names if name not in excluded_names]
    assert list_relative_paths(root, exclude) == expected_names
    assert [name for name in names if is_included(root / name, root, exclude)] == expected_names


def test_is_included_rejects_path_outside_root(tmp_path):
    assert not is_included(tmp_path / "videos2/a.mp4", tmp_path / "videos")


def test_symbolic_links_are_followed_without_cycles_or_duplicates(tmp_path):
    create_files(tmp_path, "root/z/a.mp4", "outside/b.mp4")
    root = tmp_path / "root"
    for link, target in {"z/up": root, "alias": root / "z", "a.mp4": root / "z/a.mp4", "self": root / "self"}.items():
        (root / link).symlink_to(target)
    (root / "out1").symlink_to(tmp_path / "outside")
    (root / "out2").symlink_to(tmp_path / "outside")
    assert list_relative_paths(root) == ["out1/b.mp4", "z/a.mp4"]


def test_fifo_with_video_extension_is_skipped(tmp_path):
    os.mkfifo(tmp_path / "a.mp4")
    assert list_relative_paths(tmp_path) == []


def test_broken_link_is_reported_and_walk_continues(tmp_path):
    create_files(tmp_path, "z.mp4")
    (tmp_path / "drive").symlink_to(tmp_path / "unmounted")
    error_paths = []
    assert len(list(walk_media_files(tmp_path, on_error=lambda path, error: error_paths.append(path)))) == 1
    assert error_paths == [str(tmp_path / "drive")]


def test_missing_root_raises(tmp_path):
    with pytest.raises(FileNotFoundError):
        list_relative_paths(tmp_path / "unmounted")


@pytest.mark.parametrize("size_bytes", [1000, 9_000_000])
def test_fingerprint_depends_on_content(size_bytes, tmp_path):
    data = np.random.default_rng(0).bytes(size_bytes)
    middle = slice(size_bytes // 2, size_bytes // 2 + size_bytes // 50)
    zeroed = bytearray(data)
    zeroed[middle] = bytes(len(data[middle]))
    fingerprints = []
    for index, content in enumerate([data, data, b"!" + data[1:], data[:-1] + b"!", data + b"\0", zeroed]):
        (tmp_path / str(index)).write_bytes(content)
        fingerprints.append(compute_fingerprint(tmp_path / str(index)))
    assert fingerprints[0] == fingerprints[1]
    assert len(set(fingerprints)) == 5


def test_documented_extensions_are_recognized():
    manual = (PROJECT_ROOT / "docs" / "media.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| (Video|Photo|Camera RAW) \| (`.*?`) \|", manual, re.MULTILINE)
    assert [kind for kind, _ in rows] == ["Video", "Photo", "Camera RAW"]
    for kind, extensions in rows:
        assert {get_kind_by_extension(f"a.{extension}") for extension in extensions.replace("`", "").split()} == {
            "video" if kind == "Video" else "photo"
        }
