"""Removes deleted data from the library's files.

SQLite zeroes a deleted row at once, but the WAL keeps earlier versions of its page until it is truncated, and the gaps
in other pages may keep fragments of it until a VACUUM, which rewrites the whole file under the library lock.
"""

import time
from contextlib import suppress
from functools import partial

from streamer.errors import StorageError
from streamer.library import maintenance
from streamer.library.database import Database, Transaction
from streamer.library.state import VACUUM_DUE, MetadataKey

# An erasure that the user requests vacuums a file of up to this size at once.
MAX_IMMEDIATE_VACUUM_BYTES = 64 * 2**20
# Other vacuums rewrite at most this much on average: one every 34 minutes for 64 MiB, and one in 9 hours for 1 GiB.
MAX_VACUUM_BYTES_PER_S = 2**15

_VACUUM_DEFERRED = MetadataKey[bool]("vacuum_deferred", False)
_LAST_VACUUM_S = MetadataKey[float]("last_vacuum_s", 0.0)


def _get_size_bytes(tx: Transaction) -> int:
    return tx.fetch_int("PRAGMA page_count") * tx.fetch_int("PRAGMA page_size")


def is_vacuum_cheap(tx: Transaction) -> bool:
    """Return True if the file is small enough to vacuum after every request that erases something."""
    return _get_size_bytes(tx) <= MAX_IMMEDIATE_VACUUM_BYTES


def schedule_purge(tx: Transaction, database: Database, *, vacuum_now: bool) -> None:
    """Truncate the WAL when `tx` commits. Vacuum then too if `vacuum_now` is set or the rate limit allows it."""
    (VACUUM_DUE if vacuum_now else _VACUUM_DEFERRED).set(tx, True)
    tx.on_commit(partial(purge_if_due, database))


def purge_if_due(database: Database) -> None:
    """Complete the scheduled purges, as far as the rate limit, the free space and a running backup allow."""
    with database.lock, suppress(StorageError):
        with database.transaction() as tx:
            is_deferred = _VACUUM_DEFERRED.get(tx)
            if not (is_deferred or VACUUM_DUE.get(tx)):
                return
            is_allowed = abs(time.time() - _LAST_VACUUM_S.get(tx)) >= _get_size_bytes(tx) / MAX_VACUUM_BYTES_PER_S
            if VACUUM_DUE.get(tx) or is_allowed:
                VACUUM_DUE.set(tx, True)
                _VACUUM_DEFERRED.set(tx, False)
                _LAST_VACUUM_S.set(tx, time.time())
        if database.truncate_wal():  # First, since a vacuum may fail for lack of space.
            maintenance.vacuum_if_due(database)
