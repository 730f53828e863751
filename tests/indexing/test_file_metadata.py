"""Hints and face regions are refreshed when the sidecars of an indexed photo change, or the photo moves."""

import os
import shutil
import threading
from pathlib import Path

import pytest

from streamer.errors import WorkerLostError
from streamer.export.registry import export_selection
from streamer.hints.jobs import read_face_regions
from streamer.hints.sidecars import create_fingerprint_reader, read_sidecar_fingerprint
from streamer.hints.xmp import FaceRegion
from streamer.indexing.factory import create_identity_resolver, create_metadata_indexer
from streamer.indexing.file_identity import Resolution
from streamer.indexing.jobs import FileProbe, ProbedRegions
from streamer.indexing.queue import FileQueue
from streamer.indexing.reconciler import Reconciler, record_file
from streamer.indexing.regions import RegionImporter
from streamer.indexing.retry import MAX_JOB_ATTEMPTS
from streamer.library import captures, hints, people, source_states, sources, state
from streamer.library.captures import CaptureRow
from streamer.media.discovery import compute_fingerprint, read_file_stat
from streamer.media.types import CaptureTags, MediaInfo, Orientation
from streamer.vision.types import ProbeResult
from tests.support.exiftool import SIZE_PX, format_mwg_argument, run_exiftool, write_photo

FACE_BOX = (0.1, 0.2, 0.1, 0.2)  # The box of a synthetic track.
PHOTO_INFO = MediaInfo("photo", *SIZE_PX)
NFO_TEMPLATE = "<movie><title>{}</title></movie>"


def write_region(photo_path, name):
    run_exiftool(format_mwg_argument((name, FACE_BOX)), f"{photo_path}.xmp")


class Album:
    """A directory whose photo `season/a.jpg` is indexed, with one face. Region jobs run in this process."""

    def __init__(self, library, directory):
        self.call, self.database = library.call, library.context.database
        self.directory, self.photo_path = directory, directory / "season/a.jpg"
        self.remaining_crash_count = 0
        self.metadata_indexer = create_metadata_indexer(library.context, self._run_job)
        self.resolver = create_identity_resolver(library.context, self._run_job)
        self.reconciler = Reconciler(
            self.database, FileQueue(), self.resolver, self.metadata_indexer, threading.Event()
        )
        self.photo_path.parent.mkdir(parents=True)
        write_photo(self.photo_path)
        self.call("add", source=str(directory))
        self.call("add_people", names=["Ada Lovelace", "Grace Hopper"])
        [self.track_id] = library.add_source(self.photo_path, [library.create_track(library.create_identity())], 0)
        with self.database.transaction() as tx:
            source = sources.get_source(tx, str(self.photo_path))
            self.source_id = source.id
            source_states.mark_moved(tx, source, *read_file_stat(source.path))
            source_states.set_media_info(tx, source.id, PHOTO_INFO)
            source_states.set_content_hash(tx, source.id, compute_fingerprint(source.path))
            captures.set_capture(tx, source.id, CaptureRow(CaptureTags([]), [], Orientation(), outdated=False))

    def _run_job(self, job, *args, timeout_s):
        if self.remaining_crash_count:
            self.remaining_crash_count -= 1
            raise WorkerLostError("the worker process crashed")
        return job(*args)

    def get_source(self):
        with self.database.transaction() as tx:
            return sources.get_source(tx, self.source_id)

    def prepare_resolution(self, path):
        with self.database.transaction() as tx:
            source = sources.get_source(tx, record_file(tx, read_file_stat(str(path))))
        return self.resolver.prepare_resolution(source, compute_fingerprint(path))

    def resolve_source(self, plan):
        with self.database.transaction() as tx:
            return self.resolver.resolve_source(tx, plan)

    def add_copy(self, path):
        shutil.copy(self.photo_path, path)
        self.resolve_source(self.prepare_resolution(path))

    def walk_directory(self):
        self.reconciler.sync_path(str(self.directory), str(self.directory))

    def get_hinted_names(self):
        with self.database.transaction() as tx:
            source_hints = hints.get_hints(tx, [self.source_id])[self.source_id]
            return {people.find_name(tx, hint.person_id) for hint in source_hints}

    def list_answered_names(self):
        return [track["person"] for track in self.call("tracks")["tracks"] if track["named_by"] == "answer"]


@pytest.fixture
def album(library, tmp_path):
    return Album(library, tmp_path / "album")


