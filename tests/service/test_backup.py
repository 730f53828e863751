"""Backups with uploads, `castlist restore`, and moved libraries."""

import shutil
import sqlite3
from contextlib import closing

import pytest
from filelock import FileLock

from streamer.cli.main import run_command
from streamer.errors import StorageError
from streamer.library import source_states, sources
from streamer.library.database import FILE_NAME
from streamer.service.dispatcher import Service

pytestmark = pytest.mark.usefixtures("_keep_logging_configuration")


@pytest.fixture
def _keep_logging_configuration(monkeypatch):
    monkeypatch.setattr("streamer.cli.connection.configure_logging", lambda *_: None)


def add_upload(library, name, content):
    """Store an upload with one track, labeled with the stem of `name`, and return the track's id."""
    path = library.context.settings.library / "uploads" / name
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(content)
    [track_id] = library.add_single_person_video(path, library.create_identity(), 1)
    with library.context.database.transaction() as tx:
        source_id = sources.get_source(tx, str(path)).id
        source_states.mark_modified(tx, source_id, len(content), path.stat().st_mtime_ns)
        source_states.mark_file_done(tx, source_id)
    library.call("tag", track=track_id, name=path.stem)
    return track_id


def open_service(service, directory):
    return closing(Service(service.settings.model_copy(update={"library": directory})))


def get_paths_by_name(service, directory):
    with open_service(service, directory) as opened:
        exported = opened.call("export")["sources"]
    return {track["person"]: source["path"] for source in exported for track in source["tracks"]}


def zero_table_page(path, table):
    with closing(sqlite3.connect(path)) as connection:
        [(page_number,)] = connection.execute("SELECT rootpage FROM sqlite_schema WHERE name = ?", [table])
    with path.open("r+b") as file:
        file.seek((page_number - 1) * 4096)
        file.write(bytes(4096))


@pytest.fixture
def backup_directory(library, service, tmp_path):
    """A backup with the upload Ada.mp4. The library, which is closed, has since gained Ben.mp4."""
    add_upload(library, "Ada.mp4", b"first")
    library.call("backup", to=str(tmp_path / "backup"))
    add_upload(library, "Ben.mp4", b"second")
    service.close()
    return tmp_path / "backup"


@pytest.fixture
def restore(backup_directory, tmp_path):
    return lambda *options, library=tmp_path / "library": run_command(
        ["restore", str(backup_directory), "--library", str(library), *options]
    )


def test_restore_into_new_directory_has_the_uploads(service, restore, tmp_path):
    shutil.rmtree(tmp_path / "library")
    assert restore(library=tmp_path / "new") == 0
    assert get_paths_by_name(service, tmp_path / "new") == {"Ada": str(tmp_path / "new/uploads/Ada.mp4")}
    assert (tmp_path / "new/uploads/Ada.mp4").read_bytes() == b"first"


def test_restore_needs_confirmation_and_a_stopped_daemon(service, restore, tmp_path, capsys):
    assert restore() == 1
    assert "(2 tracks and 2 answers) would be replaced by the backup (1 track and 1 answer)" in capsys.readouterr().err
    with FileLock(tmp_path / "library/lock"):
        assert restore("--yes") == 1
    assert get_paths_by_name(service, tmp_path / "library").keys() == {"Ada", "Ben"}


def test_restore_keeps_newer_uploads_and_reuses_no_id(service, restore, tmp_path):
    (tmp_path / "library/uploads/Ada.mp4").write_bytes(b"another file")
    with open_service(service, tmp_path / "library") as replaced:
        seq = replaced.call("status")["seq"]
    assert restore("--yes") == 0
    assert get_paths_by_name(service, tmp_path / "library").keys() == {"Ada"}
    contents = {path.name: path.read_bytes() for path in (tmp_path / "library/uploads").iterdir()}
    assert contents == {"Ada.mp4": b"first", "Ada (replaced 1).mp4": b"another file", "Ben.mp4": b"second"}
    with open_service(service, tmp_path / "library") as restored:
        assert restored.call("replay", after=seq)["events"] == []
        assert restored.call("tag", track=1, name="Grace")["answer"] == 3


def test_restore_replaces_an_emptied_database(service, restore, tmp_path):
    (tmp_path / "library" / FILE_NAME).write_bytes(b"")
    (tmp_path / "library" / f"{FILE_NAME}-wal").write_bytes(b"stale" * 2000)
    assert restore("--yes") == 0
    assert get_paths_by_name(service, tmp_path / "library").keys() == {"Ada"}


@pytest.mark.parametrize("damage", ["page", "page without manifest", "changed upload", "missing upload"])
def test_damaged_backup_is_not_restored(service, restore, backup_directory, tmp_path, capsys, damage):
    if damage.startswith("page"):
        zero_table_page(backup_directory / FILE_NAME, "crops")
    if damage == "changed upload":
        (backup_directory / "uploads/Ada.mp4").write_bytes(b"First")
    elif damage != "page":
        (backup_directory / ("uploads/Ada.mp4" if damage == "missing upload" else "backup.json")).unlink()
    assert restore("--yes") == 1
    assert "nothing was changed" in capsys.readouterr().err
    assert get_paths_by_name(service, tmp_path / "library").keys() == {"Ada", "Ben"}


@pytest.mark.usefixtures("backup_directory")
def test_damaged_page_is_reported_and_not_backed_up(service, tmp_path):
    zero_table_page(tmp_path / "library" / FILE_NAME, "crops")
    with open_service(service, tmp_path / "library") as damaged:
        for op, fields in [("backup", {"to": str(tmp_path / "second")}), ("face", {"track": 1})]:
            with pytest.raises(StorageError, match=r"is damaged.*castlist restore"):
                damaged.call(op, **fields)
        assert damaged.call("check")["problems"]
        assert any("The library is damaged" in notice for notice in damaged.call("status")["notices"])
    assert list((tmp_path / "second").iterdir()) == []


@pytest.mark.usefixtures("backup_directory")
@pytest.mark.parametrize("transfer", [shutil.move, shutil.copytree])
def test_moved_or_copied_library_uses_its_own_uploads(service, tmp_path, transfer):
    directory = tmp_path / "library"
    for name in ("second", "third"):
        directory = transfer(directory, tmp_path / name)
        expected_paths = {person: f"{directory}/uploads/{person}.mp4" for person in ("Ada", "Ben")}
        assert get_paths_by_name(service, directory) == expected_paths
