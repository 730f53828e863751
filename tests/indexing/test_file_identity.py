"""Which files are copies, and which are files that the user removed. The files are random bytes with one track."""

import os
import shutil
import threading

import numpy as np
import pytest

from streamer.hints.jobs import RegionResult
from streamer.indexing import file_content
from streamer.indexing.factory import create_identity_resolver, create_metadata_indexer
from streamer.indexing.file_content import MAX_UNSAMPLED_BYTES
from streamer.indexing.queue import FileQueue
from streamer.indexing.reconciler import Reconciler
from streamer.indexing.tombstones import keep_edited_file_removed
from streamer.library import source_states, sources, track_states
from streamer.media.discovery import compute_fingerprint
from streamer.media.types import MediaInfo

LARGE_CONTENT = np.random.default_rng(0).bytes(2 * MAX_UNSAMPLED_BYTES)
UNSAMPLED_OFFSET = 100_000
COLLIDING_CONTENT = LARGE_CONTENT[:UNSAMPLED_OFFSET] + bytes(8) + LARGE_CONTENT[UNSAMPLED_OFFSET + 8 :]
SMALL_CONTENT = LARGE_CONTENT[:10_000]


def find_no_regions(job, path, timeout_s):
    return RegionResult([], [])


class Drive:
    """An added `directory`, which `index_files` walks and indexes in this thread."""

    def __init__(self, library, directory):
        self.library, self.call, self.directory = library, library.call, directory
        self.database = library.context.database
        self.resolver = create_identity_resolver(library.context, find_no_regions)
        metadata_indexer = create_metadata_indexer(library.context, find_no_regions)
        self.reconciler = Reconciler(self.database, FileQueue(), self.resolver, metadata_indexer, threading.Event())
        self.captured_at, self.scan_count = None, 0
        directory.mkdir()
        self.call("add", source=str(directory))

    def write_file(self, name, content):
        path = self.directory / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content)
        return path

    def remove_source(self, name):
        return self.call("remove", source=str(self.directory / name))

    def index_files(self):
        """Return the state of each file that is not removed, by relative path. An empty file fails."""
        self.reconciler.sync_path(str(self.directory), str(self.directory))
        while queued := self.call("sources", state="queued")["sources"]:
            with self.database.transaction() as tx:
                source = sources.get_source(tx, queued[0]["id"])
            plan = self.resolver.prepare_resolution(source, compute_fingerprint(source.path))
            with self.database.transaction() as tx:
                if source := self.resolver.resolve_source(tx, plan).source_to_scan:
                    self._scan_file(tx, source)
        rows = self.call("sources", within=str(self.directory))["sources"]
        return {os.path.relpath(row["path"], self.directory): row["state"] for row in rows if row["kind"] != "folder"}

    def _scan_file(self, tx, source):
        info = MediaInfo("photo", 64, 48, captured_at=self.captured_at)
        if not source.size_bytes:
            source_states.mark_failed(tx, source.id, "is empty")
        elif not keep_edited_file_removed(tx, source, info):
            self.scan_count += 1
            source_states.set_media_info(tx, source.id, info)
            track_states.create_track(tx, source.id, self.library.create_track(self.library.create_identity()))
            source_states.mark_file_done(tx, source.id)


@pytest.fixture
def drive(library, tmp_path):
    return Drive(library, tmp_path / "drive")


def test_files_with_equal_samples_are_copies_only_if_equal(drive):
    contents = {"a.jpg": LARGE_CONTENT, "b.jpg": COLLIDING_CONTENT, "c.jpg": LARGE_CONTENT, "d.jpg": COLLIDING_CONTENT}
    paths = [drive.write_file(name, content) for name, content in contents.items()]
    assert len(set(map(compute_fingerprint, paths))) == 1
    assert drive.index_files() == {"a.jpg": "done", "b.jpg": "done", "c.jpg": "copy", "d.jpg": "copy"}
    assert [source["copies"] for source in drive.call("export")["sources"]] == [[str(paths[2])], [str(paths[3])]]
    for path in paths[:2]:
        path.rename(path.with_stem(f"moved {path.stem}"))
    drive.index_files()
    assert drive.scan_count == 2


def test_file_without_collision_is_not_read_in_full(drive, monkeypatch):
    monkeypatch.delattr(file_content, "are_files_equal")
    monkeypatch.delattr(file_content.hashlib, "file_digest")
    path = drive.write_file("a.jpg", LARGE_CONTENT)
    drive.index_files()
    path.rename(path.with_name("b.jpg"))
    assert (drive.index_files(), drive.scan_count) == ({"b.jpg": "done"}, 1)


