"""Indexing accesses no user file under the library lock, and parses no photo in the daemon's process."""

import io
import os
import shutil
from pathlib import Path

import pytest
from PIL import Image

from tests.support.daemon import wait_until
from tests.support.exiftool import format_mwg_argument, run_exiftool, write_photo

FACE_BOX = (0.1, 0.2, 0.1, 0.2)


def write_region(photo_path, name):
    run_exiftool("-overwrite_original", format_mwg_argument((name, FACE_BOX)), f"{photo_path}.xmp")


def run_photo_lifecycle(watched, photo_path):
    """Take the photo at `photo_path` through a scan, a sidecar change, a copy, a move and two deletions."""
    directory = watched.directory

    def wait_for_answer(relative_path, name):
        wait_until(lambda: relative_path in watched.get_sources(), f"the source {relative_path}")
        wait_until(lambda: watched.list_answers(relative_path) == [(0, name)], f"the answer {name}")
        watched.wait_for_states({relative_path: "done"})

    (directory / "a.nfo").write_text("<movie><title>At home</title></movie>")
    write_region(directory / "a.jpg", "Scanned")
    shutil.copy(photo_path, directory / "a.jpg")
    wait_for_answer("a.jpg", "Scanned")

    write_region(directory / "a.jpg", "Refreshed")
    wait_for_answer("a.jpg", "Refreshed")

    write_region(directory / "b.jpg", "Copied")
    shutil.copy(photo_path, directory / "b.jpg")
    wait_until(lambda: watched.get_sources()["a.jpg"]["copies"], "the copy")

    (directory / "a.jpg").unlink()
    watched.wait_for_states({"b.jpg": "done"})

    write_region(directory / "c.jpg", "Moved")
    (directory / "b.jpg").rename(directory / "c.jpg")
    wait_for_answer("c.jpg", "Moved")

    (directory / "c.jpg").unlink()
    watched.wait_for_states({"c.jpg": "missing"})


@pytest.fixture
def photo_path(tmp_path):
    write_photo(tmp_path / "photo.jpg")
    return tmp_path / "photo.jpg"


def test_indexing_accesses_no_file_inside_transaction(watched, photo_path, monkeypatch):
    database, accesses = watched.service.context.database, []

    def wrap_function(function):
        def record_access(path, *args, **kwargs):
            if isinstance(path, str | Path) and str(path).startswith(str(watched.directory)):
                accesses.append((Path(path).name, database.in_transaction))
            return function(path, *args, **kwargs)

        return record_access

    monkeypatch.setattr("builtins.open", wrap_function(open))
    for module, name in [(io, "open"), (os, "open"), (os, "stat"), (os, "lstat"), (os, "listdir")]:
        monkeypatch.setattr(module, name, wrap_function(getattr(module, name)))
    run_photo_lifecycle(watched, photo_path)
    # The test itself never opens or stats these two.
    assert {("a.jpg.xmp", False), ("c.jpg.xmp", False)} <= set(accesses)
    assert [name for name, in_transaction in accesses if in_transaction] == []


def test_regions_are_imported_without_pillow_in_daemon_process(watched, photo_path, monkeypatch):
    opened_images, open_image = [], Image.open

    def record_open(file, *args, **kwargs):
        opened_images.append(file)
        return open_image(file, *args, **kwargs)

    monkeypatch.setattr(Image, "open", record_open)
    run_photo_lifecycle(watched, photo_path)
    assert opened_images == []
