"""The library's SQLite connection, its lock, and its transactions."""

import json
import logging
import sqlite3
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from streamer.endpoints import DATABASE_FILE_NAME
from streamer.errors import StorageError
from streamer.files import write_atomically
from streamer.library import file_checks
from streamer.library.migrations import FORMAT_VERSION, MIGRATIONS
from streamer.library.schema import SCHEMA

log = logging.getLogger(__name__)

FILE_NAME = DATABASE_FILE_NAME
# `WHERE id IN {ID_LIST}` takes `encode_ids(ids)` as its parameter, so one statement serves any number of ids.
ID_LIST = "(SELECT value FROM json_each(?))"
_PRAGMAS = (
    "journal_mode = WAL",
    "foreign_keys = ON",
    "secure_delete = ON",
    "cache_size = -65536",
    "journal_size_limit = 67108864",
)

type Hook = Callable[[], object]


def encode_ids(ids: Iterable[int | str]) -> str:
    """Encode `ids` as the parameter of `ID_LIST`."""
    return json.dumps(list(ids))


@contextmanager
def translate_storage_errors(path: Path) -> Iterator[None]:
    """Raise StorageError for a full disk, a corrupt file and the like. SQL and constraint errors pass unchanged."""
    try:
        yield
    except sqlite3.DatabaseError as error:
        error_name = getattr(error, "sqlite_errorname", "SQLITE_ERROR")
        if error_name.startswith(("SQLITE_ERROR", "SQLITE_CONSTRAINT")):
            raise
        if error_name.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
            raise StorageError(f"{path} is damaged ({error}); {file_checks.RESTORE_ADVICE}") from None
        raise StorageError(f"cannot use {path}: {error}") from None


def _create_database(path: Path) -> None:
    """Create the file atomically, so that one without a schema is always a sign of damage."""
    # SQLite gives the WAL and shared-memory files the permissions of this file.
    with (
        write_atomically(path, mode=0o600) as temporary_path,
        closing(sqlite3.connect(temporary_path, autocommit=True)) as connection,
    ):
        connection.executescript(f"PRAGMA journal_mode = OFF; BEGIN; {SCHEMA}; PRAGMA user_version = {FORMAT_VERSION}")
        file_checks.reset_stamp(connection)
        connection.execute("COMMIT")


class Where:
    """Builder of a WHERE clause: a conjunction of conditions, with their parameters in order."""

    def __init__(self, condition: str = "1", *parameters: object) -> None:
        self.sql = condition
        self.parameters = list(parameters)

    def add(self, condition: str, *parameters: object) -> None:
        """Append `condition` and its `parameters`."""
        self.sql += f" AND {condition}"
        self.parameters += parameters

    def add_optional(self, condition: str, parameter: object) -> None:
        """Append `condition` unless its only `parameter` is None."""
        if parameter is not None:
            self.add(condition, parameter)


class Transaction:
    """An open transaction, created by `Database.transaction`. A function that needs one takes it as `tx`.

    The methods that take SQL are for `streamer.library` only. Other packages pass the object on and register hooks.
    """

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection: sqlite3.Connection | None = connection
        self._commit_hooks: list[Hook] = []
        self._rollback_hooks: list[Hook] = []

    def on_commit(self, hook: Hook) -> None:
        """Call `hook` after the commit, with the library lock still held. Hooks run in registration order."""
        self._commit_hooks.append(hook)

    def on_rollback(self, hook: Hook) -> None:
        """Call `hook` after a rollback, to revert in-memory state. Hooks run in reverse registration order."""
        self._rollback_hooks.append(hook)

    def execute(self, sql: str, *parameters: object) -> sqlite3.Cursor:
        """Execute one statement and return its cursor."""
        return self._get_connection().execute(sql, parameters)

    def execute_many(self, sql: str, rows: Iterable[Sequence[object]]) -> None:
        """Execute one statement for each sequence of parameters in `rows`."""
        self._get_connection().executemany(sql, rows)

    def fetch_all(self, sql: str, *parameters: object) -> list[Any]:
        """Return all result rows, as tuples."""
        return self.execute(sql, *parameters).fetchall()

    def fetch_column(self, sql: str, *parameters: object) -> list[Any]:
        """Return the first column of every result row."""
        return [row[0] for row in self.execute(sql, *parameters)]

    def fetch_value(self, sql: str, *parameters: object) -> Any:
        """Return the first column of the first result row, or None if there is no row."""
        row = self.execute(sql, *parameters).fetchone()
        return None if row is None else row[0]

    def fetch_int(self, sql: str, *parameters: object) -> int:
        """Return the first column of the first result row as an integer, or 0 if there is no row."""
        return int(self.fetch_value(sql, *parameters) or 0)

    def has_rows(self, sql: str, *parameters: object) -> bool:
        """Return True if the query has a result row."""
        return self.execute(sql, *parameters).fetchone() is not None

    def insert(self, sql: str, *parameters: object) -> int:
        """Execute an INSERT statement and return the new row's id."""
        return self.execute(sql, *parameters).lastrowid or 0

    def finish(self, *, committed: bool) -> None:
        """Invalidate this object and run its commit or rollback hooks. Only `Database` calls this.

        The outcome is final by now, so an exception in a hook is logged: it must neither skip the other hooks nor make
        a committed request report failure.
        """
        self._connection = None
        for hook in self._commit_hooks if committed else reversed(self._rollback_hooks):
            try:
                hook()
            except Exception:
                log.exception("%s hook %r failed", "commit" if committed else "rollback", hook)

    def _get_connection(self) -> sqlite3.Connection:
        if self._connection is None:
            raise RuntimeError("the transaction has ended; open another with Database.transaction()")
        return self._connection