@pytest.mark.parametrize(("name", "scan_count"), [("a.jpg", 3), ("b.jpg", 2)])
def test_edit_between_samples_separates_original_and_copy(drive, name, scan_count):
    for path_name in ("a.jpg", "b.jpg"):
        os.utime(drive.write_file(path_name, LARGE_CONTENT), (1e9, 1e9))
    drive.index_files()
    drive.write_file(name, COLLIDING_CONTENT)
    assert (drive.index_files(), drive.scan_count) == ({"a.jpg": "done", "b.jpg": "done"}, scan_count)


def test_other_file_with_equal_samples_is_not_taken_for_moved_file(drive):
    path = drive.write_file("a.jpg", LARGE_CONTENT)
    os.utime(path, (1e9, 1e9))
    drive.index_files()
    path.unlink()
    drive.write_file("b.jpg", COLLIDING_CONTENT)
    assert (drive.index_files(), drive.scan_count) == ({"b.jpg": "done"}, 2)


def test_other_file_with_equal_samples_is_not_taken_for_removed_file(drive):
    drive.write_file("a.jpg", LARGE_CONTENT)
    drive.index_files()
    drive.remove_source("a.jpg")
    drive.write_file("b.jpg", COLLIDING_CONTENT)
    assert drive.index_files() == {"b.jpg": "done"}


@pytest.mark.parametrize("state", ["queued", "done", "missing"])
def test_removal_holds_after_rename_until_file_is_added(drive, tmp_path, state):
    path = drive.write_file("trip/a.jpg", SMALL_CONTENT)
    drive.call("add", source=str(path))
    if state != "queued":
        drive.index_files()
    drive.directory.rename(tmp_path / "unmounted")
    if state == "missing":
        assert drive.index_files() == {"trip/a.jpg": "missing"}
    drive.remove_source("trip")
    (tmp_path / "unmounted").rename(drive.directory)
    assert drive.index_files() == {}
    directory = path.parent.rename(drive.directory / "trip 2020")
    assert drive.index_files() == {}
    drive.call("add", source=str(directory / "a.jpg"))
    assert drive.index_files() == {"trip 2020/a.jpg": "done"}


@pytest.mark.parametrize(
    ("contents", "dates", "expected"),
    [
        ((SMALL_CONTENT, b"new tags" + SMALL_CONTENT), (None, None), {}),
        ((SMALL_CONTENT, b"retouched"), ("2020-01-01T10:00:00", "2020-01-01T10:00:00"), {}),
        ((SMALL_CONTENT, b"another photo"), (None, None), {"a.jpg": "done"}),
        ((SMALL_CONTENT, b"another photo"), ("2020-01-01T10:00:00", "2021-01-01T10:00:00"), {"a.jpg": "done"}),
        ((b"", SMALL_CONTENT), (None, None), {"a.jpg": "done"}),
    ],
    ids=["tagged", "retouched", "replaced", "replaced with date", "failed"],
)
def test_removed_file_is_indexed_if_replaced_but_not_if_edited(drive, contents, dates, expected):
    drive.write_file("a.jpg", contents[0])
    drive.captured_at = dates[0]
    drive.index_files()
    drive.remove_source("a.jpg")
    assert drive.index_files() == {}
    drive.write_file("a.jpg", contents[1])
    drive.captured_at = dates[1]
    assert drive.index_files() == expected


@pytest.mark.parametrize(("removed", "kept"), [("a", "b"), ("b", "a")])
def test_remove_keeps_identical_copy_through_renames(drive, removed, kept):
    for directory_name in "ab":
        drive.write_file(f"{directory_name}/x.jpg", SMALL_CONTENT)
    drive.index_files()
    drive.call("tag", track=1, name="Ada")
    assert drive.remove_source(f"{removed}/x.jpg")["tracks"] == 0
    assert drive.index_files() == {f"{kept}/x.jpg": "done"}
    (drive.directory / removed).rename(drive.directory / "removed")
    assert drive.index_files() == {f"{kept}/x.jpg": "done"}
    (drive.directory / kept).rename(drive.directory / "kept")
    assert (drive.index_files(), drive.library.get_names()) == ({"kept/x.jpg": "done"}, {1: "Ada"})


def test_remove_leaves_answers_to_copy_on_disconnected_drive(library, drive, tmp_path):
    backup = Drive(library, tmp_path / "backup")
    shutil.copy(drive.write_file("a.jpg", SMALL_CONTENT), backup.directory)
    drive.index_files()
    backup.index_files()
    drive.call("tag", track=1, name="Ada")
    backup.directory.rename(tmp_path / "unmounted")
    backup.index_files()
    assert drive.remove_source("a.jpg")["kept_copies"] == 1
    assert backup.index_files() == {"a.jpg": "missing"}
    (tmp_path / "unmounted").rename(backup.directory)
    assert (backup.index_files(), drive.index_files(), library.get_names()) == ({"a.jpg": "done"}, {}, {1: "Ada"})
