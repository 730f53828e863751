"""Verified backups of a library with its uploads, and their restoration.

A backup is itself a library directory. Its manifest has the SHA-256 of each file, and applies for as long as the
database keeps the commit stamp that the manifest records: opening a backup as a library may modify it.
"""

import hashlib
import itertools
import json
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from streamer.errors import BadRequestError, ConflictError, NotFoundError, StorageError
from streamer.files import sync_directory, write_atomically
from streamer.library import event_log, file_checks, maintenance, queries
from streamer.library.database import FILE_NAME, Database, Transaction, translate_storage_errors
from streamer.library.migrations import FORMAT_VERSION
from streamer.library.uploads import UPLOAD_DIRECTORY_NAME

MANIFEST_FILE_NAME = "backup.json"
_STAGING_DIRECTORY_NAME = ".castlist.part"


class LibrarySummary(NamedTuple):
    """What a database holds. `last_ids` has the last id that each AUTOINCREMENT table has assigned."""

    track_count: int
    answer_count: int
    last_ids: dict[str, int]


class StagedRestore(NamedTuple):
    """A verified copy of a backup, in `directory` inside the library that it will replace."""

    directory: Path
    summary: LibrarySummary


def create_backup(database: Database, output_directory: Path) -> int:
    """Copy a snapshot of `database` and its uploads, verify the copy, and return its size in bytes.

    It takes no lock, so the library stays writable. The database is renamed into `output_directory` last, so an
    interrupted backup is never mistaken for a complete one.

    Raises:
        BadRequestError: If `output_directory` is inside the library.
        ConflictError: If `output_directory` already contains a library.
        StorageError: If the copy cannot be written, or the library is damaged.
    """
    library, output_path = database.path.parent, output_directory / FILE_NAME
    if any(path.exists() for path in (output_path, file_checks.get_wal_path(output_path))):
        raise ConflictError(f"{output_directory} already holds a library; name a new folder")
    if (output_directory / UPLOAD_DIRECTORY_NAME).exists():
        raise ConflictError(f"{output_directory} already contains {UPLOAD_DIRECTORY_NAME}; name a new folder")
    if output_directory.resolve().is_relative_to((library / UPLOAD_DIRECTORY_NAME).resolve()):
        raise BadRequestError(f"{output_directory} is among the uploads, which a backup copies; name another folder")
    try:
        with _create_staging_directory(output_directory) as staging:
            _copy_database(database, staging / FILE_NAME)
            digests = {FILE_NAME: _compute_digest(staging / FILE_NAME)} | _copy_uploads(library, staging)
            manifest = {"stamp": file_checks.read_stamp(staging / FILE_NAME), "sha256": digests}
            size_bytes = sum((staging / name).stat().st_size for name in digests)
            with write_atomically(output_directory / MANIFEST_FILE_NAME, mode=0o600) as manifest_path:
                manifest_path.write_text(json.dumps(manifest, indent=1), encoding="utf-8")
            for name in (UPLOAD_DIRECTORY_NAME, FILE_NAME):
                if (staging / name).exists():
                    (staging / name).rename(output_directory / name)
            sync_directory(output_directory)
    except OSError as error:
        raise StorageError(f"cannot write a backup to {output_directory}: {error.strerror}") from None
    return size_bytes


@contextmanager
def stage_restore(backup_directory: Path, library: Path) -> Iterator[StagedRestore]:
    """Copy a backup into a staging directory in `library`, verify and migrate it. The library is not modified.

    Raises:
        NotFoundError: If `backup_directory` contains no library.
        StorageError: If the backup is damaged, has a newer format, or cannot be copied.
    """
    backup_path = backup_directory / FILE_NAME
    if not backup_path.is_file():
        raise NotFoundError(f"there is no backup in {backup_directory}: it has no {FILE_NAME}")
    with _create_staging_directory(library) as staging:
        try:
            digests = {FILE_NAME: _copy_file(backup_path, staging / FILE_NAME)}
            digests |= _copy_uploads(backup_directory, staging)
            if (wal_path := file_checks.get_wal_path(backup_path)).exists():
                _copy_file(wal_path, staging / wal_path.name)
            _verify_manifest(backup_directory, digests)
            with closing(Database(staging)) as database, database.transaction() as tx:
                if problems := maintenance.check_integrity(tx):
                    raise StorageError(f"the database is damaged: {problems[0]}")
                summary = _summarize_library(tx)
        except (StorageError, OSError) as error:
            reason = str(error).replace(str(staging), str(backup_directory))
            reason = reason.partition(f"; {file_checks.RESTORE_ADVICE}")[0]
            raise StorageError(f"cannot restore {backup_directory}, so nothing was changed: {reason}") from None
        yield StagedRestore(staging, summary)


def read_summary(library: Path) -> LibrarySummary | None:
    """Return the summary of the closed `library` without modifying it, or None if its database cannot be read."""
    path = library / FILE_NAME
    with suppress(StorageError, sqlite3.Error):
        file_checks.validate_files(path)
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as connection:
            return _summarize_library(Transaction(connection))
    return None