@pytest.mark.parametrize("relative_path", ["season/a.nfo", "season/a.NFO", "season/movie.nfo", "tvshow.nfo"])
def test_hints_follow_added_modified_and_deleted_sidecar(album, relative_path):
    sidecar_path = album.directory / relative_path
    for name in ("Ada Lovelace", "Grace Hopper"):
        sidecar_path.write_text(NFO_TEMPLATE.format(name))
        os.utime(sidecar_path, (0, ord(name[0])))  # An old modification time, as after a restore from a backup.
        album.walk_directory()
        assert album.get_hinted_names() == {name}
    sidecar_path.unlink()
    album.walk_directory()
    assert album.get_hinted_names() == set()


def test_unchanged_sidecar_is_read_once(album, caplog):
    album.photo_path.with_suffix(".info.json").write_text("{")
    album.walk_directory()
    album.walk_directory()
    album.reconciler.sync_sidecars(str(album.directory))
    assert caplog.text.count("not valid JSON") == 1


@pytest.mark.parametrize("file_name", ["a.info.json", "a.info.JSON", "a.INFO.JSON"])
def test_sidecar_suffix_may_be_uppercase(album, file_name):
    album.photo_path.with_name(file_name).write_text('{"title": "Ada Lovelace"}')
    album.walk_directory()
    assert album.get_hinted_names() == {"Ada Lovelace"}


def test_cached_fingerprint_reader_matches_uncached_reader(tmp_path):
    for file_name in ("a.b.XMP", "a.b.jpg.xmp", "a.info.json", "Ü.nfo", "tvshow.nfo"):
        (tmp_path / file_name).write_text(file_name)
    paths = [str(tmp_path / name) for name in ("a.b.jpg", "a.mp4", "Ü.mkv", "c.mp4", "absent/absent/d.mp4")]
    expected = list(map(read_sidecar_fingerprint, paths))
    assert list(map(create_fingerprint_reader(), paths)) == expected
    assert len(set(expected)) == len(paths)


def test_region_added_after_scan_becomes_answer(album):
    write_region(album.photo_path, "Hedy")
    album.walk_directory()
    assert album.list_answered_names() == ["Hedy"]


def test_copy_contributes_its_sidecars_and_hints(album):
    copy_path = album.directory / "b.jpg"
    album.call("add_hints", hints=[{"source": "b.jpg", "name": "Emmy"}])
    write_region(copy_path, "Hedy")
    album.add_copy(copy_path)
    assert (album.list_answered_names(), album.get_hinted_names()) == (["Hedy"], {"Emmy"})
    copy_path.with_suffix(".nfo").write_text(NFO_TEMPLATE.format("Ada Lovelace"))
    write_region(album.photo_path, "Hedy Lamarr")
    album.walk_directory()
    assert (album.list_answered_names(), album.get_hinted_names()) == (["Hedy Lamarr"], {"Emmy", "Ada Lovelace"})


@pytest.mark.parametrize(("op", "fields"), [("undo", {}), ("forget", {"name": "Hedy"})])
def test_exported_answer_is_not_reimported_after_retraction(album, op, fields):
    album.call("tag", track=album.track_id, name="Hedy")
    assert export_selection(album.call, "xmp", None).count == 1
    album.call(op, **fields)
    album.walk_directory()
    assert album.list_answered_names() == []


@pytest.mark.parametrize("is_sidecar_modified", [False, True])
def test_move_does_not_reimport_forgotten_region(album, is_sidecar_modified):
    write_region(album.photo_path, "Hedy")
    album.walk_directory()
    album.call("forget", name="Hedy")
    new_path = album.photo_path.parent.rename(album.directory / "moved") / album.photo_path.name
    if is_sidecar_modified:
        write_region(new_path, "Hedy Lamarr")
    album.resolve_source(album.prepare_resolution(new_path))
    assert album.get_source().path == str(new_path)
    assert album.list_answered_names() == []


def test_user_hint_matches_multi_component_path_suffix(album):
    reply = album.call("add_hints", hints=[{"source": "/".join(album.photo_path.parts[-4:]), "name": "Emmy"}])
    assert (reply["unmatched"], album.get_hinted_names()) == ([], {"Emmy"})


@pytest.mark.parametrize(("crash_count", "expected_names"), [(MAX_JOB_ATTEMPTS - 1, ["Hedy"]), (MAX_JOB_ATTEMPTS, [])])
def test_region_job_is_retried_and_its_failure_keeps_hints(album, caplog, crash_count, expected_names):
    write_region(album.photo_path, "Hedy")
    album.photo_path.with_suffix(".nfo").write_text(NFO_TEMPLATE.format("Ada Lovelace"))
    album.remaining_crash_count = crash_count
    album.walk_directory()
    assert (album.list_answered_names(), album.get_hinted_names()) == (expected_names, {"Ada Lovelace"})
    assert ("skipping face regions" in caplog.text) == (not expected_names)


