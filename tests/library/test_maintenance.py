"""Integrity check and vacuum."""

import sqlite3
from contextlib import closing

import pytest

from streamer.library import maintenance, state
from tests.support.context import add_video


@pytest.mark.parametrize(
    ("sql", "expected_problem"),
    [
        ("DELETE FROM boxes WHERE track_id = 2", "1 tracks have no boxes"),
        ("UPDATE crops SET jpeg = x'ffd8ff000000' WHERE track_id = 2", "1 face crops are overwritten with zeros"),
        ("UPDATE features SET vector = x'00000000' WHERE track_id = 2", "the stored vectors differ in length"),
    ],
)
def test_check_integrity_reports_corruption(context, sql, expected_problem):
    add_video(context, "/v/a.mp4", 3)
    with context.database.transaction() as tx:
        tx.execute(sql)
        assert maintenance.check_integrity(tx) == [expected_problem]


def test_vacuum_stays_due_while_a_reader_holds_the_wal(database):
    with database.transaction() as tx:
        tx.execute("PRAGMA busy_timeout = 0")
        state.VACUUM_DUE.set(tx, True)
    with closing(sqlite3.connect(database.path, autocommit=False)) as reader:
        reader.execute("SELECT * FROM metadata").fetchall()
        maintenance.vacuum_if_due(database)
    with database.transaction() as tx:
        assert state.VACUUM_DUE.get(tx)
    maintenance.vacuum_if_due(database)
    with database.transaction() as tx:
        assert not state.VACUUM_DUE.get(tx)
