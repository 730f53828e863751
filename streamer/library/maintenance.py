"""Integrity check and vacuum."""

import sqlite3
from contextlib import closing, suppress

from streamer.errors import StorageError
from streamer.library import state
from streamer.library.database import Database, Transaction, translate_storage_errors


def check_integrity(tx: Transaction) -> list[str]:
    """Return one message for each inconsistency in the library."""
    try:
        return _list_inconsistencies(tx)
    except sqlite3.DatabaseError as error:
        if not error.sqlite_errorname.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
            raise
        return [str(error)]


def _list_inconsistencies(tx: Transaction) -> list[str]:
    lines = "\n".join(tx.fetch_column("PRAGMA integrity_check(20)")).splitlines()
    if problems := [line for line in lines if line != "ok" and not line.startswith("*** in database")]:
        return problems
    violations = tx.execute("PRAGMA foreign_key_check")
    problems += sorted({f"{table} refers to missing {parent_table}" for table, _, parent_table, _ in violations})
    if tx.has_rows("SELECT 1 FROM features GROUP BY modality, model_version HAVING count(DISTINCT length(vector)) > 1"):
        problems.append("the stored vectors differ in length")
    if track_count := tx.fetch_int("SELECT count(*) FROM tracks WHERE id NOT IN (SELECT track_id FROM boxes)"):
        problems.append(f"{track_count} tracks have no boxes")
    # SQLite accepts a zeroed page if it is the last of a long value. A JPEG ends with a marker.
    if crop_count := tx.fetch_int("SELECT count(*) FROM crops WHERE substr(jpeg, -2) = x'0000'"):
        problems.append(f"{crop_count} face crops are overwritten with zeros")
    return problems


def verify_library(database: Database) -> list[str]:
    """Return `check_integrity` of a snapshot, and record it in `database.corruption`. It takes no lock."""
    with translate_storage_errors(database.path), closing(database.connect_reader()) as connection:
        connection.execute("BEGIN")
        problems = check_integrity(Transaction(connection))
    database.corruption = problems[0] if problems else None
    return problems


def vacuum_if_due(database: Database) -> None:
    """Remove the remains of erased data from the file, if `state.VACUUM_DUE` is set.

    That needs free disk space and no backup in progress. Otherwise the flag stays set for the next call.
    """
    with database.lock, suppress(StorageError):
        with database.transaction() as tx:
            is_due = state.VACUUM_DUE.get(tx)
        if is_due and database.vacuum():
            with database.transaction() as tx:
                state.VACUUM_DUE.set(tx, False)