class Database:
    """The only read-write connection to a library. Thread-safe: a transaction holds `lock` from start to end.

    Args:
        directory: The library directory. The database in it is created, or migrated to the current format.

    Attributes:
        path: The SQLite file.
        lock: The library lock. It is reentrant.
        storage_error: The message of the last StorageError, until a write succeeds.
        corruption: The damage that the last integrity check found, if any.

    Raises:
        StorageError: If the file cannot be opened, is damaged, or has a newer format.
    """

    def __init__(self, directory: Path) -> None:
        self.path = directory / FILE_NAME
        self.lock = threading.RLock()
        self.storage_error: str | None = None
        self.corruption: str | None = None
        self._transaction: Transaction | None = None
        self._transaction_thread_id: int | None = None
        self._uri = f"{self.path.absolute().as_uri()}?"
        file_checks.validate_files(self.path)
        with translate_storage_errors(self.path):
            if not self.path.exists():
                _create_database(self.path)
            try:
                self._open_connection()
            except sqlite3.OperationalError as error:
                if not error.sqlite_errorname.startswith("SQLITE_IOERR_SHM"):
                    raise
                # The disk has no room for the shared-memory file. This VFS keeps that index in the process instead.
                self._uri += "vfs=unix-excl&"
                self._open_connection()

    def _open_connection(self) -> None:
        self._connection = sqlite3.connect(f"{self._uri}mode=rwc", uri=True, autocommit=True, check_same_thread=False)
        try:
            for pragma in _PRAGMAS:
                self._connection.execute(f"PRAGMA {pragma}")
            self._migrate_format()
        except BaseException:
            self._connection.close()
            raise

    def _migrate_format(self) -> None:
        (version,) = self._connection.execute("PRAGMA user_version").fetchone()
        if version > FORMAT_VERSION:
            raise StorageError(f"{self.path} has format {version}, from a newer castlist; upgrade castlist to open it")
        if version == FORMAT_VERSION:
            return
        if version < 1:
            raise StorageError(
                f"{self.path} is damaged: it contains no library; {file_checks.RESTORE_ADVICE}, "
                "or delete the file to start an empty library"
            )
        with self._begin_transaction(durable=True):
            for next_version in range(version + 1, FORMAT_VERSION + 1):
                MIGRATIONS[next_version](self._connection)
            self._connection.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
            file_checks.advance_stamp(self._connection)
        # Until the file has its first stamp, the WAL would also be accepted for an older backup.
        self._connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def connect_reader(self) -> sqlite3.Connection:
        """Open a separate connection for a long read, which needs no lock. For `streamer.library` only."""
        # With `mode=ro`, the unix-excl VFS would use the shared-memory file after all.
        connection = sqlite3.connect(f"{self._uri}mode=rw", uri=True, autocommit=True)
        connection.execute("PRAGMA query_only = ON")
        return connection

    @property
    def change_count(self) -> int:
        """The number of rows written since the connection was opened. While it is constant, so is the library."""
        return self._connection.total_changes

    @property
    def in_transaction(self) -> bool:
        """Whether the calling thread has an open transaction."""
        return self._transaction_thread_id == threading.get_ident()

    @contextmanager
    def transaction(self, *, durable: bool = True, is_commit_optional: bool = False) -> Iterator[Transaction]:
        """Acquire the library lock and open a transaction, or join the one that this thread has open.

        Do file I/O before or after, never inside: a stalled network mount would block every other request.

        Args:
            durable: If False, skip the fsync. A power failure may then revert the commit; a crash does not.
            is_commit_optional: If True, a commit that fails is rolled back without an exception. This is for a read
                that also stores derived data, and must work on a full disk.

        Raises:
            StorageError: If the disk is full or the file is corrupt. The transaction is rolled back.
        """
        with self.lock:
            if self._transaction is not None:
                yield self._transaction
                return
            change_count, committed, is_committing = self.change_count, False, False
            tx = self._transaction = Transaction(self._connection)
            self._transaction_thread_id = threading.get_ident()
            try:
                with translate_storage_errors(self.path), self._begin_transaction(durable=durable):
                    yield tx
                    is_committing = True
                    if self.change_count > change_count:
                        file_checks.advance_stamp(self._connection)
                committed = True
                if self.change_count > change_count:
                    self.storage_error = None
            except StorageError as error:
                self.storage_error = str(error)
                if not (is_committing and is_commit_optional):
                    raise
            finally:
                self._transaction = self._transaction_thread_id = None
                tx.finish(committed=committed)

    @contextmanager
    def _begin_transaction(self, *, durable: bool) -> Iterator[None]:
        self._connection.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
        self._connection.execute("BEGIN")
        try:
            yield
            self._connection.execute("COMMIT")
        finally:
            if self._connection.in_transaction:
                self._connection.execute("ROLLBACK")

    def vacuum(self) -> bool:
        """Rewrite the file and truncate the WAL, so that no deleted data remains on disk.

        Returns:
            False if a reader, such as a backup, prevented the truncation.
        """
        with self.lock, translate_storage_errors(self.path):
            self._connection.execute("VACUUM")
            return self.truncate_wal()

    def truncate_wal(self) -> bool:
        """Move the WAL's pages to the file and empty it. Return False if a reader prevented that."""
        with self.lock, translate_storage_errors(self.path):
            is_busy, _, _ = self._connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
            return not is_busy

    def close(self) -> None:
        """Close the connection, after any transaction in progress."""
        with self.lock:
            self._connection.close()