def test_scan_rereads_regions_if_sidecar_changed_after_probe(album):
    write_region(album.photo_path, "Hedy")
    regions = ProbedRegions(read_sidecar_fingerprint(str(album.photo_path)), read_face_regions(album.photo_path))
    Path(f"{album.photo_path}.xmp").unlink()
    write_region(album.photo_path, "Hedy Lamarr")
    probe = FileProbe(ProbeResult(PHOTO_INFO, [], None), regions)
    metadata = album.metadata_indexer.read_for_scan(album.get_source(), probe)
    assert [region.name for region in metadata.regions] == ["Hedy Lamarr"]


def test_stale_resolution_plan_requeues_file(album):
    copy_path = shutil.copy(album.photo_path, album.directory / "b.jpg")
    plan = album.prepare_resolution(copy_path)
    album.call("remove", source=str(album.photo_path))
    assert album.resolve_source(plan) == Resolution(source_to_scan=None, queued_ids=[plan.source.id])
    assert [source["state"] for source in album.call("sources", kind="photo", state="queued")["sources"]] == ["queued"]


def test_date_follows_late_sidecar_copy_and_move(album):
    sidecar_path = Path(f"{album.photo_path}.supplemental-metadata.json")
    sidecar_path.write_text('{"photoTakenTime": {"timestamp": "1400000000"}}')
    album.walk_directory()
    assert album.get_source().captured_at.startswith("2014-05-1")
    sidecar_path.unlink()
    album.walk_directory()
    assert album.get_source().captured_at is None
    album.resolve_source(album.prepare_resolution(album.photo_path.rename(album.directory / "2001-02-03.jpg")))
    assert album.get_source().captured_at == "2001-02-03T00:00:00"
    album.photo_path = Path(album.get_source().path)
    run_exiftool("-DateTimeOriginal=1999:01:02 03:04:05", album.directory / "b.xmp")
    album.add_copy(album.directory / "b.jpg")
    assert album.get_source().captured_at == "1999-01-02T03:04:05"


def test_late_sidecar_orientation_rotates_size_and_boxes(album):
    run_exiftool("-XMP-tiff:Orientation#=6", format_mwg_argument(("Hedy", FACE_BOX)), f"{album.photo_path}.xmp")
    album.walk_directory()
    [source] = album.call("export")["sources"]
    [track] = source["tracks"]
    assert (source["width_px"], source["height_px"], track["person"]) == (100, 200, "Hedy")
    assert track["boxes"] == [pytest.approx([0, 0.6, 0.1, 0.2, 0.1])]
    assert export_selection(album.call, "xmp", None).problems == []


def store_format_2_import(album, library, regions):
    """Import `regions` as they are, and leave the photo as the migration from format 2 does."""
    with album.database.transaction() as tx:
        RegionImporter(library.context.people, library.context.predictor).import_regions(tx, album.source_id, regions)
        state.LAST_UNVERIFIED_ANSWER_ID.set(tx, 1000)
        captures.set_capture(tx, album.source_id, captures.find_capture(tx, album.source_id)._replace(outdated=True))


@pytest.mark.parametrize("user_name", [None, "Emmy"])
def test_upgrade_moves_misplaced_import_and_keeps_user_answer(album, library, user_name):
    other_box = (0.6, 0.5, 0.2, 0.3)
    run_exiftool("-DateTimeOriginal=1999:01:02 03:04:05", "-overwrite_original", album.photo_path)
    run_exiftool(format_mwg_argument(("Hedy", FACE_BOX), ("Erased", other_box)), album.photo_path)
    store_format_2_import(album, library, [FaceRegion("Hedy", (0.5, 0.1, 0.1, 0.1))])
    if user_name:
        album.call("tag", track=album.track_id, name=user_name)
    album.reconciler.refresh_outdated_files("/")
    tracks = album.call("tracks")["tracks"]
    assert [(track["id"], track["person"]) for track in tracks] == [(album.track_id, user_name or "Hedy")]
    assert album.get_source().captured_at == "1999-01-02T03:04:05"


def test_upgrade_undoes_import_of_region_from_before_crop(album, library):
    regions = [FaceRegion("Hedy", FACE_BOX), FaceRegion("Emmy", (0.6, 0.5, 0.2, 0.3))]
    run_exiftool(format_mwg_argument(*(region[:2] for region in regions), size_px=(600, 100)), album.photo_path)
    store_format_2_import(album, library, regions)
    assert album.list_answered_names() == ["Hedy", "Emmy"]
    album.reconciler.refresh_outdated_files("/")
    assert library.get_names() == {album.track_id: None}
