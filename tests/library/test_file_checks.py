"""Damaged database files and foreign write-ahead logs are refused, and a library's own log is always applied."""

import random
import shutil
import sqlite3
from contextlib import closing

import pytest

from streamer.errors import StorageError
from streamer.library import backup, state
from streamer.library.database import FILE_NAME, Database

WAL_NAME = f"{FILE_NAME}-wal"


def write_count(database, count):
    with database.transaction(durable=False) as tx:
        state.FITTED_TRACK_COUNT.set(tx, count)


def read_count(directory):
    with closing(Database(directory)) as database, database.transaction() as tx:
        return state.FITTED_TRACK_COUNT.get(tx)


def copy_as_crashed(database, directory):
    """Copy the files of the open `database`, as SIGKILL would leave them."""
    directory.mkdir()
    for name in (FILE_NAME, WAL_NAME):
        shutil.copy(database.path.with_name(name), directory)
    return directory


def test_own_wal_is_applied_after_a_crash_at_any_point(database, tmp_path):
    rng = random.Random(0)
    for count in range(1, 40):
        with database.lock:
            if sql := rng.choice(["VACUUM", "PRAGMA wal_checkpoint", "PRAGMA wal_checkpoint(TRUNCATE)", *[""] * 5]):
                database._connection.execute(sql).fetchall()
        assert read_count(copy_as_crashed(database, tmp_path / f"before{count}")) == count - 1
        write_count(database, count)
        assert read_count(copy_as_crashed(database, tmp_path / f"after{count}")) == count


@pytest.mark.parametrize("origin", ["backup", "file copy", "other library", "format 2"])
def test_foreign_wal_is_refused_and_nothing_is_modified(database, tmp_path, origin):
    (other := tmp_path / "other").mkdir()
    write_count(database, 1)
    if origin == "file copy":
        database.vacuum()
        shutil.copy(database.path, other)
        write_count(database, 2)
        database.vacuum()
    elif origin == "other library":
        Database(other).close()
    else:
        backup.create_backup(database, other)
    if origin == "format 2":
        with closing(sqlite3.connect(other / FILE_NAME)) as connection:
            connection.execute("PRAGMA application_id = 0")
    write_count(database, 3)
    crashed = copy_as_crashed(database, tmp_path / "crashed")
    shutil.copy(other / FILE_NAME, crashed)
    contents = {path: path.read_bytes() for path in crashed.iterdir()}
    with pytest.raises(StorageError, match="write-ahead log of another database"):
        Database(crashed)
    assert {path: path.read_bytes() for path in crashed.iterdir()} == contents
    (crashed / WAL_NAME).unlink()
    assert read_count(crashed) == read_count(other)


@pytest.mark.parametrize("size_bytes", [0, 50, 4096, -4096, -100])
def test_truncated_database_is_refused(tmp_path, size_bytes):
    Database(tmp_path).close()
    path = tmp_path / FILE_NAME
    path.write_bytes(content := path.read_bytes()[:size_bytes])
    with pytest.raises(StorageError, match=r"is damaged.*castlist restore"):
        Database(tmp_path)
    assert path.read_bytes() == content


def test_database_without_schema_is_refused(tmp_path):
    with closing(sqlite3.connect(tmp_path / FILE_NAME)) as connection:
        connection.execute("VACUUM")
    with pytest.raises(StorageError, match="contains no library"):
        Database(tmp_path)


def test_wal_without_database_is_refused(database, tmp_path):
    write_count(database, 1)
    (copy_as_crashed(database, tmp_path / "crashed") / FILE_NAME).unlink()
    with pytest.raises(StorageError, match="is missing"):
        Database(tmp_path / "crashed")
