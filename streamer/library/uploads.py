"""Keeps the paths of uploads valid when the library directory is moved, copied or restored."""

import os
from contextlib import suppress
from pathlib import Path

from streamer.errors import StorageError
from streamer.library import source_states, sources
from streamer.library.database import Database, Transaction
from streamer.library.sources import IS_FILE, SourceRow
from streamer.library.state import MetadataKey

UPLOAD_DIRECTORY_NAME = "uploads"
# The real path of the upload directory when the library was last opened with one.
_UPLOAD_DIRECTORY = MetadataKey[bytes]("upload_directory", b"")
_PATH_COLUMNS = (("texts", "origin"), ("user_hints", "hint_key"), ("sidecar_fingerprints", "path"))


def relocate_uploads(database: Database) -> None:
    """If the upload directory has a new path, move the sources of its files to it. On a full disk, do nothing.

    A source is moved if it is in the previous upload directory, or in any directory of that name, and the present one
    has a file of its name and size that is not a source.
    """
    directory = (database.path.parent / UPLOAD_DIRECTORY_NAME).resolve()
    if not directory.is_dir():
        return
    with database.transaction() as tx:
        previous_directory = _UPLOAD_DIRECTORY.get(tx)
        if previous_directory == os.fsencode(directory):
            return
        previous_prefix = previous_directory + os.sep.encode() if previous_directory else None
        candidates = sources.select_sources(
            tx,
            f"{IS_FILE} AND (instr(path, ?) = 1 OR instr(path, ?)) ORDER BY instr(path, ?) != 1",
            *(previous_prefix, os.fsencode(f"{os.sep}{UPLOAD_DIRECTORY_NAME}{os.sep}"), previous_prefix),
        )
    moves = []
    for source in candidates:
        path = directory / Path(source.path).name
        with suppress(FileNotFoundError):
            if (file_stat := path.stat()).st_size == source.size_bytes:
                moves.append((source, str(path), file_stat.st_mtime_ns))
    with suppress(StorageError), database.transaction() as tx:
        for source, new_path, modified_ns in moves:
            if sources.find_source(tx, new_path) is None:
                _move_upload(tx, source, new_path, modified_ns)
        _UPLOAD_DIRECTORY.set(tx, os.fsencode(directory))


def _move_upload(tx: Transaction, source: SourceRow, path: str, modified_ns: int) -> None:
    tx.execute("UPDATE sources SET path = ?, modified_ns = ? WHERE id = ?", os.fsencode(path), modified_ns, source.id)
    if source.state == "missing":
        source_states.mark_moved(tx, source, path, source.size_bytes, modified_ns)
    for table, column in _PATH_COLUMNS:
        tx.execute(
            f"UPDATE OR IGNORE {table} SET {column} = ? WHERE {column} = ?", os.fsencode(path), os.fsencode(source.path)
        )