def commit_restore(staged: StagedRestore, library: Path, replaced: LibrarySummary | None) -> list[Path]:
    """Replace the database of the closed `library`, whose summary is `replaced`, with one rename.

    No upload is deleted or overwritten, since it may be the only copy of a file.

    Returns:
        The uploads of `library` that the backup does not contain.
    """
    staged_path, path = staged.directory / FILE_NAME, library / FILE_NAME
    if replaced:
        with closing(Database(staged.directory)) as database, database.transaction() as tx:
            _reserve_ids(tx, replaced.last_ids)
    with translate_storage_errors(staged_path), closing(sqlite3.connect(staged_path)) as connection:
        file_checks.reset_stamp(connection)
    restored_paths = {_merge_upload(staged.directory, library, name) for name in _list_uploads(staged.directory)}
    staged_path.replace(path)
    # After a crash at this point, `file_checks` refuses the previous WAL.
    for suffix in ("-wal", "-shm"):
        path.with_name(path.name + suffix).unlink(missing_ok=True)
    sync_directory(library)
    return [library / name for name in _list_uploads(library) if library / name not in restored_paths]


@contextmanager
def _create_staging_directory(parent: Path) -> Iterator[Path]:
    """Yield an empty directory in `parent`, and delete it afterwards. It replaces one that a crash left."""
    parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    directory = parent / _STAGING_DIRECTORY_NAME
    shutil.rmtree(directory, ignore_errors=True)
    directory.mkdir(mode=0o700)
    try:
        yield directory
    finally:
        shutil.rmtree(directory, ignore_errors=True)


def _copy_database(database: Database, output_path: Path) -> None:
    with (
        write_atomically(output_path, mode=0o600) as temporary_path,
        closing(sqlite3.connect(temporary_path)) as copy,
    ):
        with translate_storage_errors(database.path), closing(database.connect_reader()) as original:
            try:
                original.backup(copy)
            except sqlite3.OperationalError as error:
                raise StorageError(f"cannot write a backup to {output_path.parent.parent}: {error}") from None
        if problems := maintenance.check_integrity(Transaction(copy)):
            raise StorageError(
                f"no backup was written, because {database.path} is damaged ({problems[0]}); "
                f"{file_checks.RESTORE_ADVICE}"
            )
        with translate_storage_errors(output_path):
            file_checks.reset_stamp(copy)


def _list_uploads(library: Path) -> list[str]:
    """Return the relative paths of the complete uploads of `library`."""
    paths = (library / UPLOAD_DIRECTORY_NAME).rglob("[!.]*")
    return sorted(path.relative_to(library).as_posix() for path in paths if path.is_file())


def _copy_uploads(library: Path, output_directory: Path) -> dict[str, str]:
    """Copy the uploads of `library`, and return the digest of each by relative path."""
    digests = {}
    for name in _list_uploads(library):
        with suppress(FileNotFoundError):  # It was removed meanwhile.
            digests[name] = _copy_file(library / name, output_directory / name)
    return digests


def _copy_file(path: Path, output_path: Path) -> str:
    """Copy a file with its modification time, compare the copy with it, and return its digest."""
    digest = _compute_digest(path)
    output_path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with write_atomically(output_path, mode=0o600) as temporary_path:
        shutil.copy2(path, temporary_path)
        temporary_path.chmod(0o600)
    if _compute_digest(output_path) != digest:
        raise StorageError(f"the copy of {path} differs from it; the file changed, or a disk is failing")
    return digest


def _compute_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _verify_manifest(backup_directory: Path, digests: dict[str, str]) -> None:
    manifest_path = backup_directory / MANIFEST_FILE_NAME
    if not manifest_path.exists():
        return
    try:
        manifest = json.loads(manifest_path.read_bytes())
        stamp, expected_digests = manifest["stamp"], dict(manifest["sha256"])
    except ValueError, KeyError, TypeError:
        raise StorageError(f"{manifest_path} is damaged; delete it to restore without its checksums") from None
    if stamp != file_checks.read_stamp(backup_directory / FILE_NAME):
        return
    for name, expected_digest in expected_digests.items():
        if digests.get(name) != expected_digest:
            raise StorageError(
                f"{name} is {'damaged' if name in digests else 'missing'}; use another backup, "
                f"or delete {MANIFEST_FILE_NAME} to restore this one without its checksums"
            )


def _summarize_library(tx: Transaction) -> LibrarySummary:
    last_ids = dict(tx.fetch_all("SELECT name, seq FROM sqlite_sequence"))
    if tx.fetch_int("PRAGMA user_version") == FORMAT_VERSION:
        counts = queries.get_library_counts(tx)
        return LibrarySummary(counts.track_count, counts.answer_count, last_ids)
    # The library to be replaced is not migrated, so only the columns that every format has are read.
    answer_count = tx.fetch_int("SELECT count(*) - 2 * count(undoes) FROM answers")
    return LibrarySummary(tx.fetch_int("SELECT count(*) FROM tracks WHERE NOT hidden"), answer_count, last_ids)


def _reserve_ids(tx: Transaction, last_ids: dict[str, int]) -> None:
    """Continue each id sequence after `last_ids`, so that an id that a client holds never denotes another row."""
    if last_ids.get("events", 0) > event_log.get_latest_seq(tx):
        event_log.clear_events(tx)  # The log must have no gap.
    for table, last_id in last_ids.items():
        previous_ids = tx.fetch_column("DELETE FROM sqlite_sequence WHERE name = ? RETURNING seq", table)
        tx.execute("INSERT INTO sqlite_sequence (name, seq) VALUES (?, ?)", table, max([last_id, *previous_ids]))


def _merge_upload(staging: Path, library: Path, name: str) -> Path:
    """Move the upload `name` from `staging` to `library`. A different file of that name is given another name."""
    path = library / name
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    if path.exists() and _compute_digest(path) != _compute_digest(staging / name):
        free_paths = (path.with_stem(f"{path.stem} (replaced {number})") for number in itertools.count(1))
        path.rename(next(free_path for free_path in free_paths if not free_path.exists()))
    shutil.move(staging / name, path)
    return path
